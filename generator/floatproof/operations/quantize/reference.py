"""The right blocks under one scale rule, and what follows from a quantizer's outputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.scaling import Scaling
from floatproof.exact.blocks import CAST
from floatproof.exact.explain import explain_number
from floatproof.exact.mode import Mode
from floatproof.exact.number import to_number
from floatproof.exact.text import short_text
from floatproof.operations.codes import code_and_value, hex_words, value_text
from floatproof.operations.convert.operation import Convert
from floatproof.operations.evidence import Evidence, Span
from floatproof.operations.quantize.batch import Blocks, Comparison
from floatproof.operations.quantize.behaviour import behaviour_in
from floatproof.operations.quantize.models import PartModel, cast_models, fewest, lane_orders, scale_models
from floatproof.operations.reference import Model, Reference, spread
from floatproof.operations.rounding.batch import Roundings
from floatproof.reports.schema import Example

if TYPE_CHECKING:
    from floatproof.operations.quantize.operation import Quantize


@dataclass(frozen=True, eq=False)
class QuantizerReference(Reference[Blocks]):
    """It divides in the host's floats, so `Scaling` refuses a process that flushes subnormals."""

    task: "Quantize"
    scaling: Scaling
    mode: Mode = CAST
    salt = 1

    def compare(self, blocks: Blocks) -> Comparison:
        if self not in blocks.comparisons:
            blocks.comparisons[self] = Comparison(blocks, self.scaling, self.mode)
        return blocks.comparisons[self]

    def _wrong_parts(self, blocks: Blocks) -> dict[str, Array]:
        return {part: rows for part, rows in self.compare(blocks).wrong_parts.items() if rows.any()}

    def wrong(self, blocks: Blocks) -> Array:
        return np.asarray(np.logical_or.reduce(list(self.compare(blocks).wrong_parts.values())))

    def misfit(self, blocks: Blocks) -> tuple[int, ...]:
        return int(self.compare(blocks).wrong_parts["scale"].sum()), int(self.wrong(blocks).sum())

    def golden(self) -> Iterator[tuple["QuantizerReference", Blocks]]:
        return ((QuantizerReference(blocks.task, scaling), blocks) for scaling, blocks in self.task.golden())

    def examine(self, blocks: Blocks) -> Evidence:
        wrong = blocks[self.wrong(blocks)]
        groups = {part: Span.of(blocks[rows]) for part, rows in self._wrong_parts(blocks).items()}
        counts = Evidence(len(blocks), len(wrong), wrong.fingerprint, groups)
        return counts + behaviour_in(blocks, self.scaling.by_quotient)

    def telling_rows(self, blocks: Blocks) -> Array:
        return np.unique(np.concatenate([spread(rows) for rows in self.compare(blocks).wrong_parts.values()]))

    def examples(self, sample: Blocks) -> Iterator[tuple[Blocks, Example]]:
        """For each part, the wrong blocks whose amax is nearest to 1 and farthest from it."""
        compared = self.compare(sample)
        only_sign = ((compared.codes | sample.codes) & self.task.to.element.rank_mask) == 0
        # A wrong value says more than a wrong sign of zero.
        telling = np.where(compared.wrong_lanes, np.where(only_sign, 1, 2), 0)
        for part, where in self._wrong_parts(sample).items():
            rows = np.flatnonzero(telling.max(axis=1) == telling.max() if part == "elements" else where)
            ordered = rows[np.argsort(np.abs(np.frexp(sample.amax[rows])[1] - 2), kind="stable")].tolist()
            for row in dict.fromkeys([ordered[0], ordered[-1]]):
                one = sample[row : row + 1]
                if part == "elements":
                    yield one, self._element_example(one, int(telling[row].argmax()))
                else:
                    yield one, self._scale_example(one, part)

    def _element_example(self, one: Blocks, lane: int) -> Example:
        block, compared = self.task.to, self.compare(one)
        scaled = to_number(float(self.scaling.scaled(compared.values, compared.chosen)[0, lane]))
        right = explain_number(scaled, block.element, self.mode)
        scale = code_and_value(one.scales[0], block.scale)
        return Example(
            input=one.words(self.task.operands),
            got=hex_words(one.codes, block.element.bits),
            expected=hex_words(compared.codes, block.element.bits),
            kind="elements",
            input_value=code_and_value(one.inputs[0, lane], self.task.source),
            got_value=code_and_value(one.codes[0, lane], block.element),
            expected_value=code_and_value(right.code, block.element),
            reason=f"over the target's scale {scale} it is {short_text(scaled, 17)}; {right.reason}",
            where=f"lane {lane}",
        )

    def _scale_example(self, one: Blocks, part: str) -> Example:
        scale, got, expected = self.task.to.scale, one.scales[0], self.compare(one).scales[0]
        lane = int((one.inputs[0] & self.task.source.rank_mask).argmax())
        by_rule = f"that is the scale for this amax under {self.scaling.rule}"
        return Example(
            input=one.words(self.task.operands),
            got=scale.hex(got),
            expected=scale.hex(expected),
            kind=part,
            input_value=code_and_value(one.inputs[0, lane], self.task.source),
            got_value=value_text(got, scale),
            expected_value=value_text(expected, scale),
            reason=by_rule if part == "scale" else "a block with this value must dequantize to NaN",
            where=f"lane {lane}",
        )

    def models(self, sample: Blocks) -> Iterator[Model]:
        task, parts = self.task, self._wrong_parts(sample)
        nan_lost = {"nan_lost": "a NaN dequantizes to a number"}
        candidates = [
            PartModel("nan_or_infinity", nan_lost, lambda blocks: blocks.lost & ~np.isnan(blocks.amax))
        ]
        if "scale" in parts:
            candidates += scale_models(task.scalings(), task.parameters.scale_rule, task.source)
        yield from (model for model in candidates if not model.wrong(sample).any())
        if "elements" not in parts:
            return
        cast = Convert.of((self.scaling.format,), task.to.element, {"overflow": CAST.overflow})
        lifted = {"smallest_scale": "under the smallest scale, it divides by the next one"}
        for floor, scale_fault in [(0, {}), (1, lifted)] if task.to.is_mx else [(0, {})]:
            for order, order_fault in lane_orders(task.to, task.parameters.layout):
                as_casts = partial(self._as_casts, cast, floor, order)
                yield from cast_models("elements", scale_fault | order_fault, as_casts, sample, cast.modes)

    def _as_casts(self, cast: Convert, floor: int, order: Array, blocks: Blocks) -> Roundings:
        compared, rows = self.compare(blocks), blocks.has_scale
        scaled = raw_bits(
            self.scaling.scaled(compared.values[rows], np.maximum(compared.chosen[rows], floor))
        )
        return Roundings(cast, {"input": scaled[:, order].ravel(), "output": blocks.codes[rows].ravel()})

    def probes(self, blocks: Blocks) -> Blocks:
        return blocks[blocks.has_scale & (blocks.amax > 0)]

    def conclusions(self, evidence: Evidence) -> dict[str, Any]:
        """There is a cause only if each part that is wrong has one."""
        causes = {part: fewest(evidence.survivors, part) for part in evidence.groups}
        names = dict.fromkeys(name for found in causes.values() for name in found)
        rules = (one.scaling.rule for one in evidence.references if isinstance(one, QuantizerReference))
        words = (f"{part}: {'; '.join(found.values()) or 'no model fits'}" for part, found in causes.items())
        return {
            "rounding": CAST.rounding,
            "overflow": [CAST.overflow],
            "scale_rule": list(dict.fromkeys(rules)),
            "cause": "+".join(names) if names and all(causes.values()) else None,
            "detail": ". ".join(words),
            "groups": [
                span.group(part, "+".join(causes[part]) or None) for part, span in evidence.groups.items()
            ],
        }

    def former_fingerprints(
        self, ranked: Sequence[Self], batches: Callable[[], Iterable[Blocks]]
    ) -> list[int]:
        """The first release ran the golden file's blocks alone, and knew only the exact rules."""
        blocks = next(iter(batches()))
        if "in_file" not in blocks.arrays:
            return []
        in_file, wrong = blocks.arrays["in_file"], self.wrong(blocks)
        # A fault that only the further cases show is no former one.
        if not wrong[in_file].any() and (wrong.any() or not self.scaling.by_quotient):
            return []
        golden = blocks[in_file]
        exact = [one for one in self.task.references() if not one.scaling.by_quotient]
        wrong = min(exact, key=lambda one: one.misfit(golden)).wrong(golden)
        return [golden[wrong].fingerprint] if wrong.any() else []
