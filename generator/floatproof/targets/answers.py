"""Calls an offer, and turns whatever comes back into arrays of codes."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array, is_type_of, raw_bits
from floatproof.operations.batch import Column
from floatproof.operations.task import Task
from floatproof.targets.base import Implementation
from floatproof.targets.failure import TargetFailure
from floatproof.targets.native import from_top_bits

Call = Callable[..., list[Array]]
"""The target may write to the arrays that it is given, and reuse those that it returns."""


def caller(implementation: Implementation, task: Task) -> Call:
    offered, heartbeat, columns = implementation.bound[task].call, implementation.heartbeat, task.results

    def call(*operands: Array) -> list[Array]:
        heartbeat()
        try:
            with np.errstate(all="ignore"):
                answer = offered(*operands)
            if len(columns) == 1:
                return [_codes(answer, columns[0], len(operands[0]))]
            if not isinstance(answer, tuple | list) or len(answer) != len(columns):
                due = ", ".join(column.name for column in columns)
                raise TargetFailure("garbled", f"it returned {type(answer).__name__}, not ({due})")
            return [
                _codes(part, column, len(operands[0])) for part, column in zip(answer, columns, strict=True)
            ]
        except TargetFailure:
            raise
        except (Exception, SystemExit) as error:
            message = f"it raised {type(error).__name__}: {str(error)[:500]}"
            raise TargetFailure("raised", message.removesuffix(": ")) from None

    return call


def _codes(answer: Any, column: Column, rows: int) -> Array:
    if type(answer) is not np.ndarray:
        answer = _as_array(answer, column)
    if answer.shape != column.shape(rows):
        if column.width or answer.shape != (rows, 1):
            raise TargetFailure(
                "garbled", f"it returned shape {answer.shape} where {column.shape(rows)} was due"
            )
        answer = answer[:, 0]
    if not answer.dtype.isnative:
        answer = answer.astype(answer.dtype.newbyteorder("="))
    kind = answer.dtype.kind
    if (
        kind == "i"
        and answer.itemsize > column.dtype.itemsize
        and column.format
        and column.format.twos_complement
    ):
        return raw_bits(np.where(answer < 0, answer + (1 << column.bits), answer))
    if kind in "iu" or (column.format and is_type_of(answer.dtype, column.format)):
        codes = raw_bits(answer)
        return codes if codes.itemsize >= column.dtype.itemsize else codes.astype(column.dtype)
    if column.format and column.format.c_type and kind == "f" and answer.itemsize == column.dtype.itemsize:
        return from_top_bits(raw_bits(answer), column)
    typed = f", or an array of {column.format.name}," if column.format else ""
    raise TargetFailure("garbled", f"it returned {answer.dtype} where integer codes{typed} were due")


def _as_array(answer: Any, column: Column) -> Array:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(answer, torch.Tensor):
        return np.asarray(answer)
    tensor = answer.detach().cpu()
    if column.format and str(tensor.dtype) == f"torch.{column.format.names.get('torch')}":
        tensor = tensor.view(getattr(torch, f"int{8 * tensor.element_size()}"))
    return np.asarray(tensor.numpy())
