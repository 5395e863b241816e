"""Kernels that round the host's floats to a narrower format.

Numba widens the result of every integer operator to 64 bits. `word(...)` and NumPy's shift functions keep
the width, so that a vector register holds twice as many values.
"""

from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, raw_bits, unsigned
from floatproof.arrays.compiled.loading import inlined, kernel
from floatproof.arrays.shift import special_codes
from floatproof.catalog.format import Format, power_of_two
from floatproof.exact.mode import Mode, Rounding


class Narrowing(NamedTuple):
    """The constants that round a host float to nearest even. Each is an integer of the host's width."""

    magnitude_mask: Any
    infinity: Any
    smallest_normal: Any
    """The format's smallest normal value, in the host's bits."""
    rounder: Any
    """A float whose last bit is worth the format's smallest value. A sum with it rounds a subnormal."""
    rebias: Any
    dropped: Any
    below_half: Any
    overflow_rank: Any
    sign_mask: Any
    least_signed_rank: Any
    # The codes that the special inputs give.
    infinite: Any
    negative_infinite: Any
    nan: Any
    negative_nan: Any


def is_like_ieee(format: Format, host: Format) -> bool:
    """Whether a format's finite values are laid out as the host's, in fewer bits."""
    has_normals = format.exponent_bits > 0 and host.min_exponent <= format.min_exponent
    return has_normals and format.has_zero and format.bits <= host.bits and format.max <= host.max


@lru_cache(maxsize=256)
def narrowing_for(host: Format, to: Format, mode: Mode, fallback: int | None) -> Narrowing | None:
    dropped, rounder = host.mantissa_bits - to.mantissa_bits, to.min_positive / host.epsilon
    if mode.rounding != Rounding.NEAREST_EVEN or mode.leeway or not (to.sign_bits and is_like_ieee(to, host)):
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


@inlined
def _bits_of(value: Any) -> Any:
    if isinstance(value, np.float32):
        return np.float32(value).view(np.uint32)
    return np.float64(value).view(np.uint64)


@inlined
def _float_of(bits: Any) -> Any:
    if isinstance(bits, np.uint32):
        return np.uint32(bits).view(np.float32)
    return np.uint64(bits).view(np.float64)


@inlined
def _nearest(bits: Any, to: Narrowing) -> Any:
    """The code of a float's bits. An infinity or a NaN gives the code of an overflow."""
    word = type(bits)
    magnitude = word(bits & to.magnitude_mask)
    subnormal = word(_bits_of(_float_of(magnitude) + _float_of(to.rounder)) - to.rounder)
    rebiased = word(magnitude - to.rebias)
    parity = word(np.right_shift(rebiased, to.dropped) & word(1))
    normal = np.right_shift(word(rebiased + to.below_half + parity), to.dropped)
    rank = min(subnormal if magnitude < to.smallest_normal else normal, to.overflow_rank)
    return word(rank | to.sign_mask) if (bits != magnitude) & (rank >= to.least_signed_rank) else rank


@kernel
def narrow(inputs: Array, to: Narrowing, codes: Array) -> bool:
    """Write the codes of bit patterns, and return whether one of them is NaN."""
    word = inputs.dtype.type
    largest = word(0)
    for index in range(len(inputs)):
        codes[index] = _nearest(inputs[index], to)
        largest = max(largest, word(inputs[index] & to.magnitude_mask))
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
def narrow_scaled(values: Array, operands: Array, divides: bool, to: Narrowing, codes: Array) -> None:
    """Write the codes of finite rows, each divided or multiplied by its operand in the operand's type."""
    real = operands.dtype.type
    for row in range(values.shape[0]):
        operand = operands[row]
        if divides:
            for lane in range(values.shape[1]):
                codes[row, lane] = _nearest(_bits_of(real(values[row, lane]) / operand), to)
        else:
            for lane in range(values.shape[1]):
                codes[row, lane] = _nearest(_bits_of(real(values[row, lane]) * operand), to)
