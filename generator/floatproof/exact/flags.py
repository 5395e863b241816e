"""IEEE 754's exception flags, with the bit values that Berkeley TestFloat prints."""

from enum import IntFlag

from floatproof.catalog.errors import choose
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode, Policy
from floatproof.exact.number import Number
from floatproof.exact.rounding import is_unspecified, last_rank, locate, rounds_up


class Flags(IntFlag):
    INEXACT = 0x01
    UNDERFLOW = 0x02
    OVERFLOW = 0x04
    INVALID = 0x10

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(str(flag.name).lower() for flag in self)


class Quiet(IntFlag):
    """The inputs that raise no flag in the FP8 instructions of RISC-V and Arm. Elsewhere they are invalid."""

    INFINITY = 1
    """One that does not stay infinite."""
    SIGNALLING_NAN = 2


NONE_QUIET = Quiet(0)


def quiet_choices(source: Format, to: Format) -> list[Quiet]:
    """Those that a converter may keep to: no specification fixes the flags of formats of up to 8 bits."""
    infinities = [NONE_QUIET, Quiet.INFINITY] if to.bits <= 8 else [NONE_QUIET]
    nans = [NONE_QUIET, Quiet.SIGNALLING_NAN] if source.bits <= 8 and source.quiet_mask else [NONE_QUIET]
    return [infinity | nan for infinity in infinities for nan in nans]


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
    if is_unspecified(number, format):
        return Flags.INVALID
    if number.is_nan:
        return Flags.INVALID if number.signalling and Quiet.SIGNALLING_NAN not in quiet else Flags(0)
    if not number.denominator:
        survives = format.has_inf and mode.overflow != Policy.SATURATE
        return Flags(0) if survives or Quiet.INFINITY in quiet else Flags.INVALID

    below, remainder, step = locate(number, format)
    rank = below + rounds_up(mode, number.negative, below, remainder, step, random)
    if rank > last_rank(format, number.negative, mode):
        return Flags.OVERFLOW | Flags.INEXACT
    if not remainder and below >= 0:
        return Flags(0)
    # Tininess is judged at full precision, as if the exponent had no lower limit.
    rank, remainder, step = locate(number, format, subnormals=False)
    if tininess == "after":
        rank += rounds_up(mode, number.negative, rank, remainder, step, random)
    tiny = rank < format.min_normal_rank and format.exponent_bits > 0
    return Flags.INEXACT | Flags.UNDERFLOW if tiny else Flags.INEXACT
