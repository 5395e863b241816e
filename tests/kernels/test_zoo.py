"""`check` on right and faulty kernels. `python -m tests.kernels.survey` runs them all on every shape."""

import numpy as np
import pytest

from tests.kernels.zoo import FAULTY, RIGHT, Kernel, layer_norm, rms_norm

NEEDS_A_SHAPE = {
    "matmul that stops at 8192": "32,8193,32",
    "matmul of 256 columns": "32,128,257",
    "one scale in a wide tile": "32,128,257",
    "sum of one block": "3,8193",
    "dequantizer with a neighbour's scale": "129,257",
}
"""The faults that show only in a default shape that `few_shapes` leaves out."""
ON_EVERY_SHAPE = ("matmul on Hopper in FP8", "sorted sum", "online softmax")


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes(name, few_shapes):
    result = RIGHT[name].check()
    assert result.verdict == "pass", result.detail
    assert result.bound.used <= 1 and "may be off by" in result.behaviour["bound"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ON_EVERY_SHAPE)
def test_a_right_kernel_passes_on_every_shape(name):
    assert RIGHT[name].check().verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_kernel_fails_with_its_cause(name, few_shapes):
    result = FAULTY[name].check(shape=NEEDS_A_SHAPE.get(name))
    assert (result.verdict, result.cause) == ("fail", FAULTY[name].cause)


@pytest.mark.parametrize(
    "kernel",
    [
        Kernel("matmul", "float32", lambda a, b: a @ np.nan_to_num(b)),
        Kernel("rms_norm", "float32", lambda x, weight: rms_norm(x, np.nan_to_num(weight))),
        Kernel("layer_norm", "float32", lambda x, weight, bias: layer_norm(x, weight, np.nan_to_num(bias))),
    ],
    ids=lambda kernel: kernel.op,
)
def test_a_nan_in_a_later_operand_must_not_be_lost(kernel, few_shapes):
    assert kernel.check().verdict == "fail"
