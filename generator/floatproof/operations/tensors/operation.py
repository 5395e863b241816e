"""The operation of a quantizer of whole tensors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from floatproof.arrays.bits import Array, any_in_row
from floatproof.arrays.packing import packed_size
from floatproof.arrays.scale_layouts import SCALE_LAYOUTS, stored_count
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.block import AnyFormat, BlockFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog, builtin
from floatproof.catalog.errors import InputError, choose
from floatproof.catalog.format import Format
from floatproof.catalog.recipe import Recipe
from floatproof.exact.blocks import second_level
from floatproof.operations.batch import Column
from floatproof.operations.golden import Document, tensors_path
from floatproof.operations.parameters import TENSOR_OPTIONS, Options
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.quantize.operation import QuantizerParameters, Quantizing
from floatproof.operations.table import Table
from floatproof.operations.tensors import answers, cases
from floatproof.operations.tensors.batch import Tensors
from floatproof.operations.tensors.reference import TensorReference
from floatproof.operations.tensors.shapes import ShapePlan, read_multiple, read_shapes
from floatproof.operations.tensors.tensor import Shape, shape_text

_MAX_BLOCK = 1 << 18
_MAX_SIDE = 1 << 12


def _scale_layout(name: str) -> str | None:
    layout = choose("scale layout", name, SCALE_LAYOUTS)
    return None if layout == "row_major" else layout


class TensorParameters(QuantizerParameters):
    tensors: Annotated[bool, BeforeValidator(lambda given: True)] = True
    scale_layout: Annotated[str | None, AfterValidator(_scale_layout)] = None
    scales_divide: Annotated[bool | None, BeforeValidator(lambda given: bool(given) or None)] = None
    shape: Annotated[tuple[Shape, ...], BeforeValidator(read_shapes)] = ()
    multiple_of: Annotated[Shape, BeforeValidator(read_multiple)] = (1, 1)
    contiguous: bool = False

    @property
    def shape_options(self) -> str:
        """The options that change which tensors run, as on a command line."""
        options = [f"--shape {shape_text(shape)}" for shape in sorted(self.shape)]
        options += [f"--multiple-of {shape_text(self.multiple_of)}"] * (self.multiple_of != (1, 1))
        return " ".join(options + ["--contiguous"] * self.contiguous)


class QuantizeTensor(Quantizing):
    method = "quantize_tensor"
    batch_type = Tensors
    takes_tensors = True
    parameters: TensorParameters

    @classmethod
    def is_meant(cls, to: AnyFormat, options: Options) -> bool:
        return not isinstance(to, BlockFormat) or any(map(options.get, TENSOR_OPTIONS))

    @classmethod
    def read_parameters(cls, sources: tuple[Format], to: ScaledFormat, options: Options) -> TensorParameters:
        super().read_parameters(sources, to, options)
        height, width = to.extent.rows or 1, to.extent.columns or 1
        if height * width > _MAX_BLOCK or max(height, width) > _MAX_SIDE:
            raise InputError(
                f"{to.name}: a tensor's blocks may have up to {_MAX_BLOCK:,} values, and {_MAX_SIDE:,} a side"
            )
        parameters = TensorParameters.read_for(to, sources[0], options)
        if parameters.scales_divide and not (to.tensor_scale or to.has_wide_scale or to.is_mx):
            raise InputError(f"--scales-divide cannot be: {to.scale.name} has no close reciprocals")
        return parameters

    @classmethod
    def pinned_files(cls, catalog: Catalog) -> dict[str, Callable[[], Document]]:
        formats = [*catalog.blocks.values(), *catalog.scaled.values()]
        tasks = (cls.of((builtin("float32"),), format, {}) for format in formats)
        return {tensors_path(task.to): partial(answers.document, task) for task in tasks}

    @cached_property
    def operands(self) -> list[Column]:
        return [Column("input", self.source, self.source.bits)]

    @cached_property
    def results(self) -> list[Column]:
        """A target may leave out the tensor scale."""
        block = self.to
        codes = (
            Column("codes", None, 8)
            if self.parameters.layout
            else Column("codes", block.element, block.element.bits)
        )
        columns = [Column("scales", block.scale, block.scale.bits), codes]
        if block.tensor_scale:
            columns.append(Column("tensor_scale", self.tensor_format, self.tensor_format.bits))
        return columns

    def counts(self, shape: tuple[int, ...]) -> list[int]:
        """How many of each result a tensor has."""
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

    @property
    def has_wide_rows(self) -> bool:
        return True

    @property
    def shapes(self) -> ShapePlan:
        return ShapePlan(self.to.extent, self.parameters.multiple_of)

    def cases(self) -> list[Tensors]:
        """The small and the round shapes. The further cases depend on which of these the target takes."""
        round_shapes = self.shapes.round
        small = (cases.ordinary(self, shape) for shape in self.shapes.small if shape not in round_shapes)
        return [
            Tensors.of(self, [*small, *(cases.with_peaks_in_turn(self, shape) for shape in round_shapes)])
        ]

    def references(self, flags: bool = False) -> list[TensorReference]:
        return [TensorReference(self, one) for one in self.references_to(self.judging_recipes)]

    def golden(self, recipe: Recipe) -> Iterator[tuple[Scaling, Blocks]]:
        plain = replace(self, parameters=TensorParameters())
        recipe = replace(recipe, keeps_nan=False)
        shape = (3, min(self.to.extent.columns or 32, 128) + 1)
        answered = answers.answered(plain, recipe, cases.ordinary(plain, shape))
        for runs in Tensors.of(plain, [answered.tensor]).runs():
            yield Scaling(self.to, recipe, self.source), runs[~any_in_row(runs.spoilt)]

    def table(self, full: bool) -> Table:
        return answers.table(self)

    def document(self, full: bool) -> Document:
        return answers.document(self)

    def named_arrays(self) -> dict[str, Array]:
        return answers.named_arrays(self)

    def open_choices(self) -> set[str]:
        return {"scale_rule", "tensors"}

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        return super().idle_options() | {"full": "for whole tensors"}

    def table_facts(self) -> dict[str, str]:
        return {"shape": shape_text(answers.table_shape(self))}
