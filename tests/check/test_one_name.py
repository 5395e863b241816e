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
    stored = scales.view(E8M0)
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
    "needless swizzle": (
        LAYOUT,
        "mxfp4",
        PACKED,
        quark,
        MXFP4,
        lambda s, c: (swizzled(s).reshape(padded(s).shape), c),
    ),
}


def in_verify(capture, to, options, folder):
    np.savez(folder / "capture.npz", **capture)
    flags = [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]
    arguments = ("capture.npz", "--from", "float32", "--to", to, "--tensors", *flags)
    return checked(*arguments, cwd=folder, command="verify")[1][0]["cause"]


def in_audit(weights, tensors, metadata, writer, folder):
    write_safetensors(folder / "original.safetensors", {"layer.weight": weights})
    stored = {f"layer.{name}": array for name, array in tensors.items()}
    model = Model(stored, writer and {"quantization_config": {"quant_method": writer}}, metadata)
    return audit(model.write(folder / "model"), folder / "original.safetensors").tensors[0].cause


@pytest.mark.parametrize("fault", quick_for(["doubled row scales"], FAULTS))
def test_check_verify_and_audit_agree(fault, tmp_path, small_tensors):
    cause, to, options, as_checkpoint, right, change = FAULTS[fault]
    quantizer, random = then(right, change), np.random.default_rng(0)
    names = {"check": check(quantizer, "float32", to, tensors=True, **options).results[0].cause}
    # A swizzle leaves the number of scales as it is for the first shape, and pads those of the second.
    for rows, columns in [(128, 256), (96, 384 if "group" in fault else 224)]:
        sizes = 2.0 ** random.integers(-6, 0, (rows, 1))
        weights = (random.standard_normal((rows, columns)) * sizes).astype(BF16)
        outputs = quantizer(weights.astype(np.float32))
        capture = dict(
            zip(
                ("input", "scales", "codes", "tensor_scale"),
                (weights.astype(np.float32), *outputs),
                strict=False,
            )
        )
        names["verify", rows] = in_verify(capture, to, options, tmp_path)
        names["audit", rows] = in_audit(weights, *as_checkpoint(*outputs), tmp_path)
    assert names == dict.fromkeys(names, cause)


@pytest.mark.parametrize("fault", ["doubled MX scales", "swapped MX nibbles"])
def test_single_blocks_get_the_same_name(fault):
    cause, to, options, _, right, change = FAULTS[fault]

    def quantize(blocks):
        scales, codes = change(*right(blocks))
        return scales.ravel(), codes

    assert check(quantize, "float32", to, **options).results[0].cause == cause
