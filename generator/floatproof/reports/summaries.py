"""A report as JUnit XML and as Markdown. `problems` says which results count against it, and why."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from floatproof.reports import audit_wording, wording
from floatproof.reports.accuracy import measurements
from floatproof.reports.audit import AuditReport, TensorResult
from floatproof.reports.schema import Report, Result


class _TestCase(NamedTuple):
    """A check's result or an audit's tensor, as JUnit has it."""

    name: str
    status: Literal["failure", "error", "skipped"] | None = None
    """The outcome of a test case that did not pass."""
    message: str = ""
    details: str | None = None
    notes: Sequence[str] = ()


def junit(report: Report, problems: Mapping[int, str], reasons: Mapping[int, str]) -> str:
    cases = (
        _result_case(result, problems.get(index), reasons.get(index))
        for index, result in enumerate(report.results)
    )
    return _junit(wording.title(report), report.target.name, cases)


def audit_junit(report: AuditReport) -> str:
    cases = (_tensor_case(tensor, report) for tensor in report.tensors)
    return _junit(audit_wording.title(report), report.checkpoint, cases)


def _result_case(result: Result, problem: str | None, reason: str | None) -> _TestCase:
    measured = [": ".join(line) for line in measurements(result.accuracy)] if result.accuracy else []
    case = _TestCase(result.name, notes=[*measured, *result.notes])
    if problem is not None:
        is_undecided = result.verdict == "error" or result.lacks_a_verdict
        return case._replace(
            status="error" if is_undecided else "failure", message=problem, details=wording.findings(result)
        )
    if result:
        return case
    known = "in the baseline: " if result.deviates else ""
    why = f"; {reason}" if reason else ""
    return case._replace(status="skipped", message=known + wording.headline(result) + why)


def _tensor_case(tensor: TensorResult, report: AuditReport) -> _TestCase:
    case = _TestCase(tensor.name, notes=list(tensor.warnings.values()))
    if tensor:
        return case
    counts = not report.accepts(tensor) and (report.original or report.judged_nothing or tensor.cause)
    return case._replace(
        status=("failure" if tensor.cause else "error") if counts else "skipped",
        message=f"{tensor.cause or tensor.verdict}: {tensor.detail}",
        details=audit_wording.findings(tensor),
    )


def _junit(title: str, classname: str, cases: Iterable[_TestCase]) -> str:
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name=f"floatproof {title}")
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname=classname, name=case.name)
        if case.status:
            ElementTree.SubElement(element, case.status, message=case.message).text = case.details
        if case.notes:
            ElementTree.SubElement(element, "system-out").text = "\n".join(case.notes)
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for attribute, path in counted.items():
        suite.set(attribute, str(len(suite.findall(path))))
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, "unicode", xml_declaration=True) + "\n"


def markdown(report: Report, problems: Mapping[int, str], reasons: Mapping[int, str]) -> str:
    lines = [f"## Floatproof: {_text(wording.first_line(report))}", "", wording.totals(report) + ".", ""]
    policy = wording.policy_heading(report.ran)
    has_ulps = any(result.accuracy for result in report.results)
    lines.append(f"| conversion | verdict | {policy} | checked | wrong |{' max ulp |' * has_ulps} cause |")
    lines.append(f"|---|---|---|--:|--:|{'--:|' * has_ulps}---|")
    for index, result in enumerate(report.results):
        if result.verdict != "unsupported":
            is_known = result.deviates and index not in problems
            verdict = f"{result.verdict} (known)" if is_known else wording.verdict(result)
            cells = (
                result.name,
                verdict,
                wording.policy(result),
                f"{result.checked:,}",
                wording.wrong(result),
                *[wording.max_ulp(result)] * has_ulps,
            )
            lines.append("| " + " | ".join(map(_text, (*cells, wording.causes(result)))) + " |")
    for index, problem in problems.items():
        lines += _section(report.results[index], problem)
    notes = [
        f"{report.results[index].name} is a known failure: {reason}" for index, reason in reasons.items()
    ]
    notes += wording.remarks(report.target, report.results)
    return "\n".join([*lines, *(f"\n{_text(note)}" for note in notes)]) + "\n"


def _section(result: Result, problem: str) -> list[str]:
    # An indented block is code whatever it holds, and nothing in it can close it.
    body = [f"    {line}" for line in wording.findings(result).splitlines()]
    return ["", f"### {_text(result.name)}", "", _text(problem), "", *body]


def _text(text: str) -> str:
    return re.sub(r"[^\w ,.()=/+-]|(?<![^\W_])_|_(?![^\W_])", lambda match: f"&#{ord(match[0])};", text)
