"""The order of intervals, for sort, topk and argmax. Where intervals overlap, several orders are right."""

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.intervals.interval import Interval


def ranked(x: Interval, choice: int) -> tuple[Array, Array]:
    """One possible ascending order of each row, and for each rank, whether another element may have it.

    The choices 1 and 2 swap the pairs of neighbours that overlap, from the first rank and from the second.
    The choice 3 puts the last of equal elements first.
    """
    order = np.argsort(x.middle, stable=True)
    low, high, middle = (np.take_along_axis(values, order, -1) for values in (*x, x.middle))
    below, above = np.maximum.accumulate(high, -1), np.minimum.accumulate(low[..., ::-1], -1)[..., ::-1]
    overlaps, is_open = ~(below[..., :-1] < above[..., 1:]), np.zeros(order.shape, bool)
    is_open[..., 1:] |= overlaps
    is_open[..., :-1] |= overlaps
    is_early = np.broadcast_to(np.arange(order.shape[-1]) % 2 == choice % 2, order.shape)
    keys = (-order, middle) if choice == 3 else (~is_early, np.where(is_early, low, high))
    return np.take_along_axis(order, np.lexsort(keys), -1) if choice else order, is_open
