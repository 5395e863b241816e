"""The exact engine's arithmetic for recipes: each result is exact, or is rounded once to a precision."""

from fractions import Fraction

from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format, floor_log2, power_of_two
from floatproof.catalog.recipe import Precision, Ties
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.exact.number import Number, scaled, to_number
from floatproof.exact.recipes import IEEE
from floatproof.exact.rounding import locate, number_of
from floatproof.exact.scalar import code_for

ZERO, ONE = Number(False, 0, 1), Number(False, 1, 1)
_LOGARITHM_BITS = 128
_MAX_FRACTION_BITS = 64


def nearest_code(number: Number, to: Format, mode: Mode, ties: Ties) -> int:
    """The nearest code, by a recipe's rule for ties. In a format without zero, 0 gives the smallest."""
    if not (to.has_zero or number.numerator or number.is_nan):
        return 0
    if ties != Ties.EVEN and number.denominator:
        _, remainder, step = locate(number, to)
        goes_down = ties == Ties.TOWARD_ZERO and 2 * remainder == step
        mode = mode._replace(rounding=Rounding.TOWARD_ZERO if goes_down else Rounding.NEAREST_AWAY)
    return code_for(number, to, mode)


class Magnitudes:
    """The operators of a recipe on exact numbers. Each result is exact, or rounded once to a precision."""

    def __init__(self, precision: Precision) -> None:
        self._format = None if precision == Precision.EXACT else builtin(precision)

    def rounded(self, a: Number) -> Number:
        return number_of(code_for(a, self._format, IEEE), self._format) if self._format else a

    def constant(self, value: Fraction) -> Number:
        return self.rounded(Number(False, value.numerator, value.denominator))

    def add(self, a: Number, b: Number) -> Number:
        if not a.denominator and not b.denominator:
            return b if b.is_nan else a
        numerator = a.numerator * b.denominator + b.numerator * a.denominator
        return self.rounded(Number(False, numerator, a.denominator * b.denominator))

    def multiply(self, a: Number, b: Number) -> Number:
        return self.rounded(Number(False, a.numerator * b.numerator, a.denominator * b.denominator))

    def divide(self, a: Number, b: Number) -> Number:
        return self.rounded(Number(False, a.numerator * b.denominator, a.denominator * b.numerator))

    def min(self, a: Number, b: Number) -> Number:
        return b if b.is_nan or _is_less(b, a) else a

    def max(self, a: Number, b: Number) -> Number:
        return b if b.is_nan or _is_less(a, b) else a

    def less(self, a: Number, b: Number) -> Number:
        return ONE if _is_less(a, b) else ZERO

    def at_most(self, a: Number, b: Number) -> Number:
        return ZERO if a.is_nan or b.is_nan or _is_less(b, a) else ONE

    def equal(self, a: Number, b: Number) -> Number:
        return ZERO if _is_less(a, b) else self.at_most(a, b)

    def choose(self, test: Number, then: Number, otherwise: Number) -> Number:
        return then if test.numerator or test.is_nan else otherwise

    def floor2(self, a: Number) -> Number:
        return scaled(False, 1, floor_log2(a.numerator, a.denominator)) if a.value else a

    def ceil2(self, a: Number) -> Number:
        below = self.floor2(a)
        return self.add(below, below) if _is_less(below, a) else below

    def nearest2(self, a: Number, logarithm: Format) -> Number:
        if not a.value:
            return a
        exponent = number_of(code_for(to_number(_log2(a.magnitude)), logarithm, IEEE), logarithm)
        return self.rounded(scaled(False, 1, round(exponent.value or 0)))

    def round(self, a: Number, fraction_bits: Number) -> Number:
        if not a.value:
            return a
        bits = min(int(fraction_bits.value or 0), _MAX_FRACTION_BITS)
        step = power_of_two(floor_log2(a.numerator, a.denominator) - bits)
        return self.constant(round(a.magnitude / step) * step)

    def cast(self, a: Number, to: Format, policy: Policy, ties: Ties) -> Number:
        return self.rounded(number_of(nearest_code(a, to, Mode(Rounding.NEAREST_EVEN, policy), ties), to))


def _is_less(a: Number, b: Number) -> bool:
    return a.numerator * b.denominator < b.numerator * a.denominator


def _log2(value: Fraction) -> Fraction:
    """The logarithm, to far more bits than any format has. Each squaring of the significand gives one."""
    whole, one = floor_log2(value.numerator, value.denominator), 1 << (2 * _LOGARITHM_BITS)
    significand, digits = int(value / power_of_two(whole) * one), 0
    for _ in range(_LOGARITHM_BITS):
        significand = significand * significand // one
        digit = int(significand >= 2 * one)
        significand, digits = significand >> digit, 2 * digits + digit
    return whole + Fraction(digits, 1 << _LOGARITHM_BITS)
