"""A dequantizer of whole tensors."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.block import FLOAT32, AnyFormat, BlockFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import DIVISION_ULPS, IntervalOps
from floatproof.operations.batch import Sources
from floatproof.operations.cases import ORDINARY
from floatproof.operations.draws import Draws
from floatproof.operations.kernels.parameters import KernelParameters
from floatproof.operations.kernels.task import Kernel
from floatproof.operations.parameters import TENSOR_OPTIONS, Options
from floatproof.operations.shapes import Shape
from floatproof.reports.schema import CONVERT

_EVERY_SIZE = "every_size"


class DequantizeTensor(Kernel):
    op, noun, row_noun, method = CONVERT, "conversion", "tensor", "dequantize_tensor"
    operand_axes: ClassVar = {"codes": ("rows", "columns")}
    result_axes = ("rows", "columns")
    options = ("layout", "scale_layout", "scales_divide", "tensor_scale")
    reasons: ClassVar = {
        ORDINARY: "Gaussian elements, with a different scale in every block.",
        _EVERY_SIZE: "Elements of every size, subnormals and zeros included.",
    }
    round_shape, required_shape = (128, 128), (256, 512)
    other_shapes = ((1, 1), (3, 5), (33, 65), (129, 257), (300, 520), (16, 4096))

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        return isinstance(sources[0], ScaledFormat | IntegerFormat) and super().accepts(sources, to)

    @classmethod
    def is_meant(cls, sources: Sources, to: AnyFormat, options: Options) -> bool:
        return not isinstance(sources[0], BlockFormat) or any(map(options.get, TENSOR_OPTIONS))

    @classmethod
    def usual_formats(cls, catalog: Catalog, named: Sequence[AnyFormat]) -> list[tuple[Sources, AnyFormat]]:
        return []

    @classmethod
    def read_parameters(cls, sources: Any, to: Format, options: Options) -> KernelParameters:
        if isinstance(sources[0], IntegerFormat) and (rule := options.get("scale_rule")):
            sources[0].recipe(rule)
        return super().read_parameters(sources, to, options)

    def formula(self, ops: IntervalOps, *operands: Interval, **changes: Any) -> Interval:
        """A product may be rounded to float32 first. A quotient, or a second scale, needs more room."""
        (exact,), (part,) = operands, self.parts
        if isinstance(part.format, IntegerFormat):
            return exact
        if part.scales_divide or part.tensor_scale != 1:
            return ops.rounded(exact, DIVISION_ULPS, is_exact=True)
        return Interval.spanning(exact.low, exact.nearest(FLOAT32).low)

    def whys(self, shape: Shape) -> list[str]:
        return [] if isinstance(self.source, IntegerFormat) else super().whys(shape)

    def values(self, shape: Shape, why: str, draws: Draws) -> list[Array]:
        element = self.parts[0].element
        exponents = draws.integers(element.lowest_exponent - element.max_exponent, 1, *shape)
        return [np.ldexp(draws.normal(*shape), exponents * (why == _EVERY_SIZE))]
