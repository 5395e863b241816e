"""`check`, `verify` and `export` on right and faulty quantizers, dequantizers and matmuls."""

import io
import json
from functools import partial

import gguf
import ml_dtypes
import numpy as np
import pytest

import floatproof
from floatproof.vectors.export import export
from tests.integers import zoo
from tests.integers.zoo import F32, asymmetric, spread, symmetric
from tests.kernels.conftest import few_shapes  # noqa: F401
from tests.support import checked, needs, quick_for, refusal, task_of

pytestmark = pytest.mark.usefixtures("few_shapes")
BF16 = ml_dtypes.bfloat16
INT4, INT4_ZP = partial(symmetric, size=128, top=7), partial(asymmetric, size=128, low=-8, high=7)


def result_of(target, source, to, **options):
    (result,) = floatproof.check(target, source, to, **options).results
    return result


def per_tensor(x):
    scales, codes = symmetric(x.reshape(1, -1))
    return scales.item(), codes.reshape(x.shape)


def around_8(x):
    scales, codes = INT4(x, scale=lambda amax: amax / F32(7.5))
    return scales, (codes + 8).view("u1"), np.full(scales.shape, 8, "u1")


def half_away(x):
    return np.trunc(x + np.copysign(F32(0.5), x))


RIGHT = {
    "rows": ("int8_row", symmetric),
    "the tensor": ("int8_tensor", per_tensor),
    "amax / 127.5": ("int8_row", partial(symmetric, scale=lambda amax: amax / F32(127.5))),
    "amax / 128": ("int8_row", partial(symmetric, scale=lambda amax: amax / F32(128))),
    "a least scale": ("int8_row", partial(symmetric, scale=lambda amax: np.maximum(amax, F32(1e-10)) / 127)),
    "ties away": ("int8_row", partial(symmetric, rounded=half_away)),
    "groups": ("int4_1x128", INT4),
    "zero points": ("int8_row_zp", asymmetric),
    "the middle zero point": ("uint4_1x128_zp", around_8),
    "groups with zero points": ("int4_1x128_zp", INT4_ZP),
}
FAULTY = {
    "truncation": ("int8_row", partial(symmetric, rounded=np.trunc), "truncation"),
    "floor": ("int4_1x128", partial(INT4, rounded=np.floor), "wrong_rounding"),
    "0.5 and a cast": ("int8_row", partial(symmetric, rounded=lambda x: np.trunc(x + 0.5)), "wrong_rounding"),
    "128 wraps": ("int8_row", partial(symmetric, scale=lambda amax: amax / 128, clamps=False), "code_wraps"),
    "amax / 63": ("int8_row", partial(symmetric, scale=lambda amax: amax / 63), "scale_wastes_range"),
    "amax / 120": ("int8_row", partial(symmetric, scale=lambda amax: amax / 120), "scale_wastes_range"),
    "amax / 255": ("int8_row", partial(symmetric, scale=lambda amax: amax / 255), "scale_clips"),
    "max for amax": ("int8_row", partial(symmetric, amax=lambda x: np.abs(x.max(-1))), "scale_clips"),
    "a lost last value": (
        "int4_1x128",
        partial(INT4, amax=lambda x: np.abs(x[..., :127]).max(-1)),
        "scale_clips",
    ),
    "the first 4096": (
        "int8_row",
        partial(symmetric, amax=lambda x: np.abs(x[..., :4096]).max(-1)),
        "scale_clips",
    ),
    "tiny rows lost": ("int8_row", lambda x: (symmetric(x)[0], symmetric(x * (abs(x) > 1e-5))[1]), None),
    "truncated zero points": ("int4_1x128_zp", partial(INT4_ZP, nearest=np.floor), "wrong_offset"),
    "0 / 0": ("int8_row", partial(symmetric, guards=False), "nan_from_finite"),
    "an inverted scale": ("int8_row", lambda x: (1 / symmetric(x)[0], symmetric(x)[1]), "inverted_scale"),
    "one scale for all rows": (
        "int8_row",
        lambda x: (np.full(len(x), per_tensor(x)[0], F32), per_tensor(x)[1]),
        "scale_wastes_range",
    ),
    "zero points less 1": (
        "int4_1x128_zp",
        partial(INT4_ZP, stored=lambda z: z - 1),
        "zero_point_off_by_one+wrong_offset",
    ),
    "a range without 0": ("int8_row_zp", partial(asymmetric, includes_zero=False), None),
    "zero points of 0": ("int8_row_zp", partial(asymmetric, stored=np.zeros_like), "wrong_offset"),
}


@pytest.mark.parametrize("name", quick_for(["rows", "groups with zero points"], RIGHT))
def test_a_right_quantizer_passes(name):
    to, function = RIGHT[name]
    result = result_of(function, "float32", to)
    assert result.verdict == "pass", result.examples
    assert name != "rows" or result.scale_rule == ["plain"]


@pytest.mark.parametrize("name", quick_for(["truncation"], FAULTY))
def test_a_faulty_quantizer_fails_with_its_cause(name):
    to, function, cause = FAULTY[name]
    result = result_of(function, "float32", to)
    assert (result.verdict, result.cause) == ("fail", cause)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rule", "verdict"),
    [
        ("rows", "plain", "pass"),
        ("ties away", "plain", "fail"),
        ("amax / 128", "amax / 127", "fail"),
        ("amax / 120", "amax / 120", "pass"),
    ],
)
def test_a_scale_rule_is_required(name, rule, verdict):
    assert result_of((RIGHT | FAULTY)[name][1], "float32", "int8_row", scale_rule=rule).verdict == verdict


@pytest.mark.slow
def test_packed_codes_in_the_other_order():
    def packed(x):
        scales, codes = INT4(x)
        nibbles = np.pad(codes.view("u1") & 15, ((0, 0), (0, x.shape[1] % 2)))
        return scales, nibbles[:, ::2] | nibbles[:, 1::2] << 4

    assert result_of(packed, "float32", "int4_1x128", layout="low_first").verdict == "pass"
    assert result_of(packed, "float32", "int4_1x128", layout="high_first").cause == "swapped_nibbles"


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.02, "unproved"), (3, "fail")])
def test_a_searched_scale_may_have_been_fitted_to_its_codes(factor, verdict):
    def refitted(x):
        blocks = floatproof.quantize(x, "iq4_nl").blocks.reshape(-1, 18)
        blocks[:, :2] = (blocks[:, :2].copy().view("f2") * factor).view("u1")
        return blocks

    assert result_of(refitted, "float32", "iq4_nl").verdict == verdict


def _q4_k(old, new):
    assert old in zoo.Q4_K
    return zoo.compiled(zoo.Q4_K.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("- dmin", "+ dmin", "wrong_sign"),
        ("j % 2 * 4", "(1 - j % 2) * 4", "swapped_nibbles"),
        ("j - 4", "j", None),
    ],
)
def test_a_dequantizer_of_raw_blocks(old, new, cause):
    result = result_of(_q4_k(old, new), "q4_k", "float32")
    assert (result.verdict, result.cause) == ("fail", cause)
    assert result_of(_q4_k(old, old), "q4_k", "float32").verdict == "pass"


def test_raw_blocks_to_float16_may_be_computed_in_float16():
    def in_float16(blocks, lost=0):
        with np.errstate(all="ignore"):
            return _q4_k('"f4"', '"f2"')(blocks).astype("f2") * np.float16(1 - lost)

    assert result_of(in_float16, "q4_k", "float16").verdict == "pass"
    assert result_of(partial(in_float16, lost=2**-8), "q4_k", "float16").verdict == "fail"


def uint4(scales, codes, zero_points, added=0, size=128, dtype=F32):
    steps = codes.astype(dtype) - spread(zero_points.astype(dtype), codes, size) - dtype(added)
    return steps * spread(scales.astype(dtype), codes, size)


@pytest.mark.parametrize(
    ("options", "verdict", "cause"),
    [
        ({}, "pass", None),
        ({"added": 1}, "fail", "zero_point_off_by_one"),
        ({"added": 8}, "fail", "offset_applied_twice"),
    ],
)
def test_a_dequantizer_of_tensors(options, verdict, cause):
    result = result_of(
        lambda *arrays: uint4(*arrays, **options).astype("f2"), "uint4_1x128_zp_float16", "float16"
    )
    assert (result.verdict, result.cause) == (verdict, cause)


def test_a_dequantizer_gets_negative_and_subnormal_scales():
    for changed in (np.abs, lambda scales: scales * (abs(scales) >= 2**-14)):
        function = lambda scales, *rest, changed=changed: uint4(changed(scales), *rest)  # noqa: E731
        assert result_of(function, "uint4_1x128_zp_float16", "float32").verdict == "fail"


def test_a_zero_point_may_be_scaled_on_its_own_but_not_subtracted_in_8_bits():
    def apart(scales, codes, zero_points):
        steps = uint4(scales, codes, 0 * zero_points)
        return (steps - spread(zero_points * scales, codes, 128)).astype("f2")

    def in_8_bits(scales, codes, zero_points):
        return uint4(scales, codes - spread(zero_points, codes, 128), 0 * zero_points).astype("f2")

    assert result_of(apart, "uint4_1x128_zp_float16", "float16").verdict == "pass"
    assert result_of(in_8_bits, "uint4_1x128_zp_float16", "float16").cause == "code_wraps"


def w4a16(a, scales, codes, zero_points, terms=np.s_[:], **options):
    b = uint4(scales.T, codes.T, zero_points.T, **options).T
    with np.errstate(over="ignore"):
        return (a.astype(F32)[:, terms] @ b.astype(F32)[terms]).astype("f2")


def zero_points_apart(a, scales, codes, zero_points):
    steps, zeros = (
        a.astype(F32) @ uint4(scales.T, x.T, 0 * zero_points.T).T
        for x in (codes, spread(zero_points.T, codes.T, 128).T)
    )
    return (steps - zeros).astype("f2")


def w8a8(a_scales, a, b_scales, b):
    return ((a.astype("i4") @ b.astype("i4")).astype(F32) * a_scales * b_scales).astype(BF16)


def with_blocks(dequantize):
    return lambda a, b: a @ dequantize(np.ascontiguousarray(b).reshape(-1, 144)).reshape(len(b), -1).T


W4A16 = "float16,uint4_1x128_zp_float16", "float16"
MATMULS = {
    "in float32": (*W4A16, w4a16, "pass"),
    "dequantized in float16": (*W4A16, partial(w4a16, dtype=np.float16), "pass"),
    "zero points apart": (*W4A16, zero_points_apart, "pass"),
    "W8A8": ("int8_row", "bfloat16", w8a8, "pass"),
    "raw blocks": ("float32,q4_k", "float32", with_blocks(_q4_k("", "")), "pass"),
    "zero points off by one": (*W4A16, partial(w4a16, added=1), "zero_point_off_by_one"),
    "a dropped term": (*W4A16, partial(w4a16, terms=np.s_[:2048]), "fail"),
    "unsigned weights": (
        "int8_row",
        "bfloat16",
        lambda *arrays: w8a8(*arrays[:3], arrays[3].view("u1")),
        "sign_lost",
    ),
    "added minimums": ("float32,q4_k", "float32", with_blocks(_q4_k("- dmin", "+ dmin")), "wrong_sign"),
}


@pytest.mark.parametrize("name", quick_for(["in float32"], MATMULS))
def test_a_matmul_with_integer_weights(name):
    source, to, function, expected = MATMULS[name]
    result = result_of(function, source, to, op="matmul")
    assert (result.cause or result.verdict) == expected, result.detail


@pytest.mark.parametrize("name", ["int4_1x128_zp", "nf4", "q4_k"])
def test_assert_close_takes_a_quantized_weight(name):
    a, w = np.random.default_rng(0).normal(size=(2, 40, 256)).astype(F32)
    quantized = floatproof.quantize(w, name)
    output = a @ quantized.dequantize().astype(F32).T
    assert floatproof.assert_close(output, "matmul", a, quantized, b_transposed=True).ok
    with pytest.raises(AssertionError):
        floatproof.assert_close(a @ w.T, "matmul", a, quantized, b_transposed=True)


IN_C = """#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
int rows(const float *x, size_t m, size_t n, ptrdiff_t down, ptrdiff_t across, float *scales, int8_t *codes) {
    for (ptrdiff_t i = 0; i < m; i++) {
        float amax = 0;
        for (ptrdiff_t j = 0; j < n; j++) amax = fmaxf(amax, fabsf(x[i * down + j * across]));
        scales[i] = amax ? amax / 127 : 1;
        for (ptrdiff_t j = 0; j < n; j++) codes[i * n + j] = rintf(x[i * down + j * across] / scales[i]);
    }
    return 0;
}
void q8_0(const uint8_t *blocks, float *y, size_t count) {
    for (size_t i = 0; i < 32 * count; i++) {
        const uint8_t *block = blocks + i / 32 * 34;
        int exponent = block[1] >> 2 & 31, fraction = (block[1] & 3) << 8 | block[0];
        float d = ldexpf(exponent ? 1024 + fraction : 2 * fraction, exponent - 25);
        y[i] = (block[1] & 128 ? -d : d) * (int8_t)block[2 + i % 32];
    }
}"""


@pytest.mark.slow
def test_c_functions(tmp_path):
    needs("cc")
    (tmp_path / "k.c").write_text(IN_C)
    assert checked("k.c:rows", "--from", "float32", "--to", "int8_row", cwd=tmp_path)[0] == 0
    assert checked("k.c:q8_0", "--from", "q8_0", "--to", "float32", cwd=tmp_path)[0] == 0


def test_an_exported_npz_has_what_the_rule_gives_and_verifies(tmp_path):
    arrays = dict(np.load(io.BytesIO(export(task_of("float32", "int8_row_zp"), "npz")[0])))
    name = next(name for name in arrays if name.endswith("/input")).removesuffix("input")
    scales, codes, zero_points = asymmetric(arrays[f"{name}input"].view(F32))
    assert (
        np.array_equal(arrays[f"{name}scales"].view(F32), scales) and arrays[f"{name}codes"].dtype == np.int8
    )
    assert np.array_equal(arrays[f"{name}codes"], codes) and np.array_equal(
        arrays[f"{name}zero_points"], zero_points
    )
    for status in (0, 1):
        np.savez(tmp_path / "cases.npz", **arrays)
        assert (
            checked("cases.npz", "--from", "float32", "--to", "int8_row_zp", command="verify", cwd=tmp_path)[
                0
            ]
            == status
        )
        arrays[f"{name}codes"][1, 2] ^= 2


def test_an_exported_json_has_ggufs_blocks():
    for group in json.loads(export(task_of("float32", "q4_0"), "json")[0])["groups"]:
        (case,) = group["cases"]
        x, blocks = (np.array([int(word, 16) for word in case[key]], "u4") for key in ("input", "blocks"))
        assert np.array_equal(
            gguf.quantize(x.view(F32).reshape(case["shape"]), gguf.GGMLQuantizationType.Q4_0).ravel(), blocks
        )


@pytest.mark.parametrize("shape", [(8, 256), (1, 64), (1, 1)])
def test_recorded_weights_that_a_least_scale_loses_are_unproved(shape, tmp_path):
    x = np.random.default_rng(0).normal(0, 1e-6, shape).astype(F32)
    scales, codes = symmetric(x, scale=lambda amax: np.maximum(amax / 127, 1e-5))
    np.savez(tmp_path / "cases.npz", input=x, scales=scales, codes=codes)
    _, (result,) = checked(
        "cases.npz", "--from", "float32", "--to", "int8_row", command="verify", cwd=tmp_path
    )
    assert result["verdict"] == "unproved"


def test_dequantize_takes_what_a_quantizer_returns():
    x = np.random.default_rng(0).normal(size=(3, 200)).astype(F32)
    arrays = INT4_ZP(x)
    np.testing.assert_array_equal(
        floatproof.dequantize(arrays, "int4_1x128_zp"), uint4(*arrays, dtype=np.float64)
    )
    with pytest.raises(ValueError, match="out of range for uint4"):
        floatproof.dequantize(arrays, "uint4_1x128_zp")
    with pytest.raises(ValueError, match="its field d overflows"):
        floatproof.quantize(x[:, :32] * 1e9, "q4_0")


def test_recorded_values_of_raw_blocks(tmp_path):
    blocks = floatproof.quantize(np.random.default_rng(0).normal(size=(99, 256)), "q4_k").blocks
    for function, status in ((_q4_k("", ""), 0), (_q4_k("& 63", "& 31"), 1)):
        np.savez(tmp_path / "cases.npz", blocks=blocks, output=function(blocks))
        assert (
            checked("cases.npz", "--from", "q4_k", "--to", "float32", command="verify", cwd=tmp_path)[0]
            == status
        )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("export --from float32 --to q4_k --shape 2,100 --as json", "multiple of 256"),
        ("export --from e4m3fn --to int8_row --as json", "16 bits or more"),
        ("export --from float32 --to int8_row --rounding toward_zero --as json", "always rounded to nearest"),
        ("export --from float32 --to q4_k --scale-rule amax/7 --as json", "takes no formula"),
        ("export --from float32 --to q4_k_m --as json", "q4_k"),
    ],
)
def test_what_cannot_run(command, words):
    assert words in refusal(*command.split())
