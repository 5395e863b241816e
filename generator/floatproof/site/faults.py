"""From deviating results to distinct faults: those that findings.yaml describes, or one for each cause."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from floatproof.catalog.schema import SchemaVersion, Strict, Texts
from floatproof.reports.schema import Example, Result

Kind = Literal["fault", "documented", "unpromised"]
UNEXPLAINED, ERROR = "unexplained", "error"


class _Frozen(Strict):
    model_config = ConfigDict(frozen=True)


class Selection(_Frozen):
    """Some results. A key that is left out matches anything."""

    op: Texts = ()
    sources: Texts = Field((), alias="from")
    to: Texts = ()
    rounding: Texts = ()
    overflow: Texts = ()
    scale_rule: Texts = ()

    def has(self, result: Result) -> bool:
        setting = result.setting
        pairs = [
            (self.op, result.op),
            (self.sources, result.source),
            (self.to, result.to),
            (self.rounding, setting.rounding),
            (self.overflow, setting.overflow),
            (self.scale_rule, setting.scale_rule),
        ]
        return all(not listed or value in listed for listed, value in pairs)


class Symptom(Selection):
    cause: Texts = Field(min_length=1, description="Required, so that no finding swallows a new fault.")
    unit: str | None = Field(None, description="Of a block: scales or elements.")

    def fits(self, result: Result, wrong: "Wrong") -> bool:
        return self.has(result) and wrong.cause in self.cause and self.unit in (None, wrong.unit)


class Fault(_Frozen):
    """One thing that a library does, however many conversions show it."""

    id: str = Field(pattern=r"^[a-z0-9_.-]+$", description="Its address. It never changes.")
    library: str
    kind: Kind = "fault"
    title: str
    shows_as: tuple[Symptom, ...] = ()
    input: str = Field("", description="The smallest, in words.")
    snippet: str = ""
    got: str = Field("", description="What the snippet prints.")
    right: str = Field("", description="What it should print.")
    engine: str = Field(default="", description="An expression that gives `right`, for the tests.")
    known: str = Field(default="", description="What the library's documents or its source say of it.")
    reported: str = Field(default="", pattern="^(https://|$)", description="Where its makers have it.")


class Section(_Frozen):
    title: str
    text: str
    findings: tuple[Fault, ...]


class Findings(Strict):
    """The most harmful first."""

    schema_version: SchemaVersion = 1
    sections: tuple[Section, ...] = ()


class Wrong(NamedTuple):
    """The wrong outputs of a result that have one cause."""

    cause: str
    detail: str
    example: Example | None
    unit: str = "results"


def wrongs_in(result: Result) -> list[Wrong]:
    """A stored report may have no findings, and may name causes only in its groups."""
    if not result.deviates:
        return []
    first = next(iter(result.examples), None)
    found = [
        Wrong(one.cause or UNEXPLAINED, one.detail, one.example or first, one.unit)
        for one in result.findings
        if not one.allowed
    ]
    if result.verdict == "error":
        found.append(Wrong(ERROR, result.detail, result.culprit))
    if not found:
        causes = [result.cause] if result.cause else [one.cause for one in result.groups if one.cause]
        found = [Wrong(cause, result.detail, first) for cause in causes or [UNEXPLAINED]]
    return [wrong._replace(cause=cause.strip()) for wrong in found for cause in wrong.cause.split("+")]


def faults_in(slug: str, results: Iterable[Result], described: Sequence[Fault]) -> dict[Fault, list[Result]]:
    """Each with the results that show it. Where several fit, the first that is described has it."""
    found: dict[Fault, dict[object, Result]] = {fault: {} for fault in described}
    others: dict[str, Fault] = {}
    for result in results:
        for wrong in wrongs_in(result):
            fitting = (one for one in described if any(sign.fits(result, wrong) for sign in one.shows_as))
            fault = next(fitting, None)
            if fault is None:
                made = _from_the_report(slug, result, wrong)
                fault = others.setdefault(made.id, made)
            found.setdefault(fault, {})[result.key] = result
    return {fault: list(shown.values()) for fault, shown in found.items() if shown}


def _from_the_report(slug: str, result: Result, wrong: Wrong) -> Fault:
    """Without a cause, nothing says that two conversions have the same fault."""
    has_cause = wrong.cause not in (UNEXPLAINED, ERROR)
    place = [] if has_cause else [result.entry, result.op, result.source, result.to]
    name = ".".join(filter(None, [wrong.cause, *place]))
    example = wrong.example or Example(input="")
    snippets = (one.snippet for one in result.examples if one.input == example.input)
    words = wrong.detail or "some results are wrong"
    return Fault(
        id=f"{slug}.{re.sub(r'[^a-z0-9_.]+', '-', name.lower())}",
        library=slug,
        title=f"{wrong.cause if has_cause else result.subject}: {words}",
        input=f"{result.subject}: {example.input}" if example.input else "",
        snippet=next(snippets, ""),
        got=example.got or "",
        right=example.expected or "",
    )
