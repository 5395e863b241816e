"""How a quantizer's blocks compare with one recipe."""

from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.recipe import Family
from floatproof.exact.mode import Mode
from floatproof.operations.quantize.batch import Blocks

SPOILT = "nan_from_finite"


class Comparison(NamedTuple):
    """Each level is compared under what the target chose for the levels above it."""

    tensor_scale: Array
    scales: Array
    codes: Array
    """These three are what the recipe gives."""
    held: Array
    """The target's tensor scale, as the recipe holds it."""
    chosen: Array
    """The target's scales, where they can be divided by."""
    wrong_tensor_scales: Array
    wrong_scales: Array
    wrong_lanes: Array

    def wrong_parts(self, blocks: Blocks) -> dict[str, Array]:
        parts = {
            "tensor_scale": self.wrong_tensor_scales,
            "scale": self.wrong_scales,
            "elements": any_in_row(self.wrong_lanes),
            "nan_or_infinity": blocks.lost,
        }
        # In a single block, a NaN is a wrong scale or a wrong element, whose own models can name it.
        if not blocks.task.takes_tensors:
            return parts
        spoilt = any_in_row(blocks.spoilt)
        return {SPOILT: spoilt} | {part: rows & ~spoilt for part, rows in parts.items()}

    @property
    def differs(self) -> Array:
        return np.asarray(self.wrong_tensor_scales | self.wrong_scales | any_in_row(self.wrong_lanes))


class Scales(NamedTuple):
    """The fields of a comparison that no element has a part in."""

    tensor_scale: Array
    scales: Array
    held: Array
    chosen: Array
    wrong_tensor_scales: Array
    wrong_scales: Array


def compare(blocks: Blocks, scaling: Scaling, mode: Mode) -> Comparison:
    above = compare_scales(blocks, scaling)
    codes = scaling.elements(blocks.values, blocks.amax, above.chosen, above.held, mode)
    wrong_lanes = (codes != blocks.codes) & blocks.has_scale[:, None] & blocks.present
    return Comparison(codes=codes, wrong_lanes=wrong_lanes, **above._asdict())


def compare_scales(blocks: Blocks, scaling: Scaling) -> Scales:
    tensor_scale, held = tensor_scales(blocks, scaling)
    scales = scaling.scales(blocks.amax, held)
    differs = blocks.scales != scales
    # The scale of a block of zeros is free, but it is one of the few things that tell float recipes apart.
    if scaling.block.family != Family.FLOAT:
        differs = np.where((blocks.amax == 0) | ~blocks.has_tensor_scale, ~blocks.has_valid_scale, differs)
    is_finite = np.isfinite(blocks.amax)
    return Scales(
        tensor_scale,
        scales,
        held,
        chosen=np.where(blocks.has_scale, blocks.scales, scales).astype(scales.dtype),
        wrong_tensor_scales=is_finite & (blocks.tensor_amax > 0) & (blocks.tensor_scale != tensor_scale),
        wrong_scales=is_finite & differs,
    )


def tensor_scales(blocks: Blocks, scaling: Scaling) -> tuple[Array, Array]:
    """The one that the target should store, and the one that it did store as the recipe holds it."""
    if not scaling.block.tensor_scale:
        return blocks.tensor_scale, blocks.tensor_scale
    divides, is_derived = blocks.task.tensor_scale_divides, blocks.tensor_amax > 0
    held = scaling.switched(blocks.tensor_scale, divides)
    if not is_derived.any():
        return blocks.tensor_scale, held
    derived = scaling.derived_tensor(blocks.tensor_amax)
    due = np.where(is_derived, scaling.switched(derived, divides), blocks.tensor_scale)
    # A reciprocal's reciprocal may be another number than the one that the recipe held.
    return due, np.where(is_derived & (blocks.tensor_scale == due), derived, held)
