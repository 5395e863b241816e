"""Judges one quantized tensor: each code must be the nearest, under a scale that suits its group."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integer_recipes import Extremes, IntegerQuantizer
from floatproof.arrays.integers import IntegerRows
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.nearest import (
    FLOAT32_ERROR,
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
from floatproof.catalog.integer import IntegerFormat, IntegerRecipe
from floatproof.operations.batch import Signature
from floatproof.operations.cases import Case
from floatproof.operations.integers.columns import IntegerColumns
from floatproof.operations.integers.faults import Named, Suspect, misreading_of, refitted_groups, rounding_of
from floatproof.reports.causes import UNPROVED

SCALE, ELEMENTS, LAYOUT, NAN = "scale", "elements", "layout", "nan_from_finite"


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
