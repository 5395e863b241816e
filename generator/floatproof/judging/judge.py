"""The one judge. It takes answered cases, live or recorded, of any operation, in bounded memory."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from floatproof.catalog.errors import SelfCheckError
from floatproof.operations.batch import Batch
from floatproof.operations.codes import fingerprint_text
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
    former = list(map(fingerprint_text, ranked[0].former_fingerprints(ranked, stream)))
    as_good = ranked[0].reconsidered([one for one in ranked if misfits[one] == misfits[ranked[0]]], stream)
    best = as_good[0]
    _confirm(best)

    has_faults = any(misfits.get(best) or _misfits([best], stream)[best])
    evidence, rows = Evidence(references=tuple(as_good), facts={"former_fingerprints": former}), 0
    sample: Batch | None = None
    for batch in stream():
        evidence, rows = evidence + best.examine(batch), rows + len(batch)
        if has_faults:
            sample = batch if sample is None else _thinned(sample + batch, best)
    if sample is None:
        return evidence

    models = list(best.models(sample))
    if len(sample) < rows:
        for batch in stream():
            models = [model for model in models if not model.wrong(batch).any()]
    examples = best.examples_with(snippet, sample)
    return evidence + Evidence(fingerprint=best.salt, examples=examples, models=tuple(models))


def _misfits(references: Sequence[Reference[Any]], stream: Stream) -> dict[Reference[Any], list[int]]:
    totals = np.sum([[one.misfit(batch) for one in references] for batch in stream()], axis=0)
    return dict(zip(references, totals.tolist(), strict=True))


def _thinned(batch: Batch, reference: Reference[Any]) -> Batch:
    return batch[reference.telling_rows(batch)]


def _confirm(reference: Reference[Any]) -> None:
    """The array path blames a target only after it has accepted the exact engine's answers."""
    for plain, golden in reference.golden():
        same_cases_are_free = (golden.free == golden.arrays.get("unspecified", golden.free)).all()
        if plain.wrong(golden).any() or not same_cases_are_free:
            formats = f"{golden.task.source.name} to {golden.task.to.name}"
            raise SelfCheckError(f"Floatproof's array path contradicts its vectors for {formats}")
