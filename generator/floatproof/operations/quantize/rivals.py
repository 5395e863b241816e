"""If no standard scale rule matches a quantizer, tries the libraries' recipes, and then the slack."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.catalog.block import BlockFormat, Extent
from floatproof.catalog.catalog import builtin
from floatproof.catalog.expression import parse_expression
from floatproof.catalog.recipe import Family, Recipe
from floatproof.operations.diagnosis import WHOLE, Model
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.quantize.comparison import compare_scales
from floatproof.operations.quantize.slack import Slack

if TYPE_CHECKING:
    from floatproof.operations.quantize.operation import Quantizing
    from floatproof.operations.quantize.reference import QuantizerReference

Batches = Callable[[], Iterable[Blocks]]
_MX_EXTENT = Extent(1, 32)
_ROUNDED_UP = parse_expression("ceil2(a / M)", {}, "a")


def reconsidered(as_good: Sequence["QuantizerReference"], batches: Batches) -> Sequence["QuantizerReference"]:
    """From the best of the vectors' rules to the references that the verdict rests on."""
    task = as_good[0].task
    if task.parameters.scale_rule:
        lenient = [] if passes(as_good[0], batches) else _around_the_formula(task, batches)
        return _closest(list(as_good), lenient, batches) if lenient else as_good
    golden = list(as_good) if passes(as_good[0], batches) else []
    if golden and not task.takes_tensors:
        return golden

    # First choice: the recipes that give every bit.
    others = task.references_to([recipe for recipe in task.to.recipes.values() if not recipe.golden])
    if giving_every_bit := golden + [one for one in others if _passes_without_its_fault(one, batches)]:
        return giving_every_bit

    # Second: the strictest slack that allows every difference.
    lenient = list(with_slack(task, batches))
    for one in lenient:
        if _passes_without_its_fault(one, batches):
            return [one]

    # It fails, and is described by what comes closest. Single blocks are counted without slack.
    followed = [one for one in others if _is_followed(one, batches)]
    return _closest([*as_good, *followed], lenient if task.takes_tensors else [], batches)


def _closest(
    exact: list["QuantizerReference"], lenient: list["QuantizerReference"], batches: Batches
) -> list["QuantizerReference"]:
    def misfit(reference: "QuantizerReference") -> list[int]:
        """Where most scales are wrong, the few that fit by chance say nothing, and the elements decide."""
        counts = (
            (*reference.misfit(blocks), len(blocks), reference.compare(blocks).wrong_lanes.sum())
            for blocks in batches()
        )
        scales, rows, total, elements = np.sum([(0, 0, 0, 0), *counts], axis=0).tolist()
        return [total, elements, scales] if lenient and 2 * scales > total else [scales, rows]

    misfits = {one: misfit(one) for one in exact + lenient}
    best = min(misfits, key=misfits.__getitem__)
    return [one for one in exact if misfits[one] == misfits[best]] or [best]


def _is_followed(reference: "QuantizerReference", batches: Batches) -> bool:
    """Whether it gives the elements under each scale that it gives, and hides no fault of its own."""

    def is_refuted(blocks: Blocks) -> bool:
        compared = reference.compare(blocks)
        has_other_elements = compared.wrong_lanes[~compared.wrong_scales].any()
        hides_its_fault = (at_fault(reference, blocks) & ~any_in_row(blocks.spoilt)).any()
        return bool(has_other_elements or hides_its_fault)

    return not any(map(is_refuted, batches())) and not passes(reference, batches)


def is_acceptable(task: "Quantizing", batches: Batches) -> bool:
    if task.parameters.scale_rule:
        named = [*task.references_to(task.judging_recipes), *_around_the_formula(task, batches)]
        return any(passes(one, batches) for one in named)
    if any(_passes_without_its_fault(one, batches) for one in with_slack(task, batches)):
        return True
    return any(
        _passes_without_its_fault(one, batches) for one in task.references_to(task.to.recipes.values())
    )


def passes(reference: "QuantizerReference", batches: Batches) -> bool:
    return not any(reference.wrong(blocks).any() for blocks in batches())


def _passes_without_its_fault(reference: "QuantizerReference", batches: Batches) -> bool:
    """Whether it accepts every block, and none shows the fault that its recipe is known for."""
    return not any(
        reference.wrong(blocks).any() or blocks.spoilt.any() or at_fault(reference, blocks).any()
        for blocks in batches()
    )


def _around_the_formula(task: "Quantizing", batches: Batches) -> list["QuantizerReference"]:
    """A formula from --scale-rule gives only the scales, so the elements have the slack."""
    if not task.recipe.is_formula or task.to.is_mx:
        return []
    return list(_at_each_precision(task, task.recipe, batches))


def _at_each_precision(
    task: "Quantizing", recipe: Recipe, batches: Batches
) -> Iterator["QuantizerReference"]:
    """With each largest element that a declared recipe has, such as 224 for E4M3FNUZ."""
    float32, block = builtin("float32"), task.to
    precisions = dict.fromkeys([float32, task.source if float32.holds(task.source) else float32])
    ranges = dict.fromkeys(
        tuple(pair for pair in declared.largest if pair[0] == block.element.name)
        for declared in block.recipes.values()
    )
    for precision, largest in product(precisions, ranges):
        for one in task.references_to([replace(recipe, largest=largest)]):
            yield replace(one, slack=Slack(one.scaling, precision).fitted(batches))


def with_slack(task: "Quantizing", batches: Batches) -> Iterator["QuantizerReference"]:
    """The references that have a slack, the strictest first. The MX formats have none."""
    block = task.to
    if block.is_mx:
        is_standard = isinstance(block, BlockFormat) or block.extent == _MX_EXTENT
        exact = [] if is_standard else task.references_to(block.golden_recipes)
        yield from (replace(one, slack=Slack(one.scaling, None).fitted(batches)) for one in exact)
        return
    yield from _at_each_precision(task, block.recipe(), batches)
    if block.family == Family.FLOAT:
        # Powers of two that are held as floats.
        for one in task.references_to([replace(block.recipe(), name="rceil", scale=_ROUNDED_UP)]):
            yield replace(one, slack=Slack(one.scaling, None).fitted(batches))


def recipe_models(task: "Quantizing", sample: Blocks) -> Iterator[Model]:
    """The recipes that may give every bit of a quantizer that has failed all the same."""
    pinned = task.parameters.scale_rule
    for one in task.references_to(task.to.recipes.values()):
        recipe, differs = one.scaling.recipe, partial(_differs, one)
        if recipe.fault and at_fault(one, sample).any():
            words = f"it follows the recipe {recipe.name}, in which {recipe.fault.note}"
            yield Model(WHOLE, {recipe.fault.cause: words}, differs)
        elif pinned not in (None, recipe.name) and not sample.spoilt.any():
            yield Model(WHOLE, {"different_scale_rule": f"it follows the recipe {recipe.name}"}, differs)
    for one in with_slack(task, lambda: [sample]) if pinned else ():
        words = f"it follows no declared recipe, but would pass without --scale-rule {pinned}"
        yield Model(WHOLE, {"different_scale_rule": words}, one.wrong)


def _differs(reference: "QuantizerReference", blocks: Blocks) -> Array:
    return np.asarray(reference.compare(blocks).differs | blocks.lost)


def at_fault(reference: "QuantizerReference", blocks: Blocks) -> Array:
    """The blocks that show the fault which its recipe is known for."""
    if not (fault := reference.scaling.recipe.fault):
        return np.zeros(len(blocks), bool)
    compared = compare_scales(blocks, reference.scaling)
    rows = reference.scaling.holds(fault.when, blocks.amax, compared.scales, compared.held)
    return np.asarray(rows & np.isfinite(blocks.amax))
