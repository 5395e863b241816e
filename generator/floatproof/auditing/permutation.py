"""Whether a weight has the rows of its original in another order."""

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.auditing.finding import Finding, fault
from floatproof.auditing.pair import Pair, row_energies
from floatproof.auditing.rescaling import SHORTEST

_ROWS_TRIED, _VALUES_TRIED = 32, 1 << 21
_ALIKE, _UNLIKE = 0.8, 0.6
"""Cosines between rows."""


def permuted_rows(pair: Pair) -> Finding | None:
    """Whether the rows that are unlike their originals are like other rows of the original."""
    if pair.weight.sides.columns < SHORTEST:
        return None
    tried: list[Array] = []
    places: list[list[int]] = []
    unlike, most = 0, min(_ROWS_TRIED, _VALUES_TRIED // pair.weight.sides.columns)
    for band in pair.bands():
        got, inputs = _directions(band.stored.values), _directions(band.original.values)
        rows = np.flatnonzero((np.einsum("ij,ij->i", got, inputs) < _UNLIKE) & got.any(axis=1))
        unlike += len(rows)
        chosen = rows[:: len(rows) // most + 1][: most - len(tried)]
        tried += list(got[chosen])
        places += [pair.place(band, row, 0)[:-1] for row in chosen.tolist()]
    if not tried:
        return None
    ours, best, twin = np.array(tried), np.zeros(len(tried)), []
    for band in pair.bands():
        cosines = ours @ _directions(band.original.values).T
        if cosines[0].max() > best[0]:
            twin = pair.place(band, int(cosines[0].argmax()), 0)[:-1]
        best = np.maximum(best, cosines.max(axis=1))
    if (best > _ALIKE).mean() < 0.9:
        return None
    detail = f"{unlike:,} rows are other rows of the original: row {places[0]} is its row {twin}"
    return fault("permuted_rows", detail, unlike * pair.weight.sides.columns)


def _directions(rows: Array) -> Array:
    return np.nan_to_num(rows / np.sqrt(row_energies(rows))[:, None], posinf=0, neginf=0)
