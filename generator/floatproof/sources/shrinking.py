"""Cuts a wrong tensor down to the smallest that is still wrong."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from floatproof.arrays.codec import encode_array
from floatproof.operations.batch import Batch
from floatproof.operations.evidence import Evidence
from floatproof.operations.reference import Reference
from floatproof.operations.tensors.batch import Tensors
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.operations.tensors.reference import MAX_SHOWN, TensorReference
from floatproof.operations.tensors.shapes import rounded_up
from floatproof.operations.tensors.tensor import Tensor
from floatproof.sources.shapes import TensorCalls
from floatproof.targets.failure import TargetFailure
from floatproof.workers.binding import Binding

_SMALL_SIDES = (3, 4, 5, 8, 9, 16, 17)


def run_shrinking(binding: Binding, batch: Batch, reference: Reference[Any]) -> Evidence:
    """The smallest wrong tensor, cut down for as long as it stays wrong."""
    assert isinstance(batch, Tensors) and isinstance(reference, TensorReference)
    task, smallest = batch.task, batch[np.array(reference.smallest_wrong(batch)[:1], int)]
    if not len(smallest):
        return Evidence()

    def first_wrong(tensors: Iterable[Tensor]) -> Tensors:
        try:
            tried = Tensors.of(task, TensorCalls(binding).run(tensors))
        except TargetFailure:
            return smallest
        wrong = reference.smallest_wrong(tried)
        return tried[wrong[0] : wrong[0] + 1] if wrong else smallest

    if (tensor := smallest.tensors[0]).view:
        smallest = first_wrong([replace(tensor, view="", outputs=None)])
    for axis in (0, 1, 0):
        smallest = first_wrong(
            _crops(task, smallest.tensors[0], axis, reference.example_of(smallest)[1][axis])
        )
    if (tensor := smallest.tensors[0]).inputs.size > MAX_SHOWN:
        smallest = first_wrong(
            [replace(tensor, inputs=np.full_like(tensor.inputs, encode_array(1.0, task.source)))]
        )
    example = reference.example_of(smallest)[0]
    return Evidence(examples=(example.model_copy(update={"snippet": binding.snippet(smallest)}),))


def _crops(task: QuantizeTensor, tensor: Tensor, axis: int, wrong_at: int) -> Iterator[Tensor]:
    """From the start, from the start of the wrong value's block, and from that value itself."""
    length, side = tensor.shape[axis], task.to.extent[axis] or 1
    multiple = task.parameters.multiple_of[axis]
    for size in sorted({rounded_up(size, multiple) for size in (*task.shapes.sides()[axis], *_SMALL_SIDES)}):
        for start in dict.fromkeys([0, wrong_at - wrong_at % side, wrong_at]):
            if size < length and start + size <= length:
                yield replace(
                    tensor, inputs=tensor.inputs.take(range(start, start + size), axis), outputs=None
                )
