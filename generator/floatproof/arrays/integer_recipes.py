"""Runs the recipe of an integer format: from each group's extremes to its fields, and on to the codes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.host import require_nearest
from floatproof.arrays.integers import IntegerRows, decoded, encoded, on_groups, spans
from floatproof.arrays.magnitudes import rounded
from floatproof.arrays.summing import TO_INTEGER
from floatproof.catalog.catalog import builtin
from floatproof.catalog.expression import Expression
from floatproof.catalog.format import Format
from floatproof.catalog.integer import CODES, Field, IntegerFormat, IntegerRecipe
from floatproof.exact.integers import ARITHMETIC, evaluate
from floatproof.exact.mode import Rounding

Steps = Mapping[str, Array]
"""The value of each step of a recipe but the last, for each group of each row."""


class Extremes(NamedTuple):
    """For each group of each row: the least input, the greatest, and the first of the largest magnitude."""

    low: Array
    high: Array
    peak: Array

    @classmethod
    def in_rows(cls, values: Array, format: IntegerFormat) -> Self:
        """Those of each row by itself. The columns must be in the order of their groups."""
        columns = values.shape[1]
        width = min(format.group.columns or columns, columns)
        starts = np.arange(0, columns, width)
        # Which of two zeros NumPy takes depends on the CPU. Adding 0 makes it +0.
        low, high = (ufunc.reduceat(values, starts, axis=1) + 0 for ufunc in (np.minimum, np.maximum))
        peak = np.where(-low > high, low, high)
        row, group = np.nonzero((-low == high) & (high > 0))
        tied = values[row[:, None], np.minimum(starts[group, None] + np.arange(width), columns - 1)]
        peak[row, group] = tied[np.arange(len(row)), np.abs(tied).argmax(axis=1)]
        return cls(low, high, peak)

    @classmethod
    def of(cls, values: Array, format: IntegerFormat) -> Self:
        """Those of a whole matrix."""
        return cls.in_rows(values, format).across_rows(format)

    def across_rows(self, format: IntegerFormat) -> Self:
        """The extremes of whole groups, from those of all the rows of a matrix."""
        if format.group.rows == 1:
            return self
        field = next(field for field in format.fields if field.extent == format.group)
        low, high = (
            _shared(np.minimum, self.low, field, format),
            _shared(np.maximum, self.high, field, format),
        )
        return type(self)(low, high, np.where(-low > high, low, high))

    def map(self, function: Callable[[Array], Array]) -> Self:
        return type(self)(*map(function, self))


def _reduced(reduction: np.ufunc, of_groups: Array, field: Field, format: IntegerFormat) -> Array:
    """The sum, the least or the largest of the groups that share each item of a field."""
    grid = of_groups.reshape(1, -1) if field.spans_rows else of_groups
    for axis, side in enumerate(spans(field, format)):
        if side != 1:
            grid = reduction.reduceat(grid, np.arange(0, grid.shape[axis], side or grid.shape[axis]), axis)
    return grid


def _shared(reduction: np.ufunc, of_groups: Array, field: Field, format: IntegerFormat) -> Array:
    rows, groups = of_groups.shape
    return on_groups(_reduced(reduction, of_groups, field, format), field, format, range(rows), groups)


_FUNCTIONS: dict[str, Callable[..., Any]] = ARITHMETIC | {
    "less": np.less,
    "at_most": np.less_equal,
    "equal": np.equal,
    "choose": lambda test, then, otherwise: np.where(test != 0, then, otherwise),
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "round_away": TO_INTEGER[Rounding.NEAREST_AWAY],
}


class IntegerQuantizer:
    """One recipe for one format, on inputs of one type. They are given as float32."""

    def __init__(self, format: IntegerFormat, recipe: IntegerRecipe, source: Format) -> None:
        require_nearest("blocks")
        self.format, self.recipe, self.source = format, recipe, source
        self._fields, levels = {field.name: field for field in format.fields}, format.codes.levels
        constants = {"qmin": levels[0], "qmax": levels[-1], "eps": float(source.epsilon)}
        self._constants = {name: np.float32(value) for name, value in constants.items()}
        casts = {"source": source, "float16": builtin("float16"), "bfloat16": builtin("bfloat16")}
        self._functions = _FUNCTIONS | {name: partial(_cast, to) for name, to in casts.items()}

    def steps(self, extremes: Extremes, given: Steps | None = None) -> dict[str, Array]:
        """The steps before the codes. `given` has the stored values of the recipe's free fields."""
        known = extremes._asdict() | {"amax": np.abs(extremes.peak)}
        for name, formula in self.recipe.steps:
            if given and name in self.recipe.free:
                known[name] = given[name].astype(np.float32)
            elif name != CODES:
                field = self._fields.get(name)
                values = np.broadcast_to(self._value(formula, known, field), extremes.low.shape)
                if field:
                    # A formula without extreme() or mean() may differ between the groups that share an item.
                    values = decoded(encoded(self._extreme(field, values), field), field)
                known[name] = values.astype(np.float32)
        return known

    def rows(self, values: Array, steps: Steps, group_index: Array | None = None) -> IntegerRows:
        """Some rows, quantized under the steps of those same rows."""
        fields = {name: steps[name].astype(np.float64) for name in self._fields}
        rows = IntegerRows.of(self.format, np.broadcast_to(np.uint8(0), values.shape), fields, group_index)
        formula = dict(self.recipe.steps).get(CODES)
        elements = rows.quotients(values) if formula is None else self._elements(formula, values, steps, rows)
        codes = encoded(np.broadcast_to(elements, values.shape), self.format.codes)
        return IntegerRows(self.format, codes, fields, rows.scale, rows.zero_point, rows.offset, group_index)

    def matrix(self, values: Array) -> IntegerRows:
        return self.rows(values, self.steps(Extremes.of(values, self.format)))

    def _elements(self, formula: Expression, values: Array, steps: Steps, rows: IntegerRows) -> Array:
        if rows.group_index is None and not values.shape[1] % rows.width:
            known = {name: of_groups[..., None] for name, of_groups in steps.items()}
            runs = values.reshape(len(values), -1, rows.width)
            return np.broadcast_to(self._value(formula, known | {"x": runs}), runs.shape).reshape(
                values.shape
            )
        return self._value(
            formula, {name: rows.spread(array) for name, array in steps.items()} | {"x": values}
        )

    def _value(self, formula: Expression, known: Steps, field: Field | None = None) -> Array:
        shape = known["low"].shape
        over_the_field = {
            name: lambda values, function=function: (
                function(field, np.broadcast_to(values, shape)) if field else values
            )
            for name, function in (("extreme", self._extreme), ("mean", self._mean))
        }
        with np.errstate(all="ignore"):
            value = evaluate(
                formula, {**known, **self._constants}, self._functions | over_the_field, np.float32
            )
        return np.asarray(value, np.float32)

    def _extreme(self, field: Field, values: Array) -> Array:
        if field.extent == self.format.group:
            return values
        low, high = (_shared(reduction, values, field, self.format) for reduction in (np.minimum, np.maximum))
        return np.where(-low > high, low, high)

    def _mean(self, field: Field, values: Array) -> Array:
        total, count = (
            _shared(np.add, x, field, self.format) for x in (values.astype(float), np.ones(values.shape))
        )
        return np.asarray(total / count, np.float32)


def _cast(to: Format, values: Any) -> Array:
    return rounded(np.asarray(values, np.float32), to)


def stored_of(rows: IntegerRows) -> dict[str, Array]:
    """The codes of a whole matrix's elements and of each field. This reverses `IntegerRows.from_stored`."""
    format = rows.format
    items = ((field, _reduced(np.maximum, rows.fields[field.name], field, format)) for field in format.fields)
    return {CODES: rows.codes} | {field.name: encoded(values, field) for field, values in items}
