"""Follows each ATen operator of a torch function, and gives its results their intervals."""

import inspect
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from floatproof.intervals.interval import Interval
from floatproof.intervals.tracing.calls import Call
from floatproof.intervals.tracing.fused import FUSED_OPERATORS
from floatproof.intervals.tracing.moves import MOVES, accumulate, move, rank, reinterpret
from floatproof.intervals.tracing.rules import COMPARISONS, MATRIX_PRODUCTS, OF_SIGNS, RULES, is_nonzero
from floatproof.intervals.tracing.run import Run
from floatproof.intervals.tracing.shadows import format_of, is_narrow, tensor_of, values_in

_WITHOUT_VALUES = {
    *("empty", "empty_strided", "empty_like", "empty_permuted", "new_empty", "new_empty_strided", "eye"),
    *("zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones", "_unsafe_view", "resize"),
    *("is_same_size", "sym_size", "sym_stride", "sym_numel", "_assert_tensor_metadata", "_assert_async"),
}
_CONSTANTS = {"full", "full_like", "new_full", "scalar_tensor", "arange", "linspace", "zero"}
_CASTS = {"_to_copy", "copy"}
_OF_SINGLE_VALUES = {"_local_scalar_dense", "equal", "nonzero", "_unique2", "histc", "frexp"}
"""The operators that cannot take an interval."""
_EXACT = {*COMPARISONS, *OF_SIGNS, "fmod", "remainder", "copysign", "signbit", "nextafter", "isnan", "isinf"}
"""The operators, beside moves, that do not round exact operands."""
_LIBRARIES = str(Path(torch.__file__).parent), str(Path(__file__).parents[2])


class Interpreter(TorchDispatchMode):  # type: ignore[misc]
    """Lets torch compute one possible result of each operator, and keeps the range of all possible ones."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run
        self._compound: list[Any] = []
        """The operators that are being taken apart, the outermost first."""

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        run, call = self._run, Call(function, args, kwargs or {})
        if not self._compound:
            run.ops.trace.step = f"{call.name}{users_line()}"
        if any(tensor.layout != torch.strided for tensor in call.tensors):
            raise run.refusal("sparse tensors")
        run.borrowed.before(call)
        result = self._result_of(call)
        run.borrowed.after(call, result)
        return result

    def _result_of(self, call: Call) -> Any:
        run, function = self._run, call.function
        if call.out_names:
            return self._into_outputs(call)
        if function._can_decompose() and (function.is_view or function not in decomposition_table):
            # Such as reshape, which says that it gives a view, but may copy.
            with self:
                return function.decompose(*call.args, **call.kwargs)
        if function.namespace != "aten":
            return call.run() if function.namespace == "profiler" else self._decomposed(run, call)
        if str(function) == "aten.view.dtype" and not run.shadows.is_exact(call.args[0]):
            return reinterpret(run, *call.args)
        if function.is_view or torch.Tag.inplace_view in function.tags or call.name in _WITHOUT_VALUES:
            return call.run()
        if call.is_random:
            raise run.refusal(f"the operator {function}, which is random")
        if any(tensor.untyped_storage() in run.reinterpreted for tensor in call.written):
            raise run.refusal("a write to a tensor that is also viewed as another type")
        for tensor in call.tensors:
            if run.shadows.choice_in(tensor) or call.name in _OF_SINGLE_VALUES:
                run.settle(tensor)
        if call.name in _OF_SINGLE_VALUES or (
            all(map(run.shadows.is_exact, call.tensors)) and _is_exact(call)
        ):
            return call.run()
        handler = _handler(call) or self._decomposed
        is_compared = not (self._compound or call.written or call.name in MATRIX_PRODUCTS)
        if run.ops.follows_torch and is_compared and handler in (_compute, self._decomposed):
            return _with_room_for_torch(run, call, handler)
        return handler(run, call)

    def _into_outputs(self, call: Call) -> Any:
        """An operator with out=, as the plain operator and a copy."""
        outputs = [call.kwargs[name] for name in call.out_names]
        options = {name: value for name, value in call.kwargs.items() if name not in call.out_names}
        with self:
            results = tree_leaves(call.function.overloadpacket(*call.args, **options))
            for output, result in zip(outputs, results, strict=True):
                if output.shape != result.shape:
                    output.resize_(result.shape)
                output.copy_(result)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _decomposed(self, run: Run, call: Call) -> Any:
        """An operator as torch defines it by simpler ones."""
        function = call.function
        simpler = (
            FUSED_OPERATORS.get(function)
            or decomposition_table.get(function)
            or getattr(function, "impl_aten", None)
        )
        if simpler is None or function in self._compound:
            raise run.refusal(f"the operator {function}")
        self._compound.append(function)
        try:
            with self:
                return simpler(*call.args, **call.kwargs)
        finally:
            self._compound.pop()


def _handler(call: Call) -> Callable[[Run, Call], Any] | None:
    if call.name in _CASTS:
        return _cast
    if call.name in _CONSTANTS:
        return _constant
    if call.name in ("sort", "topk", "argmax", "argmin") or (
        call.name in ("max", "min") and "dim" in call.named
    ):
        return rank
    if "reduce" in call.named or "decimals" in call.named:
        return None
    if call.name in ("index_add", "scatter_add") or call.named.get("accumulate"):
        return accumulate
    return move if call.name in MOVES else _compute if call.name in RULES else None


def _is_exact(call: Call) -> bool:
    """Whether torch's own result is the only possible one, given exact operands."""
    float_types = {tensor.dtype for tensor in call.tensors if tensor.is_floating_point()}
    if call.name in _CASTS:
        source, to = format_of(call.source.dtype), format_of(call.result_type)
        return to is None or (source is not None and to.holds(source))
    if call.name in _EXACT or _handler(call) is move:
        # An integer operand beside a float would be rounded.
        return not call.has_fractions and (not float_types or len({tensor.dtype for tensor in call.data}) < 2)
    return not (float_types or call.name in _CONSTANTS or call.gives_floats)


def _with_room_for_torch(run: Run, call: Call, handler: Callable[[Run, Call], Any]) -> Any:
    """An operator's result, with intervals that hold torch's own result of it.

    For some operators and shapes, torch keeps intermediate values, or even sums, in a narrow type. Where
    that does not explain its result either, the element is unknown.
    """
    plain, own = run.ops, tree_leaves(call.run())
    narrow = next(filter(is_narrow, (format_of(tensor.dtype) for tensor in call.tensors)), None)
    wider = (
        [replace(plain, steps_in=narrow), replace(plain, steps_in=narrow, sums_in=narrow)] if narrow else []
    )
    for run.ops in (plain, *wider):
        result = handler(run, call)
        pairs = [(x, y) for x, y in zip(tree_leaves(result), own, strict=False) if _are_alike(x, y)]
        outside = [~run.read(x).holds(values_in(y)) for x, y in pairs]
        if not any(mask.any() for mask in outside):
            break
    run.ops = plain
    for (ours, theirs), mask in zip(pairs, outside, strict=True):
        x = run.shadows.read(ours).unknown_where(mask)
        run.shadows.write(ours.copy_(theirs), x)
    return result


def _are_alike(ours: Any, theirs: Any) -> bool:
    are_tensors = isinstance(ours, torch.Tensor) and isinstance(theirs, torch.Tensor)
    return are_tensors and ours.shape == theirs.shape and ours.is_floating_point()


def _constant(run: Run, call: Call) -> Any:
    result = call.run()
    exact = Interval.point(values_in(result))
    if call.name != "zero" and result.is_floating_point():
        exact = Interval.spanning(exact.low, values_in(call.in_float64(lambda name, tensor: tensor).run()))
        exact = run.ops_for(result.dtype).rounded(exact, is_exact=exact.is_point)
    run.shadows.write(result, exact)
    return result


def _cast(run: Run, call: Call) -> Any:
    source, dtype = call.source, call.result_type
    x = run.shadows.read(source) if source.dtype == dtype else run.read(source)
    if dtype == torch.bool:
        x = is_nonzero(x)
    elif not format_of(dtype):
        x = run.ops.stepwise(np.trunc, x)
    elif dtype != torch.float64 and (source.dtype == torch.float64 or not source.is_floating_point()):
        x = run.ops.rounded(x, is_exact=x.is_point)
    if source.dtype != dtype and (to := format_of(dtype)) and not to.mantissa_bits:
        # No neighbour of a tie is the even one there, and torch takes the larger.
        x = x.widened(0).where(np.frexp(x.low)[0] == 0.75, x)
    return run.finish(call, x)


def _compute(run: Run, call: Call) -> Any:
    dtype = torch.result_type(*call.args[:2]) if call.name in COMPARISONS else call.result_type
    seen: dict[int, Interval] = {}

    def converted(name: str, operand: Any) -> Interval:
        # A rule tells x * x from x * y by identity.
        if id(operand) not in seen:
            is_raw = call.name in OF_SIGNS
            seen[id(operand)] = run.shadows.read(operand) if is_raw else run.converted(operand, dtype)
        return seen[id(operand)]

    args, kwargs = call.with_operands(converted)
    options = {key: value for key, value in kwargs.items() if key != "dtype"}
    x = RULES[call.name](run.ops_for(dtype), *args, **options)
    if call.name == "bitwise_not" and not dtype.is_signed:
        x = x.map(lambda end: end + (2 if dtype == torch.bool else 2.0 ** (8 * dtype.itemsize)))
    if call.name not in MATRIX_PRODUCTS or call.written:
        return run.finish(call, x)
    # A large product in a narrow type can take torch longer than its bound takes us.
    result = tensor_of(x.middle).to(call.tensors[0].device, dtype, copy=True).contiguous()
    run.shadows.write(result, x)
    return result


def users_line() -> str:
    """The innermost line of the user's own code that is running."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "run_on_intervals":
            break
        if not (file := frame.f_code.co_filename).startswith(_LIBRARIES):
            return f" at {Path(file).name}:{line}"
    return ""
