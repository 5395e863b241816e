"""Runs some cases again in other positions, to find those that are right in one and wrong in another."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.batch import Batch
from floatproof.operations.codes import agrees, code_and_value, mix
from floatproof.operations.evidence import Evidence, Span, of_position
from floatproof.operations.reference import Reference
from floatproof.reports.schema import Example
from floatproof.sources import placements
from floatproof.sources.placements import INDEX_LIMIT, MAX_LENGTH, Placement, crash_at, length_limit
from floatproof.targets.failure import TargetFailure
from floatproof.workers.binding import Binding

Wrong = Callable[[Batch], Array]
_WORDS = "the same input is right in one position of an array and wrong in another"


class _Run:
    """Some probes in some placements. It has a row for each lane of each placement."""

    def __init__(self, binding: Binding, probes: Batch, placed: list[Placement]) -> None:
        self.probes = probes
        self.notes: tuple[str, ...] = ()

        def run(low: int, high: int) -> Array:
            return binding.run(placements.run_placed, probes.operands, placed[low:high])

        short = (len(placed) - 1) if placed[-1].length > INDEX_LIMIT else len(placed)
        try:
            self.outputs = run(0, short)
        except TargetFailure as failure:
            raise binding.located(
                failure, short, run, lambda at: (self.held(placed[at]), str(placed[at]))
            ) from None
        if short < len(placed):
            try:
                self.outputs = np.hstack([self.outputs, run(short, len(placed))])
            except TargetFailure as failure:
                self.notes = (placements.length_limit(placed[-1].length, failure),)
                placed = placed[:short]
        self.placed = placed
        lengths = np.array([place.length for place in placed])
        self._starts = np.cumsum(lengths) - lengths
        shifts = np.array([place.first for place in placed]) - self._starts
        self.members = (np.arange(lengths.sum()) + np.repeat(shifts, lengths)) % len(probes)
        for start, place in zip(self._starts, placed, strict=True):
            if place.in_pairs:
                self.members[start : start + place.length] = place.members(len(probes))

    def held(self, placement: Placement) -> Batch:
        return self.probes[placement.members(len(self.probes))]

    def batch(self, rows: Array) -> Batch:
        return self.probes[self.members[rows]].answered(list(self.outputs[:, rows]))

    def wrong(self, is_wrong: Wrong) -> Array:
        # Only the rows that differ from their probe's first result need judging again.
        wrong = is_wrong(self.probes)[self.members]
        at_first = np.array(self.probes.results, np.uint64)[:, self.members]
        changed = np.flatnonzero((self.outputs != at_first).any(axis=0))
        wrong[changed] = is_wrong(self.batch(changed))
        return np.asarray(wrong)

    def ever(self, rows: Array) -> Array:
        """For each probe, whether any of these rows holds it."""
        return np.bincount(self.members[rows], minlength=len(self.probes)) > 0

    def place_of(self, row: int) -> tuple[Placement, int]:
        index = int(np.searchsorted(self._starts, row, side="right")) - 1
        return self.placed[index], row - int(self._starts[index])


def run_positions(
    binding: Binding,
    batch: Batch,
    so_far: Evidence,
    reference: Reference[Any],
    allowed: Sequence[Reference[Any]],
) -> Evidence:
    """Run the hardest scalar cases in every lane. `reference`, one of those `allowed`, has judged `batch`."""
    is_wrong = so_far.mismatching
    probes = reference.probes(batch)
    # An odd count, so that in a long array each probe comes round to every lane.
    probes = probes[np.arange(len(probes) | 1) % len(probes)]
    # A text is read on its own, wherever it stands.
    told_apart = "none" if binding.task.takes_text else binding.placements
    run = _Run(binding, probes, placements.placements(len(probes), told_apart))
    wrong, at_first = run.wrong(is_wrong), is_wrong(probes)
    newly_wrong, cured = run.ever(wrong) & ~at_first, run.ever(~wrong) & at_first
    if not (newly_wrong | cured).any():
        return Evidence(notes=run.notes)

    is_the_only_fault = not at_first.any() or (
        bool((cured == at_first).all())
        and _cures_all(binding, run, batch, is_wrong, ~wrong & cured[run.members])
    )
    varying, newly = wrong & (newly_wrong | cured)[run.members], probes[newly_wrong]
    distinct = newly[np.unique(newly.keys, return_index=True)[1]]
    examples = [_example(binding, run, reference, allowed, varying)] if varying.any() else []
    groups = {"position": Span.of(distinct)} if len(distinct) else {}
    found = of_position(_WORDS, len(distinct), is_the_only_fault, *examples)
    return found + Evidence(fingerprint=newly.fingerprint, groups=groups, notes=run.notes)


def _cures_all(binding: Binding, run: _Run, batch: Batch, is_wrong: Wrong, curing_rows: Array) -> bool:
    """Whether every mismatch comes out right in the first kind of array that cured one."""
    cure, _ = run.place_of(int(curing_rows.argmax()))
    if cure.in_pairs or cure.length > MAX_LENGTH:
        return False
    mismatches = batch[is_wrong(batch)]
    again = _Run(binding, mismatches, [cure._replace(first=first) for first in range(len(mismatches))])
    return bool(again.ever(~again.wrong(is_wrong)).all())


def _example(
    binding: Binding, run: _Run, reference: Reference[Any], allowed: Sequence[Reference[Any]], rows: Array
) -> Example:
    # The reference was chosen on one long array, which may be the faulty path. So blame, where there is one,
    # a result that no allowed reference would give.
    never_right = np.logical_and.reduce([rows, *(run.wrong(choice.wrong) for choice in allowed)])
    row = int((never_right if never_right.any() else rows).argmax())
    ((_, example),) = reference.examples(run.batch(np.array([row])))
    placement, lane = run.place_of(row)
    example.where, held = f"lane {lane} of {placement}", run.held(placement)
    if placement.in_pairs and lane:
        held = held[lane - 1 : lane + 1]
        before = [
            code_and_value(held.arrays[column.name][0], column.format)
            for column in held.task.operands
            if column.format
        ] or [held[:1].words(held.task.operands)]
        example.where += f", straight after {' and '.join(before)}"
    if placement.length < INDEX_LIMIT:
        example.snippet = binding.snippet(held)
    return example


_SHORT = (1, 2, 7, 31, 64)
"""The lengths of short calls. A kernel that takes several rows at a time has a tail, or a short path."""


def run_long_call(binding: Binding, probes: Batch) -> Evidence:
    """Run rows such as blocks again in short calls, and in one so long that a 16-bit index wraps."""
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
