"""Models of faulty dot products. Each says what the target sums in place of the terms that it was given."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.dot import Factors, flushed
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.unit import element_of
from floatproof.operations.dot.standards import Bound, coarsest_error
from floatproof.operations.dot.sums import Sums
from floatproof.operations.dot.wording import ranges_text

_MAX_REGRESSED = 512


def _unchanged(sums: Sums) -> Sums:
    return sums


def _none(sums: Sums) -> Array:
    return np.zeros(len(sums), bool)


class Fault(NamedTuple):
    cause: str
    words: str
    misread: Callable[[Sums], Sums] = _unchanged
    explains: Callable[[Sums], Array] = _none
    """The results that it accounts for by itself. The others must be sound sums of the misread terms."""


def faults(sums: Sums) -> Iterator[Fault]:
    """Those worth trying on these results, the most specific first."""
    yield Fault(
        "nan_lost", "it turns a NaN or an infinity into a number", explains=lambda sums: sums.is_special
    )
    yield from _miscounts(sums)
    yield from _flushes()
    yield from _misplaced_scales(sums)
    yield from _narrow_arithmetic(sums)


def _miscounts(sums: Sums) -> Iterator[Fault]:
    weights = _weights(sums[sums.is_ordinary & ~sums.has_subnormal_operand & np.isfinite(sums.got)])
    dropped, repeated = (np.flatnonzero(weights[:-1] == times).tolist() for times in (0, 2))
    found = {}
    if dropped:
        lanes = "every product" if len(dropped) == sums.length else _lanes_text(dropped)
        found["dropped_lane"] = f"it leaves out {lanes}"
    if repeated:
        found["repeated_lane"] = f"it adds {_lanes_text(repeated)} twice"
    if weights[-1] != 1:
        found["wrong_addend"] = "it leaves out c" if weights[-1] == 0 else f"it adds c {weights[-1]:g} times"
    if found and np.isin(weights[:-1], (0, 1, 2)).all() and weights[-1] >= 0:
        yield Fault("+".join(found), "; ".join(found.values()), partial(_weighted, weights))


def _lanes_text(lanes: list[int]) -> str:
    return f"the product{'s of lanes' if len(lanes) > 1 else ' of lane'} {ranges_text(lanes)}"


def _weights(sums: Sums) -> Array:
    """How often each term counts. Cases of one term say so at once, and a capture's take a regression."""
    alone = sums[sums.is_certain & (sums.count == 1)]
    weights = np.ones(sums.length + 1)
    if (alone.terms != 0).any(axis=1).all():
        weights[(alone.terms != 0).argmax(axis=0)] = alone.got / alone.exact
    elif sums.length <= _MAX_REGRESSED and len(used := sums[sums.size > 0]):
        weights += np.linalg.lstsq((used.terms / used.size).T, (used.got - used.exact) / used.size)[0]
    return np.asarray(np.rint(weights) + 0.0)


def _weighted(weights: Array, sums: Sums) -> Sums:
    def of(factors: Factors, times: Array) -> Factors:
        scales = None if factors.scales is None else np.where(times == 0, 1, factors.scales)
        return Factors(factors.format, np.where(times == 0, 0, factors.elements * times), scales)

    c = sums.c * weights[-1] if weights[-1] else np.zeros(len(sums))
    return replace(sums, a=of(sums.a, weights[:-1, None]), b=of(sums.b, weights[:-1, None] != 0), c=c)


def _flushes() -> Iterator[Fault]:
    for operands, of_sums in [("ab", False), ("", True), ("ab", True), ("a", False), ("b", False)]:
        what = [{"ab": "operands", "a": "values of a", "b": "values of b"}.get(operands), of_sums and "sums"]
        words = f"it treats subnormal {' and '.join(one for one in what if one)} as zero"
        yield Fault(
            "flushes_subnormals", words, partial(_with_flushed, operands), _flushed_sums if of_sums else _none
        )


def _with_flushed(operands: str, sums: Sums) -> Sums:
    def of(factors: Factors) -> Factors:
        return factors._replace(elements=flushed(factors.elements, element_of(factors.format)))

    return sums.with_operands(operands, of)


def _flushed_sums(sums: Sums) -> Array:
    """Where a term, a scale or a partial sum can be subnormal, each may be lost."""
    normal = 2.0**sums.to.min_exponent
    lost = (sums.quantum < normal) * 2 * sums.count * normal
    for factors in (sums.a, sums.b):
        if factors.scales is not None:
            is_subnormal = (
                np.minimum(factors.scales, np.abs(factors.values)) < 2.0 ** builtin("float32").min_exponent
            )
            lost += np.abs(sums.terms[:-1]).sum(axis=0, where=is_subnormal)
    is_flushed = (sums.got == 0) | (np.abs(sums.got) >= normal)
    return np.asarray(
        is_flushed & (lost > 0) & (np.abs(sums.got - sums.exact) <= lost + coarsest_error(sums))
    )


def _misplaced_scales(sums: Sums) -> Iterator[Fault]:
    scaled = [name for name in "ab" if getattr(sums, name).scales is not None]
    if not scaled:
        return
    format = getattr(sums, scaled[0]).format
    assert isinstance(format, BlockFormat)
    size, lanes = format.size, np.arange(sums.length)
    last = sums.length - 1
    # For each lane, the one whose scale it gets.
    usual = [(lanes + size) % sums.length, (lanes - size) % sums.length, 0 * lanes, 0 * lanes + last]
    usual += [np.minimum(lanes + size, last), np.maximum(lanes - size, 0), lanes[::-1], lanes // 2]
    for names in dict.fromkeys(["".join(scaled), *scaled]):
        for sources in [_scale_sources(sums, names, size), *usual]:
            if (moved := np.flatnonzero(sources // size != lanes // size)).size:
                lane, whose = int(moved[0]), " and ".join(names)
                words = (
                    f"in {whose}, {moved.size} lanes get another block's scale: lane {lane} is in block "
                    f"{lane // size}, and gets that of block {sources[lane] // size}"
                )
                yield Fault("wrong_scale_block", words, partial(_with_scales_from, sources, names))
        words = f"it leaves out the scales of {' and '.join(names)}"
        yield Fault("scale_ignored", words, partial(_with_scales_from, None, names))


def _scale_sources(sums: Sums, names: str, size: int) -> Array:
    """As the cases of one product show them."""
    alone = sums[sums.is_certain & (sums.count == 1) & (sums.c == 0)]
    lanes, cases = (alone.terms != 0).argmax(axis=0), np.arange(len(alone))
    scales = np.prod([getattr(alone, name).scales for name in names], axis=0)
    is_refuted = np.zeros((sums.length, -(-sums.length // size)), bool)
    np.logical_or.at(is_refuted, lanes, (alone.exact / scales[lanes, cases] * scales[::size] != alone.got).T)
    own = np.arange(sums.length)
    return np.where(is_refuted[own, own // size], is_refuted.argmin(axis=1) * size, own)


def _with_scales_from(sources: Array | None, names: str, sums: Sums) -> Sums:
    def of(factors: Factors) -> Factors:
        assert factors.scales is not None
        return factors._replace(
            scales=np.ones_like(factors.scales) if sources is None else factors.scales[sources]
        )

    return sums.with_operands(names, of)


def _narrow_arithmetic(sums: Sums) -> Iterator[Fault]:
    elements = [element_of(factors.format) for factors in (sums.a, sums.b)]
    formats = dict.fromkeys([*map(builtin, ("tf32", "float16", "bfloat16")), *elements])
    overflowed = sums.is_ordinary & ~np.isfinite(sums.got)
    keeps_c = (sums.got == sums.c)[sums.is_ordinary & (sums.extent == 0)].all()
    is_scaled = len(sums.factors) > 2
    for format in formats:
        if overflowed.any() and keeps_c:
            when = " before the scales apply" if is_scaled else ""
            cause, words = "product_overflow", f"its products or their sums overflow {format.name}{when}"
        else:
            cause, words = "narrow_accumulator", f"its errors are those of sums in {format.name}"
        if format.has_nan:
            yield Fault(cause, words, explains=partial(_is_computed_in, format))


def _is_computed_in(format: Format, sums: Sums) -> Array:
    """The elements, or their products, may be held in it with or without their scales."""
    unscaled = np.abs(sums.a.elements * sums.b.elements).sum(axis=0)
    operands = np.maximum(np.abs(sums.a.values), np.abs(sums.b.values))
    can_overflow = np.maximum.reduce([unscaled, operands.max(axis=0), sums.by_sign.max(axis=0)]) > float(
        format.max
    )
    scales = np.prod(
        [np.maximum(one.scales, 1) for one in (sums.a, sums.b) if one.scales is not None], axis=0
    )
    underflow = float(format.min_positive) * np.sum(scales + operands, axis=0, where=sums.terms[:-1] != 0)
    finest = np.min(
        [np.abs(one) for one in (sums.a.values, sums.b.values, sums.a.elements * sums.b.elements)], 0
    )
    can_underflow = ((finest > 0) & (finest < 2.0**format.min_exponent)).any(axis=0)
    is_near = np.abs(sums.got - sums.exact) <= Bound(format).tolerance(sums) + (can_underflow * underflow)
    return np.asarray(is_near | (can_overflow & ~np.isfinite(sums.got)))
