"""`matmul` against the published model in NumPy, and against fractions."""

from fractions import Fraction

import numpy as np
import pytest

from floatproof import matmul, quantize
from tests.dot.units import TYPES, Unit, nearest, values


def operands(source, rows=5, length=70, columns=3):
    random = np.random.default_rng(0)
    return [
        random.standard_normal(shape).astype(TYPES[source]) for shape in ((rows, length), (length, columns))
    ]


def by_rows(unit, a, b, c):
    rows, columns = np.indices(c.shape).reshape(2, -1)
    return unit(a[rows], b.T[columns], c.ravel()).reshape(c.shape)


def exactly(a, b, dtype):
    fractions = np.vectorize(Fraction, otypes=[object])
    return [[nearest(exact, dtype) for exact in row] for row in fractions(a) @ fractions(b)]


@pytest.mark.parametrize(
    "name, unit",
    [
        ("volta", Unit("float16", 4, 23)),
        ("ampere", Unit("float16", 8, 24, "nearest_even", "float16")),
        ("blackwell", Unit("bfloat16", 16, 25)),
        ("hopper", Unit("e4m3fn", 32, 13, mantissa_bits=13)),
    ],
)
@pytest.mark.usefixtures("each_path")
def test_a_whole_product_across_tiles(name, unit):
    a, b = operands(unit.source, 70, 70, 260)
    c = np.random.default_rng(1).standard_normal((70, 260)).astype(TYPES[unit.to])
    codes = matmul(a.view(f"u{a.itemsize}"), b, unit.source, unit=name, c=c, to=unit.to)
    assert codes.dtype.kind == "u" and (codes.view(c.dtype) == by_rows(unit, a, b, c)).all()


@pytest.mark.usefixtures("each_path")
def test_a_result_without_a_path_is_rounded_from_float32():
    a, b = operands("bfloat16")
    expected = by_rows(Unit("bfloat16", 16, 25), a, b, np.zeros((5, 3), "f")).astype(a.dtype)
    assert (matmul(a, b, "bfloat16", unit="hopper", to="bfloat16").view(a.dtype) == expected).all()


@pytest.mark.usefixtures("each_path")
def test_promotion_starts_from_zero_and_adds_in_float32():
    (a, b), unit = operands("e4m3fn", length=300), Unit("e4m3fn", 32, 13, mantissa_bits=13)
    c, zeros = np.full((5, 3), np.float32(0.1)), np.zeros((5, 3), "f")
    parts = [
        by_rows(unit, a[:, start : start + 128], b[start : start + 128], zeros) for start in (0, 128, 256)
    ]
    assert (matmul(a, b, "e4m3fn", unit="hopper", c=c[0], promotion=128).view("f") == sum(parts, c)).all()


@pytest.mark.usefixtures("each_path")
def test_float_scales_are_applied_to_each_promoted_sum():
    x, w = operands("float32", 3, 256, 130)
    a, b = quantize(x, "e4m3fn_1x128"), quantize(w, "e4m3fn_128x128", axis=0)
    unit, total = Unit("e4m3fn", 32, 13, mantissa_bits=13), np.zeros((3, 130), "f")
    for block, lanes in enumerate(np.arange(256).reshape(2, 128)):
        sums = by_rows(unit, a.codes[:, lanes], b.codes[lanes], np.zeros_like(total))
        scales = a.scales[:, block, None] * b.scales[block].repeat(128)[:130]
        fused = np.vectorize(lambda *three: nearest(Fraction(three[0] * three[1]) + Fraction(three[2]), "f"))
        total = fused(*(array.astype(float) for array in (sums, scales, total))).astype("f")
    assert (matmul(a, b, unit="hopper").view("f") == total).all()
    formats = ["e4m3fn_1x128", "e4m3fn_128x128"]
    as_arrays = matmul(a.codes, b.codes, formats, unit="hopper", a_scales=a.scales, b_scales=b.scales)
    assert (as_arrays.view("f") == total).all()


@pytest.mark.parametrize("to", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("format", ["mxfp4", "nvfp4", "e4m3fn_row", "e5m2_tensor", "float16_1x32"])
def test_exact_rounds_scaled_operands_once(format, to):
    x, w = operands("float32")
    options = {"tensor_scale": True} if format == "nvfp4" else {}
    a, b = quantize(x * 2.0 ** np.arange(-35, 35), format, **options), quantize(w, format, axis=0, **options)
    dtype = TYPES.get(to, np.float64)
    got = matmul(a, b, to=to).view(dtype).astype(float).tolist()
    assert got == exactly(a.dequantize(), b.dequantize(), dtype)


def test_block_scales_go_into_the_unit():
    x, w = operands("float32", length=32)
    a, b = quantize(x * 2.0**40, "mxfp8_e4m3"), quantize(w, "mxfp8_e4m3", axis=0)
    unscaled = by_rows(Unit("e4m3fn", 32, 25), a.codes, b.codes, np.zeros((5, 3), "f"))
    codes = matmul(a.codes, b.codes, "mxfp8_e4m3", unit="blackwell", a_scales=a.scales, b_scales=b.scales)
    assert (codes.view("f") == unscaled * values(a.scales, "e8m0") * values(b.scales, "e8m0")).all()


def test_mixed_formats_specials_and_empty_shapes():
    a, b = [[0x38, 0x7F], [0x38, 0x38], [0x80, 0x80]], [[0x7C, 0x3C], [0x3C, 0x3C]]
    nan, minus_zero = 0x7FFFFFFF, 0x80000000
    assert matmul(a, b, ("e4m3fn", "e5m2"), unit="ada").tolist() == [
        [nan, nan],
        [0x7F800000, 0x40000000],
        [nan, 0],
    ]
    assert matmul(a, b, "e4m3fn,e5m2", c=minus_zero)[2, 1] == minus_zero
    for rows, length, columns in [(0, 3, 2), (2, 0, 2), (2, 3, 0)]:
        a, b = operands("float16", rows, length, columns)
        assert (
            matmul(a, b, "float16", unit="hopper", c=0x3F800000).tolist() == [[0x3F800000] * columns] * rows
        )


def test_a_users_unit_by_each_of_its_paths(tmp_path):
    catalog = tmp_path / "mine.yaml"
    catalog.write_text(
        "units: {mine: {paths: [{inputs: e4m3fn, group: 4}, {inputs: float16, result: float32}]}}"
    )
    a, b = np.float16([[1, 2**-11, 2**-14]]), np.float16([[1], [1], [2**-14]])
    # In float32 the last product is lost, and what is left is a tie.
    assert matmul(a, b, "float16", unit="mine", to="float16", catalog=catalog).item() == 0x3C00
    assert matmul(a, b, "float16", to="float16").item() == 0x3C01


A, B = operands("float16", 2, 64, 2)


@pytest.mark.parametrize(
    "arguments, options, message",
    [
        ((A, A, "float16"), {}, "b must have 64 rows"),
        ((A[0], B, "float16"), {}, "two axes"),
        ((A.astype("f"), B, "float16"), {}, "codes must be integers"),
        ((A, B), {}, "which format"),
        ((A, B, "float16"), {"unit": "cdna2_legacy"}, "has no path"),
        ((A, B, "float16"), {"unit": "hopper", "to": "float64"}, "float64 for the unit exact"),
        ((A, B, "float16"), {"c": [1, 2, 3]}, "c has the shape"),
        ((A, B, "float16"), {"promotion": 0}, "1 or more"),
        ((A, B, "float16"), {"a_scales": 1.0}, "has no scales"),
        ((A, B, "float16_row"), {}, "give a_scales"),
        ((A, B, "float16_1x32"), {"a_scales": np.ones((2, 3))}, r"shape \(2, 2\)"),
        ((quantize(A, "mxfp4"), quantize(B, "mxfp4")), {}, "axis=0"),
        ((np.ma.masked_less(A, 0), B, "float16"), {}, "cannot be masked"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        matmul(*arguments, **options)
