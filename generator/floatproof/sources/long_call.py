"""Gives a block target its blocks again, in one call so long that a 16-bit index wraps."""

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.judging.judge import fingerprint_text
from floatproof.operations.rounding.examples import hex_words
from floatproof.operations.rounding.reference import agrees, mix
from floatproof.operations.task import Column, Job
from floatproof.reports.schema import Example, Result
from floatproof.sources.placements import INDEX_LIMIT
from floatproof.targets.answers import Session
from floatproof.targets.failure import TargetFailure
from floatproof.workers.binding import length_limit
from floatproof.workers.worker import Host


def check_long_call(
    host: Host, job: Job, placements: str, inputs: list[Array], outputs: list[Array], result: Result
) -> None:
    """`inputs` gave `outputs`, which are right. If they now give others, the result is amended."""
    assert job.block is not None
    if placements == "none" or not len(inputs[0]):
        return
    # C is quick enough for so many blocks. Other targets get so many elements.
    length = (INDEX_LIMIT if placements == "contiguous" else INDEX_LIMIT // job.block.size) + 65
    # An odd period, so that a wrapped index lands on another block.
    rows = np.resize(np.linspace(0, len(inputs[0]) - 1, 255).astype(int), length)
    try:
        again = host.run(Session.call, job, [column[rows] for column in inputs])
    except TargetFailure as failure:
        result.notes.append(length_limit(job, length, failure))
        return
    wrong = np.zeros(length, bool)
    for column, got, first in zip(job.outputs, again, outputs, strict=True):
        same = agrees(got, first[rows], column.format) if column.format else got == first[rows]
        wrong |= ~same.reshape(length, -1).all(axis=1)
    if not wrong.any():
        return
    places = np.flatnonzero(wrong)
    place, row = int(places[0]), int(rows[places[0]])
    result.verdict, result.cause = "fail", "position_dependent"
    result.detail = "the same block is right in a short array and wrong in a long one"
    result.mismatches = len(np.unique(rows[wrong]))
    result.fingerprint = fingerprint_text(int(mix(places.astype(np.uint64)).sum(dtype=np.uint64)))
    got_words, right_words = _words(again, place, job.outputs), _words(outputs, row, job.outputs)
    result.examples = [
        Example(
            input=_words(inputs, row, job.inputs),
            got=got_words,
            expected=right_words,
            got_value=got_words,
            expected_value=right_words,
            kind="position",
            where=f"block {place} of {length}",
        )
    ]


def _words(arrays: list[Array], row: int, columns: list[Column]) -> str:
    return " ".join(
        hex_words(array[row : row + 1], one.bits) for array, one in zip(arrays, columns, strict=True)
    )
