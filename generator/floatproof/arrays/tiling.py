"""Tensors cut into runs: rows of one width that each lie within one block, whatever the blocks' extent."""

import math
from functools import reduce
from itertools import starmap

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.extent import Extent

_RUN = 32
_LONGEST_RUN = 1 << 16


def dequantized(elements: Array, *levels: tuple[Array, Extent]) -> Array:
    """Each element times its scales. A level is the values of some scales, with the extent of their blocks.

    The elements [1, 2, 3] under the scales [10, 100], for blocks of 2, are [10, 20, 300].
    """
    with np.errstate(all="ignore"):
        return np.asarray(elements * per_element(elements.shape, *levels))


def per_element(shape: tuple[int, ...], *levels: tuple[Array, Extent]) -> Array:
    """The product of each element's scales, in a read-only array of the elements' shape."""

    def spread(scales: Array, extent: Extent) -> Array:
        if extent.columns and scales.shape[-1] > 1:
            scales = np.repeat(scales, extent.columns, axis=-1)[..., : shape[-1]]
        if extent.rows and extent.rows > 1 and scales.ndim > 1 and scales.shape[-2] > 1:
            scales = np.repeat(scales, extent.rows, axis=-2)[..., : shape[-2], :]
        return scales

    with np.errstate(all="ignore"):
        return np.broadcast_to(reduce(np.multiply, starmap(spread, levels)), shape)


def run_width(extent: Extent) -> int:
    columns = extent.columns or _RUN
    return columns if columns <= _RUN else math.gcd(columns, _RUN)


class Tiling:
    """The runs of one shape. Blocks lie over the last two axes, and a whole tensor's over all of them."""

    def __init__(self, shape: tuple[int, ...], extent: Extent, long_runs: bool = False) -> None:
        self.shape, self.width = shape, run_width(extent)
        across = extent.columns or shape[-1]
        if long_runs and 0 < across <= min(shape[-1], _LONGEST_RUN):
            self.width = across
        self._run_shape = (*shape[:-1], -(-shape[-1] // self.width))

    def runs(self, array: Array) -> Array:
        """The array with a row for each run. A row's last run is padded with zeros."""
        if padding := -array.shape[-1] % self.width:
            array = np.concatenate([array, np.zeros((*array.shape[:-1], padding), array.dtype)], axis=-1)
        return array.reshape(-1, self.width)

    def joined(self, runs: Array) -> Array:
        return runs.reshape(*self.shape[:-1], self._run_shape[-1] * self.width)[..., : self.shape[-1]]

    def largest(self, of_runs: Array, extent: Extent) -> Array:
        """The largest item in each block, given an item for each run."""
        grid = of_runs.reshape(self._run_shape)
        for axis, side in enumerate(self._sides(extent)):
            with np.errstate(invalid="ignore"):
                if side is None:
                    grid = grid.max(axis, keepdims=True, initial=0)
                elif side > 1:
                    grid = np.maximum.reduceat(grid, np.arange(0, grid.shape[axis], side), axis)
        return grid

    def spread(self, of_blocks: Array, extent: Extent) -> Array:
        """An item for each run, given one for each block."""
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
