"""Counts a weight's codes and measures its error in one pass, by NumPy or by kernels."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import CHUNK, Array
from floatproof.arrays.compiled import codes as compiled
from floatproof.arrays.compiled.loading import kernel, summing_kernel, uses_started_kernels
from floatproof.arrays.host import slices
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.runs import largest_ranks
from floatproof.arrays.tiling import Tiling
from floatproof.auditing.outcome import Mismatches, block_starts, code_text
from floatproof.auditing.pair import Band, Pair, energy, finite, is_mostly_noise, row_energies
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.extent import Extent
from floatproof.reports.audit import LargestError

_EXPONENTS = 1100
_LOST_ROWS = 32


class LostRow(NamedTuple):
    """A row whose error is over half as large as its original."""

    matrix: int
    row: int
    noise: float


class Peak(NamedTuple):
    """A weight's largest magnitude."""

    value: float = 0
    place: tuple[int, ...] = ()
    bulk: float = 0
    """The median magnitude of the peak's block. An outlier stands alone, and a wrong scale lifts all."""


class Errors(NamedTuple):
    """The errors of a band against its original, wherever both are finite."""

    signals: Array
    noises: Array
    """The energy of each row's error. `signals` has that of each row's original."""
    largest_original: float
    flushed: int
    clipped: int
    worst_row: int
    """The first row that has the largest error."""


class Measures(NamedTuple):
    """What is measured of one band's values."""

    code_counts: Array
    """The uses of each code. They are all zero if a code has over 8 bits."""
    largest: Array
    """The largest finite magnitude in each block of each row."""
    errors: Errors | None
    is_finite: bool = True


class Tally:
    """The counts and the errors of a whole weight, whatever recipe made it."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self.size = pair.size
        self.invalid: dict[str, Mismatches] = defaultdict(Mismatches)
        """The values that no original could excuse, by cause."""
        self.code_counts = np.zeros(256, np.int64)
        self.scales = self.subnormal_scales = 0
        """The numbers of scales that are not zero, and that are subnormal. Each counts once for each row."""
        self.peak = Peak()
        self._exponents = np.zeros(2 * _EXPONENTS, np.int64)

        self.signal = self.noise = self.largest_original = 0.0
        self.largest_error: LargestError | None = None
        self.lost_rows: list[LostRow] = []
        """The worst of the rows whose error is over half their size."""
        self.lost_row_count = 0
        self.clipped = self.flushed = self.infinite_originals = self.nan_originals = 0

    def counting(self, slabs: Iterable[Band]) -> Iterator[Band]:
        """Yield the slabs, and count each on the way, so that another search can share the pass."""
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
        """The median of the blocks' largest magnitudes, to a power of two. Blocks of zeros do not count."""
        below = np.cumsum(self._exponents)
        return math.ldexp(1, int(np.searchsorted(below, below[-1] / 2)) - _EXPONENTS) if below[-1] else 0

    def _add_slab(self, slab: Band) -> None:
        if uses_started_kernels(slab.stored.codes.size) and (measures := by_kernels(slab)):
            self.add(slab, measures)
            return
        for band in slab.parts():
            self.add(band, by_numpy(band))

    def add(self, band: Band, measures: Measures) -> None:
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

        mask = ~np.isfinite(stored.elements)
        if band.inputs:
            mask &= np.isfinite(band.inputs.values)
            self.nan_originals += int(np.isnan(band.inputs.values).sum())
            self.infinite_originals += int(np.isinf(band.inputs.values).sum())
        self.invalid["nan_codes"].add(self._pair, band, mask, texts)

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
        for cause, mask in kinds.items():
            listed = None if cause == "zero_scale" else block_starts(band, mask)
            self.invalid[cause].add(self._pair, band, mask, texts, listed)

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
        lost = np.flatnonzero(is_mostly_noise(errors.noises, errors.signals))
        worst_first = lost[np.argsort(-errors.noises[lost], kind="stable")[:_LOST_ROWS]].tolist()
        rows = [LostRow(band.matrix, band.start + row, errors.noises[row]) for row in worst_first]
        self.lost_rows = sorted(self.lost_rows + rows, key=lambda lost_row: -lost_row.noise)[:_LOST_ROWS]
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


def by_numpy(band: Band) -> Measures:
    stored = band.stored
    counts = np.bincount(stored.codes.reshape(-1) if stored.element.bits <= 8 else [], minlength=256)
    sizes = np.abs(stored.values)
    is_finite = bool(np.isfinite(sizes.max()))
    if not is_finite:
        sizes = finite(sizes)
    # Magnitudes order as their bits do, and integers are compared faster.
    largest = np.maximum.reduceat(sizes.view(np.int64), np.arange(0, sizes.shape[1], stored.block_width), 1)
    if not band.inputs:
        return Measures(counts, largest.view(float), None, is_finite)
    inputs, errors = band.inputs.values, band.errors
    if not np.isfinite(energy(errors)):
        inputs, errors, is_finite = finite(inputs), finite(errors), False
    sizes = np.abs(inputs)
    threshold = float(min(stored.element.overflow_threshold, Fraction(sys.float_info.max)))
    limits = np.where(stored.factors > 0, stored.factors, np.inf) * threshold
    measured = Errors(
        signals=row_energies(inputs),
        noises=row_energies(errors),
        largest_original=float(sizes.max()),
        flushed=int(np.count_nonzero((stored.values == 0) & (sizes > 0))),
        clipped=int(np.count_nonzero(sizes > stored.spread(limits))),
        worst_row=int(np.abs(errors).argmax()) // errors.shape[1],
    )
    return Measures(counts, largest.view(float), measured, is_finite)


def by_kernels(slab: Band) -> Measures | None:
    """A slab's measures, or None if a value is not finite, a scale is negative, or no kernel fits."""
    stored, element, inputs = slab.stored, slab.stored.element, slab.inputs
    formats = [element, inputs.format] if inputs else [element]
    if (
        not all(format.bits <= 32 and compiled.can_widen(format) for format in formats)
        or not stored.factors.min() >= 0
    ):
        return None
    counts = np.zeros((4, 256), np.int64)
    if element.bits <= 8:
        _count(stored.codes.ravel(), counts)
        if counts[:, element.is_nan(np.arange(256))].any() or counts[:, 1 << element.bits :].any():
            return None
    in_a_row = Extent(1, stored.block_width)
    tiling = Tiling(stored.codes.shape, in_a_row, long_runs=True)
    ranks = tiling.largest(largest_ranks(tiling.runs(stored.codes), element, compiled=True), in_a_row)
    largest = values_of(ranks, element) * stored.factors
    if not np.isfinite(largest.max()):
        return None
    errors = _errors(slab) if inputs else None
    return (
        None
        if errors and not np.isfinite(errors.noises).all()
        else Measures(counts.sum(axis=0), largest, errors)
    )


def _errors(slab: Band) -> Errors:
    stored, inputs, (rows, columns) = slab.stored, slab.original, slab.stored.codes.shape
    threshold, of_rows = float(stored.element.overflow_threshold), np.empty((rows, 6))
    for part in slices(rows, 2 * CHUNK // columns):
        elements = compiled.floats(np.ascontiguousarray(stored.codes[part]), stored.element)
        originals = compiled.floats(np.ascontiguousarray(inputs.codes[part]), inputs.format)
        factors = np.ascontiguousarray(stored.factors[part])
        _measure(elements, factors, stored.block_width, originals, threshold, of_rows[part])
    signals, noises, largest, flushed, clipped, worst = of_rows.T
    return Errors(
        signals,
        noises,
        float(largest.max()),
        int(flushed.sum()),
        int(clipped.sum()),
        int(worst.argmax()),
    )


@kernel
def _count(codes: Array, counts: Array) -> None:
    """Count the uses of each code. Four counters take turns, so that none waits for the one before it."""
    for index in range(len(codes)):
        counts[index & 3, codes[index]] += 1


@summing_kernel
def _measure(
    elements: Array, factors: Array, width: int, originals: Array, threshold: float, of_rows: Array
) -> None:
    """Write each row's fields of `Errors` into `of_rows`, with the row's largest error last."""
    rows, columns = elements.shape
    spread = np.empty((factors.shape[1], min(width, columns)))
    of_columns = spread.reshape(-1)
    for row in range(rows):
        for block in range(spread.shape[0]):
            factor = factors[row, block]
            for lane in range(spread.shape[1]):
                spread[block, lane] = factor
        signal = noise = 0.0
        largest = worst = flushed = clipped = 0
        for column in range(columns):
            factor, original = of_columns[column], np.float64(originals[row, column])
            value = elements[row, column] * factor
            error, size = value - original, abs(original)
            signal += original * original
            noise += error * error
            # Magnitudes order as their bits do, and only integers are compared in vector registers.
            largest = max(largest, np.float64(size).view(np.int64).item())
            worst = max(worst, np.float64(abs(error)).view(np.int64).item())
            flushed += (value == 0) & (size > 0)
            clipped += (factor > 0) & (size > factor * threshold)
        largest_size, worst_error = np.int64(largest).view(np.float64), np.int64(worst).view(np.float64)
        of_rows[row] = signal, noise, largest_size, float(flushed), float(clipped), worst_error
