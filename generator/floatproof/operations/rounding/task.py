"""The task of an operation that rounds once: its options, its exact value, and the modes it allows."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from floatproof.arrays.bits import Array
from floatproof.arrays.shift import HALF, LEADING_BIT, ROUNDS_UP, Parts, RoundsUp, Split
from floatproof.catalog.errors import choose
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.exact.explain import Conversion, explain_number
from floatproof.exact.flags import (
    NO_FLAGS,
    NONE_QUIET,
    Flags,
    Quiet,
    flags_of,
    flags_of_operation,
    quiet_as_fp8,
    tininess_named,
)
from floatproof.exact.mode import (
    POLICIES,
    ROUNDINGS,
    Leeway,
    Mode,
    Policy,
    Rounding,
    get_mode,
    leeways,
    policy_named,
    rounding_named,
    without_policy,
)
from floatproof.exact.number import Number
from floatproof.exact.rounding import number_of
from floatproof.operations.batch import FLAGS, Batch, Column
from floatproof.operations.parameters import NanCodes, Parameters
from floatproof.operations.task import Task

Case = tuple[Any, ...]
"""A code, or a text as bytes, for each operand column."""


def _tie_goes_up_if(split: Split, up: Array) -> Array:
    return np.asarray((split.fraction > HALF) | ((split.fraction == HALF) & up))


RULES: dict[str, RoundsUp] = ROUNDS_UP | {
    "nearest, ties toward zero": lambda split, negative: split.fraction > HALF,
    "nearest, ties to odd": lambda split, negative: _tie_goes_up_if(split, (split.rank & 1) == 0),
    "nearest, ties toward positive": lambda split, negative: _tie_goes_up_if(split, ~negative),
    "nearest, ties toward negative": lambda split, negative: _tie_goes_up_if(split, negative),
    "away from zero": lambda split, negative: split.fraction != 0,
}
"""The roundings that a model may follow: the standard ones, and those that only faulty converters have."""


class RoundingParameters(Parameters):
    rounding: Annotated[Rounding, BeforeValidator(rounding_named)] | None = None
    overflow: Annotated[Policy, BeforeValidator(policy_named)] | None = None
    random_bits: int | None = None
    strict_nan: NanCodes = ()
    tininess: Annotated[str, BeforeValidator(tininess_named)] = "after"
    fp8_flags: Annotated[
        str, BeforeValidator(lambda name: choose("FP8 flags", name, ("quiet", "invalid")))
    ] = "quiet"
    inexact: (
        Annotated[str, BeforeValidator(lambda name: choose("inexact", name, ("raised", "quiet")))] | None
    ) = None
    flags: Annotated[bool | None, AfterValidator(lambda asked: asked or None)] = None
    promised: Leeway = Leeway(0)
    """The choice that a library's own specification makes, where any other library is free."""

    def mode(self, to: Format) -> Mode:
        return get_mode(to, self.rounding, self.overflow, self.random_bits)._replace(leeway=self.promised)


class FaultyFormula(NamedTuple):
    """A wrong way to compute an operation's exact value, such as rounding a product before it is added."""

    cause: str
    words: str
    function: Callable[..., Parts]
    """The stand-in for the task's `exact_parts`. It gets the same arguments, and then the parameters."""
    parameters: tuple[Any, ...] = ()
    is_occasional: bool = False
    """Whether the right result may come out instead."""
    is_fitted: bool = False
    """Whether so many formulas are like this one that some fit by chance."""

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        return self.function(operands, rule, *self.parameters)


class RoundingTask(Task):
    """An operation that computes one exact value from scalar operands, and rounds it once.

    The batch, the criterion and the search for causes need only this much. `RoundsOnce` completes it.
    """

    sources: tuple[Format, ...]
    source: Format
    to: Format
    parameters: RoundingParameters

    names: ClassVar[tuple[str, ...]]
    """The names of the operands."""
    optional_flag: ClassVar[Quiet] = NONE_QUIET
    """The flag that a target may raise or not, if it keeps to its choice."""
    usual_inexact: ClassVar[str] = "raised"
    """What an export does with an optional inexact flag, unless --inexact is given."""

    @property
    @abstractmethod
    def whys(self) -> dict[str, str]:
        """The reasons for which a case is chosen, each with its meaning."""

    @abstractmethod
    def chosen(self, full: bool) -> Sequence[tuple[str, Case]]:
        """The cases of an export, each after its reason."""

    @abstractmethod
    def golden(self, mode: Mode, quiet: Quiet) -> Batch:
        """Some cases with the exact engine's answers, by which the array path is tested."""

    # An operation may leave these as they are.

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        """The result before it is rounded to `to`."""
        return operands[0]

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        """The exact results of arrays, in integer arithmetic. `rule` is a key of RULES."""
        return operands[0]

    def own_flags(self, operands: Sequence[Number], exact: Number, quiet: Quiet) -> Flags:
        """The flags that come neither from rounding, nor from a signalling NaN, nor from making a NaN."""
        return NO_FLAGS

    def own_flags_for(self, operands: Sequence[Parts], exact: Parts, quiet: Quiet) -> dict[Flags, Array]:
        """The rows of arrays that raise each of the operation's own flags."""
        return {}

    def reason(self, operands: Sequence[Number], exact: Number, of_rounding: str) -> str:
        """Why the result is what it is."""
        return of_rounding

    def faulty_formulas(self) -> Iterable[FaultyFormula]:
        """The faults that only this operation can have."""
        return ()

    @property
    def exact_bits(self) -> int:
        """The most mantissa bits that an exact value needs. Only a format with fewer can round it twice."""
        return LEADING_BIT

    @property
    def is_lossless(self) -> bool:
        """Whether `to` holds every exact value."""
        return False

    # The rest follows.

    @cached_property
    def operands(self) -> list[Column]:
        named = zip(self.names, self.sources, strict=True)
        columns = [Column(name, source, source.bits) for name, source in named]
        return [*columns, Column("random", None, 32)] if self.parameters.random_bits else columns

    @cached_property
    def operand_formats(self) -> dict[str, Format]:
        return {column.name: column.format for column in self.operands if column.format}

    @cached_property
    def results(self) -> list[Column]:
        output = Column("output", self.to, self.to.bits)
        return [output, FLAGS] if self.gives_flags else [output]

    @cached_property
    def mode(self) -> Mode:
        """The mode of an export: what was asked for, or else the defaults."""
        return self.in_effect(self.parameters.mode(self.to))

    def in_effect(self, mode: Mode) -> Mode:
        """The mode that decides the results. Where nothing can overflow, no policy may change one."""
        return without_policy(mode) if self.is_lossless else mode

    @cached_property
    def modes(self) -> list[Mode]:
        """The modes that a target may keep to."""
        asked, to, usual = self.parameters, self.to, self.parameters.mode(self.to)
        # Libraries agree on no default rounding for a format of powers of two without a zero.
        is_any_rounding = not (asked.rounding or to.has_zero or to.mantissa_bits)
        is_any_policy = not (asked.overflow or isinstance(to, Integer))
        modes = (
            self.in_effect(Mode(rounding, policy, usual.random_bits, leeway))
            for rounding in (ROUNDINGS if is_any_rounding else [usual.rounding])
            for policy in (POLICIES if is_any_policy else [usual.overflow])
            for leeway in self.leeways(policy)
        )
        return list(dict.fromkeys(modes))

    def leeways(self, policy: Policy) -> Sequence[Leeway]:
        return [self.parameters.promised] if self.parameters.promised else leeways(self.to, policy)

    def with_parameters(self, **changes: Any) -> Self:
        return replace(self, parameters=self.parameters.model_copy(update=changes))

    @property
    def signalling_source(self) -> Format:
        """The operand whose format decides whether a signalling NaN may be quiet."""
        return max(self.sources, key=lambda source: source.bits if source.quiet_mask else 0)

    @property
    def fp8_quiet(self) -> Quiet:
        """The flags that the FP8 instructions of RISC-V and Arm do not raise for these formats."""
        return quiet_as_fp8(self.signalling_source, self.to)

    @property
    def _quiet_by_choice(self) -> Quiet:
        is_quiet = (self.parameters.inexact or self.usual_inexact) == "quiet"
        return (self.optional_flag & Quiet.INEXACT) if is_quiet else NONE_QUIET

    @property
    def exported_quiet(self) -> Quiet:
        """The optional flags that an export leaves out."""
        as_fp8 = self.fp8_quiet if self.parameters.fp8_flags == "quiet" else NONE_QUIET
        return self._quiet_by_choice | as_fp8

    def numbers(self, case: Case) -> list[Number]:
        """What the operands of a case stand for."""
        return [number_of(code, source) for code, source in zip(case, self.sources, strict=False)]

    def flags_of(
        self, operands: Sequence[Number], exact: Number, mode: Mode, tininess: str, random: int, quiet: Quiet
    ) -> Flags:
        of_rounding = flags_of(exact, self.to, mode, tininess, random, quiet)
        own = self.own_flags(operands, exact, quiet)
        return flags_of_operation(operands, exact, (of_rounding | own) if own else of_rounding, quiet)

    def explained(
        self, operands: Sequence[Number], mode: Mode, random: int = 0, unspecified: int | None = None
    ) -> Conversion:
        """The right result of one case, with its neighbours, its flags and the reason."""
        exact, tininess = self.exact(operands, mode.rounding), self.parameters.tininess
        rounded = explain_number(exact, self.to, mode, tininess, random, unspecified)
        flags = self.flags_of(operands, exact, mode, tininess, random, self._quiet_by_choice)
        return replace(rounded, reason=self.reason(operands, exact, rounded.reason), flags=flags.words)
