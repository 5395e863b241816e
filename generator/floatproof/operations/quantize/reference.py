"""The right blocks under one scale rule, and what follows from a quantizer's outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.scaling import Scaling
from floatproof.exact.mode import Mode
from floatproof.exact.recipes import CAST
from floatproof.operations.convert.operation import Convert
from floatproof.operations.evidence import Evidence, Span
from floatproof.operations.quantize import rivals
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.quantize.behaviour import behaviour_in
from floatproof.operations.quantize.comparison import SPOILT, Comparison, compare
from floatproof.operations.quantize.examples import examples
from floatproof.operations.quantize.former import first_release_fingerprints
from floatproof.operations.quantize.models import (
    WHOLE,
    PartModel,
    cast_models,
    fewest,
    lane_orders,
    plain_scale_models,
    scale_models,
)
from floatproof.operations.quantize.slack import Slack
from floatproof.operations.reference import Causes, Reference, spread
from floatproof.operations.rounding.batch import Roundings
from floatproof.reports.schema import Example

if TYPE_CHECKING:
    from floatproof.operations.quantize.operation import Quantizing


@dataclass(frozen=True, eq=False)
class QuantizerReference(Reference[Blocks]):
    """It divides in the host's floats, so `Scaling` refuses a process that flushes subnormals."""

    task: "Quantizing"
    scaling: Scaling
    mode: Mode = CAST
    slack: Slack | None = None
    salt = 1

    def compare(self, blocks: Blocks) -> Comparison:
        if self not in blocks.comparisons:
            strict = self._strictly(blocks)
            blocks.comparisons[self] = self.slack.relaxed(strict, blocks) if self.slack else strict
        return blocks.comparisons[self]

    def _strictly(self, blocks: Blocks) -> Comparison:
        key = (self.scaling.recipe, self.mode)
        if key not in blocks.comparisons:
            blocks.comparisons[key] = compare(blocks, self.scaling, self.mode)
        return blocks.comparisons[key]

    def wrong_parts(self, blocks: Blocks) -> dict[str, Array]:
        return {part: rows for part, rows in self.compare(blocks).wrong_parts(blocks).items() if rows.any()}

    def wrong(self, blocks: Blocks) -> Array:
        return np.asarray(np.logical_or.reduce(list(self.compare(blocks).wrong_parts(blocks).values())))

    def misfit(self, blocks: Blocks) -> tuple[int, ...]:
        return int(self.compare(blocks).wrong_scales.sum()), int(self.wrong(blocks).sum())

    def reconsidered(
        self, as_good: Sequence[Self], batches: rivals.Batches
    ) -> Sequence["QuantizerReference"]:
        return rivals.reconsidered(as_good, batches)

    def golden(self) -> Iterator[tuple["QuantizerReference", Blocks]]:
        answered = self.task.golden(self.scaling.recipe)
        return ((QuantizerReference(blocks.task, scaling), blocks) for scaling, blocks in answered)

    def examine(self, blocks: Blocks) -> Evidence:
        wrong = blocks[self.wrong(blocks)]
        groups = {part: Span.of(blocks[rows]) for part, rows in self.wrong_parts(blocks).items()}
        counts = Evidence(len(blocks), len(wrong), wrong.fingerprint, groups)
        if self.slack:
            excused = self._strictly(blocks).wrong_lanes & ~self.compare(blocks).wrong_lanes
            counts += Evidence(tallies={"near_ties": self.slack.near_ties(blocks, excused)})
        return counts + behaviour_in(blocks, self.scaling.recipe.variant)

    def telling_rows(self, blocks: Blocks) -> Array:
        parts = self.compare(blocks).wrong_parts(blocks)
        return np.unique(np.concatenate([spread(rows) for rows in parts.values()]))

    def examples(self, sample: Blocks) -> Iterator[tuple[Blocks, Example]]:
        return ((one, example) for one, _, example in examples(self, sample))

    def models(self, sample: Blocks) -> Iterator[PartModel]:
        def fitting(*models: PartModel) -> list[PartModel]:
            return [model for model in models if not model.wrong(sample).any()]

        task, parts = self.task, self.wrong_parts(sample)
        nan_lost = {"nan_lost": "a NaN dequantizes to a number"}
        spoilt = {SPOILT: "finite values come out as NaN or Inf"}
        yield from fitting(
            PartModel("nan_or_infinity", nan_lost, lambda blocks: blocks.lost & ~np.isnan(blocks.amax)),
            PartModel(SPOILT, spoilt, lambda blocks: np.zeros(len(blocks), bool)),
            *rivals.recipe_models(task, sample),
        )
        if {"scale", "tensor_scale"} & set(parts):
            scalings = task.scalings(task.to.golden_recipes)
            rules = fitting(*scale_models(scalings, task.parameters.scale_rule)) if "scale" in parts else []
            yield from rules or fitting(*plain_scale_models(self.compare, task.takes_tensors))
        if "elements" not in parts:
            return
        cast = Convert.of((self.scaling.format,), task.to.element, {"overflow": CAST.overflow})
        lifted = {"smallest_scale": "under the smallest scale, it divides by the next one"}
        orders: list[tuple[Array | slice, Causes]] = [(slice(None), {})]
        if not task.takes_tensors:
            orders = list(lane_orders(task.block, task.parameters.layout))
        scale_faults = [(0, {}), (1, lifted)] if task.to.is_mx else [(0, {})]
        for (floor, scale_fault), (order, order_fault) in product(scale_faults, orders):
            as_casts = partial(self._as_casts, cast, floor, order)
            yield from cast_models("elements", scale_fault | order_fault, as_casts, sample, cast.modes)

    def _as_casts(self, cast: Convert, floor: int, order: Array | slice, blocks: Blocks) -> Roundings:
        compared, lanes = self.compare(blocks), blocks.has_scale[:, None] & blocks.present
        if self.task.takes_tensors:
            lanes &= ~blocks.spoilt
        if self.slack and self.slack.precision:
            lanes &= self.slack.is_certain(blocks)
        scaled = self.scaling.scaled(
            blocks.values, blocks.amax, np.maximum(compared.chosen, floor), compared.held
        )
        return Roundings(cast, {"input": raw_bits(scaled)[:, order][lanes], "output": blocks.codes[lanes]})

    def probes(self, blocks: Blocks) -> Blocks:
        return blocks[blocks.has_scale & (blocks.amax > 0)]

    def conclusions(self, evidence: Evidence) -> dict[str, Any]:
        """There is a cause only if each part that is wrong has one, or if one model covers them all."""
        causes = {part: fewest(evidence.survivors, part) for part in evidence.groups}
        names = list(dict.fromkeys(name for found in causes.values() for name in found))
        words = [f"{part}: {'; '.join(found.values()) or 'no model fits'}" for part, found in causes.items()]
        wholes = [
            one.causes for one in evidence.survivors if isinstance(one, PartModel) and one.part == WHOLE
        ]
        if not all(causes.values()):
            names, words = (list(wholes[0]), []) if wholes else ([], words)
        references = (one for one in evidence.references if isinstance(one, QuantizerReference))
        fields = {
            "rounding": CAST.rounding,
            "overflow": [CAST.overflow],
            "scale_rule": list(dict.fromkeys(one.scaling.recipe.name for one in references)),
            "cause": "+".join(names) or None,
            "detail": "; ".join(filter(None, [". ".join(words), *(wholes[0].values() if wholes else ())])),
            "groups": [
                span.group(part, "+".join(causes[part]) or None) for part, span in evidence.groups.items()
            ],
        }
        return fields | self.slack.conclusions(evidence) if self.slack else fields

    def former_fingerprints(self, ranked: Sequence[Self], batches: rivals.Batches) -> list[int]:
        return first_release_fingerprints(self, next(iter(batches())))
