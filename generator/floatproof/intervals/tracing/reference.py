"""Calls a user's torch function, and gives the interval of each of its results."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.intervals.tracing.interpreter import Interpreter
from floatproof.intervals.tracing.run import Run
from floatproof.intervals.tracing.shadows import format_of


def run_on_intervals(
    reference: Callable[..., Any], operands: Sequence[Any], formats: Sequence[Format | None], ops: IntervalOps
) -> list[Interval]:
    """The range of each result before it is rounded to its format in `formats`. Raises InputError."""
    run = Run(ops)
    # The reference may write to its operands, and it runs more than once.
    copies = tree_map_only(torch.Tensor, _copy_of, list(operands))
    with _AboveAutograd(run), Interpreter(run):
        returned = reference(*copies)
    results = [leaf for leaf in tree_leaves(returned) if leaf is not None]
    if strangers := [type(result).__name__ for result in results if not isinstance(result, torch.Tensor)]:
        raise InputError(f"the reference must return torch tensors, but it returned {strangers[0]}")
    if len(results) != len(formats):
        raise InputError(f"the reference returned {len(results)} tensors, but `actual` has {len(formats)}")
    return [_range_of(run, *pair) for pair in zip(results, formats, strict=True)]


def _copy_of(tensor: Any) -> Any:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)


def _range_of(run: Run, result: Any, to: Format | None) -> Interval:
    shadows, format = run.shadows, format_of(result.dtype)
    run.ops.trace.step = f"the rounding of the result to {format.name}" if format else ""
    if shadows.choice_in(result):
        run.settle(result)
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
        if function is torch.nn.functional.scaled_dot_product_attention:
            function = _attention
        elif function is torch._scaled_mm:
            function = _scaled_matmul
        elif function in (
            torch.Tensor.numpy,
            torch.Tensor.__array__,
            torch.Tensor.__dlpack__,
            torch.Tensor.data_ptr,
        ):
            if args[0].is_floating_point() or not self._run.shadows.is_exact(args[0]):
                raise InputError(
                    f"assert_close cannot follow the reference out of torch, through {function.__name__}"
                )
        elif function is torch.Tensor.tolist:
            with _disable_current_modes():
                self._run.settle(args[0])
        return function(*args, **(kwargs or {}))


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """As a fused kernel: in float32, but for the probabilities and the scores' gradient."""
    if dropout_p:
        raise InputError("assert_close has no error bound for attention with dropout, which is random")
    dtype, wide = query.dtype, torch.promote_types(query.dtype, torch.float32)
    q, k, v = (x.to(wide) for x in (query, key, value))
    if enable_gqa:
        k, v = (x.repeat_interleave(q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT
    if scores.requires_grad:
        scores.register_hook(lambda gradient: gradient.to(dtype).to(wide))
    scores = scores * (1 / math.sqrt(q.shape[-1]) if scale is None else scale)
    if is_causal:
        scores = scores.masked_fill(
            ~torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril(), -np.inf
        )
    if attn_mask is not None:
        scores = (
            scores.masked_fill(~attn_mask, -np.inf) if attn_mask.dtype == torch.bool else scores + attn_mask
        )
    weights = torch._safe_softmax(scores, -1)
    return (weights.to(dtype).to(wide).to(dtype).to(wide) @ v).to(dtype)


def _scaled_matmul(
    a: Any,
    b: Any,
    scale_a: Any,
    scale_b: Any,
    bias: Any = None,
    scale_result: Any = None,
    out_dtype: Any = None,
    use_fast_accum: bool = False,
) -> Any:
    if scale_result is not None or scale_a.dtype != torch.float32 or scale_a.numel() not in (1, len(a)):
        raise InputError("assert_close covers torch._scaled_mm only with one scale for each tensor or row")
    product = (a.float() @ b.float()) * scale_a * scale_b
    return (product if bias is None else product + bias).to(out_dtype or a.dtype)
