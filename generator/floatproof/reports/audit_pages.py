"""An audit and a survey as one HTML file each, without scripts or other files."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.data import data_root
from floatproof.exact.scalar import decode
from floatproof.reports import audit_wording
from floatproof.reports.audit import AuditReport, SurveyReport, layer_of

_MOST_TICKS = 8
_LOWEST_DB = -20.0
"""The lowest SQNR that is drawn. A wild value would leave the rest of a plot no room."""
_MOST_ROWS = 5000


class Axis(NamedTuple):
    """A linear axis with round ticks. Positions on it are percentages."""

    low: float
    high: float
    step: float

    @classmethod
    def around(cls, values: Iterable[float]) -> "Axis":
        listed = list(values) or [0]
        low, high = min(listed), max(listed)
        steps = (factor * 10**power for power in range(12) for factor in (1, 2, 5))
        step = next(size for size in steps if (high - low) / size < _MOST_TICKS)
        return cls(step * math.floor(low / step), step * (math.floor(high / step) + 1), step)

    @property
    def ticks(self) -> range:
        return range(int(self.low), int(self.high) + 1, int(self.step))

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


class Dot(NamedTuple):
    x: float
    y: float
    title: str
    kind: str = ""
    label: str = ""


class Scatter(NamedTuple):
    x: Axis
    y: Axis
    dots: list[Dot]
    below: list[Dot]
    """The dots that are listed in words, as they would lie far below the plot."""

    @classmethod
    def of(cls, dots: Iterable[Dot]) -> "Scatter":
        listed = list(dots)
        shown = [dot for dot in listed if dot.y >= _LOWEST_DB]
        below = [dot for dot in listed if not dot.y >= _LOWEST_DB]
        return cls(Axis.around(dot.x for dot in shown), Axis.around(dot.y for dot in shown), shown, below)

    @property
    def x_ticks(self) -> list[int]:
        """The ticks up to the last dot. One past it would suggest another layer."""
        return [tick for tick in self.x.ticks if tick <= math.ceil(max(dot.x for dot in self.dots))]

    def labels(self) -> list[tuple[Dot, float]]:
        """Each labelled dot, with the height of its label. They stand in a column, evenly spaced."""
        labelled = sorted((dot for dot in self.dots if dot.label), key=lambda dot: dot.y)
        return [(dot, round(100 * (index + 0.5) / len(labelled), 2)) for index, dot in enumerate(labelled)]


class Bar(NamedTuple):
    value: str
    title: str
    height: float
    is_invalid: bool


def audit_page(report: AuditReport) -> str:
    histograms = {name: _histogram(name, counts) for name, counts in report.code_counts.items()}
    listed = audit_wording.worst_first(report.tensors)[:_MOST_ROWS]
    return _page("audit", report=report, layers=_by_layer(report), histograms=histograms, listed=listed)


def survey_page(report: SurveyReport) -> str:
    return _page("survey", report=report, errors=Scatter.of(_survey_dots(report)))


def _page(name: str, **values: Any) -> str:
    jinja = Environment(
        loader=FileSystemLoader(data_root() / "templates" / "reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return jinja.get_template(f"{name}.html.j2").render(wording=audit_wording, **values) + "\n"


def _by_layer(report: AuditReport) -> Scatter:
    dots = {}
    for tensor in report.tensors:
        error, layer = -math.inf if tensor.nonfinite else tensor.sqnr_db, layer_of(tensor.name)
        if report.original and error is not None and layer is not None:
            words = audit_wording.error_text(tensor) + " dB" * (not tensor.nonfinite)
            dot = Dot(layer, error, f"{tensor.name}: {words}", tensor.verdict)
            # Thousands of experts would only cover one another.
            dots[layer, words, tensor.verdict, tensor.name * (error < _LOWEST_DB)] = dot
    return Scatter.of(sorted(dots.values(), key=lambda dot: dot.kind == "fail"))


def _histogram(element: str, counts: list[int]) -> list[Bar]:
    """A bar for each code, from the most negative value to the most positive, and then NaN."""
    format, tallest = builtin_catalog().formats.get(element), max(*counts, 1)
    values = [float(decode(code, format)) if format else code for code in range(len(counts))]

    def order(code: int) -> tuple[bool, float, float]:
        value = values[code]
        return math.isnan(value), 0 if math.isnan(value) else value, math.copysign(1, value)

    return [
        Bar(
            value=f"{values[code]:g}",
            title=f"code {code:02x}, value {values[code]:g}: {counts[code]:,}",
            height=round(max(100 * counts[code] / tallest, 1 if counts[code] else 0), 2),
            is_invalid=not math.isfinite(values[code]),
        )
        for code in sorted(range(len(counts)), key=order)
        if counts[code] or math.isfinite(values[code])
    ]


def _survey_dots(report: SurveyReport) -> Iterator[Dot]:
    """A survey's dots, the best first. A format is labelled at its best recipe."""
    named = set()
    for first, *others in sorted(
        audit_wording.survey_groups(report), key=lambda group: -(group[0].sqnr_db or 0)
    ):
        if first.sqnr_db is None or first.sqnr_db > audit_wording.NEARLY_EXACT_DB or first.spoilt:
            continue
        title = f"{first.format} ({', '.join(result.recipe for result in (first, *others))})"
        bits, error, worst = first.bits_per_weight, first.sqnr_db, first.worst[0]
        is_best = first.format not in named
        named.add(first.format)
        yield Dot(bits, error, f"{title}: {error:.1f} dB", "pass", first.format if is_best else "")
        if is_best and worst.sqnr_db is not None:
            yield Dot(bits, worst.sqnr_db, f"{title}: {worst.sqnr_db:.1f} dB in {worst.name}", "worst")
