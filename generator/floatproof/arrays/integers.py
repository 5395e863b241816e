"""Matrices in an integer format: their fields, their values, and the bytes of their blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.compiled.integers import unpack_piece
from floatproof.arrays.compiled.loading import uses_started_kernels
from floatproof.arrays.magnitudes import nearest_codes, values_of
from floatproof.catalog.expression import Expression
from floatproof.catalog.integer import CODES, Field, IntegerFormat
from floatproof.exact.integers import evaluate
from floatproof.exact.recipes import IEEE

Stored = Mapping[str, Array]
"""The codes of the elements and of each field, by name. A signed integer is extended to a whole byte."""


@cache
def value_table(field: Field) -> Array:
    """The value of each byte as a code of an integer or a table. It is NaN where the byte is no code."""
    table = np.full(256, np.nan)
    table[np.arange(len(field.table)) if field.table else np.array(field.levels)] = (
        field.table or field.levels
    )
    return table


def decoded(codes: Array, field: Field) -> Array:
    return values_of(codes, field.format) if field.is_float else np.asarray(value_table(field).take(codes))


def encoded(values: Array, field: Field) -> Array:
    """The nearest codes. A tie goes to the even integer, or to a table's lower value. NaN counts as 0."""
    if field.is_float:
        return nearest_codes(values, field.format, IEEE)
    values = np.where(np.isnan(values), 0, values)
    if not field.table:
        return np.asarray(np.rint(values).clip(field.levels[0], field.levels[-1]).astype(np.int16), np.uint8)
    levels = np.array(field.levels, values.dtype)
    order = np.argsort(field.table, kind="stable").astype(np.uint8)
    return np.asarray(order.take(np.searchsorted((levels[:-1] + levels[1:]) / 2, values)))


def extended(codes: Array, field: Field) -> Array:
    """Codes of a few bits as whole bytes: in int4, 0x0f is -1, and becomes 0xff."""
    sign = 0 if field.is_float else field.format.sign_mask
    return np.asarray((codes ^ sign) - np.uint8(sign)) if sign else codes


def spans(field: Field, format: IntegerFormat) -> tuple[int | None, int | None]:
    """The rows, and the groups of a row, that share an item of a field. None stands for all."""
    (rows, columns), width = field.extent, format.group.columns
    return rows, columns // width if columns and width else None


def on_groups(items: Array, field: Field, format: IntegerFormat, rows: range, groups: int) -> Array:
    """An item of a field for each group of some rows. Unless it lies within rows, `items` has all of them."""
    down, across = spans(field, format)
    if down == 1 and not field.spans_rows:
        return items if across == 1 else np.repeat(items, across or groups, axis=1)[:, :groups]
    row, group = np.arange(rows.start, rows.stop)[:, None], np.arange(groups)
    if field.spans_rows:
        row, group = 0 * row, row * groups + group
    return np.asarray(items[row // down if down else 0 * row, group // across if across else 0 * group])


@dataclass(frozen=True, eq=False)
class IntegerRows:
    """Some rows of a matrix. Every array but the codes has an item for each group."""

    format: IntegerFormat
    codes: Array
    fields: Mapping[str, Array]
    scale: Array
    zero_point: Array
    offset: Array
    group_index: Array | None = None
    """The group of each column, unless each group's columns lie side by side. GPTQ calls it g_idx."""

    @classmethod
    def of(
        cls,
        format: IntegerFormat,
        codes: Array,
        fields: Mapping[str, Array],
        group_index: Array | None = None,
    ) -> Self:
        """The rows with these codes, and these values of the fields in each group."""
        formulas, grid = (format.scale, format.zero_point, format.offset), fields[format.fields[0].name].shape
        with np.errstate(all="ignore"):
            scale, zero_point, offset = (np.broadcast_to(evaluate(tree, fields), grid) for tree in formulas)
        return cls(format, codes, fields, scale, zero_point, offset, group_index)

    @classmethod
    def from_stored(cls, format: IntegerFormat, stored: Stored) -> Self:
        """A whole matrix, from the codes of its elements and of each field."""
        codes = stored[CODES]
        rows, groups = range(len(codes)), format.group.counts(codes.shape)[1]
        fields = {
            field.name: on_groups(decoded(stored[field.name], field), field, format, rows, groups)
            for field in format.fields
        }
        return cls.of(format, codes, fields)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Several parts of one matrix, one below the other."""
        first = parts[0]
        fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in first.fields}
        return cls.of(first.format, np.concatenate([part.codes for part in parts]), fields, first.group_index)

    def __getitem__(self, rows: slice | Array) -> Self:
        return replace(
            self,
            codes=self.codes[rows],
            fields={name: values[rows] for name, values in self.fields.items()},
            scale=self.scale[rows],
            zero_point=self.zero_point[rows],
            offset=self.offset[rows],
        )

    @property
    def width(self) -> int:
        """The columns of a group."""
        return min(self.format.group.columns or self.codes.shape[1], int(self.codes.shape[1]))

    @cached_property
    def elements(self) -> Array:
        return decoded(self.codes, self.format.codes)

    @cached_property
    def values(self) -> Array:
        """The values as float64. They are exact, unless the format's formula needs more than its 53 bits."""
        return self.values_of(self.elements)

    def values_of(self, elements: Array) -> Array:
        """The values that other elements would have under these fields."""
        with np.errstate(all="ignore"):
            values = (elements - self.spread(self.zero_point)) * self.spread(self.scale)
            return np.asarray(values + self.spread(self.offset) if self.format.offset else values)

    def quotients(self, values: Array) -> Array:
        """The elements that would give some values exactly."""
        with np.errstate(all="ignore"):
            quotients = (values - self.spread(self.offset)) / self.spread(self.scale)
            return np.asarray(quotients + self.spread(self.zero_point))

    def spread(self, of_groups: Array) -> Array:
        """An item for each value, from one for each group."""
        if self.group_index is not None:
            return np.asarray(of_groups.take(self.group_index, axis=1))
        if of_groups.shape[1] == 1 or not of_groups.strides[1]:
            return np.broadcast_to(of_groups[:, :1], (len(of_groups), self.codes.shape[1]))
        return np.repeat(of_groups, self.width, axis=1)[:, : self.codes.shape[1]]

    def in_group_order(self, of_values: Array) -> Array:
        """An item for each value, with each group's columns side by side."""
        index = self.group_index
        return (
            of_values
            if index is None
            else np.asarray(of_values.take(np.argsort(index, kind="stable"), axis=1))
        )

    def of_groups(self, reduction: np.ufunc, of_values: Array) -> Array:
        """The sum, or the largest, of each group's items."""
        starts = np.arange(0, self.codes.shape[1], self.width)
        return np.asarray(reduction.reduceat(self.in_group_order(of_values), starts, axis=1))

    def change_under(self, formula: Expression, changes: Mapping[str, Array]) -> Array:
        """The most that a formula of the fields can move, if some of the fields move by these amounts."""
        with np.errstate(all="ignore"):
            usual = evaluate(formula, self.fields)
            moved = (
                evaluate(formula, {**self.fields, name: self.fields[name] + by})
                for name, by in changes.items()
            )
            return np.asarray(sum((np.abs(value - usual) for value in moved), np.zeros(self.scale.shape)))


def from_blocks(data: Array, format: IntegerFormat) -> dict[str, Array]:
    """The codes in some rows of bytes, each of which is whole blocks."""
    blocks, stored = data.reshape(-1, format.block_bytes), {}
    for field in (format.codes, *format.fields):
        pieces = [piece for piece in format.pieces if piece.field == field.name]
        codes = np.zeros((len(blocks), field.counts((1, format.multiple))[1]), unsigned(field.format.bits))
        for _, items, bits, place, run, shifts in pieces:
            source, target = blocks[:, place.start : place.stop], codes[:, items.start : items.stop]
            if len(bits) > 8:
                target[:] = source.view(codes.dtype.newbyteorder("<"))
            elif uses_started_kernels(codes.size):
                unpack_piece(
                    blocks,
                    place.start,
                    len(place),
                    run,
                    np.array(shifts),
                    bits.start,
                    len(bits),
                    codes,
                    items.start,
                )
            else:
                lanes = target.reshape(len(blocks), -1, len(shifts), run)
                for lane, shift in enumerate(shifts):
                    part = (source >> shift & (1 << len(bits)) - 1) << bits.start
                    lanes[:, :, lane] |= part.reshape(len(blocks), -1, run)
        stored[field.name] = extended(codes, field).reshape(len(data), -1)
    return stored


def to_blocks(stored: Stored, format: IntegerFormat) -> Array:
    """The reverse of `from_blocks`."""
    count = stored[CODES].size // format.multiple
    blocks = np.zeros((count, format.block_bytes), np.uint8)
    for name, items, bits, place, run, shifts in format.pieces:
        source, target = (
            stored[name].reshape(count, -1)[:, items.start : items.stop],
            blocks[:, place.start : place.stop],
        )
        if len(bits) > 8:
            target[:] = np.ascontiguousarray(source, source.dtype.newbyteorder("<")).view(np.uint8)
            continue
        lanes = ((source >> bits.start) & ((1 << len(bits)) - 1)).reshape(count, -1, len(shifts), run)
        for lane, shift in enumerate(shifts):
            target |= (lanes[:, :, lane] << shift).reshape(count, -1)
    return blocks.reshape(len(stored[CODES]), -1)
