"""A conversion is a staircase. Its steps judge a sweep quickly, and say where to sample a wide source."""

from bisect import bisect_right
from functools import cache
from typing import Any

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.arrays.tables import MAX_TABLE_BITS, Steps, step_table
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode, Policy, Rounding, between, leeways
from floatproof.operations.codes import is_right_nan, mix
from floatproof.operations.reference import Reference
from floatproof.operations.rounding.operation import RoundsOnce
from floatproof.operations.rounding.reference import RoundingReference
from floatproof.operations.table import answer_of
from floatproof.operations.task import Test

SAMPLE_SIZE = 1 << 24
_NONE_WRONG = np.zeros(0, bool)


def answers_by_step(source: Format, to: Format, mode: Mode) -> list[tuple[int, int, str]]:
    """The first and last input of each range that has one answer, and that answer as JSON has it."""
    if to.bits > MAX_TABLE_BITS:
        raise InputError(f"step tables are for formats of up to 16 bits, and {to.name} has {to.bits}")
    modes = (mode, mode._replace(leeway=leeways(to, mode.overflow)[-1]))
    tables = [step_table(source, to, between(source, to, choice)) for choice in modes]
    points = np.union1d(tables[0].starts, tables[1].starts)
    columns = [
        np.ma.array(table.codes, mask=table.unspecified)[table.range_of(points)].tolist() for table in tables
    ]
    tokens = [answer_of(code, other, to).token(to.bits) for code, other in zip(*columns, strict=True)]
    starts = [(int(points[i]), token) for i, token in enumerate(tokens) if i == 0 or token != tokens[i - 1]]
    ends = [start - 1 for start, _ in starts[1:]] + [(1 << source.bits) - 1]
    return [(start, end, token) for (start, token), end in zip(starts, ends, strict=True)]


def test_by_table(task: RoundsOnce, judge: Reference[Any]) -> Test | None:
    source, to = task.source, task.to
    if to.bits > MAX_TABLE_BITS or source.bits <= MAX_TABLE_BITS:
        return None
    assert isinstance(judge, RoundingReference)
    return _by_table(step_table(source, to, judge.mode), to, judge.nan_codes)


def _by_table(steps: Steps, to: Format, nan_codes: tuple[int, ...]) -> Test:
    starts, codes, free = steps.starts.tolist(), steps.codes.tolist(), steps.unspecified.tolist()

    @cache
    def accepts(index: int, output: int) -> bool:
        return not test(starts[index], np.array([output], np.uint64))[0]

    def test(first: int, outputs: Array) -> Array:
        index, low = bisect_right(starts, first) - 1, 0
        # Most chunks lie in one step and have one output, so that one verdict serves all their rows.
        one_step = len(outputs) > 1 and bisect_right(starts, first + len(outputs) - 1) == index + 1
        if one_step and outputs.min() == outputs.max() and accepts(index, int(outputs[0])):
            return _NONE_WRONG
        wrong = np.empty(len(outputs), bool)
        while low < len(outputs):
            high = starts[index + 1] - first if index + 1 < len(starts) else len(outputs)
            if free[index]:
                wrong[low:high] = False
            elif to.is_nan(codes[index]):
                np.logical_not(is_right_nan(outputs[low:high], to, nan_codes), wrong[low:high])
            else:
                np.not_equal(outputs[low:high], codes[index], wrong[low:high])
            index, low = index + 1, high
        return wrong

    return test


def near_steps(numbers: Array, source: Format, to: Format) -> Array:
    """The input of each sample: a value or midpoint of `to`, moved near or far. One in 16 is random."""
    random, width = mix(numbers), min(to.mantissa_bits + 1, 52)
    finer = Format(
        name="halves",
        sign_bits=0,
        exponent_bits=to.exponent_bits if width == 52 else to.exponent_bits + 1,
        mantissa_bits=width,
        bias=to.bias,
        specials="finite",
        has_zero=to.has_zero,
    )
    count = min(((to.max_rank + 2) << (width - to.mantissa_bits)) + 1, finer.max_rank + 1)
    # The low five bits of a number choose the sign, and whether the sample is anywhere.
    ranks = ((numbers >> 5) if count <= (SAMPLE_SIZE >> 6) else mix(random)) % np.uint64(count)
    points = shift.recode(ranks, finer, source, Mode(Rounding.TOWARD_ZERO, Policy.SATURATE)).astype(np.uint64)
    mantissa = random >> (64 - source.mantissa_bits)
    distance = mantissa >> ((random >> 1) & 63)
    moved = np.where(random & 1, points + distance, points - np.minimum(distance, points)) & source.rank_mask
    signed = moved | ((numbers & 1) * source.sign_mask)
    return np.where(((numbers >> 1) & 15) == 15, random >> (64 - source.bits), signed)
