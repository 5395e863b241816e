"""The two halves of quantizing whole blocks: choosing the scales, and rounding the elements against them."""

from fractions import Fraction
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.codec import decode_array, encoder
from floatproof.arrays.shift import LEADING_BIT, parts_of
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.exact.blocks import CAST, step_point
from floatproof.exact.mode import Mode
from floatproof.exact.recipes import RECIPES

_SUBNORMAL = np.uint32(1).view(np.float32)


class Scaling:
    """One rule for one block format. It works on (blocks, size) arrays of its own `dtype`."""

    def __init__(
        self, block: BlockFormat, rule: str, source: Format, tensor: float = 1.0, by_quotient: bool = False
    ) -> None:
        if not (_SUBNORMAL * 1).view(np.uint32):
            raise InputError("this process flushes subnormals to zero, so blocks would come out wrong in it")
        self.block, self.rule, self.by_quotient = block, rule, by_quotient
        if block.is_mx:
            # Dividing by a power of two is exact, unless it underflows far below any element.
            ends = (block.element.max_exponent, block.element.mantissa_bits - block.element.min_exponent)
            fits = all(builtin("float32").holds(part) for part in (source, block.scale)) and max(ends) < 120
        else:
            # In float64, a quotient cannot land on a midpoint unless it is one: midpoint * divisor is exact.
            fits = RECIPES[rule].in_float32
        self.format = builtin("float32" if fits else "float64")
        self.dtype = np.dtype(self.format.name)
        self._scale_values = decode_array(np.arange(1 << block.scale.bits), block.scale).astype(self.dtype)
        self._tensor = self.dtype.type(tensor)
        self._recipe: Any = None if block.is_mx else RECIPES[rule](_Arithmetic(self.dtype), block)

    def amax(self, values: Array) -> Array:
        """Each block's largest magnitude, or NaN."""
        magnitudes = raw_bits(values).reshape(-1) & self.format.rank_mask
        starts = np.arange(0, magnitudes.size, values.shape[1])
        return np.maximum.reduceat(magnitudes, starts).view(self.dtype)

    def scales(self, amax: Array) -> Array:
        scale = self.block.scale
        if self._recipe:
            with np.errstate(all="ignore"):
                codes = self._cast(self._recipe.block_scale(amax, self._tensor), scale, CAST)
        else:
            codes = np.clip(self.unclamped_scales(amax), 0, scale.max_rank).astype(np.uint8)
        codes[~np.isfinite(amax)] = scale.nan_code()
        return codes

    def unclamped_scales(self, amax: Array) -> Array:
        if self.by_quotient:
            with np.errstate(all="ignore"):
                quotient = amax.astype(np.float32) / np.float32(self.block.element.max)
            parts = parts_of(raw_bits(quotient), builtin("float32"))
            return np.asarray(
                parts.exponent + (parts.significand > (1 << LEADING_BIT)) + self.block.scale.bias
            )
        parts = parts_of(raw_bits(amax), self.format)
        point, steps_there = step_point(self.block.element, self.rule)
        steps = parts.significand >= int(point * (1 << LEADING_BIT)) + (not steps_there)
        return np.asarray(parts.exponent + steps + (self.block.scale.bias - self.block.element.max_exponent))

    def scaled(self, values: Array, scales: Array) -> Array:
        """The elements before their cast."""
        scale = self._scale_values[scales][:, None]
        with np.errstate(all="ignore"):
            if not self._recipe:
                return np.asarray(values / scale)
            magnitude = self._recipe.element(np.abs(values), scale, self._tensor)
            negative = np.signbit(values) if self._recipe.keeps_negative_zero_input else values < 0
            magnitude = np.where(np.isnan(magnitude), self.dtype.type(0), magnitude)
            return np.asarray(np.where(negative, -magnitude, magnitude))

    def elements(self, values: Array, scales: Array, mode: Mode = CAST) -> Array:
        codes = self._cast(self.scaled(values, scales), self.block.element, mode)
        codes[self.block.scale.is_nan(scales)] = 0
        return codes

    def _cast(self, values: Array, to: Format, mode: Mode) -> Array:
        return encoder(self.format, to, mode, 0)(raw_bits(values))


class _Arithmetic:
    """The recipes' arithmetic, in one of the host's types."""

    multiply, divide, minimum, maximum = np.multiply, np.divide, np.minimum, np.maximum

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._type = dtype.type

    def constant(self, value: Fraction) -> Any:
        return self._type(float(value))

    def if_zero(self, test: Array, then: Array, otherwise: Array) -> Array:
        return np.where(test == 0, then, otherwise)
