"""A quantizer's elements as casts, and the twists by which other values than the right ones reach those."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.magnitudes import rounded
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.exact.recipes import CAST
from floatproof.operations.convert.operation import Convert
from floatproof.operations.diagnosis import Causes, Model, Shares
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.quantize.lanes import Twist, lane_models, lane_orders, smallest_scales
from floatproof.operations.rounding.batch import Roundings
from floatproof.operations.rounding.reference import RoundingReference
from floatproof.operations.task import Task

if TYPE_CHECKING:
    from floatproof.operations.quantize.operation import Quantizing
    from floatproof.operations.quantize.reference import QuantizerReference

_DOWN = Mode(Rounding.TOWARD_ZERO, Policy.SATURATE)


def element_models(reference: "QuantizerReference", sample: Blocks, fits_parameters: bool) -> list[Model]:
    task = reference.task
    options = {"overflow": CAST.overflow, "allow": task.parameters.allow, "fits_parameters": fits_parameters}
    cast = Convert.of((reference.scaling.format,), task.to.element, options)
    as_casts, twists = partial(_as_casts, reference, cast), _twists(task, fits_parameters)
    models = lane_models("elements", RoundingReference(cast, reference.mode), as_casts, twists, sample)
    if reference.slack and reference.slack.precision:
        # The model of normal values goes last, for any other lane.
        regions = [(model.scope, model) for model in models if model.scope in ("underflows", "subnormals")]
        regions += [("", model) for model in models if model.scope == "normal values"]
        models += [
            replace(
                model,
                scope=f"uncertain {region}",
                shares=partial(_uncertain, reference, region, model.causes),
            )
            for region, model in regions
        ]
    return models


def _uncertain(reference: "QuantizerReference", region: str, causes: Causes, blocks: Blocks) -> Shares:
    """Where the order of operations decides the quotient, a model can only say that it gives a neighbour."""
    assert reference.slack is not None
    element, due = reference.task.to.element, reference.compare(blocks).codes
    fits = np.abs(blocks.codes.astype(np.int64) - due) <= 1
    if region:
        fits |= ("flushes_subnormals" in causes) & (blocks.element_values == 0)
        fits &= (due & element.rank_mask) <= (1 if region == "underflows" else element.min_normal_rank)
    return [(causes, fits & ~reference.slack.is_certain(blocks))]


def _twists(task: "Quantizing", fits_parameters: bool) -> Iterator[list[Twist]]:
    source = task.source.name
    if not task.takes_tensors:
        yield list(lane_orders(task.block, task.parameters.layout))
    if task.to.is_mx:
        yield smallest_scales(task.to.scale.bias, "divides", -1)
    if fits_parameters:
        words = "it flushes its input: subnormal inputs count as zero"
        yield [Twist({"flushes_subnormals": words}, "flushes", True)]
        words = f"where rounding amax overflows {source}, its elements are zeros"
        yield [
            Twist({"amax_overflows": words}, "clears_the_largest", zero) for zero in ("positive", "signed")
        ]
        words = f"it never picks an element whose product with the scale overflows {source}"
        yield [Twist({"product_overflow": words}, "limits_products", True)]


def _as_casts(
    reference: "QuantizerReference",
    cast: Task,
    blocks: Blocks,
    order: Array | slice = slice(None),
    at_smallest: float = 1,
    flushes: bool = False,
    clears_the_largest: str = "",
    limits_products: bool = False,
) -> tuple[Roundings, Array]:
    task, slack, compared = reference.task, reference.slack, reference.compare(blocks)
    lanes, largest = blocks.has_scale[:, None] & blocks.present, float(task.source.max)
    if task.takes_tensors:
        lanes &= ~blocks.spoilt
    if slack and slack.precision:
        lanes &= slack.is_certain(blocks)
    values = blocks.flushed_values if flushes else blocks.values
    scaled = reference.scaling.scaled(values, blocks.amax, compared.chosen, compared.held)
    # A quotient that is too small for the host is still an underflow, and no zero.
    is_lost = (scaled == 0) & (values != 0)
    scaled[is_lost] = np.copysign(np.finfo(scaled.dtype).tiny, scaled[is_lost])
    with np.errstate(all="ignore"):
        scaled[compared.chosen == 0] *= at_smallest
        if clears_the_largest:
            rows = compared.wrong_scales & (blocks.amax > largest / 2)
            scaled[rows] = np.copysign(0, scaled[rows]) if clears_the_largest == "signed" else 0
        if limits_products:
            limits = rounded(largest / (blocks.scale_values * blocks.multiplier), task.to.element, _DOWN)
            limits = np.where(limits < float(task.to.element.max), limits, np.inf)[:, None]
            scaled = np.clip(scaled, -limits, limits).astype(scaled.dtype)
    return Roundings(cast, {"input": raw_bits(scaled)[:, order][lanes], "output": blocks.codes[lanes]}), lanes
