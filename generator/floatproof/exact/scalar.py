"""The public scalar functions, which check their arguments and call the engine."""

import math
from dataclasses import dataclass, field
from fractions import Fraction

from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode, get_mode, whole_number
from floatproof.exact.number import Number, Value, to_number
from floatproof.exact.rounding import convert, number_of
from floatproof.exact.text import exact_text


@dataclass(frozen=True)
class Decoded:
    """A code taken apart. `float()` gives its value, and `str()` its exact decimal."""

    format: Format = field(repr=False)
    code: int
    sign: int
    exponent: int
    """The stored exponent field, with its bias."""
    mantissa: int
    kind: str
    """The class: zero, subnormal, normal, infinity or nan."""
    value: Fraction | None
    """The exact value, or None for an infinity or a NaN."""

    def __float__(self) -> float:
        if self.value is None:
            return math.copysign(math.nan if self.kind == "nan" else math.inf, -self.sign)
        return math.copysign(float(self.value), -self.sign)

    def __str__(self) -> str:
        return exact_text(number_of(self.code, self.format))


def decode(code: int, format: str | Format) -> Decoded:
    """The fields, the class and the exact value of a code."""
    format = builtin(format)
    code = checked_code(code, format)
    number = number_of(code, format)
    exponent, mantissa = divmod(code & format.rank_mask, 1 << format.mantissa_bits)
    kind = class_of(code, format)
    return Decoded(format, code, int(number.negative), exponent, mantissa, kind, number.value)


def class_of(code: int, format: Format) -> str:
    """A code's class: zero, subnormal, normal, infinity or nan."""
    rank = code & format.rank_mask
    if format.is_nan(code):
        return "nan"
    if rank > format.max_rank:
        return "infinity"
    # In two's complement, the sign bit alone is the lowest value.
    if format.has_zero and (code if format.twos_complement else rank) == 0:
        return "zero"
    return "subnormal" if rank < format.min_normal_rank and format.exponent_bits else "normal"


def encode(
    value: Value,
    format: str | Format,
    rounding: str = "nearest_even",
    overflow: str | None = None,
    *,
    random: int | None = None,
    random_bits: int | None = None,
    unspecified: int | None = None,
) -> int:
    """Round a value once, and return its code.

    A stochastic rounding takes `random`, an integer of `random_bits` bits. `unspecified` is the code for an
    input that has no specified result, such as NaN in a format without one.
    """
    format = builtin(format)
    mode = get_mode(format, rounding, overflow, random_bits)
    return code_for(to_number(value), format, mode, checked_random(random, mode), unspecified)


def code_for(
    number: Number, format: Format, mode: Mode, random: int = 0, unspecified: int | None = None
) -> int:
    fallback = format.nan_code() if unspecified is None else checked_code(unspecified, format)
    code = convert(number, format, mode, random)
    if code is not None:
        return code
    if fallback is None:
        raise no_code_error(format, unspecified_input(number, format))
    return fallback


def unspecified_input(number: Number, format: Format) -> str:
    if isinstance(format, Integer) and not number.is_nan:
        return "a number beyond its range"
    return "NaN" if number.is_nan else "a negative number" if number.numerator else "zero"


def no_code_error(format: Format, what: str) -> InputError:
    return InputError(
        f"{format.name} has no code for {what}, and no specification chooses one. "
        "Choose it with unspecified=CODE, or with --unspecified CODE on the command line."
    )


def checked_code(code: int, format: Format) -> int:
    code = whole_number(code, "a code")
    if not 0 <= code < (1 << format.bits):
        shown = f"{code:#x}" if abs(code) < (1 << 128) else "that number"
        raise InputError(
            f"{shown} is out of range for {format.name}, whose last code is {(1 << format.bits) - 1:#x}"
        )
    return code


def checked_random(random: int | None, mode: Mode) -> int:
    if (random is None) == bool(mode.random_bits):
        raise InputError("a stochastic rounding needs `random`, and no other rounding takes it")
    if random is None:
        return 0
    random = whole_number(random, "random")
    if not 0 <= random < (1 << mode.random_bits):
        raise InputError(f"random must be from 0 to {(1 << mode.random_bits) - 1}")
    return random
