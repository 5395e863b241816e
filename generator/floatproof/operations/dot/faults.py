"""The known faults of dot products: in their lanes, their subnormals and their scales."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.dot import Factors, flushed
from floatproof.catalog.block import FLOAT32, BlockFormat
from floatproof.catalog.unit import element_of
from floatproof.operations.codes import ranges_text
from floatproof.operations.dot.fault import Fault
from floatproof.operations.dot.narrowing import narrowings
from floatproof.operations.dot.sums import Sums

_MAX_REGRESSED = 512


def faults(sums: Sums) -> Iterator[Fault]:
    """Those worth trying on these results, the most specific first."""
    yield Fault("nan_lost", "it turns a NaN or an infinity into a number", explains=_is_made_finite)
    for kind in (miscounts, _flushes, _misplaced_scales, narrowings):
        yield from kind(sums)


def _is_made_finite(sums: Sums) -> Array:
    return np.asarray(sums.is_special & np.isfinite(sums.got))


def miscounts(sums: Sums) -> Iterator[Fault]:
    measured = _weights(sums[sums.is_ordinary & ~sums.has_subnormal_operand & np.isfinite(sums.got)])
    factor = 2.0 ** np.rint(np.log2(np.median(measured[:-1])))
    if factor not in (0, 1) and np.allclose(measured[:-1], factor, rtol=0.2, atol=0):
        words = f"every product is {factor:g} times what it should be, as from a wrong bias or scale"
        yield Fault("wrong_factor", words, partial(_weighted, np.append(np.full(sums.length, factor), 1)))
    weights = np.rint(measured) + 0.0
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
    return weights


def _weighted(weights: Array, sums: Sums) -> Sums:
    def of(factors: Factors, times: Array) -> Factors:
        scales = None if factors.scales is None else np.where(times == 0, 1, factors.scales)
        return Factors(factors.format, np.where(times == 0, 0, factors.elements * times), scales)

    c = sums.c * weights[-1] if weights[-1] else np.zeros(len(sums))
    return replace(sums, a=of(sums.a, weights[:-1, None]), b=of(sums.b, weights[:-1, None] != 0), c=c)


def _flushes(sums: Sums) -> Iterator[Fault]:
    def flushing(what: str, operands: str, **more: Callable[[Sums], Array]) -> Fault:
        words = f"it treats subnormal {what} as zero"
        return Fault("flushes_subnormals", words, partial(_with_flushed, operands), **more)

    yield from (flushing("operands", "ab"), flushing("values of a", "a"), flushing("values of b", "b"))
    vanished = sums.is_ordinary & (sums.got == 0) & (sums.exact != 0)
    is_subnormal = (sums.got != 0) & (np.abs(sums.got) < 2.0**sums.to.min_exponent)
    if (vanished & sums.has_subnormal_sum).any() and not is_subnormal.any():
        yield flushing("sums", "", explains=_is_flushed_sum)
        yield flushing("operands and sums", "ab", explains=_is_flushed_sum)
    if (vanished & (_under_tiny_scales(sums) > 0)).any():
        words = "it treats a scale, or a scaled value, below 2^-126 as zero"
        yield Fault("flushes_subnormals", words, explains=partial(_has_lost, _under_tiny_scales))


def _with_flushed(operands: str, sums: Sums) -> Sums:
    def of(factors: Factors) -> Factors:
        return factors._replace(elements=flushed(factors.elements, element_of(factors.format)))

    return sums.with_operands(operands, of)


def _has_lost(most: Callable[[Sums], Array], sums: Sums) -> Array:
    lost = most(sums)
    return np.asarray((lost > 0) & (np.abs(sums.got - sums.exact) <= lost + sums.coarsest_error))


def _under_tiny_scales(sums: Sums) -> Array:
    """The magnitudes of the products for which a scale, or a scaled element, is subnormal in float32."""
    is_tiny = np.zeros(sums.a.elements.shape, bool)
    for factors in (sums.a, sums.b):
        if factors.scales is not None:
            is_tiny |= np.minimum(factors.scales, np.abs(factors.values)) < 2.0**FLOAT32.min_exponent
    return np.asarray(np.abs(sums.terms[:-1]).sum(axis=0, where=is_tiny))


def _all_subnormals(sums: Sums) -> Array:
    """Where a term or a partial sum can be subnormal, each may be lost."""
    normal = 2.0**sums.to.min_exponent
    return np.asarray(np.where(sums.quantum < normal, 2 * sums.count * normal, 0) + _under_tiny_scales(sums))


_is_flushed_sum = partial(_has_lost, _all_subnormals)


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
    has_one_product = np.count_nonzero(sums.a.elements * sums.b.elements, axis=0) == 1
    alone = sums[sums.is_certain & has_one_product & (sums.count == 1) & (sums.c == 0)]
    lanes, cases = (alone.terms != 0).argmax(axis=0), np.arange(len(alone))
    scales = np.prod([getattr(alone, name).scales for name in names], axis=0)
    under_each_block = (alone.exact / scales[lanes, cases]) * scales[::size]
    is_refuted = np.zeros((sums.length, len(under_each_block)), bool)
    np.logical_or.at(is_refuted, lanes, (under_each_block != alone.got).T)
    own = np.arange(sums.length)
    # Of the blocks that fit a lane, the one that fits most of its neighbours.
    in_block = np.add.reduceat(is_refuted, own[::size], dtype=int)[own // size]
    best = np.where(is_refuted, size + 1, in_block).argmin(axis=1)
    return np.where(best == own // size, own, best * size)


def _with_scales_from(sources: Array | None, names: str, sums: Sums) -> Sums:
    def of(factors: Factors) -> Factors:
        assert factors.scales is not None
        return factors._replace(
            scales=np.ones_like(factors.scales) if sources is None else factors.scales[sources]
        )

    return sums.with_operands(names, of)
