"""Hard products, quotients, roots and sums. Each is solved for, as random operands almost never give one."""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from itertools import product

import numpy as np

from floatproof.arrays import arithmetic
from floatproof.arrays.arithmetic import add, negate
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import Parts, normalised, parts_of
from floatproof.catalog.format import Format
from floatproof.operations.arithmetic.drawing import Draws, Group, Groups, codes_toward_zero
from floatproof.operations.codes import mix
from floatproof.operations.convert.cases import scatter

_FACTORS_OF_AN_ENDING = 2


def products(draws: Draws, a: Format, b: Format, to: Format) -> Groups:
    yield from _products(draws, a, b, to)
    for why, operands in _products(draws, b, a, to):
        yield Group(why, operands[::-1])


def _products(draws: Draws, a: Format, b: Format, to: Format) -> Groups:
    """Hard products in which b is chosen first, and a is solved for."""
    yield Group("boundary", _factors_of(draws, a, b, draws.ends(to, draws.count(3000))))
    yield Group("tie", _factors_of(draws, a, b, draws.binades(to, draws.count(5000))))
    yield from _off_by_one_bit(draws, a, b, to)
    yield Group("exponent", [draws.anywhere(source, draws.count(4000)) for source in (a, b)])


def _share_of(draws: Draws, a: Format, b: Format, exponents: Array) -> Array:
    """The part of each product's exponent that b takes. Where it can, it leaves a normal a."""
    low = np.maximum(b.lowest_exponent, exponents - a.max_exponent)
    high = np.minimum(b.max_exponent, exponents - min(a.min_exponent, a.max_exponent))
    return np.minimum(draws.between(low, high, len(exponents)), b.max_exponent)


def _factors_of(draws: Draws, a: Format, b: Format, values: Parts) -> list[Array]:
    second = draws.codes(b, _share_of(draws, a, b, values.exponent))
    return [draws.near(arithmetic.divide(values, parts_of(second, b)), a), second]


def _off_by_one_bit(draws: Draws, a: Format, b: Format, to: Format) -> Groups:
    """Products one bit off a tie or a value, for every width of b and every shift of a subnormal result."""
    for b_width in range(1, b.precision + 1):
        b_below = b.precision - b_width
        for below, carry in product(range(3 if b_below else to.precision + 1), (0, 1)):
            length = a.precision + b_width - 1 + carry
            first, second = _hard_factors(a.precision, b_width, length, length - to.precision + below)
            exponent = to.min_exponent - below if below else min(to.min_exponent + 2, to.max_exponent)
            b_exponent = min(max(exponent // 2, b.min_exponent), b.max_exponent)
            if b_below:
                b_exponent = b.min_exponent - b_below
            kept = slice(None, None, len(first) // draws.count(200) + 1)
            sides = (a, exponent - b_exponent - carry, first[kept]), (b, b_exponent, second[kept])
            operands = [draws.codes(format, np.full(len(bits), at), bits) for format, at, bits in sides]
            yield Group("sticky", operands)


def _hard_factors(
    a_width: int, b_width: int, length: int, dropped: int, walks: bool = True
) -> tuple[Array, Array]:
    """Significands whose product has `length` bits, and whose `dropped` low ones are hard to round.

    An odd significand has an inverse, so the other one can be solved for any low bits of the product. For
    the low bits 1001 with the factor 11, whose inverse modulo 16 is 3: 9 × 3 is 11 modulo 16, and 11 × 11 is
    111 1001 in binary.
    """
    if not 1 <= dropped <= min(length, 61):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    half, a_size, modulus = 1 << (dropped - 1), 1 << (a_width - 1), 1 << (dropped + 1)
    bits = [0, *(1 << bit for bit in range(dropped - 1 if walks else 0))]
    # Over an even value and the tie above it, and under the odd value and the tie that follow.
    endings = [ending for bit in bits for ending in (bit, half + bit, 2 * half - bit, 3 * half - bit)]
    seconds, inverses = _odd_significands(b_width)
    firsts = (np.array(endings, np.uint64)[:, None] * inverses) & (modulus - 1)
    if modulus <= a_size:
        firsts += a_size + (mix(seconds) % a_size) // modulus * modulus
    # The top bits are enough to tell the product's length.
    a_cut, b_cut = max(a_width - 31, 0), max(b_width - 31, 0)
    leading = ((firsts >> a_cut) * (seconds >> b_cut)) >> (length - 1 - a_cut - b_cut)
    fits = ((firsts >> (a_width - 1)) == 1) & (leading == 1)
    if walks:
        fits &= fits.cumsum(axis=1) <= _FACTORS_OF_AN_ENDING
    rows, columns = np.nonzero(fits)
    return firsts[rows, columns].astype(np.int64), seconds[columns].astype(np.int64)


@cache
def _odd_significands(width: int) -> tuple[Array, Array]:
    """Arbitrary odd significands of `width` bits, and their inverses modulo 2**64."""
    drawn = dict.fromkeys((1 << (width - 1)) | scatter(seed, width) | 1 for seed in range(512))
    return np.array(list(drawn), np.uint64), np.array([pow(odd, -1, 2**64) for odd in drawn], np.uint64)


def quotients(draws: Draws, a: Format, b: Format, to: Format) -> Groups:
    for why, results in (
        ("boundary", draws.ends(to, draws.count(6000))),
        ("tie", draws.binades(to, draws.count(10000))),
    ):
        divisors = draws.codes(b, _divisor_exponents(draws, a, b, results.exponent))
        yield Group(why, [draws.near(arithmetic.multiply(results, parts_of(divisors, b)), a), divisors])
        if b.precision > a.precision:
            yield Group(why, _by_solving_for_divisors(draws, a, b, results))
    if nearest := list(_nearest_quotients(draws, a.precision, b.precision, to.precision)):
        dividends, divisors, below = np.array(nearest, np.int64).T
        normal = draws.between(to.min_exponent, to.max_exponent, len(below))
        exponents = np.where(below, to.min_exponent - below, normal)
        b_exponents = _divisor_exponents(draws, a, b, exponents)
        is_smaller = _left_aligned(dividends) < _left_aligned(divisors)
        a_exponents = exponents + b_exponents + is_smaller
        yield Group("hard", [draws.codes(a, a_exponents, dividends), draws.codes(b, b_exponents, divisors)])
    yield Group("exponent", [draws.anywhere(source, draws.count(8000)) for source in (a, b)])
    if to.has_zero and to.exponent_bits and to.mantissa_bits:
        yield Group("tie", _subnormal_ties(draws, a, b, to))


def _subnormal_ties(draws: Draws, a: Format, b: Format, to: Format) -> list[Array]:
    """Operands whose quotient lies exactly between two subnormals, such as 147 / 98 of the smallest.

    A normal tie has more bits than a dividend of the same format, so only a subnormal one can be exact.
    """
    count = draws.count(4000)
    tie_bits = draws.between(1, min(to.mantissa_bits + 1, a.precision - 1), count)
    divisor_bits = np.minimum(a.precision - tie_bits, b.precision)
    halves, significands = (draws.between(1, (1 << bits) - 1, count) | 1 for bits in (tie_bits, divisor_bits))
    ties = normalised(draws.flips(count), halves, to.lowest_exponent - 1)
    # The dividend's last bit must not lie below its format's.
    least = a.lowest_exponent - to.lowest_exponent + divisor_bits
    exponents = draws.between(np.maximum(least, b.min_exponent), b.max_exponent, count)
    divisors = draws.codes(b, exponents, significands)
    return [codes_toward_zero(arithmetic.multiply(ties, parts_of(divisors, b)), a), divisors]


def _left_aligned(significands: Array) -> Array:
    return normalised(significands < 0, significands, 0).significand


def _by_solving_for_divisors(draws: Draws, a: Format, b: Format, results: Parts) -> list[Array]:
    """Operands whose divisor is solved for, which gets nearer to a result where it is the finer format."""
    dividends = draws.codes(a, results.exponent + _divisor_exponents(draws, a, b, results.exponent))
    return [dividends, draws.near(arithmetic.divide(parts_of(dividends, a), results), b)]


def _divisor_exponents(draws: Draws, a: Format, b: Format, quotient_exponents: Array) -> Array:
    low = np.maximum(b.lowest_exponent, min(a.min_exponent, a.max_exponent) - quotient_exponents)
    return draws.between(low, np.minimum(b.max_exponent, a.max_exponent - 1 - quotient_exponents), len(low))


def _nearest_quotients(
    draws: Draws, a_width: int, b_width: int, width: int
) -> Iterator[tuple[int, int, int]]:
    """A dividend and a divisor that miss a value or a midpoint by a tiny remainder, and its subnormal shift.

    With q for that point, dividend * 2**k = q * divisor - remainder, which fixes the low k bits of q.
    """
    count = draws.count(12000)
    divisors = draws.between(1 << (b_width - 1), (1 << b_width) - 1, count) | 1
    remainders = draws.among([-1, 1], count) * draws.among([1, 1, 1, 2, 2, 3, 4, 6, 8, 16, 32], count)
    shifts = draws.between(0, width - 1, count) * draws.among([0, 0, 1], count)
    tops, carries = draws.between(1 << width, (2 << width) - 1, count), draws.between(0, 1, count)
    columns = (column.tolist() for column in (divisors, remainders, shifts, tops, carries))
    for divisor, remainder, below, top, carry in zip(*columns, strict=True):
        length = width + 1 - below
        k = max(length + b_width - a_width - carry, 1)
        point = (top >> below >> k << k) | (remainder * pow(divisor, -1, 1 << k) % (1 << k))
        dividend = (point * divisor - remainder) >> k
        if point.bit_length() == length and 0 < dividend < (1 << a_width):
            yield dividend, divisor, below


def roots(draws: Draws, a: Format, to: Format) -> Groups:
    count = draws.count(8000)
    ends, ties = draws.ends(to, count // 8), draws.binades(to, count)
    yield Group("boundary", [draws.near(arithmetic.multiply(ends, ends), a)])
    ties = ties._replace(exponent=_root_exponents(draws, a, count))
    yield Group("tie", [draws.near(arithmetic.multiply(ties, ties), a)])
    if nearest := list(_nearest_squares(draws.count(1000), a.precision, to.precision + 1)):
        significands, units = np.array(nearest, np.int64).T
        squares = normalised(units < 0, significands, units)
        exponents = (squares.exponent & 1) + 2 * _root_exponents(draws, a, len(units))
        yield Group("hard", [codes_toward_zero(squares._replace(exponent=exponents), a)])
    yield Group("exponent", [draws.anywhere(a, count)])


def _root_exponents(draws: Draws, a: Format, count: int) -> Array:
    return draws.between(a.lowest_exponent // 2, a.max_exponent // 2, count)


def _nearest_squares(count: int, a_width: int, length: int) -> Iterator[tuple[int, int]]:
    """Each a * 2**k that misses the square of a value or a midpoint, of `length` bits, by very little."""
    for remainder, point_length, carry in product(
        range(1 - 4 * count // 8 * 8, 4 * count, 8), (length - 1, length), (0, 1)
    ):
        k = max(2 * point_length - a_width - carry, 3)
        # A root modulo 8 is lifted one bit at a time.
        root = 1
        for bit in range(3, k):
            root += (((root * root - remainder) >> bit) & 1) << (bit - 1)
        half = 1 << (k - 1)
        for point in (root, half - root, half + root, 2 * half - root):
            square = (point * point - remainder) >> k
            if point.bit_length() == point_length and 0 < square < (1 << a_width):
                yield square, k


class Sums:
    """Hard sums of a first term, which is an operand or a product of two, and a last operand."""

    def __init__(self, draws: Draws, sources: Sequence[Format], to: Format) -> None:
        *self._factors, self._last = sources
        self._draws, self._to = draws, to
        self._lowest = sum(factor.lowest_exponent for factor in self._factors)
        self._highest = sum(factor.max_exponent for factor in self._factors)
        self._reach = sum(factor.precision for factor in self._factors) + to.precision + 3
        """The gap between exponents beyond which the smaller term is no more than a sticky bit."""

    def groups(self) -> Groups:
        draws, to = self._draws, self._to
        near = np.arange(-self._reach, self._reach + 1)
        every = np.arange(
            self._lowest - self._last.max_exponent, self._highest - self._last.lowest_exponent + 1
        )
        yield from self._reaching("boundary", draws.ends(to, draws.count(4000)))
        yield self._cancelling(draws.count(6000))
        if len(self._factors) > 1:
            yield from self._beside_hard_products(every)
        yield from self._moved_to_ties(draws.among(near, draws.count(6000 * len(self._factors))))
        yield from self._reaching("tie", draws.binades(to, draws.count(4000)))
        gaps = np.concatenate([np.resize(near, draws.count(8000)), np.repeat(every, draws.count(8))])
        first, last = self._apart(gaps)
        yield Group("gap", [*first, last])

    # A first term is a list of codes, with an array for each factor.

    def _value(self, first: Sequence[Array]) -> Parts:
        return reduce(arithmetic.multiply, map(parts_of, first, self._factors))

    def _drawn(self, exponents: Array, significands: Sequence[Array | None] = (None, None)) -> list[Array]:
        if len(self._factors) == 1:
            return [self._draws.codes(self._factors[0], exponents)]
        a, b = self._factors
        share = _share_of(self._draws, a, b, exponents)
        return list(map(self._draws.codes, (a, b), (exponents - share, share), significands))

    def _solved(self, values: Parts) -> list[Array]:
        if len(self._factors) == 1:
            return [self._draws.near(values, self._factors[0], walks=True)]
        a, b = self._factors
        # The finer factor gets nearer.
        if b.precision > a.precision:
            return _factors_of(self._draws, b, a, values)[::-1]
        return _factors_of(self._draws, a, b, values)

    def _apart(
        self, gaps: Array, significands: Sequence[Array | None] = (None, None)
    ) -> tuple[list[Array], Array]:
        """Terms whose exponents differ by `gaps`, and whose sum stays in range if it can."""
        low = np.maximum(self._last.lowest_exponent, self._lowest - gaps)
        high = np.minimum(self._last.max_exponent, self._highest - gaps)
        high = np.minimum(high, self._to.max_exponent + 1 - np.maximum(gaps, 0))
        exponents = self._draws.between(low, high, len(gaps))
        return self._drawn(exponents + gaps, significands), self._draws.codes(self._last, exponents)

    def _completed(self, why: str, results: Parts, first: Sequence[Array], last: Array) -> Groups:
        """Sums near some results, in which each term in turn stays, and the other is solved for."""
        missing = add(results, negate(self._value(first)))
        yield Group(why, [*first, self._draws.near(missing, self._last, walks=True)])
        missing = add(results, negate(parts_of(last, self._last)))
        yield Group(why, [*self._solved(missing), last])

    def _reaching(self, why: str, results: Parts) -> Groups:
        """Sums near some results, in which one term is the result, or next to it, or some way off."""
        draws, count = self._draws, len(results.negative)
        distances = draws.among([-2, -1, -1, 0, 0, 0, 1, 1, 2, 3, self._to.precision], count)
        exponents = np.maximum(results.exponent, self._to.lowest_exponent) - distances
        is_next = draws.flips(count)
        first = [
            np.where(is_next, *both)
            for both in zip(self._solved(results), self._drawn(exponents), strict=True)
        ]
        last = np.where(is_next, draws.near(results, self._last), draws.codes(self._last, exponents))
        return self._completed(why, results, first, last)

    def _moved_to_ties(self, gaps: Array) -> Groups:
        first, last = self._apart(gaps)
        total = add(self._value(first), parts_of(last, self._last))
        results = arithmetic.truncated_at(total, arithmetic.step_exponents(total, self._to) - 1)
        return self._completed("tie", results, first, last)

    def _cancelling(self, count: int) -> Group:
        first, _ = self._apart(np.zeros(count, np.int64))
        return Group("cancel", [*first, self._draws.near(negate(self._value(first)), self._last, walks=True)])

    def _beside_hard_products(self, every_gap: Array) -> Groups:
        draws, (a, b), last, to = self._draws, self._factors, self._last, self._to
        for why, factors in products(draws, a, b, to):
            # Next to zero, the smallest addend is as large as the product.
            count = len(factors[0])
            tiny = draws.codes(last, last.lowest_exponent + draws.among([-1, -1, 0, 1], count))
            yield Group(why, [column[:: 1 if why == "sticky" else 2] for column in (*factors, tiny)])
        for carry in (0, 1):
            length = a.precision + b.precision - 1 + carry
            ties = _hard_factors(a.precision, b.precision, length, length - to.precision, walks=False)
            if len(ties[0]):
                below = every_gap[every_gap >= to.precision]
                gaps = np.concatenate(
                    [np.resize(below[: self._reach], draws.count(3000)), np.repeat(below, draws.count(6))]
                )
                rows = draws.between(0, len(ties[0]) - 1, len(gaps))
                first, addend = self._apart(gaps, [side[rows] for side in ties])
                yield Group("far_addend", [*first, addend])
            # A sum drops more of the product than this only beside a larger addend.
            usual = length - to.precision - carry
            for dropped in range(max(usual, 0) + 1, length + 1):
                factors = _hard_factors(a.precision, b.precision, length, dropped)
                for _ in range(draws.count(3)):
                    first, addend = self._apart(np.full(len(factors[0]), usual - dropped), factors)
                    yield Group("sticky", [*first, addend])


def negated(codes: Array, format: Format) -> Array:
    return codes_toward_zero(negate(parts_of(codes, format)), format)
