"""Compares the outputs of one call with their intervals: which are right, wrong or unproved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.host import slices
from floatproof.catalog.format import Format
from floatproof.intervals.interval import Interval, half_spacing
from floatproof.intervals.ops import CHOICES, IntervalOps, Trace

_IN_CACHE = 1 << 14


class Output(NamedTuple):
    """The values that a target gave for one result. Integers have no format."""

    values: Array
    format: Format | None

    def allowed(self, exact: Interval) -> Interval:
        return exact.nearest(self.format) if self.format else exact

    def is_within(self, exact: Interval) -> Array:
        """Whether each value is what rounding to nearest gives for some number in its interval."""
        is_within = self.allowed(exact).holds(self.values)
        if self.format and not self.format.has_inf:
            is_within |= np.isnan(self.values) & (exact.magnitude >= float(self.format.overflow_threshold))
        return is_within

    def at(self, index: Array | slice) -> "Output":
        return Output(self.values[index], self.format)


@dataclass(frozen=True)
class Fit:
    """One result beside one bound."""

    output: Output
    exact: Interval
    outside: Array
    unknown: Array
    """The outputs that the bound says nothing about."""
    size: float
    """The sum of the finite outputs' magnitudes, by the reference."""
    radius: float
    """The sum of their intervals' radii."""
    rounding: float
    """The sum of the errors that the final rounding may add."""
    used: float
    """The largest share of its radius that an output within the bound is off by, beyond that rounding."""
    largest_radius: float
    varies: Any = False
    """The outputs whose interval changes with a guess."""

    @classmethod
    def of(cls, output: Output, exact: Interval) -> "Fit":
        shape = exact.low.shape
        if output.values.size != exact.low.size:
            return cls(output, exact, np.ones(shape, bool), np.zeros(shape, bool), 0, 0, 0, 0, 0)
        flat, ends = Output(output.values.reshape(-1), output.format), exact.map(np.ravel)
        (outside, unknown), sums, used, widest = np.zeros((2, exact.low.size), bool), np.zeros(3), 0.0, 0.0
        for part in slices(exact.low.size, _IN_CACHE):
            got, low, high = flat.at(part), ends.low[part], ends.high[part]
            closest = np.minimum(np.maximum(got.values, low), high)
            step = half_spacing(closest, got.format) if got.format else np.zeros(len(low))
            # Rounding the ends is slow, and decides only ties, special values and wrong values.
            if len(rest := np.flatnonzero(~(np.abs(got.values - closest) < step))):
                outside[part][rest] = ~got.at(rest).is_within(Interval(low[rest], high[rest]))
            radius = (high - low) / 2
            middle = low + radius
            if not (is_finite := np.isfinite(middle)).all():
                allowed = got.allowed(Interval(low, high))
                unknown[part] = (allowed.low < allowed.high) & ~is_finite
                radius, middle, step = (np.where(is_finite, x, 0) for x in (radius, middle, step))
            size = np.abs(middle)
            sums += size.sum(), radius.sum(), step.sum()
            widest = max(widest, float(radius.max()))
            shares = (np.abs(got.values - middle) - step) / radius
            used = max(used, float(shares.max(where=(shares <= 1) & (2 * radius < size), initial=0)))
        unknown &= ~outside
        sizes, radii, steps = sums.tolist()
        output = Output(flat.values.reshape(shape), output.format)
        return cls(
            output, exact, outside.reshape(shape), unknown.reshape(shape), sizes, radii, steps, used, widest
        )

    @cached_property
    def is_too_wide(self) -> bool:
        """Whether the bound is as large as the outputs, as any is that admits a result of zeros.

        One row is enough, unless its outputs and its bound are both smaller than the other outputs.
        """
        if self.radius > 0 and self.radius >= self.size:
            return True
        typical = self.size / max(self.outside.size, 1)
        if self.outside.ndim < 2 or self.largest_radius <= typical:
            return False
        with np.errstate(invalid="ignore"):
            radii, sizes = (
                np.nan_to_num(x, posinf=0).mean(-1)
                for x in ((self.exact.high - self.exact.low) / 2, np.abs(self.exact.middle))
            )
        return bool(((radii >= sizes) & (radii > typical)).any())

    @property
    def is_all_zero(self) -> bool:
        """Whether rounding may turn every output into zero."""
        if self.size > 2 * self.rounding + self.radius and self.output.format:
            return False
        return bool(Output(np.zeros(self.outside.shape), self.output.format).is_within(self.exact).all())


@dataclass(frozen=True)
class Comparison:
    """All the results of one call. Inside the probabilistic bound is a pass. Outside the worst case fails."""

    fits: Sequence[Fit]
    """The results beside the probabilistic bound."""
    worst: Sequence[Fit] | None
    """The same beside the worst-case bound, if some output needs that and it is known."""
    ops: IntervalOps
    """The arithmetic that gave `fits`."""

    @classmethod
    def of(
        cls,
        outputs: Sequence[Output],
        bounds: Callable[[IntervalOps], Sequence[Interval]],
        allowed: Sequence[IntervalOps],
    ) -> "Comparison":
        """`allowed` has the arithmetic that a kernel may use, and then any wider one to fall back on."""

        def fitted(ops: IntervalOps) -> list[Fit]:
            with np.errstate(all="ignore"):
                return [Fit.of(*pair) for pair in zip(outputs, bounds(ops), strict=True)]

        def likely(kind: IntervalOps) -> Comparison:
            ops = replace(kind, is_worst_case=False, trace=Trace())
            fits = fitted(ops)
            for choice in CHOICES[1:] if ops.trace.guess else ():
                if any(fit.outside.any() for fit in fits):
                    others = fitted(replace(ops, choice=choice, trace=Trace()))
                    fits = [_either(*pair, ops.trace.guesses_rows) for pair in zip(fits, others, strict=True)]
            return cls(fits, None, ops)

        for kind in allowed:
            if (compared := likely(kind)).is_inside:
                # Where narrow sums leave no useful bound, a kernel can still prove that it has wide ones.
                if kind.accumulator and compared.is_vacuous:
                    strict = likely(replace(kind, accumulator=None))
                    return strict if strict.is_inside else compared
                return compared
        fits, ops = compared.fits, compared.ops
        worst_case = replace(ops, is_worst_case=True, trace=Trace())
        worst = None if ops.trace.guess else fitted(worst_case)
        ops.trace.guess = ops.trace.guess or worst_case.trace.guess
        return cls(fits, None if ops.trace.guess else worst, ops)

    @property
    def is_inside(self) -> bool:
        return not any(fit.outside.any() for fit in self.fits)

    @cached_property
    def wrong(self) -> list[Array]:
        if self.worst is None:
            return [np.zeros_like(fit.outside) for fit in self.fits]
        return [worst.outside & fit.outside for worst, fit in zip(self.worst, self.fits, strict=True)]

    @cached_property
    def wrong_count(self) -> int:
        return sum(map(np.count_nonzero, self.wrong))

    @property
    def is_vacuous(self) -> bool:
        """Whether zeros would pass. A result that is exactly zero may stand beside others, though."""
        zeros = [fit for fit in self.fits if fit.is_all_zero]
        return (
            len(zeros) == len(self.fits)
            or any(fit.size for fit in zeros)
            or any(fit.is_too_wide for fit in self.fits)
        )


def _either(first: Fit, other: Fit, by_rows: bool) -> Fit:
    """The first fit, in which an output also counts as inside if the other choice gives it, or its row."""
    if first.outside.shape != other.outside.shape:
        return first
    misses = other.outside | other.unknown
    if by_rows and misses.ndim > 1:
        misses = np.asarray(misses.any(-1, keepdims=True))
    varies = first.varies | ~(np.isclose(first.exact.low, other.exact.low, 1e-12, 0, equal_nan=True))
    return replace(first, outside=first.outside & misses, varies=varies)
