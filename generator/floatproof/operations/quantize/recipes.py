"""If no standard scale rule matches a quantizer, tries the libraries' recipes, and then the tolerance."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.expression import parse_expression
from floatproof.catalog.extent import Extent
from floatproof.catalog.recipe import Family, Recipe
from floatproof.operations.diagnosis import WHOLE, Model
from floatproof.operations.quantize.batch import Blocks, compare_scales
from floatproof.operations.quantize.criterion import QuantizerCriterion, criteria_for
from floatproof.operations.quantize.task import Quantizing
from floatproof.operations.quantize.tolerance import Tolerance

Batches = Callable[[], Iterable[Blocks]]
_MX_EXTENT = Extent(1, 32)
_ROUNDED_UP = parse_expression("ceil2(a / M)", {}, "a")


def best_criteria(as_good: Sequence[QuantizerCriterion], batches: Batches) -> Sequence[QuantizerCriterion]:
    """The criteria that the verdict rests on, given the best of the standard rules."""
    task = as_good[0].task
    if task.parameters.scale_rule:
        lenient = [] if passes(as_good[0], batches) else _around_the_formula(task, batches)
        return _closest(list(as_good), lenient, batches) if lenient else as_good
    golden = list(as_good) if passes(as_good[0], batches) else []
    if golden and not task.has_axes:
        return golden

    # First choice: the recipes that give every bit.
    others = criteria_for(task, [recipe for recipe in task.to.recipes.values() if not recipe.golden])
    if giving_every_bit := golden + [
        criterion for criterion in others if _passes_without_its_fault(criterion, batches)
    ]:
        return giving_every_bit

    # Second: the strictest tolerance that allows every difference.
    lenient = list(with_tolerance(task, batches))
    for criterion in lenient:
        if _passes_without_its_fault(criterion, batches):
            return [criterion]

    # It fails, and is described by what comes closest. Single blocks are counted without tolerance.
    followed = [criterion for criterion in others if _is_followed(criterion, batches)]
    return _closest([*as_good, *followed], lenient if task.has_axes else [], batches)


def _closest(
    exact: list[QuantizerCriterion], lenient: list[QuantizerCriterion], batches: Batches
) -> list[QuantizerCriterion]:
    def fault_counts(reference: QuantizerCriterion) -> list[int]:
        """How far off a criterion is. Where most scales are wrong, the elements decide."""
        counts = (
            (*reference.fault_counts(blocks), len(blocks), reference.compare(blocks).wrong_lanes.sum())
            for blocks in batches()
        )
        scales, rows, total, elements = np.sum([(0, 0, 0, 0), *counts], axis=0).tolist()
        return [total, elements, scales] if lenient and 2 * scales > total else [scales, rows]

    counts = {criterion: fault_counts(criterion) for criterion in exact + lenient}
    best = min(counts, key=counts.__getitem__)
    return [criterion for criterion in exact if counts[criterion] == counts[best]] or [best]


def _is_followed(reference: QuantizerCriterion, batches: Batches) -> bool:
    """Whether a recipe gives the elements under each scale that it gives, and hides no fault."""

    def is_refuted(blocks: Blocks) -> bool:
        compared = reference.compare(blocks)
        has_other_elements = compared.wrong_lanes[~compared.wrong_scales].any()
        hides_its_fault = (at_fault(reference, blocks) & ~any_in_row(blocks.nonfinite)).any()
        return bool(has_other_elements or hides_its_fault)

    return not any(map(is_refuted, batches())) and not passes(reference, batches)


def is_acceptable(task: Quantizing, batches: Batches) -> bool:
    if task.parameters.scale_rule:
        named = [*criteria_for(task, task.judging_recipes), *_around_the_formula(task, batches)]
        return any(passes(criterion, batches) for criterion in named)
    if any(_passes_without_its_fault(criterion, batches) for criterion in with_tolerance(task, batches)):
        return True
    return any(
        _passes_without_its_fault(criterion, batches)
        for criterion in criteria_for(task, task.to.recipes.values())
    )


def passes(reference: QuantizerCriterion, batches: Batches) -> bool:
    return not any(reference.wrong(blocks).any() for blocks in batches())


def _passes_without_its_fault(reference: QuantizerCriterion, batches: Batches) -> bool:
    """Whether a recipe accepts every block, and no block shows the fault that the recipe is known for."""
    return not any(
        reference.wrong(blocks).any() or blocks.nonfinite.any() or at_fault(reference, blocks).any()
        for blocks in batches()
    )


def _around_the_formula(task: Quantizing, batches: Batches) -> list[QuantizerCriterion]:
    """The criteria for a --scale-rule formula. It gives only the scales, so the elements have a tolerance."""
    if not task.recipe.is_formula or task.to.is_mx:
        return []
    return list(_at_each_precision(task, task.recipe, batches))


def _at_each_precision(task: Quantizing, recipe: Recipe, batches: Batches) -> Iterator[QuantizerCriterion]:
    """A recipe with a tolerance, for each precision and each declared range, such as 224 for E4M3FNUZ."""
    float32, block = builtin("float32"), task.to
    precisions = dict.fromkeys([float32, task.source if float32.holds(task.source) else float32])
    ranges = dict.fromkeys(
        tuple(pair for pair in declared.largest if pair[0] == block.element.name)
        for declared in block.recipes.values()
    )
    for precision, largest in product(precisions, ranges):
        for criterion in criteria_for(task, [replace(recipe, largest=largest)]):
            yield replace(criterion, tolerance=Tolerance(criterion.scaling, precision).fitted(batches))


def with_tolerance(task: Quantizing, batches: Batches) -> Iterator[QuantizerCriterion]:
    """The criteria that have a tolerance, the strictest first. The MX formats have none."""
    block = task.to
    if block.is_mx:
        is_standard = isinstance(block, BlockFormat) or block.extent == _MX_EXTENT
        exact = [] if is_standard else criteria_for(task, block.golden_recipes)
        yield from (
            replace(criterion, tolerance=Tolerance(criterion.scaling, None).fitted(batches))
            for criterion in exact
        )
        return
    yield from _at_each_precision(task, block.recipe(), batches)
    if block.family == Family.FLOAT:
        # Powers of two that are held as floats.
        for criterion in criteria_for(task, [replace(block.recipe(), name="rceil", scale=_ROUNDED_UP)]):
            yield replace(criterion, tolerance=Tolerance(criterion.scaling, None).fitted(batches))


def recipe_models(task: Quantizing, sample: Blocks) -> Iterator[Model]:
    """The recipes that may give every bit of a quantizer that has failed all the same."""
    pinned = task.parameters.scale_rule
    for criterion in criteria_for(task, task.to.recipes.values()):
        recipe, differs = criterion.scaling.recipe, partial(_differs, criterion)
        if recipe.fault and at_fault(criterion, sample).any():
            words = (
                f"the quantizer matches the recipe {recipe.name}, which has a known bug: {recipe.fault.note}"
            )
            yield Model(WHOLE, {recipe.fault.cause: words}, differs)
        elif pinned not in (None, recipe.name) and not sample.nonfinite.any():
            yield Model(
                WHOLE, {"different_scale_rule": f"the quantizer matches the recipe {recipe.name}"}, differs
            )
    for criterion in with_tolerance(task, lambda: [sample]) if pinned else ():
        words = f"the quantizer matches no known recipe, but would pass without --scale-rule {pinned}"
        yield Model(WHOLE, {"different_scale_rule": words}, criterion.wrong)


def _differs(reference: QuantizerCriterion, blocks: Blocks) -> Array:
    return np.asarray(reference.compare(blocks).differs | blocks.lost)


def at_fault(reference: QuantizerCriterion, blocks: Blocks) -> Array:
    """The blocks that show the fault which the criterion's recipe is known for."""
    if not (fault := reference.scaling.recipe.fault):
        return np.zeros(len(blocks), bool)
    compared = compare_scales(blocks, reference.scaling)
    rows = reference.scaling.holds(fault.when, blocks.amax, compared.scales, compared.held)
    return np.asarray(rows & np.isfinite(blocks.amax))
