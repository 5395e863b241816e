"""The material of hard cases: special codes, telling bit patterns, and results worth aiming at."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import Parts
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.exact.number import Number
from floatproof.exact.rounding import locate
from floatproof.operations.codes import mix

_INWARD = Mode(Rounding.TOWARD_ZERO, Policy.SATURATE)


class Group(NamedTuple):
    """Cases that share a reason."""

    why: str
    operands: Sequence[Array]


Groups = Iterator[Group]


def codes_toward_zero(values: Parts, format: Format) -> Array:
    """The finite codes at or next to some values, on the side of zero."""
    signed = values if format.sign_bits else values._replace(negative=np.zeros_like(values.negative))
    return shift.round_parts(signed, format, _INWARD)


def _special_codes(format: Format) -> list[int]:
    normal, infinity = format.min_normal_rank, format.max_rank + 1
    one = locate(Number(False, 1, 1), format)[0]
    nans = [infinity + 1, infinity + format.quiet_mask, format.rank_mask]
    ranks = [0, 1, normal - 1, normal, one, one + 1, format.max_rank, infinity, *nans]
    present = [rank for rank in ranks if 0 <= rank <= format.rank_mask]
    return sorted({rank | sign for rank in present for sign in (0, format.sign_mask)})


def every_choice(choices: Sequence[ArrayLike]) -> list[Array]:
    """Every combination of a code from each list, as columns: [1, 2] and [3, 4] give 1122 and 3434."""
    grids = np.meshgrid(*(np.array(codes, np.uint64) for codes in choices), indexing="ij")
    return [grid.ravel() for grid in grids]


class Draws:
    """Arbitrary choices that are the same on every machine. `effort` scales how many are made."""

    def __init__(self, effort: float) -> None:
        self._effort, self._made = effort, 0

    def count(self, usual: int) -> int:
        return max(round(usual * self._effort), 1)

    def _bits(self, count: int) -> Array:
        self._made += count
        return (mix(np.arange(self._made - count, self._made, dtype=np.uint64)) >> 1).view(np.int64)

    def between(self, low: Array | int, high: Array | int, count: int) -> Array:
        """Integers from `low` to `high`, both included. Where the two cross, they are `low`."""
        return np.asarray(low + (self._bits(count) >> 8) % np.maximum(high - low + 1, 1))

    def among(self, choices: ArrayLike, count: int) -> Array:
        listed = np.asarray(choices)
        return np.asarray(listed[self.between(0, len(listed) - 1, count)])

    def flips(self, count: int) -> Array:
        return np.asarray(self.between(0, 1, count) == 1)

    def mantissas(self, width: int, count: int) -> Array:
        """Random mantissas, and those with lone bits, runs and gaps, for exact results and long carries."""
        ones, random = (1 << width) - 1, self._bits(count)
        bit, other = (1 << self.between(0, max(width - 1, 0), count) for _ in range(2))
        regular = [0, ones, bit, bit | other, ~bit, bit - 1, -bit, bit - other]
        patterns: list[Any] = [*regular, random & -bit, *[random] * 4]
        return np.asarray(np.choose(self.between(0, len(patterns) - 1, count), patterns) & ones)

    def codes(self, format: Format, exponents: Array, significands: Array | None = None) -> Array:
        """Values of either sign in these binades, as far as the format has room for them."""
        if significands is None:
            width = format.precision - 1
            significands = self.mantissas(width, len(exponents)) | (1 << width)
        values = shift.normalised(self.flips(len(exponents)), significands, 0)
        return codes_toward_zero(values._replace(exponent=exponents), format)

    def anywhere(self, format: Format, count: int) -> Array:
        return self.codes(format, self.between(format.lowest_exponent, format.max_exponent, count))

    def near(self, values: Parts, format: Format, walks: bool = False) -> Array:
        """The codes on both sides of some values. With `walks`, half are further off, by a single bit."""
        codes = codes_toward_zero(values, format)
        count = len(codes)
        steps = self.among([-1, 0, 0, 0, 1, 1], count)
        if walks:
            bits = self.among([-1, 1], count) << self.between(0, format.mantissa_bits, count)
            steps = np.where(self.flips(count), steps, bits)
        ranks = np.clip((codes & format.rank_mask).astype(np.int64) + steps, 0, format.max_rank)
        return np.asarray(ranks.astype(codes.dtype) | (codes & format.sign_mask))

    def ends(self, to: Format, count: int) -> Parts:
        """Values and midpoints next to zero, to the smallest normal value and to max, with quarters."""
        ends = self.among([0, to.min_normal_rank, to.max_rank], count)
        ranks = np.maximum(ends + self.among([-2, -1, -1, -1, 0, 0, 0, 1], count), 0)
        return self._points(to, ranks, self.among([0, 0, 1, 2, 2, 2, 3], count))

    def binades(self, to: Format, count: int) -> Parts:
        """Values and midpoints of every binade, the subnormal ones included. Many need a carry."""
        exponents = self.between(to.lowest_exponent, to.max_exponent, count)
        ranks = (self.codes(to, exponents) & to.rank_mask).astype(np.int64)
        return self._points(to, ranks, self.among([0, 2, 2], count))

    def _points(self, to: Format, ranks: Array, quarters: Array) -> Parts:
        binade = np.maximum(ranks >> to.mantissa_bits, int(to.has_zero))
        significands = ranks - ((binade - 1) << to.mantissa_bits)
        unit = binade - to.bias - to.mantissa_bits
        return shift.normalised(self.flips(len(ranks)), 4 * significands + quarters, unit - 2)


def specials(draws: Draws, sources: Sequence[Format]) -> Groups:
    """The special codes with one another in every way, and in each place beside operands of any binade."""
    listed = [np.array(_special_codes(source), np.uint64) for source in sources]
    yield Group("special", every_choice(listed))
    count = draws.count(6000)
    for place, codes in enumerate(listed):
        operands = [draws.anywhere(source, count) for source in sources]
        operands[place] = draws.among(codes, count)
        yield Group("special", operands)
