"""The conventions and arrangements of which there is no sample from a real writer."""

import json

import numpy as np
import pytest

import floatproof
from tests.checkpoints.files import (
    DOWN,
    E4M3,
    E8M0,
    ORIGINAL,
    SAMPLES,
    UP,
    K,
    Model,
    Q,
    audited,
    by_name,
    causes,
    report_on,
    write_raw,
    write_safetensors,
)
from tests.checkpoints.writers import (
    LAYER,
    by_row,
    by_tensor,
    interleaved,
    mxfp4,
    nvfp4,
    quantized,
    small_model,
    tiles,
    weights,
    write_gguf,
)

EXPERTS = f"{LAYER}.mlp.experts"


def are_all_proved(results):
    found = list(results.values()) if isinstance(results, dict) else results.tensors
    assert [
        (tensor.name, tensor.cause, tensor.detail)
        for tensor in found
        if tensor.verdict != "pass" or (tensor.checked and not tensor.recipe)
    ] == []
    return bool(found)


def test_deepseek_with_ragged_tiles_and_fp4_experts(tmp_path):
    dense, expert = weights(700, 200), weights(64, 128)
    (codes, scales), (packed, exponents) = tiles(dense), mxfp4(expert)
    config = {"quant_method": "fp8", "weight_block_size": [128, 128], "expert_dtype": "fp4"}
    tensors = {"wq.weight": codes, "wq.weight_scale_inv": scales}
    tensors |= {"experts.0.w1.weight": packed.view("i1"), "experts.0.w1.scale": exponents.view(E8M0)}
    original = Model({"wq.weight": dense, "experts.0.w1.weight": expert})
    model = Model(tensors, {"quantization_config": config})
    results = audited(model, tmp_path, original)
    assert are_all_proved(results) and results["wq.weight"].recipe == "deepgemm"
    assert [result.format for result in results.values()] == ["mxfp4", "float8_e4m3fn_128x128"]
    codes.view("u1")[699, 199] ^= 0x10
    assert [example.place for example in audited(model, tmp_path, original)["wq.weight"].examples] == [
        [699, 199]
    ]


def gpt_oss():
    original = {f"{EXPERTS}.gate_up_proj": weights(3, 64, 128), f"{EXPERTS}.down_proj": weights(3, 64, 64)}
    tensors = {}
    for name, dense in original.items():
        packed, scales = mxfp4(dense.transpose(0, 2, 1))
        tensors |= {f"{name}_blocks": packed.reshape(*scales.shape, 16), f"{name}_scales": scales}
    return Model(tensors, {"quantization_config": {"quant_method": "mxfp4"}}), Model(original)


def test_gpt_oss_and_a_fault_in_one_expert(tmp_path):
    model, original = gpt_oss()
    assert are_all_proved(audited(model, tmp_path, original))
    blocks = model.tensors[f"{EXPERTS}.down_proj_blocks"]
    blocks[2] = (blocks[2] << 4) | (blocks[2] >> 4)
    results = audited(model, tmp_path, original)
    assert causes(results) == {f"{EXPERTS}.down_proj": "swapped_nibbles"}
    assert "matrix 2" in results[f"{EXPERTS}.down_proj"].detail


def test_gpt_oss_in_gguf_has_its_gate_and_up_rows_apart(tmp_path):
    model, original = gpt_oss()
    gate_up, down = (dense.transpose(0, 2, 1) for dense in original.tensors.values())
    stacks = {"gate": gate_up[:, 0::2], "up": gate_up[:, 1::2], "down": down}
    tensors = {f"blk.0.ffn_{role}_exps.weight": (stack, "MXFP4") for role, stack in stacks.items()}
    file = write_gguf(tmp_path / "model.gguf", tensors, "gpt-oss")
    assert are_all_proved(floatproof.audit(file, original.write(tmp_path / "dense")))
    # The quantized one differs from it only in ties.
    report = floatproof.audit(file, model.write(tmp_path / "mxfp4"))
    assert [tensor.verdict != "unsupported" and tensor.sqnr_db > 25 for tensor in report.tensors] == [
        True
    ] * 3


def test_experts_one_by_one_from_a_stack_with_shared_tensor_scales(tmp_path):
    stack, tensors = weights(2, 128, 64), {}
    for number, both in enumerate(stack):
        for role, half in (("gate", both[:64]), ("up", both[64:])):
            name = f"{EXPERTS}.{number}.{role}_proj.weight"
            parts = nvfp4(half, abs(both.astype("f4")).max())
            tensors |= dict(zip((name, f"{name}_scale", f"{name}_scale_2"), parts, strict=True))
    original = Model({f"{EXPERTS}.gate_up_proj": stack})
    assert are_all_proved(audited(Model(tensors), tmp_path, original))
    fewer = Model({name: tensor for name, tensor in tensors.items() if ".1.up" not in name})
    assert causes(audited(fewer, tmp_path, original)) == {f"{EXPERTS}.gate_up_proj": "missing_tensor"}


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_stack_with_a_tensor_scale_for_each_expert_or_for_all(is_shared, tmp_path):
    stack, name = weights(3, 32, 64), f"{EXPERTS}.down_proj"
    parts = nvfp4(stack) if is_shared else map(np.stack, zip(*map(nvfp4, stack), strict=True))
    model = Model(dict(zip((name, f"{name}_weight_scale", f"{name}_weight_scale_2"), parts, strict=True)))
    original = Model({f"{EXPERTS}.{number}.down_proj.weight": array for number, array in enumerate(stack)})
    assert are_all_proved(audited(model, tmp_path, original))


def llama_in_gguf(kind):
    original = Model.read(ORIGINAL).tensors
    tensors = {
        "blk.0.attn_q.weight": (interleaved(original[f"{Q}.weight"], 4), kind),
        "blk.0.attn_k.weight": (interleaved(original[f"{K}.weight"], 2), kind),
        "blk.0.ffn_up_exps.weight": (weights(11, 32, 64), kind),
    }
    experts = {
        f"{LAYER}.block_sparse_moe.experts.{at}.w3.weight": array
        for at, array in enumerate(weights(11, 32, 64))
    }
    return tensors, Model({name: original[name] for name in (f"{Q}.weight", f"{K}.weight")} | experts)


@pytest.mark.parametrize("kind", ["MXFP4", "F16", "BF16"])
def test_gguf_stacks_experts_and_interleaves_heads(kind, tmp_path):
    tensors, original = llama_in_gguf(kind)
    folder = original.write(tmp_path / "original")
    assert are_all_proved(floatproof.audit(write_gguf(tmp_path / "good.gguf", tensors), folder))
    tensors["blk.0.attn_k.weight"] = (original.tensors[f"{K}.weight"], kind)
    report = floatproof.audit(write_gguf(tmp_path / "bad.gguf", tensors), folder)
    assert causes(by_name(report)) == {K: "permuted_rows"}


def test_gguf_from_gguf(tmp_path):
    half, quarter = (
        write_gguf(tmp_path / f"{kind}.gguf", llama_in_gguf(kind)[0]) for kind in ("BF16", "MXFP4")
    )
    assert are_all_proved(floatproof.audit(quarter, half))


def test_gguf_nvfp4_with_a_tensor_scale(tmp_path):
    w = weights(32, 128)
    packed, scales, tensor_scale = nvfp4(w)
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(32, 2, 4, 2, 8)
    groups = (codes[..., 0, :] | (codes[..., 1, :] << 4)).reshape(32, 2, 32)
    records = np.concatenate([scales.view("u1").reshape(32, 2, 4), groups], -1).reshape(32, 72)
    tensors = {"blk.0.ffn_up.weight": (records, "NVFP4"), "blk.0.ffn_up.scale": tensor_scale.reshape(1)}
    original = Model({f"{UP}.weight": w}).write(tmp_path / "original")
    report = floatproof.audit(write_gguf(tmp_path / "model.gguf", tensors), original)
    assert are_all_proved(report) and [tensor.format for tensor in report.tensors] == ["nvfp4"]


def test_gpt2_is_transposed_and_has_no_prefix(tmp_path):
    square, wide = weights(64, 64), weights(64, 128)
    original = {"h.0.attn.c_proj.weight": square, "h.0.mlp.c_fc.weight": wide, "h.0.attn.bias": weights(4, 4)}
    tensors = {"blk.0.attn_output.weight": (square.T, "MXFP4"), "blk.0.ffn_up.weight": (wide.T, "MXFP4")}
    file = write_gguf(tmp_path / "model.gguf", tensors, "gpt2")
    assert are_all_proved(floatproof.audit(file, Model(original).write(tmp_path / "original")))


def test_older_comfyui_under_a_prefix(tmp_path):
    w = weights(64, 64)
    codes, scale = by_tensor(w)
    tensors = {
        "a.weight": codes,
        "a.scale_weight": scale,
        "norm.scale": w[0],
    }
    model = Model({f"model.diffusion_model.{name}": array for name, array in tensors.items()})
    model.tensors["scaled_fp8"] = np.zeros(0, E4M3)
    assert are_all_proved(audited(model, tmp_path, Model({"a.weight": w, "norm.scale": w[0]})))


def test_the_f4_type_counts_elements(tmp_path):
    w = weights(8, 64)
    packed, scales = mxfp4(w)
    header = {
        "a.weight": {"dtype": "F4", "shape": [8, 64], "data_offsets": [0, 256]},
        "a.weight_scale": {"dtype": "F8_E8M0", "shape": [8, 2], "data_offsets": [256, 272]},
    }
    write_raw(tmp_path / "f4.safetensors", header, packed.tobytes() + scales.tobytes())
    original = Model({"a.weight": w}).write(tmp_path / "original")
    assert are_all_proved(floatproof.audit(tmp_path / "f4.safetensors", original))


def test_a_tied_output_layer_may_be_stored_or_not(tmp_path):
    tied, both = small_model(), small_model()
    both.tensors["lm_head.weight"] = both.tensors["model.embed_tokens.weight"]
    assert are_all_proved(audited(tied, tmp_path, both)) and are_all_proved(audited(both, tmp_path, tied))
    both.tensors["lm_head.weight"] = both.tensors["lm_head.weight"].copy()
    both.tensors["lm_head.weight"][-1, -1] = 1
    assert causes(audited(tied, tmp_path, both)) == {"lm_head": "missing_tensor"}


def test_integer_weights_make_no_verdict_unless_their_scales_are_nan(tmp_path):
    model = quantized(small_model(), lambda w: (np.ones(w.shape, "i1"), np.ones((len(w), 1), "f2")))
    report = floatproof.audit(model.write(tmp_path / "int8"), small_model().write(tmp_path / "original"))
    assert not report.ok and len(report.with_verdict("unsupported")) == 3 and not report.with_verdict("fail")
    model.tensors[f"{UP}.weight_scale"][7] = np.inf
    assert causes(audited(model, tmp_path, None)) == {UP: "nan_scale"}


def test_shards_and_an_index_that_lists_what_is_absent(tmp_path):
    model = Model.read(SAMPLES["modelopt-nvfp4"])
    folder = Model({}, model.config).write(tmp_path / "shards")
    (folder / "model.safetensors").unlink()
    files = {name: f"model-0000{1 + ('scale' in name)}-of-00003.safetensors" for name in model.tensors}
    files["lm_head.weight"] = "model-00003-of-00003.safetensors"

    def write(tensors):
        for file in set(files.values()):
            write_safetensors(
                folder / file, {name: array for name, array in tensors.items() if files[name] == file}
            )
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))

    write(model.tensors)
    assert are_all_proved(floatproof.audit(folder, ORIGINAL))
    assert are_all_proved(floatproof.audit(folder / files[f"{UP}.weight"], ORIGINAL))
    write({name: array for name, array in model.tensors.items() if name != f"{DOWN}.weight_scale"})
    (folder / files["lm_head.weight"]).unlink()
    assert causes(by_name(floatproof.audit(folder))) == {DOWN: "missing_scale", "lm_head": "missing_tensor"}


def test_a_users_convention(examples):
    original = small_model()
    tensors = quantized(original, by_row).tensors
    renamed = {
        name.replace("weight_scale", "divisor"): 1 / array
        for name, array in tensors.items()
        if "scale" in name
    }
    renamed |= {
        name.replace("proj.weight", "proj.fp8"): array
        for name, array in tensors.items()
        if "scale" not in name
    }
    model = Model(renamed, {"quantization_config": {"quant_method": "acme", "granularity": "per_row"}})
    assert causes(audited(model, examples, original)) != {}
    results = audited(model, examples, original, catalog=examples / "acme.yaml")
    assert {result.verdict for result in results.values()} == {"pass"}
    model.config["quantization_config"]["granularity"] = "per_tensor"
    found = causes(audited(model, examples, original, catalog=examples / "acme.yaml"))
    assert set(found.values()) == {"config_mismatch"}


def test_shards_without_an_index_must_all_be_there(tmp_path):
    write_safetensors(tmp_path / "model-00001-of-00002.safetensors", {"a": weights(4, 4)})
    with pytest.raises(ValueError, match="only 1 of its 2 shards"):
        floatproof.audit(tmp_path)
    write_safetensors(tmp_path / "model-00002-of-00002.safetensors", {"b": weights(4, 4)})
    assert list(by_name(floatproof.audit(tmp_path))) == ["a", "b"]
    files = {name: f"model-0000{at}-of-00002.safetensors" for name, at in {"a": 1, "b": 1, "c": 2}.items()}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    assert causes(by_name(floatproof.audit(tmp_path))) == dict.fromkeys("bc", "missing_tensor")


def test_an_empty_tensor_is_not_its_full_original(tmp_path):
    results = audited(Model({"a": weights(0, 8)}), tmp_path, Model({"a": weights(8, 8)}))
    assert causes(results) == {"a": "different_shape"}


def test_only_a_stack_of_experts_may_be_transposed(tmp_path):
    names = [f"{EXPERTS}.{number}.down_proj.weight" for number in range(2)]
    original = Model({name: weights(64, 64, seed=seed) for seed, name in enumerate(names)})
    model = Model(original.tensors | {names[1]: original.tensors[names[1]].T.copy()})
    assert list(causes(audited(quantized(model, by_row), tmp_path, original))) == [f"{EXPERTS}.1.down_proj"]


def test_stacks_directly_under_their_layers_are_kept_apart(tmp_path):
    original = Model({f"layers.{at}.experts.down_proj": weights(2, 32, 64, seed=at) for at in range(2)})
    assert are_all_proved(audited(quantized(original, by_row), tmp_path, original))


def test_without_a_config_the_weights_must_be_laid_out_alike(tmp_path):
    model = Model(Model.read(SAMPLES["modelopt-nvfp4"]).tensors)
    model.change(DOWN, "codes", lambda codes: (codes << 4) | (codes >> 4))
    assert causes(audited(model, tmp_path)) == {DOWN: "swapped_nibbles"}


def test_a_scaled_vector(tmp_path):
    packed, scales = mxfp4(w := weights(256))
    model = Model({"a.weight": packed, "a.weight_scale": scales})
    assert are_all_proved(audited(model, tmp_path, Model({"a.weight": w})))


@pytest.mark.parametrize("quantize", [by_row, nvfp4])
def test_a_stack_whose_blocks_run_along_its_middle_axis(quantize, tmp_path):
    name, stack = f"{EXPERTS}.down_proj", weights(3, 64, 96)
    parts = [array.swapaxes(1, 2).copy() if array.ndim else array for array in quantize(stack.swapaxes(1, 2))]
    tensors = dict(zip((name, f"{name}_weight_scale", f"{name}_weight_scale_2"), parts, strict=False))
    model = Model(tensors, {"quantization_config": {"quant_method": "modelopt"}})
    assert are_all_proved(audited(model, tmp_path, Model({name: stack})))
    tensors[name].view("u1")[2, 0, 70] ^= 0x0C
    assert [example.place for example in audited(model, tmp_path, Model({name: stack}))[name].examples] == [
        [2, 0, 70]
    ]


def test_a_bias_for_each_expert(tmp_path):
    stack, biases = weights(2, 64, 128), weights(2, 128)
    original = Model(
        {f"{EXPERTS}.gate_up_proj": stack, f"{EXPERTS}.gate_up_proj_bias": biases}, {"model_type": "gpt_oss"}
    )
    model = Model({})
    for number in range(2):
        for first, role in enumerate(("gate", "up")):
            layer = f"{EXPERTS}.{number}.{role}_proj"
            model.tensors |= {
                f"{layer}.weight": stack[number].T[first::2],
                f"{layer}.bias": biases[number, first::2],
            }
    assert are_all_proved(audited(quantized(model, by_row), tmp_path, original))
    model.tensors[f"{layer}.bias"] = biases[0, 1::2]
    assert causes(audited(quantized(model, by_row), tmp_path, original)) == {f"{layer}.bias": "other_weights"}


def test_the_scale_of_a_flux_norm_is_its_weight(tmp_path):
    original = {
        "double_blocks.0.img_attn.norm.key_norm.scale": 1 + weights(64),
        "double_blocks.0.img_attn.qkv.weight": weights(64, 64),
    }
    model = Model({name: array.astype(E4M3) for name, array in original.items()})
    assert are_all_proved(audited(model, tmp_path, Model(original)))


def test_mistral_names_its_scales_in_its_own_way(tmp_path):
    w = weights(64, 64)
    codes, scale = by_tensor(w)
    tensors = {
        "wq.weight": codes,
        "wq.qscale_weight": scale,
        "wq.qscale_act": np.ones(1, "f4"),
    }
    folder = Model(tensors).write(tmp_path / "model")
    (folder / "params.json").write_text(json.dumps({"quantization": {"qformat_weight": "fp8_e4m3"}}))
    report = floatproof.audit(folder, Model({"wq.weight": w}).write(tmp_path / "original"))
    assert are_all_proved(report) and (report.convention, report.unchecked_input_scales) == ("Mistral", 1)


@pytest.mark.parametrize(("sample", "status"), [("comfy-nvfp4", 0), ("modelopt-nvfp4", 1)])
def test_comfyui_markers_say_which_layout_is_loaded(sample, status, tmp_path):
    model = Model(Model.read(SAMPLES[sample]).tensors)
    for name in [name for name in model.tensors if name.endswith("_scale_2")]:
        model.tensors[name.replace("weight_scale_2", "comfy_quant")] = np.frombuffer(
            b'{"format": "nvfp4"}', "u1"
        )
    assert report_on(model, tmp_path).exit_status == status


def test_the_prefixes_of_a_vision_model(tmp_path):
    w, other = weights(64, 64), weights(64, 64, seed=1)
    original = {
        "model.language_model.layers.0.q_proj.weight": w,
        "model.visual.layers.0.q_proj.weight": other,
    }
    model = Model({"language_model.model.layers.0.q_proj.weight": w, "visual.layers.0.q_proj.weight": other})
    assert are_all_proved(audited(quantized(model, by_row), tmp_path, Model(original)))
