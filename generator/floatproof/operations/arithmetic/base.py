"""The base class of the arithmetic operations: their formats, their cases, and a quick sweep."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.arithmetic import MAX_PRECISION
from floatproof.arrays.bits import CHUNK, Array
from floatproof.arrays.codec import WIDEN
from floatproof.arrays.tables import MAX_TABLE_BITS, lookup_for
from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog, builtin
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.exact.mode import Rounding
from floatproof.exact.number import Number
from floatproof.exact.text import short_text
from floatproof.operations.arithmetic import faults
from floatproof.operations.arithmetic.drawing import Draws, Group, Groups, every_choice, specials
from floatproof.operations.batch import Batch, Sources
from floatproof.operations.codes import agrees, hex_lines, mix
from floatproof.operations.reference import Reference
from floatproof.operations.rounding.batch import Roundings
from floatproof.operations.rounding.operation import MAX_LISTED_BITS, RoundsOnce
from floatproof.operations.rounding.reference import RoundingReference
from floatproof.operations.rounding.task import Case, FaultyFormula
from floatproof.operations.task import Test

WHY = {
    "all": "Every code of each operand.",
    "special": "Zeros, infinities, NaNs, and the ends of each range, with one another and with others.",
    "boundary": "A result at or next to zero, the smallest normal value, or the overflow threshold.",
    "cancel": "Terms that cancel, wholly or down to a few bits.",
    "far_addend": "A product on a tie or on a value, and an addend at each distance below it.",
    "sticky": "A result off a tie or a value by one bit, which walks through every discarded position.",
    "tie": "A result on or next to a midpoint or a value, in every binade.",
    "hard": "A quotient or a root that misses a midpoint or a value by next to nothing.",
    "gap": "Every difference between the exponents of two terms.",
    "neighbour": "Operands that are equal, opposite, or apart by one bit.",
    "landmark": "An input near a multiple of pi/2, of ln(2)/2 or of 1/2, or near a power of two.",
    "exponent": "Operands from every binade, with lone bits, runs of ones and random bits.",
    "domain": "Codes from one end of --domain to the other.",
}
_MAX_BITS_SWEPT_UNASKED = 8
_MAX_INTEGER_BITS = 32
_FULL_EFFORT = 8
_SHARE_IF_WIDE = 1 / 8
_MAX_SCREENED_EXPONENT = 300
"""The limit that keeps even a product away from float64's subnormals, which a target may flush."""


class Arithmetic(RoundsOnce):
    """An operation on scalar operands. A subclass gives its exact value and its hard cases."""

    method = "arithmetic"
    takes = (
        "--from must be one scalar format, or one for each operand. --to must be a scalar float format. "
        f"An operand may be an integer of up to {_MAX_INTEGER_BITS} bits"
    )
    takes_integers = True
    whys = WHY

    @abstractmethod
    def hard_cases(self, draws: Draws) -> Groups:
        """The cases worth running, where the operands are too wide to list in full."""

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        is_too_wide = any(
            isinstance(source, Integer) and source.bits > _MAX_INTEGER_BITS for source in sources
        )
        return super().accepts(sources, to) and cls.can_give(to) and not is_too_wide

    @classmethod
    def can_give(cls, to: AnyFormat) -> bool:
        return not isinstance(to, Integer)

    @classmethod
    def usual_for(cls, format: Format) -> Self:
        return cls.of(*cls.completed((format,), None), {})

    @classmethod
    def pinned_files(cls, catalog: Catalog) -> dict[str, Callable[[], bytes]]:
        return {
            f"arithmetic/{name}/{name}_{cls.op}.txt": partial(_testfloat_text, cls.usual_for(format))
            for name, format in catalog.formats.items()
            if format.common and format.sign_bits and format.bits <= 16
        }

    def groups(self, full: bool) -> list[Group]:
        return _groups(type(self), self.sources, self.to, full)

    def chosen(self, full: bool) -> list[tuple[str, Case]]:
        return [
            (why, case)
            for why, operands in self.groups(full)
            for case in zip(*(codes.tolist() for codes in operands), strict=True)
        ]

    def cases(self) -> list[Batch]:
        columns = zip(*(group.operands for group in self.groups(full=False)), strict=True)
        return [self.batch_with(map(np.concatenate, columns))]

    @cached_property
    def is_always_swept(self) -> bool:
        is_narrow = all(source.bits <= _MAX_BITS_SWEPT_UNASKED for source in self.sources)
        return is_narrow and self.operand_bits > MAX_LISTED_BITS

    def on_floats(self, rounding: Rounding) -> Callable[..., Array] | None:
        """The operation on arrays of float64, if it is exact there for all these operands, or as good."""
        return None

    def quick_test(self, judge: Reference[Any]) -> Test | None:
        if isinstance(judge, RoundingReference) and (on_floats := self.on_floats(judge.mode.rounding)):
            return _screened(self, judge, on_floats)
        return None

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        idle = super().idle_options(export_kind)
        if self.operand_bits <= MAX_LISTED_BITS:
            idle["full"] = "here, since every case is already listed"
        return idle

    def reason(self, operands: Sequence[Number], exact: Number, of_rounding: str) -> str:
        if not exact.is_nan:
            return f"the exact result is {short_text(exact, 17)}, and {of_rounding}"
        if any(operand.is_nan for operand in operands):
            return "a NaN operand gives NaN" if self.to.has_nan else of_rounding
        return "the operation is invalid, " + ("which gives NaN" if self.to.has_nan else f"and {of_rounding}")

    def faulty_formulas(self) -> Iterable[FaultyFormula]:
        return faults.late_denormalising(self)


@lru_cache(maxsize=2)
def _groups(operation: type[Arithmetic], sources: tuple[Format, ...], to: Format, full: bool) -> list[Group]:
    task = operation.of(sources, to, {})
    if task.operand_bits <= MAX_LISTED_BITS:
        groups = [Group("all", every_choice([range(1 << source.bits) for source in sources]))]
    else:
        # Wide formats are computed one case at a time.
        is_wide = max(format.precision for format in (*sources, to)) > MAX_PRECISION
        draws = Draws((_FULL_EFFORT if full else 1) * (_SHARE_IF_WIDE if is_wide else 1))
        groups = [*task.hard_cases(draws), *specials(draws, sources)]
    return _distinct(groups, [column.dtype for column in task.operands])


def _distinct(groups: list[Group], dtypes: list[np.dtype[np.generic]]) -> list[Group]:
    """The groups joined by reason, without repeats. A case stays with the first of its reasons in WHY."""
    groups = sorted(groups, key=lambda group: list(WHY).index(group.why))
    whys = np.concatenate([np.full(len(group.operands[0]), list(WHY).index(group.why)) for group in groups])
    columns = [
        np.concatenate([group.operands[place].astype(dtype) for group in groups])
        for place, dtype in enumerate(dtypes)
    ]
    keys: Array = np.zeros(len(whys), np.uint64)
    for column in columns:
        keys = mix(keys) ^ column
    is_first = np.zeros(len(keys), bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    kept = {why: is_first & (whys == index) for index, why in enumerate(WHY)}
    return [Group(why, [column[rows] for column in columns]) for why, rows in kept.items() if rows.any()]


def _testfloat_text(task: Arithmetic) -> bytes:
    """What `export --as testfloat` writes. It comes from the array path, as the engine would take minutes."""
    (cases,) = task.cases()
    assert isinstance(cases, Roundings)
    batch, reference = cases[~cases.free], task.exported_reference
    columns = [*batch.operands, reference.expected(batch), reference.expected_flags(batch)]
    return hex_lines(columns, [*(source.bits for source in task.sources), task.to.bits, 8]).upper()


def _screened(task: Arithmetic, reference: RoundingReference, on_floats: Callable[..., Array]) -> Test | None:
    """A sweep's quick test: the host's float64 clears most rows, and the reference judges the others.

    A target may have changed the host's rounding mode. That can matter only to the sign of a zero.
    """
    wide = builtin("float64")
    extent = max(max(side.max_exponent, side.mantissa_bits - side.min_exponent) for side in task.sources)
    widest = max(source.bits for source in task.sources)
    if task.gives_flags or extent > _MAX_SCREENED_EXPONENT or widest > MAX_TABLE_BITS:
        return None
    if (lookup := lookup_for(wide, task.to, reference.mode, 0)) is None:
        return None
    *leading, last = (
        shift.recode(np.arange(1 << source.bits), source, wide, WIDEN).view(np.float64)
        for source in task.sources
    )

    def suspects(first: int, outputs: Array) -> Array:
        skipped = first % len(last)
        starts = task.numbered(np.arange(first - skipped, first + len(outputs), len(last), dtype=np.uint64))
        columns = [values[codes, None] for values, codes in zip(leading, starts.operands, strict=False)]
        with np.errstate(all="ignore"):
            exact = on_floats(*columns, last).ravel()[skipped : skipped + len(outputs)]
        is_cleared = agrees(outputs, lookup(exact.view(np.uint64)), task.to, reference.nan_codes)
        return np.asarray(~is_cleared | (exact == 0))

    def test(first: int, outputs: Array) -> Array:
        step = max(CHUNK, len(last))
        wrong = np.concatenate(
            [suspects(first + at, outputs[at : at + step]) for at in range(0, len(outputs), step)]
        )
        rows = np.flatnonzero(wrong)
        wrong[rows] = reference.wrong(task.numbered((rows + first).view(np.uint64)).answered([outputs[rows]]))
        return wrong

    return test
