"""The functions by MPFR, which shares no code with the reference.

Each value is enclosed between two directed roundings, so a value just beside a number shows its side.
"""

import math
from functools import cache

import gmpy2
import numpy as np

from tests import oracle

DOWN, UP = (gmpy2.context(precision=256, round=way) for way in (gmpy2.RoundDown, gmpy2.RoundUp))
_TO_ZERO = gmpy2.context(precision=52, round=gmpy2.RoundToZero)
_AWAY = gmpy2.context(precision=52, round=gmpy2.RoundAwayZero)


def _sigmoid(x, way, other):
    return way.div(1, other.add(1, other.exp(way.minus(x))))


def _erf_gate(x, way, other):
    root = (other if x < 0 else way).sqrt(0.5)
    return way.div(way.erfc(way.minus(way.mul(x, root))), 2)


def _tanh_gate(x, way, other):
    size, back = (other, way) if x < 0 else (way, other)
    cubic = size.add(abs(x), size.div(size.mul(size.pow(abs(x), 3), 44715), 10**6))
    argument = size.mul(size.sqrt(size.div(8, back.const_pi())), cubic)
    return _sigmoid(way.minus(argument) if x < 0 else argument, way, other)


def _times_x(gate):
    return lambda x, way, other: way.mul(x, gate(x, *((other, way) if x < 0 else (way, other))))


def _softplus(x, way, other):
    return way.add(max(x, 0), way.log1p(way.exp(-abs(x))))


_COMPOSED = {
    "rsqrt": lambda x, way, other: way.rec_sqrt(x) if x else way.div(1, x),
    "sigmoid": _sigmoid,
    "silu": _times_x(_sigmoid),
    "softplus": _softplus,
    "gelu": _times_x(_erf_gate),
    "gelu_tanh": _times_x(_tanh_gate),
}
NAMES = ["exp", "exp2", "expm1", "log", "log2", "log1p", "sin", "cos", "tanh", "erf", *_COMPOSED]


def value(name, x):
    """The function's value if it has 52 bits, and else the float64 between its two 52-bit neighbours."""
    if x == -math.inf and name in ("silu", "gelu", "gelu_tanh"):
        return -0.0
    function = _COMPOSED.get(name) or (lambda x, way, other: getattr(way, name)(x))
    low, high = function(gmpy2.mpfr(x), DOWN, UP), function(gmpy2.mpfr(x), UP, DOWN)
    if not low < high and not (gmpy2.is_regular(high) and abs(gmpy2.get_exp(high)) > 500):
        return float(high)
    sign, inner, outer = (1, low, high) if high > 0 else (-1, UP.minus(high), UP.minus(low))
    if gmpy2.is_infinite(outer) or abs(gmpy2.get_exp(outer)) > 500:
        return sign * 1.1 * 2.0 ** (500 if gmpy2.get_exp(inner) > 0 else -500)
    inner, outer = float(_TO_ZERO.plus(inner)), float(_AWAY.plus(outer))
    between = math.nextafter(inner, outer)
    assert math.nextafter(between, math.inf) == outer, f"{name}({x}) needs more bits"
    return sign * between


@cache
def inputs(format):
    """The value of every code."""
    decoded = (oracle.decode(format, code) for code in range(2 ** oracle.width(format)))
    return [math.nan if size is None else math.copysign(size, -negative or 1) for negative, size in decoded]


def values(name, xs):
    return np.array([value(name, x) for x in xs])
