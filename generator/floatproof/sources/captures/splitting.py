"""Splits a line of a capture into cells."""

import csv
import re
from typing import NamedTuple

from floatproof.sources.captures.decimals import is_value
from floatproof.sources.captures.headings import names_a_role
from floatproof.sources.captures.text import code_in

BLANKS = " "
"""The separator of a file without another: any run of spaces and tabs."""
_DELIMITERS = (",", ";", "\t")
# A spreadsheet's #N/A or #VALUE! is a damaged cell, and no comment.
_QUOTE_OR_COMMENT = re.compile(r'("[^"]*")|(?:#(?!N/A|[A-Z/0]+[!?])|//).*')


class Split(NamedTuple):
    number: int
    text: str
    separator: str
    cells: list[str]
    is_comment: bool

    @property
    def is_delimited(self) -> bool:
        return self.separator != BLANKS


def split(number: int, text: str, header: Split | None) -> Split:
    """For the lines up to the first row, which settles the separator. A comment is split too."""
    content = without_comment(text)
    is_comment = not content.strip()
    if is_comment:
        content = inside_comment(text)
    if header and header.is_delimited and not header.is_comment and header.separator in content:
        separator = header.separator
    else:
        separator = _likeliest_separator(content)
    return Split(number, content, separator, cells_of(content, separator), is_comment)


def _likeliest_separator(text: str) -> str:
    """The one that gives the most codes and names. Blanks come last, as a cell may have them too."""

    def merit(separator: str) -> int:
        return sum(
            code_in(cell) is not None or is_value(cell) or names_a_role(cell)
            for cell in cells_of(text, separator)
        )

    unquoted = re.sub(r'"[^"]*"', "_", text).strip().rstrip(",;")
    best = max((one for one in _DELIMITERS if one in unquoted), key=merit, default=BLANKS)
    return BLANKS if merit(best) == 0 and merit(BLANKS) >= 2 else best


def without_comment(text: str) -> str:
    return _QUOTE_OR_COMMENT.sub(lambda match: match[1] or "", text)


def inside_comment(text: str) -> str:
    return text.lstrip("#/ \t")


def cells_of(text: str, separator: str) -> list[str]:
    """Without the empty ones at the end."""
    if separator == BLANKS:
        text = " ".join(text.split()).rstrip(",;")
    reader = csv.reader([text], delimiter=separator, skipinitialspace=True)
    cells = [cell.strip() for cell in next(reader, [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells
