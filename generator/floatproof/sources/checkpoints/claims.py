"""What a config says of one weight, and whether that is so."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from typing import Any, NamedTuple

from floatproof.catalog.block import Extent, ScaledFormat
from floatproof.catalog.convention import Claim, Convention, Meaning
from floatproof.catalog.format import Format
from floatproof.catalog.schema import read_size
from floatproof.sources.checkpoints.config import Config, word
from floatproof.sources.checkpoints.weight import Weight

_WRAPPERS = {"model", "transformer", "diffusion_model", "language_model"}


def bare(name: str) -> str:
    """Without the modules that one library wraps a model in, and another does not."""
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def fits_any(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


class Said(NamedTuple):
    """Where a config has several groups of layers, a weight may be as any of them says."""

    allowed: tuple[Meaning, ...]
    words: str

    def is_true_of(self, weight: Weight) -> bool:
        return any(_fits(meaning, weight) for meaning in self.allowed)


def said_by(claim: Claim, weight: str, config: Config) -> Said | None:
    allowed: list[Meaning] = []
    words = []
    for place in claim.at:
        for value in config.at(place, weight):
            meanings = claim.means.get(word(value)) or (_as_size(value) if claim.what == "size" else ())
            # A format that is unknown here may be any.
            if not meanings and claim.what == "format":
                return None
            allowed += meanings
            words += [f"{place.rpartition('/')[2]} is {str(value)[:60]}"] if meanings else []
    return Said(tuple(dict.fromkeys(allowed)), " or ".join(dict.fromkeys(words))) if allowed else None


def _as_size(value: Any) -> tuple[Extent, ...]:
    with suppress(ValueError):
        return (Extent.of(read_size(value[-2:] if isinstance(value, list) else value)),)
    return ()


def _fits(meaning: Meaning, weight: Weight) -> bool:
    format = weight.format
    assert isinstance(format, ScaledFormat)
    if isinstance(meaning, Format):
        return meaning == format.element
    if isinstance(meaning, Extent):
        return meaning.counts(weight.sides[1:]) == weight.grid
    if isinstance(meaning, ScaledFormat):
        has_its_parts = (meaning.element, meaning.family) == (format.element, format.family)
        return has_its_parts and _fits(meaning.extent, weight)
    return meaning == weight.scale_layout


class Ignored:
    """The layers that a config leaves unquantized: by name, by glob, or as re:PATTERN."""

    def __init__(self, convention: Convention, config: Config) -> None:
        entries = {str(entry) for place in convention.entry.ignored for entry in config.at(place)}
        patterns = {entry for entry in entries if entry.startswith("re:")}
        globs = {entry for entry in entries - patterns if "*" in entry}
        self._names = set(map(bare, entries - patterns - globs))
        self._patterns = list(filter(None, map(_compiled, patterns)))
        self._globs = re.compile("|".join(translate(bare(glob)) for glob in globs) or "(?!)")
        self.has = lru_cache(maxsize=1 << 16)(self._has)

    def _has(self, layer: str) -> bool:
        is_named = bare(layer) in self._names or self._globs.match(bare(layer))
        return bool(is_named or any(pattern.match(layer) for pattern in self._patterns))

    def may_have(self, layer: str) -> bool:
        """Loaders differ in whether an entry also stands for what it contains, or for a part of a name."""
        parts = layer.split(".")
        spans = (parts[start:stop] for stop in range(len(parts) + 1) for start in range(stop))
        return any(self.has(".".join(span)) for span in spans)


def _compiled(entry: str) -> re.Pattern[str] | None:
    try:
        return re.compile(entry.removeprefix("re:"))
    except re.error:
        return None
