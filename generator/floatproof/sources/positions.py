"""Finds inputs that are right in one position of an array and wrong in another."""

from dataclasses import replace

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.judging.judge import Groups, Judgement, fingerprint_text
from floatproof.operations.rounding.examples import MAX_EXAMPLES, code_and_value, examples_of
from floatproof.operations.rounding.reference import Batch, Oracle, agrees, fingerprint
from floatproof.operations.task import Job
from floatproof.reports.schema import Example, Result
from floatproof.sources import placements as position
from floatproof.sources.placements import INDEX_LIMIT, Placement
from floatproof.targets.answers import Session
from floatproof.targets.failure import TargetFailure
from floatproof.workers.binding import failed, length_limit
from floatproof.workers.worker import Host, find_culprit

_CAUSE = "position_dependent"
_WORDS = "the same input is right in one position of an array and wrong in another"


class _Run:
    """Some inputs in some placements. It has a row for each lane of each placement."""

    def __init__(self, host: Host, job: Job, probes: Batch, placed: list[Placement]) -> None:
        self.probes, self.notes = probes, []

        def run(low: int, high: int) -> Array:
            return host.run(position.run_placed, job, probes.arguments, placed[low:high])

        short = (len(placed) - 1) if placed[-1].length > INDEX_LIMIT else len(placed)
        try:
            self.outputs = run(0, short)
        except TargetFailure as failure:
            if found := find_culprit(host, failure, short, run):
                culprit = placed[found[0]]
                raise failed(host, job, found[1], self.arrays(culprit), str(culprit)) from None
            raise failed(host, job, failure, None) from None
        if short < len(placed):
            try:
                self.outputs = np.concatenate([self.outputs, run(short, len(placed))])
            except TargetFailure as failure:
                self.notes.append(length_limit(job, placed[-1].length, failure))
                placed = placed[:short]
        self.placed = placed
        lengths = np.array([one.length for one in placed])
        self._starts = np.cumsum(lengths) - lengths
        shifts = np.array([one.first for one in placed]) - self._starts
        self.members = (np.arange(len(self.outputs)) + np.repeat(shifts, lengths)) % len(probes)
        for start, one in zip(self._starts, placed, strict=True):
            if one.in_pairs:
                self.members[start : start + one.length] = one.members(len(probes))

    def arrays(self, placement: Placement) -> list[Array]:
        return self.probes[placement.members(len(self.probes))].arguments

    def wrong(self, oracle: Oracle) -> Array:
        return ~agrees(
            self.outputs, oracle.expected(self.probes)[self.members], oracle.target, oracle.nan_codes
        )

    def ever(self, rows: Array) -> Array:
        """For each input, whether any of these rows holds it."""
        return np.bincount(self.members[rows], minlength=len(self.probes)) > 0

    def place_of(self, row: int) -> tuple[Placement, int]:
        index = int(np.searchsorted(self._starts, row, side="right")) - 1
        return self.placed[index], row - int(self._starts[index])


def check_positions(
    host: Host, job: Job, batch: Batch, judgement: Judgement, placements: str, result: Result
) -> bool:
    """Returns whether position matters, and if so, amends the result."""
    oracle = judgement.oracle
    probes = position.sensitive(batch, oracle)
    run = _Run(host, job, probes, position.placements(len(probes), placements))
    result.notes += run.notes
    wrong, at_first = run.wrong(oracle), oracle.wrong(probes)
    newly_wrong, cured = run.ever(wrong) & ~at_first, run.ever(~wrong) & at_first
    if not (newly_wrong | cured).any():
        return False

    if not at_first.any() or (
        (cured == at_first).all() and _cures_all(host, job, run, batch, oracle, ~wrong & cured[run.members])
    ):
        in_one_array = f"; in one long array, {result.detail}" if result.cause else ""
        result.cause, result.detail = _CAUSE, _WORDS + in_one_array
    elif result.cause:
        result.cause, result.detail = f"{result.cause}+{_CAUSE}", f"{result.detail}; {_WORDS}"
    else:
        result.detail = f"{_WORDS}, and some inputs are wrong in every position that was tried"
    if (varying := wrong & (newly_wrong | cured)[run.members]).any():
        result.examples = [_example(host, job, run, judgement, varying), *result.examples][:MAX_EXAMPLES]
    newly, groups = probes[newly_wrong], Groups(oracle.source)
    groups.add("position", np.unique(newly.inputs))
    result.groups += groups.listed()
    result.verdict = "fail"
    result.mismatches += len(np.unique(newly.inputs))
    earlier = int(result.fingerprint or "0", 16)
    result.fingerprint = fingerprint_text(earlier + fingerprint(newly.inputs, newly.outputs, oracle.target))
    return True


def _cures_all(host: Host, job: Job, run: _Run, batch: Batch, oracle: Oracle, curing_rows: Array) -> bool:
    """Whether every mismatch comes out right in the first kind of array that cured one."""
    cure, _ = run.place_of(int(curing_rows.argmax()))
    mismatches = batch[oracle.wrong(batch)]
    if cure.in_pairs or cure.length > position.MAX_LENGTH:
        return False
    again = _Run(host, job, mismatches, [cure._replace(first=first) for first in range(len(mismatches))])
    return bool(again.ever(~again.wrong(oracle)).all())


def _example(host: Host, job: Job, run: _Run, judgement: Judgement, rows: Array) -> Example:
    # The policy was fitted on one long array, which may be the faulty path. So blame, where there is one, a
    # result that no allowed mode would give.
    never_right = rows.copy()
    for mode in judgement.allowed:
        never_right &= run.wrong(replace(judgement.oracle, mode=mode))
    row = int((never_right if never_right.any() else rows).argmax())
    one = replace(run.probes[run.members[row : row + 1]], outputs=run.outputs[row : row + 1])
    (example,), (placement, lane) = examples_of(one, judgement.oracle), run.place_of(row)
    example.where = f"lane {lane} of {placement}"
    arrays = run.arrays(placement)
    if placement.in_pairs and lane:
        arrays = [column[lane - 1 : lane + 1] for column in arrays]
        example.where += f", straight after {code_and_value(int(arrays[0][0]), judgement.oracle.source)}"
    if placement.length < INDEX_LIMIT:
        example.snippet = host.run(Session.snippet, job, arrays)
    return example
