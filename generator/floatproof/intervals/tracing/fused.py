"""torch's fused operators, written with the casts that say how precise such a kernel is."""

import math
from typing import Any

import numpy as np
import torch

from floatproof.catalog.errors import InputError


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
    if torch.is_autocast_enabled(device := query.device.type):
        q, k, v = (x.to(torch.get_autocast_dtype(device)) for x in (query, key, value))
        with torch.autocast(device, enabled=False):
            return _attention(q, k, v, attn_mask, dropout_p, is_causal, scale, enable_gqa)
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


def _attention_on_a_cpu(
    q: Any, k: Any, v: Any, dropout_p: float = 0.0, is_causal: bool = False, **options: Any
) -> Any:
    """What torch's own modules call. Its second result serves only a backward operator that we refuse."""
    output = _attention(q, k, v, dropout_p=dropout_p, is_causal=is_causal, enable_gqa=True, **options)
    return output, q.new_zeros(q.shape[:-1], dtype=torch.float32)


FUSED_FUNCTIONS = {
    torch.nn.functional.scaled_dot_product_attention: _attention,
    torch._scaled_mm: _scaled_matmul,
}
FUSED_OPERATORS = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default: _attention_on_a_cpu}
