"""`quantize`, for arrays of any shape."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import CHUNK, Array, float_bits
from floatproof.arrays.codec import decode_array
from floatproof.arrays.masks import filled, masked_like
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.exact.blocks import checked_tensor_scale, derive_tensor, rule_named, tensor_for
from floatproof.exact.mode import whole_number
from floatproof.exact.number import to_number


@dataclass(frozen=True, eq=False)
class Quantized:
    format: BlockFormat
    scales: Array
    """One code for each block: the input's shape, with the blocks counted along `axis`."""
    codes: Array
    """One code for each value, unpacked, in the input's shape."""
    axis: int = -1
    tensor_scale: float | None = None

    def dequantize(self) -> Array:
        """Each element times its scales, as float64, which is exact."""
        scales = decode_array(self.scales, self.format.scale) * (self.tensor_scale or 1.0)
        block_of = np.arange(self.codes.shape[self.axis]) // self.format.size
        with np.errstate(invalid="ignore"):
            elements = np.asarray(decode_array(self.codes, self.format.element))
            return masked_like(self.codes, elements * scales.take(block_of, self.axis))


def quantize(
    values: ArrayLike,
    block_format: str | BlockFormat,
    scale_rule: str | None = None,
    *,
    axis: int = -1,
    tensor_scale: float | bool | None = None,
) -> Quantized:
    """Quantize along one axis. A row's last block may be short, and is scaled as if padded with zeros.

    `scale_rule` is "floor" by default for MX, and "exact" for NVFP4. NVFP4's `tensor_scale` is a number, or
    True to derive it from the largest finite magnitude. Masked values count as zeros, and stay masked.
    """
    block = builtin_catalog().block(block_format)
    rule = rule_named(block, scale_rule)
    plain = filled(values, 0)
    source, array = float_bits(plain)[1], np.asarray(plain)
    if not -array.ndim <= whole_number(axis, "axis") < array.ndim:
        raise InputError(f"an array of shape {array.shape} has no axis {axis} to make blocks along")
    tensor, multiplier = _tensor_scales(array, block, rule, tensor_scale)
    scaling = Scaling(block, rule, source, tensor)

    rows = np.moveaxis(array, axis, -1)
    *outer, length = rows.shape
    count = -(-length // block.size)
    if length % block.size:
        rows = np.concatenate([rows, np.zeros((*outer, -length % block.size), rows.dtype)], axis=-1)
    blocks = rows.reshape(math.prod(outer) * count, block.size)
    scales, codes = np.empty(len(blocks), np.uint8), np.empty(blocks.shape, np.uint8)
    step = 4 * CHUNK // block.size
    for start in range(0, len(blocks), step):
        part = slice(start, start + step)
        with np.errstate(all="ignore"):
            chunk = np.ascontiguousarray(blocks[part], scaling.dtype)
        scales[part] = scaling.scales(scaling.amax(chunk))
        codes[part] = scaling.elements(chunk, scales[part])
    scales = np.moveaxis(scales.reshape(*outer, count), -1, axis)
    codes = np.moveaxis(codes.reshape(*outer, count * block.size)[..., :length], -1, axis)
    return Quantized(block, scales, masked_like(values, codes), axis, multiplier)


def _tensor_scales(
    array: Array, block: BlockFormat, rule: str, asked: float | bool | None
) -> tuple[float, float | None]:
    """The tensor scale in the recipe's convention, and as the multiplier that dequantizing uses."""
    if asked is None or asked is False:
        return 1.0, None
    tensor, multiplier = tensor_for(block, rule, asked), checked_tensor_scale(block, asked)
    if asked is True:
        with np.errstate(invalid="ignore"):
            amax = np.abs(array.astype(np.float64)).max(initial=0, where=np.isfinite(array))
        tensor, multiplier = derive_tensor(block, rule, to_number(float(amax)))
    return float(tensor.magnitude), float(multiplier.magnitude)
