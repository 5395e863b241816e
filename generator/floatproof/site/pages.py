"""Renders the site's sources: the generated pages, the manual's pages and the badges."""

import json
import os
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from floatproof.arrays.scale_layouts import SCALE_LAYOUTS, places
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.data import data_root
from floatproof.catalog.errors import InputError, quoted
from floatproof.catalog.expression import WORDS, in_words
from floatproof.catalog.families import DRAFT_NOTICE
from floatproof.catalog.unit import ALL
from floatproof.exact.explain import explain
from floatproof.exact.mode import POLICIES, ROUNDINGS, get_mode
from floatproof.exact.scalar import decode
from floatproof.exact.text import field_widths
from floatproof.operations import golden
from floatproof.operations.dot import wording as dot_wording
from floatproof.reports import accuracy
from floatproof.reports.wording import observations
from floatproof.site import (
    bug_reports,
    facts,
    gpus,
    integers,
    markup,
    names,
    plots,
    recipes,
    summaries,
    tolerances,
    worked,
)
from floatproof.site.downloads import Downloads
from floatproof.site.facts import page_of
from floatproof.site.libraries import WORST_FIRST, Library, listings_by_section
from floatproof.site.matrix import Matrix
from floatproof.site.summaries import summary_of

_SINGLE_PAGES = (
    "index",
    "converter",
    "compatibility",
    "functions",
    "findings",
    "downloads",
    "names",
    "p3109",
    "scaled",
    "four_bits",
    "recipes",
    "units",
)
GUIDES = (
    "bits",
    "rounding",
    "overflow",
    "bfloat16",
    "arithmetic",
    "blocks",
    "tolerances",
    "mistakes",
    "glossary",
)
_LISTING = re.compile(r'^```\w+\n--8<-- "examples/(.+)"\n```$', re.MULTILINE)
_NAMED_LISTING = r'<a class="listing" href="../examples/\1" download>\1</a>\n\n\g<0>'
_GIT_URL = "FLOATPROOF_GIT_URL"
_CHARACTER_WIDTH, _PADDING, _LONGEST_LABEL = 6.6, 14, 48
_BADGE_COLOURS = {
    "pass": "#1a7247",
    "fail": "#b3401a",
    "documented": "#2459c4",
    "recorded": "#666",
    "unproved": "#666",
    "unsupported": "#666",
}


@cache
def environment() -> Environment:
    """The templates' environment. All that they print passes through `as_text`, so no value is markup."""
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
        listed=markup.listed,
        in_words=in_words,
        two_to=markup.two_to,
        size=markup.size_text,
        number_headings=lambda headings: [f">{heading}" for heading in headings],
        thousands="{:,}".format,
    )
    jinja.globals.update(
        Fraction=Fraction,
        ALL=ALL,
        FORMULA_WORDS=WORDS,
        WORST_FIRST=WORST_FIRST,
        POLICIES=POLICIES,
        ROUNDINGS=ROUNDINGS,
        SCALE_LAYOUTS=SCALE_LAYOUTS,
        scale_places=places,
        decode=decode,
        explain=explain,
        get_mode=get_mode,
        page_of=page_of,
        summaries=summaries,
        observations=observations,
        accuracy=accuracy,
        bug_reports=bug_reports,
        field_widths=field_widths,
        golden=golden,
        plots=plots,
        facts=facts,
        gpus=gpus,
        integers=integers,
        names=names,
        recipes=recipes,
        dot_wording=dot_wording,
        tolerances=tolerances,
        worked=worked,
    )
    return jinja


def render_pages(catalog: Catalog, libraries: list[Library], downloads: Downloads) -> dict[str, str]:
    """The Markdown of each generated page, and the matrix's scripts, by path among the site's sources."""
    matrix = Matrix(catalog, libraries)
    shared = {
        "catalog": catalog,
        "downloads": downloads,
        "matrix": matrix,
        "findings": listings_by_section(libraries),
        "DRAFT_NOTICE": DRAFT_NOTICE,
    }
    macros = vars(environment().get_template("parts/cells.j2").make_module({**shared, "root": "../"}))
    details = {
        library: {cell.anchor: macros["details"](cell) for cell in matrix.cells_of(library)}
        for library in libraries
    }
    planned: list[tuple[str, str, Mapping[str, object]]] = [
        *((name, name, {}) for name in (*_SINGLE_PAGES, *(f"guides/{guide}" for guide in GUIDES))),
        *((page_of(format), "format", {"format": format}) for format in catalog.formats.values()),
        *((page_of(block), "block", {"format": block}) for block in catalog.blocks.values()),
        *((page_of(format), "integer", {"format": format}) for format in catalog.integers.values()),
        *((f"libraries/{library.slug}", "library", {"library": library}) for library in libraries),
        *(
            (f"results/{library.slug}", "results", {"library": library, "details": details[library]})
            for library in libraries
        ),
    ]
    pages = {
        f"{page}.md": environment()
        .get_template(f"{template}.md.j2")
        .render({**shared, **subject}, root="../" * page.count("/"))
        for page, template, subject in planned
    }
    # A page that is opened from a disk may load scripts, but may not fetch.
    return pages | {
        f"results/{library.slug}.js": f"document.currentScript.cells = {json.dumps(cells)};\n"
        for library, cells in details.items()
    }


def manual_pages(docs: Path) -> dict[str, str]:
    """The manual's pages by path, with a link above each listing, and the address to install from."""
    return {
        f"manual/{path.name}": _with_git_url(_LISTING.sub(_NAMED_LISTING, path.read_text(encoding="utf-8")))
        for path in (docs / "manual").glob("*.md")
    }


def _with_git_url(text: str) -> str:
    url = os.environ.get(_GIT_URL)
    if not url:
        return text
    if not re.fullmatch(r"[\w.:/@%+~-]+", url):
        raise InputError(f"{_GIT_URL} is not a URL that pip can install from: {quoted(url)}")
    return text.replace("git+URL", f"git+{url}").replace(", which goes in place of `URL`", "")


def badge(library: Library) -> str:
    """An SVG badge with the summary of a report."""
    report = library.report
    verdict, summary = summary_of(library)
    label = f"floatproof: {library.label[:_LONGEST_LABEL]} {(report.target.version or '')[:_LONGEST_LABEL]}"
    words = [label.strip(), summary]
    widths = [round(len(text) * _CHARACTER_WIDTH) + _PADDING for text in words]
    template = environment().get_template("badge.svg.j2")
    return template.render(words=words, widths=widths, colour=_BADGE_COLOURS[verdict], padding=_PADDING)
