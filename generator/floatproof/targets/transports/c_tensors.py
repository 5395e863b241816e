"""How a C function is called on operands that have axes, such as a whole tensor."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.batch import Column
from floatproof.operations.cases import filler, memory_of
from floatproof.operations.shaped import ShapedTask
from floatproof.targets.c_call import CALLED
from floatproof.targets.failure import Refusal
from floatproof.targets.native import Guarded, OwnTypes, c_program, declared, padding_of
from floatproof.targets.snippets import hex_list, spelt_out

_MARGIN = 1 << 16
"""The values on each side of an operand, so that reading past it gives the same wrong answer each time."""


def over_tensors(function: Any, task: ShapedTask) -> Callable[..., Any]:
    """Wrap a C function of one case. It returns 0, or else it does not support the case."""
    sizes = len(task.axes) + sum(len(column.axes) for column in task.operands)
    function.argtypes = [
        *[ctypes.c_void_p] * len(task.operands),
        *[ctypes.c_ssize_t] * sizes,
        *[ctypes.c_void_p] * len(task.results),
    ]
    function.restype = ctypes.c_int

    def call(*operands: Array) -> Any:
        shape, inputs, strides = task.shape_of(operands), [], list[int]()
        for operand, column in zip(operands, task.operands, strict=True):
            flat, start, steps = memory_of(operand)
            memory = np.pad(flat, _MARGIN, constant_values=filler(column)) << padding_of(column)
            inputs.append(memory[_MARGIN + start :])
            strides += steps
        buffers = task.buffers(shape)
        outputs = [Guarded(column, buffer.room) for column, buffer in zip(task.results, buffers, strict=True)]
        for output, buffer in zip(outputs, buffers, strict=True):
            if buffer.is_zeroed:
                output.items[: buffer.due] = 0
        pointers = (output.items.ctypes.data for output in outputs)
        if status := function(*(memory.ctypes.data for memory in inputs), *shape, *strides, *pointers):
            raise Refusal("raised", f"it returned {status}")
        answer = [
            output.codes()[: max(buffer.due, output.written)]
            for output, buffer in zip(outputs, buffers, strict=True)
        ]
        if task.results[-1].is_optional and not outputs[-1].written:
            del answer[-1]
        return answer if len(outputs) > 1 else answer[0]

    return call


def snippet(task: ShapedTask, preamble: str, operands: Sequence[Array], own_types: OwnTypes) -> str:
    setup, pointers, strides = list[str](), [], list[int]()
    for index, (operand, column) in enumerate(zip(operands, task.operands, strict=True)):
        if (listed := spelt_out(operand)) is None:
            return ""
        setup += _filling(index, operand, listed, column, own_types)
        _, start, steps = memory_of(operand)
        pointers.append(f"in{index} + {start}")
        strides += steps
    shape, outputs = task.shape_of(operands), (f"out{index}" for index in range(len(task.results)))
    statement = f"{CALLED}({', '.join(map(str, [*pointers, *shape, *strides, *outputs]))});"
    sizes = list(zip(task.results, task.counts(shape), strict=True))
    return c_program(preamble, setup, statement, sizes, own_types)


def _filling(index: int, operand: Array, listed: Array, column: Column, own_types: OwnTypes) -> list[str]:
    """The lines of C that lay an operand out in the array in0, in1 and so on."""
    (buffer, start, strides), padding = memory_of(operand), padding_of(column)
    size, values, bits = buffer.size + _MARGIN, f"values{index or ''}", f"bits{index or ''}"
    terms = [str(start)]
    for axis, stride in enumerate(strides):
        inner = f" / {math.prod(operand.shape[axis + 1 :])}" if axis < operand.ndim - 1 else ""
        outer = f" % {operand.shape[axis]}" if axis else ""
        terms.append(f"i{inner}{outer} * {stride}")
    place = " + ".join(terms)
    return [
        f"{column.dtype}_t {values}[] = {hex_list(listed.ravel() << padding, '{}')};",
        f"static {column.dtype}_t {bits}[{size}]; {declared(f'in{index}', column, size, own_types)}",
        f"for (int i = 0; i < {size}; i++) {bits}[i] = {filler(column) << padding:#x};",
        f"for (int i = 0; i < {operand.size}; i++) {bits}[{place}] = {values}[i % {listed.size}];",
        f"memcpy((void *)in{index}, {bits}, sizeof {bits});",
    ]
