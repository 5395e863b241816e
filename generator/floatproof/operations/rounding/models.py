"""Whole models of faulty rounding. Each gives an output for every input."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.arrays.codec import WIDEN
from floatproof.arrays.shift import HALF, Parts, Split
from floatproof.catalog.format import Format
from floatproof.catalog.integer import Integer
from floatproof.exact.mode import STOCHASTIC, Mode, Policy, Rounding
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
    "before": "values below the smallest normal one give zero",
    "after": "subnormal results become zero",
    "tiny": "results that are tiny after rounding become zero",
}
ZERO_SIGNS = {"all": "every zero is +0", "input": "-0 gives +0", "underflow": "a negative underflow gives +0"}
EITHER_SIGN = "either"


class Slip(ABC):
    """A faulty way to an operation's exact value, such as rounding a product before it is added."""

    is_occasional = False
    """Whether the right result may come out instead."""
    is_fitted = False
    """Whether it is one of so many alike that some fit by chance."""

    @property
    @abstractmethod
    def cause(self) -> tuple[str, str]:
        """Its name, and the same in words."""

    @abstractmethod
    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts: ...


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
    slip: Slip | None = None

    def outputs(self, batch: Roundings) -> Array:
        return self._applied(batch)[0]

    def _applied(self, batch: Roundings) -> tuple[Array, Array]:
        """The outputs, and the rows in which they mean nothing."""
        parts, to, free = batch.parts_by(self.slip, self.rule, self.flushes_input), self.to, self.free(batch)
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
        if self.loses_zero_sign in ZERO_SIGNS:
            losing = {"input": batch.parts.zero, "underflow": ~batch.parts.zero}.get(
                self.loses_zero_sign, True
            )
            codes[(codes == to.sign_mask) & losing] = 0
        if isinstance(to, Integer):
            is_open = self.mode.overflow == Policy.UNSPECIFIED
            free = free | parts.nan | (shift.overflows(parts, rank, to, self.mode) & is_open)
        return codes, free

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
        codes, free = self._applied(batch)
        fits = agrees(batch.outputs, codes, self.to)
        if self.loses_zero_sign == EITHER_SIGN:
            fits |= ((codes & self.to.rank_mask) == 0) & (batch.outputs == (codes ^ self.to.sign_mask))
        if self.slip and self.slip.is_occasional:
            fits |= ~replace(self, slip=None).wrong(batch)
        return np.asarray((~fits & ~free) | no_code)

    @property
    def vagueness(self) -> tuple[int, ...]:
        """What it leaves open, the most first. Of two models that fit, the one that claims more is named."""
        is_occasional = bool(self.slip and self.slip.is_occasional)
        is_fitted = bool(self.slip and self.slip.is_fitted)
        return self.loses_nan, is_occasional + (self.loses_zero_sign == EITHER_SIGN), is_fitted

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
        if self.slip:
            yield self.slip.cause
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
        if self.loses_zero_sign == EITHER_SIGN:
            yield "wrong_zero_sign", "it gives a zero where one is due, but not always with the right sign"
        elif self.loses_zero_sign:
            yield "zero_sign_lost", ZERO_SIGNS[self.loses_zero_sign]
