"""The matrix product, of plain or scaled operands."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.block import AnyFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.operations.batch import Sources
from floatproof.operations.bounded.faults import Fault
from floatproof.operations.cases import Case
from floatproof.operations.draws import Draws
from floatproof.operations.kernels.integer_operand import IntegerOperand
from floatproof.operations.kernels.operands import Operand
from floatproof.operations.kernels.parameters import KernelParameters
from floatproof.operations.kernels.task import CANCELLING, EXACT, ONE_SIGN, SUM_REASONS, Kernel
from floatproof.operations.parameters import Options
from floatproof.operations.shapes import Shape

_WIDE_RANGE = "wide_range"
_LONG = 100
_MEAN_SCALE = 7 / 3
"""That of the scales 1, 2 and 4, which the exact cases have."""


class Matmul(Kernel):
    op = "matmul"
    operand_axes: ClassVar = {"a": ("M", "K"), "b": ("K", "N")}
    result_axes = ("M", "N")
    takes = "--from must be one float, scaled or integer format, or two. --to must be a float format with Inf"
    options = ("accumulator", "b_transposed", "layout", "scale_layout", "scales_divide", "tensor_scale")
    reasons: ClassVar = SUM_REASONS | {
        _WIDE_RANGE: "Very large values in one operand, times small ones in the other."
    }
    round_shape, required_shape = (32, 128, 32), (256, 512, 256)
    other_shapes = (
        *(
            (1, 1, 1),
            (2, 2, 2),
            (3, 5, 7),
            (17, 33, 9),
            (33, 65, 17),
            (65, 129, 63),
            (129, 257, 131),
            (300, 520, 390),
        ),
        *(
            (32, 1023, 32),
            (32, 1025, 32),
            (32, 2049, 32),
            (5, 4097, 3),
            (32, 8193, 32),
            (1025, 32, 32),
            (32, 32, 1025),
        ),
        *((1, 4096, 256), (128, 4096, 128), (32, 14336, 32), (640, 256, 768)),
    )

    @classmethod
    def usual_formats(cls, catalog: Catalog, named: Sequence[AnyFormat]) -> list[tuple[Sources, AnyFormat]]:
        scaled = [catalog.find(name) for name in ("float8_e4m3fn_tensor", "float8_e4m3fn_row")]
        scaled += [format for format in named if isinstance(format, ScaledFormat) and format not in scaled]
        return super().usual_formats(catalog, named) + [
            ((format, format), catalog.scalar("bfloat16")) for format in scaled
        ]

    @classmethod
    def read_parameters(cls, sources: Any, to: Format, options: Options) -> KernelParameters:
        # Raw blocks are stored along K, which makes b a row for each output.
        has_blocks = isinstance(sources[1], IntegerFormat) and bool(sources[1].pieces)
        return super().read_parameters(
            sources, to, {**options, "b_transposed": True} if has_blocks else options
        )

    def operand(self, index: int, name: str, axes: tuple[str, ...]) -> Operand:
        operand = super().operand(index, name, axes)
        if isinstance(operand, IntegerOperand):
            # A kernel may cast a scale, and each dequantized weight, to the type of the other operand.
            other = self.sources[1 - index]
            narrow = other if isinstance(other, Format) and other.bits >= 16 else self.to
            operand = replace(operand, dequantized_to=narrow, casts=2 + bool(operand.format.codes.table))
        if name == "a":
            return operand
        return (
            replace(operand, axes=axes[::-1]) if self.parameters.b_transposed else replace(operand, along=0)
        )

    def formula(self, ops: IntervalOps, *operands: Interval, **changes: Any) -> Interval:
        (a, b), (a_floor, b_floor) = operands, changes["floors"]
        is_turned = bool(self.parameters.b_transposed)
        if changes.get("turns_b") and b.low.shape[-1] == b.low.shape[-2]:
            is_turned = not is_turned
        if is_turned:
            b, b_floor = b.map(lambda end: np.swapaxes(end, -1, -2)), np.transpose(b_floor)
        if changes.get("flushes"):
            a, b = (
                Interval.point(np.where(x.magnitude < floor, 0, x.low))
                for x, floor in ((a, a_floor), (b, b_floor))
            )
        return ops.matmul(a, b, (a_floor, b_floor))

    def whys(self, shape: Shape) -> list[str]:
        is_plain = all(isinstance(format, Format) for format in self.sources)
        whys = [EXACT]
        if shape[1] >= _LONG and shape[1] != self.round_shape[1]:
            whys += [CANCELLING, ONE_SIGN]
        if is_plain and shape == self.usual_shape:
            whys.append(_WIDE_RANGE)
        return whys

    def values(self, shape: Shape, why: str, draws: Draws) -> list[Array]:
        rows, length, columns = shape
        if why in (EXACT, CANCELLING):
            scaled = sum(isinstance(format, ScaledFormat) for format in self.sources)
            a = draws.small_terms(
                rows, length, self.exact_budget / 2 / _MEAN_SCALE**scaled, why == CANCELLING
            )
            b = draws.integers(1, 3, length, columns) * (
                1.0 if why == CANCELLING else draws.signs(length, columns)
            )
        else:
            a, b = draws.normal(rows, length), draws.normal(length, columns)
        if why == ONE_SIGN:
            a, b = np.abs(a), np.abs(b)
        if why == _WIDE_RANGE:
            reach = min(20, *(max(part.element.max_exponent - 4, 0) for part in self.parts))
            exponents = draws.integers(-reach, reach, length)
            a, b = np.ldexp(a, exponents), np.ldexp(b, -exponents[:, None])
        return [a, b.T if self.parameters.b_transposed else b]

    def faults(self, case: Case) -> Iterator[Fault]:
        yield from super().faults(case)
        yield Fault("transposed_operand", "multiplies by the transpose of b", changes={"turns_b": True})
        yield Fault("flushes_subnormals", "reads subnormal elements as zero", changes={"flushes": True})
