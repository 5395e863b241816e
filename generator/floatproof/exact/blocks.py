"""One block at a time: its scale, its elements, and the values that they stand for."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError, choose
from floatproof.catalog.format import Format, floor_log2, power_of_two
from floatproof.exact.mode import Leeway, Mode, Policy, Rounding
from floatproof.exact.number import Number, Value, to_number
from floatproof.exact.recipes import RECIPES, Recipe
from floatproof.exact.rounding import number_of
from floatproof.exact.scalar import code_for

MX_RULES = ("floor", "ceil", "rceil", "even", "even_v1_1")
CAST = Mode(Rounding.NEAREST_EVEN, Policy.SATURATE)
"""How every element and every NVFP4 scale is rounded."""
_IEEE = Mode(Rounding.NEAREST_EVEN, Policy.NONSATURATING)
_ZERO, _ONE = Number(False, 0, 1), Number(False, 1, 1)


class Block(NamedTuple):
    scale: int
    codes: list[int]


def scale_rules(block: BlockFormat) -> tuple[str, ...]:
    """The first is the default."""
    return MX_RULES if block.is_mx else tuple(RECIPES)


def rule_named(block: BlockFormat, name: str | None) -> str:
    rules = scale_rules(block)
    return rules[0] if name is None else choose(f"{block.name} scale rule", name, rules)


@cache
def step_point(element: Format, rule: str) -> tuple[Fraction, bool]:
    """The significand of amax past which a rule adds one to the floor rule, and whether it does so there."""
    top = power_of_two(element.max_exponent)
    half_step = (element.overflow_threshold - element.max) / top
    return {
        "floor": (Fraction(2), True),
        "ceil": (Fraction(1), False),
        "rceil": (element.max / top, False),
        "even": (2 - half_step, True),
        "even_v1_1": (element.overflow_threshold / top, element.threshold_overflows),
    }[rule]


def allows_quotient(source: Format, block: BlockFormat, rule: str) -> bool:
    """Whether amax / max may be rounded to float32 first, as TransformerEngine and torchao do for rceil."""
    return rule == "rceil" and builtin("float32").holds(source) and builtin("float32").holds(block.scale)


def mx_scale(amax: Fraction, block: BlockFormat, rule: str) -> int:
    if not amax:
        return 0
    exponent = floor_log2(amax.numerator, amax.denominator)
    significand = amax / power_of_two(exponent)
    point, steps_there = step_point(block.element, rule)
    if significand > point or (significand == point and steps_there):
        exponent += 1
    return min(max(exponent - block.element.max_exponent + block.scale.bias, 0), block.scale.max_rank)


def quantize_block(
    values: Sequence[Number],
    block: BlockFormat,
    rule: str,
    tensor: Number = _ONE,
    leeway: Leeway = CAST.leeway,
    by_quotient: bool = False,
) -> Block:
    """`tensor` is an NVFP4 tensor scale in its recipe's own convention, from `tensor_for`."""
    ops = _Arithmetic(not block.is_mx and RECIPES[rule].in_float32)
    magnitudes = [ops.rounded(value._replace(negative=False)) for value in values]
    if not all(magnitude.denominator for magnitude in magnitudes):
        return Block(code_for(Number(False, 0, 0), block.scale, CAST), [0] * len(values))
    amax = max(magnitudes, key=lambda number: number.magnitude)
    signs = [value.negative for value in values]
    if block.is_mx:
        if by_quotient:
            largest = to_number(block.element.max)
            amax = ops.multiply(_float32(ops.divide(amax, largest), CAST), largest)
        scale = mx_scale(amax.magnitude, block, rule)
        elements = [ops.divide(magnitude, number_of(scale, block.scale)) for magnitude in magnitudes]
    else:
        recipe = _recipe(block, rule)
        scale = code_for(recipe.block_scale(amax, tensor), block.scale, CAST)
        elements = [recipe.element(size, number_of(scale, block.scale), tensor) for size in magnitudes]
        if not recipe.keeps_negative_zero_input:
            signs = [sign and size.numerator > 0 for sign, size in zip(signs, magnitudes, strict=True)]
    mode = CAST._replace(leeway=leeway)
    # A recipe makes NaN only from a zero input, as 0/0 or 0 times infinity.
    codes = [
        code_for((_ZERO if element.is_nan else element)._replace(negative=sign), block.element, mode)
        for sign, element in zip(signs, elements, strict=True)
    ]
    return Block(scale, codes)


def dequantize_block(quantized: Block, block: BlockFormat, tensor_scale: Number = _ONE) -> list[Number]:
    ops = _Arithmetic(in_float32=False)
    scale = ops.multiply(number_of(quantized.scale, block.scale), tensor_scale)
    elements = [number_of(code, block.element) for code in quantized.codes]
    return [ops.multiply(element, scale)._replace(negative=element.negative) for element in elements]


def tensor_for(block: BlockFormat, rule: str, tensor_scale: Value | Number | None) -> Number:
    """A given tensor scale, rounded to float32 and put in its recipe's convention."""
    if tensor_scale is None:
        return _ONE
    rounded = checked_tensor_scale(block, tensor_scale)
    return _recipe(block, rule).switch_convention(rounded)


def checked_tensor_scale(block: BlockFormat, tensor_scale: Value | Number) -> Number:
    if block.is_mx:
        raise InputError(f"{block.name} has no tensor scale")
    rounded = _float32(to_number(tensor_scale), _IEEE)
    if rounded.negative or not rounded.numerator or not rounded.denominator:
        raise InputError("the tensor scale must be a positive, finite float32")
    return rounded


def derive_tensor(block: BlockFormat, rule: str, amax: Number) -> tuple[Number, Number]:
    """From a tensor's largest finite magnitude: its scale in the recipe's convention, and as a multiplier."""
    recipe = _recipe(block, rule)
    tensor = _float32(recipe.tensor_from_amax(_float32(amax, CAST) if recipe.in_float32 else amax), CAST)
    if not tensor.numerator:
        tensor = _ONE
    return tensor, recipe.switch_convention(tensor)


def _recipe(block: BlockFormat, rule: str) -> Recipe[Number]:
    return RECIPES[rule](_Arithmetic(RECIPES[rule].in_float32), block)


def _float32(number: Number, mode: Mode) -> Number:
    float32 = builtin("float32")
    return number_of(code_for(number, float32, mode), float32)


class _Arithmetic:
    """Arithmetic on magnitudes: exact, or with each result rounded to float32."""

    def __init__(self, in_float32: bool) -> None:
        self.in_float32 = in_float32

    def rounded(self, number: Number) -> Number:
        return _float32(number, _IEEE) if self.in_float32 else number

    def constant(self, value: Fraction) -> Number:
        return self.rounded(to_number(value))

    def multiply(self, a: Number, b: Number) -> Number:
        return self.rounded(Number(False, a.numerator * b.numerator, a.denominator * b.denominator))

    def divide(self, a: Number, b: Number) -> Number:
        return self.rounded(Number(False, a.numerator * b.denominator, a.denominator * b.numerator))

    def minimum(self, a: Number, b: Number) -> Number:
        return b if b.numerator * a.denominator < a.numerator * b.denominator else a

    def maximum(self, a: Number, b: Number) -> Number:
        return b if b.numerator * a.denominator > a.numerator * b.denominator else a

    def if_zero(self, test: Number, then: Number, otherwise: Number) -> Number:
        return then if test.denominator and not test.numerator else otherwise
