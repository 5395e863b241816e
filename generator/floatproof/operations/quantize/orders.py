"""The results of each order of a quantizer's operations, when it rounds in a type such as bfloat16.

Four roundings to bfloat16 could be off by 1.6%, which would also cover a wrong factor of 1%. But for a given
amax, each real rounding is known. So the orders are worked out, and only their results are allowed.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import rounded
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format

Bounds = tuple[Array, Array]

_FLOAT32_ERROR = 3 * float(FLOAT32.epsilon)
"""The error of the steps that stay in float32, between two roundings to the narrow type."""
_SIDES = (1 - _FLOAT32_ERROR, 1 + _FLOAT32_ERROR)


def hull(*values: Array) -> Bounds:
    """The least and the largest of several arrays, in each place. A NaN does not count."""
    return reduce(np.fmin, values), reduce(np.fmax, values)


def overlap(first: Bounds, second: Bounds) -> Bounds:
    return np.fmax(first[0], second[0]), np.fmin(first[1], second[1])


def _once_for_each(values: Array, bounds_of: Callable[[Array], Bounds]) -> Bounds:
    """`bounds_of(values)`, computed once for each run of equal values, such as the lanes of a block."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])
    low, high = (np.repeat(end, np.diff(starts, append=len(values))) for end in bounds_of(values[starts]))
    return low, high


class Orders(NamedTuple):
    """The results of every order of operations, where each step may be rounded to `narrow`, or not.

    A divisor may also be held as its reciprocal: x / s may be x * (1 / s).
    """

    narrow: Format

    def scales(self, amax: Array, largest: Sequence[float]) -> Bounds:
        """The range of amax / 448 under each order, a row for each. With two `largest`, of amax / 6 / 448."""
        top = float(np.prod(largest))

        def at(side: float) -> Array:
            up, down = (partial(self._rounded, side=lean) for lean in (side, 1 / side))
            quotients = [amax / top, up(amax * up(np.array(1 / top))), 1 / (down(1 / amax) * top)]
            quotients += [up(amax / first) * first / top for first in largest if first != top]
            return np.array([form * side for quotient in quotients for form in self._as_held(quotient, side)])

        return at(_SIDES[0]), at(_SIDES[1])

    def block_scales(self, amax: Array, largest: float, tensor: Array) -> Bounds:
        """The range of amax / (6 * g), before it is rounded to the scale's format."""
        return self._over_both(amax, self._held(np.array(largest)), _once_for_each(tensor, self._held))

    def quotients(self, sizes: Array, scale: Array, amax: Array, largest: float) -> Bounds:
        """The range of x / s, and of x * 448 / amax, before it is rounded to an element."""
        by_amax = _once_for_each(amax, self._held)
        by_any_scale = _once_for_each(amax, lambda amax: hull(*np.vstack(self.scales(amax, [largest]))))
        over_amax = self._over((sizes, sizes), by_amax)
        return hull(
            *self._over((sizes, sizes), _once_for_each(scale, self._held)),
            *self._over((sizes, sizes), by_any_scale),
            *self._result(over_amax[0] * largest, over_amax[1] * largest),
            *self._over(self._result(sizes * largest, sizes * largest), by_amax),
        )

    def quotients_under_two(self, sizes: Array, scale: Array, tensor: Array) -> Bounds:
        """The range of x / (s * g)."""
        return self._over_both(sizes, _once_for_each(scale, self._held), _once_for_each(tensor, self._held))

    def _over_both(self, dividend: Array, first: Bounds, second: Bounds) -> Bounds:
        exact = dividend, dividend
        product = (
            _once_for_each(first[0] * second[0], self._held)[0],
            _once_for_each(first[1] * second[1], self._held)[1],
        )
        return hull(
            *self._over(self._over(exact, first), second),
            *self._over(self._over(exact, second), first),
            *self._over(exact, product),
        )

    def _over(self, dividend: Bounds, divisor: Bounds) -> Bounds:
        return self._result(dividend[0] / divisor[1], dividend[1] / divisor[0])

    def _result(self, low: Array, high: Array) -> Bounds:
        """The range of a step's result, whether it is rounded or not. Rounding keeps the order of numbers."""
        low, high = low * _SIDES[0], high * _SIDES[1]
        return np.fmin(low, self._rounded(low)), np.fmax(high, self._rounded(high))

    def _held(self, divisor: Array) -> Bounds:
        """The range of a divisor over the ways in which it may be held."""
        return hull(*self._as_held(divisor, _SIDES[0]))[0], hull(*self._as_held(divisor, _SIDES[1]))[1]

    def _as_held(self, value: Array, side: float) -> list[Array]:
        """A number as it is, rounded, and as its rounded reciprocal gives it. `side` leans each one way."""
        up, down = (partial(self._rounded, side=lean) for lean in (side, 1 / side))
        by_reciprocal = 1 / down(1 / value)
        return [value, up(value), by_reciprocal, up(by_reciprocal), 1 / down(1 / up(value))]

    def _rounded(self, values: Array, side: float = 1) -> Array:
        return rounded(np.asarray(values * side, np.float32), self.narrow).astype(np.float64)


def under_powers_of_two(
    sizes: Array, amax: Array, scale: Array, largest: float | None, precision: Format
) -> Bounds:
    """The range of x / s, where s is a power of two. Most orders are then exact, so a tie stays a tie.

    With `largest`, the orders that start from amax count too.
    """
    found = [sizes / scale]
    for narrowed in _roundings(precision):
        x, a = narrowed(sizes), narrowed(amax)
        quotients = [x / scale, x * narrowed(1 / scale)]
        if largest:
            inverse, multiplied = narrowed(1 / a), narrowed(x * largest)
            quotients += [
                x * narrowed(largest * inverse),
                x / narrowed(a * narrowed(np.array(1 / largest))),
                multiplied / a,
                multiplied * inverse,
                narrowed(x / a) * largest,
                narrowed(x * inverse) * largest,
            ]
        found += [rounding(quotient) for quotient in quotients for rounding in _roundings(precision)]
    return _finite_hull(found)


def scales_under_powers_of_two(amax: Array, largest: float, tensor: Array, precision: Format) -> Bounds:
    """The range of amax / (6 * g), where g is a power of two."""
    found = [amax / largest]
    for narrowed in _roundings(precision):
        a = narrowed(amax)
        quotients = (a / largest, a * narrowed(np.array(1 / largest)), 1 / narrowed(largest / a))
        found += [form for quotient in quotients for form in (quotient, narrowed(quotient))]
    return _finite_hull([quotient / tensor for quotient in found])


def _roundings(precision: Format) -> list[Callable[[Array], Array]]:
    return [partial(rounded, to=format) for format in dict.fromkeys([builtin("float32"), precision])]


def _finite_hull(orders: list[Array]) -> Bounds:
    """The range over some orders. The first order is exact, and stands in for any that overflows."""
    return hull(*(np.where(np.isfinite(order), order, orders[0]) for order in orders))
