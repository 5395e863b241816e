"""The engine's functions on arrays: in float64 where that decides the rounding, and else by the engine."""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np

from floatproof.arrays.arithmetic import by_engine, with_specials
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import LEADING_BIT, Parts, parts_of
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.exact.functions import DEFINITIONS, function_of

_MAX_EXPONENT = 200
"""The range of the formats for which float64 serves. In it, a formula's own roundings stay under 2**-43."""
_ERROR_ULPS = 1 << 13
"""The error that a formula may have in float64, at least 2**-40. A math library needs a thousandth of it."""


def _each(function: Callable[[float], float], values: Array) -> Array:
    return np.fromiter(map(function, values.ravel().tolist()), np.float64).reshape(values.shape)


_NUMPY = SimpleNamespace(
    **{
        name: getattr(np, name)
        for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "sqrt", "pi")
    },
    erf=partial(_each, math.erf),
    erfc=partial(_each, math.erfc),
)


def in_float64(name: str, values: Array) -> Array:
    """One of the engine's functions, or erfc. Call it under `np.errstate(all="ignore")`."""
    return np.asarray(DEFINITIONS[name].formula(_NUMPY, values) if name != "erfc" else _NUMPY.erfc(values))


def floats_of(parts: Parts) -> Array:
    """Values in float64. No float32 is widened on the way, since a target may have had subnormals flushed."""
    with np.errstate(all="ignore"):
        values = np.ldexp(
            parts.significand.astype(np.float64), (parts.exponent - LEADING_BIT).astype(np.int32)
        )
    values[parts.infinite], values[parts.nan] = np.inf, np.nan
    return np.negative(values, out=values, where=parts.negative)


def function_parts(name: str, operand: Parts, source: Format, to: Format) -> Parts:
    """A function's values, near enough that `to` rounds them as it would the exact ones, in every mode."""
    if max(max(side.max_exponent, -side.lowest_exponent) for side in (source, to)) > _MAX_EXPONENT:
        return by_engine(partial(function_of, name), operand)
    x = floats_of(operand)
    with np.errstate(all="ignore"):
        y = in_float64(name, x)
        far = 2.0 ** (2 * _MAX_EXPONENT)
        bits = np.copysign(np.clip(np.abs(y), 1.2 / far, 1.2 * far), y).view(np.int64)
        # A rounding changes only at a number of one more bit than `to` has: a value, or a midpoint.
        step = 1 << (52 - to.precision)
        nearest = (bits + step // 2) & -step
        is_open = (np.abs(bits - nearest) <= _ERROR_ULPS) & ~np.isnan(y)
        for anchor, side in DEFINITIONS[name].anchors(x):
            is_beside = is_open & (nearest.view(np.float64) == anchor)
            np.copyto(bits, nearest + np.where(side * y > 0, 1, -1), where=is_beside)
            is_open &= ~is_beside
    parts = parts_of(bits.view(np.uint64), builtin("float64"))
    parts = with_specials(parts, parts.infinite, parts.nan)
    # Every zero and every pole is at 0, 1 or -1.
    rows = np.flatnonzero(is_open | operand.infinite | operand.zero | (np.abs(x) == 1))
    exact = by_engine(partial(function_of, name), Parts(*(field[rows] for field in operand)))
    for field, known in zip(parts, exact, strict=True):
        field[rows] = known
    return parts
