"""Runs wide rows, such as blocks, again in short calls, and in one so long that a 16-bit index wraps."""

import numpy as np

from floatproof.operations.batch import Batch
from floatproof.operations.codes import agrees, mix
from floatproof.operations.evidence import Evidence, of_position
from floatproof.reports.schema import Example
from floatproof.sources.placements import INDEX_LIMIT, crash_at, length_limit
from floatproof.targets.failure import TargetFailure
from floatproof.workers.binding import Binding

_SHORT = (1, 2, 7, 31, 64)
"""A kernel that takes several rows at a time has a tail, and may have a path for few rows."""


def run_long_call(binding: Binding, probes: Batch) -> Evidence:
    """The probes' results are right, so any other is wrong."""
    task = binding.task
    if binding.placements == "none" or not len(probes):
        return Evidence()
    # C is quick enough for so many rows. Other targets get so many elements.
    width = max(column.width or 1 for column in task.operands + task.results)
    longest = (INDEX_LIMIT if binding.placements == "contiguous" else INDEX_LIMIT // width) + 65
    evidence = Evidence()
    for length in (*_SHORT, longest):
        try:
            if (found := _at_length(binding, probes, length)).mismatches:
                return evidence + found
        except TargetFailure as failure:
            if length == longest:
                return evidence + Evidence(notes=(length_limit(length, failure),))
            if not failure.is_refusal:
                raise crash_at(length, failure) from None
            evidence = Evidence(
                notes=(f"It refused some short arrays. At length {length}, {failure.message}",)
            )
    return evidence


def _at_length(binding: Binding, probes: Batch, length: int) -> Evidence:
    task = binding.task
    # An odd period, so that a wrapped index lands on another row.
    rows = np.resize(np.linspace(0, len(probes) - 1, 255).astype(int), length)
    first = probes[rows]
    again = binding.call(first)
    wrong = np.zeros(length, bool)
    for column, got, right in zip(task.results, again.results, first.results, strict=True):
        same = agrees(got, right, column.format) if column.format else got == right
        wrong |= ~same.reshape(length, -1).all(axis=1)
    if not wrong.any():
        return Evidence()
    places = np.flatnonzero(wrong)
    got_words, right_words = (batch[places[:1]].words(task.results) for batch in (again, first))
    example = Example(
        input=first[places[:1]].words(task.operands),
        got=got_words,
        expected=right_words,
        got_value=got_words,
        expected_value=right_words,
        kind="position",
        where=f"{task.row_noun} {places[0]} of {length}",
    )
    right_in, wrong_in = ("long", "short") if length in _SHORT else ("short", "long")
    words = f"the same {task.row_noun} is right in a {right_in} array and wrong in a {wrong_in} one"
    fingerprint = int(mix(places.astype(np.uint64)).sum(dtype=np.uint64))
    return of_position(words, len(np.unique(rows[wrong])), True, example) + Evidence(fingerprint=fingerprint)
