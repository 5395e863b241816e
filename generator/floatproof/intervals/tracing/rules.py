"""torch's arithmetic operators on intervals, by their ATen names. A rule takes its operator's arguments."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np
import torch

from floatproof.arrays.bits import Array
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.intervals.tracing.shadows import tensor_of

Rule = Callable[..., Interval]
ZERO, ONE = Interval.point(0), Interval.point(1)
_LARGEST_PRODUCT = 8
"""An integer power up to this is a product."""
_TO_INTEGER = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.rint}


def _scaled(ops: IntervalOps, x: Interval, factor: Interval | None) -> Interval:
    return x if factor is None or factor.low == 1 else ops.mul(x, factor)


def _div(ops: IntervalOps, a: Interval, b: Interval, rounding_mode: str | None = None) -> Interval:
    if not rounding_mode:
        return ops.div(a, b)
    # torch settles a quotient at an integer by the exact remainder.
    quotient = Interval.point(a.low / b.low)
    is_exact = a.is_point & b.is_point & (np.fmod(a.low, b.low) == 0)
    return ops.stepwise(
        _TO_INTEGER[rounding_mode], ops.rounded(quotient, is_exact=True).where(is_exact, ops.div(a, b))
    )


def _remainder(mode: str, ops: IntervalOps, a: Interval, b: Interval) -> Interval:
    return ops.sub(a, ops.mul(_div(ops, a, b, mode), b))


def _power(ops: IntervalOps, base: Interval, exponent: Interval) -> Interval:
    if exponent.low.size == 1 and exponent.is_point.all():
        power = exponent.low.item()
        if 0 < abs(power) <= _LARGEST_PRODUCT and power == int(power):
            factor = base if power % 2 else base.absolute()
            result = reduce(ops.mul, [factor] * int(abs(power)))
            return result if power > 0 else ops.div(ONE, result)
    is_exact = base.is_point & (base.low == 2) & exponent.is_point & (exponent.low == np.rint(exponent.low))
    exact = ops.rounded(Interval.point(np.exp2(exponent.low)), is_exact=True)
    return exact.where(is_exact & (np.abs(exponent.low) < 1000), ops.power(base, exponent))


def _exp2(ops: IntervalOps, x: Interval) -> Interval:
    return _power(ops, Interval.point(2), x)


def _sigmoid(ops: IntervalOps, x: Interval) -> Interval:
    return ops.div(ONE, ops.add(ONE, ops.exp(x.negated())))


def _of_torch(function: Any) -> Callable[[Array], Array]:
    return lambda values: function(tensor_of(np.asarray(values))).numpy()


def _axes(x: Interval, dim: Any) -> tuple[int, ...]:
    listed = [dim] if isinstance(dim, int) else dim or range(x.low.ndim)
    return tuple(axis % x.low.ndim for axis in listed) if x.low.ndim else ()


def _reducing(operator: Callable[..., Interval]) -> Rule:
    def rule(
        ops: IntervalOps, x: Interval, dim: Any = None, keepdim: bool = False, **options: Any
    ) -> Interval:
        axes = _axes(x, dim)
        result = operator(ops, x, axes, **options)
        return result if keepdim else result.map(lambda end: end.squeeze(axes))

    return rule


def _variance(
    ops: IntervalOps, x: Interval, axes: tuple[int, ...], correction: Interval | None = None
) -> Interval:
    count = Interval.point(math.prod(x.low.shape[axis] for axis in axes))
    return ops.div(
        ops.sum(ops.square(ops.sub(x, ops.mean(x, axes))), axes), ops.sub(count, correction or ONE)
    )


def _product(ops: IntervalOps, x: Interval, axes: tuple[int, ...]) -> Interval:
    shape = [1 if axis in axes else side for axis, side in enumerate(x.low.shape)]
    count = math.prod(x.low.shape[axis] for axis in axes)
    factors = x.map(lambda end: np.moveaxis(end, axes, range(len(axes))).reshape(count, *shape))
    return reduce(ops.mul, map(Interval, *factors), Interval.point(np.ones(shape)))


def _along(operator: Callable[[IntervalOps, Interval], Interval]) -> Rule:
    def rule(ops: IntervalOps, x: Interval, dim: int, half_to_float: bool = False) -> Interval:
        turn = partial(np.swapaxes, axis1=dim, axis2=-1)
        return (
            operator(ops, x.map(np.atleast_1d).map(turn)).map(turn).map(lambda end: end.reshape(x.low.shape))
        )

    return rule


def _cumulative_sum(ops: IntervalOps, x: Interval) -> Interval:
    return ops.accumulated(lambda terms: np.cumsum(terms[0], -1), x)


def _matmul(ops: IntervalOps, a: Interval, b: Interval) -> Interval:
    """As torch's: a vector is one row on the left, and one column on the right."""
    left, right = a.map(np.atleast_2d), b if b.low.ndim > 1 else b.map(lambda end: end[:, None])
    dropped = (-2,) * (a.low.ndim == 1) + (-1,) * (b.low.ndim == 1)
    return ops.matmul(left, right).map(lambda end: end.squeeze(dropped))


def _add_matmul(
    ops: IntervalOps,
    c: Interval,
    a: Interval,
    b: Interval,
    beta: Interval | None = None,
    alpha: Interval | None = None,
) -> Interval:
    result = _scaled(ops, _matmul(ops, a, b), alpha)
    if beta is not None and beta.low == 0:
        return result
    # The sum may start from c, which then goes through every rounding.
    return ops.add(result, ops.rounded(_scaled(ops, c, beta), a.low.shape[-1]))


def _truth(is_sure: Any, is_possible: Any, *operands: Interval) -> Interval:
    is_unknown = reduce(np.logical_or, (x.is_unknown for x in operands))
    return Interval(np.asarray(is_sure & ~is_unknown, float), np.asarray(is_possible | is_unknown, float))


def _less(a: Interval, b: Interval, test: Callable[[Array, Array], Array]) -> Interval:
    return _truth(test(a.high, b.low), test(a.low, b.high), a, b)


def _equal(a: Interval, b: Interval) -> Interval:
    if a is b:
        return _truth(~np.isnan(a.low), ~np.isnan(a.low), a)
    return _truth((a.low == b.high) & (a.high == b.low), (a.low <= b.high) & (b.low <= a.high), a, b)


def _not(truth: Interval) -> Interval:
    return Interval(1 - truth.high, 1 - truth.low)


def is_nonzero(x: Interval) -> Interval:
    return _not(_equal(x, ZERO))


def _bitwise(operator: Any, a: Interval, b: Interval) -> Interval:
    ends = []
    for (left, left_open), (right, right_open) in product(_known_bits(a), _known_bits(b)):
        least, most = (
            operator(left & ~left_open, right & ~right_open),
            operator(left | left_open, right | right_open),
        )
        is_open = left_open | right_open if operator is np.bitwise_xor else least ^ most
        ends += [np.asarray(least & ~is_open, float), np.asarray(least | is_open, float)]
    return Interval.spanning(*ends).unknown_where(a.is_unknown | b.is_unknown)


def _known_bits(x: Interval) -> Iterator[tuple[Array, Array]]:
    """The integers of an interval in two parts, each as some bits and a mask of those that are open.

    119 to 120 is 0b1110111 or 0b1111000. As one part, it would have four open bits.
    """

    def open_bits(low: Array, high: Array) -> Array:
        return np.asarray((np.int64(1) << np.frexp(low ^ high)[1]) - 1)

    low, high = (np.nan_to_num(end, posinf=0, neginf=0).astype(np.int64) for end in x)
    border = np.where((low < 0) & (high >= 0), 0, high & ~(open_bits(low, high) >> 1))
    for first, last in ((low, np.maximum(border - 1, low)), (border, high)):
        yield first, open_bits(first, last)


def _logical(operator: Any, ops: IntervalOps, a: Interval, b: Interval) -> Interval:
    return _bitwise(operator, is_nonzero(a), is_nonzero(b))


def _shift(sign: int, ops: IntervalOps, a: Interval, count: Interval) -> Interval:
    shifted = (np.floor(x * np.exp2(sign * n)) for x in a for n in count)
    return Interval.spanning(*shifted).unknown_where(a.is_unknown | count.is_unknown)


def _function(exact: Callable[[Array], Array], absolute: bool) -> Rule:
    return lambda ops, x: ops.function(exact, x, absolute)


def _stepwise(exact: Callable[[Array], Array]) -> Rule:
    return lambda ops, x: ops.stepwise(exact, x)


_WITH_ABSOLUTE_ERROR = (
    "log",
    "log2",
    "log10",
    "log1p",
    "expm1",
    "tanh",
    "erf",
    "erfc",
    "atan",
    "asinh",
    "atanh",
)
MATRIX_PRODUCTS: dict[str, Rule] = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot"), _matmul),
    **dict.fromkeys(("addmm", "baddbmm", "addmv"), _add_matmul),
}
OF_SIGNS: dict[str, Rule] = {"neg": lambda ops, x: x.negated(), "abs": lambda ops, x: x.absolute()}
"""The operators that commute with rounding."""
COMPARISONS: dict[str, Rule] = {
    "lt": lambda ops, a, b: _less(a, b, np.less),
    "le": lambda ops, a, b: _less(a, b, np.less_equal),
    "gt": lambda ops, a, b: _less(b, a, np.less),
    "ge": lambda ops, a, b: _less(b, a, np.less_equal),
    "eq": lambda ops, a, b: _equal(a, b),
    "ne": lambda ops, a, b: _not(_equal(a, b)),
}
RULES: dict[str, Rule] = {
    **MATRIX_PRODUCTS,
    **OF_SIGNS,
    **COMPARISONS,
    "add": lambda ops, a, b, alpha=None: ops.add(a, _scaled(ops, b, alpha)),
    "sub": lambda ops, a, b, alpha=None: ops.sub(a, _scaled(ops, b, alpha)),
    "rsub": lambda ops, a, b, alpha=None: ops.sub(b, _scaled(ops, a, alpha)),
    "mul": lambda ops, a, b: ops.square(a) if a is b else ops.mul(a, b),
    "div": _div,
    "floor_divide": partial(_div, rounding_mode="floor"),
    "remainder": partial(_remainder, "floor"),
    "fmod": partial(_remainder, "trunc"),
    "reciprocal": lambda ops, x: ops.div(ONE, x),
    "pow": _power,
    "exp2": _exp2,
    "exp": lambda ops, x: ops.exp(x),
    "rsqrt": lambda ops, x: ops.rsqrt(x),
    "sqrt": _function(np.sqrt, False),
    "sigmoid": _sigmoid,
    "sin": lambda ops, x: ops.wave(np.sin, x),
    "cos": lambda ops, x: ops.wave(np.cos, x),
    "tan": lambda ops, x: ops.div(ops.wave(np.sin, x), ops.wave(np.cos, x)),
    "sinh": _function(np.sinh, True),
    "cosh": lambda ops, x: ops.function(np.cosh, x.absolute()),
    **{name: _function(_of_torch(getattr(torch, name)), True) for name in _WITH_ABSOLUTE_ERROR},
    **{name: _stepwise(exact) for name, exact in _TO_INTEGER.items()},
    **dict.fromkeys(("sign", "sgn"), _stepwise(_of_torch(torch.sign))),
    "sum": _reducing(lambda ops, x, axes: ops.sum(x, axes)),
    "mean": _reducing(lambda ops, x, axes: ops.mean(x, axes)),
    "var": _reducing(_variance),
    "prod": _reducing(_product),
    "any": _reducing(
        lambda ops, x, axes: is_nonzero(x).map(lambda end: end.max(axes, keepdims=True, initial=0))
    ),
    "all": _reducing(
        lambda ops, x, axes: is_nonzero(x).map(lambda end: end.min(axes, keepdims=True, initial=1))
    ),
    "cumsum": _along(_cumulative_sum),
    "_softmax": _along(lambda ops, x: ops.softmax(x)),
    "isnan": lambda ops, x: _not(_equal(x, x)),
    "signbit": lambda ops, x: _truth(x.high < 0, ~(x.low > 0), x),
    "logical_not": lambda ops, x: _equal(x, ZERO),
    "bitwise_not": lambda ops, x: Interval(-1 - x.high, -1 - x.low),
    **{f"logical_{name}": partial(_logical, getattr(np, f"bitwise_{name}")) for name in ("and", "or", "xor")},
    "bitwise_and": lambda ops, a, b: _bitwise(np.bitwise_and, a, b),
    "bitwise_or": lambda ops, a, b: _bitwise(np.bitwise_or, a, b),
    "bitwise_xor": lambda ops, a, b: _bitwise(np.bitwise_xor, a, b),
    **dict.fromkeys(("bitwise_left_shift", "__lshift__", "__ilshift__"), partial(_shift, 1)),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__", "__irshift__"), partial(_shift, -1)),
}
