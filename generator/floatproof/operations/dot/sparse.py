"""Where the products of a batch of dot products lie. Most lanes of most cases are zero, and are not stored.

A check of 16,384 lanes has 70 million of them in all, but only 2 million products that are not +0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array

SHORT_ROW = 512
"""Rows of up to so many lanes are cheap enough to compute in full."""
_LANES_AT_ONCE = 1 << 21


class Piece(NamedTuple):
    """Some cases as a full matrix, with a row for each lane and a column for each case."""

    cases: Array
    length: int
    entries: Array
    places: Array
    """The index of each of `entries` in the flattened matrix."""

    def matrix(self, values: Array, last_row: Array | float, fill: float = 0) -> Array:
        """The matrix of an array that has a value for each entry of the pattern, with one more row."""
        matrix = np.full((self.length + 1, len(self.cases)), fill, values.dtype)
        matrix.ravel()[self.places] = values[self.entries]
        matrix[-1] = last_row
        return matrix


@dataclass(frozen=True, eq=False)
class Pattern:
    """The lanes that are stored, case after case, as in a CSR matrix. Lane 0 is stored in every case.

    With `counts` of [1, 3] and `lanes` of [0, 0, 5, 9], the second case has entries in lanes 0, 5 and 9.
    """

    length: int
    lanes: Array
    counts: Array

    @cached_property
    def starts(self) -> Array:
        return np.asarray(np.cumsum(self.counts) - self.counts)

    def per_case(self, operation: np.ufunc, values: Array) -> Array:
        """Reduce one value for each entry to one for each case."""
        return np.asarray(operation.reduceat(values, self.starts))

    def per_entry(self, values: Array) -> Array:
        """Repeat one value for each case over that case's entries."""
        return np.repeat(values, self.counts)

    def entries_of(self, cases: Array) -> Array:
        counts = self.counts[cases]
        return np.asarray(
            np.repeat(self.starts[cases] - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        )

    def affordable(self, cases: Array, entries: int) -> Array:
        """The given cases, but with the long, full ones thinned out to about so many entries."""
        full = np.flatnonzero(self.counts[cases] > SHORT_ROW)
        is_kept = np.ones(len(cases), bool)
        is_kept[full] = np.arange(len(full)) % (int(self.counts[cases[full]].sum()) // entries + 1) == 0
        return np.asarray(cases[is_kept])

    def pieces(self, period: int, idle: int = 1) -> Iterator[Piece]:
        """The cases as matrices, for a unit that does the same in every `period` lanes.

        After `idle` periods of nothing but +0, more of them change nothing, and are cut out. With a period
        of 16, a row of 4,096 lanes that uses lanes 0 and 2,005 becomes one of 80 that uses lanes 0 and 37.
        """
        periods = -(-self.length // period)
        if periods == 1:
            cut, needed = np.zeros_like(self.lanes), np.ones_like(self.counts)
        else:
            cut, needed = self._idle_periods(period, periods, idle)
        size_classes = np.frexp(np.maximum(needed * period / SHORT_ROW, 1))[1] // 2
        for size_class in np.unique(size_classes):
            alike = np.flatnonzero(size_classes == size_class)
            kept = int(needed[alike].max())
            length = self.length - (periods - kept) * period
            for cases in np.array_split(alike, -(-len(alike) // max(_LANES_AT_ONCE // length, 1))):
                entries, counts = self.entries_of(cases), self.counts[cases]
                # A case that needs fewer periods than the others gets the difference back at its first cut.
                shift = cut[entries] - np.repeat(kept - needed[cases], counts) * (cut[entries] > 0)
                lanes = self.lanes[entries] - period * shift
                places = lanes * len(cases) + np.repeat(np.arange(len(cases)), counts)
                yield Piece(cases, length, entries, places)

    def _idle_periods(self, period: int, periods: int, idle: int) -> tuple[Array, Array]:
        """How many periods can be cut before each entry, and how many each case keeps, its last included."""
        own, last = self.lanes // period, self.starts + self.counts - 1
        so_far = np.cumsum(np.maximum(np.diff(own, prepend=0) - 1 - idle, 0))
        cut = so_far - self.per_entry(so_far[self.starts])
        return cut, periods - cut[last] - np.maximum(periods - own[last] - 2 - idle, 0)
