"""A recipe: how one writer chooses its scales, and rounds its elements against them."""

import re
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from fractions import Fraction
from typing import NamedTuple

from floatproof.catalog.errors import InputError, quoted
from floatproof.catalog.expression import Expression, parse_expression, parts_of

_FLOAT32_RANGE = (2.0**-149, (2 - 2.0**-23) * 2.0**127)


class Family(StrEnum):
    """The kind of scale that a format has, and so which recipes apply to it."""

    POWER_OF_TWO = auto()
    TWO_LEVEL = auto()
    FLOAT = auto()


class Precision(StrEnum):
    """What the inputs and the result of each operation are rounded to."""

    EXACT = auto()
    FLOAT64 = auto()
    FLOAT32 = auto()


class Ties(StrEnum):
    EVEN = auto()
    AWAY = auto()
    TOWARD_ZERO = auto()


class Zeros(StrEnum):
    """The sign of an element that is zero."""

    KEPT = auto()
    LOST = auto()
    """An element is never -0."""
    INPUT_LOST = auto()
    """The input -0 gives +0."""
    QUOTIENT_LOST = auto()
    """Any input whose quotient is zero before its cast gives +0."""
    NEGATIVE = auto()
    """The input +0 gives -0."""


class KnownFault(NamedTuple):
    """A known fault of a recipe. It affects the blocks for which `when` is not zero."""

    cause: str
    when: Expression
    note: str


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    family: Family
    precision: Precision
    tensor_scale: Expression | None
    tensor_scale_divides: bool
    scale: Expression
    also: "Recipe | None" = None
    """A variant with another scale, which a check of float32 values accepts if it is kept to."""
    variant: str = ""
    """How a variant's scale differs, in words."""
    scale_ties: Ties
    scale_wraps: bool
    element: Expression
    cleared_when: Expression | None
    """A formula that is not zero for the blocks in which every element is +0."""
    ties: Ties
    zeros: Zeros
    keeps_nan: bool
    """Whether an element such as 0 / 0 is written as NaN. If not, it is zero."""
    largest: tuple[tuple[str, Fraction], ...]
    """The elements, by name, that the recipe fills only up to some value."""
    element_bits: tuple[int, ...]
    """The widths of the elements that the recipe is for, unless it is for all."""
    per_width: tuple[tuple[int, Ties, Zeros], ...]
    """The widths of elements that have their own `ties` and `zeros`, each with those two."""
    fault: KnownFault | None
    golden: bool
    """Whether the vector files have the recipe."""
    is_formula: bool = False
    """Whether the recipe is a formula from --scale-rule, which says nothing of how elements are divided."""
    writer: str = field(compare=False)
    version: str = field(compare=False)
    source: str = field(compare=False)
    note: str = field(compare=False)
    formulas: dict[str, str] = field(compare=False, repr=False)
    """The steps, the scales and the element, as they were written."""

    def for_width(self, bits: int) -> "Recipe":
        """The recipe as it applies to elements of so many bits."""
        own = (
            replace(self, ties=ties, zeros=zeros) for width, ties, zeros in self.per_width if width == bits
        )
        return next(own, self)

    def with_scale(self, formula: str) -> "Recipe":
        """A recipe in float32 whose scale is a formula such as `max(amax, 1e-10) / 448`, and is its name."""
        text = " ".join(formula.split())
        scale = parse_expression(text, {"amax": "a"}, "ag" if self.family == Family.TWO_LEVEL else "a")
        for part in parts_of(scale):
            if isinstance(part, Fraction) and part and not _FLOAT32_RANGE[0] <= part <= _FLOAT32_RANGE[1]:
                raise InputError(f"{quoted(text)} has a number that float32 cannot hold")
            if isinstance(part, tuple) and part[0] == "divide" and part[2] == 0:
                raise InputError(f"{quoted(text)} divides by zero")
        if scale == 0:
            raise InputError("a fixed scale must be above zero")
        element = ("divide", "x", ("multiply", "s", "g") if self.family == Family.TWO_LEVEL else "s")
        return replace(
            self,
            name=text,
            precision=Precision.FLOAT32,
            scale=scale,
            element=element,
            golden=False,
            is_formula=True,
            formulas={"scale": text},
        )


def is_formula(rule: str) -> bool:
    """Whether a scale rule is a formula or a number, and not the name of a recipe."""
    return rule.strip() == "amax" or not re.fullmatch(r"\s*[A-Za-z_][\w.-]*\s*", rule)
