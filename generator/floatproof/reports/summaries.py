"""A report as JUnit XML and as Markdown. `problems` says which results count against it, and why."""

import re
from collections.abc import Mapping
from xml.etree import ElementTree

from floatproof.reports import audit_wording, provenance, wording
from floatproof.reports.audit import AuditReport
from floatproof.reports.schema import Report, Result


def junit(report: Report, problems: Mapping[int, str], reasons: Mapping[int, str]) -> str:
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name=f"floatproof {wording.title(report)}")
    for index, result in enumerate(report.results):
        case = ElementTree.SubElement(suite, "testcase", classname=report.target.name, name=result.name)
        if index in problems:
            tag = "error" if result.verdict == "error" or result.lacks_a_verdict else "failure"
            ElementTree.SubElement(case, tag, message=problems[index]).text = wording.findings(result)
        elif result.verdict != "pass":
            known = "in the baseline: " if result.deviates else ""
            reason = f"; {reasons[index]}" if index in reasons else ""
            ElementTree.SubElement(case, "skipped", message=known + wording.headline(result) + reason)
        if result.notes:
            ElementTree.SubElement(case, "system-out").text = "\n".join(result.notes)
    return _junit_text(suites, suite)


def audit_junit(report: AuditReport) -> str:
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name=f"floatproof {audit_wording.title(report)}")
    for tensor in report.tensors:
        case = ElementTree.SubElement(suite, "testcase", classname=report.checkpoint, name=tensor.name)
        if not tensor:
            counts = not report.accepts(tensor) and (report.original or report.judged_nothing or tensor.cause)
            tag = ("failure" if tensor.cause else "error") if counts else "skipped"
            message = f"{tensor.cause or tensor.verdict}: {tensor.detail}"
            ElementTree.SubElement(case, tag, message=message).text = audit_wording.findings(tensor)
        if tensor.warnings:
            ElementTree.SubElement(case, "system-out").text = "\n".join(tensor.warnings.values())
    return _junit_text(suites, suite)


def _junit_text(suites: ElementTree.Element, suite: ElementTree.Element) -> str:
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for attribute, path in counted.items():
        suite.set(attribute, str(len(suite.findall(path))))
    ElementTree.indent(suites)
    return ElementTree.tostring(suites, "unicode", xml_declaration=True) + "\n"


def markdown(report: Report, problems: Mapping[int, str], reasons: Mapping[int, str]) -> str:
    lines = [f"## Floatproof: {_text(wording.first_line(report))}", "", wording.totals(report) + ".", ""]
    lines += ["| conversion | verdict | policy | checked | wrong | cause |", "|---|---|---|--:|--:|---|"]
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
            )
            lines.append("| " + " | ".join(map(_text, (*cells, wording.causes(result)))) + " |")
    for index, problem in problems.items():
        lines += _section(report.results[index], problem)
    notes = [f"{report.results[index].name} is known: {reason}" for index, reason in reasons.items()]
    notes += provenance.remarks(report.target, report.results)
    return "\n".join([*lines, *(f"\n{_text(note)}" for note in notes)]) + "\n"


def _section(result: Result, problem: str) -> list[str]:
    # An indented block is code whatever it holds, and nothing in it can close it.
    body = [f"    {line}" for line in wording.findings(result).splitlines()]
    return ["", f"### {_text(result.name)}", "", _text(problem), "", *body]


def _text(text: str) -> str:
    return re.sub(r"[^\w ,.()=/+-]|(?<![^\W_])_|_(?![^\W_])", lambda match: f"&#{ord(match[0])};", text)
