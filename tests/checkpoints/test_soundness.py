"""Quantizations that follow no recipe: they pass within a bound, are unproved, or get their cause."""

from functools import partial

import numpy as np
import pytest

from tests.checkpoints.files import BF16, DOWN, O_PROJ, UP, Model, audited, causes, open_verdicts, report_on
from tests.checkpoints.writers import (
    E2M1,
    by_row,
    gptq_by_row,
    gptq_mxfp4,
    gptq_nvfp4,
    inputs,
    mx_scales,
    mxfp4,
    nibbles,
    nvfp4,
    quantized,
    row_scales,
    small_model,
    to_e4m3,
    weights,
    with_dead_inputs,
)
from tests.support import ROOT

PROJECTIONS = (UP, DOWN, O_PROJ)


def another_order(w):
    x = w.astype("f4")
    return to_e4m3(x / abs(x).max(axis=1, keepdims=True) * 448), row_scales(w)


def another_order_in_bfloat16(w):
    return to_e4m3((w / abs(w).max(axis=1, keepdims=True) * BF16(448)).astype("f4")), row_scales(w)


def with_a_margin(w):
    scales = row_scales(w) * np.float32(1.5)
    return to_e4m3(w.astype("f4") / scales), scales


def ties_away(w):
    return nibbles((w.astype("f4") * 1.0001 / np.repeat(2.0 ** mx_scales(w), 32, 1)).astype(E2M1)), mxfp4(w)[
        1
    ]


@pytest.mark.parametrize("quantize", [another_order, another_order_in_bfloat16, with_a_margin, ties_away])
def test_nearest_codes_pass_within_a_bound(quantize, tmp_path):
    original = small_model()
    results = audited(quantized(original, quantize), tmp_path, original)
    assert open_verdicts(results) == {}
    for result in (results[f"{layer}.weight"] for layer in PROJECTIONS):
        assert (result.recipe, result.proof) == (None, "bounded") and "nearest" in result.detail


def with_huge_inputs(columns):
    return inputs(columns) * np.where(np.arange(columns) % 50 == 3, 300, 1)


@pytest.mark.parametrize("quantize", [gptq_by_row, gptq_mxfp4, gptq_nvfp4])
@pytest.mark.parametrize(
    "given", [inputs, partial(inputs, correlation=0.1), with_dead_inputs, with_huge_inputs]
)
def test_calibrated_weights_are_unproved(quantize, given, tmp_path):
    original = small_model()
    results = audited(quantized(original, partial(quantize, inputs=given)), tmp_path, original)
    assert open_verdicts(results) == dict.fromkeys(PROJECTIONS, "unproved")
    assert all(results[f"{layer}.weight"].sqnr_db > 5 for layer in PROJECTIONS)


@pytest.mark.parametrize("quantize", [nvfp4, mxfp4])
def test_awq_may_clip_each_block_on_purpose(quantize, tmp_path):
    def clipped(w):
        blocks = w.astype("f4").reshape(len(w), -1, 32)
        shares = np.random.default_rng(0).choice([1, 1, 1, 0.9, 0.7, 0.55], (*blocks.shape[:2], 1))
        limits = abs(blocks).max(axis=2, keepdims=True) * shares
        return quantize(np.clip(blocks, -limits, limits).reshape(w.shape).astype(BF16))

    original = small_model()
    results = audited(quantized(original, clipped), tmp_path, original)
    assert open_verdicts(results) == dict.fromkeys(PROJECTIONS, "unproved")


def with_a_reworked_row(w):
    """In real models, a huge weight meets a huge input, and the rest of its row makes up for it."""
    codes, scales = gptq_by_row(w)
    codes[7] = to_e4m3((w[7] * 0.7 + weights(w.shape[1]) * 0.9).astype("f4") / scales[7])
    return codes, scales


def test_calibration_may_rework_a_row(tmp_path):
    original = small_model()
    assert causes(audited(quantized(original, with_a_reworked_row), tmp_path, original)) == {}


@pytest.mark.parametrize(("others", "expected"), [(gptq_by_row, {}), (by_row, {O_PROJ: "stray_codes"})])
def test_a_few_moved_columns_are_calibration_only_among_calibrated_tensors(others, expected, tmp_path):
    original = small_model()
    model, w = quantized(original, others), original.tensors[f"{O_PROJ}.weight"]
    codes, scales = by_row(w)
    codes[:, :2] = to_e4m3((w[:, :2] + weights(128, 2) / 5).astype("f4") / scales)
    model.tensors[f"{O_PROJ}.weight"] = codes
    assert causes(audited(model, tmp_path, original)) == expected


def truncating(w):
    codes, scales = by_row(w)
    is_above = abs(codes.astype("f4")) > abs(w.astype("f4") / scales)
    return (codes.view("u1") - is_above).view(codes.dtype), scales


def clipping(w):
    scales = row_scales(w) / 2
    return to_e4m3(w.astype("f4") / scales), scales


def wasteful(w):
    exponents = mx_scales(w) + 3
    return nibbles((w.astype("f4") / np.repeat(2.0**exponents, 32, 1)).astype(E2M1)), (
        exponents + 127
    ).astype("u1")


def calibrated_and_swapped(w):
    codes, scales = gptq_mxfp4(w)
    return (codes << 4) | (codes >> 4), scales


def calibrated_with_a_hole(w):
    codes, scales = gptq_mxfp4(w)
    codes[40] = 0
    return codes, scales


@pytest.mark.parametrize(
    ("quantize", "cause"),
    [
        (truncating, "double_rounding+truncation"),
        (clipping, "scale_clips"),
        (wasteful, "scale_wastes_range"),
        (calibrated_and_swapped, "swapped_nibbles"),
        (calibrated_with_a_hole, "zero_rows"),
    ],
)
def test_a_broken_one_gets_its_cause(quantize, cause, tmp_path):
    original = small_model().only(DOWN, "model.embed_tokens")
    model = quantized(original, quantize)
    model.config = {"quantization_config": {"quant_method": "modelopt"}}
    assert causes(audited(model, tmp_path, original)) == {DOWN: cause}


@pytest.mark.parametrize("quantize", [by_row, mxfp4])
@pytest.mark.parametrize("kept", [0, 0.99])
def test_another_model_is_said_and_no_code_is_blamed(quantize, kept, tmp_path):
    original, other = small_model(), small_model(seed=5)
    for name, tensor in original.tensors.items():
        other.tensors[name] = (kept * tensor + (1 - kept**2) ** 0.5 * other.tensors[name]).astype(BF16)
    results = audited(quantized(other, quantize), tmp_path, original)
    assert set(causes(results).values()) == {"different_model"}
    assert not any(result.mismatches or result.recipe for result in results.values())


def test_a_recipe_that_loses_all_the_weights_is_no_excuse(tmp_path):
    tiny = (weights(64, 64).astype("f4") / 1000).astype(BF16)
    stored = {"a.weight": np.zeros((64, 8), "u4"), "a.scales": np.zeros((64, 4), "u1")}
    result = audited(Model(stored), tmp_path, Model({"a.weight": tiny}))["a.weight"]
    assert (result.verdict, result.cause, result.flushed) == ("fail", "weights_lost", 1)
    assert result.recipe is not None


def test_mlx_0_31_follows_its_recipe_and_fails_for_its_clipping(tmp_path):
    with np.load(ROOT / "tests/arrays/writers.npz") as arrays:
        codes, scales = (arrays[f"mlx0.31.2-mxfp8/{part}"] for part in ("codes", "scales"))
        original = Model({"a.weight": arrays["weights/plain"][: len(codes)].view(BF16)})
    config = {"quantization": {"group_size": 32, "bits": 8, "mode": "mxfp8"}}
    model = Model({"a.weight": codes.view("u4"), "a.scales": scales}, config)
    result = audited(model, tmp_path, original)["a.weight"]
    quotients = original.tensors["a.weight"].astype("f8") / np.repeat(2.0 ** (scales - 127.0), 32, 1)
    assert (result.cause, result.recipe) == ("scale_clips", "mlx_0_31_mxfp8")
    assert result.clipped == (abs(quotients) > 464).mean()


def test_alone_it_warns_of_clipping_and_of_subnormal_scales(tmp_path):
    w = weights(128, 128)
    codes, scales = clipping(w)
    small = {"b.weight": mxfp4(w)[0], "b.weight_scale": np.full((128, 8), 2, "u1").view(codes.dtype)}
    results = audited(Model({"a.weight": codes, "a.weight_scale": scales} | small), tmp_path, None)
    assert [list(result.warnings) for result in results.values()] == [["clipping"], ["subnormal_scales"]]


def test_plain_casts(tmp_path):
    w = np.random.default_rng(0).normal(0, 0.02, (64, 64)).astype("f4")
    huge = np.where(w == w.max(), np.float32(1e5), w)
    truncated = (w.view("u4") >> 16).astype("u2").view(BF16)
    with np.errstate(over="ignore"):
        stored = {"half": w.astype("f2"), "twice": w.astype(BF16).astype("f2"), "huge": huge.astype("f2")}
    stored |= {"truncated": truncated, "fp8": to_e4m3(w), "unscaled": by_row(w)[0], "same": w}
    results = audited(Model(stored), tmp_path, Model(dict.fromkeys(stored, w) | {"huge": huge}))
    assert {name: result.cause or result.recipe for name, result in results.items()} == {
        "half": "cast",
        "twice": "cast",
        "fp8": "cast",
        "same": "unchanged",
        "huge": "nan_from_finite",
        "truncated": "truncation",
        "unscaled": "missing_scale",
    }


def test_a_float32_original_that_was_loaded_as_bfloat16(tmp_path):
    w = np.random.default_rng(0).normal(0, 0.02, (64, 64)).astype("f4")
    model = quantized(Model({"q_proj.weight": w.astype(BF16)}), by_row)
    (result,) = audited(model, tmp_path, Model({"q_proj.weight": w})).values()
    assert result.recipe is not None and "bfloat16" in result.detail


def test_nan_in_the_original_is_no_pass(tmp_path):
    original = small_model()
    model = quantized(original, by_row)
    original.tensors[f"{UP}.weight"][1, 1] = np.nan
    assert causes(audited(model, tmp_path, original)) == {UP: "nan_in_original"}


@pytest.mark.parametrize("quantize", [by_row, nvfp4])
def test_float64_tensors(quantize, tmp_path):
    original = Model({name: array.astype("f8") for name, array in small_model().tensors.items()})
    model = quantized(original, quantize)
    assert report_on(model, tmp_path, None).ok and report_on(model, tmp_path, original).ok
    model.tensors["model.embed_tokens.weight"] = model.tensors["model.embed_tokens.weight"] * (1 + 2.0**-40)
    assert list(causes(audited(model, tmp_path, original))) == ["model.embed_tokens"]
