"""Sorts any input into a kind of case."""

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import HALF
from floatproof.catalog.format import Format

KINDS = (
    *("signalling_nan", "quiet_nan", "infinity", "negative_zero", "zero", "overflow", "above_max"),
    *("subnormal_input", "underflow", "subnormal_result", "exact", "tie_after_even", "tie_after_odd"),
    *("near_tie", "carry", "inexact"),
)


def distance_from_tie(split: shift.Split) -> Array:
    return np.where(split.fraction >= HALF, split.fraction - HALF, HALF - split.fraction)


def kinds_of(inputs: Array, source: Format, target: Format) -> Array:
    """For each input, the index in KINDS of the first kind that applies."""
    parts = shift.parts_of(inputs, source)
    split = shift.split_at(parts, target)
    rank, fraction = split
    last_mantissa = (1 << target.mantissa_bits) - 1
    # Within 1/256 of a step, or one step of the source where that is more.
    near = 1 << (64 - min(max(source.mantissa_bits - target.mantissa_bits, 2), 8))
    conditions = [
        parts.nan & ((inputs & source.quiet_mask) != source.quiet_mask),
        parts.nan,
        parts.infinite,
        parts.zero & parts.negative,
        parts.zero,
        rank + shift.ROUNDS_UP["nearest_even"](split, parts.negative) > target.max_rank,
        (rank == target.max_rank) & (fraction != 0),
        (parts.exponent < source.min_exponent) & (source.exponent_bits > 0),
        rank < target.has_zero,
        (rank < target.min_normal_rank) & (target.exponent_bits > 0),
        fraction == 0,
        (fraction == HALF) & ((rank & 1) == 0),
        fraction == HALF,
        distance_from_tie(split) <= near,
        ((rank & last_mantissa) == last_mantissa) & (fraction > HALF),
    ]
    return np.select(conditions, list(np.arange(len(conditions), dtype=np.uint8)), np.uint8(len(conditions)))


def is_kind(kinds: Array, *names: str) -> Array:
    return np.isin(kinds, [KINDS.index(name) for name in names])
