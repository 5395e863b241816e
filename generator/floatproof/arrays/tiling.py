"""Tensors cut into runs: rows of one width that each lie within one block, whatever the blocks' extent."""

import math

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.block import Extent

_RUN = 32
_LONGEST_RUN = 1 << 16


def run_width(extent: Extent) -> int:
    columns = extent.columns or _RUN
    return columns if columns <= _RUN else math.gcd(columns, _RUN)


class Tiling:
    """Blocks lie over the last two axes, and one for the whole tensor over all of them."""

    def __init__(self, shape: tuple[int, ...], extent: Extent, long_runs: bool = False) -> None:
        self.shape, self.width = shape, run_width(extent)
        across = extent.columns or shape[-1]
        if long_runs and 0 < across <= min(shape[-1], _LONGEST_RUN):
            self.width = across
        self._run_shape = (*shape[:-1], -(-shape[-1] // self.width))

    def runs(self, array: Array) -> Array:
        """A row's last run is padded with zeros."""
        if padding := -array.shape[-1] % self.width:
            array = np.concatenate([array, np.zeros((*array.shape[:-1], padding), array.dtype)], axis=-1)
        return array.reshape(-1, self.width)

    def joined(self, runs: Array) -> Array:
        return runs.reshape(*self.shape[:-1], self._run_shape[-1] * self.width)[..., : self.shape[-1]]

    def largest(self, of_runs: Array, extent: Extent) -> Array:
        """From an item for each run, the largest in each block."""
        grid = of_runs.reshape(self._run_shape)
        for axis, side in enumerate(self._sides(extent)):
            with np.errstate(invalid="ignore"):
                if side is None:
                    grid = grid.max(axis, keepdims=True, initial=0)
                elif side > 1:
                    grid = np.maximum.reduceat(grid, np.arange(0, grid.shape[axis], side), axis)
        return grid

    def spread(self, of_blocks: Array, extent: Extent) -> Array:
        """From an item for each block, one for each run."""
        for axis, side in enumerate(self._sides(extent)):
            if side is not None and side > 1:
                of_blocks = of_blocks.take(np.arange(self._run_shape[axis]) // side, axis)
        return np.broadcast_to(of_blocks, self._run_shape).reshape(-1)

    def counts(self, extent: Extent) -> tuple[int, ...]:
        """The number of blocks along each axis."""
        sides = zip(self._run_shape, self._sides(extent), strict=True)
        return tuple(-(-runs // side) if side else 1 for runs, side in sides)

    def _sides(self, extent: Extent) -> list[int | None]:
        """A block's runs along each axis."""
        across = extent.columns // self.width if extent.columns else None
        if len(self.shape) == 1:
            return [across]
        of_each_outer_axis = 1 if extent.rows else None
        return [of_each_outer_axis] * (len(self.shape) - 2) + [extent.rows, across]
