"""What a check has seen so far. It adds up, so chunks, workers and shards all gather it the same way."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from operator import add, or_
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.format import Format
from floatproof.operations.batch import Batch
from floatproof.operations.codes import value_text
from floatproof.reports.causes import POSITION, UNPROVED
from floatproof.reports.schema import Example, Group

if TYPE_CHECKING:
    from floatproof.operations.diagnosis import Diagnosis
    from floatproof.operations.reference import Reference

MAX_EXAMPLES = 8
MAX_RANGES = 200
MAX_FIRST_WRONG = 64
RAISED = "raised on overflow"
"""The mark of a target that did, where that is allowed. No further overflow is put to it."""
K = TypeVar("K")
T = TypeVar("T")


class Span(NamedTuple):
    """A number of wrong rows, and the ranks of their smallest and largest magnitude."""

    rows: int
    low: int
    high: int
    format: Format

    @classmethod
    def of(cls, wrong: Batch) -> Self:
        codes, format = wrong.magnitudes
        ranks = codes & format.rank_mask
        return cls(len(ranks), int(ranks.min()), int(ranks.max()), format)

    def joined(self, other: "Span") -> "Span":
        return Span(self.rows + other.rows, min(self.low, other.low), max(self.high, other.high), self.format)

    def group(self, kind: str, cause: str | None = None) -> Group:
        smallest, largest = (value_text(rank, self.format) for rank in (self.low, self.high))
        return Group(kind=kind, count=self.rows, smallest=smallest, largest=largest, cause=cause)


class Charge(NamedTuple):
    """What some wrong results of one part are laid to."""

    cause: str | None
    words: str
    unit: str
    """What is counted, such as "scales"."""
    part: str
    is_allowed: bool = False


def of_position(words: str, count: int, is_the_only_fault: bool, *examples: Example) -> "Evidence":
    """Of `count` cases that were right at first, and wrong in another place."""
    charge = Charge(POSITION, words, "results", "position")
    return Evidence(
        mismatches=count,
        charges={charge: count},
        instances={charge: examples[0]} if examples else {},
        examples=examples,
        position=(words, is_the_only_fault),
    )


def too_little(words: str, count: int, unit: str, out_of: int, allowed: Collection[str]) -> "Evidence":
    """The evidence of `count` cases that could not be judged, which leave the verdict unproved."""
    if UNPROVED not in allowed:
        return Evidence(unproved=f"{words} To accept the rest as a pass, give --allow {UNPROVED}.")
    return Evidence(
        charges={Charge(UNPROVED, words, unit, unit, is_allowed=True): count}, totals={unit: out_of}
    )


class Scope(NamedTuple):
    """What a sweep covers."""

    sampled: bool
    mode: str
    operand_bits: tuple[int, ...]
    is_shard: bool


@dataclass(frozen=True)
class Evidence:
    """`earlier + later` is the evidence of both, and the sum is associative.

    One term at most comes from the judge, which settles the references and the diagnosis. Any other is
    examined under those.
    """

    checked: int = 0
    mismatches: int = 0
    fingerprint: int = 0
    groups: dict[str, Span] = field(default_factory=dict)
    """The mismatches by kind of case."""
    examples: tuple[Example, ...] = ()
    charges: dict[Charge, int] = field(default_factory=dict)
    instances: dict[Charge, Example] = field(default_factory=dict)
    totals: dict[str, int] = field(default_factory=dict)
    """How many were judged of each unit that is not a row."""
    behaviour: dict[str, set[str]] = field(default_factory=dict)
    unspecified: dict[str, set[str]] = field(default_factory=dict)
    tallies: dict[str, int] = field(default_factory=dict)
    """Counts of what is no fault, such as near-ties that went the other way."""
    marks: frozenset[str] = frozenset()
    """What occurred at least once, such as a kind of case."""
    notes: tuple[str, ...] = ()
    facts: dict[str, Any] = field(default_factory=dict)
    """The fields of the result that no further case can change."""

    references: tuple["Reference[Any]", ...] = ()
    """Those that fit best. The outputs were judged by the first."""
    diagnosis: "Diagnosis | None" = None
    position: tuple[str, bool] | None = None
    """How results vary with their place in an array, and whether that accounts for every mismatch."""
    error: tuple[str, str | None] | None = None
    """The first way in which the target gave no answer, and the cause of that."""
    unproved: str = ""
    """Why the results prove too little for a pass, even if none is wrong."""

    swept: "Evidence | None" = None
    """A sweep repeats the vectors' cases, so it is counted apart. The fields below are its own."""
    scope: Scope | None = None
    ranges: tuple[tuple[int, int], ...] = ()
    """The first runs of wrong cases: one more than a report lists, to show that there are more."""
    first_wrong: Batch | None = None

    def __add__(self, later: "Evidence") -> "Evidence":
        assert not (self.references and later.references), "the models of one may not fit the other"
        new_examples = (example for example in later.examples if example not in self.examples)
        return Evidence(
            checked=self.checked + later.checked,
            mismatches=self.mismatches + later.mismatches,
            fingerprint=self.fingerprint + later.fingerprint,
            groups=_merged(self.groups, later.groups, Span.joined),
            examples=(*self.examples, *new_examples)[:MAX_EXAMPLES],
            charges=_merged(self.charges, later.charges, add),
            instances=_merged(self.instances, later.instances, lambda first, _: first),
            totals=_merged(self.totals, later.totals, add),
            behaviour=_merged(self.behaviour, later.behaviour, or_),
            unspecified=_merged(self.unspecified, later.unspecified, or_),
            tallies=_merged(self.tallies, later.tallies, add),
            marks=self.marks | later.marks,
            notes=tuple(dict.fromkeys(self.notes + later.notes)),
            facts=self.facts | later.facts,
            references=self.references + later.references,
            diagnosis=self.diagnosis or later.diagnosis,
            position=self.position or later.position,
            error=self.error or later.error,
            unproved=self.unproved or later.unproved,
            swept=_both(self.swept, later.swept, add),
            scope=self.scope or later.scope,
            ranges=_chained(self.ranges, later.ranges)[: MAX_RANGES + 1],
            first_wrong=_both(self.first_wrong, later.first_wrong, lambda a, b: (a + b)[:MAX_FIRST_WRONG]),
        )

    def excused(self, batch: Batch) -> Array:
        """The rows whose only faults are allowed."""
        return self.diagnosis.excused(batch) if self.diagnosis else np.zeros(len(batch), bool)

    def mismatching(self, batch: Batch) -> Array:
        return np.asarray(self.references[0].wrong(batch) & ~self.excused(batch))

    def count_of(self, charge: Charge) -> int:
        return self.charges.get(charge, 0) + (self.swept.count_of(charge) if self.swept else 0)

    @property
    def all_charges(self) -> list[Charge]:
        return list(self.charges | (self.swept.charges if self.swept else {}))


def _both(earlier: T | None, later: T | None, join: Callable[[T, T], T]) -> T | None:
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return join(earlier, later)


def _merged(earlier: dict[K, T], later: dict[K, T], join: Callable[[T, T], T]) -> dict[K, T]:
    return earlier | {key: join(earlier[key], one) if key in earlier else one for key, one in later.items()}


def _chained(
    earlier: tuple[tuple[int, int], ...], later: tuple[tuple[int, int], ...]
) -> tuple[tuple[int, int], ...]:
    if earlier and later and earlier[-1][1] + 1 == later[0][0]:
        return (*earlier[:-1], (earlier[-1][0], later[0][1]), *later[1:])
    return earlier + later
