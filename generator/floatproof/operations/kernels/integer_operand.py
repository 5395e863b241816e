"""An operand of a kernel in an integer or codebook format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integers import IntegerRows
from floatproof.catalog.format import Format
from floatproof.catalog.integer import CODES, IntegerFormat
from floatproof.intervals.interval import Interval
from floatproof.operations.batch import Column
from floatproof.operations.draws import Draws
from floatproof.operations.integers.bounds import term_sizes, value_range
from floatproof.operations.integers.columns import BLOCKS, IntegerColumns, random_fields
from floatproof.operations.integers.misreadings import integer_misreadings
from floatproof.operations.kernels.operands import Misreading, Operand, Unpacked, scale_misreadings


@dataclass(frozen=True, kw_only=True)
class IntegerOperand(Operand):
    format: IntegerFormat
    dequantized_to: Format
    """The narrowest format that a kernel may compute the values in."""
    casts: int = 0
    """The roundings to that format which are allowed beyond those of the formula's own steps."""

    @cached_property
    def _arrays(self) -> IntegerColumns:
        return IntegerColumns(self.format, self.layout)

    @cached_property
    def columns(self) -> list[Column]:
        def named(column: Column) -> Column:
            if column.name in (CODES, BLOCKS):
                return column._replace(name=column.name if self.name == CODES else self.name, axes=self.axes)
            name = column.name if self.name == CODES else f"{self.name}_{column.name}"
            return column._replace(name=name, axes=tuple(f"{axis}_blocks" for axis in self.axes))

        return list(map(named, self._arrays.columns))

    def _unpacked(self, stored: dict[str, Array]) -> Unpacked:
        return Unpacked(self._turned(stored[CODES]), fields=stored)

    def encoded(self, values: Array, draws: Draws, is_exact: bool) -> Unpacked:
        shape = self._turned(values).shape
        return self._unpacked(random_fields(self.format, shape, draws, is_exact, has_tiny=self.name == CODES))

    def stored(self, unpacked: Unpacked) -> list[Array]:
        return [np.ascontiguousarray(self._turned(array)) for array in self._arrays.arrays(unpacked.fields)]

    def unpacked(self, arrays: Sequence[Array]) -> Unpacked:
        turned = list(map(self._turned, arrays))
        return self._unpacked(self._arrays.stored(turned, self._arrays.shape_of(turned)))

    def cropped(self, unpacked: Unpacked, axis: int, length: int) -> Unpacked:
        shape = self._turned(unpacked.codes.take(range(length), axis)).shape
        fields = (self.format.codes, *self.format.fields)
        return self._unpacked(
            {part.name: unpacked.fields[part.name][tuple(map(slice, part.counts(shape)))] for part in fields}
        )

    def values(self, arrays: Sequence[Array], misread: Any = None) -> tuple[Interval, Any]:
        """The range of each value, and the size of its terms, which a kernel may sum apart."""
        rows = IntegerRows.from_stored(self.format, self.unpacked(arrays).fields)
        exact = value_range(rows, misread(rows) if misread else rows.values, self.dequantized_to, self.casts)
        is_one_term = not (self.format.zero_point or self.format.offset)
        return exact.map(self._turned), 0 if is_one_term else self._turned(term_sizes(rows))

    def misreadings(self) -> Iterator[tuple[str, str, Callable[[IntegerRows], Array]]]:
        for cause, words, read in integer_misreadings(self.format):
            yield cause, words if self.name == CODES else f"in {{}}, {words}", read
        for cause, words, model in scale_misreadings():
            yield cause, words, partial(_under_other_scales, model)


def _under_other_scales(misread: Misreading, rows: IntegerRows) -> Array:
    return replace(rows, scale=misread(rows.scale, rows.codes)[0]).values
