"""A weight beside its original, read in slabs of rows, which are cut into bands that stay in cache."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import values_of
from floatproof.auditing.cells import are_outside, cells
from floatproof.auditing.largest import Largest
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.format import Format
from floatproof.operations.tensors.batch import Runs
from floatproof.sources.checkpoints.original import SLAB, Original, row_ranges
from floatproof.sources.checkpoints.weight import Rows, Weight

BAND = 1 << 16
SHORTEST = 16
"""A row or a column with fewer values than this fits a model by chance."""
_SAMPLED, _GLANCE = 1 << 13, 1 << 10
_ANY_RECIPE = 6 * 2.0**-8
"""Six roundings to bfloat16, as the slack has under a tensor scale."""
_FLOAT16_SUBNORMAL = 2.0**-24
"""A writer may have loaded the weights as float16."""
_KEPT = 1 << 19
"""The most values whose bands stay in memory between passes."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """Some rows of one matrix of an original."""

    matrix: int
    start: int
    codes: Array
    format: Format
    step: int = 1

    @cached_property
    def values(self) -> Array:
        return values_of(self.codes, self.format)


@dataclass(frozen=True, eq=False)
class Band:
    matrix: int
    start: int
    stored: Rows
    inputs: Inputs | None
    runs: dict[object, Runs] = field(default_factory=dict)
    """The same as the judge takes it, for each way to read its inputs that has been tried."""

    @property
    def original(self) -> Inputs:
        assert self.inputs is not None
        return self.inputs

    @property
    def span(self) -> tuple[int, int, int]:
        return self.matrix, self.start, self.start + len(self.stored.codes)

    def __getitem__(self, rows: slice) -> "Band":
        start, whole = self.start + rows.start, self.inputs
        inputs = whole and Inputs(self.matrix, start, whole.codes[rows], whole.format)
        return Band(self.matrix, start, self.stored[rows], inputs)

    def parts(self) -> Iterator["Band"]:
        rows, columns = self.stored.codes.shape
        return (self[start:stop] for start, stop in row_ranges(0, rows, columns, BAND))

    @cached_property
    def errors(self) -> Array:
        return np.asarray(self.stored.values - self.original.values)

    @property
    def noise(self) -> float:
        """The energy of its errors, which is infinite if one is NaN."""
        return float(np.nan_to_num(energy(self.errors), nan=np.inf, posinf=np.inf))


@dataclass(frozen=True, eq=False)
class Pair:
    weight: Weight
    original: Original | None
    fused: tuple[Original, ...] = ()
    only: int | None = field(default=None, kw_only=True)
    """The one matrix of a stack that it is about."""
    is_plain: bool = field(default=False, kw_only=True)
    """Whether the checkpoint's other weights have shown that it is not calibrated."""
    _largest: dict[int, Largest] = field(default_factory=dict, kw_only=True)
    """By the identity of an original. The pairs that are derived from this one share it."""

    @property
    def format(self) -> ScaledFormat:
        assert isinstance(self.weight.format, ScaledFormat)
        return self.weight.format

    @property
    def matrices(self) -> range:
        return range(self.weight.sides.matrices) if self.only is None else range(self.only, self.only + 1)

    @property
    def size(self) -> int:
        return len(self.matrices) * self.weight.sides.rows * self.weight.sides.columns

    @property
    def source(self) -> Original:
        assert self.original is not None
        return self.original

    def largest_of(self, original: Original) -> Largest:
        return self._largest.setdefault(id(original), Largest(original))

    def reading(self, weight: Weight) -> "Pair":
        return replace(self, weight=weight)

    def against(self, original: Original) -> "Pair":
        return Pair(self.weight, original, only=self.only, is_plain=self.is_plain)

    def bands(self) -> Iterable[Band]:
        return self._kept if self.size <= _KEPT else self._cut()

    @cached_property
    def _kept(self) -> list[Band]:
        return list(self._cut())

    def _cut(self) -> Iterator[Band]:
        return (band for slab in self.slabs() for band in slab.parts())

    def slabs(self) -> Iterator[Band]:
        """Bands as large as are read at a time."""
        _, rows, columns = self.weight.sides
        for matrix in self.matrices:
            for start, stop in row_ranges(0, rows, columns, SLAB):
                yield self.band(matrix, start, stop)

    def band(self, matrix: int, start: int, stop: int) -> Band:
        original = self.original
        inputs = None
        if original:
            inputs = Inputs(matrix, start, original.read(matrix, start, stop), original.format)
        return Band(matrix, start, self.weight.read(matrix, start, stop), inputs)

    @cached_property
    def sample(self) -> list[Band]:
        """Enough rows of the first matrix, and of the last, to tell what was done to nearly all of them."""
        values = max(_SAMPLED, min(3 * SHORTEST // 2 * self.weight.sides.columns, SLAB // 8))
        return [
            self.middle(values, matrix) for matrix in dict.fromkeys([self.matrices[0], self.matrices[-1]])
        ]

    @property
    def sample_noise(self) -> float:
        return sum(band.noise for band in self.sample)

    @cached_property
    def is_far_from_nearest(self) -> bool:
        """Whether a glance finds a code that no built-in recipe gives."""
        return self.has_a_far_code(self.middle(_GLANCE, self.matrices[0]))

    def has_a_far_code(self, band: Band) -> bool:
        """Whether some code is further from its weight than any built-in recipe puts one."""
        stored, inputs = band.stored, band.original.values
        factors, sizes = stored.spread(stored.factors), np.abs(inputs)
        errors = (
            sizes * (_ANY_RECIPE + self.source.tolerance(*band.span))
            + _FLOAT16_SUBNORMAL
            + self.source.underflow
        )
        is_outside = are_outside(inputs / factors, errors / factors, cells(stored.codes, stored.element))
        return bool((is_outside & (sizes > _FLOAT16_SUBNORMAL)).any())

    def middle(self, values: int, matrix: int) -> Band:
        """About so many values from the middle of a matrix. The first rows of a weight are often padding."""
        _, rows, columns = self.weight.sides
        count = min(max(values // columns, 1), rows)
        return self.band(matrix, (rows - count) // 2, (rows + count) // 2)

    def place(self, band: Band, row: int, column: int) -> list[int]:
        """As an index into the weight's own shape."""
        _, rows, columns = self.weight.sides
        flat = (band.matrix * rows + band.start + row) * columns + column
        return self.weight.as_stored(
            [int(index) for index in np.unravel_index(flat, self.weight.shape or (1,))]
        )


def energy(values: Array) -> float:
    flat = values.reshape(-1)
    return float(np.einsum("i,i", flat, flat))


def row_energies(values: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", values, values))


def is_useless(noise: float | Array, signal: float | Array) -> Array:
    """Whether an error is over half as large as the values. Then not even their first bit is kept."""
    return np.asarray(4 * noise > signal)
