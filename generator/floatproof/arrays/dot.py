"""The engine's dot product on arrays, whose first axis is the lanes. Every float64 in it is exact."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array, any_in_row, raw_bits
from floatproof.arrays.codec import decode_in_integers
from floatproof.arrays.summing import cut, odd_sum, plain_sum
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
    """One for each element, if the format has any."""

    @classmethod
    def of(cls, format: AnyFormat, codes: Array, scales: Array | None = None) -> "Factors":
        elements = decode_in_integers(codes, element_of(format))
        if not isinstance(format, BlockFormat):
            return cls(format, elements)
        assert scales is not None
        return cls(
            format, elements, decode_in_integers(scales, format.scale)[np.arange(len(codes)) // format.size]
        )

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
    """For each lane, whether it holds anything but +0."""

    @classmethod
    def of(cls, adds: Accumulator, factors: Factors, padding: float) -> "Lanes":
        format, element = factors.format, element_of(factors.format)
        read = factors._replace(elements=_read(adds, factors.elements, element))
        if adds.exponents == Exponents.SCALES:
            exponents = np.zeros(read.elements.shape, np.int32)
        else:
            exponents = exponents_of(read.elements, adds.widens_to or element)
        if isinstance(format, BlockFormat) and read.scales is not None:
            exponents += exponents_of(read.scales, format.scale)
        values = np.concatenate([read.values, np.full((1, *exponents.shape[1:]), padding)])
        exponents = np.concatenate([exponents, exponents[:1]])
        exponents[values == 0] = NO_EXPONENT
        return cls(values, exponents, any_in_row(raw_bits(values).reshape(len(values), -1)))


def lanes_of(adds: Accumulator, a: Factors, b: Factors) -> tuple[Lanes, Lanes]:
    """The padding's product is -0, which changes no sum."""
    with np.errstate(all="ignore"):
        return Lanes.of(adds, a, -0.0), Lanes.of(adds, b, 0.0)


Accumulate = Callable[[Accumulator, Lanes, Lanes, Array, Array], Array]


def dot(adds: Accumulator, a: Lanes, b: Lanes, c: Array, kernel: Accumulate | None = None) -> Array:
    """a · b + c, in the accumulator's format. The other axes of a and b broadcast to the shape of c."""
    lanes, accumulated = np.arange(len(a.values) - 1), kernel or _accumulated
    with np.errstate(all="ignore"):
        addend, zeros = _read(adds, c, adds.format), np.zeros_like(c)
        total = zeros if adds.c_last else addend
        if adds.promotion is None:
            total = accumulated(adds, a, b, lanes, total)
        else:
            for start in range(0, len(lanes), adds.promotion):
                part = accumulated(adds, a, b, lanes[start : start + adds.promotion], zeros)
                total = plus(total, part, adds.format)
        return plus(total, addend, adds.format) if adds.c_last else total


def plus(a: Array, b: Array, format: Format) -> Array:
    """Outside the unit, as IEEE 754 adds."""
    return nearest_in(format, odd_sum(np.stack([a, b])))


def result_codes(adds: Accumulator, values: Array, to: Format) -> Array:
    codes = shift.recode(raw_bits(np.ascontiguousarray(values)), builtin("float64"), to, IEEE)
    codes[to.is_nan(codes)] = nan_code(adds, to)
    return codes


def nearest_in(format: Format, values: Array) -> Array:
    return rounded(Accumulator(format=format), values)


def exponents_of(values: Array, format: Format | None = None) -> Array:
    """In a format, a subnormal has that of the smallest normal value."""
    exponents = np.frexp(values)[1] - 1
    if format:
        np.maximum(exponents, format.min_exponent, out=exponents)
    exponents[values == 0] = NO_EXPONENT
    return np.asarray(exponents)


def flushed(values: Array, format: Format) -> Array:
    return np.where(np.abs(values) < 2.0**format.min_exponent, np.copysign(0, values), values)


def _read(adds: Accumulator, values: Array, format: Format) -> Array:
    if adds.flushes:
        values = flushed(values, format)
    return values + 0.0 if adds.zero == Zero.POSITIVE_OPERANDS else values


def _products(adds: Accumulator, a: Lanes, b: Lanes, lanes: Array) -> Terms:
    values = a.values[lanes] * b.values[lanes]
    if adds.products_overflow:
        values[np.abs(values) >= 2.0 ** (adds.format.max_exponent + 1)] *= np.inf
    if adds.exponents == Exponents.PRODUCT:
        return Terms(values, exponents_of(values))
    return Terms(values, a.exponents[lanes] + b.exponents[lanes])


def groups_of(adds: Accumulator, lanes: Array, is_used: Array) -> Array:
    """The lanes of each group. After two groups of nothing but +0, more such would change nothing."""
    padding = len(is_used) - 1
    ordered = _in_sets(lanes, len(adds.order), padding).T[:, adds.order].ravel()
    groups = _in_sets(ordered, min(adds.group, len(ordered)), padding).T
    is_busy = any_in_row(is_used[groups])
    with_the_start = np.concatenate([[True, True], is_busy])
    return np.asarray(groups[is_busy | with_the_start[1:-1] | with_the_start[:-2]])


def _accumulated(adds: Accumulator, a: Lanes, b: Lanes, lanes: Array, total: Array) -> Array:
    for group in groups_of(adds, lanes, a.is_used | b.is_used):
        products = _products(adds, a, b, group)
        if adds.fraction_bits is not None:
            unrounded = _aligned_sum(adds, adds.fraction_bits, products, total)
        elif adds.tree:
            unrounded = odd_sum(np.stack([total, _tree(adds, products.values)]))
        else:
            unrounded = odd_sum(np.concatenate([total[None], products.values]))
        total = rounded(adds, unrounded)
    return total


def adds_up_in_float64(adds: Accumulator, terms: int) -> bool:
    return max(adds.stage_bits or 0, adds.fraction_bits or 0) + terms.bit_length() <= _EXACT_BITS


def _aligned_sum(adds: Accumulator, fraction_bits: int, terms: Terms, total: Array) -> Array:
    is_narrow = adds_up_in_float64(adds, len(terms.values))
    for stage in adds.stages:
        terms = _staged(stage, terms)
    own = exponents_of(total, adds.format)
    top = np.maximum(own, terms.exponents.max(axis=0))
    if adds.exponent_floor is not None:
        np.maximum(top, adds.exponent_floor, out=top)
    if adds.reach is not None:
        total = np.where(np.isfinite(total) & (total != 0) & (own < top - adds.reach), 0, total)
    kept = cut(terms.values, top - (adds.stage_bits or fraction_bits), adds.cut)
    total = cut(total, top - fraction_bits, adds.cut)
    if is_narrow and adds.exponents != Exponents.SCALES:
        result = plain_sum(kept) + total
    else:
        result = odd_sum(np.concatenate([total[None], kept]))
    return (
        cut(result, exponents_of(result, adds.format) - adds.sum_bits, adds.cut) if adds.sum_bits else result
    )


def _staged(stage: Stage, terms: Terms) -> Terms:
    top = _in_sets(terms.exponents, stage.terms, NO_EXPONENT).max(axis=0)
    kept = cut(_in_sets(terms.values, stage.terms, -0.0), top - stage.fraction_bits, stage.cut)
    return Terms(plain_sum(kept), top)


def _tree(adds: Accumulator, values: Array) -> Array:
    values = rounded(adds, values)
    while len(values) > 1:
        values = rounded(adds, odd_sum(_in_sets(values, 2, -0.0)))
    return np.asarray(values[0])


def rounded(adds: Accumulator, values: Array) -> Array:
    """As a running sum is."""
    format = adds.format
    binades = exponents_of(values, None if adds.flushes else format)
    result = cut(values, binades - adds.kept_bits, adds.rounding)
    result[np.abs(result) > float(format.max)] *= np.inf
    if adds.flushes:
        result = flushed(result, format)
    if adds.zero == Zero.POSITIVE:
        result += 0.0
    elif adds.zero == Zero.POSITIVE_IF_EXACT:
        result[values == 0] = 0
    return result


def _in_sets(items: Array, size: int, padding: float) -> Array:
    """The first axis runs through a set of neighbours, and the second through the sets."""
    if missing := -len(items) % size:
        items = np.concatenate([items, np.full((missing, *items.shape[1:]), padding, items.dtype)])
    return items.reshape(len(items) // size, size, *items.shape[1:]).swapaxes(0, 1)
