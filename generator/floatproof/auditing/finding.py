"""What is found of one weight, before it is held against the others."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.auditing.pair import Band, Pair
from floatproof.operations.codes import hex_code
from floatproof.reports.audit import Proof, Value, Verdict
from floatproof.reports.causes import joined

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
        texts: Callable[[int, int], tuple[str, str]] | None,
        listed: Array | None = None,
    ) -> None:
        """`texts` gives what a row and a column have and should have. `listed` are those worth a line."""
        count = int(np.count_nonzero(lanes))
        self.count += count
        if not (count and texts) or len(self.examples) >= MAX_LISTED:
            return
        places = np.argwhere(lanes if listed is None else listed)[: MAX_LISTED - len(self.examples)]
        for row, column in places.tolist():
            got, expected = texts(row, column)
            self.examples.append(Value(place=pair.place(band, row, column), got=got, expected=expected))


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    cause: str | None = None
    detail: str = ""
    recipe: str | None = None
    proof: Proof | None = None
    blamed: Blamed = field(default_factory=Blamed)
    warnings: dict[str, str] = field(default_factory=dict)
    matrices: tuple[int, ...] = (0,)
    """The matrices of a stack that it is about."""
    is_calibrated: bool = False
    """Whether most rows have codes that are not the nearest, or its blocks are clipped as by a search."""
    may_be_strays: bool = False
    """Whether it has a few codes that are not the nearest, which fail unless the checkpoint is calibrated."""

    @property
    def passes(self) -> bool:
        return self.verdict == "pass"

    @property
    def fails(self) -> bool:
        return self.verdict == "fail"

    @property
    def causes(self) -> set[str]:
        return set(self.cause.split("+") if self.cause else ())


def fault(cause: str, detail: str, blamed: Blamed | int = 0) -> Finding:
    return Finding("fail", cause, detail, blamed=Blamed(blamed) if isinstance(blamed, int) else blamed)


def all_of(*findings: Finding | None) -> Finding | None:
    """One failure with the causes of all the findings that fail, or None."""
    failures = [one for one in findings if one and one.fails]
    if not failures:
        return None
    examples = [value for one in failures for value in one.blamed.examples][:MAX_LISTED]
    return replace(
        failures[0],
        cause=joined(one.cause or "" for one in failures),
        detail="; also, ".join(one.detail for one in failures),
        blamed=Blamed(sum(one.blamed.count for one in failures), examples),
    )


def code_text(code: int, bits: int, value: float) -> str:
    return f"{hex_code(int(code), bits)} ({value:.7g})"


def block_starts(band: Band, lanes: Array) -> Array:
    """Of some lanes that fill whole blocks, the first of each block in each row."""
    return np.asarray(lanes & (np.arange(lanes.shape[1]) % band.stored.block_width == 0))
