"""IEEE 754's exception flags, with the bit values that Berkeley TestFloat prints."""

from collections.abc import Sequence
from enum import IntFlag

from floatproof.catalog.errors import choose
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode, Policy
from floatproof.exact.number import Number
from floatproof.exact.rounding import fits_integer, is_unspecified, last_rank, locate, rounds_up


class Flags(IntFlag):
    INEXACT = 0x01
    UNDERFLOW = 0x02
    OVERFLOW = 0x04
    DIVIDE_BY_ZERO = 0x08
    INVALID = 0x10

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(str(flag.name).lower() for flag in self)


NO_FLAGS = Flags(0)
OVERFLOWED = Flags.OVERFLOW | Flags.INEXACT
UNDERFLOWED = Flags.UNDERFLOW | Flags.INEXACT


class Quiet(IntFlag):
    """The cases that raise a flag in some right implementations, and none in others."""

    INFINITY = 1
    """An infinity that does not stay infinite, which is quiet in RISC-V's and Arm's FP8 instructions."""
    SIGNALLING_NAN = 2
    """A signalling NaN, which those instructions take quietly too."""
    INEXACT = 4
    """An inexact rounding to an integer, which IEEE 754 has both with the flag and without it."""
    PRODUCT_BESIDE_NAN = 8
    """0 × infinity + NaN, of which IEEE 754 leaves open whether it is invalid."""


NONE_QUIET = Quiet(0)


def quiet_choices(source: Format, to: Format, further: Quiet = NONE_QUIET) -> list[Quiet]:
    """The sets of quiet cases that a target may keep to. No specification fixes the flags up to 8 bits."""
    is_narrow_float = to.bits <= 8 and not isinstance(to, Integer)
    infinities = [NONE_QUIET, Quiet.INFINITY] if is_narrow_float else [NONE_QUIET]
    nans = [NONE_QUIET, Quiet.SIGNALLING_NAN] if source.bits <= 8 and source.quiet_mask else [NONE_QUIET]
    others = dict.fromkeys([NONE_QUIET, further])
    return [infinity | nan | other for other in others for infinity in infinities for nan in nans]


def quiet_as_fp8(source: Format, to: Format) -> Quiet:
    quiet = Quiet.INFINITY if _is_fp8(to) else NONE_QUIET
    return (quiet | Quiet.SIGNALLING_NAN) if _is_fp8(source) and source.quiet_mask else quiet


def _is_fp8(format: Format) -> bool:
    return format.bits == 8 and all((format.sign_bits, format.exponent_bits, format.mantissa_bits))


def tininess_named(name: str | None) -> str:
    return "after" if name is None else choose("tininess", name, ("after", "before"))


def flags_of(
    number: Number,
    format: Format,
    mode: Mode,
    tininess: str = "after",
    random: int = 0,
    quiet: Quiet = NONE_QUIET,
) -> Flags:
    """The flags that rounding a number raises."""
    if isinstance(format, Integer):
        if not fits_integer(number, format, mode.rounding):
            return Flags.INVALID
        is_whole = number.numerator % number.denominator == 0
        return NO_FLAGS if is_whole or Quiet.INEXACT in quiet else Flags.INEXACT
    if is_unspecified(number, format):
        return Flags.INVALID
    if number.is_nan:
        return Flags.INVALID if number.signalling and Quiet.SIGNALLING_NAN not in quiet else NO_FLAGS
    if not number.denominator:
        survives = format.has_inf and mode.overflow != Policy.SATURATE
        return NO_FLAGS if survives or Quiet.INFINITY in quiet else Flags.INVALID

    below, remainder, step = locate(number, format)
    rank = below + rounds_up(mode, number.negative, below, remainder, step, random)
    if rank > last_rank(format, number.negative, mode):
        return OVERFLOWED
    if not remainder and below >= 0:
        return NO_FLAGS
    if below >= format.min_normal_rank:
        return Flags.INEXACT
    # Tininess is judged at full precision, as if the exponent had no lower limit.
    rank, remainder, step = locate(number, format, subnormals=False)
    if tininess == "after":
        rank += rounds_up(mode, number.negative, rank, remainder, step, random)
    tiny = rank < format.min_normal_rank and format.exponent_bits > 0
    return UNDERFLOWED if tiny else Flags.INEXACT


def flags_of_operation(operands: Sequence[Number], exact: Number, raised: Flags, quiet: Quiet) -> Flags:
    """All the flags of an operation, given its own and those of rounding its result in `raised`."""
    if exact.is_nan and not any(operand.is_nan for operand in operands):
        return Flags.INVALID
    if any(operand.signalling for operand in operands) and Quiet.SIGNALLING_NAN not in quiet:
        return raised | Flags.INVALID
    # The infinity is the exact result, so it raises nothing more in a format that lacks one.
    return Flags.DIVIDE_BY_ZERO if Flags.DIVIDE_BY_ZERO in raised else raised
