"""One block at a time: its scale, its elements, and the values that they stand for."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from floatproof.catalog.block import Level, ScaledFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format, floor_log2, power_of_two
from floatproof.catalog.recipe import Precision, Recipe, Zeros
from floatproof.exact.magnitudes import ONE, ZERO, Magnitudes, nearest_code
from floatproof.exact.mode import Leeway, Mode
from floatproof.exact.number import NAN, Number, Value, to_number
from floatproof.exact.recipes import CAST, IEEE, Interpreter
from floatproof.exact.rounding import number_of
from floatproof.exact.scalar import code_for

_EXACT = Magnitudes(Precision.EXACT)


class Block(NamedTuple):
    scale: int
    codes: list[int]


class Quantizer:
    """Quantizes blocks by one recipe. `tensor` is always the tensor scale as the recipe holds it, its `g`."""

    def __init__(self, format: ScaledFormat, recipe: Recipe, source: Format | None = None) -> None:
        self.format, self.recipe, self._ops = format, recipe, Magnitudes(recipe.precision)
        self._formulas = Interpreter(self._ops, format, recipe, source or builtin("float32"))

    def block(self, values: Sequence[Number], tensor: Number = ONE, leeway: Leeway = CAST.leeway) -> Block:
        magnitudes = [self._ops.rounded(value._replace(negative=False)) for value in values]
        amax = reduce(_EXACT.max, magnitudes)
        scale = self.scale(amax, tensor)
        known = {"a": amax, "g": tensor, "s": self._ops.rounded(number_of(scale, self.format.scale))}
        cleared = self.recipe.cleared_when
        if known["s"].is_nan or (cleared and self._formulas.value(cleared, known).numerator):
            return Block(scale, [0] * len(values))
        mode = CAST._replace(leeway=leeway)
        pairs = zip(values, magnitudes, strict=True)
        return Block(scale, [self._element(value.negative, known | {"x": x}, mode) for value, x in pairs])

    def tensor_for(self, given: Value | Number | None, divides: bool = False) -> Number:
        """The recipe's `g`, from a given tensor scale that multiplies or divides. Without one, it is 1."""
        return ONE if given is None else self.switched(checked_tensor_scale(self.format, given), divides)

    def derived_tensor(self, values: Iterable[Number]) -> Number:
        """The recipe's `g` for the largest finite magnitude, or 1 where its formula gives zero or NaN."""
        finite = (value._replace(negative=False) for value in values if value.denominator)
        amax = reduce(_EXACT.max, finite, ZERO)
        if self.recipe.precision == Precision.FLOAT32:
            amax = _cast(amax, builtin("float32"), CAST)
        assert self.recipe.tensor_scale is not None
        wanted = self._formulas.value(self.recipe.tensor_scale, {"A": self._ops.rounded(amax)})
        stored = _cast(wanted, second_level(self.format).format, CAST)
        return stored if stored.numerator else ONE

    def switched(self, tensor: Number, divides: bool = False) -> Number:
        """Turn the recipe's `g` into a tensor scale that multiplies or divides, or the other way round."""
        if divides == self.recipe.tensor_scale_divides:
            return tensor
        return _cast(_EXACT.divide(ONE, tensor), second_level(self.format).format, CAST)

    def scale(self, amax: Number, tensor: Number = ONE) -> int:
        to, amax = self.format.scale, self._ops.rounded(amax)
        wanted = (
            self._formulas.value(self.recipe.scale, {"a": amax, "g": tensor}) if amax.denominator else NAN
        )
        if self.recipe.scale_wraps and wanted.value:
            return (floor_log2(wanted.numerator, wanted.denominator) + to.bias) % (1 << to.bits)
        return nearest_code(wanted, to, CAST, self.recipe.scale_ties)

    def _element(self, negative: bool, known: dict[str, Number], mode: Mode) -> int:
        to, zeros, quotient = self.format.element, self.recipe.zeros, self._formulas.element(known)
        if quotient.is_nan and not (self.recipe.keeps_nan and to.has_nan):
            quotient = ZERO
        if quotient.is_nan:
            # An x86 processor makes its NaN negative.
            negative = True
        elif zeros == Zeros.QUOTIENT_LOST and not quotient.numerator:
            negative = False
        elif zeros in (Zeros.INPUT_LOST, Zeros.NEGATIVE) and not known["x"].numerator:
            negative = zeros == Zeros.NEGATIVE
        code = nearest_code(quotient._replace(negative=negative), to, mode, self.recipe.ties)
        return 0 if zeros == Zeros.LOST and to.has_negative_zero and code == to.sign_mask else code


def dequantize_block(quantized: Block, format: ScaledFormat, tensor_scale: Number = ONE) -> list[Number]:
    scale = _EXACT.multiply(number_of(quantized.scale, format.scale), tensor_scale)
    elements = [number_of(code, format.element) for code in quantized.codes]
    return [_EXACT.multiply(element, scale)._replace(negative=element.negative) for element in elements]


def second_level(format: ScaledFormat) -> Level:
    if format.tensor_scale is None:
        raise InputError(f"{format.name} has no tensor scale")
    return format.tensor_scale


def checked_tensor_scale(format: ScaledFormat, tensor_scale: Value | Number) -> Number:
    to = second_level(format).format
    rounded = _cast(to_number(tensor_scale), to, IEEE)
    if rounded.negative or not rounded.value:
        raise InputError(f"the tensor scale must be a positive, finite {to.name}")
    return rounded


def variant_for(source: Format, format: ScaledFormat, recipe: Recipe) -> Recipe | None:
    float32 = builtin("float32")
    return recipe.also if float32.holds(source) and float32.holds(format.scale) else None


def step_points(element: Format) -> list[Fraction]:
    """The significands of amax, from 1 to 2, at which a rule for powers of two may double the scale."""
    top = power_of_two(element.max_exponent)
    half_step = (element.overflow_threshold - element.max) / top
    return sorted(
        {Fraction(1), element.max / top, element.overflow_threshold / top, 2 - half_step, Fraction(2)}
    )


def _cast(number: Number, to: Format, mode: Mode) -> Number:
    return number_of(code_for(number, to, mode), to)
