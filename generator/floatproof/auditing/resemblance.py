"""Whether a weight is its original after all, with other factors on its columns or in another order."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.blocks import quantize
from floatproof.arrays.magnitudes import rounded
from floatproof.auditing.finding import Finding, fault
from floatproof.auditing.pair import Band, Pair, energy, row_energies
from floatproof.auditing.tally import decibels
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.format import Format

CALIBRATED = 8.0
"""The most error that calibration leaves, over the plain recipe's, in energy."""
_ROWS_TRIED = 32
_ALIKE, _UNLIKE = 0.8, 0.6
"""Cosines between rows."""
_SHORTEST = 16
"""A side with fewer values than this fits by chance."""


class Rescaling(NamedTuple):
    signal: float
    noise: float
    """What is left once the original has the same factors."""
    plain_noise: float
    """That of a plain quantization of that."""
    low: float
    high: float

    def explains(self, noise_before: float) -> bool:
        """So many factors take up a part of any fault. More is asked where they leave more than is normal."""
        if self.noise <= 1.5 * self.plain_noise:
            return self.noise < 0.7 * noise_before
        return self.noise <= CALIBRATED * self.plain_noise and self.noise < 0.1 * noise_before


def rescaled(pair: Pair, noise: float, also_rows: bool) -> Finding | None:
    """By the fewest factors that leave about the least error.

    Only a quantized weight's columns are rescaled for their own sake. Other factors need that excuse.
    """
    kinds = {"columns": (True, False), "rows": (False, True), "columns and rows": (True, True)}
    found = None
    for what, (columns, rows) in list(kinds.items())[: 3 if also_rows else 1]:
        fit = _rescaling(pair, columns, rows)
        if not (fit and fit.explains(noise)):
            continue
        detail, noise = f"its {what} are rescaled, by {fit.low:.3g} to {fit.high:.3g}", fit.noise
        found = Finding("fail", "rescaled", detail, rescaled_sqnr_db=decibels(fit.signal, fit.noise))
        found = as_by_awq(found) if columns and isinstance(pair.weight.format, ScaledFormat) else found
    return found


def as_by_awq(finding: Finding) -> Finding:
    detail = f"{finding.detail}, as by AWQ or SmoothQuant. Its error is normal once the original is too."
    return replace(finding, verdict="pass", detail=detail, warnings={"rescaled": detail})


def _rescaling(pair: Pair, columns: bool, rows: bool) -> Rescaling | None:
    """By least squares, with a positive factor for each column, or each row, or both."""
    if min(pair.weight.sides[1:]) < _SHORTEST or len(pair.matrices) > 1:
        return None
    factors = np.ones(pair.weight.sides.columns)
    for _ in range(columns * (3 if rows else 1)):
        products, squares = np.zeros_like(factors), np.zeros_like(factors)
        for band in pair.bands():
            inputs = band.original.values * (_row_factors(band, factors) if rows else 1)
            products += np.einsum("ij,ij->j", inputs, band.stored.values)
            squares += np.einsum("ij,ij->j", inputs, inputs)
        factors = _fitted(products, squares)
    signal = noise = plain_noise = 0.0
    low, high = factors.min(), factors.max()
    for band in pair.bands():
        of_rows = _row_factors(band, factors) if rows else np.ones((1, 1))
        low, high = min(low, of_rows.min()), max(high, of_rows.max())
        fitted = (band.original.values * of_rows * factors).astype(np.float32)
        signal += energy(fitted.astype(float))
        noise += energy(band.stored.values - fitted)
        plain_noise += energy(_plainly_quantized(fitted, pair) - fitted.astype(float))
    return Rescaling(signal, noise, plain_noise, float(low), float(high))


def _row_factors(band: Band, of_columns: Array) -> Array:
    inputs = band.original.values * of_columns
    return _fitted(np.einsum("ij,ij->i", inputs, band.stored.values), row_energies(inputs))[:, None]


def _fitted(products: Array, squares: Array) -> Array:
    """What is all zeros in either, or has the other sign, keeps the factor 1 and so its error."""
    return np.where(products > 0, products / squares, 1)


def _plainly_quantized(values: Array, pair: Pair) -> Array:
    format = pair.weight.format
    if isinstance(format, Format):
        return rounded(values, format)
    return quantize(values, pair.format, tensor_scale=pair.weight.tensor_scale is not None).dequantize()


def permuted_rows(pair: Pair) -> Finding | None:
    """Whether the rows that are unlike their originals are like other rows of the original."""
    if pair.weight.sides.columns < _SHORTEST:
        return None
    tried: list[Array] = []
    places: list[list[int]] = []
    unlike = 0
    for band in pair.bands():
        got, inputs = _directions(band.stored.values), _directions(band.original.values)
        rows = np.flatnonzero((np.einsum("ij,ij->i", got, inputs) < _UNLIKE) & got.any(axis=1))
        unlike += len(rows)
        chosen = rows[:: len(rows) // _ROWS_TRIED + 1][: _ROWS_TRIED - len(tried)]
        tried += list(got[chosen])
        places += [pair.place(band, row, 0)[:-1] for row in chosen.tolist()]
    if not tried:
        return None
    best, twin = np.zeros(len(tried)), []
    for band in pair.bands():
        cosines = np.array(tried) @ _directions(band.original.values).T
        if cosines[0].max() > best[0]:
            twin = pair.place(band, int(cosines[0].argmax()), 0)[:-1]
        best = np.maximum(best, cosines.max(axis=1))
    if (best > _ALIKE).mean() < 0.9:
        return None
    detail = f"{unlike:,} rows are other rows of the original: row {places[0]} is its row {twin}"
    return fault("permuted_rows", detail, unlike * pair.weight.sides.columns)


def _directions(rows: Array) -> Array:
    return np.nan_to_num(rows / np.sqrt(row_energies(rows))[:, None], posinf=0, neginf=0)
