"""What real writers made, as it is and with one fault planted in it."""

import json

import numpy as np
import pytest

import floatproof
from tests.checkpoints.files import DOWN, GATE, NORM_2, O_PROJ, Model
from tests.integers.files import AWQ_ORDER, SAMPLES, audited, changed, gguf_tensors, outcomes

RECIPES = {
    "bnb-fp4": ("bnb_fp4", "bitsandbytes"),
    "bnb-int8": ("bnb_int8", "bitsandbytes_int8"),
    "bnb-nf4": ("nf4", "bitsandbytes"),
    "bnb-nf4_double": ("nf4_double", "bitsandbytes_double"),
    "llamacpp-q4_0": ("q4_0", "ggml_symmetric"),
    "llamacpp-q4_1": ("q4_1", "ggml_offset"),
    "llamacpp-q5_0": ("q5_0", "ggml_symmetric"),
    "llamacpp-q8_0": ("q8_0", "ggml_q8"),
    "llmcompressor-w4a16": ("int4_1x128_bfloat16", "compressed_tensors"),
    "llmcompressor-w4a16_asym": ("int4_1x128_zp_bfloat16", "compressed_tensors_zp"),
    "llmcompressor-w8a16": ("int8_1x128_bfloat16", "compressed_tensors"),
    "llmcompressor-w8a8": ("int8_row_bfloat16", "compressed_tensors"),
    "mlx-affine3": ("uint3_1x64_offset_bfloat16", "mlx"),
    "mlx-affine4": ("uint4_1x64_offset_bfloat16", "mlx"),
    "mlx-affine8": ("uint8_1x64_offset_bfloat16", "mlx"),
    "rtn_awq-int4": ("uint4_1x64_zp_float16", "auto_round_asym"),
    "rtn_gptq-int4": ("uint4_1x64_zp_float16", "auto_round"),
    "torchao-int4": ("int4_1x32_bfloat16", "torchao_intx"),
    "torchao-int8": ("int8_row", "torchao"),
}
SEARCHED = ("q2_k", "q3_k_m", "q4_k_m", "q5_k_m", "iq4_nl", "iq4_xs")
ASYM, INT8, GPTQ, AWQ = "llmcompressor-w4a16_asym", "llmcompressor-w8a8", "rtn_gptq-int4", "rtn_awq-int4"
MLX, NF4 = "mlx-affine4", "bnb-nf4_double"


def sample(name):
    return gguf_tensors(name) if name.startswith("llamacpp") else Model.read(SAMPLES / name)


@pytest.mark.parametrize("name", RECIPES)
def test_a_closed_recipe_is_named(name, tmp_path):
    results = audited(sample(name), tmp_path)
    assert {(result.format, result.recipe, result.proof) for result in results.values()} == {
        (*RECIPES[name], "exact")
    }
    assert floatproof.audit(SAMPLES / name).ok


@pytest.mark.parametrize("name", SEARCHED)
def test_searched_scales_pass_within_a_stated_bound(name, tmp_path, each_path):
    for result in audited(sample(f"llamacpp-{name}"), tmp_path).values():
        assert (result.verdict, result.proof) == ("pass", "bounded") and "at most 3 dB" in result.detail
        assert result.tolerance < (0.01 if name.startswith("iq") else 1e-6)


def test_gptq_is_unproved_until_its_activations_prove_it(tmp_path):
    model = sample("llmcompressor-w4a16-gptq")
    assert outcomes(audited(model, tmp_path)) == {O_PROJ: "unproved"}
    (result,) = audited(model, tmp_path, activations=SAMPLES / "activations.safetensors").values()
    assert result.proof == "activations"
    model.tensors[f"{O_PROJ}.weight_packed"] ^= 0x11111111
    assert outcomes(audited(model, tmp_path, activations=SAMPLES / "activations.safetensors")) == {
        O_PROJ: "output_error"
    }


def test_awq_passes_only_with_the_norm_that_cancels_its_factors(tmp_path):
    model, only = sample("llmcompressor-w4a16-awq"), ["*mlp*", "*layernorm*"]
    results = audited(model, tmp_path, only=only)
    assert not outcomes(results) and all(result.rescaled for result in results.values())
    model.tensors[f"{NORM_2}.weight"][:] = 1
    assert outcomes(audited(model, tmp_path, only=only))[GATE] == "rescaled"


def _set(part, function):
    return lambda layer: setattr(layer, part, function(getattr(layer, part)))


def _at(part, place, function):
    def change(layer):
        array = getattr(layer, part)
        array[place] = function(array[place])

    return change


def _in_order(order, axis):
    return _set(
        "codes", lambda codes: codes.take(np.arange(256).reshape(-1, len(order))[:, order].ravel(), axis)
    )


OF_ANY = {
    "one code": (_at("codes", (100, 77), lambda code: code ^ 1), "stray_codes"),
    "one top bit": (_at("codes", (3, 5), lambda code: code ^ 8), "stray_codes"),
    "swapped pairs": (_in_order([1, 0], 1), "swapped_nibbles"),
    "AWQ's order": (_in_order(AWQ_ORDER, 1), "different_layout"),
    "AWQ's order of rows": (_in_order(AWQ_ORDER, 0), "different_layout"),
    "transposed codes": (_set("codes", np.transpose), ("different_weights", "transposed")),
    "one row's scales from the next": (
        lambda layer: _at("scales", 40, lambda _: layer.scales[41])(layer),
        "stray_scales",
    ),
    "scales a row late": (_set("scales", lambda scales: np.roll(scales, 1, 0)), "stray_scales"),
}
OF_FLOAT_SCALES = {
    "scales doubled": (_set("scales", lambda scales: scales * 2), "scale_off_by_constant"),
    "scales 6% larger": (_set("scales", lambda scales: scales * 1.0625), "scale_off_by_constant"),
    "one scale doubled": (_at("scales", (200, 0), lambda scale: scale * 2), "stray_scales"),
    "one scale of NaN": (_at("scales", (7, 0), lambda scale: np.nan), "nan_from_finite"),
}
OF_ZERO_POINTS = {
    "zero points one too low": (_set("shifts", lambda zeros: zeros - 1), "zero_point_off_by_one"),
    "one zero point": (_at("shifts", (9, 1), lambda zero: zero + 1), "zero_point_off_by_one"),
    "8 added twice": (_set("codes", lambda codes: codes + 8), "offset_applied_twice"),
    "one scale of zero": (_at("scales", (7, 0), lambda scale: 0), "scale_wastes_range"),
}
OF_OFFSETS = {
    "offsets doubled": (_set("shifts", lambda offsets: offsets * 2), "offset_applied_twice"),
    "offsets of zero": (_set("shifts", np.zeros_like), "wrong_offset"),
    "offsets negated": (_set("shifts", np.negative), "wrong_sign"),
    "one offset": (_at("shifts", (9, 1), lambda offset: offset * 1.25), "wrong_offset"),
}
PLANTED = {
    **dict.fromkeys([ASYM, GPTQ, AWQ], OF_ANY | OF_FLOAT_SCALES | OF_ZERO_POINTS),
    INT8: OF_ANY | OF_FLOAT_SCALES | {"a row of zeros": (_at("codes", 17, np.zeros_like), "zero_rows")},
    MLX: OF_ANY | OF_FLOAT_SCALES | OF_OFFSETS,
    NF4: OF_ANY
    | {
        "one scale's code": (_at("scales", (30, 2), lambda code: code + 1), "stray_scales"),
        "a row of zeros": (_at("codes", 17, lambda codes: 7), "zero_rows"),
    },
}


@pytest.mark.parametrize(
    ("name", "fault"), [(name, fault) for name, faults in PLANTED.items() for fault in faults]
)
def test_a_planted_fault_fails_in_its_own_tensor(name, fault, tmp_path):
    change, cause = PLANTED[name][fault]
    ((layer, found),) = outcomes(audited(changed(name, change), tmp_path)).items()
    assert layer == GATE and found in np.atleast_1d(cause)


def test_the_wrong_code_is_listed_with_its_place(tmp_path):
    result = audited(changed(GPTQ, OF_ANY["one top bit"][0]), tmp_path)[GATE]
    assert (result.mismatches, [value.place for value in result.examples]) == (1, [[3, 5]])


def _halves(function):
    def change(blocks):
        blocks[:] = function(blocks.copy().view("f2")).astype("f2").view("u1")

    return change


def _xor(mask):
    return lambda blocks: np.bitwise_xor(blocks, mask, out=blocks)


def _put(function):
    def change(blocks):
        blocks[:] = function(blocks.copy())

    return change


_SWAP = _put(lambda data: data << 4 | data >> 4)
IN_BLOCKS = {
    # The sample, the layer, the blocks and bytes, the change, and the cause.
    "Q4_K: one code": ("q4_k_m", GATE, np.s_[100, 50:51], _xor(1), "stray_codes"),
    "Q4_K: swapped nibbles": ("q4_k_m", GATE, np.s_[:, 16:], _SWAP, "swapped_nibbles"),
    "Q4_K: d doubled": ("q4_k_m", GATE, np.s_[:, :2], _halves(lambda d: 2 * d), "scale_off_by_constant"),
    "Q4_K: d 2% larger": ("q4_k_m", GATE, np.s_[:, :2], _halves(lambda d: 1.02 * d), "wrong_codes"),
    "Q4_K: dmin doubled": ("q4_k_m", GATE, np.s_[:, 2:4], _halves(lambda d: 2 * d), "offset_applied_twice"),
    "Q4_K: dmin negated": ("q4_k_m", GATE, np.s_[:, 2:4], _halves(np.negative), "wrong_sign"),
    "Q4_K: d and dmin swapped": (
        "q4_k_m",
        GATE,
        np.s_[:, :4],
        _put(lambda x: np.roll(x, 2, 1)),
        "different_weights",
    ),
    "Q4_K: one d of Inf": ("q4_k_m", GATE, np.s_[9, :2], _halves(lambda d: d * np.inf), "nan_from_finite"),
    "Q4_K: one block of zeros": ("q4_k_m", GATE, np.s_[9], _put(np.zeros_like), "zero_rows"),
    "Q4_K: one sub-scale": ("q4_k_m", GATE, np.s_[77, 5:6], _xor(4), "stray_scales"),
    "Q4_K: top bits of sub-scales lost": ("q4_k_m", GATE, np.s_[:, 4:12], _put(lambda x: x & 63), "rescaled"),
    "Q4_K: two blocks swapped": ("q4_k_m", GATE, np.s_[20:22], _put(lambda x: x[::-1]), "permuted_rows"),
    "Q6_K: one high bit": ("q4_k_m", DOWN, np.s_[5, 130:131], _xor(4), "stray_codes"),
    "Q6_K: one low bit": ("q4_k_m", DOWN, np.s_[5, 3:4], _xor(16), "stray_codes"),
    "Q6_K: low nibbles swapped": ("q4_k_m", DOWN, np.s_[:, :128], _SWAP, "wrong_codes"),
    "Q6_K: one sub-scale of zero": (
        "q4_k_m",
        DOWN,
        np.s_[8, 200:201],
        _put(np.zeros_like),
        "scale_wastes_range",
    ),
    "Q6_K: sub-scales reversed": (
        "q4_k_m",
        DOWN,
        np.s_[:, 192:208],
        _put(lambda x: x[:, ::-1]),
        "stray_scales",
    ),
    "Q4_0: one code": ("q4_0", GATE, np.s_[1000, 9:10], _xor(16), "stray_codes"),
    "Q4_0: swapped nibbles": ("q4_0", GATE, np.s_[:, 2:], _SWAP, "swapped_nibbles"),
    "Q4_0: two's complement": ("q4_0", GATE, np.s_[:, 2:], _xor(0x88), "offset_applied_twice"),
    "Q4_0: signs of d lost": ("q4_0", GATE, np.s_[:, :2], _halves(np.abs), "stray_scales"),
    "Q4_0: the last bit of one d": ("q4_0", GATE, np.s_[300, :1], _xor(1), "stray_scales"),
}


@pytest.mark.parametrize("fault", IN_BLOCKS)
def test_a_fault_in_raw_blocks_fails_in_its_own_tensor(fault, tmp_path):
    name, layer, place, change, cause = IN_BLOCKS[fault]
    tensors = gguf_tensors(f"llamacpp-{name}")
    data, _ = tensors[layer]
    change(data.reshape(-1, 18 if name == "q4_0" else data.shape[1])[place])
    assert outcomes(audited(tensors, tmp_path)) == {layer: cause}


@pytest.mark.parametrize(
    ("place", "cause"), [(np.s_[5], "zero_rows"), (np.s_[::4, 15], "scale_wastes_range")]
)
def test_a_scale_of_zero_does_not_hide_in_the_error_of_2_bits(place, cause, tmp_path):
    tensors = gguf_tensors("llamacpp-q2_k")
    tensors[GATE][0][place] = 0
    assert outcomes(audited(tensors, tmp_path)) == {GATE: cause}


def test_the_other_convention_for_zero_points_shows_without_the_original(tmp_path):
    model = sample(GPTQ)
    model.config["quantization_config"]["checkpoint_format"] = "gptq_v2"
    assert {tensor.cause for tensor in floatproof.audit(model.write(tmp_path / "v2")).tensors} == {
        "zero_point_off_by_one"
    }


def _config(**keys):
    return lambda model: model.config["quantization_config"].update(keys)


def _without(name):
    return lambda model: model.tensors.pop(f"{GATE}.{name}")


def _replaced(name, function):
    return lambda model: model.tensors.update(
        {f"{GATE}.{name}": np.ascontiguousarray(function(model.tensors[f"{GATE}.{name}"]))}
    )


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (GPTQ, _without("qzeros"), "missing_scale"),
        (GPTQ, _without("scales"), "missing_scale"),
        (GPTQ, _replaced("scales", np.transpose), "misshapen_scale"),
        (GPTQ, _replaced("g_idx", lambda groups: groups[::-1]), "config_mismatch+ignored_group_index"),
        (GPTQ, _replaced("g_idx", lambda groups: groups // 2), "wrong_group_index"),
        (ASYM, _without("weight_zero_point"), "missing_scale"),
        (ASYM, _replaced("weight_shape", lambda shape: shape // 2), "misshapen_scale"),
        (MLX, _without("biases"), "missing_scale"),
        (NF4, _without("weight.nested_absmax"), "missing_scale"),
        (NF4, _replaced("weight.quant_map", lambda table: table[::-1]), "wrong_table"),
        (NF4, _replaced("weight.nested_absmax", lambda scales: scales * 1.25), "stray_scales"),
    ],
)
def test_a_damaged_tensor_of_a_weight_fails_that_weight(name, change, cause, tmp_path):
    change(model := sample(name))
    assert outcomes(audited(model, tmp_path)) == {GATE: cause}


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (GPTQ, _config(checkpoint_format="gptq_v2"), "zero_point_off_by_one"),
        (GPTQ, _config(group_size=128), "config_mismatch"),
        (GPTQ, _config(bits=8), "config_mismatch"),
        (AWQ, _config(version="gemv"), "unsupported"),
    ],
)
def test_a_config_that_misleads_a_loader_fails_every_weight(name, change, cause, tmp_path):
    change(model := sample(name))
    found = outcomes(audited(model, tmp_path))
    assert [found[layer] for layer in (O_PROJ, GATE, DOWN)] == [cause] * 3


def test_the_offset_of_double_quantization_counts(tmp_path):
    model, name = sample(NF4), f"{GATE}.weight.quant_state.bitsandbytes__nf4"
    state = json.loads(model.tensors[name].tobytes())
    state["nested_offset"] *= 2
    model.tensors[name] = np.frombuffer(json.dumps(state).encode(), "u1")
    assert list(outcomes(audited(model, tmp_path))) == [GATE]


def test_awq_without_zero_points_in_its_config_must_not_need_them(tmp_path):
    _config(zero_point=False)(model := sample(AWQ))
    assert set(outcomes(audited(model, tmp_path)).values()) == {"config_mismatch"}


def _as_modelopt(model):
    model.config = {"quantization_config": {"quant_method": "modelopt", "quant_algo": "W8A16"}}
    return model


@pytest.mark.parametrize("fault", PLANTED[INT8])
def test_a_planted_fault_fails_in_torchaos_and_modelopts_layouts(fault, tmp_path):
    change, cause = PLANTED[INT8][fault]
    models = {O_PROJ: changed("torchao-int8", change, O_PROJ), GATE: _as_modelopt(changed(INT8, change))}
    for layer, model in models.items():
        ((failed, found),) = outcomes(audited(model, tmp_path / layer)).items()
        assert failed == layer and found in np.atleast_1d(cause)
