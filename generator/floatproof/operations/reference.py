"""The interface between an operation and the judge: a criterion, examples of wrong results, and models."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.criterion import B, Criterion
from floatproof.operations.diagnosis import Attribution, Diagnosis, Model, rows_of
from floatproof.operations.evidence import Evidence, named
from floatproof.reports.schema import Example, Inputs

_SAMPLE_PER_STRATUM = 400


class Reference(Criterion[B]):
    """A criterion that can also count, show and explain the results that break it."""

    @abstractmethod
    def examine(self, batch: B) -> Evidence:
        """Count the wrong results of a batch, group them, and note the target's behaviour."""

    @abstractmethod
    def examples(self, sample: B) -> Iterator[tuple[B, Example]]:
        """The clearest wrong rows, each as a batch of its own and in words."""

    # An operation may leave the rest as it is.

    def reconsidered(
        self, as_good: Sequence[Self], batches: Callable[[], Iterable[B]]
    ) -> Sequence["Reference[B]"]:
        """The references that decide the verdict, given the best of the task's own.

        Some can only be fitted once the outputs are known, such as a dot product's accumulator.
        """
        return as_good

    def golden(self) -> Iterable[tuple[Criterion[Any], Any]]:
        """Batches of the exact engine's answers, which a criterion must accept before it blames a target."""
        return ()

    def models(self, sample: B) -> Iterable[Model]:
        """The simplest faulty implementations that give every output in some part of a sample."""
        return ()

    def sample_rows(self, batch: B) -> Array:
        """The few rows to keep of a long stream, for examples and for fitting models."""
        return spread(self.wrong(batch))

    def example_for(
        self, batch: B, wrong: Array, attribution: Attribution, diagnosis: Diagnosis
    ) -> tuple[B, Example]:
        """The clearest of the wrong results that the diagnosis assigns to one cause, with its row."""
        return next(self.examples(batch[rows_of(wrong)]))

    def measure(self, batch: B) -> Evidence:
        """The size of the errors, right results included, where an operation reports that."""
        return Evidence()

    def measure_seams(self, edges: B) -> Evidence:
        """What `measure` cannot see within a chunk, from the `edges` of all a sweep's chunks."""
        return Evidence()

    def ranges(self, batch: B, rows: Array) -> list[Inputs]:
        """The inputs of some rows, where an operation reports those as ranges of values."""
        return []

    def probes(self, batch: B) -> B:
        """The rows to run again in other positions of an array."""
        return batch[:0]

    def conclusions(self, evidence: Evidence) -> dict[str, Any]:
        """The fields of a result that depend on the operation, such as `cause` and `groups`."""
        return named(evidence) | {"groups": [span.group(kind) for kind, span in evidence.groups.items()]}

    def examples_with(self, snippet: Callable[[B], str], sample: B) -> tuple[Example, ...]:
        return tuple(
            example.model_copy(update={"snippet": snippet(row)}) for row, example in self.examples(sample)
        )

    def attributed(self, diagnosis: Diagnosis, batch: B) -> Evidence:
        """How many wrong results each cause has, and where."""
        return sum(
            (
                Evidence(attributions={cause: int(share.sum())}, inputs_of={cause: self.ranges(batch, share)})
                for cause, share in diagnosis.attributions(batch)
            ),
            Evidence(),
        )

    def examples_of_causes(
        self, diagnosis: Diagnosis, batch: B, snippet: Callable[[B], str] = lambda row: ""
    ) -> Evidence:
        """One example for each cause that has wrong results in the batch."""
        example_of = {}
        for cause, share in diagnosis.attributions(batch):
            if share.any():
                row, example = self.example_for(batch, share, cause, diagnosis)
                example_of[cause] = example.model_copy(update={"snippet": snippet(row)})
        return Evidence(example_of=example_of)


def spread(strata: Array) -> Array:
    """Evenly spaced rows from each stratum."""
    members = (np.flatnonzero(strata == stratum) for stratum in np.unique(strata))
    return np.sort(np.concatenate([rows[:: len(rows) // _SAMPLE_PER_STRATUM + 1] for rows in members]))
