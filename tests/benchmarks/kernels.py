"""The costs of judging kernels, beside that of one float64 product."""

import numpy as np
import torch

from floatproof import assert_close, check, encode_array, matmul
from tests.benchmarks.timing import best, row
from tests.kernels.zoo import RIGHT

SIDE = 2048


def _beside_a_product(work, function):
    a = np.random.default_rng(0).standard_normal((SIDE, SIDE))
    ours, plain = best(function, lambda: a @ a, repeats=3)
    row(work, f"{ours:.2f} s; one float64 product {plain:.2f} s", ours / plain)


def closeness():
    for dtype in (torch.bfloat16, torch.float32, torch.float8_e4m3fn):
        a, b = torch.randn(2, SIDE, SIDE).to(dtype)
        got = (a.float() @ b.float()).to(torch.bfloat16 if dtype.itemsize == 1 else dtype)
        _beside_a_product(f"assert_close, matmul, {dtype}", lambda: assert_close(got, "matmul", a, b))  # noqa: B023
        if dtype.itemsize > 1:
            _beside_a_product("the same by torch.matmul", lambda: assert_close(got, torch.matmul, a, b))  # noqa: B023


def exact_products():
    for format, deviation in (("e4m3fn", 100), ("float16", 1)):
        a, b = encode_array(
            np.random.default_rng(0).normal(0, deviation, (2, SIDE, SIDE)).clip(-448, 448), format
        )
        _beside_a_product(f"matmul, exact, {format}", lambda: matmul(a, b, format))  # noqa: B023


def kernel_checks():
    for name in (
        "matmul by BLAS",
        "matmul of mxfp4",
        "pairwise sum",
        "softmax",
        "Llama's RMS norm",
        "layer norm with a folded mean",
        "plain attention",
    ):
        kernel = RIGHT[name]
        (taken,) = best(lambda: check(kernel, kernel.source, kernel.result, op=kernel.op), repeats=2)  # noqa: B023
        row(f"check, {name}, with the target's own time", f"{taken:.1f} s")
