"""From the arrays that people hold for a quantized tensor to its codes."""

from typing import Any

import numpy as np

from floatproof.arrays.bits import Array, float_bits, is_type_of, raw_bits
from floatproof.arrays.magnitudes import nearest_codes, values_of
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError
from floatproof.exact.recipes import IEEE
from floatproof.operations.batch import Column


def codes_in(given: Any, column: Column) -> Array:
    """Unsigned integers and one-byte types hold codes, and wider floats hold values. Raises InputError."""
    array, format, name = np.asarray(given), column.format, column.name.replace("_", " ")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    kind, is_scale = array.dtype.kind, "scale" in column.name
    if kind not in "iufV" or array.dtype.names or array.itemsize not in (1, 2, 4, 8):
        raise InputError(f"its {name} are {array.dtype}, where numbers were due")
    if format and format.twos_complement and kind == "i":
        return raw_bits(np.where(array < 0, array.astype(np.int64) + (1 << format.bits), array))
    # NumPy saves ml_dtypes' types as plain bytes of the same size.
    is_opaque = array.dtype.type is np.void
    is_own = format and (
        is_type_of(array.dtype, format) or (is_opaque and array.itemsize == column.dtype.itemsize)
    )
    is_number = (
        is_scale
        and column.bits > 8
        and array.dtype == np.int64
        and array.size == 1
        and array.item() < 1 << 16
    )
    if is_own or array.itemsize == 1 or (kind in "iu" and not is_number):
        codes = raw_bits(array)
        return codes if codes.itemsize > column.dtype.itemsize else codes.astype(column.dtype)
    if format is None or column.name == "codes" or (is_opaque and array.itemsize != 2):
        raise InputError(f"its {name} are {array.dtype}, where integer codes were due")
    values = values_of(*((raw_bits(array), builtin("bfloat16")) if is_opaque else float_bits(array)))
    codes = nearest_codes(values, format, IEEE)
    # A wide scale may be held in more bits than it is stored in.
    if not (is_scale and format.bits > 8) and not np.array_equal(
        values_of(codes, format), values, equal_nan=True
    ):
        raise InputError(f"its {name} are {array.dtype}, with values that {format.name} does not have")
    return codes
