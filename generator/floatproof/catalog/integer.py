"""Integer and codebook formats: a value is (element - zero point) * scale + offset.

The scale, the zero point and the offset are formulas of the format's fields. In Q4_K, the scale is `d * sc`:
a float16 for each 256 values, times a 6-bit integer for each 32. The values that share the finest field are a
*group*, and those that share the format's `size` are a *block*.
"""

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from floatproof.catalog.errors import InputError, choose, normal_name
from floatproof.catalog.expression import Expression, Language, parse_expression, parts_of
from floatproof.catalog.extent import Extent
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format, Named
from floatproof.catalog.recipe import is_formula

CODES, SCALES = "codes", "scales"
OF_A_GROUP = ("low", "high", "amax", "peak")
"""A group's least and greatest input, its largest magnitude, and the first input of that magnitude."""
OF_RECIPES = Language(
    dict.fromkeys(("source", "float16", "bfloat16", "abs", "floor", "ceil", "round", "round_away"), 1)
    | {"extreme": 1, "mean": 1, "min": 2, "max": 2},
    ("qmin", "qmax", "eps"),
)


@dataclass(frozen=True)
class Field:
    """One kind of stored number: the elements, or what some of them share."""

    name: str
    format: Format
    extent: Extent
    table: tuple[float, ...] = ()
    """The value of each code, unless the code is the value."""
    spans_rows: bool = False
    """Whether the extent runs on from the end of one row into the next."""

    @property
    def is_float(self) -> bool:
        return not isinstance(self.format, Integer)

    @property
    def kind(self) -> str:
        return (
            "table"
            if self.table
            else "float"
            if self.is_float
            else "int"
            if self.format.sign_bits
            else "uint"
        )

    @cached_property
    def levels(self) -> list[float]:
        """The values of an integer or a table, from the least up."""
        return sorted(self.table) or list(range(-self.format.sign_mask, int(self.format.max) + 1))

    @property
    def type_name(self) -> str:
        return f"table of {len(self.table)}" if self.table else self.format.name

    @property
    def shared_by(self) -> str:
        """What one item serves, in words: "32 values", or "row"."""
        rows, columns = self.extent
        if rows == 1 and columns:
            return "value" if columns == 1 else f"{columns:,} values"
        return f"tile of {self.extent}" if rows and columns else str(self.extent)

    def counts(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """The items down and across a matrix of values."""
        return self.extent.counts((1, math.prod(shape)) if self.spans_rows else shape)


class Piece(NamedTuple):
    """Some bits of some items of one field, and the bytes of a block that hold them.

    The bytes come in runs. At each shift in turn, the bytes of a run hold the next `run` items.
    """

    field: str
    items: range
    bits: range
    bytes: range
    run: int
    shifts: tuple[int, ...]

    @property
    def first_bits(self) -> list[int]:
        """For each item, the place of its lowest bit here, counted from the lowest bit of the block."""
        if len(self.bits) > 8:
            return list(range(8 * self.bytes.start, 8 * self.bytes.stop, len(self.bits)))
        runs = self.bytes[:: self.run]
        return [
            8 * (start + byte) + shift for start in runs for shift in self.shifts for byte in range(self.run)
        ]


@dataclass(frozen=True)
class IntegerRecipe:
    """How one writer computes the fields, in float32. A step with a field's name is rounded to that field."""

    name: str
    steps: tuple[tuple[str, Expression], ...]
    free: tuple[str, ...] = ()
    """The fields that depend on the order of a sum. A stored value stands for the step's own."""
    is_formula: bool = False
    """Whether the scale is a formula from --scale-rule, which says nothing of how elements are divided."""
    formats: tuple[str, ...] = field(default=(), compare=False)
    elements: tuple[str, ...] = field(default=(), compare=False)
    writer: str = field(default="", compare=False)
    version: str = field(default="", compare=False)
    source: str = field(default="", compare=False)
    note: str = field(default="", compare=False)
    formulas: dict[str, str] = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class IntegerFormat(Named):
    codes: Field
    fields: tuple[Field, ...]
    extent: Extent
    """The extent of a block."""
    scale: Expression
    zero_point: Expression = Fraction(0)
    offset: Expression = Fraction(0)
    pieces: tuple[Piece, ...] = ()
    """The bytes of a block, if the format has them. Otherwise each field is an array of its own."""
    is_flat: bool = False
    """Whether writers read a matrix as one long row. A row must then be whole blocks."""
    is_searched: bool = False
    """Whether writers search for the scales, so that no formula gives theirs."""
    allows: frozenset[str] = frozenset()
    """The reasons for which a right writer's code may not be the nearest under the stored scale."""
    formula: str = field(default="", compare=False)
    known_recipes: tuple[IntegerRecipe, ...] = field(default=(), compare=False, repr=False)
    base: str = field(default="", compare=False)
    """The declared format that this one is, but for its size or its scale's type."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for part in self.fields:
            if not (
                part.extent.is_made_of(self.group)
                and (part.spans_rows or self.extent.is_made_of(part.extent))
            ):
                raise InputError(
                    f"the size of {part.name}, {part.extent}, must be whole groups of {self.group}, and must "
                    f"divide the format's size, {self.extent}"
                )
            if part.spans_rows and not (
                part.extent.rows in (1, None) and self.group.rows == 1 and self.group.columns
            ):
                raise InputError(f"{part.name} spans rows, so the group must be a number of columns")
        if not any(self.uses(self.scale, part) for part in self.fields):
            raise InputError("the scale must depend on a field")
        bottom, top = self.reach
        if self.is_symmetric and not bottom < 0 < top:
            raise InputError(
                f"{self.name} has no negative values. Add a zero point or an offset, as in uint4_1x128_zp"
            )

    @property
    def element(self) -> Format:
        return self.codes.format

    @property
    def arrays(self) -> tuple[Field, ...]:
        """The fields in the order that a quantizer returns them: the scales, the codes, and any others."""
        return self.fields[0], self.codes, *self.fields[1:]

    @cached_property
    def group(self) -> Extent:
        extents = (part.extent for part in self.fields)
        return min(extents, key=lambda extent: [side or math.inf for side in extent[::-1]])

    @property
    def has_zero_points(self) -> bool:
        """Whether the zero point is stored. Otherwise it is one number."""
        return not isinstance(self.zero_point, Fraction)

    @property
    def is_symmetric(self) -> bool:
        return not self.has_zero_points and not self.offset

    @property
    def reach(self) -> tuple[float, float]:
        """The least and the greatest element, less a zero point that is not stored."""
        zero = float(self.zero_point) if isinstance(self.zero_point, Fraction) else 0
        return self.codes.levels[0] - zero, self.codes.levels[-1] - zero

    @cached_property
    def is_within_rows(self) -> bool:
        """Whether each row can be quantized without the others."""
        return all(part.extent.rows == 1 and not part.spans_rows for part in self.fields)

    @property
    def block_bytes(self) -> int:
        return max((piece.bytes.stop for piece in self.pieces), default=0)

    @property
    def multiple(self) -> int:
        """What the length of a row must be a multiple of."""
        is_fixed = self.pieces or self.is_flat or any(part.spans_rows for part in self.fields)
        return (self.extent.columns or 1) if is_fixed else 1

    @property
    def bits_per_value(self) -> Fraction:
        """The bits of an element and its share of each field: 4.5 in Q4_K. A row's fields count as 0."""
        sized = ((part.format.bits, *part.extent) for part in (self.codes, *self.fields))
        return sum(
            (Fraction(bits, rows * columns) for bits, rows, columns in sized if rows and columns), Fraction(0)
        )

    @staticmethod
    def uses(formula: Expression, part: Field) -> bool:
        return part.name in parts_of(formula)

    @cached_property
    def recipes(self) -> dict[str, IntegerRecipe]:
        """The recipes that apply, by name. The first is the default."""
        own = [
            recipe for recipe in self.known_recipes if normal_name(self.base or self.name) in recipe.formats
        ]
        general = filter(self._suits, self.known_recipes)
        return {recipe.name: recipe for recipe in (*own, *general)}

    def _suits(self, recipe: IntegerRecipe) -> bool:
        """Whether a general recipe stores just the usual fields that this format has, with their meaning."""
        usual = {SCALES: self.scale, "zero_points": self.zero_point, "offsets": self.offset}
        stored = {name for name, _ in recipe.steps if name in usual}
        is_usual = all(formula == (name if name in stored else 0) for name, formula in usual.items())
        has_its_fields = is_usual and stored == {part.name for part in self.fields}
        return (
            has_its_fields
            and not recipe.formats
            and self.codes.kind in (recipe.elements or [self.codes.kind])
        )

    def recipe(self, name: str | float | None = None) -> IntegerRecipe:
        """The recipe of that name, or the default one with that formula or number as its scale."""
        if not self.recipes:
            raise InputError(
                f"{self.name} has no recipe. Under integer_recipes, declare one with `formats: {self.name}`"
            )
        default = next(iter(self.recipes.values()))
        if name is None:
            return default
        if normal_name(str(name)) in self.recipes or not is_formula(str(name)):
            return self.recipes[choose(f"{self.name} scale rule", name, self.recipes)]
        plain = next(filter(self._suits, self.known_recipes), None)
        if plain is None:
            raise InputError(
                f"{self.name} takes no formula as its scale rule. Choose {', '.join(self.recipes)}"
            )
        text = " ".join(str(name).split())
        scale = parse_expression(text, {}, OF_A_GROUP, OF_RECIPES)
        if scale == 0:
            raise InputError("a fixed scale must be above zero")
        steps = tuple((step, scale if step == SCALES else formula) for step, formula in plain.steps)
        return replace(plain, name=text, steps=steps, is_formula=True)
