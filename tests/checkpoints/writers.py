"""Quantizers in NumPy and ml_dtypes, as independent writers of checkpoints."""

import gguf
import ml_dtypes
import numpy as np

from tests.checkpoints.files import BF16, E4M3, Model

E2M1 = ml_dtypes.float4_e2m1fn
LAYER = "model.layers.0"


def weights(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(0, 0.02, shape).astype(BF16)


def tiles(w, side=128):
    """DeepSeek's: codes, and a float32 scale for each tile, short ones included."""
    rows, columns = w.shape
    padded = np.pad(w.astype("f4"), [(0, -rows % side), (0, -columns % side)])
    blocks = padded.reshape(len(padded) // side, side, -1, side)
    scales = np.maximum(abs(blocks).max(axis=(1, 3), keepdims=True), np.float32(1e-4)) / np.float32(448)
    codes = (blocks * (1 / scales)).astype(E4M3).reshape(padded.shape)[:rows, :columns]
    return np.ascontiguousarray(codes), scales[:, 0, :, 0]


def row_scales(w):
    return abs(w.astype("f4")).max(axis=-1, keepdims=True) / np.float32(448)


def to_e4m3(quotients):
    return np.clip(quotients, -448, 448).astype(E4M3)


def nibbles(elements):
    codes = elements.view("u1")
    return codes[..., 0::2] | (codes[..., 1::2] << 4)


def mx_scales(w):
    """The floor rule of the specification, for E2M1."""
    blocks = w.astype("f4").reshape(*w.shape[:-1], -1, 32)
    return np.floor(np.log2(abs(blocks).max(axis=-1))).astype(int) - 2


def mxfp4(w):
    exponents = mx_scales(w)
    elements = np.clip(w.astype("f4") / np.repeat(2.0**exponents, 32, -1), -6, 6).astype(E2M1)
    return nibbles(elements), (exponents + 127).astype("u1")


def nvfp4(w, amax=None):
    """ModelOpt's: packed codes, scales and the tensor scale."""
    x = w.astype("f4")
    g = np.float32(amax or abs(x).max()) / np.float32(2688)
    scales = to_e4m3(abs(x.reshape(*w.shape[:-1], -1, 16)).max(axis=-1) / (6 * g))
    elements = np.clip(x / np.repeat(scales.astype("f4") * g, 16, -1), -6, 6).astype(E2M1)
    return nibbles(elements), scales, np.array(g)


def gptq(w, nearest, correlation):
    """Each column's error goes to the later ones. `nearest` rounds a column, given its number."""
    columns = w.shape[1]
    hessian = correlation ** abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    spread, left = np.linalg.cholesky(np.linalg.inv(hessian)).T, w.astype("f8")
    for column in range(columns):
        error = (left[:, column] - nearest(left[:, column], column)) / spread[column, column]
        left[:, column + 1 :] -= np.outer(error, spread[column, column + 1 :])
    return left


def small_model(seed=0):
    shapes = {"mlp.up_proj": (192, 128), "mlp.down_proj": (128, 192), "self_attn.o_proj": (128, 128)}
    tensors = {f"{LAYER}.{name}.weight": weights(*shape, seed=seed) for name, shape in shapes.items()}
    vectors = [f"{LAYER}.post_attention_layernorm.weight", "model.norm.weight"]
    tensors |= {name: 1 + weights(128, seed=seed + index) for index, name in enumerate(vectors)}
    return Model(tensors | {"model.embed_tokens.weight": weights(64, 128, seed=seed)})


def quantized(model, quantize):
    """`quantize` gives the codes and the scales of each projection."""
    tensors = dict(model.tensors)
    for name in (name for name in model.tensors if "_proj" in name):
        parts = quantize(model.tensors[name])
        tensors |= dict(zip((name, f"{name}_scale", f"{name}_scale_2"), parts, strict=False))
    return Model(tensors)


def by_row(w):
    return to_e4m3(w.astype("f4") / row_scales(w)), row_scales(w)


def write_gguf(path, tensors, architecture="llama", heads=4, kv_heads=2):
    """A tensor is an array, or an array and the name of the type to give it."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_token_list([f"word{number}" for number in range(50)])
    writer.add_token_scores([0.5] * 50)
    for name, tensor in tensors.items():
        array, kind = tensor if isinstance(tensor, tuple) else (tensor, "F32")
        kind = gguf.GGMLQuantizationType[kind]
        # The package tries every element under a scale that has wrapped round.
        with np.errstate(over="ignore"):
            data = array if array.dtype == np.uint8 else gguf.quants.quantize(array.astype("f4"), kind)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def interleaved(w, heads):
    return w.reshape(heads, 2, -1, w.shape[1]).swapaxes(1, 2).reshape(w.shape)
