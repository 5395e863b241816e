"""Turns the arrays that people hold for a result, of codes or of values, into codes."""

from typing import Any

import numpy as np

from floatproof.arrays.bits import Array, float_bits, is_type_of, raw_bits
from floatproof.arrays.magnitudes import nearest_codes, values_of
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError
from floatproof.exact.recipes import IEEE
from floatproof.operations.batch import Column
from floatproof.operations.codes import NOT_A_NUMBER


def codes_in(given: Any, column: Column) -> Array:
    """The codes in an array that a target gave. Raises InputError.

    Unsigned integers and one-byte types hold codes. Wider floats hold values: for E4M3FN, a float32 of 1.0
    gives the code 0x38.
    """
    array, format = np.asarray(given), column.format
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind not in "iufV" or array.dtype.names or array.itemsize not in (1, 2, 4, 8):
        raise _refusal(array, column, "but should be numbers")
    if format and format.twos_complement and array.dtype.kind == "i":
        if array.size and array.min() < -(1 << format.bits - 1):
            raise _refusal(array, column, f"but {array.min()} does not fit in {format.bits} bits")
        return raw_bits(np.where(array < 0, array.astype(np.int64) + (1 << format.bits), array))
    if not _holds_codes(array, column):
        return _from_values(array, column)
    codes = raw_bits(array)
    return codes if codes.itemsize > column.dtype.itemsize else codes.astype(column.dtype)


def _holds_codes(array: Array, column: Column) -> bool:
    if array.itemsize == 1 or (column.format and is_type_of(array.dtype, column.format)):
        return True
    if _is_opaque(array):
        return bool(column.format) and array.itemsize == column.dtype.itemsize
    # A scale that was typed as 1, and not as 1.0.
    is_plain_int = array.dtype == np.int64 and array.size == 1 and array.item() < 1 << 16
    return array.dtype.kind in "iu" and not (is_plain_int and _is_wide_scale(column))


def _from_values(array: Array, column: Column) -> Array:
    format = column.format
    if format is None or (_is_opaque(array) and array.itemsize != 2):
        raise _refusal(array, column, "but should be integer codes")
    bits, held_as = (raw_bits(array), builtin("bfloat16")) if _is_opaque(array) else float_bits(array)
    values = values_of(bits, held_as)
    codes = nearest_codes(values, format, IEEE)
    stored = values_of(codes, format)
    fits = (stored == values) | (np.isnan(stored) & np.isnan(values))
    if "scale" in column.name or _is_wide_scale(column):
        # One out of range is for the judge. A wide one may be held in more bits than it is stored in.
        is_out_of_range = (values > float(format.max)) | (
            (values >= 0) & (values < float(format.min_positive))
        )
        fits |= is_out_of_range | _is_wide_scale(column)
    elif not format.has_inf and not (is_number := np.isfinite(values)).all():
        # Elements may be held as floats, which have a NaN or an infinity even where their format has none.
        codes = np.where(is_number, codes, np.uint16(format.nan_code() or NOT_A_NUMBER))
        fits |= ~is_number
    if fits.all():
        return codes
    raise _refusal(array, column, f"with values that {format.name} does not have")


def _is_opaque(array: Array) -> bool:
    """Whether the array is plain bytes, which is how NumPy saves the types of ml_dtypes."""
    return array.dtype.type is np.void


def _is_wide_scale(column: Column) -> bool:
    return ("scale" in column.name or "offset" in column.name) and column.bits > 8


def _refusal(array: Array, column: Column, why: str) -> InputError:
    verb = "are" if column.name.endswith("s") else "is"
    return InputError(f"the {column.name.replace('_', ' ')} {verb} {array.dtype}, {why}")
