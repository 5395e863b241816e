"""A weight that no recipe gives, compared with its original and with the recipe that comes nearest."""

import math
from collections.abc import Callable, Iterable
from functools import cache, cached_property

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.arrays.tiling import Tiling
from floatproof.auditing.attempts import Attempt, decoded, factors_of, own_outputs, references_for
from floatproof.auditing.cells import are_outside, cells
from floatproof.auditing.finding import Blamed, block_starts, code_text
from floatproof.auditing.pair import Band, Pair, energy
from floatproof.auditing.zeros import ZeroLines
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.format import Format
from floatproof.operations.codes import mix
from floatproof.operations.quantize.recipes import at_fault
from floatproof.operations.quantize.tolerance import Tolerance
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.reports.audit_wording import beside_plain_rounding

_SAME_SCALE, _NEAR_SCALE = 2.0**-20, 2.0**-7.9
"""Relative: another order in float32, and a rounding to bfloat16 before it is stored."""
_KEPT_RATIOS = 8
LOWEST_CLIP = 0.5
"""Times a block's largest value. AWQ searches for a clipping limit down to this."""


class Comparison:
    """Counts over some bands of one matrix. They leave out NaNs, and rows and columns of zeros.

    A run is up to 32 values that lie side by side under one scale.
    """

    def __init__(
        self, pair: Pair, attempt: Attempt, bands: Callable[[], Iterable[Band]], lists_examples: bool = True
    ) -> None:
        self.pair, self.attempt = pair, attempt
        self.zeros = ZeroLines(pair, bands())
        self.rows = self.runs = self.size = 0
        self.signal = self.noise = self.plain_noise = self.overlap = 0.0
        """Energies: of the original, of the error, of the recipe's error, and of stored times original."""
        self.slack = 0.0
        """The largest relative distance from its cell that any value was allowed."""
        self._last_slacks = np.zeros(1)

        self.wrong = Blamed()
        """The codes that are not the nearest under the stored scale, even with the slack."""
        self.wrong_rows = self.wrong_runs = self.other_codes = 0
        self.clipped_codes = 0
        """The wrong codes that a search for a clipping limit could give."""
        self.differing = Blamed()
        """The codes that are not the recipe's, under the recipe's own scale."""
        self.beyond_float32 = 0
        """The differing codes that no other order of operations in float32 gives."""
        self.quotients = np.tile([[np.inf], [-np.inf]], 256)
        """For each code, the least and the greatest quotient that was rounded to it."""

        self.other_scales = self.suspect_runs = self.unsuited_runs = self.unsuited_and_wrong = 0
        self.unsuited = Blamed()
        """The values whose codes were made for the recipe's scale, and are stored under another."""
        self.out_of_range = Blamed()
        """The values whose scale clips more, or wastes more, than any standard rule's."""
        self.small_scales = self.searched_scales = self.runs_out_of_range = 0
        """Of the runs out of range: those with too small a scale, and those that a search could give."""
        self.scale_ratios: set[float] = set()
        """Some of the unsuited scales, over the recipe's."""
        self.usual_ratio = 1.0
        """The median of the last band's scales over the recipe's."""
        self._hash_of_scales = 0
        self._lists_examples = lists_examples
        for band in bands():
            lanes = _Lanes(self, band)
            self._add_codes(band, lanes)
            self._add_scales(band, lanes)

    @property
    def gain(self) -> float:
        """The factor by which the stored values are larger than the original's, by least squares."""
        return self.overlap / self.signal if self.signal else 1.0

    @property
    def usual_slack(self) -> float:
        return float(np.median(self._last_slacks))

    @property
    def is_widespread(self) -> bool:
        return 2 * self.wrong_runs > self.runs

    @property
    def has_the_recipes_scales_in_another_order(self) -> bool:
        return self._hash_of_scales % 2**64 == 0

    @property
    def error_words(self) -> str:
        ratio = self.noise / self.plain_noise if self.plain_noise else math.inf
        return (
            f"its error is {beside_plain_rounding(ratio if self.noise else 1)} ({self.attempt.recipe.name})"
        )

    def _add_codes(self, band: Band, lanes: "_Lanes") -> None:
        runs, counted, wrong, pair = lanes.runs, lanes.counted, lanes.wrong, self.pair
        inputs = np.where(counted, runs.values, 0)
        got, due = (
            np.where(counted, lanes.got, 0),
            np.where(counted & np.isfinite(lanes.due), lanes.due, inputs),
        )
        self.signal, self.overlap = self.signal + energy(inputs), self.overlap + float(np.vdot(got, inputs))
        self.noise, self.plain_noise = (
            self.noise + energy(got - inputs),
            self.plain_noise + energy(due - inputs),
        )
        self.rows, self.runs = (
            self.rows + len(band.stored.codes),
            self.runs + int(any_in_row(inputs != 0).sum()),
        )
        self.size += int(np.count_nonzero(counted))
        self.slack = max(self.slack, float(np.max(lanes.slack)))
        self._last_slacks = lanes.slack

        def texts(row: int, column: int) -> tuple[str, str]:
            run, lane = lanes.run_of(row, column)
            bits = pair.format.element.bits
            stored, due = (
                code_text(one.codes[run, lane], bits, one.element_values[run, lane])
                for one in (runs, lanes.own)
            )
            return stored, due

        self.wrong.add(pair, band, lanes.joined(wrong), texts if self._lists_examples else None)
        self.clipped_codes += lanes.count_clipped()
        self.wrong_runs += int(any_in_row(wrong).sum())
        self.wrong_rows += int(lanes.joined(wrong).any(axis=1).sum())
        self.other_codes += int(np.count_nonzero(lanes.has_other_code))
        if self.is_widespread:
            used = counted & np.isfinite(lanes.quotients)
            np.minimum.at(self.quotients[0], runs.codes[used], lanes.quotients[used])
            np.maximum.at(self.quotients[1], runs.codes[used], lanes.quotients[used])
        if pair.source.is_rescaled or not self._lists_examples:
            return
        differs = lanes.has_other_code & lanes.has_same_scale[:, None] & (lanes.got != lanes.due)
        self.differing.add(pair, band, lanes.joined(differs), texts)
        if not self.wrong.count:
            self.beyond_float32 += int(
                np.count_nonzero(differs & lanes.are_outside(_slack(runs.task, FLOAT32)[0]))
            )

    def _add_scales(self, band: Band, lanes: "_Lanes") -> None:
        runs, own, unsuited = lanes.runs, lanes.own, lanes.unsuited

        def texts(row: int, column: int) -> tuple[str, str]:
            run, _ = lanes.run_of(row, column)
            return f"the scale {factors_of(runs)[run]:.7g}", f"{factors_of(own)[run]:.7g}"

        for blamed, chosen in ((self.unsuited, unsuited), (self.out_of_range, lanes.out_of_range)):
            if chosen.any():
                whole_runs = lanes.joined(chosen[:, None] & lanes.counted)
                blamed.add(
                    self.pair,
                    band,
                    whole_runs,
                    texts if self._lists_examples else None,
                    block_starts(band, whole_runs),
                )
        self.other_scales += int(lanes.has_other_scale.sum())
        # The standard rules end at 1.
        beyond = (runs.amax / factors_of(runs))[lanes.out_of_range] / 2.0 ** (
            runs.task.to.element.max_exponent + 1
        )
        self.runs_out_of_range += len(beyond)
        self.small_scales += int(((beyond > 1) & (beyond < np.inf)).sum())
        self.searched_scales += int(((beyond > 1) & (beyond * LOWEST_CLIP <= 1)).sum())
        self.suspect_runs += int(lanes.is_suspect.sum())
        self.unsuited_runs += int(unsuited.sum())
        self.unsuited_and_wrong += int(lanes.wrong[unsuited].sum())
        if len(self.scale_ratios) < _KEPT_RATIOS:
            self.scale_ratios.update(np.unique(lanes.scale_ratio[unsuited])[:_KEPT_RATIOS].tolist())
        if len(ratios := lanes.scale_ratio[any_in_row(lanes.counted & (lanes.got != 0))]):
            self.usual_ratio = float(np.median(ratios))
        stored, due = (int(mix(one.scales.astype(np.uint64)).sum(dtype=np.uint64)) for one in (runs, own))
        self._hash_of_scales += stored - due


@cache
def _slack(task: QuantizeTensor, precision: Format) -> tuple[float, float, float]:
    """What a check allows: a quotient's relative error, its absolute error, and a floor under the scale."""
    block = task.to
    slack = Tolerance(references_for(task, block.recipe())[0].scaling, precision)
    if block.is_mx:
        return 0, 0, float(block.scale.min_positive)
    # The codes may come from the scale as it was before it was stored.
    stored = (
        float(block.scale.epsilon) / 2 if block.has_wide_scale and not block.scale.holds(precision) else 0
    )
    return slack.error + stored, slack.least * slack.largest, slack.largest_floor("scale")


class _Lanes:
    """One band as runs, beside what the recipe makes of it."""

    def __init__(self, comparison: Comparison, band: Band) -> None:
        attempt, original = comparison.attempt, comparison.pair.source
        self._attempt, self._tiling = attempt, Tiling(band.stored.codes.shape, attempt.task.to.extent)
        self.runs = runs = attempt.runs(band)
        self.own = own = own_outputs(attempt.reference, runs)
        self._across, self._element = len(runs) // len(band.stored.codes), runs.task.to.element
        self.got, self.due, factors = decoded(runs), decoded(own), factors_of(runs)
        self.scale_ratio = factors / factors_of(own)
        self.has_same_scale = (np.abs(self.scale_ratio - 1) <= _SAME_SCALE) | (factors == factors_of(own))
        self.quotients = runs.values / factors[:, None]
        self._cells = cells(runs.codes, self._element)

        source = attempt.task.source
        relative, least, self._floor = _slack(attempt.task, source if source.bits < 32 else FLOAT32)
        self._least = least + original.underflow / factors[:, None]
        tolerance = original.tolerance(*band.span)
        if tolerance.size > 1:
            tolerance = self._tiling.runs(np.broadcast_to(tolerance, band.stored.codes.shape))
        self.slack = (1 + relative) * (1 + tolerance) - 1

        is_valid = np.isfinite(self.got) & (
            (factors > 0)[:, None] | ((factors == 0)[:, None] & (runs.element_values == 0))
        )
        is_the_recipes = (runs.element_values == own.element_values) & self.has_same_scale[:, None]
        # Where the scale underflows float32, the values may be lost. Lost is not the same as blown up.
        is_harmless = (runs.amax / float(self._element.max) < float(FLOAT32.min_normal or 0))[:, None]
        is_harmless = is_harmless & (np.abs(self.got) <= 4 * runs.amax[:, None])
        is_wrong = self.are_outside(self.slack) & ~is_the_recipes & (self.got != self.due) & ~is_harmless
        zeros = comparison.zeros.lanes(band)
        self.counted = runs.present & is_valid & ~self._tiling.runs(zeros)
        self.wrong = is_wrong & self.counted
        self.has_other_code = (runs.element_values != own.element_values) & self.counted
        self._matters = any_in_row(self.counted & ~is_harmless)
        self.has_other_scale = (
            ~(np.abs(self.scale_ratio - 1) <= _NEAR_SCALE) & ~self.has_same_scale & self._matters
        )
        # The rounding of a factor moves some scales, and leaves their codes right.
        self.is_suspect = self.has_other_scale & (any_in_row(self.wrong) | (not original.is_rescaled))
        if zeros.any():
            is_lost = (self.due != 0) & ~is_harmless & (is_wrong | ~self._is_in_range(runs.present)[:, None])
            comparison.zeros.add(band, zeros, self.joined(is_lost & np.isfinite(self.due)))

    def joined(self, of_runs: Array) -> Array:
        return self._tiling.joined(of_runs)

    def run_of(self, row: int, column: int) -> tuple[int, int]:
        across, lane = divmod(column, self._tiling.width)
        return row * self._across + across, lane

    def are_outside(self, slack: Array | float) -> Array:
        return are_outside(self.quotients, np.abs(self.quotients) * slack + self._least, self._cells)

    def count_clipped(self) -> int:
        """The wrong codes that are the largest of their run, and the nearest to a clipped weight."""
        rows = any_in_row(self.wrong)
        sizes, quotients = np.abs(self.got[rows]), self.quotients[rows]
        middle, reach = quotients * (1 + LOWEST_CLIP) / 2, np.abs(quotients) * (1 - LOWEST_CLIP) / 2
        fits = ~are_outside(middle, reach, (self._cells[0][rows], self._cells[1][rows]))
        return int(np.count_nonzero(self.wrong[rows] & fits & (sizes == sizes.max(axis=1, keepdims=True))))

    @cached_property
    def unsuited(self) -> Array:
        """The runs with another scale whose codes are the recipe's, or that are off by just that scale."""
        if not (rows := self.is_suspect).any():
            return np.asarray(rows)
        counted, ratio = self.counted[rows], self.scale_ratio[rows]
        got, inputs = (np.where(counted, values[rows], 0) for values in (self.got, self.runs.values))
        gain = np.einsum("ij,ij->i", got, inputs) / np.einsum("ij,ij->i", inputs, inputs)
        is_off = (2 * np.abs(gain - ratio) < np.abs(gain - 1)) & any_in_row(self.wrong[rows])
        has_its_codes = ~any_in_row(self.has_other_code[rows]) & any_in_row(got != 0)
        found = rows.copy()
        found[rows] = is_off | has_its_codes
        return np.asarray(found)

    @cached_property
    def out_of_range(self) -> Array:
        return np.asarray(self._matters & ~self._is_in_range(self.counted))

    def _is_in_range(self, lanes: Array) -> Array:
        """For each run, whether its scale is one that a right quantizer may choose.

        Standard rules put a block's largest value between P / 2 and 2 P, where P is the largest power of
        two of the element: for E2M1, between 2 and 8. Outside that, no error may be larger than plain
        rounding can make it, unless the scale is a floor.
        """
        runs, element = self.runs, self._element
        largest, power = float(element.max), 2.0**element.max_exponent
        quotient = runs.amax / factors_of(runs)
        is_standard = (quotient >= power / 2 * (1 - _NEAR_SCALE)) & (
            quotient <= 2 * power * (1 + _NEAR_SCALE)
        )
        if runs.task.to.tensor_scale:
            # A subnormal scale is coarse, and one that may round to zero may be replaced by any other.
            ideal, step = runs.amax / (largest * runs.multiplier), float(runs.task.to.scale.min_positive)
            is_standard |= (np.abs(ideal - runs.scale_values) <= step) | (ideal <= step)
        is_the_recipes = self.has_same_scale & ~at_fault(self._attempt.reference, runs)
        is_a_floor = (runs.scale_values <= self._floor) & (quotient < power)
        found = np.asarray(is_standard | is_the_recipes | is_a_floor)
        half_step = power * float(element.epsilon) / 2 / largest * runs.amax[~found, None]
        errors = np.abs(self.got[~found] - runs.values[~found])
        found[~found] = ~any_in_row((errors > half_step) & lanes[~found])
        return found
