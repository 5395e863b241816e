"""Captures whose rows a regular expression finds, among any other lines of a log."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from floatproof.catalog.errors import InputError, quoted, warn_unused
from floatproof.operations.parameters import Options
from floatproof.operations.task import Task
from floatproof.sources.captures.decimals import is_plainly_a_value
from floatproof.sources.captures.headings import roles_of
from floatproof.sources.captures.lines import Line
from floatproof.sources.captures.text import LineNumbers, Row, TextCapture, code_in

_MAX_LINES_BEFORE = 10_000
_WORD = re.compile(r"[\w'.?]*(?<!\.)")
_EXPONENT = re.compile(r"(?<=[eE])[-+][0-9]+")


class PatternCapture(TextCapture):
    def __init__(self, path: Path, task: Task, options: Options) -> None:
        super().__init__(path, task, options)
        warn_unused("with --pattern, whose groups name the roles", columns=options["columns"])
        try:
            self._pattern = re.compile(options["pattern"])
            self._names = list(self._pattern.groupindex)
            self.roles = roles_of(self._names, self.operands, in_order=False)
        except (re.error, InputError) as error:
            groups = " ".join(rf"(?P<{name}>\w+)" for name in self.operands)
            raise InputError(
                f"--pattern: {error}. It is a regular expression with named groups, such as "
                rf"'{groups} -> (?P<output>\w+)'."
            ) from None
        self._groups = dict(zip(self.roles, self._names, strict=True))
        self.note_columns([f"the group {name}" for name in self._names])

    def rows(self, lines: Iterator[Line]) -> Iterator[Row]:
        start, first = self._up_to_first_row(lines)
        whole, beginning = _shapes(first, self._groups[self.operands[0]])
        self.choose_values({role: _cell(first, name) for role, name in self._groups.items()})
        others = LineNumbers()
        for number, text in chain(start, lines):
            self.require_text(number, text)
            match = self._pattern.search(text.rstrip())
            if match and self._is_row(match):
                if (again := self._pattern.search(match.string, match.end())) and self._is_row(again):
                    raise self.error(number, "--pattern matches twice in this line. Anchor it with ^ or $.")
                yield self.row(number, [_cell(match, name) for name in self._names], self.roles)
            elif beginning.search(text) or ((loose := whole.search(text)) and self._is_row(loose)):
                raise self.error(
                    number, f"{quoted(text.strip())} looks like a row, but --pattern does not match it"
                )
            elif text.strip():
                others.add(number)
        self.note_lines("Left out as no rows of --pattern", others)

    def _up_to_first_row(self, lines: Iterator[Line]) -> tuple[list[Line], re.Match[str]]:
        """The lines above the first row are kept, as only a row shows what a damaged one looks like."""
        start = []
        for number, text in islice(lines, _MAX_LINES_BEFORE):
            self.require_text(number, text)
            start.append((number, text))
            if (match := self._pattern.search(text.rstrip())) and self._is_row(match):
                return start, match
        raise self.no_rows(f"--pattern finds no row in its first {len(start):,} lines")

    def _is_row(self, match: re.Match[str]) -> bool:
        """A pattern without words of its own, such as `# (\\w+) (\\w+)`, matches prose too."""
        cells = {role: _cell(match, self._groups[role]) for role in self.formats}
        if all(code_in(cell) is not None for cell in cells.values()) or self.looks_like_data(cells):
            return True
        return any(re.search("[a-zA-Z]", before) for before, _ in _pieces(match))


def _cell(match: re.Match[str], name: str) -> str:
    """A group at an end of the match takes in the rest of its word, so that `3x` is not read as `3`."""
    if match.groupdict().get(name) is None:
        return ""
    (start, end), line = match.span(name), match.string
    if start == match.start():
        start -= len(_word_at(line[:start][::-1]))
    if end == match.end():
        end += len(_word_at(line[end:]))
    if is_plainly_a_value(line[start:end].rstrip("eE")):
        # A value's sign and exponent belong to it.
        start -= start == match.start() and line[:start].endswith("-")
        end += len(exponent[0]) if (exponent := _EXPONENT.match(line, end)) else 0
    return line[start:end].strip()


def _word_at(text: str) -> str:
    word = _WORD.match(text)
    return word[0] if word else ""


def _pieces(match: re.Match[str]) -> Iterator[tuple[str, str]]:
    """The text before each group, and the group's name."""
    done = match.start()
    for name in match.re.groupindex:
        if match.start(name) >= done:
            yield match.string[done : match.start(name)], name
            done = match.end(name)


def _shape_of(word: str, pattern: str) -> str:
    """Digits may vary, unless the pattern spells them out to pick its rows, as in `rm=0`."""
    if word in pattern.replace("\\", ""):
        return re.escape(word)
    return re.sub("[0-9]+", "[0-9]+", re.escape(word))


def _shapes(row: re.Match[str], input_group: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """From a good row, the shapes of a damaged one: with anything in its cells, or cut after its input."""
    whole = "" if row.string[: row.start()].strip() else r"^\s*"
    beginning = "(?!)"
    for before, name in _pieces(row):
        words = [_shape_of(word, row.re.pattern) for word in before.split()]
        whole += r"\s*".join(["", *words, ""]) if words else r"\s+" if before else ""
        # A short number with nothing before it may stand in any line.
        if name == input_group and (whole or len(row[name]) >= 8):
            beginning = rf"{whole}(?<![0-9a-fA-F])[0-9a-fA-FxXzZuU_'h]{{{len(row[name])}}}\b"
        whole += rf"(?P<{name}>\S{{0,80}})"
    return re.compile(whole), re.compile(beginning)
