"""The exact engine's answers for whole tensors: as outputs, as a table, as JSON and as arrays."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.packing import pack
from floatproof.arrays.scale_layouts import laid_out, reciprocals
from floatproof.catalog.extent import WHOLE, Extent
from floatproof.catalog.recipe import Recipe
from floatproof.exact.blocks import Quantizer, dequantize_block
from floatproof.exact.magnitudes import ONE
from floatproof.exact.mode import Leeway, leeways
from floatproof.exact.number import Number
from floatproof.exact.recipes import CAST, IEEE
from floatproof.exact.rounding import number_of
from floatproof.exact.scalar import code_for
from floatproof.operations import golden
from floatproof.operations.golden import Document
from floatproof.operations.shapes import Shape, shape_text
from floatproof.operations.table import CODE, Answer, Row, Table
from floatproof.operations.tensors import cases
from floatproof.operations.tensors.batch import Outputs, Tensor
from floatproof.operations.tensors.matrix_task import require_exportable
from floatproof.operations.tensors.task import TensorTask


class Answered(NamedTuple):
    tensor: Tensor
    """The tensor with its outputs, stored as the task declares."""
    scales: Array
    """The tensor's scales, in rows and columns."""
    values: Array
    """What each element stands for, as Numbers."""


def answered(task: TensorTask, recipe: Recipe, tensor: Tensor, leeway: Leeway = CAST.leeway) -> Answered:
    """The exact engine's outputs for a tensor. A tensor scale is derived, unless the task fixes it."""
    block, quantizer = task.to, Quantizer(task.to, recipe, task.source)
    numbers = np.fromiter((number_of(code, task.source) for code in tensor.inputs.ravel().tolist()), object)
    numbers = numbers.reshape(tensor.shape)
    held, tensor_codes = np.empty(tensor.shape, object), []
    for _, part in _blocks(tensor.shape, block.tensor_scale.extent if block.tensor_scale else WHOLE):
        if block.tensor_scale and task.tensor is None:
            held[part].fill(quantizer.derived_tensor(numbers[part].flat))
            stored = quantizer.switched(held[part].flat[0], task.tensor_scale_divides)
            tensor_codes.append(code_for(stored, task.tensor_format, IEEE))
        else:
            held[part].fill(quantizer.tensor_for(task.tensor, task.tensor_scale_divides))

    scales = np.empty(block.extent.counts(tensor.shape), unsigned(block.scale.bits))
    codes, values = np.empty(tensor.shape, unsigned(block.element.bits)), np.empty(tensor.shape, object)
    for place, part in _blocks(tensor.shape, block.extent):
        tensor_scale: Number = held[part].flat[0]
        quantized = quantizer.block(list(numbers[part].flat), tensor_scale, leeway)
        stands_for = dequantize_block(
            quantized, block, quantizer.switched(tensor_scale) if block.tensor_scale else ONE
        )
        scales[place], shape = quantized.scale, codes[part].shape
        codes[part] = np.reshape(quantized.codes, shape)
        values[part] = np.fromiter(stands_for, object).reshape(shape)

    if task.block_scales_divide:
        scales = reciprocals(scales, block.scale)
    outputs = Outputs(
        laid_out(scales, task.parameters.scale_layout),
        (pack(codes, block, task.parameters.layout) if task.parameters.layout else codes).ravel(),
        np.array(tensor_codes, unsigned(task.tensor_format.bits)) if tensor_codes else None,
    )
    return Answered(replace(tensor, outputs=outputs.given), scales, values)


def _blocks(shape: Shape, extent: Extent) -> Iterator[tuple[tuple[int, int], tuple[slice, slice]]]:
    height, width = (side or length for side, length in zip(extent, shape, strict=True))
    for down, across in product(*map(range, extent.counts(shape))):
        yield (
            (down, across),
            (slice(down * height, (down + 1) * height), slice(across * width, (across + 1) * width)),
        )


def table_shape(task: TensorTask) -> Shape:
    """The one shape of the exports whose rows all have one width."""
    rows, columns = next(iter(task.parameters.shape), (33, (task.to.extent.columns or 32) + 1))
    require_exportable((rows, columns))
    return rows, columns


def golden_tensors(task: TensorTask, of_one_shape: bool = False) -> list[Answered]:
    """The exported tensors: ragged shapes, and then the extreme values in one shape. All are finite."""
    height, width = task.to.extent.rows or 1, task.to.extent.columns or 32
    shapes: list[Shape] = [
        (1, 1),
        (2, 1),
        (1, width + 1),
        (2, 4 * width + 1),
        (33, width + 1),
        (129, 2),
        (height + 1, width + 1),
    ]
    of_values: Shape = (2, width + 1)
    if task.parameters.shape or of_one_shape:
        shapes = [of_values := table_shape(task)]
    tensors = [cases.ordinary(task, shape) for shape in dict.fromkeys(shapes)]
    tensors += [
        tensor
        for tensor in cases.value_cases(task, of_values)
        if tensor.why not in ("flat", "nan", "infinity")
    ]
    return [answered(task, task.recipe, tensor) for tensor in tensors]


def _alternative(task: TensorTask, right: Answered) -> Answered:
    """What a library may give instead, as MXINT8 may stop at -127/64."""
    leeway = leeways(task.to.element, CAST.overflow)[-1]
    return answered(task, task.recipe, right.tensor, leeway) if leeway else right


def _answers(right: Array, other: Array) -> list[Answer]:
    return [Answer(CODE, *pair) for pair in zip(right.ravel().tolist(), other.ravel().tolist(), strict=True)]


def table(task: TensorTask) -> Table:
    rows, widths = [], []
    for golden_tensor in golden_tensors(task, of_one_shape=True):
        right, other = (
            golden_tensor.tensor.answer.given,
            _alternative(task, golden_tensor).tensor.answer.given,
        )
        widths = [column.bits for part, column in zip(right, task.results, strict=False) for _ in part]
        answers = _answers(np.concatenate(right), np.concatenate(other))
        inputs = golden_tensor.tensor.inputs.ravel().tolist()
        numbers = [number_of(code, task.source) for code in inputs]
        rows.append(Row(golden_tensor.tensor.why, inputs, answers, numbers, list(golden_tensor.values.flat)))
    return Table([task.source.bits] * len(rows[0].inputs), widths, None, rows)


def arrays_of(right: Answered) -> dict[str, Array]:
    """A tensor's exported arrays: the inputs and the elements by rows, and the rest flat."""
    scales, codes, tensor_scale = right.tensor.answer
    arrays = {
        "input": right.tensor.inputs,
        "scales": scales,
        "codes": codes.reshape(right.tensor.shape[0], -1),
    }
    arrays["swizzled_scales"] = laid_out(right.scales, "swizzled")
    return arrays if tensor_scale is None else arrays | {"tensor_scale": tensor_scale}


def named_arrays(task: TensorTask) -> dict[str, Array]:
    return {
        f"{index:02}_{right.tensor.why}_{shape_text(right.tensor.shape)}/{name}": array
        for index, right in enumerate(golden_tensors(task))
        for name, array in arrays_of(right).items()
    }


def document(task: TensorTask) -> Document:
    bits = {column.name: column.bits for column in task.operands + task.results}
    bits["swizzled_scales"] = bits["scales"]
    groups: dict[str, list[Document]] = {}
    for right in golden_tensors(task):
        others = arrays_of(_alternative(task, right))
        words = {
            name: [answer.token(bits[name]) for answer in _answers(array, others[name])]
            for name, array in arrays_of(right).items()
        }
        groups.setdefault(right.tensor.why, []).append({"shape": right.tensor.shape, **words})
    setting = {
        key: value for key, value in (task.setting.given | task.defaults()).items() if key != "tensors"
    }
    listed = [{"why": why, "cases": found} for why, found in groups.items()]
    return golden.new_document("tensor", task.sources, task.to, cases.WHY, setting, groups=listed)
