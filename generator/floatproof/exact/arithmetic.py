"""The operations of IEEE 754-2019 on exact numbers. None of them rounds to a format."""

from fractions import Fraction
from math import inf, isqrt

from floatproof.catalog.format import Format
from floatproof.exact.mode import Rounding
from floatproof.exact.number import NAN, Number, scaled
from floatproof.exact.rounding import locate, whole_magnitude

_ROOT_BITS = 128


def add(a: Number, b: Number, rounding: Rounding) -> Number:
    """The exact sum. If it cancels, the rounding gives it its sign: 1 - 1 is -0 under toward_negative."""
    if a.is_nan or b.is_nan or (a.is_infinite and b.is_infinite and a.negative != b.negative):
        return NAN
    if a.is_infinite or b.is_infinite:
        return a if a.is_infinite else b
    total = (a.signed_numerator * b.denominator) + (b.signed_numerator * a.denominator)
    if total:
        return Number(total < 0, abs(total), a.denominator * b.denominator)
    return Number(a.negative if a.negative == b.negative else rounding == Rounding.TOWARD_NEGATIVE, 0, 1)


def negate(a: Number) -> Number:
    return a._replace(negative=not a.negative)


def multiply(a: Number, b: Number) -> Number:
    product = Number(a.negative != b.negative, a.numerator * b.numerator, a.denominator * b.denominator)
    return NAN if product.is_nan else product


def divide(a: Number, b: Number) -> Number:
    return multiply(a, Number(b.negative, b.denominator, b.numerator))


def square_root(a: Number) -> Number:
    """The square root or, if that is irrational, a ratio so near that every format rounds the two alike."""
    if a.is_nan or (a.negative and a.numerator):
        return NAN
    if a.is_infinite or a.is_zero:
        return a
    radicand = (a.numerator * a.denominator) << (2 * _ROOT_BITS)
    root = isqrt(radicand)
    is_irrational = root * root != radicand
    return Number(False, 2 * root + is_irrational, a.denominator << (_ROOT_BITS + 1))


def round_to_integral(a: Number, rounding: Rounding) -> Number:
    if not a.denominator:
        return NAN if a.is_nan else a
    return Number(a.negative, whole_magnitude(a, rounding), 1)


def next_after(a: Number, b: Number, format: Format) -> Number:
    """The value of a's format that follows it on the way to b. As in C, it is b if the two are equal."""
    if a.is_nan or b.is_nan:
        return NAN
    if equal(a, b):
        return b
    goes_down = less(b, a)
    if a.is_zero:
        return scaled(goes_down, *format.significand_and_exponent(1))
    rank = format.max_rank + 1 if a.is_infinite else locate(a, format)[0]
    rank += 1 if goes_down == a.negative else -1
    if format.has_inf and rank > format.max_rank:
        return Number(a.negative, 1, 0)
    return scaled(a.negative, *format.significand_and_exponent(rank))


def extreme(a: Number, b: Number, *, larger: bool, skips_nan: bool) -> Number:
    """A minimum or a maximum, for which -0 is less than +0. One family skips a NaN, and one keeps it."""
    numbers = [number for number in (a, b) if not number.is_nan]
    if len(numbers) < (1 if skips_nan else 2):
        return NAN
    return (max if larger else min)(numbers, key=lambda number: (_place(number), not number.negative))


def equal(a: Number, b: Number) -> bool:
    return not (a.is_nan or b.is_nan) and _place(a) == _place(b)


def less(a: Number, b: Number) -> bool:
    return not (a.is_nan or b.is_nan) and _place(a) < _place(b)


def _place(a: Number) -> Fraction | float:
    if a.is_infinite:
        return -inf if a.negative else inf
    return Fraction(a.signed_numerator, a.denominator)
