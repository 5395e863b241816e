"""Exact values beside the codes that a target rounded them to, and the kind of case that each is."""

from collections.abc import Iterable
from functools import cached_property, reduce
from operator import or_

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.arithmetic import zeroed
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import HALF
from floatproof.catalog.catalog import builtin
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.exact.mode import Leeway, Mode, Policy, Rounding
from floatproof.operations.batch import Batch
from floatproof.operations.codes import code_and_value, mix, value_text
from floatproof.operations.rounding.task import FaultyFormula, RoundingTask

KINDS = (
    *("signalling_nan", "quiet_nan", "infinity", "negative_zero", "zero", "overflow", "above_max"),
    *("subnormal_input", "underflow", "subnormal_result", "exact", "tie_after_even", "tie_after_odd"),
    *("near_tie", "carry", "inexact"),
)
"""The kinds of case, by which a report groups wrong results and a capture's coverage is told."""
REGIONS = ("NaNs", "infinities", "zeros", "overflows", "underflows", "subnormals", "normal values")
"""The ranges of the exact value. A converter has a branch for each, so each is diagnosed on its own."""
_SHOWN = Mode(Rounding.TOWARD_ZERO, Policy.NONSATURATING)


class Roundings(Batch):
    """Cases of an operation that rounds once, with their exact values."""

    task: RoundingTask

    @cached_property
    def operand_parts(self) -> list[shift.Parts]:
        return [
            shift.parts_of(self.arrays[name], format) for name, format in self.task.operand_formats.items()
        ]

    @cached_property
    def parts(self) -> shift.Parts:
        """Each row's result before it is rounded."""
        return self.parts_by(None, self.task.mode.rounding, flushes=False)

    def parts_by(self, formula: FaultyFormula | None, rule: str, flushes: bool) -> shift.Parts:
        """Each row's unrounded result under a model. It is cached, as many models differ only later."""
        if (key := (formula, rule, flushes)) not in self._known_parts:
            operands = self.operand_parts
            if flushes:
                operands = list(map(zeroed, operands, self.subnormal_operands))
            self._known_parts[key] = (formula or self.task).exact_parts(operands, rule)
        return self._known_parts[key]

    @cached_property
    def _known_parts(self) -> dict[object, shift.Parts]:
        return {}

    @cached_property
    def subnormal_operands(self) -> list[Array]:
        pairs = zip(self.operand_parts, self.task.operand_formats.values(), strict=True)
        return [
            (parts.exponent < format.min_exponent) & (parts.significand != 0) & (format.exponent_bits > 0)
            for parts, format in pairs
        ]

    @property
    def has_subnormal_operand(self) -> Array:
        return self.any_of(self.subnormal_operands)

    @property
    def has_nan_operand(self) -> Array:
        return self.any_of(parts.nan for parts in self.operand_parts)

    @cached_property
    def has_signalling_operand(self) -> Array:
        return self.any_of(
            format.is_nan(self.arrays[name]) & ((self.arrays[name] & format.quiet_mask) != format.quiet_mask)
            for name, format in self.task.operand_formats.items()
        )

    def any_of(self, masks: Iterable[Array]) -> Array:
        return reduce(or_, masks, np.zeros(len(self), bool))

    @cached_property
    def split(self) -> shift.Split:
        return shift.split_at(self.parts, self.task.to, whole_fraction=self.random is not None)

    @property
    def outputs(self) -> Array:
        return self.arrays["output"]

    @property
    def random(self) -> Array | None:
        return self.arrays.get("random")

    @property
    def flags(self) -> Array | None:
        return self.arrays.get("flags")

    @cached_property
    def free(self) -> Array:
        return shift.unspecified(self.parts, self.task.to, self.task.mode)

    @property
    def unspecified(self) -> dict[str, Array]:
        nan, zero = self.parts.nan, self.parts.zero
        if Leeway.ZERO_IS_UNDER in self.task.mode.leeway:
            # Of the zeros, only -0 is left open, as a negative number is.
            zero = np.zeros_like(zero)
        classes = {"nan": self.free & nan, "zero": self.free & zero, "negative": self.free & ~nan & ~zero}
        return {name: rows for name, rows in classes.items() if rows.any()}

    @property
    def magnitudes(self) -> tuple[Array, Format]:
        wide = builtin("float64")
        return shift.round_parts(self.parts, wide, _SHOWN), wide

    @cached_property
    def sizes(self) -> Array:
        return sizes_of(self.parts)

    @property
    def input_value(self) -> str:
        if len(self) > 1:
            return ""
        text = code_and_value if len(self.task.names) > 1 else value_text
        operands = self.task.operand_formats.items()
        return " and ".join(text(self.arrays[name][0], format) for name, format in operands)

    @property
    def fingerprint(self) -> int:
        # The flags count where the task asks for them. A capture's column of flags does not.
        if not self.task.gives_flags:
            return super().fingerprint
        return super().fingerprint + int(mix(mix(self.keys) ^ self.arrays["flags"]).sum(dtype=np.uint64))

    @property
    def overflows(self) -> Array:
        parts, mode = self.parts, self.task.mode
        ranks = shift.rounded_ranks(self.split, parts.negative, mode, self.random)
        return np.asarray(shift.overflows(parts, ranks, self.task.to, mode) & parts.finite)

    @property
    def _is_past_max(self) -> Array:
        to, parts = self.task.to, self.parts
        if isinstance(to, Integer):
            return self.overflows
        rank = self.split.rank + shift.ROUNDS_UP[Rounding.NEAREST_EVEN](self.split, parts.negative)
        return np.asarray(rank > to.max_rank)

    @cached_property
    def kinds(self) -> Array:
        """The index in KINDS of the first kind that applies to each row."""
        to, parts, split = self.task.to, self.parts, self.split
        rank, fraction = split
        last_mantissa = (1 << min(to.mantissa_bits, shift.LEADING_BIT)) - 1
        # Within 1/256 of a step, or one step of the source where that is more.
        near_bits = 8 if isinstance(to, Integer) else min(max(self.task.exact_bits - to.mantissa_bits, 2), 8)
        conditions = [
            self.has_signalling_operand,
            self.has_nan_operand | parts.nan,
            parts.infinite,
            parts.zero & parts.negative,
            parts.zero,
            self._is_past_max,
            (rank == to.max_rank) & (fraction != 0),
            self.has_subnormal_operand,
            rank < int(to.has_zero),
            (rank < to.min_normal_rank) & (to.exponent_bits > 0),
            fraction == 0,
            (fraction == HALF) & ((rank & 1) == 0),
            fraction == HALF,
            distance_from_tie(split) <= (1 << (64 - near_bits)),
            ((rank & last_mantissa) == last_mantissa) & (fraction > HALF),
        ]
        indices = np.arange(len(KINDS), dtype=np.uint8)
        return np.select(conditions, list(indices[:-1]), indices[-1])

    @cached_property
    def regions(self) -> Array:
        """The index in REGIONS of the first region that applies to each row."""
        to, parts, (rank, fraction) = self.task.to, self.parts, self.split
        is_above = self.overflows if isinstance(to, Integer) else (rank + (fraction != 0) > to.max_rank)
        conditions = [
            self.has_nan_operand | parts.nan,
            parts.infinite,
            parts.zero,
            is_above,
            rank < int(to.has_zero),
            self.has_subnormal_operand | ((rank < to.min_normal_rank) & (to.exponent_bits > 0)),
        ]
        indices = np.arange(len(REGIONS), dtype=np.uint8)
        return np.select(conditions, list(indices[:-1]), indices[-1])

    @property
    def classes(self) -> Array:
        return np.asarray(2 * self.kinds + self.parts.negative)

    def is_kind(self, *names: str) -> Array:
        return self.any_of(self.kinds == KINDS.index(name) for name in names)

    def is_in(self, *regions: str) -> Array:
        return self.any_of(self.regions == REGIONS.index(region) for region in regions)


class ShownByOperand(Roundings):
    """A batch whose reports give ranges of the first operand, as for a cast or a comparison."""

    @property
    def magnitudes(self) -> tuple[Array, Format]:
        return self.arrays[self.task.names[0]], self.task.source


def sizes_of(parts: shift.Parts) -> Array:
    """Each magnitude, as the bits of a float64. They sort as the magnitudes do."""
    wide = builtin("float64")
    return np.asarray(shift.round_parts(parts, wide, _SHOWN) & wide.rank_mask)


def distance_from_tie(split: shift.Split) -> Array:
    return np.where(split.fraction >= HALF, split.fraction - HALF, HALF - split.fraction)
