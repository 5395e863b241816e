"""The operation of a quantizer of whole tensors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.catalog import Catalog, builtin
from floatproof.catalog.recipe import Recipe
from floatproof.exact.number import to_number
from floatproof.exact.recipes import CAST
from floatproof.exact.scalar import code_for
from floatproof.operations.cases import MAX_SHOWN, Case
from floatproof.operations.golden import Document, tensors_path
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.quantize.reference import references_to
from floatproof.operations.shaped import Run, Shrinker
from floatproof.operations.shapes import Shape, rounded_up, shape_text
from floatproof.operations.table import Table
from floatproof.operations.tensors import answers, cases
from floatproof.operations.tensors.batch import Tensor, Tensors
from floatproof.operations.tensors.reference import TensorReference
from floatproof.operations.tensors.task import TensorParameters, TensorTask

_SMALL_SIDES = (3, 4, 5, 8, 9, 16, 17)


class QuantizeTensor(TensorTask):
    method, batch_type, reasons = "quantize_tensor", Tensors, cases.WHY

    @classmethod
    def pinned_files(cls, catalog: Catalog) -> dict[str, Callable[[], Document]]:
        formats = [*catalog.blocks.values(), *catalog.scaled.values()]
        tasks = (cls.of((builtin("float32"),), format, {}) for format in formats)
        return {tensors_path(task.to): partial(answers.document, task) for task in tasks}

    def cases(self) -> list[Tensors]:
        """The small and the round shapes. The further cases depend on which of these the target takes."""
        round_shapes = self.shapes.round
        small = (cases.ordinary(self, shape) for shape in self.shapes.small if shape not in round_shapes)
        return [
            Tensors.of(self, [*small, *(cases.with_peaks_in_turn(self, shape) for shape in round_shapes)])
        ]

    def case_of(self, shape: Shape) -> Tensor:
        return cases.with_peaks_in_turn(self, shape)

    def run_further(self, run: Run, answered: Sequence[Tensor], takes_views: bool) -> None:
        cases.run_further(self, run, answered, takes_views)

    def recorded(self, operands: Sequence[Array], outputs: Sequence[Array], where: str) -> Tensor:
        tensor = Tensor.of(self.recorded_matrix(operands[0], where))
        return replace(tensor, outputs=[output.ravel() for output in outputs], where=where)

    def shrinkers(self) -> Iterator[Shrinker]:
        yield from (partial(self._crops, axis) for axis in (0, 1, 0))
        yield self._ones

    def _crops(self, axis: int, case: Case, wrong_at: Shape) -> Iterator[Case]:
        """Parts of a tensor: from its start, from the wrong value's block, and from that value itself."""
        length, side, place = case.shape[axis], self.to.extent[axis] or 1, wrong_at[axis]
        sizes = (*self.shapes.sides()[axis], *_SMALL_SIDES)
        for size in sorted({rounded_up(size, self.parameters.multiple_of[axis]) for size in sizes}):
            for start in dict.fromkeys([0, place - place % side, place]):
                if size < length and start + size <= length:
                    yield self.cropped(case, axis, range(start, start + size))

    def _ones(self, tensor: Tensor, wrong_at: Shape) -> Iterator[Tensor]:
        """A tensor of ones, which a snippet can spell out however large it is."""
        if tensor.size > MAX_SHOWN:
            ones = np.full_like(tensor.inputs, code_for(to_number(1), self.source, CAST))
            yield replace(tensor, operands=(ones,), outputs=None)

    def references(self, flags: bool = False) -> list[TensorReference]:
        return [TensorReference(self, of_runs) for of_runs in references_to(self, self.judging_recipes)]

    def golden(self, recipe: Recipe) -> Iterator[tuple[Scaling, Blocks]]:
        plain = replace(self, parameters=TensorParameters())
        recipe = replace(recipe, keeps_nan=False)
        shape = (3, min(self.to.extent.columns or 32, 128) + 1)
        answered = answers.answered(plain, recipe, cases.ordinary(plain, shape))
        for runs in Tensors.of(plain, [answered.tensor]).runs():
            yield Scaling(self.to, recipe, self.source), runs[~any_in_row(runs.nonfinite)]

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
