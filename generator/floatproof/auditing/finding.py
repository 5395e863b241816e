"""What is found of one weight, before it is held against the others."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.auditing.pair import Band, Pair
from floatproof.operations.codes import hex_code
from floatproof.reports.audit import Value

MAX_LISTED = 100


@dataclass
class Blamed:
    """A count of values, and the first of them."""

    count: int = 0
    examples: list[Value] = field(default_factory=list)

    def add(
        self,
        pair: Pair,
        band: Band,
        lanes: Array,
        texts: Callable[[int, int], tuple[str, str]],
        listed: Array | None = None,
    ) -> None:
        """`texts` gives what a row and a column have and should have. `listed` are those worth a line."""
        count = int(np.count_nonzero(lanes))
        self.count += count
        if not count or len(self.examples) >= MAX_LISTED:
            return
        places = np.argwhere(lanes if listed is None else listed)[: MAX_LISTED - len(self.examples)]
        for row, column in places.tolist():
            got, expected = texts(row, column)
            self.examples.append(Value(place=pair.place(band, row, column), got=got, expected=expected))


class Rescaling(NamedTuple):
    words: str
    noise: float
    sqnr_db: float | None
    """Both against the original with the same factors."""
    columns: Array | None
    rows: Array | None
    """The logarithms of the last few factors of each."""


@dataclass(frozen=True)
class Finding:
    verdict: Literal["pass", "fail", "unsupported"]
    cause: str | None = None
    detail: str = ""
    recipe: str | None = None
    blamed: Blamed = field(default_factory=Blamed)
    warnings: dict[str, str] = field(default_factory=dict)
    rescaling: Rescaling | None = None
    """Factors that explain it, and may excuse it."""
    calibration: str = ""
    """How calibration explains it, or would in a checkpoint that is calibrated."""
    may_hold_factors: bool = False
    """Of a vector that has changed: whether the factors of rescaled columns would explain that."""

    @property
    def passes(self) -> bool:
        return self.verdict == "pass"


def fault(cause: str, detail: str, blamed: Blamed | int = 0) -> Finding:
    return Finding("fail", cause, detail, blamed=Blamed(blamed) if isinstance(blamed, int) else blamed)


def code_text(code: int, bits: int, value: float) -> str:
    return f"{hex_code(int(code), bits)} ({value:.7g})"


def block_starts(band: Band, lanes: Array) -> Array:
    """Of some lanes that fill whole blocks, the first of each block in each row."""
    return np.asarray(lanes & (np.arange(lanes.shape[1]) % band.stored.block_width == 0))
