"""A quantizer's blocks, and how they compare with one scale rule."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.codec import decode_array
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode
from floatproof.operations.batch import Batch
from floatproof.operations.codes import fingerprint, is_code, is_right_nan, mix

if TYPE_CHECKING:
    from floatproof.operations.quantize.operation import Quantize


class Blocks(Batch):
    task: "Quantize"

    @property
    def inputs(self) -> Array:
        return self.arrays["input"]

    @property
    def scales(self) -> Array:
        return self.arrays["scales"]

    @cached_property
    def codes(self) -> Array:
        return self.task.unpacked(self.arrays["codes"])

    @cached_property
    def values(self) -> Array:
        return decode_array(self.inputs, self.task.source)

    @cached_property
    def amax(self) -> Array:
        return np.asarray(np.abs(self.values).max(axis=1))

    @property
    def magnitudes(self) -> tuple[Array, Format]:
        return (self.inputs & self.task.source.rank_mask).max(axis=1), self.task.source

    @property
    def fingerprint(self) -> int:
        keys = mix(self.inputs.astype(np.uint64)) + mix(self.scales[:, None].astype(np.uint64))
        return fingerprint(keys, self.codes, self.task.to.element)

    @property
    def specials(self) -> dict[str, Array]:
        found = {"nan": np.isnan(self.amax), "infinity": np.isinf(self.amax)}
        return {name: rows for name, rows in found.items() if rows.any()}

    @property
    def unspecified(self) -> dict[str, Array]:
        if self.task.parameters.strict_blocks:
            return {}
        keeps_nan = self.task.to.element.has_nan
        return {name: rows for name, rows in self.specials.items() if not (name == "nan" and keeps_nan)}

    @cached_property
    def has_valid_scale(self) -> Array:
        return np.asarray(is_code(self.scales, self.task.to.scale) & ~self.task.to.scale.is_nan(self.scales))

    @cached_property
    def has_scale(self) -> Array:
        """The finite blocks whose elements can be judged: under a NaN or a zero scale, any will do."""
        is_nonzero = (self.scales > 0) | self.task.to.is_mx
        return np.asarray(self.has_valid_scale & is_nonzero & np.isfinite(self.amax))

    @cached_property
    def lost(self) -> Array:
        """The blocks with a NaN, or in a strict check an infinity, that does not dequantize to NaN."""
        block, strict = self.task.to, self.task.parameters.strict_blocks
        lost = (np.isnan(self.values) & ~is_right_nan(self.codes, block.element)).any(axis=1)
        lost &= strict or block.element.has_nan
        if strict:
            lost |= np.isinf(self.values).any(axis=1)
        return np.asarray(lost & ~is_right_nan(self.scales, block.scale))

    @cached_property
    def comparisons(self) -> dict[object, "Comparison"]:
        """Each reference's, once it has made one."""
        return {}


class Comparison:
    """The scales against one rule's, and the elements against the scales that the target chose."""

    def __init__(self, blocks: Blocks, scaling: Scaling, mode: Mode) -> None:
        with np.errstate(all="ignore"):
            self.values = blocks.values.astype(scaling.dtype)
        self.scales = scaling.scales(scaling.amax(self.values))
        differs = np.where(blocks.amax == 0, ~blocks.has_valid_scale, blocks.scales != self.scales)
        self.chosen = np.where(blocks.has_scale, blocks.scales, self.scales).astype(np.uint8)
        self.codes = scaling.elements(self.values, self.chosen, mode)
        self.wrong_lanes = (self.codes != blocks.codes) & blocks.has_scale[:, None]
        self.wrong_parts: dict[str, Array] = {
            "scale": np.isfinite(blocks.amax) & differs,
            "elements": self.wrong_lanes.any(axis=1),
            "nan_or_infinity": blocks.lost,
        }
