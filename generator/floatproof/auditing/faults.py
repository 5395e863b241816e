"""The faults and warnings that need no recipe to find, in a weight with or without scales."""

from collections.abc import Iterable

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.arrays.magnitudes import values_of
from floatproof.auditing.outcome import Outcome, combined, failure
from floatproof.auditing.pair import MIN_LINE, Band, Pair, finite, is_mostly_noise, row_energies
from floatproof.auditing.tally import Tally
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.catalog.unit import element_of
from floatproof.reports.wording import counted
from floatproof.sources.checkpoints.original import SLAB, row_ranges
from floatproof.sources.checkpoints.weight import Weight

_INVALID = {
    "nan_scale": "a scale is NaN or Inf, which corrupts {}",
    "nan_codes": "the tensor has NaN or Inf in {}",
    "invalid_codes": "the code is beyond the element's range in {}",
    "negative_scale": "a negative scale flips the sign of {}",
    "zero_scale": "a scale of zero erases {} whose codes are not zero",
}
HEAVY_CLIPPING = 0.015
"""The share of clipped values that gets a warning. The MX rule clips about half that many."""


def invalid_values(tally: Tally, has_original: bool) -> Outcome | None:
    """The failure of a weight that has NaN or Inf, or a scale that is negative or wrongly zero."""
    failures = []
    for cause, words in _INVALID.items():
        # To divide by a scale of zero is what makes such NaNs, so that is one fault.
        is_part_of_another = cause == "zero_scale" and tally.invalid["nan_codes"].count
        if (mismatches := tally.invalid[cause]).count and not is_part_of_another:
            detail = words.format(counted(mismatches.count, "value"))
            if has_original and cause.startswith("nan"):
                cause, detail = "nan_from_finite", f"{detail}, where the original is finite"
            failures.append(failure(cause, detail, mismatches))
    return combined(*failures)


def all_zeros(weight: Weight, tally: Tally | None) -> Outcome | None:
    """The failure of a matrix that is all zeros. A table of token types has up to two rows, and may be so."""
    is_a_matrix = len(weight.shape) > 1 and weight.shape[0] > 2 and weight.name.endswith(".weight")
    if tally:
        is_zero = not (tally.peak.value or any(mismatches.count for mismatches in tally.invalid.values()))
    else:
        is_zero = bool(weight.codes and weight.codes.is_all_zeros())
    return (
        failure("weights_lost", "all values are zero", weight.size)
        if is_zero and (is_a_matrix or weight.scales)
        else None
    )


def invalid_other_scales(weight: Weight) -> Outcome | None:
    """The failure of a weight whose input scales, or scales of integer codes, are invalid."""
    for stored in weight.other_scales if weight.scales and weight.format else ():
        # The bytes of an MX scale are the only integers that scale a float weight's inputs.
        if not stored.count or not (stored.format or stored.dtype == "U8"):
            return failure("misshapen_scale", f"{stored.name} is {stored}, but should be floats")
    for stored in (scale for scale in weight.other_scales if scale.format and scale.format.bits >= 8):
        assert stored.format is not None
        for span in row_ranges(0, stored.count, 1, SLAB):
            scales = values_of(stored.items(*span), stored.format)
            if not np.isfinite(scales).all():
                return failure("nan_scale", f"{stored.name} holds NaN or Inf")
            # Some integer formats have signed scales.
            if weight.format and scales.min() <= 0:
                cause = "negative_scale" if scales.min() < 0 else "zero_scale"
                return failure(cause, f"{stored.name} holds {scales.min():.7g}")
    return None


def missing_scale(weight: Weight, tally: Tally) -> Outcome | None:
    """The failure of unscaled FP8 codes that fill their range, as only a quantizer's do."""
    format = weight.format
    if not (isinstance(format, Format) and format.bits == 8 and format.sign_bits and len(weight.shape) > 1):
        return None
    if tally.peak.value < max(float(format.max) / 4, 4 * tally.largest_original):
        return None
    detail = (
        f"the tensor has no scale, but its codes go up to {tally.peak.value:g}. "
        "The scale may have been lost in a copy"
    )
    return failure("missing_scale", detail)


def warnings_of(pair: Pair, tally: Tally) -> dict[str, str]:
    warnings = {"unquantized": pair.weight.warning} if pair.weight.warning else {}
    if tally.infinite_originals:
        warnings["infinite_original"] = f"the original is Inf in {counted(tally.infinite_originals, 'value')}"
    if 2 * tally.subnormal_scales > tally.scales:
        share = tally.subnormal_scales / tally.scales
        warnings["subnormal_scales"] = (
            f"{share:.0%} of the scales are subnormal, so they have little precision"
        )
    if isinstance(pair.weight.format, IntegerFormat):
        return warnings
    if pair.original and tally.clipped > HEAVY_CLIPPING * tally.size:
        warnings["clipping"] = f"{tally.clipped / tally.size:.1%} of the values are clipped"
    elif not pair.original and (share := _share_piled_at_the_top(pair.weight, tally)):
        warnings["clipping"] = (
            f"{share:.1%} of the codes have the largest magnitude, so many values were probably clipped"
        )
    return warnings


def _share_piled_at_the_top(weight: Weight, tally: Tally) -> float:
    """The share of codes that are the largest one, if it is used far more than the next one, or else 0."""
    format = weight.format
    if format is None or (element := element_of(format)).bits > 8:
        return 0
    ranks = np.arange(256) & element.rank_mask
    top, below = (int(tally.code_counts[ranks == element.max_rank - step].sum()) for step in (0, 1))
    # Unless a scale is a power of two, it puts its block's largest value at the top.
    is_fitted = isinstance(format, ScaledFormat) and not format.is_mx
    by_design = weight.sides.matrices * weight.grid[0] * weight.grid[1] if is_fitted else 0
    usual = 3.5 if element.mantissa_bits > 1 else 1.5
    is_piled = top - by_design > max(usual * below, HEAVY_CLIPPING * tally.size, 30)
    return top / tally.size if is_piled else 0


def excessive_error(tally: Tally, energies: tuple[float, float] | None = None) -> Outcome | None:
    """The failure of a weight whose error is over half as large as its values. No recipe excuses that.

    `energies` are those of the error and of the original, if only some values are to count.
    """
    if not is_mostly_noise(*(energies or (tally.noise, tally.signal))):
        return None
    if tally.noise > tally.signal:
        peak = f"the magnitude at {list(tally.peak.place)} is {tally.peak.value:.3g}"
        return failure(
            "wild_scale", f"{peak}, but the original's largest magnitude is {tally.largest_original:.3g}", 1
        )
    if tally.clipped > tally.flushed:
        return failure(
            "scale_clips", f"{tally.clipped / tally.size:.0%} of the values are clipped", tally.clipped
        )
    return failure(
        "weights_lost", f"{tally.flushed / tally.size:.0%} of the values became zero", tally.flushed
    )


def zero_columns(pair: Pair, bands: Iterable[Band]) -> Array:
    """Whether each column's codes are all zero. None counts if all do, or if the columns are short."""
    _, rows, columns = pair.weight.sides
    is_zero = np.full(columns, rows >= MIN_LINE and columns > 1)
    for band in bands:
        is_zero &= ~band.stored.is_nonzero.any(axis=0)
        if not is_zero.any():
            break
    return np.asarray(is_zero & ~is_zero.all())


class ZeroLines:
    """The rows and the columns that are all zeros in a weight, and not in its original."""

    def __init__(self, pair: Pair, bands: Iterable[Band]) -> None:
        """Find the columns of zeros. The caller then gives the same bands to `add`."""
        self._pair, self._is_zero = pair, zero_columns(pair, bands)
        self._is_lost = np.zeros_like(self._is_zero)
        self._rows: list[int] = []

    @property
    def has_columns(self) -> bool:
        return bool(self._is_zero.any())

    def mask(self, band: Band) -> Array:
        """The mask of a band's values that lie in a row or a column of zeros."""
        is_zero = ~any_in_row(band.stored.is_nonzero) & (self._pair.weight.sides.columns >= MIN_LINE)
        return np.asarray(is_zero[:, None] | self._is_zero)

    def add(self, band: Band, mask: Array, lost: Array) -> Array:
        """Record the lines with `lost` values, which rounding would not make zero, and give their mask."""
        is_a_row = mask.all(axis=1)
        self._is_lost |= self._is_zero & lost[~is_a_row].any(axis=0)
        # Calibration may round the last few values of a row that is nearly zero the other way.
        is_lost = is_a_row & (2 * lost.sum(axis=1) > lost.shape[1])
        self._rows += (band.start + np.flatnonzero(is_lost)).tolist()
        return np.asarray(is_lost[:, None] | self._is_lost)

    def rows(self) -> Outcome | None:
        return self._fault("row", self._rows, self._pair.weight.sides.columns)

    def columns(self) -> Outcome | None:
        return self._fault("column", np.flatnonzero(self._is_lost).tolist(), self._pair.weight.sides.rows)

    def _fault(self, line: str, numbers: list[int], length: int) -> Outcome | None:
        if not numbers:
            return None
        if self._pair.weight.is_transposed:
            line = "column" if line == "row" else "row"
        return lines_of_zeros(line, numbers, length)


def lines_of_zeros(line: str, numbers: list[int], length: int) -> Outcome:
    """The failure of a weight with rows or columns of zeros, each of `length` values."""
    listed = ", ".join(map(str, numbers[:5])) + (" and so on" if len(numbers) > 5 else "")
    detail = (
        f"the tensor has {counted(len(numbers), line)} of zeros where the original is not zero: {line} "
        f"{listed}"
    )
    return failure(f"zero_{line}s", detail, len(numbers) * length)


def permuted_rows(pair: Pair, tally: Tally) -> Outcome | None:
    """The failure of a weight whose worst rows are, most of them, other rows of the original."""
    if (columns := pair.weight.sides.columns) < MIN_LINE:
        return None
    bands = (pair.band(row.matrix, row.row, row.row + 1) for row in tally.lost_rows)
    lost = [band for band in bands if band.stored.values.any()]
    if len(lost) < 2:
        return None
    ours = finite(np.concatenate([band.stored.values for band in lost]))
    least, twins = np.full(len(ours), np.inf), [[0]] * len(ours)
    for band in pair.bands():
        theirs = band.original.values
        noises = row_energies(ours)[:, None] - 2 * ours @ theirs.T + row_energies(theirs)
        for index in np.flatnonzero(noises.min(axis=1) < least).tolist():
            least[index], twins[index] = (
                noises[index].min(),
                pair.place(band, int(noises[index].argmin()), 0)[:-1],
            )
    is_traced = ~is_mostly_noise(least, np.minimum(row_energies(ours), [band.noise for band in lost]))
    if 2 * is_traced.sum() <= len(lost):
        return None
    first = int(is_traced.argmax())
    example = f"row {pair.place(lost[first], 0, 0)[:-1]} holds the original's row {twins[first]}"
    detail = f"{tally.lost_row_count:,} rows are in the wrong place: {example}"
    return failure("permuted_rows", detail, tally.lost_row_count * columns)
