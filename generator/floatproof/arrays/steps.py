"""Step tables: a conversion as ranges of input bit patterns that share one result."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.catalog.errors import InputError, SelfCheckError
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode
from floatproof.exact.number import Number, scaled
from floatproof.exact.rounding import convert, locate, number_of

MAX_TABLE_BITS = 16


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
