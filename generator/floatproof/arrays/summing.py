"""Exact sums and roundings of float64 arrays. A sum is along the first axis."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.exact.mode import Rounding

PRECISION = 53


def _to_odd(steps: Array) -> Array:
    odd = np.copysign(2 * np.floor(np.abs(steps) / 2) + 1, steps)
    return np.where(np.trunc(steps) == steps, steps, odd)


TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    Rounding.TOWARD_ZERO: np.trunc,
    Rounding.NEAREST_EVEN: np.rint,
    Rounding.TOWARD_NEGATIVE: np.floor,
    Rounding.TOWARD_POSITIVE: np.ceil,
    Rounding.NEAREST_AWAY: lambda steps: np.copysign(np.ceil(np.floor(2 * np.abs(steps)) / 2), steps),
    Rounding.TO_ODD: _to_odd,
}


def cut(values: Array, place: Array | int, rounding: str) -> Array:
    """The values rounded to multiples of 2**place."""
    return np.asarray(np.ldexp(TO_INTEGER[rounding](np.ldexp(values, -place)), place))


def plain_sum(terms: Array) -> Array:
    """The sum of terms that add up exactly in any order. NumPy's own would start from +0, and lose a -0."""
    return np.asarray(np.add.reduce(terms, axis=0, initial=-0.0))


def nearest_sum(addends: Array | Sequence[Array]) -> tuple[Array, Array]:
    """The float64 nearest to the exact sum, and a number with the sign of what that leaves out."""
    if len(addends) == 2:
        return _two_sum(addends[0], addends[1])
    terms = np.asarray(addends)
    largest = np.abs(terms).max(axis=0)
    high, rest = _leading_sum(terms, largest)
    low, rest = _leading_sum(rest, np.abs(rest).max(axis=0))
    nearest, error = _two_sum(high, low)
    is_finite = np.isfinite(largest)
    nearest = np.where(is_finite & (largest > 0), nearest, plain_sum(terms))
    is_wide = is_finite & rest.any(axis=0)
    rows = terms[:, is_wide].T.tolist()
    nearest[is_wide] = sums = list(map(math.fsum, rows))
    error[is_wide] = [math.fsum([*row, -total]) for row, total in zip(rows, sums, strict=True)]
    return nearest, error


def odd_sum(terms: Array | Sequence[Array]) -> Array:
    """The exact sum, rounded to odd. Every narrower format rounds that as it would the sum itself."""
    nearest, error = nearest_sum(terms)
    if not np.count_nonzero(error):
        return nearest
    must_move = (np.abs(error) > 0) & (nearest.view(np.int64) & 1 == 0)
    return np.asarray(np.nextafter(nearest, error * np.inf, out=nearest, where=must_move))


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _leading_sum(terms: Array, largest: Array) -> tuple[Array, Array]:
    """The sum of as many of the terms' top bits as add up exactly, and what is left of each term."""
    top = np.frexp(largest)[1]
    leading = cut(terms, top + (len(terms).bit_length() - PRECISION), Rounding.TOWARD_ZERO)
    return plain_sum(leading), terms - leading
