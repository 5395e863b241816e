"""The task of an operation that has one result, and gives the interval in which that must lie."""

import math
from functools import cached_property
from itertools import product
from typing import Any, ClassVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import nearest_codes, values_of
from floatproof.catalog.block import AnyFormat
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.exact.recipes import CAST, IEEE
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.operations import golden
from floatproof.operations.batch import Column, Sources
from floatproof.operations.bounded.bounding import EVERY_ROW, Bounding
from floatproof.operations.bounded.reference import IntervalReference
from floatproof.operations.cases import ORDINARY, Case, Cases
from floatproof.operations.codes import hex_words, mix, seed_of
from floatproof.operations.parameters import Options
from floatproof.operations.shaped import ShapedTask, ShapeParameters
from floatproof.operations.shapes import Shape, by_size, in_multiples, shape_text
from floatproof.operations.table import Table
from floatproof.operations.task import for_each_operand

_RAGGED_SIDES = (1, 3, 33, 65)
_ROUND_SIDE = 128


class Bounded(ShapedTask, Bounding):
    """An operation with one result, such as a sum in any order. A subclass gives its axes and interval."""

    operand_axes: ClassVar[dict[str, tuple[str, ...]]]
    """Each operand's name, with the names of its axes."""
    result_axes: ClassVar[tuple[str, ...]]
    method = "bounded"
    takes = (
        "--from must be one float format, or one for each operand. "
        "--to must be a float format with Inf and NaN"
    )
    reasons: ClassVar = {ORDINARY: "Values of both signs, with magnitudes from 1/4 to 4."}
    sources: tuple[Any, ...]
    to: Format

    def __init_subclass__(cls) -> None:
        named = getattr(cls, "operand_axes", {}).values()
        cls.axes = tuple(dict.fromkeys(axis for axes in named for axis in axes))

    def interval(self, *operands: Array) -> Interval:
        """The range of each result before it is rounded to `to`, from the operands' values as float64."""
        raise NotImplementedError

    def bounds(self, case: Case, ops: IntervalOps, rows: Any = EVERY_ROW, **changes: Any) -> list[Interval]:
        exact = self.interval(*map(values_of, case.operands, self.sources))
        return [Interval(*(np.atleast_1d(end).astype(np.float64) for end in exact))]

    @classmethod
    def completed(cls, sources: Sources, to: AnyFormat | None) -> tuple[Sources, AnyFormat]:
        sources, to = super().completed(sources, to)
        return for_each_operand(sources, len(cls.operand_axes)), to

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        are_scalar = all(isinstance(format, Format) for format in sources)
        return are_scalar and len(sources) == len(cls.operand_axes) and isinstance(to, Format) and to.has_inf

    @classmethod
    def read_parameters(cls, sources: tuple[Format, ...], to: Format, options: Options) -> ShapeParameters:
        for format in (*sources, to):
            format.require_float64_range()
        return ShapeParameters.read(cls.with_shapes_read(options))

    @cached_property
    def operands(self) -> list[Column]:
        return [
            Column(name, format, format.bits, axes=axes)
            for (name, axes), format in zip(self.operand_axes.items(), self.sources, strict=True)
        ]

    @cached_property
    def results(self) -> list[Column]:
        return [Column("output", self.to, self.to.bits, axes=self.result_axes)]

    @property
    def required_shapes(self) -> list[Shape]:
        return in_multiples([(_ROUND_SIDE,) * len(self.axes)], self.parameters.multiple_of)

    def cases(self) -> list[Cases[Case]]:
        ragged = in_multiples(product(_RAGGED_SIDES, repeat=len(self.axes)), self.parameters.multiple_of)
        return [Cases.of(self, map(self.case_of, by_size([*ragged, *self.required_shapes])))]

    def case_of(self, shape: Shape) -> Case:
        lengths, operands = dict(zip(self.axes, shape, strict=True)), []
        for index, (column, format) in enumerate(zip(self.operands, self.sources, strict=True)):
            sides = [lengths[axis] for axis in column.axes]
            draws = mix(seed_of(index, *shape) + np.arange(math.prod(sides), dtype=np.uint64)).reshape(sides)
            sizes = np.ldexp(1 + (draws >> 12) / 2.0**52, (draws % 4).astype(np.int32) - 2)
            operands.append(nearest_codes(np.where((draws >> 8) % 2, sizes, -sizes), format, CAST))
        return Case(tuple(operands), shape, ORDINARY)

    def references(self, flags: bool = False) -> list[IntervalReference]:
        return [IntervalReference(self)]

    def table(self, full: bool) -> Table:
        raise InputError(
            "each result may lie in a range of values, so export these cases with --as npz or --as json"
        )

    def named_arrays(self) -> dict[str, Array]:
        return {
            f"{self.label_of(case)}/{name}": codes
            for case in self.exported_cases()
            for name, codes in self._arrays_of(case).items()
        }

    def document(self, full: bool) -> golden.Document:
        bits, groups = {column.name: column.bits for column in self.operands}, dict[str, list[Any]]()
        for case in self.exported_cases():
            arrays = self._arrays_of(case).items()
            words = {name: hex_words(codes, bits.get(name, self.to.bits)).split() for name, codes in arrays}
            groups.setdefault(case.why, []).append({"shape": case.shape} | words)
        listed = [{"why": why, "cases": cases} for why, cases in groups.items()]
        return golden.new_document(self.op, self.sources, self.to, dict(self.reasons), {}, groups=listed)

    def exported_cases(self) -> list[Case]:
        return list(map(self.case_of, self.parameters.shape)) or self.cases()[0].cases

    @staticmethod
    def label_of(case: Case) -> str:
        return shape_text(case.shape) + ("" if case.why == ORDINARY else f"_{case.why}")

    def _arrays_of(self, case: Case) -> dict[str, Array]:
        """The codes of the operands, and those of the worst-case interval's ends."""
        with np.errstate(all="ignore"):
            (exact,) = self.bounds(case, self.arithmetics[-1])
        names = [*(column.name for column in self.operands), *Interval._fields]
        ends = (nearest_codes(end, self.to, IEEE) for end in exact.nearest(self.to))
        return dict(zip(names, [*case.operands, *ends], strict=True))
