"""Models of a quantizer that has the wrong idea of a whole tensor.

Each reads the outputs another way, and fits if they are then all right. The faults that a checkpoint can have
too come from the table in quantize/misreadings.py.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.scale_layouts import laid_out, reciprocals
from floatproof.arrays.tiling import Tiling
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.errors import InputError
from floatproof.catalog.extent import MAX_SIDE, Size
from floatproof.catalog.format import Format
from floatproof.operations.codes import low_bit_values
from floatproof.operations.diagnosis import WHOLE, Causes, Model
from floatproof.operations.quantize.criterion import QuantizerCriterion, criteria_for
from floatproof.operations.quantize.factors import usual_gain, without_gain
from floatproof.operations.quantize.misreadings import Misreading, Storage, misreadings
from floatproof.operations.quantize.recipes import Batches, is_acceptable
from floatproof.operations.tensors.batch import Runs, Tensor, Tensors, layout_error_of, scales_of
from floatproof.operations.tensors.task import TensorTask

Reading = Callable[[TensorTask, Tensor], Tensor | None]
"""A function that reads a tensor's outputs another way, or gives None where that cannot be done."""
_SIZES: tuple[Size, ...] = ("tensor", "row", 16, 32, 64, 128, (32, 32), (64, 64), (128, 128))
_TAIL = 32
"""The width that a loop is taken to work in, where a block has no width of its own."""
_IGNORES_STRIDES = (
    "results are wrong for slices and transposes, but right for contiguous copies of the same tensors"
)


def whole_models(criterion: QuantizerCriterion, sample: Tensors) -> Iterator[Model]:
    """Every model of a wrong idea of the whole tensor. The likelier and the more exact come first."""
    task, declared = sample.task, sample.task.storage
    yield Model(WHOLE, {"ignores_strides": _IGNORES_STRIDES}, partial(_wrong_without_strides, task))
    if any(sample.layout_errors):
        words = "the codes are returned before the scales. If this is intended, add --returns codes,scales"
        yield _model({"outputs_swapped": words}, task, _swapped)
    if declared.scale_layout == "swizzled":
        yield _model({"padding_not_zero": "the padding between the swizzled scales is not zero"}, task)
    gain = next((usual_gain(criterion, runs) for runs in sample.runs()), 1)
    for misreading in misreadings(declared, gain):
        yield from _models_of(misreading, task)
    if task.to.extent.rows == 1 and task.to.extent.columns:
        words = "the tensor is flattened before it is split into blocks, so blocks cross row boundaries"
        yield _model({"blocks_span_rows": words}, task, _flattened)
    words = "only the partial blocks at the end of a row or a column are wrong"
    if task.to.extent.columns or _is_wrong_only_in_tails(criterion, sample):
        yield _model({"wrong_tail": words}, task, _whole_blocks)
    yield from _other_extents(task)
    if any(sample.layout_errors) or any(_shows_a_mix_up(criterion, runs) for runs in sample.runs()):
        words = "some scales are zero or belong to other blocks, which suggests a wrong index or stride"
        for rule in [criterion, *criteria_for(task, task.judging_recipes)]:
            yield _model({"scales_misplaced": words}, task, partial(_put_in_place, rule))


def _model(causes: Causes, task: TensorTask, reading: Reading | None = None, gain: float = 1) -> Model:
    return Model(WHOLE, causes, partial(_wrong, task, reading or _trimmed, gain=gain))


def _models_of(misreading: Misreading, task: TensorTask) -> Iterator[Model]:
    """An entry of the table as models of a task's outputs: one for each range that its element may fill."""
    actual = misreading.storage
    if actual.layout == "split_halves" and (task.to.extent.columns or 0) % 2:
        return
    declared = {
        "layout": actual.layout,
        "scale_layout": None if actual.scale_layout == "row_major" else actual.scale_layout,
        "scales_divide": actual.scales_divide or None,
    }
    parameters = task.parameters.model_copy(update=declared)
    for format in [task.to] if actual.element == task.to.element else _with_element(task.to, actual.element):
        changed = replace(task, to=format, parameters=parameters)
        yield _model(misreading.with_remedies, changed, partial(_read_as, actual), actual.gain)


def _other_extents(task: TensorTask) -> Iterator[Model]:
    block = task.to
    # That packing follows the blocks, so it cannot be read with others.
    if task.parameters.layout == "split_halves":
        return
    for size in _SIZES:
        if (resized := _changed(block, size=size)) and resized.extent != block.extent:
            words = (
                f"there is one scale for each {resized.extent}, but there should be one for each "
                f"{block.extent}"
            )
            yield _model({"different_extent": words}, replace(task, to=resized))
    if block.extent.rows == 1 and (turned := _changed(block, size=(block.extent.columns or MAX_SIDE, 1))):
        words = "the blocks run down the columns instead of along the rows"
        yield _model({"different_extent": words}, replace(task, to=turned))


def _is_wrong_only_in_tails(reference: QuantizerCriterion, sample: Tensors) -> bool:
    """Whether every whole run is right. A wrong scale would spoil all of a row, and not just its tail."""
    return not any((reference.wrong(runs) & runs.present.all(axis=1)).any() for runs in sample.runs())


def _shows_a_mix_up(reference: QuantizerCriterion, runs: Runs) -> bool:
    """Whether a wrong scale is too far off for another rule, which may give another block's by chance."""
    compared, got = reference.compare(runs), runs.scale_values
    due = values_of(compared.scales, runs.task.to.scale)
    is_near = (got <= 2 * due) & (due <= 2 * got)
    return bool(
        (compared.wrong_scales & (runs.amax > 0) & (~is_near | any_in_row(compared.wrong_lanes))).any()
    )


def _changed(block: ScaledFormat, **changes: Any) -> ScaledFormat | None:
    try:
        return ScaledFormat(**{name: getattr(block, name) for name in block.__dataclass_fields__} | changes)
    except InputError:
        return None


def _with_element(block: ScaledFormat, element: Format) -> Iterator[ScaledFormat]:
    """The format with another element: with that element's own range, and with the declared one's."""
    fills = [block.element.max, *(value for recipe in block.recipes.values() for _, value in recipe.largest)]
    for largest in [None, *dict.fromkeys(value for value in fills if value < element.max)]:
        filled = (
            replace(recipe, largest=((element.name, largest),)) if largest else recipe
            for recipe in block.known_recipes
        )
        if other := _changed(block, element=element, known_recipes=tuple(filled)):
            yield other


def _wrong(task: TensorTask, reading: Reading, batch: Tensors, gain: float = 1) -> Array:
    """True for every tensor, unless all of them pass when they are read this way."""
    read = []
    for tensor in batch.cases:
        other = reading(task, tensor)
        if other is None or layout_error_of(task, other):
            return np.ones(len(batch), bool)
        read.append(other)
    again: Batches = Tensors.of(task, read).runs
    if gain != 1:
        again = [without_gain(runs, gain) for runs in again()].copy
    return np.full(len(batch), not (any(map(len, again())) and is_acceptable(task, again)))


def _wrong_without_strides(task: TensorTask, batch: Tensors) -> Array:
    """True for every tensor, unless views of ordinary values fail and their contiguous twins pass."""
    contiguous = [tensor for tensor in batch.cases if not tensor.view]
    has_twins = {tensor.shape for tensor in batch.cases} == {tensor.shape for tensor in contiguous}
    ordinary = Tensors.of(task, [tensor for tensor in batch.cases if tensor.view and tensor.why == "shape"])
    if not (has_twins and len(ordinary) and _wrong(task, lambda _, tensor: tensor, ordinary).any()):
        return np.ones(len(batch), bool)
    return np.full(len(batch), _wrong(task, lambda _, tensor: tensor, Tensors.of(task, contiguous)).any())


def _with(tensor: Tensor, judged: Array | None = None, **outputs: Array) -> Tensor:
    return replace(tensor, outputs=tensor.answer._replace(**outputs).given, judged=judged)


def _trimmed(task: TensorTask, tensor: Tensor) -> Tensor | None:
    return _read_as(task.storage, task, tensor)


def _read_as(actual: Storage, task: TensorTask, tensor: Tensor) -> Tensor | None:
    """The tensor as the task declares it, without padding, such as the rest of a C function's buffer."""
    (scales, codes, _), grid = tensor.answer, task.to.extent.counts(tensor.shape)
    count = actual.scale_count(grid)
    if actual.scale_layout == "swizzled" or actual.is_padded:
        # A C function need not write the padding at the end.
        scales = np.pad(scales, (0, max(count - scales.size, 0)))
    if scales.size < count or (any(actual.shift) and layout_error_of(task, tensor)):
        return None
    row, column = np.indices(grid, sparse=True)
    places, is_kept = actual.scale_places(row, column, grid)
    codes = codes[: task.counts(tensor.shape)[1]]
    return _with(
        tensor,
        None if is_kept.all() else is_kept,
        scales=laid_out(scales[places], task.parameters.scale_layout),
        codes=((codes & 15) << 4) | (codes >> 4) if actual.swaps_nibbles else codes,
    )


def _swapped(task: TensorTask, tensor: Tensor) -> Tensor:
    return _with(tensor, scales=tensor.answer.codes, codes=tensor.answer.scales)


def _flattened(task: TensorTask, tensor: Tensor) -> Tensor | None:
    rows, columns = tensor.shape
    if columns % (task.to.extent.columns or 1) == 0 or rows == 1:
        return tensor
    return _trimmed(task, replace(tensor, operands=(tensor.inputs.reshape(1, -1),), shape=(1, tensor.size)))


def _whole_blocks(task: TensorTask, tensor: Tensor) -> Tensor | None:
    (rows, columns), (height, width) = tensor.shape, task.to.extent
    whole = np.zeros(task.to.extent.counts(tensor.shape), bool)
    whole_down = rows // height if height else 1
    whole_across = columns // width if width else int(columns % _TAIL == 0)
    whole[:whole_down, :whole_across] = True
    if not layout_error_of(task, tensor):
        return _with(tensor, whole)
    if whole.all():
        return None
    # With too few outputs there is no telling which block each is for.
    counts = task.counts(tensor.shape)
    return _with(
        tensor,
        np.zeros_like(whole),
        scales=np.zeros(counts[0], np.uint8),
        codes=np.zeros(counts[1], np.uint8),
    )


def _put_in_place(reference: QuantizerCriterion, task: TensorTask, tensor: Tensor) -> Tensor | None:
    """The tensor with the right scales, if each wrong scale is zero or is right for another block."""
    clean = _trimmed(task, tensor)
    if clean is None or layout_error_of(task, clean):
        return None
    tiling, format = Tiling(tensor.shape, task.to.extent), task.to.scale
    compared = [(reference.compare(runs), runs) for runs in Tensors.of(task, [clean]).runs()]

    def of_blocks(of_runs: list[Array]) -> Array:
        return tiling.largest(np.concatenate(of_runs), task.to.extent)

    is_wrong = of_blocks([found.wrong_scales for found, _ in compared])
    is_free = of_blocks([~np.isfinite(runs.amax) | (runs.amax == 0) for _, runs in compared])
    due, got = of_blocks([found.scales for found, _ in compared]), scales_of(task, clean)
    # A block of zeros may have any scale, so with one of those there is no telling what was borrowed.
    is_borrowed = _is_among(task, got[is_wrong], due) | is_free.any()
    is_nonfinite = of_blocks([any_in_row(runs.nonfinite) for _, runs in compared])
    if not (is_borrowed | (got[is_wrong] == 0)).all() or (is_nonfinite & (got == 0)).any():
        return None
    # Elements that were rounded against the wrong scales agree with those, and say nothing more.
    agree = ~of_blocks([any_in_row(found.wrong_lanes) for found, _ in compared])
    scales = np.where(is_wrong | is_free, due, got)
    stored = reciprocals(scales, format) if task.block_scales_divide else scales
    return _with(clean, ~is_free & ~(is_wrong & agree), scales=laid_out(stored, task.parameters.scale_layout))


def _is_among(task: TensorTask, scales: Array, others: Array) -> Array:
    """Whether each scale is one of the others, up to what another order of operations allows."""
    format = task.to.scale
    values, known = low_bit_values(scales, format), np.sort(values_of(others, format).ravel())
    near = 4 * float(task.source.epsilon + format.epsilon) if task.to.has_wide_scale else 0
    first = np.searchsorted(known, values * (1 - near))
    return np.asarray(first < np.searchsorted(known, values * (1 + near), "right"))
