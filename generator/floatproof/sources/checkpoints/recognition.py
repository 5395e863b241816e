"""Groups a checkpoint's stored tensors into weights, and finds what is wrong with the grouping."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from floatproof.catalog.block import Extent, ScaledFormat
from floatproof.catalog.convention import Convention, Meaning, name_for, weight_of
from floatproof.sources.checkpoints.claims import Ignored, Said, said_of
from floatproof.sources.checkpoints.declared import Declared
from floatproof.sources.checkpoints.opening import Checkpoint
from floatproof.sources.checkpoints.readings import holds_floats, readings
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import Flaw, Weight


class Naming(NamedTuple):
    """The tensors that one convention takes for a weight's."""

    convention: Convention
    parts: Weight

    @property
    def stored(self) -> list[Stored]:
        parts = self.parts
        return list(filter(None, (parts.codes, parts.scales, parts.tensor_scale, *parts.other_scales)))

    @property
    def fit(self) -> tuple[bool, bool, bool]:
        parts = self.parts
        return (
            bool(parts.scales),
            bool(parts.tensor_scale),
            bool(parts.codes and parts.codes.name != parts.name),
        )


class Recognition:
    def __init__(self, checkpoint: Checkpoint, declared: Declared) -> None:
        self.checkpoint, self._declared, self._config = checkpoint, declared, checkpoint.config
        recognised = [one for one in declared.conventions if self._config.holds(one.entry.when)]
        # What a file says of itself counts for more than a config that lies beside it.
        recognised.sort(key=lambda one: not any(map(_is_in_the_file, one.entry.when)))
        self.convention = next(iter(recognised), None)
        others = [
            one for one in declared.conventions if one is not self.convention and not checkpoint.is_gguf
        ]
        self._conventions = [*recognised[:1], *others]
        self._ignored = self.convention and Ignored(self.convention, self._config)

        namings = [found for one in checkpoint.tensors.values() if (found := self._namings(one))]
        scaled = [first for first, *_ in namings if first.parts.scales]
        self._scaled_dtypes = {one.parts.codes.dtype for one in scaled if one.parts.codes}
        self._has_tensor_scales = not checkpoint.is_gguf and any(one.parts.tensor_scale for one in scaled)
        self._is_followed = any(first.convention is self.convention for first, *_ in namings)

        weights = [self._quantized(*found) for found in namings]
        taken = {stored.name for first, *_ in namings for stored in first.stored}
        rest = (one for one in checkpoint.tensors.values() if one.name not in taken)
        self.weights: dict[str, Weight] = {}
        for weight in (*weights, *map(self._unquantized, rest), *self._absent()):
            self._add(weight)

    def _add(self, weight: Weight) -> None:
        earlier = self.weights.setdefault(weight.name, weight)
        if earlier is not weight and not earlier.flaw:
            twice = Flaw("orphaned_scale", "it is stored twice, under two names")
            self.weights[weight.name] = replace(earlier, flaw=weight.flaw or twice)

    def _namings(self, codes: Stored) -> list[Naming]:
        """Those that fit best, if the tensor can be a weight's codes."""
        if codes.is_wide_float or not codes.count or (self._scale_of(codes) and codes.dtype != "I32"):
            return []
        found = [naming for one in self._conventions for naming in self._namings_under(one, codes)]
        best = max((naming.fit for naming in found), default=None)
        fitting = [naming for naming in found if naming.fit == best]
        return fitting[:1] if fitting and fitting[0].convention is self.convention else fitting

    def _namings_under(self, convention: Convention, codes: Stored) -> Iterator[Naming]:
        entry, tensors = convention.entry, self.checkpoint.tensors
        for name in filter(None, (weight_of(template, codes.name) for template in entry.codes)):
            scales, tensor_scales, input_scales = (
                [tensors[key] for template in templates if (key := name_for(template, name)) in tensors]
                for templates in (entry.scale, entry.tensor_scale, entry.input_scale)
            )
            parts = Weight(
                name=name,
                shape=codes.shape,
                codes=codes,
                scales=next(iter(scales), None),
                tensor_scale=next(iter(tensor_scales), None),
                other_scales=tuple(input_scales),
                layout=entry.layout,
                recipes=entry.recipes if self.convention else (),
            )
            yield Naming(convention, parts)

    def _scale_of(self, stored: Stored) -> str | None:
        """The weight whose scale it is by its name. Models have parameters with such names too."""
        is_plainly_one = "weight" in stored.name.rpartition(".")[2] or not stored.is_wide_float
        for entry in (convention.entry for convention in self._conventions if is_plainly_one):
            for template in (*entry.scale, *entry.tensor_scale):
                if weight := weight_of(template, stored.name):
                    return weight
        return None

    def _quantized(self, naming: Naming, *others: Naming) -> Weight:
        convention, parts = naming
        codes, scales = parts.codes, parts.scales
        assert codes is not None
        said = said_of(parts.name, convention, self._config) if convention is self.convention else []
        claimed = [meaning for one in said for meaning in one.allowed]
        if not holds_floats(codes, scales, claimed):
            return replace(parts, other_scales=tuple(naming.stored[1:]))
        if scales is None:
            return self._without_scales(naming, claimed)
        found = [
            reading
            for one in (naming, *others)
            for reading in readings(one.parts, one.convention.entry, claimed, self._declared.catalog)
        ]
        if not found:
            return replace(parts, flaw=self._misshapen(naming, claimed))
        agreed = [reading for reading in found if all(one.is_true_of(reading) for one in said)]
        first, *rest = agreed or found
        flaw = self._flaw_of_further_scales(first, convention) or self._disagreement(first, convention, said)
        if flaw and flaw.cause != "config_mismatch":
            return replace(first, format=None, flaw=flaw)
        distinct = {_way_of(reading): reading for reading in rest if _way_of(reading) != _way_of(first)}
        return replace(first, flaw=flaw, other_readings=() if said else tuple(distinct.values()))

    def _without_scales(self, naming: Naming, claimed: list[Meaning]) -> Weight:
        (convention, parts), codes = naming, naming.stored[0]
        is_claimed = any(not isinstance(one, str | Extent) for one in claimed) and not self._may_be_ignored(
            parts
        )
        is_packed_like_others = not codes.format and codes.dtype in self._scaled_dtypes
        is_a_weight = len(codes.shape) > 1 and (codes.name.endswith(".weight") or bool(codes.format))
        has_other_parts = parts.tensor_scale or codes.name != parts.name
        if has_other_parts or (is_a_weight and (is_claimed or is_packed_like_others)):
            return replace(parts, flaw=_missing(convention.entry.scale, parts))
        has_whole_bytes = codes.format and (parts.sides.columns * codes.format.bits) % 8 == 0
        return replace(parts, format=codes.format if has_whole_bytes else None)

    def _misshapen(self, naming: Naming, claimed: list[Meaning]) -> Flaw:
        codes, scales = naming.stored[:2]
        turned = replace(scales, shape=(*scales.shape[:-2], *reversed(scales.shape[-2:])))
        parts = replace(naming.parts, scales=turned)
        if any(readings(parts, naming.convention.entry, claimed, self._declared.catalog)):
            return Flaw("scales_transposed", f"its scales are {scales}, where {turned} is due")
        return Flaw("misshapen_scale", f"its scales are {scales}, which fits no format with codes of {codes}")

    def _flaw_of_further_scales(self, weight: Weight, convention: Convention) -> Flaw | None:
        entry, stored = convention.entry, weight.tensor_scale
        assert isinstance(weight.format, ScaledFormat)
        if stored and not weight.format.tensor_scale:
            return Flaw("orphaned_scale", f"{weight.format.name} has no use for {stored.name}")
        if stored and not (stored.is_wide_float and stored.count in (1, weight.sides.matrices)):
            return Flaw("misshapen_scale", f"{stored.name} is {stored}, where one float is due")
        is_declared = convention is self.convention
        is_due = self._has_tensor_scales or (is_declared and entry.needs_tensor_scale)
        if weight.format.tensor_scale and entry.tensor_scale and is_due and not stored:
            return _missing(entry.tensor_scale, weight)
        # A config with several groups of layers does not say which of them need one.
        is_mixed = len(self._config.at("quantization_config/config_groups/*")) > 1
        if (
            is_declared
            and not (weight.other_scales or is_mixed)
            and self._config.holds(entry.needs_input_scale)
        ):
            return _missing(entry.input_scale, weight)
        return None

    def _disagreement(self, weight: Weight, convention: Convention, said: list[Said]) -> Flaw | None:
        assert weight.format is not None
        if self.convention and self.convention.claims and not self._is_followed:
            return _mismatch(
                f"the config is that of {self.convention}, and the names are those of {convention}"
            )
        if self._ignored and self._ignored.has(_layer(weight)):
            return _mismatch("the config lists it as unquantized")
        for one in said:
            if not one.is_true_of(weight):
                found = f"{weight.format.name}, with scales of {weight.scales}"
                return _mismatch(f"the config says that {one.words}, and the tensors are {found}")
        return None

    def _unquantized(self, stored: Stored) -> Weight:
        if owner := self._scale_of(stored):
            return Weight(name=owner, flaw=Flaw("orphaned_scale", f"{stored.name} has no codes to scale"))
        weight = Weight(name=stored.name, shape=stored.shape, format=stored.format, codes=stored)
        convention, is_linear = (
            self.convention,
            _layer(weight).rpartition(".")[2] in self._declared.layers.linear,
        )
        is_a_matrix = len(stored.shape) == 2 and stored.name.endswith(".weight")
        if not (convention and convention.claims and is_a_matrix) or self._may_be_ignored(weight):
            return weight
        said = said_of(weight.name, convention, self._config)
        is_said_of_it_alone = said != said_of("", convention, self._config)
        is_covered = is_linear and self._config.holds(convention.entry.covers_linear)
        if is_covered or is_said_of_it_alone or (is_linear and said and not self._scaled_dtypes):
            return replace(
                weight, flaw=_mismatch(f"the config says that it is quantized, and it is {stored}")
            )
        if is_linear and said and _layer(weight) != "lm_head":
            return replace(weight, warning="it is not quantized, although the config does not exempt it")
        return weight

    def _may_be_ignored(self, weight: Weight) -> bool:
        return bool(self._ignored and self._ignored.may_have(_layer(weight)))

    def _absent(self) -> Iterator[Weight]:
        for name, file in self.checkpoint.absent.items():
            entries = [convention.entry for convention in self._conventions]
            templates = [
                t for one in entries for t in (*one.scale, *one.tensor_scale, *one.input_scale, *one.codes)
            ]
            owners = (
                owner for template in templates if (owner := weight_of(template, name)) and owner != name
            )
            flaw = Flaw("missing_tensor", f"the index puts {name} in {file}, where it is not")
            yield Weight(name=next((owner for owner in owners if owner.endswith(".weight")), name), flaw=flaw)


def _is_in_the_file(condition: dict[str, str]) -> bool:
    return any(place.startswith(("header/", "tensors/")) for place in condition)


def _layer(weight: Weight) -> str:
    return weight.name.removesuffix(".weight")


def _way_of(reading: Weight) -> tuple[object, ...]:
    assert isinstance(reading.format, ScaledFormat)
    layout = reading.layout if reading.format.element.bits == 4 else None
    return reading.format.element, reading.format.scale, reading.grid, layout, reading.scale_layout


def _missing(templates: tuple[str, ...], weight: Weight) -> Flaw:
    return Flaw(
        "missing_scale", f"there is no {' or '.join(name_for(one, weight.name) for one in templates[:2])}"
    )


def _mismatch(detail: str) -> Flaw:
    return Flaw("config_mismatch", detail)
