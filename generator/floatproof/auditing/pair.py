"""A weight beside its original, read in slabs of rows, which are cut into bands that stay in cache."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integers import IntegerRows
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.nearest import Slack, not_nearest, slack_of
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.extent import WHOLE, Extent
from floatproof.catalog.format import Format
from floatproof.operations.tensors.batch import Runs
from floatproof.sources.checkpoints.integer_weight import StoredIntegers
from floatproof.sources.checkpoints.original import SLAB, Original, row_ranges
from floatproof.sources.checkpoints.weight import Rows, Weight

BAND = 1 << 16
"""The most values in a band, unless one row is longer."""
MIN_LINE = 16
"""The fewest values from which a row or a column is judged. A shorter one fits a model by chance."""
_SAMPLED, _FIRST_LOOK = 1 << 13, 1 << 10
_ANY_RECIPE_ERROR = 6 * 2.0**-8
"""The relative error of six roundings to bfloat16, which is the most that a built-in recipe makes."""
_FLOAT16_SUBNORMAL = 2.0**-24
"""The smallest float16. A writer may have loaded the weights in that type."""
_KEPT = 1 << 19
"""The most values whose bands stay in memory between passes."""


@dataclass(frozen=True, eq=False)
class OriginalRows:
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
    """Some rows of one matrix of a weight, beside the same rows of its original."""

    matrix: int
    start: int
    stored: Rows
    inputs: OriginalRows | None
    runs: dict[object, Runs] = field(default_factory=dict)
    """The band cut into runs, for each way to read its original that has been tried."""

    @property
    def original(self) -> OriginalRows:
        assert self.inputs is not None
        return self.inputs

    @property
    def integers(self) -> IntegerRows:
        assert isinstance(self.stored, StoredIntegers)
        return self.stored.integers

    @property
    def span(self) -> tuple[int, int, int]:
        return self.matrix, self.start, self.start + len(self.stored.codes)

    def __getitem__(self, rows: slice) -> "Band":
        start, whole = self.start + rows.start, self.inputs
        inputs = whole and OriginalRows(self.matrix, start, whole.codes[rows], whole.format)
        return Band(self.matrix, start, self.stored[rows], inputs)

    def reread(self, weight: Weight) -> "Band":
        """This band, with its stored bytes read as another weight."""
        return Band(self.matrix, self.start, weight.read(*self.span), self.inputs)

    def parts(self) -> Iterator["Band"]:
        rows, columns = self.stored.codes.shape
        if rows * columns <= BAND:
            return iter([self])
        return (self[start:stop] for start, stop in row_ranges(0, rows, columns, BAND))

    @cached_property
    def errors(self) -> Array:
        return np.asarray(self.stored.values - self.original.values)

    @property
    def noise(self) -> float:
        """The energy of the errors. It is infinite if one of them is NaN."""
        return float(np.nan_to_num(energy(self.errors), nan=np.inf, posinf=np.inf))


class Amax:
    """The largest magnitudes of an original's tall blocks and whole matrices, which no band shows."""

    words = ""

    def __init__(self, original: Original) -> None:
        self.original = original
        self._grids: dict[tuple[int, Extent], Array] = {}

    def in_blocks(self, matrix: int, extent: Extent) -> Array:
        if (matrix, extent) not in self._grids:
            self._grids[matrix, extent] = self._find(matrix, extent)
        return self._grids[matrix, extent]

    def in_matrix(self, matrix: int) -> float:
        return float(self.in_blocks(matrix, WHOLE).item())

    def _find(self, matrix: int, extent: Extent) -> Array:
        original, sides = self.original, self.original.sides
        assert sides is not None
        ranks = np.zeros(extent.counts(sides[1:]), np.uint64)
        starts = np.arange(0, sides.columns, extent.columns or sides.columns)
        height = extent.rows or sides.rows
        for start, stop in row_ranges(0, sides.rows, sides.columns, SLAB):
            slab = original.read(matrix, start, stop)
            for block_row in range(start // height, -(-stop // height)):
                rows = slab[max(block_row * height - start, 0) : (block_row + 1) * height - start]
                of_columns = (rows & original.format.rank_mask).max(axis=0)
                ranks[block_row] = np.maximum(ranks[block_row], np.maximum.reduceat(of_columns, starts))
        return values_of(ranks, original.format)


class SharedAmax(Amax):
    """The largest magnitude of several matrices that have agreed on one scale, or one tensor scale."""

    def __init__(self, own: Amax, group: Sequence[Amax], is_of_the_stack: bool) -> None:
        super().__init__(own.original)
        self._own, self._group, self._is_of_the_stack = own, group, is_of_the_stack
        self.words = "the largest magnitude of its " + ("stack" if is_of_the_stack else "fused group")

    def _find(self, matrix: int, extent: Extent) -> Array:
        own = self._own.in_blocks(matrix, extent)
        if own.size > 1:
            return own
        magnitudes: list[float] = []
        for member in self._group:
            indices = range(len(member.original.matrices))
            magnitudes += map(
                member.in_matrix, indices if self._is_of_the_stack else indices[matrix : matrix + 1]
            )
        return np.full((1, 1), max(magnitudes))


@dataclass(frozen=True, eq=False)
class Pair:
    """A weight and one original, which may be None. Every pass over the values reads them through a pair."""

    weight: Weight
    original: Original | None
    fused: tuple[Original, ...] = ()
    """The originals of the other weights that may share this one's largest magnitude."""
    only: int | None = field(default=None, kw_only=True)
    """The only matrix of a stack that is read, or None for all of them."""
    is_uncalibrated: bool = field(default=False, kw_only=True)
    """Whether the checkpoint's other weights have shown that it is not calibrated."""
    _amaxes: dict[int, Amax] = field(default_factory=dict, kw_only=True)
    """The `Amax` of each original, by its id. Pairs that are derived from this one share them."""
    _small_bands: dict[tuple[int, int, int], Band] = field(default_factory=dict, init=False)
    """The bands that were read of a weight that fits into one, by their spans."""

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

    def amax_of(self, original: Original) -> Amax:
        return self._amaxes.setdefault(id(original), Amax(original))

    def reading(self, weight: Weight) -> "Pair":
        """This pair, with the stored bytes read as another weight."""
        return replace(self, weight=weight)

    def against(self, original: Original) -> "Pair":
        """This weight, beside another original."""
        return Pair(self.weight, original, only=self.only, is_uncalibrated=self.is_uncalibrated)

    def bands(self) -> Iterable[Band]:
        return self._kept if self.size <= _KEPT else self._cut()

    @cached_property
    def _kept(self) -> list[Band]:
        return list(self._cut())

    def _cut(self) -> Iterator[Band]:
        return (band for slab in self.slabs() for band in slab.parts())

    def slabs(self) -> Iterator[Band]:
        """All the rows, in bands as large as are read at a time."""
        _, rows, columns = self.weight.sides
        for matrix in self.matrices:
            for start, stop in row_ranges(0, rows, columns, SLAB):
                yield self.band(matrix, start, stop)

    def band(self, matrix: int, start: int, stop: int) -> Band:
        span = matrix, start, stop
        if self.size > BAND:
            return self._read(*span)
        if span not in self._small_bands:
            self._small_bands[span] = self._read(*span)
        return self._small_bands[span]

    def _read(self, matrix: int, start: int, stop: int) -> Band:
        original = self.original
        inputs = None
        if original:
            inputs = OriginalRows(matrix, start, original.read(matrix, start, stop), original.format)
        return Band(matrix, start, self.weight.read(matrix, start, stop), inputs)

    @cached_property
    def sample(self) -> list[Band]:
        """Enough rows of the first matrix, and of the last, to tell what was done to nearly all of them."""
        values = max(_SAMPLED, min(3 * MIN_LINE // 2 * self.weight.sides.columns, SLAB // 8))
        return [
            self.middle(values, matrix) for matrix in dict.fromkeys([self.matrices[0], self.matrices[-1]])
        ]

    @property
    def sample_noise(self) -> float:
        return sum(band.noise for band in self.sample)

    @cached_property
    def is_far_from_nearest(self) -> bool:
        """Whether some rows from the middle have a code that no built-in recipe gives."""
        return self.has_a_far_code(self.middle(_FIRST_LOOK, self.matrices[0]))

    def has_a_far_code(self, band: Band) -> bool:
        """Whether some code is further from its weight than any built-in recipe puts one."""
        stored, inputs = band.stored, band.original.values
        if isinstance(stored, StoredIntegers):
            slack, errors = (
                integer_slack(band, self.source),
                np.abs(inputs) * self.source.tolerance(*band.span),
            )
            return bool(not_nearest(stored.integers, inputs, slack, errors).any())
        factors, sizes = stored.spread(stored.factors), np.abs(inputs)
        errors = (
            sizes * (_ANY_RECIPE_ERROR + self.source.tolerance(*band.span))
            + _FLOAT16_SUBNORMAL
            + self.source.underflow
        )
        is_outside = are_outside(
            inputs / factors, errors / factors, rounding_intervals(stored.codes, stored.element)
        )
        return bool((is_outside & (sizes > _FLOAT16_SUBNORMAL)).any())

    def middle(self, values: int, matrix: int) -> Band:
        """A band of about `values` values from the middle of a matrix, whose first rows are often padding."""
        _, rows, columns = self.weight.sides
        count = min(max(values // columns, 1), rows)
        return self.band(matrix, (rows - count) // 2, (rows + count) // 2)

    def place(self, band: Band, row: int, column: int) -> list[int]:
        """The index of one of a band's values in the weight's stored shape."""
        _, rows, columns = self.weight.sides
        flat = (band.matrix * rows + band.start + row) * columns + column
        return self.weight.as_stored(
            [int(index) for index in np.unravel_index(flat, self.weight.shape or (1,))]
        )


def integer_slack(band: Band, original: Original, loaded_as: Format | None = None) -> Slack:
    """The room beyond a tie for a band in an integer format, whose writer had the weights in some type."""
    source = original.first.format if original.is_rescaled or not loaded_as else loaded_as
    return slack_of(band.integers, source, _FLOAT16_SUBNORMAL / 2 + original.underflow)


def energy(values: Array) -> float:
    """The sum of the squares."""
    flat = values.reshape(-1)
    return float(np.einsum("i,i", flat, flat))


def row_energies(values: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", values, values))


def is_mostly_noise(noise: float | Array, signal: float | Array) -> Array:
    """Whether an error is over half as large as the values. Then not even their first bit is kept."""
    return np.asarray(4 * noise > signal)


def finite(values: Array) -> Array:
    """The values, with 0 in place of NaN and Inf."""
    return np.where(np.isfinite(values), values, 0)


def rounding_intervals(codes: Array, format: Format) -> tuple[Array, Array]:
    """The ends of the interval that rounds to each code. In E2M1, 3 has 2.5 to 3.5, and 6 has 5 to Inf."""
    if format.bits <= 16:
        low, high = _interval_table(format)
        return low.take(codes), high.take(codes)
    return _intervals(codes, format)


@cache
def _interval_table(format: Format) -> tuple[Array, Array]:
    return _intervals(np.arange(1 << format.bits, dtype=np.uint32), format)


def _intervals(codes: Array, format: Format) -> tuple[Array, Array]:
    ranks, values = np.minimum(codes & format.rank_mask, format.max_rank), values_of(codes, format)
    sizes, is_the_largest = np.abs(values), ranks == format.max_rank
    outer = np.where(is_the_largest, np.inf, (sizes + values_of(ranks + ~is_the_largest, format)) / 2)
    inner = np.where(ranks > 0, (sizes + values_of(ranks - (ranks > 0), format)) / 2, -outer)
    return np.where(values < 0, -outer, inner), np.where(values < 0, -inner, outer)


def are_outside(values: Array, errors: Array, ends: tuple[Array, Array]) -> Array:
    """Whether each value misses its interval by more than its error."""
    return np.asarray((values + errors < ends[0]) | (values - errors > ends[1]))
