"""Guesses at why a quantizer's scales are not those of any rule."""

from collections.abc import Iterator
from functools import partial
from math import sqrt

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import values_of
from floatproof.operations.codes import code_and_value
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.quantize.scales import ScaleFault


def scale_faults(wrong: Blocks, due: Array) -> Iterator[ScaleFault]:
    """From the blocks with wrong scales. In the words, {rule} stands for the rule that is otherwise kept."""
    if len(np.unique(wrong.amax)) > 1:
        yield from _constant_factors(wrong, due) if wrong.task.to.is_mx else ()
        yield from _other_amaxes(wrong)
        yield from _limits(wrong, due)


def _times(factor: float, blocks: Blocks) -> Array:
    return np.asarray(blocks.amax * factor)


def _constant_factors(wrong: Blocks, due: Array) -> Iterator[ScaleFault]:
    block = wrong.task.to
    with np.errstate(all="ignore"):
        ratios = wrong.scale_values / values_of(due, block.scale)
    if not (ratios := ratios[np.isfinite(ratios) & (ratios > 0)]).size:
        return
    median = float(np.median(ratios))
    largest, power = block.element.max, 2.0**block.element.max_exponent
    for factor, then in (
        (1, "rounds the logarithm as {rule} does"),
        (sqrt(2), "takes the nearest power of two"),
    ):
        words = f"it divides amax by {float(largest):g} before it takes the exponent, and {then}"
        yield ScaleFault({"amax_divided_first": words}, partial(_times, factor * power / float(largest)))
    words = "it rounds the logarithm of amax to the nearest whole number"
    yield ScaleFault({"different_scale_rule": words}, partial(_times, sqrt(2)))
    # The wrong scales were compared with the nearest rule, which may be one code from the one that is kept.
    for offset in {round(np.log2(median)) + step for step in (-1, 0, 1)} - {0}:
        words = f"its scale codes are {abs(offset)} {'above' if offset > 0 else 'below'} those of {{rule}}"
        yield ScaleFault({"scale_off_by_constant": words}, partial(_times, 2.0**offset))
        for wraps in (False, True):
            yield ScaleFault({"scale_off_by_constant": words}, stored=partial(_moved, offset, wraps))


def _moved(offset: int, wraps: bool, codes: Array, blocks: Blocks) -> Array:
    """After the rule's own clamp."""
    scale, moved = blocks.task.to.scale, codes.astype(np.int64) + offset
    return (moved % (1 << scale.bits)) if wraps else np.clip(moved, 0, scale.max_rank)


def _other_amaxes(wrong: Blocks) -> Iterator[ScaleFault]:
    words = "it takes the largest value for amax, and not the largest magnitude"
    yield ScaleFault({"wrong_amax": words}, lambda blocks: np.maximum(blocks.values.max(axis=1), 0))
    yield ScaleFault({"wrong_amax": words}, lambda blocks: np.abs(blocks.values.max(axis=1)))
    words = "it flushes its input: subnormal inputs count as zero"
    yield ScaleFault({"flushes_subnormals": words}, lambda blocks: np.abs(blocks.flushed_values).max(axis=1))
    sizes = np.abs(wrong.values)
    alone = (sizes == wrong.amax[:, None]).sum(axis=1) == 1
    missed = np.unique(sizes[alone].argmax(axis=1))
    if 0 < len(missed) < sizes.shape[1]:
        lanes = (
            ", ".join(map(str, missed)) if len(missed) < 5 else f"{missed[0]}, {missed[1]}, ... {missed[-1]}"
        )
        words = f"its amax leaves out lane{'s' * (len(missed) > 1)} {lanes}"
        yield ScaleFault(
            {"wrong_amax": words}, lambda blocks: np.abs(np.delete(blocks.values, missed, 1)).max(axis=1)
        )


def _limits(wrong: Blocks, due: Array) -> Iterator[ScaleFault]:
    scale, least, largest = wrong.task.to.scale, wrong.amax.argmin(), wrong.amax.argmax()
    for row, limit, side in ((least, np.maximum, "below"), (largest, np.minimum, "above")):
        code = wrong.scales[row]
        words = f"its scale never goes {side} {code_and_value(code, scale)}"
        yield ScaleFault({"scale_clamped": words}, stored=partial(_limited, limit, code))
    code, source = wrong.scales[largest], wrong.task.source
    if abs(int(code) - int(due[largest])) <= 1:
        return
    words = f"where rounding amax overflows {source.name}, its scale is {code_and_value(code, scale)}"
    start = float(
        wrong.amax[(wrong.scales == code) & (wrong.amax > float(source.max) / 2)].min(initial=np.inf)
    )
    yield ScaleFault(
        {"amax_overflows": words}, stored=lambda codes, blocks: np.where(blocks.amax >= start, code, codes)
    )


def _limited(limit: np.ufunc, code: int, codes: Array, blocks: Blocks) -> Array:
    return np.asarray(limit(codes, code))
