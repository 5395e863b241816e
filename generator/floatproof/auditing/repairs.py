"""The table of misreadings, applied to a weight: each entry reads what is stored another way."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import nearest_codes, values_of
from floatproof.auditing.pair import Pair
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.exact.recipes import IEEE
from floatproof.operations.quantize.misreadings import Misreading, Storage, misreadings, wrong_gain
from floatproof.operations.quantize.misreadings import power_of_two_fault as power_of_two_fault
from floatproof.reports.causes import joined
from floatproof.sources.checkpoints.readings import format_of
from floatproof.sources.checkpoints.weight import Rows, Weight


class Repair(NamedTuple):
    """A fault, with the weight as it reads once that fault is undone."""

    cause: str
    detail: str
    weight: Weight


@dataclass(frozen=True, kw_only=True)
class _Misread(Weight):
    actual: Storage

    def stored_bytes(self, start: int, stop: int) -> Array:
        data = super().stored_bytes(start, stop)
        return (data << 4) | (data >> 4) if self.actual.swaps_nibbles else data

    def scales_at(self, matrix: int, row: Array, column: Array) -> Array:
        return self.stored_scales(matrix, self.actual.scale_places(row, column, self.grid)[0])

    def read(self, matrix: int, start: int, stop: int) -> Rows:
        rows, gain = super().read(matrix, start, stop), self.actual.gain
        assert isinstance(self.format, ScaledFormat)
        if gain == 1:
            return rows
        if self.format.tensor_scale:
            multiplier = np.float64(rows.multiplier) / gain
            return replace(
                rows, multiplier=multiplier, tensor_scale=multiplier ** (-1 if self.scales_divide else 1)
            )
        scale = self.format.scale
        return replace(rows, scales=nearest_codes(values_of(rows.scales, scale) / gain, scale, IEEE))


def repairs(pair: Pair, ratio: float) -> Iterator[Repair]:
    """Each entry that the weight's bytes allow. `ratio` is that of its usual scale to the recipe's."""
    for misreading in misreadings(_storage_of(pair.weight), ratio):
        if _is_possible(pair.weight, pair.format, misreading.storage):
            with suppress(InputError):
                yield _repair(pair.weight, misreading)


def of_gain(weight: Weight, factor: float) -> Repair:
    return _repair(weight, wrong_gain(_storage_of(weight), factor))


def _storage_of(weight: Weight) -> Storage:
    if isinstance(weight, _Misread):
        return weight.actual
    assert isinstance(weight.format, ScaledFormat)
    element = weight.format.element
    layout = weight.layout if element.bits < 8 else None
    return Storage(element, bool(weight.tensor_scale), layout, weight.scale_layout, weight.scales_divide)


def _is_possible(weight: Weight, format: ScaledFormat, actual: Storage) -> bool:
    """Whether the stored tensors have the types and the sizes to be read this way."""
    declared, grid, width = _storage_of(weight), weight.grid, format.extent.columns or 1
    if actual.element != declared.element:
        return "safetensors" in actual.element.names and bool(actual.element.sign_bits)
    if actual.layout != declared.layout:
        return actual.layout is not None and width % 2 == 0 and weight.sides.columns % width == 0
    if actual.scales_divide != declared.scales_divide and format.tensor_scale and not weight.tensor_scale:
        return False
    if (actual.scale_layout, actual.shift) != (declared.scale_layout, declared.shift):
        has_room = actual.scale_count(grid) <= declared.scale_count(grid)
        return has_room and grid != (1, 1) and not weight.is_transposed
    return actual != declared


def _repair(weight: Weight, misreading: Misreading) -> Repair:
    actual, format = misreading.storage, weight.format
    assert isinstance(format, ScaledFormat)
    if actual.element != format.element:
        format = format_of(actual.element, format.scale, format.extent, builtin_catalog())
    kept = {field.name: getattr(weight, field.name) for field in fields(weight)}
    changes: dict[str, Any] = {
        "actual": actual,
        "format": format,
        "layout": actual.layout or weight.layout,
        "scales_divide": actual.scales_divide,
    }
    return Repair(
        str(joined(misreading.causes)), "; ".join(misreading.causes.values()), _Misread(**kept | changes)
    )
