"""The source of a check of whole tensors: shapes, views and extreme values, and the smallest that fails."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from floatproof.arrays.codec import encode_array
from floatproof.catalog.block import WHOLE
from floatproof.catalog.errors import InputError
from floatproof.operations.batch import Batch
from floatproof.operations.codes import hex_words
from floatproof.operations.evidence import Evidence
from floatproof.operations.reference import Reference
from floatproof.operations.tensors import cases
from floatproof.operations.tensors.batch import Tensors
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.operations.tensors.reference import MAX_SHOWN, TensorReference
from floatproof.operations.tensors.tensor import VIEWS, Outputs, Shape, Tensor, in_groups, shape_text
from floatproof.reports.schema import Example
from floatproof.sources.salvage import error_of
from floatproof.targets.failure import TargetFailure
from floatproof.workers.binding import Binding

Refusals = list[tuple[Tensor, TargetFailure]]
_VALUES_A_CALL = 1 << 19
_ROOMY_ENOUGH = 1 << 16
_SMALL_SIDES = (3, 4, 5, 8, 9, 16, 17)


def run_shapes(binding: Binding) -> tuple[Batch, Evidence]:
    """The tensors that got an answer, and what is known of the others."""
    task = binding.task
    assert isinstance(task, QuantizeTensor)
    (shaped,) = task.cases()
    offered = [one for one in shaped.tensors if binding.placements == "strided" or not one.view]
    ran, refused = _answered(binding, task, offered)
    shapes = [tensor.shape for tensor in ran if not tensor.view]
    if not shapes:
        tensor, failure = next(one for one in refused if one[0].shape == cases.roomy_shape(task.to.extent))
        raise _located(binding, task, tensor, f"it takes no shape: {failure.message}")
    extreme, raised = _answered(binding, task, cases.value_cases(task, _roomiest(task, shapes)))
    unspecified, error = {}, Evidence()
    for tensor, failure in raised:
        if tensor.why in ("nan", "infinity"):
            unspecified[tensor.why] = {failure.message}
        elif not error.error:
            words = f"{failure.message}, though it takes other values of this shape"
            error = error_of(_located(binding, task, tensor, words))
    blocks, too_large = _answered(binding, task, cases.block_cases(task))
    refused += [one for one in too_large if one[0].why == "blocks"]
    seen = error + Evidence(unspecified=unspecified, behaviour=_support(ran + blocks, refused))
    if task.to.extent != WHOLE and all(task.to.extent.counts(shape) == (1, 1) for shape in shapes):
        seen += Evidence(
            notes=("It refused every tensor of more than one block, so a mix-up would not show.",)
        )
    return Tensors.of(task, ran + extreme + blocks), seen


def run_shrinking(binding: Binding, batch: Batch, reference: Reference[Any]) -> Evidence:
    """The smallest wrong tensor, cut down for as long as it stays wrong."""
    assert isinstance(batch, Tensors) and isinstance(reference, TensorReference)
    task, smallest = batch.task, batch[np.array(reference.smallest_wrong(batch)[:1], int)]
    if not len(smallest):
        return Evidence()

    def first_wrong(tensors: Iterable[Tensor]) -> Tensors:
        try:
            tried = Tensors.of(task, _answered(binding, task, tensors)[0])
        except TargetFailure:
            return smallest
        wrong = reference.smallest_wrong(tried)
        return tried[wrong[0] : wrong[0] + 1] if wrong else smallest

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
    for size in sorted({*cases.sides(task.to.extent)[axis], *_SMALL_SIDES}):
        for start in dict.fromkeys([0, wrong_at - wrong_at % side, wrong_at]):
            if size < length and start + size <= length:
                yield replace(
                    tensor, inputs=tensor.inputs.take(range(start, start + size), axis), outputs=None
                )


def _roomiest(task: QuantizeTensor, shapes: Sequence[Shape]) -> Shape:
    if (roomy := cases.roomy_shape(task.to.extent)) in shapes:
        return roomy
    modest = [shape for shape in shapes if shape[0] * shape[1] <= _ROOMY_ENOUGH]
    return modest[-1] if modest else shapes[0]


def _answered(
    binding: Binding, task: QuantizeTensor, tensors: Iterable[Tensor]
) -> tuple[list[Tensor], Refusals]:
    ran, refused = [], []
    for group in in_groups(tensors, _VALUES_A_CALL):
        for tensor, outcome in zip(group, _outcomes(binding, task, group), strict=True):
            if isinstance(outcome, TargetFailure):
                refused.append((tensor, outcome))
            else:
                ran.append(replace(tensor, outputs=outcome))
    return ran, refused


def _outcomes(binding: Binding, task: QuantizeTensor, group: list[Tensor]) -> list[Outputs | TargetFailure]:
    """An abort or an exit ends the whole call, so the tensors then go one at a time."""
    try:
        return binding.call_on_tensors(Tensors.of(task, group))
    except TargetFailure as failure:
        if failure.how == "unusable":
            raise InputError(f"cannot run {binding.worker.target.what}: {failure.message}") from None
        if len(group) == 1 and failure.how != "raised":
            raise _located(binding, task, group[0], failure.message) from None
        if len(group) == 1:
            return [failure]
        outcomes = [outcome for tensor in group for outcome in _outcomes(binding, task, [tensor])]
        if not any(isinstance(outcome, TargetFailure) for outcome in outcomes):
            raise TargetFailure(
                "located", f"{failure.message}; no single tensor does that on its own"
            ) from None
        return outcomes


def _located(binding: Binding, task: QuantizeTensor, tensor: Tensor, message: str) -> TargetFailure:
    words = hex_words(tensor.inputs.ravel()[:MAX_SHOWN], task.source.bits)
    example = Example(
        input=words,
        input_value=f"{tensor.inputs.size:,} values" if tensor.inputs.size > 1 else "",
        where=f"in {tensor}",
        reason=cases.WHY[tensor.why],
        snippet=binding.snippet(Tensors.of(task, [tensor])),
    )
    return TargetFailure("located", message, example)


def _support(ran: list[Tensor], refused: Refusals) -> dict[str, set[str]]:
    shapes = {tensor.shape for tensor in ran}
    unsupported = [(tensor, failure) for tensor, failure in refused if not tensor.view]
    seen = {"shapes": f"{len(shapes)} ran"}
    if unsupported:
        listed = ", ".join(shape_text(tensor.shape) for tensor, _ in unsupported[:3])
        seen["unsupported_shapes"] = f"{len(unsupported)}, such as {listed}: {unsupported[0][1].message}"
    if views := [view for view in VIEWS if view not in {tensor.view for tensor in ran}]:
        seen["unsupported_views"] = ", ".join(views)
    return {aspect: {words} for aspect, words in seen.items()}
