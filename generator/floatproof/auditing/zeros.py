"""Rows and columns that are all zeros in a weight, and not in its original."""

from collections.abc import Iterable

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.auditing.finding import Finding, fault
from floatproof.auditing.pair import SHORTEST, Band, Pair
from floatproof.reports.audit_wording import counted


class ZeroLines:
    def __init__(self, pair: Pair, bands: Iterable[Band]) -> None:
        """The bands are gone through once here, to find the columns, and once more by `add`."""
        self._pair, (_, rows, columns) = pair, pair.weight.sides
        is_zero = np.full(columns, rows >= SHORTEST and columns > 1)
        for band in bands:
            is_zero &= ~_nonzero(band).any(axis=0)
        self._is_zero, self._is_lost = is_zero & ~is_zero.all(), np.zeros(columns, bool)
        self._rows: list[int] = []

    def lanes(self, band: Band) -> Array:
        """The values that lie in such a row or column."""
        is_zero = ~any_in_row(_nonzero(band)) & (self._pair.weight.sides.columns >= SHORTEST)
        return np.asarray(is_zero[:, None] | self._is_zero)

    def add(self, band: Band, lanes: Array, lost: Array) -> Array:
        """Record the lines with `lost` values, which rounding would not make zero, and give their lanes."""
        is_a_row = lanes.all(axis=1)
        self._is_lost |= self._is_zero & lost[~is_a_row].any(axis=0)
        # Calibration may round the last few values of a row that is nearly zero the other way.
        is_lost = is_a_row & (2 * lost.sum(axis=1) > lost.shape[1])
        self._rows += (band.start + np.flatnonzero(is_lost)).tolist()
        return np.asarray(is_lost[:, None] | self._is_lost)

    def rows(self) -> Finding | None:
        return self._fault("row", self._rows, self._pair.weight.sides.columns)

    def columns(self) -> Finding | None:
        return self._fault("column", np.flatnonzero(self._is_lost).tolist(), self._pair.weight.sides.rows)

    def _fault(self, line: str, numbers: list[int], length: int) -> Finding | None:
        if not numbers:
            return None
        if self._pair.weight.is_transposed:
            line = "column" if line == "row" else "row"
        return lines_of_zeros(line, numbers, length)


def lines_of_zeros(line: str, numbers: list[int], length: int) -> Finding:
    """The failure of a weight with such rows or columns, each of `length` values."""
    listed = ", ".join(map(str, numbers[:5])) + (" and so on" if len(numbers) > 5 else "")
    detail = f"it has {counted(len(numbers), line)} of zeros where the original has none: {line} {listed}"
    return fault(f"zero_{line}s", detail, len(numbers) * length)


def _nonzero(band: Band) -> Array:
    codes, element = band.stored.codes, band.stored.element
    return np.asarray((codes & element.rank_mask != 0) | element.is_nan(codes))
