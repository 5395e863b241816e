"""Formats whose elements share scales: a value is its element times its block's scale, or scales."""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from floatproof.catalog.errors import InputError, choose, normal_name
from floatproof.catalog.extent import WHOLE, Extent, Size
from floatproof.catalog.format import Format, Named
from floatproof.catalog.integer import IntegerFormat
from floatproof.catalog.recipe import Family, Recipe, is_formula

_MAX_BLOCK = 256
_MAX_EXPONENT = 256
FLOAT32 = Format("float32", exponent_bits=8, mantissa_bits=23, specials="ieee")


class Level(NamedTuple):
    format: Format
    extent: Extent


@dataclass(frozen=True, kw_only=True)
class ScaledFormat(Named):
    element: Format
    scale: Format
    size: Size
    tensor_scale: Level | None = None
    """A second level of scale, over several blocks."""
    known_recipes: tuple[Recipe, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.element.sign_bits:
            raise InputError(f"the element {self.element.name} needs a sign bit")
        if not self.scale.has_nan:
            raise InputError(f"the scale {self.scale.name} must have a NaN")
        if not self.scale.has_zero and (self.scale.mantissa_bits or self.has_wide_scale):
            raise InputError(
                f"the scale {self.scale.name} must have a zero, or else only up to 8 exponent bits"
            )
        # Within these limits every product of an element and its scales is exact in float64.
        if self.element.bits > 16:
            raise InputError(f"the element {self.element.name} must have at most 16 bits")
        for part in (self.element, self.scale):
            if max(part.max_exponent, -part.min_exponent) > _MAX_EXPONENT:
                raise InputError(f"{part.name} must have exponents within ±{_MAX_EXPONENT}")
        if self.has_wide_scale and not FLOAT32.holds(self.scale):
            raise InputError(f"the scale {self.scale.name} must have at most 8 bits, or else fit in float32")
        extent = self.extent
        if outer := self.tensor_scale:
            if not self.scale.has_zero or self.scale.bits > 16:
                raise InputError("under a tensor scale, the scale needs a zero and at most 16 bits")
            if outer.format.bits <= 8 or not (outer.format.has_nan and FLOAT32.holds(outer.format)):
                raise InputError("a tensor scale must be float32, or a narrower float of over 8 bits")
            if not outer.extent.is_made_of(extent):
                raise InputError(f"a tensor scale's size, {outer.extent}, must be whole blocks of {extent}")

    @cached_property
    def extent(self) -> Extent:
        return Extent.of(self.size)

    @property
    def family(self) -> Family:
        if self.tensor_scale:
            return Family.TWO_LEVEL
        return Family.FLOAT if self.scale.has_zero else Family.POWER_OF_TWO

    @property
    def is_mx(self) -> bool:
        """Whether the scale is a power of two."""
        return not self.scale.has_zero

    @property
    def has_wide_scale(self) -> bool:
        """Whether users hold the scales as floats. If not, they are codes in bytes."""
        return self.scale.bits > 8

    @cached_property
    def recipes(self) -> dict[str, Recipe]:
        """The recipes that apply, by name. The first is the default."""
        bits = self.element.bits
        return {
            recipe.name: recipe.for_width(bits)
            for recipe in self.known_recipes
            if recipe.family == self.family and (bits in recipe.element_bits or not recipe.element_bits)
        }

    @property
    def golden_recipes(self) -> list[Recipe]:
        return [recipe for recipe in self.recipes.values() if recipe.golden]

    def recipe(self, name: str | float | None = None) -> Recipe:
        """The recipe of that name, or one with that formula or number as its scale."""
        if name is None:
            return self.golden_recipes[0]
        if normal_name(str(name)) not in self.recipes and is_formula(str(name)):
            return self.golden_recipes[0].with_scale(str(name))
        return self.recipes[choose(f"{self.name} scale rule", name, self.recipes)]

    @property
    def bits_per_value(self) -> Fraction:
        """The bits of an element and its share of the scale: 4 + 8/32 in MXFP4. A row's scale counts as 0."""
        rows, columns = self.extent
        scale_bits = 8 * -(-self.scale.bits // 8)
        return self.element.bits + (Fraction(scale_bits, rows * columns) if rows and columns else Fraction(0))


@dataclass(frozen=True, kw_only=True)
class BlockFormat(ScaledFormat):
    """A scaled format with short blocks and a byte for each code, which can be checked a block at a time."""

    size: int


def scaled_format(**fields: Any) -> ScaledFormat:
    """The scaled format with these fields, as a BlockFormat where they make one."""
    format = ScaledFormat(**fields)
    is_short = isinstance(format.size, int) and 2 <= format.size <= _MAX_BLOCK
    has_bytes = format.element.bits <= 8 and not format.has_wide_scale and not format.scale.sign_bits
    outer = format.tensor_scale
    is_usual = format.is_mx or (outer and outer.extent == WHOLE and outer.format.holds(FLOAT32))
    return BlockFormat(**fields) if is_short and has_bytes and is_usual else format


AnyFormat = Format | ScaledFormat | IntegerFormat
