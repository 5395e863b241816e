"""Faulty ways to the exact value of an operation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from floatproof.arrays import arithmetic, shift
from floatproof.arrays.bits import Array
from floatproof.arrays.codec import WIDEN
from floatproof.arrays.shift import Parts
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.exact.number import Number
from floatproof.operations.arithmetic.drawing import precision
from floatproof.operations.rounding.models import RULES, Slip

if TYPE_CHECKING:
    from floatproof.operations.arithmetic.base import Arithmetic
    from floatproof.operations.arithmetic.choosing import Extreme
    from floatproof.operations.arithmetic.computing import Sum

_FAR = "far_operand_dropped"


def _rounded(values: Parts, format: Format, mode: Mode) -> Parts:
    kept = shift.parts_of(shift.round_parts(values, format, mode), format)
    return arithmetic.with_specials(kept, kept.infinite, kept.nan | values.nan)


@dataclass(frozen=True)
class DenormalisesLate(Slip):
    task: "Arithmetic"
    truncates: bool

    @property
    def cause(self) -> tuple[str, str]:
        then = "cuts it short" if self.truncates else "rounds it again"
        return (
            "rounds_before_denormalising",
            f"it rounds a subnormal result to full precision, and then {then}",
        )

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        exact, to = self.task.exact_parts(operands, rule), self.task.to
        rounded = arithmetic.rounded_at(
            exact, arithmetic.step_exponents(exact, to, subnormals=False), RULES[rule]
        )
        return (
            arithmetic.truncated_at(rounded, arithmetic.step_exponents(rounded, to))
            if self.truncates
            else rounded
        )


@dataclass(frozen=True)
class NotFused(Slip):
    format: Format
    policy: Policy

    @property
    def cause(self) -> tuple[str, str]:
        return "not_fused", f"it rounds the product to {self.format.name} before it adds"

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        a, b, c = operands
        product = _rounded(arithmetic.multiply(a, b), self.format, Mode(Rounding(rule), self.policy))
        return arithmetic.add(product, c, rule)


@dataclass(frozen=True)
class StepsInWiderFormat(Slip):
    """An FMA as a product and a sum, each rounded to that format."""

    format: Format
    sources: tuple[Format, ...]

    @property
    def cause(self) -> tuple[str, str]:
        if precision(self.sources[0]) + precision(self.sources[1]) <= precision(self.format):
            return "double_rounding", f"it rounds twice, through {self.format.name}"
        return "not_fused", f"it rounds the product, and then the sum, to {self.format.name}"

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        total = NotFused(self.format, WIDEN.overflow).exact_parts(operands, WIDEN.rounding)
        return _rounded(total, self.format, WIDEN)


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


@dataclass(frozen=True)
class ShiftsWithoutSticky(Slip):
    task: "Sum"
    width: int
    by_fields: bool
    """Whether it aligns by the operands' exponent fields, and not by the terms' leading bits."""
    is_fitted = True

    @property
    def cause(self) -> tuple[str, str]:
        return _FAR, f"it drops the smaller term's bits from {self.width + 1} places below the larger one on"

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        first, last = self.task.terms(operands)
        first_at, last_at = self._fields(operands) if self.by_fields else (first.exponent, last.exponent)
        first = arithmetic.where(
            first_at < last_at, arithmetic.truncated_at(first, last_at - self.width), first
        )
        last = arithmetic.where(
            last_at < first_at, arithmetic.truncated_at(last, first_at - self.width), last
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
    format: Format
    rounds_product: bool

    @property
    def cause(self) -> tuple[str, str]:
        return "division_by_reciprocal", f"it multiplies by 1/b, which it has rounded to {self.format.name}"

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        a, b = operands
        mode = WIDEN if self.rounds_product else WIDEN._replace(rounding=Rounding(rule))
        one = arithmetic.constant(Number(False, 1, 1), len(b.negative))
        product = arithmetic.multiply(a, _rounded(arithmetic.divide(one, b), self.format, mode))
        return _rounded(product, self.format, mode) if self.rounds_product else product


@dataclass(frozen=True)
class OtherFamily(Slip):
    task: "Extreme"
    is_occasional: bool

    @property
    def cause(self) -> tuple[str, str]:
        op, beside = self.task.op, "some NaNs" if self.is_occasional else "a NaN"
        if self.task.skips_nan:
            return (
                "other_minimum_family",
                f"beside {beside} it gives NaN, as {op.removesuffix('_number')} does",
            )
        return "other_minimum_family", f"beside {beside} it gives the other operand, as {op}_number does"

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        a, b = operands
        return arithmetic.extreme(a, b, larger=self.task.larger, skips_nan=not self.task.skips_nan)
