"""The operation of a single cast."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.catalog.block import AnyFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog, builtin
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.exact.flags import Quiet
from floatproof.exact.mode import STOCHASTIC, Mode
from floatproof.exact.scalar import class_of
from floatproof.operations import golden
from floatproof.operations.batch import Batch, Sources
from floatproof.operations.codes import from_hex
from floatproof.operations.convert import cases, sweep
from floatproof.operations.golden import Document
from floatproof.operations.reference import Reference
from floatproof.operations.rounding import answers
from floatproof.operations.rounding.batch import Roundings, ShownByOperand
from floatproof.operations.rounding.operation import MAX_LISTED_BITS, MAX_SWEPT_BITS, RoundsOnce
from floatproof.operations.rounding.task import RoundingParameters
from floatproof.operations.task import Test
from floatproof.reports.schema import CONVERT


class Cast(RoundsOnce):
    """A conversion: an operation whose exact value is its operand."""

    op = CONVERT
    takes = (
        "--from or --to must be a scalar format. An integer type converts only to or from a scalar float. "
        "Several --from formats need an --op"
    )
    names = ("input",)
    noun = "conversion"

    @property
    def exact_bits(self) -> int:
        return self.source.mantissa_bits

    @cached_property
    def is_lossless(self) -> bool:
        return self.to.holds(self.source)

    def every_code(self) -> Roundings:
        return self.batch_with([np.arange(1 << self.source.bits)])


class Convert(Cast):
    """A conversion from one float format to another."""

    method = CONVERT
    batch_type = ShownByOperand
    can_be_stochastic = True

    @classmethod
    def between(cls, source: Format, to: Format, random_bits: int | None = None) -> "Convert":
        rounding = STOCHASTIC[0] if random_bits else None
        return cls((source,), to, RoundingParameters(rounding=rounding, random_bits=random_bits))

    @classmethod
    def completed(cls, sources: Sources, to: AnyFormat | None) -> tuple[Sources, AnyFormat]:
        return sources or (builtin("float32"),), to or builtin("float32")

    @classmethod
    def usual_formats(cls, catalog: Catalog, named: Sequence[AnyFormat]) -> list[tuple[Sources, AnyFormat]]:
        """Encoding from the four wide formats, decoding to those that hold a format, and both for blocks."""
        named_scalars = [format for format in named if isinstance(format, Format)]
        named_scaled = [format for format in named if isinstance(format, ScaledFormat)]
        formats = dict.fromkeys([*catalog.formats.values(), *named_scalars])
        wide = catalog.sources
        pairs: list[tuple[AnyFormat, AnyFormat]] = [(a, b) for b in formats for a in wide if not b.holds(a)]
        pairs += [(a, b) for a in formats for b in wide if b.holds(a) and a != b]
        single, brain, double = builtin("float32"), builtin("bfloat16"), builtin("float64")
        for block in catalog.blocks.values():
            pairs += [(single, block), (brain, block), (block, single), (block, double)]
        scaled = dict.fromkeys([*catalog.scaled.values(), *named_scaled])
        pairs += [
            (source, to) for to in scaled if to.name not in catalog.blocks for source in (single, brain)
        ]
        named_integers = [format for format in named if isinstance(format, IntegerFormat)]
        for format in dict.fromkeys([*catalog.integers.values(), *named_integers]):
            wide_ones = (single,) if format.pieces else (single, brain)
            pairs += [pair for floats in wide_ones for pair in ((floats, format), (format, floats))]
        return [((source,), to) for source, to in pairs]

    @classmethod
    def golden_files(cls, catalog: Catalog) -> dict[str, Callable[[], Document]]:
        files: dict[str, Callable[[], Document]] = {}
        for format in catalog.formats.values():
            files[golden.format_path(format)] = partial(_decode_document, format)
            for source in catalog.sources:
                if not format.holds(source):
                    task = cls.between(source, format)
                    files[golden.encode_path(source, format)] = partial(task.document, full=False)
        return files

    @property
    def _widens(self) -> bool:
        return self.is_lossless and not self.parameters.random_bits

    @property
    def whys(self) -> dict[str, str]:
        return cases.CLASSES if self._widens else cases.WHY

    def chosen(self, full: bool) -> list[tuple[str, tuple[int, ...]]]:
        source, to = self.source, self.to
        if self.parameters.random_bits:
            drawn = cases.stochastic_inputs(source, to, self.parameters.random_bits)
            return [(why, pair) for why, pairs in drawn.items() for pair in pairs]
        if self._widens:
            return [(class_of(code, source), (code,)) for code in cases.decode_inputs(source)]
        return [
            (why, (code,)) for why, codes in cases.encode_inputs(source, to, full).items() for code in codes
        ]

    def cases(self) -> list[Batch]:
        """The file's cases, and what it has no room for: every exponent, or every code of a narrow source."""
        source, random_bits = self.source, self.parameters.random_bits
        if source.bits <= MAX_LISTED_BITS and not random_bits:
            return [self.every_code()]
        return [self.batch_with(codes.copy() for codes in _checked_operands(source, self.to, random_bits))]

    def golden(self, mode: Mode, quiet: Quiet) -> Roundings:
        if self._widens:
            # The file has each code's value as a float64, so the way there goes through `to`.
            codes, values = _decoded(self.source)
            widened = shift.recode(codes, self.source, self.to, mode)
            onward = self.between(self.to, builtin("float64"))
            return ShownByOperand(onward, {"input": widened, "output": values})
        document = self.file()
        groups = (group for group in document["groups"] if mode.overflow in group["overflow"])
        rows = [row for group in groups for row in group["cases"]]
        column = len(self.operands) + document["roundings"].index(mode.rounding)
        return answers.with_tokens(self.operands_of(rows), [row[column] for row in rows])

    def file(self) -> Document:
        """The golden file: the committed one, or the same made in memory."""
        if self._widens:
            return _load_decode(self.source)
        return _load_encode(self.source, self.to, self.parameters.random_bits)

    def operands_of(self, rows: list[list[str]]) -> Roundings:
        columns = enumerate(self.operands)
        return self.batch_with(from_hex((row[at] for row in rows), column.bits) for at, column in columns)

    def document(self, full: bool) -> Document:
        if self._widens and self.to == builtin("float64"):
            return self.file()
        return answers.document(self, "encode", full)

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        idle = super().idle_options(export_kind)
        if export_kind == "steps" or self.parameters.random_bits or self.is_lossless:
            idle["full"] = "for a step table, a stochastic rounding or an exact widening"
        return idle

    def steps(self) -> list[tuple[int, int, str]]:
        return sweep.answers_by_step(self.source, self.to, self.parameters.mode(self.to))

    def sweep_size(self) -> tuple[int, str]:
        if self.source.bits <= MAX_SWEPT_BITS or self.parameters.random_bits:
            return super().sweep_size()
        note = (
            f"Not exhaustive: {self.source.name} has too many values. "
            "A fixed random sample of inputs around every rounding boundary was checked."
        )
        return sweep.SAMPLE_SIZE, note

    def numbered(self, numbers: Array) -> Roundings:
        if self.source.bits > MAX_SWEPT_BITS:
            numbers = sweep.near_steps(numbers.astype(np.uint64), self.source, self.to)
        return super().numbered(numbers)

    def quick_test(self, judge: Reference[Any]) -> Test | None:
        has_a_table = self.source.bits <= MAX_SWEPT_BITS and not self.gives_flags
        return sweep.test_by_table(self, judge) if has_a_table else None


def _rows(document: Document) -> list[list[str]]:
    return [row for group in document["groups"] for row in group["cases"]]


def _decode_document(format: Format) -> Document:
    """Each code beside its value as a float64, grouped by class. No rounding or policy matters."""
    task = Convert.between(format, builtin("float64"))
    rows = answers.rows_of(task, task.chosen(full=False), [task.mode])
    by_class = ((why, [row for row in rows if row.why == why]) for why in task.whys)
    groups = [{"why": why, "cases": answers.lines_of(task, members)} for why, members in by_class if members]
    return golden.new_document("decode", task.sources, task.to, task.whys, {}, groups=groups)


@lru_cache(maxsize=16)
def _checked_operands(source: Format, to: Format, random_bits: int | None) -> list[Array]:
    task = Convert.between(source, to, random_bits)
    listed = task.operands_of(_rows(task.file())).operands
    if random_bits:
        return listed
    fields = range((source.max_rank >> source.mantissa_bits) + 1)
    further = np.array(list(cases.exponent_inputs(source, fields, source)), listed[0].dtype)
    return [np.union1d(listed[0], further)]


@lru_cache(maxsize=4)
def _load_encode(source: Format, to: Format, random_bits: int | None) -> Document:
    """The committed file, or where there is none, the same cases made in memory."""
    saved = None if random_bits else golden.saved(golden.encode_path(source, to), source, to)
    return saved or Convert.between(source, to, random_bits).document(full=False)


@lru_cache(maxsize=2)
def _load_decode(format: Format) -> Document:
    return golden.saved(golden.format_path(format), format) or _decode_document(format)


@lru_cache(maxsize=8)
def _decoded(format: Format) -> tuple[Array, Array]:
    rows = _rows(_load_decode(format))
    values = (row[1].replace("nan", golden.FLOAT64_NAN) for row in rows)
    return from_hex((row[0] for row in rows), format.bits), from_hex(values, 64)
