"""The engine's dot product on arrays, whose first axis is the lanes. Every float64 in it is exact."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import CHUNK, Array, any_in_row, raw_bits
from floatproof.arrays.codec import decode_in_integers
from floatproof.arrays.host import slices
from floatproof.arrays.summing import cut, nearest_sum, odd_sum, plain_sum
from floatproof.arrays.tiling import per_element
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.unit import Accumulator, Exponents, Stage, Zero, element_of
from floatproof.exact.dot import NO_EXPONENT, nan_code
from floatproof.exact.recipes import IEEE

_EXACT_BITS = 48
"""Aligned terms add up exactly in float64, if their fraction bits and their count's bits are within it."""


class Factors(NamedTuple):
    """One operand's values."""

    format: AnyFormat
    elements: Array
    scales: Array | None = None
    """The scale of each element, if the format has scales."""

    @classmethod
    def of(cls, format: AnyFormat, codes: Array, scales: Array | None = None) -> "Factors":
        elements = decode_in_integers(codes, element_of(format))
        if not isinstance(format, BlockFormat):
            return cls(format, elements)
        assert scales is not None
        level = decode_in_integers(scales, format.scale).T, format.extent
        return cls(format, elements, np.ascontiguousarray(per_element(elements.T.shape, level).T))

    @property
    def values(self) -> Array:
        return self.elements if self.scales is None else np.asarray(self.elements * self.scales)

    def part(self, *index: Array | slice | None) -> "Factors":
        return Factors(self.format, self.elements[index], None if self.scales is None else self.scales[index])


class Terms(NamedTuple):
    values: Array
    exponents: Array


class Lanes(NamedTuple):
    """One operand, as an accumulator reads it. One more lane at the end is for padding."""

    values: Array
    exponents: Array
    is_used: Array
    """Whether each lane holds anything but +0."""

    @classmethod
    def of(cls, accumulator: Accumulator, factors: Factors, padding: float) -> "Lanes":
        format, element = factors.format, element_of(factors.format)
        read = factors._replace(elements=_read(accumulator, factors.elements, element))
        if accumulator.exponents == Exponents.SCALES:
            exponents = np.zeros(read.elements.shape, np.int32)
        else:
            exponents = exponents_of(read.elements, accumulator.widens_to or element)
        if isinstance(format, BlockFormat) and read.scales is not None:
            exponents += exponents_of(read.scales, format.scale)
        last = (1, *exponents.shape[1:])
        values = np.concatenate([read.values, np.full(last, padding)])
        exponents = np.concatenate([exponents, np.zeros(last, exponents.dtype)])
        exponents[values == 0] = NO_EXPONENT
        return cls(values, exponents, any_in_row(raw_bits(values).reshape(len(values), -1)))


def lanes_of(accumulator: Accumulator, a: Factors, b: Factors) -> tuple[Lanes, Lanes]:
    """Both operands as the accumulator reads them, padded with products of -0, which change no sum."""
    with np.errstate(all="ignore"):
        return Lanes.of(accumulator, a, -0.0), Lanes.of(accumulator, b, 0.0)


Accumulate = Callable[[Accumulator, Lanes, Lanes, Array, Array], Array]


def dot(accumulator: Accumulator, a: Lanes, b: Lanes, c: Array, kernel: Accumulate | None = None) -> Array:
    """a · b + c, in the accumulator's format. The other axes of a and b broadcast to the shape of c."""
    lanes = np.arange(len(a.values) - 1)
    with np.errstate(all="ignore"):
        addend, zeros = _read(accumulator, c, accumulator.format), np.zeros_like(c)
        total = zeros if accumulator.c_last else addend
        if accumulator.promotion is None:
            total = (kernel or _accumulated)(accumulator, a, b, lanes, total)
        else:
            for part in _interval_sums(accumulator, accumulator.promotion, a, b, zeros, kernel):
                total = plus(total, part, accumulator.format)
        return plus(total, addend, accumulator.format) if accumulator.c_last else total


def _interval_sums(
    accumulator: Accumulator, interval: int, a: Lanes, b: Lanes, zeros: Array, kernel: Accumulate | None
) -> Iterator[Array]:
    """The unit's sum of each interval of lanes. They are independent, so NumPy computes many at once."""
    lanes = np.arange(len(a.values) - 1)
    whole = 0 if kernel else len(lanes) // interval
    intervals = lanes[: whole * interval].reshape(whole, interval)
    for some in slices(whole, _steps_at_once(min(accumulator.group, interval) * zeros.size)):
        yield from _accumulated(
            accumulator, a, b, intervals[some].T, np.zeros((len(intervals[some]), *zeros.shape))
        )
    for start in range(whole * interval, len(lanes), interval):
        yield (kernel or _accumulated)(accumulator, a, b, lanes[start : start + interval], zeros)


def _steps_at_once(products_of_a_step: int) -> int:
    return max(CHUNK // max(products_of_a_step, 1), 1)


def plus(a: Array, b: Array, format: Format) -> Array:
    """The sum as IEEE 754 rounds it, for the additions outside a unit."""
    return nearest_in(format, odd_sum((a, b)))


def result_codes(accumulator: Accumulator, values: Array, to: Format) -> Array:
    codes = shift.recode(raw_bits(np.ascontiguousarray(values)), builtin("float64"), to, IEEE)
    codes[to.is_nan(codes)] = nan_code(accumulator, to)
    return codes


def nearest_in(format: Format, values: Array) -> Array:
    return rounded(_plain_accumulator(format), values)


@lru_cache(maxsize=64)
def _plain_accumulator(format: Format) -> Accumulator:
    return Accumulator(format=format)


def exponents_of(values: Array, format: Format | None = None) -> Array:
    """Each value's exponent. In a format, a subnormal has the exponent of the smallest normal value."""
    exponents = np.frexp(values)[1] - 1
    if format:
        np.maximum(exponents, format.min_exponent, out=exponents)
    exponents[values == 0] = NO_EXPONENT
    return np.asarray(exponents)


def flushed(values: Array, format: Format) -> Array:
    return np.where(np.abs(values) < 2.0**format.min_exponent, np.copysign(0, values), values)


def _read(accumulator: Accumulator, values: Array, format: Format) -> Array:
    if accumulator.flushes:
        values = flushed(values, format)
    return values + 0.0 if accumulator.zero == Zero.POSITIVE_OPERANDS else values


def _products(accumulator: Accumulator, a: Lanes, b: Lanes, lanes: Array) -> Terms:
    values = a.values[lanes] * b.values[lanes]
    if accumulator.products_overflow:
        values[np.abs(values) >= 2.0 ** (accumulator.format.max_exponent + 1)] *= np.inf
    if accumulator.exponents == Exponents.PRODUCT:
        return Terms(values, exponents_of(values))
    return Terms(values, a.exponents[lanes] + b.exponents[lanes])


def groups_of(accumulator: Accumulator, lanes: Array, is_used: Array) -> Array:
    """The lanes of each group. After two groups of nothing but +0, more such would change nothing."""
    padding = len(is_used) - 1
    ordered = _in_sets(lanes, len(accumulator.order), padding)[list(accumulator.order)].swapaxes(0, 1)
    ordered = ordered.reshape(-1, *lanes.shape[1:])
    groups = _in_sets(ordered, min(accumulator.group, len(ordered)), padding).swapaxes(0, 1)
    is_busy = any_in_row(is_used[groups].reshape(len(groups), -1))
    with_the_start = np.concatenate([[True, True], is_busy])
    return np.asarray(groups[is_busy | with_the_start[1:-1] | with_the_start[:-2]])


def _accumulated(accumulator: Accumulator, a: Lanes, b: Lanes, lanes: Array, total: Array) -> Array:
    """The running sum after these lanes. What does not depend on it is computed for many groups at once."""
    groups = groups_of(accumulator, lanes, a.is_used | b.is_used)
    for some in slices(len(groups), _steps_at_once(groups.shape[1] * total.size)):
        products = _products(accumulator, a, b, groups[some].swapaxes(0, 1))
        if accumulator.fraction_bits is None:
            for terms in _fewest_terms(accumulator, products.values):
                total = rounded(accumulator, odd_sum((total, *terms)))
        else:
            for values, top in _aligned_terms(accumulator, products):
                total = rounded(
                    accumulator, _aligned_sum(accumulator, accumulator.fraction_bits, values, top, total)
                )
    return total


def _fewest_terms(accumulator: Accumulator, products: Array) -> Iterable[Array]:
    """What each group adds to the running sum: one term if float64 holds that, or else all its products."""
    if accumulator.tree:
        return _tree(accumulator, products)[:, None]
    if 1 in products.shape[:2]:
        return products.swapaxes(0, 1)
    sums, errors = nearest_sum(products)
    is_inexact = any_in_row((np.abs(errors) > 0).reshape(len(sums), -1))
    return (products[:, group] if is_inexact[group] else sums[group, None] for group in range(len(sums)))


def _aligned_terms(accumulator: Accumulator, terms: Terms) -> Iterable[tuple[Array, Array]]:
    """Each group's terms after the stages, and the largest exponent among them."""
    for stage in accumulator.stages:
        terms = _staged(stage, terms)
    tops = terms.exponents.max(axis=0)
    if accumulator.exponent_floor is not None:
        np.maximum(tops, accumulator.exponent_floor, out=tops)
    return zip(terms.values.swapaxes(0, 1), tops, strict=True)


def adds_up_in_float64(accumulator: Accumulator, terms: int) -> bool:
    return (
        max(accumulator.stage_bits or 0, accumulator.fraction_bits or 0) + terms.bit_length() <= _EXACT_BITS
    )


def _aligned_sum(
    accumulator: Accumulator, fraction_bits: int, terms: Array, top: Array, total: Array
) -> Array:
    is_narrow = adds_up_in_float64(
        accumulator, len(terms) * math.prod(stage.terms for stage in accumulator.stages)
    )
    own = exponents_of(total, accumulator.format)
    top = np.maximum(own, top)
    if accumulator.reach is not None:
        total = np.where(np.isfinite(total) & (total != 0) & (own < top - accumulator.reach), 0, total)
    kept = cut(terms, top - (accumulator.stage_bits or fraction_bits), accumulator.cut)
    total = cut(total, top - fraction_bits, accumulator.cut)
    if is_narrow and accumulator.exponents != Exponents.SCALES:
        result = plain_sum(kept) + total
    else:
        result = odd_sum((total, *kept))
    return (
        cut(result, exponents_of(result, accumulator.format) - accumulator.sum_bits, accumulator.cut)
        if accumulator.sum_bits
        else result
    )


def _staged(stage: Stage, terms: Terms) -> Terms:
    top = _in_sets(terms.exponents, stage.terms, NO_EXPONENT).max(axis=0)
    kept = cut(_in_sets(terms.values, stage.terms, -0.0), top - stage.fraction_bits, stage.cut)
    return Terms(plain_sum(kept), top)


def _tree(accumulator: Accumulator, values: Array) -> Array:
    values = rounded(accumulator, values)
    while len(values) > 1:
        values = rounded(accumulator, odd_sum(_in_sets(values, 2, -0.0)))
    return np.asarray(values[0])


def rounded(accumulator: Accumulator, values: Array) -> Array:
    """The values rounded as a running sum is. Past the format's largest value, they are infinite."""
    format, places = accumulator.format, np.frexp(values)[1] - (1 + accumulator.kept_bits)
    if not accumulator.flushes:
        np.maximum(places, format.min_exponent - accumulator.kept_bits, out=places)
    result = cut(values, places, accumulator.rounding)
    np.multiply(result, np.inf, out=result, where=np.abs(result) > _largest(format))
    if accumulator.flushes:
        result = flushed(result, format)
    if accumulator.zero == Zero.POSITIVE:
        result += 0.0
    elif accumulator.zero == Zero.POSITIVE_IF_EXACT:
        result[values == 0] = 0
    return result


@lru_cache(maxsize=64)
def _largest(format: Format) -> float:
    return float(format.max)


def _in_sets(items: Array, size: int, padding: float) -> Array:
    """Neighbours in sets of `size`. The first axis runs through a set, and the second through the sets."""
    if missing := -len(items) % size:
        items = np.concatenate([items, np.full((missing, *items.shape[1:]), padding, items.dtype)])
    return items.reshape(len(items) // size, size, *items.shape[1:]).swapaxes(0, 1)
