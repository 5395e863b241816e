"""The reference of a quantizer to an integer format: counts, shows and explains the wrong values."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integers import decoded, encoded
from floatproof.arrays.nearest import (
    MAX_ERROR_RATIO,
)
from floatproof.catalog.integer import CODES
from floatproof.operations.cases import ORDINARY, Case, Cases
from floatproof.operations.codes import mix, percent_text, seed_of
from floatproof.operations.diagnosis import Model
from floatproof.operations.evidence import Evidence, too_little
from floatproof.operations.integers.columns import rows_of
from floatproof.operations.integers.faults import Named
from floatproof.operations.integers.quantization import (
    ELEMENTS,
    LAYOUT,
    NAN,
    SCALE,
    IntegerQuantizing,
    Quantization,
)
from floatproof.operations.shaped import ShapedReference
from floatproof.operations.shapes import Shape
from floatproof.reports.causes import UNPROVED
from floatproof.reports.schema import Example
from floatproof.reports.wording import counted

_DIAGNOSED = range(1 << 10, 1 << 16)
"""The sizes of the cases in which a cause is looked for."""
_MOST_DIAGNOSED = 8


@dataclass(frozen=True, eq=False)
class IntegerReference(ShapedReference[Cases[Case]]):
    task: IntegerQuantizing
    _counts: WeakKeyDictionary[Case, dict[str, int]] = field(default_factory=WeakKeyDictionary)
    _unproved: WeakKeyDictionary[Case, int] = field(default_factory=WeakKeyDictionary)
    _unfitting: set[str] = field(default_factory=set)
    """The recipes that some case so far does not follow."""

    def _judged(self, case: Case) -> tuple[Quantization | None, dict[str, Array]]:
        if not (quantization := self._read(case)):
            return None, {LAYOUT: np.ones(case.shape, bool)}
        with np.errstate(all="ignore"):
            masks = quantization.wrong()
        self._unproved[case] = int(masks.pop(UNPROVED).sum())
        return quantization, masks

    def _misfit(self, case: Case) -> str:
        """Why a case's results cannot be read, in words."""
        shapes = self.task.columns.shapes(case.shape)
        for column, output, due in zip(self.task.results, case.outputs or (), shapes, strict=True):
            if output.size != math.prod(due):
                noun = "bytes" if self.task.to.pieces else column.name
                words = f"the target returned {output.size:,} {noun}, but should return {math.prod(due):,}"
                may_be_packed = column.name == CODES and self.task.to.element.bits < 8
                hint = ". If the codes are packed, give --layout. If they come last, give --returns"
                return words + hint * (may_be_packed and output.size < math.prod(due))
            if int(output.max(initial=0)) >> column.bits:
                return f"the target returned {column.name} that do not fit in {column.bits} bits"
        return ""

    def wrong_parts(self, batch: Cases[Case]) -> dict[str, Array]:
        for case in batch.cases:
            if case not in self._counts:
                self._counts[case] = {part: int(mask.sum()) for part, mask in self._judged(case)[1].items()}
        parts = (LAYOUT, NAN, SCALE, ELEMENTS)
        return {part: np.array([self._counts[case].get(part, 0) for case in batch.cases]) for part in parts}

    def wrong(self, batch: Cases[Case]) -> Array:
        return np.asarray(sum(self.wrong_parts(batch).values()) > 0)

    def unit_of(self, part: str) -> str:
        return "values"

    def examine(self, batch: Cases[Case]) -> Evidence:
        evidence, format = Evidence(), self.task.to
        for case, is_wrong in zip(batch.cases, self.wrong(batch), strict=True):
            count, marks = sum(self._counts[case].values()), 0
            if is_wrong:
                places = np.flatnonzero(np.logical_or.reduce(list(self._judged(case)[1].values())))
                marks = int(
                    mix(seed_of(*case.shape, *case.why.encode()) + places.astype(np.uint64)).sum(
                        dtype=np.uint64
                    )
                )
                self._unfitting.update(format.recipes)
            elif format.recipes.keys() - self._unfitting and (quantization := self._read(case)):
                fitting = [name for name in format.recipes if name not in self._unfitting]
                self._unfitting.update(
                    name for name in fitting if not quantization.follows(format.recipes[name])
                )
            evidence += Evidence(checked=case.size, mismatches=count, fingerprint=marks)
        if refitted := sum(self._unproved.get(case, 0) for case in batch.cases):
            words = (
                "Some codes are not the nearest for the returned scale, but are for another scale. "
                "That is right only if the quantizer fits each scale after it has chosen the codes."
            )
            return evidence + too_little(
                words, refitted, "values", evidence.checked, self.task.parameters.allow
            )
        return evidence + self._strength(batch, evidence)

    def _read(self, case: Case) -> Quantization | None:
        if self._misfit(case):
            return None
        with np.errstate(all="ignore"):
            return Quantization(self.task, case, rows_of(self.task.columns, case.outputs or (), case.shape))

    def _strength(self, batch: Cases[Case], so_far: Evidence) -> Evidence:
        """The bound in numbers. An error far above plain rounding's is unproved.

        The error counts in every recorded case, and in the largest ordinary case of a check.
        """
        largest = max(batch.cases, key=lambda case: (case.why in (ORDINARY, ""), min(case.size, 1 << 17)))
        rule = self.task.setting.scale_rule
        if so_far.mismatches or (rule and not self.task.to.recipe(rule).is_formula):
            return Evidence()
        recorded = (case for case in batch.cases if not case.why and case is not largest)
        for case in (*recorded, largest):
            quantization = self._read(case)
            assert quantization is not None
            with np.errstate(all="ignore"):
                signal, noise, plain_noise = (energies.sum() for energies in quantization.measured[:3])
            tolerance = percent_text(float(np.median(quantization.slack.relative.clip(0, 1))))
            words = f"each code is the nearest for its scale, or would be if its input moved by {tolerance}"
            if rule or not noise:
                continue
            times = f"{noise / plain_noise:.2f} times" if plain_noise else "infinitely many times"
            words += f". In {case}, the squared error is {times} that of plain rounding"
            # Among few values the ratio is a matter of chance, unless the values are lost.
            is_telling = (plain_noise and case.size >= _DIAGNOSED.start) or 4 * noise > signal
            is_large = is_telling and noise > MAX_ERROR_RATIO * plain_noise
            if is_large and not quantization.has_the_fields_of_a_recipe():
                words += f", and a pass allows {MAX_ERROR_RATIO:g} times."
                return too_little(words, case.size, "values", so_far.checked, self.task.parameters.allow)
        return Evidence(behaviour={"judged": {words}})

    def conclusions(self, evidence: Evidence) -> dict[str, Any]:
        fitting = [name for name in self.task.to.recipes if name not in self._unfitting]
        rule = self.task.setting.scale_rule
        return super().conclusions(evidence) | {"scale_rule": [rule] if rule else fitting}

    def example_of(self, single: Cases[Case]) -> tuple[Example, Shape]:
        (case,) = single.cases
        quantization, masks = self._judged(case)
        part = next(part for part, mask in masks.items() if mask.any())
        fields: dict[str, Any] = {"input": case.words(self.task.operands), "kind": part}
        if quantization is None:
            where = case.located(f"in {case}")
            return Example(
                **fields, input_value=counted(case.size, "value"), where=where, reason=self._misfit(case)
            ), (0, 0)
        rows, inputs, rule = quantization.rows, quantization.inputs, self.task.setting.scale_rule
        with np.errstate(all="ignore"):
            errors = np.where(
                masks[part],
                np.nan_to_num(np.abs(rows.values - inputs) / rows.spread(np.abs(quantization.extremes.peak))),
                -1,
            )
            row, column = place = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
            group = row, column // rows.width
            stored = ", ".join(f"{name} = {values[group]:.7g}" for name, values in rows.fields.items())
            due = quantization.by(self.task.to.recipe(rule)) if rule else None
            if part == ELEMENTS:
                codes = self.task.to.codes
                nearest = decoded(encoded(rows.quotients(inputs), codes), codes)
                is_exact = due and not self.task.to.recipe(rule).is_formula
                got, expected = (
                    f"{x[place]:.7g}" for x in (rows.elements, due.elements if due and is_exact else nearest)
                )
                got = f"the byte {rows.codes[place]:02x}, which is no code" if got == "nan" else got
                reason = f"with {stored}, the code before rounding is {rows.quotients(inputs)[place]:.7g}"
            else:
                ends = [due.scale[group]] if due else [end[group] for end in quantization.usual_scales()]
                got, expected = (
                    stored,
                    "a scale of " + " to ".join(dict.fromkeys(f"{end:.7g}" for end in ends)),
                )
                if not due and min(ends) <= abs(rows.scale[group]) <= max(ends):
                    expected = "a range of codes that covers all the group's inputs"
                low, high, _ = (extreme[group] for extreme in quantization.extremes)
                reason = f"the group's inputs run from {low:.7g} to {high:.7g}"
                reason += f", and this one comes back as {rows.values[place]:.7g}"
        inputs_words = self.task.reasons.get(case.why) if case.why != ORDINARY else None
        return Example(
            **fields,
            input_value=f"{inputs[place]:.9g}",
            got=got,
            expected=expected,
            got_value=got,
            expected_value=expected,
            where=case.located(f"row {row}, column {column} in {case}"),
            reason=reason + (f". This test case: {inputs_words}" if inputs_words else ""),
        ), place

    def models(self, sample: Cases[Case]) -> Iterator[Model]:
        """For each part, the cause that most of its cases of a middling size show."""
        for part, counts in self.wrong_parts(sample).items():
            cases = [
                case for case, count in zip(sample.cases, counts, strict=True) if count and part != LAYOUT
            ]
            cases = [case for case in cases if case.size in _DIAGNOSED] or sorted(
                cases, key=lambda case: case.size
            )[:1]
            found: list[Named | None] = []
            for case in cases[:: len(cases) // _MOST_DIAGNOSED + 1]:
                quantization, masks = self._judged(case)
                with np.errstate(all="ignore"):
                    found.append(quantization.cause_of(part, masks[part]) if quantization else None)
            for cause, count in Counter(named and named.cause for named in found).most_common(1):
                if cause and 2 * count > len(found):
                    words = next(named.words for named in reversed(found) if named and named.cause == cause)
                    yield Model(part, {cause: words}, lambda batch: np.zeros(len(batch), bool))
