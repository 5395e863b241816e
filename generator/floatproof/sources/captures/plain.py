"""The common case of a table: nothing but hex codes, and short words to skip. It is read in bulk."""

import re
import string

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.sources.captures.lines import MAX_LINE, Passage
from floatproof.sources.captures.splitting import BLANKS

_DIGITS = string.hexdigits.encode()
_AS_ZEROS = bytes.maketrans(_DIGITS, b"0" * len(_DIGITS))
_NO_DIGIT, _GAP = 16, 17
_MEANINGS = bytes(
    int(chr(byte), 16) if byte in _DIGITS else _GAP if byte in b" \t\n,;" else _NO_DIGIT
    for byte in range(256)
)


class PlainRows:
    def __init__(self, roles: list[str], separator: str) -> None:
        # Longer flags may be binary, so they go the slow way.
        special = {"skip": r"[\w.:+-]{1,99}", "flags": r"(?:0[xX])?([0-9a-fA-F]{1,2})"}
        cells = [special.get(role, r"(?:0[xX])?([0-9a-fA-F]{1,16})") for role in roles]
        between = r"[ \t]+" if separator == BLANKS else f" *{separator} *"
        self._roles, self._row = roles, re.compile(" *" + between.join(cells) + r" *\n?")

    def codes_in(self, line: str) -> list[int] | None:
        match = self._row.fullmatch(line)
        return match and [int(word, 16) for word in match.groups()]

    def table_of(self, passage: Passage) -> Array | None:
        """For each line, its number and its codes. None unless every line is such a row."""
        if not (passage.text.isascii() and passage.text.endswith("\n")):
            return None
        data = passage.text.encode().lower()
        if not self._has_only_rows(data):
            return None
        meanings = np.frombuffer((b"\n" + data).translate(_MEANINGS), np.uint8)
        is_gap = meanings == _GAP
        ends = np.flatnonzero(is_gap[1:] & ~is_gap[:-1]).reshape(-1, len(self._roles))
        codes = [_numbers(meanings, ends[:, at]) for at, role in enumerate(self._roles) if role != "skip"]
        return np.stack(
            [np.arange(passage.first, passage.first + len(ends), dtype=np.uint64), *codes], axis=1
        )

    def _has_only_rows(self, data: bytes) -> bool:
        """With every digit as 0, the lines have few shapes. Which digit it is matters only before an x."""
        if b"x" in data and data.count(b"x") != data.count(b"0x"):
            return False
        blank = data.translate(_AS_ZEROS)
        first = blank[: blank.index(b"\n") + 1]
        are_alike = blank == first * (len(blank) // len(first))
        shapes = set((first if are_alike else blank)[:-1].split(b"\n"))
        return all(len(shape) + 1 < MAX_LINE and self._row.fullmatch(shape.decode()) for shape in shapes)


def _numbers(meanings: Array, last_digits: Array) -> Array:
    numbers, goes_on = np.zeros(len(last_digits), np.uint64), np.ones(len(last_digits), bool)
    for place in range(16):
        digits = meanings.take(last_digits - place, mode="clip")
        goes_on &= digits < _NO_DIGIT
        if not goes_on.any():
            break
        digits[~goes_on] = 0
        numbers |= digits.astype(np.uint64) << (4 * place)
    return numbers
