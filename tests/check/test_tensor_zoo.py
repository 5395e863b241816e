import ml_dtypes
import numpy as np
import pytest

from floatproof import check, encode_array
from tests.tensor_zoo import (
    BF16,
    E4M3,
    F32,
    GROUPS,
    ROW,
    TENSOR,
    TILES,
    Fp8,
    Mx,
    Nvfp4,
    across_rows,
    padded,
    swizzled,
    then,
    variant,
    with_strides,
)

FNUZ = ml_dtypes.float8_e4m3fnuz
NAMES = {ROW: "e4m3fn_row", TENSOR: "e4m3fn_tensor", GROUPS: "e4m3fn_1x128", TILES: "e4m3fn_128x128"}


def result_of(target, to, source="float32", **options):
    (result,) = check(target, source, to, tensors=True, **options).results
    return result


def case(name, *arguments, quick=False, **options):
    return pytest.param(*arguments, options, id=name, marks=() if quick else pytest.mark.slow)


IN_FULL = {
    *(
        "plain-e4m3fn_tensor",
        "plain-e4m3fn_1x128",
        "all-in-bfloat16",
        "reciprocal",
        "nvfp4-fixed",
        "swizzled",
    ),
    *("tile-stride", "zero-e4m3fn_tensor", "span-1x128", "strides-mx", "undeclared", "shifted", "inverted"),
    *("fn-for-fnuz", "signed-max", "by-columns", "ties-away"),
}
"""The cases that run every shape: one for each kind of format, and for each way of finding a cause."""


@pytest.fixture(autouse=True)
def shapes(request):
    if request.node.callspec.id not in IN_FULL:
        request.getfixturevalue("small_tensors")


def fp8(extent, **steps):
    return variant(Fp8, extent, **steps), NAMES[extent]


def in_bfloat16(values):
    return values.astype(BF16).astype(F32)


def floored(amax=0.0, scale=0.0):
    return lambda self, largest: np.maximum(np.maximum(largest, F32(amax)) / self.top, F32(scale))


def unless_zero(self, amax):
    return np.where(amax / self.top > 0, amax / self.top, F32(1))


def rounded_up(self, amax):
    return np.exp2(np.ceil(np.log2(floored(amax=1e-10)(self, amax).astype(float)))).astype(F32)


def times_448_first(dtype):
    return lambda self, x, scales, amax: (x.astype(dtype) * 448 / np.maximum(amax, F32(1e-12))).astype(F32)


RIGHT = [
    *(case(f"plain-{name}", Fp8(extent), name, quick=extent == TILES) for extent, name in NAMES.items()),
    case("floor-1e-10", *fp8(GROUPS, scales=floored(amax=1e-10))),
    case("floor-under-scale", *fp8(TENSOR, scales=floored(scale=1e-8))),
    case("floor-tiny", *fp8(ROW, scales=floored(scale=np.finfo(F32).tiny))),
    case("reciprocal", *fp8(ROW, divide=lambda self, x, scales, amax: x * (1 / scales))),
    case("times-448", *fp8(TILES, divide=lambda self, x, s, amax: x * (448 / np.maximum(amax, F32(1e-12))))),
    case("448-first", *fp8(ROW, divide=times_448_first(np.float64))),
    case("by-1/448", *fp8(GROUPS, scales=lambda self, amax: np.maximum(amax, F32(1e-6)) * F32(1 / 448))),
    case("float64", *fp8(ROW, read=lambda self, x: x.astype(float), store=lambda self, s: s.astype(F32))),
    case("powers-of-two", *fp8(GROUPS, scales=rounded_up)),
    case("e8m0-as-floats", variant(Fp8, GROUPS, scales=rounded_up), "e4m3fn_1x128_e8m0"),
    case("codes-as-floats", then(Fp8(), lambda s, codes: (s, codes.view(E4M3).astype(F32))), "e4m3fn_row"),
    case("e5m2", Fp8(ROW, ml_dtypes.float8_e5m2), "e5m2_row"),
    case("fnuz", Fp8(GROUPS, FNUZ), "e4m3fnuz_1x128"),
    case("fp4", Fp8(ROW, ml_dtypes.float4_e2m1fn), "fp4_row"),
    case("from-float16", Fp8(), "e4m3fn_row", source="float16"),
    case("from-float64", Fp8(), "e4m3fn_row", source="float64"),
    case(
        "all-in-bfloat16",
        *fp8(
            ROW,
            read=lambda self, codes: codes.view(BF16).astype(F32),
            scales=lambda self, amax: in_bfloat16(floored(amax=1e-8)(self, amax)),
            divide=lambda self, x, scales, amax: in_bfloat16(x * in_bfloat16(1 / scales)),
        ),
        source="bfloat16",
    ),
    case(
        "bfloat16-scales",
        variant(Fp8, scales=lambda self, amax: in_bfloat16(Fp8.scales(self, amax))),
        "e4m3fn_row_bfloat16",
    ),
    case("e8m0-tiles", Mx(TILES, E4M3), "e4m3fn_128x128_e8m0"),
    case("mxfp4", Mx(), "mxfp4"),
    case("nvfp4", Nvfp4(), "nvfp4", quick=True),
    case("nvfp4-fixed", Nvfp4(0.37), "nvfp4", tensor_scale=0.37),
    case("nvfp4-divides", variant(Nvfp4, publish=lambda self, g: 1 / g), "nvfp4", scales_divide=True),
    case("swizzled", then(Mx(), lambda s, codes: (swizzled(s), codes)), "mxfp4", scale_layout="swizzled"),
    case("columns", *fp8(GROUPS, store=lambda self, s: s.T.copy()), scale_layout="column_major"),
    case("divides", *fp8(ROW, store=lambda self, s: 1 / s), scales_divide=True),
]


@pytest.mark.parametrize(("target", "to", "options"), RIGHT)
def test_right_quantizers_pass(target, to, options):
    result = result_of(target, to, **options)
    assert result.verdict == "pass", result.examples


def plain(self, amax):
    return amax / self.top


def without_the_tail(self, x):
    whole = x.shape[1] - x.shape[1] % 128 or x.shape[1]
    amax = Fp8.amax(self, x)
    amax[:, whole // 128 or 1 :] = amax[:, [max(whole // 128 - 1, 0)]]
    return amax


def interleaved(x):
    order = np.argsort(np.arange(len(x)) % 2, kind="stable")
    scales, codes = Fp8(TILES)(x[order])
    return scales, codes[np.argsort(order)]


def rolled(axis):
    return lambda self, scales: np.roll(scales, 1, axis)


def unpadded(scales, codes, *rest):
    """The rows are read from the buffer as if they were padded."""
    buffer = np.zeros_like(padded(scales))
    buffer.flat[: scales.size] = scales.ravel()
    return swizzled(buffer), codes, *rest


def short_tile_stride(scales, codes):
    """It steps over whole tiles only, so that it takes over 128 rows and odd columns to see it."""
    (row, column), stored = np.indices(scales.shape), np.zeros(padded(scales).size, np.uint8)
    tile = row // 128 * (scales.shape[1] // 4) + column // 4
    stored[512 * tile + 16 * (row % 32) + 4 * (row % 128 // 32) + column % 4] = scales
    return stored, codes


def contiguous(shape, steps):
    return shape[1], 1


WRONG = [
    *(
        case(f"zero-{name}", *fp8(extent, scales=plain), "nan_from_finite", quick=extent == ROW)
        for extent, name in NAMES.items()
    ),
    case(
        "tiny-row",
        *fp8(
            ROW,
            divide=lambda self, x, scales, amax: x * np.where(amax > 0, 448 / amax, 1),
            scales=unless_zero,
            cast=lambda self, quotients: quotients.astype(E4M3),
        ),
        "nan_from_finite",
    ),
    case("span-mxfp4", across_rows(Mx()), "mxfp4", "blocks_span_rows", quick=True),
    case("span-1x128", across_rows(Fp8(GROUPS)), "e4m3fn_1x128", "blocks_span_rows"),
    case("span-nvfp4", across_rows(Nvfp4()), "nvfp4", "blocks_span_rows"),
    case("strides", with_strides(Fp8(), contiguous), "e4m3fn_row", "ignores_strides", quick=True),
    case("strides-mx", with_strides(Mx(), contiguous), "mxfp4", "ignores_strides"),
    case(
        "column-stride",
        with_strides(Fp8(TENSOR), lambda shape, steps: (steps[0], 1)),
        "e4m3fn_tensor",
        "ignores_strides",
    ),
    case("unpadded", then(Mx(), unpadded), "mxfp4", "scales_misplaced", scale_layout="swizzled"),
    case("unpadded-nvfp4", then(Nvfp4(), unpadded), "nvfp4", "scales_misplaced", scale_layout="swizzled"),
    case("tile-stride", then(Mx(), short_tile_stride), "mxfp4", "scales_misplaced", scale_layout="swizzled"),
    case("undeclared", then(Mx(), lambda s, c: (swizzled(s), c)), "mxfp4", "different_scale_layout"),
    case("not-swizzled", Mx(), "mxfp4", "different_scale_layout", scale_layout="swizzled"),
    case("transposed", *fp8(TILES, store=lambda self, s: s.T.copy()), "scales_transposed"),
    case("shifted", *fp8(ROW, store=rolled(0)), "scales_shifted"),
    case("shifted-across", *fp8(GROUPS, store=rolled(1)), "scales_shifted"),
    case("tiles-reversed", *fp8(TILES, store=lambda self, s: s[::-1]), "scales_misplaced"),
    case("rows-interleaved", interleaved, "e4m3fn_128x128", None),
    case("inverted", *fp8(ROW, store=lambda self, s: 1 / s), "inverted_scale"),
    case("inverted-tensor", variant(Nvfp4, publish=lambda self, g: 1 / g), "nvfp4", "inverted_scale"),
    case(
        "nan-scale",
        variant(Nvfp4, 0.5, clamp=lambda self, wanted: np.maximum(wanted, 2.0**-9)),
        "nvfp4",
        "nan_from_finite",
        tensor_scale=0.5,
    ),
    case("nan-tensor-scale", variant(Nvfp4, derive=lambda self, a: a / 2688), "nvfp4", "nan_from_finite"),
    case("fn-for-fnuz", Fp8(), "e4m3fnuz_row", "wrong_element_format"),
    case("fnuz-for-fn", Fp8(TILES, FNUZ), "e4m3fn_128x128", "wrong_element_format"),
    case("e5m2-for-e4m3", Fp8(ROW, ml_dtypes.float8_e5m2), "e4m3fn_row", "wrong_element_format"),
    case(
        "clips", *fp8(ROW, scales=lambda self, a: Fp8.scales(self, a) * F32(0.999)), "scale_off_by_constant"
    ),
    case("wastes", *fp8(GROUPS, scales=lambda self, a: Fp8.scales(self, a) * 2), "scale_off_by_constant"),
    case("signed-max", *fp8(ROW, amax=lambda self, x: abs(x.max(1, keepdims=True))), "wrong_amax"),
    case("one-scale", Fp8(TENSOR), "e4m3fn_row", "different_extent"),
    case("by-columns", Fp8((None, 1)), "e4m3fn_row", "different_extent"),
    case("mx-by-columns", Mx((32, 1)), "mxfp4", "different_extent"),
    case("tail", *fp8(GROUPS, amax=without_the_tail), "wrong_tail"),
    case("bfloat16-quotient", *fp8(ROW, divide=lambda self, x, s, a: in_bfloat16(x / s)), "double_rounding"),
    case(
        "ties-away",
        *fp8(ROW, cast=lambda self, q: encode_array(q, "e4m3fn", "nearest_away", "saturate")),
        "wrong_tie_rule",
    ),
    case(
        "mx-has-no-tolerance",
        variant(Mx, scales=lambda self, amax: Mx.scales(self, amax * (1 + 2**-23))),
        "mxfp4",
        "scale_wastes_range",
    ),
    case("absurd-floor", *fp8(ROW, scales=floored(amax=1e30)), "scale_clamped"),
    case(
        "tiny-blown-up",
        *fp8(ROW, store=lambda self, s: np.where(s < 1e-39, F32(1), s), scales=unless_zero),
        None,
    ),
    # Beside an amax of 3e38, 1e36 should become 1.5. In float32, 1e36 * 448 overflows, and it becomes 448.
    case("448-first-overflows", *fp8(ROW, divide=times_448_first(F32)), None),
    case("huge-lost", *fp8(ROW, divide=lambda self, x, s, amax: np.where(amax > 1e36, 0 * x, x / s)), None),
    case(
        "mx-by-its-parts",
        variant(Mx, scales=lambda self, a: np.maximum(Mx.scales(self, a), 2.0**-20)),
        "fp4_1x32_e8m0",
        "scale_clamped",
    ),
    case("pinned", Fp8(), "e4m3fn_row", "different_scale_rule", scale_rule="deepgemm"),
]


@pytest.mark.parametrize(("target", "to", "cause", "options"), WRONG)
def test_faults_fail_and_are_named(target, to, cause, options):
    result = result_of(target, to, **options)
    assert (result.verdict, result.cause) == ("fail", cause), result.detail
