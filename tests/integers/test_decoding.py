"""Our decoding against the libraries' on random bytes, and the golden vectors against mutants."""

import ast
import copy
import json

import gguf
import numpy as np
import pytest

import floatproof
from floatproof.arrays import nearest
from floatproof.arrays.integer_blocks import QuantizedIntegers
from floatproof.arrays.integer_recipes import Extremes
from floatproof.catalog.catalog import builtin_catalog
from floatproof.exact.integers import block_values, field_codes
from floatproof.vectors.export import export
from tests.integers import zoo
from tests.support import task_of

RAW = [name for name, format in builtin_catalog().integers.items() if format.pieces]


def kind_of(name):
    return gguf.GGMLQuantizationType[name.upper()]


def by_gguf(blocks, name):
    with np.errstate(all="ignore"):
        return gguf.dequantize(blocks, kind_of(name))


def golden(name):
    """The blocks of an exported file, and the float32 value of each lane."""
    cases = [
        case
        for group in json.loads(export(task_of(name, "float32"), "json")[0])["groups"]
        for case in group["cases"]
    ]
    codes = [[int(token.split("|")[0], 16) for token in tokens] for _, tokens in cases]
    return np.array([list(bytes.fromhex(block)) for block, _ in cases], "u1"), np.array(codes, "u4").view(
        "f4"
    )


@pytest.mark.parametrize("name", RAW)
def test_random_bytes_decode_as_in_gguf(name):
    format, (size, length) = floatproof.get_format(name), gguf.GGML_QUANT_SIZES[kind_of(name)]
    assert (format.multiple, format.block_bytes, format.bits_per_value) == (size, length, 8 * length / size)
    blocks = np.random.default_rng(0).integers(0, 256, (4096, length), "u1")
    ours, theirs = floatproof.dequantize(blocks, name), by_gguf(blocks, name)
    np.testing.assert_array_equal(ours.astype("f4"), theirs)
    for index in np.flatnonzero(np.isfinite(theirs).all(axis=1))[:8]:
        assert block_values(field_codes(bytes(blocks[index]), format), format) == ours[index].tolist()


@pytest.mark.parametrize("name", RAW)
def test_the_golden_values_are_ggufs_and_every_bit_counts(name):
    blocks, values = golden(name)
    np.testing.assert_array_equal(by_gguf(blocks, name), values)
    for byte, bit in np.ndindex(blocks.shape[1], 8):
        for stuck in (np.bitwise_or(blocks[:, byte], 1 << bit), blocks[:, byte] & (255 - (1 << bit))):
            changed = blocks.copy()
            changed[:, byte] = stuck
            assert (by_gguf(changed, name) != values).any(), (byte, bit)


_OPERATORS = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add],
    ast.FloorDiv: [ast.Mod],
    ast.Mod: [ast.FloorDiv],
    ast.LShift: [ast.RShift],
    ast.RShift: [ast.LShift],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
}
_NAMES = {"d": "dmin", "dmin": "d", "sc": "m", "m": "sc", "low": "high", "high": "low", "half": "part"}


def mutants(source):
    """The source with one number, operator, name or type changed."""
    tree = ast.parse(source)
    for index, node in enumerate(ast.walk(tree)):
        match node:
            case ast.Constant(int(value)):
                changes = [("value", other) for other in {value + 1, value - 1, value // 2} - {value}]
            case ast.Constant(str(value)):
                changes = [("value", {"f2": "u2", "f4": "f2", "i1": "u1"}[value])]
            case ast.BinOp():
                changes = [("op", other()) for other in _OPERATORS[type(node.op)]]
            case ast.Name(id, ast.Load()) if id in _NAMES:
                changes = [("id", _NAMES[id])]
            case _:
                changes = []
        for key, value in changes:
            setattr(list(ast.walk(mutant := copy.deepcopy(tree)))[index], key, value)
            yield ast.unparse(mutant)


def results_of(source, blocks):
    try:
        with np.errstate(all="ignore"):
            return zoo.compiled(source)(blocks)
    except (ArithmeticError, IndexError, NameError, TypeError, ValueError):
        return None


@pytest.mark.parametrize(("name", "source"), [("q4_k", zoo.Q4_K), ("q6_k", zoo.Q6_K)], ids=["q4_k", "q6_k"])
def test_the_golden_blocks_catch_every_mutant(name, source):
    blocks, values = golden(name)
    further = np.random.default_rng(0).integers(0, 256, (5000, blocks.shape[1]), "u1")
    assert np.array_equal(results_of(source, blocks), values)
    results = {mutant: results_of(mutant, blocks) for mutant in mutants(source)}
    running = {mutant: y for mutant, y in results.items() if np.shape(y) == values.shape}
    survivors = [mutant for mutant, y in running.items() if np.array_equal(y, values)]
    assert len(running) - len(survivors) > 60
    for mutant in survivors:
        np.testing.assert_array_equal(results_of(mutant, further), by_gguf(further, name), mutant)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["nf4", "bnb_fp4", "nf4_double", "bnb_fp4_double"])
def test_random_bytes_decode_as_in_bitsandbytes(name):
    torch, bnb = pytest.importorskip("torch"), pytest.importorskip("bitsandbytes.functional")
    random, is_double = np.random.default_rng(0), name.endswith("double")
    x = torch.from_numpy(random.normal(size=(300, 128)).astype("f4"))
    packed, state = bnb.quantize_4bit(
        x, blocksize=64, compress_statistics=is_double, quant_type="nf4" if "nf4" in name else "fp4"
    )
    packed.random_(0, 256)
    codes = np.stack([packed.numpy() >> 4, packed.numpy() & 15], -1).reshape(x.shape)
    fields = {"scales": (state.absmax.random_(0, 256) if is_double else state.absmax).numpy().reshape(300, 2)}
    if is_double:
        fields |= {
            "nested_scales": state.state2.absmax.numpy()[None],
            "nested_offset": state.offset.numpy().reshape(1, 1),
        }
    ours = QuantizedIntegers(floatproof.get_format(name), codes, fields).dequantize()
    theirs = bnb.dequantize_4bit(packed, state).numpy()
    # A doubly quantized scale is a sum in float32, of terms up to 4.
    np.testing.assert_allclose(ours.astype("f4"), theirs, rtol=0, atol=is_double * 4 * 2.0**-22)


@pytest.mark.slow
@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
def test_random_bytes_decode_as_in_mlx(bits):
    mx = pytest.importorskip("mlx.core")
    random, format = np.random.default_rng(0), floatproof.get_format(f"uint{bits}_1x64_offset")
    packed = random.integers(0, 256, (50, 16 * bits), "u1")
    # With 8 bits in each field, float32 holds every value.
    scales, offsets = (random.integers(-128, 128, (2, 50, 2)) / 64).astype("f4")
    codes = floatproof.unpack(packed, format, "low_first") if bits < 8 else packed
    theirs = mx.dequantize(mx.array(packed.view("u4")), mx.array(scales), mx.array(offsets), 64, bits)
    np.testing.assert_array_equal(
        QuantizedIntegers(format, codes, {"scales": scales, "offsets": offsets}).dequantize(), theirs
    )


@pytest.mark.kernels
@pytest.mark.parametrize("name", ["q3_k", "q4_k", "q8_0", "int8_row_zp"])
def test_the_kernels_measure_as_numpy_does(name, monkeypatch):
    random, format = np.random.default_rng(0), floatproof.get_format(name)
    x = (random.standard_t(3, (40, 512)) * (random.random((40, 1)) > 0.1)).astype("f4")
    rows = floatproof.quantize(x + random.normal(0, 0.02, x.shape), name).rows
    slack, blocks = (
        nearest.slack_of(rows, floatproof.get_format("float32")),
        random.integers(0, 256, (9, 7920), "u1"),
    )
    blocks = blocks[:, : format.block_bytes * 20]
    decoded = format.pieces and floatproof.dequantize(blocks, name)
    monkeypatch.setenv("FLOATPROOF_KERNELS", "always")
    due, got = nearest.block_errors(rows, x, slack, Extremes.of(x, format)), nearest.by_kernel(rows, x, slack)
    assert due.wrong.any()
    np.testing.assert_allclose(got, due, rtol=1e-6, atol=1e-12)
    np.testing.assert_array_equal(format.pieces and floatproof.dequantize(blocks, name), decoded)
    halves = np.arange(1 << 16, dtype="u2")
    np.testing.assert_array_equal(
        nearest.as_float32(halves, floatproof.get_format("float16")), halves.view("f2")
    )
