"""A function's inputs, its exact values and a target's results, with the error of each in ulps."""

from functools import cached_property

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.arrays.functions import floats_of
from floatproof.catalog.format import Format
from floatproof.exact.functions import DEFINITIONS
from floatproof.operations.accuracy import in_ranges
from floatproof.operations.codes import is_code, value_text
from floatproof.operations.functions.formulas import ACTIVATIONS, in_float32
from floatproof.operations.functions.parameters import FunctionParameters
from floatproof.operations.rounding.batch import ShownByOperand
from floatproof.reports.schema import Inputs

_FLOAT64_DROPS = shift.LEADING_BIT - 52
_LEAST_SHARE = -40
"""The exponent of the least share of an ulp that an exact value counts as, so that 1 - share is below 1."""
_FLAT = 2.0**-40
"""The relative difference of two exact values, below which float64 may have their order wrong."""


def places_of(codes: Array, format: Format) -> Array:
    """Integers in the order of the codes' values. +0 is at 0, and -0 at -1."""
    ranks = (codes & format.rank_mask).astype(np.int64)
    negative = ranks - format.sign_mask if format.twos_complement else -1 - ranks
    return np.where((codes & format.sign_mask) != 0, negative, ranks)


def codes_at(places: Array, format: Format) -> Array:
    negative = places + format.sign_mask if format.twos_complement else -1 - places
    return np.where(places < 0, negative | format.sign_mask, places)


class Evaluations(ShownByOperand):
    """Cases of a function of one operand."""

    @cached_property
    def x(self) -> Array:
        return floats_of(self.operand_parts[0])

    @cached_property
    def exact(self) -> Array:
        """The exact values, rounded to odd in float64: an irrational one stays off every shorter number."""
        kept = shift.sticky_shift(self.parts.significand, np.array(_FLOAT64_DROPS)) << _FLOAT64_DROPS
        return floats_of(
            self.parts._replace(significand=kept, exponent=np.maximum(self.parts.exponent, -1022))
        )

    @cached_property
    def got(self) -> Array:
        to = self.task.to
        values = floats_of(shift.parts_of(self.outputs & ((1 << to.bits) - 1), to))
        return np.where(is_code(self.outputs, to), values, np.nan)

    @cached_property
    def is_asked(self) -> Array:
        """The rows in --domain. Without that option, the NaNs are too."""
        parameters = self.task.parameters
        assert isinstance(parameters, FunctionParameters)
        low, high = parameters.ends
        return np.asarray(((low <= self.x) & (self.x <= high)) | (parameters.domain is None))

    @property
    def is_reported_apart(self) -> Array:
        """An activation at -Inf, where its formula gives Inf * 0 and its limit is 0."""
        return np.asarray((self.x == -np.inf) & (self.task.op in ACTIVATIONS))

    @cached_property
    def is_special(self) -> Array:
        """The rows whose result IEEE 754 fixes, such as exp(0), log(1), log(0), log(-1) and tanh(Inf)."""
        is_zero = ((self.x == 0) | self.parts.zero) & (self.task.op not in ACTIVATIONS)
        return np.asarray(~np.isfinite(self.x) | ~self.parts.finite | is_zero)

    @cached_property
    def is_above_max(self) -> Array:
        return np.asarray(self.parts.finite & (np.abs(self.exact) > float(self.task.to.max)))

    @cached_property
    def is_measured(self) -> Array:
        """The rows with a finite input, and an exact result in the range of the format."""
        is_in_range = self.parts.finite & ~self.is_above_max & (self.split.rank >= 0) & ~self.free
        return np.asarray(np.isfinite(self.x) & is_in_range & self.is_asked)

    @cached_property
    def errors(self) -> Array:
        return self.errors_from(self.exact)

    def errors_from(self, exact: Array) -> Array:
        """Each result's distance from a value, in ulps at that value. A NaN is infinitely far."""
        to = self.task.to
        with np.errstate(all="ignore"):
            # Without mantissa bits, every smaller value would be less than one spacing away.
            size = exact if to.mantissa_bits else np.minimum(np.abs(exact), np.abs(self.got))
            binade = np.where(size == 0, to.min_exponent, np.frexp(size)[1] - 1)
            step = np.clip(binade, to.min_exponent, max(to.min_exponent, to.max_exponent)) - to.mantissa_bits
            fraction, exponent = np.frexp(exact)
            steps = np.ldexp(fraction, np.maximum(exponent - step, _LEAST_SHARE))
            errors = np.abs(np.ldexp(self.got, -step) - steps)
        return np.where(np.isnan(errors), np.inf, errors)

    def is_within(self, formula: str, rows: Array) -> Array:
        """Which of some rows have a result that the formula can give in float32."""
        within = np.zeros(len(self), bool)
        if (rows := rows & self.is_measured & np.isfinite(self.got)).any():
            bounds = in_float32(formula, self.x[rows])
            within[rows] = bounds.nearest(self.task.to).holds(self.got[rows]) & np.isfinite(bounds.magnitude)
        return within

    @cached_property
    def places(self) -> Array:
        return places_of(self.operands[0], self.task.source)

    @cached_property
    def order(self) -> Array:
        """The rows, from the lowest input to the highest."""
        return np.argsort(self.places, kind="stable")

    def ranges(self, rows: Array) -> list[Inputs]:
        """The inputs of some rows. A range ends only where another input of the batch lies between."""
        at = np.flatnonzero(rows[self.order])
        codes, places = self.operands[0][self.order[at]], self.places[self.order[at]].tolist()
        return [
            Inputs(
                first=value_text(codes[start], self.task.source),
                last=value_text(codes[end], self.task.source),
                count=end - start + 1,
                places=(places[start], places[end]),
            )
            for start, end in (in_ranges(np.diff(at) - 1) if len(at) else ())
        ]

    def turns_back(self, only_neighbours: bool = False) -> Array:
        """The rows whose result moves against the function, from the result of the input before."""
        rows = self.order[(self.is_measured & np.isfinite(self.got))[self.order]]
        x, exact, turns = self.x[rows], self.exact[rows], np.zeros(len(self), bool)
        rise, flat_slope = np.diff(exact), DEFINITIONS[self.task.op].flat_slope(x[:-1] / 2 + x[1:] / 2)
        slope = np.where(np.abs(rise) > _FLAT * np.abs(exact[1:]), rise, flat_slope)
        is_next = np.diff(self.places[rows]) == 1 if only_neighbours else np.diff(x) > 0
        turns[rows[1:]] = (np.sign(np.diff(self.got[rows])) * slope < 0) & is_next
        return turns
