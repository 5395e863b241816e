"""A fault has the same name in `check`, `verify` and `audit`."""

import json

import numpy as np
import pytest

from floatproof import audit, check
from tests.checkpoints.files import BF16, E4M3, E8M0, Model, write_safetensors
from tests.support import checked, quick_for
from tests.tensor_zoo import GROUPS, Fp8, Mx, Nvfp4, padded, swizzled, then


def packed(codes):
    even = np.pad(codes, ((0, 0), (0, codes.shape[1] % 2)))
    return even[:, ::2] | even[:, 1::2] << 4


def swapped(codes):
    return codes << 4 | codes >> 4


def compressed_tensors(scales, codes):
    return {"weight": codes.view(E4M3), "weight_scale": scales}, {}, "compressed-tensors"


def quark(scales, codes):
    return {"weight": codes, "weight_scale": scales}, {}, "quark"


def modelopt(scales, codes, tensor_scale):
    stored = {"weight": codes, "weight_scale": scales.view(E4M3), "weight_scale_2": np.array(tensor_scale)}
    return stored, {}, "modelopt"


def comfyui(scales, codes):
    """Its scales are always swizzled."""
    layers = json.dumps({"layers": {"layer": {"format": "mxfp8"}}})
    stored = scales.reshape(len(codes), -1).view(E8M0)
    return {"weight": codes.view(E4M3), "weight_scale": stored}, {"_quantization_metadata": layers}, None


MXFP4 = then(Mx(), lambda scales, codes: (scales, packed(codes)))
NVFP4 = then(Nvfp4(), lambda scales, codes, tensor: (scales, packed(codes), tensor))
MXFP8, PACKED = Mx(element=E4M3), {"layout": "low_first"}
SWIZZLED = {"scale_layout": "swizzled"}
OFF, NIBBLES, LAYOUT = "scale_off_by_constant", "swapped_nibbles", "different_scale_layout"
FAULTS = {
    "doubled row scales": (OFF, "e4m3fn_row", {}, compressed_tensors, Fp8(), lambda s, c: (2 * s, c)),
    "halved group scales": (
        OFF,
        "e4m3fn_1x128",
        {},
        compressed_tensors,
        Fp8(GROUPS),
        lambda s, c: (s / 2, c),
    ),
    "row scales times 1.5": (OFF, "e4m3fn_row", {}, compressed_tensors, Fp8(), lambda s, c: (1.5 * s, c)),
    "doubled MX scales": (OFF, "mxfp4", PACKED, quark, MXFP4, lambda s, c: (s + (s < 255), c)),
    "doubled tensor scale": (OFF, "nvfp4", PACKED, modelopt, NVFP4, lambda s, c, g: (s, c, 2 * g)),
    "inverted row scales": (
        "inverted_scale",
        "e4m3fn_row",
        {},
        compressed_tensors,
        Fp8(),
        lambda s, c: (1 / s, c),
    ),
    "swapped MX nibbles": (NIBBLES, "mxfp4", PACKED, quark, MXFP4, lambda s, c: (s, swapped(c))),
    "swapped NVFP4 nibbles": (NIBBLES, "nvfp4", PACKED, modelopt, NVFP4, lambda s, c, g: (s, swapped(c), g)),
    "missing swizzle": (LAYOUT, "mxfp8_e4m3", SWIZZLED, comfyui, MXFP8, lambda s, c: (s, c)),
    "padded, but no swizzle": (LAYOUT, "mxfp8_e4m3", SWIZZLED, comfyui, MXFP8, lambda s, c: (padded(s), c)),
    "needless swizzle": (LAYOUT, "mxfp4", PACKED, quark, MXFP4, lambda s, c: (swizzled(s), c)),
}


@pytest.mark.parametrize("fault", quick_for(["doubled row scales"], FAULTS))
def test_check_verify_and_audit_agree(fault, tmp_path):
    cause, to, options, as_checkpoint, right, change = FAULTS[fault]
    quantizer, random = then(right, change), np.random.default_rng(0)
    weights = (random.standard_normal((128, 256)) * 2.0 ** random.integers(-6, 0, (128, 1))).astype(BF16)
    scales, *others = quantizer(weights.astype(np.float32))
    names = {}

    names["check"] = check(quantizer, "float32", to, tensors=True, **options).results[0].cause

    arrays = dict(zip(("scales", "codes", "tensor_scale"), (scales, *others), strict=False))
    np.savez(tmp_path / "capture.npz", input=weights.astype(np.float32), **arrays)
    flags = [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]
    arguments = ("capture.npz", "--from", "float32", "--to", to, "--tensors", *flags)
    names["verify"] = checked(*arguments, cwd=tmp_path, command="verify")[1][0]["cause"]

    tensors, metadata, writer = as_checkpoint(scales.reshape(len(weights), -1), *others)
    write_safetensors(tmp_path / "original.safetensors", {"layer.weight": weights})
    stored = {f"layer.{name}": array for name, array in tensors.items()}
    config = writer and {"quantization_config": {"quant_method": writer}}
    (tensor,) = audit(
        Model(stored, config, metadata).write(tmp_path / "model"), tmp_path / "original.safetensors"
    ).tensors
    names["audit"] = tensor.cause

    assert names == dict.fromkeys(names, cause)


@pytest.mark.parametrize("fault", ["doubled MX scales", "swapped MX nibbles"])
def test_single_blocks_get_the_same_name(fault):
    cause, to, options, _, right, change = FAULTS[fault]

    def quantize(blocks):
        scales, codes = change(*right(blocks))
        return scales.ravel(), codes

    assert check(quantize, "float32", to, **options).results[0].cause == cause
