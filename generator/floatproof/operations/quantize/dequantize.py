"""The operation of a dequantizer, which is checked on every element code under every scale code."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.codec import WIDEN, decode_in_integers
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.operations.batch import Batch, Column, Sources
from floatproof.operations.codes import (
    code_and_value,
    fingerprint,
    from_hex,
    hex_words,
    low_bit_values,
    outcomes_of,
    value_text,
)
from floatproof.operations.convert.operation import Convert
from floatproof.operations.diagnosis import Attribution, Diagnosis, Model, rows_of
from floatproof.operations.evidence import Evidence, Span
from floatproof.operations.golden import FLOAT64_NAN, Document
from floatproof.operations.parameters import Options
from floatproof.operations.quantize import answers
from floatproof.operations.quantize.elements import LaneFault, lane_models, lane_orders, smallest_scales
from floatproof.operations.quantize.task import BlockParameters, BlockTask, factor
from floatproof.operations.reference import Reference
from floatproof.operations.rounding.batch import Roundings
from floatproof.operations.rounding.reference import RoundingReference
from floatproof.operations.table import Table
from floatproof.reports.schema import Example


class Dequantize(BlockTask):
    method = "dequantize"
    to: Format

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        return len(sources) == 1 and isinstance(sources[0], BlockFormat) and isinstance(to, Format)

    @classmethod
    def read_parameters(cls, sources: tuple[BlockFormat], to: Format, options: Options) -> BlockParameters:
        return BlockParameters.read_for(sources[0], to, options)

    @cached_property
    def operands(self) -> list[Column]:
        return self.block_columns

    @cached_property
    def results(self) -> list[Column]:
        return [Column("output", self.to, self.to.bits, self.block.size)]

    def in_file(self) -> dict[str, Array]:
        """The golden file's blocks, with their values as float64."""
        (group,) = answers.load_block(builtin("float32"), self.block)["dequantize"]
        scales, codes, values = zip(*group["cases"], strict=True)
        outputs = (word.replace("nan", FLOAT64_NAN) for row in values for word in row)
        return {
            "scales": from_hex(scales, 8),
            "codes": from_hex((word for row in codes for word in row), 8).reshape(len(scales), -1),
            "output": from_hex(outputs, 64).reshape(len(scales), -1),
        }

    def cases(self) -> list[Batch]:
        """The file's element patterns under every scale."""
        listed, count = self.in_file(), 1 << self.block.scale.bits
        patterns = listed["codes"][listed["scales"] == listed["scales"][0]]
        # Neighbouring blocks never share a scale, and each code visits every lane.
        rolled = (np.arange(self.block.size) - np.arange(count)[:, None]) % self.block.size
        codes = patterns[:, rolled].reshape(-1, self.block.size)
        scales = np.tile(np.arange(count, dtype=np.uint8), len(patterns))
        return [self.batch(scales=scales, codes=self.packed(codes), place=np.arange(len(codes)))]

    def references(self, flags: bool = False) -> list["DequantizerReference"]:
        return [DequantizerReference(self, choice) for choice in ((False, True) if self.tensor else (False,))]

    def table(self, full: bool) -> Table:
        return answers.dequantize_table(self, self.to)

    def document(self, full: bool) -> Document:
        return answers.dequantize_document(self, self.to)

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        idle = super().idle_options() | dict.fromkeys(("scale_rule", "full"), "for a dequantizer")
        return idle | {"strict_blocks": "unless a quantizer is checked"}


@dataclass(frozen=True)
class DequantizerReference(Reference[Batch]):
    """Judges each lane as a cast of its scale times its element, a product that is exact in float64."""

    task: Dequantize
    in_float32: bool = False
    """Whether the two scales, and then the element, are multiplied in float32 instead."""

    @cached_property
    def _cast(self) -> RoundingReference:
        options = {"allow": self.task.parameters.allow}
        return RoundingReference(Convert.of((builtin("float64"),), self.task.to, options), WIDEN)

    def _lanes(
        self, batch: Batch, order: Array | None = None, at_smallest: float = 1, table: Array | None = None
    ) -> tuple[Roundings, Array]:
        """Every lane as a cast, and which are free. Keywords model faults: `table` has each code's value."""
        block, to, codes = self.task.block, self.task.to, self.task.unpacked(batch.arrays["codes"])
        # A target that reads the lanes in the wrong order undoes what a quantizer's fault would do.
        codes = codes if order is None else codes[:, np.argsort(order)]
        elements = decode_in_integers(codes, block.element) if table is None else table[codes]
        scales = decode_in_integers(batch.arrays["scales"], block.scale)[:, None] * float(
            factor(self.task.tensor)
        )
        scales[batch.arrays["scales"] == 0] *= at_smallest
        dtype = np.float32 if self.in_float32 else np.float64
        with np.errstate(all="ignore"):
            values = (elements.astype(dtype) * scales.astype(dtype)).astype(np.float64).ravel()
        casts = Roundings(
            self._cast.task, {"input": raw_bits(values), "output": batch.arrays["output"].ravel()}
        )
        size = np.abs(values)
        beyond = (size > float(to.max)) | ((size > 0) & (size < float(to.min_positive)))
        return casts, (beyond & np.isfinite(size)) | casts.free

    def _wrong_lanes(self, batch: Batch) -> Array:
        casts, free = self._lanes(batch)
        return np.asarray(self._cast.wrong(casts) & ~free)

    def wrong(self, batch: Batch) -> Array:
        return _in_any_lane(self._wrong_lanes(batch), batch)

    def wrong_parts(self, batch: Batch) -> dict[str, Array]:
        return {"values": self._wrong_lanes(batch).reshape(len(batch), -1)}

    def unit_of(self, part: str) -> str:
        return "values"

    def fault_counts(self, batch: Batch) -> tuple[int, ...]:
        return (int(self._wrong_lanes(batch).sum()),)

    def golden(self) -> Iterator[tuple["DequantizerReference", Batch]]:
        plain = Dequantize(self.task.sources, builtin("float64"), BlockParameters())
        yield DequantizerReference(plain), Batch(plain, plain.in_file())

    def examine(self, batch: Batch) -> Evidence:
        (casts, free), to = self._lanes(batch), self.task.to
        lanes = self._cast.wrong(casts) & ~free
        wrong, size = batch[_in_any_lane(lanes, batch)], self.task.block.size
        keys = batch.arrays["place"].astype(np.int64)[:, None] * size + np.arange(size)
        return Evidence(
            checked=len(batch),
            mismatches=len(wrong),
            fingerprint=fingerprint(keys.ravel()[lanes], casts.outputs[lanes], to),
            groups={"values, by scale": Span.of(wrong)} if len(wrong) else {},
            totals={"values": len(lanes)},
            unspecified={"beyond_range": outcomes_of(casts.outputs[free], to)} if free.any() else {},
        )

    def examples(self, sample: Batch) -> Iterator[tuple[Batch, Example]]:
        """The two wrong blocks whose scale is nearest to 1, and the farthest."""
        block, rows = self.task.block, np.flatnonzero(self.wrong(sample))
        distance = np.abs(sample.arrays["scales"][rows].astype(int) - block.scale.bias)
        ordered = rows[np.argsort(distance, kind="stable")].tolist()
        for row in dict.fromkeys([*ordered[:2], ordered[-1]]):
            block_row = sample[row : row + 1]
            yield block_row, self._example(block_row, int(self._wrong_lanes(block_row).argmax()))

    def example_for(
        self, batch: Batch, wrong: Array, attribution: Attribution, diagnosis: Diagnosis
    ) -> tuple[Batch, Example]:
        rows = np.flatnonzero(rows_of(wrong))
        row = rows[np.abs(batch.arrays["scales"][rows].astype(int) - self.task.block.scale.bias).argmin()]
        return batch[row : row + 1], self._example(batch[row : row + 1], int(wrong[row].argmax()))

    def _example(self, block_row: Batch, lane: int) -> Example:
        block, to, expected = self.task.block, self.task.to, self._cast.expected(self._lanes(block_row)[0])
        scale = code_and_value(block_row.arrays["scales"][0], block.scale)
        element = code_and_value(self.task.unpacked(block_row.arrays["codes"])[0, lane], block.element)
        return Example(
            input=block_row.words(self.task.operands),
            got=block_row.words(self.task.results),
            expected=hex_words(expected, to.bits),
            kind="values",
            input_value=f"scale {scale}, element {element}",
            got_value=value_text(block_row.arrays["output"][0, lane], to),
            expected_value=value_text(expected[lane], to),
            reason="a dequantized value must be the scale times the element",
            where=block_row.located(f"lane {lane}"),
        )

    def models(self, sample: Batch) -> list[Model]:
        def as_casts(batch: Batch, **lane_faults: Any) -> tuple[Roundings, Array]:
            casts, free = self._lanes(batch, **lane_faults)
            # A value that only the lane_faults take beyond the range may come out as anything.
            outputs = np.where(free, self._cast.expected(casts), casts.outputs)
            judged = ~self._lanes(batch)[1]
            return casts.answered([outputs])[judged], judged.reshape(len(batch), -1)

        block = self.task.block
        lane_faults = [list(lane_orders(self.task)), self._misread_elements(sample)]
        lane_faults += [smallest_scales(block.scale.bias, "multiplies", 1)] if block.is_mx else []
        return lane_models("values", self._cast, as_casts, lane_faults, sample)

    def _misread_elements(self, sample: Batch) -> list[LaneFault]:
        """A faulty decoder of elements, read from the blocks whose scale is 1. It may explain all others."""
        block, to = self.task.block, self.task.to
        unscaled = sample[decode_in_integers(sample.arrays["scales"], block.scale) == 1]
        if self.task.tensor or not len(unscaled) or not to.holds(block.element):
            return []
        codes, outputs = (
            self.task.unpacked(unscaled.arrays["codes"]).ravel(),
            unscaled.arrays["output"].ravel(),
        )
        decoder = RoundingReference(Convert.of((block.element,), to, {}), WIDEN)
        casts = decoder.task.batch(input=codes, output=outputs)
        diagnosis = Diagnosis.among(list(decoder.models(casts)), decoder, casts)
        attributions = decoder.attributed(diagnosis, casts).attributions
        causes = {str(attribution.cause): attribution.words for attribution in attributions}
        table = decode_in_integers(np.arange(1 << block.element.bits), block.element)
        table[codes] = low_bit_values(outputs, to)
        return (
            [LaneFault(causes, "table", table)]
            if attributions and all(attribution.cause for attribution in attributions)
            else []
        )

    def probes(self, batch: Batch) -> Batch:
        return batch[~_in_any_lane(self._lanes(batch)[1], batch)]

    def conclusions(self, evidence: Evidence) -> dict[str, Any]:
        return {"rounding": WIDEN.rounding} | super().conclusions(evidence)


def _in_any_lane(lanes: Array, batch: Batch) -> Array:
    return np.asarray(lanes.reshape(len(batch), -1).any(axis=1))
