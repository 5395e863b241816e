"""The coordinates of the site's plots. They are percentages, so a plot stretches and its text does not."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from floatproof.catalog.format import Format, floor_log2, power_of_two
from floatproof.reports.accuracy import BAND_EDGES

_MOST_TICKS = 7
_MOST_STEPS = 64


def log2(value: Fraction | int) -> float:
    return math.log2(value.numerator) - math.log2(value.denominator)


@dataclass(frozen=True)
class PowerAxis:
    """A logarithmic axis from 2^low to 2^high."""

    low: int
    high: int

    @classmethod
    def around(cls, exponents: list[float]) -> "PowerAxis":
        low = math.floor(min(exponents))
        return cls(low, max(math.ceil(max(exponents)), low + 1))

    def at(self, exponent: float) -> float:
        return round(100 * (exponent - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> range:
        stride = 1
        while (self.high - self.low) // stride >= _MOST_TICKS:
            stride *= 2
        return range(-(-self.low // stride) * stride, self.high + 1, stride)


class Point(NamedTuple):
    x: float
    y: float


class Plot(NamedTuple):
    x: PowerAxis
    y: PowerAxis
    points: list[Point]


class Marker(NamedTuple):
    format: Format
    precision: int
    x: float


def _plot(exponents: list[tuple[float, float]]) -> Plot:
    x_axis, y_axis = (PowerAxis.around(list(side)) for side in zip(*exponents, strict=True))
    return Plot(x_axis, y_axis, [Point(x_axis.at(x), round(100 - y_axis.at(y), 2)) for x, y in exponents])


def binade_count(format: Format) -> float:
    return log2(format.max / format.min_positive)


def precision(format: Format) -> int:
    return format.mantissa_bits + bool(format.exponent_bits)


def range_and_precision(formats: Iterable[Format]) -> tuple[PowerAxis, list[Marker]]:
    """The plot of range against precision. Each format has its own line, the most precise first."""
    ordered = sorted(formats, key=lambda format: (-precision(format), binade_count(format)))
    ranges = [math.log2(max(binade_count(format), 1)) for format in ordered]
    axis = PowerAxis.around(ranges)
    places = zip(ordered, map(axis.at, ranges), strict=True)
    return axis, [Marker(format, precision(format), x) for format, x in places]


def linear_end(format: Format) -> Fraction:
    """How far a linear axis can go before its smallest steps run together."""
    return min(format.max, _MOST_STEPS * format.min_positive)


def linear_ticks(end: Fraction) -> list[Fraction]:
    """The labels of a linear axis: its ends, and the powers of two between them that have room."""
    top = power_of_two(floor_log2(end.numerator, end.denominator))
    powers = [top / 4, top / 2, top] if top >= 1 else [top / 2]
    return [Fraction(0), *(power for power in powers if 4 * power < 3 * end), end]


def plotted_ranks(format: Format) -> list[int]:
    """The ranks to plot: all the finite ones up to 8 bits, or else the first of each binade and the last."""
    if format.bits <= 8:
        return list(range(format.max_rank + 1))
    subnormal = [1 << shift for shift in range(format.mantissa_bits)] if format.has_zero else []
    starts = range(0, format.max_rank + 1, 1 << format.mantissa_bits)
    return sorted({*subnormal, *starts, format.max_rank})


def value_axis(format: Format) -> PowerAxis:
    return PowerAxis.around([log2(format.min_positive), log2(format.max)])


def relative_errors(format: Format) -> Plot:
    """The relative error of rounding to nearest at the midpoint above each plotted rank, where it peaks."""
    ranks = [rank for rank in plotted_ranks(format) if rank < format.max_rank]
    gaps = [(format.magnitude(rank), format.magnitude(rank + 1)) for rank in ranks]
    return _plot([(log2((low + high) / 2), log2((high - low) / (high + low))) for low, high in gaps])


class ErrorBars(NamedTuple):
    y: PowerAxis
    bars: str
    """An SVG path, in which each band is 1 wide, and the plot is 100 high."""
    infinite_bars: str


def error_bars(by_band: Sequence[float | None]) -> ErrorBars:
    """A function's largest error in each band of inputs. The axis starts at 1/4 ulp."""
    errors = {band: error for band, error in enumerate(by_band[: len(BAND_EDGES) + 1]) if error is not None}
    finite = {band: math.log2(max(error, 0.26)) for band, error in errors.items() if error < math.inf}
    axis = PowerAxis.around([-2, 1, *finite.values()])
    bars = (f"M{band} 100v-{max(axis.at(exponent), 1):.0f}h.9V100" for band, exponent in finite.items())
    return ErrorBars(axis, "".join(bars), "".join(f"M{band} 100V0h.9V100" for band in errors.keys() - finite))


def band_start(x: float) -> float:
    """Where the band of inputs that starts at x lies on the axis."""
    return round(100 * (BAND_EDGES.index(x) + 1) / (len(BAND_EDGES) + 1), 1)


def along(value: Fraction, low: Fraction, high: Fraction) -> float:
    return round(float(100 * (value - low) / (high - low)), 2)
