"""The base of the operations that compute one exact value from scalar operands, and round it once."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.shift import LEADING_BIT, Parts
from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.catalog.integer import Integer
from floatproof.exact.explain import Conversion, explain_number
from floatproof.exact.flags import (
    NONE_QUIET,
    Flags,
    Quiet,
    flags_of,
    flags_of_operation,
    quiet_as_fp8,
    quiet_choices,
)
from floatproof.exact.mode import (
    POLICIES,
    ROUNDINGS,
    STOCHASTIC,
    Leeway,
    Mode,
    Policy,
    Rounding,
    get_mode,
    leeways,
    without_policy,
)
from floatproof.exact.number import Number
from floatproof.exact.rounding import number_of
from floatproof.exact.scalar import checked_code
from floatproof.operations.batch import FLAGS, Batch, Column, Sources
from floatproof.operations.golden import Document
from floatproof.operations.parameters import TENSOR_OPTIONS, Options
from floatproof.operations.rounding import answers
from floatproof.operations.rounding.batch import KINDS, Roundings
from floatproof.operations.rounding.models import Slip
from floatproof.operations.rounding.parameters import RoundingParameters
from floatproof.operations.rounding.reference import RoundingReference
from floatproof.operations.table import Table
from floatproof.operations.task import Task

Case = tuple[Any, ...]
MAX_LISTED_BITS = 16
"""Operands of so many bits together are all among the cases."""
MAX_SWEPT_BITS = 32
ON_VECTORS_ONLY = "Not exhaustive: blocks and stochastic roundings are checked on their vectors."


class RoundsOnce(Task):
    """A subclass says what the exact value is, and which operands are hard. All else follows from those."""

    sources: tuple[Format, ...]
    source: Format
    to: Format
    parameters: RoundingParameters
    batch_type: ClassVar[type[Roundings]] = Roundings
    parameters_type: ClassVar[type[RoundingParameters]] = RoundingParameters
    reference_type: ClassVar[type[RoundingReference]] = RoundingReference

    names: ClassVar[tuple[str, ...]]
    """Those of the operands."""
    can_be_stochastic: ClassVar[bool] = False
    optional_flag: ClassVar[Quiet] = NONE_QUIET
    """One that a target may raise or not, if it keeps to its choice."""
    usual_inexact: ClassVar[str] = "raised"
    """What an export does, where that flag is inexact and --inexact is not given."""

    @property
    @abstractmethod
    def whys(self) -> dict[str, str]:
        """The reasons for which a case is chosen, each with its meaning."""

    @abstractmethod
    def chosen(self, full: bool) -> Sequence[tuple[str, Case]]:
        """Each case's reason, and a code for each operand column."""

    # An operation may leave these as they are.

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        """The result before it is rounded to `to`."""
        return operands[0]

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        """`exact` on arrays, in integer arithmetic. The rule is a rounding, or a faulty model's."""
        return operands[0]

    def own_flags(self, operands: Sequence[Number], exact: Number, quiet: Quiet) -> Flags:
        """Those beside the flags of rounding, of a signalling NaN, and of a NaN made from numbers."""
        return Flags(0)

    def own_flags_for(self, operands: Sequence[Parts], exact: Parts, quiet: Quiet) -> dict[Flags, Array]:
        """`own_flags` on arrays: the rows that raise each."""
        return {}

    def reason(self, operands: Sequence[Number], exact: Number, of_rounding: str) -> str:
        """Why the result is what it is."""
        return of_rounding

    def slips(self) -> Iterable[Slip]:
        """Faulty ways to the exact value."""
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

    @classmethod
    def usual_formats(cls, catalog: Catalog, named: Sequence[AnyFormat]) -> list[tuple[Sources, AnyFormat]]:
        return [((one,), one) for one in dict.fromkeys([*catalog.formats.values(), *named])]

    @classmethod
    def completed(cls, sources: Sources, to: AnyFormat | None) -> tuple[Sources, AnyFormat]:
        sources, to = super().completed(sources, to)
        return sources * len(cls.names) if len(sources) == 1 else sources, to

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        return len(sources) == len(cls.names) and all(isinstance(one, Format) for one in (*sources, to))

    @classmethod
    def read_parameters(cls, sources: tuple[Format, ...], to: Format, options: Options) -> RoundingParameters:
        for format in (*sources, to):
            format.require_float64_range()
        if options.get("scale_rule") or options.get("layout") or options.get("tensor_scale") is not None:
            raise InputError(f"a scale rule, a layout and a tensor scale are for blocks, not {to.name}")
        if any(map(options.get, TENSOR_OPTIONS)):
            raise InputError(f"whole tensors and their scales are for scaled formats, not {to.name}")
        parameters = cls.parameters_type.read(options)
        if parameters.random_bits and parameters.flags:
            raise InputError("flags are not checked under stochastic rounding")
        if parameters.rounding in STOCHASTIC and not cls.can_be_stochastic:
            raise InputError(f"{cls.op} has no stochastic rounding for these formats")
        parameters.mode(to)
        return parameters

    @cached_property
    def operands(self) -> list[Column]:
        columns = [Column(name, one, one.bits) for name, one in zip(self.names, self.sources, strict=True)]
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
        """That of an export: what was asked for, or else the defaults."""
        return self.in_effect(self.parameters.mode(self.to))

    def in_effect(self, mode: Mode) -> Mode:
        """Where nothing can overflow, no policy may change a result."""
        return without_policy(mode) if self.is_lossless else mode

    @cached_property
    def modes(self) -> list[Mode]:
        """Those that a target may keep to."""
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

    @property
    def without_promise(self) -> Self:
        return replace(self, parameters=self.parameters.model_copy(update={"promised": Leeway(0)}))

    @property
    def _signalling_source(self) -> Format:
        """The operand whose format decides whether a signalling NaN may be quiet."""
        return max(self.sources, key=lambda source: source.bits if source.quiet_mask else 0)

    @property
    def fp8_quiet(self) -> Quiet:
        return quiet_as_fp8(self._signalling_source, self.to)

    @property
    def _quiet_by_choice(self) -> Quiet:
        is_quiet = (self.parameters.inexact or self.usual_inexact) == "quiet"
        return (self.optional_flag & Quiet.INEXACT) if is_quiet else NONE_QUIET

    @property
    def exported_quiet(self) -> Quiet:
        as_fp8 = self.fp8_quiet if self.parameters.fp8_flags == "quiet" else NONE_QUIET
        return self._quiet_by_choice | as_fp8

    @property
    def exported_reference(self) -> RoundingReference:
        """An export's results and flags, on arrays."""
        return self.reference_type(self, self.mode, (), self.parameters.tininess, self.exported_quiet)

    def references(self, flags: bool = False) -> list[RoundingReference]:
        asked, quiets = self.parameters, [NONE_QUIET]
        for code in asked.strict_nan:
            checked_code(code, self.to)
            if not (self.to.is_nan(code) or isinstance(self.to, Integer)):
                raise InputError(f"--strict-nan: {self.to.hex(code)} is not a NaN of {self.to.name}")
        if flags or self.gives_flags:
            quiets = quiet_choices(self._signalling_source, self.to, self.optional_flag)
        return [
            self.reference_type(self, mode, asked.strict_nan, asked.tininess, quiet)
            for quiet in quiets
            for mode in self.modes
        ]

    def numbers(self, case: Case) -> list[Number]:
        """What the operands of a case stand for."""
        return [number_of(code, source) for code, source in zip(case, self.sources, strict=False)]

    def flags_of(
        self, operands: Sequence[Number], exact: Number, mode: Mode, tininess: str, random: int, quiet: Quiet
    ) -> Flags:
        of_rounding = flags_of(exact, self.to, mode, tininess, random, quiet)
        raised = of_rounding | self.own_flags(operands, exact, quiet)
        return flags_of_operation(operands, exact, raised, quiet)

    def explained(
        self, operands: Sequence[Number], mode: Mode, random: int = 0, unspecified: int | None = None
    ) -> Conversion:
        """One case, worked out."""
        exact, tininess = self.exact(operands, mode.rounding), self.parameters.tininess
        rounded = explain_number(exact, self.to, mode, tininess, random, unspecified)
        flags = self.flags_of(operands, exact, mode, tininess, random, self._quiet_by_choice)
        return replace(rounded, reason=self.reason(operands, exact, rounded.reason), flags=flags.words)

    def batch_with(self, operands: Iterable[Any]) -> Roundings:
        """From the codes of each operand."""
        columns = zip(self.operands, operands, strict=True)
        return self.batch_type(
            self, {column.name: np.asarray(codes, column.dtype) for column, codes in columns}
        )

    def cases(self) -> list[Batch]:
        return [self.batch_with(zip(*(case for _, case in self.chosen(full=False)), strict=True))]

    def golden(self, mode: Mode, quiet: Quiet) -> Roundings:
        return answers.golden_sample(self, mode, quiet)

    def table(self, full: bool) -> Table:
        return answers.table(self, full)

    def document(self, full: bool) -> Document:
        return answers.document(self, self.op, full)

    def open_choices(self) -> set[str]:
        """A rounding is one only where a library that has no switch for it could be right."""
        is_open = (
            self.parameters.rounding == get_mode(self.to).rounding or not self.to.has_zero or self.is_lossless
        )
        return {"overflow", "rounding"} if is_open else {"overflow"}

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        idle = super().idle_options() | {"strict_blocks": "unless a quantizer is checked"}
        if not self.fp8_quiet:
            idle["fp8_flags"] = "for these formats"
        if self.optional_flag != Quiet.INEXACT:
            idle["inexact"] = "here: IEEE 754 leaves no choice"
        if not (export_kind or self.gives_flags):
            idle["tininess"] = "without --flags"
        return idle

    def defaults(self) -> dict[str, str]:
        asked, mode = self.parameters, self.parameters.mode(self.to)
        defaults = {"rounding": mode.rounding, "overflow": mode.overflow, "tininess": asked.tininess}
        if self.fp8_quiet:
            defaults["fp8_flags"] = asked.fp8_flags
        if self.optional_flag == Quiet.INEXACT:
            defaults["inexact"] = asked.inexact or self.usual_inexact
        return defaults

    def possible_kinds(self) -> list[str]:
        (batch,) = replace(self, parameters=self.parameters_type()).cases()
        assert isinstance(batch, Roundings)
        kinds = [KINDS[kind] for kind in np.unique(batch.kinds[~batch.free])]
        is_signed = self.to.sign_bits and (batch.parts.negative & batch.parts.finite).any()
        return [*kinds, "negative"] if is_signed else kinds

    def sweep_size(self) -> tuple[int, str]:
        if self.parameters.random_bits:
            return 0, ON_VECTORS_ONLY
        if self.operand_bits > MAX_SWEPT_BITS:
            return (
                0,
                f"Not exhaustive: the operands have over {MAX_SWEPT_BITS} bits, so only the vectors ran.",
            )
        return 1 << self.operand_bits, ""

    def numbered(self, numbers: Array) -> Roundings:
        """A case's number is its operands, side by side."""
        arrays = {}
        for column in reversed(self.operands[1:]):
            arrays[column.name] = (numbers & ((1 << column.bits) - 1)).astype(column.dtype)
            numbers = numbers >> column.bits
        first = self.operands[0]
        return self.batch_type(self, arrays | {first.name: numbers.astype(first.dtype, copy=False)})
