"""Look-up tables, indexed by an input's top bits with the rest ORed into the lowest of them."""

from functools import lru_cache

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.steps import MAX_TABLE_BITS, Steps, step_table
from floatproof.catalog.format import Format
from floatproof.catalog.integer import Integer
from floatproof.exact.mode import Mode

_MAX_KEY_BITS = 24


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
