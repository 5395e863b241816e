"""An audit and a survey in plain text, for the terminal, JUnit and HTML alike."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from floatproof.reports.audit import AuditReport, SurveyReport, SurveyResult, TensorResult, Value

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)
NOTHING_JUDGED = "nothing was judged: the checkpoint has no weights in a float format that can be read"
NEARLY_EXACT_DB = 80
"""Where plots end. float16 holds bfloat16 weights so well that the rest would have no room."""


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


def grouped(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    """The largest group first."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def title(report: AuditReport) -> str:
    convention = f" ({report.convention})" if report.convention else ""
    return f"{report.checkpoint}{convention}, " + (
        f"against {report.original}" if report.original else "alone"
    )


def conclusion(report: AuditReport) -> str:
    counts = {verdict: len(report.with_verdict(verdict)) for verdict in ("pass", "fail", "unsupported")}
    totals = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items() if count) or "no tensors"
    if not report.ok:
        return f"{'FAIL' if counts['fail'] else 'NO VERDICT'}: {totals}"
    if not report.original:
        return f"PASS, as far as can be told without the original: {totals}"
    unproved = len(_unproved(report))
    return f"PASS: {totals}; " + (
        f"{unproved:,} sound but not proved" if unproved else "all that pass are proved"
    )


def _unproved(report: AuditReport) -> list[TensorResult]:
    return [one for one in report.with_verdict("pass") if report.original and one.checked and not one.recipe]


def db_text(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.2%}"


def overview(report: AuditReport) -> Table:
    def key(tensor: TensorResult) -> tuple[str, str, str]:
        unproved = "none" if report.original and tensor.verdict == "pass" else ""
        return tensor.format or "", tensor.recipe or unproved, tensor.verdict

    rows = []
    for cells, tensors in grouped(report.tensors, key).items():
        errors = [tensor.sqnr_db for tensor in tensors if tensor.sqnr_db is not None]
        extremes = dict.fromkeys(db_text(extreme(errors, default=None)) for extreme in (min, max))
        checked = sum(tensor.checked for tensor in tensors)
        rows.append([*cells, f"{len(tensors):,}", f"{checked:,}", " to ".join(extremes)])
    return Table(["format", "recipe", "verdict", "tensors", "values", "SQNR in dB"], rows)


def worst_tensors(report: AuditReport, count: int) -> Table:
    errors = [
        (tensor.sqnr_db, number) for number, tensor in enumerate(report.tensors) if tensor.sqnr_db is not None
    ]
    rows = []
    for tensor in (report.tensors[number] for _, number in sorted(errors)[:count]):
        largest = tensor.largest_error
        where = f"{largest.error:.3g} at {largest.place}" if largest else ""
        rows.append(
            [tensor.name, db_text(tensor.sqnr_db), where, percent(tensor.clipped), percent(tensor.flushed)]
        )
    return Table(["worst tensors", "SQNR", "largest error", "clipped", "flushed"], rows)


def faults(report: AuditReport) -> dict[str, list[TensorResult]]:
    return grouped(report.with_verdict("fail"), lambda tensor: tensor.cause or "")


def remarks(report: AuditReport) -> list[str]:
    """A line for each kind of warning, and for each reason why tensors were not judged or not proved."""

    def line(label: str, tensors: list[TensorResult], words: str) -> str:
        others = f" and {len(tensors) - 1:,} more" if len(tensors) > 1 else ""
        return f"{label}: {tensors[0].name}{others}: {words}"

    warned = grouped(((kind, one) for one in report.tensors for kind in one.warnings), lambda pair: pair[0])
    lines = [
        line(f"warning, {kind}", [one for _, one in pairs], pairs[0][1].warnings[kind])
        for kind, pairs in warned.items()
    ]
    unproved = [one for one in _unproved(report) if one.detail not in one.warnings.values()]
    for label, tensors in (("not proved", unproved), ("not judged", report.with_verdict("unsupported"))):
        groups = grouped(tensors, lambda tensor: tensor.detail.partition(":")[0])
        lines += [line(label, group, group[0].detail) for group in groups.values()]
    return lines


def example_line(value: Value) -> str:
    return f"at {value.place}: {value.got}" + (f", expected {value.expected}" if value.expected else "")


def findings(tensor: TensorResult) -> str:
    return "\n".join([tensor.detail, *map(example_line, tensor.examples)])


def survey_title(report: SurveyReport) -> str:
    sampled = f", of which {report.measured:,} were quantized" if report.measured < report.weights else ""
    return f"{report.checkpoint}: {counted(report.tensors, 'tensor')}, {report.weights:,} weights{sampled}"


def survey_groups(report: SurveyReport) -> list[list[SurveyResult]]:
    """The recipes of a format whose errors look the same are one group. The fewest bits come first."""
    groups = grouped(report.results, lambda one: (one.format, db_text(one.sqnr_db), bool(one.spoilt)))

    def order(group: list[SurveyResult]) -> tuple[float, str, float]:
        first = group[0]
        return (
            first.bits_per_weight,
            first.format,
            -(float("inf") if first.sqnr_db is None else first.sqnr_db),
        )

    return sorted(groups.values(), key=order)


def best_of_each_format(report: SurveyReport) -> list[SurveyResult]:
    best: dict[str, SurveyResult] = {}
    for first, *_ in survey_groups(report):
        if not first.spoilt:
            best.setdefault(first.format, first)
    return list(best.values())


def survey_table(report: SurveyReport, most_recipes: int = 100) -> Table:
    rows = []
    for first, *others in survey_groups(report):
        names = [one.recipe for one in (first, *others)]
        more = f" +{len(names) - most_recipes}" if len(names) > most_recipes else ""
        error = "NaN" if first.spoilt else db_text(first.sqnr_db) or "exact"
        worst = [db_text(first.worst[0].sqnr_db), first.worst[0].name] if first.worst else ["", ""]
        recipes = ", ".join(names[:most_recipes]) + more
        rows.append([first.format, f"{first.bits_per_weight:.2f}", recipes, error, *worst])
    return Table(["format", "bits", "recipes", "SQNR", "worst", "worst tensor"], rows)
