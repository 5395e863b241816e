"""Tries each fault on a target's results."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.unit import Accumulator
from floatproof.operations.dot.batch import Dots
from floatproof.operations.dot.fault import Fault
from floatproof.operations.dot.faults import faults
from floatproof.operations.dot.finding import find
from floatproof.operations.dot.standards import Standard, is_sane
from floatproof.operations.dot.sums import Sums, quietly


@dataclass(frozen=True)
class Faulty:
    """A fault, and the standard that the target meets apart from it."""

    fault: Fault
    standard: Standard

    @quietly
    def wrong(self, batch: Dots) -> Array:
        misread = self.fault.misread(batch.sums)
        is_sound = _is_explained(self.fault, batch.sums, misread) | self.standard.accepts(misread)
        return np.asarray(~is_sound | batch.is_no_result)


def diagnose(
    sample: Dots, missed: Standard, candidates: Callable[[Sums], Iterable[Fault]] = faults
) -> Faulty | None:
    """The first that accounts for every result."""
    is_wrong = ~missed.accepts(sample.sums)
    for fault in candidates(sample.sums) if is_wrong.any() else ():
        model = _model_of(fault, sample.sums, is_wrong, sample.task.declared)
        if model and not model.wrong(sample).any():
            return model
    return None


def _model_of(
    fault: Fault, sums: Sums, is_wrong: Array, declared: Mapping[str, Accumulator]
) -> Faulty | None:
    """Fitting is slow, so a fault must first give the certain results, and make the wrong ones less so."""

    def rest_of(sums: Sums) -> Sums:
        misread = fault.misread(sums)
        return misread[~_is_explained(fault, sums, misread)]

    if not rest_of(sums.certain).ordinary.seems_sane:
        return None
    wrong = sums[is_wrong]
    if _error(rest_of(wrong)) > _error(wrong) * 0.99:
        return None
    rest = rest_of(sums)
    return Faulty(fault, find(lambda: [rest], declared, sums.to).standard)


def _error(sums: Sums) -> float:
    """Each result's, relative to its terms, and at most 1."""
    return float(np.fmin(np.abs(sums.got - sums.exact) / sums.size, 1).sum(where=sums.got != sums.exact))


def _is_explained(fault: Fault, sums: Sums, misread: Sums) -> Array:
    return np.asarray(fault.explains(misread) | (~sums.is_ordinary & is_sane(sums)))
