"""The values that a weight was made from, in that weight's order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, raw_bits
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.sources.checkpoints.weight import Sides, Weight

SLAB = 1 << 22
"""The values that are read at a time."""


def row_ranges(start: int, stop: int, columns: int, limit: int) -> Iterator[tuple[int, int]]:
    """Each of up to `limit` values, or of one longer row."""
    step = max(limit // max(columns, 1), 1)
    return ((first, min(first + step, stop)) for first in range(start, stop, step))


class Part(NamedTuple):
    """Some rows of one matrix of an original."""

    weight: Weight
    matrix: int = 0
    is_transposed: bool = False
    picked: slice = slice(None)

    @property
    def rows(self) -> range:
        sides = self.weight.sides
        return range(sides.columns if self.is_transposed else sides.rows)[self.picked]

    @property
    def columns(self) -> int:
        sides = self.weight.sides
        return sides.rows if self.is_transposed else sides.columns

    @property
    def format(self) -> Format:
        """An original that is itself quantized is read as float32."""
        format = self.weight.format
        return format if isinstance(format, Format) and format.bits > 8 else builtin("float32")

    def read(self, start: int, stop: int) -> Array:
        rows, (_, height, width) = self.rows[start:stop], self.weight.sides
        if not self.is_transposed:
            return self._codes(rows[0], rows[-1] + 1)[:: rows.step]
        columns = slice(rows.start, rows.stop, rows.step)
        return np.hstack(
            [self._codes(*span)[:, columns].T.copy() for span in row_ranges(0, height, width, SLAB)]
        )

    def _codes(self, start: int, stop: int) -> Array:
        rows = self.weight.read(self.matrix, start, stop)
        return rows.codes if self.weight.format == self.format else raw_bits(rows.values.astype(np.float32))


@dataclass(frozen=True)
class Original:
    matrices: tuple[tuple[Part, ...], ...]
    """The parts of each, one below the other."""
    head_rows: int = 0
    """If the two halves of each attention head are interleaved: the rows of a head."""

    @classmethod
    def of(cls, weight: Weight, is_transposed: bool = False) -> "Original":
        return cls(tuple((Part(weight, matrix, is_transposed),) for matrix in range(weight.sides.matrices)))

    @property
    def format(self) -> Format:
        return self.matrices[0][0].format

    @property
    def sides(self) -> Sides | None:
        """None if its parts do not fit together."""
        heights = {sum(len(part.rows) for part in parts) for parts in self.matrices}
        kinds = {(part.columns, part.format) for parts in self.matrices for part in parts}
        if len(heights) != 1 or len(kinds) != 1:
            return None
        return Sides(len(self.matrices), heights.pop(), kinds.pop()[0])

    def read(self, matrix: int, start: int, stop: int) -> Array:
        """Codes of its format."""
        if not self.head_rows:
            return self._in_its_own_order(matrix, start, stop)
        head, row = np.divmod(np.arange(start, stop), self.head_rows)
        rows = head * self.head_rows + (row % 2) * (self.head_rows // 2) + row // 2
        first = int(rows.min())
        return np.asarray(self._in_its_own_order(matrix, first, int(rows.max()) + 1)[rows - first])

    def _in_its_own_order(self, matrix: int, start: int, stop: int) -> Array:
        pieces = []
        for part in self.matrices[matrix]:
            if start < len(part.rows) and stop > 0:
                pieces.append(part.read(max(start, 0), stop))
            start, stop = start - len(part.rows), stop - len(part.rows)
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
