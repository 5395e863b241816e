"""Every case of a task, by number. They are judged beside the target, and only evidence comes back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import CHUNK, Array, aligned_buffer, unsigned
from floatproof.operations.batch import Batch
from floatproof.operations.diagnosis import Diagnosis
from floatproof.operations.evidence import MAX_FIRST_WRONG, MAX_RANGES, RAISED, Evidence, Scope
from floatproof.operations.reference import Reference
from floatproof.operations.task import Task, Test
from floatproof.reports.schema import Example, Shard
from floatproof.sources.vectors import RAISES_ON_UNSPECIFIED
from floatproof.targets.answers import Call
from floatproof.targets.base import Implementation
from floatproof.targets.failure import TargetFailure
from floatproof.workers.binding import Binding
from floatproof.workers.pool import Pool
from floatproof.workers.worker import Worker

_PIECES, _FEWEST_PIECES = 256, 32
_ROW = 1 << 13


class _Judges(NamedTuple):
    reference: Reference[Any]
    diagnosis: Diagnosis
    skips_free: bool
    skips_overflows: bool
    """Whether to leave out overflows, on which the target would raise."""

    def skipped(self, batch: Batch) -> Array | None:
        if not (self.skips_free or self.skips_overflows):
            return None
        rows = batch.free & self.skips_free
        if self.skips_overflows:
            rows |= batch.overflows
        return rows if rows.any() else None


def run_sweep(
    binding: Binding,
    reference: Reference[Any],
    so_far: Evidence,
    pool: Pool,
    shard: Shard | None,
    advance: Callable[[float], None],
) -> Evidence:
    task = binding.task
    size, note = task.sweep_size()
    notes = [note] if note else []
    if not size:
        return Evidence(notes=tuple(notes))
    index, count = (shard.index, shard.count) if shard else (1, 1)
    start, stop = size * (index - 1) // count, size * index // count
    step = max(size // _PIECES, min(binding.chunk, size // _FEWEST_PIECES), 1 << 16)
    diagnosis = so_far.diagnosis or Diagnosis(reference, (), frozenset(), {})
    judges = _Judges(reference, diagnosis, RAISES_ON_UNSPECIFIED in so_far.marks, RAISED in so_far.marks)
    piece = partial(_piece, task, judges, binding.chunk)
    found = pool.map(
        (partial(piece, low, min(low + step, stop)) for low in range(start, stop, step)), advance
    )
    widths = tuple(column.bits for column in task.operands)
    swept = sum(found, Evidence(scope=Scope(_is_sampled(task), str(reference), widths, is_shard=count > 1)))
    if swept.edges is not None:
        swept += reference.measure_seams(swept.edges)

    examples: tuple[Example, ...] = ()
    if (wrong := swept.first_wrong) is not None:
        shown = {example.input for example in so_far.examples}
        is_new = [wrong[row : row + 1].words(task.operands) not in shown for row in range(len(wrong))]
        examples = reference.examples_with(binding.snippet_that_shows, wrong[np.array(is_new)])
    return Evidence(swept=swept, examples=examples, notes=tuple(notes))


def _piece(task: Task, judges: _Judges, chunk: int, start: int, stop: int, worker: Worker) -> Evidence:
    binding = Binding(worker, task)
    worker.load(_prepare, task, judges)

    def attempt(low: int, high: int) -> Evidence:
        return binding.run(_sweep, task, judges, chunk, start + low, start + high)

    try:
        return attempt(0, stop - start)
    except TargetFailure as failure:
        raise binding.located(
            failure, stop - start, attempt, lambda at: (_cases(task, start + at, 1), "")
        ) from None


def _is_sampled(task: Task) -> bool:
    return task.sweep_size()[0] < (1 << task.operand_bits)


def _cases(task: Task, first: int, count: int) -> Any:
    return task.numbered(np.arange(first, first + count, dtype=np.uint64))


# These run beside the target.


def _prepare(implementation: Implementation, task: Task, judges: _Judges) -> None:
    """Build the tables now, so that their time does not count against the target."""
    _quick_test(task, judges.reference)


@lru_cache(maxsize=2)
def _quick_test(task: Task, reference: Reference[Any]) -> Test | None:
    return task.quick_test(reference)


def _by_computing(
    task: Task, judge: Reference[Any], measured: list[Evidence], first: int, *results: Array
) -> Array:
    wrong = []
    for row in range(0, len(results[0]), CHUNK):
        answers = [column[row : row + CHUNK] for column in results]
        # The operands are made again, since the target may have written to them.
        batch = _cases(task, first + row, len(answers[0])).answered(answers)
        wrong.append(judge.wrong(batch))
        if (found := judge.measure(batch)).edges is not None:
            measured.append(found)
    return np.concatenate(wrong)


def _sweep(call: Call, task: Task, judges: _Judges, chunk: int, start: int, stop: int) -> Evidence:
    counter = _Counter(chunk, unsigned(min(task.operand_bits, 64)))
    measured: list[Evidence] = []
    test = _quick_test(task, judges.reference) or partial(_by_computing, task, judges.reference, measured)
    evidence, unasked = Evidence(), 0
    for first in range(start, stop, chunk):
        batch = task.numbered(counter.fill(first)[: stop - first])
        if judges.skips_overflows:
            unasked += int(batch.overflows.sum())
        skipped = judges.skipped(batch)
        results = call(*batch.operands) if skipped is None else _results_without(skipped, call, batch)
        for numbers, answers in _wrong_cases(test, first, results, skipped):
            evidence += _evidence_of(task, judges, numbers, answers, evidence)
    return replace(sum(measured, evidence), checked=stop - start - unasked)


def _results_without(skipped: Array, call: Call, batch: Batch) -> list[Array]:
    results = np.zeros((len(batch.task.results), len(batch)), np.uint64)
    if not skipped.all():
        results[:, ~skipped] = call(*batch[~skipped].operands)
    return list(results)


def _wrong_cases(
    test: Test, first: int, results: Sequence[Array], skipped: Array | None
) -> Iterator[tuple[Array, list[Array]]]:
    """The numbers and results of the wrong cases, some at a time."""
    wrong = test(first, *results)
    if not wrong.any():
        return
    rows = np.flatnonzero(wrong)
    if skipped is not None:
        rows = rows[~skipped[rows]]
    for at in range(0, len(rows), CHUNK):
        some = rows[at : at + CHUNK]
        yield (some + first).view(np.uint64), [column[some] for column in results]


def _evidence_of(
    task: Task, judges: _Judges, numbers: Array, results: list[Array], so_far: Evidence
) -> Evidence:
    """The evidence of some wrong rows."""
    wrong, diagnosis = task.numbered(numbers).answered(results), judges.diagnosis
    evidence = judges.reference.attributed(diagnosis, wrong)
    if any(found.cause is None and found not in so_far.attributions for found in evidence.attributions):
        evidence += judges.reference.examples_of_causes(diagnosis, wrong)
    if (excused := diagnosis.excused(wrong)).all():
        return evidence
    if excused.any():
        wrong, numbers = wrong[~excused], numbers[~excused]
    ranges = []
    if not _is_sampled(task) and len(so_far.ranges) <= MAX_RANGES:
        gaps = np.flatnonzero(np.diff(numbers) != 1)[: MAX_RANGES + 1]
        firsts, lasts = numbers[np.append(0, gaps + 1)], numbers[np.append(gaps, -1)]
        ranges = list(zip(firsts.tolist(), lasts.tolist(), strict=True))
    first_wrong = wrong[np.arange(min(len(wrong), MAX_FIRST_WRONG))]
    return evidence + Evidence(
        mismatches=len(wrong), fingerprint=wrong.fingerprint, ranges=tuple(ranges), first_wrong=first_wrong
    )


class _Counter:
    """Writes consecutive numbers into one buffer, from a row of offsets small enough to stay in cache."""

    def __init__(self, size: int, dtype: np.dtype[Any]) -> None:
        self._buffer = aligned_buffer(size, dtype)
        self._offsets = aligned_buffer(_ROW, dtype)
        self._offsets[:] = np.arange(_ROW)
        self._rows = np.arange(0, size, _ROW)[:, None]

    def fill(self, first: int) -> Array:
        starts = (self._rows + first).astype(self._buffer.dtype)
        np.add(self._offsets, starts, self._buffer.reshape(-1, _ROW))
        return self._buffer
