"""Batches of whole tensors, and their cutting into runs, which are judged as single blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.packing import unpack
from floatproof.arrays.scale_layouts import gathered, places, reciprocals, stored_count
from floatproof.arrays.tiling import Tiling
from floatproof.catalog.extent import Extent
from floatproof.catalog.format import Format
from floatproof.operations.cases import Case, Cases
from floatproof.operations.codes import is_code
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.shapes import shape_text
from floatproof.operations.tensors.task import TensorTask


class Outputs(NamedTuple):
    """A quantizer's results as it stored them: flat, and as many as it gave."""

    scales: Array
    codes: Array
    tensor_scale: Array | None = None

    @property
    def given(self) -> list[Array]:
        return [part for part in self if part is not None]


@dataclass(frozen=True, eq=False)
class Tensor(Case):
    """One matrix, and what a quantizer made of it."""

    judged: Array | None = None
    """For each block, whether it is judged. None means that all are."""

    @classmethod
    def of(cls, inputs: Array, why: str = "") -> Self:
        return cls((inputs,), inputs.shape, why)

    @property
    def inputs(self) -> Array:
        return self.operands[0]

    @property
    def answer(self) -> Outputs:
        assert self.outputs is not None
        return Outputs(*self.outputs)

    def __str__(self) -> str:
        return f"a {shape_text(self.shape)} tensor" + (f" ({self.view})" if self.view else "")


_CHUNK = 1 << 17
_KEPT = 1 << 23
"""The most values whose runs stay in memory between the judge's passes."""


class Runs(Blocks):
    """Tensors cut into runs, so that they can be judged as blocks are.

    A run is up to 32 values side by side in one block, and carries that block's amax and scale. A row of 100
    values with one scale gives four runs. The last has 4 values, and 28 lanes of padding.
    """

    @cached_property
    def codes(self) -> Array:
        return self.arrays["codes"]

    @property
    def present(self) -> Array:
        return self.arrays["present"]

    @cached_property
    def amax(self) -> Array:
        return values_of(self.arrays["amax"], self.task.source)

    @cached_property
    def tensor_scale(self) -> Array:
        return self.arrays["tensor_scale"]

    @cached_property
    def tensor_amax(self) -> Array:
        return self.arrays["tensor_amax"]

    @property
    def magnitudes(self) -> tuple[Array, Format]:
        return self.arrays["amax"], self.task.source


class Tensors(Cases[Tensor]):
    task: TensorTask

    @cached_property
    def layout_errors(self) -> list[str]:
        """For each tensor, why its outputs cannot be read as declared, or nothing."""
        return [layout_error_of(self.task, tensor) for tensor in self.cases]

    def runs(self) -> Iterable[Runs]:
        """The runs of the tensors whose outputs can be read, a bounded chunk at a time."""
        return self._kept_runs if sum(tensor.inputs.size for tensor in self.cases) <= _KEPT else self._cut()

    @cached_property
    def _kept_runs(self) -> list[Runs]:
        return list(self._cut())

    def _cut(self) -> Iterator[Runs]:
        waiting: list[dict[str, Array]] = []

        def chunks() -> Iterator[Runs]:
            arrays = {name: np.concatenate([runs[name] for runs in waiting]) for name in waiting[0]}
            whole, step = Runs(self.task, arrays), _CHUNK // arrays["input"].shape[1]
            yield from (whole[start : start + step] for start in range(0, len(whole), step))

        for index, tensor in enumerate(self.cases):
            if not self.layout_errors[index]:
                waiting.append(_runs_of(self.task, tensor, index))
            if 2 * sum(runs["input"].size for runs in waiting) >= _CHUNK:
                yield from chunks()
                waiting = []
        if waiting:
            yield from chunks()


def layout_error_of(task: TensorTask, tensor: Tensor) -> str:
    (scales, _, tensor_scale), layout = tensor.answer, task.parameters.scale_layout
    for column, given, due in zip(task.results, tensor.answer, task.counts(tensor.shape), strict=False):
        if given is not None and given.size != due:
            return f"the number of {column.name.replace('_', ' ')} is {given.size:,}, but should be {due:,}"
    grid = task.to.extent.counts(tensor.shape)
    is_padded = stored_count(grid, layout) > grid[0] * grid[1]
    if is_padded and np.delete(scales, places(grid, layout).ravel()).any():
        return "the padding between the scales is not zero"
    if tensor_scale is not None and task.tensor is not None:
        stored = values_of(tensor_scale, task.tensor_format)
        if (stored != task.fixed_tensor_scale).any():
            return f"the tensor scale is {stored[0]:.9g}, which differs from --tensor-scale"
    return ""


def scales_of(task: TensorTask, tensor: Tensor) -> Array:
    """Each block's scale as it multiplies, in rows and columns."""
    format = task.to.scale
    scales = gathered(tensor.answer.scales, task.to.extent.counts(tensor.shape), task.parameters.scale_layout)
    if task.block_scales_divide:
        valid = is_code(scales, format)
        scales[valid] = reciprocals(scales[valid], format)
    return scales


def _block_indices(tiling: Tiling, extent: Extent) -> Array:
    """For each run, the number of its block within the tensor."""
    rows, columns = tiling.counts(extent)
    return tiling.spread(np.arange(rows * columns, dtype=np.uint32).reshape(rows, columns), extent)


def _runs_of(task: TensorTask, tensor: Tensor, index: int) -> dict[str, Array]:
    block, (rows, columns) = task.to, tensor.shape
    tiling, codes = Tiling(tensor.shape, block.extent), tensor.answer.codes.reshape(rows, -1)
    if layout := task.parameters.layout:
        codes = unpack(np.minimum(codes, 255), block, layout, columns)
    inputs = tiling.runs(tensor.inputs)
    largest = (inputs & task.source.rank_mask).max(axis=1)
    arrays = {
        "input": inputs,
        "codes": tiling.runs(codes),
        "present": tiling.runs(np.ones(tensor.shape, bool)),
        "scales": tiling.spread(scales_of(task, tensor), block.extent),
        "amax": tiling.spread(tiling.largest(largest, block.extent), block.extent),
        "tensor_scale": np.full(len(inputs), task.fixed_tensor_scale),
        "tensor_amax": np.full(len(inputs), np.nan),
        "tensor": np.full(len(inputs), index, np.uint32),
        "is_view": np.full(len(inputs), bool(tensor.view)),
        "run": np.arange(len(inputs), dtype=np.uint32),
        "scale_index": _block_indices(tiling, block.extent),
        "tensor_scale_index": np.zeros(len(inputs), np.uint32),
    }
    if block.tensor_scale and tensor.answer.tensor_scale is not None and task.tensor is None:
        format, extent = block.tensor_scale
        stored = values_of(tensor.answer.tensor_scale, format).reshape(extent.counts(tensor.shape))
        outer_amax = tiling.spread(tiling.largest(largest, extent), extent)
        arrays["tensor_scale"] = tiling.spread(stored, extent)
        arrays["tensor_scale_index"] = _block_indices(tiling, extent)
        arrays["tensor_amax"] = values_of(outer_amax, task.source)
        # A NaN or an infinity may reach every block under the same tensor scale.
        arrays["amax"] = np.where(outer_amax > task.source.max_rank, outer_amax, arrays["amax"])
    if tensor.judged is None:
        return arrays
    judged = tiling.spread(tensor.judged, block.extent)
    return {name: array[judged] for name, array in arrays.items()}
