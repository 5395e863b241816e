"""A quantizer's wrong blocks, in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.exact.explain import explain_number
from floatproof.exact.number import to_number
from floatproof.exact.text import short_text
from floatproof.operations.codes import code_and_value, hex_words, value_text
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.quantize.comparison import SPOILT
from floatproof.reports.schema import Example

if TYPE_CHECKING:
    from floatproof.operations.quantize.reference import QuantizerReference


def examples(
    reference: "QuantizerReference", sample: Blocks, only: str = "", lanes: Array | None = None
) -> Iterator[tuple[Blocks, int, Example]]:
    """For each part, or `only` one, the wrong blocks whose amax is nearest to 1 and farthest from it.

    Each comes with a lane. Wrong elements are taken from `lanes`, if that is given.
    """
    compared = reference.compare(sample)
    only_sign = ((compared.codes | sample.codes) & sample.task.to.element.rank_mask) == 0
    for part, where in reference.wrong_blocks(sample).items():
        if only not in ("", part):
            continue
        shown = lanes if lanes is not None and lanes.ndim > 1 else compared.wrong_lanes
        # A wrong value says more than a wrong sign of zero.
        telling = np.where(shown & where[:, None], np.where(only_sign, 1, 2), 0)
        if part == "elements" and reference.slack and reference.slack.precision:
            # And so does one that no order of operations can move.
            telling = np.where(telling * reference.slack.is_certain(sample), telling + 2, telling)
        rows = np.flatnonzero(telling.max(axis=1) == telling.max() if part == "elements" else where)
        ordered = rows[np.argsort(np.abs(np.frexp(sample.amax[rows])[1] - 2), kind="stable")].tolist()
        for row in dict.fromkeys([ordered[0], ordered[-1]]):
            one = sample[row : row + 1]
            by_part = {"elements": telling[row], SPOILT: one.spoilt[0]}
            lane = int(by_part.get(part, one.inputs[0] & one.task.source.rank_mask).argmax())
            fields = {
                "input": one.words(one.task.operands),
                "kind": part,
                "input_value": code_and_value(one.inputs[0, lane], one.task.source),
                "where": one.located(f"lane {lane}"),
            }
            yield one, lane, Example.model_validate(fields | _about(part, reference, one, lane))


def _about(part: str, reference: "QuantizerReference", one: Blocks, lane: int) -> dict[str, str]:
    block, compared, recipe = one.task.to, reference.compare(one), reference.scaling.recipe.name
    scale = code_and_value(one.scales[0], block.scale)
    if part == "elements":
        quotient = reference.scaling.scaled(one.values, one.amax, compared.chosen, compared.held)[0, lane]
        scaled = to_number(float(quotient))
        cast = explain_number(scaled, block.element, reference.mode)
        why = cast.reason if cast.code == compared.codes[0, lane] else f"{recipe} has its own rule for that"
        reason = f"over the target's scale {scale} it is {short_text(scaled, 17)}; {why}"
        return _elements(one, compared.codes[0].tolist(), lane) | {"reason": reason}
    if part == "tensor_scale" or not np.isfinite(one.multiplier[0]):
        got, due = (
            short_text(to_number(float(side[0]))) for side in (one.tensor_scale, compared.tensor_scale)
        )
        amax = short_text(to_number(float(one.tensor_amax[0])))
        reason = (
            f"that is the tensor scale for the amax {amax} under {recipe}; a fixed one needs --tensor-scale"
        )
        return {
            "got": got,
            "expected": due,
            "got_value": "tensor scale",
            "expected_value": recipe,
            "reason": reason,
        }
    if part == SPOILT and np.isfinite(one.scale_values[0]):
        finite = np.where(block.element.is_nan(compared.codes[0]), 0, compared.codes[0])
        reason = f"its block is finite and has the scale {scale}, so the element must be finite"
        return _elements(one, finite.tolist(), lane) | {"reason": reason}
    reasons = {
        "scale": f"that is the scale for this amax under {recipe}",
        "nan_or_infinity": "a block with this value must dequantize to NaN",
        SPOILT: "the block is finite, so its scale must be",
    }
    if one.task.takes_tensors:
        amax = short_text(to_number(float(one.amax[0])))
        reasons["scale"] = f"that is the scale for the amax {amax} under the recipe {recipe}"
    right = int(compared.scales[0])
    if part == SPOILT and block.scale.is_nan(right):
        # Under a tensor scale of zero the recipe gives NaN as well, and any finite scale will do.
        right = 0
        reasons[part] += f", though its tensor scale is {one.multiplier[0]:g}"
    return {
        "got": block.scale.hex(one.scales[0]),
        "expected": block.scale.hex(right),
        "got_value": value_text(one.scales[0], block.scale),
        "expected_value": value_text(right, block.scale),
        "reason": reasons[part],
    }


def _elements(one: Blocks, right: list[int], lane: int) -> dict[str, str]:
    element, shown = one.task.to.element, one.present[0]
    value = value_text if shown.sum() == 1 else code_and_value
    return {
        "got": hex_words(one.codes[0][shown], element.bits),
        "expected": hex_words(np.array(right)[shown], element.bits),
        "got_value": value(one.codes[0, lane], element),
        "expected_value": value(right[lane], element),
    }
