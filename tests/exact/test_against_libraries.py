"""Flags against Berkeley SoftFloat; stochastic rounding and P3109 against gfloat."""

import math
from itertools import cycle, pairwise, product

import gfloat
import numpy as np
import pytest
from gfloat.formats import format_info_ocp_e2m1, format_info_ocp_e4m3, format_info_p3109

from floatproof import decode, encode, encode_array, explain, get_format
from floatproof.operations.registry import task_for
from floatproof.vectors.export import export

SOFTFLOAT = {
    "nearest_even": "NEAR_EVEN",
    "nearest_away": "NEAR_MAX_MAG",
    "toward_zero": "MIN_MAG",
    "toward_positive": "MAX",
    "toward_negative": "MIN",
}
GFLOAT = {
    "nearest_even": "TiesToEven",
    "nearest_away": "TiesToAway",
    "toward_zero": "TowardZero",
    "toward_positive": "TowardPositive",
    "toward_negative": "TowardNegative",
}
STOCHASTIC = {
    "stochastic_a": "StochasticFastest",
    "stochastic_b": "StochasticFast",
    "stochastic_c": "Stochastic",
}


@pytest.mark.parametrize(("bits", "turns"), [(32, ("after", "before")), (64, ("before", "after"))])
def test_results_and_flags_equal_softfloat(bits, turns):
    """Each rounding runs from both sources, and under both rules for tininess."""
    soft = pytest.importorskip("softfloatpy")
    source, half = get_format(f"float{bits}"), get_format("float16")
    for (rounding, mode), tininess in zip(SOFTFLOAT.items(), cycle(turns)):
        soft.set_tininess_mode(soft.TininessMode[f"{tininess.upper()}_ROUNDING"])
        soft.set_rounding_mode(soft.RoundingMode[mode])
        task = task_for("convert", (source,), half, {"rounding": rounding, "tininess": tininess})
        lines = export(task, "testfloat")[0].decode().splitlines()
        rows = np.array([[int(word, 16) for word in line.split()] for line in lines], np.uint64)
        for code, result, flags in rows.tolist():
            soft.set_exception_flags(0)
            got = int.from_bytes(
                getattr(soft, f"Float{bits}").from_bytes(code.to_bytes(bits // 8)).to_f16().to_bytes()
            )
            assert soft.get_exception_flags() == flags, hex(code)
            assert got == result or min(got & 0x7FFF, result & 0x7FFF) > 0x7C00, hex(code)
        assert (task.references()[0].expected_flags(task.batch_with([rows[:, 0]])) == rows[:, 2]).all()


def test_flags_as_the_manual_defines_them():
    assert explain(1000, "e4m3fn", overflow="saturate").flags == ("inexact", "overflow")
    assert (
        explain("inf", "e5m2", overflow="saturate").flags
        == explain("inf", "float16_alt").flags
        == ("invalid",)
    )
    assert explain("inf", "e5m2").flags == explain("nan", "e5m2").flags == ()
    # Rounds up to the smallest normal value, and would at full precision too.
    assert explain("0x1.fffp-15", "float16").flags == ("inexact",)
    assert explain("0x1.fffp-15", "float16", tininess="before").flags == ("inexact", "underflow")


@pytest.mark.parametrize(("name", "info"), [("e4m3fn", format_info_ocp_e4m3), ("fp4", format_info_ocp_e2m1)])
@pytest.mark.parametrize(("rounding", "mode"), STOCHASTIC.items())
def test_stochastic_rounding_equals_gfloat(name, info, rounding, mode):
    values = [
        sign * (start + step / 64) * scale
        for sign in (1, -1)
        for start in (0, 2, 5)
        for step in range(65)
        for scale in (1, 2**-9)
    ]
    for width in (1, 2, 3):
        for random in range(2**width):
            expected = [
                gfloat.encode_float(
                    info, gfloat.round_float(info, x, gfloat.RoundMode[mode], True, random, width)
                )
                for x in values
            ]
            assert [encode(x, name, rounding, random=random, random_bits=width) for x in values] == expected
            assert encode_array(values, name, rounding, random=random, random_bits=width).tolist() == expected


@pytest.mark.parametrize("width", [3, 4, 5, 6, 7, 8])
def test_p3109_equals_gfloat(width):
    for precision, signed, extended in product(range(1, width + 1), (True, False), (True, False)):
        if precision == width and signed:
            continue
        name = f"binary{width}p{precision}{'us'[signed]}{'fe'[extended]}"
        signedness = gfloat.Signedness.Signed if signed else gfloat.Signedness.Unsigned
        info = format_info_p3109(
            width, precision, signedness, gfloat.Domain.Extended if extended else gfloat.Domain.Finite
        )
        values = [float(decode(code, name)) for code in range(2**width)]
        np.testing.assert_array_equal(
            values, [gfloat.decode_float(info, code).fval for code in range(2**width)]
        )
        finite = sorted(filter(math.isfinite, values))
        between = [a + (b - a) * part for a, b in pairwise(finite) for part in (0.25, 0.5, 0.75)]
        for x, (rounding, mode) in product([*between[:9], *between[-9:], finite[-1] * 4], GFLOAT.items()):
            expected = gfloat.round_float(info, x, gfloat.RoundMode[mode], True)
            assert float(decode(encode(x, name, rounding, "saturate"), name)) == expected, (name, x, rounding)
