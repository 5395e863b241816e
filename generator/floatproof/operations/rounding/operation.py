"""The base of the operations that compute one exact value from scalar operands, and round it once."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator

from floatproof.arrays.bits import Array
from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.errors import InputError, choose
from floatproof.catalog.format import Format
from floatproof.exact.flags import NONE_QUIET, Quiet, quiet_as_fp8, quiet_choices, tininess_named
from floatproof.exact.mode import (
    POLICIES,
    ROUNDINGS,
    STOCHASTIC,
    Mode,
    Policy,
    Rounding,
    between,
    get_mode,
    leeways,
    policy_named,
    rounding_named,
    whole_number,
)
from floatproof.exact.number import Number
from floatproof.exact.scalar import checked_code
from floatproof.operations.batch import Batch, Column
from floatproof.operations.golden import Document
from floatproof.operations.parameters import TENSOR_OPTIONS, Options, Parameters
from floatproof.operations.rounding import answers
from floatproof.operations.rounding.batch import KINDS, Roundings
from floatproof.operations.rounding.reference import RoundingReference
from floatproof.operations.table import Table
from floatproof.operations.task import Sources, Task

MAX_SWEPT_BITS = 32
ON_VECTORS_ONLY = "Not exhaustive: blocks and stochastic roundings are checked on their vectors."


def _nan_codes(codes: Iterable[Any]) -> tuple[int, ...]:
    numbers = tuple(whole_number(code, "a NaN code") for code in codes)
    if any(number < 0 for number in numbers):
        raise InputError("--strict-nan: a code cannot be negative")
    return numbers


class RoundingParameters(Parameters):
    rounding: Annotated[Rounding, BeforeValidator(rounding_named)] | None = None
    overflow: Annotated[Policy, BeforeValidator(policy_named)] | None = None
    random_bits: int | None = None
    strict_nan: Annotated[tuple[int, ...], BeforeValidator(_nan_codes)] = ()
    tininess: Annotated[str, BeforeValidator(tininess_named)] = "after"
    fp8_flags: Annotated[
        str, BeforeValidator(lambda name: choose("FP8 flags", name, ("quiet", "invalid")))
    ] = "quiet"

    def mode(self, to: Format) -> Mode:
        return get_mode(to, self.rounding, self.overflow, self.random_bits)


class RoundsOnce(Task):
    """A subclass says what the exact value is, and which operands are hard. All else follows from those."""

    sources: tuple[Format, ...]
    source: Format
    to: Format
    parameters: RoundingParameters
    batch_type = Roundings

    names: ClassVar[tuple[str, ...]]
    """Those of the operands."""
    can_be_stochastic: ClassVar[bool] = False

    @property
    @abstractmethod
    def whys(self) -> dict[str, str]:
        """The reasons for which a case is chosen, each with its meaning."""

    @property
    @abstractmethod
    def exact_format(self) -> Format:
        """One that holds every exact value."""

    @abstractmethod
    def exact(self, *numbers: Number) -> Number: ...

    @abstractmethod
    def exact_codes(self, *operands: Array) -> Array:
        """`exact` on arrays of codes, in integer arithmetic. A signalling NaN must stay one."""

    @abstractmethod
    def chosen(self, full: bool) -> Sequence[tuple[str, tuple[int, ...]]]:
        """Each case's reason, and a code for each operand column."""

    @property
    def exact_bits(self) -> int:
        """The most mantissa bits that an exact value needs. Only a format with fewer can round it twice."""
        return self.exact_format.mantissa_bits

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
        parameters = RoundingParameters.read(options)
        if parameters.rounding in STOCHASTIC and not cls.can_be_stochastic:
            raise InputError(f"{cls.op} is not checked under stochastic rounding")
        parameters.mode(to)
        return parameters

    @cached_property
    def operands(self) -> list[Column]:
        columns = [Column(name, one, one.bits) for name, one in zip(self.names, self.sources, strict=True)]
        return [*columns, Column("random", None, 32)] if self.parameters.random_bits else columns

    @cached_property
    def results(self) -> list[Column]:
        return [Column("output", self.to, self.to.bits)]

    @cached_property
    def is_lossless(self) -> bool:
        return self.to.holds(self.exact_format)

    @cached_property
    def modes(self) -> list[Mode]:
        """Those that a target may keep to."""
        asked, to = self.parameters, self.to
        # Libraries agree on no default rounding for a format of powers of two without a zero.
        usual = ROUNDINGS[:1] if to.has_zero or to.mantissa_bits else ROUNDINGS
        modes = (
            between(self.exact_format, to, Mode(rounding, policy, asked.random_bits or 0, leeway))
            for rounding in ([asked.rounding] if asked.rounding else usual)
            for policy in ([asked.overflow] if asked.overflow else POLICIES)
            for leeway in leeways(to, policy)
        )
        return list(dict.fromkeys(modes))

    @property
    def _signalling_source(self) -> Format:
        """The operand whose format decides whether a signalling NaN may be quiet."""
        return max(self.sources, key=lambda source: source.bits if source.quiet_mask else 0)

    @property
    def fp8_quiet(self) -> Quiet:
        return quiet_as_fp8(self._signalling_source, self.to)

    def references(self, flags: bool = False) -> list[RoundingReference]:
        asked = self.parameters
        for code in asked.strict_nan:
            if not self.to.is_nan(checked_code(code, self.to)):
                raise InputError(f"--strict-nan: {self.to.hex(code)} is not a NaN of {self.to.name}")
        return [
            RoundingReference(self, mode, asked.strict_nan, asked.tininess, quiet)
            for quiet in (quiet_choices(self._signalling_source, self.to) if flags else [NONE_QUIET])
            for mode in self.modes
        ]

    def batch_of(self, cases: Sequence[Sequence[int]]) -> Roundings:
        columns = zip(self.operands, zip(*cases, strict=True), strict=True)
        return Roundings(self, {column.name: np.array(codes, column.dtype) for column, codes in columns})

    def cases(self) -> list[Batch]:
        return [self.batch_of([codes for _, codes in self.chosen(full=False)])]

    def golden(self, mode: Mode) -> Roundings:
        return answers.golden_sample(self, mode)

    def table(self, full: bool) -> Table:
        return answers.table(self, full)

    def document(self, full: bool) -> Document:
        return answers.document(self, self.op, full)

    def open_choices(self) -> set[str]:
        """A rounding is one only where a library that has no switch for it could be right."""
        is_open = (
            self.parameters.rounding == Rounding.NEAREST_EVEN or not self.to.has_zero or self.is_lossless
        )
        return {"overflow", "rounding"} if is_open else {"overflow"}

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        idle = {"strict_blocks": "unless a quantizer is checked"}
        return idle if self.fp8_quiet else idle | {"fp8_flags": "for these formats"}

    def defaults(self) -> dict[str, str]:
        asked, mode = self.parameters, self.parameters.mode(self.to)
        defaults = {"rounding": mode.rounding, "overflow": mode.overflow, "tininess": asked.tininess}
        return defaults | {"fp8_flags": asked.fp8_flags} if self.fp8_quiet else defaults

    def possible_kinds(self) -> list[str]:
        (batch,) = replace(self, parameters=RoundingParameters()).cases()
        assert isinstance(batch, Roundings)
        kinds = [KINDS[kind] for kind in np.unique(batch.kinds[~batch.free])]
        is_signed = self.to.sign_bits and any(source.sign_bits for source in self.sources)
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

    def numbered(self, numbers: Array) -> Batch:
        """A case's number is its operands, side by side."""
        arrays = {}
        for column in reversed(self.operands[1:]):
            arrays[column.name] = (numbers & ((1 << column.bits) - 1)).astype(column.dtype)
            numbers = numbers >> column.bits
        first = self.operands[0]
        return Roundings(self, arrays | {first.name: numbers.astype(first.dtype, copy=False)})
