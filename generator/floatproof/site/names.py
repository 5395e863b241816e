"""Which format a name means: what the search looks up, and which formats are mistaken for which."""

from typing import Any

from floatproof.catalog import p3109
from floatproof.catalog.block import AnyFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog, builtin_catalog
from floatproof.catalog.errors import normal_name
from floatproof.catalog.format import Format
from floatproof.site.markup import short
from floatproof.site.project import page_of


def name_index(catalog: Catalog) -> dict[str, Any]:
    """Tables are lists of pairs, as JavaScript would find a name such as `constructor` in any object."""
    formats: list[AnyFormat] = [*catalog.formats.values(), *catalog.blocks.values(), *catalog.scaled.values()]
    meanings = {name: [one.name for one in candidates] for name, candidates in catalog.ambiguous.items()}
    for format in formats:
        meanings |= {spelling: [format.name] for spelling in catalog.spellings(format)}
    for format in formats:
        qualified = [f"{library} {spelling}" for library, spelling in format.names.items()]
        phrases = [*qualified, format.name, format.known_as, format.title.partition(" (")[0]]
        for phrase in filter(None, phrases):
            meanings.setdefault("_".join(normal_name(phrase).split()), [format.name])
    return {
        "meanings": list(meanings.items()),
        "formats": [
            (format.name, {"page": f"{page_of(format)}.html", "title": format.title, "max": largest(format)})
            for format in formats
        ],
        "libraries": sorted({normal_name(library) for format in formats for library in format.names}),
        "draft": p3109.NAME.pattern,
    }


def largest(format: AnyFormat) -> str:
    if isinstance(format, ScaledFormat):
        return f"{short(format.element.max)} times the scale"
    return short(format.max)


def mistaken_for(format: Format) -> Format | None:
    """The format of most hardware that has the same field widths, if this is another."""
    for common in builtin_catalog().formats.values():
        if common.common and _widths(common) == _widths(format):
            return None if _rules(common) == _rules(format) else common
    return None


def _widths(format: Format) -> tuple[int, int, int]:
    return format.sign_bits, format.exponent_bits, format.mantissa_bits


def _rules(format: Format) -> tuple[int, str, bool]:
    return format.bias, format.specials, format.has_zero
