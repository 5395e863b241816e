"""Whether a weight has the rows of its original in another order."""

import numpy as np

from floatproof.auditing.finding import Finding, fault
from floatproof.auditing.measures import finite
from floatproof.auditing.pair import SHORTEST, Pair, is_useless, row_energies
from floatproof.auditing.tally import Tally


def permuted_rows(pair: Pair, tally: Tally) -> Finding | None:
    """The failure of a weight whose worst rows are, most of them, other rows of the original."""
    if (columns := pair.weight.sides.columns) < SHORTEST:
        return None
    bands = (pair.band(one.matrix, one.row, one.row + 1) for one in tally.lost_rows)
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
    is_traced = ~is_useless(least, np.minimum(row_energies(ours), [band.noise for band in lost]))
    if 2 * is_traced.sum() <= len(lost):
        return None
    first = int(is_traced.argmax())
    example = f"row {pair.place(lost[first], 0, 0)[:-1]} holds the original's row {twins[first]}"
    detail = f"{tally.lost_row_count:,} rows are other rows of the original: {example}"
    return fault("permuted_rows", detail, tally.lost_row_count * columns)
