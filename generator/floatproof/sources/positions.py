"""Runs some cases again in other positions, to find those that are right in one and wrong in another."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.batch import Batch
from floatproof.operations.codes import code_and_value
from floatproof.operations.evidence import Evidence, Span, of_position
from floatproof.operations.reference import Reference
from floatproof.reports.schema import Example
from floatproof.sources import placements
from floatproof.sources.placements import INDEX_LIMIT, MAX_LENGTH, Placement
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
        lengths = np.array([one.length for one in placed])
        self._starts = np.cumsum(lengths) - lengths
        shifts = np.array([one.first for one in placed]) - self._starts
        self.members = (np.arange(lengths.sum()) + np.repeat(shifts, lengths)) % len(probes)
        for start, one in zip(self._starts, placed, strict=True):
            if one.in_pairs:
                self.members[start : start + one.length] = one.members(len(probes))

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
    binding: Binding, batch: Batch, so_far: Evidence, allowed: Sequence[Reference[Any]]
) -> Evidence:
    """`batch` has the target's first answers, judged in `so_far` by one of the `allowed` references."""
    reference, is_wrong = so_far.references[0], so_far.mismatching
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
    never_right = np.logical_and.reduce([rows, *(run.wrong(one.wrong) for one in allowed)])
    row = int((never_right if never_right.any() else rows).argmax())
    ((_, example),) = reference.examples(run.batch(np.array([row])))
    placement, lane = run.place_of(row)
    example.where, held = f"lane {lane} of {placement}", run.held(placement)
    if placement.in_pairs and lane:
        held = held[lane - 1 : lane + 1]
        before = [
            code_and_value(held.arrays[one.name][0], one.format) for one in held.task.operands if one.format
        ] or [held[:1].words(held.task.operands)]
        example.where += f", straight after {' and '.join(before)}"
    if placement.length < INDEX_LIMIT:
        example.snippet = binding.snippet(held)
    return example
