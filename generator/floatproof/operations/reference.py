"""What the judge asks of an operation: its right answers, and its models of wrong ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.batch import Batch
from floatproof.operations.diagnosis import NO_MODEL, Diagnosis, Model, rows_of
from floatproof.operations.evidence import Charge, Evidence
from floatproof.reports.schema import Example

B = TypeVar("B", bound=Batch)
_SAMPLE_PER_STRATUM = 400


class Reference(ABC, Generic[B]):
    """The right answers under one of the choices that a task leaves open, such as an overflow policy."""

    @abstractmethod
    def wrong(self, batch: B, /) -> Array:
        """For each row, whether its results are wrong."""

    def wrong_parts(self, batch: B, /) -> dict[str, Array]:
        """The wrong results of each part that has its own models: masks of rows or lanes, or counts."""
        return {"results": self.wrong(batch)}

    def unit_of(self, part: str) -> str:
        return "results"

    def unexplained(self, part: str) -> str:
        return NO_MODEL

    def misfit(self, batch: B) -> tuple[int, ...]:
        """Counts of faults, the gravest first. The reference with the least judges."""
        return (int(self.wrong(batch).sum()),)

    def reconsidered(
        self, as_good: Sequence[Self], batches: Callable[[], Iterable[B]]
    ) -> Sequence["Reference[B]"]:
        """Those to judge by, where this is the first of the best. Some can only be fitted to the outputs."""
        return as_good

    @abstractmethod
    def golden(self) -> Iterator[tuple["Reference[B]", B]]:
        """The exact engine's answers, which the array path must accept before it may blame a target."""

    @abstractmethod
    def examine(self, batch: B) -> Evidence:
        """The counts, the groups and the behaviour."""

    def telling_rows(self, batch: B) -> Array:
        """The few rows to keep of a long stream, for examples and for fitting models."""
        return spread(self.wrong(batch))

    @abstractmethod
    def examples(self, sample: B) -> Iterator[tuple[B, Example]]:
        """The clearest wrong rows, each as a batch of its own and in words."""

    def instance(self, batch: B, wrong: Array, charge: Charge, diagnosis: Diagnosis) -> Example:
        """The clearest of the wrong results that the diagnosis lays to one cause."""
        return next(self.examples(batch[rows_of(wrong)]))[1]

    def examples_with(self, snippet: Callable[[B], str], sample: B) -> tuple[Example, ...]:
        return tuple(
            found.model_copy(update={"snippet": snippet(one)}) for one, found in self.examples(sample)
        )

    @abstractmethod
    def models(self, sample: B) -> Iterable[Model]:
        """The simplest that give all of some part of a sample."""

    @abstractmethod
    def probes(self, batch: B) -> B:
        """The rows to run again in other positions of an array."""

    @abstractmethod
    def conclusions(self, evidence: Evidence) -> dict[str, Any]:
        """The fields of a result that depend on the operation, such as `cause` and `groups`."""


def spread(strata: Array) -> Array:
    """Evenly spaced rows from each stratum."""
    members = (np.flatnonzero(strata == stratum) for stratum in np.unique(strata))
    return np.sort(np.concatenate([rows[:: len(rows) // _SAMPLE_PER_STRATUM + 1] for rows in members]))
