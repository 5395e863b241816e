"""Cases whose operands have axes, such as matrices: their values, strides and results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.exact.number import to_number
from floatproof.exact.recipes import CAST
from floatproof.exact.scalar import code_for
from floatproof.operations.batch import Batch, Column, Signature
from floatproof.operations.codes import hex_words
from floatproof.operations.shapes import Shape, shape_text

VIEWS: dict[str, Callable[[int, int], tuple[int, int]]] = {
    "a slice of columns": lambda rows, columns: (columns + 24, 1),
    "every other row": lambda rows, columns: (2 * columns, 1),
    "every other column": lambda rows, columns: (2 * columns, 2),
    "transposed": lambda rows, columns: (1, rows),
    "rows reversed": lambda rows, columns: (-columns, 1),
    "columns reversed": lambda rows, columns: (columns, -1),
}
"""For each view, a function from a matrix's shape to its strides, in elements."""
ORDINARY = "shape"
"""The `why` of a case that is run for its shape, and has ordinary values."""
MAX_SHOWN = 256
"""The most values of an operand that an example lists."""
_FILLER = 1000.0
_OFFSET = 64
"""A view starts so many values into its memory, which keeps it as aligned as a kernel may expect."""


@dataclass(frozen=True, eq=False)
class Case:
    """The arrays of one call of a target."""

    operands: tuple[Array, ...]
    shape: Shape
    why: str = ""
    view: str = ""
    """The key in VIEWS of the way in which each matrix lies in memory, unless it is contiguous."""
    outputs: Sequence[Array] | None = None
    """The results as the target stored them: flat, and as many as it gave."""
    where: str = ""
    """The case's place in a capture."""

    @property
    def size(self) -> int:
        return sum(operand.size for operand in self.operands)

    def __str__(self) -> str:
        return f"the shape {shape_text(self.shape)}" + (f" ({self.view})" if self.view else "")

    def located(self, place: str) -> str:
        """A place in the case, after the case's own place in its capture."""
        return f"{self.where}, {place}" if self.where else place

    def words(self, columns: Sequence[Column]) -> str:
        """The first codes of each operand, in hex."""
        pairs = zip(self.operands, columns, strict=True)
        return " ".join(hex_words(operand.ravel()[:MAX_SHOWN], column.bits) for operand, column in pairs)

    def in_memory(self, columns: Sequence[Column]) -> list[Array]:
        """A copy of each operand, as the target gets it."""
        return [
            _as_view(operand, self.view, column) if self.view and operand.ndim == 2 else operand.copy()
            for operand, column in zip(self.operands, columns, strict=True)
        ]


C = TypeVar("C", bound=Case)


class Cases(Batch, Generic[C]):
    """A batch in which each row is a Case."""

    @classmethod
    def of(cls, task: Signature, cases: Iterable[Case]) -> Self:
        return cls(task, {task.operands[0].name: np.fromiter(cases, object)})

    @property
    def cases(self) -> list[C]:
        return list(self.arrays[self.task.operands[0].name])

    @property
    def operands(self) -> list[Array]:
        """The operands of a batch that has one case, as the target gets them."""
        (case,) = self.cases
        return case.in_memory(self.task.operands)

    def smallest_first(self, rows: Array) -> list[int]:
        """The indices of the cases that a mask selects, by size."""
        cases = self.cases
        return sorted(np.flatnonzero(rows).tolist(), key=lambda index: cases[index].size)


def _as_view(matrix: Array, view: str, column: Column) -> Array:
    """The matrix among other values, with room for a faulty target to read it as if it were contiguous."""
    steps = VIEWS[view](*matrix.shape)
    reaches = [step * (length - 1) for step, length in zip(steps, matrix.shape, strict=True)]
    size = sum(map(abs, reaches)) + matrix.size + _OFFSET + 1
    buffer = np.full(size, filler(column), matrix.dtype)
    start = _OFFSET - sum(reach for reach in reaches if reach < 0)
    strides = [step * buffer.itemsize for step in steps]
    laid_out: Array = np.ndarray(matrix.shape, buffer.dtype, buffer, start * buffer.itemsize, strides)
    laid_out[:] = matrix
    return laid_out


def filler(column: Column) -> int:
    """The code that lies around an operand in memory."""
    return code_for(to_number(_FILLER), column.format, CAST) if column.format else 0


def memory_of(view: Array) -> tuple[Array, int, tuple[int, ...]]:
    """The flat array that a laid-out operand lies in, the index of its first value, and its strides."""
    buffer = view.reshape(-1) if view.base is None else view.base
    start = (view.ctypes.data - buffer.ctypes.data) // view.itemsize
    return buffer, start, tuple(stride // view.itemsize for stride in view.strides)


def in_groups(cases: Iterable[C], limit: int) -> Iterator[list[C]]:
    """The cases in groups of up to `limit` values. A larger case is a group of its own."""
    group: list[C] = []
    size = 0
    for case in cases:
        if group and size + case.size > limit:
            yield group
            group, size = [], 0
        group.append(case)
        size += case.size
    if group:
        yield group
