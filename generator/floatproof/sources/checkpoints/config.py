"""Reads a checkpoint's config, and checks its claims against each weight."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from floatproof.arrays.scale_layouts import SCALE_LAYOUTS
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.convention import INTEGER, Claim, Convention, Meaning, name_for
from floatproof.catalog.errors import InputError, normal_name
from floatproof.catalog.extent import Extent
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.catalog.schema import Condition, LayersEntry, read_size
from floatproof.sources.checkpoints.stored import Stored, refuse_pointer
from floatproof.sources.checkpoints.weight import Flaw, Weight, bare, module_of, role_of

_MAX_BYTES = 64_000_000
MISMATCH = "config_mismatch"


def read_json(path: Path) -> dict[str, Any]:
    refuse_pointer(path)
    return _json_object(str(path), path.stat().st_size, path.read_bytes)


def _json_object(where: str, size: int, read: Callable[[], bytes]) -> dict[str, Any]:
    if size > _MAX_BYTES:
        raise InputError(f"{where}: larger than the limit of {_MAX_BYTES // 10**6} MB")
    try:
        content = json.loads(read())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{where}: not a JSON object")
    return content


def word(value: object) -> str:
    return normal_name(str(value))


class Config:
    """A checkpoint's config.json, its other JSON files, and its header.

    A place in them is keys joined by /, where * is every item, as in `quantization_config/ignore/*`. It is in
    config.json unless it starts with `header`, `tensors` or the name of another file.
    """

    def __init__(self, folder: Path | None, header: dict[str, Any], tensors: Mapping[str, Stored]) -> None:
        self._folder, self._tensors = folder, tensors
        self._roots: dict[str, Any] = {"header": header, "tensors": list(tensors)}
        self._found: dict[str, list[Any]] = {}

    def at(self, place: str, weight: str = "") -> list[Any]:
        if "{" in place:
            return self._find(place, weight)
        if place not in self._found:
            self._found[place] = self._find(place, weight)
        return self._found[place]

    def _find(self, place: str, weight: str) -> list[Any]:
        keys = [name_for(key, weight) for key in place.split("/")]
        root = keys.pop(0) if keys[0] in self._roots or keys[0].endswith(".json") else "config.json"
        if root not in self._roots:
            path = self._folder and self._folder / root
            self._roots[root] = read_json(path) if path and path.is_file() else None
        values = [self._roots[root]]
        if root == "tensors" and keys and keys[0] in self._tensors:
            stored = self._tensors[keys.pop(0)]
            where = f"{stored.path}: {stored.name}"
            values = [_json_object(where, stored.size, lambda: stored.bytes(0, stored.size).tobytes())]
        for key in keys:
            values = [child for parent in values for child in _children(parent, key)]
        return [value for value in values if value is not None]

    def holds(self, condition: Condition, weight: str = "") -> bool:
        return any(all(self._has(place, glob, weight) for place, glob in keys.items()) for keys in condition)

    def _has(self, place: str, glob: str, weight: str) -> bool:
        return any(fnmatchcase(word(value), word(glob)) for value in self.at(place, weight))


def _children(parent: Any, key: str) -> Iterator[Any]:
    if isinstance(parent, list):
        parent = {str(index): item for index, item in enumerate(parent)}
    if isinstance(parent, dict):
        yield from parent.values() if key == "*" else [parent.get(key)]


class Statement(NamedTuple):
    """What a config says of a weight. With several groups of layers, any of them may apply."""

    allowed: tuple[Meaning, ...]
    words: str

    def is_true_of(self, weight: Weight) -> bool:
        return any(_fits(meaning, weight) for meaning in self.allowed)


def statement_of(claim: Claim, weight: str, config: Config) -> Statement | None:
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
    return Statement(tuple(dict.fromkeys(allowed)), " or ".join(dict.fromkeys(words))) if allowed else None


def _as_size(value: Any) -> tuple[Extent, ...]:
    with suppress(ValueError):
        return (Extent.of(read_size(value[-2:] if isinstance(value, list) else value)),)
    return ()


def _fits(meaning: Meaning, weight: Weight) -> bool:
    format = weight.format
    if isinstance(format, IntegerFormat) and not isinstance(meaning, Extent):
        # `flaw_of_integers` checks the format. A claim of 4 bits means FP4 only where the codes are floats.
        return True
    if isinstance(meaning, Extent):
        return meaning.counts(weight.sides[1:]) == weight.grid
    assert isinstance(format, ScaledFormat)
    if isinstance(meaning, Format):
        return meaning == format.element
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
        """Whether some loader ignores a layer. In some, an entry also stands for any part of a name."""
        parts = layer.split(".")
        spans = (parts[start:stop] for stop in range(len(parts) + 1) for start in range(stop))
        return any(self.has(".".join(span)) for span in spans)


def _compiled(entry: str) -> re.Pattern[str] | None:
    try:
        return re.compile(entry.removeprefix("re:"))
    except re.error:
        return None


class Expectations:
    """Checks weights against what their checkpoint's config says under one convention."""

    def __init__(self, convention: Convention, config: Config, layers: LayersEntry) -> None:
        entry = convention.entry
        if config.holds(entry.simulated):
            raise InputError("the config says that quantization is only simulated, so there are no codes")
        self.convention, self._config, self._layers = convention, config, layers
        self._ignored = Ignored(convention, config)
        self._covers_linear = config.holds(entry.covers_linear)
        self._said_of_all = [statement_of(claim, "", config) for claim in convention.claims]
        # A config with several groups of layers does not say here which of them need one.
        is_mixed = any(len(config.at(place)) > 1 for place in entry.groups)
        self.needs_input_scale = config.holds(entry.needs_input_scale) and not is_mixed

    def said(self, name: str) -> list[Statement]:
        statements = (
            statement_of(claim, name, self._config) if any("{" in place for place in claim.at) else of_all
            for claim, of_all in zip(self.convention.claims, self._said_of_all, strict=True)
        )
        return list(filter(None, statements))

    def claimed(self, name: str) -> list[Meaning]:
        return [meaning for statement in self.said(name) for meaning in statement.allowed]

    def expects_integers(self, name: str) -> bool:
        return INTEGER in self.claimed(name) and not self._ignored.may_have(module_of(name))

    def is_said_to_be_quantized(self, weight: Weight) -> bool:
        return bool(self.said(weight.name)) and not self._ignored.may_have(module_of(weight.name))

    def flaw_of_quantized(self, weight: Weight) -> Flaw | None:
        assert weight.format is not None
        if self._ignored.has(module_of(weight.name)):
            return Flaw(MISMATCH, "this weight is quantized, but the config lists it as unquantized")
        for statement in self.said(weight.name):
            if not statement.is_true_of(weight):
                stored = f"{weight.format.name}, with scales of {weight.scales}"
                cause = "different_scale_layout" if set(statement.allowed) <= set(SCALE_LAYOUTS) else MISMATCH
                return Flaw(cause, f"the config says that {statement.words}, but the tensors are {stored}")
        return None

    def flaw_of_integers(self, parts: Weight) -> Flaw | None:
        """The flaw of integer codes where the config has a float format. Integer formats have wide scales."""
        claimed = self.claimed(parts.name)
        if len(parts.shape) < 2 or INTEGER in claimed or not self.is_said_to_be_quantized(parts):
            return None
        if parts.scales:
            is_named = any(isinstance(meaning, ScaledFormat) for meaning in claimed)
            contradicts = is_named or not parts.scales.is_wide_float
        else:
            contradicts = parts.name.endswith(".weight")
        words = self.said(parts.name)[0].words
        return (
            Flaw(MISMATCH, f"the config says that {words}, but the codes are {parts.codes}")
            if contradicts
            else None
        )

    def of_unquantized(self, weight: Weight, are_others_quantized: bool) -> tuple[Flaw | None, str]:
        """The flaw of an unquantized weight whose scales a loader would look for, or else a warning."""
        is_a_matrix = len(weight.shape) == 2 and weight.name.endswith(".weight")
        if not (is_a_matrix and self.is_said_to_be_quantized(weight)):
            return None, ""
        is_linear = role_of(weight.name) in self._layers.linear
        is_named = self.said(weight.name) != self.said("")
        if is_named or (is_linear and (self._covers_linear or not are_others_quantized)):
            return Flaw(
                MISMATCH, f"the config says that this weight is quantized, but it is stored as {weight.codes}"
            ), ""
        if is_linear and not weight.name.endswith("lm_head.weight"):
            return None, "this weight is not quantized, although the config does not exclude it"
        return None, ""
