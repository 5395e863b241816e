"""Random values for the inputs of a check, which are the same on every machine."""

import math

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.codes import mix, seed_of

_DEVIATION = math.sqrt(4 / 12) * 2**16
"""That of a sum of four uniform numbers of 16 bits."""


class Draws:
    """A stream of random arrays, which some numbers seed."""

    def __init__(self, *seeds: int) -> None:
        self._seed = seed_of(*seeds)

    def _bits(self, sides: tuple[int, ...]) -> Array:
        self._seed = mix(self._seed)
        return mix(self._seed + np.arange(math.prod(sides), dtype=np.uint64)).reshape(sides)

    def uniform(self, *sides: int) -> Array:
        return np.asarray((self._bits(sides) >> 11) / 2.0**53)

    def integers(self, low: int, high: int, *sides: int) -> Array:
        """From `low` to `high`, both included."""
        return np.asarray((self._bits(sides) >> 32).astype(np.int64) % (high - low + 1) + low)

    def signs(self, *sides: int) -> Array:
        return 2.0 * self.integers(0, 1, *sides) - 1

    def normal(self, *sides: int) -> Array:
        """Nearly Gaussian, with a deviation of 1. No value is 0, or beyond 3.5."""
        bits = self._bits(sides)
        total = sum((bits >> shift).astype(np.uint16).astype(np.float64) for shift in (0, 16, 32, 48))
        return np.asarray((total - (2**17 - 1.5)) / _DEVIATION)

    def small_terms(self, rows: int, length: int, budget: float, rises_and_falls: bool) -> Array:
        """Rows of 1, 2 and 3 with either sign. Zeros keep the sum of one sign in a row under `budget`."""
        sizes = self.integers(1, 3, rows, length) * (self.uniform(rows, length) * length < 0.7 * budget)
        halves = np.where(np.arange(length) < length / 2, 1.0, -1.0)
        return np.asarray(sizes * (halves if rises_and_falls else self.signs(rows, length)))
