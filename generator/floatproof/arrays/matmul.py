"""`matmul`: a whole product, bit for bit as a unit gives it."""

import os
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import Array, checked_codes, refuse_numbers_as_codes, unsigned
from floatproof.arrays.blocks import Quantized
from floatproof.arrays.codec import decode_array, encode_array
from floatproof.arrays.compiled.loading import kernel, uses_kernels
from floatproof.arrays.dot import (
    Accumulate,
    Factors,
    Lanes,
    adds_up_in_float64,
    dot,
    groups_of,
    lanes_of,
    nearest_in,
    plus,
    result_codes,
)
from floatproof.arrays.foreign import as_numpy, refuse_mask
from floatproof.arrays.host import in_threads, require_nearest, slices, thread_count
from floatproof.arrays.splitting import exact_product
from floatproof.arrays.summing import nearest_sum, odd_sum
from floatproof.catalog.block import FLOAT32, AnyFormat, BlockFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog, builtin, load_catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.catalog.unit import (
    ALL,
    OPERANDS,
    RESULTS,
    Accumulator,
    Zero,
    can_be_operand,
    can_be_result,
    element_of,
)
from floatproof.exact.mode import Rounding, whole_number

Formats = str | AnyFormat | tuple[str | AnyFormat, str | AnyFormat] | list[str | AnyFormat] | None
_PRODUCTS_AT_ONCE = 1 << 17
_MANY_PRODUCTS = 1 << 22
_PRODUCTS_OF_A_THREAD = 1 << 24
_RESULTS_OF_A_KERNEL = 1 << 17
_TILE_WIDTH = 256


class _Matrix(NamedTuple):
    """An operand, with a row for each of the K lanes."""

    inner: Factors
    """The values that the unit gets."""
    outer: Array | None = None
    """Each element's float scale, which is applied to the unit's sums."""
    span: int = ALL
    """How many lanes share one float scale."""


def matmul(
    a: ArrayLike | Quantized,
    b: ArrayLike | Quantized,
    format: Formats = None,
    *,
    unit: str = "exact",
    c: ArrayLike | None = None,
    to: str | Format = "float32",
    a_scales: ArrayLike | None = None,
    b_scales: ArrayLike | None = None,
    promotion: int | None = None,
    catalog: str | os.PathLike[str] | None = None,
) -> Array:
    """The codes of a @ b + c, where a is (M, K) codes, b is (K, N) codes, and c is codes of `to`.

    `format` serves both operands, or lists one for each. A scaled operand is what `quantize` returns, or
    codes beside their scales. With `promotion`, the unit starts from 0 every so many products, and its sums
    are added in float32. Raises ValueError if the unit does not take the formats.
    """
    require_nearest("dot products")
    known = load_catalog(catalog)
    chosen, result = known.unit(unit), known.scalar(to)
    a_format, b_format = _formats(known, format)
    left, right = _matrix("a", a, a_format, a_scales), _matrix("b", b, b_format, b_scales)
    (length, rows), (other_length, columns) = left.inner.elements.shape, right.inner.elements.shape
    if length != other_length:
        raise InputError(f"a is {rows} by {length}, so b must have {length} rows, and it has {other_length}")
    if promotion is not None and whole_number(promotion, "promotion") < 1:
        raise InputError("promotion is a number of products, so it must be 1 or more")

    is_promoted = promotion is not None or left.outer is not None or right.outer is not None
    path = chosen.required_path(left.inner.format, right.inner.format, FLOAT32 if is_promoted else result)
    accumulator = path.accumulator
    rounds_once = accumulator.is_exact and path.result is None and promotion is None
    if not (can_be_result(result) or (rounds_once and result == builtin("float64"))):
        raise InputError(f"`to` must be {RESULTS}, or float64 for the unit exact")
    values = _addends(c, result, (rows, columns))
    given = {"a": (a, left.inner.format), "b": (b, right.inner.format), "c": (c, result)}
    refuse_numbers_as_codes(
        {
            name: (operand, element_of(format))
            for name, (operand, format) in given.items()
            if not isinstance(operand, Quantized | None)
        },
        of_matrices=True,
    )
    if not (length and values.size):
        return result_codes(accumulator, values, result)
    if rounds_once:
        return result_codes(accumulator, _exact(left, right, values, result), result)
    is_compiled = has_kernel(accumulator) and uses_kernels(values.size * length, _MANY_PRODUCTS)
    accumulate = _by_kernel if is_compiled else None
    codes = np.empty(values.shape, unsigned(result.bits))

    def fill(tile: tuple[slice, slice]) -> None:
        a, b, total = _part(left, tile[0], None), _part(right, None, tile[1]), values[tile]
        with np.errstate(all="ignore"):
            if is_promoted:
                total = _promoted(accumulator, a, b, total, promotion or ALL, accumulate)
            else:
                total = dot(accumulator, *lanes_of(accumulator, a.inner, b.inner), total, accumulate)
        codes[tile] = result_codes(accumulator, total, result)

    if is_compiled:
        share = max(-(-values.size // thread_count()), _PRODUCTS_OF_A_THREAD // length)
        results_at_once = min(share, _RESULTS_OF_A_KERNEL)
    else:
        results_at_once = _PRODUCTS_AT_ONCE // min(accumulator.group, length)
    in_threads(fill, _tiles(rows, columns, results_at_once), None if is_compiled else 1)
    return codes


def _formats(known: Catalog, format: Formats) -> list[AnyFormat | None]:
    names = format.split(",") if isinstance(format, str) else format
    listed = list(names) if isinstance(names, list | tuple) else [names]
    if len(listed) not in (1, 2):
        raise InputError("give one format, or one for a and one for b")
    return [None if name is None else known.find(name) for name in (listed[0], listed[-1])]


def _matrix(
    name: str, given: ArrayLike | Quantized, format: AnyFormat | None, scales: ArrayLike | None
) -> _Matrix:
    axis = 1 if name == "a" else 0
    if isinstance(given, Quantized):
        if scales is not None or format not in (None, given.format):
            raise InputError(
                f"{name} is quantized to {given.format.name}, so it takes no other format or scales"
            )
        return _scaled_matrix(name, given, axis)
    if format is None:
        raise InputError(f"say which format the codes of {name} have")
    if isinstance(format, ScaledFormat):
        if scales is None:
            raise InputError(f"{format.name} has scales: give {name}_scales, or pass what quantize returns")
        codes = _codes(name, given, format.element)
        return _scaled_matrix(
            name, Quantized(format, _scales(name, scales, format, codes, axis), codes, axis), axis
        )
    if isinstance(format, IntegerFormat):
        raise InputError(f"{format.name} is an integer format, and a matrix unit adds floats")
    if scales is not None:
        raise InputError(f"{format.name} has no scales. Name a scaled format, such as {format.name}_row.")
    return _Matrix(_factors(format, np.moveaxis(_codes(name, given, format), axis, 0)))


def _checked(name: str, given: ArrayLike, format: Format) -> Array:
    refuse_mask(given, name)
    try:
        return checked_codes(given, format)
    except InputError as error:
        raise InputError(f"{name}: {error}. To convert values to codes, use encode_array.") from None


def _codes(name: str, given: ArrayLike, format: Format) -> Array:
    codes = _checked(name, given, format)
    if codes.ndim != 2:
        raise InputError(f"{name} must have two axes, and its shape is {codes.shape}")
    return codes


def _scales(name: str, given: ArrayLike, format: ScaledFormat, codes: Array, axis: int) -> Array:
    """The scales in the shape and type that `quantize` gives."""
    refuse_mask(given, "scales")
    counts = format.extent.counts(np.moveaxis(codes, axis, 1).shape)
    shape = counts if axis else counts[::-1]
    scales = as_numpy(given) if format.has_wide_scale else _checked(f"{name}_scales", given, format.scale)
    if np.squeeze(scales).shape != tuple(side for side in shape if side != 1):
        raise InputError(f"{name}_scales must have the shape {shape}, not {scales.shape}")
    if not format.has_wide_scale:
        return scales.reshape(shape)
    if scales.dtype.kind not in "fV":
        raise InputError(f"the scales of {format.name} must be floats, not {scales.dtype}")
    return decode_array(encode_array(scales.reshape(shape), format.scale), format.scale)


def _scaled_matrix(name: str, given: Quantized, axis: int) -> _Matrix:
    format, codes = given.format, _codes(name, given.codes, given.format.element)
    if given.axis % 2 != axis and format.extent.rows != format.extent.columns:
        raise InputError(f"the blocks of {name} must run along K: quantize it with axis={axis}")
    given.require_a_scale_for_each_block()
    lanes = np.moveaxis(codes, axis, 0)
    if isinstance(format, BlockFormat):
        outer = None if given.tensor_scale is None else np.broadcast_to(given.tensor_scale, lanes.shape)
        return _Matrix(_factors(format, lanes, np.moveaxis(given.scales, axis, 0)), outer)
    outer = np.moveaxis(given.spread_scales(), axis, 0)
    return _Matrix(_factors(format.element, lanes), outer, format.extent.columns or ALL)


def _factors(format: AnyFormat, codes: Array, scales: Array | None = None) -> Factors:
    if not can_be_operand(format):
        raise InputError(f"an operand must be {OPERANDS}, and {format.name} is not")
    return Factors.of(format, codes, scales)


def _addends(c: ArrayLike | None, to: Format, shape: tuple[int, int]) -> Array:
    if c is None:
        return np.zeros(shape)
    values = decode_array(_checked("c", c, to), to)
    try:
        return np.broadcast_to(values, shape).copy()
    except ValueError:
        raise InputError(f"c has the shape {values.shape}, and the product has {shape}") from None


def _tiles(rows: int, columns: int, size: int) -> list[tuple[slice, slice]]:
    width = max(min(columns, size, _TILE_WIDTH), 1)
    return list(product(slices(rows, -(-size // width)), slices(columns, width)))


def _part(matrix: _Matrix, *index: slice | None) -> _Matrix:
    outer = None if matrix.outer is None else matrix.outer[:, *index]
    return _Matrix(matrix.inner.part(slice(None), *index), outer, matrix.span)


def _promoted(
    accumulator: Accumulator,
    a: _Matrix,
    b: _Matrix,
    total: Array,
    interval: int,
    accumulate: Accumulate | None,
) -> Array:
    """Sum each interval of K on its own, and scale and add it by one float32 FMA. A new scale ends one."""
    length = len(a.inner.elements)
    ends = {end for step in (interval, a.span, b.span) for end in range(0, length, step)}
    for start, end in pairwise([*sorted(ends), length]):
        lanes = lanes_of(accumulator, a.inner.part(slice(start, end)), b.inner.part(slice(start, end)))
        scale = np.ones(total.shape)
        for outer in (a.outer, b.outer):
            scale = scale if outer is None else scale * nearest_in(FLOAT32, outer[start])
        scaled = dot(accumulator, *lanes, np.zeros(total.shape), accumulate) * nearest_in(FLOAT32, scale)
        total = plus(total, scaled, FLOAT32)
    return total


def _exact(a: _Matrix, b: _Matrix, c: Array, to: Format) -> Array:
    add = odd_sum if can_be_result(to) else lambda terms: nearest_sum(terms)[0]
    with np.errstate(all="ignore"):
        return exact_product(_values(a).T, _values(b), c, (_precision(a), _precision(b)), add)


def _values(matrix: _Matrix) -> Array:
    return matrix.inner.values if matrix.outer is None else np.asarray(matrix.inner.values * matrix.outer)


def _precision(matrix: _Matrix) -> int:
    """The most significant bits that an element times its scales has."""
    format = matrix.inner.format
    of_scales = format.scale.precision if isinstance(format, ScaledFormat) else 0
    return element_of(format).precision + of_scales + 2 * FLOAT32.precision * (matrix.outer is not None)


_FAR = 900
"""An exponent beyond every product's. Its power of two, and those near it, are normal in float64."""
_COLUMNS = 128
"""How many columns of a group stay in the nearest cache."""
_KERNEL_FIELDS = (
    *("format", "group", "fraction_bits", "rounding", "mantissa_bits", "exponent_floor", "zero"),
    *("widens_to", "order", "promotion", "c_last", "nan_all_ones"),
)
"""The fields of an accumulator that the kernel follows, or that act outside it. Others must not be set."""


class _Summing(NamedTuple):
    fraction_bits: int
    exponent_floor: int
    kept_bits: int
    min_exponent: int
    largest: float
    truncates: bool
    zero: float
    """The zero that is added to each sum: -0 changes nothing, and +0 takes the sign from a zero."""


def has_kernel(accumulator: Accumulator) -> bool:
    """Whether the kernel serves: it does for units that align and truncate terms, as tensor cores do."""
    served = Accumulator(**{name: getattr(accumulator, name) for name in _KERNEL_FIELDS})
    return (
        accumulator == served
        and accumulator.fraction_bits is not None
        and accumulator.rounding in (Rounding.TOWARD_ZERO, Rounding.NEAREST_EVEN)
        and accumulator.zero in (Zero.SIGNED, Zero.POSITIVE, Zero.POSITIVE_OPERANDS)
        and adds_up_in_float64(accumulator, accumulator.group)
    )


def _by_kernel(accumulator: Accumulator, a: Lanes, b: Lanes, lanes: Array, total: Array) -> Array:
    """The running sums after these lanes, where a has the rows of `total` and b its columns."""
    assert accumulator.fraction_bits is not None
    summing = _Summing(
        fraction_bits=accumulator.fraction_bits,
        exponent_floor=-_FAR
        if accumulator.exponent_floor is None
        else max(accumulator.exponent_floor, -_FAR),
        kept_bits=accumulator.kept_bits,
        min_exponent=accumulator.format.min_exponent,
        largest=float(accumulator.format.max),
        truncates=accumulator.rounding == Rounding.TOWARD_ZERO,
        zero=0.0 if accumulator.zero == Zero.POSITIVE else -0.0,
    )
    left = _flat_lanes(a.values), _flat_lanes(a.exponents)
    groups = _in_fours(groups_of(accumulator, lanes, a.is_used | b.is_used), padding=len(a.values) - 1)
    totals = []
    for columns in slices(total.shape[1], _COLUMNS):
        totals.append(total[:, columns].copy())
        right = _flat_lanes(b.values[..., columns]), _flat_lanes(b.exponents[..., columns])
        _accumulate(left, right, groups, summing, totals[-1])
    return np.hstack(totals)


def _in_fours(groups: Array, padding: int) -> Array:
    fours = np.full((len(groups), -(-groups.shape[1] // 4) * 4), padding, np.uintp)
    fours[:, : groups.shape[1]] = groups
    return fours.reshape(len(groups), -1, 4)


def _flat_lanes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(len(array), -1)


@kernel
def _accumulate(
    a: tuple[Array, Array], b: tuple[Array, Array], groups: Array, accumulator: _Summing, totals: Array
) -> None:
    """Add the groups to `totals`. Each inner loop runs along a row, and takes four lanes at once."""
    (a_values, a_exponents), (b_values, b_exponents) = a, b

    def power_of_two(exponent: Any) -> Any:
        return np.int64((exponent + 1023) << 52).view(np.float64)

    def exponent_in_format(value: Any) -> Any:
        exponent = ((np.float64(value).view(np.int64) >> 52) & 0x7FF) - 1023
        return min(max(exponent, accumulator.min_exponent), _FAR)

    def rounded(value: Any) -> Any:
        place = exponent_in_format(value) - accumulator.kept_bits
        steps = value * power_of_two(-place)
        result = (np.trunc(steps) if accumulator.truncates else np.rint(steps)) * power_of_two(place)
        return (result * np.inf if abs(result) > accumulator.largest else result) + accumulator.zero

    rows, columns = totals.shape
    tops, scales, sums = np.empty(columns, np.int32), np.empty(columns), np.empty(columns)
    for group in groups:
        for row in range(rows):
            for column in range(columns):
                own = exponent_in_format(totals[row, column]) if totals[row, column] != 0 else -_FAR
                tops[column] = max(own, accumulator.exponent_floor)
            for p, q, r, s in group:
                of_a = a_exponents[p, row], a_exponents[q, row], a_exponents[r, row], a_exponents[s, row]
                for column in range(columns):
                    tops[column] = max(
                        tops[column],
                        np.int32(of_a[0] + b_exponents[p, column]),
                        np.int32(of_a[1] + b_exponents[q, column]),
                        np.int32(of_a[2] + b_exponents[r, column]),
                        np.int32(of_a[3] + b_exponents[s, column]),
                    )
            for column in range(columns):
                scales[column] = power_of_two(accumulator.fraction_bits - tops[column])
                sums[column] = np.trunc(totals[row, column] * scales[column])
            for p, q, r, s in group:
                factors = a_values[p, row], a_values[q, row], a_values[r, row], a_values[s, row]
                for column in range(columns):
                    sums[column] += (
                        np.trunc(factors[0] * b_values[p, column] * scales[column])
                        + np.trunc(factors[1] * b_values[q, column] * scales[column])
                        + np.trunc(factors[2] * b_values[r, column] * scales[column])
                        + np.trunc(factors[3] * b_values[s, column] * scales[column])
                    )
            for column in range(columns):
                totals[row, column] = rounded(
                    sums[column] * power_of_two(tops[column] - accumulator.fraction_bits)
                )
