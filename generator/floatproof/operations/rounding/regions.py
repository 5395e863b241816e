"""The ranges of the exact value. A converter has a branch for each, so each is diagnosed on its own."""

from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.rounding.batch import REGIONS, Roundings

IN_RANGE = ("normal values", "subnormals")
SPECIAL = ("infinities", "zeros", "NaNs")
_ADJECTIVES = {None: "", False: "positive ", True: "negative "}


class Scope(NamedTuple):
    """A region, or those of its values that have one sign, or that lie in some binades."""

    region: str
    negative: bool | None = None
    exponents: tuple[int, int] | None = None

    def __str__(self) -> str:
        binades = ""
        if self.exponents:
            binades = f" from 2^{self.exponents[0]} up to 2^{self.exponents[1] + 1}"
        return _ADJECTIVES[self.negative] + self.region + binades

    def rows(self, batch: Roundings) -> Array:
        rows: Array = batch.regions == REGIONS.index(self.region)
        if self.negative is not None:
            rows &= batch.parts.negative == self.negative
        if self.exponents:
            rows &= (batch.parts.exponent >= self.exponents[0]) & (batch.parts.exponent <= self.exponents[1])
        return rows

    def narrowed(self, batch: Roundings, wrong: Array) -> "Scope":
        """To the binades that have its wrong rows, if it has others."""
        rows, exponents = self.rows(batch), batch.parts.exponent
        low, high = int(exponents[rows & wrong].min()), int(exponents[rows & wrong].max())
        narrow = self._replace(exponents=(low, high))
        return self if np.array_equal(narrow.rows(batch), rows) else narrow


def listed(scopes: list[Scope]) -> str:
    signs = {scope.negative for scope in scopes}
    if len(signs) == 1 and len(scopes) > 1 and None not in signs:
        return _ADJECTIVES[scopes[0].negative] + listed([scope._replace(negative=None) for scope in scopes])
    *others, last = map(str, scopes)
    return f"{', '.join(others)} and {last}" if others else last
