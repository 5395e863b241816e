"""A convention: how one writer names and lays out a quantized weight, and what its config says of it."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, get_args

from floatproof.catalog.block import AnyFormat
from floatproof.catalog.entries import at
from floatproof.catalog.errors import InputError, choose, normal_name, quoted
from floatproof.catalog.extent import Extent
from floatproof.catalog.integer import CODES, SCALES
from floatproof.catalog.schema import (
    CatalogFile,
    ClaimEntry,
    ConventionEntry,
    IntegerLayoutEntry,
    ScaleLayout,
    read_size,
)
from floatproof.catalog.yamlfile import YamlFile

INTEGER = "integer"
Meaning = AnyFormat | Extent | str
"""A format, the values that share a scale, the name of a layout of scales, or INTEGER."""
_PLACEHOLDERS = {"{weight}": "(?P<weight>.+)", "{layer}": "(?P<layer>.+)", "{param}": "(?P<param>[^.]+)"}
_PLACEHOLDER = re.compile(r"(\{[^{}]*\})")


class Claim(NamedTuple):
    """What a config says of a weight: the places that say it, and the meaning of each word there."""

    what: str
    at: tuple[str, ...]
    means: dict[str, tuple[Meaning, ...]]


class Convention(NamedTuple):
    name: str
    entry: ConventionEntry
    claims: tuple[Claim, ...]

    def __str__(self) -> str:
        return self.entry.writer or self.name


def name_for(template: str, weight: str) -> str:
    """A template filled in for one weight. For a.b.weight, {layer} is a.b, and {param} is weight."""
    layer, _, param = weight.rpartition(".")
    parts = {"{weight}": weight, "{layer}": layer, "{param}": param}
    return "".join(parts.get(piece, piece) for piece in _pieces(template))


def weight_of(template: str, name: str) -> str | None:
    """The weight for which a template gives this name, if there is one."""
    match = _pattern(template).fullmatch(name)
    if not match:
        return None
    parts = match.groupdict()
    return parts.get("weight") or f"{parts['layer']}.{parts.get('param', 'weight')}"


@cache
def _pieces(template: str) -> list[str]:
    return _PLACEHOLDER.split(template)


@cache
def _pattern(template: str) -> re.Pattern[str]:
    if _PLACEHOLDER.findall(template) not in (["{weight}"], ["{layer}"], ["{layer}", "{param}"]):
        raise InputError(f"{quoted(template)} must have {{weight}}, {{layer}}, or {{layer}} and {{param}}")
    pieces = (_PLACEHOLDERS.get(piece) or re.escape(piece) for piece in _pieces(template))
    return re.compile("".join(pieces), re.DOTALL)


def conventions_in(
    file: YamlFile, content: CatalogFile, find: Callable[[str], AnyFormat]
) -> dict[str, Convention]:
    conventions = {}
    for name, entry in content.conventions.items():
        for key in ("codes", "scale", "tensor_scale", "input_scale", "marker"):
            with at(file, ("conventions", name, key)):
                for template in getattr(entry, key):
                    _pattern(template)
        for index, layout in enumerate(entry.integers):
            with at(file, ("conventions", name, "integers", index)):
                _check_layout(layout)
        scales = entry.scale or tuple(
            dict.fromkeys(layout.fields[SCALES].tensor for layout in entry.integers)
        )
        if not scales:
            raise file.error(("conventions", name, "scale"), "this key is required")
        entry = entry.model_copy(update={"scale": scales})
        with at(file, ("conventions", name, "claims")):
            conventions[name] = Convention(name, entry, tuple(_claim(claim, find) for claim in entry.claims))
    return conventions


def _check_layout(layout: IntegerLayoutEntry) -> None:
    if not all(name in layout.fields and layout.fields[name].tensor for name in (CODES, SCALES)):
        raise InputError(f"fields must name a tensor for {CODES}, and one for {SCALES}")
    usual = (CODES, SCALES, "zero_points", "offsets")
    if re.fullmatch(r"u?int\d?", layout.element) and (unknown := set(layout.fields) - set(usual)):
        raise InputError(
            f"{layout.element} has no field {quoted(min(unknown))}. It can have {', '.join(usual)}"
        )
    for name, entry in layout.fields.items():
        if not entry.at:
            _pattern(entry.tensor)
        if sorted(entry.order) != list(range(len(entry.order))):
            raise InputError(f"the order of {name} must have each number from 0 to {len(entry.order) - 1}")


def _claim(entry: ClaimEntry, find: Callable[[str], AnyFormat]) -> Claim:
    def meaning(text: str) -> Meaning:
        if entry.what == "format":
            return INTEGER if normal_name(text) == INTEGER else find(text)
        if entry.what == "scale_layout":
            return choose("scale layout", text, get_args(ScaleLayout))
        try:
            return Extent.of(read_size(text))
        except ValueError as error:
            raise InputError(str(error)) from None

    means = {normal_name(word): tuple(map(meaning, texts)) for word, texts in entry.means.items()}
    return Claim(entry.what, entry.at, means)
