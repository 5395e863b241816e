"""Which stored tensors belong to one weight, by their names."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from floatproof.catalog.convention import Convention, name_for, weight_of
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import Weight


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
    def __init__(self, tensors: dict[str, Stored], conventions: Sequence[Convention]) -> None:
        self._tensors, self._conventions = tensors, conventions
        entries = [convention.entry for convention in conventions]
        self._scales = list(dict.fromkeys(name for one in entries for name in one.scale + one.tensor_scale))
        self._others = list(dict.fromkeys(name for one in entries for name in one.input_scale + one.codes))
        self._markers = [name for one in entries for name in one.marker]

    def namings(self, codes: Stored) -> list[Naming]:
        """Those that fit best, if the tensor can be a weight's codes."""
        if codes.is_wide_float or not codes.count or self.scaled_by(codes) or self.marked_by(codes):
            return []
        found = [naming for one in self._conventions for naming in self._namings_under(one, codes)]
        best = max((naming.fit for naming in found), default=None)
        return [naming for naming in found if naming.fit == best]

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
        found = _shortest_owner(self._scales + self._others + self._markers, name)
        return found if found and found.endswith(".weight") else name


def _shortest_owner(templates: Sequence[str], name: str) -> str | None:
    """weight_global_scale is a scale of weight, and not of weight_global."""
    owners = filter(None, (weight_of(template, name) for template in templates))
    return min(owners, key=lambda owner: (not owner.endswith(".weight"), len(owner)), default=None)
