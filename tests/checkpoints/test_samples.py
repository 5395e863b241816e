"""What real writers made, as it is and with one fault planted in it."""

import json

import ml_dtypes
import numpy as np
import pytest

import floatproof
from tests.checkpoints.files import (
    DOWN,
    E4M3,
    GATE,
    O_PROJ,
    ORIGINAL,
    SAMPLES,
    UP,
    K,
    Model,
    Q,
    V,
    audited,
    causes,
    swizzled,
    unswizzled,
)

RECIPES = {
    "comfy-mxfp8": "comfyui",
    "comfy-nvfp4": "comfyui",
    "llamacpp-mxfp4": "gguf",
    "llmcompressor-fp8_dynamic": "compressed_tensors",
    "llmcompressor-nvfp4": "compressed_tensors",
    "mlx-mxfp4": "mlx_mxfp4",
    "modelopt-fp8_block": "modelopt",
    "modelopt-nvfp4": "modelopt",
    "quark-mxfp6_e3m2": "quark",
    "torchao-fp8": "torchao",
    "torchao-nvfp4": "torchao",
    "transformers-fp8_ue8m0": "transformers_ue8m0",
}
BROKEN = {
    "comfy-mxfp8": ({Q: "nan_from_finite"}, {Q: "nan_codes"}),
    "mlx-mxfp4": ({Q: "scale_wraps"}, {Q: "wild_scale"}),
    "torchao-fp8": (dict.fromkeys([Q, UP], "nan_from_finite"), dict.fromkeys([Q, UP], "nan_codes")),
}
ROWS, TILES, NVFP4, MXFP6 = (
    "llmcompressor-fp8_dynamic",
    "modelopt-fp8_block",
    "modelopt-nvfp4",
    "quark-mxfp6_e3m2",
)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_is_proved_and_only_the_broken_ones_fail(name):
    report, alone = floatproof.audit(SAMPLES[name], ORIGINAL), floatproof.audit(SAMPLES[name])
    found = tuple(causes({tensor.name: tensor for tensor in each.tensors}) for each in (report, alone))
    assert found == BROKEN.get(name, ({}, {}))
    assert alone.ok == (name not in BROKEN)
    assert report.exit_status == (name in BROKEN)
    assert {tensor.name for tensor in report.tensors} == set(Model.read(ORIGINAL).tensors)
    assert {tensor.recipe for tensor in report.tensors} <= {RECIPES[name], "ggml_q8", "unchanged"}
    assert all((tensor.recipe == "unchanged") != tensor.quantized for tensor in report.tensors)


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - BROKEN.keys() - {"llamacpp-mxfp4"}))
def test_the_layout_is_inferred_without_a_config(name, tmp_path):
    results = audited(Model(Model.read(SAMPLES[name]).tensors), tmp_path)
    assert all(result.verdict == "pass" and result.recipe for result in results.values())


def test_the_error_is_that_of_the_dequantized_weights(tmp_path):
    model, original = Model.read(SAMPLES[ROWS]), Model.read(ORIGINAL).tensors[f"{Q}.weight"].astype("f8")
    got = model.tensors[f"{Q}.weight"].astype("f8") * model.tensors[f"{Q}.weight_scale"].astype("f8")
    result, errors = audited(model, tmp_path)[f"{Q}.weight"], abs(got - original)
    assert result.sqnr_db == pytest.approx(10 * np.log10((original**2).sum() / (errors**2).sum()), abs=1e-3)
    assert result.largest_error.error == errors.max() == errors[tuple(result.largest_error.place)]
    assert result.flushed == ((got == 0) & (original != 0)).mean() > 0
    assert (result.checked, result.mismatches, result.clipped) == (128 * 128, 0, 0)


@pytest.mark.parametrize(("name", "warns"), [("torchao-nvfp4", True), (NVFP4, False)])
def test_tensor_scales_that_differ_in_a_fused_group(name, warns):
    warned = {
        tensor.name
        for tensor in floatproof.audit(SAMPLES[name]).tensors
        if "unshared_tensor_scale" in tensor.warnings
    }
    assert warned == ({f"{layer}.weight" for layer in (Q, K, V, GATE, UP)} if warns else set())


def changed(part, function):
    return lambda model, layer: model.change(layer, part, function)


def first_scale(function):
    def plant(model, layer):
        scales = model.tensors[model.key(layer, "scales")].reshape(-1)
        scales[0] = function(scales[0])

    return plant


def retyped(part, function):
    def plant(model, layer):
        model.tensors[model.key(layer, part)] = function(model.tensors[model.key(layer, part)]).copy()

    return plant


def without(part):
    return lambda model, layer: model.tensors.pop(model.key(layer, part))


def byte(part, index, value):
    return lambda model, layer: model.bytes(layer, part).__setitem__(index, value)


def rows_reversed(model, layer):
    for part in ("codes", "scales"):
        model.change(layer, part, lambda array: array[::-1])


SWAPPED = changed("codes", lambda codes: (codes << 4) | (codes >> 4))
AGAINST_THE_ORIGINAL = [
    (NVFP4, SWAPPED, "swapped_nibbles"),
    ("comfy-nvfp4", SWAPPED, "swapped_nibbles"),
    ("llmcompressor-nvfp4", changed("tensor_scale", np.reciprocal), "inverted_scale"),
    (ROWS, changed("scales", lambda scales: (1 / scales).astype(scales.dtype)), "inverted_scale"),
    (TILES, changed("scales", lambda scales: scales * 2), "scale_off_by_constant"),
    (MXFP6, changed("scales", lambda scales: scales - 1), "scale_off_by_constant"),
    (MXFP6, first_scale(lambda scale: scale + 1), "scale_off_by_constant"),
    (NVFP4, changed("tensor_scale", lambda scale: scale * 1.2), "scale_off_by_constant"),
    (ROWS, first_scale(lambda scale: scale * 1.1), "stray_scales"),
    (MXFP6, byte("scales", 9, 254), "scale_wraps"),
    (MXFP6, changed("scales", lambda scales: scales - 127), "scale_wraps"),
    (NVFP4, changed("scales", np.transpose), "scales_transposed"),
    (ROWS, changed("scales", lambda scales: np.roll(scales, 1)), "scales_shifted"),
    (NVFP4, changed("scales", lambda scales: np.roll(scales, -1, axis=1)), "scales_shifted"),
    (ROWS, changed("scales", lambda scales: scales[::-1]), "scales_misplaced"),
    (NVFP4, changed("scales", swizzled), "different_scale_layout"),
    ("torchao-nvfp4", changed("scales", lambda scales: unswizzled(scales, 128, 8)), "different_scale_layout"),
    (ROWS, retyped("codes", lambda codes: codes.view(ml_dtypes.float8_e4m3fnuz)), "wrong_element_format"),
    (NVFP4, rows_reversed, "permuted_rows"),
    (ROWS, byte("codes", 77, 0x7F), "nan_from_finite"),
    (MXFP6, changed("codes", np.zeros_like), "weights_lost"),
    (
        ROWS,
        lambda model, layer: [without(part)(model, layer) for part in ("codes", "scales")],
        "missing_tensor",
    ),
]
EVEN_ALONE = [
    (ROWS, first_scale(lambda scale: -scale), "negative_scale"),
    (
        NVFP4,
        changed("scales", lambda scales: np.where(np.eye(*scales.shape), -scales, scales)),
        "negative_scale",
    ),
    (NVFP4, byte("scales", 3, 0), "zero_scale"),
    (NVFP4, without("scales"), "missing_scale"),
    (NVFP4, without("tensor_scale"), "missing_scale"),
    (TILES, without("scales"), "missing_scale"),
    (NVFP4, lambda model, layer: model.tensors.pop(f"{layer}.input_scale"), "missing_scale"),
    ("llmcompressor-nvfp4", without("codes"), "orphaned_scale"),
    (NVFP4, retyped("scales", lambda scales: scales[:, :4]), "misshapen_scale"),
    (ROWS, retyped("scales", lambda scales: scales[:1]), "misshapen_scale"),
    (NVFP4, retyped("scales", np.transpose), "scales_transposed"),
    (
        ROWS,
        lambda model, layer: model.config["quantization_config"]["ignore"].append(layer),
        "config_mismatch",
    ),
]
ALONE = [
    (ROWS, byte("codes", 77, 0xFF), "nan_codes"),
    (MXFP6, byte("scales", 5, 0xFF), "nan_scale"),
    (NVFP4, changed("tensor_scale", lambda scale: scale * np.inf), "nan_scale"),
    (NVFP4, lambda model, layer: model.tensors[f"{layer}.input_scale"].fill(np.nan), "nan_scale"),
    (ROWS, first_scale(lambda scale: scale * 1e4), "wild_scale"),
    (NVFP4, changed("tensor_scale", np.reciprocal), "wild_scale"),
    ("llmcompressor-nvfp4", changed("tensor_scale", np.reciprocal), "wild_scale"),
]


@pytest.mark.parametrize(
    ("name", "plant", "cause", "original"),
    [(*case, ORIGINAL) for case in AGAINST_THE_ORIGINAL + EVEN_ALONE]
    + [(*case, None) for case in EVEN_ALONE + ALONE],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_planted_fault_is_found_in_that_tensor_alone(name, plant, cause, original, tmp_path):
    model = Model.read(SAMPLES[name])
    plant(model, O_PROJ)
    assert causes(audited(model, tmp_path, original)) == {O_PROJ: cause}


@pytest.mark.parametrize("count", [1, 7, 300])
def test_stray_codes_are_listed(count, tmp_path):
    model = Model.read(SAMPLES[ROWS])
    codes = model.tensors[f"{DOWN}.weight"].view("u1")
    usable = np.argwhere((codes & 0x7F) < 0x7C)
    places = sorted(np.random.default_rng(count).choice(usable, count, replace=False).tolist())
    before = [codes[tuple(place)] for place in places]
    codes[tuple(np.transpose(places))] ^= 1
    results = audited(model, tmp_path)
    result = results[f"{DOWN}.weight"]
    assert (causes(results), result.mismatches, result.recipe) == ({DOWN: "stray_codes"}, count, None)
    assert [example.place for example in result.examples] == places[:100]
    assert result.examples[0].expected == f"{before[0]:02x} ({float(before[0].view(E4M3)):.7g})"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("llmcompressor-nvfp4", '"group_size": 16', '"group_size": 32'),
        ("llmcompressor-nvfp4", "nvfp4-pack-quantized", "float-quantized"),
        (ROWS, '"strategy": "channel"', '"strategy": "tensor"'),
        (ROWS, '"type": "float"', '"type": "int"'),
        (NVFP4, '"NVFP4"', '"FP8"'),
        (NVFP4, '"modelopt"', '"mxfp4"'),
        (MXFP6, '"fp6_e3m2"', '"fp4"'),
    ],
)
def test_a_config_that_disagrees_with_every_weight(name, old, new, tmp_path):
    model = Model.read(SAMPLES[name])
    model.config = json.loads(json.dumps(model.config).replace(old, new))
    assert causes(audited(model, tmp_path, None)) == dict.fromkeys(
        [Q, K, V, O_PROJ, GATE, UP, DOWN], "config_mismatch"
    )


def test_unquantized_tensors_must_be_there_and_unchanged(tmp_path):
    model = Model.read(SAMPLES[ROWS])
    model.tensors["model.norm.weight"][:] = 2
    model.tensors["lm_head.weight"][3, 4] = 1
    model.tensors["model.embed_tokens.weight"] *= 2
    del model.tensors["model.layers.0.input_layernorm.weight"]
    assert causes(audited(model, tmp_path)) == {
        "model.norm": "norm_offset",
        "lm_head": "stray_codes",
        "model.embed_tokens": "rescaled",
        "model.layers.0.input_layernorm": "missing_tensor",
    }
