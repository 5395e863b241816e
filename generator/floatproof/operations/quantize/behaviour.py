"""What a quantizer was seen to do where it has a choice: with zeros, NaNs and infinities."""

import numpy as np

from floatproof.operations.codes import either, outcomes_of
from floatproof.operations.evidence import Evidence
from floatproof.operations.quantize.batch import Blocks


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
