"""Wide rows and whole tensors as text. A row is one line, and a tensor runs from its shape up to the next."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate, groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floatproof.catalog.errors import InputError, quoted
from floatproof.operations.parameters import Options
from floatproof.operations.quantize.task import Quantizing
from floatproof.operations.task import Task
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.sources.captures.base import roles_in
from floatproof.sources.captures.decimals import PrintedColumn, is_value, read_to_the_end
from floatproof.sources.captures.scaled import OPTIONAL, Arrays, ScaledCapture
from floatproof.sources.captures.splitting import without_comment
from floatproof.sources.captures.table import END_OF_SIMULATION
from floatproof.sources.captures.text import LineNumbers, code_in, hint_for, not_text, opened

_MAX_VALUES = 1 << 22
_MAX_LINE = 1 << 27
_MAX_TITLE_LINES = 20
_BLOCKS_A_BATCH = 1 << 14
_BAR = "|"
_WORD = re.compile(r"""[^\s,;|"]+|\|""")
_SHAPE = re.compile(r"([1-9][0-9]{0,8})[xX×]([1-9][0-9]{0,8})")
_INDEX = re.compile(r"_?\[?[0-9]+\]?$")
_LONG_CODE = re.compile(r"0[xX].+|.*'[hbd].+|[0-9a-fA-FxXzZ_]{4,}")


class _Line(NamedTuple):
    number: int
    words: list[str]


class ScaledText(ScaledCapture):
    def __init__(self, path: Path, task: Task, options: Options) -> None:
        super().__init__(path, task, options)
        if options["pattern"] is not None:
            raise InputError("--pattern finds rows of single codes. For longer rows, filter the log first.")
        self._decimal = roles_in(options["decimal"], list(self.columns))
        formats = {name: column.format for name, column in self.columns.items() if column.format}
        self._printed = {
            role: PrintedColumn(formats[role]) for role in roles_in(options["values"], list(formats))
        }

    def has_tensors(self, path: Path, task: Quantizing, options: Options) -> bool:
        return any(_SHAPE.fullmatch(line.words[0]) for line in islice(_lines(path, []), 1))

    def length_in(self, path: Path, task: Task, options: Options) -> int | None:
        """A further column would pass for a longer row, so it is not guessed."""
        if options["length"] is None:
            raise InputError(f"{path}: say how many products each line has, with --length")
        return task.setting.length

    def blocks(self) -> Iterator[Arrays]:
        if not self._printed:
            return self._blocks()
        return (
            self._as_codes(arrays, arrays["place"].tolist()) for arrays in read_to_the_end(self._blocks())
        )

    def tensors(self) -> Iterator[tuple[str, Arrays]]:
        if not self._printed:
            return self._tensors()
        found = read_to_the_end(self._tensors())
        return ((where, self._as_codes(arrays, [int(where.split()[-1])])) for where, arrays in found)

    def _as_codes(self, arrays: Arrays, lines: list[int]) -> Arrays:
        """One value can move a scale or a sum, so each must stand for a single code."""
        codes = dict(arrays)
        for role in self._printed.keys() & arrays.keys():
            column, read = self._printed[role], arrays[role].ravel()
            found = column.candidates(read)
            for index in np.flatnonzero(~(found.exist & found.are_unique))[:1]:
                words = f"the digits are too few to tell. {column.too_few_digits(f'the column {role}')}"
                if not found.exist[index]:
                    words = f"in the {role}, {column.no_such_value(read[index])}"
                raise self.error(lines[index * len(lines) // len(read)], words)
            codes[role] = found.nearest.reshape(arrays[role].shape)
        return codes

    def _blocks(self) -> Iterator[Arrays]:
        lines = _lines(self.path, self.notes, self._is_header)
        while rows := [self._block(line) for line in islice(lines, min(_BLOCKS_A_BATCH, self.most_rows))]:
            yield {role: np.array([row[role] for row in rows]) for role in rows[0]}

    def _tensors(self) -> Iterator[tuple[str, Arrays]]:
        record: _Line | None = None
        for line in _lines(self.path, self.notes):
            if shape := _SHAPE.fullmatch(line.words[0]):
                if int(shape[1]) * int(shape[2]) > _MAX_VALUES:
                    raise self.error(
                        line.number, f"a tensor of over {_MAX_VALUES:,} values needs an .npz file"
                    )
                if record:
                    yield self._tensor_in(record)
                record = line
            elif record is None or len(record.words) > 4 * _MAX_VALUES:
                raise self.error(line.number, "a tensor starts with its shape, as in 2x32 for 2 rows of 32")
            else:
                record.words.extend(line.words)
        if record:
            yield self._tensor_in(record)

    def _is_header(self, line: _Line) -> bool:
        """Whether it names every column, as `a0,a1,b0,b1,c,d` does, although those are hex too."""
        names = [_INDEX.sub("", word.lower()) for word in line.words]
        others = (word for word, name in zip(line.words, names, strict=True) if name not in self.columns)
        lone = (name for name, column in self.columns.items() if column.width is None)
        spelt = [word.lower() for word in line.words]
        if (
            not self.task.setting.length
            or any(map(code_in, others))
            or any(spelt.count(name) != 1 for name in lone)
        ):
            return False
        order = [name for name, _ in groupby(name for name in names if name in self.columns)]
        due = [role for role in self.roles or self.required if role != "skip"]
        if not set(self.required) <= set(order):
            return False
        if order != due:
            hint = (
                "Give their order in --columns."
                if len(order) == len(due)
                else "Keep each one's codes together."
            )
            raise self.error(line.number, f"the header does not have {', '.join(due)} in that order. {hint}")
        return True

    def _block(self, line: _Line) -> Arrays:
        widths = {name: column.width or 1 for name, column in self.columns.items()}
        words = [word for word in line.words if word != _BAR]
        return self._parts(line._replace(words=words), self.roles or self.required, widths) | {
            "place": np.array(line.number)
        }

    def _tensor_in(self, record: _Line) -> tuple[str, Arrays]:
        assert isinstance(self.task, QuantizeTensor)
        rows, columns = map(int, re.split("[xX×]", record.words[0]))
        widths = dict(zip(self.columns, [rows * columns, *self.task.counts((rows, columns))], strict=True))
        words, roles = record.words[1:], self.roles or list(self.columns)
        bars = [index for index, word in enumerate(words) if word == _BAR]
        if bars:
            # The outputs may then be too few or too many, which is the quantizer's fault.
            lengths = np.diff([-1, *bars, len(words)]) - 1
            widths |= {
                role: int(length) for role, length in zip(roles, lengths, strict=False) if role != "input"
            }
            words = [word for word in words if word != _BAR]
        if roles[-1] == OPTIONAL and len(words) <= sum(widths.get(role, 1) for role in roles[:-1]):
            roles = roles[:-1]
        arrays = self._parts(record._replace(words=words), roles, widths)
        return f"line {record.number}", arrays | {"input": arrays["input"].reshape(rows, columns)}

    def _parts(self, line: _Line, roles: list[str], widths: dict[str, int]) -> Arrays:
        """A column that is skipped is one word."""
        ends = list(accumulate(widths.get(role, 1) for role in roles))
        if len(line.words) != ends[-1]:
            due = ", ".join(f"{widths.get(role, 1):,} for {role}" for role in roles)
            hint = f"Check {self.width_option}, and give any further column as skip in --columns."
            raise self.error(
                line.number, f"expected {ends[-1]:,} codes ({due}), and found {len(line.words):,}. {hint}"
            )
        return {
            role: np.array([self._code(line.number, role, word) for word in line.words[start:end]], np.uint64)
            for role, start, end in zip(roles, [0, *ends], ends, strict=False)
            if role != "skip"
        }

    def _code(self, number: int, role: str, word: str) -> int:
        if column := self._printed.get(role):
            if (value := column.read(word)) is None:
                raise self.error(number, f"in the {role}, {column.no_number(word)}")
            return value
        code = code_in(word, role in self._decimal)
        if code is None or code >> 64:
            base = "decimal" if role in self._decimal else "hex"
            raise self.error(
                number, f"{quoted(word)} in the {role} is not one code in {base}. {hint_for(word)}".strip()
            )
        return code


def _lines(
    path: Path, notes: list[str], is_header: Callable[[_Line], bool] = lambda line: False
) -> Iterator[_Line]:
    """Those that hold codes. Titles and a header may come before them, and a simulator's last words after."""
    titles, closing, has_begun = LineNumbers(), LineNumbers(), False
    with opened(path) as file:
        for number, text in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
            if why := not_text(number, text, _MAX_LINE):
                raise InputError(f"{path}:{number}: {why}")
            words = _WORD.findall(without_comment(text))
            if not words:
                continue
            if END_OF_SIMULATION.search(text) or (closing.count and not _is_data(words)):
                closing.add(number)
            elif not has_begun and is_header(_Line(number, words)):
                titles.add(number)
            elif has_begun or _is_data(words) or titles.count == _MAX_TITLE_LINES:
                has_begun = True
                yield _Line(number, words)
            else:
                titles.add(number)
    left_out = {
        "Read as a title or a header": titles,
        "Left out as the simulator's $finish, or what follows it": closing,
    }
    notes += [f"{what}: {numbers}." for what, numbers in left_out.items() if numbers.count]


def _is_data(words: list[str]) -> bool:
    """A damaged row must not pass for a title, nor a header such as `x0,x1,scale,c0,c1` for a row."""
    codes = [code_in(word) for word in words if word != _BAR]
    if (
        _SHAPE.fullmatch(words[0])
        or (codes and None not in codes)
        or all(is_value(word) for word in words if word != _BAR)
    ):
        return True
    return sum(bool(_LONG_CODE.fullmatch(word)) for word in words) > 1
