"""A model of a faulty rounding: the right steps, and faults that each change the outcome of one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import Parts, Split
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.exact.mode import STOCHASTIC, Mode, Policy, Rounding
from floatproof.operations.codes import agrees, is_code
from floatproof.operations.rounding.batch import Roundings
from floatproof.operations.rounding.criterion import RoundingCriterion
from floatproof.operations.rounding.task import RULES, FaultyFormula


class Step(Enum):
    """The steps of a rounding, in order. Each is named for the field of `Trace` that a fault may change."""

    SETTINGS = auto()
    PARTS = auto()
    SPLIT = auto()
    RANK = auto()
    CODES = auto()


class Fault(NamedTuple):
    """One thing that a converter does wrongly: its name, its words, and its change to the right steps."""

    cause: str
    words: str
    step: Step
    change: Callable[..., None]
    """A function of the `Trace` after `step`, and the parameters. It replaces arrays, and writes to none."""
    parameters: tuple[Any, ...] = ()


@dataclass
class Trace:
    """A batch on its way through a model: the settings, and the outcome of each step.

    From float32 to E4M3, 1.1875 has the `parts` 1.0011b × 2^0. Its `split` is the rank 0x39, which is
    1.125, and half a step. The tie goes to the even `rank` 0x3a, and with the sign that is its code.
    """

    batch: Roundings
    to: Format
    mode: Mode
    """The mode that decides what an overflow gives."""
    rule: str
    """The rule that decides between two neighbours."""
    formula: FaultyFormula | None = None
    flushes_input: bool = False
    flushes_output: str | None = None
    """When a result counts as subnormal, and is flushed: "before" or "after" rounding, or if "tiny"."""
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


def with_settings(trace: Trace, *pairs: tuple[str, Any]) -> None:
    """The change made by a fault that only sets some fields of the trace."""
    vars(trace).update(pairs)


@dataclass(frozen=True)
class RoundingModel:
    """A converter that takes the right steps, but for some faults."""

    criterion: RoundingCriterion
    faults: tuple[Fault, ...] = ()

    @property
    def causes(self) -> frozenset[str]:
        return frozenset(fault.cause for fault in self.faults)

    def plus(self, *faults: Fault) -> "RoundingModel":
        return RoundingModel(self.criterion, (*self.faults, *faults))

    def trace(self, batch: Roundings) -> Trace:
        meant = self.criterion.mode
        trace = Trace(batch, batch.task.to, meant, meant.rounding)
        trace.tolerated = batch.free
        self._after(Step.SETTINGS, trace)
        rule = meant.rounding if trace.formula else trace.rule
        trace.parts = batch.parts_by(trace.formula, rule, trace.flushes_input)
        self._after(Step.PARTS, trace)
        if trace.parts is batch.parts and trace.to is batch.task.to:
            trace.split = batch.split
        else:
            trace.split = shift.split_at(trace.parts, trace.to, whole_fraction=batch.random is not None)
        self._after(Step.SPLIT, trace)
        trace.rank = trace.flushed(trace.rounded(trace.split))
        self._after(Step.RANK, trace)
        trace.codes = shift.codes_of(trace.parts, trace.split, trace.rank, trace.to, trace.mode)
        self._after(Step.CODES, trace)
        return trace

    def _after(self, step: Step, trace: Trace) -> None:
        for fault in self.faults:
            if fault.step is step:
                fault.change(trace, *fault.parameters)

    def wrong(self, batch: Roundings) -> Array:
        """The rows whose outputs the model does not give."""
        trace = self.trace(batch)
        if trace.to == batch.task.to:
            fits = self.criterion.has_right_output(batch, trace.codes)
        else:
            fits = agrees(batch.outputs, trace.codes, trace.to)
        fits |= (batch.outputs == trace.codes) & ~is_code(batch.outputs, trace.to)
        if isinstance(trace.to, Integer) and trace.mode.overflow == Policy.UNSPECIFIED:
            fits |= shift.overflows(trace.parts, trace.rank, trace.to, trace.mode) & ~trace.parts.nan
        if trace.formula and trace.formula.is_occasional:
            others = tuple(
                fault for fault in self.faults if ("formula", trace.formula) not in fault.parameters
            )
            fits |= ~RoundingModel(self.criterion, others).wrong(batch)
        return np.asarray(~(fits | trace.tolerated))


class Residual:
    """The rows that a model leaves wrong in a part of a batch. A further fault is fitted to these."""

    def __init__(self, model: RoundingModel, part: Roundings, whole: Roundings) -> None:
        self.model, self.part, self.whole = model, part, whole
        self.task, self.wrong = part.task, part[model.wrong(part)]
        self.trace = model.trace(self.wrong)
        """The model's steps on the wrong rows, to which the arrays below belong too."""
        self.to = self.trace.to
        self.got, self.expected = self.wrong.outputs.astype(np.uint64), self.trace.codes.astype(np.uint64)

    @cached_property
    def distinct(self) -> int:
        """How many different magnitudes the wrong inputs have."""
        return len(np.unique(self.wrong.sizes))

    @cached_property
    def on_part(self) -> Trace:
        return self.model.trace(self.part)

    @property
    def source(self) -> Format | None:
        """The source format, if the task is a cast from a float, whose input's bits may be misread."""
        is_cast = self.task.names == ("input",) and not self.task.takes_text
        return self.task.source if is_cast and not isinstance(self.task.source, Integer) else None

    @property
    def inputs(self) -> Array:
        return inputs_of(self.trace)

    @property
    def has_fields(self) -> bool:
        """Whether a result is an exponent and a mantissa."""
        return self.to.exponent_bits > 0


def inputs_of(trace: Trace) -> Array:
    return trace.batch.arrays["input"].astype(np.uint64)


def common_value(values: Array) -> int | None:
    """The value that all the items have, or None if they differ."""
    return int(values[0]) if (values == values[0]).all() else None


def simplest_edge(below: int, above: int) -> tuple[int, bool]:
    """The roundest start of a range that holds `above` but not `below`, and whether it holds that start.

    Between 0x7ff0 and 0x8010, the range starts at 0x8000. Between 0x8000 and 0x8001, it starts just above.
    """
    shared = (below ^ above).bit_length() - 1
    edge = (above >> shared) << shared
    is_just_above = below == 0 or 8 * (above - below) <= (below & -below)
    return (below, False) if is_just_above else (edge, True)
