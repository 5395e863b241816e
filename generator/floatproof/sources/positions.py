"""Runs some cases again in other positions, to find those that are right in one and wrong in another.

A case is put in every lane of short, long, offset and strided arrays, and after every other case.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, aligned_buffer
from floatproof.operations.accuracy import errors_only
from floatproof.operations.batch import Batch
from floatproof.operations.codes import agrees, code_and_value, mix
from floatproof.operations.evidence import Evidence, Span, of_position
from floatproof.operations.reference import Reference
from floatproof.reports.schema import Example
from floatproof.targets.answers import Call
from floatproof.targets.failure import HOW_TO_REFUSE, TargetFailure
from floatproof.workers.binding import Binding

MAX_LENGTH = 65
INDEX_LIMIT = 1 << 16
"""The length at which a 16-bit index wraps."""
_MAX_LANES = 64
_WORDS = "the same input gives the right result in one position of an array, and a wrong result in another"


class Placement(NamedTuple):
    """An array whose lane i holds probe number first + i, round and round."""

    first: int
    length: int
    offset: int = 0
    stride: int = 1
    in_pairs: bool = False
    """Whether each input follows each other one instead. That shows a target that remembers the last."""

    def __str__(self) -> str:
        offset = f", offset {self.offset}" if self.offset else ""
        stride = f", stride {self.stride}" if self.stride > 1 else ""
        return f"an array of length {self.length}{offset}{stride}"

    def members(self, count: int) -> Array:
        if self.in_pairs:
            return _every_pair(count)
        return np.arange(self.first, self.first + self.length) % count


def _every_pair(count: int) -> Array:
    """A de Bruijn sequence: 0 0 1 0 2 1 1 2 2 0 has each pair of three numbers once."""
    sequence = []
    for low in range(count):
        sequence.append(low)
        for high in range(low + 1, count):
            sequence += [low, high]
    return np.array([*sequence, 0])


def placements(count: int, told_apart: str) -> list[Placement]:
    """Every placement of `count` probes that a target can tell apart, by its offer's `placements`."""
    pairs = Placement(0, count * count + 1, in_pairs=True)
    if told_apart in ("none", "few"):
        return [pairs]
    shapes = [(length, 0, 1) for length in range(1, MAX_LENGTH + 1)]
    shapes += [(length, offset, 1) for length in (4, MAX_LENGTH) for offset in (1, 2, 3, 7)]
    shapes += [
        (length, 0, stride) for length in (4, MAX_LENGTH) for stride in (2, 3) if told_apart == "strided"
    ]
    short = [Placement(first, *shape) for shape in shapes for first in range(count)]
    return [*short, Placement(0, _MAX_LANES * count), pairs, Placement(0, INDEX_LIMIT + 2 * count)]


def _all_short(count: int, told_apart: str) -> list[Placement]:
    """Every case in an array that is shorter than any vector and in arrays with each tail, and some alone."""
    lengths, singles = ((7,), 256) if told_apart == "few" else ((3, 15, 63), 2048)
    short = [Placement(first, length) for length in lengths for first in range(0, count, length)]
    alone = [Placement(first, 1) for first in range(0, count, count // singles | 1)]
    return [*short, *[Placement(0, count, stride=2)] * (told_apart == "strided"), *alone]


def run_placed(call: Call, columns: Sequence[Array], placed: Sequence[Placement]) -> Array:
    """Call the target on each placement. Each result gets one row, with the placements one after another."""
    room = max(place.first + place.offset + place.length * place.stride for place in placed)
    cycles = [np.resize(column, room) for column in columns]
    aligned = [aligned_buffer(room, column.dtype) for column in columns]
    answers = []
    for placement in placed:
        first, length, offset, stride, in_pairs = placement
        views = [buffer[offset : offset + length * stride : stride] for buffer in aligned]
        for view, cycle in zip(views, cycles, strict=True):
            view[...] = (
                cycle[placement.members(len(columns[0]))] if in_pairs else cycle[first : first + length]
            )
        answers.append(np.array(call(*views), np.uint64))
    return np.hstack(answers)


def length_limit(length: int, failure: TargetFailure) -> str:
    """The note for a target that refuses a long array, or calls C's abort. Any other failure is an error."""
    if not (failure.is_refusal or failure.message.endswith("(SIGABRT)")):
        raise crash_at(length, failure)
    return f"Long arrays were not checked. At length {length:,}, {failure.message}"


def crash_at(length: int, failure: TargetFailure) -> TargetFailure:
    """The error for an array that the target neither answered nor refused."""
    hint = f". {HOW_TO_REFUSE}" if failure.how == "raised" else ""
    return TargetFailure("located", f"on an array of length {length:,}, {failure.message}{hint}")


Wrong = Callable[[Batch], Array]


class _Run:
    """One run of probes in several placements. It has a row for each lane of each placement."""

    def __init__(self, binding: Binding, probes: Batch, placed: list[Placement]) -> None:
        self.probes = probes
        self.notes: tuple[str, ...] = ()

        def run(low: int, high: int) -> Array:
            return binding.run(run_placed, probes.operands, placed[low:high])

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
                self.notes = (length_limit(placed[-1].length, failure),)
                placed = placed[:short]
        self.placed = placed
        lengths = np.array([place.length for place in placed])
        self._starts = np.cumsum(lengths) - lengths
        shifts = np.array([place.first for place in placed]) - self._starts
        self.members = (np.arange(lengths.sum()) + np.repeat(shifts, lengths)) % len(probes)
        for start, place in zip(self._starts, placed, strict=True):
            if place.in_pairs:
                self.members[start : start + place.length] = place.members(len(probes))
        at_first = np.array(probes.results, np.uint64)[:, self.members]
        self.changed = np.flatnonzero((self.outputs != at_first).any(axis=0))
        """The rows that differ from their probe's first result. Only they need judging again."""

    def held(self, placement: Placement) -> Batch:
        return self.probes[placement.members(len(self.probes))]

    def batch(self, rows: Array) -> Batch:
        return self.probes[self.members[rows]].answered(list(self.outputs[:, rows]))

    def wrong(self, is_wrong: Wrong) -> Array:
        wrong = is_wrong(self.probes)[self.members]
        wrong[self.changed] = is_wrong(self.batch(self.changed))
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
    # A text is read on its own, wherever it stands.
    told_apart, found = "none" if binding.task.takes_text else binding.placements, Evidence()
    if binding.task.needs_short_arrays and told_apart != "none" and len(asked := batch[~batch.free]):
        found = _compared(
            binding,
            _Run(binding, asked, _all_short(len(asked), told_apart)),
            None,
            so_far,
            reference,
            allowed,
        )
    if found.position or not len(probes := reference.probes(batch)):
        return found
    # An odd count, so that in a long array each probe comes round to every lane.
    probes = probes[np.arange(len(probes) | 1) % len(probes)]
    run = _Run(binding, probes, placements(len(probes), told_apart))
    return found + _compared(binding, run, batch, so_far, reference, allowed)


def _compared(
    binding: Binding,
    run: _Run,
    batch: Batch | None,
    so_far: Evidence,
    reference: Reference[Any],
    allowed: Sequence[Reference[Any]],
) -> Evidence:
    """How a run's results differ from the first ones. If it ran only probes, `batch` has all the cases.

    Otherwise the long array's own faults stay findings, even where a short array is right.
    """
    is_wrong, probes = so_far.mismatching, run.probes
    wrong, at_first = run.wrong(is_wrong), is_wrong(probes)
    newly_wrong, cured = run.ever(wrong) & ~at_first, run.ever(~wrong) & at_first
    accuracy = reference.measure(run.batch(run.changed)).accuracy if len(run.changed) else None
    seen = Evidence(notes=run.notes, accuracy=accuracy and errors_only(accuracy))
    if not (newly_wrong | cured).any():
        return seen

    is_the_only_fault = not at_first.any() or (
        batch is not None
        and bool((cured == at_first).all())
        and _cures_all(binding, run, batch, is_wrong, ~wrong & cured[run.members])
    )
    varying, newly = wrong & (newly_wrong | cured)[run.members], probes[newly_wrong]
    distinct = newly[np.unique(newly.keys, return_index=True)[1]]
    examples = [_example(binding, run, reference, allowed, varying)] if varying.any() else []
    groups = {"position": Span.of(distinct)} if len(distinct) else {}
    found = of_position(
        _WORDS, len(distinct), is_the_only_fault, *examples, inputs=reference.ranges(probes, newly_wrong)
    )
    return found + seen + Evidence(fingerprint=newly.fingerprint, groups=groups)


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
        example.where += f", directly after {' and '.join(before)}"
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
                notes=(f"Some short arrays were rejected. At length {length}, {failure.message}",)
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
    words = (
        f"the same {task.row_noun} gives the right result in a {right_in} array, and a wrong result in a "
        f"{wrong_in} array"
    )
    fingerprint = int(mix(places.astype(np.uint64)).sum(dtype=np.uint64))
    return of_position(words, len(np.unique(rows[wrong])), True, example) + Evidence(fingerprint=fingerprint)
