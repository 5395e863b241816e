"""A library in a few words: its count of distinct faults, and what it does at the ends of a range."""

from collections import Counter
from typing import NamedTuple

from floatproof.catalog.catalog import SOURCES
from floatproof.catalog.integer import INTEGERS
from floatproof.reports.audit_wording import counted
from floatproof.reports.schema import CONVERT, Result
from floatproof.site.faults import Section
from floatproof.site.libraries import Entry, Library

_ASPECTS = ("finite_overflow", "infinity", "nan", "subnormals")
_BLOCK_ASPECTS = ("zero_block", "infinity", "nan")


class Summary(NamedTuple):
    verdict: str
    words: str


def rows_text(results: list[Result]) -> str:
    return f"in {counted(sum(result.checked for result in results), 'recorded row')}"


def summary_of(library: Library) -> Summary:
    """One fault counts once, in however many conversions it shows."""
    report, kinds = library.report, Counter(fault.kind for fault in library.faults)
    verdicts = Counter(map(library.verdict_on, report.results))
    rest = {
        "missing": verdicts["missing"],
        "unproved": verdicts["unproved"],
        "documented": kinds["documented"],
        "not promised": kinds["unpromised"],
        "allowed": len(report.allowed),
        "passed by its own recipe": verdicts["own"],
    }
    others = [f"{count} {words}" for words, count in rest.items() if count]
    besides = f"; also {', '.join(others)}" if others else ""
    if kinds["fault"]:
        return Summary("fail", counted(kinds["fault"], "fault") + besides)
    if verdicts["missing"]:
        return Summary("fail", ", ".join(others))
    if verdicts["unproved"]:
        return Summary("unproved", ", ".join(others))
    if others:
        return Summary("documented", "no fault" + besides)
    if verdicts["recorded"]:
        return Summary("recorded", f"no mismatch {rows_text(report.ran)}")
    count = len(report.ran)
    return (
        Summary("pass", f"{count} of {count} conform") if count else Summary("unsupported", "nothing checked")
    )


def count_of_others(libraries: list[Library]) -> int:
    """The distinct deviations that are no faults."""
    return len({fault for library in libraries for fault in library.faults if fault.kind != "fault"})


def highlights_of(findings: dict[Section | None, list[Entry]], count: int) -> list[Entry]:
    """The most harmful findings, of as many libraries."""
    found: dict[str, Entry] = {}
    for entries in findings.values():
        for entry in entries:
            found.setdefault(entry.fault.library, entry)
    return list(found.values())[:count]


def headline_of(libraries: list[Library]) -> str:
    """A library with reports from several devices is one implementation."""
    faults = {fault for library in libraries for fault in library.faults if fault.kind == "fault"}
    at_fault = {library.report.target.name for library in libraries if not faults.isdisjoint(library.faults)}
    checked = counted(len({library.report.target.name for library in libraries}), "implementation")
    return f"{counted(len(faults), 'distinct fault')} in {len(at_fault)} of {checked}"


class Conduct(NamedTuple):
    """What some conversions into one format all do with the same special inputs."""

    results: list[Result]
    outcomes: tuple[str, ...]

    @property
    def settings(self) -> str:
        words = list(dict.fromkeys(filter(None, (str(result.setting) for result in self.results))))
        if len(words) > 3:
            words[1:] = [f"and {len(words) - 1} more"]
        if (source := self.results[0].source) != "float32":
            words.insert(0, f"from {source}")
        return "; ".join(words) or "none"


def conduct_of(library: Library, blocks: bool) -> list[Conduct]:
    """From float32, or else from the widest source that a conversion has."""
    integers = {one.name for one in INTEGERS}
    encoders = [
        result
        for result in library.report.ran
        if result.op == CONVERT
        and result.source in SOURCES
        and result.to not in integers
        and result.behaviour.get("rounding") != "none needed"
        and ("zero_block" in result.behaviour) == blocks
    ]
    sources: dict[str, str] = {}
    for result in sorted(encoders, key=lambda one: (one.source != "float32", SOURCES.index(one.source))):
        sources.setdefault(result.to, result.source)
    alike: dict[tuple[str, tuple[str, ...]], list[Result]] = {}
    for result in encoders:
        seen = result.unspecified | result.behaviour
        outcomes = tuple(
            _in_short(seen.get(aspect, "")) for aspect in (_BLOCK_ASPECTS if blocks else _ASPECTS)
        )
        if result.source == sources[result.to] and any(outcomes):
            alike.setdefault((result.to, outcomes), []).append(result)
    return [Conduct(results, outcomes) for (_, outcomes), results in alike.items()]


def _in_short(outcome: str) -> str:
    """Several answers for a block, each with its own scale, are too much for a cell."""
    return "varies" if outcome.count("scale") > 1 else outcome
