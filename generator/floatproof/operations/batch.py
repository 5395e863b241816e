"""Cases as arrays: the columns that cross to a target and back, and some rows of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.catalog.format import Format
from floatproof.operations.codes import fingerprint, hex_words, mix

if TYPE_CHECKING:
    from floatproof.operations.task import Task


class Column(NamedTuple):
    """One array of codes, with a row for each case. Random numbers, flags and packed bytes have no format.

    A column of 0 bits holds ASCII text.
    """

    name: str
    format: Format | None
    bits: int
    width: int | None = None
    """The codes in a row, if it has several."""

    @property
    def is_text(self) -> bool:
        return self.bits == 0

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bytes) if self.is_text else unsigned(self.bits)

    @property
    def digits(self) -> int:
        return (self.bits + 3) // 4

    def shape(self, rows: int) -> tuple[int, ...]:
        return (rows,) if self.width is None else (rows, self.width)


FLAGS = Column("flags", None, 8)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some cases of a task. An operation's own subclass caches what it derives from them."""

    task: "Task"
    arrays: dict[str, Array]
    """By column. The results are absent until the target has answered."""
    origin: str = ""
    """For recorded cases, what the array "place" counts, such as "line"."""

    def __len__(self) -> int:
        return len(self.arrays[self.task.operands[0].name])

    def __getitem__(self, rows: Array | slice) -> Self:
        return replace(self, arrays={name: array[rows] for name, array in self.arrays.items()})

    def __add__(self, other: Self) -> Self:
        joined = {name: np.concatenate([array, other.arrays[name]]) for name, array in self.arrays.items()}
        return replace(self, arrays=joined)

    @property
    def operands(self) -> list[Array]:
        return [self.arrays[column.name] for column in self.task.operands]

    @property
    def results(self) -> list[Array]:
        return [self.arrays[column.name] for column in self.task.results]

    def answered(self, results: Sequence[Array]) -> Self:
        named = {column.name: array for column, array in zip(self.task.results, results, strict=True)}
        return replace(self, arrays=self.arrays | named)

    def words(self, columns: Sequence[Column]) -> str:
        return " ".join(hex_words(self.arrays[column.name], column.bits) for column in columns)

    def located(self, place: str) -> str:
        """A place in a batch of one row, after that row's own in its capture."""
        return f"{self.origin} {self.arrays['place'][0]}, {place}" if self.origin else place

    @property
    def unspecified(self) -> dict[str, Array]:
        """The rows that have no right answer, by a name for each class of them."""
        return {}

    @property
    def free(self) -> Array:
        """The same rows, all in one mask."""
        return np.asarray(np.logical_or.reduce([np.zeros(len(self), bool), *self.unspecified.values()]))

    @property
    def overflows(self) -> Array:
        """The rows whose right result is finite before it is rounded, and past the largest value after."""
        return np.zeros(len(self), bool)

    @property
    def classes(self) -> Array:
        """A number for each row. A target that fails on one is likely to fail on the others like it."""
        return np.zeros(len(self), np.uint8)

    @property
    def magnitudes(self) -> tuple[Array, Format]:
        """For each row, the code whose magnitude says where in the range it lies, and that code's format."""
        format = self.task.operands[0].format
        assert format is not None
        return self.operands[0], format

    @property
    def input_value(self) -> str:
        """The operands in words, where the batch is one row that is short enough for that."""
        return ""

    @property
    def keys(self) -> Array:
        """Where each operand is one code: those of a row, side by side in one number, or their hash."""
        first, *others = (column for column in self.task.operands if column.format)
        keys: Array = self.arrays[first.name].astype(np.uint64)
        for column in others:
            earlier = (keys << column.bits) if self.task.operand_bits <= 64 else mix(keys)
            keys = earlier ^ self.arrays[column.name]
        return keys

    @property
    def fingerprint(self) -> int:
        format = self.task.results[0].format
        assert format is not None
        return fingerprint(self.keys, self.results[0], format)
