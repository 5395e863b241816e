"""Between NumPy's types and raw codes."""

import numbers
from collections.abc import Mapping
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from floatproof.arrays.foreign import as_numpy, tensor_bits, torch_only_format
from floatproof.catalog.catalog import builtin, builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.exact.scalar import checked_code

Array = NDArray[Any]
_CACHE_LINE = 64
CHUNK = 1 << 15
"""Values worked on at a time: few enough that the intermediate arrays stay in cache."""


@cache
def unsigned(bits: int) -> np.dtype[Any]:
    """The narrowest unsigned type that holds so many bits."""
    return np.dtype(f"u{next(size for size in (1, 2, 4, 8) if bits <= 8 * size)}")


def aligned_buffer(size: int, dtype: np.dtype[Any]) -> Array:
    """Zeros that start on a cache line."""
    buffer = np.zeros(size + _CACHE_LINE, dtype)
    return buffer[-buffer.ctypes.data % _CACHE_LINE // dtype.itemsize :][:size]


def is_type_of(dtype: np.dtype[Any], format: Format) -> bool:
    return dtype.type.__name__ in (format.names.get("numpy"), format.names.get("ml_dtypes"))


@cache
def _format_of(dtype: np.dtype[Any]) -> Format | None:
    return next((format for format in builtin_catalog().formats.values() if is_type_of(dtype, format)), None)


@cache
def is_host_float(format: Format) -> bool:
    return format in (builtin("float32"), builtin("float64"))


def any_in_row(lanes: Array) -> Array:
    return np.asarray(lanes.any(axis=1))


def raw_bits(array: Array) -> Array:
    return array.view(_raw_type(array.dtype))


@cache
def _raw_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return unsigned(8 * dtype.itemsize).newbyteorder(dtype.byteorder)


def float_bits(values: ArrayLike) -> tuple[Array, Format]:
    """The bit patterns of an array of floats, without a copy, and their format."""
    if (held := torch_only_format(values)) and held.bits >= 8:
        return tensor_bits(values), held
    array = as_numpy(values)
    # NumPy has already rounded a large integer that stands in a list beside floats.
    if isinstance(values, list | tuple) and array.dtype.kind == "f":
        exact = np.asarray(values, object)
        array = exact if any(isinstance(x, int) and abs(x) > 2**53 for x in exact.flat) else array
    if array.dtype.kind in "iub" and (array.size == 0 or -(2**53) <= array.min() <= array.max() <= 2**53):
        array = array.astype(np.float64)
    format = _format_of(array.dtype)
    if format is None:
        raise InputError(
            f"values must be float64, float32, float16, bfloat16, or integers up to 2^53, not {array.dtype}"
        )
    if format.bits < 8:
        # Packed bytes that are viewed as such a type have stray bits.
        checked_code(raw_bits(array).max(initial=0), format)
    return raw_bits(array), format


def has_codes_of(held: Format, format: Format) -> bool:
    """Whether a type's bits are a format's codes, as the signed E4M3's are for NVFP4's unsigned scales."""
    layout = attrgetter("exponent_bits", "mantissa_bits", "bias", "specials", "has_zero")
    return held == format or (held.sign_bits > format.sign_bits and layout(held) == layout(format))


def checked_codes(codes: ArrayLike, format: Format) -> Array:
    held = torch_only_format(codes)
    if held and held.bits >= 8 and not has_codes_of(held, format):
        raise InputError(f"codes of {format.name} must be integers, or of that type, not {held.name}")
    array = tensor_bits(codes) if held and held.bits >= 8 else as_numpy(codes)
    # NumPy makes floats of a list that has integers on both sides of 2^63.
    if isinstance(codes, list | tuple) and array.size and array.dtype == np.float64:
        items = np.asarray(codes, object)
        if all(isinstance(item, numbers.Integral) for item in items.flat):
            checked_code(items.min(), format)
            array = items.astype(np.uint64)
    if is_type_of(array.dtype, format) or ((held := _format_of(array.dtype)) and has_codes_of(held, format)):
        array = raw_bits(array)
    if array.size:
        if array.dtype.kind not in "iu":
            raise InputError(f"codes must be integers, not {array.dtype}")
        if array.dtype.kind == "i":
            checked_code(array.min(), format)
        if np.iinfo(array.dtype).max >> format.bits:
            checked_code(array.max(), format)
    return array.astype(unsigned(format.bits), copy=False)


def refuse_numbers_as_codes(operands: Mapping[str, tuple[Any, Format]], of_matrices: bool = False) -> None:
    """Raise InputError for plain integers that may be meant as numbers, and would be read as codes.

    In `np.float16([1.5])` times `2`, the 2 is refused, as are other plain integers beside floats. Beside an
    unsigned array, or with `of_matrices`, plain integers are refused only if all would be subnormal codes.
    Zeros are the same either way.
    """
    kinds = {
        name: "f" if torch_only_format(given) else as_numpy(given).dtype.kind
        for name, (given, _) in operands.items()
        if np.shape(given) != (0,)
    }
    has_floats = not set(kinds.values()) <= set("iub")
    for name, (given, format) in operands.items():
        if (
            kinds.get(name) != "i"
            or not format.exponent_bits
            or not (largest := int(as_numpy(given).max(initial=0)))
        ):
            continue
        is_subnormal = largest < format.min_normal_rank
        # The float32 code 0x3F800000 is no number that anybody types. Codes below 2^29 stand for under 2^-63.
        is_plainly_a_code = format.bits > 16 and largest >> (format.bits - 3)
        if (has_floats and not is_plainly_a_code) or (
            is_subnormal and (of_matrices or "u" in kinds.values())
        ):
            raise InputError(
                f"{name} has plain integers, such as {largest}, which could be numbers or codes. "
                f"For numbers, pass encode_array({name}, '{format.name}'). "
                f"For codes, pass np.{unsigned(format.bits)}({name})."
            )
