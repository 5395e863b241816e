"""The array functions, beside their peers."""

# Each lambda is called before its loop moves on.
# ruff: noqa: B023
import os
import sys
import tracemalloc
from pathlib import Path

import apytypes
import gfloat
import jax
import ml_dtypes
import numpy as np
import torch
from gfloat import formats
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize

from floatproof import compute, decode_array, encode, encode_array, matmul, quantize
from tests.benchmarks.timing import best, on_two_cores, row, without_kernels

SINGLE = np.random.default_rng(0).standard_normal((4096, 4096)).astype(np.float32)
TENSOR = torch.from_numpy(SINGLE)
torch.set_num_threads(1)


def beside(work, ours, count=SINGLE.size, repeats=7, **peers):
    """The ratio is against the fastest peer."""
    times = best(ours, without_kernels(ours), *peers.values(), repeats=repeats)
    quick, _, *theirs = times
    named = zip(["kernels", "NumPy", *peers], times, strict=True)
    row(work, ", ".join(f"{name} {time / count * 1e9:.2f} ns" for name, time in named), min(theirs) / quick)


def casts():
    on_jax = jax.numpy.asarray(SINGLE)
    for name in ("float8_e4m3fn", "float8_e5m2", "bfloat16", "float16"):
        cast = jax.jit(lambda x: x.astype(name))
        beside(
            f"float32 to {name}",
            lambda: encode_array(SINGLE, name),
            torch=lambda: TENSOR.to(getattr(torch, name)),
            jax=lambda: cast(on_jax).block_until_ready(),
        )
    fp4 = ml_dtypes.float4_e2m1fn
    beside("float32 to FP4", lambda: encode_array(SINGLE, "fp4"), ml_dtypes=lambda: SINGLE.astype(fp4))
    fp8 = SINGLE.astype(ml_dtypes.float8_e4m3fn)
    beside("FP8 to float64", lambda: decode_array(fp8, "e4m3fn"), ml_dtypes=lambda: fp8.astype(float))
    floats, info = SINGLE.ravel()[:50_000].tolist(), formats.format_info_ocp_e4m3
    ours, theirs = best(
        lambda: [encode(x, "e4m3fn") for x in floats],
        lambda: [gfloat.encode_float(info, gfloat.round_float(info, x)) for x in floats],
    )
    row("scalar encode", f"{ours * 20:.1f} µs, gfloat {theirs * 20:.1f} µs", theirs / ours)


def blocks():
    fp4 = torch.float4_e2m1fn_x2
    beside("quantize, MXFP4", lambda: quantize(SINGLE, "mxfp4"), torchao=lambda: to_mx(TENSOR, fp4, 32))
    beside("quantize, NVFP4", lambda: quantize(SINGLE, "nvfp4"), torchao=lambda: nvfp4_quantize(TENSOR))


def operations():
    halves = SINGLE.astype(np.float16), SINGLE[::-1].astype(np.float16)
    a, b = (apytypes.APyFloatArray.from_array(operand.astype(np.float32), 5, 10) for operand in halves)
    for op, theirs in {"add": lambda: a + b, "mul": lambda: a * b, "div": lambda: a / b}.items():
        beside(
            f"compute, float16 {op}",
            lambda: compute(op, *halves, format="float16"),
            repeats=4,
            APyTypes=theirs,
        )


def operands(format, rows, length):
    a, b = encode_array(SINGLE.ravel()[: 2 * rows * length].reshape(2, rows, length), format)
    return a, b.T


def products():
    # It compiles its FMA when it is imported, with the ninja that came with it.
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    from mmasim.nv_ptx import WGMMA

    instruction, (a, b) = WGMMA("Hopper", "m64n128k32.f32.e4m3.e4m3"), operands("e4m3fn", 128, 512)
    left, right = (torch.from_numpy(operand).view(torch.float8_e4m3fn) for operand in (a, b))

    def simulated():
        halves = []
        for rows in left.chunk(2):
            halves.append(torch.zeros(64, 128))
            for pair in zip(rows.chunk(16, 1), right.chunk(16), strict=True):
                halves[-1] = instruction(*pair, halves[-1])
        return torch.cat(halves).numpy()

    def ours():
        return matmul(a, b, "e4m3fn", unit="hopper")

    assert (ours().view(np.float32) == simulated()).all()
    beside("matmul, 128×512×128, FP8 on hopper", ours, 1 << 23, mmasim=simulated)
    a, b = operands("float16", 128, 512)
    for unit in ("ampere", "cdna3", "exact", "fma"):
        (taken,) = best(lambda: matmul(a, b, "float16", unit=unit), repeats=3)
        row(f"matmul, 128×512×128, float16 on {unit}", f"{taken / 2**23 * 1e9:.2f} ns")


def growth():
    rows = encode_array(np.tile(SINGLE[:512, :1024], (10, 1)), "e4m3fn")
    for name, work, large in (
        ("encode_array", lambda x: encode_array(x, "e4m3fn"), np.tile(SINGLE, (10, 1))),
        ("quantize", lambda x: quantize(x, "mxfp4"), np.tile(SINGLE, (10, 1))),
        ("compute", lambda x: compute("mul", x, x, format="float16"), np.tile(SINGLE.astype("f2"), (10, 1))),
        ("matmul", lambda x: matmul(x, rows[:1024].T, "e4m3fn", unit="hopper"), rows),
    ):
        small, peaks = large[: len(large) // 10], []
        once, tenfold, two = best(lambda: work(small), lambda: work(large), on_two_cores(lambda: work(large)))
        for values in (small, large):
            tracemalloc.start()
            work(values)
            peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
            tracemalloc.stop()
        figures = f"{once:.3f} s, {peaks[0]:.0f} MB; {tenfold:.3f} s, {peaks[1]:.0f} MB"
        row(f"{name} at ten times the size", figures, tenfold / once)
        row(f"{name}, that on two cores", f"{two:.3f} s", tenfold / two)
