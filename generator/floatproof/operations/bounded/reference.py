"""The reference of an operation whose results must lie in intervals: its evidence, examples and causes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import nearest_codes
from floatproof.catalog.catalog import builtin
from floatproof.exact.recipes import IEEE
from floatproof.operations.bounded.bounding import Bounding
from floatproof.operations.bounded.causes import CauseSearch
from floatproof.operations.bounded.comparison import Comparison, Fit, Output
from floatproof.operations.bounded.regions import region_map, region_text
from floatproof.operations.bounded.unproved import unproved_outputs, why_vacuous
from floatproof.operations.cases import ORDINARY, Case, Cases
from floatproof.operations.codes import (
    fingerprint,
    percent_text,
    seed_of,
    value_text,
)
from floatproof.operations.diagnosis import Model
from floatproof.operations.dot.precision import precision_text
from floatproof.operations.evidence import Evidence, too_little
from floatproof.operations.shaped import ShapedReference
from floatproof.operations.shapes import Shape
from floatproof.reports.schema import Bound, Example
from floatproof.reports.wording import counted

_PART = "values"


@dataclass(frozen=True, eq=False)
class IntervalReference(ShapedReference[Cases[Case]]):
    """Requires each result to lie in its interval. With too many or too few results, all are wrong."""

    task: Bounding
    _compared: WeakKeyDictionary[Case, Comparison] = field(default_factory=WeakKeyDictionary)

    def compare(self, case: Case) -> Comparison:
        if case not in self._compared:
            task = self.task
            self._compared[case] = Comparison.of(
                task.outputs_of(case), partial(task.bounds, case), task.arithmetics
            )
        return self._compared[case]

    def wrong_parts(self, batch: Cases[Case]) -> dict[str, Array]:
        return {_PART: np.array([self.compare(case).wrong_count for case in batch.cases], np.int64)}

    def wrong(self, batch: Cases[Case]) -> Array:
        return self.wrong_parts(batch)[_PART] > 0

    def unit_of(self, part: str) -> str:
        return "values"

    def examine(self, batch: Cases[Case]) -> Evidence:
        evidence = Evidence()
        for case in batch.cases:
            for column, got, wrong in zip(
                self.task.results, case.outputs or (), self.compare(case).wrong, strict=True
            ):
                evidence += Evidence(checked=wrong.size)
                if len(places := np.flatnonzero(wrong)):
                    keys = seed_of(*case.shape, *case.why.encode()) + places.astype(np.uint64)
                    codes = np.resize(got, wrong.size)[places].astype(np.uint64)
                    mark = fingerprint(keys, codes, column.format or builtin("float64"))
                    evidence += Evidence(mismatches=len(places), fingerprint=mark)
        for case in sorted(batch.cases, key=lambda case: case.size):
            for words, count, may_be_allowed in unproved_outputs(case, self.compare(case)):
                allow = self.task.parameters.allow
                evidence += (
                    too_little(words, count, "values", evidence.checked, allow)
                    if may_be_allowed
                    else Evidence(unproved=words)
                )
        return evidence + self._strength(batch.cases, evidence.checked)

    def _strength(self, cases: Sequence[Case], checked: int) -> Evidence:
        """How wide the bound is on the largest shape. One that admits a result of zeros proves nothing."""
        size = max(case.size for case in cases)
        largest = sorted((case for case in cases if case.size == size), key=lambda case: case.why != ORDINARY)
        case = next((case for case in largest if not self.compare(case).is_vacuous), largest[0])
        compared = self.compare(case)
        if compared.is_vacuous and not compared.wrong_count:
            count = sum(fit.outside.size for fit in compared.fits)
            return too_little(
                why_vacuous(case, compared), count, "values", checked, self.task.parameters.allow
            )
        shares = [((fit.radius + fit.rounding) / fit.size, fit) for fit in compared.fits if fit.size]
        if not shares:
            return Evidence()
        noticed, fit = max(shares, key=lambda pair: pair[0])
        kind = f"a {fit.output.format.name}" if fit.output.format else "an integer"
        words = f"in {case}, {kind} result may be off by {percent_text(noticed)}, on average"
        if compared.ops.accumulator:
            words += f", when summing {precision_text(compared.ops.accumulator)}"
        used = max(fit.used for fit in compared.fits)
        return Evidence(behaviour={"bound": {words}}, facts={"bound": Bound(noticed=noticed, used=used)})

    def example_of(self, single: Cases[Case]) -> tuple[Example, Shape]:
        (case,) = single.cases
        compared = self.compare(case)
        index = next(index for index, wrong in enumerate(compared.wrong) if wrong.any())
        fit, wrong = (compared.worst or ())[index], compared.wrong[index]
        name = "the result" if len(compared.fits) == 1 else self.task.results[index].name
        fields: dict[str, Any] = {
            "input": case.words(self.task.operands) if case.operands else "your operands",
            "input_value": counted(case.size, "value") if case.operands else "",
            "kind": _PART,
        }
        if (count := fit.output.values.size) != wrong.size:
            reason = f"the target returned {counted(count, 'result')}, but should return {wrong.size:,}"
            return Example(**fields, where=case.located(f"in {case}"), reason=reason), (0,) * wrong.ndim
        place = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        allowed = fit.output.allowed(fit.exact.map(lambda end: np.atleast_1d(end[place])))
        ends = dict.fromkeys(_code_and_value(end[0], fit.output) for end in allowed)
        if to := fit.output.format:
            code = (case.outputs or ())[index].flat[wrong.argmax()]
            got, got_value = to.hex(code), value_text(code, to)
        else:
            got, got_value = _code_and_value(fit.output.values[place], fit.output)
        reason = "the result is outside the error bound"
        if inputs := self.task.reasons.get(case.why):
            reason += f". The inputs: {inputs}"
        if compared.ops.trace.has_float64:
            reason += ". The reference computes in float64, so it requires that precision of the kernel"
        example = Example(
            **fields,
            got=got,
            got_value=got_value,
            expected=" to ".join(code for code, _ in ends),
            expected_value=" to ".join(value for _, value in ends),
            where=case.located(f"{name} at {list(place)} in {case}"),
            reason=reason,
            extent=_extent(fit, wrong) if wrong.size > 1 else "",
            map=region_map(wrong),
        )
        return example, place

    def models(self, sample: Cases[Case]) -> Iterator[Model]:
        if fault := CauseSearch(self.task, {case: self.compare(case) for case in sample.cases}).first_fit():
            # The cases of a check or a capture are one batch, so the search has seen them all.
            yield Model(_PART, {fault.cause: fault.words}, lambda batch: np.zeros(len(batch), bool))


def _code_and_value(value: Any, output: Output) -> tuple[str, str]:
    if not (to := output.format):
        return f"{int(value):x}", str(int(value))
    code = int(nearest_codes(np.array([value], np.float64), to, IEEE)[0])
    return to.hex(code), value_text(code, to)


def _extent(fit: Fit, wrong: Array) -> str:
    """How many outputs are wrong, where, and by how much."""
    words = f"{np.count_nonzero(wrong):,} of {wrong.size:,} outputs of this array, in {region_text(wrong)}."
    with np.errstate(all="ignore"):
        errors = np.abs(fit.output.values[wrong] - fit.exact.middle[wrong])
    if len(finite := errors[np.isfinite(errors)]):
        words += (
            f" The largest error is {finite.max():.3g}, and a typical output is {fit.size / wrong.size:.3g}."
        )
    if count := np.count_nonzero(~np.isfinite(fit.output.values[wrong])):
        words += f" NaN or Inf: {count:,} of the wrong outputs."
    return words
