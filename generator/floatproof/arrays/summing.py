"""Exact sums and roundings of float64 arrays. A sum is along the first axis."""

import math
from collections.abc import Callable

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.exact.mode import Rounding

_PRECISION = 53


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


def cut(values: Array, place: Array, rounding: str) -> Array:
    """To a multiple of 2**place."""
    return np.asarray(np.ldexp(TO_INTEGER[rounding](np.ldexp(values, -place)), place))


def plain_sum(terms: Array) -> Array:
    """For terms whose sum is exact in any order. NumPy would start from +0, and lose a -0."""
    return np.asarray(np.add.reduce(terms, axis=0, initial=-0.0))


def nearest_sum(terms: Array) -> tuple[Array, Array]:
    """The float64 nearest to the exact sum, and a number with the sign of what that leaves out."""
    if len(terms) == 2:
        return _two_sum(terms[0], terms[1])
    high, rest = _leading_sum(terms)
    low, rest = _leading_sum(rest)
    nearest, error = _two_sum(high, low)
    is_finite = np.isfinite(terms).all(axis=0)
    nearest = np.where(is_finite & terms.any(axis=0), nearest, plain_sum(terms))
    is_wide = is_finite & rest.any(axis=0)
    rows = terms[:, is_wide].T.tolist()
    nearest[is_wide] = sums = list(map(math.fsum, rows))
    error[is_wide] = [math.fsum([*row, -total]) for row, total in zip(rows, sums, strict=True)]
    return nearest, error


def odd_sum(terms: Array) -> Array:
    """The exact sum, rounded to odd. Every narrower format rounds that as it would the sum itself."""
    nearest, error = nearest_sum(terms)
    must_move = (np.abs(error) > 0) & (nearest.view(np.int64) & 1 == 0)
    return np.where(must_move, np.nextafter(nearest, error * np.inf), nearest)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _leading_sum(terms: Array) -> tuple[Array, Array]:
    """The sum of as many of their top bits as add up exactly, and what is left of each term."""
    top = np.frexp(np.abs(terms).max(axis=0))[1]
    leading = cut(terms, top + (len(terms).bit_length() - _PRECISION), Rounding.TOWARD_ZERO)
    return plain_sum(leading), terms - leading
