"""`quantize` for integer and codebook formats, and `dequantize` for their raw blocks."""

from dataclasses import dataclass
from dataclasses import field as dataclass_field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import Array, float_bits, raw_bits, unsigned
from floatproof.arrays.foreign import as_numpy, masked_like, refuse_mask
from floatproof.arrays.host import slices
from floatproof.arrays.integer_recipes import IntegerQuantizer, stored_of
from floatproof.arrays.integers import IntegerRows, decoded, encoded, from_blocks, to_blocks
from floatproof.arrays.magnitudes import values_of
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.catalog.integer import CODES, SCALES, Field, IntegerFormat

_IN_CACHE = 1 << 17


@dataclass(frozen=True, eq=False)
class QuantizedIntegers:
    format: IntegerFormat = dataclass_field(repr=False)
    codes: Array
    """One code for each value, in the input's shape: int8 for a signed element, and else uint8."""
    fields: dict[str, Array]
    """Each field by its name, with the input's axes: float32 for a float, and else as the codes are."""
    axis: int = -1

    @property
    def scales(self) -> Array:
        return self._field(SCALES)

    @property
    def zero_points(self) -> Array:
        return self._field("zero_points")

    @property
    def offsets(self) -> Array:
        return self._field("offsets")

    @property
    def blocks(self) -> Array:
        """The bytes of the blocks, as a file has them. They take the place of the last axis."""
        if not self.format.pieces:
            raise AttributeError(f"{self.format.name} has no blocks of bytes. Use codes and fields")
        rows = np.moveaxis(self.codes, self.axis, -1)
        return to_blocks(self._stored(), self.format).reshape(*rows.shape[:-1], -1)

    @property
    def rows(self) -> IntegerRows:
        return IntegerRows.from_stored(self.format, self._stored())

    def dequantize(self) -> Array:
        """The value of each code, as float64."""
        shape = np.moveaxis(self.codes, self.axis, -1).shape
        return masked_like(self.codes, np.moveaxis(self.rows.values.reshape(shape), -1, self.axis))

    def _field(self, name: str) -> Array:
        if name not in self.fields:
            raise AttributeError(
                f"{self.format.name} has no {name}. Its `fields` are {', '.join(self.fields)}"
            )
        return self.fields[name]

    def _stored(self) -> dict[str, Array]:
        codes = _as_matrix(np.moveaxis(np.asarray(self.codes), self.axis, -1))
        stored = {CODES: codes.astype(np.uint8)}
        for field in self.format.fields:
            items, due = np.moveaxis(self.fields[field.name], self.axis, -1), field.counts(codes.shape)
            if _as_matrix(items).shape != due:
                raise InputError(
                    f"codes of the shape {self.codes.shape} need {due[0] * due[1]:,} {field.name}"
                )
            items = items.reshape(due)
            stored[field.name] = (
                encoded(items.astype(float), field) if field.is_float else items.astype(np.uint8)
            )
        return stored


def _as_matrix(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _as_users_hold(codes: Array, field: Field) -> Array:
    if field.is_float:
        return decoded(codes, field).astype(np.float32)
    return codes.view(np.int8) if field.format.sign_bits else codes


def require_whole_blocks(columns: int, format: IntegerFormat) -> None:
    if columns % format.multiple:
        raise InputError(
            f"a row of {format.name} must be a multiple of {format.multiple} values, not {columns:,}"
        )


def quantize_integers(
    bits: Array, source: Format, format: IntegerFormat, scale_rule: str | float | None, axis: int
) -> QuantizedIntegers:
    """Quantize the codes of some floats, along an axis that they have."""
    quantizer, rows = IntegerQuantizer(format, format.recipe(scale_rule), source), np.moveaxis(bits, axis, -1)
    if not rows.size or (rows.ndim > 2 and format.extent.rows not in (1, None)):
        raise InputError(f"{format.name} cannot quantize an array of the shape {bits.shape}")
    require_whole_blocks(rows.shape[-1], format)
    matrix, parts = _as_matrix(rows), []
    for part in slices(len(matrix), _IN_CACHE // matrix.shape[1] if format.is_within_rows else len(matrix)):
        with np.errstate(over="ignore"):
            values = values_of(matrix[part], source).astype(np.float32)
        if not np.isfinite(values).all():
            raise InputError(f"{format.name} has no NaN or Inf, so each value must be a finite float32")
        quantized = quantizer.matrix(values)
        for name in (name for name, items in quantized.fields.items() if not np.isfinite(items).all()):
            raise InputError(f"the values are too large for {format.name}: its field {name} overflows")
        parts.append(stored_of(quantized))

    def array_of(field: Field) -> Array:
        items = _as_users_hold(np.concatenate([stored[field.name] for stored in parts]), field)
        has_each_row = field.extent.rows == 1 and not field.spans_rows
        leading = rows.shape[:-1] if has_each_row else (*[1] * (rows.ndim - 2), len(items))[: rows.ndim - 1]
        return np.moveaxis(items.reshape(*leading, -1), -1, axis)

    return QuantizedIntegers(
        format, array_of(format.codes), {part.name: array_of(part) for part in format.fields}, axis
    )


def quantize_row(
    codes: list[int], source: Format, format: IntegerFormat, scale_rule: str | None = None
) -> IntegerRows:
    """Quantize the codes of some floats as one row, which zeros fill up to whole blocks."""
    bits = np.array([codes + [0] * (-len(codes) % format.multiple)], unsigned(source.bits))
    return quantize_integers(bits, source, format, scale_rule, -1).rows


def _of_arrays(arrays: Any, format: IntegerFormat) -> QuantizedIntegers:
    """A matrix from the arrays that a quantizer returns."""
    fields = format.arrays
    if not isinstance(arrays, tuple | list) or len(arrays) != len(fields):
        raise InputError(f"{format.name} needs a tuple of arrays: {', '.join(part.name for part in fields)}")
    named = {}
    for field, array in zip(fields, arrays, strict=True):
        refuse_mask(array, field.name)
        items = np.atleast_1d(values_of(*float_bits(array)) if field.is_float else as_numpy(array))
        if not (field.is_float or np.isin(items, range(len(field.table)) or field.levels).all()):
            raise InputError(f"some {field.name} are out of range for {field.type_name}")
        named[field.name] = items if field.is_float else items.astype(np.int16)
    return QuantizedIntegers(format, named.pop(CODES), named)


def dequantize(blocks: ArrayLike | bytes, format: str | IntegerFormat) -> Array:
    """The exact values, as float64, of what a quantizer to an integer format returns.

    For a format such as q4_k, that is an array whose last axis is bytes. Otherwise it is a tuple of arrays.
    """
    found = builtin_catalog().find(format)
    if not isinstance(found, IntegerFormat):
        raise InputError(
            f"{found.name} is not an integer format. Use the dequantize() of what quantize returns"
        )
    if not found.pieces:
        return _of_arrays(blocks, found).dequantize()
    refuse_mask(blocks, "blocks")
    data = np.frombuffer(blocks, np.uint8) if isinstance(blocks, bytes | bytearray) else as_numpy(blocks)
    if data.dtype.kind not in "iu" or data.itemsize > 1 or not (data.ndim and data.size):
        raise InputError(f"blocks must be bytes or an array of uint8, not {data.size:,} of {data.dtype}")
    if data.shape[-1] % found.block_bytes:
        raise InputError(
            f"{data.shape[-1]:,} bytes are not whole blocks of {found.name}, which have {found.block_bytes}"
        )
    rows = IntegerRows.from_stored(found, from_blocks(_as_matrix(raw_bits(data)), found))
    return rows.values.reshape(*data.shape[:-1], -1)
