"""Dot products as values: their terms, their exact sums, and what can be asked of each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.dot import Factors, Lanes, dot, exponents_of, lanes_of, nearest_in
from floatproof.arrays.summing import nearest_sum
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.format import Format
from floatproof.catalog.unit import MIN_FRACTION_BITS, Accumulator, element_of

_NEAR_MAX = 7 / 8
"""A partial sum within this share of the largest value may be rounded past it."""
quietly = np.errstate(all="ignore")
"""For the functions through which the judge reaches a Sums, in which NaN and infinity are at home."""
_FEW, _GATHERED = 64, 2000
_LEAST_SCALE = 2.0**-127


@dataclass(frozen=True, eq=False)
class Sums:
    """The last axis of each array runs through the cases."""

    a: Factors
    b: Factors
    c: Array
    got: Array
    to: Format
    _lanes: dict[object, tuple[Lanes, Lanes]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.c)

    def __getitem__(self, rows: Array | slice) -> Self:
        # Each lane's values stay side by side in memory, which plain indexing would undo.
        chosen = np.arange(len(self))[rows]
        a, b = (
            Factors(one.format, *(part.take(chosen, axis=1) for part in one[1:] if part is not None))
            for one in (self.a, self.b)
        )
        return replace(self, a=a, b=b, c=self.c[rows], got=self.got[rows])

    def __add__(self, other: Self) -> Self:
        c, got = np.append(self.c, other.c), np.append(self.got, other.got)
        return replace(self, a=_joined(self.a, other.a), b=_joined(self.b, other.b), c=c, got=got)

    @property
    def length(self) -> int:
        return len(self.a.elements)

    @property
    def is_scaled(self) -> bool:
        return self.a.scales is not None or self.b.scales is not None

    def spread(self, count: int) -> Self:
        """At most so many, from all over."""
        return self[:: len(self) // count + 1]

    @cached_property
    def few(self) -> "Sums":
        return self.spread(_FEW)

    def first_lanes(self, count: int) -> Self:
        return self.with_operands("ab", lambda factors: factors.part(slice(count)))

    def with_operands(self, names: str, change: Callable[[Factors], Factors]) -> Self:
        """`names` is "a", "b" or both."""
        return replace(
            self, a=change(self.a) if "a" in names else self.a, b=change(self.b) if "b" in names else self.b
        )

    def given_by(self, adds: Accumulator) -> Array:
        """The values of an accumulator's results."""
        reading = adds.exponents, adds.widens_to, adds.flushes, adds.zero
        if reading not in self._lanes:
            self._lanes[reading] = lanes_of(adds, self.a, self.b)
        results = dot(adds, *self._lanes[reading], self.c)
        return results if adds.format == self.to else nearest_in(self.to, results)

    @cached_property
    def terms(self) -> Array:
        """The products, and then c."""
        return np.concatenate([self.a.values * self.b.values, self.c[None]])

    @cached_property
    def exact(self) -> Array:
        """To float64's precision."""
        return nearest_sum(self.terms)[0]

    @cached_property
    def count(self) -> Array:
        """The terms that are not zero."""
        return np.asarray(np.count_nonzero(self.terms, axis=0))

    @cached_property
    def extent(self) -> Array:
        """The lanes up to the last product that is not zero."""
        is_used = self.terms[-2::-1] != 0
        return np.where(is_used.any(axis=0), self.length - is_used.argmax(axis=0), 0)

    @cached_property
    def _nominal_sizes(self) -> tuple[Array, Array]:
        """The sum and the largest of the terms' magnitudes. A subnormal counts as normal, as in a unit."""
        products, c = _nominal(self.a) * _nominal(self.b), _at_least_normal(self.c, self.to)
        return products.sum(axis=0) + c, np.maximum(products.max(axis=0), c)

    @property
    def size(self) -> Array:
        return self._nominal_sizes[0]

    @cached_property
    def peak(self) -> Array:
        """No term and no partial sum is larger."""
        return np.asarray(np.maximum(self._nominal_sizes[1], self.by_sign.max(axis=0)))

    @cached_property
    def quantum(self) -> Array:
        """The largest power of two that divides every term."""
        counts = (self.terms != 0) & np.isfinite(self.terms)
        fraction, exponent = np.frexp(self.terms[counts])
        significand = np.ldexp(fraction, 53).astype(np.int64)
        lowest_bits = np.full(self.terms.shape, np.inf)
        lowest_bits[counts] = np.ldexp((significand & -significand).astype(np.float64), exponent - 53)
        return np.asarray(lowest_bits.min(axis=0))

    @cached_property
    def by_sign(self) -> Array:
        """The sum of the positive terms, and the magnitude of that of the negative ones. A NaN is neither."""
        return np.array(
            [np.sum(self.terms, 0, where=self.terms > 0), -np.sum(self.terms, 0, where=self.terms < 0)]
        )

    @cached_property
    def is_special(self) -> Array:
        return np.asarray(~np.isfinite(self.terms).all(axis=0))

    @cached_property
    def can_overflow(self) -> Array:
        """For each sign, whether some order of summing may pass the largest result."""
        return np.asarray(self.by_sign > _NEAR_MAX * float(self.to.max))

    @cached_property
    def has_extreme_scales(self) -> Array:
        """Whether some order of multiplying the elements and their scales leaves float32's range."""
        if not self.is_scaled:
            return np.zeros(len(self), bool)
        factors = [np.abs(one) for one in self.factors]
        counts = self.terms[:-1] != 0
        largest = np.prod([np.maximum(one, 1) for one in factors], axis=0)
        smallest = np.prod([np.minimum(one, 1) for one in factors], axis=0)
        is_too_large = np.maximum(largest.max(axis=0), largest.sum(axis=0, where=counts)) > float(FLOAT32.max)
        return np.asarray(
            (is_too_large | (counts & (smallest < _LEAST_SCALE)).any(axis=0)) & ~self.is_special
        )

    @cached_property
    def is_ordinary(self) -> Array:
        """Whether every way of summing gives a finite result."""
        return np.asarray(~(self.is_special | self.can_overflow.any(axis=0) | self.has_extreme_scales))

    @property
    def factors(self) -> list[Array]:
        parts = (self.a.elements, self.a.scales, self.b.elements, self.b.scales)
        return [part for part in parts if part is not None]

    def add_up_exactly(self, format: Format) -> Array:
        """Whether every partial sum, in any order, is a value of that format."""
        fits = (self.peak < self.quantum * 2.0**format.precision) & (self.peak <= float(format.max))
        return np.asarray(self.is_ordinary & fits & (self.quantum >= float(format.min_positive)))

    def cannot_round(self, format: Format) -> Array:
        """The same for both that format and the result's."""
        return np.asarray(self.add_up_exactly(format) & self.add_up_exactly(self.to))

    def may_overflow(self, format: Format) -> Array:
        """Whether some order of summing may pass that format's largest value, where the result's has room."""
        is_shorter = format.max_exponent < self.to.max_exponent
        return np.asarray(is_shorter & (self.by_sign.max(axis=0) > _NEAR_MAX * float(format.max)))

    @cached_property
    def is_certain(self) -> Array:
        """Whether every sane unit gives the exact sum."""
        top = np.maximum(self.peak, 2.0**self.to.min_exponent)
        return np.asarray(self.cannot_round(self.to) & (top < self.quantum * 2.0 ** (MIN_FRACTION_BITS + 1)))

    @cached_property
    def ordinary(self) -> "Sums":
        return self[self.is_ordinary]

    @cached_property
    def certain(self) -> "Sums":
        return self[self.is_certain]

    @property
    def seems_sane(self) -> bool:
        """Of ordinary cases: whether some unit might give their results."""
        is_near = np.abs(self.got - self.exact) <= np.where(self.is_certain, 0, self.coarsest_error)
        return bool(is_near.all())

    def rounding_error(self, epsilon: float, format: Format) -> Array:
        """The most, if each term goes through one rounding for each term that there is."""
        growth = (1 + epsilon) ** self.count
        return np.asarray(((growth - 1) * self.size) + (growth * self.count * float(format.min_positive)))

    @property
    def coarsest_error(self) -> Array:
        """The most by which any sane unit can miss an ordinary sum."""
        epsilon = max(2.0 ** (1 - MIN_FRACTION_BITS), float(self.to.epsilon))
        return np.asarray(
            self.rounding_error(epsilon, self.to) + self.count * epsilon * 2.0**self.to.min_exponent
        )

    @cached_property
    def has_subnormal_operand(self) -> Array:
        is_subnormal = _is_subnormal(self.a.elements, element_of(self.a.format))
        is_subnormal |= _is_subnormal(self.b.elements, element_of(self.b.format))
        return np.asarray((is_subnormal & (self.terms[:-1] != 0)).any(axis=0))

    @cached_property
    def has_subnormal_sum(self) -> Array:
        return _is_subnormal(self.exact, self.to)


Stream = Callable[[], Iterable[Sums]]


def gathered(stream: Stream) -> Sums:
    """One batch whole, or some cases from each of several."""
    return reduce(lambda so_far, sums: so_far.spread(_GATHERED) + sums.spread(_GATHERED), stream())


def _is_subnormal(values: Array, format: Format) -> Array:
    return np.asarray(
        (values != 0) & (exponents_of(values) < format.min_exponent) & (format.exponent_bits > 0)
    )


def _at_least_normal(values: Array, format: Format) -> Array:
    return np.where(values == 0, 0, np.maximum(np.abs(values), 2.0**format.min_exponent))


def _nominal(factors: Factors) -> Array:
    elements = _at_least_normal(factors.elements, element_of(factors.format))
    return elements if factors.scales is None else np.asarray(elements * factors.scales)


def _joined(first: Factors, second: Factors) -> Factors:
    elements = np.hstack([first.elements, second.elements])
    if first.scales is None or second.scales is None:
        return Factors(first.format, elements)
    return Factors(first.format, elements, np.hstack([first.scales, second.scales]))
