"""The evidence of a check so far. It adds up, so chunks, workers and shards all gather it the same way."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from operator import add, or_
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.format import Format
from floatproof.operations.accuracy import joined_accuracy, joined_inputs
from floatproof.operations.batch import Batch
from floatproof.operations.codes import value_text
from floatproof.operations.criterion import NO_MODEL, Criterion
from floatproof.operations.diagnosis import Attribution, Diagnosis
from floatproof.reports.causes import POSITION, UNPROVED, joined, place_of
from floatproof.reports.schema import Accuracy, Example, Group, Inputs

MAX_EXAMPLES = 8
MAX_RANGES = 200
MAX_FIRST_WRONG = 64
RAISED = "raised on overflow"
"""Marks a target that raised on overflow, where that is allowed. It gets no further overflows."""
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


def of_position(
    words: str, count: int, is_the_only_fault: bool, *examples: Example, inputs: Sequence[Inputs] = ()
) -> "Evidence":
    """The evidence of `count` cases that were right at first, and wrong in another place of an array."""
    attribution = Attribution(POSITION, words, "results", "position")
    return Evidence(
        mismatches=count,
        attributions={attribution: count},
        example_of={attribution: examples[0]} if examples else {},
        inputs_of={attribution: list(inputs)},
        examples=examples,
        position=(words, is_the_only_fault),
    )


def too_little(words: str, count: int, unit: str, out_of: int, allowed: Collection[str]) -> "Evidence":
    """The evidence of `count` cases that could not be judged, which leave the verdict unproved."""
    if UNPROVED not in allowed:
        return Evidence(unproved=f"{words} To pass on what could be checked, add --allow {UNPROVED}.")
    return Evidence(
        attributions={Attribution(UNPROVED, words, unit, unit, is_allowed=True): count}, totals={unit: out_of}
    )


class Scope(NamedTuple):
    """The set of cases that a sweep covers."""

    sampled: bool
    mode: str
    operand_bits: tuple[int, ...]
    is_shard: bool


@dataclass(frozen=True)
class Evidence:
    """The counts, examples and causes of some cases. `earlier + later` is the evidence of both.

    One term at most comes from the judge, which settles the criteria and the diagnosis. Any other is
    examined under those.
    """

    checked: int = 0
    mismatches: int = 0
    fingerprint: int = 0
    groups: dict[str, Span] = field(default_factory=dict)
    """The mismatches by kind of case."""
    examples: tuple[Example, ...] = ()
    attributions: dict[Attribution, int] = field(default_factory=dict)
    example_of: dict[Attribution, Example] = field(default_factory=dict)
    inputs_of: dict[Attribution, list[Inputs]] = field(default_factory=dict)
    accuracy: Accuracy | None = None
    totals: dict[str, int] = field(default_factory=dict)
    """How many were judged of each unit that is not a row, such as "elements"."""
    behaviour: dict[str, set[str]] = field(default_factory=dict)
    unspecified: dict[str, set[str]] = field(default_factory=dict)
    tallies: dict[str, int] = field(default_factory=dict)
    """Counts of what is no fault, such as near-ties that went the other way."""
    marks: frozenset[str] = frozenset()
    """The names of events that occurred at least once, such as a kind of case."""
    notes: tuple[str, ...] = ()
    facts: dict[str, Any] = field(default_factory=dict)
    """The fields of the result that no further case can change."""

    criteria: tuple[Criterion[Any], ...] = ()
    """The criteria that fit best. The outputs were judged by the first."""
    diagnosis: Diagnosis | None = None
    position: tuple[str, bool] | None = None
    """How results vary with their place in an array, and whether that accounts for every mismatch."""
    error: tuple[str, str | None] | None = None
    """The first way in which the target gave no answer, and the cause of that."""
    unproved: str = ""
    """Why the results prove too little for a pass, even if none is wrong."""

    swept: "Evidence | None" = None
    """The evidence of a sweep, which repeats the vectors' cases. Only a sweep has the fields below."""
    scope: Scope | None = None
    ranges: tuple[tuple[int, int], ...] = ()
    """The first runs of wrong cases: one more than a report lists, to show that there are more."""
    first_wrong: Batch | None = None
    edges: Batch | None = None
    """The first and the last row of each chunk that was measured."""

    def __add__(self, later: "Evidence") -> "Evidence":
        assert not (self.criteria and later.criteria), "the models of one may not fit the other"
        new_examples = (example for example in later.examples if example not in self.examples)
        return Evidence(
            checked=self.checked + later.checked,
            mismatches=self.mismatches + later.mismatches,
            fingerprint=self.fingerprint + later.fingerprint,
            groups=_merged(self.groups, later.groups, Span.joined),
            examples=(*self.examples, *new_examples)[:MAX_EXAMPLES],
            attributions=_merged(self.attributions, later.attributions, add),
            example_of=_merged(self.example_of, later.example_of, lambda first, _: first),
            inputs_of=_merged(self.inputs_of, later.inputs_of, joined_inputs),
            accuracy=_both(self.accuracy, later.accuracy, joined_accuracy),
            totals=_merged(self.totals, later.totals, add),
            behaviour=_merged(self.behaviour, later.behaviour, or_),
            unspecified=_merged(self.unspecified, later.unspecified, or_),
            tallies=_merged(self.tallies, later.tallies, add),
            marks=self.marks | later.marks,
            notes=tuple(dict.fromkeys(self.notes + later.notes)),
            facts=self.facts | later.facts,
            criteria=self.criteria + later.criteria,
            diagnosis=self.diagnosis or later.diagnosis,
            position=self.position or later.position,
            error=self.error or later.error,
            unproved=self.unproved or later.unproved,
            swept=_both(self.swept, later.swept, add),
            scope=self.scope or later.scope,
            ranges=_chained(self.ranges, later.ranges)[: MAX_RANGES + 1],
            first_wrong=_both(self.first_wrong, later.first_wrong, lambda a, b: (a + b)[:MAX_FIRST_WRONG]),
            edges=_both(self.edges, later.edges, add),
        )

    def excused(self, batch: Batch) -> Array:
        """The rows whose only faults are allowed."""
        return self.diagnosis.excused(batch) if self.diagnosis else np.zeros(len(batch), bool)

    def mismatching(self, batch: Batch) -> Array:
        return np.asarray(self.criteria[0].wrong(batch) & ~self.excused(batch))

    def count_of(self, attribution: Attribution) -> int:
        return self.attributions.get(attribution, 0) + (self.swept.count_of(attribution) if self.swept else 0)

    @property
    def all_attributions(self) -> list[Attribution]:
        return list(self.attributions | (self.swept.attributions if self.swept else {}))


def _both(earlier: T | None, later: T | None, join: Callable[[T, T], T]) -> T | None:
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return join(earlier, later)


def _merged(earlier: dict[K, T], later: dict[K, T], join: Callable[[T, T], T]) -> dict[K, T]:
    return earlier | {key: join(earlier[key], new) if key in earlier else new for key, new in later.items()}


def _chained(
    earlier: tuple[tuple[int, int], ...], later: tuple[tuple[int, int], ...]
) -> tuple[tuple[int, int], ...]:
    if earlier and later and earlier[-1][1] + 1 == later[0][0]:
        return (*earlier[:-1], (earlier[-1][0], later[0][1]), *later[1:])
    return earlier + later


def _is_against(attribution: Attribution) -> bool:
    """Whether an attribution counts towards a result's cause. Unexplained flags and the position do not."""
    return not (
        attribution.is_allowed
        or attribution.cause == POSITION
        or (attribution.unit == "flags" and not attribution.cause)
    )


def named(evidence: Evidence) -> dict[str, Any]:
    """The `cause` and `detail` of a result. There is a cause only if it explains every wrong result."""
    counted = [found for found in evidence.all_attributions if _is_against(found)]
    if not any(evidence.count_of(found) for found in counted):
        return {"cause": None, "detail": ""}
    attributions = sorted(
        counted, key=lambda found: (found.cause is None, place_of(found.cause or ""), found.words)
    )
    causes = [found.cause for found in attributions if found.cause]
    words = [found.words for found in attributions if found.words != NO_MODEL]
    if causes and any(found.words == NO_MODEL for found in attributions):
        words.append("the other wrong results match no known cause")
    cause = joined(causes) if len(causes) == len(attributions) else None
    return {"cause": cause, "detail": "; ".join(dict.fromkeys(words))}
