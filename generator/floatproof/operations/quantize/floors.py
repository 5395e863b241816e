"""Floors under a scale: the one that a quantizer shows, and the largest that may pass."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.block import FLOAT32, ScaledFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.recipe import Recipe

_EVERY_SIZE = np.ldexp(1.0, np.arange(FLOAT32.min_exponent, FLOAT32.max_exponent))


def shown_floor(scales: Iterable[tuple[Array, Array]]) -> float:
    """The smallest scale, if it lifts some block, or else 0. Each scale comes with the most it may be."""
    lowest, lifts = np.inf, False
    for got, most in scales:
        if len(got) and (smallest := float(got.min())) <= lowest:
            lifts = (lifts and smallest == lowest) or bool((most[got == smallest] < smallest).any())
            lowest = smallest
    return lowest if lifts else 0


def largest_amax_floor(format: ScaledFormat) -> float:
    """The largest amax that a declared recipe lifts its blocks to. For FP8 it is vLLM's, 1/512."""
    plain = ScaledFormat(
        name=format.name,
        element=format.element,
        scale=builtin("float32"),
        size=format.size,
        known_recipes=format.known_recipes,
    )
    return _largest_floor(plain, tuple(plain.recipes.values())) * float(format.element.max)


def largest_scale_floor(format: ScaledFormat) -> float:
    """The largest declared floor of a block's scale under a tensor scale. For NVFP4 it is torchao's, 2^-6."""
    return _largest_floor(format, tuple(format.recipes.values()))


@lru_cache(maxsize=16)
def _largest_floor(format: ScaledFormat, recipes: tuple[Recipe, ...]) -> float:
    """A recipe's floor is its smallest positive scale. A fixed scale is none."""
    floors = [0.0]
    for recipe in recipes:
        scales = Scaling(format, recipe, builtin("float32")).evaluate(recipe.scale, a=_EVERY_SIZE, g=1)
        if len(distinct := np.unique(scales[scales > 0])) > 1:
            floors.append(float(distinct[0]))
    return max(floors)


def floor_text(floor: float, largest: float | None) -> str:
    """The floor as the code would have it. `largest` is what amax is divided by, if the scale is a float."""
    if largest is None:
        return f"max(scale, {floor:.4g})"
    under_amax, under_scale = (float(f"{number:.3g}") for number in (floor * largest, floor))
    return f"max(amax, {under_amax:g}), which is max(scale, {under_scale:g})"
