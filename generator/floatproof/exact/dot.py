"""A dot product, exactly as an accumulator computes it."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeVar

from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.format import Format, floor_log2
from floatproof.catalog.unit import Accumulator, Exponents, Stage, Zero, element_of
from floatproof.exact.arithmetic import add, multiply
from floatproof.exact.mode import Rounding
from floatproof.exact.number import Number, scaled
from floatproof.exact.recipes import IEEE
from floatproof.exact.rounding import convert, number_of, whole_magnitude

NO_EXPONENT = -2000
"""The exponent of a zero, which therefore never decides where the other terms are cut."""
_ZERO, _MINUS_ZERO = Number(False, 0, 1), Number(True, 0, 1)
T = TypeVar("T")


class Term(NamedTuple):
    value: Number
    exponent: int


class Operand(NamedTuple):
    format: AnyFormat
    codes: Sequence[int]
    scales: Sequence[int] = ()
    """The code of each block's scale, if the format has scales."""


def dot(accumulator: Accumulator, a: Operand, b: Operand, c: int, to: Format) -> int:
    """The code of a · b + c, where c is a code of `to`."""
    product = cache(partial(_product, accumulator))
    products = [
        product(*pair) for pair in zip(_factors(accumulator, a), _factors(accumulator, b), strict=True)
    ]
    addend = _read(accumulator, number_of(c, to), accumulator.format)
    total = _ZERO if accumulator.c_last else addend
    if accumulator.promotion is None:
        total = _accumulated(accumulator, products, total)
    else:
        for part in _in_sets(products, accumulator.promotion):
            total = _plus(total, _accumulated(accumulator, part, _ZERO), accumulator.format)
    if accumulator.c_last:
        total = _plus(total, addend, accumulator.format)
    code = convert(total, to, IEEE)
    assert code is not None
    return nan_code(accumulator, to) if to.is_nan(code) else code


def nan_code(accumulator: Accumulator, to: Format) -> int:
    usual = to.nan_code()
    assert usual is not None
    return to.rank_mask if accumulator.nan_all_ones and to.is_nan(to.rank_mask) else usual


def _factors(accumulator: Accumulator, operand: Operand) -> Iterable[Term]:
    format, element = operand.format, element_of(operand.format)

    @cache
    def factor(code: int, scale_code: int = 0) -> Term:
        value = _read(accumulator, number_of(code, element), element)
        exponent = (
            0
            if accumulator.exponents == Exponents.SCALES
            else _exponent(value, accumulator.widens_to or element)
        )
        if isinstance(format, BlockFormat):
            scale = number_of(scale_code, format.scale)
            value, exponent = multiply(value, scale), exponent + _exponent(scale, format.scale)
        return Term(value, exponent)

    if isinstance(format, BlockFormat):
        return [factor(code, operand.scales[lane // format.size]) for lane, code in enumerate(operand.codes)]
    return list(map(factor, operand.codes))


def _read(accumulator: Accumulator, value: Number, format: Format) -> Number:
    if accumulator.flushes and _exponent(value) < format.min_exponent:
        value = Number(value.negative, 0, 1)
    return _ZERO if value.is_zero and accumulator.zero == Zero.POSITIVE_OPERANDS else value


def _product(accumulator: Accumulator, a: Term, b: Term) -> Term:
    value = multiply(a.value, b.value)
    if accumulator.products_overflow and _exponent(value) > accumulator.format.max_exponent:
        value = Number(value.negative, 1, 0)
    if value.is_zero or accumulator.exponents == Exponents.PRODUCT:
        return Term(value, _exponent(value))
    return Term(value, a.exponent + b.exponent)


def _accumulated(accumulator: Accumulator, products: list[Term], total: Number) -> Number:
    # -0 fills the last lanes, as it changes no sum.
    padded = products + [Term(_MINUS_ZERO, NO_EXPONENT)] * (-len(products) % len(accumulator.order))
    ordered = [run[lane] for run in _in_sets(padded, len(accumulator.order)) for lane in accumulator.order]
    for group in _in_sets(ordered, accumulator.group):
        if accumulator.fraction_bits is not None:
            unrounded = _aligned_sum(accumulator, accumulator.fraction_bits, group, total)
        elif accumulator.tree:
            unrounded = _sum([total, _tree(accumulator, [term.value for term in group])])
        else:
            unrounded = _sum([total, *(term.value for term in group)])
        total = _rounded(accumulator, unrounded)
    return total


def _aligned_sum(accumulator: Accumulator, fraction_bits: int, terms: list[Term], total: Number) -> Number:
    """The exact sum of the terms, after each is cut `fraction_bits` below the largest exponent.

    With 3 fraction bits, 8 + 1.5 + 0.75 is cut to whole numbers, and gives 8 + 1 + 0.
    """
    for stage in accumulator.stages:
        terms = [_staged(stage, neighbours) for neighbours in _in_sets(terms, stage.terms)]
    own = _exponent(total, accumulator.format)
    floor = NO_EXPONENT if accumulator.exponent_floor is None else accumulator.exponent_floor
    top = max(floor, own, *(term.exponent for term in terms))
    if accumulator.reach is not None and total.denominator and own < top - accumulator.reach:
        total = _ZERO
    kept = [
        _cut(term.value, top - (accumulator.stage_bits or fraction_bits), accumulator.cut) for term in terms
    ]
    result = _sum([_cut(total, top - fraction_bits, accumulator.cut), *kept])
    return (
        _cut(result, _exponent(result, accumulator.format) - accumulator.sum_bits, accumulator.cut)
        if accumulator.sum_bits
        else result
    )


def _staged(stage: Stage, terms: list[Term]) -> Term:
    top = max(term.exponent for term in terms)
    return Term(_sum(_cut(term.value, top - stage.fraction_bits, stage.cut) for term in terms), top)


def _tree(accumulator: Accumulator, values: list[Number]) -> Number:
    values = [_rounded(accumulator, value) for value in values]
    while len(values) > 1:
        values = [_rounded(accumulator, _sum(pair)) for pair in _in_sets(values, 2)]
    return values[0]


def _rounded(accumulator: Accumulator, value: Number) -> Number:
    """The value as a running sum. Past the format's largest value it is infinite, whatever the rounding."""
    format = accumulator.format
    binade = _exponent(value, None if accumulator.flushes else format)
    result = _cut(value, binade - accumulator.kept_bits, accumulator.rounding)
    if result.denominator and result.numerator > format.max * result.denominator:
        return Number(result.negative, 1, 0)
    if accumulator.flushes and _exponent(result) < format.min_exponent:
        result = Number(result.negative, 0, 1)
    if (accumulator.zero == Zero.POSITIVE and result.is_zero) or (
        accumulator.zero == Zero.POSITIVE_IF_EXACT and value.is_zero
    ):
        return _ZERO
    return result


def _plus(a: Number, b: Number, format: Format) -> Number:
    """The sum as IEEE 754 rounds it, for the additions outside a unit."""
    return _rounded(Accumulator(format=format), _sum([a, b]))


def _cut(value: Number, place: int, rounding: str) -> Number:
    """The value rounded to a multiple of 2**place."""
    if not (value.numerator and value.denominator):
        return value
    steps = whole_magnitude(multiply(value, scaled(False, 1, -place)), Rounding(rounding))
    return scaled(value.negative, steps, place if steps else 0)


def _exponent(value: Number, format: Format | None = None) -> int:
    """The value's exponent. In a format, a subnormal has the exponent of the smallest normal value."""
    if value.is_zero:
        return NO_EXPONENT
    exponent = floor_log2(value.numerator, value.denominator) if value.denominator else 0
    return max(exponent, format.min_exponent) if format else exponent


def _sum(values: Iterable[Number]) -> Number:
    """The exact sum. It is added in pairs, which keeps the denominators of a long one small."""
    terms = list(values)
    if len(terms) == 1:
        return terms[0]
    return add(_sum(terms[::2]), _sum(terms[1::2]), Rounding.NEAREST_EVEN)


def _in_sets(items: list[T], size: int) -> list[list[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
