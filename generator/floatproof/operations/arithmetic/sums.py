"""Hard sums of a first term, which is an operand or a product of two, and a last operand."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from floatproof.arrays import arithmetic
from floatproof.arrays.arithmetic import add, negate
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import Parts, parts_of
from floatproof.catalog.format import Format
from floatproof.operations.arithmetic.drawing import Draws, Group, Groups, codes_near
from floatproof.operations.arithmetic.products import factors_of, hard_factors, products, share_of


class Sums:
    def __init__(self, draws: Draws, sources: Sequence[Format], to: Format) -> None:
        *self._factors, self._last = sources
        self._draws, self._to = draws, to
        self._lowest = sum(one.lowest_exponent for one in self._factors)
        self._highest = sum(one.max_exponent for one in self._factors)
        self._reach = sum(one.precision for one in self._factors) + to.precision + 3
        """Beyond this gap, the smaller term is no more than a sticky bit."""

    def groups(self) -> Groups:
        draws, to = self._draws, self._to
        near = np.arange(-self._reach, self._reach + 1)
        every = np.arange(
            self._lowest - self._last.max_exponent, self._highest - self._last.lowest_exponent + 1
        )
        yield from self._reaching("boundary", draws.ends(to, draws.count(4000)))
        yield self._cancelling(draws.count(6000))
        if len(self._factors) > 1:
            yield from self._beside_hard_products(every)
        yield from self._moved_to_ties(draws.among(near, draws.count(6000 * len(self._factors))))
        yield from self._reaching("tie", draws.binades(to, draws.count(4000)))
        gaps = np.concatenate([np.resize(near, draws.count(8000)), np.repeat(every, draws.count(8))])
        first, last = self._apart(gaps)
        yield Group("gap", [*first, last])

    # A first term is a list of codes, with an array for each factor.

    def _value(self, first: Sequence[Array]) -> Parts:
        return reduce(arithmetic.multiply, map(parts_of, first, self._factors))

    def _drawn(self, exponents: Array, significands: Sequence[Array | None] = (None, None)) -> list[Array]:
        if len(self._factors) == 1:
            return [self._draws.codes(self._factors[0], exponents)]
        a, b = self._factors
        share = share_of(self._draws, a, b, exponents)
        return list(map(self._draws.codes, (a, b), (exponents - share, share), significands))

    def _solved(self, values: Parts) -> list[Array]:
        if len(self._factors) == 1:
            return [self._draws.near(values, self._factors[0], walks=True)]
        a, b = self._factors
        # The finer factor gets nearer.
        if b.precision > a.precision:
            return factors_of(self._draws, b, a, values)[::-1]
        return factors_of(self._draws, a, b, values)

    def _apart(
        self, gaps: Array, significands: Sequence[Array | None] = (None, None)
    ) -> tuple[list[Array], Array]:
        """Terms whose exponents differ so, and whose sum stays in range if it can."""
        low = np.maximum(self._last.lowest_exponent, self._lowest - gaps)
        high = np.minimum(self._last.max_exponent, self._highest - gaps)
        high = np.minimum(high, self._to.max_exponent + 1 - np.maximum(gaps, 0))
        exponents = self._draws.between(low, high, len(gaps))
        return self._drawn(exponents + gaps, significands), self._draws.codes(self._last, exponents)

    def _completed(self, why: str, results: Parts, first: Sequence[Array], last: Array) -> Groups:
        """Each term in turn stays, and the other is solved for."""
        missing = add(results, negate(self._value(first)))
        yield Group(why, [*first, self._draws.near(missing, self._last, walks=True)])
        missing = add(results, negate(parts_of(last, self._last)))
        yield Group(why, [*self._solved(missing), last])

    def _reaching(self, why: str, results: Parts) -> Groups:
        """One term is the result, or next to it, or some way off."""
        draws, count = self._draws, len(results.negative)
        distances = draws.among([-2, -1, -1, 0, 0, 0, 1, 1, 2, 3, self._to.precision], count)
        exponents = np.maximum(results.exponent, self._to.lowest_exponent) - distances
        is_next = draws.flips(count)
        first = [
            np.where(is_next, *both)
            for both in zip(self._solved(results), self._drawn(exponents), strict=True)
        ]
        last = np.where(is_next, draws.near(results, self._last), draws.codes(self._last, exponents))
        return self._completed(why, results, first, last)

    def _moved_to_ties(self, gaps: Array) -> Groups:
        first, last = self._apart(gaps)
        total = add(self._value(first), parts_of(last, self._last))
        results = arithmetic.truncated_at(total, arithmetic.step_exponents(total, self._to) - 1)
        return self._completed("tie", results, first, last)

    def _cancelling(self, count: int) -> Group:
        first, _ = self._apart(np.zeros(count, np.int64))
        return Group("cancel", [*first, self._draws.near(negate(self._value(first)), self._last, walks=True)])

    def _beside_hard_products(self, every_gap: Array) -> Groups:
        draws, (a, b), last, to = self._draws, self._factors, self._last, self._to
        for why, factors in products(draws, a, b, to):
            # Next to zero, the smallest addend is as large as the product.
            count = len(factors[0])
            tiny = draws.codes(last, last.lowest_exponent + draws.among([-1, -1, 0, 1], count))
            yield Group(why, [column[:: 1 if why == "sticky" else 2] for column in (*factors, tiny)])
        for carry in (0, 1):
            length = a.precision + b.precision - 1 + carry
            ties = hard_factors(a.precision, b.precision, length, length - to.precision, walks=False)
            if len(ties[0]):
                below = every_gap[every_gap >= to.precision]
                gaps = np.concatenate(
                    [np.resize(below[: self._reach], draws.count(3000)), np.repeat(below, draws.count(6))]
                )
                rows = draws.between(0, len(ties[0]) - 1, len(gaps))
                first, addend = self._apart(gaps, [side[rows] for side in ties])
                yield Group("far_addend", [*first, addend])
            # A sum drops more of the product than this only beside a larger addend.
            usual = length - to.precision - carry
            for dropped in range(max(usual, 0) + 1, length + 1):
                factors = hard_factors(a.precision, b.precision, length, dropped)
                for _ in range(draws.count(3)):
                    first, addend = self._apart(np.full(len(factors[0]), usual - dropped), factors)
                    yield Group("sticky", [*first, addend])


def negated(codes: Array, format: Format) -> Array:
    return codes_near(negate(parts_of(codes, format)), format)
