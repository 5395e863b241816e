"""Prints a report, writes it in the forms that were asked for, and gives the exit status."""

from collections.abc import Sequence
from pathlib import Path

from floatproof.cli.terminal import complain, print_fields, print_used_columns, say
from floatproof.reports import summaries, wording
from floatproof.reports.baseline import Baseline, baseline_of, caveats, surprises
from floatproof.reports.schema import Report, Result, load
from floatproof.vectors.output import guard, write_file

_EXPLAINED_IN_FULL = 3
_OBSERVED_IN_FULL = 4


class Outputs:
    """Made before the check runs, so that a bad path or baseline costs no time."""

    def __init__(
        self,
        json: Path | None,
        junit: Path | None,
        markdown: Path | None,
        baseline: Path | None,
        write_baseline: Path | None,
        reads: Sequence[Path | None],
    ) -> None:
        self._json, self._junit, self._markdown, self._write_baseline = json, junit, markdown, write_baseline
        guard([json, junit, markdown], [*reads, baseline])
        # --write-baseline alone may replace the baseline: that is how to bring one up to date.
        guard([json, junit, markdown, write_baseline], reads, spare_sources=True)
        self._baseline = None if baseline is None else load(baseline, Baseline)

    def deliver(self, report: Report) -> int:
        baseline = baseline_of(report) if self._write_baseline and not self._baseline else self._baseline
        problems = {index: wording.headline(one) for index, one in enumerate(report.results) if one.deviates}
        problems = surprises(report, baseline) if baseline else problems
        missing = {index: wording.headline(one) for index, one in enumerate(report.results) if one.is_missing}
        if self._json:
            write_file(self._json, report.to_json())
        if self._junit:
            write_file(self._junit, summaries.junit(report, missing | problems))
        if self._markdown:
            write_file(self._markdown, summaries.markdown(report, missing | problems))
        if not report.ran:
            complain(wording.nothing_checked(report))
            return 2
        if self._write_baseline:
            write_file(
                self._write_baseline, baseline_of(report).model_dump_json(indent=1, exclude_none=True) + "\n"
            )
        _print(report, problems, against_baseline=baseline is not None)
        for warning in caveats(report, baseline) if baseline else ():
            complain(warning)
        for index, problem in missing.items():
            complain(f"the profile's entry {report.results[index].name} was not checked: {problem}")
        if problems:
            return 1
        return 2 if missing else 0


def _print(report: Report, problems: dict[int, str], against_baseline: bool) -> None:
    say(wording.title(report), "bold")
    headers = ["op", "from", "to", "setting", "verdict", "checked", "wrong", "policy", "cause"]
    print_used_columns(headers, [_row(result) for result in report.ran])
    for result in report.ran:
        if result.verdict == "pass" and result.setting.length:
            say(f"\n{result.name}: {result.detail}")
    for result in report.ran if len(report.ran) <= _OBSERVED_IN_FULL else []:
        seen = wording.observations(result)
        if result.not_covered:
            seen.append(("never covered", ", ".join(result.not_covered)))
        if seen:
            say(f"\n{result.name} was seen to do this:")
            print_fields(seen)
    # Many conversions often share one fault, and one explanation of each serves.
    explained: set[tuple[str, str | None]] = set()
    for index, problem in problems.items():
        result = report.results[index]
        fault = (result.verdict, result.cause or result.to)
        if against_baseline:
            say(f"\n{result.name}: {problem}", "bold")
        if result.deviates and (len(problems) <= _EXPLAINED_IN_FULL or fault not in explained):
            say(f"\n{result.name}: {wording.findings(result)}")
        explained.add(fault)
    for note in dict.fromkeys(note for result in report.results for note in result.notes):
        say(f"\n{note}")
    known = sum(result.deviates and index not in problems for index, result in enumerate(report.results))
    say(f"\n{wording.totals(report)}" + (f"; {known} known from the baseline" if known else ""), "bold")


def _row(result: Result) -> list[str]:
    setting = ", ".join(filter(None, (str(result.setting), result.entry)))
    checked = f"{result.checked:,} (all)" if result.exhaustive else f"{result.checked:,}"
    wrong = wording.wrong(result) if result.verdict == "fail" else ""
    return [
        result.op_label,
        result.source,
        result.to,
        setting,
        result.verdict,
        checked,
        wrong,
        wording.policy(result),
        wording.causes(result),
    ]
