"""Recipes side by side: where each doubles a scale, and what each makes of one block."""

from fractions import Fraction
from typing import NamedTuple

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.format import Format, power_of_two
from floatproof.catalog.recipe import Recipe, Ties, Zeros
from floatproof.exact.blocks import Quantizer, step_points
from floatproof.exact.magnitudes import ONE
from floatproof.exact.number import Number, to_number
from floatproof.exact.rounding import number_of
from floatproof.exact.scalar import Decoded, decode, encode

_A_LITTLE = power_of_two(-64)
_TIES = {Ties.AWAY: "away from zero", Ties.TOWARD_ZERO: "toward zero"}
_ZEROS = {
    Zeros.LOST: "It never writes -0.",
    Zeros.INPUT_LOST: "The input -0 gives +0.",
    Zeros.QUOTIENT_LOST: "A quotient of -0 gives +0.",
    Zeros.NEGATIVE: "The input +0 gives -0.",
}


class Outcome(NamedTuple):
    recipe: Recipe
    tensor_scale: Number
    """As the recipe holds it."""
    scale: Decoded
    elements: list[Decoded]


def golden_names(format: ScaledFormat) -> list[str]:
    return [recipe.name for recipe in format.golden_recipes]


def step_point(format: ScaledFormat, recipe: Recipe) -> tuple[Fraction, bool]:
    """The significand of amax past which a rule doubles the scale, and whether it does so at that one too."""
    quantizer, middle = Quantizer(format, recipe), format.scale.max_rank // 2
    unit = format.scale.magnitude(middle) * power_of_two(format.element.max_exponent)

    def is_doubled(significand: Fraction) -> bool:
        return quantizer.scale(to_number(significand * unit)) > middle

    point = next((one for one in step_points(format.element) if is_doubled(one + _A_LITTLE)), Fraction(2))
    return point, is_doubled(point)


def outcomes(texts: list[str], source: Format, format: ScaledFormat, tensor_amax: str = "") -> list[Outcome]:
    """One block under every recipe. `tensor_amax` is the largest magnitude of the tensor that it is in."""

    def read(text: str) -> Number:
        return number_of(encode(text, source), source)

    found = []
    for recipe in format.recipes.values():
        quantizer = Quantizer(format, recipe, source)
        tensor = quantizer.derived_tensor([read(tensor_amax)]) if format.tensor_scale else ONE
        scale, codes = quantizer.block([read(text) for text in texts], tensor)
        elements = [decode(code, format.element) for code in codes]
        found.append(Outcome(recipe, tensor, decode(scale, format.scale), elements))
    return found


def remarks(recipe: Recipe) -> str:
    """What its formulas do not say."""
    widths = " or ".join(map(str, recipe.element_bits))
    sentences = [
        widths and f"For elements of {widths} bits.",
        recipe.precision != "float32" and f"The arithmetic is {recipe.precision}.",
        recipe.tensor_scale_divides and "The tensor scale divides.",
        recipe.scale_ties in _TIES and f"A scale's ties go {_TIES[recipe.scale_ties]}.",
        recipe.ties in _TIES and f"An element's ties go {_TIES[recipe.ties]}.",
        _ZEROS.get(recipe.zeros),
        *(
            f"With {bits} bits, ties go {_TIES.get(ties, 'to even')}. {_ZEROS.get(zeros, '')}".strip()
            for bits, ties, zeros in recipe.per_width
        ),
        recipe.note,
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str) and sentence)
