"""A quantizer's outputs, and how they compare with one scale rule."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.codec import decode_array
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode
from floatproof.operations.rounding.reference import is_code


@dataclass(frozen=True, eq=False)
class Blocks:
    """What went in and what came out."""

    source: Format
    block: BlockFormat
    inputs: Array
    scales: Array
    codes: Array

    def first(self, count: int) -> "Blocks":
        return Blocks(self.source, self.block, self.inputs[:count], self.scales[:count], self.codes[:count])

    @cached_property
    def values(self) -> Array:
        return decode_array(self.inputs, self.source)

    @cached_property
    def amax(self) -> Array:
        return np.asarray(np.abs(self.values).max(axis=1))

    @cached_property
    def has_scale(self) -> Array:
        """The finite blocks whose elements can be judged: under a NaN or a zero scale, any will do."""
        scale = self.block.scale
        usable = (
            is_code(self.scales, scale) & ~scale.is_nan(self.scales) & ((self.scales > 0) | self.block.is_mx)
        )
        return np.asarray(usable & np.isfinite(self.amax))


class Fit:
    """The blocks as one rule sees them."""

    def __init__(self, blocks: Blocks, scaling: Scaling, mode: Mode) -> None:
        self.scaling, self.mode = scaling, mode
        with np.errstate(all="ignore"):
            self.values = blocks.values.astype(scaling.dtype)
        self.scales = scaling.scales(scaling.amax(self.values))
        valid = is_code(blocks.scales, blocks.block.scale) & ~blocks.block.scale.is_nan(blocks.scales)
        self.wrong_scale = np.isfinite(blocks.amax) & np.where(
            blocks.amax == 0, ~valid, blocks.scales != self.scales
        )
        self.chosen = np.where(blocks.has_scale, blocks.scales, self.scales).astype(np.uint8)
        self.codes = scaling.elements(self.values, self.chosen, mode)
        self.wrong_lanes = (self.codes != blocks.codes) & blocks.has_scale[:, None]
        self.wrong = self.wrong_scale | self.wrong_lanes.any(axis=1)
        self.badness = (int(self.wrong_scale.sum()), int(self.wrong.sum()))
