"""What one pass over a weight counts and measures, whatever made it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.auditing.finding import Blamed, block_starts, code_text
from floatproof.auditing.pair import Band, Pair, energy
from floatproof.catalog.block import ScaledFormat
from floatproof.reports.audit import LargestError

_EXPONENTS = 1100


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
        self.clipped = self.flushed = self.infinite_originals = self.nan_originals = 0

    def counting(self, bands: Iterable[Band]) -> Iterator[Band]:
        for band in bands:
            self._add(band)
            yield band

    @classmethod
    def of(cls, pair: Pair) -> "Tally":
        tally = cls(pair)
        for band in pair.bands():
            tally._add(band)
        return tally

    @property
    def sqnr_db(self) -> float | None:
        return decibels(self.signal, self.noise)

    @property
    def typical(self) -> float:
        """The median of its blocks' largest magnitudes, to a power of two. Blocks of zeros do not count."""
        below = np.cumsum(self._exponents)
        return math.ldexp(1, int(np.searchsorted(below, below[-1] / 2)) - _EXPONENTS) if below[-1] else 0

    def _add(self, band: Band) -> None:
        stored = band.stored
        if stored.element.bits <= 8:
            self.code_counts += np.bincount(stored.codes.reshape(-1), minlength=256)
        if isinstance(stored.format, ScaledFormat):
            self._add_scales(band, stored.format)
        sizes = np.abs(stored.values)
        if not np.isfinite(sizes.max()):
            self._add_special_codes(band)
            sizes[~np.isfinite(sizes)] = 0
        self._add_magnitudes(band, sizes)
        if band.inputs:
            self._add_errors(band)

    def _add_special_codes(self, band: Band) -> None:
        stored = band.stored

        def texts(row: int, column: int) -> tuple[str, str]:
            got = code_text(stored.codes[row, column], stored.element.bits, stored.elements[row, column])
            return got, f"{band.inputs.values[row, column]:.7g} in the original" if band.inputs else ""

        lanes = ~np.isfinite(stored.elements)
        if band.inputs:
            lanes &= np.isfinite(band.inputs.values)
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

    def _add_magnitudes(self, band: Band, sizes: Array) -> None:
        width = band.stored.block_width
        # Magnitudes order as their bits do, and integers are compared faster.
        largest = np.maximum.reduceat(sizes.view(np.int64), np.arange(0, sizes.shape[1], width), 1).view(
            float
        )
        exponents = np.frexp(largest[largest > 0])[1] + _EXPONENTS
        self._exponents += np.bincount(exponents, minlength=len(self._exponents))
        if largest.max() > self.peak.value:
            row, column = divmod(int(sizes.argmax()), sizes.shape[1])
            first = column - column % width
            bulk = float(np.median(sizes[row, first : first + width]))
            self.peak = Peak(float(sizes[row, column]), tuple(self._pair.place(band, row, column)), bulk)

    def _add_errors(self, band: Band) -> None:
        stored, inputs, errors = band.stored, band.original.values, band.errors
        if not np.isfinite(energy(errors)):
            self.nan_originals += int(np.isnan(inputs).sum())
            self.infinite_originals += int(np.isinf(inputs).sum())
            inputs, errors = (np.where(np.isfinite(one), one, 0) for one in (inputs, errors))
        sizes, error_sizes = np.abs(inputs), np.abs(errors)
        self.signal += energy(inputs)
        self.noise += energy(errors)
        self.largest_original = max(self.largest_original, float(sizes.max()))
        self.flushed += int(np.count_nonzero((stored.values == 0) & (sizes > 0)))
        limits = np.where(stored.factors > 0, stored.factors, np.inf) * float(
            stored.element.overflow_threshold
        )
        self.clipped += int(np.count_nonzero(sizes > stored.spread(limits)))
        row, column = divmod(int(error_sizes.argmax()), sizes.shape[1])
        if error_sizes[row, column] > (self.largest_error.error if self.largest_error else 0):
            self.largest_error = LargestError(
                error=error_sizes[row, column],
                place=self._pair.place(band, row, column),
                got=stored.values[row, column],
                original=inputs[row, column],
            )


def decibels(signal: float, noise: float) -> float | None:
    if not (0 < signal < math.inf and 0 < noise < math.inf):
        return None
    return round(10 * (math.log10(signal) - math.log10(noise)), 3)
