"""The task and the reference of an operation on arrays of any shape."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.cases import VIEWS, Case, Cases
from floatproof.operations.parameters import Options, Parameters
from floatproof.operations.reference import Reference
from floatproof.operations.shapes import (
    Shape,
    axis_lengths,
    flat_result,
    read_multiple,
    read_shapes,
    rounded_up,
    shape_text,
)
from floatproof.operations.task import Task
from floatproof.reports.schema import Example

Run = Callable[[Iterable[Any]], list[Any]]
"""A function that calls the target on some cases, and returns those that got an answer."""
Shrinker = Callable[[Any, Shape], Iterable[Case]]
"""A function from a wrong case, and the place of a wrong result in it, to simpler cases to try."""
_MAX_SAMPLED = 1 << 22
_SMALL_SIDES = (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257)


class ShapeParameters(Parameters):
    shape: tuple[Shape, ...] = ()
    multiple_of: Shape = (1, 1)
    contiguous: bool = False

    @property
    def shape_options(self) -> str:
        """The options that change which cases run, as on a command line."""
        options = [f"--shape {shape_text(shape)}" for shape in sorted(self.shape)]
        options += [f"--multiple-of {shape_text(self.multiple_of)}"] * (max(self.multiple_of) > 1)
        return " ".join(options + ["--contiguous"] * self.contiguous)


class Buffer(NamedTuple):
    """The memory that a C function gets for one result, in items."""

    due: int
    room: int
    is_zeroed: bool = False


class ShapedTask(Task):
    """A task whose operands have axes. A target may refuse some shapes, so each case is a call of its own."""

    axes: ClassVar[tuple[str, ...]]
    """The names of the numbers in a shape, in the order of --shape."""
    reasons: ClassVar[Mapping[str, str]] = {}
    """The sentence for each `why` of a case."""
    batch_type: ClassVar[type[Cases[Any]]] = Cases
    row_noun = "case"
    parameters: ShapeParameters

    @classmethod
    def with_shapes_read(cls, options: Options) -> Options:
        """The options, with --shape and --multiple-of as tuples. Raises InputError."""
        shape, multiple = options.get("shape"), options.get("multiple_of")
        return {
            **options,
            "shape": () if shape is None else read_shapes(shape, cls.axes, cls.size_of),
            "multiple_of": read_multiple(1 if multiple is None else multiple, cls.axes),
        }

    @classmethod
    def size_of(cls, shape: Shape) -> int:
        """How many values the largest array of a case has."""
        return math.prod(shape)

    @property
    @abstractmethod
    def required_shapes(self) -> list[Shape]:
        """The ordinary shapes, without which nothing passes."""

    @cached_property
    def multiple(self) -> Shape:
        """What each side is a multiple of."""
        return self.parameters.multiple_of

    @property
    def usual_shape(self) -> Shape:
        """A shape of `cases` that nearly every target takes."""
        return self.required_shapes[0]

    @abstractmethod
    def cases(self) -> Sequence[Cases[Any]]:
        """One batch, of the shapes that are tried first."""

    @abstractmethod
    def case_of(self, shape: Shape) -> Case:
        """A case with ordinary values."""

    def run_further(self, run: Run, answered: Sequence[Any], takes_views: bool) -> None:
        """Run the cases that depend on which of the first ones the target has answered."""
        twins = [case for case in answered if case.shape == self.usual_shape and takes_views]
        run(replace(case, view=view, outputs=None) for case in twins for view in VIEWS)

    def result_shapes(self, shape: Shape) -> list[Shape]:
        lengths = dict(zip(self.axes, shape, strict=True))
        return [tuple(lengths[axis] for axis in column.axes) for column in self.results]

    def counts(self, shape: Shape) -> list[int]:
        """How many codes each result has."""
        return list(map(math.prod, self.result_shapes(shape)))

    def flattened(self, outputs: Sequence[Array], shape: Shape) -> list[Array]:
        """Flat copies of a case's results. Raises InputError for one in a wrong shape."""
        triples = zip(self.results, outputs, self.result_shapes(shape), strict=False)
        return [flat_result(column.name, output, due) for column, output, due in triples]

    def buffers(self, shape: Shape) -> list[Buffer]:
        return [Buffer(count, count) for count in self.counts(shape)]

    def shape_of(self, operands: Sequence[Array]) -> Shape:
        """The length of each axis. Raises InputError if the operands do not agree on one."""
        pairs = zip(self.operands, operands, strict=True)
        lengths = axis_lengths((column.name, column.axes, operand.shape) for column, operand in pairs)
        return tuple(lengths[axis] for axis in self.axes)

    def recorded(self, operands: Sequence[Array], outputs: Sequence[Array], where: str) -> Case:
        """A case from the codes in a capture. Raises InputError if their shapes do not agree."""
        shape = self.shape_of(operands)
        return Case(tuple(operands), shape, outputs=self.flattened(outputs, shape), where=where)

    def shrinkers(self) -> Iterator[Shrinker]:
        """The steps that simplify a wrong case. Each keeps the smallest of its cases that is still wrong."""
        return (partial(self._crops, axis) for axis in range(len(self.axes)))

    def _crops(self, axis: int, case: Case, wrong_at: Shape) -> Iterator[Case]:
        for size in sorted({rounded_up(side, self.multiple[axis]) for side in _SMALL_SIDES}):
            if size < case.shape[axis]:
                yield self.cropped(case, axis, range(size))

    def cropped(self, case: Case, axis: int, kept: range) -> Case:
        """The case with only some indices along one axis, and without its results."""
        name = self.axes[axis]
        operands = tuple(
            operand.take(kept, column.axes.index(name)) if name in column.axes else operand
            for operand, column in zip(case.operands, self.operands, strict=True)
        )
        return replace(case, operands=operands, shape=self.shape_of(operands), outputs=None)


S = TypeVar("S", bound=Cases[Any])


class ShapedReference(Reference[S]):
    """A reference for cases of any shape. Its examples come from the smallest wrong ones."""

    @abstractmethod
    def example_of(self, single: S) -> tuple[Example, Shape]:
        """The example for a batch of one wrong case, and the place of the result that it shows."""

    def smallest_wrong(self, batch: S) -> list[int]:
        return batch.smallest_first(self.wrong(batch))

    def sample_rows(self, batch: S) -> Array:
        """The smallest wrong cases, or else any one."""
        wrong, cases = self.smallest_wrong(batch), batch.cases
        sizes = np.cumsum([cases[index].size for index in wrong])
        return np.sort((wrong or [0])[: max(int((sizes <= _MAX_SAMPLED).sum()), 1)])

    def examples(self, sample: S) -> Iterator[tuple[S, Example]]:
        for index in self.smallest_wrong(sample)[:1]:
            single = sample[index : index + 1]
            yield single, self.example_of(single)[0]
