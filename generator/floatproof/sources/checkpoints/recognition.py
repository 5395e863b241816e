"""From a checkpoint's stored tensors to its weights, each with the flaw that its headers show."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.convention import Convention, name_for
from floatproof.sources.checkpoints.declared import Declared
from floatproof.sources.checkpoints.expectations import MISMATCH, Expectations
from floatproof.sources.checkpoints.naming import Names, Naming
from floatproof.sources.checkpoints.opening import Checkpoint
from floatproof.sources.checkpoints.readings import holds_floats, readings
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import Flaw, Weight


class Recognition:
    def __init__(self, checkpoint: Checkpoint, declared: Declared) -> None:
        self.checkpoint, self._catalog, config = checkpoint, declared.catalog, checkpoint.config
        recognised = [one for one in declared.conventions if config.holds(one.entry.when)]
        # What a file says of itself counts for more than a config that lies beside it.
        self.convention = max(recognised, key=_is_told_by_the_file, default=None)
        self._expected = Expectations(self.convention, config, declared.layers) if self.convention else None
        conventions = sorted(declared.conventions, key=lambda one: one is not self.convention)
        self._names = Names(checkpoint.tensors, conventions[:1] if checkpoint.is_gguf else conventions)

        namings = list(filter(None, map(self._names.namings, checkpoint.tensors.values())))
        scaled = [first for first, *_ in namings if first.parts.scales]
        self._scaled_dtypes = {one.stored[0].dtype for one in scaled}
        self._has_tensor_scales = not checkpoint.is_gguf and any(one.parts.tensor_scale for one in scaled)
        self._is_followed = any(one.convention is self.convention for one in scaled)

        taken = {stored.name for first, *_ in namings for stored in first.stored}
        owners = ((self._names.marked_by(one), one.name) for one in checkpoint.tensors.values())
        self._marked = {owner: marker for owner, marker in owners if owner}
        taken.update(self._marked.values())
        rest = (one for one in checkpoint.tensors.values() if one.name not in taken)
        self.weights: dict[str, Weight] = {}
        for weight in (*_with_odd_ones_out(list(map(self._quantized, namings))), *map(self._plain, rest)):
            self._add(weight, Flaw("stored_twice", "it is stored twice, under two names"))
        for name, file in checkpoint.absent.items():
            flaw = Flaw("missing_tensor", f"the index puts {name} in {file}, where it is not")
            owner = self._names.owner(name)
            earlier = self.weights.get(owner, Weight(name=owner))
            cause = earlier.flaw.cause if earlier.flaw else "missing_tensor"
            self.weights[owner] = replace(earlier, flaw=flaw._replace(cause=cause))
        for owner, marker in self._marked.items():
            absent = Flaw("missing_tensor", f"{marker} marks it as quantized, and it is not there")
            self.weights.setdefault(owner, Weight(name=owner, flaw=absent))

    def unmet_config(self) -> Flaw | None:
        """The flaw of a checkpoint that declares a quantization, and has no quantized weight at all."""
        said = [one.words for one in self._expected.said("")] if self._expected else []
        if not self.convention:
            methods = self.checkpoint.config.at("quantization_config/quant_method")
            said = [f"quant_method is {str(method)[:60]}" for method in methods]
        elif self.convention.claims and _is_told_by_the_file(self.convention):
            said.append(f"{self.convention} has quantized the weights")
        if not said or any(weight.is_quantized or weight.flaw for weight in self.weights.values()):
            return None
        return Flaw(MISMATCH, f"the config says that {said[0]}, and no tensor is quantized")

    def _add(self, weight: Weight, if_twice: Flaw) -> None:
        earlier = self.weights.setdefault(weight.name, weight)
        if earlier is not weight:
            kept = earlier if earlier.codes else weight
            orphan = weight.flaw if kept is earlier else earlier.flaw
            self.weights[weight.name] = replace(kept, flaw=orphan or kept.flaw or if_twice)

    def _quantized(self, namings: Sequence[Naming]) -> Weight:
        naming, parts = namings[0], namings[0].parts
        expected = self._expected if naming.convention is self.convention else None
        claimed = expected.claimed(parts.name) if expected else []
        if not holds_floats(naming.stored[0], parts.scales, claimed):
            flaw = self._expected.flaw_of_integers(parts) if self._expected else None
            return replace(parts, other_scales=tuple(naming.stored[1:]), flaw=flaw)
        if parts.scales is None:
            return self._without_scales(naming)
        tried = namings[:1] if expected else namings
        found = [
            one
            for each in tried
            for one in readings(each.parts, each.convention.entry, claimed, self._catalog)
        ]
        if not found:
            turned = replace(parts.scales, shape=parts.scales.shape[:-2] + parts.scales.shape[-2:][::-1])
            if any(readings(replace(parts, scales=turned), naming.convention.entry, claimed, self._catalog)):
                return _flawed(
                    parts, "scales_transposed", f"its scales are {parts.scales}, where {turned} is due"
                )
            detail = f"its scales are {parts.scales}, which fits no format with codes of {parts.codes}"
            return _flawed(parts, "misshapen_scale", detail)
        flaws = [self._disagreement(reading, naming.convention) for reading in found]
        first = found[flaws.index(None) if None in flaws else 0]
        if flaw := self._flaw_of_further_scales(first, naming.convention):
            return _flawed(first, *flaw)
        if expected and expected.needs_input_scale and not first.other_scales:
            return replace(first, flaw=_missing(naming.convention.entry.input_scale, first))
        alike = [] if claimed else [reading for reading in found if reading.shape == first.shape]
        others = {_way_of(reading): reading for reading in reversed(alike)}
        others.pop(_way_of(first), None)
        return replace(first, flaw=None if None in flaws else flaws[0], other_readings=tuple(others.values()))

    def _disagreement(self, weight: Weight, convention: Convention) -> Flaw | None:
        if self._expected and convention is self.convention:
            is_marked = weight.name in self._marked or self._expected.said(weight.name)
            if self._marked and convention.entry.marker and not is_marked:
                marker = name_for(convention.entry.marker[0], weight.name)
                return Flaw(MISMATCH, f"the other quantized weights have markers, and there is no {marker}")
            return self._expected.flaw_of_quantized(weight)
        if self.convention and self.convention.claims and not self._is_followed:
            return Flaw(
                MISMATCH, f"the config is that of {self.convention}, and the names those of {convention}"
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
            return Flaw("orphaned_scale", f"{weight.format.name} has no use for {stored.name}")
        if stored and not (stored.is_wide_float and stored.count in (1, weight.sides.matrices)):
            return Flaw("misshapen_scale", f"{stored.name} is {stored}, where one float is due")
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
        flaw, warning = self._expected.of_unquantized(weight, bool(self._scaled_dtypes))
        return replace(weight, flaw=flaw, warning=warning)


def _with_odd_ones_out(weights: list[Weight]) -> Iterator[Weight]:
    """A config that is true of other weights with such codes is not what is wrong with this one's scales."""
    sound = [one for one in weights if one.scales and one.format and not one.flaw]
    formats = {one.codes.dtype: one.format for one in sound if one.codes}
    for weight in weights:
        usual = formats.get(weight.codes.dtype) if weight.codes else None
        if weight.flaw and weight.format and usual not in (None, weight.format):
            yield _flawed(weight, "misshapen_scale", weight.flaw.detail)
        else:
            yield weight


def _is_told_by_the_file(convention: Convention) -> bool:
    return any(place.startswith(("header/", "tensors/")) for one in convention.entry.when for place in one)


def _way_of(reading: Weight) -> tuple[object, ...]:
    assert isinstance(reading.format, ScaledFormat)
    layout = reading.layout if reading.format.element.bits == 4 else None
    return reading.format.element, reading.format.scale, reading.grid, layout, reading.scale_layout


def _flawed(weight: Weight, cause: str, detail: str) -> Weight:
    return replace(weight, format=None, flaw=Flaw(cause, detail))


def _missing(templates: tuple[str, ...], weight: Weight) -> Flaw:
    return Flaw("missing_scale", f"there is no {name_for(templates[0], weight.name)}")
