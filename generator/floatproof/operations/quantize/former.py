"""What the first release made of a quantizer's outputs, so that its baselines still know them."""

from typing import TYPE_CHECKING

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.recipe import Recipe
from floatproof.operations.quantize.batch import Blocks
from floatproof.reports.schema import FORMERLY_RIGHT

if TYPE_CHECKING:
    from floatproof.operations.quantize.reference import QuantizerReference


def first_release_fingerprints(today: "QuantizerReference", blocks: Blocks) -> list[int]:
    """It ran the golden file's blocks alone, and knew only the golden recipes."""
    task, asked_for = today.task, today.task.parameters.scale_rule
    recipes = [recipe for name, recipe in _by_former_name(task.to).items() if asked_for in (None, name)]
    if "in_file" not in blocks.arrays or not recipes:
        return []
    judges, in_file = task.references_to(recipes), blocks.arrays["in_file"]
    wrong = min(judges, key=lambda one: one.misfit(blocks)).wrong(blocks)
    name_meant_another = asked_for and recipes[0].formerly
    if name_meant_another and today.wrong(blocks).any() and not wrong.any():
        return [FORMERLY_RIGHT]
    # A fault that only the further cases show is no former one.
    if wrong.any() and not wrong[in_file].any():
        return []
    golden = blocks[in_file]
    exact = [one for one in judges if not one.scaling.recipe.variant]
    wrong = min(exact, key=lambda one: one.misfit(golden)).wrong(golden)
    return [golden[wrong].fingerprint] if wrong.any() else []


def _by_former_name(format: ScaledFormat) -> dict[str, Recipe]:
    recipes = {one.name: one for one in format.golden_recipes if not one.formerly}
    return recipes | {one.formerly: one for one in format.golden_recipes if one.formerly}
