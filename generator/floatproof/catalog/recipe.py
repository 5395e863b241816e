"""A recipe: how one writer chooses its scales, and rounds its elements against them."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from fractions import Fraction
from typing import NamedTuple

from floatproof.catalog.expression import Expression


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
    """It is never -0."""
    INPUT_LOST = auto()
    """The input -0 gives +0."""
    QUOTIENT_LOST = auto()
    """So does any input whose quotient is zero before its cast."""
    NEGATIVE = auto()
    """The input +0 gives -0."""


class Fault(NamedTuple):
    """What is wrong with a recipe, in the blocks for which `when` is not zero."""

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
    """The same with another scale, which a check of float32 values accepts if it is kept to."""
    variant: str = ""
    """In that one: how its scale differs."""
    scale_ties: Ties
    scale_wraps: bool
    element: Expression
    cleared_when: Expression | None
    """In the blocks for which this is not zero, every element is +0."""
    ties: Ties
    zeros: Zeros
    keeps_nan: bool
    """Whether an element such as 0 / 0 is written as NaN. If not, it is zero."""
    largest: tuple[tuple[str, Fraction], ...]
    """The elements, by name, that it fills only up to some value."""
    element_bits: tuple[int, ...]
    """The widths of the elements that it is for, unless it is for all."""
    fault: Fault | None
    golden: bool
    """Whether the vector files have it."""
    writer: str = field(compare=False)
    version: str = field(compare=False)
    source: str = field(compare=False)
    note: str = field(compare=False)
    formulas: dict[str, str] = field(compare=False, repr=False)
    """The steps, the scales and the element, as they were written."""
