"""Checkpoints that are not square, and have blocks of zeros, from real libraries and from plain NumPy."""

import json

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Kind

import floatproof
from tests.checkpoints import writers
from tests.checkpoints.files import BF16, DOWN, GATE, NORM_1, O_PROJ, Model, Q, by_name, open_verdicts
from tests.integers.files import audited, gguf_tensors, nibbles, outcomes, words, write_gguf

LAYERS = (O_PROJ, GATE, DOWN)


def awkward(rows, columns, seed=0):
    """Weights with a row of zeros, a block of zeros, tiny values, a block of one sign, and an outlier."""
    w = writers.weights(rows, columns, seed=seed).astype("f4")
    w[1], w[2, :64], w[3], w[4, :64], w[5, 7] = 0, 0, w[3] * 1e-5, np.abs(w[4, :64]) + 0.05, 2.5
    return w.astype(BF16)


def original_of(*shapes):
    return Model(
        {
            f"{layer}.weight": awkward(*shape, seed)
            for seed, (layer, shape) in enumerate(zip(LAYERS, shapes, strict=False))
        }
    )


def written(original, config, parts_of):
    tensors = {
        f"{name.removesuffix('.weight')}.{part}": np.ascontiguousarray(array)
        for name, w in original.tensors.items()
        for part, array in parts_of(w).items()
    }
    return Model(tensors, config)


def recipes(results):
    return {result.recipe or result.proof or result.cause or result.verdict for result in results.values()}


@pytest.mark.parametrize("kind", [Kind.Q8_0, Kind.Q4_0, Kind.Q4_1, Kind.Q5_0, Kind.Q5_1])
def test_ggufs_own_quantizers(kind, tmp_path, each_path):
    original = original_of((40, 96), (9, 4096))
    tensors = {
        name.removesuffix(".weight"): (gguf.quantize(w.astype("f4"), kind), kind)
        for name, w in original.tensors.items()
    }
    assert {result.proof for result in audited(tensors, tmp_path, original).values()} == {"exact"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "is_double", "size"), [("nf4", False, 64), ("nf4", True, 64), ("fp4", True, 128)]
)
def test_bitsandbytes_with_blocks_that_span_rows(kind, is_double, size, tmp_path):
    torch, bnb = pytest.importorskip("torch"), pytest.importorskip("bitsandbytes.functional")

    def parts_of(w):
        codes, state = bnb.quantize_4bit(
            torch.from_numpy(w.astype("f4")).bfloat16(),
            blocksize=size,
            compress_statistics=is_double,
            quant_type=kind,
        )
        return {"weight": codes.numpy()} | {
            f"weight.{key}": part.numpy() for key, part in state.as_dict(packed=True).items()
        }

    original = original_of((600, 128), (48, 96), (7, 100))
    model = written(original, {"quantization_config": {"quant_method": "bitsandbytes"}}, parts_of)
    results = audited(model, tmp_path, original)
    assert not outcomes(results) and results[GATE].proof == "exact"
    model.tensors[f"{GATE}.weight"][1000] ^= 0x30
    (wrong,) = audited(model, tmp_path, original)[GATE].examples
    assert wrong.place == [2000 // 96, 2000 % 96]


@pytest.mark.slow
@pytest.mark.parametrize("bits", [2, 5, 6])
def test_mlx_with_other_widths_for_one_layer(bits, tmp_path):
    mx = pytest.importorskip("mlx.core")

    def parts_of(w):
        options = {"bits": bits, "group_size": 32} if len(w) == 40 else {"bits": 4, "group_size": 64}
        codes, *floats = mx.quantize(mx.array(w.astype("f4")).astype(mx.bfloat16), **options)
        scales, biases = (np.array(part.view(mx.uint16)).view(BF16) for part in floats)
        return {"weight": np.array(codes), "scales": scales, "biases": biases}

    original, config = (
        original_of((40, 192), (24, 128)),
        {"bits": 4, "group_size": 64, O_PROJ: {"bits": bits, "group_size": 32}},
    )
    results = audited(written(original, {"quantization": config}, parts_of), tmp_path, original)
    assert recipes(results) == {"mlx"} and results[O_PROJ].format == f"uint{bits}_1x32_offset_bfloat16"


def test_modelopts_int8_and_int4(tmp_path):
    def int8(w):
        scales = np.where(w.any(1), np.abs(w.astype("f4")).max(1) / np.float32(127), np.float32(1))
        return {"weight": np.rint(w.astype("f4") / scales[:, None]).astype("i1"), "weight_scale": scales}

    def int4(w):
        scales = np.abs(w.astype("f4")).reshape(len(w), -1, 128).max(-1) / np.float32(7)
        scales[scales == 0] = 1
        codes = np.rint(w.astype("f4") / scales.repeat(128, 1)).astype("i1").view("u1") & 15
        return {"weight": codes[::2] | codes[1::2] << 4, "weight_scale": scales}

    original = original_of((70, 256), (6, 384))
    for algorithm, parts_of in (("W8A16", int8), ("W4A16_AWQ", int4)):
        config = {"quantization_config": {"quant_method": "modelopt", "quant_algo": algorithm}}
        assert recipes(audited(written(original, config, parts_of), tmp_path, original)) == {"plain"}


def test_torchaos_packed_int4_with_float_zero_points(tmp_path):
    def parts_of(w):
        groups = w.astype("f4").reshape(len(w), -1, 64)
        low = groups.min(-1, keepdims=True)
        scales = np.maximum(groups.max(-1, keepdims=True) - low, 1e-6) / 15
        codes = (np.rint((groups - low) / scales).reshape(w.shape) - 8).astype("i1")
        floats = {"_weight_scale": scales, "_weight_zero_point": low + 8 * scales}
        return {"_weight_qdata": codes[:, ::2] & 15 | codes[:, 1::2] << 4} | {
            name: x[..., 0].T.astype(BF16) for name, x in floats.items()
        }

    original = original_of((40, 192))
    model = written(original, {"quantization_config": {"quant_method": "torchao"}}, parts_of)
    model.metadata = {
        f"{O_PROJ}.weight": json.dumps({"_type": "Int4Tensor", "_data": {"block_size": [1, 64]}})
    }
    assert not outcomes(audited(model, tmp_path, original))


def gptq_parts(w, groups, version=1, is_calibrated=False):
    """GPTQ's asymmetric rule, with each column in a given group."""
    w = w.astype("f4")
    members = [w[:, groups == group] for group in range(groups.max() + 1)]
    low = np.stack([np.minimum(part.min(1), 0) for part in members], 1)
    scales = (np.stack([np.maximum(part.max(1), 0) for part in members], 1) - low) / 15
    scales = np.maximum(scales, 1e-5).astype("f2").astype("f4")
    zeros = np.rint(-low / scales)
    targets = w + is_calibrated * scales[:, groups] * np.random.default_rng(0).normal(0, 0.4, w.shape)
    codes = (np.rint(targets / scales[:, groups]) + zeros[:, groups]).clip(0, 15).astype(int)
    stored_zeros = words(zeros.T.astype(int) - (version == 1))
    return {
        "qweight": words(codes).T,
        "qzeros": stored_zeros,
        "scales": scales.T.astype("f2"),
        "g_idx": groups.astype("i4"),
    }


def gptq_model(original, groups, version=2, **options):
    config = {
        "quant_method": "gptq",
        "bits": 4,
        "group_size": 64,
        "checkpoint_format": "gptq_v2" if version == 2 else "gptq",
    }
    return written(
        original, {"quantization_config": config}, lambda w: gptq_parts(w, groups, version, **options)
    )


IN_ORDER = np.arange(320) // 64
SHUFFLED = np.random.default_rng(0).permutation(IN_ORDER)


def test_act_order_passes_with_its_g_idx_and_fails_without(tmp_path, each_path):
    original = original_of((72, 320), (40, 320), (48, 320))
    model = gptq_model(original, SHUFFLED)
    assert not outcomes(audited(model, tmp_path, original))
    model.tensors[f"{GATE}.g_idx"] = IN_ORDER.astype("i4")
    assert outcomes(audited(model, tmp_path, original)) == {GATE: "ignored_group_index"}


@pytest.mark.parametrize("is_calibrated", [False, True])
def test_a_zero_point_of_0_wraps_in_version_1(is_calibrated, tmp_path):
    original = original_of((72, 320))
    results = audited(gptq_model(original, IN_ORDER, 1, is_calibrated=is_calibrated), tmp_path, original)
    assert outcomes(results) == {O_PROJ: "zero_point_wraps"}
    results = audited(gptq_model(original, IN_ORDER, 2, is_calibrated=is_calibrated), tmp_path, original)
    assert outcomes(results) == ({O_PROJ: "unproved"} if is_calibrated else {})


@pytest.mark.parametrize(
    ("scale_of", "round_to", "expected"),
    [
        (lambda amax: amax / 7.2, np.rint, None),
        (lambda amax: amax / 7, np.trunc, "truncation"),
        (lambda amax: amax / 7, np.floor, "wrong_rounding"),
        (lambda amax: amax / 3.5, np.rint, "scale_wastes_range"),
        (lambda amax: amax / 30, np.rint, "scale_clips"),
        (lambda amax: amax / 4.7, np.rint, "unproved"),
    ],
)
def test_a_writer_without_a_recipe(scale_of, round_to, expected, tmp_path):
    def parts_of(w):
        scales = scale_of(np.abs(w.astype("f4")).reshape(len(w), -1, 32).max(-1)).astype("f4")
        return {
            "weight": round_to(w.astype("f4") / scales.repeat(32, 1)).clip(-8, 7).astype("i1"),
            "weight_scale": scales,
        }

    original = Model({f"{O_PROJ}.weight": writers.weights(64, 256)})
    weights = {"type": "int", "num_bits": 4, "symmetric": True, "group_size": 32}
    config = {"quant_method": "compressed-tensors", "config_groups": {"group_0": {"weights": weights}}}
    results = audited(written(original, {"quantization_config": config}, parts_of), tmp_path, original)
    assert outcomes(results).get(O_PROJ) == expected


def test_codes_that_were_made_before_a_refit_are_unproved_under_an_importance_matrix(tmp_path):
    tensors = gguf_tensors("llamacpp-q4_0")
    blocks = tensors[GATE][0].reshape(-1, 18)
    factors = np.random.default_rng(0).normal(1, 0.03, (len(blocks), 1))
    blocks[:, :2] = (blocks[:, :2].copy().view("f2") * factors).astype("f2").view("u1")
    assert outcomes(audited(tensors, tmp_path)) == {GATE: "stray_scales"}
    assert outcomes(audited(tensors, tmp_path, keys={"quantize.imatrix.entries_count": 7})) == {
        GATE: "unproved"
    }


def test_another_gguf_type_is_unproved_with_its_error(tmp_path):
    w = writers.weights(8, 256).astype("f4")
    original, data = Model({f"{O_PROJ}.weight": w}), gguf.quantize(w, Kind.TQ2_0)
    (result,) = audited({O_PROJ: (data, Kind.TQ2_0)}, tmp_path, original).values()
    sqnr = 10 * np.log10((w**2).sum() / ((gguf.dequantize(data, Kind.TQ2_0) - w) ** 2).sum())
    assert (result.verdict, result.format, result.sqnr_db) == (
        "unproved",
        "TQ2_0",
        pytest.approx(sqnr, abs=1e-3),
    )
    assert outcomes(audited({O_PROJ: (data[::-1], Kind.TQ2_0)}, tmp_path, original)) == {
        O_PROJ: "different_weights"
    }


def test_float32_weights_that_went_through_an_f16_file(tmp_path):
    w = np.random.default_rng(0).normal(0, 0.02, (64, 512)).astype("f4")
    blocks = floatproof.quantize(w.astype("f2"), "q6_k").blocks
    assert not outcomes(audited({O_PROJ: (blocks, Kind.Q6_K)}, tmp_path, Model({f"{O_PROJ}.weight": w})))


def test_a_quantized_gguf_as_the_original_of_another(tmp_path):
    tensors = gguf_tensors("llamacpp-q4_k_m")
    again = {
        name: (gguf.quantize(gguf.dequantize(*stored), Kind.Q8_0), Kind.Q8_0)
        for name, stored in tensors.items()
    }
    report = floatproof.audit(
        write_gguf(tmp_path / "b.gguf", again), write_gguf(tmp_path / "a.gguf", tensors)
    )
    assert {tensor.recipe for tensor in report.tensors} == {"ggml_q8"}


@pytest.mark.parametrize(("architecture", "added"), [("llama", 0), ("gemma2", 1)])
def test_a_gguf_as_the_original_of_safetensors(architecture, added, tmp_path):
    w, norm = awkward(64, 320), writers.weights(320)
    in_file = {
        "blk.0.attn_q.weight": (w if added else writers.interleaved(w, 4)).astype("f4"),
        "blk.0.attn_norm.weight": norm.astype("f4") + added,
    }
    original = writers.write_gguf(tmp_path / "original.gguf", in_file, architecture)
    model = gptq_model(Model({f"{Q}.weight": w}), IN_ORDER)
    model.tensors[f"{NORM_1}.weight"] = norm
    assert floatproof.audit(model.write(tmp_path / "right"), original).ok
    model.tensors[f"{Q}.qweight"][20, 30] ^= 4
    assert open_verdicts(by_name(floatproof.audit(model.write(tmp_path / "wrong"), original))) == {
        Q: "stray_codes"
    }


def test_a_stack_of_experts_names_the_wrong_matrix(tmp_path):
    stack, name = (
        np.stack([awkward(16, 256, seed) for seed in range(3)]).astype("f4"),
        "blk.0.ffn_up_exps.weight",
    )
    original = write_gguf(tmp_path / "original.gguf", {name: (stack, None)})
    blocks = floatproof.quantize(stack, "q5_k").blocks
    assert floatproof.audit(write_gguf(tmp_path / "right.gguf", {name: (blocks, Kind.Q5_K)}), original).ok
    blocks[2, 9, 100] ^= 8
    (result,) = floatproof.audit(
        write_gguf(tmp_path / "wrong.gguf", {name: (blocks, Kind.Q5_K)}), original
    ).tensors
    assert result.cause == "stray_codes" and result.examples[0].place[:2] == [2, 9]


def test_a_survey_has_the_error_of_the_real_quantizer_and_says_where_it_does_not_search(tmp_path):
    from tests.support import floatproof as run

    w = writers.weights(64, 512).astype("f4")
    np.save(tmp_path / "w.npy", w)
    done = run("survey", "w.npy", "--to", "q4_0,q4_k,int8_tensor_zp", "--json", "s.json", cwd=tmp_path)
    results = {
        result["format"]: result for result in json.loads((tmp_path / "s.json").read_text())["results"]
    }
    errors = gguf.dequantize(gguf.quantize(w, Kind.Q4_0), Kind.Q4_0) - w
    assert results["q4_0"]["sqnr_db"] == pytest.approx(
        10 * np.log10((w**2).sum() / (errors**2).sum()), abs=1e-3
    )
    assert [results[name]["bits_per_weight"] for name in ("q4_0", "q4_k")] == [4.5, 4.5]
    assert "searches for the scales of q4_k." in " ".join(done.stdout.split())


def test_awqs_clipping_is_unproved_and_not_wrong(tmp_path):
    original = Model({f"{O_PROJ}.weight": writers.weights(256, 320)})
    groups = original.tensors[f"{O_PROJ}.weight"].astype("f4").reshape(256, -1, 64)
    limits = np.abs(groups).max(-1, keepdims=True) * np.random.default_rng(0).uniform(0.8, 1, (256, 5, 1))
    model = gptq_model(Model({f"{O_PROJ}.weight": groups.clip(-limits, limits).reshape(256, -1)}), IN_ORDER)
    # A clipped weight that lay on a tie.
    codes = nibbles(model.tensors[f"{O_PROJ}.qweight"].T.copy())
    codes[7, :64] = codes[7, :64].clip(0, 14)
    model.tensors[f"{O_PROJ}.qweight"] = words(codes).T.copy()
    assert outcomes(audited(model, tmp_path, original)) == {O_PROJ: "unproved"}


def test_2_bits_may_lose_most_weights(tmp_path):
    w = np.random.default_rng(0).standard_t(3, (32, 1024)).astype("f4")
    scales = np.abs(w).max(1, keepdims=True) / np.float32(1.5)
    model = Model(
        {f"{O_PROJ}.weight": np.rint(w / scales).clip(-2, 1).astype("i1"), f"{O_PROJ}.weight_scale": scales}
    )
    weights = {"type": "int", "num_bits": 2, "symmetric": True, "strategy": "channel"}
    model.config = {
        "quantization_config": {
            "quant_method": "compressed-tensors",
            "config_groups": {"a": {"weights": weights}},
        }
    }
    (result,) = audited(model, tmp_path, Model({f"{O_PROJ}.weight": w})).values()
    assert result.proof == "exact" and result.sqnr_db < 6
