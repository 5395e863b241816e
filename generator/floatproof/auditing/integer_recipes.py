"""The recipes that a weight in an integer format may follow, and how it differs from the nearest one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integer_recipes import Extremes, IntegerQuantizer, Steps
from floatproof.arrays.integers import IntegerRows
from floatproof.arrays.magnitudes import rounded
from floatproof.arrays.nearest import FLOAT32_ERROR, as_float32
from floatproof.auditing.pair import Band, Pair
from floatproof.auditing.recipes import LOADED_AS
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat, IntegerRecipe
from floatproof.sources.checkpoints.original import SLAB, Original, row_ranges


class Inputs:
    """An original as a writer has it: in one type, with the extremes of each group."""

    def __init__(self, original: Original, format: IntegerFormat, source: Format) -> None:
        self.original, self.format, self.source = original, format, source
        self._whole: dict[int, Extremes] = {}

    def values(self, codes: Array) -> Array:
        """Some rows of the original, as float32."""
        values = as_float32(codes, self.original.format)
        return values if self.source.holds(self.original.format) else rounded(values, self.source)

    def of(self, band: Band) -> Array:
        return self.values(band.original.codes)

    def extremes(self, band: Band) -> Extremes:
        if self.format.group.rows == 1:
            return Extremes.in_rows(band.integers.in_group_order(self.of(band)), self.format)
        matrix, start, stop = band.span
        return self.whole(matrix).map(lambda of_groups: of_groups[start:stop])

    def whole(self, matrix: int) -> Extremes:
        """The extremes of all the rows of a matrix."""
        if matrix not in self._whole:
            sides = self.original.sides
            assert sides is not None
            slabs = (
                self.original.read(matrix, *span) for span in row_ranges(0, sides.rows, sides.columns, SLAB)
            )
            parts = (Extremes.in_rows(self.values(slab), self.format) for slab in slabs)
            self._whole = {
                matrix: Extremes(*map(np.concatenate, zip(*parts, strict=True))).across_rows(self.format)
            }
        return self._whole[matrix]


@dataclass(frozen=True, eq=False)
class IntegerCandidate:
    """One way in which a weight may have been made: a recipe, and a type of the weights."""

    recipe: IntegerRecipe
    inputs: Inputs
    _of_matrices: dict[tuple[int, float], Steps] = field(default_factory=dict)

    @cached_property
    def _quantizer(self) -> IntegerQuantizer:
        return IntegerQuantizer(self.inputs.format, self.recipe, self.inputs.source)

    @property
    def conditions(self) -> str:
        source = self.inputs.source
        return "" if source == self.inputs.original.format else f"the weights in {source.name}"

    def steps(self, band: Band, change: float = 0) -> Steps:
        """The recipe's steps for a band. `change` first moves each group's extremes by that share."""
        inputs, given = self.inputs, band.integers.fields

        def changed(extremes: Extremes) -> Extremes:
            return extremes.map(lambda x: x * np.float32(1 + change)) if change else extremes

        if inputs.format.is_within_rows:
            return self._quantizer.steps(changed(inputs.extremes(band)), given)
        matrix, start, stop = band.span
        if (matrix, change) not in self._of_matrices:
            whole = changed(inputs.whole(matrix))
            free = {name: np.broadcast_to(given[name][:1, :1], whole.low.shape) for name in self.recipe.free}
            self._of_matrices[matrix, change] = self._quantizer.steps(whole, free)
        return {name: values[start:stop] for name, values in self._of_matrices[matrix, change].items()}

    def rows(self, band: Band) -> IntegerRows:
        return self._quantizer.rows(self.inputs.of(band), self.steps(band), band.integers.group_index)

    def differences(self, band: Band) -> tuple[Array, Array]:
        """The groups whose fields are not the recipe's, and the codes that are not."""
        stored, due = band.integers, self.rows(band)
        fields = np.logical_or.reduce([stored.fields[name] != values for name, values in due.fields.items()])
        codes = stored.codes != due.codes
        # A table may have two codes for 0.
        return fields, (codes & (stored.elements != due.elements) if codes.any() else codes)

    def beyond_float32(self, band: Band) -> tuple[Array, Array]:
        """Those of the differences that no other order of operations in float32 explains.

        Where float16 takes part, a code may also differ by two roundings to float16.
        """
        stored, steps, values = band.integers, self.steps(band), self.inputs.of(band)
        fields, codes = self.differences(band)
        if codes.any():
            floats = (self.inputs.source, *(part.format for part in stored.format.fields))
            error = FLOAT32_ERROR + float((half := builtin("float16")).epsilon) * (half in floats)
            reach = stored.spread(steps["amax"]) * np.float32(error)
            ends = (
                self._quantizer.rows(values + side, steps, stored.group_index).elements
                for side in (reach, -reach)
            )
            codes = codes & ~_is_between(stored.elements, *ends) & ~stored.spread(fields)
        if fields.any():
            low, high = self.steps(band, -FLOAT32_ERROR), self.steps(band, FLOAT32_ERROR)
            are_near = [
                _is_between(got, low[name], high[name], steps[name]) for name, got in stored.fields.items()
            ]
            fields = fields & ~np.logical_and.reduce(are_near)
        return fields, codes

    def gives(self, band: Band) -> bool:
        # The first row refutes most candidates.
        parts = chain([band[0:1]], band.parts() if len(band.stored.codes) > 1 else ())
        return not any(mask.any() for part in parts for mask in self.differences(part))

    def shows_its_fault(self, band: Band) -> bool:
        return False

    def distance(self, bands: Iterable[Band]) -> float:
        """The share of the groups, plus that of the codes, that are not the recipe's."""
        return sum(float(mask.mean()) for band in bands for mask in self.differences(band))


def _is_between(values: Array, *ends: Array) -> Array:
    return np.asarray((np.minimum.reduce(ends) <= values) & (values <= np.maximum.reduce(ends)))


def integer_candidates(pair: Pair, own: Inputs) -> Iterator[IntegerCandidate]:
    """The candidates for a weight. First come its writer's own recipes, on the original as it is."""
    recipes = list(own.format.recipes.values())
    writers = [recipe for glob in pair.weight.recipes for recipe in recipes if fnmatchcase(recipe.name, glob)]
    others = [recipe for recipe in recipes if recipe not in writers]
    yield from (IntegerCandidate(recipe, own) for recipe in writers + others)
    if own.format.is_searched:
        return
    for source in (builtin(name) for name in LOADED_AS if builtin(name) != own.source):
        inputs = Inputs(own.original, own.format, source)
        yield from (IntegerCandidate(recipe, inputs) for recipe in writers or others)
