"""The largest magnitudes that a band of rows cannot show: those of tall blocks, and of whole matrices."""

from collections.abc import Sequence

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import values_of
from floatproof.catalog.block import WHOLE, Extent
from floatproof.sources.checkpoints.original import SLAB, Original, row_ranges


class Largest:
    """Of each matrix of an original. Each is found when it is first asked for."""

    words = ""

    def __init__(self, original: Original) -> None:
        self.original = original
        self._grids: dict[tuple[int, Extent], Array] = {}

    def in_blocks(self, matrix: int, extent: Extent) -> Array:
        if (matrix, extent) not in self._grids:
            self._grids[matrix, extent] = self._find(matrix, extent)
        return self._grids[matrix, extent]

    def in_matrix(self, matrix: int) -> float:
        return float(self.in_blocks(matrix, WHOLE).item())

    def _find(self, matrix: int, extent: Extent) -> Array:
        original, sides = self.original, self.original.sides
        assert sides is not None
        ranks = np.zeros(extent.counts(sides[1:]), np.uint64)
        starts = np.arange(0, sides.columns, extent.columns or sides.columns)
        height = extent.rows or sides.rows
        for start, stop in row_ranges(0, sides.rows, sides.columns, SLAB):
            slab = original.read(matrix, start, stop)
            for block_row in range(start // height, -(-stop // height)):
                rows = slab[max(block_row * height - start, 0) : (block_row + 1) * height - start]
                of_columns = (rows & original.format.rank_mask).max(axis=0)
                ranks[block_row] = np.maximum(ranks[block_row], np.maximum.reduceat(of_columns, starts))
        return values_of(ranks, original.format)


class Shared(Largest):
    """Where several matrices that each have one scale, or one tensor scale, have agreed on it."""

    def __init__(self, own: Largest, group: Sequence[Largest], is_of_the_stack: bool) -> None:
        super().__init__(own.original)
        self._own, self._group, self._is_of_the_stack = own, group, is_of_the_stack
        self.words = "the largest magnitude of its " + ("stack" if is_of_the_stack else "fused group")

    def _find(self, matrix: int, extent: Extent) -> Array:
        own = self._own.in_blocks(matrix, extent)
        if own.size > 1:
            return own
        stacks = ((one, range(len(one.original.matrices))) for one in self._group)
        found = [
            one.in_matrix(index)
            for one, indices in stacks
            for index in (indices if self._is_of_the_stack else indices[matrix : matrix + 1])
        ]
        return np.full((1, 1), max(found))
