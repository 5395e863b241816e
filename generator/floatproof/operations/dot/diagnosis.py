"""Tries each fault on a target's results."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.dot.batch import Dots
from floatproof.operations.dot.fault import Fault
from floatproof.operations.dot.faults import faults
from floatproof.operations.dot.finding import Finding, find
from floatproof.operations.dot.standards import Standard, is_sane
from floatproof.operations.dot.sums import Sums, quietly


@dataclass(frozen=True)
class Faulty:
    """A fault, and what the target's sums are like apart from it."""

    fault: Fault
    rest: Finding

    @quietly
    def wrong(self, batch: Dots) -> Array:
        misread = self.fault.misread(batch.sums)
        is_sound = _is_explained(self.fault, batch.sums, misread) | self.rest.standard.accepts(misread)
        return np.asarray(~is_sound | batch.is_no_result)


def diagnose(
    sample: Dots, missed: Standard, candidates: Callable[[Sums], Iterable[Fault]] = faults
) -> Faulty | None:
    """The first fault that accounts for every result or, failing that, does so beside a narrow sum."""
    is_wrong, beside_a_narrow_sum = ~missed.accepts(sample.sums), None
    for fault in candidates(sample.sums) if is_wrong.any() else ():
        model = _model_of(fault, sample, is_wrong)
        if model and not model.wrong(sample).any():
            if not model.rest.is_narrow:
                return model
            beside_a_narrow_sum = beside_a_narrow_sum or model
    return beside_a_narrow_sum


def _model_of(fault: Fault, sample: Dots, is_wrong: Array) -> Faulty | None:
    """Fitting is slow, so a fault must first give the certain results, and make the wrong ones less so."""
    sums = sample.sums

    def rest_of(sums: Sums) -> Sums:
        misread = fault.misread(sums)
        return misread[~_is_explained(fault, sums, misread)]

    if not rest_of(sums.certain).ordinary.seems_sane:
        return None
    wrong = sums[is_wrong]
    if _error(rest_of(wrong)) > _error(wrong) * 0.99:
        return None
    rest = rest_of(sums)
    return Faulty(fault, find(lambda: [rest], sample.task.declared, sample.task.allowance))


def _error(sums: Sums) -> float:
    """Each result's, relative to its terms, and at most 1."""
    return float(np.fmin(np.abs(sums.got - sums.exact) / sums.size, 1).sum(where=sums.got != sums.exact))


def _is_explained(fault: Fault, sums: Sums, misread: Sums) -> Array:
    return np.asarray(fault.explains(misread) | (~sums.is_ordinary & is_sane(sums)))
