"""`quantize`, for arrays of any shape."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import Array, float_bits, unsigned
from floatproof.arrays.codec import decode_array
from floatproof.arrays.compiled.loading import uses_kernels
from floatproof.arrays.foreign import filled, masked_like
from floatproof.arrays.host import in_threads, parts
from floatproof.arrays.integer_blocks import QuantizedIntegers, quantize_integers
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.runs import Levels, floats_of, largest_ranks, write_elements
from floatproof.arrays.scaling import Scaling
from floatproof.arrays.tiling import Tiling, dequantized, per_element
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.extent import WHOLE, Extent
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.exact.blocks import checked_tensor_scale, second_level
from floatproof.exact.mode import whole_number

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Quantized:
    format: ScaledFormat
    scales: Array
    """Each block's scale, with the input's axes. A code, or a float32 if the scale has over 8 bits."""
    codes: Array
    """One code for each value, unpacked, in the input's shape."""
    axis: int = -1
    tensor_scale: float | Array | None = None
    """The tensor scale, as a multiplier. It is an array if the format has several in a tensor."""

    def dequantize(self) -> Array:
        """Each element times its scales, as float64, which is exact."""
        elements = np.moveaxis(np.asarray(decode_array(self.codes, self.format.element)), self.axis, -1)
        return masked_like(self.codes, np.moveaxis(dequantized(elements, *self._levels()), -1, self.axis))

    def spread_scales(self) -> Array:
        """The product of each element's scales."""
        shape = np.moveaxis(self.codes, self.axis, -1).shape
        return np.moveaxis(per_element(shape, *self._levels()).copy(), -1, self.axis)

    def _levels(self) -> list[tuple[Array, Extent]]:
        self.require_a_scale_for_each_block()
        format = self.format
        scales = self.scales if format.has_wide_scale else decode_array(self.scales, format.scale)
        levels = [(np.moveaxis(scales.astype(np.float64), self.axis, -1), format.extent)]
        if self.tensor_scale is None:
            return levels
        outer = np.asarray(self.tensor_scale, np.float64)
        if outer.size == 1:
            return [*levels, (outer.reshape(()), WHOLE)]
        return [*levels, (np.moveaxis(outer, self.axis, -1), second_level(format).extent)]

    def require_a_scale_for_each_block(self) -> None:
        """Raise InputError unless the scales fit the codes. `dataclasses.replace` may have changed either."""
        format, rows = self.format, np.moveaxis(self.codes, self.axis, -1)
        levels = {"scales": (self.scales, format.extent)}
        if self.tensor_scale is not None:
            outer = second_level(format).extent
            if np.size(self.tensor_scale) != 1:
                levels["tensor_scale"] = (np.asarray(self.tensor_scale), outer)
        for name, (scales, extent) in levels.items():
            counts = Tiling(rows.shape, format.extent).counts(extent)
            due = np.moveaxis(np.broadcast_to(0, counts), -1, self.axis).shape
            if np.shape(scales) != due:
                raise InputError(
                    f"codes of the shape {np.shape(self.codes)} need {name} of the shape {due} in "
                    f"{format.name}, not {np.shape(scales)}"
                )


def quantize(
    values: ArrayLike,
    block_format: str | ScaledFormat | IntegerFormat,
    scale_rule: str | float | None = None,
    *,
    axis: int = -1,
    tensor_scale: float | bool | None = None,
) -> Quantized | QuantizedIntegers:
    """Quantize rows that run along `axis`. A short block at an edge is scaled as if padded with zeros.

    `scale_rule` is a recipe's name, a formula or a fixed scale: by default "floor" for MX, and else "exact".
    NVFP4's `tensor_scale` is a number, or True to derive it from the largest finite magnitude. Masked values
    count as zeros, and stay masked.
    """
    found, (bits, source) = builtin_catalog().find(block_format), float_bits(filled(values, 0))
    if not -bits.ndim <= whole_number(axis, "axis") < bits.ndim:
        raise InputError(f"an array of shape {bits.shape} has no axis {axis} to make blocks along")
    if isinstance(found, IntegerFormat):
        if tensor_scale:
            raise InputError(f"{found.name} has no tensor scale")
        quantized = quantize_integers(bits, source, found, scale_rule, axis)
        return replace(quantized, codes=masked_like(values, quantized.codes))
    block = builtin_catalog().block(found)
    recipe = block.recipe(scale_rule)
    rows, compiled = np.moveaxis(bits, axis, -1), uses_kernels(bits.size)
    scaling, tiling = Scaling(block, recipe, source), Tiling(rows.shape, block.extent, long_runs=True)
    runs = tiling.runs(rows)

    def in_parts(work: Callable[[slice], T], count: int) -> list[T]:
        return in_threads(work, parts(count, tiling.width) or [slice(0)], None if compiled else 1)

    run_amax = np.concatenate(in_parts(lambda part: _amax(runs[part], source, compiled), len(runs)))
    tensor, multiplier = _tensor_scales(scaling, tiling, runs, run_amax, tensor_scale)
    amax = tiling.largest(run_amax, block.extent)
    of_blocks = np.broadcast_to(tiling.largest(tensor, block.extent) if tensor.ndim else tensor, amax.shape)
    flat_amax, flat_tensor = amax.reshape(-1), of_blocks.reshape(-1)
    pieces = in_parts(lambda part: scaling.scales(flat_amax[part], flat_tensor[part]), amax.size)
    scales = np.concatenate(pieces).reshape(amax.shape)

    of_runs = tiling.spread(amax, block.extent), tiling.spread(scales, block.extent)
    levels = Levels(*of_runs, np.broadcast_to(tensor, len(runs)))
    codes = np.empty(runs.shape, unsigned(block.element.bits))
    in_parts(
        lambda part: write_elements(codes[part], scaling, runs[part], levels.at(part), compiled), len(runs)
    )
    if block.has_wide_scale:
        scales = values_of(scales, block.scale).astype(np.float32)
    if isinstance(multiplier, np.ndarray):
        multiplier = np.moveaxis(multiplier, -1, axis)
    codes = masked_like(values, np.moveaxis(np.ascontiguousarray(tiling.joined(codes)), -1, axis))
    return Quantized(block, np.moveaxis(scales, -1, axis), codes, axis, multiplier)


def _amax(runs: Array, source: Format, compiled: bool) -> Array:
    """Each run's largest magnitude, or NaN."""
    if source.bits <= 8:
        # Some of these have their NaN at the code of -0.
        return np.asarray(np.abs(values_of(runs, source)).max(axis=1))
    return floats_of(largest_ranks(runs, source, compiled), source)


def _tensor_scales(
    scaling: Scaling, tiling: Tiling, runs: Array, run_amax: Array, asked: float | bool | None
) -> tuple[Array, float | Array | None]:
    """The recipe's own tensor scale, for all runs or for each, and the multiplier that dequantizing uses."""
    if asked is None or asked is False:
        return np.array(1.0), None
    extent = second_level(scaling.block).extent
    if asked is not True:
        multiplier = float(checked_tensor_scale(scaling.block, asked).magnitude)
        return scaling.switched(np.array(multiplier)), multiplier
    finite_amax, special = run_amax.copy(), ~np.isfinite(run_amax)
    values = decode_array(runs[special], scaling.source)
    finite_amax[special] = np.nan_to_num(np.abs(values), posinf=0).max(axis=1)
    derived = scaling.derived_tensor(tiling.largest(finite_amax, extent))
    if extent == WHOLE:
        return derived.reshape(()), float(scaling.switched(derived).item())
    return tiling.spread(derived, extent), scaling.switched(derived).astype(np.float32)
