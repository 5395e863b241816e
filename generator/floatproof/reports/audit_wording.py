"""An audit and a survey in plain text, for the terminal, JUnit and HTML alike."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from floatproof.reports.audit import AuditReport, SurveyReport, SurveyResult, TensorResult, Value
from floatproof.reports.wording import counted, grouped

NOTHING_JUDGED = "nothing was checked: the checkpoint has no quantized weights in a format that can be read"
NEARLY_EXACT_DB = 80
"""The SQNR at which plots end. float16 holds bfloat16 so well that the rest would have no room."""
TERMS = {
    "SQNR": "the signal-to-noise ratio in dB. Higher is better, and each 6 dB halves the error",
    "clipped": "the percentage of values that were too large for their scale",
    "zeroed": "the percentage of values that became zero",
}
_PROOFS: dict[str | None, str] = {
    "exact": "bit for bit",
    "bounded": "within a tolerance",
    "activations": "on the given activations",
}
_INSTEAD_OF_A_RECIPE: dict[str | None, str] = {
    "bounded": "(tolerance)",
    "activations": "(activations)",
    "declared": "(no original)",
}
_IS = {"unproved": "are unproved", "fail": "fail", "unsupported": "are unsupported"}


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


def title(report: AuditReport) -> str:
    convention = f" ({report.convention})" if report.convention else ""
    return f"{report.checkpoint}{convention}, " + (
        f"compared with {report.original}" if report.original else "without an original"
    )


def verdict_of(report: AuditReport, tensor: TensorResult) -> str:
    return "well-formed" if tensor and not report.original else tensor.verdict


def conclusion(report: AuditReport) -> str:
    """The last line: the verdict, the share of the weights that is proved, and what the rest is."""
    status, kinds = report.exit_status, grouped(report.tensors, lambda tensor: tensor.verdict)
    groups = [kinds[verdict] for verdict in ("pass", "unproved", "fail", "unsupported") if verdict in kinds]
    totals = ", ".join(_total(report, group) for group in groups) or "no tensors"
    heading = ("PASS" if report.original else "WELL-FORMED", "FAIL", "NO VERDICT")[status]
    sentences = [f"{heading}: {totals}"]
    if report.unselected:
        sentences.append(f"--only skipped {counted(report.unselected, 'tensor')}")
    if report.original and groups:
        sentences += _shares(report, groups)
    refused = [tensor for tensor in report.tensors if not report.accepts(tensor)]
    if used := sorted({name for tensor in report.tensors if report.accepts(tensor) for name in tensor.needs}):
        sentences.append(f"Run with {_allow(used)}")
    if status == 2 and refused:
        sentences.append(
            f"To accept the other tensors, add {_allow(sorted({tensor.verdict for tensor in refused}))}"
        )
        if not report.activations and any(
            tensor.quantized and tensor.verdict == "unproved" for tensor in refused
        ):
            sentences.append("To try to prove them, add --activations")
    if report.unchecked_input_scales and report.original:
        why = (
            "the --activations file lacks their inputs" if report.activations else "that needs --activations"
        )
        sentences.append(f"Not checked: {counted(report.unchecked_input_scales, 'input scale')} ({why})")
    if warned := Counter(kind for tensor in report.tensors for kind in tensor.warnings):
        listed = ", ".join(f"{count:,} {kind}" for kind, count in warned.most_common())
        sentences.append(f"{counted(warned.total(), 'warning')}: {listed}")
    return ". ".join(sentences) + "."


def _total(report: AuditReport, group: list[TensorResult]) -> str:
    is_allowed = group[0].verdict == "fail" and all(map(report.accepts, group))
    return f"{len(group):,} {verdict_of(report, group[0])}" + " (allowed)" * is_allowed


def _allow(names: list[str]) -> str:
    return " ".join(f"--allow {name}" for name in names)


def _shares(report: AuditReport, groups: list[list[TensorResult]]) -> list[str]:
    def size(tensors: Iterable[TensorResult]) -> int:
        return sum(tensor.size for tensor in tensors if tensor.proof != "declared")

    def share(tensors: Iterable[TensorResult]) -> str:
        """The given tensors' share of the weights. It shows as 100% only for all, and 0% only for none."""
        part, total = size(tensors), size(report.tensors)
        if part in (0, total):
            return "100%" if part else "0%"
        percent = 100 * part / total
        return "over 99.9%" if percent > 99.9 else "under 0.1%" if percent < 0.1 else f"{percent:.1f}%"

    passed = report.with_verdict("pass")
    proofs = grouped((tensor for tensor in passed if tensor.proof in _PROOFS), lambda tensor: tensor.proof)
    how = ", ".join(
        f"{share(group)} " * (len(proofs) > 1) + _PROOFS[proof] for proof, group in proofs.items()
    )
    rest = " and ".join(f"{share(group)} {_IS[group[0].verdict]}" for group in groups if not group[0])
    return [
        f"{share(passed)} of the {'selected ' * bool(report.unselected)}weights are proved right"
        + f" ({how})" * bool(how)
        + f", and {rest}" * bool(rest)
    ]


def db_text(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}"


def beside_plain_rounding(ratio: float) -> str:
    """An error's energy over that of plain rounding, in words: 2 is 3.0 dB higher."""
    size = f"{abs(10 * math.log10(ratio)):.1f} dB" if 0 < ratio < math.inf else "far"
    if size == "0.0 dB":
        return "the same as with plain rounding"
    return f"{size} {'lower' if ratio < 1 else 'higher'} than with plain rounding"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.2%}"


def error_text(tensor: TensorResult) -> str:
    return "NaN" if tensor.nonfinite else db_text(tensor.sqnr_db)


def _recipe(tensor: TensorResult) -> str:
    return tensor.recipe or _INSTEAD_OF_A_RECIPE.get(tensor.proof, "")


def overview(report: AuditReport) -> Table:
    def key(tensor: TensorResult) -> tuple[str, str, str]:
        return tensor.format or "(none)", _recipe(tensor), verdict_of(report, tensor)

    rows = []
    for cells, tensors in sorted(grouped(report.tensors, key).items(), key=lambda item: _urgency(item[1][0])):
        errors = [tensor.sqnr_db for tensor in tensors if tensor.sqnr_db is not None]
        extremes = dict.fromkeys(db_text(extreme(errors, default=None)) for extreme in (min, max))
        error = "NaN" if any(tensor.nonfinite for tensor in tensors) else " to ".join(extremes)
        rows.append([*cells, f"{len(tensors):,}", f"{sum(tensor.size for tensor in tensors):,}", error])
    return Table(["format", "recipe", "verdict", "tensors", "values", "SQNR in dB"], rows)


def _urgency(tensor: TensorResult) -> int:
    return ("fail", "unproved", "unsupported", "pass").index(tensor.verdict)


def worst_first(tensors: Iterable[TensorResult]) -> list[TensorResult]:
    """The tensors by verdict, then by the number of NaNs, and then by the error."""
    return sorted(
        tensors,
        key=lambda tensor: (
            _urgency(tensor),
            -tensor.nonfinite,
            math.inf if tensor.sqnr_db is None else tensor.sqnr_db,
        ),
    )


def worst_tensors(report: AuditReport, count: int) -> Table:
    rows = []
    for tensor in worst_first(tensor for tensor in report.tensors if report.original and error_text(tensor))[
        :count
    ]:
        largest = tensor.largest_error
        where = f"{largest.error:.3g} at {largest.place}" if largest else ""
        where = counted(tensor.nonfinite, "NaN") if tensor.nonfinite else where
        rows.append(
            [tensor.name, error_text(tensor), where, percent(tensor.clipped), percent(tensor.flushed)]
        )
    return Table(["worst tensors", "SQNR", "largest error", "clipped", "zeroed"], rows)


def tensor_table(report: AuditReport, tensors: Iterable[TensorResult]) -> Table:
    rows = [
        [
            *(
                tensor.name,
                tensor.format or "",
                verdict_of(report, tensor),
                tensor.cause or _recipe(tensor),
                error_text(tensor),
            ),
            *(percent(tensor.clipped), percent(tensor.flushed), ", ".join(tensor.warnings)),
        ]
        for tensor in tensors
    ]
    return Table(
        ["name", "format", "verdict", "recipe or cause", "SQNR", "clipped", "zeroed", "warnings"], rows
    )


def terms(report: AuditReport) -> dict[str, str]:
    unsupported = {"unsupported": "the tensor is in a format that Floatproof cannot read"}
    if not report.original:
        return {"well-formed": "the tensor has no invalid or implausible value", **unsupported, **TERMS}
    return {
        "recipe": (
            "one library's exact way to compute scales and codes. "
            "The named recipe reproduces the tensor bit for bit"
        ),
        "tolerance": (
            "no recipe reproduces the tensor exactly, but each weight was rounded to the nearest code for "
            "its stored scale"
        ),
        "unproved": "the audit found no fault in the tensor, but could not prove that it is right",
        **unsupported,
        **TERMS,
    }


def faults(report: AuditReport) -> dict[str, list[TensorResult]]:
    """The failed tensors by cause. The causes that --allow accepts come last."""
    groups = grouped(report.with_verdict("fail"), lambda tensor: tensor.cause or "")
    in_order = sorted(groups.items(), key=lambda item: report.accepts(item[1][0]))
    return {cause + " (allowed)" * report.accepts(tensors[0]): tensors for cause, tensors in in_order}


def remarks(report: AuditReport) -> list[str]:
    """A line for each reason to be unproved or unsupported, each warning, and each kind of bound."""

    def line(label: str, tensors: list[TensorResult], words: str) -> str:
        others = f" ({len(tensors):,} tensors), such as" if len(tensors) > 1 else ":"
        return f"{label}{others} {tensors[0].name}: {words}"

    lines = []
    for verdict in ("unproved", "unsupported"):
        groups = grouped(
            worst_first(report.with_verdict(verdict)), lambda tensor: re.sub(r"[0-9]|:.*", "", tensor.detail)
        )
        lines += [line(verdict, group, group[0].detail) for group in groups.values()]
    warned = grouped(
        ((kind, tensor) for tensor in report.tensors for kind in tensor.warnings), lambda pair: pair[0]
    )
    lines += [
        line(f"warning, {kind}", [tensor for _, tensor in pairs], pairs[0][1].warnings[kind])
        for kind, pairs in warned.items()
    ]
    without_a_recipe = (
        tensor
        for tensor in report.with_verdict("pass")
        if tensor.proof in ("bounded", "activations") and tensor.quantized
    )
    widest_first = sorted(without_a_recipe, key=lambda tensor: -(tensor.tolerance or 0))
    for proof, group in grouped(widest_first, lambda tensor: tensor.proof).items():
        lines.append(line(f"proved {_PROOFS[proof]}", group, group[0].detail))
    return lines


def example_line(value: Value) -> str:
    return f"at {value.place}: {value.got}" + (f", expected {value.expected}" if value.expected else "")


def findings(tensor: TensorResult) -> str:
    return "\n".join([tensor.detail, *map(example_line, tensor.examples)])


def survey_title(report: SurveyReport) -> str:
    sampled = f", measured on a sample of {report.measured:,}" if report.measured < report.weights else ""
    return f"{report.checkpoint}: {counted(report.tensors, 'tensor')}, {report.weights:,} weights{sampled}"


def survey_groups(report: SurveyReport) -> list[list[SurveyResult]]:
    """A survey's results, the fewest bits first. A format's recipes with like errors are one group."""
    groups = grouped(
        report.results, lambda result: (result.format, db_text(result.sqnr_db), bool(result.spoilt))
    )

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
        names = [result.recipe for result in (first, *others)]
        more = f" +{len(names) - most_recipes}" if len(names) > most_recipes else ""
        error = "NaN" if first.spoilt else db_text(first.sqnr_db) or "exact"
        worst = [db_text(first.worst[0].sqnr_db), first.worst[0].name] if first.worst else ["", ""]
        recipes = ", ".join(names[:most_recipes]) + more
        rows.append([first.format, f"{first.bits_per_weight:.2f}", recipes, error, *worst])
    return Table(["format", "bits", "recipes", "SQNR", "worst SQNR", "worst tensor"], rows)
