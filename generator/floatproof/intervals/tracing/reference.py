"""Calls a user's torch function, and gives the interval of each of its results."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from floatproof.arrays.foreign import leaves_of
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.intervals.tracing.fused import FUSED_FUNCTIONS
from floatproof.intervals.tracing.interpreter import Interpreter, users_line
from floatproof.intervals.tracing.run import Run
from floatproof.intervals.tracing.shadows import format_of, values_in


def run_on_intervals(
    reference: Callable[..., Any],
    operands: Sequence[Any],
    formats: Mapping[str, Format | None],
    ops: IntervalOps,
) -> list[Interval]:
    """The range of each result before it is rounded. `formats` has each one's place and format."""
    run = Run(ops)
    detached = tree_map_only(
        torch.Tensor, lambda x: x.detach().requires_grad_(x.requires_grad), list(operands)
    )
    try:
        with _AboveAutograd(run), Interpreter(run):
            results = leaves_of(reference(*detached))
        if strangers := [type(x).__name__ for x in results.values() if not isinstance(x, torch.Tensor)]:
            raise InputError(f"the reference must return torch tensors, but it returned {strangers[0]}")
        if results.keys() != formats.keys():
            theirs, ours = (", ".join(f"result{place}" for place in places) for places in (results, formats))
            raise InputError(f"the reference gives {theirs or 'nothing'}, but `actual` has {ours}")
        return [_range_of(run, results[place], format) for place, format in formats.items()]
    finally:
        run.borrowed.give_back()


def _range_of(run: Run, result: Any, to: Format | None) -> Interval:
    shadows, format = run.shadows, format_of(result.dtype)
    run.ops.trace.step = f"the rounding of the result to {format.name}" if format else ""
    if shadows.choice_in(result):
        run.settle(result)
    if not format and np.any(is_unknown := (x := shadows.read(result)).is_unknown):
        run.ops.trace.guess = run.ops.trace.guess or "that gives the integer results"
        return Interval.point(values_in(result)).where(is_unknown, x)
    if not (format or to) and shadows.is_exact(result):
        # float64 cannot tell all 64-bit integers apart.
        integers = result.cpu().numpy() + 0
        return Interval(integers, integers)
    return shadows.read(result) if format == to else run.read(result)


class _AboveAutograd(TorchFunctionMode):  # type: ignore[misc]
    """Sees the calls that never become an ATen operator, and those that become another one on each device."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (
            torch.Tensor.numpy,
            torch.Tensor.__array__,
            torch.Tensor.__dlpack__,
            torch.Tensor.data_ptr,
        ):
            if args[0].is_floating_point() or not self._run.shadows.is_exact(args[0]):
                raise InputError(
                    f"assert_close cannot follow {function.__name__}{users_line()}, which leaves torch"
                )
        elif function is torch.Tensor.tolist:
            with _disable_current_modes():
                self._run.settle(args[0])
        return FUSED_FUNCTIONS.get(function, function)(*args, **(kwargs or {}))
