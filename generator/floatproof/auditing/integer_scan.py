"""One pass over a weight in an integer format: its error, and the codes and scales that are wrong."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integer_recipes import Extremes
from floatproof.arrays.integers import IntegerRows, decoded, encoded
from floatproof.arrays.nearest import (
    BlockErrors,
    Slack,
    block_errors,
    by_kernel,
    coarse_blocks,
    dropped_groups,
    fits_kernel,
    not_nearest,
    of_blocks,
)
from floatproof.auditing.integer_recipes import Inputs
from floatproof.auditing.outcome import MAX_LISTED, Mismatches
from floatproof.auditing.pair import BAND, MIN_LINE, Band, Pair, finite, integer_slack
from floatproof.auditing.tally import Errors, Measures, Tally
from floatproof.operations.integers.faults import Suspect

_SUSPECT_ROWS = 8
_IN_A_WORD = 8
"""The rows that are examined together, since a packed word may hold a code of each."""
_NO_CODES = np.zeros(256, np.int64)


class Scan:
    """The measures of a weight beside its original. Without `inputs`, it counts only invalid values."""

    def __init__(self, pair: Pair, inputs: Inputs | None) -> None:
        self.pair, self.inputs, self.tally = pair, inputs, Tally(pair)
        self.wrong = Mismatches()
        """The codes that are not the nearest under the stored fields, even within the tolerance."""
        self.coarse = Mismatches()
        """The values of the blocks whose error is more than any plain rule's can be."""
        self.blocks = self.wrong_blocks = self.wrong_rows = self.coarse_blocks = self.clipping_blocks = 0
        self.noise = self.plain_noise = self.tolerance = 0.0
        self._worst_rows: list[tuple[float, int]] = []

    @classmethod
    def of(cls, pair: Pair, inputs: Inputs | None) -> "Scan":
        scan = cls(pair, inputs)
        for _ in scan.counting(pair.slabs()):
            pass
        return scan

    def counting(self, slabs: Iterable[Band]) -> Iterator[Band]:
        """Yield the slabs, and measure each on the way, so that the recipe search shares the pass."""
        for slab in slabs:
            measured = None
            if self._is_exact and fits_kernel(slab.integers):
                measured = by_kernel(slab.integers, self._values(slab), slack := self._slack(slab))
            if measured:
                self._add(slab, slack, measured)
            else:
                for band in slab.parts():
                    self._add_by_numpy(band)
            yield slab

    @property
    def error_ratio(self) -> float:
        return self.noise / self.plain_noise if self.plain_noise else np.inf if self.noise else 1.0

    @property
    def is_widespread(self) -> bool:
        """Whether most blocks have a code that is not the nearest."""
        return 2 * self.wrong_blocks > self.blocks

    @cached_property
    def examined(self) -> list[Band]:
        """The rows where a fault would show: the worst ones, and a sample. Each band starts a packed word."""
        (matrix,), (_, rows, columns) = self.pair.matrices, self.pair.weight.sides
        count = -(-max(2 * MIN_LINE, BAND // 8 // columns) // _IN_A_WORD)
        sample = range(max(rows // _IN_A_WORD - count, 0) // 2, -(-rows // _IN_A_WORD))[:count]
        words = {*sample, *(row // _IN_A_WORD for _, row in self._worst_rows)}
        spans = ((word * _IN_A_WORD, min((word + 1) * _IN_A_WORD, rows)) for word in sorted(words))
        return [self.pair.band(matrix, *span) for span in spans]

    @cached_property
    def suspect(self) -> Suspect:
        bands = self.examined
        slack = Slack(*map(np.concatenate, zip(*map(self._slack, bands), strict=True)))
        inputs, wrong = (
            np.concatenate(list(map(of_band, bands))) for of_band in (self._values, self.wrong_in)
        )
        return Suspect(
            IntegerRows.joined([band.integers for band in bands]), inputs.astype(float), slack, wrong
        )

    def wrong_in(self, band: Band) -> Array:
        return not_nearest(band.integers, self._values(band), self._slack(band), self._uncertainty(band))

    def dropped_in(self, band: Band) -> Array:
        return dropped_groups(band.integers, self._values(band))

    @property
    def _is_exact(self) -> bool:
        """Whether the writer's inputs are known exactly, which they are not under estimated factors."""
        return not (self.inputs and self.inputs.original.rounding)

    def _values(self, band: Band) -> Array:
        return self.inputs.of(band) if self.inputs else np.zeros(band.stored.codes.shape, np.float32)

    def _slack(self, band: Band) -> Slack:
        if not self.inputs:
            return Slack(*np.ones((2, *band.integers.scale.shape)))
        return integer_slack(band, self.inputs.original, self.inputs.source)

    def _uncertainty(self, band: Band) -> Array | float:
        if self._is_exact:
            return 0
        return np.asarray(np.abs(self._values(band)) * self.pair.source.tolerance(*band.span))

    def _add_by_numpy(self, band: Band) -> None:
        rows, values, slack = band.integers, self._values(band), self._slack(band)
        extremes = self.inputs.extremes(band) if self.inputs else Extremes(*np.zeros((3, *rows.scale.shape)))
        measured = block_errors(rows, values, slack, extremes, self._uncertainty(band))
        if not np.isfinite(measured.noise.sum()):
            self._add_specials(band)
        self._add(band, slack, BlockErrors(*map(finite, measured)))

    def _add_specials(self, band: Band) -> None:
        rows, tally = band.integers, self.tally
        if band.inputs:
            tally.nan_originals += int(np.isnan(band.inputs.values).sum())
            tally.infinite_originals += int(np.isinf(band.inputs.values).sum())
        is_no_code = np.isnan(rows.elements)
        tally.invalid["invalid_codes"].add(
            self.pair, band, is_no_code, lambda *at: (f"the byte {rows.codes[at]:02x}", "")
        )
        is_special = ~np.isfinite(rows.values) & ~is_no_code
        tally.invalid["nan_scale"].add(
            self.pair, band, is_special, lambda *at: (f"the value {rows.values[at]}", "")
        )

    def _add(self, band: Band, slack: Slack, measured: BlockErrors) -> None:
        errors = Errors(
            signals=measured.signal.sum(axis=1),
            noises=measured.noise.sum(axis=1),
            largest_original=float(measured.amax.max()),
            flushed=int(measured.flushed.sum()),
            clipped=int(measured.clipped.sum()),
            worst_row=int(measured.worst.argmax()) // measured.worst.shape[1],
        )
        self.tally.add(band, Measures(_NO_CODES, measured.largest, errors if self.inputs else None))
        if not self.inputs:
            return
        self.noise += float(errors.noises.sum())
        self.plain_noise += float(measured.plain_noise.sum())
        self.blocks += int(np.count_nonzero(measured.signal))
        self.tolerance = max(self.tolerance, float(np.median(slack.relative[:, 0])))
        is_coarse = coarse_blocks(band.integers, measured)
        is_clipping = is_coarse & (measured.clipped > 0)
        if not band.integers.scale.all():
            has_dropped = of_blocks(np.logical_or, self.dropped_in(band), band.integers.format)
            is_coarse, is_clipping = is_coarse | has_dropped, is_clipping & ~has_dropped
        self.clipping_blocks += int(is_clipping.sum())
        if is_coarse.any():
            self._add_coarse(band, is_coarse, measured)
        if measured.wrong.any():
            self._add_wrong(band, measured.wrong)
        if (is_suspect := is_coarse | (measured.wrong > 0)).any():
            excess = np.where(
                is_suspect, measured.noise / (measured.plain_noise + measured.noise / 2**30), 0
            ).max(axis=1)
            worst = np.argsort(-excess)[: min(_SUSPECT_ROWS, np.count_nonzero(excess))]
            found = zip(excess[worst].tolist(), (band.start + worst).tolist(), strict=True)
            self._worst_rows = sorted([*self._worst_rows, *found], reverse=True)[:_SUSPECT_ROWS]

    def _add_wrong(self, band: Band, counts: Array) -> None:
        rows, total = np.flatnonzero(counts.any(axis=1)), self.wrong.count + int(counts.sum())
        self.wrong_blocks += int(np.count_nonzero(counts))
        self.wrong_rows += len(rows)
        for row in rows.tolist():
            if len(self.wrong.examples) >= MAX_LISTED:
                break
            self._list_wrong(band[row : row + 1])
        self.wrong.count = total

    def _list_wrong(self, band: Band) -> None:
        rows, field = band.integers, band.integers.format.codes
        nearest = decoded(encoded(rows.quotients(self._values(band)), field), field)
        self.wrong.add(self.pair, band, self.wrong_in(band), lambda *at: element_texts(rows, nearest, at))

    def _add_coarse(self, band: Band, is_coarse: Array, measured: BlockErrors) -> None:
        width, columns = band.stored.block_width, band.stored.codes.shape[1]
        self.coarse_blocks += int(is_coarse.sum())
        mask = np.repeat(is_coarse, width, axis=1)[:, :columns]

        def texts(row: int, column: int) -> tuple[str, str]:
            block = row, column // width
            worst, amax = measured.worst[block], measured.amax[block]
            return f"a block with errors up to {worst:.3g}, of values up to {amax:.3g}", ""

        self.coarse.add(self.pair, band, mask, texts, mask & (np.arange(columns) % width == 0))


def element_texts(rows: IntegerRows, due: Array, at: tuple[int, ...]) -> tuple[str, str]:
    """A stored element and the one that is due, each with its value under the stored fields."""
    row, column = at
    elements = np.array([rows.elements[at], due[at]])
    values = [
        rows[row : row + 1].values_of(np.full((1, rows.codes.shape[1]), x))[0, column] for x in elements
    ]
    got, expected = (
        f"{element:.7g} (value {value:.7g})" for element, value in zip(elements, values, strict=True)
    )
    return got, expected
