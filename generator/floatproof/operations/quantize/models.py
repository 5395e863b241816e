"""Whole models of a faulty block scale, and of elements that are rounded or ordered wrongly."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import Magnitudes, rounded, values_of
from floatproof.arrays.packing import layouts_for, pack, unpack
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode
from floatproof.operations.batch import Batch
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.quantize.comparison import SPOILT, Comparison, tensor_scales
from floatproof.operations.reference import Causes, Model
from floatproof.operations.rounding import diagnosis
from floatproof.operations.rounding.batch import Roundings

WHOLE = "whole"
"""The part of a model that accounts for all the others."""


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


def scale_models(scalings: Iterable[Scaling], pinned: str | None) -> Iterator[PartModel]:
    """Every one that there is, whether it fits or not."""
    for scaling in scalings:
        block, recipe, source = scaling.block, scaling.recipe, scaling.source
        logarithms = dict.fromkeys([None, source, builtin("float32")] if block.is_mx else [None])
        for log2_format, wraps in product(logarithms, (False, True) if block.is_mx else (False,)):
            causes = {}
            if pinned not in (None, recipe.name):
                causes["different_scale_rule"] = f"its scale rule is {recipe.name}"
            if log2_format:
                causes["inexact_log2"] = f"its log2 of amax is rounded to {log2_format.name}"
            if wraps:
                causes["scale_wraps"] = "a scale beyond the range wraps round instead of clamping"
            arithmetics = [_Logarithmic(log2_format, side) for side in (-1, 1)] if log2_format else [None]
            faulty = replace(recipe, scale_wraps=wraps or recipe.scale_wraps)
            options = [Scaling(block, faulty, source, arithmetic) for arithmetic in arithmetics]
            yield PartModel("scale", causes, partial(_wrong_scales, options))


def _wrong_scales(options: list[Scaling], blocks: Blocks) -> Array:
    first, amax = options[0], blocks.amax
    held = tensor_scales(blocks, first)[1]
    differs = np.logical_and.reduce([blocks.scales != option.scales(amax, held) for option in options])
    if first.recipe.scale_wraps:
        # Past float64's range, there is no telling where a scale wraps to.
        wanted = first.evaluate(first.recipe.scale, a=amax, g=held)
        differs &= (wanted > 0) & np.isfinite(wanted)
    return np.asarray(np.where(amax == 0, ~blocks.has_valid_scale, differs & np.isfinite(amax)))


class _Logarithmic(Magnitudes):
    """Takes exponents from a log2 in `format`, which a library may round to either side near a tie."""

    def __init__(self, format: Format, side: int) -> None:
        super().__init__(builtin("float64"))
        self._log2_format, self._nudge = format, 1 + side * float(format.epsilon) / 8

    def floor2(self, a: Array) -> Array:
        return np.asarray(np.exp2(np.floor(self._log2(a))))

    def ceil2(self, a: Array) -> Array:
        return np.asarray(np.exp2(np.ceil(self._log2(a))))

    def _log2(self, a: Array) -> Array:
        return rounded(
            np.log2(rounded(a, self._log2_format), dtype=np.float64) * self._nudge, self._log2_format
        )


def plain_scale_models(compare: Callable[[Blocks], Comparison], of_tensors: bool) -> Iterator[PartModel]:
    """Those that say only which way every wrong scale errs. They serve where no other fits."""

    def wrong_scales(errs_so: Callable[[Array, Array], Array], blocks: Blocks) -> Array:
        compared = compare(blocks)
        right = values_of(compared.scales, blocks.task.to.scale)
        return np.asarray(compared.wrong_parts(blocks)["scale"] & ~errs_so(blocks.scale_values, right))

    def wrong_tensor_scales(errs_so: Callable[[Array, Array], Array], blocks: Blocks) -> Array:
        compared = compare(blocks)
        got, right = blocks.tensor_scale, compared.tensor_scale
        fits = errs_so(right, got) if blocks.task.tensor_scale_divides else errs_so(got, right)
        return np.asarray(compared.wrong_parts(blocks)["tensor_scale"] & ~fits)

    is_nan = {SPOILT: "a block of finite values gets a NaN scale"}
    yield PartModel("scale", is_nan, partial(wrong_scales, lambda got, right: np.isnan(got)))
    if not of_tensors:
        return
    for errs_so, causes in (
        (np.less, {"scale_clips": "it is too small, so the largest values are clipped"}),
        (np.greater, {"scale_wastes_range": "it is too large, so the largest codes go unused"}),
    ):
        yield PartModel("scale", causes, partial(wrong_scales, errs_so))
        yield PartModel("tensor_scale", causes, partial(wrong_tensor_scales, errs_so))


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
