"""A report on the terminal: each distinct fault once, and then a line for each conversion."""

from collections.abc import Iterable, Mapping, Sequence

from floatproof.cli.terminal import print_used_columns, say
from floatproof.reports import provenance, wording
from floatproof.reports.schema import Example, Finding, Report, Result
from floatproof.reports.wording import WIDTH, wrapped

_OBSERVED_IN_FULL = 4
_NAMED_IN_FULL = 8
_HEADERS = ("op", "from", "to", "setting", "verdict", "checked", "wrong", "policy", "cause")
_SPARED = ("cause", "policy", "checked")
"""The columns that a table does without, in this order, until it fits."""


def print_report(
    report: Report, problems: Mapping[int, str], reasons: Mapping[int, str] | None, verbose: bool
) -> None:
    """`reasons` are those of the baseline, if there is one."""
    say(wording.first_line(report), "bold")
    failed = [report.results[index] for index in problems if report.results[index].deviates]
    _print_errors([one for one in failed if one.verdict == "error"])
    for result in report.results:
        if result.verdict == "unproved":
            _paragraph(wording.headline(result), [f"in        {result.name}"])
    _print_faults([one for index, one in enumerate(report.results) if index in problems or one.allowed])
    if reasons is not None:
        for index, problem in problems.items():
            _paragraph(f"{report.results[index].name}: {problem}")
    if verbose:
        for result in failed:
            headline, _, rest = wording.findings(result).partition("\n")
            _paragraph(f"{result.name}: {headline}")
            say(rest)
    if problems or any(one.allowed or one.verdict == "unproved" for one in report.results):
        say()
    _print_table(report.ran)
    _print_observations(report.ran)
    known = [index for index, one in enumerate(report.results) if one.deviates and index not in problems]
    remarks = [
        f"{report.results[at].name} is known: {reasons[at]}" for at in known if reasons and at in reasons
    ]
    for remark in dict.fromkeys([*remarks, *provenance.remarks(report.target, report.results)]):
        say(f"\n{wrapped(remark)}")
    if not verbose and any(example.snippet for result in failed for example in result.examples):
        say("\nFor more examples, and code that reproduces them, add --verbose.")
    _paragraph(wording.totals(report) + (f"; {len(known)} known from the baseline" if known else ""))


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
        extents = " and ".join(wording.extent(one) for result, one in alike[sentence] if result is first)
        lines = [f"in        {first.name}: {extents}"]
        lines += _also_in([result for result, _ in alike[sentence] if result is not first])
        if not finding.cause and first.setting.length and first.detail:
            lines.append(f"seen      {first.detail}")
        _paragraph(sentence, lines if finding.allowed else lines + _shown(finding.example))


def _also_in(results: Sequence[Result]) -> list[str]:
    """Settings are left to the table."""
    names = list(dict.fromkeys(one.name if one.entry else one.subject for one in results))
    if len(names) > _NAMED_IN_FULL + 1:
        names[_NAMED_IN_FULL:] = [f"and {len(names) - _NAMED_IN_FULL} more"]
    return [f"also in   {'; '.join(names)}"] if names else []


def _shown(example: Example | None) -> list[str]:
    return wording.in_full(example) if example else []


def _print_table(results: Sequence[Result]) -> None:
    columns = dict(zip(_HEADERS, zip(*map(_row, results), strict=True), strict=True))

    def width() -> int:
        return sum(max(map(len, (header, *cells))) + 2 for header, cells in columns.items() if any(cells)) - 2

    for header in _SPARED:
        if width() > WIDTH and not (header == "policy" and len(results) <= _OBSERVED_IN_FULL):
            del columns[header]
    print_used_columns(list(columns), list(zip(*columns.values(), strict=True)), WIDTH)


def _row(result: Result) -> list[str]:
    return [
        result.op_label,
        result.source,
        result.to,
        ", ".join(filter(None, (str(result.setting), result.entry))),
        wording.verdict(result),
        f"{result.checked:,} (all)" if result.exhaustive else f"{result.checked:,}",
        wording.wrong(result) if result.verdict == "fail" or result.mismatches else "",
        wording.policy(result),
        wording.causes(result),
    ]


def _print_observations(results: Sequence[Result]) -> None:
    for result in results:
        if result.verdict == "pass" and result.setting.length:
            say("\n" + wrapped(f"{result.name}: {result.detail}"))
    if len(results) > _OBSERVED_IN_FULL:
        return
    for result in results:
        seen = wording.observations(result)
        if result.not_covered:
            seen.append(("never covered", ", ".join(result.not_covered)))
        if seen:
            say("\n" + wrapped(f"{result.name} was seen to do this:"))
        for label, value in seen:
            say(wrapped(f"{label:{max(len(label) for label, _ in seen)}}  {value}", "  "))
