"""One tensor: its values, how they lie in memory, and what a quantizer made of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.codec import encode_array
from floatproof.catalog.format import Format

Shape = tuple[int, int]
VIEWS: dict[str, Callable[[int, int], tuple[int, int]]] = {
    "a slice of columns": lambda rows, columns: (columns + 24, 1),
    "every other row": lambda rows, columns: (2 * columns, 1),
    "every other column": lambda rows, columns: (2 * columns, 2),
    "transposed": lambda rows, columns: (1, rows),
    "rows reversed": lambda rows, columns: (-columns, 1),
    "columns reversed": lambda rows, columns: (columns, -1),
}
"""From a shape to the steps between rows and between columns, in elements."""
_FILLER = 1000.0
_OFFSET = 64
"""A view starts so many values into its memory, which keeps it as aligned as a kernel may expect."""


class Outputs(NamedTuple):
    """As the target stored them: flat, and as many as it gave."""

    scales: Array
    codes: Array
    tensor_scale: Array | None = None

    @property
    def given(self) -> list[Array]:
        return [part for part in self if part is not None]


@dataclass(frozen=True, eq=False)
class Tensor:
    inputs: Array
    why: str = ""
    view: str = ""
    outputs: Outputs | None = None
    where: str = ""
    """Its place in a capture."""
    judged: Array | None = None
    """For each block, unless all are judged."""

    @property
    def shape(self) -> Shape:
        rows, columns = self.inputs.shape
        return rows, columns

    @property
    def answer(self) -> Outputs:
        assert self.outputs is not None
        return self.outputs

    def __str__(self) -> str:
        return f"a {shape_text(self.shape)} tensor" + (f" ({self.view})" if self.view else "")

    def in_memory(self, source: Format) -> Array:
        """A copy. A view lies among other values, with room to read it as if it were contiguous."""
        if not self.view:
            return self.inputs.copy()
        steps = VIEWS[self.view](*self.shape)
        reaches = [step * (length - 1) for step, length in zip(steps, self.shape, strict=True)]
        size = sum(map(abs, reaches)) + self.inputs.size + _OFFSET + 1
        buffer = np.full(size, filler(source), self.inputs.dtype)
        start = _OFFSET - sum(reach for reach in reaches if reach < 0)
        strides = [step * buffer.itemsize for step in steps]
        view: Array = np.ndarray(self.shape, buffer.dtype, buffer, start * buffer.itemsize, strides)
        view[:] = self.inputs
        return view


def filler(source: Format) -> int:
    """The code of what lies around a tensor in memory."""
    return int(encode_array(_FILLER, source, overflow="saturate"))


def memory_of(view: Array) -> tuple[Array, int, tuple[int, ...]]:
    """The flat array that a laid-out tensor lies in, the index of its first value, and its steps."""
    buffer = view.reshape(-1) if view.base is None else view.base
    start = (view.ctypes.data - buffer.ctypes.data) // view.itemsize
    return buffer, start, tuple(stride // view.itemsize for stride in view.strides)


def in_groups(tensors: Iterable[Tensor], limit: int) -> Iterator[list[Tensor]]:
    """Each of up to `limit` values, or of one larger tensor."""
    group: list[Tensor] = []
    size = 0
    for tensor in tensors:
        if group and size + tensor.inputs.size > limit:
            yield group
            group, size = [], 0
        group.append(tensor)
        size += tensor.inputs.size
    if group:
        yield group


def shape_text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
