"""Right and faulty kernels in NumPy, written without Floatproof's intervals."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ml_dtypes as ml
import numpy as np

import floatproof

F32, F16, BF16, F64 = np.float32, np.float16, ml.bfloat16, np.float64
TYPES = {"float32": F32, "float16": F16, "bfloat16": BF16, "float8_e4m3fn": ml.float8_e4m3fn}
SCALED = {
    "float8_e4m3fn_tensor": (ml.float8_e4m3fn, F32, 10**6, 10**6),
    "float8_e4m3fn_row": (ml.float8_e4m3fn, F32, 1, 10**6),
    "float8_e4m3fn_1x128": (ml.float8_e4m3fn, F32, 1, 128),
    "float8_e4m3fn_128x128": (ml.float8_e4m3fn, F32, 128, 128),
    "mxfp8_e4m3": (ml.float8_e4m3fn, ml.float8_e8m0fnu, 1, 32),
    "mxfp4": (ml.float4_e2m1fn, ml.float8_e8m0fnu, 1, 32),
    "nvfp4": (ml.float4_e2m1fn, ml.float8_e4m3fn, 1, 16),
}
"""The types of the elements and the scales, and the sides of a block."""
DEEPSEEK = "float8_e4m3fn_1x128,float8_e4m3fn_128x128"


def through(x, dtype):
    return x.astype(dtype).astype(F32)


def chopped(x, bits):
    """float32 values with only so many fraction bits."""
    return (x.astype(F32).view(np.uint32) >> (23 - bits) << (23 - bits)).view(F32)


def same(x):
    return x


class Kernel(NamedTuple):
    op: str
    source: str
    function: Callable
    """From float32 operands, or for a scaled format from float32 scales and elements, to floats."""
    cause: str | None = None
    to: str = ""
    options: dict = {}  # noqa: RUF012

    @property
    def result(self):
        return self.to or self.source

    def __call__(self, *codes):
        names = self.source.split(",")
        types = [
            kind for name in names * 3 for kind in (SCALED[name][1::-1] if name in SCALED else [TYPES[name]])
        ]
        values = [array.view(kind).astype(F32) for array, kind in zip(codes, types, strict=False)]
        with np.errstate(all="ignore"):
            return np.asarray(self.function(*values)).astype(TYPES[self.result])

    def check(self, **options):
        return floatproof.check(self, self.source, self.result, op=self.op, **self.options | options).results[
            0
        ]


def tiled(a, b, tile=32, order=same, kept=F32, part=same):
    total = np.zeros((len(a), b.shape[1]), F32)
    for at in order(range(0, a.shape[1], tile)):
        total = through(total + part(a[:, at : at + tile] @ b[at : at + tile]), kept)
    return total


def split_k(a, b, parts=4, kept=F32):
    cuts = np.array_split(np.arange(a.shape[1]), parts)
    return sum(through(a[:, cut] @ b[cut], kept) for cut in cuts)


def first_terms(count, a, b):
    return a[:, : count(a.shape[1])] @ b[: count(a.shape[1])]


def unwritten(index, a, b):
    out = a @ b
    out[index(*out.shape)] = 0
    return out


def on_unit(unit, source, a, b, **options):
    codes = [x.astype(TYPES[source]).view(f"u{np.dtype(TYPES[source]).itemsize}") for x in (a, b)]
    return floatproof.matmul(*codes, source, unit=unit, **options).view(F32)


def spread(scales, shape, name, down=same, across=same):
    """A scale for each element of an operand whose blocks run along its rows."""
    rows, columns = (np.arange(side) // block for side, block in zip(shape, SCALED[name][2:], strict=True))
    return scales[np.ix_(np.clip(down(rows), 0, rows[-1]), np.clip(across(columns), 0, columns[-1]))]


def scaled(source, a_scales, a, b_scales, b, multiply=np.matmul, of_a=(), of_b=(), dequantized=same):
    left, right = (source.split(",") * 2)[:2]
    a, b = a * spread(a_scales, a.shape, left, *of_a), b * spread(b_scales.T, b.T.shape, right, *of_b).T
    return multiply(dequantized(a), dequantized(b))


def promoted(a_scales, a, b_scales, b, multiply=np.matmul):
    """DeepGEMM's order: each block of K is summed on its own, and then scaled."""
    columns = np.arange(b.shape[1]) // 128
    blocks = enumerate(range(0, a.shape[1], 128))
    return sum(
        multiply(a[:, at : at + 128], b[at : at + 128]) * (a_scales[:, [k]] * b_scales[k, columns])
        for k, at in blocks
    )


def of_scaled(source, cause=None, **changes):
    return Kernel("matmul", source, partial(scaled, source, **changes), cause, "bfloat16")


def running_sum(x, kept=F32, lanes=1):
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % lanes)]).reshape(len(x), -1, lanes)
    return np.cumsum(padded.astype(kept), 1, dtype=kept)[:, -1].astype(F32).sum(1)


def pairwise(x, kept=F32):
    while x.shape[1] > 1:
        x = np.pad(x, [(0, 0), (0, x.shape[1] % 2)])
        x = through(x[:, ::2] + x[:, 1::2], kept)
    return x[:, 0]


def softmax(x, maximum=True, weights=same, total=lambda e: e.sum(1, keepdims=True), exp=np.exp):
    e = weights(exp(x - x.max(1, keepdims=True) if maximum else x))
    return e / total(e)


def online_softmax(x, tile=64, rescales=True, guards=True):
    top, total = np.full((len(x), 1), -np.inf, F32), F32(0)
    for at in range(0, x.shape[1], tile):
        new = np.maximum(top, x[:, at : at + tile].max(1, keepdims=True))
        shift = np.where(np.isinf(new) & guards, 0, new)
        total = total * (np.exp(top - shift) if rescales else 1) + np.exp(x[:, at : at + tile] - shift).sum(
            1, keepdims=True
        )
        top = new
    return np.exp(x - top) * (1 / total)


def padded(x, tile):
    return np.pad(
        x, [(0, 0), (0, -x.shape[1] % tile if tile else (1 << (x.shape[1] - 1).bit_length()) - x.shape[1])]
    )


def mean(x):
    return x.mean(1, keepdims=True, dtype=x.dtype)


def rms_norm(x, weight, square=np.square, mean=mean, root=lambda v: np.sqrt(v + F32(1e-5)), normalized=same):
    return normalized(x / root(mean(square(x)))) * weight


def layer_norm(
    x,
    weight,
    bias,
    centre=mean,
    variance=lambda x, m: mean((x - m) ** 2),
    root=lambda v: np.sqrt(v + F32(1e-5)),
    stored=same,
):
    return stored(stored((x - centre(x)) / root(variance(x, centre(x)))) * weight) + bias


def folded_layer_norm(x, weight, bias):
    scale = 1 / np.sqrt(mean((x - mean(x)) ** 2) + F32(1e-5))
    return (x * scale - mean(x) * scale) * weight + bias


def welford(x, weight, bias, lanes=64):
    count, centre, squares = 0, np.zeros((len(x), 1), F32), F32(0)
    for at in range(0, x.shape[1], lanes):
        part = x[:, at : at + lanes]
        step, total = mean(part) - centre, count + part.shape[1]
        squares = (
            squares
            + ((part - mean(part)) ** 2).sum(1, keepdims=True)
            + step**2 * (count * part.shape[1] / total)
        )
        centre, count = centre + step * (part.shape[1] / total), total
    return (x - centre) / np.sqrt(squares / count + F32(1e-5)) * weight + bias


def attention(q, k, v, sees=None, scale=lambda d: d**-0.5, scores=same, softmax=softmax, masked=-np.inf):
    s = scores(q @ k.T * F32(scale(q.shape[1])))
    query, key = np.indices(s.shape, sparse=True)
    return softmax(np.where(sees(key, query), s, F32(masked)) if sees else s) @ v


def flash(
    q, k, v, tile=32, causal=False, weights=F32, kept=F32, rescales=("sum", "output"), sums_rounded=False
):
    top, total, out = np.full((len(q), 1), -np.inf, F32), F32(0), np.zeros(q.shape, F32)
    for at in range(0, len(k), tile):
        s = q @ k[at : at + tile].T * F32(np.log2(np.e) / np.sqrt(q.shape[1]))
        if causal:
            s = np.where(at + np.arange(s.shape[1]) <= np.arange(len(q))[:, None], s, -np.inf)
        new = np.maximum(top, s.max(1, keepdims=True))
        factor, p, top = np.exp2(top - new), np.exp2(s - new), new
        total = total * (factor if "sum" in rescales else 1) + (
            through(p, weights) if sums_rounded else p
        ).sum(1, keepdims=True)
        out = through(
            out * (factor if "output" in rescales else 1) + through(p, weights) @ v[at : at + tile], kept
        )
    return out / total


def in_float64(function):
    return lambda *operands: function(*(x.astype(F64) for x in operands))


def dequantizer(name, cause=None, to="bfloat16", places=(), scales_in=F32):
    return Kernel(
        "convert", name, lambda s, x: x * through(spread(s, x.shape, name, *places), scales_in), cause, to
    )


CAUSAL, FP8 = {"causal": True}, "float8_e4m3fn"
to_bf16, to_f16 = partial(through, dtype=BF16), partial(through, dtype=F16)
hopper = partial(on_unit, "hopper", FP8)

RIGHT = {
    "matmul by BLAS": Kernel("matmul", "float32", np.matmul),
    "matmul in float64": Kernel("matmul", "bfloat16", in_float64(np.matmul)),
    "matmul in tiles": Kernel("matmul", "float16", tiled),
    "matmul backwards": Kernel("matmul", "bfloat16", partial(tiled, tile=16, order=reversed), to="float32"),
    "matmul with split K": Kernel("matmul", "float32", split_k),
    "matmul that truncates its sums": Kernel(
        "matmul", "float16", partial(on_unit, "volta", "float16"), to="float32"
    ),
    "matmul on Ampere": Kernel("matmul", "bfloat16", partial(on_unit, "ampere", "bfloat16")),
    "matmul on Hopper in FP8": Kernel("matmul", FP8, hopper, to="float32"),
    "matmul on Ada in FP8": Kernel("matmul", FP8, partial(on_unit, "ada", FP8), to="bfloat16"),
    "matmul with an allowed float16 sum": Kernel(
        "matmul", "float16", partial(tiled, kept=F16), options={"accumulator": "float16"}
    ),
    "matmul by a transposed weight": Kernel(
        "matmul", "bfloat16", lambda a, b: a @ b.T, options={"b_transposed": True}
    ),
    "DeepGEMM's order": Kernel("matmul", DEEPSEEK, promoted, to="float32"),
    "DeepGEMM on Hopper": Kernel("matmul", DEEPSEEK, partial(promoted, multiply=hopper), to="bfloat16"),
    "row scales after the sum": Kernel(
        "matmul", "float8_e4m3fn_row", lambda s, a, t, b: hopper(a, b) * s * t, to="float16"
    ),
    **{
        f"matmul of {name}": of_scaled(name)
        for name in ("float8_e4m3fn_tensor", "mxfp8_e4m3", "mxfp4", "nvfp4")
    },
    "running sum": Kernel("sum", "float32", running_sum),
    "sum in lanes": Kernel("sum", "bfloat16", partial(running_sum, lanes=32)),
    "pairwise sum": Kernel("sum", "float16", pairwise),
    "sorted sum": Kernel("sum", "float32", lambda x: running_sum(np.sort(x))),
    "softmax": Kernel("softmax", "float32", softmax),
    "softmax in float64": Kernel("softmax", "float16", in_float64(softmax)),
    "online softmax": Kernel("softmax", "bfloat16", online_softmax),
    "softmax by exp2": Kernel("softmax", "float32", lambda x: softmax(x * F32(np.log2(np.e)), exp=np.exp2)),
    "RMS norm": Kernel(
        "rms_norm", "float32", partial(rms_norm, mean=lambda x: running_sum(x)[:, None] / x.shape[1])
    ),
    "Llama's RMS norm": Kernel("rms_norm", "bfloat16", partial(rms_norm, normalized=to_bf16)),
    "RMS norm with another epsilon": Kernel(
        "rms_norm", "float16", partial(rms_norm, root=lambda v: np.sqrt(v + 1e-6)), options={"epsilon": 1e-6}
    ),
    "layer norm that rounds twice more": Kernel("layer_norm", "float16", partial(layer_norm, stored=to_f16)),
    "layer norm with a folded mean": Kernel("layer_norm", "float32", folded_layer_norm),
    "Welford's layer norm": Kernel("layer_norm", "bfloat16", welford, to="float32"),
    "plain attention": Kernel("attention", "float32", attention),
    "attention with rounded weights": Kernel(
        "attention", "float16", partial(attention, softmax=lambda s: to_f16(softmax(s)))
    ),
    "causal flash attention": Kernel(
        "attention", "bfloat16", partial(flash, causal=True, weights=BF16), options=CAUSAL
    ),
    "flash attention that sums rounded weights": Kernel(
        "attention", "float16", partial(flash, tile=64, weights=F16, sums_rounded=True)
    ),
    "dequantizer": dequantizer("float8_e4m3fn_128x128"),
    "dequantizer to float32": dequantizer("float8_e4m3fn_row", to="float32"),
}

TAIL, BLOCK, NARROW_SUM, NARROW = (
    "wrong_tail",
    "wrong_scale_block",
    "narrow_accumulator",
    "narrow_intermediate",
)
PADDING, EPSILON, MASK = "padding_counted", "misplaced_epsilon", "mask_off_by_one"
FAULTY = {
    "matmul without its tail": Kernel("matmul", "bfloat16", partial(first_terms, lambda k: k - k % 32), TAIL),
    "matmul without its last term": Kernel("matmul", "float16", partial(first_terms, lambda k: k - 1), TAIL),
    "matmul without its last tile": Kernel(
        "matmul", "float32", partial(first_terms, lambda k: (k - 1) // 64 * 64), TAIL
    ),
    "matmul that stops at 8192": Kernel("matmul", "bfloat16", partial(first_terms, lambda k: min(k, 8192))),
    "FP8 matmul without its tail": Kernel(
        "matmul", FP8, partial(first_terms, lambda k: k - k % 16), TAIL, "bfloat16"
    ),
    "matmul without its last rows": Kernel(
        "matmul", "float16", partial(unwritten, lambda m, n: np.s_[m - m % 16 :]), "unwritten_outputs"
    ),
    "matmul of 256 columns": Kernel(
        "matmul", "bfloat16", partial(unwritten, lambda m, n: np.s_[:, 256:]), "unwritten_outputs"
    ),
    "matmul with a float16 sum": Kernel("matmul", "float16", partial(tiled, kept=F16), NARROW_SUM),
    "matmul with a bfloat16 sum": Kernel(
        "matmul", "bfloat16", partial(tiled, tile=64, kept=BF16), NARROW_SUM
    ),
    "FP8 matmul with a float16 sum": Kernel("matmul", FP8, partial(tiled, kept=F16), NARROW_SUM, "bfloat16"),
    "matmul with narrow partial sums": Kernel("matmul", "bfloat16", partial(split_k, kept=BF16), NARROW_SUM),
    "matmul in TF32": Kernel(
        "matmul", "float32", lambda a, b: chopped(a, 10) @ chopped(b, 10), "narrow_operands"
    ),
    "matmul of bfloat16 copies": Kernel(
        "matmul", "float32", lambda a, b: to_bf16(a) @ to_bf16(b), "narrow_operands"
    ),
    "matmul of float16 copies": Kernel(
        "matmul", "bfloat16", lambda a, b: to_f16(a) @ to_f16(b), "narrow_operands"
    ),
    "matmul that truncates": Kernel("matmul", "bfloat16", lambda a, b: chopped(a @ b, 7), "truncation"),
    "matmul through float16": Kernel("matmul", "bfloat16", lambda a, b: to_f16(a @ b), NARROW),
    "matmul that doubles": Kernel("matmul", "float16", lambda a, b: 2 * (a @ b), "wrong_factor"),
    "matmul that repeats a term": Kernel("matmul", "bfloat16", lambda a, b: a @ b + a[:, :1] @ b[:1]),
    "Hopper's sum where float32 is asked": Kernel(
        "matmul", FP8, hopper, None, "float32", {"accumulator": "float32"}
    ),
    "FP8 matmul that flushes": Kernel(
        "matmul",
        FP8,
        lambda *ab: np.matmul(*(x * (abs(x) >= 2**-6) for x in ab)),
        "flushes_subnormals",
        "float32",
    ),
    "the first scale throughout": of_scaled("mxfp8_e4m3", BLOCK, of_a=(same, np.zeros_like)),
    "the previous block's scale": of_scaled("mxfp4", BLOCK, of_b=(same, lambda k: k - 1)),
    "scales that restart under split K": of_scaled(
        DEEPSEEK, BLOCK, of_a=(same, lambda k: k % 4), of_b=(same, lambda k: k % 4)
    ),
    "one scale in a wide tile": of_scaled(DEEPSEEK, BLOCK, of_b=(lambda n: n - n % 2,)),
    "NVFP4 in blocks of 32": of_scaled("nvfp4", BLOCK, of_a=(same, lambda k: k - k % 2)),
    "the first row's scale": of_scaled("float8_e4m3fn_row", BLOCK, of_a=(np.zeros_like,)),
    "no scale of b": Kernel(
        "matmul", "float8_e4m3fn_tensor", lambda s, a, t, b: a @ b * s, "scale_ignored", "float32"
    ),
    "transposed scales": Kernel(
        "matmul",
        "mxfp4",
        lambda s, *rest: scaled("mxfp4", s.T.reshape(s.shape), *rest),
        "scales_transposed",
        "bfloat16",
    ),
    "operands dequantized to bfloat16": of_scaled(DEEPSEEK, "narrow_operands", dequantized=to_bf16),
    "MXFP4 without its last block": of_scaled(
        "mxfp4", TAIL, multiply=partial(first_terms, lambda k: k - k % 64)
    ),
    "sum in float16": Kernel("sum", "float16", partial(running_sum, kept=F16), NARROW_SUM),
    "sum in float16 lanes": Kernel("sum", "float16", partial(running_sum, kept=F16, lanes=32), NARROW_SUM),
    "pairwise sum in bfloat16": Kernel("sum", "bfloat16", partial(pairwise, kept=BF16), NARROW_SUM),
    "sum without its tail": Kernel("sum", "bfloat16", lambda x: x[:, : x.shape[1] // 4 * 4].sum(1), TAIL),
    "sum of one block": Kernel("sum", "float32", lambda x: x[:, :4096].sum(1)),
    "sum that skips NaN": Kernel("sum", "float32", partial(np.nansum, axis=1), "nan_lost"),
    "matmul that reads NaN as zero": Kernel(
        "matmul", FP8, lambda a, b: np.nan_to_num(a) @ b, "nan_lost", "bfloat16"
    ),
    "sum that truncates": Kernel("sum", "bfloat16", lambda x: chopped(x.sum(1), 7), "truncation"),
    "softmax of zeros": Kernel("softmax", "float32", np.zeros_like, "unwritten_outputs"),
    "softmax without a maximum": Kernel(
        "softmax", "float32", partial(softmax, maximum=False), "missing_maximum"
    ),
    "softmax without a rescale": Kernel(
        "softmax", "bfloat16", partial(online_softmax, rescales=False), "missing_rescale"
    ),
    "softmax of a masked tile": Kernel(
        "softmax", "float16", partial(online_softmax, guards=False), "masked_tile"
    ),
    "softmax of its padding": Kernel(
        "softmax", "float16", lambda x: softmax(padded(x, 0))[:, : x.shape[1]], PADDING
    ),
    "softmax with bfloat16 weights": Kernel("softmax", "bfloat16", partial(softmax, weights=to_bf16), NARROW),
    "softmax with a float16 sum": Kernel(
        "softmax", "float16", partial(softmax, total=lambda e: running_sum(e, F16)[:, None]), NARROW_SUM
    ),
    "softmax that truncates": Kernel("softmax", "bfloat16", lambda x: chopped(softmax(x), 7), "truncation"),
    "softmax in base 2": Kernel("softmax", "bfloat16", partial(softmax, exp=np.exp2)),
    "epsilon after the root": Kernel(
        "rms_norm", "bfloat16", partial(rms_norm, root=lambda v: np.sqrt(v) + 1e-5), EPSILON
    ),
    "no epsilon": Kernel("rms_norm", "float16", partial(rms_norm, root=np.sqrt), EPSILON),
    "another epsilon": Kernel(
        "rms_norm", "bfloat16", partial(rms_norm, root=lambda v: np.sqrt(v + 1e-6)), EPSILON
    ),
    "squares in float16": Kernel(
        "rms_norm", "float16", partial(rms_norm, square=lambda x: to_f16(x * x)), NARROW
    ),
    "RMS norm with a bfloat16 sum": Kernel(
        "rms_norm",
        "bfloat16",
        partial(rms_norm, mean=lambda x: running_sum(x, BF16)[:, None] / x.shape[1]),
        NARROW_SUM,
    ),
    "RMS norm of its padding": Kernel(
        "rms_norm", "bfloat16", partial(rms_norm, mean=lambda x: mean(padded(x, 64))), PADDING
    ),
    "Gemma's weight": Kernel("rms_norm", "bfloat16", lambda x, w: rms_norm(x, 1 + w), "wrong_weight"),
    "RMS norm through bfloat16": Kernel("rms_norm", "float32", partial(rms_norm, normalized=to_bf16), NARROW),
    "variance in one pass": Kernel(
        "layer_norm",
        "float32",
        partial(layer_norm, variance=lambda x, m: mean(x * x) - m * m),
        "wrong_variance",
    ),
    "variance of bfloat16 in one pass": Kernel(
        "layer_norm",
        "bfloat16",
        partial(layer_norm, variance=lambda x, m: mean(x * x) - m * m),
        "wrong_variance",
    ),
    "variance over N - 1": Kernel(
        "layer_norm",
        "bfloat16",
        partial(
            layer_norm, variance=lambda x, m: x.var(1, ddof=1, keepdims=True) if x.shape[1] > 1 else np.nan
        ),
        "wrong_variance",
    ),
    "variance of the padding": Kernel(
        "layer_norm",
        "float16",
        partial(
            layer_norm, variance=lambda x, m: ((padded(x, 0) - m) ** 2).sum(1, keepdims=True) / x.shape[1]
        ),
        PADDING,
    ),
    "layer norm's epsilon after the root": Kernel(
        "layer_norm", "float16", partial(layer_norm, root=lambda v: np.sqrt(v) + 1e-5), EPSILON
    ),
    "a mean in bfloat16": Kernel(
        "layer_norm", "bfloat16", partial(layer_norm, centre=lambda x: to_bf16(mean(x))), NARROW
    ),
    "no bias": Kernel(
        "layer_norm", "bfloat16", lambda x, w, b: layer_norm(x, w, np.zeros_like(b)), "wrong_weight"
    ),
    "a mask that sees ahead": Kernel(
        "attention", "bfloat16", partial(attention, sees=lambda k, q: k <= q + 1), MASK, options=CAUSAL
    ),
    "a mask without the diagonal": Kernel(
        "attention", "float16", partial(attention, sees=np.less), MASK, options=CAUSAL
    ),
    "no mask": Kernel("attention", "bfloat16", attention, "wrong_mask", options=CAUSAL),
    "a mask of -100": Kernel(
        "attention", "float32", partial(attention, sees=np.less_equal, masked=-100), options=CAUSAL
    ),
    "attention without a maximum": Kernel(
        "attention",
        "bfloat16",
        partial(attention, softmax=partial(softmax, maximum=False)),
        "missing_maximum",
    ),
    "an output that is not rescaled": Kernel(
        "attention", "bfloat16", partial(flash, rescales=("sum",)), "missing_rescale"
    ),
    "a sum that is not rescaled": Kernel(
        "attention", "float16", partial(flash, tile=64, rescales=("output",)), "missing_rescale"
    ),
    "keys of padding": Kernel(
        "attention", "bfloat16", lambda q, k, v: attention(q, padded(k.T, 64).T, padded(v.T, 64).T), PADDING
    ),
    "attention without its last keys": Kernel(
        "attention", "float16", partial(attention, sees=lambda k, q: k < k.size // 16 * 16), TAIL
    ),
    "scores over the width": Kernel(
        "attention", "bfloat16", partial(attention, scale=lambda d: 1 / d), "wrong_softmax_scale"
    ),
    "scores in bfloat16": Kernel("attention", "bfloat16", partial(attention, scores=to_bf16), NARROW),
    "attention with a bfloat16 output sum": Kernel(
        "attention", "bfloat16", partial(flash, tile=64, kept=BF16), NARROW
    ),
    "float32 attention with bfloat16 weights": Kernel(
        "attention", "float32", partial(flash, weights=BF16), NARROW
    ),
    "dequantizer with a neighbour's scale": dequantizer(
        "float8_e4m3fn_128x128", BLOCK, places=(same, lambda k: k + 1)
    ),
    "dequantizer with bfloat16 scales": dequantizer("float8_e4m3fn_1x128", scales_in=BF16),
}
