"""Kernels from codes to the host's floats, and the choice of a kernel for the way back."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, is_host_float, raw_bits, unsigned
from floatproof.arrays.compiled.loading import kernel
from floatproof.arrays.compiled.narrowing import is_like_ieee, narrow, narrowing_for
from floatproof.arrays.tables import lookup_for
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode

Encoder = Callable[[Array, Array], bool]
"""A function of flat bit patterns and an array for their codes. It returns whether some input has none."""


class Widening(NamedTuple):
    """The constants that turn a code into the float32 of the same value. Each field is a uint32."""

    rank_mask: Any
    added: Any
    rebias: Any
    min_normal_rank: Any
    max_rank: Any
    infinite_rank: Any
    lone_nan: Any
    """The code of -0, if that is NaN. Otherwise, no code at all."""


def encoder(source: Format, to: Format, mode: Mode, fallback: int | None) -> Encoder | None:
    """The kernel for a conversion, or None where none serves."""
    # A narrow code may have stray bits in its word, which must not index a table.
    if source.bits < 8 * unsigned(source.bits).itemsize:
        return None
    host = source if is_host_float(source) else FLOAT32
    if can_widen(source) and (narrowing := narrowing_for(host, to, mode, fallback)):

        def by_narrowing(inputs: Array, codes: Array) -> bool:
            has_nan = narrow(raw_bits(floats(inputs, source)), narrowing, codes)
            return has_nan and fallback is None

        return by_narrowing
    if (lookup := lookup_for(source, to, mode, fallback)) is None:
        return None

    def by_table(inputs: Array, codes: Array) -> bool:
        return _look_up(inputs, inputs.dtype.type(lookup.shift), lookup.table, codes) == lookup.missing

    return by_table


def can_widen(format: Format) -> bool:
    return is_host_float(format) or _widening(format) is not None


def floats(codes: Array, format: Format) -> Array:
    """The codes' values, as float32 unless they are float64."""
    return codes.view(format.name) if is_host_float(format) else _widened(codes, format, np.float32)


def doubles(codes: Array, format: Format) -> Array:
    return _widened(codes, format, np.float64)


def _widened(codes: Array, format: Format, dtype: type[np.floating[Any]]) -> Array:
    values = np.empty(codes.shape, dtype)
    widen(format, codes.ravel(), values.reshape(-1))
    return values


def widen(format: Format, codes: Array, values: Array) -> None:
    """Write the codes' values. A NaN keeps its sign, and loses its payload."""
    widening = _widening(format)
    assert widening is not None
    _widen(codes, widening, values)


@lru_cache(maxsize=256)
def _widening(format: Format) -> Widening | None:
    if not (is_like_ieee(format, FLOAT32) and FLOAT32.holds(format)) or format.min_normal is None:
        return None
    fields = Widening(
        rank_mask=format.rank_mask,
        added=FLOAT32.mantissa_bits - format.mantissa_bits,
        rebias=(format.min_exponent - FLOAT32.min_exponent) << FLOAT32.mantissa_bits,
        min_normal_rank=format.min_normal_rank,
        max_rank=format.max_rank,
        infinite_rank=format.max_rank + 1 if format.has_inf else 0,
        lone_nan=format.sign_mask if format.is_nan(format.sign_mask) else 0xFFFFFFFF,
    )
    return Widening(*map(np.uint32, fields))


@kernel
def _widen(codes: Array, format: Widening, values: Array) -> None:
    word = np.uint32
    one_binade, infinity, nan, sign = word(1 << 23), word(0x7F800000), word(0x7FC00000), word(1 << 31)
    smallest_normal = np.uint32(format.rebias + one_binade).view(np.float32)
    for index in range(len(codes)):
        code = word(codes[index])
        rank = word(code & format.rank_mask)
        bits = word(np.left_shift(rank, format.added) + format.rebias)
        if rank < format.min_normal_rank:
            lifted = np.uint32(bits + one_binade).view(np.float32)
            bits = np.float32(lifted - smallest_normal).view(np.uint32)
        if rank > format.max_rank:
            bits = infinity if rank == format.infinite_rank else nan
        if code == format.lone_nan:
            bits = nan
        values[index] = np.uint32(bits if code == rank else word(bits | sign)).view(np.float32)


@kernel
def _look_up(inputs: Array, shift: Any, table: Array, codes: Array) -> int:
    """Write the codes as `Lookup` does, and return the largest."""
    word = inputs.dtype.type
    low = word(np.left_shift(word(1), shift) - word(1))
    largest = table.dtype.type(0)
    for index in range(len(inputs)):
        bits = inputs[index]
        entry = table[np.right_shift(word(((bits & low) + low) | bits), shift)]
        codes[index], largest = entry, max(largest, entry)
    return int(largest)
