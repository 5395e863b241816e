"""Run with: pytest test_quantizer.py"""

import pytest
import torch
from quantizer import quantize

import floatproof

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize("source", ["bfloat16", "float32"])
def test_quantize(source):
    floatproof.assert_conforms(
        quantize,
        source,
        "e4m3fn_1x128",  # FP8, with one float32 scale for each 128 values of a row
        device=DEVICE,
        returns="codes,scales",
        shape=[(64, 7168)],  # the shapes that your model has
        # scale_rule="max(amax, 1e-10) / 448",  # holds every scale to this formula, bit for bit
        # baseline="baseline.json",  # accepts the faults that --write-baseline has recorded
    )
