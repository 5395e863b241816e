"""Integer shift-and-round, for any pair of formats.

It uses no floating-point operation that a flush-to-zero or rounding flag could change, so it stays right
where a library under test has set one. What an overflow or a special value gives comes from the engine.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.exact.flags import NONE_QUIET, Flags, Quiet, flags_of
from floatproof.exact.mode import STOCHASTIC_CUTS, Leeway, Mode, Policy, Rounding
from floatproof.exact.number import Number, scaled
from floatproof.exact.rounding import convert, last_rank

LEADING_BIT = 61
ZERO_EXPONENT = -(1 << 20)
HALF = np.uint64(1 << 63)


class Parts(NamedTuple):
    """Values in parts. A finite one is a normalised significand times 2**(exponent - LEADING_BIT)."""

    negative: Array
    exponent: Array
    significand: Array
    infinite: Array
    nan: Array

    @property
    def finite(self) -> Array:
        return ~(self.infinite | self.nan)

    @property
    def zero(self) -> Array:
        return np.asarray((self.significand == 0) & ~self.nan)


class Split(NamedTuple):
    """The rank at or below each magnitude, and the way to the next as a 64-bit binary fraction."""

    rank: Array
    fraction: Array


def _odd(split: Split) -> Array:
    return (split.rank & 1).view(np.uint64)


RoundsUp = Callable[[Split, Array], Any]
ROUNDS_UP: dict[str, RoundsUp] = {
    Rounding.NEAREST_EVEN: lambda split, negative: (split.fraction | _odd(split)) > HALF,
    Rounding.NEAREST_AWAY: lambda split, negative: split.fraction >= HALF,
    Rounding.TOWARD_ZERO: lambda split, negative: False,
    Rounding.TOWARD_POSITIVE: lambda split, negative: (split.fraction != 0) & ~negative,
    Rounding.TOWARD_NEGATIVE: lambda split, negative: (split.fraction != 0) & negative,
    Rounding.TO_ODD: lambda split, negative: (split.fraction != 0) & (_odd(split) == 0),
}


def _leading_bits(magnitudes: Array) -> Array:
    """The place of each number's top bit. The next bit is cleared, so that no rounding carries into it."""
    sparse = magnitudes & ~(magnitudes >> 1)
    places = sparse.astype(np.float64).view(np.int64)
    places >>= 52
    places -= 1023
    return np.asarray(places)


def normalised(negative: Array, magnitudes: Array, unit: Array | int) -> Parts:
    """The finite values magnitudes * 2**unit, where no magnitude has more bits than a significand."""
    exponent = _leading_bits(magnitudes)
    significand = magnitudes << (LEADING_BIT - exponent)
    exponent += unit
    np.copyto(exponent, ZERO_EXPONENT, where=magnitudes == 0)
    never = np.zeros(magnitudes.shape, bool)
    return Parts(negative, exponent, significand, never, never)


def sticky_shift(bits: Array, distance: Array) -> Array:
    """Shift right, and set the lowest bit if any that drops out was set: 0b1001 by 2 gives 0b11."""
    kept = bits >> distance
    kept |= (kept << distance) != bits
    return np.asarray(kept)


def _parts_of_integers(codes: Array, format: Integer) -> Parts:
    negative = (codes & format.sign_mask) != 0
    magnitudes = np.where(negative, -codes & ((1 << format.bits) - 1), codes).astype(np.uint64)
    excess = np.maximum(_leading_bits(magnitudes) - LEADING_BIT, 0)
    return normalised(negative, sticky_shift(magnitudes, excess.view(np.uint64)).view(np.int64), excess)


def parts_of(codes: Array, format: Format) -> Parts:
    if isinstance(format, Integer):
        return _parts_of_integers(codes, format)
    mantissa_bits = format.mantissa_bits
    negative = codes >= format.sign_mask if format.sign_bits else np.zeros(codes.shape, bool)
    rank = (codes & format.rank_mask).astype(np.int64)
    infinite = rank == format.max_rank + 1 if format.has_inf else np.zeros(codes.shape, bool)
    if format.twos_complement:
        rank = np.where(negative, format.sign_mask - rank, rank)
    exponent = rank >> mantissa_bits
    subnormal = exponent == 0
    exponent -= format.bias
    significand = rank & ((1 << mantissa_bits) - 1)
    significand |= 1 << mantissa_bits
    significand <<= LEADING_BIT - mantissa_bits
    if format.has_zero and subnormal.any():
        low = rank[subnormal]
        length = np.frexp(low.astype(np.float64))[1].astype(np.int64)
        significand[subnormal] = low << (LEADING_BIT + 1 - length)
        exponent[subnormal] = np.where(low, format.min_exponent - mantissa_bits - 1 + length, ZERO_EXPONENT)
    return Parts(negative, exponent, significand, infinite, format.is_nan(codes))


def split_off(significand: Array, dropped: Array) -> Split:
    """Split significands so that the `dropped` low bits become the fraction."""
    return Split(significand >> dropped, (significand << (64 - dropped)).view(np.uint64))


def split_at(parts: Parts, format: Format, subnormals: bool = True, whole_fraction: bool = False) -> Split:
    """Split at a format's last bit. Far below its range, an exact fraction needs `whole_fraction`."""
    significand = parts.significand
    if isinstance(format, Integer):
        # Past the significand's width, the rank lacks the zeros at its end.
        return split_off(significand, np.clip(LEADING_BIT - parts.exponent, 0, 63))
    binade = parts.exponent - format.min_exponent
    lowest = 0 if subnormals and format.has_zero else -2
    held = np.clip(binade, lowest, max(format.max_exponent - format.min_exponent, 0) + 1)
    dropped = np.subtract(held, binade, out=binade)
    dropped += LEADING_BIT - format.mantissa_bits
    if whole_fraction:
        significand = sticky_shift(significand, np.clip(dropped - 63, 0, 62))
    np.clip(dropped, LEADING_BIT - format.mantissa_bits, 63, out=dropped)
    if not format.has_zero:
        held -= 1
    held <<= format.mantissa_bits
    held += significand >> dropped
    if format.bits == 64:
        # Past max, there must still be room to round up.
        np.minimum(held, format.max_rank + 1, out=held)
    np.subtract(64, dropped, out=dropped)
    return Split(held, np.left_shift(significand, dropped, out=dropped).view(np.uint64))


def rounded_ranks(split: Split, negative: Array, mode: Mode, random: Array | None = None) -> Array:
    if random is None:
        return np.asarray(split.rank + ROUNDS_UP[mode.rounding](split, negative))
    cut = Split(
        (split.fraction >> (64 - mode.random_bits)).view(np.int64), split.fraction << mode.random_bits
    )
    total = cut.rank + ROUNDS_UP[STOCHASTIC_CUTS[mode.rounding]](cut, negative) + random.astype(np.int64)
    return np.asarray(split.rank + (total >> mode.random_bits))


def round_parts(parts: Parts, format: Format, mode: Mode, random: Array | None = None) -> Array:
    """The codes of the rounded values. Where `unspecified` holds, they mean nothing."""
    split = split_at(parts, format, whole_fraction=random is not None)
    return codes_of(parts, split, rounded_ranks(split, parts.negative, mode, random), format, mode)


def codes_of(parts: Parts, split: Split, rank: Array, format: Format, mode: Mode) -> Array:
    if isinstance(format, Integer):
        return _integer_codes(parts, rank, format, mode.overflow)
    negative = parts.negative
    past = overflows(parts, rank, format, mode)
    codes = (rank if format.has_zero else np.maximum(rank, 0)).astype(unsigned(format.bits))
    if format.twos_complement:
        codes = np.where(negative, -codes & ((1 << format.bits) - 1), codes)
    elif format.sign_bits:
        signed = negative if format.has_negative_zero else negative & (codes != 0)
        # A product, as it is several times faster than np.where.
        codes |= signed * codes.dtype.type(format.sign_mask)
    for where, by_sign in zip((past, parts.infinite, parts.nan), special_codes(format, mode), strict=True):
        if where.any():
            np.copyto(codes, by_sign.take(negative), where=where)
    if mode.leeway and not format.has_zero:
        codes[_may_be_nan(split, rank, format, mode.leeway) & parts.finite] = format.nan_code()
    return codes


def _integer_codes(parts: Parts, rank: Array, format: Integer, policy: Policy) -> Array:
    magnitudes = _low_64_bits(parts, rank)
    codes = np.where(parts.negative, -magnitudes, magnitudes) & ((1 << format.bits) - 1)
    if policy != Policy.WRAP:
        beyond = _beyond_integers(parts, rank, format)
        is_low = parts.negative[beyond] if policy == Policy.SATURATE else format.twos_complement
        codes[beyond] = np.where(is_low, np.uint64(format.sign_mask), np.uint64(format.max_rank))
    return np.asarray(codes, unsigned(format.bits))


def _low_64_bits(parts: Parts, rank: Array) -> Array:
    return np.asarray(rank << np.maximum(parts.exponent - LEADING_BIT, 0)).view(np.uint64)


def _beyond_integers(parts: Parts, rank: Array, format: Integer) -> Array:
    limit = np.where(parts.negative, np.uint64(-format.least), np.uint64(format.max_rank))
    return np.asarray(~parts.finite | (parts.exponent >= 64) | (_low_64_bits(parts, rank) > limit))


def overflows(parts: Parts, rank: Array, format: Format, mode: Mode) -> Array:
    if isinstance(format, Integer):
        return _beyond_integers(parts, rank, format)
    further = last_rank(format, True, mode) > format.max_rank
    last = (format.max_rank + parts.negative.astype(np.int64)) if further else format.max_rank
    return np.asarray(rank > last)


@lru_cache(maxsize=1024)
def special_codes(format: Format, mode: Mode) -> list[Array]:
    """The results of a finite overflow, an infinity and a NaN, each for both signs."""
    huge = scaled(False, *format.significand_and_exponent(format.max_rank + 2))
    return [
        np.array(
            [convert(number._replace(negative=sign), format, mode) or 0 for sign in (False, True)],
            unsigned(format.bits),
        )
        for number in (huge, Number(False, 1, 0), Number(False, 0, 0))
    ]


def _may_be_nan(split: Split, rank: Array, format: Format, leeway: Leeway) -> Array:
    zones = {
        Leeway.NAN_IF_UNDER: split.rank < 0,
        Leeway.NAN_IF_ROUNDED_UNDER: rank < 0,
        Leeway.NAN_IF_OVER: split.rank + (split.fraction != 0) > format.max_rank,
        Leeway.NAN_IF_ROUNDED_OVER: rank > format.max_rank,
    }
    return np.asarray(np.any([zone & (choice in leeway) for choice, zone in zones.items()], axis=0))


def unspecified(parts: Parts, format: Format, mode: Mode) -> Array:
    where = np.zeros(parts.nan.shape, bool)
    if isinstance(format, Integer):
        if mode.overflow == Policy.UNSPECIFIED:
            return overflows(
                parts, rounded_ranks(split_at(parts, format), parts.negative, mode), format, mode
            )
        if mode.overflow == Policy.WRAP:
            return ~parts.finite
        return parts.nan if mode.overflow == Policy.SATURATE else where
    if not format.has_nan:
        where |= parts.nan
    if not format.sign_bits:
        where |= parts.negative & ~parts.nan & ~parts.zero
    if not format.has_zero:
        where |= (parts.zero & parts.negative) if Leeway.ZERO_IS_UNDER in mode.leeway else parts.zero
    return where


def recode(codes: Array, source: Format, to: Format, mode: Mode, random: Array | None = None) -> Array:
    return round_parts(parts_of(codes, source), to, mode, random)


def flags_for(
    parts: Parts, to: Format, mode: Mode, tininess: str = "after", quiet: Quiet = NONE_QUIET
) -> Array:
    """The exception flags of rounding, for which every NaN is quiet."""
    split = split_at(parts, to)
    inexact = (split.fraction != 0) | (split.rank < 0)
    past = overflows(parts, rounded_ranks(split, parts.negative, mode), to, mode)
    if isinstance(to, Integer):
        return _first_of((past, Flags.INVALID), (inexact & (Quiet.INEXACT not in quiet), Flags.INEXACT))
    unbounded = split_at(parts, to, subnormals=False)
    judged = rounded_ranks(unbounded, parts.negative, mode) if tininess == "after" else unbounded.rank
    tiny = (judged < to.min_normal_rank) & (to.exponent_bits > 0)
    return _first_of(
        (unspecified(parts, to, mode), Flags.INVALID),
        (parts.nan, Flags(0)),
        (parts.infinite, flags_of(Number(False, 1, 0), to, mode, quiet=quiet)),
        (past, Flags.OVERFLOW | Flags.INEXACT),
        (inexact & tiny, Flags.UNDERFLOW | Flags.INEXACT),
        (inexact, Flags.INEXACT),
    )


def _first_of(*cases: tuple[Array, Flags]) -> Array:
    return np.select([where for where, _ in cases], [np.uint8(flags) for _, flags in cases], np.uint8(0))
