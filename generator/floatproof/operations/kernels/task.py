"""What the kernels share: their operands, shapes and kinds of input."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.packing import layouts_for, packed_size
from floatproof.catalog.block import FLOAT32, AnyFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog, builtin
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.catalog.unit import element_of
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.operations.batch import Column, Sources
from floatproof.operations.bounded.bounding import EVERY_ROW
from floatproof.operations.bounded.faults import Fault
from floatproof.operations.bounded.task import Bounded
from floatproof.operations.cases import ORDINARY, Case, Cases, memory_of
from floatproof.operations.draws import Draws
from floatproof.operations.kernels.integer_operand import IntegerOperand
from floatproof.operations.kernels.operands import Operand, Unpacked
from floatproof.operations.kernels.parameters import KernelParameters, arithmetic, narrowest_sum
from floatproof.operations.parameters import KERNEL_OPTIONS, Options
from floatproof.operations.shaped import Run
from floatproof.operations.shapes import (
    MAX_ASKED,
    Shape,
    axis_lengths,
    by_size,
    flat_result,
    in_multiples,
    rounded_up,
)
from floatproof.operations.task import OF_CASTS
from floatproof.reports.schema import CONVERT

EXACT, CANCELLING, ONE_SIGN, NAN = "exact", "cancelling", "one_sign", "nan"
SUM_REASONS = {
    ORDINARY: "Gaussian values.",
    EXACT: "Small integers, whose sum is exact in every order.",
    CANCELLING: "Small integers whose sum rises and then falls. It is exact in every order.",
    ONE_SIGN: "Long rows of positive values, whose sum keeps growing.",
}
LADDER = (1, 2, 3, 5, 8, 15, 17, 31, 33, 48, 63, 65, 100, 127, 129, 255, 257, 511, 513)
"""Lengths on both sides of each power of two."""
_MAX_EXPORTED = 1 << 14


class Kernel(Bounded):
    """A subclass gives a formula on intervals, the shapes and values to try, and its own faults."""

    method = "kernel"
    takes = "--from must be one float format, or one for each operand. --to must be a float format with Inf"
    options: ClassVar[tuple[str, ...]] = ()
    """Those of KERNEL_OPTIONS that mean something for this kernel."""
    required_shape: ClassVar[Shape]
    other_shapes: ClassVar[tuple[Shape, ...]]
    """Shapes that are ragged in every axis, and real ones."""
    round_shape: ClassVar[Shape]
    """A small shape, each of whose sides goes through LADDER while the others stay."""
    parameters: KernelParameters

    has_nan_in_each: ClassVar[bool] = True
    """Whether a NaN in a later operand reaches the same results in every right kernel."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        of_others = " Each other operand has one NaN." * (cls.has_nan_in_each and len(cls.operand_axes) > 1)
        cls.reasons = {**cls.reasons, NAN: f"One NaN in every other row of the first operand.{of_others}"}

    @abstractmethod
    def formula(self, ops: IntervalOps, *operands: Interval, **changes: Any) -> Interval:
        """The kernel on intervals. `changes` has `rows` and `floors`, and whatever a fault changes."""

    @abstractmethod
    def values(self, shape: Shape, why: str, draws: Draws) -> list[Array]:
        """The operands of one kind of input, before they are rounded to their formats."""

    def whys(self, shape: Shape) -> list[str]:
        """The kinds of input, beside the ordinary one, to try in a shape."""
        return [why for why in self.reasons if why not in (ORDINARY, NAN)]

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        if "scale_layout" in cls.options:
            sources = tuple(map(element_of, sources))
        return super().accepts(sources, to)

    @classmethod
    def completed(cls, sources: Sources, to: AnyFormat | None) -> tuple[Sources, AnyFormat]:
        if to is None and not (isinstance(sources[0], Format) and sources[0].bits > 8):
            raise InputError(f"{cls.op} from {sources[0].name} needs the format of its results. Add --to")
        return super().completed(sources, to)

    @classmethod
    def usual_formats(cls, catalog: Catalog, named: Sequence[AnyFormat]) -> list[tuple[Sources, AnyFormat]]:
        usual = map(catalog.scalar, ("float32", "float16", "bfloat16"))
        return [((format,) * len(cls.operand_axes), format) for format in usual]

    @classmethod
    def size_of(cls, shape: Shape) -> int:
        lengths = dict(zip(cls.axes, shape, strict=True))
        return max(
            math.prod(map(lengths.__getitem__, axes))
            for axes in [*cls.operand_axes.values(), cls.result_axes]
        )

    @classmethod
    def read_parameters(cls, sources: Any, to: Format, options: Options) -> KernelParameters:
        for format in (*map(element_of, sources), to):
            format.require_float64_range()
        own = {
            key: value for key, value in options.items() if key in cls.options or key not in KERNEL_OPTIONS
        }
        own |= {"tensors": cls.op == CONVERT}
        if "accumulator" in cls.options and "kept_in" not in own:
            own["kept_in"] = narrowest_sum(own, sources[:2])
        return KernelParameters.read_for(sources, cls.with_shapes_read(own))

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        idle = super().idle_options() | dict.fromkeys((*KERNEL_OPTIONS, *OF_CASTS), f"for {self.op}")
        return {option: reason for option, reason in idle.items() if option not in self.options}

    @property
    def arithmetics(self) -> list[IntervalOps]:
        format = FLOAT32 if FLOAT32.holds(self.to) else builtin("float64")
        return [arithmetic(format, self.parameters.kept_in)]

    @property
    def exact_budget(self) -> float:
        """The integers up to this are exact in the narrowest allowed sum."""
        return float(2.0**self.parameters.kept_in.precision)

    # Operands

    def operand(self, index: int, name: str, axes: tuple[str, ...]) -> Operand:
        format, given = self.sources[index], self.parameters
        layout = given.layout if layouts_for(element_of(format)) else None
        if isinstance(format, IntegerFormat):
            layout = None if format.pieces else layout
            return IntegerOperand(name=name, format=format, axes=axes, layout=layout, dequantized_to=self.to)
        if not isinstance(format, ScaledFormat):
            return Operand(name, format, axes, layout=layout)
        outer = (
            given.tensor_scales[index] if given.tensor_scales else format.tensor_scale and given.tensor_scale
        )
        divides = bool(given.scales_divide) and format.has_wide_scale
        return Operand(
            name, format, axes, -1, layout, given.scale_layout, divides, float(np.float32(outer or 1))
        )

    @cached_property
    def parts(self) -> list[Operand]:
        return [self.operand(index, *named) for index, named in enumerate(self.operand_axes.items())]

    @cached_property
    def operands(self) -> list[Column]:
        return [column for part in self.parts for column in part.columns]

    def _split(self, arrays: Sequence[Array]) -> Iterator[tuple[Operand, list[Array]]]:
        remaining = iter(arrays)
        return ((part, list(islice(remaining, len(part.columns)))) for part in self.parts)

    def _case(self, operands: Sequence[Unpacked], shape: Shape, why: str) -> Case:
        arrays = (
            array
            for part, operand in zip(self.parts, operands, strict=True)
            for array in part.stored(operand)
        )
        return Case(tuple(arrays), shape, why)

    def shape_of(self, operands: Sequence[Array]) -> Shape:
        return self.lengths_of([part.unpacked(arrays).codes.shape for part, arrays in self._split(operands)])

    def lengths_of(self, shapes: Sequence[Shape]) -> Shape:
        """The shape of a case, from those of its unpacked operands. Any leading axes are batch axes."""
        named = ((part.name, part.axes, shape) for part, shape in zip(self.parts, shapes, strict=True))
        lengths = axis_lengths(named, has_batch_axes=True)
        return tuple(lengths[axis] for axis in self.axes)

    def result_shape(self, operands: Sequence[Array]) -> Shape:
        """The shape of the result, with its batch axes."""
        batches = [arrays[-1].shape[: -len(part.axes)] for part, arrays in self._split(operands)]
        (sides,) = self.result_shapes(self.shape_of(operands))
        try:
            return (*np.broadcast_shapes(*batches), *sides)
        except ValueError:
            raise InputError(f"the batch axes {batches} do not agree") from None

    def recorded(self, operands: Sequence[Array], outputs: Sequence[Array], where: str) -> Case:
        output = flat_result("output", outputs[0], self.result_shape(operands))
        return Case(tuple(operands), self.shape_of(operands), outputs=[output], where=where)

    def has_rows(self, case: Case) -> bool:
        return all(operand.ndim <= 2 for operand in case.operands)

    def bounds(self, case: Case, ops: IntervalOps, rows: Any = EVERY_ROW, **changes: Any) -> list[Interval]:
        misread: Mapping[str, Any] = changes.pop("misread", {})
        stored = list(case.operands)
        for index in changes.pop("contiguous", ()):
            buffer, start, _ = memory_of(case.in_memory(self.operands)[index])
            stored[index] = buffer[start : start + stored[index].size].reshape(stored[index].shape)
        read = (part.values(arrays, misread.get(part.name)) for part, arrays in self._split(stored))
        (first, *others), (floor, *floors) = zip(*read, strict=True)
        floors = [floor[rows] if np.ndim(floor) else floor, *floors]
        operands = [first.map(lambda end: end[rows]), *others]
        return [self.formula(ops, *operands, rows=rows, floors=floors, **changes)]

    def faults(self, case: Case) -> Iterator[Fault]:
        for names in _each_and_all([column.name for column in self.operands]) if case.view else ():
            indices = [index for index, column in enumerate(self.operands) if column.name in names]
            words = f"reads {' and '.join(names)} as contiguous, and ignores the strides"
            yield Fault("ignores_strides", words, changes={"contiguous": indices})
        scaled = {part.name: part for part in self.parts if not isinstance(part.format, Format)}
        for names in _each_and_all(list(scaled)):
            are_alike = len({type(scaled[name]) for name in names}) == 1
            for cause, words, model in scaled[names[0]].misreadings() if are_alike else ():
                changes = {"misread": dict.fromkeys(names, model)}
                yield Fault(cause, words.format(" and ".join(names)), changes=changes)

    # Cases

    @cached_property
    def multiple(self) -> Shape:
        """What each side is a multiple of. A packed row fills whole bytes."""
        steps = dict(zip(self.axes, self.parameters.multiple_of, strict=True))
        for part in self.parts:
            if isinstance(part.format, IntegerFormat):
                steps[part.axes[part.along]] = math.lcm(steps[part.axes[part.along]], part.format.multiple)
            if layout := part.layout:
                bits, axis = part.element.bits, part.axes[part.along]
                whole = next(n for n in range(1, 513) if packed_size(n, part.format, layout) * 8 == n * bits)
                steps[axis] = math.lcm(steps[axis], whole)
        return tuple(steps.values())

    @property
    def required_shapes(self) -> list[Shape]:
        return in_multiples([self.required_shape], self.multiple)

    @property
    def shapes(self) -> list[Shape]:
        base, axes = self.round_shape, range(len(self.axes))
        ladders = [(*base[:axis], side, *base[axis + 1 :]) for axis in axes for side in LADDER]
        return by_size(in_multiples([*ladders, *self.other_shapes, self.required_shape], self.multiple))

    def cases(self) -> list[Cases[Case]]:
        return [Cases.of(self, map(self.case_of, self.shapes))]

    def case_of(self, shape: Shape, why: str = ORDINARY) -> Case:
        steps = zip(shape, self.multiple, self.parameters.multiple_of, strict=True)
        if any(side % step for side, step, asked in steps if step != asked or self.parameters.layout):
            whole = "with --layout, to fill whole bytes" if self.parameters.layout else "to fill whole blocks"
            raise InputError(f"a shape's sides must be multiples of {self.multiple}, {whole}")
        draws = Draws(*shape, *why.encode())
        first, *others = self.values(shape, why, draws)
        if why == NAN:
            rows = np.arange(0, len(first), 2)
            first[rows, np.linspace(0, first.shape[1] - 1, len(rows)).astype(int)] = np.nan
            for index, other in enumerate(others if self.has_nan_in_each else (), 1):
                if self.parts[index].element.has_nan:
                    other.flat[-min(index, other.size)] = np.nan
        values = zip(self.parts, [first, *others], strict=True)
        return self._case(
            [part.encoded(x, draws, why in (EXACT, CANCELLING)) for part, x in values], shape, why
        )

    def _further(self, shapes: Sequence[Shape]) -> Iterator[Case]:
        for shape in dict.fromkeys(shapes):
            has_nan = shape == self.usual_shape and self.parts[0].element.has_nan
            yield from (self.case_of(shape, why) for why in self.whys(shape) + [NAN] * has_nan)

    def run_further(self, run: Run, answered: Sequence[Any], takes_views: bool) -> None:
        run(self._further([case.shape for case in answered]))
        super().run_further(run, answered, takes_views)

    def every_case(self, most_values: int = MAX_ASKED) -> Iterator[Case]:
        """Each kind of input, in the shapes of --shape or else in the usual ones."""
        usual = [
            shape for shape in self.shapes if self.size_of(shape) <= most_values or shape == self.usual_shape
        ]
        for shape in self.parameters.shape or usual:
            yield self.case_of(shape)
            yield from self._further([shape])

    def exported_cases(self) -> list[Case]:
        return list(self.every_case(_MAX_EXPORTED))

    def cropped(self, case: Case, axis: int, kept: range) -> Case:
        length = min(rounded_up(len(kept), self.multiple[axis]), case.shape[axis])
        operands = []
        for part, arrays in self._split(case.operands):
            operand = part.unpacked(arrays)
            if self.axes[axis] in part.axes:
                operand = part.cropped(operand, part.axes.index(self.axes[axis]), length)
            operands.append(operand)
        shape = (*case.shape[:axis], length, *case.shape[axis + 1 :])
        return replace(self._case(operands, shape, case.why), view=case.view)


def _each_and_all(names: list[str]) -> list[list[str]]:
    return [names] * (len(names) > 1) + [[name] for name in names]
