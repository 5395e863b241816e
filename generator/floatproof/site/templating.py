"""The Jinja environment of the site's templates."""

from fractions import Fraction
from functools import cache

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from floatproof.arrays.scale_layouts import SCALE_LAYOUTS, places
from floatproof.catalog.data import data_root
from floatproof.catalog.unit import ALL
from floatproof.exact.explain import explain
from floatproof.exact.mode import POLICIES, ROUNDINGS, get_mode
from floatproof.exact.scalar import decode
from floatproof.exact.text import field_widths
from floatproof.operations import golden
from floatproof.operations.dot import wording as dot_wording
from floatproof.site import markup, names, plots, recipes, summary, tables, units, worked
from floatproof.site.bug_report import bug_report
from floatproof.site.downloads import size_text
from floatproof.site.project import page_of


@cache
def environment() -> Environment:
    """Whatever a template prints passes through `as_text`, so no value can become markup by accident."""
    jinja = Environment(
        loader=FileSystemLoader(data_root() / "templates" / "site"),
        autoescape=True,
        finalize=markup.as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(
        exact=markup.exact,
        short=markup.short,
        percent=markup.percent,
        power=markup.power,
        two_to=markup.two_to,
        size=size_text,
        number_headings=lambda headings: [f">{heading}" for heading in headings],
        thousands="{:,}".format,
    )
    jinja.globals.update(
        Fraction=Fraction,
        ALL=ALL,
        POLICIES=POLICIES,
        ROUNDINGS=ROUNDINGS,
        SCALE_LAYOUTS=SCALE_LAYOUTS,
        scale_places=places,
        decode=decode,
        explain=explain,
        get_mode=get_mode,
        recipes=recipes,
        page_of=page_of,
        bug_report=bug_report,
        summary=summary,
        field_widths=field_widths,
        golden=golden,
        names=names,
        plots=plots,
        tables=tables,
        units=units,
        dot_wording=dot_wording,
        worked=worked,
    )
    return jinja
