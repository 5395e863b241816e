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


def inputs(columns, correlation=0.9, rows=512, seed=0):
    """Each channel is like its neighbours."""
    covariance = correlation ** abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    return np.random.default_rng(seed).normal(size=(rows, columns)) @ np.linalg.cholesky(covariance).T


def with_dead_inputs(columns, **options):
    return inputs(columns, **options) * (np.arange(columns) % 7 > 0)


def gptq(w, nearest, x):
    """Each column's error goes to the later ones. `nearest` rounds a column, given its number."""
    hessian, left, is_dead = x.T @ x, w.astype("f8"), ~x.any(axis=0)
    left[:, is_dead] = 0
    hessian += np.diag(is_dead + 0.01 * hessian.diagonal().mean())
    spread = np.linalg.cholesky(np.linalg.inv(hessian)).T
    for column in range(w.shape[1]):
        error = (left[:, column] - nearest(left[:, column], column)) / spread[column, column]
        left[:, column + 1 :] -= np.outer(error, spread[column, column + 1 :])
    return left


def gptq_by_row(w, inputs=inputs):
    scales = row_scales(w)
    moved = gptq(w, lambda x, _: to_e4m3(x / scales[:, 0]).astype("f4") * scales[:, 0], inputs(w.shape[1]))
    return to_e4m3(moved / scales), scales


def gptq_mxfp4(w, inputs=inputs):
    elements = _gptq_e2m1(w, np.repeat(2.0 ** mx_scales(w), 32, 1), inputs)
    return elements, mxfp4(w)[1]


def gptq_nvfp4(w, inputs=inputs):
    _, scales, g = nvfp4(w)
    return _gptq_e2m1(w, np.repeat(scales.astype("f4") * g, 16, 1), inputs), scales, g


def _gptq_e2m1(w, scales, inputs):
    def nearest(x, column):
        return (x / scales[:, column]).astype(E2M1).astype("f4") * scales[:, column]

    return nibbles((gptq(w, nearest, inputs(w.shape[1])) / scales).astype(E2M1))


def decoder(layers=1, seed=0):
    """As Qwen 2, with four heads of q, two of k and v, and a bias on v. It has a router too."""
    shapes = {"self_attn.q_proj": (64, 64), "self_attn.k_proj": (32, 64), "self_attn.v_proj": (32, 64)}
    shapes |= {"self_attn.o_proj": (64, 64), "mlp.gate": (16, 64), "mlp.down_proj": (64, 96)}
    shapes |= {"mlp.gate_proj": (96, 64), "mlp.up_proj": (96, 64)}
    shapes |= {"input_layernorm": (64,), "post_attention_layernorm": (64,)}
    shapes = {f"{name}.weight": shape for name, shape in shapes.items()} | {"self_attn.v_proj.bias": (32,)}
    shapes = {f"model.layers.{at}.{name}": shape for at in range(layers) for name, shape in shapes.items()}
    shapes |= {"model.norm.weight": (64,), "model.embed_tokens.weight": (50, 64)}
    tensors = {name: weights(*shape, seed=100 * seed + at) for at, (name, shape) in enumerate(shapes.items())}
    tensors |= {name: BF16(1) + BF16(8) * array for name, array in tensors.items() if "norm" in name}
    return Model(tensors, {"model_type": "qwen2", "num_key_value_heads": 2})


def small_model(seed=0):
    shapes = {"mlp.up_proj": (192, 128), "mlp.down_proj": (128, 192), "self_attn.o_proj": (128, 128)}
    tensors = {f"{LAYER}.{name}.weight": weights(*shape, seed=seed) for name, shape in shapes.items()}
    vectors = [f"{LAYER}.post_attention_layernorm.weight", "model.norm.weight"]
    tensors |= {name: 1 + weights(128, seed=seed + index) for index, name in enumerate(vectors)}
    return Model(tensors | {"model.embed_tokens.weight": weights(64, 128, seed=seed)})


def quantized(model, quantize):
    """`quantize` gives the codes and the scales of each projection."""
    tensors = dict(model.tensors)
    for name in (name for name in model.tensors if "_proj" in name and not name.endswith("bias")):
        parts = quantize(model.tensors[name])
        tensors |= dict(zip((name, f"{name}_scale", f"{name}_scale_2"), parts, strict=False))
    return Model(tensors, model.config)


def by_row(w):
    return to_e4m3(w.astype("f4") / row_scales(w)), row_scales(w)


def by_tensor(w):
    scale = abs(w.astype("f4")).max() / np.float32(448)
    return to_e4m3(w.astype("f4") / scale), np.array(scale)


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
