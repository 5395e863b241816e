from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.dot.sums import Sums


def _unchanged(sums: Sums) -> Sums:
    return sums


def _none(sums: Sums) -> Array:
    return np.zeros(len(sums), bool)


class Fault(NamedTuple):
    """It says what a target sums in place of the terms that it was given."""

    cause: str
    words: str
    misread: Callable[[Sums], Sums] = _unchanged
    explains: Callable[[Sums], Array] = _none
    """The results that it accounts for by itself. The others must be sound sums of the misread terms."""
