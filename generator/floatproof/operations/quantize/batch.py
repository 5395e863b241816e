"""A quantizer's blocks beside what it made of them, and how those compare with one recipe."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.format import Format
from floatproof.catalog.recipe import Family
from floatproof.exact.mode import Mode
from floatproof.operations.batch import Batch
from floatproof.operations.codes import NOT_A_NUMBER, fingerprint, is_code, is_right_nan, low_bit_values, mix
from floatproof.operations.quantize.task import Quantizing

T = TypeVar("T")


class Blocks(Batch):
    task: Quantizing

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
        return values_of(self.inputs, self.task.source)

    @property
    def flushed_values(self) -> Array:
        is_subnormal = (self.inputs & self.task.source.rank_mask) < self.task.source.min_normal_rank
        return np.where(is_subnormal, np.copysign(0, self.values), self.values)

    @property
    def present(self) -> Array:
        """The lanes that hold a value."""
        return np.broadcast_to(True, self.inputs.shape)

    @property
    def is_view(self) -> Array:
        """For each row, whether it came from a tensor that is not contiguous."""
        return self.arrays.get("is_view", np.zeros(len(self), bool))

    @cached_property
    def amax(self) -> Array:
        return np.asarray(np.abs(self.values).max(axis=1))

    @property
    def classes(self) -> Array:
        return np.select([self.amax == 0, self.amax < 1], [0, 1], 2)

    @cached_property
    def tensor_scale(self) -> Array:
        """Each row's tensor scale, as the target stores it."""
        return np.full(len(self), self.task.fixed_tensor_scale)

    @cached_property
    def tensor_amax(self) -> Array:
        """The amax that each row's tensor scale was derived from, or NaN where it was not derived."""
        return np.full(len(self), np.nan)

    @cached_property
    def multiplier(self) -> Array:
        with np.errstate(divide="ignore"):
            return 1 / self.tensor_scale if self.task.tensor_scale_divides else self.tensor_scale

    @cached_property
    def scale_values(self) -> Array:
        return low_bit_values(self.scales, self.task.to.scale)

    @cached_property
    def element_values(self) -> Array:
        return low_bit_values(self.codes, self.task.to.element)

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
        return {
            name: rows for name, rows in self.specials.items() if not (name == "nan" and self.task.keeps_nan)
        }

    @cached_property
    def has_valid_scale(self) -> Array:
        is_valid = is_code(self.scales, self.task.to.scale) & np.isfinite(self.scale_values)
        return np.asarray(is_valid & (self.scale_values >= 0))

    @cached_property
    def has_tensor_scale(self) -> Array:
        return np.asarray(np.isfinite(self.multiplier) & (self.multiplier > 0))

    @cached_property
    def has_scale(self) -> Array:
        """The finite blocks whose elements can be judged: under a NaN or a zero scale, any will do."""
        is_usable = self.has_valid_scale & (self.scale_values > 0) & self.has_tensor_scale
        return np.asarray(is_usable & np.isfinite(self.amax))

    @cached_property
    def nonfinite(self) -> Array:
        """The lanes of finite blocks that dequantize to NaN or infinity."""
        element = self.task.to.element
        lanes = ~(np.isfinite(self.scale_values) & np.isfinite(self.multiplier))[:, None]
        if element.has_nan or element.has_inf:
            lanes = lanes | (~np.isfinite(self.element_values) & is_code(self.codes, element))
        else:
            lanes = lanes | self.has_nan_element
        return np.asarray(lanes & np.isfinite(self.amax)[:, None] & self.present)

    @cached_property
    def lost(self) -> Array:
        """The blocks with a NaN, or in a strict check an infinity, that does not dequantize to NaN."""
        strict = self.task.parameters.strict_blocks
        if not self.specials:
            return np.zeros(len(self), bool)
        lost = (np.isnan(self.values) & ~self.has_nan_element).any(axis=1)
        lost &= strict or self.task.keeps_nan
        if strict:
            lost |= np.isinf(self.values).any(axis=1)
        return np.asarray(lost & ~self.has_nan_scale)

    @property
    def has_nan_element(self) -> Array:
        element = self.task.to.element
        return (
            is_right_nan(self.codes, element) if element.has_nan else np.asarray(self.codes == NOT_A_NUMBER)
        )

    @property
    def has_nan_scale(self) -> Array:
        return np.asarray(is_right_nan(self.scales, self.task.to.scale) | np.isnan(self.tensor_scale))

    def remembered(self, key: object, compute: Callable[[], T]) -> T:
        """What `compute` gives, worked out once for these blocks. The judge asks the same again and again."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return cast(T, self._remembered[key])

    @cached_property
    def _remembered(self) -> dict[object, object]:
        return {}


NAN_FROM_FINITE = "nan_from_finite"


class Comparison(NamedTuple):
    """A quantizer's outputs beside a recipe's. Each level is compared under the target's own levels above."""

    tensor_scale: Array
    scales: Array
    codes: Array
    """The recipe's elements. The two fields above are the recipe's too."""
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
        if not blocks.task.has_axes:
            return parts
        nonfinite = any_in_row(blocks.nonfinite)
        return {NAN_FROM_FINITE: nonfinite} | {part: rows & ~nonfinite for part, rows in parts.items()}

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
    """The tensor scale that the target should store, and the stored one as the recipe holds it."""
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
