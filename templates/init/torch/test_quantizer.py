"""Run with: pytest test_quantizer.py"""

import torch
from quantizer import quantize

import floatproof

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def test_quantize():
    floatproof.assert_conforms(
        quantize,
        "bfloat16",
        "e4m3fn_1x128",  # FP8, with one float32 scale for each 128 values of a row
        device=DEVICE,
        returns="codes,scales",
        shape=[(64, 7168)],  # the shapes that your model has
        # scale_rule="max(amax, 1e-10) / 448",  # holds every scale to this formula, bit for bit
        # To accept known faults, run: floatproof check profile.yaml --write-baseline baseline.json
        # baseline="baseline.json",
    )
