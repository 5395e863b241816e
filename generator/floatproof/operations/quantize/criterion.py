"""The right blocks under one recipe, with or without a tolerance."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.recipe import Recipe
from floatproof.exact.mode import Mode, leeways
from floatproof.exact.recipes import CAST
from floatproof.operations.criterion import Criterion
from floatproof.operations.quantize.batch import Blocks, Comparison, compare
from floatproof.operations.quantize.task import Quantizing
from floatproof.operations.quantize.tolerance import Tolerance


@dataclass(frozen=True, eq=False)
class QuantizerCriterion(Criterion[Blocks]):
    """Compares blocks with a recipe. It divides in the host's floats, so those must keep subnormals."""

    task: Quantizing
    scaling: Scaling
    mode: Mode = CAST
    tolerance: Tolerance | None = None

    def compare(self, blocks: Blocks) -> Comparison:
        if not self.tolerance:
            return self.compare_strictly(blocks)
        relaxed = self.tolerance.relaxed
        return blocks.remembered(
            (self.tolerance, self.mode), lambda: relaxed(self.compare_strictly(blocks), blocks)
        )

    def compare_strictly(self, blocks: Blocks) -> Comparison:
        return blocks.remembered(
            (self.scaling.recipe, self.mode), lambda: compare(blocks, self.scaling, self.mode)
        )

    def parts(self, blocks: Blocks) -> dict[str, Array]:
        """The wrong blocks of every part: the tensor scale, the scale, the elements, and any NaN."""
        key = ("parts", self.tolerance or self.scaling.recipe, self.mode)
        return blocks.remembered(key, lambda: self.compare(blocks).wrong_parts(blocks))

    def wrong_blocks(self, blocks: Blocks) -> dict[str, Array]:
        """The wrong blocks of each part that has any."""
        return {part: rows for part, rows in self.parts(blocks).items() if rows.any()}

    def wrong_parts(self, blocks: Blocks) -> dict[str, Array]:
        parts = self.wrong_blocks(blocks)
        if "elements" in parts:
            parts["elements"] = self.compare(blocks).wrong_lanes & parts["elements"][:, None]
        return parts

    def unit_of(self, part: str) -> str:
        return {"scale": "scales", "elements": "elements"}.get(part, "blocks")

    def wrong(self, blocks: Blocks) -> Array:
        return np.asarray(np.logical_or.reduce(list(self.parts(blocks).values())))

    def fault_counts(self, blocks: Blocks) -> tuple[int, ...]:
        return int(self.compare(blocks).wrong_scales.sum()), int(self.wrong(blocks).sum())


def criteria_for(task: Quantizing, recipes: Iterable[Recipe]) -> list[QuantizerCriterion]:
    """An exact criterion for each recipe, under each choice that the element's format leaves open."""
    return [
        QuantizerCriterion(task, scaling, CAST._replace(leeway=leeway))
        for scaling in task.scalings(recipes)
        for leeway in leeways(task.to.element, CAST.overflow)
    ]
