"""A matrix in an integer format as the arrays that cross to a target and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integer_blocks import require_whole_blocks
from floatproof.arrays.integers import IntegerRows, Stored, encoded, extended, from_blocks, to_blocks
from floatproof.arrays.packing import pack, packed_size, packing_of, unpack
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError
from floatproof.catalog.integer import CODES, Field, IntegerFormat
from floatproof.exact.integers import evaluate
from floatproof.operations.batch import Column
from floatproof.operations.draws import Draws
from floatproof.operations.shapes import Shape

BLOCKS = "blocks"


@dataclass(frozen=True)
class IntegerColumns:
    """The arrays in their order: the scales, the codes, and any other fields. Raw blocks are one array."""

    format: IntegerFormat
    layout: str | None = None
    """How the codes are packed, unless each has a byte."""

    @cached_property
    def columns(self) -> list[Column]:
        if self.format.pieces:
            return [Column(BLOCKS, None, 8)]
        return list(map(self._column, self.format.arrays))

    def _column(self, field: Field) -> Column:
        if field.name == CODES and self.layout:
            return Column(CODES, None, 8, packing=packing_of(self.format, self.layout))
        format = field.format if field.is_float else builtin("int8" if field.format.sign_bits else "uint8")
        return Column(field.name, format, format.bits)

    def shapes(self, shape: Shape) -> list[Shape]:
        """The shape of each array, for a matrix of values."""
        (rows, columns), format = shape, self.format
        require_whole_blocks(columns, format)
        if format.pieces:
            return [(rows, columns // format.multiple * format.block_bytes)]
        packed = (rows, packed_size(columns, format, self.layout)) if self.layout else shape
        return [packed if field.name == CODES else field.counts(shape) for field in self.format.arrays]

    def shape_of(self, arrays: Sequence[Array]) -> Shape:
        """The shape of the values in some arrays, whose rows are whole bytes."""
        format = self.format
        codes = arrays[0 if format.pieces else 1]
        if codes.ndim != 2 or not codes.size or codes.shape[1] % (format.block_bytes or 1):
            due = f"rows of whole blocks of {format.block_bytes} bytes" if format.pieces else "two axes"
            raise InputError(
                f"the codes of {format.name} have the shape {codes.shape}, but should have {due}"
            )
        rows, width = codes.shape
        if format.pieces:
            return rows, width // format.block_bytes * format.multiple
        return rows, width * 8 // format.element.bits if self.layout else width

    def arrays(self, stored: Stored) -> list[Array]:
        if self.format.pieces:
            return [to_blocks(stored, self.format)]
        codes = stored[CODES]
        if self.layout:
            codes = pack(
                codes.view(np.int8) if self.format.element.sign_bits else codes, self.format, self.layout
            )
        return [codes if field.name == CODES else stored[field.name] for field in self.format.arrays]

    def stored(self, arrays: Sequence[Array], shape: Shape) -> dict[str, Array]:
        """The reverse of `arrays`. Raises InputError for an array that does not fit the shape."""
        shaped = []
        for column, array, due in zip(self.columns, arrays, self.shapes(shape), strict=True):
            sides = array.squeeze().shape
            if array.size != due[0] * due[1] or (len(sides) > 1 and sides != due):
                raise InputError(f"{column.name} has the shape {array.shape}, but should have {due}")
            shaped.append(array.reshape(due).astype(column.dtype, copy=False))
        if self.format.pieces:
            return from_blocks(np.ascontiguousarray(shaped[0]), self.format)
        stored = {field.name: array for field, array in zip(self.format.arrays, shaped, strict=True)}
        if self.layout:
            stored[CODES] = unpack(stored[CODES], self.format, self.layout, shape[1]).view(np.uint8)
        return stored


def random_fields(
    format: IntegerFormat, shape: Shape, draws: Draws, is_exact: bool = False, has_tiny: bool = False
) -> dict[str, Array]:
    """Codes drawn from the whole range of the element and of each field, for values of about 1.

    With `is_exact`, each float is 1, 2 or 4 times one power of two. With `has_tiny`, some scales
    are subnormal in float16.
    """
    stored, reach = {}, max(map(abs, format.reach))
    largest = {field.name: 1.0 if field.is_float else max(field.levels) for field in format.fields}
    for field in (format.codes, *format.fields):
        grid = field.counts(shape)
        if not field.is_float:
            codes = draws.integers(0, (1 << field.format.bits) - 1, *grid)
            stored[field.name] = extended(codes.astype(np.uint8), field)
            continue
        is_of_the_scale = format.uses(format.scale, field)
        size = (
            abs(evaluate(format.scale, largest)) * reach
            if is_of_the_scale
            else abs(evaluate(format.offset, largest))
        )
        values = np.ldexp(
            1 + draws.uniform(*grid) * (not is_exact), draws.integers(-1, 1, *grid) - np.frexp(size)[1]
        )
        if has_tiny and is_of_the_scale:
            values = np.where(draws.integers(0, 7, *grid), values, np.ldexp(np.frexp(values)[0], -16))
        # GGUF, MLX and auto-round write negative scales. Elsewhere a kernel may assume that there are none.
        has_signs = format.pieces or format.codes.kind == "uint" or not is_of_the_scale
        stored[field.name] = encoded(values * (draws.signs(*grid) if has_signs else 1), field)
    return stored


def rows_of(columns: IntegerColumns, arrays: Sequence[Array], shape: Shape | None = None) -> IntegerRows:
    return IntegerRows.from_stored(columns.format, columns.stored(arrays, shape or columns.shape_of(arrays)))
