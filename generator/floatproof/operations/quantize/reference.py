"""Examples and causes for the parts of a block that a quantizer gets wrong."""

from collections.abc import Iterator

import numpy as np

from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.scaling import Scaling
from floatproof.exact.blocks import CAST
from floatproof.exact.explain import explain_number
from floatproof.exact.number import to_number
from floatproof.exact.text import short_text
from floatproof.operations.parameters import Setting
from floatproof.operations.quantize.batch import Blocks, Fit
from floatproof.operations.quantize.models import Causes, fewest, lane_orders, scale_causes
from floatproof.operations.rounding import diagnosis
from floatproof.operations.rounding.examples import code_and_value, hex_words, value_text
from floatproof.operations.rounding.reference import Batch, allowed_modes
from floatproof.reports.schema import Example


def examples_for(blocks: Blocks, fit: Fit, part: str, where: Array) -> Iterator[tuple[int, Example]]:
    """The wrong blocks whose amax is nearest to 1 and farthest from it, each with its row."""
    # A wrong value says more than a wrong sign of zero.
    only_sign = ((fit.codes | blocks.codes) & blocks.block.element.rank_mask) == 0
    telling = fit.wrong_lanes * (2 - only_sign)
    rows = np.flatnonzero(where & (telling.max(axis=1) == telling.max()) if part == "elements" else where)
    ordered = rows[np.argsort(np.abs(np.frexp(blocks.amax[rows])[1] - 2), kind="stable")].tolist()
    for row in dict.fromkeys(ordered[:1] + ordered[-1:]):
        if part == "elements":
            yield row, _element_example(blocks, fit, row, int(telling[row].argmax()))
        else:
            yield row, _scale_example(blocks, fit, row, part)


def _element_example(blocks: Blocks, fit: Fit, row: int, lane: int) -> Example:
    element, one = blocks.block.element, slice(row, row + 1)
    scaled = to_number(float(fit.scaling.scaled(fit.values[one], fit.chosen[one])[0, lane]))
    right = explain_number(scaled, element, fit.mode)
    scale = code_and_value(int(blocks.scales[row]), blocks.block.scale)
    return Example(
        input=hex_words(blocks.inputs[row], blocks.source.bits),
        got=hex_words(blocks.codes[row], element.bits),
        expected=hex_words(fit.codes[row], element.bits),
        kind="elements",
        input_value=code_and_value(int(blocks.inputs[row, lane]), blocks.source),
        got_value=code_and_value(int(blocks.codes[row, lane]), element),
        expected_value=code_and_value(right.code, element),
        reason=f"over the target's scale {scale} it is {short_text(scaled, 17)}; {right.reason}",
        where=f"lane {lane}",
    )


def _scale_example(blocks: Blocks, fit: Fit, row: int, part: str) -> Example:
    scale, got, expected = blocks.block.scale, int(blocks.scales[row]), int(fit.scales[row])
    lane = int((blocks.inputs[row] & blocks.source.rank_mask).argmax())
    by_rule = f"that is the scale for this amax under {fit.scaling.rule}"
    return Example(
        input=hex_words(blocks.inputs[row], blocks.source.bits),
        got=scale.hex(got),
        expected=scale.hex(expected),
        kind=part,
        input_value=code_and_value(int(blocks.inputs[row, lane]), blocks.source),
        got_value=value_text(got, scale),
        expected_value=value_text(expected, scale),
        reason=by_rule if part == "scale" else "a block with this value must dequantize to NaN",
        where=f"lane {lane}",
    )


def causes_for(
    blocks: Blocks, fit: Fit, part: str, where: Array, scalings: list[Scaling], setting: Setting
) -> Causes | None:
    """The faults of a model that gives the whole of one part: every scale, or every element."""
    if part == "elements":
        return fewest(_element_causes(blocks, fit, setting))
    if part == "scale":
        rows = np.isfinite(blocks.amax) & (blocks.amax > 0)
        if (where & ~rows).any():
            return None
        return scale_causes(
            scalings, setting.scale_rule, blocks.source, blocks.amax[rows], blocks.scales[rows]
        )
    return {"nan_lost": "a NaN dequantizes to a number"} if np.isnan(blocks.amax[where]).all() else None


def _element_causes(blocks: Blocks, fit: Fit, setting: Setting) -> Iterator[Causes]:
    block, scaling, rows = blocks.block, fit.scaling, blocks.has_scale
    allowed = allowed_modes(scaling.format, block.element, Setting(overflow=CAST.overflow))
    lifted = {"smallest_scale": "under the smallest scale, it divides by the next one"}
    divisors = [(fit.chosen[rows], {}), *[(np.maximum(fit.chosen[rows], 1), lifted)] * block.is_mx]
    for scales, scale_fault in divisors:
        scaled = raw_bits(scaling.scaled(fit.values[rows], scales))
        for order, order_fault in lane_orders(block, setting.layout):
            batch = Batch(scaling.format, scaled[:, order].ravel(), blocks.codes[rows].ravel())
            models = diagnosis.fit(batch, block.element, allowed)
            yield from (
                scale_fault | order_fault | causes for causes in diagnosis.explanations(models, allowed)
            )
