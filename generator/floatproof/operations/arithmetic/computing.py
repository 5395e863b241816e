"""The operations whose result is a new number."""

from collections.abc import Callable, Iterable, Sequence
from math import prod

import numpy as np

from floatproof.arrays import arithmetic as on_arrays
from floatproof.arrays.arithmetic import by_engine
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import Parts, parts_of
from floatproof.exact import arithmetic as engine
from floatproof.exact.flags import NO_FLAGS, Flags, Quiet
from floatproof.exact.mode import Rounding
from floatproof.exact.number import Number
from floatproof.exact.text import short_text
from floatproof.operations.arithmetic import faults
from floatproof.operations.arithmetic.base import Arithmetic
from floatproof.operations.arithmetic.drawing import Draws, Group, Groups
from floatproof.operations.arithmetic.hard_cases import Sums, negated, products, quotients, roots
from floatproof.operations.rounding.task import RULES, FaultyFormula


class Sum(Arithmetic):
    """An operation that adds two terms, of which the first may be a product."""

    @property
    def _fits_float64(self) -> bool:
        """Whether float64 holds every sum: each term's top bit is near enough to the other's last."""
        *factors, last = self.sources
        largest = prod(factor.max for factor in factors)
        units = [source.min_positive * (1 if source.has_zero else source.epsilon) for source in self.sources]
        return max(largest / units[-1], last.max / prod(units[:-1])) < 2**51

    def _two_terms_fit(self, rounding: Rounding) -> bool:
        """Whether a sum in float64 rounds rightly: it is exact, or the larger term is the nearest value."""
        # In a format without zero, as E8M0 is, a library may give NaN for the least excess over max.
        only_rounds = rounding == Rounding.NEAREST_EVEN and self.to.has_zero
        keeps_the_larger = only_rounds and all(map(self.to.holds, self.sources))
        return keeps_the_larger or self._fits_float64

    def terms(self, operands: Sequence[Parts]) -> tuple[Parts, Parts]:
        a, b = operands
        return a, b

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        return on_arrays.add(*self.terms(operands), rule)

    def hard_cases(self, draws: Draws) -> Groups:
        return Sums(draws, self.sources, self.to).groups()

    def reason(self, operands: Sequence[Number], exact: Number, of_rounding: str) -> str:
        if exact.is_zero and self.to.has_negative_zero:
            return (
                "x + (-x) is +0, or -0 when rounding toward_negative. "
                "Two zeros of the same sign keep that sign"
            )
        return super().reason(operands, exact, of_rounding)

    def faulty_formulas(self) -> Iterable[FaultyFormula]:
        yield from super().faulty_formulas()
        yield from faults.lost_far_terms(self, self.terms)


class Add(Sum):
    op, names = "add", ("a", "b")

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        a, b = operands
        return engine.add(a, b, rounding)

    def on_floats(self, rounding: Rounding) -> Callable[..., Array] | None:
        return np.add if self._two_terms_fit(rounding) else None


class Sub(Sum):
    op, names = "sub", ("a", "b")

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        a, b = operands
        return engine.add(a, engine.negate(b), rounding)

    def terms(self, operands: Sequence[Parts]) -> tuple[Parts, Parts]:
        a, b = operands
        return a, on_arrays.negate(b)

    def on_floats(self, rounding: Rounding) -> Callable[..., Array] | None:
        return np.subtract if self._two_terms_fit(rounding) else None

    def hard_cases(self, draws: Draws) -> Groups:
        return (Group(why, [a, negated(b, self.sources[1])]) for why, (a, b) in super().hard_cases(draws))


class Fma(Sum):
    op, names = "fma", ("a", "b", "c")
    optional_flag = Quiet.PRODUCT_BESIDE_NAN

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        a, b, c = operands
        return engine.add(engine.multiply(a, b), c, rounding)

    def terms(self, operands: Sequence[Parts]) -> tuple[Parts, Parts]:
        a, b, c = operands
        return on_arrays.multiply(a, b), c

    def on_floats(self, rounding: Rounding) -> Callable[..., Array] | None:
        return (lambda a, b, c: a * b + c) if self._fits_float64 else None

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        if on_arrays.are_narrow(*operands[:2]):
            return super().exact_parts(operands, rule)
        rounding = Rounding.TOWARD_NEGATIVE if rule == Rounding.TOWARD_NEGATIVE else Rounding.NEAREST_EVEN
        return by_engine(lambda *numbers: self.exact(numbers, rounding), *operands)

    def own_flags(self, operands: Sequence[Number], exact: Number, quiet: Quiet) -> Flags:
        a, b, _ = operands
        is_invalid = (a.is_zero and b.is_infinite) or (a.is_infinite and b.is_zero)
        return Flags.INVALID if is_invalid and self.optional_flag not in quiet else NO_FLAGS

    def own_flags_for(self, operands: Sequence[Parts], exact: Parts, quiet: Quiet) -> dict[Flags, Array]:
        a, b, _ = operands
        if self.optional_flag in quiet:
            return {}
        return {Flags.INVALID: (a.zero & b.infinite) | (a.infinite & b.zero)}

    def faulty_formulas(self) -> Iterable[FaultyFormula]:
        yield from faults.unfused(self)
        if max(factor.precision for factor in self.sources[:2]) <= on_arrays.MAX_PRECISION:
            yield from super().faulty_formulas()


class Mul(Arithmetic):
    op, names = "mul", ("a", "b")

    def on_floats(self, rounding: Rounding) -> Callable[..., Array] | None:
        return np.multiply

    @property
    def exact_bits(self) -> int:
        return sum(source.mantissa_bits for source in self.sources) + 1

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        return engine.multiply(*operands)

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        return on_arrays.multiply(*operands)

    def hard_cases(self, draws: Draws) -> Groups:
        a, b = self.sources
        return products(draws, a, b, self.to)


class HasPoles(Arithmetic):
    """An operation that raises divide by zero where a finite first operand gives an infinite result."""

    def own_flags(self, operands: Sequence[Number], exact: Number, quiet: Quiet) -> Flags:
        return Flags.DIVIDE_BY_ZERO if exact.is_infinite and not operands[0].is_infinite else NO_FLAGS

    def own_flags_for(self, operands: Sequence[Parts], exact: Parts, quiet: Quiet) -> dict[Flags, Array]:
        return {Flags.DIVIDE_BY_ZERO: exact.infinite & ~operands[0].infinite}


class Div(HasPoles):
    op, names = "div", ("a", "b")

    def on_floats(self, rounding: Rounding) -> Callable[..., Array] | None:
        # A quotient of 16-bit operands is a midpoint or a value, or further from one than float64 can err.
        return np.divide

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        return engine.divide(*operands)

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        return on_arrays.divide(*operands)

    def hard_cases(self, draws: Draws) -> Groups:
        a, b = self.sources
        return quotients(draws, a, b, self.to)

    def faulty_formulas(self) -> Iterable[FaultyFormula]:
        yield from super().faulty_formulas()
        yield from faults.reciprocals(self)


class Sqrt(Arithmetic):
    op, names = "sqrt", ("a",)

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        return engine.square_root(*operands)

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        return on_arrays.square_root(operands[0], max(self.source.precision, self.to.precision))

    def hard_cases(self, draws: Draws) -> Groups:
        return roots(draws, self.source, self.to)


class RoundToIntegral(Arithmetic):
    op, names = "round_to_integral", ("a",)
    optional_flag, usual_inexact = Quiet.INEXACT, "quiet"

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        return engine.round_to_integral(operands[0], rounding)

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        return on_arrays.rounded_at(operands[0], 0, RULES[rule])

    def own_flags(self, operands: Sequence[Number], exact: Number, quiet: Quiet) -> Flags:
        has_changed = not (exact.is_nan or engine.equal(exact, operands[0]))
        return Flags.INEXACT if has_changed and Quiet.INEXACT not in quiet else NO_FLAGS

    def own_flags_for(self, operands: Sequence[Parts], exact: Parts, quiet: Quiet) -> dict[Flags, Array]:
        if Quiet.INEXACT in quiet:
            return {}
        return {Flags.INEXACT: ~(exact.nan | on_arrays.equal(exact, operands[0]))}

    def hard_cases(self, draws: Draws) -> Groups:
        source, count = self.source, draws.count(16000)
        values = parts_of(draws.codes(source, draws.between(-2, source.precision, count)), source)
        yield Group("tie", [draws.near(on_arrays.truncated_at(values, -1), source, walks=True)])
        yield Group("exponent", [draws.anywhere(source, count // 4)])

    def reason(self, operands: Sequence[Number], exact: Number, of_rounding: str) -> str:
        if not exact.denominator:
            return super().reason(operands, exact, of_rounding)
        return f"{self.mode.rounding} gives the integer {short_text(exact, 17)}, and {of_rounding}"

    def faulty_formulas(self) -> Iterable[FaultyFormula]:
        return ()
