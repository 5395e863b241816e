"""Measures integer codes against their inputs: is each the nearest, and how large is the error?"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.compiled.codes import floats
from floatproof.arrays.compiled.integers import measure_groups
from floatproof.arrays.compiled.loading import uses_started_kernels
from floatproof.arrays.integer_recipes import Extremes
from floatproof.arrays.integers import IntegerRows, decoded, encoded, value_table
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.integer import Field, IntegerFormat

MAX_ERROR_RATIO = 2.0
"""The most energy that an error may have, over plain rounding's. Beyond it, rounding is the lesser harm."""
SCALE_FLOOR = 1e-5
"""The largest minimum that a known writer puts under its scales. It is auto-round's."""
FLOAT32_ERROR = 2.0**-21
"""The relative error of eight roundings to float32."""


class Slack(NamedTuple):
    """For each group, how far past a tie an input x may lie: `relative * |x - offset| + absolute`."""

    relative: Array
    absolute: Array


def slack_of(rows: IntegerRows, source: Format, least: float = 0) -> Slack:
    """The room for what the format allows a writer to do, on inputs of one type. `least` is added to it."""
    format, size = rows.format, np.abs(rows.scale)
    unit, top = 0.0, max(map(abs, format.codes.levels))
    roundings = 2 + bool(format.offset)
    if "narrow_arithmetic" in format.allows:
        coarsest = max([source, *(field.format for field in format.fields if field.is_float)], key=_epsilon)
        unit, roundings = _epsilon(coarsest) / 2, roundings + (coarsest != source)
    relative = np.full(size.shape, (1 + unit) ** roundings - 1 + FLOAT32_ERROR)
    # A zero point may be added before the rounding to an integer, and so may the 0.5 of a floor.
    per_step = top * (FLOAT32_ERROR + unit * format.has_zero_points)
    absolute = least + per_step * size + (unit + FLOAT32_ERROR) * np.abs(rows.offset)
    if "unrounded_scales" in format.allows:
        of_scale, of_offset = field_errors(rows)
        with np.errstate(all="ignore"):
            share = of_scale / np.maximum(size - of_scale, 0)
            relative += share
            absolute += (of_offset + size * rows.change_under(format.zero_point, _half_steps(rows))) * (
                1 + share
            )
    return Slack(relative, absolute)


def _epsilon(format: Format) -> float:
    return float(format.epsilon)


def field_errors(rows: IntegerRows) -> tuple[Array, Array]:
    """How far each group's scale, and its offset, can be from what it was before the fields were rounded."""
    changes = _half_steps(rows)
    return rows.change_under(rows.format.scale, changes), rows.change_under(rows.format.offset, changes)


def _half_steps(rows: IntegerRows) -> dict[str, Array]:
    """The largest rounding error of each float or table field. Integer fields are set before the codes."""
    errors = {}
    for field in rows.format.fields:
        values = rows.fields[field.name]
        if field.is_float:
            exponents = np.frexp(np.maximum(np.abs(values), 2.0**field.format.min_exponent))[1]
            errors[field.name] = np.ldexp(_epsilon(field.format) / 4, exponents)
        elif field.table:
            gaps, places = np.diff(field.levels), np.searchsorted(field.levels, values)
            wider = np.maximum(gaps.take(places, mode="clip"), gaps.take(places - 1, mode="clip"))
            # bitsandbytes first rounds to one of 2^16 even steps.
            errors[field.name] = wider / 2 + gaps.sum() / 2**16
    return errors


@cache
def neighbours(field: Field) -> tuple[Array, Array]:
    """For each byte as a code, the next lower and the next higher value, or an infinity."""
    levels, values = np.array([-np.inf, *sorted(set(field.levels)), np.inf]), value_table(field)
    places = np.searchsorted(levels, values)
    return levels.take(places - 1), levels.take(places + 1, mode="clip")


def input_range(
    rows: IntegerRows, slack: Slack, ends: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """The least and the greatest input that each code is right for.

    `ends` has the same for each element, in units of elements. By default they lie halfway to its neighbours.
    """
    if ends is None:
        below, above = (
            (value_table(rows.format.codes) + other) / 2 for other in neighbours(rows.format.codes)
        )
        ends = below.take(rows.codes), above.take(rows.codes)
    scale, relative, absolute = map(rows.spread, (rows.scale, *slack))
    with np.errstate(all="ignore"):
        first, second = ((end - rows.spread(rows.zero_point)) * scale for end in ends)
        low, high = np.minimum(first, second) - absolute, np.maximum(first, second) + absolute
        low, high = low / (1 + relative * np.sign(low)), high / (1 - relative * np.sign(high))
    is_free, offset = (scale == 0) | (relative >= 1), rows.spread(rows.offset)
    return np.where(is_free, -np.inf, low + offset), np.where(is_free, np.inf, high + offset)


def not_nearest(rows: IntegerRows, inputs: Array, slack: Slack, errors: Array | float = 0) -> Array:
    """The codes that are not the nearest under their fields. `errors` is the uncertainty of each input."""
    low, high = input_range(rows, slack)
    return np.asarray(~((inputs + errors >= low) & (inputs - errors <= high)))


def fitting_factors(rows: IntegerRows, inputs: Array, slack: Slack) -> tuple[Array, Array]:
    """For each value, the least and the greatest divisor of its scale under which its code is the nearest."""
    offset = rows.spread(rows.offset)
    with np.errstate(all="ignore"):
        ends = [(end - offset) / (inputs - offset) for end in input_range(rows, slack)]
    return np.fmin(*ends), np.fmax(*ends)


def plainly_rounded(rows: IntegerRows, inputs: Array, extremes: Extremes) -> Array:
    """The inputs under the plain rule, whose scale is not rounded: each group's range fills the element's.

    The range is from -amax to amax in a symmetric format. Otherwise it is from low to high, widened to 0.
    """
    format, (bottom, top) = rows.format, rows.format.reach
    low, high = np.minimum(extremes.low, 0).astype(float), np.maximum(extremes.high, 0).astype(float)
    if format.is_symmetric:
        scale, offset = 2 * np.maximum(-low, high) / (top - bottom), np.zeros(low.shape)
    else:
        scale = (high - low) / (top - bottom)
        offset = low - bottom * scale
    zero_point = np.full(low.shape, format.codes.levels[0] - bottom)
    plain = replace(rows, scale=scale, zero_point=zero_point, offset=offset)
    elements = decoded(encoded(plain.quotients(inputs), format.codes), format.codes)
    return np.asarray((elements - plain.spread(zero_point)) * plain.spread(scale) + plain.spread(offset))


class BlockErrors(NamedTuple):
    """Measures with an item for each block of each row. An energy is a sum of squares."""

    signal: Array
    noise: Array
    plain_noise: Array
    """The energy of plain rounding's error. `signal` is that of the inputs, and `noise` that of the error."""
    amax: Array
    largest: Array
    """The largest magnitude of a stored value."""
    worst: Array
    """The largest error."""
    wrong: Array
    """The number of codes that are not the nearest."""
    clipped: Array
    flushed: Array


def of_blocks(reduction: np.ufunc, of_groups: Array, format: IntegerFormat) -> Array:
    """The sum, or the largest, of the items of each block's groups."""
    starts = np.arange(0, of_groups.shape[1], groups_in_a_block(format) or of_groups.shape[1])
    return np.asarray(reduction.reduceat(of_groups, starts, axis=1))


def groups_in_a_block(format: IntegerFormat) -> int | None:
    block, group = format.extent.columns, format.group.columns
    return block // group if block and group else None


def block_errors(
    rows: IntegerRows, inputs: Array, slack: Slack, extremes: Extremes, errors: Array | float = 0
) -> BlockErrors:
    def reduced(reduction: np.ufunc, of_values: Array) -> Array:
        return of_blocks(reduction, rows.of_groups(reduction, of_values), rows.format)

    levels, quotients, values = rows.format.codes.levels, rows.quotients(inputs), rows.values
    is_clipped = (quotients < 1.5 * levels[0] - levels[1] / 2) | (
        quotients > 1.5 * levels[-1] - levels[-2] / 2
    )
    masks = (
        not_nearest(rows, inputs, slack, errors),
        is_clipped & np.isfinite(quotients),
        (values == 0) & (inputs != 0),
    )
    differences = inputs, values - inputs, plainly_rounded(rows, inputs, extremes) - inputs
    signal, noise, plain_noise = (reduced(np.add, np.square(x, dtype=float)) for x in differences)
    amax = of_blocks(np.maximum, np.abs(extremes.peak), rows.format)
    largest, worst = (reduced(np.maximum, np.abs(x)) for x in (values, values - inputs))
    wrong, clipped, flushed = (reduced(np.add, mask.astype(np.int32)) for mask in masks)
    return BlockErrors(signal, noise, plain_noise, amax, largest, worst, wrong, clipped, flushed)


def coarse_blocks(rows: IntegerRows, measured: BlockErrors) -> Array:
    """The blocks whose error has over twice the energy that plain rounding's can have at its worst."""
    format, (bottom, top) = rows.format, rows.format.reach
    columns = rows.codes.shape[1]
    counts = np.diff(np.append(np.arange(0, columns, format.extent.columns or columns), columns))
    largest_error = measured.amax * (np.diff(format.codes.levels).max() / (top - bottom)) + SCALE_FLOOR
    is_coarse = measured.noise > MAX_ERROR_RATIO * counts * largest_error**2
    if is_coarse.any():
        # A float16 scale below 2^-14 has few bits, and one below 2^-25 is zero.
        of_scale, of_offset = field_errors(rows)
        largest_error += of_blocks(np.maximum, of_scale * max(top, -bottom) + of_offset, format)
        is_coarse = measured.noise > MAX_ERROR_RATIO * counts * largest_error**2
    return np.asarray(is_coarse)


def as_float32(codes: Array, format: Format) -> Array:
    """The values of the codes of bfloat16, or of one of NumPy's floats."""
    if format == builtin("bfloat16"):
        return np.left_shift(codes, 16, dtype=np.uint32).view(np.float32)
    if format == builtin("float16") and uses_started_kernels(codes.size):
        return floats(codes, format)
    return codes.view(format.name).astype(np.float32, copy=False)


def dropped_groups(rows: IntegerRows, inputs: Array) -> Array:
    """The groups with a scale of zero, whose inputs reach over twice as far as the next larger scale would.

    Under a scale of zero every code is the nearest, and with few bits the error does not show the loss.
    """
    is_dropped, format, (bottom, top) = rows.scale == 0, rows.format, rows.format.reach
    if len(chosen := np.flatnonzero(is_dropped.any(axis=1))):
        part = rows[chosen]
        steps = {field.name: np.ones(1) for field in format.fields}
        steps |= {name: 2 * half for name, half in _half_steps(part).items()}
        reach = (top - bottom) * (part.change_under(format.scale, steps) + SCALE_FLOOR)
        errors = part.of_groups(np.maximum, np.abs(inputs[chosen] - part.spread(part.offset)))
        is_dropped[chosen] &= errors > 2 * (reach + part.change_under(format.offset, steps))
    return np.asarray(is_dropped)


def fits_kernel(rows: IntegerRows) -> bool:
    format, columns = rows.format, rows.codes.shape[1]
    block = min(format.extent.columns or columns, columns)
    is_even = format.group.rows == 1 and not (format.codes.table or columns % block or block % rows.width)
    return is_even and uses_started_kernels(rows.codes.size)


def by_kernel(rows: IntegerRows, inputs: Array, slack: Slack) -> BlockErrors | None:
    """`block_errors` of float32 inputs, or None if a code is invalid or a value is not finite."""
    format, (count, columns) = rows.format, inputs.shape
    block = min(format.extent.columns or columns, columns)
    codes = rows.in_group_order(rows.codes).view(np.int8 if format.element.sign_bits else np.uint8)
    if not format.codes.levels[0] <= codes.min() <= codes.max() <= format.codes.levels[-1]:
        return None
    codes, inputs = (
        np.ascontiguousarray(x).reshape(-1, rows.width) for x in (codes, rows.in_group_order(inputs))
    )
    of_groups = tuple(
        np.require(x, float, ["C", "W"]).ravel() for x in (rows.scale, rows.zero_point, rows.offset, *slack)
    )
    levels, measures = format.codes.levels, np.zeros((len(BlockErrors._fields), count * columns // block))
    limits = np.array([levels[0], levels[-1], *format.reach, format.is_symmetric], float)
    measure_groups(codes, inputs, of_groups, limits, measures)
    return (
        BlockErrors(*measures.reshape(len(measures), count, -1)) if np.isfinite(measures[1].sum()) else None
    )
