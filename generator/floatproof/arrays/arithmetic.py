"""The engine's operations on arrays, in integer arithmetic.

A result that has more bits than a significand is cut short, and its lowest bit is set. Every format then
rounds it as it would the exact value.
"""

from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.shift import (
    LEADING_BIT,
    ROUNDS_UP,
    ZERO_EXPONENT,
    Parts,
    RoundsUp,
    normalised,
    split_off,
    sticky_shift,
)
from floatproof.catalog.format import Format, floor_log2
from floatproof.exact import arithmetic as engine
from floatproof.exact.mode import Rounding
from floatproof.exact.number import Number, scaled

MAX_PRECISION = 30
"""The most bits of a factor or a divisor. A wider one does not fit a word, so it goes `by_engine`."""
_SPARE_BITS = LEADING_BIT + 1 - MAX_PRECISION
_ROOT_BITS = (LEADING_BIT + 1) // 2
_ONE = 1 << LEADING_BIT
_FAR = -ZERO_EXPONENT // 2
"""An exponent beyond every format's."""


def add(a: Parts, b: Parts, rule: str = Rounding.NEAREST_EVEN) -> Parts:
    top = np.maximum(a.exponent, b.exponent)
    top += 1
    total = _aligned(a, top)
    total += _aligned(b, top)
    negative = total < 0
    if rule == Rounding.TOWARD_NEGATIVE:
        negative |= (total == 0) & (a.negative | b.negative)
    else:
        negative |= (total == 0) & a.negative & b.negative
    infinite = a.infinite | b.infinite
    if infinite.any():
        negative[infinite] = np.where(a.infinite, a.negative, b.negative)[infinite]
    nan = a.nan | b.nan | (a.infinite & b.infinite & (a.negative != b.negative))
    top -= LEADING_BIT
    return with_specials(normalised(negative, np.abs(total, out=total), top), infinite, nan)


def _aligned(term: Parts, top: Array) -> Array:
    """A term's significand with its sign, where the leading bit stands for 2**top."""
    distance = top - term.exponent
    np.minimum(distance, 63, out=distance)
    kept = sticky_shift(term.significand, distance)
    kept *= 1 - 2 * term.negative.view(np.int8)
    return kept


def negate(a: Parts) -> Parts:
    return a._replace(negative=~a.negative)


def are_narrow(*operands: Parts) -> bool:
    used = (int(np.bitwise_or.reduce(operand.significand)) for operand in operands)
    return all(bits % (1 << _SPARE_BITS) == 0 for bits in used)


def multiply(a: Parts, b: Parts) -> Parts:
    if not are_narrow(a, b):
        return by_engine(engine.multiply, a, b)
    product = (a.significand >> _SPARE_BITS) * (b.significand >> _SPARE_BITS)
    unit = a.exponent + b.exponent - 2 * (MAX_PRECISION - 1)
    nan = a.nan | b.nan | (a.infinite & b.zero) | (a.zero & b.infinite)
    return with_specials(normalised(a.negative ^ b.negative, product, unit), a.infinite | b.infinite, nan)


def divide(a: Parts, b: Parts) -> Parts:
    if not are_narrow(b):
        return by_engine(engine.divide, a, b)
    # Long division, in two steps.
    divisor, more = np.maximum(b.significand, _ONE) >> _SPARE_BITS, LEADING_BIT - _SPARE_BITS
    high, remainder = np.divmod(a.significand, divisor)
    low, remainder = np.divmod(remainder << more, divisor)
    quotient = (high << more) | low | (remainder != 0)
    quotient[b.infinite] = 0
    unit = a.exponent - b.exponent - LEADING_BIT
    nan = a.nan | b.nan | (a.infinite & b.infinite) | (a.zero & b.zero)
    return with_specials(normalised(a.negative ^ b.negative, quotient, unit), a.infinite | b.zero, nan)


def square_root(a: Parts, precision: int) -> Parts:
    """The square root, near enough for a format of that precision."""
    if precision > _ROOT_BITS - 2:
        return by_engine(engine.square_root, a)
    radicand = a.significand >> (1 - (a.exponent & 1))
    # The host's root is only a guess, so its rounding mode does not matter.
    root = np.sqrt(radicand.astype(np.float64)).astype(np.int64)
    root -= root * root > radicand
    root += (root + 1) * (root + 1) <= radicand
    root |= root * root != radicand
    unit = (a.exponent >> 1) - (_ROOT_BITS - 1)
    return with_specials(normalised(a.negative, root, unit), a.infinite, a.nan | (a.negative & ~a.zero))


def rounded_at(a: Parts, unit: Array | int, rounds_up: RoundsUp) -> Parts:
    """The values rounded to multiples of 2**unit."""
    unit = np.maximum(unit, a.exponent - LEADING_BIT + 1)
    dropped = np.minimum(unit - (a.exponent - LEADING_BIT), 63)
    split = split_off(a.significand, dropped)
    multiples = split.rank + rounds_up(split, a.negative)
    return with_specials(normalised(a.negative, multiples, unit), a.infinite, a.nan)


def step_exponents(a: Parts, format: Format, subnormals: bool = True) -> Array:
    """The exponent of a format's spacing at each value: -10 for 1.5 in float16."""
    binade = np.maximum(a.exponent, format.min_exponent) if subnormals and format.has_zero else a.exponent
    return np.asarray(binade - format.mantissa_bits)


def next_after(a: Parts, b: Parts, format: Format) -> Parts:
    """The next value of the format after a, toward b."""
    goes_down, rows = less(b, a), len(a.negative)
    beyond = constant(scaled(False, *format.significand_and_exponent(format.max_rank + 1)), rows)
    start = where(a.infinite, beyond._replace(negative=a.negative), a)
    nudged = add(start, normalised(goes_down, np.ones(rows, np.int64), -_FAR))
    stepped = rounded_at(nudged, step_exponents(nudged, format), lambda _, negative: negative == goes_down)
    overflows = equal(stepped, beyond._replace(negative=stepped.negative)) & format.has_inf
    result = where(equal(a, b), b, with_specials(stepped, overflows, stepped.nan))
    return with_specials(result, result.infinite, a.nan | b.nan)


def extreme(a: Parts, b: Parts, *, larger: bool, skips_nan: bool) -> Parts:
    a_is_lower = less(a, b) | (a.negative & ~b.negative)
    takes_a = ((a_is_lower != larger) | b.nan) & ~a.nan
    result = where(takes_a, a, b)
    return with_specials(result, result.infinite, (a.nan & b.nan) if skips_nan else (a.nan | b.nan))


def equal(a: Parts, b: Parts) -> Array:
    return np.asarray((_order(a, b) == 0) & ~(a.nan | b.nan))


def less(a: Parts, b: Parts) -> Array:
    return np.asarray((_order(a, b) < 0) & ~(a.nan | b.nan))


def _order(a: Parts, b: Parts) -> Array:
    """A number that has the sign of a - b."""

    def keys(value: Parts) -> tuple[Array, Array]:
        sign = 1 - 2 * value.negative.view(np.int8)
        binade = np.where(value.infinite, _FAR, value.exponent) - ZERO_EXPONENT
        return sign * binade, sign * np.where(value.infinite, _ONE, value.significand)

    (a_binade, a_significand), (b_binade, b_significand) = keys(a), keys(b)
    return np.where(a_binade == b_binade, a_significand - b_significand, a_binade - b_binade)


def where(condition: Array, a: Parts, b: Parts) -> Parts:
    return Parts(*(np.where(condition, ours, theirs) for ours, theirs in zip(a, b, strict=True)))


def zeroed(a: Parts, rows: Array) -> Parts:
    rows = rows & a.finite
    return a._replace(
        significand=np.where(rows, 0, a.significand), exponent=np.where(rows, ZERO_EXPONENT, a.exponent)
    )


def truncated_at(a: Parts, unit: Array | int) -> Parts:
    return rounded_at(a, unit, ROUNDS_UP[Rounding.TOWARD_ZERO])


def with_specials(a: Parts, infinite: Array, nan: Array) -> Parts:
    """The values with infinities and NaNs in those rows. A NaN wins over an infinity, and is positive."""
    if not (special := infinite | nan).any():
        return a._replace(infinite=infinite, nan=nan)
    significand, exponent = np.where(special, _ONE, a.significand), np.where(special, 0, a.exponent)
    return Parts(a.negative & ~nan, exponent, significand, infinite & ~nan, nan)


def constant(number: Number, rows: int) -> Parts:
    return parts_of_table(table_of([number]).repeat(rows, axis=0))


def by_engine(operation: Callable[..., Number], *operands: Parts) -> Parts:
    """An operation's results from the exact engine, one row at a time."""
    return parts_of_table(table_of(map(operation, *map(_numbers_in, operands))))


def _numbers_in(a: Parts) -> Iterable[Number]:
    for negative, exponent, significand, infinite, nan in zip(*(field.tolist() for field in a), strict=True):
        if infinite or nan:
            yield Number(negative, int(infinite), 0)
        else:
            yield scaled(negative, significand, exponent - LEADING_BIT if significand else 0)


def table_of(numbers: Iterable[Number]) -> Array:
    """A row for each number, with the fields of Parts."""
    return np.fromiter(chain.from_iterable(map(_fields_of, numbers)), np.int64).reshape(
        -1, len(Parts._fields)
    )


def parts_of_table(table: Array) -> Parts:
    negative, exponent, significand, infinite, nan = table.T.copy()
    return Parts(negative != 0, exponent, significand, infinite != 0, nan != 0)


def _fields_of(number: Number) -> tuple[int, ...]:
    negative, numerator, denominator, *_ = number
    if not denominator:
        return negative, 0, 1 << LEADING_BIT, numerator != 0, numerator == 0
    if not numerator:
        return negative, ZERO_EXPONENT, 0, False, False
    exponent = floor_log2(numerator, denominator)
    shift = LEADING_BIT - exponent
    significand, remainder = divmod(numerator << max(shift, 0), denominator << max(-shift, 0))
    return negative, exponent, significand | (remainder != 0), False, False
