"""What one pass over a weight counts and measures, whatever made it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.compiled.loading import uses_started_kernels
from floatproof.auditing.finding import Blamed, block_starts, code_text
from floatproof.auditing.measures import Errors, Measures, by_kernels, by_numpy, finite
from floatproof.auditing.pair import Band, Pair, is_useless
from floatproof.catalog.block import ScaledFormat
from floatproof.reports.audit import LargestError

_EXPONENTS = 1100
_LOST_ROWS = 32


class LostRow(NamedTuple):
    matrix: int
    row: int
    noise: float


class Peak(NamedTuple):
    """A weight's largest magnitude."""

    value: float = 0
    place: tuple[int, ...] = ()
    bulk: float = 0
    """The median magnitude of its block. An outlier stands alone, and a wrong scale lifts them all."""


class Tally:
    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self.size = pair.size
        self.invalid: dict[str, Blamed] = defaultdict(Blamed)
        """By cause, the values that no original could excuse."""
        self.code_counts = np.zeros(256, np.int64)
        self.scales = self.subnormal_scales = 0
        """Those that are not zero, counted once for each row."""
        self.peak = Peak()
        self._exponents = np.zeros(2 * _EXPONENTS, np.int64)

        self.signal = self.noise = self.largest_original = 0.0
        self.largest_error: LargestError | None = None
        self.lost_rows: list[LostRow] = []
        """The worst of the rows whose error is over half their size."""
        self.lost_row_count = 0
        self.clipped = self.flushed = self.infinite_originals = self.nan_originals = 0

    def counting(self, slabs: Iterable[Band]) -> Iterator[Band]:
        for slab in slabs:
            self._add_slab(slab)
            yield slab

    @classmethod
    def of(cls, pair: Pair) -> "Tally":
        tally = cls(pair)
        for slab in pair.slabs():
            tally._add_slab(slab)
        return tally

    @property
    def sqnr_db(self) -> float | None:
        return None if self.nonfinite else decibels(self.signal, self.noise)

    @property
    def nonfinite(self) -> int:
        """The number of values that are NaN or Inf, where the original is not."""
        return min(self.invalid["nan_codes"].count + self.invalid["nan_scale"].count, self.size)

    @property
    def typical(self) -> float:
        """The median of its blocks' largest magnitudes, to a power of two. Blocks of zeros do not count."""
        below = np.cumsum(self._exponents)
        return math.ldexp(1, int(np.searchsorted(below, below[-1] / 2)) - _EXPONENTS) if below[-1] else 0

    def _add_slab(self, slab: Band) -> None:
        if uses_started_kernels(slab.stored.codes.size) and (measures := by_kernels(slab)):
            self._add(slab, measures)
            return
        for band in slab.parts():
            self._add(band, by_numpy(band))

    def _add(self, band: Band, measures: Measures) -> None:
        self.code_counts += measures.code_counts
        if isinstance(band.stored.format, ScaledFormat):
            self._add_scales(band, band.stored.format)
        if not measures.is_finite:
            self._add_specials(band)
        self._add_magnitudes(band, measures.largest)
        if measures.errors:
            self._add_errors(band, measures.errors)

    def _add_specials(self, band: Band) -> None:
        stored = band.stored

        def texts(row: int, column: int) -> tuple[str, str]:
            got = code_text(stored.codes[row, column], stored.element.bits, stored.elements[row, column])
            return got, f"about {band.inputs.values[row, column]:.7g}" if band.inputs else ""

        lanes = ~np.isfinite(stored.elements)
        if band.inputs:
            lanes &= np.isfinite(band.inputs.values)
            self.nan_originals += int(np.isnan(band.inputs.values).sum())
            self.infinite_originals += int(np.isinf(band.inputs.values).sum())
        self.invalid["nan_codes"].add(self._pair, band, lanes, texts)

    def _add_scales(self, band: Band, format: ScaledFormat) -> None:
        stored, factors = band.stored, band.stored.factors
        ranks = stored.scales & format.scale.rank_mask
        self.scales += int(np.count_nonzero(ranks))
        self.subnormal_scales += int(np.count_nonzero((ranks > 0) & (ranks < format.scale.min_normal_rank)))
        if 0 < factors.min() <= factors.max() < np.inf:
            return

        def texts(row: int, column: int) -> tuple[str, str]:
            return f"the scale {factors[row, column // stored.block_width]:.7g}", ""

        kinds = {
            "nan_scale": stored.spread(~np.isfinite(factors)),
            "negative_scale": stored.spread(factors < 0),
            "zero_scale": stored.spread(factors == 0) & (np.abs(stored.elements) > 0),
        }
        for cause, lanes in kinds.items():
            listed = None if cause == "zero_scale" else block_starts(band, lanes)
            self.invalid[cause].add(self._pair, band, lanes, texts, listed)

    def _add_magnitudes(self, band: Band, largest: Array) -> None:
        exponents = np.frexp(largest[largest > 0])[1] + _EXPONENTS
        self._exponents += np.bincount(exponents, minlength=len(self._exponents))
        if largest.max() > self.peak.value:
            row, block = divmod(int(largest.argmax()), largest.shape[1])
            first, width = block * band.stored.block_width, band.stored.block_width
            sizes = np.abs(finite(band.stored[row : row + 1].values[0, first : first + width]))
            place = self._pair.place(band, row, first + int(sizes.argmax()))
            self.peak = Peak(float(sizes.max()), tuple(place), float(np.median(sizes)))

    def _add_errors(self, band: Band, errors: Errors) -> None:
        self.signal += float(errors.signals.sum())
        self.noise += float(errors.noises.sum())
        lost = np.flatnonzero(is_useless(errors.noises, errors.signals))
        worst_first = lost[np.argsort(-errors.noises[lost], kind="stable")[:_LOST_ROWS]].tolist()
        rows = [LostRow(band.matrix, band.start + row, errors.noises[row]) for row in worst_first]
        self.lost_rows = sorted(self.lost_rows + rows, key=lambda one: -one.noise)[:_LOST_ROWS]
        self.lost_row_count += len(lost)
        self.largest_original = max(self.largest_original, errors.largest_original)
        self.flushed += errors.flushed
        self.clipped += errors.clipped
        worst = band[errors.worst_row : errors.worst_row + 1]
        sizes = np.abs(finite(worst.errors[0]))
        column = int(sizes.argmax())
        if sizes[column] > (self.largest_error.error if self.largest_error else 0):
            self.largest_error = LargestError(
                error=sizes[column],
                place=self._pair.place(worst, 0, column),
                got=worst.stored.values[0, column],
                original=worst.original.values[0, column],
            )


def decibels(signal: float, noise: float) -> float | None:
    if not (0 < signal < math.inf and 0 < noise < math.inf):
        return None
    return round(10 * (math.log10(signal) - math.log10(noise)), 3)
