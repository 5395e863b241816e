"""Delivers a report: in the files that were asked for, on the terminal, and as an exit status.

The terminal has each distinct fault once, and then a line for each task.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from floatproof.catalog.errors import InputError
from floatproof.cli.terminal import complain, print_used_columns, say
from floatproof.reports import summaries, wording
from floatproof.reports.accuracy import inputs_text
from floatproof.reports.baseline import Baseline, baseline_of, caveats, outdated_reasons, problems, reasons
from floatproof.reports.schema import Example, Finding, Report, Result, load
from floatproof.reports.wording import WIDTH, wrapped
from floatproof.vectors.output import beside, guard, write_file

_OBSERVED_IN_FULL = 4
_NAMED_IN_FULL = 8
_HEADERS = ("op", "from", "to", "setting", "verdict", "checked", "wrong", "max ulp", "policy", "cause")
_SPARED = ("cause", "policy", "checked")
"""The columns that a table does without, in this order, until it fits."""


class Outputs:
    """The files that a command is to write. They are checked before its work, so a bad path costs no time."""

    def __init__(self, options: Mapping[str, Any], reads: Sequence[Path | None]) -> None:
        self._json, self._junit, self._markdown = options["json"], options["junit"], options["markdown"]
        self._write_baseline, self._verbose = options["write_baseline"], options["verbose"]
        files, baseline = [self._json, self._junit, self._markdown], options["baseline"]
        guard(files, [*reads, baseline])
        # --write-baseline alone may replace the baseline: that is how to bring one up to date.
        guard([*files, self._write_baseline], reads, spare_sources=True)
        self._baseline = None if baseline is None else load(baseline, Baseline)

    def deliver(self, report: Report) -> int:
        """Write and print the report, and give the exit status."""
        written = earlier = None
        if self._write_baseline:
            earlier = self._baseline or _earlier(self._write_baseline)
            written = baseline_of(report, earlier)
        baseline = self._baseline or written
        why = reasons(report, baseline) if baseline else {}
        against, results = problems(report, baseline), enumerate(report.results)
        undecided = {index: wording.headline(result) for index, result in results if result.lacks_a_verdict}

        if self._json:
            write_file(self._json, report.to_json())
        if self._junit:
            write_file(self._junit, summaries.junit(report, undecided | against, why))
        if self._markdown:
            write_file(self._markdown, summaries.markdown(report, undecided | against, why))
        if not report.ran:
            complain(wording.nothing_checked(report))
            return 2
        if self._write_baseline and written:
            write_file(self._write_baseline, written.model_dump_json(indent=1, exclude_none=True) + "\n")

        with beside([self._json, self._junit, self._markdown, self._write_baseline]):
            print_report(report, against, why if baseline else None, self._verbose)
        for warning in caveats(report, baseline) if baseline else ():
            complain(warning)
        for warning in outdated_reasons(report, earlier) if earlier else ():
            complain(warning)
        for index, problem in undecided.items():
            if report.results[index].is_missing:
                complain(f"the profile's entry {report.results[index].name} was not checked: {problem}")
        if against:
            return 1
        return 2 if undecided else 0


def _earlier(path: Path) -> Baseline | None:
    """The baseline that is about to be replaced, if the file holds one."""
    try:
        return load(path, Baseline) if path.is_file() else None
    except InputError:
        return None


def print_report(
    report: Report, problems: Mapping[int, str], accepted: Mapping[int, str] | None, verbose: bool
) -> None:
    """Print a report. `accepted` has the baseline's reason for each result that it lists, if there is one."""
    say(wording.first_line(report), "bold")
    failed = [report.results[index] for index in problems if report.results[index].deviates]
    _print_errors([result for result in failed if result.verdict == "error"])
    for result in report.results:
        if result.verdict == "unproved":
            _paragraph(wording.headline(result), [f"in        {result.name}"])
    _print_faults(
        [result for index, result in enumerate(report.results) if index in problems or result.allowed]
    )
    if accepted is not None:
        for index, problem in problems.items():
            _paragraph(f"{report.results[index].name}: {problem}")
    if verbose:
        for result in failed:
            headline, _, rest = wording.findings(result).partition("\n")
            _paragraph(f"{result.name}: {headline}")
            say(rest)
    if problems or any(result.allowed or result.verdict == "unproved" for result in report.results):
        say()
    _print_table(report.ran)
    _print_observations(report.ran)
    known = [
        index for index, result in enumerate(report.results) if result.deviates and index not in problems
    ]
    remarks = [
        f"{report.results[at].name} is a known failure: {accepted[at]}"
        for at in known
        if accepted and at in accepted
    ]
    for remark in dict.fromkeys([*remarks, *wording.remarks(report.target, report.results)]):
        say(f"\n{wrapped(remark)}")
    if not verbose and any(example.snippet for result in failed for example in result.examples):
        say("\nFor more examples, and code that reproduces them, add --verbose.")
    totals = [wording.totals(report)]
    if known:
        totals.append(f"{len(known)} listed in the baseline")
    if accepted is not None and problems:
        totals.append(f"{wording.counted(len(problems), 'difference')} from the baseline")
    _paragraph("; ".join(totals))


def _paragraph(headline: str, lines: Iterable[str] = ()) -> None:
    say(f"\n{wrapped(headline)}", "bold")
    for line in lines:
        say(wrapped(line, "  "))


def _print_errors(errors: Sequence[Result]) -> None:
    alike: dict[str, list[Result]] = {}
    for result in errors:
        alike.setdefault(result.detail, []).append(result)
    for detail, (first, *others) in alike.items():
        _paragraph(f"error: {detail}", [f"in        {first.name}", *_also_in(others), *_shown(first.culprit)])


def _print_faults(results: Sequence[Result]) -> None:
    alike: dict[str, list[tuple[Result, Finding]]] = {}
    for result in results:
        for finding in result.findings:
            alike.setdefault(wording.sentence(finding), []).append((result, finding))
        if result.verdict == "fail" and not result.findings:
            _paragraph(
                f"{result.name}: {wording.headline(result)}", _shown(next(iter(result.examples), None))
            )

    def weight(sentence: str) -> tuple[bool, int]:
        return alike[sentence][0][1].allowed, -sum(finding.count for _, finding in alike[sentence])

    for sentence in sorted(alike, key=weight):
        first, finding = alike[sentence][0]
        extents = ", and ".join(wording.extent(part) for result, part in alike[sentence] if result is first)
        lines = [f"in        {first.name}: {extents}"]
        if finding.inputs:
            lines.append(f"inputs    {inputs_text(finding.inputs)}")
        lines += _also_in([result for result, _ in alike[sentence] if result is not first])
        if not finding.cause and _tells_how_it_adds(first) and first.detail:
            lines.append(f"observed  {first.detail}")
        _paragraph(sentence, lines if finding.allowed else lines + _shown(finding.example))


def _tells_how_it_adds(result: Result) -> bool:
    """Whether an accumulator was looked for. The result's `detail` then says what was seen, found or not."""
    return "accumulator" in result.model_fields_set


def _also_in(results: Sequence[Result]) -> list[str]:
    """A line that names further results with the same fault. Their settings are left to the table."""
    names = list(dict.fromkeys(result.name if result.entry else result.subject for result in results))
    if len(names) > _NAMED_IN_FULL + 1:
        names[_NAMED_IN_FULL:] = [f"and {len(names) - _NAMED_IN_FULL} more"]
    return [f"also in   {'; '.join(names)}"] if names else []


def _shown(example: Example | None) -> list[str]:
    return wording.in_full(example) if example else []


def _print_table(results: Sequence[Result]) -> None:
    columns = dict(zip(_HEADERS, zip(*map(_row, results), strict=True), strict=True))
    headings = {header: header for header in _HEADERS} | {"policy": wording.policy_heading(results)}

    def width() -> int:
        used = ((headings[key], *cells) for key, cells in columns.items() if any(cells))
        return sum(max(map(len, cells)) + 2 for cells in used) - 2

    for header in _SPARED:
        if width() > WIDTH and not (header == "policy" and len(results) <= _OBSERVED_IN_FULL):
            del columns[header]
    print_used_columns([headings[key] for key in columns], list(zip(*columns.values(), strict=True)), WIDTH)


def _row(result: Result) -> list[str]:
    return [
        result.op_label,
        result.source,
        result.to,
        ", ".join(filter(None, (str(result.setting), result.entry))),
        wording.verdict(result),
        f"{result.checked:,} (all)" if result.exhaustive else f"{result.checked:,}",
        wording.wrong(result) if result.verdict == "fail" or result.mismatches else "",
        wording.max_ulp(result),
        wording.policy(result),
        wording.causes(result),
    ]


def _print_observations(results: Sequence[Result]) -> None:
    for result in results:
        if result.verdict == "pass" and _tells_how_it_adds(result):
            say("\n" + wrapped(f"{result.name}: {result.detail}"))
    if len(results) > _OBSERVED_IN_FULL:
        return
    for result in results:
        seen = wording.observations(result)
        if result.not_covered:
            seen.append(("not covered by any row", ", ".join(result.not_covered)))
        if seen:
            say("\n" + wrapped(f"Observed behaviour of {result.name}:"))
        for label, value in seen:
            say(wrapped(f"{label:{max(len(label) for label, _ in seen)}}  {value}", "  "))
