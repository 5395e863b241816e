"""The range that a dequantized integer may lie in, by the roundings that the format's formula needs."""

from functools import reduce

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integers import IntegerRows
from floatproof.arrays.magnitudes import rounded
from floatproof.arrays.nearest import FLOAT32_ERROR
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.expression import Expression, parts_of
from floatproof.catalog.format import Format
from floatproof.intervals.interval import Interval


def term_sizes(rows: IntegerRows) -> Array:
    """The sum of the magnitudes of each value's terms, if its formula is multiplied out."""
    format = rows.format
    floats = {field.name: rows.fields[field.name] for field in format.fields if field.is_float}
    scale = np.maximum(rows.change_under(format.scale, floats), np.abs(rows.scale))
    steps = np.abs(rows.elements) + rows.spread(np.abs(rows.zero_point))
    return np.asarray(steps * rows.spread(scale) + rows.spread(np.abs(rows.offset)))


def value_range(rows: IntegerRows, values: Array, narrow: Format, casts: int = 0) -> Interval:
    """The range of some values of the rows before they are stored as `narrow`.

    The formula may be computed in float32, in any order, or as it is written, in `narrow`. There is no room
    where each step is exact. `casts` is a number of further roundings to `narrow`.
    """
    format = rows.format
    scale, offset = rows.spread(rows.scale), rows.spread(rows.offset)
    product, exact = rows.values - offset, Interval.spanning(values, rounded(values, FLOAT32))
    of_scale, of_offset = _operations(format.scale), _operations(format.offset)
    room = np.zeros(values.shape)
    if of_scale or format.zero_point or format.offset:
        steps: tuple[Array, ...] = (
            scale,
            offset,
            product,
            rows.elements * scale,
            rows.spread(rows.zero_point) * scale,
        )
        is_exact = _are_held(FLOAT32, *steps) & _is_a_product(format.scale)
        room = np.where(is_exact, 0, FLOAT32_ERROR * term_sizes(rows) + float(FLOAT32.min_normal or 0))
    count = of_scale + bool(format.offset) + casts
    if not narrow.holds(FLOAT32) and (count or format.zero_point):
        unit, least = float(narrow.epsilon) / 2, float(narrow.min_positive) / 2
        errors = ((1 + unit) ** count - 1) * np.abs(product) + unit * (of_offset + casts) * np.abs(offset)
        errors += least * (np.abs(rows.elements - rows.spread(rows.zero_point)) + count + of_offset)
        # AWQ and ExLlama round zero point * scale once, and then subtract it from element * scale.
        apart = [
            x * scale if format.zero_point else product for x in (rows.elements, rows.spread(rows.zero_point))
        ]
        errors += (unit * (np.abs(apart[0]) + np.abs(apart[1])) + 2 * least) * bool(format.zero_point)
        steps = scale, offset, product, rows.elements, rows.values if casts else product, *apart
        room += np.where(_are_held(narrow, *steps) & _is_a_product(format.scale), 0, errors)
        # A step that overflows makes the result infinite or NaN.
        sizes = reduce(np.maximum, map(np.abs, steps))
        room = np.where(sizes > float(narrow.max), np.inf, room)
    return Interval(exact.low - room, exact.high + room).unknown_where(np.isinf(room))


def _operations(formula: Expression) -> int:
    """The roundings in a formula of the fields. A small integer less a constant is exact."""
    return sum(
        isinstance(part, tuple) and part[0] in ("multiply", "divide", "add") for part in parts_of(formula)
    )


def _is_a_product(formula: Expression) -> bool:
    return not any(isinstance(part, tuple) and part[0] in ("divide", "add") for part in parts_of(formula))


def _are_held(format: Format, *arrays: Array) -> Array:
    return np.asarray(
        reduce(np.logical_and, (rounded(np.array(values), format) == values for values in arrays))
    )
