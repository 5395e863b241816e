"""Captures as columns of text, with one separator."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError, quoted
from floatproof.sources.captures import headings
from floatproof.sources.captures.lines import Line, Lines, Passage
from floatproof.sources.captures.plain import PlainRows
from floatproof.sources.captures.splitting import (
    BLANKS,
    Split,
    cells_of,
    inside_comment,
    split,
    without_comment,
)
from floatproof.sources.captures.text import LineNumbers, Row, TextCapture, code_in

_MAX_TITLE_LINES = 20
_UNDERLINE = re.compile(r"(?=.*(?:---|===))[-=+\s,;]*")
END_OF_SIMULATION = re.compile(r"\$(?:finish|stop)\b")


class TableCapture(TextCapture):
    @property
    def _hints(self) -> str:
        return f"Give each column's role, as in --columns skip,{','.join(self.formats)}. {self.pattern_hint}"

    def rows(self, lines: Lines) -> Iterator[Row | Array]:
        first, named, above = self._first_row(lines)
        header = (named and self._named_header(named, first)) or (
            above and self._unnamed_header(above, first)
        )
        if not header and [cell.lower() for cell in first.cells[: len(self.operands)]] == self.operands:
            hint = "In a header, call the result output. In a row, write 0x before a code."
            raise self.error(first.number, f"{quoted(first.text.strip())} may be a header or a row. {hint}")
        self._headings = header.cells if header else []
        try:
            self.roles = self.roles or (
                headings.roles_of(header.cells, self.operands) if header else self._usual_roles(first)
            )
        except InputError as error:
            raise self.error((header or first).number, f"{error}. {self._hints}") from None
        self._note_columns(len(first.cells))
        # Two columns cannot shift, so their tabs may be doubled, or mixed with spaces.
        self._separator = BLANKS if first.separator == "\t" and len(self.roles) == 2 else first.separator
        self.choose_values(dict(zip(self.roles, first.cells, strict=False)))
        yield from self._body(chain([Passage(first.number, first.text)], lines.passages()))

    # Up to the first row

    def _first_row(self, lines: Iterator[Line]) -> tuple[Split, Split | None, Split | None]:
        """Also the two lines that may be its header: one that names both sides, and the one just above it."""
        named = above = None
        titles = LineNumbers()
        for number, text in lines:
            self.require_text(number, text)
            line = split(number, text, named)
            if not line.cells or _UNDERLINE.fullmatch(line.text):
                continue
            if headings.names_both_sides(line.cells, self.operands) and not self._has_a_code(
                line, self.operands[0]
            ):
                if named is None or named.is_comment or not line.is_comment:
                    named = line
            elif line.is_comment:
                if len(line.cells) > 2 and any(map(headings.names_an_output, line.cells)):
                    above = line
            elif self._is_a_row(line, named):
                self.note_lines("Read as a title or a header", titles)
                return line, named, above
            else:
                above = line
            if not line.is_comment:
                titles.add(number)
            if titles.count > _MAX_TITLE_LINES:
                shown = quoted(text.strip())
                raise self.error(number, f"no row of hex codes yet; this line is {shown}. {self._hints}")
        count = "two" if len(self.formats) == 2 else len(self.formats)
        raise self.no_rows(f"outside comments, it has no rows of {count} hex codes. {self.pattern_hint}")

    def _has_a_code(self, line: Split, role: str) -> bool:
        # One hex digit may as well be a name.
        return any(len(cell) > 1 and self.is_plainly_a_code(cell, role) for cell in line.cells)

    def _has_data(self, cells: Sequence[str]) -> bool:
        return self.looks_like_data(dict(zip(self.roles or self.formats, cells, strict=False)))

    def _is_a_row(self, line: Split, header: Split | None) -> bool:
        if self._has_data(line.cells) or (header and self._is_a_row_under(header, line)):
            return True
        # A message without a line end runs into the row that follows it.
        *_, wide, narrow = (len(format.hex(0)) for format in self.formats.values())
        return bool(
            re.search(rf"[0-9a-f]{{{max(wide, 8)}}}[\s,;]+[0-9a-f]{{{narrow}}}\s*$", line.text, re.IGNORECASE)
        )

    def _is_a_row_under(self, header: Split, line: Split) -> bool:
        """Under a header, only a row of units and a message of another shape are no data."""
        if self._has_a_code(line, self.operands[0]) or self._has_a_code(line, "output"):
            return True
        is_one_word = len(line.text.split()) == len(line.cells) == 1
        if (is_one_word or len(line.cells) == len(header.cells)) and not header.is_comment:
            return not all(headings.is_unit(cell) for cell in line.cells if cell)
        has_the_separator = line.is_delimited and line.separator == header.separator
        return has_the_separator and any(code_in(cell) is not None for cell in line.cells)

    def _named_header(self, line: Split, first: Split) -> Split | None:
        """None for a sentence that happens to speak of input and output."""
        count = len(first.cells)
        if line.is_delimited or len(line.cells) == count:
            return line
        # In aligned columns, one space may stand inside a heading.
        if len(aligned := re.split(r"\s{2,}", line.text.strip())) == count:
            return line._replace(cells=aligned)
        is_prose = count == len(self.formats) and (line.is_comment or first.is_delimited)
        if is_prose or self.roles:
            return None
        if len(line.cells) > count and not headings.is_remark(line.cells[-1]):
            found = quoted(first.text.strip())
            expected = f"expected {len(line.cells)} columns, as in the header on line {line.number}"
            raise self.error(first.number, f"{expected}, and found {found}. {self._hints}")
        return line

    def _unnamed_header(self, line: Split, first: Split) -> Split | None:
        """None for a title, which has another shape than the rows."""
        if line.separator != first.separator:
            return None
        if not line.is_delimited:
            is_a_sentence = line.cells[0].istitle() and "".join(line.cells[1:]).islower()
            return line if len(line.cells) == len(first.cells) and not is_a_sentence else None
        cells = dict(zip(self.roles or self.formats, line.cells, strict=False))
        # `ERROR,38` is a damaged row, though it stands where a header would.
        if len(cells.get("output", "")) > 1 and self.is_plainly_a_code(cells["output"], "output"):
            self.row(line.number, line.cells, self.roles or list(self.formats))
        # A row may leave its last cells empty, or out.
        width = len(first.cells) if len(first.cells) > 2 else first.text.count(first.separator) + 1
        is_wider = len(line.cells) > len(first.cells) and width > 2
        return line if len(line.cells) == len(first.cells) or is_wider else None

    def _usual_roles(self, first: Split) -> list[str]:
        cells = first.cells
        if len(cells) <= len(self.formats):
            return list(self.formats)
        if (
            len(cells) == len(self.formats) + 1
            and self.is_plainly_a_code(cells[0], self.operands[0])
            and re.fullmatch("[01][0-7]|08", cells[-1])
        ):
            return [*self.formats, "flags"]
        raise InputError(f"{len(cells)} columns, and no header that names {headings.listed(self.formats)}")

    def _note_columns(self, count: int) -> None:
        labels = [
            f"column {index + 1}" for index in range(max(len(self.roles), len(self._headings) or count))
        ]
        for index, heading in enumerate(self._headings):
            if heading:
                labels[index] += f" ({quoted(heading)})"
        self.note_columns(labels)

    # From the first row on

    def _body(self, passages: Iterator[Passage]) -> Iterator[Row | Array]:
        header_reads_as_hex = bool(self._headings) and all(map(code_in, self._headings))
        plain = (
            None
            if self.decimal or self.printed or header_reads_as_hex
            else PlainRows(self.roles, self._separator)
        )
        closing, commented_out = LineNumbers(), LineNumbers()
        for passage in passages:
            if plain and (table := plain.table_of(passage)) is not None:
                yield table
            else:
                yield from self._one_by_one(passage, plain, closing, commented_out)
        self.note_lines("Left out as the simulator's $finish, or what follows it", closing)
        self.note_lines("Left out as comments, though they look like rows (see --pattern)", commented_out)

    def _one_by_one(
        self, passage: Passage, plain: PlainRows | None, closing: LineNumbers, commented_out: LineNumbers
    ) -> Iterator[Row]:
        for number, text in passage.lines():
            if plain and (codes := plain.codes_in(text)):
                yield number, *codes
                continue
            self.require_text(number, text)
            cells = cells_of(without_comment(text), self._separator)
            if not cells:
                if self._has_data(cells_of(inside_comment(text), self._separator)):
                    commented_out.add(number)
            elif (closing.count or END_OF_SIMULATION.search(text)) and not self._has_data(cells):
                closing.add(number)
            elif " ".join(cells) != " ".join(self._headings):
                self._require_count(number, text, len(cells))
                yield self.row(number, cells, self.roles)

    def _require_count(self, number: int, text: str, count: int) -> None:
        """With a cell too many or too few, another column could stand in the output's place."""
        columns = max(len(self.roles), len(self._headings))
        last_is_free = not self._headings or headings.is_remark(self._headings[-1])
        ends_freely = self.roles[-1] == "skip" and last_is_free
        if self._separator == BLANKS:
            least = columns - 1 if ends_freely else columns
        else:
            least = max(index for index, role in enumerate(self.roles) if role != "skip") + 1
        if count < least or (count > columns and not ends_freely):
            found = quoted(text.strip())
            hint = "A quoted cell must end on its own line." if text.count('"') % 2 else self.pattern_hint
            raise self.error(number, f"expected {columns} columns, and found {found}. {hint}")
