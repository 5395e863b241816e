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
"""Gives the same batches, one at least, each time, as judging takes several passes."""


def judge(
    references: Sequence[Reference[Any]], stream: Stream, snippet: Callable[[Batch], str] = lambda batch: ""
) -> Evidence:
    """Choose the reference that fits best, gather what is wrong under it, and find models of that."""
    misfits = _misfits(references, stream)
    ranked = sorted(references, key=misfits.__getitem__)
    as_good = ranked[0].reconsidered([one for one in ranked if misfits[one] == misfits[ranked[0]]], stream)
    best = as_good[0]
    _confirm(best)

    evidence = Evidence(references=tuple(as_good))
    if not any(misfits.get(best) or _misfits([best], stream)[best]):
        return sum(map(best.examine, stream()), evidence)

    sample, diagnosis = _diagnosed(best, stream)
    evidence = sum((_examined(diagnosis, batch) for batch in stream()), evidence)
    examples = best.examples_with(snippet, sample[~diagnosis.excused(sample)]) if evidence.mismatches else ()
    found = Evidence(examples=examples, diagnosis=diagnosis)
    return evidence + found + diagnosis.illustrated(sample)


def _diagnosed(reference: Reference[Any], stream: Stream) -> tuple[Batch, Diagnosis]:
    """Models are fitted to a sample of a long stream, and must then hold for all of it."""
    batches = iter(stream())
    sample, is_thinned = next(batches), False
    for batch in batches:
        joined, is_thinned = sample + batch, True
        sample = joined[reference.telling_rows(joined)]
    models = list(reference.models(sample))
    if is_thinned:
        for batch in stream():
            models = [model for model in models if not model.wrong(batch).any()]
    return sample, Diagnosis.among(models, reference, sample)


def _examined(diagnosis: Diagnosis, batch: Batch) -> Evidence:
    """An excused row counts as checked, and tells of the target's behaviour, but is no mismatch."""
    reference, excused = diagnosis.reference, diagnosis.excused(batch)
    evidence = reference.examine(batch)
    if excused.any():
        rest = Evidence() if excused.all() else reference.examine(batch[~excused])
        evidence = replace(
            evidence, mismatches=rest.mismatches, fingerprint=rest.fingerprint, groups=rest.groups
        )
    return evidence + diagnosis.tally(batch)


def _misfits(references: Sequence[Reference[Any]], stream: Stream) -> dict[Reference[Any], list[int]]:
    totals = np.sum([[one.misfit(batch) for one in references] for batch in stream()], axis=0)
    return dict(zip(references, totals.tolist(), strict=True))


def _confirm(reference: Reference[Any]) -> None:
    """The array path blames a target only after it has accepted the exact engine's answers."""
    for plain, golden in reference.golden():
        same_cases_are_free = (golden.free == golden.arrays.get("unspecified", golden.free)).all()
        if plain.wrong(golden).any() or not same_cases_are_free:
            formats = f"{golden.task.source.name} to {golden.task.to.name}"
            raise SelfCheckError(f"Floatproof's array path contradicts its vectors for {formats}")
