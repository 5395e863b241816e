"""Whole models of faulty rounding. Each gives an output for every input."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.arrays.codec import WIDEN
from floatproof.arrays.shift import HALF, Parts, Split
from floatproof.catalog.format import Format
from floatproof.exact.mode import STOCHASTIC, Mode, Rounding
from floatproof.operations.codes import agrees, is_code
from floatproof.operations.reference import Causes
from floatproof.operations.rounding.batch import Roundings


def _tie_goes_up_if(split: Split, up: Array) -> Array:
    return np.asarray((split.fraction > HALF) | ((split.fraction == HALF) & up))


RULES: dict[str, shift.RoundsUp] = shift.ROUNDS_UP | {
    "nearest, ties toward zero": lambda split, negative: split.fraction > HALF,
    "nearest, ties to odd": lambda split, negative: _tie_goes_up_if(split, (split.rank & 1) == 0),
    "nearest, ties toward positive": lambda split, negative: _tie_goes_up_if(split, ~negative),
    "nearest, ties toward negative": lambda split, negative: _tie_goes_up_if(split, negative),
    "away from zero": lambda split, negative: split.fraction != 0,
}
TWINS_IF_UNSIGNED = (
    Rounding.TOWARD_NEGATIVE,
    "away from zero",
    "nearest, ties toward positive",
    "nearest, ties toward negative",
)
"""Without negative numbers, each of these is another rule over again."""
FLUSHES = {
    "before": "inputs below the smallest normal value give zero",
    "after": "subnormal results become zero",
    "tiny": "results that are tiny after rounding become zero",
}
ZERO_SIGNS = {"all": "every zero is +0", "input": "-0 gives +0", "underflow": "a negative underflow gives +0"}


@dataclass(frozen=True)
class RoundingModel:
    to: Format
    mode: Mode
    """Decides what an overflow gives."""
    rule: str
    """Decides between two neighbours."""
    through: Format | None = None
    flushes_input: bool = False
    flushes_output: str | None = None
    overflows_early: bool = False
    loses_zero_sign: str | None = None
    loses_nan: bool = False

    def outputs(self, batch: Roundings) -> Array:
        parts, to = batch.parts, self.to
        if self.flushes_input:
            parts = _zeroed(parts, parts.exponent < batch.task.exact_format.min_exponent)
        if self.through:
            parts = shift.parts_of(shift.round_parts(parts, self.through, WIDEN), self.through)
        split = shift.split_at(parts, to, whole_fraction=batch.random is not None)
        rank = self._rounded(split, parts, batch)
        if self.flushes_output:
            judged = {"before": split.rank, "after": rank}.get(self.flushes_output)
            if judged is None:
                judged = self._rounded(shift.split_at(parts, to, subnormals=False), parts, batch)
            rank = np.where(judged < to.min_normal_rank, 0, rank)
        if self.overflows_early:
            rank = np.where(split.rank + (split.fraction != 0) > to.max_rank, to.max_rank + 1, rank)
        codes = shift.codes_of(parts, split, rank, to, self.mode)
        if self.loses_zero_sign:
            losing = {"input": batch.parts.zero, "underflow": ~batch.parts.zero}.get(
                self.loses_zero_sign, True
            )
            codes[(codes == to.sign_mask) & losing] = 0
        return codes

    def _rounded(self, split: Split, parts: Parts, batch: Roundings) -> Array:
        if self.rule in STOCHASTIC:
            return shift.rounded_ranks(
                split, parts.negative, self.mode._replace(rounding=Rounding(self.rule)), batch.random
            )
        return np.asarray(split.rank + RULES[self.rule](split, parts.negative))

    def free(self, batch: Roundings) -> Array:
        """The inputs whose outputs the model leaves open."""
        return np.asarray(batch.free | (batch.parts.nan & self.loses_nan))

    def wrong(self, batch: Roundings) -> Array:
        no_code = batch.parts.nan & self.loses_nan & ~is_code(batch.outputs, self.to)
        return np.asarray(
            (~agrees(batch.outputs, self.outputs(batch), self.to) & ~self.free(batch)) | no_code
        )

    def reproduces(self, batch: Roundings) -> bool:
        return not self.wrong(batch).any()

    def causes(self, allowed: list[Mode], others: Iterable["RoundingModel"] = ()) -> Causes:
        """Each way in which it departs from the allowed modes. `others` have the same faults, and fit too."""
        return dict(self._causes(allowed, others))

    def _causes(self, allowed: list[Mode], others: Iterable["RoundingModel"]) -> Iterator[tuple[str, str]]:
        wanted = allowed[0].rounding
        if self.through:
            names = dict.fromkeys(model.through.name for model in (self, *others) if model.through)
            yield "double_rounding", f"it rounds twice, through {' or '.join(names)}"
        if all(mode.rounding != self.rule for mode in allowed):
            if self.rule == Rounding.TOWARD_ZERO:
                yield "truncation", "it drops the extra bits instead of rounding"
            else:
                ties = self.rule.startswith("nearest") and wanted.startswith("nearest")
                yield (
                    "wrong_tie_rule" if ties else "wrong_rounding",
                    f"its rounding is {self.rule}, not {wanted}",
                )
        if self.flushes_input or self.flushes_output:
            sides = ["input: subnormal inputs count as zero"] if self.flushes_input else []
            if self.flushes_output:
                sides.append(f"output: {FLUSHES[self.flushes_output]}")
            yield "flushes_subnormals", "it flushes its " + ", and its ".join(sides)
        if self.overflows_early:
            yield "overflow_before_rounding", "anything above max overflows, even if it would round to max"
        if all(mode.overflow != self.mode.overflow for mode in allowed):
            yield (
                "different_policy",
                f"it keeps to {self.mode.overflow}, a legitimate policy, but not {allowed[0].overflow}",
            )
        if self.loses_nan:
            yield "nan_lost", "a NaN can become a number or an infinity"
        if self.loses_zero_sign:
            yield "zero_sign_lost", ZERO_SIGNS[self.loses_zero_sign]


def _zeroed(parts: Parts, where: Array) -> Parts:
    exponent = np.where(where, shift.ZERO_EXPONENT, parts.exponent)
    return parts._replace(significand=np.where(where, 0, parts.significand), exponent=exponent)
