"""Says where in an array its wrong outputs lie, in words and as a small map."""

import math

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.reports.wording import counted

_MAP_SIDES = 8, 48


def region_text(wrong: Array) -> str:
    """For example "the last 3 rows", "every column from 256 on" or "rows 64 to 127 and columns 0 to 31"."""
    nouns = [f"axis {axis} position" for axis in range(wrong.ndim - 2)]
    nouns += ["row", "column"] if wrong.ndim > 1 else ["element"] * wrong.ndim
    axes = set(range(wrong.ndim))
    parts = [_along(np.asarray(wrong.any(tuple(axes - {axis}))), noun) for axis, noun in enumerate(nouns)]
    *others, last = list(filter(None, parts)) or ["every part of the result"]
    return f"{', '.join(others)} and {last}" if others else last


def _along(hits: Array, noun: str) -> str:
    places = np.flatnonzero(hits)
    first, last, count = int(places[0]), int(places[-1]), len(places)
    if count == len(hits):
        return ""
    if count == 1:
        return f"the last {noun}" if last == len(hits) - 1 else f"{noun} {first}"
    steps = set(np.diff(places).tolist())
    if steps == {1} and last == len(hits) - 1:
        return f"every {noun} from {first} on (the last {count:,})"
    if steps == {1}:
        return f"{noun}s {first} to {last}"
    if len(steps) == 1 and count > 2:
        return f"{noun}s {first} to {last}, in steps of {steps.pop()}"
    return f"{counted(count, noun)} between {first} and {last}"


def region_map(wrong: Array) -> list[str]:
    """The lines of a map, and then its key. Batch axes count as further rows."""
    matrix = wrong.reshape(-1, wrong.shape[-1] if wrong.ndim else 1)
    if matrix.all():
        return []
    cell = [
        1 << max(math.ceil(math.log2(n / most)), 0) for n, most in zip(matrix.shape, _MAP_SIDES, strict=True)
    ]
    counts, sizes = matrix, np.ones((1, 1), int)
    for axis, side in enumerate(cell):
        starts = np.arange(0, matrix.shape[axis], side)
        counts = np.add.reduceat(counts, starts, axis, int)
        sizes = sizes * np.expand_dims(np.diff(starts, append=matrix.shape[axis]), 1 - axis)
    marks = np.where(2 * counts > sizes, "#", np.where(counts > 0, "+", "."))
    key = f"Each mark is {cell[0]}x{cell[1]} outputs: # most are wrong, + some are wrong, . none is wrong."
    return [*map("".join, marks), key]
