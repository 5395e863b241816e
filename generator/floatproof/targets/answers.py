"""Calls an offer, and turns whatever comes back into arrays of codes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array, has_codes_of, is_type_of, raw_bits
from floatproof.arrays.foreign import as_numpy, tensor_bits, torch_only_format
from floatproof.catalog.families import Integer
from floatproof.operations.batch import Column
from floatproof.operations.cases import Case
from floatproof.operations.outputs import codes_in
from floatproof.operations.shaped import ShapedTask
from floatproof.operations.task import Task
from floatproof.targets.base import Implementation
from floatproof.targets.failure import REFUSING, Refusal, TargetException, TargetFailure
from floatproof.targets.native import from_top_bits

Call = Callable[..., list[Array]]
"""A function from operands to results. It may write to its operands, and reuse its results' memory."""

_OTHER_ORDER = ". If it returns the codes first, add --returns codes,scales"


def caller(implementation: Implementation, task: Task) -> Call:
    offered, heartbeat, columns = implementation.bound[task].call, implementation.heartbeat, task.results

    def call(*operands: Array) -> list[Array]:
        heartbeat()
        with _as_failure():
            answer = offered(*operands)
            if len(columns) == 1:
                return [_codes(answer, columns[0], len(operands[0]))]
            _require_parts(answer, columns, len(columns))
            return [
                _codes(part, column, len(operands[0])) for part, column in zip(answer, columns, strict=True)
            ]

    return call


def outcomes_of(
    implementation: Implementation, task: ShapedTask, cases: Sequence[Case]
) -> list[Sequence[Array] | TargetFailure]:
    """For each case, its results or what the target raised on it."""
    offer, laid_out = implementation.bound[task], [case.in_memory(task.operands) for case in cases]
    if offer.call_on_many:
        implementation.heartbeat()
        return [
            answer if isinstance(answer, TargetFailure) else _outputs(answer, task, case)
            for answer, case in zip(offer.call_on_many(laid_out), cases, strict=True)
        ]
    outcomes: list[Sequence[Array] | TargetFailure] = []
    for operands, case in zip(laid_out, cases, strict=True):
        implementation.heartbeat()
        try:
            with _as_failure():
                outcomes.append(_outputs(offer.call(*operands), task, case))
        except TargetFailure as failure:
            if failure.how != "raised":
                raise
            outcomes.append(failure)
    return outcomes


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except TargetFailure:
        raise
    except (Exception, SystemExit) as error:
        message = f"the target raised {type(error).__name__}: {str(error)[:500]}"
        kind = Refusal if isinstance(error, REFUSING) else TargetException
        raise kind("raised", message.removesuffix(": ")) from None


def _require_parts(answer: Any, columns: list[Column], least: int) -> None:
    if not isinstance(answer, tuple | list) or not least <= len(answer) <= len(columns):
        got = type(answer).__name__ + (f" of {len(answer)}" if isinstance(answer, tuple | list) else "")
        raise TargetFailure("garbled", f"the target returned {got}, but should return {_in_order(columns)}")


def _in_order(columns: list[Column]) -> str:
    return f"({', '.join(column.name for column in columns)})"


def _outputs(answer: Any, task: ShapedTask, case: Case) -> list[Array]:
    """The flat codes of each result that the target gave for one case."""
    columns = task.results
    if len(columns) == 1:
        answer = [answer]
    elif isinstance(answer, tuple | list) and len(answer) == 3:
        if answer[2] is not None and [column.name for column in columns] == ["scales", "codes"]:
            raise TargetFailure("garbled", f"the target returned a tensor scale, but {task.to.name} has none")
        answer = answer[:2] if answer[2] is None else answer
    _require_parts(answer, columns, sum(not column.is_optional for column in columns))
    try:
        pairs = zip(answer, columns, strict=False)
        return task.flattened([codes_in(_from_torch(part), column) for part, column in pairs], case.shape)
    except ValueError as error:
        order = f". The expected order is {_in_order(columns)}{_OTHER_ORDER}" if len(columns) > 1 else ""
        raise TargetFailure("garbled", f"{error}{order}") from None


def _from_torch(part: Any) -> Any:
    """A torch tensor as a NumPy array: bytes as they are, and bfloat16 by its value."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(part, torch.Tensor):
        return part
    tensor = part.detach().cpu()
    if tensor.element_size() == 1:
        return tensor.view(torch.uint8).numpy()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _codes(answer: Any, column: Column, rows: int) -> Array:
    if type(answer) is not np.ndarray:
        answer = _as_array(answer, column)
    if answer.shape != column.shape(rows):
        if column.width or answer.shape != (rows, 1):
            may_have_flags = answer.shape == (2, rows) and not column.width
            hint = ". If the second array has flags, add --flags" if may_have_flags else ""
            hint = _OTHER_ORDER if column.name == "scales" and answer.ndim > 1 else hint
            raise TargetFailure(
                "garbled",
                f"the target returned the shape {answer.shape}, but should return {column.shape(rows)}{hint}",
            )
        answer = answer[:, 0]
    if not answer.dtype.isnative:
        answer = answer.astype(answer.dtype.newbyteorder("="))
    kind = answer.dtype.kind
    if kind == "b" and column.bits == 1:
        return np.asarray(answer, column.dtype)
    if kind == "i" and answer.itemsize < column.dtype.itemsize and isinstance(column.format, Integer):
        answer = answer.astype(f"i{column.dtype.itemsize}")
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
    typed = f" or an array of {column.format.name}" if column.format else ""
    raise TargetFailure(
        "garbled", f"the target returned {answer.dtype}, but should return integer codes{typed}"
    )


def _as_array(answer: Any, column: Column) -> Array:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(answer, torch.Tensor):
        return np.asarray(answer)
    held = torch_only_format(answer)
    # Packed bytes have no format, and may come as torch's pairs of FP4.
    if held and (column.format is None or has_codes_of(held, column.format)):
        return tensor_bits(answer)
    return as_numpy(answer)
