"""AWQ and SmoothQuant multiply a weight's columns by factors, and divide the layer before it by the same."""

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.blocks import quantize
from floatproof.arrays.magnitudes import rounded
from floatproof.auditing.finding import Finding, Rescaling
from floatproof.auditing.pair import Band, Pair, energy, row_energies
from floatproof.auditing.tally import decibels
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.format import Format

CALIBRATED = 8.0
"""The most error that calibration leaves, over the plain recipe's, in energy."""
SHORTEST = 16
"""A side with fewer values than this fits by chance."""
_ROUNDS = 3
_USUAL_FACTOR, _ANY_FACTOR = 32, 1024
"""The most that the median factor, and that any, multiplies or divides by."""


def rescaling_of(pair: Pair, noise: float, also_rows: bool = True) -> Rescaling | None:
    """The fewest factors that leave about the least error, if they explain this much of it."""
    if min(pair.weight.sides[1:]) < SHORTEST or len(pair.matrices) > 1:
        return None
    by_columns = _fit(pair, _column_factors(pair, False), False, noise)
    if not also_rows:
        return by_columns
    if by_columns is None:
        by_rows = _fit(pair, None, True, noise)
        return _fit(pair, _column_factors(pair, True), True, by_rows.noise if by_rows else noise) or by_rows
    by_both = _fit(pair, _column_factors(pair, True), True, by_columns.noise)
    # Rows whose factors matter so little need no partner.
    return by_both._replace(rows=None) if by_both else by_columns


def rescaled(pair: Pair, found: Rescaling) -> Finding:
    """Only a quantized weight's columns are rescaled for their own sake. Other factors need a partner."""
    if isinstance(pair.weight.format, ScaledFormat) and found.rows is None:
        return excused(found)
    return Finding(
        "fail", "rescaled", f"{found.words}, and no tensor of its layer has such factors", rescaling=found
    )


def excused(found: Rescaling) -> Finding:
    detail = f"{found.words}, as by AWQ or SmoothQuant. With those factors, its error is normal."
    return Finding("pass", detail=detail, warnings={"rescaled": detail}, rescaling=found)


def has_a_partner(found: Rescaling, others: Array) -> bool:
    """`others` are the columns of the layer's rescaled weights. Rows undo one, and columns equal one."""
    own = found.columns if found.rows is None else -found.rows
    assert own is not None
    return bool((_spread(others - own) <= 0.03 + 0.3 * _spread(own)).any())


def may_hold_factors(pair: Pair) -> bool:
    """Whether a vector is its original under factors. Some norms multiply by one more than they store."""

    def fits(offset: int) -> bool:
        for band in pair.bands():
            got, before = band.stored.values + offset, band.original.values + offset
            ratios = got[got != before] / before[got != before]
            if not ((ratios > 1 / _ANY_FACTOR) & (ratios < _ANY_FACTOR)).all():
                return False
        return True

    return fits(0) or (fits(1) and any(band.stored.values.any() for band in pair.bands()))


def _spread(logarithms: Array) -> Array:
    """About their median, as a fit of both rows and columns leaves a constant open."""
    return np.asarray(np.median(np.abs(logarithms - np.median(logarithms, -1, keepdims=True)), -1))


def _column_factors(pair: Pair, also_rows: bool) -> Array:
    """By least squares, in turn with those of the rows."""
    factors = np.ones(pair.weight.sides.columns)
    for _ in range(_ROUNDS if also_rows else 1):
        products, squares = np.zeros_like(factors), np.zeros_like(factors)
        for band in pair.bands():
            inputs = band.original.values * (_row_factors(band, factors)[:, None] if also_rows else 1)
            products += np.einsum("ij,ij->j", inputs, band.stored.values)
            squares += np.einsum("ij,ij->j", inputs, inputs)
        factors = _quotients(products, squares)
    return factors


def _row_factors(band: Band, of_columns: Array | float) -> Array:
    inputs = band.original.values * of_columns
    return _quotients(np.einsum("ij,ij->i", inputs, band.stored.values), row_energies(inputs))


def _quotients(products: Array, squares: Array) -> Array:
    """What is all zeros in either, or has the other sign, keeps the factor 1 and so its error."""
    return np.where(products > 0, products / squares, 1)


def _fit(pair: Pair, columns: Array | None, also_rows: bool, noise_before: float) -> Rescaling | None:
    signal = noise = plain_noise = 0.0
    of_columns, of_bands = 1.0 if columns is None else columns, []
    for band in pair.bands():
        of_bands.append(_row_factors(band, of_columns) if also_rows else np.ones(1))
        fitted = (band.original.values * of_bands[-1][:, None] * of_columns).astype(np.float32)
        signal += energy(fitted.astype(float))
        noise += energy(band.stored.values - fitted)
        plain_noise += energy(_plainly_quantized(fitted, pair) - fitted.astype(float))
    rows = np.concatenate(of_bands)
    low, usual, high = (float(one(rows) * one(of_columns)) for one in (np.min, np.median, np.max))
    is_plausible = 1 / _USUAL_FACTOR < usual < _USUAL_FACTOR and high < _ANY_FACTOR * usual
    if not (is_plausible and _explains(noise_before, noise, plain_noise)):
        return None
    what = "rows" if columns is None else "columns and rows" if also_rows else "columns"
    return Rescaling(
        f"its {what} are rescaled, by {low:.3g} to {high:.3g}",
        noise,
        decibels(signal, noise),
        None if columns is None else _last(columns),
        _last(rows) if also_rows else None,
    )


def _explains(noise_before: float, noise: float, plain_noise: float) -> bool:
    """So many factors take up a part of any fault. More is asked where they leave more than is normal."""
    if noise <= 1.5 * plain_noise:
        return noise < 0.7 * noise_before
    return noise <= CALIBRATED * plain_noise and noise < 0.1 * noise_before


def _last(factors: Array) -> Array:
    """In a weight that joins gate and up, or q, k and v, those that have a partner come last."""
    return np.log(factors[-SHORTEST:])


def _plainly_quantized(values: Array, pair: Pair) -> Array:
    format = pair.weight.format
    if isinstance(format, Format):
        return rounded(values, format)
    return quantize(values, pair.format, tensor_scale=pair.weight.tensor_scale is not None).dequantize()
