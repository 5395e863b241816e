"""Whole models of a faulty block scale, and of elements that are rounded or ordered wrongly."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.codec import WIDEN, decode_array
from floatproof.arrays.packing import layouts_for, pack, unpack
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode
from floatproof.operations.batch import Batch
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.reference import Causes, Model
from floatproof.operations.rounding import diagnosis
from floatproof.operations.rounding.batch import Roundings


@dataclass(frozen=True, eq=False)
class PartModel:
    """A model of one part of a block, such as its scale."""

    part: str
    causes: Causes
    wrong: Callable[[Any], Array]


def fewest(models: Iterable[Model], part: str) -> Causes:
    """The explanation of a part that has the fewest faults, unless another cause does as well."""
    found = sorted((one.causes for one in models if isinstance(one, PartModel) and one.part == part), key=len)
    rivals = {tuple(causes) for causes in found if len(causes) == len(found[0])}
    return found[0] if len(rivals) == 1 else {}


def cast_models(
    part: str, besides: Causes, as_casts: Callable[[Any], Roundings], sample: Batch, allowed: list[Mode]
) -> Iterator[PartModel]:
    """Those of a scalar conversion, for the lanes of blocks that `as_casts` lays out as one."""
    fitted = diagnosis.fit(as_casts(sample), allowed)

    def wrong(batch: Batch) -> Array:
        casts = as_casts(batch)
        return np.array([model.wrong(casts) for model in fitted])

    return (PartModel(part, besides | causes, wrong) for causes in diagnosis.explanations(fitted, allowed))


def scale_models(scalings: Iterable[Scaling], pinned: str | None, source: Format) -> Iterator[PartModel]:
    """Every one that there is, whether it fits or not."""
    for scaling in scalings:
        rule, is_mx = scaling.rule, scaling.block.is_mx
        has_log2 = is_mx and rule in ("floor", "ceil", "rceil")
        logarithms = dict.fromkeys([None, source, builtin("float32")] if has_log2 else [None])
        for log2_format, wraps in product(logarithms, (False, True) if is_mx else (False,)):
            causes = {}
            if pinned not in (None, rule):
                causes["different_scale_rule"] = f"its scale rule is {rule}"
            if log2_format:
                causes["inexact_log2"] = f"its log2 of amax is rounded to {log2_format.name}"
            if wraps:
                causes["scale_wraps"] = "a scale beyond the range wraps round instead of clamping"
            yield PartModel("scale", causes, partial(_wrong_scales, scaling, log2_format, wraps))


def _wrong_scales(scaling: Scaling, log2_format: Format | None, wraps: bool, blocks: Blocks) -> Array:
    block, rows = scaling.block, np.isfinite(blocks.amax) & (blocks.amax > 0)
    amax = blocks.amax[rows]
    if log2_format:
        options = _by_logarithm(amax, block, scaling.rule, log2_format)
    else:
        options = [(scaling.unclamped_scales if block.is_mx else scaling.scales)(amax.astype(scaling.dtype))]
    codes = [scale % 256 if wraps else np.clip(scale, 0, block.scale.max_rank) for scale in options]
    wrong = (blocks.amax == 0) & ~blocks.has_valid_scale
    wrong[rows] = np.logical_and.reduce([blocks.scales[rows] != option for option in codes])
    return np.asarray(wrong)


def _by_logarithm(amax: Array, block: BlockFormat, rule: str, format: Format) -> list[Array]:
    """The scales from a log2 in `format`, which a library may round either way when it is near a tie."""

    def rounded(values: Array) -> Array:
        return shift.recode(raw_bits(values), builtin("float64"), format, WIDEN)

    with np.errstate(all="ignore"):
        quotient = decode_array(rounded(amax / float(block.element.max)), format)
        exact = np.clip(np.log2(quotient if rule == "rceil" else amax), -2000, 2000)
    offset = block.scale.bias - (0 if rule == "rceil" else block.element.max_exponent)
    whole = np.floor if rule == "floor" else np.ceil
    options = [rounded(exact * (1 + side * float(format.epsilon) / 8)) for side in (-1, 1)]
    return [whole(decode_array(option, format)).astype(np.int64) + offset for option in options]


def lane_orders(block: BlockFormat, layout: str | None) -> Iterator[tuple[Array, Causes]]:
    """Each way to pack 4-bit elements, and which element is then read in each lane, as declared."""
    lanes = np.arange(block.size)
    yield lanes, {}
    if block.element.bits != 4 or block.size % 2:
        return
    declared = layout or "low_first"

    def read_as_declared(actual: str, swapped: bool) -> Array:
        digits = []
        for digit in (lanes >> 4, lanes & 15):
            packed = pack(digit, block, actual)
            digits.append(unpack((packed << 4) | (packed >> 4) if swapped else packed, block, declared))
        return np.asarray((digits[0].astype(np.intp) << 4) | digits[1])

    yield read_as_declared(declared, True), {"swapped_nibbles": "the two elements in each byte are swapped"}
    for other in layouts_for(block.element) if layout else ():
        if "split_halves" in (other, layout) and other != layout:
            yield read_as_declared(other, False), {"different_layout": f"its layout is {other}, not {layout}"}
