"""Dot products as values: their terms, their exact sums, and what can be asked of each."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from floatproof.arrays.bits import Array, any_in_row, raw_bits
from floatproof.arrays.codec import decode_in_integers
from floatproof.arrays.dot import Factors, Lanes, dot, exponents_of, lanes_of, nearest_in
from floatproof.arrays.summing import nearest_sum
from floatproof.catalog.block import FLOAT32, AnyFormat, BlockFormat
from floatproof.catalog.format import Format
from floatproof.catalog.unit import MIN_FRACTION_BITS, Accumulator, element_of
from floatproof.exact.dot import NO_EXPONENT
from floatproof.operations.dot.sparse import SHORT_ROW, Pattern, Piece

quietly = np.errstate(all="ignore")
"""A decorator that silences NumPy's warnings, since NaN and infinity are ordinary values in a Sums."""
MAX_ENTRIES = 1 << 21
"""About how many products of long, full rows a sample may have."""

_NEAR_MAX = 7 / 8
"""A partial sum within this share of the largest value may be rounded past it."""
_FEW, _SOME, _GATHERED = 64, 500, 2000
_LEAST_SCALE, _HUGE_SCALE = 2.0**-127, 2.0**63


class Codes(NamedTuple):
    """One operand's codes, with a row for each case."""

    format: AnyFormat
    elements: Array
    scales: Array | None = None


@dataclass(frozen=True, eq=False)
class Sums:
    """Dot products. `a` and `b` have a value for each entry of the pattern, and the rest for each case."""

    a: Factors
    b: Factors
    c: Array
    got: Array
    to: Format
    pattern: Pattern
    scale_codes: dict[str, Array] = field(default_factory=dict)
    """The scales of every block of "a" and "b", with a row for each case."""
    _results: dict[Accumulator, Array] = field(default_factory=dict, init=False)
    _entries: dict[object, tuple[Lanes, Lanes]] = field(default_factory=dict, init=False)
    _matrices: dict[object, list[tuple[Array, list[Lanes]]]] = field(default_factory=dict, init=False)

    @classmethod
    def of_matrices(cls, a: Factors, b: Factors, to: Format) -> Self:
        """The products of unscaled matrices that have a row for each lane. `c` and `got` are zero."""
        length, count = a.elements.shape
        a, b = (Factors(full.format, full.elements.T.ravel()) for full in (a, b))
        pattern = Pattern(length, np.tile(np.arange(length), count), np.full(count, length))
        return cls(a, b, np.zeros(count), np.zeros(count), to, pattern)

    @classmethod
    def of(cls, a: Codes, b: Codes, c: Array, got: Array, to: Format) -> Self:
        """`c` and `got` are values."""
        length, stored = a.elements.shape[1], _stored_places(a, b)
        cases, lanes = np.divmod(stored, length)

        def factors(codes: Codes) -> Factors:
            elements = decode_in_integers(codes.elements.take(stored), element_of(codes.format))
            if codes.scales is None:
                return Factors(codes.format, elements)
            assert isinstance(codes.format, BlockFormat)
            scales = codes.scales[cases, lanes // codes.format.size]
            return Factors(codes.format, elements, decode_in_integers(scales, codes.format.scale))

        pattern = Pattern(length, lanes, np.bincount(cases, minlength=len(c)))
        scale_codes = {name: codes.scales for name, codes in (("a", a), ("b", b)) if codes.scales is not None}
        return cls(factors(a), factors(b), c, got, to, pattern, scale_codes)

    def __len__(self) -> int:
        return len(self.c)

    def __getitem__(self, rows: Array | slice) -> Self:
        cases = np.arange(len(self))[rows]
        entries = self.pattern.entries_of(cases)
        part = replace(
            self,
            a=self.a.part(entries),
            b=self.b.part(entries),
            c=self.c[cases],
            got=self.got[cases],
            pattern=Pattern(self.length, self.pattern.lanes[entries], self.pattern.counts[cases]),
            scale_codes={name: codes[cases] for name, codes in self.scale_codes.items()},
        )
        if "exact" in vars(self):
            vars(part)["exact"] = self.exact[cases]
        return part

    @property
    def length(self) -> int:
        return self.pattern.length

    @property
    def is_scaled(self) -> bool:
        return bool(self.scale_codes)

    def spread(self, count: int) -> Self:
        """An evenly spaced sample of at most `count` cases."""
        cases = np.arange(0, len(self), len(self) // count + 1)
        return self[self.pattern.affordable(cases, MAX_ENTRIES)]

    @property
    def stages(self) -> list["Sums"]:
        """Ever larger samples, and then all the cases. A few refute most criteria, and are quick."""
        return [*self._samples, self]

    @cached_property
    def _samples(self) -> list["Sums"]:
        if self.length <= SHORT_ROW:
            return [self.spread(_FEW)]
        sparse = np.flatnonzero(self.pattern.counts <= _FEW)
        return [self[sparse[:: len(sparse) // _FEW + 1]], self.spread(_SOME)]

    def first_lanes(self, count: int) -> Self:
        is_kept = self.pattern.lanes < count
        pattern = Pattern(min(count, self.length), self.pattern.lanes[is_kept], self.sum_of(is_kept))
        return replace(self, a=self.a.part(is_kept), b=self.b.part(is_kept), pattern=pattern)

    def with_operands(self, names: str, change: Callable[[Factors], Factors]) -> Self:
        """A copy with changed operands. `names` is "a", "b" or "ab"."""
        return replace(
            self, a=change(self.a) if "a" in names else self.a, b=change(self.b) if "b" in names else self.b
        )

    # These reduce a value for each product to one for each case.

    def sum_of(self, values: Array, where: Array | None = None) -> Array:
        return self.pattern.per_case(np.add, values if where is None else np.where(where, values, 0))

    def max_of(self, values: Array) -> Array:
        return self.pattern.per_case(np.maximum, values)

    def any_of(self, holds: Array) -> Array:
        return self.pattern.per_case(np.logical_or, holds)

    def given_by(self, accumulator: Accumulator) -> Array:
        """The values of an accumulator's results. The array is shared, so it must not be changed."""
        if accumulator not in self._results:
            results = np.empty(len(self))
            for cases, (a, b) in self._read_by(accumulator):
                results[cases] = dot(accumulator, a, b, self.c[cases])
            self._results[accumulator] = (
                results if accumulator.format == self.to else nearest_in(self.to, results)
            )
        return self._results[accumulator]

    def _read_by(self, accumulator: Accumulator) -> Iterable[tuple[Array, list[Lanes]]]:
        """The cases in pieces, with their operands as that accumulator reads them."""
        # A fit tries thousands of accumulators, which read the operands in only a few ways.
        reading = accumulator.exponents, accumulator.widens_to, accumulator.flushes, accumulator.zero
        if reading in self._matrices:
            return self._matrices[reading]
        if reading not in self._entries:
            self._entries.clear()
            self._entries[reading] = lanes_of(accumulator, self.a, self.b)
        entries, period = (
            self._entries[reading],
            self._period(accumulator) if self.length > SHORT_ROW else self.length,
        )
        # A unit that aligns its terms may cut the running sum once more in a second group of zeros.
        pieces = self.pattern.pieces(
            period, idle=2 if accumulator.fraction_bits and not accumulator.promotion else 1
        )
        matrices = ((piece.cases, [_matrix(piece, operand) for operand in entries]) for piece in pieces)
        return matrices if self.length > SHORT_ROW else self._matrices.setdefault(reading, list(matrices))

    def _period(self, accumulator: Accumulator) -> int:
        """The number of lanes after which an accumulator repeats itself."""
        if accumulator.promotion:
            return accumulator.promotion
        if (
            accumulator.group >= self.length
            and not (accumulator.tree or accumulator.stages)
            and len(accumulator.order) == 1
        ):
            return 1
        return math.lcm(accumulator.group, len(accumulator.order))

    @cached_property
    def products(self) -> Array:
        return np.asarray(self.a.values * self.b.values)

    @cached_property
    def is_nonzero(self) -> Array:
        """For each product, whether it is not zero."""
        return np.asarray(self.products != 0)

    @cached_property
    def exact(self) -> Array:
        """The exact sums, to float64's precision."""
        exact = np.empty(len(self))
        for piece in self.pattern.pieces(1):
            exact[piece.cases] = nearest_sum(piece.matrix(self.products, last_row=self.c[piece.cases]))[0]
        return exact

    @cached_property
    def count(self) -> Array:
        """The number of terms that are not zero. The terms are the products and c."""
        return np.asarray(self.sum_of(self.is_nonzero) + (self.c != 0))

    @cached_property
    def extent(self) -> Array:
        """The number of lanes up to the last product that is not zero."""
        return self.max_of((self.pattern.lanes + 1) * self.is_nonzero)

    @cached_property
    def _nominal_sizes(self) -> tuple[Array, Array]:
        """The sum and the largest of the terms' magnitudes. A subnormal counts as normal, as in a unit."""
        products, c = _nominal(self.a) * _nominal(self.b), _at_least_normal(self.c, self.to)
        return self.sum_of(products) + c, np.maximum(self.max_of(products), c)

    @property
    def size(self) -> Array:
        return self._nominal_sizes[0]

    @cached_property
    def peak(self) -> Array:
        """A bound on the magnitude of every term and every partial sum."""
        return np.asarray(np.maximum(self._nominal_sizes[1], self.by_sign.max(axis=0)))

    @cached_property
    def quantum(self) -> Array:
        """The largest power of two that divides every term: 0.25 for 1.5 + 0.75."""
        return np.asarray(
            np.minimum(self.pattern.per_case(np.minimum, _lowest_bits(self.products)), _lowest_bits(self.c))
        )

    @cached_property
    def by_sign(self) -> Array:
        """The sum of the positive terms, and the magnitude of that of the negative ones. A NaN is neither."""
        return np.array(
            [self.sum_of(np.fmax(sign * self.products, 0)) + np.fmax(sign * self.c, 0) for sign in (1, -1)]
        )

    @cached_property
    def is_special(self) -> Array:
        return np.asarray(self.any_of(~np.isfinite(self.products)) | ~np.isfinite(self.c))

    @cached_property
    def can_overflow(self) -> Array:
        """For each sign, whether some order of summing may pass the largest result."""
        return np.asarray(self.by_sign > _NEAR_MAX * float(self.to.max))

    @cached_property
    def has_extreme_scales(self) -> Array:
        """Whether some order of multiplying the elements and their scales leaves float32's range."""
        if not self.is_scaled:
            return np.zeros(len(self), bool)
        largest = reduce(np.multiply, (np.maximum(np.abs(factor), 1) for factor in self.factors))
        smallest = reduce(np.multiply, (np.minimum(np.abs(factor), 1) for factor in self.factors))
        most = np.maximum(self.max_of(largest), self.sum_of(largest, where=self.is_nonzero))
        is_too_small = self.any_of(self.is_nonzero & (smallest < _LEAST_SCALE))
        return np.asarray(((most > float(FLOAT32.max)) | is_too_small) & ~self.is_special)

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
        """Whether the terms add up exactly both in that format and in the result's."""
        return np.asarray(self.add_up_exactly(format) & self.add_up_exactly(self.to))

    def may_overflow(self, format: Format) -> Array:
        """Whether some order of summing may pass that format's largest value, where the result's has room."""
        is_shorter = format.max_exponent < self.to.max_exponent
        return np.asarray(is_shorter & (self.by_sign.max(axis=0) > _NEAR_MAX * float(format.max)))

    @cached_property
    def is_certain(self) -> Array:
        """Whether every sane unit gives the exact sum, as for 3 + 0.5, but not for 4096 + 0.5."""
        top = np.maximum(self.peak, 2.0**self.to.min_exponent)
        return np.asarray(self.cannot_round(self.to) & (top < self.quantum * 2.0 ** (MIN_FRACTION_BITS + 1)))

    @cached_property
    def is_lane_test(self) -> Array:
        """Whether the sum is certain and its terms are all positive, so that it shows which were added."""
        return np.asarray(self.is_certain & (self.by_sign[1] == 0) & (self.c == 0) & (self.count > 0))

    @cached_property
    def ordinary(self) -> "Sums":
        return self if self.is_ordinary.all() else self[self.is_ordinary]

    @cached_property
    def certain(self) -> "Sums":
        return self[self.is_certain]

    @property
    def seems_sane(self) -> bool:
        """Whether some unit might give all these results. The cases must be ordinary."""
        is_near = np.abs(self.got - self.exact) <= np.where(self.is_certain, 0, self.coarsest_error)
        return bool(is_near.all())

    def rounding_error(self, epsilon: float, format: Format) -> Array:
        """The largest error, if each term goes through one rounding for each term that there is."""
        growth = (1 + epsilon) ** self.count
        return np.asarray(((growth - 1) * self.size) + (growth * self.count * float(format.min_positive)))

    @cached_property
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
        return self.any_of(is_subnormal & self.is_nonzero)

    @cached_property
    def has_subnormal_sum(self) -> Array:
        return _is_subnormal(self.exact, self.to)


Stream = Callable[[], Iterable[Sums]]


def joined(parts: Sequence[Sums]) -> Sums:
    def of(arrays: Iterable[Array | None]) -> Array:
        return np.concatenate([array for array in arrays if array is not None])

    def factors(operands: list[Factors]) -> Factors:
        formats, elements, scales = zip(*operands, strict=True)
        return Factors(formats[0], of(elements), None if scales[0] is None else of(scales))

    first, patterns = parts[0], [part.pattern for part in parts]
    return Sums(
        factors([part.a for part in parts]),
        factors([part.b for part in parts]),
        of(part.c for part in parts),
        of(part.got for part in parts),
        first.to,
        Pattern(first.length, of(own.lanes for own in patterns), of(own.counts for own in patterns)),
        {name: of(part.scale_codes[name] for part in parts) for name in first.scale_codes},
    )


def gathered(stream: Stream) -> Sums:
    """The one batch of a stream, or some cases from each of several."""
    return reduce(lambda so_far, sums: joined([so_far.spread(_GATHERED), sums.spread(_GATHERED)]), stream())


def _stored_places(a: Codes, b: Codes) -> Array:
    """The flat indices of the lanes that matter. Every other lane has +0 times +0, under harmless scales."""
    is_stored = a.elements != 0
    is_stored |= b.elements != 0
    is_stored[:, 0] = True
    for format, _, codes in (a, b):
        if isinstance(format, BlockFormat) and codes is not None:
            scales = decode_in_integers(codes, format.scale)
            is_stored[(np.signbit(scales) | ~np.isfinite(scales)).any(axis=1)] = True
            # Two huge scales overflow float32 even in a block of zeros.
            is_stored[(scales >= _HUGE_SCALE).any(axis=1), :: format.size] = True
    return np.flatnonzero(is_stored)


def _matrix(piece: Piece, entries: Lanes) -> Lanes:
    values = piece.matrix(entries.values, last_row=entries.values[-1])
    exponents = piece.matrix(entries.exponents, last_row=NO_EXPONENT, fill=NO_EXPONENT)
    return Lanes(values, exponents, any_in_row(raw_bits(values)))


def _lowest_bits(values: Array) -> Array:
    """The value of each number's lowest set bit. It is infinite for a zero, and for what is not finite."""
    counts = (values != 0) & np.isfinite(values)
    fraction, exponent = np.frexp(np.where(counts, values, 1))
    significand = (fraction * 2.0**53).astype(np.int64)
    return np.where(counts, np.ldexp((significand & -significand).astype(np.float64), exponent - 53), np.inf)


def _is_subnormal(values: Array, format: Format) -> Array:
    return np.asarray(
        (values != 0) & (exponents_of(values) < format.min_exponent) & (format.exponent_bits > 0)
    )


def _at_least_normal(values: Array, format: Format) -> Array:
    return np.where(values == 0, 0, np.maximum(np.abs(values), 2.0**format.min_exponent))


def _nominal(factors: Factors) -> Array:
    elements = _at_least_normal(factors.elements, element_of(factors.format))
    return elements if factors.scales is None else np.asarray(elements * factors.scales)
