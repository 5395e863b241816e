"""How a weight that no recipe gives departs from the recipe that comes nearest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.tiling import Tiling
from floatproof.auditing.attempts import Attempt, decoded, factors_of, nearest, own_outputs, references_for
from floatproof.auditing.finding import Blamed, block_starts, code_text
from floatproof.auditing.pair import Band, Pair, energy, row_energies
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.operations.codes import mix
from floatproof.operations.quantize.comparison import compare
from floatproof.operations.quantize.slack import Slack
from floatproof.operations.tensors.batch import Runs

_NEGLIGIBLE = 2.0**-10
"""Of the largest magnitude of a typical run."""
_SAME_SCALE, _NEAR_SCALE = 2.0**-20, 2.0**-7.9
"""Relative: another order in float32, and a rounding to bfloat16 before it is stored."""
_LOST = 0.3
"""The share of its energy that a run or a row has as error once it is of no use."""
_DRIFT = 0.5
"""The most that calibration changes a row's length along its original."""
_FAR_PAST_SLACK = 0.15
"""Of a band's codes. Where more are off, the slack is not worked out."""
_KEPT_RATIOS = 8


class Departure:
    """Counts are of values."""

    def __init__(self, pair: Pair, attempts: Sequence[Attempt], telling: Sequence[Band] = ()) -> None:
        sample = list({band.span: band for band in (*pair.spaced_bands(3), *telling)}.values())
        self.pair, self.attempt = pair, nearest(attempts, sample)
        amax = np.concatenate([self.attempt.runs(band).amax for band in sample])
        self._negligible = _NEGLIGIBLE * float(np.median(amax[amax > 0])) if amax.any() else 0

        self.noise = self.plain_noise = 0.0
        """The energy of its error, and of the recipe's."""
        self.other_codes = self.other_scales = self.lost_rows = 0
        self._reworked_codes, self._reworked_excess = 0, 0.0
        """Of the rows that stay like their originals, although most of their codes are others."""
        self.differing = Blamed()
        """Under the recipe's own scale, with another value than the recipe's."""
        self.beyond_float32 = 0
        """Those of them that no other order of operations in float32 gives, while they are few."""
        self.wrong = Blamed()
        """Further from the original than any rounding under the stored scale, or lost."""
        self._lost = 0
        """Those of them that are the right rounding under a scale that loses them."""
        self.wrong_toward_zero = self.wrong_downward = 0
        self.wrong_beyond_neighbours = 0
        """Those that lie past the right rounding, as seen from the original."""
        self.misscaled = Blamed()
        """With the recipe's codes, under a scale that is neither the recipe's nor right for them."""
        self.wrong_and_misscaled = 0
        self.scale_ratios: set[float] = set()
        """Some of those scales, over the recipe's."""
        self._hash_of_scales = 0
        self.worst: tuple[int, int, int] = sample[0].span
        """The band whose error most exceeds the recipe's."""
        self._worst_excess = -np.inf
        for band in pair.bands():
            self._add(band, _Lanes(self.attempt, band, self._negligible))

    @property
    def ratio(self) -> float:
        """Its error over the recipe's, in energy."""
        return self.noise / self.plain_noise if self.plain_noise else np.inf if self.noise else 1.0

    @property
    def usual_ratio(self) -> float:
        """Without the few rows in which calibration makes up for the error of a huge weight, at any cost."""
        are_few = 2 * self._reworked_codes < self.other_codes
        return (
            self.ratio - self._reworked_excess / self.plain_noise
            if are_few and self.plain_noise
            else self.ratio
        )

    @property
    def blames(self) -> int:
        return self.wrong.count + self.misscaled.count - self.wrong_and_misscaled

    @property
    def is_rounded_under_its_scales(self) -> bool:
        return self.wrong.count - self._lost <= self.pair.size // 100

    @property
    def has_the_recipes_scales_in_another_order(self) -> bool:
        return self._hash_of_scales % 2**64 == 0

    def _add(self, band: Band, lanes: "_Lanes") -> None:
        runs, own, pair = lanes.runs, lanes.own, self.pair
        plain_errors = lanes.joined(lanes.due) - band.original.values
        plain_errors[~np.isfinite(plain_errors)] = 0
        plain_noise = energy(plain_errors)
        self.noise, self.plain_noise = self.noise + band.noise, self.plain_noise + plain_noise
        if band.noise - plain_noise > self._worst_excess:
            self.worst, self._worst_excess = band.span, band.noise - plain_noise
        self._add_rows(band, lanes, plain_errors)
        self.other_scales += int(runs.present[~lanes.has_same_scale & lanes.matters].sum())

        def code_texts(row: int, column: int) -> tuple[str, str]:
            run, lane = lanes.run_of(row, column)
            got, due = (
                code_text(one.codes[run, lane], bits, one.element_values[run, lane]) for one in (runs, own)
            )
            return got, due

        def scale_texts(row: int, column: int) -> tuple[str, str]:
            run, _ = lanes.run_of(row, column)
            return f"the scale {factors_of(runs)[run]:.7g}", f"{factors_of(own)[run]:.7g}"

        bits, wrong = pair.format.element.bits, lanes.wrong
        self.differing.add(pair, band, lanes.joined(lanes.differs), code_texts)
        if self.differing.count <= few(pair.size):
            self.beyond_float32 += int(lanes.beyond_slack(lanes.differs, builtin("float32")).sum())
        self.wrong.add(pair, band, lanes.joined(wrong), code_texts)
        got, inputs, rounded = lanes.got[wrong], runs.values[wrong], lanes.rounded[wrong]
        self._lost += int((got == rounded).sum())
        self.wrong_beyond_neighbours += int(((got - rounded) * (rounded - inputs) > 0).sum())
        self.wrong_toward_zero += int((np.abs(got) < np.abs(inputs)).sum())
        self.wrong_downward += int((got < inputs).sum())

        misscaled = lanes.misscaled
        whole_runs = lanes.joined(misscaled[:, None] & runs.present)
        self.misscaled.add(pair, band, whole_runs, scale_texts, block_starts(band, whole_runs))
        self.wrong_and_misscaled += int(wrong[misscaled].sum())
        if len(self.scale_ratios) < _KEPT_RATIOS:
            self.scale_ratios.update(np.unique(lanes.scale_ratio[misscaled])[:_KEPT_RATIOS].tolist())
        stored, due = (int(mix(one.scales.astype(np.uint64)).sum(dtype=np.uint64)) for one in (runs, own))
        self._hash_of_scales += stored - due

    def _add_rows(self, band: Band, lanes: "_Lanes", plain_errors: Array) -> None:
        errors, inputs = band.errors, band.original.values
        other_codes = lanes.joined(lanes.other_code).sum(axis=1)
        keeps_its_length = np.abs(np.einsum("ij,ij->i", errors, inputs)) < _DRIFT * row_energies(inputs)
        reworked = keeps_its_length & (2 * other_codes > inputs.shape[1])
        self.other_codes += int(other_codes.sum())
        self._reworked_codes += int(other_codes[reworked].sum())
        self._reworked_excess += energy(errors[reworked]) - energy(plain_errors[reworked])
        keeps_its_scales = lanes.has_same_scale.reshape(len(inputs), -1).all(axis=1)
        may_be_calibrated = reworked | (keeps_its_length & keeps_its_scales)
        is_lost = _is_lost(errors, plain_errors, inputs, self._negligible)
        self.lost_rows += int((is_lost & ~may_be_calibrated).sum())


def few(size: int) -> int:
    """Another order of operations in a 16-bit type moves more codes than this."""
    return size // 4000


def _is_lost(errors: Array, plain_errors: Array, inputs: Array, negligible: float) -> Array:
    """For each row."""
    noise = row_energies(errors)
    is_large = (noise > _LOST * row_energies(inputs)) & (noise > negligible**2 * inputs.shape[1])
    return np.asarray(is_large & (noise > 16 * row_energies(plain_errors)))


class _Lanes:
    """One band as runs, beside what the recipe makes of it."""

    def __init__(self, attempt: Attempt, band: Band, negligible: float) -> None:
        self.runs = runs = attempt.runs(band)
        self.own = own = own_outputs(attempt.reference, runs)
        self._tiling, self._negligible = Tiling(band.stored.codes.shape, attempt.task.to.extent), negligible
        self._across = len(runs) // len(band.stored.codes)
        self._plain = references_for(attempt.task, attempt.task.to.recipe())[0]
        self.got, self.due = decoded(runs), decoded(own)
        self.scale_ratio = factors_of(runs) / factors_of(own)
        self.has_same_scale = (np.abs(self.scale_ratio - 1) <= _SAME_SCALE) | (
            factors_of(runs) == factors_of(own)
        )
        self.matters = ~(np.maximum(runs.amax, np.abs(self.got).max(axis=1)) <= negligible)
        self.other_code = (runs.element_values != own.element_values) & runs.present
        # Of negligible values, only a stray code under the recipe's own scale counts.
        self._counts = self.matters[:, None] | (self.has_same_scale[:, None] & (self.got != 0))
        self.differs = self.other_code & self.has_same_scale[:, None] & self._counts & (self.got != self.due)

    def joined(self, of_runs: Array) -> Array:
        return self._tiling.joined(of_runs)

    def run_of(self, row: int, column: int) -> tuple[int, int]:
        across, lane = divmod(column, self._tiling.width)
        return row * self._across + across, lane

    @cached_property
    def rounded(self) -> Array:
        """The value nearest to each input that its stored scale allows."""
        runs, compared = self.runs, compare(self.runs, self._plain.scaling, self._plain.mode)
        values = values_of(compared.codes, runs.task.to.element) * factors_of(runs)[:, None]
        return np.where(runs.has_scale[:, None], values, self.due)

    @cached_property
    def _is_worse(self) -> Array:
        inputs = self.runs.values
        return np.asarray(~(np.abs(self.got - inputs) <= np.abs(self.rounded - inputs)) & self.runs.present)

    @cached_property
    def wrong(self) -> Array:
        runs, source = self.runs, self.runs.task.source
        is_the_recipes = (~self.other_code & self.has_same_scale[:, None]) | (self.got == self.due)
        wrong = self._is_worse & ~is_the_recipes & self._counts
        if wrong.mean() < _FAR_PAST_SLACK:
            wrong = self.beyond_slack(wrong, source if source.bits < 32 else builtin("float32"))
        lost = _is_lost(self.got - runs.values, self.due - runs.values, runs.values, self._negligible)
        return np.asarray(wrong | (lost[:, None] & ~is_the_recipes & runs.present))

    @cached_property
    def misscaled(self) -> Array:
        """For each run."""
        has_other_scale = ~(np.abs(self.scale_ratio - 1) <= _NEAR_SCALE) & ~self.has_same_scale
        suits_it_badly = any_in_row(self._is_worse) | any_in_row(self.wrong)
        return np.asarray(has_other_scale & ~any_in_row(self.other_code) & suits_it_badly & self.matters)

    def beyond_slack(self, lanes: Array, precision: Format) -> Array:
        """Those of some lanes that no order of operations at this precision gives. MX has no slack."""
        rows = any_in_row(lanes) & self.runs.has_scale
        if self.runs.task.to.is_mx or not rows.any():
            return lanes
        chosen: Runs = self.runs[rows]
        lenient = replace(self._plain, slack=Slack(self._plain.scaling, precision))
        beyond = lanes.copy()
        beyond[rows] &= lenient.compare(chosen).wrong_lanes
        return beyond
