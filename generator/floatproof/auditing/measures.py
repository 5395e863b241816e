"""What is measured of a band's values: by NumPy, or by kernels where they are all finite."""

import sys
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import CHUNK, Array
from floatproof.arrays.compiled import codes as compiled
from floatproof.arrays.compiled.loading import kernel, summing_kernel
from floatproof.arrays.host import slices
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.runs import largest_ranks
from floatproof.arrays.tiling import Tiling
from floatproof.auditing.pair import Band, energy, row_energies
from floatproof.catalog.block import Extent


class Errors(NamedTuple):
    """Against the original, where that and the error are finite."""

    signals: Array
    noises: Array
    """Both for each row."""
    largest_original: float
    flushed: int
    clipped: int
    worst_row: int
    """The first that has the largest error."""


class Measures(NamedTuple):
    code_counts: Array
    """All zeros, if a code has over 8 bits."""
    largest: Array
    """For each row, the largest finite magnitude in each block."""
    errors: Errors | None
    is_finite: bool = True


def finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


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
    found = Errors(
        signals=row_energies(inputs),
        noises=row_energies(errors),
        largest_original=float(sizes.max()),
        flushed=int(np.count_nonzero((stored.values == 0) & (sizes > 0))),
        clipped=int(np.count_nonzero(sizes > stored.spread(limits))),
        worst_row=int(np.abs(errors).argmax()) // errors.shape[1],
    )
    return Measures(counts, largest.view(float), found, is_finite)


def by_kernels(slab: Band) -> Measures | None:
    """None if some value is not finite, some scale is negative, or no kernel reads the formats."""
    stored, element, inputs = slab.stored, slab.stored.element, slab.inputs
    formats = [element, inputs.format] if inputs else [element]
    if (
        not all(one.bits <= 32 and compiled.can_widen(one) for one in formats)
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
    """Four tallies take turns, so that a count need not wait for the one before it."""
    for index in range(len(codes)):
        counts[index & 3, codes[index]] += 1


@summing_kernel
def _measure(
    elements: Array, factors: Array, width: int, originals: Array, threshold: float, of_rows: Array
) -> None:
    """For each row, the fields of `Errors`, with its largest error last."""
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
