"""Whole models of a faulty block scale, and of elements that stand in the wrong order."""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.codec import WIDEN, decode_array
from floatproof.arrays.packing import layouts_for, pack, unpack
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format

Causes = dict[str, str]


def fewest(explanations: Iterable[Causes]) -> Causes | None:
    """The explanation with the fewest faults, unless another cause does as well."""
    ordered = sorted(explanations, key=len)
    rivals = {tuple(causes) for causes in ordered if len(causes) == len(ordered[0])}
    return ordered[0] if len(rivals) == 1 else None


def scale_causes(
    scalings: list[Scaling], pinned: str | None, source: Format, amax: Array, got: Array
) -> Causes | None:
    """The fewest faults that give the scale of every finite, non-zero block."""
    found = []
    for scaling in scalings:
        block, rule = scaling.block, scaling.rule
        held = amax.astype(scaling.dtype)
        other_rule = {} if pinned in (None, rule) else {"different_scale_rule": f"its scale rule is {rule}"}
        if not block.is_mx:
            found += [other_rule] if (scaling.scales(held) == got).all() else []
            continue
        logarithms: dict[Format | None, list[Array]] = {None: [scaling.unclamped_scales(held)]}
        if rule in ("floor", "ceil", "rceil"):
            for format in (source, builtin("float32")):
                logarithms[format] = _by_logarithm(amax, block, rule, format)
        for (rounded_to, options), wraps in product(logarithms.items(), (False, True)):
            codes = [scale % 256 if wraps else np.clip(scale, 0, block.scale.max_rank) for scale in options]
            if np.logical_or.reduce([got == option for option in codes]).all():
                inexact = (
                    {"inexact_log2": f"its log2 of amax is rounded to {rounded_to.name}"}
                    if rounded_to
                    else {}
                )
                wrap = (
                    {"scale_wraps": "a scale beyond the range wraps round instead of clamping"}
                    if wraps
                    else {}
                )
                found.append(other_rule | inexact | wrap)
    return fewest(found)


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
