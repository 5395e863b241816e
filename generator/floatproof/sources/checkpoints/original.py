"""The values that a weight was made from, in that weight's order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.magnitudes import values_of
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.sources.checkpoints.weight import Sides, Weight

SLAB = 1 << 22
"""The most values that are read at a time."""


def row_ranges(start: int, stop: int, columns: int, limit: int) -> Iterator[tuple[int, int]]:
    """Cut some rows into ranges of up to `limit` values, or of one longer row."""
    step = max(limit // max(columns, 1), 1)
    return ((first, min(first + step, stop)) for first in range(start, stop, step))


class Part(NamedTuple):
    """Some rows of one matrix of an original."""

    weight: Weight
    matrix: int = 0
    is_transposed: bool = False
    picked: slice = slice(None)
    width: int | None = None
    """The number of columns, if only the first ones are taken."""

    @property
    def rows(self) -> range:
        sides = self.weight.sides
        return range(sides.columns if self.is_transposed else sides.rows)[self.picked]

    @property
    def columns(self) -> int:
        sides = self.weight.sides
        return self.width or (sides.rows if self.is_transposed else sides.columns)

    @property
    def format(self) -> Format:
        """The format that its rows are read in: float32, if the original is itself quantized."""
        format = self.weight.format
        return format if isinstance(format, Format) and format.bits > 8 else builtin("float32")

    def read(self, start: int, stop: int) -> Array:
        rows, width = self.rows[start:stop], self.weight.sides.columns
        if not self.is_transposed:
            return self._codes(rows[0], rows[-1] + 1)[:: rows.step, : self.width]
        columns = slice(rows.start, rows.stop, rows.step)
        return np.hstack(
            [self._codes(*span)[:, columns].T.copy() for span in row_ranges(0, self.columns, width, SLAB)]
        )

    def _codes(self, start: int, stop: int) -> Array:
        rows = self.weight.read(self.matrix, start, stop)
        return rows.codes if self.weight.format == self.format else raw_bits(rows.values.astype(np.float32))


class Factors(NamedTuple):
    """A factor for each row, or for each column, of each matrix. One row of them may serve a whole stack."""

    values: Array
    errors: Array
    """How far each factor may be off, relative to itself."""

    def of(self, matrix: int) -> "Factors":
        return Factors(*(array[matrix % len(array)] for array in self))

    def inverted(self) -> "Factors":
        return Factors(1 / self.values, np.where(self.errors < 1, self.errors / (1 - self.errors), np.inf))


@dataclass(frozen=True, eq=False)
class Original:
    """What a weight was made from: parts of the original's tensors, and what a writer did to them first."""

    matrices: tuple[tuple[Part, ...], ...]
    """The parts of each matrix, one below the other."""
    row_order: Array | None = None
    """The row that each of the weight's rows comes from, if a converter has moved them."""
    function: Callable[[Array], Array] | None = None
    """What a converter computes from each value."""
    row_factors: Factors | None = None
    column_factors: Factors | None = None
    rounding: float = 0
    """The relative error that a writer may have made as it applied the function or the factors."""
    underflow: float = 0
    """The absolute error that the same steps may have made, where a value was subnormal."""
    undeclared: str = ""
    """The name of a converter's change that it has, although nothing declares that change for this model."""

    @classmethod
    def of(cls, weight: Weight, is_transposed: bool = False) -> "Original":
        return cls(tuple((Part(weight, matrix, is_transposed),) for matrix in range(weight.sides.matrices)))

    @property
    def first(self) -> Part:
        return self.matrices[0][0]

    @property
    def is_rescaled(self) -> bool:
        return self.row_factors is not None or self.column_factors is not None

    @property
    def format(self) -> Format:
        return builtin("float32") if self.function or self.is_rescaled else self.first.format

    @property
    def sides(self) -> Sides | None:
        """The sides of its matrices, or None if its parts do not fit together."""
        heights = {sum(len(part.rows) for part in parts) for parts in self.matrices}
        kinds = {(part.columns, part.format) for parts in self.matrices for part in parts}
        if len(heights) != 1 or len(kinds) != 1:
            return None
        return Sides(len(self.matrices), heights.pop(), kinds.pop()[0])

    def read(self, matrix: int, start: int, stop: int) -> Array:
        """Some rows in the weight's order, as codes of `format`, after the function and the factors."""
        if self.row_order is None:
            codes = self._in_its_own_order(matrix, start, stop)
        else:
            rows = self.row_order[start:stop]
            codes = self._in_its_own_order(matrix, rows.min(), rows.max() + 1)[rows - rows.min()]
        if not (self.function or self.is_rescaled):
            return np.asarray(codes)
        values = values_of(codes, self.first.format)
        values = self.function(values) if self.function else values
        return raw_bits((values * self.factors(matrix, start, stop)).astype(np.float32))

    def factors(self, matrix: int, start: int, stop: int) -> Array:
        """What each value of some rows is multiplied by."""
        columns = self.column_factors.of(matrix).values if self.column_factors else 1
        rows = self.row_factors.of(matrix).values[start:stop, None] if self.row_factors else np.ones((1, 1))
        return np.asarray(rows * columns)

    def tolerance(self, matrix: int, start: int, stop: int) -> Array:
        """How far the writer's values may be from those that `read` gives, relative to each."""
        bound = np.full((1, 1), 1 + self.rounding)
        if self.column_factors:
            bound = bound * (1 + self.column_factors.of(matrix).errors)
        if self.row_factors:
            bound = bound * (1 + self.row_factors.of(matrix).errors[start:stop, None])
        return np.asarray(bound - 1)

    def _in_its_own_order(self, matrix: int, start: int, stop: int) -> Array:
        pieces = []
        for part in self.matrices[matrix]:
            if start < len(part.rows) and stop > 0:
                pieces.append(part.read(max(start, 0), stop))
            start, stop = start - len(part.rows), stop - len(part.rows)
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
