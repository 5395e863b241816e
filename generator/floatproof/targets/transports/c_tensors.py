"""How a C function is called on a whole tensor."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.scale_layouts import stored_count
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.operations.tensors.tensor import filler, memory_of
from floatproof.targets.failure import TargetFailure
from floatproof.targets.native import Guarded, c_program, c_type, padding_of
from floatproof.targets.snippets import hex_list, spelt_out

_SHAPE = {"rows": "size_t", "columns": "size_t", "row_stride": "ptrdiff_t", "column_stride": "ptrdiff_t"}
_MARGIN = 1 << 16
"""The values on each side of a tensor, so that reading past it gives the same wrong answer each time."""


def parameters(task: QuantizeTensor) -> str:
    shape = [f"{kind} {name}" for name, kind in _SHAPE.items()]
    outputs = [f"{c_type(column)} *{column.name}" for column in task.results]
    return ", ".join([f"const {c_type(task.operands[0])} *x", *shape, *outputs])


def arguments(task: QuantizeTensor) -> str:
    return ", ".join(["x", *_SHAPE, *(column.name for column in task.results)])


def over_tensors(function: Any, task: QuantizeTensor) -> Callable[[Array], list[Array]]:
    """Wrap a C function with these `parameters`. It returns 0, or else it does not support the tensor."""
    function.argtypes = [
        ctypes.c_void_p,
        *[ctypes.c_ssize_t] * len(_SHAPE),
        *[ctypes.c_void_p] * len(task.results),
    ]
    function.restype = ctypes.c_int

    def quantize(tensor: Array) -> list[Array]:
        buffer, start, strides = memory_of(tensor)
        memory = np.pad(buffer, _MARGIN, constant_values=filler(task.source)) << padding_of(task.operands[0])
        counts = task.counts(tensor.shape)
        # There is room for the layouts that were not declared, so that they can be named.
        room = max(tensor.size, stored_count(task.to.extent.counts(tensor.shape), "swizzled"))
        outputs = [
            Guarded(column, max(count, room)) for column, count in zip(task.results, counts, strict=True)
        ]
        if task.parameters.scale_layout == "swizzled":
            outputs[0].items[: counts[0]] = 0
        pointers = [one.items.ctypes.data for one in outputs]
        if status := function(memory[_MARGIN + start :].ctypes.data, *tensor.shape, *strides, *pointers):
            raise TargetFailure("raised", f"it returned {status}")
        answer = [one.codes()[: max(count, one.written)] for one, count in zip(outputs, counts, strict=True)]
        return answer if outputs[-1].written else answer[:2]

    return quantize


def snippet(task: QuantizeTensor, preamble: str, symbol: str, operands: Sequence[Array]) -> str:
    (tensor,), (column,) = operands, task.operands
    listed, (buffer, start, strides) = spelt_out(tensor), memory_of(tensor)
    if listed is None:
        return ""
    (rows, columns), size = tensor.shape, buffer.size + _MARGIN
    place = f"{start} + i / {columns} * {strides[0]} + i % {columns} * {strides[1]}"
    setup = [
        f"{column.dtype}_t values[] = {hex_list(listed.ravel() << padding_of(column), '{}')};",
        f"static {column.dtype}_t bits[{size}]; static {c_type(column)} memory[{size}];",
        f"for (int i = 0; i < {size}; i++) bits[i] = {filler(task.source) << padding_of(column):#x};",
        f"for (int i = 0; i < {tensor.size}; i++) bits[{place}] = values[i % {listed.size}];",
        "memcpy(memory, bits, sizeof memory);",
    ]
    outputs = ", ".join(f"out{index}" for index in range(len(task.results)))
    statement = f"{symbol}(memory + {start}, {rows}, {columns}, {strides[0]}, {strides[1]}, {outputs});"
    return c_program(
        preamble, setup, statement, list(zip(task.results, task.counts((rows, columns)), strict=True))
    )
