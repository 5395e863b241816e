"""Each recipe against the bytes that its writer made of some random bfloat16 weights.

In writers.npz, `weights/edge` has rows of zeros, of tiny values and with an outlier, and `weights/ragged`
ends in a short tile of zeros. Where its layout allows, a sample keeps only its first 16 rows.
"""

from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

from floatproof import pack, quantize
from tests.support import checked, quick_for


class Sample(NamedTuple):
    to: str
    recipe: str
    weights: str = "edge"
    layout: str | None = None
    is_swizzled: bool = False
    cause: str | None = None


SAMPLES = {
    "comfy-fp8": Sample("e4m3fn_tensor", "comfyui"),
    "comfy-mxfp8": Sample("mxfp8_e4m3", "comfyui", is_swizzled=True, cause="smallest_scale"),
    "comfy-nvfp4": Sample("nvfp4", "comfyui", layout="high_first", is_swizzled=True),
    "gguf-mxfp4": Sample("mxfp4", "gguf", layout="split_halves", cause="scale_wraps"),
    "llamacpp-mxfp4": Sample("mxfp4", "gguf", layout="split_halves", cause="scale_wraps"),
    "llamacpp-nvfp4": Sample("nvfp4", "llama_quantize", "plain", "split_halves"),
    "llmcompressor-fp8": Sample("e4m3fn_tensor_bfloat16", "compressed_tensors"),
    "llmcompressor-fp8_block": Sample("e4m3fn_128x128_bfloat16", "compressed_tensors", "ragged"),
    "llmcompressor-fp8_dynamic": Sample("e4m3fn_row_bfloat16", "compressed_tensors"),
    "llmcompressor-modelfree_fp8_block": Sample("e4m3fn_128x128_bfloat16", "compressed_tensors_model_free"),
    "llmcompressor-mxfp4": Sample("mxfp4", "compressed_tensors", layout="low_first"),
    "llmcompressor-mxfp6a16": Sample("mxfp6_e2m3", "compressed_tensors_mxfp6", layout="low_first"),
    "llmcompressor-mxfp8": Sample("mxfp8_e4m3", "compressed_tensors"),
    "llmcompressor-nvfp4": Sample("nvfp4", "compressed_tensors", layout="low_first"),
    "mlx-mxfp4": Sample("mxfp4", "mlx_mxfp4", layout="low_first", cause="scale_wraps"),
    "mlx-mxfp8": Sample("mxfp8_e4m3", "mlx_mxfp8"),
    "mlx-nvfp4": Sample("nvfp4", "mlx", layout="low_first"),
    "mlx0.31.2-mxfp4": Sample("mxfp4", "mlx_0_31_mxfp4", "plain", "low_first", cause="scale_clips"),
    "mlx0.31.2-mxfp8": Sample("mxfp8_e4m3", "mlx_0_31_mxfp8", "plain", cause="scale_clips"),
    "modelopt-fp8": Sample("e4m3fn_tensor", "modelopt"),
    "modelopt-fp8_block": Sample("e4m3fn_128x128", "modelopt", "ragged"),
    "modelopt-fp8_channel": Sample("e4m3fn_row", "modelopt"),
    "modelopt-mxfp4": Sample("mxfp4", "modelopt_mxfp4", layout="low_first"),
    "modelopt-mxfp8": Sample("mxfp8_e4m3", "modelopt_mxfp8"),
    "modelopt-nvfp4": Sample("nvfp4", "modelopt", layout="low_first"),
    "modelopt0.44-fp8": Sample("e4m3fn_tensor", "modelopt_0_44", "plain"),
    "quark-fp8": Sample("e4m3fn_tensor_bfloat16", "quark"),
    "quark-mxfp4": Sample("mxfp4", "quark", layout="low_first", cause="smallest_scale"),
    "quark-mxfp6_e2m3": Sample("mxfp6_e2m3", "quark", layout="low_first", cause="smallest_scale"),
    "quark-mxfp6_e3m2": Sample("mxfp6_e3m2", "quark", layout="low_first", cause="smallest_scale"),
    "quark-nvfp4": Sample("nvfp4", "quark", layout="low_first"),
    "quark-ptpc_fp8": Sample("e4m3fn_row_bfloat16", "quark"),
    "torchao-fp8": Sample("e4m3fn_row", "torchao", cause="nan_from_finite"),
    "torchao-mxfp4": Sample("mxfp4", "torchao", layout="low_first", is_swizzled=True, cause="smallest_scale"),
    "torchao-mxfp8": Sample("mxfp8_e4m3", "torchao", is_swizzled=True),
    "torchao-nvfp4": Sample("nvfp4", "torchao", layout="low_first", is_swizzled=True),
    "transformers-fp8_block": Sample("e4m3fn_128x128", "transformers"),
    "transformers-fp8_ue8m0": Sample("e4m3fn_128x128_e8m0", "transformers_ue8m0"),
}


def written(name):
    with np.load(Path(__file__).with_name("writers.npz")) as arrays:
        found = {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(f"{name}/")}
        return found | {"input": arrays[f"weights/{SAMPLES[name].weights}"][: len(found["codes"])]}


def has_a_dividing_scale(sample):
    return (sample.to, sample.recipe) == ("nvfp4", "compressed_tensors")


def assert_reproduced(sample, theirs):
    weights = theirs["input"].view(ml_dtypes.bfloat16)
    ours = quantize(weights, sample.to, sample.recipe, tensor_scale="tensor_scale" in theirs)
    scales = pack(ours.scales, sample.to, "swizzled") if sample.is_swizzled else ours.scales
    codes = pack(ours.codes, sample.to, sample.layout) if sample.layout else ours.codes
    np.testing.assert_array_equal(scales.ravel(), theirs["scales"].ravel())
    np.testing.assert_array_equal(codes, theirs["codes"])
    if "tensor_scale" in theirs:
        stored = theirs["tensor_scale"].ravel()[0]
        assert ours.tensor_scale == (1 / stored if has_a_dividing_scale(sample) else stored)


def verified(sample, theirs, folder):
    np.savez(folder / "sample.npz", **theirs)
    options = ["--from", "bfloat16", "--to", sample.to, "--tensors"]
    options += ["--layout", sample.layout] if sample.layout else []
    options += ["--scale-layout", "swizzled"] if sample.is_swizzled else []
    options += ["--scales-divide"] if has_a_dividing_scale(sample) else []
    return checked("sample.npz", *options, cwd=folder, command="verify")[1][0]


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.usefixtures("each_path")
def test_a_recipe_gives_its_writers_bytes(name):
    assert_reproduced(SAMPLES[name], written(name))


# On these weights, torchao's MXFP8 cannot be told from MLX's.
@pytest.mark.parametrize("name", quick_for({"torchao-fp8"}, sorted(SAMPLES.keys() - {"torchao-mxfp8"})))
def test_verify_names_the_recipe_or_the_fault(name, tmp_path):
    sample = SAMPLES[name]
    result = verified(sample, written(name), tmp_path)
    first_cause = result["cause"] and result["cause"].split("+")[0]
    assert (result["verdict"], first_cause) == ("fail" if sample.cause else "pass", sample.cause)
    assert sample.recipe in (result["detail"] if sample.cause else result["scale_rule"])
