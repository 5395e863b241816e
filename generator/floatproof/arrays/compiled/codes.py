"""Kernels between codes and the host's floats.

Numba widens the result of every integer operator to 64 bits. `word(...)` and NumPy's shift functions keep
the width, so that a vector register holds twice as many values.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, is_host_float, raw_bits, unsigned
from floatproof.arrays.compiled.loading import kernel
from floatproof.arrays.lookup import lookup_for
from floatproof.arrays.shift import special_codes
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.format import Format, power_of_two
from floatproof.exact.mode import Mode, Rounding

Encoder = Callable[[Array], tuple[Array, bool]]
"""From a flat array of bit patterns to codes, and whether some input has none."""


class Narrowing(NamedTuple):
    """From a host float to its code under `nearest_even`. Each field is an integer of the host's width."""

    magnitude_mask: Any
    infinity: Any
    smallest_normal: Any
    """The format's, in the host's bits."""
    rounder: Any
    """A float whose last bit is worth the format's smallest value. A sum with it rounds a subnormal."""
    rebias: Any
    dropped: Any
    below_half: Any
    overflow_rank: Any
    sign_mask: Any
    least_signed_rank: Any
    infinite: Any
    """This and the rest are the codes that the special inputs give."""
    negative_infinite: Any
    nan: Any
    negative_nan: Any


class Widening(NamedTuple):
    """From a code to the float32 of the same value. Each field is a uint32."""

    rank_mask: Any
    added: Any
    rebias: Any
    min_normal_rank: Any
    max_rank: Any
    infinite_rank: Any
    lone_nan: Any
    """The code of -0, if that is NaN. Otherwise, no code at all."""


def encoder(source: Format, to: Format, mode: Mode, fallback: int | None) -> Encoder | None:
    """None where no kernel serves."""
    # A narrow code may have stray bits in its byte, which must not index a table.
    if source.bits % 8:
        return None
    host = source if is_host_float(source) else FLOAT32
    if can_widen(source) and (narrowing := _narrowing(host, to, mode, fallback)):

        def by_narrowing(inputs: Array) -> tuple[Array, bool]:
            codes = np.empty(len(inputs), unsigned(to.bits))
            has_nan = _narrow(raw_bits(floats(inputs, source)), narrowing, codes)
            return codes, has_nan and fallback is None

        return by_narrowing
    if (lookup := lookup_for(source, to, mode, fallback)) is None:
        return None

    def by_table(inputs: Array) -> tuple[Array, bool]:
        codes = np.empty(len(inputs), lookup.table.dtype)
        _look_up(inputs, inputs.dtype.type(lookup.shift), lookup.table, codes)
        return codes, lookup.missing is not None and codes.max(initial=0) == lookup.missing

    return by_table


def can_widen(format: Format) -> bool:
    return is_host_float(format) or _widening(format) is not None


def floats(codes: Array, format: Format) -> Array:
    """Their values, as float32 unless they are float64."""
    return codes.view(format.name) if is_host_float(format) else widened(codes, format, np.float32)


def widened(codes: Array, format: Format, dtype: type[np.floating[Any]] = np.float64) -> Array:
    """A NaN keeps its sign, and loses its payload."""
    if (widening := _widening(format)) is None:
        return codes.view(format.name)
    values = np.empty(codes.shape, dtype)
    _widen(codes.ravel(), widening, values.reshape(-1))
    return values


def _is_like_ieee(format: Format, host: Format) -> bool:
    """Whether its finite values are laid out as the host's, in fewer bits."""
    has_normals = format.exponent_bits > 0 and host.min_exponent <= format.min_exponent
    return has_normals and format.has_zero and format.bits <= host.bits and format.max <= host.max


@lru_cache(maxsize=256)
def _narrowing(host: Format, to: Format, mode: Mode, fallback: int | None) -> Narrowing | None:
    dropped, rounder = host.mantissa_bits - to.mantissa_bits, to.min_positive / host.epsilon
    if (
        mode.rounding != Rounding.NEAREST_EVEN
        or mode.leeway
        or not (to.sign_bits and _is_like_ieee(to, host))
    ):
        return None
    if dropped < 1 or rounder >= host.max:
        return None

    def bits_of(value: Fraction) -> int:
        return int(raw_bits(np.array(float(value), host.name)))

    overflow, infinite, nans = special_codes(to, mode)
    nan, negative_nan = nans if to.has_nan else (fallback or 0, fallback or 0)
    fields = Narrowing(
        magnitude_mask=host.rank_mask,
        infinity=host.max_rank + 1,
        smallest_normal=bits_of(power_of_two(to.min_exponent)),
        rounder=bits_of(rounder),
        rebias=(to.min_exponent - host.min_exponent) << host.mantissa_bits,
        dropped=dropped,
        below_half=(1 << (dropped - 1)) - 1,
        overflow_rank=overflow[0],
        sign_mask=to.sign_mask,
        least_signed_rank=0 if to.has_negative_zero else 1,
        infinite=infinite[0],
        negative_infinite=infinite[1],
        nan=nan,
        negative_nan=negative_nan,
    )
    return Narrowing(*map(unsigned(host.bits).type, fields))


@lru_cache(maxsize=256)
def _widening(format: Format) -> Widening | None:
    if not (_is_like_ieee(format, FLOAT32) and FLOAT32.holds(format)) or format.min_normal is None:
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
def _narrow(inputs: Array, to: Narrowing, codes: Array) -> bool:
    """Returns whether some input is NaN."""
    word = inputs.dtype.type

    def sum_as_floats(a: Any, b: Any) -> Any:
        if isinstance(a, np.uint32):
            single = np.uint32(a).view(np.float32) + np.uint32(b).view(np.float32)
            return np.float32(single).view(np.uint32)
        double = np.uint64(a).view(np.float64) + np.uint64(b).view(np.float64)
        return np.float64(double).view(np.uint64)

    # A loop as short as this one also brings the inputs into cache faster than the next would.
    largest = word(0)
    for index in range(len(inputs)):
        largest = max(largest, word(inputs[index] & to.magnitude_mask))
    for index in range(len(inputs)):
        magnitude = word(inputs[index] & to.magnitude_mask)
        is_negative = magnitude != inputs[index]
        subnormal = word(sum_as_floats(magnitude, to.rounder) - to.rounder)
        rebiased = word(magnitude - to.rebias)
        parity = word(np.right_shift(rebiased, to.dropped) & word(1))
        normal = np.right_shift(word(rebiased + to.below_half + parity), to.dropped)
        rank = min(subnormal if magnitude < to.smallest_normal else normal, to.overflow_rank)
        codes[index] = word(rank | to.sign_mask) if is_negative & (rank >= to.least_signed_rank) else rank
    # Infinities and NaNs are rare, and would slow that loop by half.
    if largest >= to.infinity:
        for index in range(len(inputs)):
            magnitude = word(inputs[index] & to.magnitude_mask)
            is_negative = magnitude != inputs[index]
            if magnitude == to.infinity:
                codes[index] = to.negative_infinite if is_negative else to.infinite
            elif magnitude > to.infinity:
                codes[index] = to.negative_nan if is_negative else to.nan
    return bool(largest > to.infinity)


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
def _look_up(inputs: Array, shift: Any, table: Array, codes: Array) -> None:
    """As `Lookup` does."""
    word = inputs.dtype.type
    low = word(np.left_shift(word(1), shift) - word(1))
    for index in range(len(inputs)):
        bits = inputs[index]
        codes[index] = table[np.right_shift(word(((bits & low) + low) | bits), shift)]
