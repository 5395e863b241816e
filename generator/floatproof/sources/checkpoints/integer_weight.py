"""Reads a weight in an integer format: from a tensor for each field, or from GGUF's blocks of bytes."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, raw_bits, unsigned
from floatproof.arrays.integers import IntegerRows, decoded, extended, from_blocks, on_groups
from floatproof.arrays.packing import from_stream
from floatproof.catalog.integer import Field, IntegerFormat
from floatproof.catalog.schema import StorageEntry
from floatproof.sources.checkpoints.stored import Stored, library
from floatproof.sources.checkpoints.weight import Flaw, Rows, Sides, Weight, without_ones

_WHOLE_WORDS = 32
"""So many codes of any width fill whole words."""


@dataclass(frozen=True, kw_only=True)
class StoredIntegers(Rows):
    """Some rows of a weight in an integer format. `scales` has the values of the scales."""

    integers: IntegerRows

    @classmethod
    def of(cls, integers: IntegerRows) -> "StoredIntegers":
        return cls(integers.format, integers.codes, integers.scale, integers=integers)

    def __getitem__(self, rows: slice) -> "StoredIntegers":
        return self.of(self.integers[rows])

    @cached_property
    def elements(self) -> Array:
        return self.integers.elements

    @cached_property
    def factors(self) -> Array:
        return self.scales

    @cached_property
    def values(self) -> Array:
        rows = self.integers
        if self.scales is not rows.scale:
            rows = IntegerRows(
                rows.format, rows.codes, {}, self.scales, rows.zero_point, rows.offset, rows.group_index
            )
        return rows.values

    @property
    def is_nonzero(self) -> Array:
        return np.asarray(self.values != 0)

    def spread(self, of_scales: Array) -> Array:
        return self.integers.spread(of_scales)

    @property
    def block_width(self) -> int:
        return self.integers.format.extent.columns or self.codes.shape[1]


class StoredField(NamedTuple):
    """One field of a weight: its tensor, or else the one number that a JSON text gives."""

    field: Field
    entry: StorageEntry
    stored: Stored | None
    number: float = 0

    def fits(self, sides: Sides, is_flat: bool) -> bool:
        """Whether the tensor has the type and the shape for a weight of these sides."""
        stored, entry, field = self.stored, self.entry, self.field
        if stored is None:
            return True
        grid = list(field.counts(sides[1:]))
        if is_flat:
            # A flat tensor of codes may have any type, and is padded to a whole item.
            due = -(-grid[0] * grid[1] * field.format.bits // 8)
            return 0 <= stored.size - due < stored.item_size and (
                stored.format == field.format or not field.is_float
            )
        if stored.format != (field.format if field.is_float else None):
            return False
        if entry.packed:
            axis = entry.packed == "columns"
            grid[axis] = -(-grid[axis] * field.format.bits // (8 * stored.item_size))
        elif not field.is_float and stored.item_size > 1:
            return False
        return without_ones(stored.shape) == without_ones(
            [sides.matrices, *grid[:: -1 if entry.transposed else 1]]
        )

    def codes(self, matrix: int, rows: range, sides: Sides, is_flat: bool) -> Array:
        """Some rows of the field's own matrix of codes."""
        stored, entry, bits = self.stored, self.entry, self.field.format.bits
        assert stored is not None
        down, across = self.field.counts(sides[1:])
        if is_flat:
            size = -(-across * bits // 8)
            data = stored.bytes(rows.start * size, rows.stop * size).reshape(len(rows), size)
            return (
                self._unpacked(data, across)
                if entry.packed
                else np.ascontiguousarray(data).view(unsigned(bits))
            )
        size, by_rows = stored.size // sides.matrices, entry.packed == "rows"
        height = -(-down * bits // (8 * stored.item_size)) if by_rows else down
        items = stored.bytes(matrix * size, (matrix + 1) * size).view(unsigned(8 * stored.item_size))
        items = items.reshape(-1, height).T if entry.transposed else items.reshape(height, -1)
        if not by_rows:
            chosen = np.ascontiguousarray(items[rows.start : rows.stop])
            return self._unpacked(chosen.view(np.uint8), across) if entry.packed else chosen
        first, step = rows.start // _WHOLE_WORDS, _WHOLE_WORDS * bits // (8 * stored.item_size)
        chosen = np.ascontiguousarray(items[first * step : -(-rows.stop // _WHOLE_WORDS) * step].T)
        skipped = first * _WHOLE_WORDS
        return np.ascontiguousarray(
            self._unpacked(chosen.view(np.uint8), rows.stop - skipped)[:, rows.start - skipped :].T
        )

    def _unpacked(self, data: Array, count: int) -> Array:
        format, order = self.field.format, self.entry.order
        codes = from_stream(data, format.bits, data.shape[1] * 8 // format.bits)
        if order:
            codes = codes.reshape(len(codes), -1, len(order)).take(order, axis=2).reshape(len(codes), -1)
        codes = codes[:, :count]
        return extended(codes ^ format.sign_mask if self.entry.offset_binary else codes, self.field)

    def values(self, format: IntegerFormat, matrix: int, rows: range, sides: Sides, is_flat: bool) -> Array:
        """The field's value in each group of some rows of the weight."""
        field = self.field
        own = rows if field.extent.rows == 1 and not field.spans_rows else range(field.counts(sides[1:])[0])
        if self.stored is None:
            items = np.full((len(own), field.counts(sides[1:])[1]), float(np.float32(self.number)))
        else:
            items = decoded(self.codes(matrix, own, sides, is_flat), field) + self.entry.minus_one
        return on_groups(items, field, format, rows, format.group.counts(sides[1:])[1])


@dataclass(frozen=True, kw_only=True)
class IntegerWeight(Weight):
    format: IntegerFormat
    parts: tuple[StoredField, ...] = ()
    """The codes, and then each field. Without any, `codes` holds the format's blocks of bytes."""
    is_flat: bool = False
    """Whether each tensor is one long vector, in which the rows follow one another."""
    group_index: Stored | None = None
    has_input_zero_point: bool = False
    is_said_symmetric: bool = False

    @property
    def is_quantized(self) -> bool:
        return True

    @property
    def groups(self) -> Array | None:
        """The group of each column, unless each group's columns lie side by side."""
        return groups_in(self.group_index) if self.group_index else None

    def flaw_of_zero_points(self) -> Flaw | None:
        """The flaw of other zero points than a symmetric config implies. Marlin does not read them."""
        format, sides, middle = self.format, self.sides, 1 << self.format.element.bits - 1
        parts = [
            part for part in self.parts if part.field.name == format.zero_point and self.is_said_symmetric
        ]
        for part, matrix in product(parts, range(sides.matrices)):
            if worst := np.abs(
                part.values(format, matrix, range(sides.rows), sides, self.is_flat) - middle
            ).max():
                words = f"the config says that the codes are symmetric, but some zero points are not {middle}"
                return Flaw("zero_point_off_by_one" if worst == 1 else "config_mismatch", words)
        return None

    def read(self, matrix: int, start: int, stop: int) -> StoredIntegers:
        format, sides, rows = self.format, self.sides, range(start, stop)
        if not self.parts:
            size, first = sides.columns // format.multiple * format.block_bytes, matrix * sides.rows + start
            data = self.stored_bytes(first * size, (first + len(rows)) * size).reshape(len(rows), size)
            return StoredIntegers.of(IntegerRows.from_stored(format, from_blocks(data, format)))
        elements, *others = self.parts
        fields = {part.field.name: part.values(format, matrix, rows, sides, self.is_flat) for part in others}
        codes = elements.codes(matrix, rows, sides, self.is_flat)
        return StoredIntegers.of(IntegerRows.of(format, codes, fields, self.groups))


def groups_in(stored: Stored) -> Array:
    return stored.items(0, stored.count).view(f"i{stored.item_size}")


@dataclass(frozen=True, kw_only=True)
class DecodedWeight(Weight):
    """A weight of a GGUF type that no format describes. The gguf library decodes it to float32."""

    def read(self, matrix: int, start: int, stop: int) -> Rows:
        assert self.codes is not None and self.format is not None
        gguf, (matrices, rows, _) = library("gguf"), self.sides
        size, first = self.codes.size // (matrices * rows), matrix * rows + start
        data = self.stored_bytes(first * size, (first + stop - start) * size).reshape(-1, size)
        values = gguf.dequantize(data, gguf.GGMLQuantizationType[self.codes.dtype])
        return Rows(self.format, raw_bits(np.asarray(values, np.float32)), np.zeros((len(data), 0), np.uint8))

    @cached_property
    def sides(self) -> Sides:
        return self.view or (Sides.of(self.shape) if len(self.shape) > 1 else Sides(1, 1, self.size))
