"""What all captures in text share: their lines, and the codes in their cells."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError, quoted, warn
from floatproof.sources.captures.base import ROWS, Capture, Chunk
from floatproof.sources.captures.decimals import (
    PrintedColumn,
    can_be_judged,
    is_plainly_a_value,
    is_value,
    kindest_input,
    read_to_the_end,
)
from floatproof.sources.captures.headings import TYPE_NAME, listed
from floatproof.sources.captures.lines import MAX_LINE, Lines

_READ_AHEAD = 256
_TO_PRINT = "Print more digits, or the bits in hex."
_NOT_TEXT = re.compile(r"[\x00-\x06\x0e-\x19]")
_HEX = re.compile(r"(?:0x)?[0-9a-f]+(?:_[0-9a-f]+)*", re.IGNORECASE)
_VERILOG = re.compile(r"([0-9]{0,3})'s?([bodh]) ?([0-9a-f_]+)", re.IGNORECASE)
_BASES = {"b": 2, "o": 8, "d": 10, "h": 16}
_LIKE_A_VALUE = re.compile(r".*[0-9].*|[a-fxzu?_-]*", re.IGNORECASE)
_UNKNOWN_BITS = re.compile(r"(?:0x|.*'h)?[0-9a-f_]*[xzu?]{2}[0-9a-fxzu?_]*", re.IGNORECASE)

Row = tuple[int, ...]
"""A line's number, and then its codes."""


class TextCapture(Capture):
    width_hint = Capture.width_hint + (
        " Values need --values, and codes in decimal need --decimal. Binary needs a prefix: 8'b0011_1000."
    )

    @property
    def pattern_hint(self) -> str:
        groups = " ".join(rf"{role.removesuffix('put')}=(?P<{role}>\S+)" for role in self.formats)
        return f"For rows of another shape, give a --pattern, such as '{groups}'."

    def rows(self, lines: Lines) -> Iterator[Row | Array]:
        """An array has many rows."""
        raise NotImplementedError

    def read(self) -> Iterator[Chunk]:
        chunks = self._as_printed()
        first = list(islice(chunks, 1))
        # The first row has shown whether any column has values.
        yield from self._as_codes(chain(first, chunks)) if self.printed else chain(first, chunks)

    def _as_codes(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """The rows whose digits are enough for a verdict, with each value as its nearest code."""
        doubtful, short = LineNumbers(), set()
        for chunk in read_to_the_end(chunks):
            found = {role: column.candidates(chunk[role]) for role, column in self.printed.items()}
            for role, candidates in found.items():
                for row in np.flatnonzero(~candidates.exist)[:1]:
                    words = self.printed[role].no_such_value(chunk[role][row])
                    raise self.error(chunk["place"][row], f"{self.title(role)} {words}")
            codes = self.checked(chunk | {role: candidates.nearest for role, candidates in found.items()})
            is_judged = can_be_judged(self.task, codes, found)
            for number in chunk["place"][~is_judged].tolist():
                doubtful.add(number)
            short |= {
                role for role, candidates in found.items() if not candidates.are_unique[~is_judged].all()
            }
            codes |= kindest_input(self.task, codes, found)
            if is_judged.any():
                yield {role: column[is_judged] for role, column in codes.items()}
        self.notes.append(f"Read as values in decimal: {listed(map(self.title, self.printed))}.")
        if doubtful.count:
            why = [
                self.printed[role].too_few_digits(self.title(role)) for role in self.printed if role in short
            ]
            rows = f"{doubtful.count:,} row{'s' * (doubtful.count > 1)}"
            self.doubtful_rows = doubtful.count
            self.doubts = " ".join(
                [f"the digits are too few to tell in {rows} ({doubtful}).", *why, _TO_PRINT]
            )

    def _as_printed(self) -> Iterator[Chunk]:
        with opened(self.path) as file:
            for table in _in_chunks(_tables(self.rows(Lines(file)))):
                roles = ["place", *(role for role in self.roles if role != "skip")]
                yield dict(zip(roles, table.T, strict=True))
        for role in set(self.decimal) - set(self.roles):
            warn(f"--decimal {role} does nothing: the capture has no such column")

    def require_text(self, number: int, line: str) -> None:
        if why := not_text(number, line, MAX_LINE):
            raise self.error(number, why)

    def no_rows(self, why: str) -> InputError:
        return InputError(f"{self.path}: nothing was checked: {why}")

    def row(self, number: int, cells: Sequence[str], roles: Sequence[str]) -> Row:
        judged = [(role, cell) for role, cell in zip(roles, cells, strict=False) if role != "skip"]
        return number, *[self._code(number, role, cell) for role, cell in judged]

    def choose_values(self, first_row: Mapping[str, str]) -> None:
        """Without --values, the first row's cells, by role, say which columns have values."""
        found = self._plain_values(first_row)
        self.printed = self.printed or {role: PrintedColumn(self.formats[role]) for role in found}

    def _plain_values(self, cells: Mapping[str, str]) -> list[str]:
        """The roles whose cells are values, if no cell leaves a doubt. In `1.5,38`, the 38 does."""
        sides = {role: cells.get(role, "") for role in self.formats}
        values = [role for role, cell in sides.items() if is_plainly_a_value(cell)]
        others = (cell for role, cell in sides.items() if role not in (*values, *self.decimal))
        return values if all(map(_has_a_prefix, others)) else []

    def _code(self, number: int, role: str, cell: str) -> int:
        if column := self.printed.get(role):
            if (value := column.read(cell)) is None:
                raise self.error(number, f"{self.title(role)} {column.no_number(cell)}")
            return value
        if role == "flags" and role not in self.decimal and re.fullmatch("[01]{5}", cell):
            return int(cell, 2)
        code = code_in(cell, role in self.decimal)
        if code is None:
            base = "decimal" if role in self.decimal else "hex"
            hint = hint_for(cell) or self.pattern_hint
            raise self.error(
                number, f"{self.title(role)} {quoted(cell)} is not a bit pattern in {base}. {hint}"
            )
        if code >> 64:
            raise self.too_wide(number, role, code)
        return code

    def is_plainly_a_code(self, cell: str, role: str) -> bool:
        """Whether a cell cannot well be a word of a title: it has a code's width, or a prefix."""
        is_whole = len(cell.replace("_", "")) == len(self.formats[role].hex(0))
        return (
            code_in(cell) is not None and (_has_a_prefix(cell) or is_whole) and not TYPE_NAME.fullmatch(cell)
        )

    def looks_like_data(self, cells: Mapping[str, str]) -> bool:
        """A damaged row must not pass for a title, nor `a,b` or `f32,f8` for a row. `cells` go by role."""
        if self.is_plainly_a_code(cells.get(self.operands[0], ""), self.operands[0]):
            return True
        sides = {role: cells[role] for role in self.formats if role in cells}
        if len(sides) == len(self.formats) and all(map(is_value, sides.values())):
            return True
        values = self.printed or self._plain_values(cells)
        if values and (
            is_plainly_a_value(sides.get(self.operands[0], ""))
            or all(is_value(sides.get(role, "")) for role in values)
        ):
            return True
        if not all(_LIKE_A_VALUE.fullmatch(cell) for cell in sides.values()):
            return False
        return any(
            self.is_plainly_a_code(cell, role)
            or _UNKNOWN_BITS.fullmatch(cell)
            or (code_in(cell) is not None and not cell.isalpha() and not TYPE_NAME.fullmatch(cell))
            for role, cell in sides.items()
        )

    def note_lines(self, what: str, numbers: "LineNumbers") -> None:
        if numbers.count:
            self.notes.append(f"{what}: {numbers}.")


class LineNumbers:
    """Counts any number of lines, and keeps the first few."""

    def __init__(self) -> None:
        self.count = 0
        self._first: list[int] = []

    def add(self, number: int) -> None:
        self.count += 1
        if len(self._first) < 20:
            self._first.append(number)

    def __str__(self) -> str:
        more = self.count - len(self._first)
        return f"line {', '.join(map(str, self._first))}" + (f" and {more:,} more" if more else "")


def _has_a_prefix(cell: str) -> bool:
    return cell.lower().startswith("0x") or bool(_VERILOG.fullmatch(cell))


def _tables(rows: Iterator[Any]) -> Iterator[Array]:
    for kind, alike in groupby(rows, type):
        if kind is np.ndarray:
            yield from alike
            continue
        while found := list(islice(alike, _READ_AHEAD)):
            yield np.array(found, np.uint64)


def _in_chunks(tables: Iterator[Array]) -> Iterator[Array]:
    """All but the last have ROWS rows, however the file is written."""
    waiting: list[Array] = []
    for table in tables:
        waiting.append(table)
        while sum(map(len, waiting)) >= ROWS:
            whole = np.concatenate(waiting)
            yield whole[:ROWS]
            waiting = [whole[ROWS:]]
    if any(map(len, waiting)):
        yield np.concatenate(waiting)


def opened(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def not_text(number: int, line: str, limit: int) -> str:
    """Why a line cannot be of a capture, or nothing."""
    if len(line) < limit and not _NOT_TEXT.search(line):
        return ""
    if number == 1 and line.startswith("\ufffd\ufffd") and "\0" in line[2:4]:
        return "this is UTF-16 text. Save it as UTF-8."
    return (
        "this is not a text file of short lines. verify reads text with an input and an output in hex "
        "on each line, or a NumPy file whose name ends in .npz."
    )


def code_in(cell: str, decimal: bool = False) -> int | None:
    """The number in `3f80`, `0x3F80`, `'3f80'` or `16'h3f_80`, or None."""
    with suppress(ValueError):
        if literal := _VERILOG.fullmatch(cell):
            size, base, digits = literal.groups()
            code = int(digits.replace("_", ""), _BASES[base.lower()])
            if size:
                return None if code >> int(size) else code
            # 'b1 and 'd1 are also how one types the hex b1 and d1 into a spreadsheet.
            return None if base in "bdBD" else code
    cell = cell.strip("'")
    with suppress(ValueError):
        if _HEX.fullmatch(cell):
            return int(cell, 10 if decimal and "x" not in cell.lower() else 16)
    return None


def hint_for(cell: str) -> str:
    if re.search(r"[0-9][eE]\+", cell):
        return "A spreadsheet does this to hex without 0x."
    if is_plainly_a_value(cell.replace(",", ".")) or re.fullmatch("-[0-9]+", cell):
        return "If columns have values and not bits, name them, as in --values input,output."
    if _VERILOG.fullmatch(cell):
        return "A Verilog literal needs a size that holds it, as in 8'b0011_1000."
    if re.fullmatch(r"[0-9a-f_'h]*[xzu][0-9a-fxzu_]*", cell, re.IGNORECASE):
        return "The simulation left some of its bits unknown."
    return ""
