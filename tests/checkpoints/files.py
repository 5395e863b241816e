"""Checkpoints for the tests, read and written without Floatproof.

The samples are what real writers made of one layer of random weights. Its q_proj has rows of zeros, of tiny
values and with an outlier, and its up_proj ends in a short tile of zeros.
"""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes
import numpy as np

import floatproof
from tests.support import EXAMPLES

FOLDERS = (Path(__file__).with_name("samples"), EXAMPLES / "checkpoints")
SAMPLES = {sample.name: sample for folder in FOLDERS for sample in sorted(folder.iterdir())}
ORIGINAL = SAMPLES.pop("original")
Q, K, V, O_PROJ = (f"model.layers.0.self_attn.{name}_proj" for name in "qkvo")
GATE, UP, DOWN = (f"model.layers.0.mlp.{name}_proj" for name in ("gate", "up", "down"))
NORM_1, NORM_2 = (f"model.layers.0.{name}_layernorm" for name in ("input", "post_attention"))
BF16, E4M3, E8M0 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
DTYPES = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": BF16,
    "F8_E4M3": E4M3,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E8M0": E8M0,
    "U8": np.uint8,
    "I8": np.int8,
    "U32": np.uint32,
    "I32": np.int32,
    "I64": np.int64,
}
_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}


@dataclass
class Model:
    tensors: dict
    config: dict | None = None
    metadata: dict = field(default_factory=dict)

    @classmethod
    def read(cls, folder):
        data = (folder / "model.safetensors").read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        header = json.loads(data[8:start])
        metadata, tensors = header.pop("__metadata__", {}), {}
        for name, entry in header.items():
            low, high = entry["data_offsets"]
            flat = np.frombuffer(data[start + low : start + high], DTYPES[entry["dtype"]])
            tensors[name] = flat.reshape(entry["shape"]).copy()
        return cls(tensors, json.loads((folder / "config.json").read_text()), metadata)

    def write(self, folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        write_safetensors(folder / "model.safetensors", self.tensors, self.metadata)
        if self.config is not None:
            (folder / "config.json").write_text(json.dumps(self.config))
        return folder

    def only(self, *layers):
        """Without the tensors of any other layer."""
        prefixes = tuple(f"{layer}." for layer in layers)
        kept = {name: tensor for name, tensor in self.tensors.items() if name.startswith(prefixes)}
        return Model(kept, self.config, self.metadata)

    def key(self, layer, part):
        """The name of a layer's codes, scales or tensor scale, under any writer's convention."""
        suffixes = {
            "codes": ("weight_packed", "_weight_qdata", "weight"),
            "scales": ("weight_scale", "weight_scale_inv", "_weight_scale", "scales"),
            "tensor_scale": ("weight_scale_2", "weight_global_scale", "_weight_per_tensor_scale"),
        }
        return next((key for suffix in suffixes[part] if (key := f"{layer}.{suffix}") in self.tensors), None)

    def change(self, layer, part, function):
        key = self.key(layer, part)
        self.tensors[key] = np.ascontiguousarray(function(self.tensors[key])).reshape(self.tensors[key].shape)

    def bytes(self, layer, part):
        return self.tensors[self.key(layer, part)].reshape(-1).view(np.uint8)


def write_safetensors(path, tensors, metadata=None):
    header, offset = {"__metadata__": metadata} if metadata else {}, 0
    for name, array in tensors.items():
        offsets = [offset, offset + array.nbytes]
        header[name] = {"dtype": _NAMES[array.dtype], "shape": array.shape, "data_offsets": offsets}
        offset += array.nbytes
    write_raw(path, header, b"".join(array.tobytes() for array in tensors.values()))


def write_raw(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def report_on(model, folder, original=ORIGINAL, activations=None, **options):
    if isinstance(original, Model):
        original = original.write(folder / "original")
    if activations is not None:
        write_safetensors(folder / "inputs.safetensors", activations)
        options["activations"] = folder / "inputs.safetensors"
    return floatproof.audit(model.write(folder / "checkpoint"), original, **options)


def by_name(report):
    return {tensor.name: tensor for tensor in report.tensors}


def audited(*arguments, **options):
    return by_name(report_on(*arguments, **options))


def open_verdicts(results):
    """The cause or the verdict of each tensor that does not pass, by its layer."""
    return {
        name.removesuffix(".weight"): result.cause or result.verdict
        for name, result in results.items()
        if not result
    }


def causes(results):
    """Of those that fail, by their layers."""
    return {
        name.removesuffix(".weight"): result.cause
        for name, result in results.items()
        if result.verdict == "fail"
    }


def swizzled(scales):
    """cuBLAS's tiles of 128 by 4."""
    padded = np.pad(scales.view(np.uint8), [(0, -scales.shape[0] % 128), (0, -scales.shape[1] % 4)])
    tiles = padded.reshape(len(padded) // 128, 4, 32, padded.shape[1] // 4, 4)
    return np.ascontiguousarray(tiles.transpose(0, 3, 2, 1, 4)).reshape(padded.shape).view(scales.dtype)


def unswizzled(stored, rows, columns):
    places = swizzled_places(rows + -rows % 128, columns + -columns % 4)
    return stored.reshape(-1)[np.argsort(places)].reshape(-1, columns + -columns % 4)[:rows, :columns]


def swizzled_places(rows, columns):
    tiles = np.arange(rows * columns).reshape(rows // 128, 4, 32, columns // 4, 4)
    return tiles.transpose(0, 3, 2, 1, 4).reshape(-1)
