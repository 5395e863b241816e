"""Arrays of intervals, and what rounding does to one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import rounded
from floatproof.catalog.format import Format

OWN_ERROR = 2.0**-51
"""Added to each relative error, for the float64 arithmetic that computes the ends."""
_EXPONENT_FIELD = np.int64(0x7FF << 52)
_SAMPLE = 4096


class Interval(NamedTuple):
    """The least and the largest value of each element, both included.

    Where an end is NaN, the element is NaN. From -Inf to Inf stands for an unknown element, which may be NaN.
    """

    low: Array
    high: Array

    @classmethod
    def point(cls, values: Any) -> "Interval":
        values = np.asarray(values, np.float64)
        return cls(values, values)

    @classmethod
    def spanning(cls, *candidates: Array) -> "Interval":
        """The hull of some values. An element that is NaN in only some of them is unknown."""
        low = high = candidates[0]
        for values in candidates[1:]:
            low, high = np.minimum(low, values), np.fmax(high, values)
        return cls(low, high).unknown_where(np.isnan(low) & ~np.isnan(high))

    @property
    def is_point(self) -> Any:
        """For each element, whether it has just one value."""
        return np.True_ if self.low is self.high else ~(self.low < self.high)

    @property
    def is_unknown(self) -> Any:
        return np.False_ if self.low is self.high else (self.low == -np.inf) & (self.high == np.inf)

    @property
    def ends(self) -> tuple[Array, ...]:
        return (self.low,) if self.low is self.high else (self.low, self.high)

    @property
    def middle(self) -> Array:
        return self.low if self.low is self.high else np.asarray(self.low / 2 + self.high / 2)

    @property
    def magnitude(self) -> Array:
        return np.asarray(np.abs(self.low) if self.low is self.high else np.maximum(-self.low, self.high))

    @property
    def relative_width(self) -> float:
        """The radius as a share of the size, up to 1, on a sample of the elements."""
        low, high = (end.flat[:: end.size // _SAMPLE | 1] for end in np.broadcast_arrays(*self))
        if not (low < high).any():
            return 0.0
        width, size = (high - low)[low < high].sum(), np.abs(low + high)[np.isfinite(low + high)].sum()
        return float(width / size) if width < size else 1.0

    def map(self, function: Callable[[Array], Array]) -> "Interval":
        """The image under a function that never decreases, or that only moves elements."""
        low = function(self.low)
        return Interval(low, low if self.low is self.high else function(self.high))

    def negated(self) -> "Interval":
        high, low = self.map(np.negative)
        return Interval(low, high)

    def absolute(self) -> "Interval":
        if self.low is self.high:
            return self.map(np.abs)
        least = np.maximum(np.maximum(self.low, -self.high), 0)
        return Interval(least, self.magnitude).unknown_where(self.is_unknown)

    def where(self, mask: Any, other: "Interval") -> "Interval":
        """These intervals where the mask is true, and the other ones elsewhere."""
        return Interval(np.where(mask, self.low, other.low), np.where(mask, self.high, other.high))

    def unknown_where(self, mask: Any) -> "Interval":
        return UNKNOWN.where(mask, self) if np.any(mask) else self

    def holds(self, values: Array) -> Array:
        is_nan = np.isnan(self.low) | np.isnan(self.high)
        is_inside = (self.low <= values) & (values <= self.high)
        return np.asarray(np.where(is_nan, np.isnan(values), is_inside | self.is_unknown))

    def widened(self, relative: Any, absolute: Any = 0.0) -> "Interval":
        """Room for an error that keeps the sign of the value, as a rounding error does."""
        low, high = self
        down, up = 1 - (relative + OWN_ERROR), 1 + (relative + OWN_ERROR)
        return Interval(
            np.where(low < 0, low * up - absolute, np.maximum(low * down - absolute, 0)),
            np.where(high > 0, high * up + absolute, np.minimum(high * down + absolute, 0)),
        )

    def overflowing(self, format: Format) -> "Interval":
        """Room for what a format gives past its range, beside the value that a wider format keeps."""
        limit = float(format.max)
        if not (self.magnitude > limit).any():
            return self
        if not format.has_inf:
            return self.unknown_where(self.magnitude >= float(format.overflow_threshold))
        low, high = self.map(lambda end: rounded(end, format))
        return Interval(np.where(low < -limit, low, self.low), np.where(high > limit, high, self.high))

    def stored_in(self, format: Format) -> "Interval":
        """Room for rounding to nearest in a format, or in any more precise one, or not at all."""
        is_kept = self.is_point
        if np.any(is_kept):
            is_kept = is_kept & (rounded(self.low, format) == self.low)
            if is_kept.all():
                return self
        wide = self.widened(2.0**-format.precision, float(format.min_positive) / 2)
        limits = self.overflowing(format)
        if limits is not self:
            wide = Interval(np.minimum(wide.low, limits.low), np.maximum(wide.high, limits.high))
        return self.where(is_kept, wide) if np.any(is_kept) else wide

    def nearest(self, format: Format) -> "Interval":
        """The values of a format that rounding to nearest can give. A format without Inf saturates."""
        limit = np.inf if format.has_inf else float(format.max)
        ends = self.map(lambda end: rounded(np.asarray(np.clip(end, -limit, limit)), format))
        return ends.unknown_where(self.is_unknown)


UNKNOWN = Interval(np.array(-np.inf), np.array(np.inf))


def half_spacing(values: Array, format: Format) -> Array:
    """Half the distance between a format's values, in the binade of each float64."""
    binade = (values.view(np.int64) & _EXPONENT_FIELD).view(np.float64)
    return np.asarray(np.maximum(binade, 2.0**format.min_exponent) * 2.0 ** -(format.mantissa_bits + 1))
