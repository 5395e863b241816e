"""A conversion as a table.

A step table lists the ranges of input bit patterns that share one result. A look-up table is indexed by an
input's top bits, with the other bits ORed into the lowest of those.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.catalog.errors import InputError, SelfCheckError
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode
from floatproof.exact.number import Number, scaled
from floatproof.exact.rounding import convert, locate, number_of

MAX_TABLE_BITS = 16
_MAX_KEY_BITS = 24


class Steps(NamedTuple):
    """Ranges of inputs with one result each. Range i runs from starts[i] to the next start or the end."""

    starts: Array
    codes: Array
    unspecified: Array

    def range_of(self, inputs: Array) -> Array:
        return np.searchsorted(self.starts, inputs.astype(np.uint64), side="right") - 1


def value_at(format: Format, rank: int, half_steps: int = 0) -> Number:
    """A rank's magnitude, or with one half step, the midpoint above it."""
    significand, exponent = format.significand_and_exponent(rank)
    return scaled(False, 2 * significand + half_steps, exponent - 1)


@lru_cache(maxsize=64)
def step_table(source: Format, to: Format, mode: Mode) -> Steps:
    """A conversion's steps. The exact engine confirms each at its first input and at its last."""
    if min(source.bits, to.bits) > MAX_TABLE_BITS:
        raise InputError(f"step tables are for formats of up to 16 bits, and {to.name} has {to.bits}")
    every_input = source.bits <= max(to.bits + 2, 8) or source.twos_complement
    probes = range(1 << source.bits) if every_input else sorted(set(_probes(source, to, mode)))
    starts: list[int] = []
    codes: list[int | None] = []
    previous = -1
    for probe in probes:
        code = convert(number_of(probe, source), to, mode)
        if not codes or code != codes[-1]:
            if probe != previous + 1:
                raise SelfCheckError(
                    f"{source.name} to {to.name} has a step that was missed, before {probe:#x}"
                )
            starts.append(probe)
            codes.append(code)
        previous = probe
    return Steps(
        np.array(starts, np.uint64),
        np.array([code or 0 for code in codes], unsigned(to.bits)),
        np.array([code is None for code in codes]),
    )


def _probes(source: Format, to: Format, mode: Mode) -> Iterator[int]:
    """The inputs on both sides of every place where the result may change."""
    nearest = mode.rounding.startswith("nearest")
    ranks = range(0 if to.has_zero else -1, to.max_rank + 3)
    points = [value_at(to, rank, nearest) for rank in ranks]
    points += [value_at(to, 0), value_at(to, to.max_rank)]
    edges = {0, source.max_rank, source.max_rank + 1, source.rank_mask}
    for edge in edges.union(locate(point, source)[0] for point in points):
        for rank in range(max(edge - 1, 0), min(edge + 1, source.rank_mask) + 1):
            yield rank
            yield rank | source.sign_mask


class Lookup:
    """A conversion as a table. Without a fallback, an unspecified input gives `missing`, not a code."""

    def __init__(self, steps: Steps, source: Format, to: Format, shift: int, fallback: int | None) -> None:
        self.shift = shift
        self.missing = 1 << to.bits if fallback is None and steps.unspecified.any() else None
        codes = steps.codes.astype(unsigned(to.bits + (self.missing is not None)))
        codes[steps.unspecified] = self.missing or fallback or 0
        keys = self._keys(steps.starts)
        self.table = np.repeat(codes, np.diff(keys, append=1 << (source.bits - shift)))

    def __call__(self, inputs: Array) -> Array:
        return self.table.take(self._keys(inputs))

    def _keys(self, inputs: Array) -> Array:
        if not self.shift:
            return inputs.astype(np.intp)
        low = (1 << self.shift) - 1
        keys = inputs & low
        keys += low
        keys |= inputs
        keys >>= self.shift
        return keys.view(np.intp) if keys.itemsize == np.dtype(np.intp).itemsize else keys.astype(np.intp)


def exact_shift(steps: Steps, source: Format) -> int:
    """The most low bits that a key can fold into one without joining inputs from two ranges.

    An even key stands for one input, a multiple of 2**(shift+1), and an odd key for all the inputs between
    two of those. So the table is exact if and only if every range starts at such a multiple, or one past it.
    """
    used = int(np.bitwise_or.reduce(steps.starts >> 1)) | (1 << (source.bits - 2))
    return (used & -used).bit_length() - 1


@lru_cache(maxsize=12)
def lookup_for(source: Format, to: Format, mode: Mode, fallback: int | None) -> Lookup | None:
    """A conversion's table, or None where none of a reasonable size is exact."""
    if mode.random_bits or isinstance(to, Integer) or isinstance(source, Integer):
        return None
    if min(source.bits, to.bits) > MAX_TABLE_BITS:
        return None
    steps = step_table(source, to, mode)
    shift = exact_shift(steps, source) if source.bits > MAX_TABLE_BITS else 0
    return Lookup(steps, source, to, shift, fallback) if source.bits - shift <= _MAX_KEY_BITS else None
