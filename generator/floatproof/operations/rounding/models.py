"""A model of a faulty rounding: the right steps, and faults that each change the outcome of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import HALF, Parts, Split
from floatproof.catalog.format import Format
from floatproof.catalog.integer import Integer
from floatproof.exact.mode import STOCHASTIC, Mode, Policy, Rounding
from floatproof.operations.codes import agrees, is_code
from floatproof.operations.rounding.batch import Roundings

if TYPE_CHECKING:
    from floatproof.operations.rounding.reference import RoundingReference


def _tie_goes_up_if(split: Split, up: Array) -> Array:
    return np.asarray((split.fraction > HALF) | ((split.fraction == HALF) & up))


RULES: dict[str, shift.RoundsUp] = shift.ROUNDS_UP | {
    "nearest, ties toward zero": lambda split, negative: split.fraction > HALF,
    "nearest, ties to odd": lambda split, negative: _tie_goes_up_if(split, (split.rank & 1) == 0),
    "nearest, ties toward positive": lambda split, negative: _tie_goes_up_if(split, ~negative),
    "nearest, ties toward negative": lambda split, negative: _tie_goes_up_if(split, negative),
    "away from zero": lambda split, negative: split.fraction != 0,
}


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


class Step(Enum):
    """In order. Each is named for the field of `Work` that it leaves to a fault."""

    SETTINGS = auto()
    PARTS = auto()
    SPLIT = auto()
    RANK = auto()
    CODES = auto()


class Fault(NamedTuple):
    cause: str
    words: str
    step: Step
    change: Callable[..., None]
    """Gets the `Work` after that step, and the parameters. It may replace an array, but not write to one."""
    parameters: tuple[Any, ...] = ()


@dataclass
class Work:
    """A batch on its way through a model."""

    batch: Roundings
    to: Format
    mode: Mode
    """Decides what an overflow gives."""
    rule: str
    """Decides between two neighbours."""
    slip: Slip | None = None
    flushes_input: bool = False
    flushes_output: str | None = None
    parts: Parts = field(init=False)
    split: Split = field(init=False)
    rank: Array = field(init=False)
    codes: Array = field(init=False)
    tolerated: Array = field(init=False)
    """The rows whose outputs the model accepts, though they are not its codes."""

    def rounded(self, split: Split) -> Array:
        negative = self.parts.negative
        if self.rule in STOCHASTIC:
            mode = self.mode._replace(rounding=Rounding(self.rule))
            return shift.rounded_ranks(split, negative, mode, self.batch.random)
        return np.asarray(split.rank + RULES[self.rule](split, negative))

    def flushed(self, rank: Array) -> Array:
        if not self.flushes_output:
            return rank
        judged = {"before": self.split.rank, "after": rank}.get(self.flushes_output)
        if judged is None:
            judged = self.rounded(shift.split_at(self.parts, self.to, subnormals=False))
        return np.where(judged < self.to.min_normal_rank, 0, rank)

    def set_codes(self, rows: Array, codes: Array | int) -> None:
        self.codes = np.where(rows, np.asarray(codes).astype(np.uint64), self.codes)

    @property
    def signs(self) -> Array:
        """The sign bit that each code should have."""
        return np.asarray(self.parts.negative * np.uint64(self.to.sign_mask))


def setting(work: Work, *pairs: tuple[str, Any]) -> None:
    """The change of a fault that is only other settings."""
    vars(work).update(pairs)


@dataclass(frozen=True)
class RoundingModel:
    reference: "RoundingReference"
    faults: tuple[Fault, ...] = ()

    def plus(self, *faults: Fault) -> "RoundingModel":
        return RoundingModel(self.reference, (*self.faults, *faults))

    def work(self, batch: Roundings) -> Work:
        meant = self.reference.mode
        work = Work(batch, batch.task.to, meant, meant.rounding)
        work.tolerated = batch.free
        self._after(Step.SETTINGS, work)
        work.parts = batch.parts_by(work.slip, meant.rounding if work.slip else work.rule, work.flushes_input)
        self._after(Step.PARTS, work)
        work.split = shift.split_at(work.parts, work.to, whole_fraction=batch.random is not None)
        self._after(Step.SPLIT, work)
        work.rank = work.flushed(work.rounded(work.split))
        self._after(Step.RANK, work)
        work.codes = shift.codes_of(work.parts, work.split, work.rank, work.to, work.mode)
        self._after(Step.CODES, work)
        return work

    def _after(self, step: Step, work: Work) -> None:
        for fault in self.faults:
            if fault.step is step:
                fault.change(work, *fault.parameters)

    def wrong(self, batch: Roundings) -> Array:
        work = self.work(batch)
        if work.to == batch.task.to:
            fits = self.reference.has_right_output(batch, work.codes)
        else:
            fits = agrees(batch.outputs, work.codes, work.to)
        fits |= (batch.outputs == work.codes) & ~is_code(batch.outputs, work.to)
        if isinstance(work.to, Integer) and work.mode.overflow == Policy.UNSPECIFIED:
            fits |= shift.overflows(work.parts, work.rank, work.to, work.mode) & ~work.parts.nan
        if work.slip and work.slip.is_occasional:
            others = tuple(one for one in self.faults if ("slip", work.slip) not in one.parameters)
            fits |= ~RoundingModel(self.reference, others).wrong(batch)
        return np.asarray(~(fits | work.tolerated))
