"""Bounds on sums and on matrix products whose terms may be added in any order.

There are two. The worst-case bound holds whatever the roundings are. The probabilistic bound lies inside it,
and adds errors in quadrature, after Higham and Mary (SIAM J. Sci. Comput. 41(5), 2019).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.format import Format
from floatproof.intervals.interval import OWN_ERROR, Interval

DEVIATIONS = 4
"""The factor on errors that are added in quadrature."""
_SCALE_ROUNDINGS = 4
"""A product may be rounded this often before it is added: with each scale, and once itself."""
_SMALLEST_GROUP = 4
"""A matrix unit adds at least so many products at a time, and rounds once more for each such group."""
_NARROW_GROUP = 16
"""The same for the units that keep fewer bits than float32."""
_SAFE_IN_FLOAT32 = 2.0**-31, 2.0**24
"""The squares of products of such magnitudes are normal in float32, and so are their sums."""


class Summation(NamedTuple):
    """How a sum is kept: in a format, with any rounding, so that each step errs by less than 1 ulp."""

    format: Format
    is_worst_case: bool

    def total(self, x: Interval, axes: tuple[int, ...]) -> Interval:
        """The sum over some axes, which are kept with a length of 1."""

        def add(values: Array) -> Array:
            return np.asarray(values.sum(axes, keepdims=True))

        count, plain = math.prod(x.low.shape[axis] for axis in axes), x.map(add)
        finite, never_negative = _finite_part(x), (x.low >= 0).all(axes, keepdims=True)
        middle, radius = _middle_and_radius(finite)
        total, size = add(middle), add(finite.magnitude)
        carried = 0.0 if radius is None else add(radius)
        if self.is_worst_case:
            error = self.worst_error(count + 1, size) + carried * (1 + count * OWN_ERROR)
        else:
            norm = np.sqrt(add(np.square(finite.magnitude)))
            spread = _spread(total, norm)
            if radius is not None:
                likely = np.minimum(carried, spread * np.sqrt(add(np.square(radius))))
                # The true squares of wide intervals all lie below their middles.
                carried = np.where(never_negative, carried, likely)
            error = self._likely_error(count + 1, total, norm, spread) + carried
        if radius is None and count:
            error = np.where(self._is_exact(total, size, _quantum(middle, axes)), 0.0, error)
        result = self._around(total, error)
        if finite is not x:
            # A sum with an infinite end keeps its other end, unless the finite terms may overflow too.
            ends = Interval.spanning(plain.low - error, plain.high + error).unknown_where(np.isinf(error))
            result = result.where(np.isfinite(plain.magnitude), ends)
        return Interval(np.where(never_negative, np.maximum(result.low, 0), result.low), result.high)

    def product(self, a: Interval, b: Interval, floors: tuple[Any, Any] = (0.0, 0.0)) -> Interval:
        """a @ b. A unit aligns a subnormal as if it were its operand's `floor`, the smallest normal value."""
        length = a.low.shape[-1]
        count = length + length // _SMALLEST_GROUP + _SCALE_ROUNDINGS
        left, right = _finite_part(a), _finite_part(b)
        (a_middle, a_radius), (b_middle, b_radius) = _middle_and_radius(left), _middle_and_radius(right)
        total = a_middle @ b_middle
        a_size, b_size = _sizes(left, floors[0]), _sizes(right, floors[1])
        pairs = [
            pair for pair in [(a_radius, b_size), (a_size, b_radius)] if not any(x is None for x in pair)
        ]
        carried: Any = sum(_upper_product(*pair) for pair in pairs)
        if self.is_worst_case:
            error = self.worst_error(count, _upper_product(a_size, b_size))
        else:
            norm = _norms(a_size, b_size)
            spread: Any = _spread(total, norm) if pairs or self._is_narrow else None
            if pairs:
                carried = np.minimum(carried, spread * sum(_norms(*pair) for pair in pairs))
            error = self._likely_error(count, total, norm, spread)
        if pairs:
            error += carried
        elif total.size and length and self._may_be_exact(a_middle, b_middle):
            quantum = _quantum(a_middle, (-1,)) * _quantum(b_middle, (-2,))
            error = np.where(self._is_exact(total, _upper_product(a_size, b_size), quantum), 0.0, error)
        result = self._around(total, error)
        return result if left is a and right is b else _with_specials(result, a, b)

    @property
    def _unit(self) -> float:
        return 2.0**-self.format.mantissa_bits

    @property
    def _is_narrow(self) -> bool:
        return self.format.mantissa_bits < np.finfo(np.float32).nmant

    def _underflow(self, count: Any, size: Array) -> Array:
        """Each step may flush a subnormal, unless all the terms are zero."""
        return np.asarray((size > 0) * (count * 2.0**self.format.min_exponent))

    def worst_error(self, count: Any, size: Array) -> Array:
        """The largest error of `count` roundings, where `size` is the sum of the terms' magnitudes."""
        growth = np.expm1(count * np.log1p(self._unit + OWN_ERROR)) * (1 + OWN_ERROR)
        error = growth * size + (1 + growth) * self._underflow(count, size)
        return np.where(size + error > float(self.format.max), np.inf, np.where(size > 0, error, 0.0))

    def _likely_error(self, count: int, total: Array, norm: Array, spread: Any) -> Array:
        """The error if no running sum is much larger than the total, or than the terms' Euclidean norm.

        In float32, every rounding may lean the same way. A narrower sum leans once for each group of terms.
        """
        steps: Any = count
        if self._is_narrow:
            steps = np.minimum(count, count / _NARROW_GROUP + math.sqrt(count) * spread)
        error = np.asarray(np.maximum(np.abs(total), norm))
        error *= steps * self._unit
        error += self._underflow(count, norm)
        return error

    def _is_exact(self, total: Array, size: Array, quantum: Array) -> Array:
        """Whether the format holds every partial sum of terms that are multiples of `quantum`."""
        of_one_sign = (size + np.abs(total)) / 2
        limit = 2.0 ** min(self.format.precision, 50)
        fits = (of_one_sign < quantum * limit) & (of_one_sign <= float(self.format.max))
        return np.asarray(fits & (quantum >= 2.0**self.format.min_exponent))

    def _may_be_exact(self, a: Array, b: Array) -> bool:
        """A cheap look at the first result, which spares most data the search for exact sums."""
        row, column = a[(0,) * (a.ndim - 1)], b[(0,) * (b.ndim - 2)][:, 0]
        quantum = _quantum(row, (0,)) * _quantum(column, (0,))
        return bool(self._is_exact(np.zeros(1), np.abs(row) @ np.abs(column) / 4, quantum)[0])

    def _around(self, total: Array, error: Array) -> Interval:
        if not error.any():
            return Interval.point(total)
        around = Interval(total - error, total + error)
        if self.is_worst_case or not max(-total.min(), total.max()) <= float(self.format.max):
            # Only float64 terms can overflow our own sum.
            return around.unknown_where(~np.isfinite(total)).overflowing(self.format)
        return around


def _spread(total: Array, norm: Array) -> Array:
    """The factor on errors in quadrature. Its second term covers an error that all the terms share."""
    return np.asarray(np.sqrt(DEVIATIONS**2 + np.square(total / np.maximum(norm, np.finfo(norm.dtype).tiny))))


def _finite_part(x: Interval) -> Interval:
    if all(np.isfinite(end).all() for end in x.ends):
        return x
    low, high = (
        np.where(np.isfinite(end), end, np.nan_to_num(other, posinf=0, neginf=0))
        for end, other in (x, x[::-1])
    )
    return Interval.point(low) if x.low is x.high else Interval(low, high)


def _middle_and_radius(x: Interval) -> tuple[Array, Any]:
    if np.all(x.is_point):
        return x.low, None
    middle = x.middle
    return middle, np.maximum(x.high - middle, middle - x.low)


def _sizes(x: Interval, floor: Any) -> Array:
    sizes = x.magnitude
    return np.asarray(np.maximum(sizes, floor, out=sizes, where=sizes > 0)) if np.any(floor) else sizes


def _in_fastest_type(a: Array, b: Array) -> tuple[Array, Array]:
    least, largest = _SAFE_IN_FLOAT32
    if any(
        x.max(initial=0) > largest or np.count_nonzero(x < least) > np.count_nonzero(x == 0) for x in (a, b)
    ):
        return a, b
    return a.astype(np.float32), b.astype(np.float32)


def _upper_product(a: Array, b: Array) -> Array:
    """An upper bound on a @ b, for operands that are not negative."""
    a, b = _in_fastest_type(a, b)
    growth = (1 + float(np.finfo(a.dtype).eps)) ** (a.shape[-1] + 4)
    return np.asarray(np.multiply(a @ b, growth, dtype=np.float64))


def _norms(a: Array, b: Array) -> Array:
    """The Euclidean norm of the terms of each result of a @ b."""
    a, b = _in_fastest_type(a, b)
    return np.asarray(np.sqrt(np.square(a) @ np.square(b)))


def _quantum(values: Array, axes: tuple[int, ...]) -> Array:
    """The largest power of two that divides all the values along some axes. It is Inf for zeros."""
    fraction, exponent = np.frexp(values)
    bits = (fraction * 2.0**53).astype(np.int64)
    lowest = np.ldexp((bits & -bits).astype(np.float64), exponent - 53)
    return np.asarray(lowest.min(axes, keepdims=True, where=bits != 0, initial=np.inf))


def _with_specials(result: Interval, a: Interval, b: Interval) -> Interval:
    """A product of the finite parts, with the results that a NaN or an infinity reaches."""

    def reached(test: Callable[[Interval], Any]) -> Array:
        rows, columns = (np.broadcast_to(test(x), x.low.shape) for x in (a, b))
        return np.asarray(rows.any(-1, keepdims=True) | columns.any(-2, keepdims=True))

    is_special = reached(lambda x: ~np.isfinite(x.magnitude))
    is_sure = ~(reached(lambda x: ~x.is_point) | result.is_unknown) | reached(lambda x: np.isnan(x.low))
    return Interval.point(a.low @ b.low).where(is_special, result).unknown_where(is_special & ~is_sure)
