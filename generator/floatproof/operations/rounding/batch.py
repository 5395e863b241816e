"""Exact values beside the codes that a target rounded them to, and the kind of case that each is."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import HALF
from floatproof.catalog.format import Format
from floatproof.exact.mode import Rounding
from floatproof.operations.batch import Batch
from floatproof.operations.codes import code_and_value, value_text

if TYPE_CHECKING:
    from floatproof.operations.rounding.operation import RoundsOnce

KINDS = (
    *("signalling_nan", "quiet_nan", "infinity", "negative_zero", "zero", "overflow", "above_max"),
    *("subnormal_input", "underflow", "subnormal_result", "exact", "tie_after_even", "tie_after_odd"),
    *("near_tie", "carry", "inexact"),
)


class Roundings(Batch):
    task: "RoundsOnce"

    @cached_property
    def exact(self) -> Array:
        """Each row's result before it is rounded, as a code of the task's `exact_format`."""
        return self.task.exact_codes(*(self.arrays[name] for name in self.task.names))

    @cached_property
    def parts(self) -> shift.Parts:
        return shift.parts_of(self.exact, self.task.exact_format)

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
        return shift.unspecified(self.parts, self.task.to)

    @property
    def unspecified(self) -> dict[str, Array]:
        nan, zero = self.parts.nan, self.parts.zero
        classes = {"nan": self.free & nan, "zero": self.free & zero, "negative": self.free & ~nan & ~zero}
        return {name: rows for name, rows in classes.items() if rows.any()}

    @property
    def invalid(self) -> Array:
        """The rows that make a NaN out of operands that are none, as zero times infinity does."""
        operands = zip(self.task.names, self.task.sources, strict=True)
        has_a_nan = np.logical_or.reduce([source.is_nan(self.arrays[name]) for name, source in operands])
        return np.asarray(self.parts.nan & ~has_a_nan)

    @property
    def magnitudes(self) -> tuple[Array, Format]:
        return self.exact, self.task.exact_format

    @property
    def input_value(self) -> str:
        if len(self) > 1:
            return ""
        text = code_and_value if len(self.task.names) > 1 else value_text
        operands = zip(self.task.names, self.task.sources, strict=True)
        return " and ".join(text(self.arrays[name][0], source) for name, source in operands)

    @cached_property
    def kinds(self) -> Array:
        """For each row, the index in KINDS of the first kind that applies."""
        source, to, parts, split = self.task.exact_format, self.task.to, self.parts, self.split
        rank, fraction = split
        last_mantissa = (1 << to.mantissa_bits) - 1
        # Within 1/256 of a step, or one step of the source where that is more.
        near_bits = min(max(source.mantissa_bits - to.mantissa_bits, 2), 8)
        conditions = [
            parts.nan & ((self.exact & source.quiet_mask) != source.quiet_mask),
            parts.nan,
            parts.infinite,
            parts.zero & parts.negative,
            parts.zero,
            rank + shift.ROUNDS_UP[Rounding.NEAREST_EVEN](split, parts.negative) > to.max_rank,
            (rank == to.max_rank) & (fraction != 0),
            (parts.exponent < source.min_exponent) & (source.exponent_bits > 0),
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

    def is_kind(self, *names: str) -> Array:
        return np.isin(self.kinds, [KINDS.index(name) for name in names])


def distance_from_tie(split: shift.Split) -> Array:
    return np.where(split.fraction >= HALF, split.fraction - HALF, HALF - split.fraction)
