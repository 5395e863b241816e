"""The two halves of quantizing whole blocks: choosing the scales, and rounding the elements against them."""

from typing import Any

import numpy as np

from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.host import flushes_subnormals, require_nearest
from floatproof.arrays.magnitudes import Magnitudes, nearest_codes, rounded, values_of
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError
from floatproof.catalog.expression import Expression
from floatproof.catalog.format import Format
from floatproof.catalog.recipe import Precision, Recipe, Zeros
from floatproof.exact.blocks import second_level
from floatproof.exact.mode import Mode
from floatproof.exact.recipes import CAST, Interpreter

_QUOTIENT = ("divide", "x", "s")


class Scaling:
    """One recipe for one format, on rows of values that each lie within one block.

    `amax`, `scales` and `tensor` have an item for each row. `tensor` is the recipe's own `g`.
    """

    def __init__(
        self, block: ScaledFormat, recipe: Recipe, source: Format, arithmetic: Magnitudes | None = None
    ) -> None:
        if flushes_subnormals():
            raise InputError("this process flushes subnormals to zero, so blocks would come out wrong in it")
        self.block, self.recipe, self.source = block, recipe, source
        if not (self._only_shifts and recipe.precision == Precision.EXACT):
            require_nearest("blocks")
        # In float64, a quotient cannot land on a midpoint unless it is one: midpoint * divisor is exact.
        host = builtin("float32" if recipe.precision == Precision.FLOAT32 else "float64")
        self.format = builtin("float32") if self._only_shifts else host
        """The format that the elements are computed in."""
        self.dtype, self._scale_dtype = np.dtype(self.format.name), np.dtype(host.name)
        self._of_blocks: Interpreter[Any] = Interpreter(arithmetic or Magnitudes(host), block, recipe, source)
        self._of_elements: Interpreter[Any] = Interpreter(Magnitudes(self.format), block, recipe, source)

    @property
    def _only_shifts(self) -> bool:
        """Whether elements are only divided by a power of two, which is exact wherever it matters."""
        block, element = self.block, self.block.element
        fits = all(builtin("float32").holds(part) for part in (self.source, block.scale))
        is_narrow = max(element.max_exponent, element.mantissa_bits - element.min_exponent) < 120
        return block.is_mx and self.recipe.element == _QUOTIENT and fits and is_narrow

    def derived_tensor(self, amax: Array) -> Array:
        """The tensor scale for a largest finite magnitude. Where the formula gives zero or NaN, it is 1."""
        assert self.recipe.tensor_scale is not None
        held = np.minimum(amax, np.finfo(self._scale_dtype).max)
        stored = rounded(
            self.evaluate(self.recipe.tensor_scale, A=held), second_level(self.block).format, CAST
        )
        return np.where(stored > 0, stored, 1).astype(np.float64)

    def switched(self, tensor: Array, divides: bool = False) -> Array:
        """Convert the recipe's tensor scale to one that multiplies, or divides, or convert it back."""
        if divides == self.recipe.tensor_scale_divides:
            return tensor
        with np.errstate(all="ignore"):
            return rounded(1 / tensor, second_level(self.block).format, CAST)

    def evaluate(self, formula: Expression, **variables: Array | float) -> Array:
        """A formula without `x`, in the shape of the first variable."""
        with np.errstate(all="ignore"):
            known = {name: np.asarray(value, self._scale_dtype) for name, value in variables.items()}
            return np.broadcast_to(self._of_blocks.value(formula, known), next(iter(known.values())).shape)

    def scales(self, amax: Array, tensor: Array | float = 1.0) -> Array:
        to, wanted = self.block.scale, self.evaluate(self.recipe.scale, a=amax, g=tensor)
        codes = nearest_codes(np.abs(wanted), to, CAST, self.recipe.scale_ties)
        if self.recipe.scale_wraps:
            wrapped = (np.frexp(wanted)[1] - 1 + to.bias) % (1 << to.bits)
            codes = np.where((wanted > 0) & np.isfinite(wanted), wrapped, codes).astype(codes.dtype)
        codes[~np.isfinite(self.evaluate("a", a=amax))] = to.nan_code()
        return codes

    def variables(self, amax: Array, scales: Array, tensor: Array | float) -> dict[str, Array]:
        """The variables of the element's formula that have an item for each row."""
        known = {"a": amax, "g": tensor, "s": values_of(scales, self.block.scale)}
        with np.errstate(all="ignore"):
            return {name: np.asarray(value, self.dtype) for name, value in known.items()}

    def of_rows(self, formula: Expression, variables: dict[str, Array]) -> Array:
        """A part of the element's formula that has no `x`."""
        with np.errstate(all="ignore"):
            return np.asarray(self._of_elements.value(formula, variables))

    def scaled(self, values: Array, amax: Array, scales: Array, tensor: Array | float = 1.0) -> Array:
        """The elements before their cast."""
        zeros, keeps_nan = self.recipe.zeros, self.recipe.keeps_nan and self.block.element.has_nan
        with np.errstate(all="ignore"):
            values = np.asarray(values, self.dtype)
            known = {name: rows[..., None] for name, rows in self.variables(amax, scales, tensor).items()}
            magnitude = np.broadcast_to(
                self._of_elements.element(known | {"x": np.abs(values)}), values.shape
            )
            signs = raw_bits(values) & self.format.sign_mask
            if zeros in (Zeros.INPUT_LOST, Zeros.NEGATIVE):
                signs[values == 0] = self.format.sign_mask if zeros == Zeros.NEGATIVE else 0
            if np.isnan(magnitude.max(initial=0)):
                # An x86 processor makes its NaN negative.
                signs[np.isnan(magnitude) & keeps_nan] = self.format.sign_mask
                magnitude = magnitude if keeps_nan else np.fmax(magnitude, 0)
            if zeros == Zeros.QUOTIENT_LOST:
                signs[magnitude == 0] = 0
        signs |= raw_bits(magnitude)
        return signs.view(self.dtype)

    def elements(
        self, values: Array, amax: Array, scales: Array, tensor: Array | float = 1.0, mode: Mode = CAST
    ) -> Array:
        to = self.block.element
        codes = nearest_codes(self.scaled(values, amax, scales, tensor), to, mode, self.recipe.ties)
        self.clear(codes, amax, scales, tensor)
        return codes

    def clear(self, codes: Array, amax: Array, scales: Array, tensor: Array | float) -> None:
        """Write +0 wherever the recipe does so after the cast."""
        to = self.block.element
        if self.recipe.zeros == Zeros.LOST and to.has_negative_zero:
            codes[codes == to.sign_mask] = 0
        codes[self.block.scale.is_nan(scales)] = 0
        if self.recipe.cleared_when:
            codes[self.holds(self.recipe.cleared_when, amax, scales, tensor)] = 0

    def holds(self, condition: Expression, amax: Array, scales: Array, tensor: Array | float) -> Array:
        return np.asarray(
            self.evaluate(condition, a=amax, s=values_of(scales, self.block.scale), g=tensor) > 0
        )
