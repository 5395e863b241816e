"""The one interpreter of recipes. The exact engine and the array path each bring their own `Operators`."""

from fractions import Fraction
from typing import Generic, Protocol, TypeVar

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.expression import CASTS, Expression
from floatproof.catalog.format import Format, floor_log2, power_of_two
from floatproof.catalog.recipe import Recipe, Ties
from floatproof.exact.mode import Mode, Policy, Rounding

T = TypeVar("T")
IEEE = Mode(Rounding.NEAREST_EVEN, Policy.NONSATURATING)
CAST = Mode(Rounding.NEAREST_EVEN, Policy.SATURATE)
"""How an element or a scale is rounded, unless a recipe has its own rule for ties."""


class Operators(Protocol[T]):
    """A formula's operators on magnitudes, infinity and NaN, at one precision. A comparison gives 1 or 0."""

    def constant(self, value: Fraction) -> T: ...
    def add(self, a: T, b: T) -> T: ...
    def multiply(self, a: T, b: T) -> T: ...
    def divide(self, a: T, b: T) -> T: ...
    def min(self, a: T, b: T) -> T: ...
    def max(self, a: T, b: T) -> T: ...
    def less(self, a: T, b: T) -> T: ...
    def at_most(self, a: T, b: T) -> T: ...
    def equal(self, a: T, b: T) -> T: ...
    def choose(self, test: T, then: T, otherwise: T) -> T: ...
    def floor2(self, a: T) -> T: ...
    def ceil2(self, a: T) -> T: ...
    def nearest2(self, a: T, logarithm: Format) -> T: ...
    def round(self, a: T, fraction_bits: T) -> T: ...
    def cast(self, a: T, to: Format, policy: Policy, ties: Ties) -> T: ...


class Interpreter(Generic[T]):
    """Evaluates the formulas of one recipe, for one format and one source."""

    def __init__(self, operators: Operators[T], format: ScaledFormat, recipe: Recipe, source: Format) -> None:
        self.ops, self.format, self.recipe, self.source = operators, format, recipe, source
        constants = _constants(format, recipe, source)
        self._constants = {name: operators.constant(value) for name, value in constants.items()}
        self._is_clamped = constants["M"] < format.element.max

    def value(self, expression: Expression, variables: dict[str, T]) -> T:
        if isinstance(expression, str):
            return variables[expression] if expression in variables else self._constants[expression]
        if not isinstance(expression, tuple):
            return self.ops.constant(expression)
        operation = expression[0]
        operands = [self.value(operand, variables) for operand in expression[1:]]
        if operation in CASTS:
            return self._cast(operation, *operands)
        if operation == "nearest2":
            return self.ops.nearest2(operands[0], self.source)
        if operation == "overflows":
            element = self.format.element
            is_past = self.ops.at_most if element.threshold_overflows else self.ops.less
            return is_past(self.ops.constant(element.overflow_threshold), operands[0])
        result: T = getattr(self.ops, operation)(*operands)
        return result

    def element(self, variables: dict[str, T]) -> T:
        """An element's magnitude before its cast."""
        magnitude = self.value(self.recipe.element, variables)
        return self.ops.min(magnitude, self._constants["M"]) if self._is_clamped else magnitude

    def _cast(self, name: str, value: T) -> T:
        if name == "stored":
            return self.ops.cast(value, self.format.scale, Policy.SATURATE, self.recipe.scale_ties)
        to = self.source if name == "source" else builtin(name)
        return self.ops.cast(value, to, Policy.NONSATURATING, Ties.EVEN)


def largest_element(format: ScaledFormat, recipe: Recipe) -> Fraction:
    return dict(recipe.largest).get(format.element.name, format.element.max)


def _constants(format: ScaledFormat, recipe: Recipe, source: Format) -> dict[str, Fraction]:
    element, scale, largest = format.element, format.scale, largest_element(format, recipe)
    last_step = 2 * (element.overflow_threshold - element.max)
    return {
        "M": largest,
        "P": power_of_two(floor_log2(largest.numerator, largest.denominator)),
        "p": Fraction(element.max_exponent - floor_log2(last_step.numerator, last_step.denominator)),
        "S": scale.max,
        "S_normal": scale.min_normal or scale.min_positive,
        "S_least": scale.min_positive,
        "eps": source.epsilon,
        "float32_max": builtin("float32").max,
    }
