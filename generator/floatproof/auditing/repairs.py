"""Models of a writer that has the wrong idea of a whole weight. Each reads what is stored another way."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import nearest_codes, values_of
from floatproof.arrays.packing import layouts_for
from floatproof.arrays.scale_layouts import SCALE_LAYOUTS, place_of, stored_count
from floatproof.auditing.pair import Pair
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.exact.recipes import IEEE
from floatproof.sources.checkpoints.readings import format_of
from floatproof.sources.checkpoints.weight import Rows, Weight

_NEAR_A_POWER = 2.0**-7
"""The spacing of bfloat16, in which a scale may be stored."""
_WRAPPED = 2.0**100


class Repair(NamedTuple):
    cause: str
    detail: str
    weight: Weight


@dataclass(frozen=True, kw_only=True)
class _Misread(Weight):
    is_swapped: bool = False
    gain: float = 1
    actual_scale_layout: str | None = None
    step: tuple[int, int, int] = (0, 0, 0)
    """How far on each scale is stored: in rows, in columns and in places."""

    def stored_bytes(self, start: int, stop: int) -> Array:
        data = super().stored_bytes(start, stop)
        return (data << 4) | (data >> 4) if self.is_swapped else data

    def scales_at(self, matrix: int, row: Array, column: Array) -> Array:
        (rows, columns), (down, across, onward) = self.grid, self.step
        layout = self.actual_scale_layout or self.scale_layout
        found = place_of((row + down) % rows, (column + across) % columns, self.grid, layout)
        return self.stored_scales(matrix, (found + onward) % stored_count(self.grid, self.scale_layout))

    def read(self, matrix: int, start: int, stop: int) -> Rows:
        rows = super().read(matrix, start, stop)
        assert isinstance(self.format, ScaledFormat)
        if self.gain == 1:
            return rows
        if self.format.tensor_scale:
            multiplier = np.float64(rows.multiplier) * self.gain
            return replace(
                rows, multiplier=multiplier, tensor_scale=multiplier ** (-1 if self.scales_divide else 1)
            )
        scale = self.format.scale
        return replace(rows, scales=nearest_codes(values_of(rows.scales, scale) * self.gain, scale, IEEE))


def _misread(weight: Weight, **changes: Any) -> Weight:
    return _Misread(**{field.name: getattr(weight, field.name) for field in fields(weight)} | changes)


def repairs(pair: Pair, ratio: float) -> Iterator[Repair]:
    """Each model, the likelier first. `ratio` is that of the weight's usual scale to the recipe's."""
    weight, format = pair.weight, pair.format
    # E4M3FN codes that are read as E4M3FNUZ look like a scale of half the size.
    is_often_mistaken = not format.element.has_negative_zero
    if is_often_mistaken:
        yield from _of_elements(weight, format)
    yield from _of_packing(weight, format)
    if weight.tensor_scale or not format.tensor_scale:
        what = "tensor scale" if weight.tensor_scale else "scales"
        inverted = replace(weight, scales_divide=not weight.scales_divide)
        yield Repair("inverted_scale", f"it stores the reciprocal of its {what}", inverted)
    if 0 < ratio < math.inf and ratio != 1:
        yield of_gain(weight, ratio)
    yield from _of_scale_order(weight)
    if not is_often_mistaken:
        yield from _of_elements(weight, format)


def _of_packing(weight: Weight, format: ScaledFormat) -> Iterator[Repair]:
    if format.element.bits != 4:
        return
    yield Repair(
        "swapped_nibbles", "the two codes in each byte are swapped", _misread(weight, is_swapped=True)
    )
    width = format.extent.columns or 1
    has_whole_blocks = width % 2 == 0 and weight.sides.columns % width == 0
    for layout in layouts_for(format.element) if has_whole_blocks else ():
        if "split_halves" in (layout, weight.layout) and layout != weight.layout:
            detail = f"its codes are packed as {layout}, not as {weight.layout}"
            yield Repair("different_layout", detail, replace(weight, layout=layout))


def _of_elements(weight: Weight, format: ScaledFormat) -> Iterator[Repair]:
    catalog = builtin_catalog()
    for element in catalog.formats.values():
        is_stored = "safetensors" in element.names and element.sign_bits
        if is_stored and element.bits == format.element.bits and element != format.element:
            detail = f"its codes are those of {element.name}, and are read as {format.element.name}"
            with suppress(InputError):
                other = format_of(element, format.scale, format.extent, catalog)
                yield Repair("wrong_element_format", detail, replace(weight, format=other))


def of_gain(weight: Weight, factor: float) -> Repair:
    exponent, gain = round(math.log2(factor)), getattr(weight, "gain", 1)
    if abs(factor / 2.0**exponent - 1) > _NEAR_A_POWER or not exponent:
        detail = f"its scales are {factor:.3g} times those that its codes were made for"
        return Repair("scale_off_by_factor", detail, _misread(weight, gain=gain / factor))
    return Repair(
        *power_of_two_fault(exponent, "its scales are"), _misread(weight, gain=gain / 2.0**exponent)
    )


def power_of_two_fault(exponent: int, subject: str) -> tuple[str, str]:
    if 2.0**exponent >= _WRAPPED:
        return "scale_wraps", f"{subject} at the top of the range, as when an exponent wraps round"
    factor = {1: "twice", -1: "half"}.get(exponent, f"2^{exponent} times")
    return "scale_off_by_power_of_two", f"{subject} {factor} what the codes were made for"


def _of_scale_order(weight: Weight) -> Iterator[Repair]:
    grid, declared = weight.grid, weight.scale_layout
    count = stored_count(grid, declared)
    if grid == (1, 1) or weight.is_transposed:
        return
    for layout in SCALE_LAYOUTS:
        if layout != declared and stored_count(grid, layout) <= count:
            cause = "scales_transposed" if layout == "column_major" else "different_scale_layout"
            other = _misread(weight, actual_scale_layout=layout)
            yield Repair(cause, f"its scales are {layout}, where {declared} is due", other)
    for (axis, distance), step in product(enumerate(("one row", "one column", "one place")), (1, -1)):
        steps = tuple(step if index == axis else 0 for index in range(3))
        detail = f"each scale is stored {distance} too {'late' if step > 0 else 'early'}"
        yield Repair("scales_shifted", detail, _misread(weight, step=steps))
