"""How a C function is called on a whole tensor."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.scale_layouts import stored_count
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.operations.tensors.tensor import filler, memory_of
from floatproof.targets.failure import Refusal
from floatproof.targets.native import CALLED, Guarded, OwnTypes, c_program, declared, padding_of
from floatproof.targets.snippets import hex_list, spelt_out
from floatproof.targets.transports.c_call import SHAPE

_MARGIN = 1 << 16
"""The values on each side of a tensor, so that reading past it gives the same wrong answer each time."""


def over_tensors(function: Any, task: QuantizeTensor) -> Callable[[Array], list[Array]]:
    """Wrap a C function of a tensor. It returns 0, or else it does not support the tensor."""
    function.argtypes = [
        ctypes.c_void_p,
        *[ctypes.c_ssize_t] * len(SHAPE),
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
            raise Refusal("raised", f"it returned {status}")
        answer = [one.codes()[: max(count, one.written)] for one, count in zip(outputs, counts, strict=True)]
        return answer if outputs[-1].written else answer[:2]

    return quantize


def snippet(task: QuantizeTensor, preamble: str, operands: Sequence[Array], own_types: OwnTypes) -> str:
    (tensor,), (column,) = operands, task.operands
    listed, (buffer, start, strides) = spelt_out(tensor), memory_of(tensor)
    if listed is None:
        return ""
    (rows, columns), size = tensor.shape, buffer.size + _MARGIN
    place = f"{start} + i / {columns} * {strides[0]} + i % {columns} * {strides[1]}"
    setup = [
        f"{column.dtype}_t values[] = {hex_list(listed.ravel() << padding_of(column), '{}')};",
        f"static {column.dtype}_t bits[{size}]; {declared('in0', column, size, own_types)}",
        f"for (int i = 0; i < {size}; i++) bits[i] = {filler(task.source) << padding_of(column):#x};",
        f"for (int i = 0; i < {tensor.size}; i++) bits[{place}] = values[i % {listed.size}];",
        "memcpy((void *)in0, bits, sizeof bits);",
    ]
    outputs = ", ".join(f"out{index}" for index in range(len(task.results)))
    statement = f"{CALLED}(in0 + {start}, {rows}, {columns}, {strides[0]}, {strides[1]}, {outputs});"
    sizes = list(zip(task.results, task.counts((rows, columns)), strict=True))
    return c_program(preamble, setup, statement, sizes, own_types)
