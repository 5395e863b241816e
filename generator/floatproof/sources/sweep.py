"""The inner loop of an exhaustive check. It runs beside the target, and sends back only a tally."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import CHUNK, Array, aligned_buffer, unsigned
from floatproof.arrays.steps import MAX_TABLE_BITS, Steps, step_table
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode
from floatproof.operations.rounding.models import Model
from floatproof.operations.rounding.reference import Batch, Oracle, fingerprint, is_right_nan, mix
from floatproof.operations.task import Job
from floatproof.targets.answers import Session

MAX_RANGES = 200
MAX_SWEPT_BITS = 32
SAMPLE_SIZE = 1 << 24
_KEPT_MISMATCHES = 64
_ROW = 1 << 13
_NONE_WRONG = np.zeros(0, bool)
_TOWARD_ZERO = Mode("toward_zero", "saturate")


@dataclass(frozen=True)
class Plan:
    job: Job
    oracle: Oracle
    models: tuple[Model, ...]
    skips_unspecified: bool

    @property
    def sampled(self) -> bool:
        return self.oracle.source.bits > MAX_SWEPT_BITS

    @property
    def size(self) -> int:
        return SAMPLE_SIZE if self.sampled else 1 << self.oracle.source.bits

    def inputs(self, start: int, stop: int) -> Array:
        source = self.oracle.source
        numbers = np.arange(start, stop, dtype=np.uint64)
        return (_near_steps(numbers, source, self.oracle.target) if self.sampled else numbers).astype(
            unsigned(source.bits)
        )


@dataclass
class Tally:
    checked: int = 0
    mismatches: int = 0
    fingerprint: int = 0
    ranges: list[tuple[int, int]] = field(default_factory=list)
    """The first runs of wrong inputs: one more than a report lists, to show that there are more."""
    wrong: list[tuple[int, int]] = field(default_factory=list)
    """The first wrong inputs, with their outputs."""
    refuted: set[int] = field(default_factory=set)
    """The indices of the models that some output contradicts."""

    def extend(self, later: "Tally") -> None:
        self.checked += later.checked
        self.mismatches += later.mismatches
        self.fingerprint += later.fingerprint
        self.refuted |= later.refuted
        self.wrong = (self.wrong + later.wrong)[:_KEPT_MISMATCHES]
        ranges = later.ranges
        if ranges and self.ranges and self.ranges[-1][1] + 1 == ranges[0][0]:
            ranges = [(self.ranges.pop()[0], ranges[0][1]), *ranges[1:]]
        self.ranges = (self.ranges + ranges)[: MAX_RANGES + 1]


def prepare(session: Session, plan: Plan) -> None:
    """Build the tables now, so that their time does not count against the target."""
    _tests(plan)


def sweep(session: Session, plan: Plan, start: int, stop: int) -> Tally:
    call, (wrong_under_oracle, *wrong_under_models) = session.caller(plan.job), _tests(plan)
    source, target = plan.oracle.source, plan.oracle.target
    chunk = session.target.chunk
    counter = _Counter(chunk, unsigned(source.bits))
    tally = Tally()
    for first in range(start, stop, chunk):
        count = min(chunk, stop - first)
        inputs = plan.inputs(first, first + count) if plan.sampled else counter.fill(first)[:count]
        if plan.skips_unspecified and (skipped := _unspecified(plan, first, count)).any():
            outputs = np.zeros(count, np.uint64)
            if not skipped.all():
                outputs[~skipped] = call(inputs[~skipped])[0]
        else:
            (outputs,) = call(inputs)
        tally.checked += count
        if (wrong := wrong_under_oracle(first, outputs)).any():
            rows = np.flatnonzero(wrong)
            codes = plan.inputs(first, first + count)[rows] if plan.sampled else rows + first
            tally.extend(
                _tally_of(codes, outputs[rows], target, len(tally.ranges) <= MAX_RANGES and not plan.sampled)
            )
        for index, wrong_under_model in enumerate(wrong_under_models):
            if index not in tally.refuted and wrong_under_model(first, outputs).any():
                tally.refuted.add(index)
    return tally


class _Counter:
    """Writes consecutive codes into one buffer, from a row of offsets small enough to stay in cache."""

    def __init__(self, size: int, dtype: np.dtype[Any]) -> None:
        self._buffer = aligned_buffer(size, dtype)
        self._offsets = aligned_buffer(_ROW, dtype)
        self._offsets[:] = np.arange(_ROW)
        self._rows = np.arange(0, size, _ROW)[:, None]

    def fill(self, first: int) -> Array:
        starts = (self._rows + first).astype(self._buffer.dtype)
        np.add(self._offsets, starts, self._buffer.reshape(-1, _ROW))
        return self._buffer


def _tally_of(inputs: Array, outputs: Array, target: Format, with_ranges: bool) -> Tally:
    tally = Tally(mismatches=len(inputs), fingerprint=fingerprint(inputs, outputs, target))
    tally.wrong = list(
        zip(inputs[:_KEPT_MISMATCHES].tolist(), outputs[:_KEPT_MISMATCHES].tolist(), strict=True)
    )
    if with_ranges:
        gaps = np.flatnonzero(np.diff(inputs) != 1)[: MAX_RANGES + 2]
        firsts, lasts = inputs[np.append(0, gaps + 1)], inputs[np.append(gaps, -1)]
        tally.ranges = list(zip(firsts.tolist(), lasts.tolist(), strict=True))[: MAX_RANGES + 2]
    return tally


def _unspecified(plan: Plan, first: int, count: int) -> Array:
    source, target = plan.oracle.source, plan.oracle.target
    return shift.unspecified(shift.parts_of(plan.inputs(first, first + count), source), target)


Test = Callable[[int, Array], Array]
"""From the number of a chunk's first input and the chunk's outputs, to which of them are wrong."""


@lru_cache(maxsize=2)
def _tests(plan: Plan) -> list[Test]:
    oracle = plan.oracle
    source, target = oracle.source, oracle.target
    if plan.sampled or target.bits > MAX_TABLE_BITS or source.bits <= MAX_TABLE_BITS:
        return [
            _by_computing(plan, judge) for judge in (oracle.wrong, *(model.wrong for model in plan.models))
        ]
    tests = [_by_table(step_table(source, target, oracle.mode), target, oracle.nan_codes)]
    return tests + [_by_table(_model_steps(model, source), target, ()) for model in plan.models]


def _by_computing(plan: Plan, judge: Callable[[Batch], Array]) -> Test:
    def test(first: int, outputs: Array) -> Array:
        batch = Batch(plan.oracle.source, plan.inputs(first, first + len(outputs)), outputs)
        return np.concatenate([judge(batch[row : row + CHUNK]) for row in range(0, len(batch), CHUNK)])

    return test


def _by_table(steps: Steps, target: Format, nan_codes: tuple[int, ...]) -> Test:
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
            elif target.is_nan(codes[index]):
                np.logical_not(is_right_nan(outputs[low:high], target, nan_codes), wrong[low:high])
            else:
                np.not_equal(outputs[low:high], codes[index], wrong[low:high])
            index, low = index + 1, high
        return wrong

    return test


def _model_steps(model: Model, source: Format) -> Steps:
    """A model is monotonic within a binade, so bisection finds every one of its steps."""

    def results(inputs: Array) -> Array:
        codes = inputs.astype(unsigned(source.bits))
        batch = Batch(source, codes, codes)
        return np.where(model.free(batch), -1, model.outputs(batch).astype(np.int64))

    binades = np.arange(0, 1 << source.bits, 1 << source.mantissa_bits)
    edges = np.concatenate([binades, binades + 1, binades + (1 << source.mantissa_bits) - 1])
    points = np.unique(edges[edges < (1 << source.bits)])
    values = results(points)
    while (open_gaps := np.flatnonzero((np.diff(values) != 0) & (np.diff(points) > 1))).size:
        middles = (points[open_gaps] + points[open_gaps + 1]) // 2
        points, values = (
            np.insert(points, open_gaps + 1, middles),
            np.insert(values, open_gaps + 1, results(middles)),
        )
    starts = np.append(True, np.diff(values) != 0)
    return Steps(points[starts].astype(np.uint64), np.maximum(values[starts], 0), values[starts] < 0)


def _near_steps(numbers: Array, source: Format, target: Format) -> Array:
    """A value or midpoint of the target, moved a short or a long way. One sample in 16 is anywhere."""
    random, width = mix(numbers), min(target.mantissa_bits + 1, 52)
    finer = Format(
        name="halves",
        sign_bits=0,
        exponent_bits=target.exponent_bits + 1 - (width == 52),
        mantissa_bits=width,
        bias=target.bias,
        specials="finite",
        has_zero=target.has_zero,
    )
    count = min(((target.max_rank + 2) << (width - target.mantissa_bits)) + 1, finer.max_rank + 1)
    ranks = (numbers >> 5 if count <= (SAMPLE_SIZE >> 6) else mix(random)) % np.uint64(count)
    points = shift.recode(ranks, finer, source, _TOWARD_ZERO).astype(np.uint64)
    distance = (random >> (64 - source.mantissa_bits)) >> ((random >> 1) & 63)
    moved = np.where(random & 1, points + distance, points - np.minimum(distance, points)) & source.rank_mask
    signed = moved | ((numbers & 1) * source.sign_mask)
    return np.where(((numbers >> 1) & 15) == 15, random >> (64 - source.bits), signed)
