"""Follows each ATen operator of a torch function, and gives its results their intervals."""

import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from floatproof.catalog.block import FLOAT32
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.intervals.tracing.calls import Call
from floatproof.intervals.tracing.ranking import ranked
from floatproof.intervals.tracing.rules import COMPARISONS, MATRIX_PRODUCTS, OF_SIGNS, RULES, is_nonzero
from floatproof.intervals.tracing.shadows import Shadows, format_of, is_narrow, tensor_of, values_in

_WITHOUT_VALUES = {
    *("empty", "empty_strided", "empty_like", "empty_permuted", "new_empty", "new_empty_strided", "eye"),
    *("zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones", "_unsafe_view", "resize"),
    *("is_same_size", "sym_size", "sym_stride", "sym_numel", "_assert_tensor_metadata", "_assert_async"),
}
_CONSTANTS = {"full", "full_like", "new_full", "scalar_tensor", "arange", "linspace", "zero"}
_MOVES = {
    *("cat", "stack", "clone", "repeat", "flip", "roll", "tril", "triu", "constant_pad_nd", "fill", "where"),
    *(
        "index",
        "_unsafe_index",
        "index_select",
        "gather",
        "embedding",
        "take",
        "masked_select",
        "masked_fill",
    ),
    *("index_put", "_index_put_impl", "index_copy", "index_fill", "scatter", "masked_scatter"),
    *("slice_scatter", "select_scatter", "slice_backward", "select_backward"),
    *("maximum", "minimum", "clamp", "clamp_min", "clamp_max", "relu", "amax", "amin", "max", "min"),
    *("bucketize", "searchsorted"),
}
"""The operators that only pick among their operands' elements, and never decrease in one of them."""
_ACCUMULATING = {"index_add", "scatter_add"}
_RANKING = {"sort", "topk", "argmax", "argmin", "max", "min"}
_OF_KNOWN_VALUES = {
    "_local_scalar_dense",
    "equal",
    "nonzero",
    "_unique2",
    "unique_dim",
    "bincount",
    "histc",
    "frexp",
}
"""The operators whose operands must be single values."""
_EXACT = {*COMPARISONS, *OF_SIGNS, "remainder", "fmod", "copysign", "signbit", "nextafter", "isnan", "isinf"}
"""The operators that do not round exact operands."""
_WITH_NARROW_STEPS = {"_log_softmax", "logsumexp", "glu_backward", "prod", "nll_loss_forward"}
"""The operators that torch, on a CPU, computes with intermediate values in their own narrow type."""
_WITH_NARROW_SUMS = {"native_layer_norm_backward", "native_group_norm_backward", "embedding_dense_backward"}
"""The same for those whose running sums have that type too."""
_PLACES = {"index", "indices", "mask", "condition", "boundaries", "sorted_sequence", "sorter"}
"""The names of the arguments that say where a move reads or writes."""
_OUR_FILES = str(Path(torch.__file__).parent), str(Path(__file__).parents[2])


class Interpreter(TorchDispatchMode):  # type: ignore[misc]
    """Lets torch compute one possible result of each operator, and keeps the range of all possible ones."""

    def __init__(self, ops: IntervalOps) -> None:
        super().__init__()
        self.ops, self.shadows = ops, Shadows()
        self._running: list[Any] = []
        """The compound operators that are being taken apart, the outermost first."""

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = Call(function, args, kwargs or {})
        if not self._running:
            self.ops.trace.step = f"{call.name}{_users_line()}"
        if function._can_decompose() and (function.is_view or function not in decomposition_table):
            # Such as reshape, which says that it gives a view, but may copy.
            with self:
                return function.decompose(*args, **call.kwargs)
        if str(function) == "aten.view.dtype" and not self.shadows.is_exact(args[0]):
            return self._reinterpreted(*args)
        is_view = function.namespace == "aten" and (
            function.is_view or torch.Tag.inplace_view in function.tags
        )
        if is_view or call.name in _WITHOUT_VALUES:
            return call.run()
        if torch.Tag.nondeterministic_seeded in function.tags:
            raise self.refusal(f"{function}, which is random")
        for tensor in call.tensors:
            if self.shadows.choice_in(tensor) or call.name in _OF_KNOWN_VALUES:
                self.settle(tensor)
        if self._needs_no_interval(call):
            return call.run()
        handler = self._handler(call) if function.namespace == "aten" else None
        outer, self.ops = self.ops, self._ops_inside(call)
        try:
            return (handler or self._decomposed)(call)
        finally:
            self.ops = outer

    def _ops_inside(self, call: Call) -> IntervalOps:
        if call.name in _WITH_NARROW_STEPS | _WITH_NARROW_SUMS and is_narrow(
            format := format_of(call.args[0].dtype)
        ):
            self.ops.trace.operators.add("compound")
            if self.ops.follows_torch:
                return replace(
                    self.ops, steps_in=format, sums_in=format if call.name in _WITH_NARROW_SUMS else None
                )
        return self.ops

    def refusal(self, what: str) -> InputError:
        return InputError(
            f"assert_close has no error bound for {what}. The reference uses it in {self.ops.trace.step}"
        )

    def settle(self, tensor: Any) -> None:
        """Take a tensor's possible values as its only ones, and note that as a guess if others were possible."""
        if not self.shadows.is_exact(tensor):
            if not np.all(self.read(tensor).is_point):
                trace = self.ops.trace
                trace.guess = trace.guess or self.shadows.choice_in(tensor) or trace.step
                if not format_of(tensor.dtype):
                    self.shadows.write(tensor, Interval.point(values_in(tensor)))

    def read(self, tensor: Any) -> Interval:
        """The range of a tensor's values, after their rounding to its type."""
        x, format = self.shadows.read(tensor), format_of(tensor.dtype)
        return (
            self.ops.cast(x, format)
            if format and is_narrow(format) and not self.shadows.is_exact(tensor)
            else x
        )

    def _needs_no_interval(self, call: Call) -> bool:
        if call.name in _OF_KNOWN_VALUES:
            return True
        if not all(map(self.shadows.is_exact, call.tensors)) or call.function.namespace != "aten":
            return False
        if call.name in ("_to_copy", "copy"):
            source, to = format_of(call.source.dtype), format_of(call.result_type)
            return to is None or (source is not None and to.holds(source))
        is_plain = (
            not call.has_fractions and len({x.dtype for x in call.tensors if x.is_floating_point()}) < 2
        )
        if call.name in _EXACT or (call.name in _MOVES and not (call.accumulates or self._ranks(call))):
            return is_plain
        return (
            not any(x.is_floating_point() for x in call.tensors)
            and call.name not in _CONSTANTS
            and not call.gives_floats
        )

    def _ranks(self, call: Call) -> bool:
        return call.name in _RANKING and (call.name not in _MOVES or "dim" in call.named)

    def _handler(self, call: Call) -> Callable[[Call], Any] | None:
        if call.name in ("_to_copy", "copy"):
            return self._cast
        if call.name in _CONSTANTS:
            return self._constant
        if self._ranks(call):
            return self._rank
        if "reduce" in call.named or "decimals" in call.named:
            return None
        if call.name in _ACCUMULATING or call.accumulates:
            return self._accumulate
        return self._move if call.name in _MOVES else self._compute if call.name in RULES else None

    def _decomposed(self, call: Call) -> Any:
        """An operator as torch defines it by simpler ones."""
        function = call.function
        simpler = decomposition_table.get(function) or getattr(function, "impl_aten", None)
        if simpler is None or function in self._running:
            raise self.refusal(f"the operator {function}")
        self._running.append(function)
        try:
            with self:
                return simpler(*call.args, **call.kwargs)
        finally:
            self._running.pop()

    def _ops_for(self, dtype: Any) -> IntervalOps:
        format = format_of(dtype)
        is_float32 = format is not None and FLOAT32.holds(format)
        return self.ops if is_float32 else replace(self.ops, format=builtin("float64"), accumulator=None)

    def _converted(self, operand: Any, dtype: Any) -> Interval:
        """A tensor or a number as an operator of some type sees it, which may round it to that type first."""
        to, ops = format_of(dtype), self._ops_for(dtype)
        if not isinstance(operand, torch.Tensor):
            x = ops.constant(operand) if to else Interval.point(operand)
            return (
                Interval.spanning(*x, *x.nearest(to))
                if to and is_narrow(to) and not (x.is_point and x.nearest(to).low == x.low)
                else x
            )
        x, source = self.read(operand), format_of(operand.dtype)
        if to is None or (source and to.holds(source)):
            return x
        x = ops.rounded(x, is_exact=x.is_point)
        return ops.cast(x, to) if is_narrow(to) else x

    def _finish(self, call: Call, x: Interval) -> Any:
        """Run the operator itself, and give its result the intervals."""
        of_integers = not any(tensor.is_floating_point() for tensor in call.tensors)
        is_elementwise = (
            torch.Tag.pointwise in call.function.tags or "shift" in call.name or call.name == "_to_copy"
        )
        are_known = (
            [self.shadows.read(tensor).is_point for tensor in call.tensors]
            if of_integers and is_elementwise
            else []
        )
        result = call.run()
        if are_known and not result.is_floating_point():
            # torch wraps integers around, and inverts booleans, exactly.
            x = Interval.point(values_in(result)).where(
                np.logical_and.reduce(np.broadcast_arrays(*are_known)), x
            )
        elif self.ops.choice and not (of_integers or result.is_floating_point()):
            end = x[self.ops.choice % 2]
            result.copy_(tensor_of(np.where(np.isfinite(end), end, values_in(result))))
        self.shadows.write(result, x)
        return result

    def _constant(self, call: Call) -> Any:
        result = call.run()
        if call.name != "zero" and result.is_floating_point():
            exact = Interval.point(values_in(call.in_float64(lambda name, tensor: tensor).run()))
            exact = self._ops_for(result.dtype).rounded(exact, is_exact=True)
        else:
            exact = self.shadows.read(result.clone())
        self.shadows.write(result, exact)
        return result

    def _cast(self, call: Call) -> Any:
        source, dtype = call.source, call.result_type
        x = self.shadows.read(source) if source.dtype == dtype else self.read(source)
        if dtype == torch.bool:
            x = is_nonzero(x)
        elif not format_of(dtype):
            x = self.ops.stepwise(np.trunc, x)
        elif dtype != torch.float64 and (source.dtype == torch.float64 or not source.is_floating_point()):
            x = self.ops.rounded(x, is_exact=x.is_point)
        return self._finish(call, x)

    def _compute(self, call: Call) -> Any:
        dtype = torch.result_type(*call.args[:2]) if call.name in COMPARISONS else call.result_type
        ops, seen = self._ops_for(dtype), dict[int, Interval]()

        def converted(name: str, operand: Any) -> Interval:
            if id(operand) not in seen:
                is_raw = call.name in OF_SIGNS
                seen[id(operand)] = self.shadows.read(operand) if is_raw else self._converted(operand, dtype)
            return seen[id(operand)]

        args, kwargs = call.with_operands(converted)
        x = RULES[call.name](
            ops,
            *args,
            **{key: value for key, value in kwargs.items() if key not in ("out", "dtype", "out_dtype")},
        )
        if call.name == "bitwise_not" and dtype in (torch.bool, torch.uint8):
            x = x.map(lambda end: end + (2 if dtype == torch.bool else 256))
        if call.name in MATRIX_PRODUCTS and not call.function._schema.is_mutable:
            # A large product in a narrow type can take torch longer than the bound takes us.
            result = (
                tensor_of(np.nan_to_num(x.middle)).to(call.tensors[0].device, dtype, copy=True).contiguous()
            )
            self.shadows.write(result, x)
            return result
        return self._finish(call, x)

    def _on_ends(
        self, call: Call, read: Callable[[Any], Interval], place: Callable[[Any], Any]
    ) -> Callable[[int], Any]:
        """A function that runs a move on the low ends of its operands, or on the high ends."""

        def operand(end: int, name: str, tensor: Any) -> Any:
            if name in _PLACES:
                return place(tensor)
            x = read(tensor)
            # An unknown element must stay unknown through a maximum or a clamp, as NaN does.
            return tensor_of(np.where(x.is_unknown, np.nan, x.low) if end == 0 else x.high)

        return lambda end: values_in(tree_leaves(call.in_float64(partial(operand, end)).run())[0])

    def _move(self, call: Call) -> Any:
        places = [
            x for name in _PLACES for x in tree_leaves(call.named.get(name)) if isinstance(x, torch.Tensor)
        ]
        is_selection, open_places = (
            call.name in ("where", "masked_fill"),
            [x for x in places if not self.shadows.is_exact(x)],
        )
        is_lookup = (
            call.name in ("index", "index_select", "gather", "embedding", "take") and len(open_places) == 1
        )
        if is_lookup and (place := open_places[0]).dtype != torch.bool:
            low, high = self.shadows.read(place)
            is_selection = bool((high - low <= 1).all())
        for place in () if is_selection else open_places:
            self.settle(place)
        data = [x for x in call.tensors if not any(x is place for place in places)]
        dtype = data[0].dtype if len({x.dtype for x in data}) == 1 else call.result_type
        is_raw = call.name not in ("bucketize", "searchsorted")

        def read(tensor: Any) -> Interval:
            return (
                self.shadows.read(tensor)
                if is_raw and tensor.dtype == dtype
                else self._converted(tensor, dtype)
            )

        def moved(side: int) -> Interval:
            def place(tensor: Any) -> Any:
                if tensor.is_floating_point():
                    return tensor.cpu().double()
                is_open = is_selection and not self.shadows.is_exact(tensor)
                return (
                    tensor_of(self.shadows.read(tensor)[side]).to(tensor.dtype) if is_open else tensor.cpu()
                )

            return Interval.spanning(*map(self._on_ends(call, read, place), (0, 1)))

        x = self.ops.either(moved(0), moved(1)) if is_selection and open_places else moved(0)
        if call.has_fractions and format_of(dtype) and is_raw:
            x = self._ops_for(dtype).rounded(x, is_exact=x.is_point)
        return self._finish(call, x)

    def _accumulate(self, call: Call) -> Any:
        """An operator that adds terms into places, and rounds each sum to its own type."""
        places = [
            x for name in _PLACES for x in tree_leaves(call.named.get(name)) if isinstance(x, torch.Tensor)
        ]
        for place in places:
            self.settle(place)
        data = [x for x in call.tensors if not any(x is place for place in places)]
        if call.named.get("alpha", 1) != 1:
            raise self.refusal(f"{call.function} with alpha")

        def add(terms: Any) -> Any:
            given = iter(terms)
            return values_in(
                call.in_float64(lambda name, x: x.cpu() if name in _PLACES else tensor_of(next(given))).run()
            )

        ops = replace(self._ops_for(data[0].dtype), sums_in=self.ops.sums_in or format_of(data[0].dtype))
        return self._finish(call, ops.accumulated(add, *map(self.read, data)))

    def _rank(self, call: Call) -> Any:
        source, named = call.args[0], call.named
        dim, is_flat = named.get("dim") or 0, named.get("dim") is None
        descending = named.get("descending") or named.get("largest") or call.name.endswith("max")
        x = (
            self.read(source)
            .map(np.ravel if is_flat else np.atleast_1d)
            .map(lambda end: end.swapaxes(dim, -1))
        )
        order, is_open = ranked(x.negated() if descending else x, self.ops.choice)
        if named.get("stable") and self.shadows.is_exact(source):
            is_open[...] = False
        count, result = named.get("k", None if call.name == "sort" else 1), call.run()
        indices = result if call.name.startswith("arg") else result[1]
        order, is_open = (
            array[..., :count].swapaxes(dim, -1).reshape(indices.shape) for array in (order, is_open)
        )
        if named.get("sorted") is False:
            is_open = np.broadcast_to(is_open.any(dim, keepdims=True), is_open.shape)
        if self.ops.choice and is_open.any():
            indices.copy_(tensor_of(np.where(is_open, order, values_in(indices))))
        self.shadows.write(
            indices, Interval.point(values_in(indices)).unknown_where(is_open), self.ops.trace.step
        )
        if indices is not result:
            raw = self.shadows.read(source)
            if named.get("sorted") is False:
                self.settle(indices)
                values = raw.map(lambda end: np.take_along_axis(end, indices.cpu().numpy(), dim))
            else:
                values = Interval.spanning(
                    *map(self._on_ends(call, lambda tensor: raw, lambda place: place), (0, 1))
                )
                if call.name not in _MOVES and np.any(raw.is_unknown):
                    values = values.unknown_where(raw.is_unknown.any(dim, keepdims=True))
            self.shadows.write(result[0], values)
        return result

    def _reinterpreted(self, source: Any, dtype: Any) -> Any:
        """The same bits in another type. Values of one sign keep their order, or reverse it."""
        if source.element_size() != dtype.itemsize:
            self.settle(source)
            return source.clone().view(dtype)
        x, format, result = self.shadows.read(source), format_of(source.dtype), source.clone().view(dtype)
        x = x.nearest(format) if format else x
        ends = [tensor_of(np.nan_to_num(end)).to(source.dtype) for end in x]
        signed = getattr(torch, f"int{8 * dtype.itemsize}")
        has_one_sign = ((ends[0].view(signed) < 0) == (ends[1].view(signed) < 0)).numpy() & np.isfinite(
            x.magnitude
        )
        bits = Interval.spanning(*(values_in(end.view(dtype)) for end in ends)).unknown_where(~has_one_sign)
        is_own = x.is_point & (x.low == values_in(source))
        self.shadows.write(result, Interval.point(values_in(result)).where(is_own, bits))
        return result


def _users_line() -> str:
    """The innermost line of the user's own code that is running."""
    for frame, line in traceback.walk_stack(None):
        if frame.f_code.co_name == "run_on_intervals":
            break
        if not (file := frame.f_code.co_filename).startswith(_OUR_FILES):
            return f" at {Path(file).name}:{line}"
    return ""
