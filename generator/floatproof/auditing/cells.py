"""The cell of a stored code: the interval of values that round to it, under its stored scale."""

from functools import cache

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import values_of
from floatproof.catalog.format import Format


def cells(codes: Array, format: Format) -> tuple[Array, Array]:
    """The two ends of each code's cell. In E2M1, 3 has 2.5 to 3.5, and 6 has 5 to infinity."""
    if format.bits <= 16:
        low, high = _table(format)
        return low.take(codes), high.take(codes)
    return _cells(codes, format)


@cache
def _table(format: Format) -> tuple[Array, Array]:
    return _cells(np.arange(1 << format.bits, dtype=np.uint32), format)


def _cells(codes: Array, format: Format) -> tuple[Array, Array]:
    ranks, values = np.minimum(codes & format.rank_mask, format.max_rank), values_of(codes, format)
    sizes, is_the_largest = np.abs(values), ranks == format.max_rank
    outer = np.where(is_the_largest, np.inf, (sizes + values_of(ranks + ~is_the_largest, format)) / 2)
    inner = np.where(ranks > 0, (sizes + values_of(ranks - (ranks > 0), format)) / 2, -outer)
    return np.where(values < 0, -outer, inner), np.where(values < 0, -inner, outer)


def are_outside(values: Array, errors: Array, ends: tuple[Array, Array]) -> Array:
    """Whether each value misses its cell by more than its error."""
    return np.asarray((values + errors < ends[0]) | (values - errors > ends[1]))
