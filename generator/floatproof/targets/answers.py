"""The code that runs beside the target: it opens it, calls it, and turns what comes back into codes."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array, is_type_of, raw_bits
from floatproof.operations.parameters import Setting
from floatproof.operations.task import Column, Job
from floatproof.targets.base import Offer, TargetSpec
from floatproof.targets.failure import TargetFailure
from floatproof.targets.native import from_top_bits
from floatproof.targets.registry import open_target


class Session:
    def __init__(self, spec: TargetSpec, heartbeat: Callable[[], None] = lambda: None) -> None:
        self.target = open_target(spec)
        self.heartbeat = heartbeat
        self._offers: dict[Job, Offer] = {}

    def describe(self) -> tuple[str | None, str | None]:
        return self.target.version, self.target.device

    def jobs(self, asked: Job) -> list[Job]:
        """One job for each of the target's settings that agrees with what was asked for."""
        found = {}
        for offer in self.target.offers(asked):
            if (setting := _combined(offer.setting, asked)) is not None:
                found[Job(asked.source, asked.target, setting)] = offer
        self._offers = found
        return list(found)

    def notes(self, job: Job) -> list[str]:
        return self.target.notes(job)

    def prepare(self, job: Job) -> str:
        """Returns which arrays the target can tell apart."""
        if job not in self._offers:
            self.jobs(job)
        return self._offers[job].placements

    def snippet(self, job: Job, inputs: Sequence[Array]) -> str:
        return self._offers[job].snippet(inputs)

    def call(self, job: Job, inputs: Sequence[Array]) -> list[Array]:
        # The target may reuse its output buffer in the next call.
        return [codes.copy() for codes in self.caller(job)(*(column.copy() for column in inputs))]

    def caller(self, job: Job) -> Callable[..., list[Array]]:
        """The target may write to the arrays that it is given."""
        convert, columns = self._offers[job].convert, job.outputs

        def call(*inputs: Array) -> list[Array]:
            self.heartbeat()
            try:
                with np.errstate(all="ignore"):
                    answer = convert(*inputs)
                if len(columns) > 1 and not (
                    isinstance(answer, tuple | list) and len(answer) == len(columns)
                ):
                    raise TargetFailure(
                        "garbled", f"it returned {type(answer).__name__}, not (scales, codes)"
                    )
                parts = answer if len(columns) > 1 else [answer]
                return [
                    _codes(part, column, len(inputs[0])) for part, column in zip(parts, columns, strict=True)
                ]
            except TargetFailure:
                raise
            except (Exception, SystemExit) as error:
                raise TargetFailure(
                    "raised", f"it raised {type(error).__name__}: {str(error)[:500]}".removesuffix(": ")
                ) from None

        return call


def _combined(offered: Setting, job: Job) -> Setting | None:
    """Where a library has no switch, a policy or a rule can still be required of it. A rounding cannot."""
    open_keys = {"overflow", "scale_rule"}
    if job.block is None:
        source, target = job.scalars
        free = job.setting.rounding == "nearest_even" or not target.has_zero or target.holds(source)
        open_keys |= {"rounding"} if free else set()
    asked, given = job.setting.model_dump(exclude_none=True), offered.model_dump(exclude_none=True)
    if all(
        given.get(key) == value or (key not in given and key in open_keys) for key, value in asked.items()
    ):
        return Setting(**given | asked)
    return None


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
