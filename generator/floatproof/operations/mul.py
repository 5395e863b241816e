"""The operation of a multiplier: the exact product of two numbers, rounded once."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain, product

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.arrays.codec import WIDEN
from floatproof.arrays.steps import value_at
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format, floor_log2, power_of_two
from floatproof.exact.number import Number, to_number
from floatproof.exact.rounding import locate
from floatproof.operations.codes import mix
from floatproof.operations.convert.cases import around, by_why, scatter
from floatproof.operations.parameters import Options
from floatproof.operations.rounding.operation import RoundingParameters, RoundsOnce

WHY = {
    "pair": "Every pair of codes.",
    "special": "Each pair of zeros, infinities, NaNs, and the ends of the subnormal and the normal range.",
    "boundary": "Products at and next to a value or a midpoint: near zero, near max, and in every binade.",
    "sticky": "A product off a tie or a value by one bit, which walks through every discarded position.",
    "exponent": "Each exponent of one operand and each of its subnormal bits, against a spread of others.",
}
Pair = tuple[int, int]


class Mul(RoundsOnce):
    op = method = "mul"
    takes = "--from is one scalar format or two, and --to is a scalar format"
    names = ("a", "b")
    whys = WHY
    exact_format = builtin("float64")

    @classmethod
    def read_parameters(cls, sources: tuple[Format, ...], to: Format, options: Options) -> RoundingParameters:
        (a, b), wide = sources, cls.exact_format
        smallest, largest = a.min_positive * b.min_positive, 4 * a.max * b.max
        in_range = power_of_two(wide.min_exponent) <= smallest and largest <= wide.max
        if not in_range or a.mantissa_bits + b.mantissa_bits >= wide.mantissa_bits:
            raise InputError(f"mul needs products that float64 holds, and {a.name} times {b.name} has others")
        return super().read_parameters(sources, to, options)

    @property
    def exact_bits(self) -> int:
        return sum(source.mantissa_bits for source in self.sources) + 1

    def exact(self, *numbers: Number) -> Number:
        a, b = numbers
        ratio = a.numerator * b.numerator, a.denominator * b.denominator
        return Number(a.negative != b.negative, *ratio, signalling=a.signalling or b.signalling)

    def exact_codes(self, *operands: Array) -> Array:
        a, b = map(shift.parts_of, operands, self.sources)
        a_bits, b_bits = (source.mantissa_bits for source in self.sources)
        whole = a.significand >> (shift.LEADING_BIT - a_bits)
        whole *= b.significand >> (shift.LEADING_BIT - b_bits)
        carry = whole >> (a_bits + b_bits + 1)
        significand = whole << (shift.LEADING_BIT - a_bits - b_bits - carry)
        nan = a.nan | b.nan | (a.infinite & b.zero) | (a.zero & b.infinite)
        exponent = a.exponent + b.exponent + carry
        parts = shift.Parts(a.negative ^ b.negative, exponent, significand, a.infinite | b.infinite, nan)
        codes = shift.round_parts(parts, self.exact_format, WIDEN)
        signalling_nan = self.exact_format.max_rank + 2
        for operand, source in zip(operands, self.sources, strict=True):
            is_signalling = source.is_nan(operand) & ((operand & source.quiet_mask) != source.quiet_mask)
            codes[is_signalling] = signalling_nan
        return codes

    def chosen(self, full: bool) -> list[tuple[str, Pair]]:
        a, b = self.sources
        return _pairs(a, b, self.to, full)


@lru_cache(maxsize=2)
def _pairs(a: Format, b: Format, to: Format, full: bool) -> list[tuple[str, Pair]]:
    if a.bits + b.bits <= 16:
        return [("pair", pair) for pair in product(range(1 << a.bits), range(1 << b.bits))]
    swapped = ((why, (first, second)) for why, (second, first) in _hard_ranks(b, a, to, full))
    signed = (
        (why, (_with_a_sign(first, a, 2 * index), _with_a_sign(second, b, 2 * index + 1)))
        for index, (why, (first, second)) in enumerate(chain(_hard_ranks(a, b, to, full), swapped))
    )
    special = (("special", pair) for pair in product(_special_codes(a), _special_codes(b)))
    return [(why, pair) for why, pairs in by_why(chain(special, signed), WHY).items() for pair in pairs]


def _with_a_sign(rank: int, format: Format, seed: int) -> int:
    return format.code_of(bool(format.sign_bits and scatter(seed, 1)), rank)


def _special_codes(format: Format) -> list[int]:
    normal, one, infinity = format.min_normal_rank, format.bias << format.mantissa_bits, format.max_rank + 1
    nans = [infinity + 1, infinity + format.quiet_mask, format.rank_mask]
    ranks = [0, 1, normal - 1, normal, one, format.max_rank, infinity, *nans]
    present = [rank for rank in ranks if 0 <= rank <= format.rank_mask]
    return sorted({rank | sign for rank in present for sign in (0, format.sign_mask)})


def _hard_ranks(a: Format, b: Format, to: Format, full: bool) -> Iterator[tuple[str, Pair]]:
    """In each pair, b is chosen first and a is solved for."""
    yield from (("boundary", pair) for pair in _at_boundaries(a, b, to, full))
    yield from (("sticky", pair) for pair in _off_by_one_bit(a, b, to))
    binades = range(0, a.max_rank + 1, 1 << a.mantissa_bits)
    firsts = [start | scatter(start, a.mantissa_bits) for start in binades]
    for first in [*firsts, *((1 << bit) | scatter(bit, bit) for bit in range(a.mantissa_bits))]:
        for part in range(16):
            second = (part * b.max_rank + scatter(first + part, 64) % b.max_rank) // 16
            yield "exponent", (min(first, a.max_rank), second)


def _at_boundaries(a: Format, b: Format, to: Format, full: bool) -> Iterator[Pair]:
    size, b_size = 1 << to.mantissa_bits, 1 << b.mantissa_bits
    edges = [to.max_rank, *(1 << bit for bit in range(to.mantissa_bits)), *range(0, to.max_rank + size, size)]
    ranks = range(to.max_rank + 2) if full else {max(edge + step, 0) for edge in edges for step in (-1, 0, 1)}
    lowest, highest = a.min_positive * b.min_positive, a.max * b.max
    for rank, half_steps in product(sorted(ranks), (0, 1)):
        point = value_at(to, rank, half_steps).magnitude
        if not lowest <= point <= highest:
            continue
        # Each operand takes half of the exponent, or as much of that as b has room for.
        middle = floor_log2(point.numerator, point.denominator) // 2
        exponent = min(max(middle, b.min_exponent), b.max_exponent)
        # Only some factors reach each side of a point, so the ends of the range get many.
        draws = 64 if min(abs(rank - end) for end in (0, to.min_normal_rank, to.max_rank)) <= 1 else 1
        drawn = (scatter(rank + draw, b.mantissa_bits) for draw in range(draws))
        for mantissa in dict.fromkeys([0, 1, b_size // 2, b_size - 1, *drawn]):
            second = _rank_of(b_size + mantissa, exponent, b)
            at, beside = around(to_number(point / b.magnitude(second)), a)
            yield from ((first, second) for first in at + beside)


def _off_by_one_bit(a: Format, b: Format, to: Format) -> Iterator[Pair]:
    """With b normal or subnormal, for a normal result and for each shift of a subnormal one."""
    for b_width in range(1, b.mantissa_bits + 2):
        is_normal = b_width > b.mantissa_bits
        for below, carry in product(range(to.mantissa_bits + 2 if is_normal else 3), (0, 1)):
            length = a.mantissa_bits + b_width + carry
            exponent = to.min_exponent - below if below else min(to.min_exponent + 2, to.max_exponent)
            b_exponent = (
                min(max(exponent // 2, b.min_exponent), b.max_exponent) if is_normal else b.min_exponent
            )
            a_exponent = exponent - b_exponent - (length - 1) + a.mantissa_bits + b.mantissa_bits
            for first, second in _factors(
                a.mantissa_bits + 1, b_width, length, length - to.mantissa_bits - 1 + below
            ):
                yield _rank_of(first, a_exponent, a), _rank_of(second, b_exponent, b)


def _factors(a_width: int, b_width: int, length: int, dropped: int) -> Iterator[Pair]:
    """Significands whose product has `length` bits, and whose `dropped` low ones are hard to round.

    An odd significand has an inverse, so the other one can be solved for any low bits of the product.
    """
    if not 1 <= dropped <= length:
        return
    half, a_size, modulus = 1 << (dropped - 1), 1 << (a_width - 1), 1 << (dropped + 1)
    bits = [0, *(1 << bit for bit in range(dropped - 1))]
    # Over an even value and the tie above it, and under the tie above an odd value.
    endings = np.array([ending for bit in bits for ending in (bit, half + bit, 3 * half - bit)], np.uint64)
    seconds, inverses = _odd_significands(b_width)
    firsts = (endings[:, None] * inverses) % modulus
    if modulus <= a_size:
        firsts += a_size + (mix(seconds) % a_size) // modulus * modulus
    fits = (firsts // a_size == 1) & (((firsts * seconds) >> (length - 1)) == 1)
    rows, columns = np.nonzero(fits & (fits.cumsum(axis=1) <= 2))
    yield from zip(firsts[rows, columns].tolist(), seconds[columns].tolist(), strict=True)


@cache
def _odd_significands(width: int) -> tuple[Array, Array]:
    """Some of so many bits, and their inverses modulo 2**64."""
    drawn = dict.fromkeys((1 << (width - 1)) | scatter(seed, width) | 1 for seed in range(512))
    return np.array(list(drawn), np.uint64), np.array([pow(one, -1, 2**64) for one in drawn], np.uint64)


def _rank_of(significand: int, exponent: int, format: Format) -> int:
    """That of a positive value, from a significand whose hidden bit stands for 2**exponent."""
    value = significand * power_of_two(exponent - format.mantissa_bits)
    return min(max(locate(to_number(value), format)[0], int(format.has_zero)), format.max_rank)
