"""Runs wide rows, such as blocks, again in one call so long that a 16-bit index wraps."""

import numpy as np

from floatproof.operations.batch import Batch
from floatproof.operations.codes import agrees, mix
from floatproof.operations.evidence import Evidence, of_position
from floatproof.reports.schema import Example
from floatproof.sources.placements import INDEX_LIMIT, length_limit
from floatproof.targets.failure import TargetFailure
from floatproof.workers.binding import Binding


def run_long_call(binding: Binding, probes: Batch) -> Evidence:
    """The probes' results are right, so any other is wrong."""
    task = binding.task
    if binding.placements == "none" or not len(probes):
        return Evidence()
    # C is quick enough for so many rows. Other targets get so many elements.
    width = max(column.width or 1 for column in task.operands + task.results)
    length = (INDEX_LIMIT if binding.placements == "contiguous" else INDEX_LIMIT // width) + 65
    # An odd period, so that a wrapped index lands on another row.
    rows = np.resize(np.linspace(0, len(probes) - 1, 255).astype(int), length)
    first = probes[rows]
    try:
        again = binding.call(first)
    except TargetFailure as failure:
        return Evidence(notes=(length_limit(length, failure),))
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
    words = f"the same {task.row_noun} is right in a short array and wrong in a long one"
    fingerprint = int(mix(places.astype(np.uint64)).sum(dtype=np.uint64))
    return of_position(words, len(np.unique(rows[wrong])), True, example) + Evidence(fingerprint=fingerprint)
