"""What AWQ and SmoothQuant do is said and not blamed, and is no cover for a fault."""

import numpy as np
import pytest

from tests.checkpoints.files import BF16, DOWN, GATE, O_PROJ, UP, audited, causes
from tests.checkpoints.writers import LAYER, by_row, nvfp4, quantized, small_model, weights

NORM, EMBEDDING = f"{LAYER}.post_attention_layernorm", "model.embed_tokens"


def widely(count):
    return np.random.default_rng(count).uniform(0.3, 3, count)


def nearly_alike(count):
    """As in a real model, where a few outliers among the inputs set the factors of the rest."""
    return np.where(np.arange(count) % 40, np.random.default_rng(count).normal(0.6, 0.02, count), 1.1)


def smoothed(model, before_up, before_down):
    factors = {NORM: 1 / before_up, UP: before_up / before_down[:, None], DOWN: before_down}
    for layer, factor in factors.items():
        model.change(layer, "codes", lambda w, factor=factor: (w.astype("f4") * factor).astype(BF16))
    return model


@pytest.mark.parametrize("quantize", [by_row, nvfp4])
@pytest.mark.parametrize("factors", [widely, nearly_alike])
def test_rescaled_columns_are_said_and_no_code_is_blamed(quantize, factors, tmp_path):
    original, model = small_model(), small_model()
    for one in (original, model):
        one.tensors[f"{DOWN}.weight"][:, 5] *= BF16(1e-9)
    results = audited(quantized(smoothed(model, factors(128), factors(192)), quantize), tmp_path, original)
    assert causes(results) == {} and not any(one.mismatches for one in results.values())
    assert all("rescaled" in results[f"{layer}.weight"].warnings for layer in (UP, DOWN))
    assert results[f"{UP}.weight"].sqnr_db > 17 and results[f"{NORM}.weight"].verdict == "unsupported"


@pytest.mark.parametrize("factors", [widely, nearly_alike])
def test_rescaled_rows_need_their_partner(factors, tmp_path):
    original, model = small_model(), quantized(smoothed(small_model(), np.ones(128), factors(192)), by_row)
    assert causes(audited(model, tmp_path, original)) == {}
    for name in (f"{DOWN}.weight", f"{DOWN}.weight_scale"):
        model.tensors[name] = quantized(original, by_row).tensors[name]
    assert list(causes(audited(model, tmp_path, original))) == [UP]


def test_rows_are_not_judged_without_the_rest_of_their_layer(tmp_path):
    model = quantized(smoothed(small_model(), widely(128), widely(192)), nvfp4)
    (result,) = audited(model, tmp_path, small_model(), only="*.up_proj").values()
    assert result.verdict == "unsupported"


@pytest.mark.parametrize(
    ("layer", "part", "change"),
    [
        (DOWN, "tensor_scale", np.reciprocal),
        (DOWN, "codes", lambda codes: (codes << 4) | (codes >> 4)),
        (O_PROJ, "tensor_scale", lambda scale: scale * 2),
        (EMBEDDING, "codes", lambda w: w * np.where(np.arange(64) < 9, 1000, 1).astype(BF16)[:, None]),
        (NORM, "codes", np.zeros_like),
        ("model.norm", "codes", lambda w: w * 2),
    ],
)
def test_a_fault_beside_rescaled_columns(layer, part, change, tmp_path):
    original, model = small_model(), smoothed(small_model(), widely(128), widely(192))
    original.tensors[f"{GATE}.weight"] = gate = weights(192, 128, seed=3)
    model.tensors[f"{GATE}.weight"] = (gate * widely(128)).astype(BF16)
    model = quantized(model, nvfp4)
    model.change(layer, part, change)
    assert list(causes(audited(model, tmp_path, original))) == [layer]
