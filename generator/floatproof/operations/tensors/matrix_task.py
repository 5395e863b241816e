"""What the quantizers of whole tensors share, whether their elements are floats or integers."""

import math
from functools import cached_property

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.errors import InputError
from floatproof.catalog.integer import IntegerFormat
from floatproof.catalog.unit import element_of
from floatproof.operations.batch import Column
from floatproof.operations.shaped import ShapedTask
from floatproof.operations.shapes import Shape
from floatproof.operations.tensors.shapes import ShapePlan

MAX_BLOCK = 1 << 18
_MAX_EXPORTED = 1 << 17


class MatrixQuantizing(ShapedTask):
    axes, row_noun = ("rows", "columns"), "tensor"
    to: ScaledFormat | IntegerFormat

    @cached_property
    def operands(self) -> list[Column]:
        source = element_of(self.source)
        return [Column("input", source, source.bits, axes=self.axes)]

    @property
    def shapes(self) -> ShapePlan:
        return ShapePlan(self.to.extent, self.multiple)

    @property
    def required_shapes(self) -> list[Shape]:
        return self.shapes.round

    @property
    def usual_shape(self) -> Shape:
        return self.shapes.roomy

    def recorded_matrix(self, operand: Array, where: str) -> Array:
        """A capture's input as a matrix. It may have more axes than two, if each block lies in one row."""
        inputs = np.atleast_2d(operand)
        if not inputs.size or (inputs.ndim > 2 and self.to.extent.rows not in (1, None)):
            raise InputError(f"the input of {where} has the shape {inputs.shape}, not rows and columns")
        return inputs.reshape(-1, inputs.shape[-1])


def require_exportable(shape: Shape) -> None:
    if math.prod(shape) > _MAX_EXPORTED:
        raise InputError(f"an export's --shape must be ROWSxCOLUMNS with up to {_MAX_EXPORTED:,} values")
