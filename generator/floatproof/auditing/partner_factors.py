"""The factors of AWQ and SmoothQuant that a partner states, and how precisely it states them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.auditing.cells import cells
from floatproof.auditing.factors import (
    Line,
    between,
    fitted_factors,
    joined,
    least_squares,
    left_over,
    ratio_bounds,
)
from floatproof.auditing.faults import TWICE
from floatproof.auditing.pair import Pair, energy, is_useless
from floatproof.auditing.subject import Audited
from floatproof.catalog.format import Format
from floatproof.sources.checkpoints.original import Factors, Original

_QUOTIENT_ROUNDINGS = 2
"""A recipe may round the scale's reciprocal, and then its product with the weight."""
_SOME = 1 / 32
"""Of the error. Factors that explain less change no verdict on a calibrated weight."""
_LOOSE = 1 / 16
"""A factor that its own tensor leaves this uncertain is also estimated from the other side."""


class FactorFinder:
    """For one layer. The types of its unquantized tensors say how finely the writer computed."""

    def __init__(self, layer: Sequence[Audited]) -> None:
        self._dtypes = [one.weight.format for one in layer if isinstance(one.weight.format, Format)]

    def factors_of_vector(self, norm: Audited, offset: int) -> tuple[Factors, bool]:
        """For a norm or a bias: the original over the stored value, and whether each can be a factor."""
        stored = norm.weight.read(0, 0, norm.weight.size)
        before = np.ones(norm.weight.size)
        if not norm.pair or norm.pair.source.function:
            offset = 0
        if norm.pair:
            before = norm.pair.band(0, 0, norm.weight.size).original.values[:, 0]
        # A norm that is stored in float32 may have been computed in the type of the other tensors.
        unit, was_loaded = self._precision(norm)
        low, high = (ends[:, 0] for ends in cells(stored.codes, stored.element))
        sizes = np.abs(stored.values[:, 0])
        margin = unit * (sizes * (unit > float(stored.element.epsilon) / 2) + np.abs(sizes + offset) * offset)
        ends = [(end + offset) / (before + offset) for end in (low - margin, high + margin)]
        loading = unit * was_loaded * np.nan_to_num(np.abs(before / (before + offset)))
        least, most = np.minimum(*ends) * (1 - loading), np.maximum(*ends) * (1 + loading)
        # A norm may underflow to zero only where it was subnormal, or nearly.
        is_tiny = np.abs(before + offset) < float(stored.element.min_normal or 0) + unit * offset
        is_valid = ((least > 0) & np.isfinite(most)) | (
            is_tiny & np.isfinite(sizes) & (least < 0) & (most > 0)
        )
        is_valid |= (
            (offset > 0) & (stored.values[:, 0] + offset > 0) & (before + offset > 0) & np.isfinite(most)
        )
        return between(1 / most[None], 1 / least[None]), bool(is_valid.all())

    def divisors_of_rows(self, partner: Audited, bias: Audited | None) -> Factors | None:
        """What a weight's outputs were divided by. Under calibration, a bias says more than the codes."""
        (along, count), fitted = output_side(partner), None
        if _may_have_factors(partner):
            line: Line = "column" if partner.subject.inputs_are_rows else "row"
            fitted = fitted_factors(self.against(partner, **{along: unit_factors(count)}), line).inverted()
        if not (
            partner.is_scaled and bias and bias.pair and bias.finding.fails and bias.weight.shape == (count,)
        ):
            return fitted
        estimates = fitted or unit_factors(count)
        stated, is_valid = self.factors_of_vector(bias, offset=0)
        stated = Factors(*np.where(stated.errors > _LOOSE, estimates, stated))
        by_codes, by_bias = (self.against(partner, **{along: one.inverted()}) for one in (estimates, stated))
        is_as_near = by_bias.sample_noise <= TWICE * by_codes.sample_noise
        return (
            stated
            if is_valid and is_as_near and any(map(by_codes.has_a_far_code, by_codes.sample))
            else fitted
        )

    def takes(self, reader: Audited, factors: Factors) -> bool:
        """Whether these factors bring a weight nearer to its original, or it is too broken to tell."""
        if reader.finding.recipe:
            return False
        assert reader.pair
        pairs = reader.pair, self.against(reader, **{input_side(reader)[0]: factors})
        if pairs[1].sample_noise < pairs[0].sample_noise:
            return True
        # Beside a wrong tensor scale, a NaN, or factors on its rows, only their proportions can show.
        samples = (joined(pair.sample) for pair in pairs)
        before, after = (left_over(got, inputs, "row") / (energy(got) or 1) for got, inputs in samples)
        is_varied = factors.values.max() > factors.values.min() * (1 + _LOOSE)
        return bool(is_varied and (after < before or is_useless(min(before, after), 1)))

    def against(self, one: Audited, **factors: Factors) -> Pair:
        assert one.pair
        original: Original = replace(one.pair.source, **factors)  # type: ignore[arg-type]
        unit, was_loaded = self._precision(one)
        sides = (original.row_factors is not None) + (original.column_factors is not None)
        # The last rounding of an unquantized tensor is the one to its own cell.
        roundings = was_loaded + sides + (_QUOTIENT_ROUNDINGS if one.is_scaled else 0)
        # A value that one step leaves subnormal keeps its error through the next step's factor.
        largest = max(
            1, *(float(one.values.max()) for one in (original.row_factors, original.column_factors) if one)
        )
        coarsest = max((float(format.min_positive) for format in self._dtypes if format.bits > 8), default=0)
        underflow = coarsest / 2 * (sides + was_loaded) * largest ** (sides + was_loaded - 1)
        return one.pair.against(replace(original, rounding=(1 + unit) ** roundings - 1, underflow=underflow))

    def _precision(self, one: Audited) -> tuple[float, bool]:
        """The relative error of one rounding by the writer, and whether loading a tensor took one."""
        formats = [format for format in self._dtypes if format.bits > 8]
        source = one.pair.source.first.format if one.pair else formats[0]
        narrowest = max((*formats, source), key=lambda format: format.epsilon)
        return float(narrowest.epsilon) / 2, not narrowest.holds(source)


def rows_read(partner: Audited, reader: Audited, kv_heads: int) -> Array | None:
    """The partner's output for each input of the reader. In a joined weight, v and up come last."""
    count, inputs = output_side(partner)[1], input_side(reader)[1]
    if partner.weight.sides.matrices != reader.weight.sides.matrices:
        return None
    if count >= inputs:
        return np.arange(count - inputs, count)
    if count % kv_heads or inputs % count:
        return None
    # Several heads of o read one head of v.
    return np.arange(count).reshape(kv_heads, 1, -1).repeat(inputs // count, axis=1).ravel()


def input_side(one: Audited) -> tuple[str, int]:
    """The field of an original for the factors of a weight's inputs, and their number."""
    _, rows, columns = one.weight.sides
    return ("row_factors", rows) if one.subject.inputs_are_rows else ("column_factors", columns)


def output_side(one: Audited) -> tuple[str, int]:
    _, rows, columns = one.weight.sides
    return ("column_factors", columns) if one.subject.inputs_are_rows else ("row_factors", rows)


def _may_have_factors(partner: Audited) -> bool:
    """False where a sample is unlike its original, or shows calibration and no factors on its rows."""
    pair = partner.pair
    assert pair
    if partner.subject.inputs_are_rows or not partner.is_scaled or not pair.is_far_from_nearest:
        return True
    got, inputs = joined(pair.sample)
    left = left_over(got, inputs, "row")
    if is_useless(left, energy(got)):
        return False
    if left < (1 - _SOME) * left_over(got, inputs, None) or 2 * left < energy(got - inputs):
        return True
    lows, highs = ratio_bounds(pair.sample[0], _LOOSE / 2)
    return bool((lows.max(axis=1) <= highs.min(axis=1)).any())


def unit_factors(count: int, matrices: int = 1) -> Factors:
    return Factors(np.ones((matrices, count)), np.zeros((matrices, count)))


def refined(factors: Factors, reader: Audited, is_clipped: bool) -> Factors:
    """Where a partner says little of a factor, as a row of zeros does, the reader's own values say more."""
    is_loose = factors.errors > _LOOSE
    if not is_loose.any() or reader.subject.inputs_are_rows:
        return factors
    assert reader.pair
    pairs = (replace(reader.pair, only=matrix) for matrix in range(len(factors.values)))
    estimates = np.concatenate([least_squares(*joined(pair.sample), "column") for pair in pairs])
    if is_clipped:
        reach = factors.values * factors.errors
        estimates = np.clip(estimates, factors.values - reach, factors.values + reach)
    errors = np.minimum(2 * factors.errors, 4 * _LOOSE)
    return Factors(np.where(is_loose, estimates, factors.values), np.where(is_loose, errors, factors.errors))
