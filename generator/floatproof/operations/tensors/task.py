"""The formats, options and columns of a quantizer of whole tensors."""

from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator

from floatproof.arrays.packing import packed_size
from floatproof.arrays.scale_layouts import stored_count
from floatproof.catalog.block import AnyFormat, BlockFormat, ScaledFormat
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.exact.blocks import second_level
from floatproof.operations.batch import Column, Sources
from floatproof.operations.parameters import TENSOR_OPTIONS, Options, ScaleLayout, Switch
from floatproof.operations.quantize.task import QuantizerParameters, Quantizing
from floatproof.operations.shaped import Buffer, ShapeParameters
from floatproof.operations.shapes import Shape
from floatproof.operations.tensors.matrix_task import MAX_BLOCK, MatrixQuantizing

_MAX_SIDE = 1 << 12


class TensorParameters(QuantizerParameters, ShapeParameters):
    tensors: Annotated[bool, BeforeValidator(lambda given: True)] = True
    scale_layout: ScaleLayout = None
    scales_divide: Switch = None


class TensorTask(Quantizing, MatrixQuantizing):
    to: ScaledFormat
    parameters: TensorParameters

    @classmethod
    def is_meant(cls, sources: Sources, to: AnyFormat, options: Options) -> bool:
        return not isinstance(to, BlockFormat) or any(map(options.get, TENSOR_OPTIONS))

    @classmethod
    def read_parameters(cls, sources: tuple[Format], to: ScaledFormat, options: Options) -> TensorParameters:
        super().read_parameters(sources, to, options)
        height, width = to.extent.rows or 1, to.extent.columns or 1
        if height * width > MAX_BLOCK or max(height, width) > _MAX_SIDE:
            raise InputError(
                f"{to.name}: a tensor's blocks may have up to {MAX_BLOCK:,} values, and {_MAX_SIDE:,} a side"
            )
        parameters = TensorParameters.read_for(to, sources[0], cls.with_shapes_read(options))
        if parameters.scales_divide and not (to.tensor_scale or to.has_wide_scale or to.is_mx):
            raise InputError(
                f"--scales-divide cannot be used: {to.scale.name} cannot store a scale's reciprocal "
                "accurately"
            )
        return parameters

    @cached_property
    def results(self) -> list[Column]:
        block = self.to
        columns = [Column("scales", block.scale, block.scale.bits), self.codes_column]
        if block.tensor_scale:
            columns.append(
                Column("tensor_scale", self.tensor_format, self.tensor_format.bits, is_optional=True)
            )
        return columns

    def counts(self, shape: Shape) -> list[int]:
        (rows, columns), block, layout = shape, self.to, self.parameters.layout
        counts = [
            stored_count(block.extent.counts(shape), self.parameters.scale_layout),
            rows * (packed_size(columns, block, layout) if layout else columns),
        ]
        return (
            [*counts, int(np.prod(block.tensor_scale.extent.counts(shape)))] if block.tensor_scale else counts
        )

    @property
    def tensor_format(self) -> Format:
        return second_level(self.to).format

    @property
    def multiplier(self) -> float | None:
        """The fixed tensor scale, as it multiplies."""
        if self.tensor is None:
            return None
        return 1 / self.fixed_tensor_scale if self.tensor_scale_divides else self.fixed_tensor_scale

    def buffers(self, shape: Shape) -> list[Buffer]:
        """The buffers of a C function. They have room for undeclared layouts too, so those can be named."""
        room = max(shape[0] * shape[1], stored_count(self.to.extent.counts(shape), "swizzled"))
        scales, *others = (Buffer(count, max(count, room)) for count in self.counts(shape))
        return [scales._replace(is_zeroed=self.parameters.scale_layout == "swizzled"), *others]
