"""Converters that are right in one place of an array and wrong in another."""

import numpy as np
import pytest

from floatproof import assert_conforms, check
from tests import zoo
from tests.support import slow
from tests.zoo import Converter, faulty

POSITIONS = {
    "odd lanes": lambda lanes, x: lanes % 2 == 1,
    "the tail": lambda lanes, x: lanes >= len(x) // 16 * 16,
    "the body": lambda lanes, x: lanes < len(x) // 32 * 32,
    "one length": lambda lanes, x: (lanes == 36) & (len(x) == 37),
    "misaligned": lambda lanes, x: x.ctypes.data % 16 != 0,
    "strided": lambda lanes, x: not x.flags.c_contiguous,
}
FAULTS = {
    "ties": Converter("e4m3fn", "nearest_away"),
    "policy": Converter("e4m3fn", policy="saturate"),
    "sticky": faulty("e4m3fn", **zoo.without_bit(0)),
    "flush": faulty("e4m3fn", **zoo.FLUSH_AFTER),
    "zero": faulty("e4m3fn", **zoo.MINUS_ZERO_INPUT_LOST),
    "nan": faulty("e4m3fn", **zoo.nan_lost_if(lambda p, sign: p == 1)),
}


def result_of(converter, source, target):
    (result,) = check(converter, source, target).results
    return result


PAIRS = [
    (where, fault)
    for row, where in enumerate(POSITIONS)
    for column, fault in enumerate(FAULTS)
    if (row + column) % 2 == 0
]
"""Each position with three of the faults, and each fault in three of the positions."""


@pytest.mark.parametrize(("where", "fault"), [pair if "sticky" in pair else slow(*pair) for pair in PAIRS])
def test_position(where, fault):
    converter = zoo.by_position(Converter("e4m3fn"), FAULTS[fault], POSITIONS[where])
    result = result_of(converter, "float32", "e4m3fn")
    assert (result.verdict, result.cause) == ("fail", "position_dependent")
    assert "lane" in result.examples[0].where and result.mismatches > 0


@pytest.mark.slow
def test_position_blames_the_faulty_path_and_hides_no_other_fault():
    right, chopping = Converter("bfloat16"), Converter("bfloat16", "toward_zero")
    simd = zoo.by_position(right, chopping, lambda lanes, x: len(x) >= 16)
    assert result_of(simd, "float32", "bfloat16").examples[0].where.endswith("length 16")
    also = result_of(lambda x: np.where(x == 2.0**77, 0, simd(x)), "float32", "bfloat16")
    assert also.cause is None and "wrong in every position" in also.detail


def test_a_reused_output_buffer_is_no_fault_and_nor_is_its_limit():
    buffer, right = np.zeros(10_000, np.uint8), Converter("fp4")

    def convert(x):
        buffer[: len(x)] = right(x)
        return buffer[: len(x)]

    (note,) = assert_conforms(convert, "float32", "fp4").results[0].notes
    assert "Long arrays were not checked" in note and "raised ValueError" in note


def test_nan_bits_may_vary():
    other_nan = faulty("e5m2", write=lambda self, codes, values, x: np.where(np.isnan(values), 0x7D, codes))
    assert_conforms(zoo.by_position(Converter("e5m2"), other_nan, POSITIONS["odd lanes"]), "float32", "e5m2")


def test_a_crash_on_a_long_array_is_no_refusal():
    places, right = np.arange(60_000), Converter("fp4")
    result = result_of(lambda x: right(x)[places[np.arange(len(x))]], "float32", "fp4")
    assert result.verdict == "error" and "IndexError" in result.detail
