"""The operations whose result is a new number."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from math import prod

import numpy as np

from floatproof.arrays import arithmetic as on_arrays
from floatproof.arrays.bits import Array
from floatproof.arrays.numbers import by_engine
from floatproof.arrays.shift import Parts, parts_of
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.exact import arithmetic as engine
from floatproof.exact.flags import Flags, Quiet
from floatproof.exact.mode import Policy, Rounding
from floatproof.exact.number import Number
from floatproof.exact.text import short_text
from floatproof.operations.arithmetic import products, slips
from floatproof.operations.arithmetic.base import Arithmetic
from floatproof.operations.arithmetic.drawing import Draws, Group, Groups
from floatproof.operations.arithmetic.sums import Sums, negated
from floatproof.operations.rounding.models import RULES, Slip

_WIDEST_ALIGNMENT = 60


def _working_formats(task: Arithmetic) -> list[Format]:
    """Those in which a faulty implementation may hold a step."""
    usual = map(builtin, ("float32", "float16", "bfloat16", "float64"))
    return [one for one in dict.fromkeys([task.to, *task.sources, *usual]) if one.exponent_bits]


def _registers(task: Arithmetic) -> list[slips.Register]:
    choices = product((False, True), _working_formats(task), (Policy.NONSATURATING, Policy.SATURATE, None))
    return [slips.Register(format, policy, truncates) for truncates, format, policy in choices]


class Sum(Arithmetic):
    @property
    def _fits_float64(self) -> bool:
        """Whether each term's top is near enough to the other's last bit."""
        *factors, last = self.sources
        largest = prod(one.max for one in factors)
        units = [one.min_positive * (1 if one.has_zero else one.epsilon) for one in self.sources]
        return max(largest / units[-1], last.max / prod(units[:-1])) < 2**51

    def _two_terms_fit(self, rounding: Rounding) -> bool:
        """If float64 loses a bit of one term, that is so small that the other is the nearest value."""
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
            return "opposite terms add up to +0, or under toward_negative to -0; equal zeros keep their sign"
        return super().reason(operands, exact, of_rounding)

    def slips(self) -> Iterable[Slip]:
        yield from super().slips()
        yield slips.DropsFarTerm(self)
        widths = range(_WIDEST_ALIGNMENT, self.to.mantissa_bits - 1, -1)
        yield from (slips.ShiftsWithoutSticky(self, *choice) for choice in product(widths, slips.Alignment))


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
        return Flags.INVALID if is_invalid and self.optional_flag not in quiet else Flags(0)

    def own_flags_for(self, operands: Sequence[Parts], exact: Parts, quiet: Quiet) -> dict[Flags, Array]:
        a, b, _ = operands
        if self.optional_flag in quiet:
            return {}
        return {Flags.INVALID: (a.zero & b.infinite) | (a.infinite & b.zero)}

    def slips(self) -> Iterable[Slip]:
        yield from map(slips.NotFused, _registers(self))
        for format in _working_formats(self):
            if format.precision > self.to.precision:
                yield slips.StepsInWiderFormat(format, self.sources)
        if max(one.precision for one in self.sources[:2]) <= on_arrays.MAX_PRECISION:
            yield from super().slips()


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
        return products.products(draws, a, b, self.to)


class Div(Arithmetic):
    op, names = "div", ("a", "b")

    def on_floats(self, rounding: Rounding) -> Callable[..., Array] | None:
        # A quotient of 16-bit operands is a midpoint or a value, or further from one than float64 can err.
        return np.divide

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        return engine.divide(*operands)

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        return on_arrays.divide(*operands)

    def own_flags(self, operands: Sequence[Number], exact: Number, quiet: Quiet) -> Flags:
        return Flags.DIVIDE_BY_ZERO if exact.is_infinite and not operands[0].is_infinite else Flags(0)

    def own_flags_for(self, operands: Sequence[Parts], exact: Parts, quiet: Quiet) -> dict[Flags, Array]:
        return {Flags.DIVIDE_BY_ZERO: exact.infinite & ~operands[0].infinite}

    def hard_cases(self, draws: Draws) -> Groups:
        a, b = self.sources
        return products.quotients(draws, a, b, self.to)

    def slips(self) -> Iterable[Slip]:
        yield from super().slips()
        yield from (slips.ByReciprocal(*choice) for choice in product(_registers(self), (False, True)))


class Sqrt(Arithmetic):
    op, names = "sqrt", ("a",)

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        return engine.square_root(*operands)

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        return on_arrays.square_root(operands[0], max(self.source.precision, self.to.precision))

    def hard_cases(self, draws: Draws) -> Groups:
        return products.roots(draws, self.source, self.to)


class RoundToIntegral(Arithmetic):
    op, names = "round_to_integral", ("a",)
    optional_flag, usual_inexact = Quiet.INEXACT, "quiet"

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        return engine.round_to_integral(operands[0], rounding)

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        return on_arrays.rounded_at(operands[0], 0, RULES[rule])

    def own_flags(self, operands: Sequence[Number], exact: Number, quiet: Quiet) -> Flags:
        has_changed = not (exact.is_nan or engine.equal(exact, operands[0]))
        return Flags.INEXACT if has_changed and Quiet.INEXACT not in quiet else Flags(0)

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
        return f"{self.mode.rounding} gives the integer {short_text(exact, 17)}; {of_rounding}"

    def slips(self) -> Iterable[Slip]:
        return ()
