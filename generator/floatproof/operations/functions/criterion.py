"""Which results of a function pass: the correctly rounded one, and those within a limit in ulps."""

from typing import Any

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.catalog.block import FLOAT32
from floatproof.intervals.ops import FUNCTION_ULPS
from floatproof.operations.codes import agrees
from floatproof.operations.functions.batch import Evaluations
from floatproof.operations.functions.formulas import ACTIVATIONS, TEXTBOOK
from floatproof.operations.functions.parameters import CORRECT_ROUNDING
from floatproof.operations.rounding.criterion import RoundingCriterion
from floatproof.reports.accuracy import NOT_FINITE, SPECIAL, TOO_FAR, ulps_text

_BELOW_ONE = float(np.nextafter(1, 0))
_UNDER_FLOAT32 = float(FLOAT32.min_positive) / 2
_UNEXPLAINED = {
    NOT_FINITE: "the exact result is finite and in range, but the target gives NaN or Inf",
    SPECIAL: "the result for a special input, such as a zero or an infinity, does not follow IEEE 754",
}


class FunctionCriterion(RoundingCriterion):
    """Accepts the correctly rounded result and, unless the input is a special one, those near enough."""

    def __str__(self) -> str:
        return f"{super().__str__()} {self.limit}"

    @property
    def limit(self) -> float:
        """The largest error that passes."""
        usual = FUNCTION_ULPS if self.task.to.precision >= FLOAT32.precision else _BELOW_ONE
        return self.task.setting.max_ulp or usual

    @property
    def textbook(self) -> str | None:
        """The formula whose error in float32 passes too."""
        return None if self.task.setting.max_ulp else TEXTBOOK.get(self.task.op)

    @property
    def bound(self) -> str:
        if self.limit == CORRECT_ROUNDING:
            return "correct rounding"
        limit = "less than 1 ulp" if self.limit == _BELOW_ONE else f"at most {ulps_text(self.limit)}"
        return f"{limit}, or the error that {self.textbook} can have in float32" if self.textbook else limit

    def has_right_output(self, batch: Any, expected: Array) -> Array:
        right = super().has_right_output(batch, expected)
        if self.limit == CORRECT_ROUNDING or right.all():
            return right
        to = self.task.to
        is_near = (batch.errors <= self.limit) & ~batch.is_special & (batch.split.rank <= to.max_rank)
        if self.task.op not in ACTIVATIONS:
            # IEEE 754 keeps the sign in an underflow.
            may_differ = ((expected & to.rank_mask) != 0) | ((batch.got == 0) & (not to.has_negative_zero))
            is_near &= (np.signbit(batch.got) == batch.parts.negative) | may_differ
        right |= is_near
        if (above := batch.is_above_max & ~batch.is_special & ~right).any():
            # Just above max, the neighbour on the far side is whatever an overflow gives.
            past = shift.codes_of(
                batch.parts, batch.split, np.full(len(batch), to.max_rank + 2), to, self.mode
            )
            right |= above & agrees(batch.outputs, past, to, self.nan_codes)
        if self.textbook:
            # Further out, the formula's interval grows with x, though any erf or tanh gives exactly -1.
            right |= batch.is_within(self.textbook, ~right & (np.abs(batch.exact) >= _UNDER_FLOAT32))
        return right

    def has_wrong_flags(self, batch: Any, flags: Array, expected: Array) -> Array:
        return self.has_stray_flags(batch, flags, expected)

    def unjudged(self, batch: Any) -> Array:
        return np.asarray(batch.free | batch.is_reported_apart | ~batch.is_asked)

    def regions(self, batch: Any) -> dict[str, Array]:
        assert isinstance(batch, Evaluations)
        is_lost = batch.is_measured & ~np.isfinite(batch.got)
        return {
            NOT_FINITE: is_lost,
            SPECIAL: batch.is_special & ~is_lost,
            TOO_FAR: ~(batch.is_special | is_lost),
        }

    def unexplained(self, part: str) -> str:
        return _UNEXPLAINED.get(part) or super().unexplained(part)
