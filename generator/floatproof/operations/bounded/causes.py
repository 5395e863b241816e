"""Finds a faulty implementation whose intervals hold the outputs of a kernel that fails."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.format import Format
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps, Trace
from floatproof.operations.bounded.bounding import EVERY_ROW, Bounding
from floatproof.operations.bounded.comparison import Comparison, Fit
from floatproof.operations.bounded.faults import Fault, faults_of_operators
from floatproof.operations.cases import Case

_WORK_OF_A_SEARCH = 1 << 29
"""A search ends when its models have read so many elements."""
_WORK_OF_A_MODEL = 1 << 26
"""A model is tried on the cases in the order of their size, until it has read so many."""
_VALUES_OF_A_CASE = 1 << 16
"""A model is tried on some of the rows of a larger result."""
_SHARP = 1 / 8
"""A model explains a case only if its own intervals are narrower than this share of the outputs."""
_NEEDED = 1 / 32
"""A model that only widens the bound is named only if some output uses this share of it."""


class CauseSearch:
    """Its limits decide only whether a failure gets a name. No verdict depends on them."""

    def __init__(self, task: Bounding, compared: Mapping[Case, Comparison]) -> None:
        self._task, self._compared = task, compared
        self._cases = sorted(compared, key=lambda case: case.size)
        self._wrong = [case for case in self._cases if compared[case].wrong_count]
        self._fits = [
            pair
            for case in self._wrong
            for pair in zip(compared[case].fits, compared[case].wrong, strict=True)
        ]

    def first_fit(self) -> Fault | None:
        if not self._fits or any(fit.output.values.shape != wrong.shape for fit, wrong in self._fits):
            return None
        if all(np.isnan(fit.exact.low[wrong]).all() for fit, wrong in self._fits):
            return Fault("nan_lost", "gives a number where a NaN in its operands must reach the result")
        ops = replace(self._compared[self._wrong[-1]].ops, trace=Trace())
        for fault in self._candidates():
            if ops.trace.work > _WORK_OF_A_SEARCH:
                break
            # Faulty values may make a user's reference raise, as when they turn into an index.
            with (
                np.errstate(all="ignore"),
                suppress(ArithmeticError, AssertionError, IndexError, RuntimeError, ValueError),
            ):
                if self._explains(fault, fault.ops(ops)):
                    return fault
        return _UNWRITTEN if self._are_all_zero else None

    @property
    def _are_all_zero(self) -> bool:
        return not any(fit.output.values[wrong].any() for fit, wrong in self._fits)

    def _candidates(self) -> Iterator[Fault]:
        yield from self._task.faults(self._wrong[-1])
        if self._are_all_zero:
            return
        traces = [self._compared[case].ops.trace for case in self._wrong]
        general = list(
            faults_of_operators(traces[-1].operators, {n for trace in traces for n in trace.lengths})
        )
        yield from (fault for fault in general if not fault.is_loose)
        fit, wrong = max(self._fits, key=lambda pair: np.count_nonzero(pair[1]))
        with np.errstate(all="ignore"):
            factor = float(np.median(fit.output.values[wrong] / fit.exact.middle[wrong]))
        if factor and np.isfinite(factor) and abs(factor - 1) > _NEEDED and np.count_nonzero(wrong) > 1:
            words = f"its results are {factor:.3g} times the right ones"
            yield Fault("wrong_factor", words, last_step=partial(_times, factor))
        yield from (fault for fault in general if fault.is_loose)

    @cached_property
    def _errs_both_ways(self) -> bool:
        """Whether the wrong outputs are too large and too small, as rounding makes them."""
        signs = np.concatenate(
            [
                np.sign(np.abs(fit.output.values[wrong]) - np.abs(fit.exact.middle[wrong]))
                for fit, wrong in self._fits
            ]
        )
        return bool(min(np.sum(signs > 0), np.sum(signs < 0)) >= _SHARP * len(signs))

    def _explains(self, fault: Fault, ops: IntervalOps) -> bool:
        """Whether a model gives every output that it is tried on, the right ones too."""
        if fault.is_loose and not self._errs_both_ways:
            return False
        first, limit = self._wrong[0], ops.trace.work + _WORK_OF_A_MODEL
        if self._task.has_rows(first) and any(
            fit.outside.any() for fit, _ in self._tried(fault, ops, first, 0)
        ):
            return False
        of_wrong_cases = []
        for case in dict.fromkeys([first, *self._cases]):
            for fit, wrong in self._tried(fault, ops, case, _VALUES_OF_A_CASE // max(case.shape)):
                if fit.outside.any():
                    return False
                of_wrong_cases += [(fit, wrong)] * bool(wrong.any())
            if ops.trace.work > limit:
                break
        if not any(fit.radius <= _SHARP * fit.size for fit, _ in of_wrong_cases):
            return False
        if fault.is_loose:
            return any(fit.used >= _NEEDED for fit, _ in of_wrong_cases)
        # Any other model gives "unknown" only for an overflow, which must show as NaN or Inf.
        lost = np.concatenate([fit.output.values[fit.unknown & wrong] for fit, wrong in of_wrong_cases])
        return not (len(lost) and np.isfinite(lost).all())

    def _tried(self, fault: Fault, ops: IntervalOps, case: Case, count: int) -> Iterator[tuple[Fit, Array]]:
        """Some rows of each result beside a model's intervals, and which of those outputs are wrong."""
        compared = self._compared[case]
        rows = _some_rows(compared.wrong[0], count) if self._task.has_rows(case) else EVERY_ROW
        bounds = self._task.bounds(case, ops, rows, **fault.changes)
        for exact, fit, wrong in zip(bounds, compared.fits, compared.wrong, strict=True):
            output = fit.output if rows is EVERY_ROW else fit.output.at(rows)
            model = Fit.of(output, fault.last_step(exact, output.format) if output.format else exact)
            yield model, wrong if rows is EVERY_ROW else wrong[rows]


_UNWRITTEN = Fault("unwritten_outputs", "every wrong output is zero, as if it was never written")


def _some_rows(wrong: Array, count: int) -> Array:
    """About `count` wrong rows and as many others, evenly spaced, and at least four of each."""
    rows = np.flatnonzero(wrong.reshape(len(wrong), -1).any(axis=1)), np.arange(len(wrong))
    return np.union1d(*(some[:: len(some) // max(count, 4) + 1] for some in rows))


def _times(factor: float, result: Interval, to: Format) -> Interval:
    # The factor was measured on rounded outputs.
    return Interval.spanning(*(end * factor for end in result)).widened(float(to.epsilon))
