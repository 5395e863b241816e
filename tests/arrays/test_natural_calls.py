"""A call that a user would naturally write gives the right answer or an error, and never nonsense."""

from dataclasses import replace

import numpy as np
import pytest

from floatproof import compute, encode_array, matmul, quantize

HALVES = np.float16([[1.5, 2], [3, 4]])
CODES = encode_array(HALVES, "float16")


@pytest.mark.parametrize(
    "call",
    [
        lambda: compute("mul", np.float16([1.5]), 2, format="float16"),
        lambda: compute("fma", HALVES, HALVES, [4096, 2048], format="float16"),
        lambda: compute("mul", np.float32([1.5]), 10**7, format="float32"),
        lambda: compute("mul", CODES, [2, 3], format="float16"),
        lambda: compute("add", 1, CODES, format="float16"),
        lambda: compute("div", np.float32([1.5]), np.arange(3), format="float32"),
        lambda: matmul(HALVES, HALVES, "float16", c=1),
        lambda: matmul(CODES, CODES, "float16", c=1),
        lambda: matmul(CODES, np.eye(2, dtype=int), "float16"),
        lambda: matmul([[1, 2]], [[3], [4]], "bfloat16"),
    ],
)
def test_an_integer_that_may_be_a_number_is_refused(call):
    with pytest.raises(ValueError, match="could be numbers or codes"):
        call()


def test_codes_that_leave_no_doubt_are_taken():
    assert compute("mul", np.float16([1.5]), np.uint16(0x4000), format="float16").tolist() == [0x4200]
    assert compute("div", 0x0093, 0x5620, format="float16") == 2
    assert matmul(HALVES[:1], HALVES[:, :1], "float16", c=0).view("f").tolist() == [[8.25]]


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4", "e4m3fn_1x128", "e4m3fn_row"])
def test_scales_must_fit_their_codes(format):
    a, b = quantize(np.ones((4, 256)), format), quantize(np.ones((256, 3)), format, axis=0)
    for scales in (a.scales[:1], a.scales[:, :-1], a.scales.ravel()):
        with pytest.raises(ValueError, match="need scales of the shape"):
            matmul(replace(a, scales=scales), b)
        with pytest.raises(ValueError, match="need scales of the shape"):
            replace(a, scales=scales).dequantize()


@pytest.mark.parametrize("zero", [0.0, np.float32(0), np.zeros(()), np.zeros(1)])
def test_a_tensor_scale_of_zero_gives_zeros(zero):
    assert replace(quantize([6.0, -3.0], "nvfp4"), tensor_scale=zero).dequantize().tolist() == [0, 0]
