"""Factors on the rows or the columns of a weight, found from its codes."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.nearest import input_range
from floatproof.auditing.outcome import Outcome, failure
from floatproof.auditing.pair import (
    MIN_LINE,
    Band,
    Pair,
    energy,
    finite,
    integer_slack,
    is_mostly_noise,
    rounding_intervals,
    row_energies,
)
from floatproof.sources.checkpoints.integer_weight import StoredIntegers
from floatproof.sources.checkpoints.original import Factors, Original

Line = Literal["row", "column"]


def ratio_bounds(band: Band, original: Original, tolerance: Array | float) -> tuple[Array, Array]:
    """The least and the greatest factor on each original value under which its code is right.

    An original of 2 that is stored as the E2M1 code 3, under a scale of 1, allows 2.5 / 2 to 3.5 / 2.
    """
    stored, inputs = band.stored, band.original.values
    if isinstance(stored, StoredIntegers):
        ends = [end / inputs for end in input_range(stored.integers, integer_slack(band, original))]
        is_free = np.isnan(ends[0]) | (inputs == 0)
    else:
        scales = stored.spread(stored.factors) / inputs
        ends = [end * scales for end in rounding_intervals(stored.codes, stored.element)]
        is_free = ~np.isfinite(scales * stored.elements) | (scales == 0)
    low, high = (
        np.maximum(np.minimum(*ends), 0) / (1 + tolerance),
        np.maximum(*ends) / np.maximum(1 - tolerance, 0),
    )
    return np.where(is_free, 0, low), np.where(is_free | np.isnan(high), np.inf, high)


def between(low: Array, high: Array) -> Factors:
    """The factors at the middle of some intervals. One without two positive ends gives 1, with any error."""
    is_known = (low > 0) & (high >= low) & np.isfinite(high)
    return Factors(
        np.where(is_known, (low + high) / 2, 1), np.where(is_known, (high - low) / (high + low), np.inf)
    )


def fitted_factors(pair: Pair, line: Line) -> Factors:
    """The factors under which all the codes of each row, or column, are right, or as many as can be."""
    rows = pair.weight.sides.rows
    low, high = [], []
    # A column is only whole in a whole matrix. Only GPT-2's small ones have their outputs there.
    for band in pair.bands() if line == "row" else (pair.band(matrix, 0, rows) for matrix in pair.matrices):
        underflow = finite(pair.source.underflow / np.abs(band.original.values))
        lows, highs = ratio_bounds(band, pair.source, pair.source.tolerance(*band.span) + underflow)
        # A column of zeros may be lost, and then says nothing of a factor.
        highs[:, ~band.stored.is_nonzero.any(axis=0)] = np.inf
        lows, highs = (lows, highs) if line == "row" else (lows.T, highs.T)
        least, most = lows.max(axis=1), highs.min(axis=1)
        if (empty := least > most).any():
            # The codes that disagree most are set aside, from both ends, until the rest agree.
            falling, rising = np.sort(lows[empty])[:, ::-1], np.sort(highs[empty])
            aside = np.minimum((falling > rising).sum(axis=1, keepdims=True), lows.shape[1] - 1)
            least[empty], most[empty] = (
                np.take_along_axis(ends, aside, 1)[:, 0] for ends in (falling, rising)
            )
        low.append(least)
        high.append(most)
    return between(*(np.concatenate(ends).reshape(len(pair.matrices), -1) for ends in (low, high)))


def least_squares(got: Array, inputs: Array, line: Line | None) -> Array:
    """The best factor for each row, for each column, or for them all. It is 1 where none is positive."""
    axis = {"row": 1, "column": 0, None: None}[line]
    products, squares = ((inputs * other).sum(axis, keepdims=True) for other in (got, inputs))
    return np.where(products > 0, products / squares, 1)


def normalized_values(bands: Iterable[Band]) -> tuple[Array, Array]:
    """The stored values and the originals of some bands, with each row scaled to the same energy."""
    got, inputs = (
        np.concatenate(rows)
        for rows in zip(*((band.stored.values, band.original.values) for band in bands), strict=True)
    )
    is_used = np.isfinite(got) & np.isfinite(inputs)
    is_used &= got.any(axis=0) & got.any(axis=1, keepdims=True)
    got, inputs = np.where(is_used, got, 0), np.where(is_used, inputs, 0)
    weights = finite(1 / np.sqrt(row_energies(inputs)))[:, None]
    return got * weights, inputs * weights


def residual(got: Array, inputs: Array, line: Line | None) -> float:
    """The energy of the error that remains under the best factors."""
    return energy(got - inputs * least_squares(got, inputs, line))


def loses_weights_to_its_factors(pair: Pair) -> bool:
    """Whether the error is over half the original's size once the factors are divided out again.

    A column that is multiplied by 100 takes its block's whole range, and the others become zero.
    """
    if not pair.source.is_rescaled:
        return False
    undone = [(band, pair.source.factors(*band.span)) for band in pair.sample]
    noise = sum(energy(finite(band.errors / factors)) for band, factors in undone)
    return bool(
        is_mostly_noise(noise, sum(energy(band.original.values / factors) for band, factors in undone))
    )


def rescaled(pair: Pair, line: Line, beyond_one_factor: bool = True) -> Outcome | None:
    """The failure of a weight in which factors on its rows, or on its columns, explain most of the error."""
    got, inputs = normalized_values(pair.sample)
    if got.shape[line == "row"] < MIN_LINE:
        return None
    before = residual(got, inputs, None) if beyond_one_factor else energy(got - inputs)
    # Factors explain a part of any error. They must also leave the weight like its original.
    after, factors = residual(got, inputs, line), least_squares(got, inputs, line)
    return _fault(pair, line, factors) if 2 * after < before and 4 * after < energy(got) else None


def slightly_rescaled(pair: Pair, line: Line, tolerance: float) -> Outcome | None:
    """The failure of a weight whose codes are all right once each row, or each column, has a factor."""
    if pair.weight.sides[2 if line == "row" else 1] < 2 * MIN_LINE:
        return None
    for bands in (pair.sample, pair.bands()):
        low, high = np.zeros(1), np.full(1, np.inf)
        for band in bands:
            lows, highs = ratio_bounds(band, pair.source, tolerance)
            if line == "row":
                low, high = lows.max(axis=1), highs.min(axis=1)
            else:
                low, high = np.maximum(low, lows.max(axis=0)), np.minimum(high, highs.min(axis=0))
            if (low > high).any():
                return None
    return _fault(pair, line, between(low, high).values)


def _fault(pair: Pair, line: Line, factors: Array) -> Outcome:
    undone = ", on top of the known rescaling" if pair.source.is_rescaled else ""
    lines = f"{line}s" if len(pair.weight.shape) > 1 else "values"
    extent = " to ".join(dict.fromkeys(f"{factor:.3g}" for factor in (factors.min(), factors.max())))
    detail = f"the {lines} are multiplied by factors of about {extent}{undone}"
    return failure(
        "rescaled",
        f"{detail}. No norm or weight before or after this tensor cancels those factors",
        pair.size,
    )
