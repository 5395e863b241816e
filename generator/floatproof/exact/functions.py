"""Elementary functions and activations on exact numbers. None of them rounds to a format."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import count
from math import inf, nan
from typing import Any, NamedTuple

from floatproof.exact.number import NAN, Number, scaled, to_number

_KEPT_BITS = 128
_UNTRUSTED_BITS = 32
"""The last bits of mpmath's result. The formulas lose at most 14 of them within float64's range."""
_FAR = 1200
"""An exponent beyond every format's."""


class Definition(NamedTuple):
    """A function, in terms that serve both one number and an array."""

    formula: Callable[[Any, Any], Any]
    """From a math library and x to the value. It never subtracts two numbers that are nearly equal."""
    limits: tuple[float, float]
    """The values at -Inf and at +Inf."""
    anchors: Callable[[Any], Sequence[tuple[Any, Any]]] = lambda x: ()
    """The short numbers that the value can come arbitrarily near, each with the sign of value - anchor.

    tanh(x) is just below x for a tiny x > 0, and just below 1 for a large x. No precision would show that.
    """
    exact: Callable[[float], float | None] = lambda x: None if x else x
    """The value for each finite x at which it is rational, infinite or undefined, and otherwise None."""
    flat_slope: Callable[[Any], Any] = lambda x: 1
    """The sign of the slope where it is too slight for float64 to show, or 0 near a peak."""


def _one_at_zero(x: float) -> float | None:
    return None if x else 1.0


def _exact_log(x: float) -> float | None:
    return nan if x < 0 else {0.0: -inf, 1.0: 0.0}.get(x)


def _exact_log2(x: float) -> float | None:
    fraction, exponent = math.frexp(x)
    return float(exponent - 1) if fraction == 0.5 else _exact_log(x)


def _exact_rsqrt(x: float) -> float | None:
    if x <= 0:
        return nan if x else math.copysign(inf, x)
    fraction, exponent = math.frexp(x)
    return math.ldexp(1, (1 - exponent) // 2) if fraction == 0.5 and exponent % 2 else None


def _gated(gate: Callable[[Any, Any], Any]) -> Definition:
    """x times a gate that rises from 0, through 1/2 at x = 0, to 1."""
    return Definition(
        lambda m, x: x * gate(m, x),
        (-0.0, inf),
        lambda x: [(x / 2, 1), (x, -x)],
        flat_slope=lambda x: -1 * (x < -2),
    )


def _sigmoid(m: Any, x: Any) -> Any:
    return 1 / (1 + m.exp(-x))


DEFINITIONS = {
    "exp": Definition(lambda m, x: m.exp(x), (0.0, inf), lambda x: [(1, x)], _one_at_zero),
    "exp2": Definition(lambda m, x: 2**x, (0.0, inf), lambda x: [(1, x)], _one_at_zero),
    "expm1": Definition(lambda m, x: m.expm1(x), (-1.0, inf), lambda x: [(x, 1), (-1, 1)]),
    "log": Definition(lambda m, x: m.log(x), (nan, inf), exact=_exact_log),
    "log2": Definition(lambda m, x: m.log(x) / m.log(2), (nan, inf), exact=_exact_log2),
    "log1p": Definition(
        lambda m, x: m.log1p(x),
        (nan, inf),
        lambda x: [(x, -1)],
        lambda x: nan if x < -1 else {-1.0: -inf, 0.0: x}.get(x),
    ),
    "rsqrt": Definition(lambda m, x: 1 / m.sqrt(x), (nan, 0.0), exact=_exact_rsqrt),
    "sin": Definition(lambda m, x: m.sin(x), (nan, nan), lambda x: [(x, -x)], flat_slope=lambda x: 0),
    "cos": Definition(
        lambda m, x: m.cos(x), (nan, nan), lambda x: [(1, -1)], _one_at_zero, lambda x: -x * (abs(x) < 1)
    ),
    "tanh": Definition(lambda m, x: m.tanh(x), (-1.0, 1.0), lambda x: [(x, -x), (1, -1), (-1, 1)]),
    "erf": Definition(lambda m, x: m.erf(x), (-1.0, 1.0), lambda x: [(1, -1), (-1, 1)]),
    "sigmoid": Definition(_sigmoid, (0.0, 1.0), lambda x: [(0.5, x), (1, -1)], lambda x: None if x else 0.5),
    "silu": _gated(_sigmoid),
    "softplus": Definition(
        lambda m, x: (x + abs(x)) / 2 + m.log1p(m.exp(-abs(x))),
        (0.0, inf),
        lambda x: [(x, 1)],
        lambda x: None,
    ),
    "gelu": _gated(lambda m, x: m.erfc(-x / m.sqrt(2)) / 2),
    "gelu_tanh": _gated(lambda m, x: _sigmoid(m, m.sqrt(8 / m.pi) * (x + x * x * x * 44715 / 10**6))),
}


@lru_cache(maxsize=1)
def function_of(name: str, operand: Number) -> Number:
    """A function's value or, if that is irrational, a ratio so near that every format rounds the two alike.

    The operand is a value of a format. Far outside float64's range, the result is marked `approximate`.
    """
    definition = DEFINITIONS[name]
    if not operand.denominator:
        return NAN if operand.is_nan else to_number(definition.limits[not operand.negative])
    x = math.copysign(operand.numerator / operand.denominator, -operand.negative or 1)
    if (exact := definition.exact(x)) is not None:
        return to_number(exact)
    if name == "exp2" and x.is_integer() and abs(x) <= _FAR:
        return scaled(False, 1, int(x))
    return next(filter(None, (_if_decided(definition, x, 192 << doublings) for doublings in count())))


def beyond_float64(value: Number) -> str:
    """An `approximate` value in words."""
    sign = "negative" if value.negative else "positive"
    return f"{sign}, and {'above 2^1024' if value.magnitude > 1 else 'below 2^-1074'} in size"


def _if_decided(definition: Definition, x: float, bits: int) -> Number | None:
    """The value's first 128 bits, followed by a 1. None if it takes more than `bits` to know them."""
    context = _context(bits)
    operand = context.mpf(x)
    value = definition.formula(context, operand)
    fraction, exponent = context.frexp(abs(value))
    if abs(exponent) > _FAR:
        return scaled(value < 0, 1, _FAR if exponent > 0 else -_FAR)._replace(approximate=True)
    digits, error = int(context.ldexp(fraction, bits)), 1 << _UNTRUSTED_BITS
    low, high = ((digits + sign * error) >> (bits - _KEPT_BITS) for sign in (-1, 1))
    unit, last_bit = int(exponent) - _KEPT_BITS, 1
    if low != high:
        near = context.ldexp(high if value > 0 else -high, unit)
        side = next((side for anchor, side in definition.anchors(operand) if anchor == near), None)
        if side is None:
            return None
        last_bit = 1 if side * value > 0 else -1
    return scaled(value < 0, 2 * high + last_bit, unit - 1)


@cache
def _context(bits: int) -> Any:
    """mpmath at one precision. Its global context belongs to the user's program."""
    import mpmath

    context = mpmath.MPContext()
    context.prec = bits
    return context
