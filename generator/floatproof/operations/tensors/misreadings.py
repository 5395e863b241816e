"""Models of a quantizer that has the wrong idea of a whole tensor.

Each reads the outputs another way, and fits if they are then all right.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.packing import layouts_for
from floatproof.arrays.scale_layouts import SCALE_LAYOUTS, gathered, laid_out, reciprocals
from floatproof.arrays.tiling import Tiling
from floatproof.catalog.block import MAX_SIDE, ScaledFormat, Size
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.operations.codes import low_bit_values
from floatproof.operations.diagnosis import WHOLE, Model
from floatproof.operations.quantize.criterion import QuantizerCriterion, criteria_for
from floatproof.operations.quantize.recipes import is_acceptable
from floatproof.operations.tensors.batch import Runs, Tensor, Tensors, layout_error_of, scales_of
from floatproof.operations.tensors.task import TensorTask

Reading = Callable[[TensorTask, Tensor], Tensor | None]
"""It gives None where it cannot be true."""
_SIZES: tuple[Size, ...] = ("tensor", "row", 16, 32, 64, 128, (32, 32), (64, 64), (128, 128))
_TAIL = 32
"""What a loop is taken to work in, where a block has no width of its own."""
_SHIFTS = {"one place": None, "one row": 0, "one column": 1}
_IGNORES_STRIDES = "it is wrong only on slices and transposes, and right on contiguous copies of them"


def misreadings(reference: QuantizerCriterion, sample: Tensors) -> Iterator[Model]:
    """The likelier and the more exact come first."""
    task = sample.task
    yield Model(WHOLE, {"ignores_strides": _IGNORES_STRIDES}, partial(_wrong_without_strides, task))
    if any(sample.layout_errors):
        words = "it returns the codes before the scales: if that is meant, give --returns codes,scales"
        yield _model({"outputs_swapped": words}, task, _swapped)
    yield from _other_scale_layouts(task)
    yield from _other_packings(task)
    if task.to.extent.rows == 1 and task.to.extent.columns:
        words = "it makes blocks of the flat tensor, so they run from row to row"
        yield _model({"blocks_span_rows": words}, task, _flattened)
    words = "only the short blocks at the end of a row or a column are wrong"
    if task.to.extent.columns or _is_wrong_only_in_tails(reference, sample):
        yield _model({"wrong_tail": words}, task, _whole_blocks)
    yield from _other_formats(task)
    for (distance, axis), step in product(_SHIFTS.items(), (1, -1)):
        words = f"each scale is stored {distance} too {'late' if step > 0 else 'early'}"
        yield _model({"scales_shifted": words}, task, partial(_shifted_back, axis, step))
    if any(sample.layout_errors) or any(_shows_a_mix_up(reference, runs) for runs in sample.runs()):
        words = "its scales are zero or those of other blocks, as when their index or their stride is wrong"
        for one in [reference, *criteria_for(task, task.judging_recipes)]:
            yield _model({"scales_misplaced": words}, task, partial(_put_in_place, one))


def _model(causes: dict[str, str], task: TensorTask, reading: Reading | None = None) -> Model:
    return Model(WHOLE, causes, partial(_wrong, task, reading or _trimmed))


def _declaring(task: TensorTask, **changes: Any) -> TensorTask:
    return replace(task, parameters=task.parameters.model_copy(update=changes))


def _other_scale_layouts(task: TensorTask) -> Iterator[Model]:
    declared = task.parameters
    if declared.scale_layout == "swizzled":
        yield _model({"padding_not_zero": "the padding between its swizzled scales is not zero"}, task)
    for is_inverted, layout in product((False, True), SCALE_LAYOUTS):
        changed = _declaring(task, scale_layout=None if layout == "row_major" else layout)
        if is_inverted:
            changed = _declaring(changed, scales_divide=None if declared.scales_divide else True)
        if causes := _undeclared(task, changed):
            yield _model(causes, changed)


def _other_packings(task: TensorTask) -> Iterator[Model]:
    declared, has_odd_blocks = task.parameters.layout, (task.to.extent.columns or 0) % 2
    for packing in (None, *layouts_for(task.to.element)):
        if packing == declared or (packing == "split_halves" and has_odd_blocks):
            continue
        cause = (
            "swapped_nibbles" if {packing, declared} == {"low_first", "high_first"} else "different_layout"
        )
        words = f"its elements are packed: give --layout {packing}" if packing else "leave --layout out"
        yield _model({cause: words}, _declaring(task, layout=packing))


def _other_formats(task: TensorTask) -> Iterator[Model]:
    block = task.to
    for other in _other_elements(block):
        words = f"its codes are those of {other.element.name}, not of {block.element.name}"
        yield _model({"wrong_element_format": words}, replace(task, to=other))
    # That packing follows the blocks, so it cannot be read with others.
    if task.parameters.layout == "split_halves":
        return
    for size in _SIZES:
        if (resized := _changed(block, size=size)) and resized.extent != block.extent:
            words = f"it has one scale for each {resized.extent}, not for each {block.extent}"
            yield _model({"different_extent": words}, replace(task, to=resized))
    if block.extent.rows == 1 and (turned := _changed(block, size=(block.extent.columns or MAX_SIDE, 1))):
        words = "its blocks run down the columns, and not along the rows"
        yield _model({"different_extent": words}, replace(task, to=turned))


def _is_wrong_only_in_tails(reference: QuantizerCriterion, sample: Tensors) -> bool:
    """For blocks as wide as their row. A wrong scale spoils all of a row, and not just its tail."""
    return not any((reference.wrong(runs) & runs.present.all(axis=1)).any() for runs in sample.runs())


def _shows_a_mix_up(reference: QuantizerCriterion, runs: Runs) -> bool:
    """Another rule gives a scale near the right one, which may be that of another block by chance."""
    compared, got = reference.compare(runs), runs.scale_values
    due = values_of(compared.scales, runs.task.to.scale)
    is_near = (got <= 2 * due) & (due <= 2 * got)
    return bool(
        (compared.wrong_scales & (runs.amax > 0) & (~is_near | any_in_row(compared.wrong_lanes))).any()
    )


def _undeclared(task: TensorTask, actual: TensorTask) -> dict[str, str]:
    causes, layout = {}, actual.parameters.scale_layout or "row_major"
    if actual.parameters.scales_divide != task.parameters.scales_divide:
        what = "tensor scale" if task.to.tensor_scale else "scale"
        causes["inverted_scale"] = (
            f"its {what} divides where one that multiplies is due: if that is meant, give --scales-divide"
            if actual.parameters.scales_divide
            else f"its {what} multiplies: leave --scales-divide out"
        )
    if actual.parameters.scale_layout != task.parameters.scale_layout:
        is_swizzle = "swizzled" in (layout, task.parameters.scale_layout)
        cause = "different_scale_layout" if is_swizzle else "scales_transposed"
        causes[cause] = (
            f"by their indices, its scales are {layout}: if that is meant, give --scale-layout {layout}"
        )
    return causes


def _changed(block: ScaledFormat, **changes: Any) -> ScaledFormat | None:
    try:
        return ScaledFormat(**{name: getattr(block, name) for name in block.__dataclass_fields__} | changes)
    except InputError:
        return None


def _other_elements(block: ScaledFormat) -> Iterator[ScaledFormat]:
    """Each with its own range, and with scales that were chosen for the declared element."""
    for element in builtin_catalog().formats.values():
        # Where the codes mean the same in both, it is the scale that is wrong.
        means_the_same = (
            element.mantissa_bits == block.element.mantissa_bits and element.bias == block.element.bias
        )
        if element.bits != block.element.bits or (means_the_same and element.max <= block.element.max):
            continue
        fills = [block.element.max, *(value for one in block.recipes.values() for _, value in one.largest)]
        for largest in [None, *dict.fromkeys(value for value in fills if value < element.max)]:
            filled = (
                replace(one, largest=((element.name, largest),)) if largest else one
                for one in block.known_recipes
            )
            if other := _changed(block, element=element, known_recipes=tuple(filled)):
                yield other


def _wrong(task: TensorTask, reading: Reading, batch: Tensors) -> Array:
    read = []
    for tensor in batch.cases:
        other = reading(task, tensor)
        if other is None or layout_error_of(task, other):
            return np.ones(len(batch), bool)
        read.append(other)
    again = Tensors.of(task, read)
    return np.full(len(batch), not (any(map(len, again.runs())) and is_acceptable(task, again.runs)))


def _wrong_without_strides(task: TensorTask, batch: Tensors) -> Array:
    """A view is excused if its twin is there. To ignore strides, it must be wrong on ordinary values."""
    contiguous = [tensor for tensor in batch.cases if not tensor.view]
    has_twins = {tensor.shape for tensor in batch.cases} == {tensor.shape for tensor in contiguous}
    ordinary = Tensors.of(task, [tensor for tensor in batch.cases if tensor.view and tensor.why == "shape"])
    if not (has_twins and len(ordinary) and _wrong(task, lambda _, tensor: tensor, ordinary).any()):
        return np.ones(len(batch), bool)
    return np.full(len(batch), _wrong(task, lambda _, tensor: tensor, Tensors.of(task, contiguous)).any())


def _with(tensor: Tensor, judged: Array | None = None, **outputs: Array) -> Tensor:
    return replace(tensor, outputs=tensor.answer._replace(**outputs).given, judged=judged)


def _trimmed(task: TensorTask, tensor: Tensor) -> Tensor | None:
    """Without what lies between or after the outputs, such as the rest of a C function's buffer."""
    (scales, codes, _), (scale_count, code_count, *_) = tensor.answer, task.counts(tensor.shape)
    layout = task.parameters.scale_layout
    if layout == "swizzled":
        # A C function need not write the padding at the end.
        scales = np.pad(scales, (0, max(scale_count - scales.size, 0)))
    if scales.size < scale_count:
        return None
    grid = gathered(scales[:scale_count], task.to.extent.counts(tensor.shape), layout)
    return _with(tensor, scales=laid_out(grid, layout), codes=codes[:code_count])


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


def _shifted_back(axis: int | None, step: int, task: TensorTask, tensor: Tensor) -> Tensor | None:
    if layout_error_of(task, tensor):
        return None
    layout, grid = task.parameters.scale_layout, task.to.extent.counts(tensor.shape)
    scales, order = (
        gathered(tensor.answer.scales, grid, layout),
        np.arange(grid[0] * grid[1]).reshape(grid),
    )
    # What was shifted over an end may be lost.
    survives = np.sign(np.roll(order, -step, axis) - order) == step
    return _with(tensor, survives, scales=laid_out(np.roll(scales, -step, axis), layout))


def _put_in_place(reference: QuantizerCriterion, task: TensorTask, tensor: Tensor) -> Tensor | None:
    """Each wrong scale must be blank, or be right for another block."""
    clean = _trimmed(task, tensor)
    if clean is None or layout_error_of(task, clean):
        return None
    tiling, format = Tiling(tensor.shape, task.to.extent), task.to.scale
    compared = [(reference.compare(runs), runs) for runs in Tensors.of(task, [clean]).runs()]

    def of_blocks(of_runs: list[Array]) -> Array:
        return tiling.largest(np.concatenate(of_runs), task.to.extent)

    is_wrong = of_blocks([one.wrong_scales for one, _ in compared])
    is_free = of_blocks([~np.isfinite(runs.amax) | (runs.amax == 0) for _, runs in compared])
    due, got = of_blocks([one.scales for one, _ in compared]), scales_of(task, clean)
    # A block of zeros may have any scale, so with one of those there is no telling what was borrowed.
    is_borrowed = _is_among(task, got[is_wrong], due) | is_free.any()
    is_nonfinite = of_blocks([any_in_row(runs.nonfinite) for _, runs in compared])
    if not (is_borrowed | (got[is_wrong] == 0)).all() or (is_nonfinite & (got == 0)).any():
        return None
    # Elements that were rounded against the wrong scales agree with those, and say nothing more.
    agree = ~of_blocks([any_in_row(one.wrong_lanes) for one, _ in compared])
    scales = np.where(is_wrong | is_free, due, got)
    stored = reciprocals(scales, format) if task.block_scales_divide else scales
    return _with(clean, ~is_free & ~(is_wrong & agree), scales=laid_out(stored, task.parameters.scale_layout))


def _is_among(task: TensorTask, scales: Array, others: Array) -> Array:
    """A wide scale may differ by what another order of operations allows."""
    format = task.to.scale
    values, known = low_bit_values(scales, format), np.sort(values_of(others, format).ravel())
    near = 4 * float(task.source.epsilon + format.epsilon) if task.to.has_wide_scale else 0
    first = np.searchsorted(known, values * (1 - near))
    return np.asarray(first < np.searchsorted(known, values * (1 + near), "right"))
