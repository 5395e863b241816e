"""Faulty ways to the exact value of an operation."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from floatproof.arrays import arithmetic, shift
from floatproof.arrays.bits import Array
from floatproof.arrays.numbers import constant
from floatproof.arrays.shift import Parts
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.exact.number import Number
from floatproof.operations.rounding.models import Slip

if TYPE_CHECKING:
    from floatproof.operations.arithmetic.base import Arithmetic
    from floatproof.operations.arithmetic.choosing import Extreme
    from floatproof.operations.arithmetic.computing import Sum

_FAR = "far_operand_dropped"


class Register(NamedTuple):
    """Where an implementation holds one step's result. Without a policy, its exponent has no limit."""

    format: Format
    policy: Policy | None = Policy.NONSATURATING
    truncates: bool = False

    def __str__(self) -> str:
        held = self.format.name if self.policy else f"{self.format.precision} bits"
        return f"{held}, toward zero," if self.truncates else held

    def holding(self, values: Parts, rule: str) -> Parts:
        rounding = Rounding.TOWARD_ZERO if self.truncates else Rounding(rule)
        if self.policy is None:
            steps = arithmetic.step_exponents(values, self.format, subnormals=False)
            return arithmetic.rounded_at(values, steps, shift.ROUNDS_UP[rounding])
        held = shift.parts_of(
            shift.round_parts(values, self.format, Mode(rounding, self.policy)), self.format
        )
        return arithmetic.with_specials(held, held.infinite, held.nan | values.nan)


@dataclass(frozen=True)
class DenormalisesLate(Slip):
    task: "Arithmetic"
    truncates: bool

    @property
    def cause(self) -> tuple[str, str]:
        then = "cuts it short" if self.truncates else "rounds it again"
        words = f"it rounds a subnormal result to full precision, and then {then}"
        return "rounds_before_denormalising", words

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        to = self.task.to
        rounded = Register(to, policy=None).holding(self.task.exact_parts(operands, rule), rule)
        if not self.truncates:
            return rounded
        return arithmetic.truncated_at(rounded, arithmetic.step_exponents(rounded, to))


@dataclass(frozen=True)
class NotFused(Slip):
    held_in: Register

    @property
    def cause(self) -> tuple[str, str]:
        return "not_fused", f"it rounds the product to {self.held_in} before it adds"

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        a, b, c = operands
        return arithmetic.add(self.held_in.holding(arithmetic.multiply(a, b), rule), c, rule)


@dataclass(frozen=True)
class StepsInWiderFormat(Slip):
    """An FMA as a product and a sum, each rounded to that format."""

    format: Format
    sources: tuple[Format, ...]

    @property
    def cause(self) -> tuple[str, str]:
        if self.sources[0].precision + self.sources[1].precision <= self.format.precision:
            return "double_rounding", f"it rounds twice, through {self.format.name}"
        return "not_fused", f"it rounds the product, and then the sum, to {self.format.name}"

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        register, nearest = Register(self.format), Rounding.NEAREST_EVEN
        return register.holding(NotFused(register).exact_parts(operands, nearest), nearest)


@dataclass(frozen=True)
class DropsFarTerm(Slip):
    """Each design draws the line elsewhere, so this one only says what a wrong result is."""

    task: "Sum"
    is_occasional = True
    cause = _FAR, "each wrong result is that of the larger term alone: it drops one that lies far below"

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        terms = self.task.terms(operands)
        far = np.maximum(*(term.exponent for term in terms)) - (self.task.to.mantissa_bits + 1) // 2
        first, last = (arithmetic.zeroed(term, term.exponent < far) for term in terms)
        return arithmetic.add(first, last, rule)


class Alignment(Enum):
    BY_FIELDS = auto()
    """The term with the lower exponent fields is shifted."""
    BY_LEADING_BITS = auto()
    IN_A_WINDOW = auto()
    """Both terms are cut, and the window goes no lower than the smallest normal value."""


@dataclass(frozen=True)
class ShiftsWithoutSticky(Slip):
    task: "Sum"
    width: int
    alignment: Alignment
    is_fitted = True

    @property
    def cause(self) -> tuple[str, str]:
        return _FAR, f"it keeps {self.width} places after the larger term's first, and drops what lies below"

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        terms = self.task.terms(operands)
        by_fields = self.alignment == Alignment.BY_FIELDS
        exponents = self._fields(operands) if by_fields else [term.exponent for term in terms]
        top = np.maximum(*exponents)
        if self.alignment == Alignment.IN_A_WINDOW:
            top = np.maximum(top, self.task.to.min_exponent)
        cuts_both, last_place = self.alignment == Alignment.IN_A_WINDOW, top - self.width
        first, last = (
            arithmetic.where((exponent < top) | cuts_both, arithmetic.truncated_at(term, last_place), term)
            for term, exponent in zip(terms, exponents, strict=True)
        )
        return arithmetic.add(first, last, rule)

    def _fields(self, operands: Sequence[Parts]) -> tuple[Array, Array]:
        *factors, last = (
            np.where(parts.zero, parts.exponent, np.maximum(parts.exponent, format.min_exponent))
            for parts, format in zip(operands, self.task.sources, strict=True)
        )
        return np.sum(factors, axis=0), last


@dataclass(frozen=True)
class ByReciprocal(Slip):
    held_in: Register
    holds_product: bool
    """Whether all of it happens in that register's format, and so with its rounding to nearest."""

    @property
    def cause(self) -> tuple[str, str]:
        return "division_by_reciprocal", f"it rounds 1/b to {self.held_in} and multiplies by that"

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        a, b = operands
        rule = Rounding.NEAREST_EVEN if self.holds_product else rule
        reciprocal = arithmetic.divide(constant(Number(False, 1, 1), len(b.negative)), b)
        product = arithmetic.multiply(a, self.held_in.holding(reciprocal, rule))
        return self.held_in.holding(product, rule) if self.holds_product else product


@dataclass(frozen=True)
class OtherFamily(Slip):
    task: "Extreme"
    is_occasional: bool

    @property
    def cause(self) -> tuple[str, str]:
        op, beside = self.task.op, "some NaNs" if self.is_occasional else "a NaN"
        if self.task.skips_nan:
            gives, other = "NaN", op.removesuffix("_number")
        else:
            gives, other = "the other operand", f"{op}_number"
        return "other_minimum_family", f"beside {beside} it gives {gives}, as {other} does"

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        a, b = operands
        return arithmetic.extreme(a, b, larger=self.task.larger, skips_nan=not self.task.skips_nan)
