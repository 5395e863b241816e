"""Codes compared, hashed and put in words, for any operation."""

from collections.abc import Iterable, Sequence, Set
from itertools import groupby

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.magnitudes import values_of
from floatproof.catalog.format import Format
from floatproof.exact.rounding import number_of
from floatproof.exact.text import power_text, short_text

NOT_A_NUMBER = 0xFFFF
"""Stands for a NaN that a target gave as a float, where the element's format has no code for one."""

_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_MAX_CODES = 4
_MAX_RANGES = 8
_VARIOUS, _INVALID = "various codes", "invalid codes"


def is_code(outputs: Array, format: Format) -> Array:
    return outputs <= (1 << format.bits) - 1


def low_bit_values(outputs: Array, format: Format) -> Array:
    """The values of some outputs, without any bits that are too high for a code."""
    return values_of(outputs & ((1 << format.bits) - 1), format)


def is_right_nan(outputs: Array, to: Format, nan_codes: tuple[int, ...] = ()) -> Array:
    return np.isin(outputs, nan_codes) if nan_codes else to.is_nan(outputs) & is_code(outputs, to)


def agrees(outputs: Array, expected: Array, to: Format, nan_codes: tuple[int, ...] = ()) -> Array:
    is_nan = to.is_nan(expected)
    return np.asarray((is_nan & is_right_nan(outputs, to, nan_codes)) | (~is_nan & (outputs == expected)))


def fingerprint(keys: Array, outputs: Array, to: Format) -> int:
    """A hash of some wrong results. It is a sum, so their order does not matter. All NaNs count as one."""
    results = outputs.astype(np.uint64)
    results[is_right_nan(outputs, to)] = 2**64 - 1
    results ^= mix(keys.astype(np.uint64, copy=False))
    return int(mix(results).sum(dtype=np.uint64))


def fingerprint_text(total: int) -> str:
    return f"{total % 2**64:016x}"


def mix(seeds: Array) -> Array:
    """Well-mixed 64-bit numbers that are the same with every version of NumPy."""
    mixed = seeds + np.uint64(1)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> 30
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> 31
    return np.asarray(mixed)


def seed_of(*numbers: int) -> Array:
    seed = np.zeros(1, np.uint64)
    for number in numbers:
        seed = mix(seed + np.uint64(number))
    return seed


def from_hex(words: Iterable[str], bits: int) -> Array:
    return np.array([int(word, 16) for word in words], unsigned(bits))


def hex_code(code: int | bytes, bits: int) -> str:
    """A code in hex, with a digit for every four bits. Text stands for itself."""
    return code.decode() if isinstance(code, bytes) else f"{code:0{(bits + 3) // 4}x}"


def hex_words(codes: Array, bits: int) -> str:
    return " ".join(hex_code(code, bits) for code in codes.ravel().tolist())


def hex_lines(columns: Sequence[Array], widths: Sequence[int]) -> bytes:
    """Some columns of codes as lines of hex. `widths` has the bits of each column's codes."""
    fields = []
    for codes, bits in zip(columns, widths, strict=True):
        digits = (bits + 3) // 4
        text = np.full((*codes.shape, digits + 1), ord(" "), np.uint8)
        for place in range(digits):
            text[..., place] = _DIGITS[(codes >> (4 * (digits - 1 - place))) & 15]
        fields.append(text.reshape(len(codes), -1))
    lines = np.hstack(fields)
    lines[:, -1] = ord("\n")
    return lines.tobytes()


def value_text(code: int, format: Format) -> str:
    """A code's value, with enough digits to tell the code from its neighbours."""
    if int(code) >> format.bits:
        return "nan" if code == NOT_A_NUMBER and not format.has_nan else "not a code"
    number = number_of(int(code), format)
    text = short_text(number, max(12, int(format.decimal_digits) + 2))
    if text.startswith("~") and (power := power_text(number.magnitude)):
        return f"-{power}" if number.negative else power
    return text


def code_and_value(code: int, format: Format) -> str:
    return f"{format.hex(code)} ({value_text(code, format)})"


def outcomes_of(codes: Array, format: Format) -> set[str]:
    """The distinct codes in words, if they are few."""
    distinct = np.unique(codes)
    if len(distinct) > _MAX_CODES:
        return {_VARIOUS}
    return {_INVALID if code >> format.bits else code_and_value(code, format) for code in distinct.tolist()}


def either(outcomes: Set[str]) -> str:
    if len(outcomes) > _MAX_CODES or _VARIOUS in outcomes:
        return _VARIOUS
    return _INVALID if _INVALID in outcomes else " or ".join(sorted(outcomes))


def percent_text(share: float) -> str:
    """A share as a percentage, with two significant digits and no exponent: 0.000024%."""
    return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"


def ranges_text(numbers: Sequence[int]) -> str:
    """Sorted numbers, with each run shortened: "3, 64 to 66"."""
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    texts = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(texts[:_MAX_RANGES]) + (" and others" if len(texts) > _MAX_RANGES else "")
