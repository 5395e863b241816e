"""What a quantizer was seen to do where it has a choice: with zeros, NaNs, infinities and its slack."""

from typing import Any

import numpy as np

from floatproof.catalog.recipe import Family
from floatproof.operations.codes import either, outcomes_of, percent_text
from floatproof.operations.evidence import Evidence
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.quantize.floors import floor_text
from floatproof.operations.quantize.slack import Slack


def behaviour_in(blocks: Blocks, variant: str) -> Evidence:
    behaviour = {}
    if zero_scales := outcomes_of(blocks.scales[blocks.amax == 0], blocks.task.to.scale):
        behaviour["zero_block"] = {f"scale {one}" for one in zero_scales}
    if variant:
        behaviour["scale"] = {variant}
    outcomes = {name: {_outcome(blocks[rows])} for name, rows in blocks.specials.items()}
    unspecified = {name: outcomes.pop(name) for name in blocks.unspecified}
    notes = (_loss_note(blocks[rows], name) for name, rows in blocks.unspecified.items())
    return Evidence(behaviour=behaviour | outcomes, unspecified=unspecified, notes=tuple(filter(None, notes)))


def _outcome(special: Blocks) -> str:
    block = special.task.to
    if special.has_nan_scale.all():
        return "NaN scale"
    elements = outcomes_of(special.codes[~np.isfinite(special.values)], block.element)
    return f"scale {either(outcomes_of(special.scales, block.scale))}, element {either(elements)}"


def _loss_note(special: Blocks, name: str) -> str | None:
    """A pass must not hide that a NaN became a number, or an infinity zero."""
    block = special.task.to
    lanes = ~np.isfinite(special.values) & ~special.has_nan_scale[:, None]
    lanes &= ~special.has_nan_element & ~np.isinf(special.scale_values)[:, None]
    # Under the smallest scale, an element is as good as zero.
    is_zero = ((special.codes & block.element.rank_mask) == 0) | (special.scales == 0)[:, None]
    if is_zero[lanes].any():
        outcome = "zeros" if is_zero[lanes].all() else "zeros or other numbers"
    elif name == "nan" and lanes.any():
        outcome = "ordinary numbers"
    else:
        return None
    what = "NaNs" if name == "nan" else "Infinities"
    return f"{what} in a block come out as {outcome}. That is not judged, unless you pass --strict-blocks."


def under_slack(slack: Slack, evidence: Evidence) -> dict[str, Any]:
    """The fields of a result that say what the slack allowed, in place of a recipe's name."""
    block, is_formula = slack.scaling.block, slack.scaling.recipe.is_formula
    behaviour = {"judged": _bound_text(slack)} | ({} if is_formula else {"floor": "none"})
    if slack.precision:
        behaviour["near_ties"] = f"{evidence.tallies.get('near_ties', 0):,} elements round the other way"
    if is_formula:
        return {"behaviour": behaviour}
    if slack.floor:
        behaviour["floor"] = floor_text(slack.floor, slack.largest if block.family == Family.FLOAT else None)
    if slack.tensor_floor:
        behaviour["tensor_floor"] = f"max(tensor scale, {slack.tensor_floor:.4g})"
    if slack.largest < block.element.max:
        behaviour["largest_element"] = f"{slack.largest:g}"
    return {"scale_rule": [], "behaviour": behaviour}


def _bound_text(slack: Slack) -> str:
    """What the scales and the elements are held to, in numbers."""
    block, recipe = slack.scaling.block, slack.scaling.recipe
    if not slack.precision:
        return f"by the rule {recipe.name}, with a floor. Each scale must be that rule's, or the floor."
    percent = percent_text(slack.error)
    elements = f"Each element must be within {percent} of x / scale before it is rounded."
    if slack.orders:
        elements += f" Some order of operations in {slack.precision.name} must give each result."
    if recipe.is_formula:
        return f"by the formula. Each scale must be the formula's, bit for bit. {elements}"
    ideal = f"amax / {slack.largest:g}" + " / tensor scale" * bool(block.tensor_scale)
    scales = f"Each scale must be the floor, or within {percent} of {ideal} before it is rounded."
    return f"by a bound, since no recipe gives every bit. {scales} {elements}"
