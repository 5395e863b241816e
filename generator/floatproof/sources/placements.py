"""Where a case can stand: in any lane of a short, long, offset or strided array, and after any other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, aligned_buffer
from floatproof.targets.answers import Call
from floatproof.targets.failure import HOW_TO_REFUSE, TargetFailure

MAX_LENGTH = 65
INDEX_LIMIT = 1 << 16
"""The length at which a 16-bit index wraps."""
_MAX_LANES = 64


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
    if told_apart == "none":
        return [pairs]
    shapes = [(length, 0, 1) for length in range(1, MAX_LENGTH + 1)]
    shapes += [(length, offset, 1) for length in (4, MAX_LENGTH) for offset in (1, 2, 3, 7)]
    shapes += [
        (length, 0, stride) for length in (4, MAX_LENGTH) for stride in (2, 3) if told_apart == "strided"
    ]
    short = [Placement(first, *shape) for shape in shapes for first in range(count)]
    return [*short, Placement(0, _MAX_LANES * count), pairs, Placement(0, INDEX_LIMIT + 2 * count)]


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
