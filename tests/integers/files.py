"""Integer checkpoints for the tests, read and written without Floatproof.

The samples are some tensors of what real writers made of one layer of random weights.
"""

from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

import floatproof
from tests.checkpoints.files import DOWN, GATE, O_PROJ, Model, by_name

SAMPLES = Path(__file__).with_name("samples")
IN_GGUF = {O_PROJ: "blk.0.attn_output.weight", GATE: "blk.0.ffn_gate.weight", DOWN: "blk.0.ffn_down.weight"}
AWQ_ORDER = [0, 4, 1, 5, 2, 6, 3, 7]
ORIGINAL = Model.read(SAMPLES / "original")


def nibbles(words, order=range(8)):
    """The 4-bit codes in each row of 32-bit words. Code i of a word is in the nibble order[i]."""
    return (words.view("u4")[..., None] >> 4 * np.array(order, "u4") & 15).reshape(len(words), -1).astype(int)


def words(codes, order=range(8)):
    lanes = (codes & 15).reshape(len(codes), -1, 8).astype("u4") << 4 * np.array(order, "u4")
    return lanes.sum(axis=-1, dtype="u4").view("i4")


@dataclass
class Layer:
    """A weight with a row for each output. `shifts` are its stored zero points or offsets."""

    codes: np.ndarray
    scales: np.ndarray
    shifts: np.ndarray | None = None


def _bytes_of(packed):
    return np.stack([packed >> 4, packed & 15], -1).reshape(256, -1).astype(int)


_SAME = (lambda stored: stored, lambda array: array)
_TURNED = (np.transpose, np.transpose)
_ALONG_ROWS = (lambda stored: nibbles(stored.T.copy()).T, lambda array: words(array.T).T)
_AWQ = (lambda stored: nibbles(stored, AWQ_ORDER).T, lambda array: words(array.T, AWQ_ORDER))
_PARTS = {
    "llmcompressor-w4a16_asym": {
        "weight_packed": (nibbles, words),
        "weight_scale": _SAME,
        "weight_zero_point": _ALONG_ROWS,
    },
    "llmcompressor-w8a8": {
        "weight": (lambda stored: stored.astype(int), lambda array: array.astype("i1")),
        "weight_scale": _SAME,
    },
    "torchao-int8": {
        "_weight_qdata": (lambda stored: stored.astype(int), np.asarray),
        "_weight_scale": _SAME,
    },
    "rtn_gptq-int4": {
        "qweight": (lambda stored: nibbles(stored.T.copy()), lambda array: words(array).T),
        "scales": _TURNED,
        "qzeros": (lambda stored: nibbles(stored).T, lambda array: words(array.T)),
    },
    "rtn_awq-int4": {"qweight": _AWQ, "scales": _TURNED, "qzeros": _AWQ},
    "mlx-affine4": {"weight": (nibbles, words), "scales": _SAME, "biases": _SAME},
    "bnb-nf4_double": {
        "weight": (
            _bytes_of,
            lambda array: (array[:, ::2] % 16 * 16 + array[:, 1::2] % 16).astype("u1").reshape(-1, 1),
        ),
        "weight.absmax": (lambda stored: stored.reshape(256, -1), np.ravel),
    },
}
"""For each writer and each tensor of a layer, the functions to a `Layer`'s array and back."""


def changed(name, change, layer=GATE):
    """A sample in which a function has changed one `Layer`."""
    model, parts = Model.read(SAMPLES / name), _PARTS[name]
    unpacked = Layer(*(np.array(read(model.tensors[f"{layer}.{part}"])) for part, (read, _) in parts.items()))
    change(unpacked)
    for (part, (_, write)), array in zip(parts.items(), vars(unpacked).values(), strict=False):
        dtype, stored = model.tensors[f"{layer}.{part}"].dtype, np.ascontiguousarray(write(array))
        model.tensors[f"{layer}.{part}"] = stored.view(dtype) if dtype.kind == "u" else stored.astype(dtype)
    return model


def gguf_tensors(name):
    """The bytes and the type of each tensor of a GGUF sample, by its layer."""
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(SAMPLES / name / "model.gguf").tensors}
    return {
        layer: (np.array(stored[key].data), stored[key].tensor_type)
        for layer, key in IN_GGUF.items()
        if key in stored
    }


def write_gguf(path, tensors, **keys):
    writer = gguf.GGUFWriter(path, "llama")
    for key, number in keys.items():
        writer.add_uint32(key, number)
    for layer, (data, kind) in tensors.items():
        writer.add_tensor(IN_GGUF.get(layer, layer), np.ascontiguousarray(data), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def audited(checkpoint, folder, original=ORIGINAL, **options):
    """The results by layer. `checkpoint` is a Model or the tensors of a GGUF."""
    if isinstance(checkpoint, Model):
        layers = {".".join(name.split(".")[:5]).removesuffix(".weight") for name in checkpoint.tensors}
        path = checkpoint.write(folder / "checkpoint")
    else:
        layers, path = checkpoint, write_gguf(folder / "model.gguf", checkpoint, **options.pop("keys", {}))
    report = floatproof.audit(path, original.only(*layers).write(folder / "original"), **options)
    return {name.removesuffix(".weight"): result for name, result in by_name(report).items()}


def outcomes(results):
    """The cause or the verdict of each tensor that does not pass."""
    return {name: result.cause or result.verdict for name, result in results.items() if not result}
