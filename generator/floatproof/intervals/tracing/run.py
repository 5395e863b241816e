"""One run of a reference: how its operators read tensors as intervals, and give their results theirs."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from floatproof.catalog.block import FLOAT32
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.intervals.tracing.borrowed import Borrowed
from floatproof.intervals.tracing.calls import Call
from floatproof.intervals.tracing.shadows import Shadows, format_of, is_narrow, tensor_of, values_in


@dataclass
class Run:
    ops: IntervalOps
    shadows: Shadows = field(default_factory=Shadows)
    borrowed: Borrowed = field(default_factory=Borrowed)
    reinterpreted: Any = field(default_factory=WeakIdKeyDictionary)
    """The storages that stand for the same bits in two types, though we keep them apart."""

    def ops_for(self, dtype: Any) -> IntervalOps:
        """Every narrow type computes in float32. Integers compute in float64, which holds them exactly."""
        format = format_of(dtype)
        is_float32 = format is not None and FLOAT32.holds(format)
        self.ops.trace.has_float64 |= dtype == torch.float64
        return self.ops if is_float32 else replace(self.ops, format=builtin("float64"), accumulator=None)

    def read(self, tensor: Any) -> Interval:
        """The range of a tensor's values, after their rounding to its type."""
        x, format = self.shadows.read(tensor), format_of(tensor.dtype)
        is_rounded = is_narrow(format) and not self.shadows.is_exact(tensor)
        return self.ops.cast(x, format) if format and is_rounded else x

    def converted(self, operand: Any, dtype: Any) -> Interval:
        """A tensor or a number as an operator of some type sees it. That may round it to the type first."""
        to, ops = format_of(dtype), self.ops_for(dtype)
        if not isinstance(operand, torch.Tensor):
            x = ops.constant(operand) if to else Interval.point(operand)
            nearest = x.nearest(to) if to and is_narrow(to) else x
            return x if x.is_point and nearest.low == x.low else Interval.spanning(*x, *nearest)
        x, source = self.read(operand), format_of(operand.dtype)
        if to is None or (source and to.holds(source)):
            return x
        x = ops.rounded(x, is_exact=x.is_point)
        return ops.cast(x, to) if is_narrow(to) else x

    def settle(self, tensor: Any) -> None:
        """Take the values in a tensor as its only ones. If others were possible, that is a guess."""
        if self.shadows.is_exact(tensor) or np.all(self.read(tensor).is_point):
            return
        trace = self.ops.trace
        trace.guess = trace.guess or self.shadows.choice_in(tensor) or trace.step
        trace.guesses_rows |= self.shadows.choice_in(tensor).startswith(("sort", "topk"))
        if not format_of(tensor.dtype):
            self.shadows.write(tensor, Interval.point(values_in(tensor)))

    def finish(self, call: Call, x: Interval) -> Any:
        """Run the operator itself, and give its result the intervals."""
        of_integers = not any(tensor.is_floating_point() for tensor in call.tensors)
        operands = call.tensors if of_integers and call.is_elementwise else []
        are_known = np.broadcast_arrays(*(self.shadows.read(tensor).is_point for tensor in operands))
        result = call.run()
        if operands and not result.is_floating_point():
            # torch wraps integers around exactly.
            x = Interval.point(values_in(result)).where(np.logical_and.reduce(are_known), x)
        elif self.ops.choice and not (of_integers or result.is_floating_point()):
            end = x[self.ops.choice % 2]
            result.copy_(tensor_of(np.where(np.isfinite(end), end, values_in(result))))
        self.shadows.write(result, x)
        return result

    def refusal(self, what: str) -> InputError:
        return InputError(f"assert_close has no error bound for {what}, in the step {self.ops.trace.step}")
