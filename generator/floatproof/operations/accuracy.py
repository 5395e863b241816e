"""Joins the accuracy of a function's results, as measured on separate chunks, arrays or shards."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.reports.schema import Accuracy, Inputs

_MOST_LISTED = 6


def joined_accuracy(earlier: Accuracy, later: Accuracy) -> Accuracy:
    worst = max(earlier, later, key=lambda accuracy: (accuracy.largest_error, bool(accuracy.input)))
    errors = zip_longest(earlier.by_band, later.by_band)
    return worst.model_copy(
        update={
            "measured": earlier.measured + later.measured,
            "correctly_rounded": earlier.correctly_rounded + later.correctly_rounded,
            "by_band": [a if b is None else max(a or 0.0, b) for a, b in errors],
            "not_monotonic": joined_inputs(earlier.not_monotonic, later.not_monotonic),
        }
    )


def errors_only(accuracy: Accuracy) -> Accuracy:
    """What a second run of some inputs adds to the first: its errors, and no counts."""
    return accuracy.model_copy(update={"measured": 0, "correctly_rounded": 0, "not_monotonic": []})


def in_ranges(gaps: Array) -> list[tuple[int, int]]:
    """The first and last index of each range, where items in a row are cut at their widest positive gaps."""
    cuts = np.flatnonzero(gaps > 0)
    cuts = np.sort(cuts[np.argsort(-gaps[cuts], kind="stable")[: _MOST_LISTED - 1]]).tolist()
    return list(zip([0, *(cut + 1 for cut in cuts)], [*cuts, len(gaps)], strict=True))


def joined_inputs(*lists: Sequence[Inputs]) -> list[Inputs]:
    ranges = sorted((inputs for ranges in lists for inputs in ranges), key=lambda inputs: inputs.places)
    if len(ranges) < 2:
        return ranges
    firsts, lasts = np.array([inputs.places for inputs in ranges]).T
    joined = []
    for start, end in in_ranges(firsts[1:] - np.maximum.accumulate(lasts)[:-1] - 1):
        several = ranges[start : end + 1]
        first, last = several[0], max(several, key=lambda inputs: inputs.places[1])
        count, places = sum(inputs.count for inputs in several), (first.places[0], last.places[1])
        joined.append(Inputs(first=first.first, last=last.last, count=count, places=places))
    return joined
