"""The reference of a quantizer to an integer format: each code is the nearest, under a scale that suits."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integer_recipes import Extremes, IntegerQuantizer
from floatproof.arrays.integers import IntegerRows, decoded, encoded
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.nearest import (
    FLOAT32_ERROR,
    MAX_ERROR_RATIO,
    SCALE_FLOOR,
    BlockErrors,
    block_errors,
    coarse_blocks,
    dropped_groups,
    field_errors,
    fitting_factors,
    not_nearest,
    of_blocks,
    slack_of,
)
from floatproof.catalog.format import Format
from floatproof.catalog.integer import CODES, IntegerFormat, IntegerRecipe
from floatproof.operations.batch import Signature
from floatproof.operations.cases import ORDINARY, Case, Cases
from floatproof.operations.codes import mix, percent_text, seed_of
from floatproof.operations.diagnosis import Model
from floatproof.operations.evidence import Evidence, too_little
from floatproof.operations.integers.columns import IntegerColumns, rows_of
from floatproof.operations.integers.faults import Named, Suspect, misreading_of, refitted_groups, rounding_of
from floatproof.operations.shaped import ShapedReference
from floatproof.operations.shapes import Shape
from floatproof.reports.causes import UNPROVED
from floatproof.reports.schema import Example
from floatproof.reports.wording import counted

SCALE, ELEMENTS, LAYOUT, NAN = "scale", "elements", "layout", "nan_from_finite"
_DIAGNOSED = range(1 << 10, 1 << 16)
"""The sizes of the cases in which a cause is looked for."""
_MOST_DIAGNOSED = 8


class IntegerQuantizing(Signature):
    reasons: ClassVar[Mapping[str, str]]
    source: Format
    to: IntegerFormat

    @cached_property
    def columns(self) -> IntegerColumns:
        return IntegerColumns(self.to, self.setting.layout)

    def inputs_of(self, case: Case) -> Array:
        return values_of(case.operands[0], self.source).astype(np.float32)


class Quantization:
    """One tensor beside what a target made of it."""

    def __init__(self, task: IntegerQuantizing, case: Case, rows: IntegerRows) -> None:
        self.task, self.case, self.rows, self.inputs = task, case, rows, task.inputs_of(case)
        self.slack, self.extremes = slack_of(rows, task.source), Extremes.of(self.inputs, task.to)

    @cached_property
    def measured(self) -> BlockErrors:
        return block_errors(self.rows, self.inputs, self.slack, self.extremes)

    def by(self, recipe: IntegerRecipe) -> IntegerRows:
        quantizer = IntegerQuantizer(self.task.to, recipe, self.task.source)
        return quantizer.rows(self.inputs, quantizer.steps(self.extremes, self.rows.fields))

    def differences(self, recipe: IntegerRecipe) -> tuple[Array, Array]:
        """The values whose fields, and whose codes, are not a recipe's. A group of zeros may have any."""
        rows, due = self.rows, self.by(recipe)
        is_free = (self.extremes.peak == 0) & (rows.of_groups(np.add, np.abs(rows.values)) == 0)
        fields = np.logical_or.reduce([rows.fields[name] != values for name, values in due.fields.items()])
        codes = (rows.elements != due.elements) & ~rows.spread(is_free | fields)
        return rows.spread(fields & ~is_free), codes

    def follows(self, recipe: IntegerRecipe) -> bool:
        return not any(mask.any() for mask in self.differences(recipe))

    def _refitted(self, far_codes: Array) -> Array:
        """Those far codes that are all the nearest under another scale, in a group whose error is not large.

        A search may choose the codes first, and then fit the scale to them, as ggml's reference IQ4_NL does.
        """
        rows, format, inputs = self.rows, self.task.to, self.inputs
        if not (format.is_searched and format.is_symmetric and len(format.fields) == 1 and far_codes.any()):
            return np.zeros_like(far_codes)
        low, high = fitting_factors(rows, inputs, self.slack)
        low, high = rows.of_groups(np.maximum, low), rows.of_groups(np.minimum, high)
        return np.asarray(far_codes & rows.spread((low <= high) & ~coarse_blocks(rows, self.measured)))

    def wrong(self) -> dict[str, Array]:
        """The wrong values of each part, and under UNPROVED those that may be right."""
        rows, format, rule = self.rows, self.task.to, self.task.setting.scale_rule
        is_nan = rows.spread(~np.isfinite(rows.scale + rows.offset + rows.zero_point))
        recipe = None if rule is None else format.recipe(rule)
        if recipe and not recipe.is_formula:
            scales, codes = self.differences(recipe)
        else:
            codes = not_nearest(rows, self.inputs, self.slack) | np.isnan(rows.elements)
            scales = rows.spread(self._differs_from(recipe, 1)) if recipe else self._unsuitable_scales()
            if scales.any() and not recipe and any(map(self.follows, format.recipes.values())):
                scales = np.zeros_like(scales)
            # A wrong code spoils its block's error, which then says nothing of the scale.
            scales = scales & ~self._in_blocks(self.measured.wrong > 0) if not recipe else scales
        codes &= ~is_nan & ~scales
        refitted = self._refitted(codes & (recipe is None))
        return {NAN: is_nan, SCALE: scales & ~is_nan, ELEMENTS: codes & ~refitted, UNPROVED: refitted}

    def _in_blocks(self, of_blocks: Array) -> Array:
        columns = self.inputs.shape[1]
        return np.repeat(of_blocks, min(self.task.to.extent.columns or columns, columns), axis=1)[:, :columns]

    @property
    def _scale_errors(self) -> Array:
        """How far two right computations of a scale may lie apart."""
        return np.asarray(
            2 * field_errors(self.rows)[0] + self.slack.relative.clip(0, 2**-6) * np.abs(self.rows.scale)
        )

    def _differs_from(self, recipe: IntegerRecipe, steps: int) -> Array:
        """The groups with another scale than a recipe's, or that are shifted by more than so many steps."""
        rows, due = self.rows, self.by(recipe)
        differs = np.abs(rows.scale - due.scale) > self._scale_errors
        differs |= np.abs(rows.zero_point - due.zero_point) > steps
        differs |= np.abs(rows.offset - due.offset) > steps * np.abs(due.scale) + 2 * field_errors(rows)[1]
        return np.asarray(differs & (self.extremes.peak != 0))

    def has_the_fields_of_a_recipe(self) -> bool:
        """Whether the scales are one recipe's, but for their rounding. A shift may differ by a tie."""
        with np.errstate(all="ignore"):
            return not all(self._differs_from(recipe, 1).any() for recipe in self.task.to.recipes.values())

    def usual_scales(self) -> tuple[Array, Array]:
        """Each group's least and greatest scale under a plain rule: amax / 128 and / 127 in INT8."""
        format, (bottom, top) = self.task.to, self.task.to.reach
        low, high, peak = (extreme.astype(float) for extreme in self.extremes)
        if format.is_symmetric:
            return np.abs(peak) / max(top, -bottom), np.abs(peak) / min(top, -bottom)
        gap = (top - bottom) / (len(format.codes.levels) - 1)
        # A signed element may leave out its least value, as INT8 often does.
        least_used = max(top - bottom - gap * bool(format.element.sign_bits), gap)
        return (high - low) / (top - bottom + gap), (np.maximum(high, 0) - np.minimum(low, 0)) / least_used

    def _unsuitable_scales(self) -> Array:
        """The blocks whose fields no plain rule gives, and whose error no search would have settled for."""
        rows, format, measured = self.rows, self.task.to, self.measured
        if format.is_searched:
            has_dropped = of_blocks(np.logical_or, dropped_groups(rows, self.inputs), format)
            return self._in_blocks(coarse_blocks(rows, measured) | has_dropped)
        (least, most), size, errors = self.usual_scales(), np.abs(rows.scale), self._scale_errors
        is_unusual = (size < least - errors) | (size > most + errors + SCALE_FLOOR)
        # A plain rule clips by up to one step, as amax / 128 does. A rounded zero point clips by half a step.
        step = (
            np.diff(format.codes.levels).max() * (most + errors + SCALE_FLOOR) / (1 + format.has_zero_points)
        )
        limit = step + self.slack.absolute + 2 * np.abs(self.extremes.peak) * self.slack.relative.clip(0, 1)
        is_unusual |= rows.of_groups(np.maximum, np.abs(rows.values - self.inputs)) > limit
        for recipe in format.recipes.values():
            is_unusual &= is_unusual.any() and self._differs_from(recipe, 0)
        noise, plain_noise = measured.noise, measured.plain_noise
        if format.extent.rows != 1:
            noise, plain_noise = noise.sum(), plain_noise.sum()
        is_worse = noise > plain_noise * (1 + FLOAT32_ERROR)
        return self._in_blocks(of_blocks(np.logical_or, is_unusual, format) & is_worse)

    def cause_of(self, part: str, wrong: Array) -> Named | None:
        rows = self.rows
        if part == NAN:
            return Named(NAN, "a scale is NaN or Inf, although the inputs are finite")
        if part == ELEMENTS:
            suspect = Suspect(rows, self.inputs.astype(float), self.slack, wrong)
            has_far_codes = not_nearest(rows, self.inputs, self.slack).any()
            return (
                (rounding_of(suspect) or misreading_of(suspect) or refitted_groups(suspect))
                if has_far_codes
                else None
            )
        if self.task.setting.scale_rule:
            return Named(
                "different_scale_rule", f"the scales are not those of {self.task.setting.scale_rule}"
            )
        is_wrong, (least, most) = rows.of_groups(np.logical_or, wrong), self.usual_scales()
        size = np.abs(rows.scale)
        if (size > most)[is_wrong].all():
            return Named(
                "scale_wastes_range", "the scales are too large, so part of the element's range is unused"
            )
        if (size < least)[is_wrong].all():
            return Named("scale_clips", "the scales are too small, so the largest values are clipped")
        if not (self.task.to.is_symmetric or self.task.to.is_searched):
            words = "the range of the codes misses some inputs, so a zero point or an offset is wrong"
            return Named("wrong_offset", words)
        return None


@dataclass(frozen=True, eq=False)
class IntegerReference(ShapedReference[Cases[Case]]):
    task: IntegerQuantizing
    _counts: WeakKeyDictionary[Case, dict[str, int]] = field(default_factory=WeakKeyDictionary)
    _unproved: WeakKeyDictionary[Case, int] = field(default_factory=WeakKeyDictionary)
    _unfitting: set[str] = field(default_factory=set)
    """The recipes that some case so far does not follow."""

    def _judged(self, case: Case) -> tuple[Quantization | None, dict[str, Array]]:
        if self._misfit(case):
            return None, {LAYOUT: np.ones(case.shape, bool)}
        with np.errstate(all="ignore"):
            quantization = Quantization(
                self.task, case, rows_of(self.task.columns, case.outputs or (), case.shape)
            )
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
        return (
            None
            if self._misfit(case)
            else Quantization(self.task, case, rows_of(self.task.columns, case.outputs or (), case.shape))
        )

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
                noise, plain_noise = (
                    quantization.measured.noise.sum(),
                    quantization.measured.plain_noise.sum(),
                )
            tolerance = percent_text(float(np.median(quantization.slack.relative.clip(0, 1))))
            words = f"each code is the nearest for its scale, or would be if its input moved by {tolerance}"
            if rule or not (noise and plain_noise):
                continue
            words += (
                f". In {case}, the squared error is {noise / plain_noise:.2f} times that of plain rounding"
            )
            is_large = noise > MAX_ERROR_RATIO * plain_noise and case.size >= _DIAGNOSED.start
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
