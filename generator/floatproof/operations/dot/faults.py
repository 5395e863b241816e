"""Models of faulty dot products. Each says what the target sums in place of the terms that it was given."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.dot import Factors, flushed, nearest_in, rounded
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.unit import Accumulator, element_of
from floatproof.operations.dot.standards import Bound
from floatproof.operations.dot.sums import Sums
from floatproof.operations.dot.wording import ranges_text

_MAX_REGRESSED = 512
_ENOUGH = 100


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
    return np.asarray(is_flushed & (lost > 0) & (np.abs(sums.got - sums.exact) <= lost + sums.coarsest_error))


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
    # Of the blocks that fit a lane, the one that fits most of its neighbours.
    in_block = np.add.reduceat(is_refuted, own[::size], dtype=int)[own // size]
    best = (is_refuted * (size + 1) + in_block).argmin(axis=1)
    return np.where(best == own // size, own, best * size)


def _with_scales_from(sources: Array | None, names: str, sums: Sums) -> Sums:
    def of(factors: Factors) -> Factors:
        assert factors.scales is not None
        return factors._replace(
            scales=np.ones_like(factors.scales) if sources is None else factors.scales[sources]
        )

    return sums.with_operands(names, of)


def _narrow_arithmetic(sums: Sums) -> Iterator[Fault]:
    elements = [element_of(factors.format) for factors in (sums.a, sums.b)]
    usual = [builtin(name) for name in ("bfloat16", "float16", "tf32")]
    ordinary = sums.ordinary
    for format in usual:
        if not all(map(format.holds, elements)):
            for rounding, verb in [("nearest_even", "rounds"), ("toward_zero", "cuts")]:
                adds = Accumulator(format=format, rounding=rounding)
                yield Fault(
                    "narrow_operands", f"it {verb} a and b to {format.name}", partial(_with_rounded, adds)
                )
    for format in dict.fromkeys([*usual, *(one for one in elements if one.has_nan)]):
        computed_in = partial(_is_computed_in, format)
        at_risk = ordinary.got[_can_overflow(format, ordinary)]
        overflows = (~np.isfinite(at_risk)).sum() > len(at_risk) / 4
        keeps_c = (ordinary.got == ordinary.c)[ordinary.extent == 0].all()
        if overflows and keeps_c:
            when = " before the scales apply" if len(sums.factors) > 2 else ""
            words = f"its products or their sums overflow {format.name}{when}"
            yield Fault("product_overflow", words, explains=computed_in)
        elif _are_values_of(format, ordinary):
            yield Fault("narrow_accumulator", f"it holds its sums in {format.name}", explains=computed_in)
        else:
            words = f"it rounds each product to {format.name}"
            yield Fault("narrow_products", words, partial(_with_rounded_products, format))


def _with_rounded(adds: Accumulator, sums: Sums) -> Sums:
    return sums.with_operands(
        "ab", lambda factors: factors._replace(elements=rounded(adds, factors.elements))
    )


def _with_rounded_products(format: Format, sums: Sums) -> Sums:
    products = nearest_in(format, sums.a.elements * sums.b.elements)
    return replace(
        sums, a=sums.a._replace(elements=products), b=sums.b._replace(elements=np.ones_like(products))
    )


def _are_values_of(format: Format, sums: Sums) -> bool:
    """Of the results. A target may add c in a wider format, so where some have none, only of those."""
    got = sums.got[sums.c == 0] if (sums.c == 0).sum() > _ENOUGH else sums.got
    return bool((nearest_in(format, got) == got)[np.isfinite(got)].all())


def _can_overflow(format: Format, sums: Sums) -> Array:
    """The elements, or their products, may be held in it with or without their scales."""
    unscaled = np.abs(sums.a.elements * sums.b.elements).sum(axis=0)
    operands = np.maximum(np.abs(sums.a.values), np.abs(sums.b.values)).max(axis=0)
    return np.asarray(np.maximum.reduce([unscaled, operands, *sums.by_sign]) > float(format.max))


def _is_computed_in(format: Format, sums: Sums) -> Array:
    held = np.abs([sums.a.values, sums.b.values, sums.a.elements * sums.b.elements])
    can_underflow = (held.min(axis=0) < 2.0**format.min_exponent) & (sums.terms[:-1] != 0)
    # What underflows is then multiplied by the other operand, or by the scales.
    multiplier = np.abs(sums.terms[:-1]) / held.min(axis=0)
    underflow = float(format.min_positive) * multiplier.sum(axis=0, where=can_underflow)
    is_near = np.abs(sums.got - sums.exact) <= Bound(format).tolerance(sums) + underflow
    return np.asarray(is_near | (_can_overflow(format, sums) & ~np.isfinite(sums.got)))
