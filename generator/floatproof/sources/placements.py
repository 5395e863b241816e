"""Runs sensitive inputs in every lane of short, long, offset and strided arrays, and after one another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array, aligned_buffer
from floatproof.operations.rounding.batch import distance_from_tie, is_kind, kinds_of
from floatproof.operations.rounding.reference import Batch, Oracle
from floatproof.operations.task import Job
from floatproof.targets.answers import Session

MAX_LENGTH = 65
INDEX_LIMIT = 1 << 16
"""Where a 16-bit index wraps."""
_MAX_LANES = 64
_WRONG_PROBES = 16


class Placement(NamedTuple):
    """An array whose lane i holds sensitive input number first + i, round and round."""

    first: int
    length: int
    offset: int = 0
    stride: int = 1
    in_pairs: bool = False
    """Instead, each input follows each other one, which shows a target that remembers the last."""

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


def sensitive(batch: Batch, oracle: Oracle) -> Batch:
    """The hardest input of each kind, sign, parity and side of a tie, and some that have come out wrong."""
    batch = batch[~shift.unspecified(batch.parts, oracle.target)]
    parts, kinds = batch.parts, kinds_of(batch.inputs, batch.source, oracle.target)
    split = shift.split_at(parts, oracle.target)
    in_range = ~is_kind(kinds, "overflow") & parts.finite
    distance = np.where(in_range, distance_from_tie(split), 0)
    order = np.lexsort((batch.inputs & batch.source.rank_mask, distance))
    traits = [parts.negative, in_range & ((split.rank & 1) == 1), in_range & (split.fraction > shift.HALF)]
    key = (kinds.astype(np.int64) << 3) | (traits[0] << 2) | (traits[1] << 1) | traits[2]
    chosen = order[np.unique(key[order], return_index=True)[1]]
    ends = [1, batch.source.max_rank, batch.source.rank_mask, (1 << batch.source.bits) - 1]
    extremes = np.intersect1d(batch.inputs, np.array(ends, batch.inputs.dtype), return_indices=True)[1]
    wrong = np.flatnonzero(oracle.wrong(batch))
    rows = np.unique(np.concatenate([chosen, extremes, wrong[:: len(wrong) // _WRONG_PROBES + 1]]))
    # An odd count, so that in a long array each input comes round to every lane.
    return batch[np.resize(rows, len(rows) | 1)]


def placements(count: int, told_apart: str) -> list[Placement]:
    """`told_apart` is an offer's `placements`. Even a target that takes no arrays has an order of calls."""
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


def run_placed(session: Session, job: Job, columns: Sequence[Array], placed: Sequence[Placement]) -> Array:
    """The outputs of all the placements, one after another."""
    call = session.caller(job)
    room = max(one.first + one.offset + one.length * one.stride for one in placed)
    cycles = [np.resize(column, room) for column in columns]
    aligned = [aligned_buffer(room, column.dtype) for column in columns]
    outputs = np.empty(sum(one.length for one in placed), np.uint64)
    done = 0
    for placement in placed:
        first, length, offset, stride, in_pairs = placement
        views = [buffer[offset : offset + length * stride : stride] for buffer in aligned]
        for view, cycle in zip(views, cycles, strict=True):
            view[...] = (
                cycle[placement.members(len(columns[0]))] if in_pairs else cycle[first : first + length]
            )
        outputs[done : done + length] = call(*views)[0]
        done += length
    return outputs
