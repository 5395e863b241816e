from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np
import pytest

from floatproof import get_format, pack, quantize, unpack
from floatproof.catalog.catalog import builtin_catalog
from floatproof.exact import blocks
from floatproof.exact.number import to_number
from floatproof.operations.quantize.cases import amax_inputs, block_inputs, blocks_around

DTYPES = {"float64": np.float64, "float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@pytest.mark.usefixtures("each_path")
def test_published_blocks():
    assert {int(quantize([amax] + [0] * 31, "mxfp4").scales[0]) for amax in (2, -3, 3.999)} == {126}
    assert quantize([5.5], "mxfp4").scales.tolist() == [127]
    tiny = quantize([2.0**-120, 2.0**-121], "mxfp8_e4m3")
    assert (tiny.scales.tolist(), tiny.codes.tolist()) == ([0], [0x70, 0x68])
    assert quantize([np.nextafter(np.float32(1024), 0)], "mxfp4").scales.tolist() == [134]
    assert quantize([np.nextafter(np.float32(6144), np.inf)], "mxfp4", "rceil").scales.tolist() == [138]
    # 464 is a tie that stays at 448, and anything more rounds to a significand of 1.875.
    assert [quantize([x], "mxfp8_e4m3", "even_v1_1").scales[0] for x in (464, 465)] == [127, 128]
    assert quantize([465], "mxfp8_e4m3", "even").scales.tolist() == [127]


@pytest.mark.usefixtures("each_path")
def test_special_blocks():
    quantized = quantize([[0.0, -0.0], [1, np.nan], [1, -np.inf], [1e300, 1]], "mxfp4")
    assert quantized.scales.ravel().tolist() == [0, 255, 255, 254]
    expected = [[0, -0.0], [np.nan] * 2, [np.nan] * 2, [6 * 2.0**127, 0]]
    np.testing.assert_array_equal(quantized.dequantize(), expected)


@pytest.mark.parametrize(("block", "source"), list(product(builtin_catalog().blocks, DTYPES)))
def test_quantize_equals_the_engine(block, source, both_paths):
    block, format = get_format(block), get_format(source)
    rows = [row for group in block_inputs(format, block).values() for row in group[:: len(group) // 6 + 1]]
    rows += blocks_around(amax_inputs(format, block)[::97], format, block.size)
    values = np.array(rows, f"u{format.bits // 8}").view(DTYPES[source])
    with np.errstate(invalid="ignore"):
        numbers = [[to_number(x) for x in row] for row in values.astype(np.float64).tolist()]
    for recipe, tensor in product(block.golden_recipes, [None] if block.is_mx else [None, 0.37, 1e-40, 1e36]):
        engine = blocks.Quantizer(block, recipe, format)
        expected = [engine.block(row, engine.tensor_for(tensor)) for row in numbers]
        for path in both_paths():
            got = quantize(values, block, recipe.name, tensor_scale=tensor)
            pairs = list(zip(got.scales.ravel().tolist(), got.codes.tolist(), strict=True))
            assert pairs == expected, (recipe.name, tensor, path)
    exact = [
        blocks.dequantize_block(quantized, block, to_number(got.tensor_scale or 1)) for quantized in expected
    ]
    assert [[to_number(x).value for x in row] for row in got.dequantize().tolist()] == [
        [x.value for x in row] for row in exact
    ]


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.usefixtures("each_path")
def test_any_axis_and_ragged_rows(axis):
    values = gaussian(33, 70, 5)
    before = values.copy()
    quantized = quantize(values, "mxfp6_e2m3", axis=axis)
    rows, codes, scales = (np.moveaxis(a, axis, -1) for a in (values, quantized.codes, quantized.scales))
    for index in [(0, 0), (3, 4), (-1, -1)]:
        for number, start in enumerate(range(0, rows.shape[-1], 32)):
            part = [to_number(x) for x in rows[index][start : start + 32].tolist()]
            expected = blocks.Quantizer(quantized.format, quantized.format.recipe("floor")).block(part)
            assert (scales[index][number], codes[index][start : start + 32].tolist()) == expected
    assert np.abs(quantized.dequantize() - values).max() <= 0.25
    np.testing.assert_array_equal(values, before)


@pytest.mark.usefixtures("each_path")
def test_empty_arrays_and_bad_arguments():
    for shape, scales in [((0,), (0,)), ((3, 0), (3, 0)), ((0, 40), (0, 2))]:
        empty = quantize(np.zeros(shape), "mxfp4")
        assert (empty.scales.shape, empty.codes.shape, empty.dequantize().shape) == (scales, shape, shape)
    for call, message in [
        (lambda: quantize(1.0, "mxfp4"), "no axis"),
        (lambda: quantize([1.0], "mxfp4", axis=1), "no axis"),
        (lambda: quantize([1.0], "mxfp4", "round"), "unknown mxfp4 scale rule"),
        (lambda: quantize([1.0], "fp4"), "not a block format"),
        (lambda: quantize([1.0], "mxfp4", tensor_scale=2), "no tensor scale"),
        (lambda: quantize([1.0], "nvfp4", tensor_scale=0), "positive, finite"),
        (lambda: pack([1], "e4m3fn"), "does not fit"),
        (lambda: pack([16], "fp4"), "out of range"),
        (lambda: unpack([1, 2], "fp4", count=1), "do not make 2 bytes"),
        (lambda: unpack([1, 2], "mxfp4", "split_halves"), "do not make 2 bytes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_exact_nvfp4_follows_its_definition():
    values = gaussian(8, 16) * 40
    quantized = quantize(values, "nvfp4", tensor_scale=True)
    tensor = np.float32(float(np.abs(values).max()) / 2688)
    scales = (np.abs(values).max(axis=1, keepdims=True).astype(float) / (6 * float(tensor))).astype(
        ml_dtypes.float8_e4m3fn
    )
    elements = (values / (scales.astype(float) * float(tensor))).astype(ml_dtypes.float4_e2m1fn)
    assert quantized.tensor_scale == tensor
    np.testing.assert_array_equal(quantized.scales, scales.view(np.uint8))
    np.testing.assert_array_equal(quantized.codes, elements.view(np.uint8))
    assert Fraction(quantized.dequantize()[0, 0]) == Fraction(float(elements[0, 0])) * Fraction(
        float(scales[0, 0])
    ) * Fraction(float(tensor))


def test_recipes_follow_their_sources():
    """TransformerEngine's and ModelOpt's operations in float32, written out from their source."""
    x, f32 = gaussian(4096, 16).astype(ml_dtypes.bfloat16).astype(np.float32), np.float32
    amax, whole = np.abs(x).max(axis=1, keepdims=True), np.abs(x).max()
    encoding, decoding = f32(2688) / whole, whole / f32(2688)
    recipes = {
        "transformer_engine": (amax * (encoding * f32(1 / 6)), lambda b: x * (1 / (b * (1 / encoding)))),
        "modelopt": (amax / (6 * decoding), lambda b: x / (b * decoding)),
    }
    for name, (scale, element) in recipes.items():
        scales = np.minimum(scale, 448).astype(ml_dtypes.float8_e4m3fn)
        quantized = quantize(x, "nvfp4", name, tensor_scale=True)
        np.testing.assert_array_equal(quantized.scales, scales.view(np.uint8))
        np.testing.assert_array_equal(
            quantized.codes, element(scales.astype(f32)).astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
        )
    zeros = [quantize([-0.0] * 16, "nvfp4", name) for name in ("torchao", "transformer_engine", "modelopt")]
    assert [(quantized.scales[0], quantized.codes[0]) for quantized in zeros] == [
        (0x08, 8),
        (0, 8),
        (0x38, 0),
    ]


@pytest.mark.parametrize("with_tensor_scale", [False, True])
@pytest.mark.slow
def test_the_torchao_recipe_equals_torchao(with_tensor_scale):
    torch = pytest.importorskip("torch")
    nvfp4 = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")
    scales = np.arange(8, 127, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(np.float32)[:, None]
    midpoints = np.array([6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5], np.float32)
    ties = scales * np.concatenate([midpoints, -midpoints])
    for x in (
        gaussian(4096, 64) * 30,
        gaussian(4096, 64).astype(ml_dtypes.bfloat16).astype(np.float32),
        ties,
        ties * np.float32(0.3),
    ):
        tensor = nvfp4.per_tensor_amax_to_scale(torch.tensor(np.abs(x).max())) if with_tensor_scale else None
        their_scales, their_bytes = nvfp4.nvfp4_quantize(torch.from_numpy(x), 16, tensor)
        ours = quantize(x, "nvfp4", "torchao", tensor_scale=with_tensor_scale)
        np.testing.assert_array_equal(ours.scales, their_scales.view(torch.uint8).numpy())
        np.testing.assert_array_equal(pack(ours.codes, "nvfp4"), their_bytes.numpy())


def test_published_packing():
    assert pack([7, 1], "fp4").tolist() == [0x17]
    assert pack([7, 1], "fp4", "high_first").tolist() == [0x71]
    assert pack([1, 2, 3, 4], "e2m3").tobytes() == (1 + (2 << 6) + (3 << 12) + (4 << 18)).to_bytes(
        3, "little"
    )
    assert pack(range(16), "nvfp4", "split_halves").tolist() == [0x80 + 0x11 * j for j in range(8)]


@pytest.mark.parametrize(
    ("name", "layout"),
    [("fp4", "low_first"), ("fp4", "high_first"), ("mxfp4", "split_halves"), ("e3m2", "low_first")],
)
def test_unpack_undoes_pack(name, layout):
    for count in (0, 1, 2, 3, 5, 32, 33):
        codes = np.random.default_rng(count).integers(0, 16, (2, 3, count), np.uint8)
        np.testing.assert_array_equal(
            unpack(pack(codes, name, layout), name, layout, count), codes, strict=True
        )


@pytest.mark.parametrize("name", ["float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn"])
@pytest.mark.slow
def test_packing_equals_onnx(name):
    helper = pytest.importorskip("onnx.numpy_helper")
    for count in range(1, 10):
        codes = np.random.default_rng(count).integers(0, 2 ** get_format(name).bits, count, np.uint8)
        theirs = helper.from_array(codes.view(getattr(ml_dtypes, name))).raw_data
        assert pack(codes, name).tobytes() == theirs
        assert unpack(theirs, name, count=count).tolist() == codes.tolist()


def test_packing_equals_gguf():
    gguf = pytest.importorskip("gguf")
    quantized = quantize(gguf_input := gaussian(6, 32), "mxfp4")
    ours = np.column_stack([quantized.scales, pack(quantized.codes, "mxfp4", "split_halves")])
    np.testing.assert_array_equal(
        gguf.dequantize(ours, gguf.GGMLQuantizationType.MXFP4), quantized.dequantize()
    )
    theirs = gguf.quantize(gguf_input, gguf.GGMLQuantizationType.MXFP4)
    # gguf never writes -0.
    np.testing.assert_array_equal(
        unpack(theirs[:, 1:], "mxfp4", "split_halves"), np.where(quantized.codes == 8, 0, quantized.codes)
    )
