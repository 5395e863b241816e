"""The exact engine's answers, as the golden files and every export hold them."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from types import MappingProxyType
from typing import Any, NamedTuple

from floatproof.catalog.format import Format
from floatproof.exact.flags import Flags
from floatproof.exact.mode import Mode, leeways
from floatproof.exact.number import Number
from floatproof.exact.rounding import convert
from floatproof.operations.batch import Column
from floatproof.operations.codes import hex_code

CODE, NAN, ANY = range(3)


class Answer(NamedTuple):
    """One right result. Its `kind` is CODE, NAN for any NaN, or ANY where nothing is specified."""

    kind: int
    expected: int
    alternative: int
    """The other code that a library may choose, or else `expected` again."""

    def token(self, bits: int) -> str:
        """The answer as JSON has it: a code, `nan`, `any`, or `a|b` where a library may choose."""
        if self.kind != CODE:
            return "nan" if self.kind == NAN else "any"
        first = hex_code(self.expected, bits)
        return first if self.expected == self.alternative else f"{first}|{hex_code(self.alternative, bits)}"


class Row(NamedTuple):
    """One case of a table, with the reason for which it was chosen."""

    why: str
    inputs: list[Any]
    """The operands: codes, or text as bytes."""
    answers: list[Answer]
    input_values: list[Number]
    result_values: list[Number]
    flags: Flags | None = None
    random: int | None = None


class Table(NamedTuple):
    """An export's rows, and the widths in bits of their inputs and answers. A block's scale comes first."""

    input_bits: list[int]
    answer_bits: list[int]
    nan_format: Format | None
    """The format of the answers that may be any NaN."""
    rows: list[Row]
    names: tuple[str, ...] = ("input",)
    """One name for all the inputs, or a name for each."""
    columns: tuple[Column, ...] = ()
    """The inputs' columns, which replace `names` where the inputs are several rows of codes."""
    legend: tuple[str, ...] = ()
    """The lines that explain a case, unless it is laid out as those of the float formats are."""
    constants: Mapping[str, int] = MappingProxyType({})

    def by_column(self, row: Row) -> Iterator[tuple[Column, list[int]]]:
        inputs = iter(row.inputs)
        return ((column, list(islice(inputs, column.width or 1))) for column in self.columns)


def bits_of_each_code(columns: list[Column]) -> list[int]:
    return [column.bits for column in columns for _ in range(column.width or 1)]


def answer_of(code: int | None, other: int | None, to: Format) -> Answer:
    if code is None or other is None:
        return Answer(ANY, 0, 0)
    return Answer(NAN, code, code) if to.is_nan(code) else Answer(CODE, code, other)


def answerer(to: Format, mode: Mode, with_leeway: bool = True) -> Callable[[Number, int], Answer]:
    """A function from an exact number and a random one to the right result."""
    lenient = mode._replace(leeway=leeways(to, mode.overflow)[-1]) if with_leeway else mode

    known = cache(partial(answer_of, to=to))

    def answer(number: Number, random: int) -> Answer:
        code = convert(number, to, mode, random)
        return known(code, convert(number, to, lenient, random) if lenient.leeway else code)

    return answer
