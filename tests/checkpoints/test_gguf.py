"""What llama.cpp's converter does to tensors is declared and checked. No architecture excuses a fault."""

import struct

import gguf
import numpy as np
import pytest

import floatproof
from floatproof.sources.checkpoints.stored import read_gguf
from tests.checkpoints.files import DOWN, NORM_1, UP, K, Model, Q, by_name, open_verdicts
from tests.checkpoints.writers import LAYER, interleaved, weights, write_gguf

W, NORM = weights(64, 64), weights(64)
ORIGINAL = Model({f"{UP}.weight": W, f"{DOWN}.weight": weights(64, 64, seed=1), f"{NORM_1}.weight": NORM})


def verdicts(tensors, architecture, folder, original=ORIGINAL):
    file = write_gguf(folder / "model.gguf", tensors, architecture)
    return open_verdicts(by_name(floatproof.audit(file, original.write(folder / "original"))))


def converted(added=0, up=(W, "MXFP4")):
    tensors = {"blk.0.ffn_up.weight": up, "blk.0.ffn_down.weight": (weights(64, 64, seed=1), "MXFP4")}
    return tensors | {"blk.0.attn_norm.weight": NORM.astype("f4") + added}


@pytest.mark.parametrize("kind", ["MXFP4", "F16"])
@pytest.mark.parametrize("architecture", ["granite", "deepseek2", "gemma3", "phi3", "stablelm"])
def test_noise_fails_in_any_architecture(architecture, kind, tmp_path):
    tensors = converted(architecture == "gemma3", (weights(64, 64, seed=7), kind))
    found = verdicts(tensors, architecture, tmp_path)
    assert list(found) == [UP] and found[UP] in ("wrong_codes", "different_weights", "changed")


@pytest.mark.parametrize("up", [(W, "MXFP4"), (W, "Q8_0")])
@pytest.mark.parametrize(
    ("architecture", "added", "expected"),
    [
        ("gemma2", 1, None),
        ("gemma2", 2, "norm_offset"),
        ("gemma2", 0, "norm_offset"),
        ("llama", 1, "norm_offset"),
        ("stablelm", 0, None),
        ("stablelm", 1, "unproved"),
    ],
)
def test_one_is_added_to_a_norm_where_that_is_declared(up, architecture, added, expected, tmp_path):
    original = Model(ORIGINAL.tensors | {f"{K}.weight": W})
    tensors = converted(added) | {
        "blk.0.attn_k.weight": (interleaved(W, 2) if architecture == "llama" else W, up[1])
    }
    assert verdicts(tensors, architecture, tmp_path, original).get(NORM_1) == expected


def test_integer_tensors_count(tmp_path):
    assert verdicts(converted(up=(W, "Q8_0")), "llama", tmp_path) == {}
    assert verdicts(converted(up=(W * 0, "Q8_0")), "llama", tmp_path) == {UP: "weights_lost"}


def test_a_type_that_the_library_does_not_know_is_unsupported(tmp_path):
    file, name = write_gguf(tmp_path / "model.gguf", converted(), "llama"), b"blk.0.ffn_up.weight"
    entry = name + struct.pack("<IQQ", 2, 64, 64)
    file.write_bytes(file.read_bytes().replace(entry + struct.pack("<I", 39), entry + struct.pack("<I", 143)))
    report = floatproof.audit(file, ORIGINAL.write(tmp_path / "original"))
    assert (report.exit_status, open_verdicts(by_name(report))) == (2, {UP: "unsupported"})


def test_the_header_is_read_as_the_library_reads_it(tmp_path):
    writer = gguf.GGUFWriter(file := tmp_path / "model.gguf", "llama")
    writer.add_custom_alignment(256)
    for kind in gguf.GGUFReader.gguf_scalar_to_np:
        value = 100 if kind.name.startswith("U") else -100
        writer.add_key_value(kind.name, value, kind)
        writer.add_key_value(f"{kind.name}s", [value] * 3, gguf.GGUFValueType.ARRAY, kind)
    writer.add_array("words", ["a", "", "größer"])
    writer.add_array("nested", [[1, 2], [3], [4]])
    writer.add_tensor("a", W.astype("f4")[:3])
    writer.add_tensor("b", NORM.astype("f2"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    ours, theirs = read_gguf(file), gguf.GGUFReader(file)
    assert ours.header == {
        key: 3 if field.types[0] == gguf.GGUFValueType.ARRAY else field.contents()
        for key, field in theirs.fields.items()
    }
    assert [(tensor.name, tensor.shape, tensor.offset, tensor.size) for tensor in ours.tensors] == [
        (tensor.name, tensor.data.shape, tensor.data_offset, tensor.n_bytes) for tensor in theirs.tensors
    ]


def test_mamba_drops_an_axis_and_takes_an_exponential(tmp_path):
    kernel, logs = weights(64, 1, 4), weights(64, 16).astype("f4")
    original = Model({"backbone.layers.0.mixer.conv1d.weight": kernel, "backbone.layers.0.mixer.A_log": logs})
    tensors = {"blk.0.ssm_conv1d.weight": kernel[:, 0], "blk.0.ssm_a": -np.exp(logs)}
    assert verdicts(tensors, "mamba", tmp_path, original) == {}
    assert len(verdicts(tensors | {"blk.0.ssm_a": logs}, "mamba", tmp_path, original)) == 1


def test_falcon_puts_all_of_q_before_k_and_v(tmp_path):
    w, layer = weights(128, 64), "transformer.h.0.self_attention.query_key_value"
    grouped = w.reshape(8, 16, 64)[[0, 1, 4, 5, 2, 6, 3, 7]].reshape(w.shape)
    for stored, expected in ((grouped, {}), (w, {layer: "permuted_rows"})):
        assert (
            verdicts({"blk.0.attn_qkv.weight": stored}, "falcon", tmp_path, Model({f"{layer}.weight": w}))
            == expected
        )


def test_t5_has_its_blocks_under_a_prefix(tmp_path):
    original = Model({"encoder.block.1.layer.0.SelfAttention.q.weight": W})
    assert verdicts({"enc.blk.1.attn_q.weight": W}, "t5", tmp_path, original) == {}


def test_deepseek_splits_each_head_into_k_and_v(tmp_path):
    w, layer = weights(4 * 48, 32), f"{LAYER}.self_attn.kv_b_proj"
    k, v = np.split(w.reshape(4, 48, 32), [16], axis=1)
    tensors = {"blk.0.attn_k_b.weight": k.transpose(0, 2, 1).copy(), "blk.0.attn_v_b.weight": v.copy()}
    assert verdicts(tensors, "deepseek2", tmp_path, Model({f"{layer}.weight": w})) == {}
    del tensors["blk.0.attn_v_b.weight"]
    assert verdicts(tensors, "deepseek2", tmp_path, Model({f"{layer}.weight": w})) == {
        layer: "missing_tensor"
    }


def test_a_vision_tower_lies_in_another_file(tmp_path):
    original = Model(
        {f"{Q}.weight".replace("model.", "model.language_model."): W, "model.visual.proj.weight": W}
    )
    file = write_gguf(tmp_path / "model.gguf", {"blk.0.attn_q.weight": (W, "MXFP4")}, "qwen3vl")
    report = floatproof.audit(file, original.write(tmp_path / "original"))
    assert report.ok and "Not audited: 1 tensor" in report.notes[0]
