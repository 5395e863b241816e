"""The faults of holding operands or products in too narrow a format."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.dot import nearest_in, rounded
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.unit import Accumulator, element_of
from floatproof.operations.dot.fault import Fault
from floatproof.operations.dot.standards import Bound
from floatproof.operations.dot.sums import Sums

_ENOUGH = 100


def narrowings(sums: Sums) -> Iterator[Fault]:
    elements = [element_of(factors.format) for factors in (sums.a, sums.b)]
    usual = [builtin(name) for name in ("bfloat16", "float16", "tf32")]
    for format in usual:
        if not all(map(format.holds, elements)):
            for rounding, verb in [("nearest_even", "rounds"), ("toward_zero", "cuts")]:
                change = partial(_with_rounded, Accumulator(format=format, rounding=rounding))
                yield Fault("narrow_operands", f"it {verb} a and b to {format.name}", change)
    for format in dict.fromkeys([*usual, *(one for one in elements if one.has_nan)]):
        # Results that are all of that format show a narrow sum, whatever else it does.
        if not are_values_of(format, sums.ordinary):
            yield _computing_in(format, sums.ordinary)


def _computing_in(format: Format, sums: Sums) -> Fault:
    """The one of these faults for which the results give some evidence."""
    name, explains, overflowed = format.name, partial(_is_computed_in, format), ~np.isfinite(sums.got)
    keeps_c = (sums.got == sums.c)[sums.extent == 0].all()
    if keeps_c and overflowed.sum() > _can_overflow(format, sums).sum() / 4:
        if (_unscaled_size(sums) < float(format.max))[overflowed].any() and sums.is_scaled:
            words = f"it applies the scales in {name}, which they overflow"
            return Fault("product_overflow", words, explains=explains)
        when = " before the scales apply" if sums.is_scaled else ""
        return Fault(
            "product_overflow", f"its products or their sums overflow {name}{when}", explains=explains
        )
    return Fault(
        "narrow_products", f"it rounds each product to {name}", partial(_with_rounded_products, format)
    )


def _unscaled_size(sums: Sums) -> Array:
    return np.asarray(np.abs(sums.a.elements * sums.b.elements).sum(axis=0))


def _with_rounded(adds: Accumulator, sums: Sums) -> Sums:
    return sums.with_operands(
        "ab", lambda factors: factors._replace(elements=rounded(adds, factors.elements))
    )


def _with_rounded_products(format: Format, sums: Sums) -> Sums:
    products = nearest_in(format, sums.a.elements * sums.b.elements)
    return replace(
        sums, a=sums.a._replace(elements=products), b=sums.b._replace(elements=np.ones_like(products))
    )


def are_values_of(format: Format, sums: Sums) -> bool:
    """Whether the results all fit a format that is narrower than their own.

    A target may add c in a wider format. So where enough cases have no c, only those count.
    """
    got = sums.got[sums.c == 0] if (sums.c == 0).sum() > _ENOUGH else sums.got
    return not format.holds(sums.to) and bool((nearest_in(format, got) == got)[np.isfinite(got)].all())


def _can_overflow(format: Format, sums: Sums) -> Array:
    """The elements, or their products, may be held in it with or without their scales."""
    operands = np.maximum(np.abs(sums.a.values), np.abs(sums.b.values)).max(axis=0)
    return np.asarray(np.maximum.reduce([_unscaled_size(sums), operands, *sums.by_sign]) > float(format.max))


def _is_computed_in(format: Format, sums: Sums) -> Array:
    held = np.abs([sums.a.values, sums.b.values, sums.a.elements * sums.b.elements])
    can_underflow = (held.min(axis=0) < 2.0**format.min_exponent) & (sums.terms[:-1] != 0)
    # What underflows is then multiplied by the other operand, or by the scales.
    multiplier = np.abs(sums.terms[:-1]) / held.min(axis=0)
    underflow = float(format.min_positive) * multiplier.sum(axis=0, where=can_underflow)
    is_near = np.abs(sums.got - sums.exact) <= Bound(format).tolerance(sums) + underflow
    return np.asarray(is_near | (_can_overflow(format, sums) & ~np.isfinite(sums.got) & ~sums.is_special))
