"""The recipes' arithmetic on arrays, in one of the host's two types."""

from fractions import Fraction
from typing import Any

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array, raw_bits, unsigned
from floatproof.arrays.codec import decode_in_integers, encoder, value_table
from floatproof.arrays.tables import MAX_TABLE_BITS
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.recipe import Ties
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.exact.number import to_number
from floatproof.exact.recipes import IEEE
from floatproof.exact.scalar import code_for

_MAX_FRACTION_BITS = 64


def nearest_codes(values: Array, to: Format, mode: Mode, ties: Ties = Ties.EVEN) -> Array:
    """The codes of float32 or float64 values. Zero gives the smallest code of a format without zero."""
    values, source = np.asarray(values), builtin(values.dtype.name)
    if to == source and np.isfinite(values).all():
        return raw_bits(values).copy()
    if ties != Ties.EVEN:
        mode = mode._replace(rounding=Rounding.NEAREST_AWAY)
    bits = raw_bits(values).reshape(-1)
    if ties == Ties.TOWARD_ZERO:
        bits = bits - (shift.split_at(shift.parts_of(bits, source), to).fraction == shift.HALF)
    # A table for a wider format takes a second to make, and a check would need several.
    codes = encoder(source, to, mode, 0, may_look_up=to.bits <= 8)(bits)
    return codes.astype(unsigned(to.bits), copy=False).reshape(values.shape)


def values_of(codes: Array, format: Format) -> Array:
    """`decode_array` without its checks, and with the host's own widening where there is one."""
    if format.bits <= MAX_TABLE_BITS:
        return np.asarray(value_table(format).view(np.float64).take(codes))
    if format != builtin("float32"):
        return decode_in_integers(codes, format)
    with np.errstate(invalid="ignore"):
        return np.asarray(codes, np.uint32).view(np.float32).astype(np.float64)


def rounded(values: Array, to: Format, mode: Mode = IEEE, ties: Ties = Ties.EVEN) -> Array:
    """The nearest values of a format, in the same type."""
    if mode == IEEE and to.holds(builtin(values.dtype.name)):
        return values
    with np.errstate(all="ignore"):
        if mode == IEEE and to == builtin("float32"):
            return values.astype(np.float32).astype(values.dtype)
        is_ieee_from_float32 = mode == IEEE and ties == Ties.EVEN and values.dtype == np.float32
        if is_ieee_from_float32 and to == builtin("bfloat16"):
            return _upper_halves(values)
        return values_of(nearest_codes(values, to, mode, ties), to).astype(values.dtype)


def _upper_halves(values: Array) -> Array:
    """float32 values rounded to bfloat16, which is their upper half. A carry overflows to infinity."""
    bits = raw_bits(np.asarray(values))
    nearest = (bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000
    return np.where(np.isnan(values), values, nearest.view(np.float32))


class Magnitudes:
    add, multiply, divide, min, max = np.add, np.multiply, np.divide, np.minimum, np.maximum

    def __init__(self, format: Format) -> None:
        self._format, self._dtype = format, np.dtype(format.name)

    def constant(self, value: Fraction) -> Any:
        return (
            unsigned(self._format.bits).type(code_for(to_number(value), self._format, IEEE)).view(self._dtype)
        )

    def less(self, a: Array, b: Array) -> Array:
        return np.asarray(a < b, self._dtype)

    def at_most(self, a: Array, b: Array) -> Array:
        return np.asarray(a <= b, self._dtype)

    def equal(self, a: Array, b: Array) -> Array:
        return np.asarray(a == b, self._dtype)

    def choose(self, test: Array, then: Array, otherwise: Array) -> Array:
        return np.where(test != 0, then, otherwise)

    def floor2(self, a: Array) -> Array:
        fraction, exponent = np.frexp(a)
        return np.asarray(np.ldexp(np.floor(2 * fraction), exponent - 1))

    def ceil2(self, a: Array) -> Array:
        fraction, exponent = np.frexp(a)
        return np.asarray(np.ldexp(np.ceil(2 * fraction), exponent - 1))

    def nearest2(self, a: Array, logarithm: Format) -> Array:
        exponent = np.rint(rounded(np.log2(a, dtype=np.float64), logarithm))
        return np.asarray(np.exp2(exponent), self._dtype)

    def round(self, a: Array, fraction_bits: Array) -> Array:
        fraction, exponent = np.frexp(a)
        bits = np.minimum(np.nan_to_num(fraction_bits, posinf=0), _MAX_FRACTION_BITS).astype(np.int32) + 1
        return np.asarray(np.ldexp(np.rint(np.ldexp(fraction, bits)), exponent - bits))

    def cast(self, a: Array, to: Format, policy: Policy, ties: Ties) -> Array:
        return rounded(a, to, Mode(Rounding.NEAREST_EVEN, policy), ties)
