"""The conversion itself: find the two ranks around a number, choose one, then apply the overflow policy."""

from collections.abc import Callable

from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format, floor_log2
from floatproof.exact.mode import STOCHASTIC_CUTS, Leeway, Mode, Policy, Rounding
from floatproof.exact.number import Number, scaled

_ROUNDS_UP: dict[Rounding, Callable[[bool, int, int, int], bool]] = {
    Rounding.NEAREST_EVEN: lambda negative, rank, remainder, step: 2 * remainder + rank % 2 > step,
    Rounding.NEAREST_AWAY: lambda negative, rank, remainder, step: 2 * remainder >= step,
    Rounding.TOWARD_ZERO: lambda negative, rank, remainder, step: False,
    Rounding.TOWARD_POSITIVE: lambda negative, rank, remainder, step: not negative,
    Rounding.TOWARD_NEGATIVE: lambda negative, rank, remainder, step: negative,
    Rounding.TO_ODD: lambda negative, rank, remainder, step: rank % 2 == 0,
}
_INWARD = {
    False: (Rounding.TOWARD_ZERO, Rounding.TO_ODD, Rounding.TOWARD_NEGATIVE),
    True: (Rounding.TOWARD_ZERO, Rounding.TO_ODD, Rounding.TOWARD_POSITIVE),
}
"""The roundings that never take a number past max, by whether it is negative."""


def number_of(code: int, format: Format) -> Number:
    """The exact number that a code stands for."""
    negative, rank = bool(code & format.sign_mask), code & format.rank_mask
    if format.is_nan(code):
        return Number(negative, 0, 0, signalling=(code & format.quiet_mask) != format.quiet_mask)
    if rank > format.max_rank:
        return Number(negative, 1, 0)
    if negative and format.twos_complement:
        rank = format.sign_mask - rank
    return scaled(negative, *format.significand_and_exponent(rank))


def locate(number: Number, format: Format, subnormals: bool = True) -> tuple[int, int, int]:
    """The rank at or below a finite magnitude, and the way from there to the next, as remainder and step.

    In E2M1, 2.5 lies half of the way from rank 4, which is 2, to rank 5, which is 3: that gives (4, 1, 2).
    Without subnormals, the binades go on below the first, and the rank may be negative.
    """
    numerator, denominator = number.numerator, number.denominator
    if not numerator:
        return 0, 0, 1
    binade = floor_log2(numerator, denominator) - format.min_exponent
    if binade < 0 and subnormals and format.has_zero:
        binade = 0
    step_exponent = format.min_exponent + binade - format.mantissa_bits
    if step_exponent >= 0:
        denominator <<= step_exponent
    else:
        numerator <<= -step_exponent
    steps, remainder = divmod(numerator, denominator)
    # With a zero, the subnormals take the first ranks, and so make up for the hidden bit in `steps`.
    binades_before = binade if format.has_zero else binade - 1
    return steps + (binades_before << format.mantissa_bits), remainder, denominator


def rounds_up(mode: Mode, negative: bool, rank: int, remainder: int, step: int, random: int = 0) -> bool:
    """Whether a magnitude remainder/step of the way past `rank` goes to the next rank."""
    if not remainder:
        return False
    if not mode.random_bits:
        return _ROUNDS_UP[mode.rounding](negative, rank, remainder, step)
    fraction, rest = divmod(remainder << mode.random_bits, step)
    fraction += rounds_up(Mode(STOCHASTIC_CUTS[mode.rounding], mode.overflow), False, fraction, rest, step)
    return fraction + random >= (1 << mode.random_bits)


def whole_magnitude(number: Number, rounding: Rounding) -> int:
    """The magnitude of a finite number, once it is rounded to an integer."""
    below, remainder = divmod(number.numerator, number.denominator)
    return below + bool(
        remainder and _ROUNDS_UP[rounding](number.negative, below, remainder, number.denominator)
    )


def fits_integer(number: Number, format: Integer, rounding: Rounding) -> bool:
    limit = -format.least if number.negative else format.max_rank
    return bool(number.denominator) and whole_magnitude(number, rounding) <= limit


def is_unspecified(number: Number, format: Format) -> bool:
    if not number.numerator:
        return not (format.has_zero if number.denominator else format.has_nan)
    return number.negative and not format.sign_bits


def last_rank(format: Format, negative: bool, mode: Mode) -> int:
    if negative and format.twos_complement and Leeway.SYMMETRIC not in mode.leeway:
        return format.max_rank + 1
    return format.max_rank


def convert(number: Number, format: Format, mode: Mode, random: int = 0) -> int | None:
    """The right code, or None where no specification gives one."""
    if isinstance(format, Integer):
        return _to_integer(number, format, mode)
    negative = number.negative
    if is_unspecified(number, format):
        if Leeway.ZERO_IS_UNDER in mode.leeway and not (negative or number.is_nan):
            return format.nan_code() if Leeway.NAN_IF_UNDER in mode.leeway else 0
        return None
    if not number.denominator:
        if not number.numerator:
            return format.nan_code(negative)
        return _out_of_range(format, negative, mode, saturates=mode.overflow == Policy.SATURATE)

    below, remainder, step = locate(number, format)
    rank = below + rounds_up(mode, negative, below, remainder, step, random)
    if mode.leeway and _may_be_nan(format, mode.leeway, below, below + bool(remainder), rank):
        return format.nan_code()
    if rank > last_rank(format, negative, mode):
        saturates = mode.rounding in _INWARD[negative] or mode.overflow != Policy.NONSATURATING
        return _out_of_range(format, negative, mode, saturates)
    return format.code_of(negative, max(rank, 0))


def _to_integer(number: Number, format: Integer, mode: Mode) -> int | None:
    modulus = 1 << format.bits
    if fits_integer(number, format, mode.rounding) or (mode.overflow == Policy.WRAP and number.denominator):
        magnitude = whole_magnitude(number, mode.rounding)
        return (-magnitude if number.negative else magnitude) % modulus
    if mode.overflow == Policy.INDEFINITE:
        return format.sign_mask or format.max_rank
    if mode.overflow == Policy.SATURATE and not number.is_nan:
        return (format.least if number.negative else format.max_rank) % modulus
    return None


def _out_of_range(format: Format, negative: bool, mode: Mode, saturates: bool) -> int | None:
    if format.has_inf and not saturates:
        return format.code_of(negative, format.max_rank + 1)
    if format.has_nan and not saturates:
        return format.nan_code(negative)
    return format.code_of(negative, last_rank(format, negative, mode))


def _may_be_nan(format: Format, leeway: Leeway, below: int, above: int, rounded: int) -> bool:
    return (
        (Leeway.NAN_IF_UNDER in leeway and below < 0)
        or (Leeway.NAN_IF_ROUNDED_UNDER in leeway and rounded < 0)
        or (Leeway.NAN_IF_OVER in leeway and above > format.max_rank)
        or (Leeway.NAN_IF_ROUNDED_OVER in leeway and rounded > format.max_rank)
    )
