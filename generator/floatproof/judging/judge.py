"""The one judge. It takes answered cases, live or recorded, of any operation, in bounded memory."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from floatproof.catalog.errors import SelfCheckError
from floatproof.operations.batch import Batch
from floatproof.operations.diagnosis import Diagnosis
from floatproof.operations.evidence import Evidence
from floatproof.operations.reference import Reference

Stream = Callable[[], Iterable[Batch]]
"""A function that gives the same batches each time, at least one. Judging takes several passes."""


def judge(
    references: Sequence[Reference[Any]], stream: Stream, snippet: Callable[[Batch], str] = lambda batch: ""
) -> tuple[Evidence, Reference[Any]]:
    """Choose the reference that fits best, gather what is wrong under it, and find models of that."""
    counts = _fault_counts(references, stream)
    fewest = min(counts.values())
    closest = [reference for reference in references if counts[reference] == fewest]
    as_good = closest[0].reconsidered(closest, stream)
    best = as_good[0]
    _confirm(best)

    evidence = Evidence(criteria=tuple(as_good))
    if not any(counts.get(best) or _fault_counts([best], stream)[best]):
        return sum(map(best.examine, stream()), evidence), best

    sample, diagnosis = _diagnosed(best, stream)
    evidence = sum((_examined(best, diagnosis, batch) for batch in stream()), evidence)
    # A part of a batch would lose the comparisons that the whole has kept.
    unexcused = sample[~excused] if (excused := diagnosis.excused(sample)).any() else sample
    examples = best.examples_with(snippet, unexcused) if evidence.mismatches else ()
    found = Evidence(examples=examples, diagnosis=diagnosis)
    return evidence + found + best.examples_of_causes(diagnosis, sample, snippet), best


def _diagnosed(reference: Reference[Any], stream: Stream) -> tuple[Batch, Diagnosis]:
    """A sample of the stream, and the models that were fitted to it and hold for the whole stream."""
    batches = iter(stream())
    sample, is_thinned = next(batches), False
    for batch in batches:
        joined, is_thinned = sample + batch, True
        sample = joined[reference.sample_rows(joined)]
    models = list(reference.models(sample))
    if is_thinned:
        for batch in stream():
            models = [model for model in models if not model.wrong(batch).any()]
    return sample, Diagnosis.among(models, reference, sample)


def _examined(reference: Reference[Any], diagnosis: Diagnosis, batch: Batch) -> Evidence:
    """The evidence of one batch. A row with only allowed faults counts as checked, but is no mismatch."""
    excused = diagnosis.excused(batch)
    evidence = reference.examine(batch)
    if excused.any():
        rest = Evidence() if excused.all() else reference.examine(batch[~excused])
        evidence = replace(
            evidence, mismatches=rest.mismatches, fingerprint=rest.fingerprint, groups=rest.groups
        )
    return evidence + reference.attributed(diagnosis, batch)


def _fault_counts(references: Sequence[Reference[Any]], stream: Stream) -> dict[Reference[Any], list[int]]:
    totals = np.sum(
        [[reference.fault_counts(batch) for reference in references] for batch in stream()], axis=0
    )
    return dict(zip(references, totals.tolist(), strict=True))


def _confirm(reference: Reference[Any]) -> None:
    """Raise SelfCheckError unless the reference accepts the exact engine's own answers."""
    for plain, golden in reference.golden():
        same_cases_are_free = (golden.free == golden.arrays.get("unspecified", golden.free)).all()
        if plain.wrong(golden).any() or not same_cases_are_free:
            formats = f"{golden.task.source.name} to {golden.task.to.name}"
            raise SelfCheckError(f"Floatproof's own array code disagrees with its test vectors for {formats}")
