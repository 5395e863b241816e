"""The reference of a function: it measures the errors, and shows the worst."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.accuracy import errors_only
from floatproof.operations.codes import code_and_value, outcomes_of
from floatproof.operations.diagnosis import Model
from floatproof.operations.evidence import MAX_EXAMPLES, Evidence
from floatproof.operations.functions.causes import fit
from floatproof.operations.functions.criterion import FunctionCriterion
from floatproof.operations.functions.parameters import CORRECT_ROUNDING
from floatproof.operations.rounding.criterion import RoundingCriterion
from floatproof.operations.rounding.examples import example_of
from floatproof.operations.rounding.reference import RoundingReference
from floatproof.reports.accuracy import BAND_EDGES, rounded_error, ulps_text
from floatproof.reports.schema import Accuracy, Example, Inputs

_JUDGED = "judged"
_BY_THE_FORMULA = (
    "An activation's largest error can be large and still pass. Where the exact result is tiny, the textbook "
    "formula is as far off in float32. To forbid such errors, add --max-ulp."
)


class FunctionReference(FunctionCriterion, RoundingReference):
    def golden(self) -> Iterator[tuple[RoundingCriterion, Any]]:
        strict = self.task.with_parameters(max_ulp=CORRECT_ROUNDING, domain=None)
        return RoundingReference.golden(replace(self, task=strict))

    def behaviour(self, batch: Any, expected: Array) -> dict[str, set[str]]:
        return {"finite_overflow": super().behaviour(batch, expected)["finite_overflow"]}

    def examine(self, batch: Any) -> Evidence:
        batch = batch if batch.is_asked.all() else batch[batch.is_asked]
        if not len(batch):
            return Evidence()
        apart = batch.outputs[batch.is_reported_apart]
        seen = Evidence(
            unspecified={"-Inf": outcomes_of(apart, self.task.to)} if len(apart) else {},
            marks=frozenset([] if self.unjudged(batch).all() else [_JUDGED]),
        )
        return replace(super().examine(batch), groups={}) + seen + replace(self.measure(batch), edges=None)

    def measure(self, batch: Any) -> Evidence:
        rows, edges = np.flatnonzero(batch.is_measured), batch[np.array([0, -1])]
        if not len(rows):
            return Evidence(edges=edges)
        errors, by_band = batch.errors[rows], np.full(len(BAND_EDGES) + 1, -1.0)
        np.maximum.at(by_band, np.searchsorted(BAND_EDGES, batch.x[rows], "right"), errors)
        worst = rows[errors == errors.max()]
        worst = worst[np.abs(batch.x[worst]).argmin()]
        accuracy = Accuracy(
            largest_error=errors.max(),
            input=code_and_value(batch.operands[0][worst], self.task.source),
            measured=len(rows),
            correctly_rounded=int((batch.outputs == self.expected(batch))[rows].sum()),
            not_monotonic=batch.ranges(batch.turns_back()),
            by_band=[None if error < 0 else rounded_error(error) for error in by_band.tolist()],
        )
        return Evidence(accuracy=accuracy, edges=edges)

    def measure_seams(self, edges: Any) -> Evidence:
        return Evidence(accuracy=Accuracy(not_monotonic=edges.ranges(edges.turns_back(only_neighbours=True))))

    def ranges(self, batch: Any, rows: Array) -> list[Inputs]:
        inputs: list[Inputs] = batch.ranges(rows)
        return inputs

    def examples(self, sample: Any) -> Iterator[tuple[Any, Example]]:
        """The largest errors first. Among equal ones, the smallest input leads."""
        rows = np.flatnonzero(self.wrong(sample))
        only_flags = self.has_right_output(sample, self.expected(sample))[rows]
        for row in rows[
            np.lexsort((np.abs(sample.x[rows]), -sample.errors[rows], only_flags))[:MAX_EXAMPLES]
        ]:
            case = sample[row : row + 1]
            example = example_of(case, self)
            if case.is_measured[0] and not case.is_special[0] and np.isfinite(case.errors[0]):
                example.reason += f". The error is {ulps_text(case.errors[0])}"
            yield case, example

    def models(self, sample: Any) -> Iterator[Model]:
        return fit(self, sample)

    def conclusions(self, evidence: Evidence) -> dict[str, Any]:
        accuracy = evidence.accuracy
        if evidence.swept:
            # A sweep counts the hard cases again, but does not run them in short arrays.
            accuracy = (evidence.swept + Evidence(accuracy=accuracy and errors_only(accuracy))).accuracy
        fields: dict[str, Any] = {"behaviour": {"bound": self.bound}}
        if _JUDGED not in evidence.marks:
            fields |= {"verdict": "unproved", "detail": "no input with a specified result was checked"}
        if self.textbook and accuracy and self.limit < accuracy.largest_error and not evidence.attributions:
            fields["notes"] = (*evidence.notes, _BY_THE_FORMULA)
        measured = {"max_ulp": accuracy.largest_error, "accuracy": accuracy} if accuracy else {}
        return super().conclusions(evidence) | fields | measured
