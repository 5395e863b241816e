"""The operators of a kernel on intervals: each gives the range of its exact result, with room to round it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce, wraps
from typing import Any, Concatenate, ParamSpec

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import rounded
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.format import Format
from floatproof.intervals.interval import OWN_ERROR, Interval
from floatproof.intervals.sums import DEVIATIONS, Summation

P = ParamSpec("P")
Operator = Callable[Concatenate[Any, P], Interval]
DIVISION_ULPS = 4
FUNCTION_ULPS = 8
ARGUMENT_ULPS = 2
"""A function may be evaluated this far from its argument, as exp(x) is when it is exp2(x * log2(e))."""
WORK_OF_A_CALL = 1 << 14
"""The elements that take as long as the call of an operator itself."""
CHOICES = range(5)
"""The values of `IntervalOps.choice`."""
_FLOAT64 = np.finfo(np.float64)


@dataclass
class Trace:
    """What one run of a reference has met."""

    step: str = ""
    """The step of a user's reference that is running."""
    widest: tuple[float, str] = (0.0, "")
    """The most that one step has added to the relative width of the intervals, and that step."""
    guess: str = ""
    """The first step that had to pick one of several possible indices or branches."""
    guesses_rows: bool = False
    """Whether a guess orders a whole row, which then cannot be mixed with another order."""
    has_float64: bool = False
    operators: set[str] = field(default_factory=set)
    lengths: set[int] = field(default_factory=set)
    """Those of the rows that were summed."""
    work: int = 0
    """How many elements the operators have read."""


def _traced(is_elementwise: bool = True) -> Callable[[Operator[P]], Operator[P]]:
    """Make an operator note how much it widens. An unknown element makes an elementwise result unknown."""

    def decorate(operator: Operator[P]) -> Operator[P]:
        @wraps(operator)
        def traced(ops: Any, /, *arguments: P.args, **keywords: P.kwargs) -> Interval:
            operands = [argument for argument in arguments if isinstance(argument, Interval)]
            result, trace = operator(ops, *arguments, **keywords), ops.trace
            if ops.steps_in:
                result = result.stored_in(ops.steps_in)
            if is_elementwise:
                result = result.unknown_where(reduce(np.logical_or, (x.is_unknown for x in operands)))
            growth = result.relative_width - max(x.relative_width for x in operands)
            trace.widest = max(trace.widest, (growth, trace.step or operator.__name__))
            trace.operators.add(operator.__name__)
            trace.lengths.update(() if is_elementwise else operands[0].low.shape[-1:])
            trace.work += max(sum(x.low.size for x in operands), WORK_OF_A_CALL)
            return result

        return traced

    return decorate


@dataclass(frozen=True)
class IntervalOps:
    """Arithmetic in one format, or in any more precise one. Call it under `np.errstate(all="ignore")`."""

    format: Format = FLOAT32
    accumulator: Format | None = None
    """What a matrix product's sums are kept in, if not in `format`."""
    sums_in: Format | None = None
    """The same for any other sum."""
    steps_in: Format | None = None
    """A narrower format that the result of any step may be rounded to."""
    follows_torch: bool = False
    """Whether an operator gets more room where torch's own result of it needs that."""
    is_worst_case: bool = True
    """Whether sums get the worst-case bound. If not, they get the probabilistic one."""
    choice: int = 0
    """Which way to go where an index or a branch is open."""
    trace: Trace = field(default_factory=Trace)

    @property
    def ulp(self) -> float:
        """The largest spacing of the format's normal values, relative to their size."""
        return 2.0**-self.format.mantissa_bits

    def rounded(self, exact: Interval, ulps: Any = 1, is_exact: Any = False) -> Interval:
        """Room for an error of some ulps, a flushed subnormal and overflow, except where a step is exact."""
        least = 2.0**self.format.min_exponent
        if np.any(is_exact):
            size = np.abs(exact.low)
            is_normal = ((size >= least) & (size < _FLOAT64.max)) | (size == 0) | (size == np.inf)
            is_exact = is_exact & is_normal & (rounded(exact.low, self.format) == exact.low)
            if is_exact.all():
                return Interval.point(exact.low)
        wide = exact.widened(ulps * (self.ulp + OWN_ERROR), least).overflowing(self.format)
        return exact.where(is_exact, wide) if np.any(is_exact) else wide

    def constant(self, value: float) -> Interval:
        return self.rounded(Interval.point(value), is_exact=True)

    @_traced()
    def cast(self, x: Interval, to: Format) -> Interval:
        return x.stored_in(to)

    @_traced()
    def add(self, a: Interval, b: Interval) -> Interval:
        low, high = (_in_range(x + y, x, y, least=0.0) for x, y in zip(a, b, strict=True))
        is_exact = a.is_point & b.is_point
        if np.any(is_exact):
            is_exact = is_exact & (low - a.low == b.low) & (low - b.low == a.low)
        return self.rounded(Interval.spanning(low, high), is_exact=is_exact)

    def sub(self, a: Interval, b: Interval) -> Interval:
        return self.add(a, b.negated())

    @_traced()
    def mul(self, a: Interval, b: Interval) -> Interval:
        is_exact = a.is_point & b.is_point
        if np.any(is_exact):
            # Only then is our own product exact.
            is_exact = is_exact & (rounded(a.low, FLOAT32) == a.low) & (rounded(b.low, FLOAT32) == b.low)
        return self.rounded(_corners(np.multiply, a, b), is_exact=is_exact)

    def square(self, x: Interval) -> Interval:
        size = x.absolute()
        return self.mul(size, size)

    @_traced()
    def div(self, a: Interval, b: Interval) -> Interval:
        is_exact = a.is_point & b.is_point & (np.abs(np.frexp(b.low)[0]) == 0.5)
        # An interval does not say which sign its zero has.
        has_pole = (b.low <= 0) & (b.high >= 0) & (~b.is_point | ((a.magnitude > 0) & (b.low is not b.high)))
        return self.rounded(_corners(np.divide, a, b), DIVISION_ULPS, is_exact).unknown_where(has_pole)

    @_traced()
    def function(self, exact: Callable[[Array], Array], x: Interval, absolute: bool = False) -> Interval:
        """A monotonic function. With `absolute`, its error near a result of 0 is as large as near 1."""
        ends = [exact(end) if absolute else _in_range(exact(end), end) for end in self._argument(x)]
        result = self.rounded(Interval.spanning(*ends), FUNCTION_ULPS)
        slack = FUNCTION_ULPS * (self.ulp + OWN_ERROR) * absolute
        return Interval(result.low - slack, result.high + slack)

    def exp(self, x: Interval) -> Interval:
        return self.function(np.exp, x)

    def rsqrt(self, x: Interval) -> Interval:
        return self.function(lambda values: 1 / np.sqrt(values), x)

    @_traced()
    def wave(self, exact: Callable[[Array], Array], x: Interval) -> Interval:
        """sin or cos, whose slope is at most 1."""
        x = self._argument(x)
        value, slack = exact(x.middle), FUNCTION_ULPS * (self.ulp + OWN_ERROR)
        radius = (x.high - x.low) / 2 + x.magnitude * OWN_ERROR
        result = Interval(np.maximum(value - radius, -1) - slack, np.minimum(value + radius, 1) + slack)
        return result.unknown_where(np.isinf(x.magnitude) & ~x.is_point)

    @_traced()
    def power(self, base: Interval, exponent: Interval) -> Interval:
        """A power with any exponent. It may be computed as exp(exponent * log(base))."""
        exact = _corners(np.power, self._argument(base), exponent)
        exact = exact.unknown_where((base.low < 0) & ~(base.is_point & exponent.is_point))
        logarithm = np.nan_to_num(np.maximum(*(np.abs(np.log(np.abs(end))) for end in exact)), posinf=0)
        ulps = FUNCTION_ULPS * (1 + logarithm + np.nan_to_num(exponent.magnitude, posinf=0))
        return self.rounded(exact, np.expm1(ulps * self.ulp) / self.ulp)

    @_traced()
    def stepwise(self, exact: Callable[[Array], Array], x: Interval) -> Interval:
        """A function that never decreases and needs no rounding, such as floor."""
        return x.map(exact)

    @_traced(is_elementwise=False)
    def either(self, then: Interval, otherwise: Interval) -> Interval:
        """The hull of two results, both of which are possible."""
        return Interval.spanning(*then, *otherwise)

    @_traced(is_elementwise=False)
    def sum(self, x: Interval, axes: tuple[int, ...] = (-1,)) -> Interval:
        return Summation(self.sums_in or self.format, self.is_worst_case).total(x, axes)

    @_traced(is_elementwise=False)
    def mean(self, x: Interval, axes: tuple[int, ...] = (-1,)) -> Interval:
        # Each term may be divided before it is added, or the mean may be updated term by term.
        count = Interval.point(math.prod(x.low.shape[axis] for axis in axes))
        return self.sum(self.div(self.rounded(x), count), axes)

    def accumulated(self, add: Callable[[list[Array]], Array], *operands: Interval) -> Interval:
        """Sums of any pattern, such as a cumulative sum. `add` gives them, from an array for each operand."""
        low, high = (add([x[end] for x in operands]) for end in (0, 1))
        size, terms = add([x.magnitude for x in operands]), add([1.0 * (x.magnitude > 0) for x in operands])
        error = Summation(self.sums_in or self.format, True).worst_error(np.maximum(terms - 1, 0), size)
        error = np.where(np.isfinite(size), error, 0)
        return Interval.spanning(low - error, high + error)

    @_traced(is_elementwise=False)
    def matmul(self, a: Interval, b: Interval, floors: tuple[Any, Any] = (0.0, 0.0)) -> Interval:
        return Summation(self.accumulator or self.format, self.is_worst_case).product(a, b, floors)

    @_traced(is_elementwise=False)
    def softmax(self, x: Interval) -> Interval:
        """The softmax of each row, in one pass with a running maximum, or in several."""
        count, top = x.low.shape[-1], x.high.max(-1, keepdims=True, initial=-np.inf)
        # The scores and their maximum may be multiplied by log2(e) before they are subtracted.
        shifted = self.sub(self._argument(x), self._argument(Interval.point(top)))
        # Each new maximum rescales the earlier terms by another exp.
        rescaling = count * (FUNCTION_ULPS + 2.0)
        if not self.is_worst_case:
            rescaling = min(rescaling, DEVIATIONS * math.sqrt(rescaling))
        weights = self.rounded(self.exp(shifted), math.expm1(min(rescaling * self.ulp, 100)) / self.ulp)
        total = self.sum(weights)
        # The largest weight is 1 in the kernel, whatever the scores' own intervals are.
        quotient = self.div(weights, Interval(np.maximum(total.low, _FLOAT64.tiny), total.high))
        limit = 1 + (2 * rescaling + count + 2 * FUNCTION_ULPS) * self.ulp
        result = quotient.map(lambda end: np.minimum(end, limit))
        may_be_all_masked = (x.low.max(-1, keepdims=True, initial=-np.inf) == -np.inf) & (top > -np.inf)
        return result.unknown_where(quotient.is_unknown | total.is_unknown | may_be_all_masked)

    def _argument(self, x: Interval) -> Interval:
        return x.widened(ARGUMENT_ULPS * self.ulp)


def _corners(exact: Callable[[Array, Array], Array], a: Interval, b: Interval) -> Interval:
    return Interval.spanning(*(_in_range(exact(x, y), x, y) for x in a.ends for y in b.ends))


def _in_range(result: Array, *operands: Array, least: float = _FLOAT64.smallest_subnormal) -> Array:
    """Undo float64's own overflow and underflow, where the operands are finite and not zero."""
    is_lost = np.isinf(result) | (result == 0) if least else np.isinf(result)
    if not is_lost.any():
        return np.asarray(result)
    for operand in operands:
        is_lost = is_lost & np.isfinite(operand) & (operand != 0)
    return np.where(is_lost, np.copysign(np.clip(np.abs(result), least, _FLOAT64.max), result), result)
