"""The base of the operations that compute one exact value from scalar operands, and round it once."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.exact.flags import (
    NONE_QUIET,
    Quiet,
    quiet_choices,
)
from floatproof.exact.mode import (
    STOCHASTIC,
    Mode,
    get_mode,
)
from floatproof.exact.scalar import checked_code
from floatproof.operations.batch import Batch, Sources
from floatproof.operations.golden import Document
from floatproof.operations.parameters import TENSOR_OPTIONS, Options
from floatproof.operations.rounding import answers
from floatproof.operations.rounding.batch import KINDS, Roundings
from floatproof.operations.rounding.reference import Mark, RoundingReference
from floatproof.operations.rounding.task import RoundingParameters, RoundingTask
from floatproof.operations.table import Table
from floatproof.operations.task import for_each_operand

MAX_LISTED_BITS = 16
"""The most bits that the operands may have together, for the cases to be all their codes."""
MAX_SWEPT_BITS = 32
ON_VECTORS_ONLY = (
    "Not exhaustive: block formats and stochastic rounding are checked only on the test vectors."
)


class RoundsOnce(RoundingTask):
    """An operation that rounds once. A subclass says what the exact value is, and which operands are hard."""

    batch_type: ClassVar[type[Roundings]] = Roundings
    parameters_type: ClassVar[type[RoundingParameters]] = RoundingParameters
    reference_type: ClassVar[type[RoundingReference]] = RoundingReference

    can_be_stochastic: ClassVar[bool] = False
    golden_sample: ClassVar[int] = 4000
    """About how many cases the exact engine answers in each check, as a test of the array path."""

    @classmethod
    def usual_formats(cls, catalog: Catalog, named: Sequence[AnyFormat]) -> list[tuple[Sources, AnyFormat]]:
        return [((format,), format) for format in dict.fromkeys([*catalog.formats.values(), *named])]

    @classmethod
    def completed(cls, sources: Sources, to: AnyFormat | None) -> tuple[Sources, AnyFormat]:
        sources, to = super().completed(sources, to)
        return for_each_operand(sources, len(cls.names)), to

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        return len(sources) == len(cls.names) and all(isinstance(side, Format) for side in (*sources, to))

    @classmethod
    def read_parameters(cls, sources: tuple[Format, ...], to: Format, options: Options) -> RoundingParameters:
        for format in (*sources, to):
            format.require_float64_range()
        if options.get("scale_rule") or options.get("layout") or options.get("tensor_scale") is not None:
            raise InputError(
                f"a scale rule, a layout or a tensor scale needs a block format, and {to.name} is a scalar "
                "format"
            )
        if any(map(options.get, TENSOR_OPTIONS)):
            raise InputError(f"checking whole tensors needs a format with scales, and {to.name} has none")
        parameters = cls.parameters_type.read(options)
        if parameters.random_bits and parameters.flags:
            raise InputError("flags are not checked under stochastic rounding")
        if parameters.rounding in STOCHASTIC and not cls.can_be_stochastic:
            raise InputError(f"{cls.op} has no stochastic rounding for these formats")
        parameters.mode(to)
        return parameters

    @property
    def exported_reference(self) -> RoundingReference:
        """The reference that gives an export's results and flags, on arrays."""
        return self.reference_type(self, self.mode, (), self.parameters.tininess, self.exported_quiet)

    def references(self, flags: bool = False) -> list[RoundingReference]:
        asked, quiets = self.parameters, [NONE_QUIET]
        for code in asked.strict_nan:
            checked_code(code, self.to)
            if not (self.to.is_nan(code) or isinstance(self.to, Integer)):
                raise InputError(f"--strict-nan: {self.to.hex(code)} is not a NaN of {self.to.name}")
        if flags or self.gives_flags:
            quiets = quiet_choices(self.signalling_source, self.to, self.optional_flag)
        return [
            self.reference_type(self, mode, asked.strict_nan, asked.tininess, quiet)
            for quiet in quiets
            for mode in self.modes
        ]

    def batch_with(self, operands: Iterable[Any]) -> Roundings:
        """A batch from the codes of each operand."""
        columns = zip(self.operands, operands, strict=True)
        return self.batch_type(
            self, {column.name: np.asarray(codes, column.dtype) for column, codes in columns}
        )

    def cases(self) -> list[Batch]:
        return [self.batch_with(zip(*(case for _, case in self.chosen(full=False)), strict=True))]

    def golden(self, mode: Mode, quiet: Quiet) -> Roundings:
        cases = self.cases_of_every_kind()
        return answers.by_engine(cases[:: (len(cases) // self.golden_sample) | 1], mode, quiet)

    def table(self, full: bool) -> Table:
        return answers.table(self, full)

    def document(self, full: bool) -> Document:
        return answers.document(self, self.op, full)

    def open_choices(self) -> set[str]:
        # A rounding can be required only where a library that has no switch for it could be right.
        is_open = (
            self.parameters.rounding == get_mode(self.to).rounding or not self.to.has_zero or self.is_lossless
        )
        return {"overflow", "rounding"} if is_open else {"overflow"}

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        idle = super().idle_options() | {"strict_blocks": "unless a quantizer is checked"}
        if not self.fp8_quiet:
            idle["fp8_flags"] = "for these formats"
        if self.optional_flag != Quiet.INEXACT:
            idle["inexact"] = "here, since IEEE 754 leaves no choice"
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

    def cases_of_every_kind(self) -> Roundings:
        """The cases of a check or, where those are slow to make, fewer that still have every kind."""
        (batch,) = self.cases()
        assert isinstance(batch, Roundings)
        return batch

    def possible_kinds(self) -> list[str]:
        batch = replace(self, parameters=self.parameters_type()).cases_of_every_kind()
        kinds = [KINDS[kind] for kind in np.unique(batch.kinds[~batch.free])]
        is_signed = self.to.sign_bits and (batch.parts.negative & batch.parts.finite).any()
        return [*kinds, Mark.NEGATIVE.value] if is_signed else kinds

    def sweep_size(self) -> tuple[int, str]:
        if self.parameters.random_bits:
            return 0, ON_VECTORS_ONLY
        if self.operand_bits > MAX_SWEPT_BITS:
            note = (
                f"Not exhaustive: the operands have over {MAX_SWEPT_BITS} bits, so only the test vectors "
                "were checked."
            )
            return 0, note
        return 1 << self.operand_bits, ""

    def numbered(self, numbers: Array) -> Roundings:
        """The cases whose operands, side by side, are these numbers: 0x1234 is 0x12 and 0x34 in FP8."""
        arrays = {}
        for column in reversed(self.operands[1:]):
            arrays[column.name] = (numbers & ((1 << column.bits) - 1)).astype(column.dtype)
            numbers = numbers >> column.bits
        first = self.operands[0]
        return self.batch_type(self, arrays | {first.name: numbers.astype(first.dtype, copy=False)})
