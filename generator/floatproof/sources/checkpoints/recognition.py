"""Groups a checkpoint's stored tensors into weights, and notes any fault that the headers show."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import Catalog, builtin_catalog
from floatproof.catalog.convention import Convention, Meaning, conventions_in, name_for, weight_of
from floatproof.catalog.schema import CatalogFile, ConventionEntry, LayersEntry
from floatproof.catalog.yamlfile import YamlFile
from floatproof.sources.checkpoints.config import MISMATCH, Expectations
from floatproof.sources.checkpoints.integer_layouts import IntegerLayouts, gguf_weight
from floatproof.sources.checkpoints.opening import Checkpoint
from floatproof.sources.checkpoints.readings import holds_floats, readings
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import Flaw, Weight


class Declarations(NamedTuple):
    """The built-in conventions and facts about layers, with those of a user's catalog."""

    catalog: Catalog
    conventions: list[Convention]
    """The conventions, with the user's first."""
    layers: LayersEntry

    @classmethod
    def of(cls, catalog: Catalog) -> "Declarations":
        conventions, layers = _built_in()
        kept = [convention for name, convention in conventions.items() if name not in catalog.conventions]
        entries = [*catalog.layers, layers]
        joined = {
            key: [item for entry in entries for item in getattr(entry, key)]
            for key in LayersEntry.model_fields
        }
        return cls(catalog, [*catalog.conventions.values(), *kept], LayersEntry.model_validate(joined))


@cache
def _built_in() -> tuple[dict[str, Convention], LayersEntry]:
    file = YamlFile(Path(__file__).with_name("conventions.yaml"), is_built_in=True)
    content = file.parse(CatalogFile)
    assert content.layers is not None
    return conventions_in(file, content, builtin_catalog().find), content.layers


class Naming(NamedTuple):
    """The tensors that one convention takes for a weight's."""

    convention: Convention
    parts: Weight

    @property
    def stored(self) -> list[Stored]:
        parts = self.parts
        return list(filter(None, (parts.codes, parts.scales, parts.tensor_scale, *parts.other_scales)))

    @property
    def has_renamed_codes(self) -> bool:
        return self.stored[0].name != self.parts.name

    @property
    def fit(self) -> tuple[bool, bool, bool]:
        return bool(self.parts.scales), bool(self.parts.tensor_scale), self.has_renamed_codes


class Names:
    """Groups stored tensors into weights, by the names that the conventions give to their parts."""

    def __init__(self, tensors: dict[str, Stored], conventions: Sequence[Convention]) -> None:
        self._tensors, self._conventions = tensors, conventions
        entries = [convention.entry for convention in conventions]
        self._scales = list(
            dict.fromkeys(name for entry in entries for name in entry.scale + entry.tensor_scale)
        )
        self._others = list(
            dict.fromkeys(name for entry in entries for name in entry.input_scale + entry.codes)
        )
        self._markers = [name for entry in entries for name in entry.marker]

    def namings(self, codes: Stored) -> list[Naming]:
        """The namings that fit best, if the tensor can be a weight's codes."""
        if codes.is_wide_float or not codes.count or self.scaled_by(codes) or self.marked_by(codes):
            return []
        namings = [
            naming for convention in self._conventions for naming in self._namings_under(convention, codes)
        ]
        best = max((naming.fit for naming in namings), default=None)
        return [naming for naming in namings if naming.fit == best]

    def _namings_under(self, convention: Convention, codes: Stored) -> Iterator[Naming]:
        entry = convention.entry
        for name in filter(None, (weight_of(template, codes.name) for template in entry.codes)):
            parts = Weight(
                name=name,
                shape=codes.shape,
                codes=codes,
                scales=next(self._present(entry.scale, name), None),
                tensor_scale=next(self._present(entry.tensor_scale, name), None),
                other_scales=tuple(self._present(entry.input_scale, name)),
                layout=entry.layout,
                recipes=entry.recipes,
            )
            yield Naming(convention, parts)

    def _present(self, templates: Sequence[str], weight: str) -> Iterator[Stored]:
        names = (name_for(template, weight) for template in templates)
        return (self._tensors[name] for name in names if name in self._tensors and name != weight)

    def scaled_by(self, stored: Stored) -> str | None:
        """The weight whose scale a tensor is. FLUX's `key_norm.scale` is no scale, but a norm's weight."""
        owner = _shortest_owner(self._scales, stored.name)
        may_be_a_parameter = stored.format and stored.format.sign_bits
        is_named_as_a_scale = "weight" in stored.name.rpartition(".")[2]
        has_codes = owner in self._tensors and not stored.is_wide_float
        return owner if is_named_as_a_scale or has_codes or not may_be_a_parameter else None

    def marked_by(self, stored: Stored) -> str | None:
        """The weight that a tensor such as ComfyUI's `comfy_quant` describes."""
        return _shortest_owner(self._markers, stored.name)

    def owner(self, name: str) -> str:
        """The weight that a tensor of this name would be a part of."""
        owner = _shortest_owner(self._scales + self._others + self._markers, name)
        return owner if owner and owner.endswith(".weight") else name


def _shortest_owner(templates: Sequence[str], name: str) -> str | None:
    """The weight that some templates make a name of. `weight_global_scale` belongs to `weight`."""
    owners = filter(None, (weight_of(template, name) for template in templates))
    return min(owners, key=lambda owner: (not owner.endswith(".weight"), len(owner)), default=None)


class Recognition:
    """The weights of one checkpoint, and the convention that they follow."""

    def __init__(self, checkpoint: Checkpoint, declared: Declarations) -> None:
        self.checkpoint, self._catalog, config = checkpoint, declared.catalog, checkpoint.config
        recognised = [
            convention for convention in declared.conventions if config.holds(convention.entry.when)
        ]
        # What a file says of itself counts for more than a config that lies beside it.
        self.convention = max(recognised, key=_is_told_by_the_file, default=None)
        self._expected = Expectations(self.convention, config, declared.layers) if self.convention else None
        conventions = sorted(declared.conventions, key=lambda convention: convention is not self.convention)
        integers = list(self._integer_weights())
        of_integers = {stored.name for _, tensors in integers for stored in tensors}
        tensors = {name: stored for name, stored in checkpoint.tensors.items() if name not in of_integers}
        self._names = Names(tensors, conventions[:1] if checkpoint.is_gguf else conventions)

        namings = list(filter(None, map(self._names.namings, tensors.values())))
        scaled = [first for first, *_ in namings if first.parts.scales]
        self._scaled_dtypes = {naming.stored[0].dtype for naming in scaled}
        self._has_scaled_weights = bool(scaled or integers)
        self._has_tensor_scales = not checkpoint.is_gguf and any(
            naming.parts.tensor_scale for naming in scaled
        )
        self._is_followed = any(naming.convention is self.convention for naming in scaled)

        taken = {stored.name for first, *_ in namings for stored in first.stored}
        owners = ((self._names.marked_by(stored), stored.name) for stored in tensors.values())
        self._marked = {owner: marker for owner, marker in owners if owner}
        taken.update(self._marked.values())
        rest = (stored for stored in tensors.values() if stored.name not in taken)
        is_calibrated = self.convention and config.holds(self.convention.entry.calibrated)
        calibration = (
            "the file was made with calibration, such as an importance matrix" if is_calibrated else ""
        )
        self.weights = {weight.name: replace(weight, calibration=calibration) for weight, _ in integers}
        for weight in (*_with_odd_ones_out(list(map(self._quantized, namings))), *map(self._plain, rest)):
            self._add(weight, Flaw("stored_twice", "this tensor is stored twice, under two names"))
        for name, file in checkpoint.absent.items():
            flaw = Flaw("missing_tensor", f"the index says that {name} is in {file}, but it is missing")
            owner = self._names.owner(name)
            earlier = self.weights.get(owner, Weight(name=owner))
            cause = earlier.flaw.cause if earlier.flaw else "missing_tensor"
            self.weights[owner] = replace(earlier, flaw=flaw._replace(cause=cause))
        for owner, marker in self._marked.items():
            absent = Flaw(
                "missing_tensor", f"{marker} marks this weight as quantized, but the weight is missing"
            )
            self.weights.setdefault(owner, Weight(name=owner, flaw=absent))

    def unmet_config(self) -> Flaw | None:
        """The flaw of a checkpoint that declares a quantization, and has no quantized weight at all."""
        said = [statement.words for statement in self._expected.said("")] if self._expected else []
        if not self.convention:
            methods = self.checkpoint.config.at("quantization_config/quant_method")
            said = [f"quant_method is {str(method)[:60]}" for method in methods]
        elif self.convention.claims and _is_told_by_the_file(self.convention):
            said.append(f"{self.convention} has quantized the weights")
        if not said or any(weight.is_quantized or weight.flaw for weight in self.weights.values()):
            return None
        return Flaw(MISMATCH, f"the config says that {said[0]}, but no tensor is quantized")

    def _integer_weights(self) -> Iterator[tuple[Weight, list[Stored]]]:
        """Each weight in an integer format, with all its tensors."""
        if self.checkpoint.is_gguf:
            weights = (
                (gguf_weight(stored, self._catalog), stored) for stored in self.checkpoint.tensors.values()
            )
            yield from ((weight, [stored]) for weight, stored in weights if weight)
        elif self._expected:
            yield from IntegerLayouts(self.checkpoint, self._expected, self._catalog).weights()

    def _add(self, weight: Weight, if_twice: Flaw) -> None:
        earlier = self.weights.setdefault(weight.name, weight)
        if earlier is not weight:
            kept = earlier if earlier.codes else weight
            orphan = weight.flaw if kept is earlier else earlier.flaw
            self.weights[weight.name] = replace(kept, flaw=orphan or kept.flaw or if_twice)

    def _quantized(self, namings: Sequence[Naming]) -> Weight:
        """The weight that some codes make with their scales: its likeliest reading, or its flaw."""
        naming, parts = namings[0], namings[0].parts
        expected = self._expected if naming.convention is self.convention else None
        claimed = expected.claimed(parts.name) if expected else []
        if not holds_floats(naming.stored[0], parts.scales, claimed):
            flaw = self._expected.flaw_of_integers(parts) if self._expected else None
            return replace(parts, other_scales=tuple(naming.stored[1:]), flaw=flaw)
        if parts.scales is None:
            return self._without_scales(naming)
        tried = namings[:1] if expected else namings
        fitting = [
            reading
            for named in tried
            for reading in readings(named.parts, named.convention.entry, claimed, self._catalog)
        ]
        if not fitting:
            return _flawed(parts, *self._flaw_of_scales(parts, naming.convention.entry, claimed))
        flaws = [self._disagreement(reading, naming.convention) for reading in fitting]
        first = fitting[flaws.index(None) if None in flaws else 0]
        if flaw := self._flaw_of_further_scales(first, naming.convention):
            return _flawed(first, *flaw)
        if expected and expected.needs_input_scale and not first.other_scales:
            return replace(first, flaw=_missing(naming.convention.entry.input_scale, first))
        alike = [] if claimed else [reading for reading in fitting if reading.shape == first.shape]
        others = {_way_of(reading): reading for reading in reversed(alike)}
        others.pop(_way_of(first), None)
        return replace(first, flaw=None if None in flaws else flaws[0], other_readings=tuple(others.values()))

    def _flaw_of_scales(self, parts: Weight, entry: ConventionEntry, claimed: list[Meaning]) -> Flaw:
        """Why no format fits the shape of some scales: they are transposed, in another layout, or neither."""
        scales = parts.scales
        assert scales is not None
        turned = replace(scales, shape=scales.shape[:-2] + scales.shape[-2:][::-1])
        if any(readings(replace(parts, scales=turned), entry, claimed, self._catalog)):
            return Flaw("scales_transposed", f"the scales are {scales}, but should be {turned}")
        for layout in ("row_major", "swizzled") if not scales.is_wide_float else ():
            if any(
                readings(parts, entry.model_copy(update={"scale_layouts": (layout,)}), claimed, self._catalog)
            ):
                due = " or ".join(entry.scale_layouts)
                return Flaw(
                    "different_scale_layout",
                    f"the scales are {scales}, which suggests the layout {layout}, but should be {due}",
                )
        return Flaw(
            "misshapen_scale", f"the scales are {scales}, which fits no format with codes of {parts.codes}"
        )

    def _disagreement(self, weight: Weight, convention: Convention) -> Flaw | None:
        if self._expected and convention is self.convention:
            is_marked = weight.name in self._marked or self._expected.said(weight.name)
            if self._marked and convention.entry.marker and not is_marked:
                marker = name_for(convention.entry.marker[0], weight.name)
                return Flaw(MISMATCH, f"the other quantized weights have markers, but {marker} is missing")
            return self._expected.flaw_of_quantized(weight)
        if self.convention and self.convention.claims and not self._is_followed:
            return Flaw(
                MISMATCH,
                f"the config is from {self.convention}, but the tensors' names are from {convention}",
            )
        return None

    def _without_scales(self, naming: Naming) -> Weight:
        (convention, parts), codes = naming, naming.stored[0]
        is_a_weight = len(codes.shape) > 1 and (codes.name.endswith(".weight") or bool(codes.format))
        is_claimed = self._expected and self._expected.is_said_to_be_quantized(parts)
        is_packed_like_others = not codes.format and codes.dtype in self._scaled_dtypes
        if (
            parts.tensor_scale
            or naming.has_renamed_codes
            or (is_a_weight and (is_claimed or is_packed_like_others))
        ):
            return _flawed(parts, *_missing(convention.entry.scale, parts))
        has_whole_bytes = codes.format and (parts.sides.columns * codes.format.bits) % 8 == 0
        return replace(parts, format=codes.format if has_whole_bytes else None)

    def _flaw_of_further_scales(self, weight: Weight, convention: Convention) -> Flaw | None:
        entry, stored = convention.entry, weight.tensor_scale
        assert isinstance(weight.format, ScaledFormat)
        if stored and not weight.format.tensor_scale:
            return Flaw("orphaned_scale", f"{weight.format.name} does not use {stored.name}")
        if stored and not (stored.is_wide_float and stored.count in (1, weight.sides.matrices)):
            return Flaw("misshapen_scale", f"{stored.name} is {stored}, but should be one float")
        expected = self._expected if convention is self.convention else None
        is_due = self._has_tensor_scales or (expected and entry.needs_tensor_scale)
        if weight.format.tensor_scale and entry.tensor_scale and is_due and not stored:
            return _missing(entry.tensor_scale, weight)
        return None

    def _plain(self, stored: Stored) -> Weight:
        if owner := self._names.scaled_by(stored):
            return _flawed(Weight(name=owner), "orphaned_scale", f"{stored.name} has no codes to scale")
        weight = Weight(name=stored.name, shape=stored.shape, format=stored.format, codes=stored)
        if not self._expected:
            return weight
        flaw, warning = self._expected.of_unquantized(weight, self._has_scaled_weights)
        return replace(weight, flaw=flaw, warning=warning)


def _with_odd_ones_out(weights: list[Weight]) -> Iterator[Weight]:
    """The weights, with `misshapen_scale` for each that contradicts a config which the others follow."""
    sound = [weight for weight in weights if weight.scales and weight.format and not weight.flaw]
    formats = {weight.codes.dtype: weight.format for weight in sound if weight.codes}
    for weight in weights:
        usual = formats.get(weight.codes.dtype) if weight.codes else None
        if weight.flaw and weight.format and usual not in (None, weight.format):
            yield _flawed(weight, "misshapen_scale", weight.flaw.detail)
        else:
            yield weight


def _is_told_by_the_file(convention: Convention) -> bool:
    return any(place.startswith(("header/", "tensors/")) for keys in convention.entry.when for place in keys)


def _way_of(reading: Weight) -> tuple[object, ...]:
    assert isinstance(reading.format, ScaledFormat)
    layout = reading.layout if reading.format.element.bits == 4 else None
    return reading.format.element, reading.format.scale, reading.grid, layout, reading.scale_layout


def _flawed(weight: Weight, cause: str, detail: str) -> Weight:
    return replace(weight, format=None, flaw=Flaw(cause, detail))


def _missing(templates: tuple[str, ...], weight: Weight) -> Flaw:
    return Flaw("missing_scale", f"there is no {name_for(templates[0], weight.name)}")
