"""The reports in a few words: counts of faults, and what special inputs give."""

from collections import Counter
from typing import NamedTuple

from floatproof.catalog.catalog import SOURCES, Catalog
from floatproof.catalog.families import INTEGERS
from floatproof.reports.schema import CONVERT, Result
from floatproof.reports.wording import counted
from floatproof.site.deviations import Deviation, Section
from floatproof.site.libraries import Library, Listing

_ASPECTS = ("finite_overflow", "infinity", "nan", "subnormals")
_BLOCK_ASPECTS = ("zero_block", "infinity", "nan")
_INTEGER_NAMES = {integer.name for integer in INTEGERS}


class Summary(NamedTuple):
    verdict: str
    words: str


def rows_text(results: list[Result]) -> str:
    return f"in {counted(sum(result.checked for result in results), 'recorded row')}"


def summary_of(library: Library) -> Summary:
    """A library's verdict and words, such as "2 faults; also 1 documented", for its badge.

    One fault counts once, in however many conversions it shows.
    """
    report, kinds = library.report, Counter(deviation.kind for deviation in library.deviations)
    verdicts = Counter(map(library.verdict_on, report.results))
    rest = {
        "missing": verdicts["missing"],
        "unproved": verdicts["unproved"],
        "documented": kinds["documented"],
        "not promised": kinds["unpromised"],
        "outside the usual error bound": verdicts["measured"],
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


def _distinct_deviations(libraries: list[Library]) -> set[Deviation]:
    return {deviation for library in libraries for deviation in library.deviations}


def count_of_excused(libraries: list[Library]) -> int:
    """How many distinct deviations are no faults, because they are documented or break no promise."""
    return sum(deviation.kind != "fault" for deviation in _distinct_deviations(libraries))


def highlights_of(findings: dict[Section | None, list[Listing]], count: int) -> list[Listing]:
    """The `count` most harmful faults, with at most one of each library."""
    by_library: dict[str, Listing] = {}
    for listings in findings.values():
        for listing in listings:
            if listing.deviation.kind == "fault":
                by_library.setdefault(listing.deviation.library, listing)
    return list(by_library.values())[:count]


def headline_of(libraries: list[Library]) -> str:
    """The site's total, such as "3 distinct faults in 2 of 5 implementations"."""
    faults = {deviation for deviation in _distinct_deviations(libraries) if deviation.kind == "fault"}
    # By name, since a library with reports from several devices is one implementation.
    at_fault = {library.report.target.name for library in libraries if faults & library.deviations.keys()}
    checked = counted(len({library.report.target.name for library in libraries}), "implementation")
    return f"{counted(len(faults), 'distinct fault')} in {len(at_fault)} of {checked}"


class SpecialCases(NamedTuple):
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


def special_cases_of(library: Library, catalog: Catalog, blocks: bool) -> list[SpecialCases]:
    """What a library's casts, or its quantizers, give for overflow, NaN and the like.

    Each format is shown from float32, or else from the widest source that the library converts to it.
    """
    encoders = [
        result
        for result in library.report.ran
        if _narrows_a_float(result, catalog) and ("zero_block" in result.behaviour) == blocks
    ]
    sources: dict[str, str] = {}
    for result in sorted(encoders, key=lambda cast: (cast.source != "float32", SOURCES.index(cast.source))):
        sources.setdefault(result.to, result.source)
    alike: dict[tuple[str, tuple[str, ...]], list[Result]] = {}
    for result in encoders:
        seen = result.unspecified | result.behaviour
        outcomes = tuple(
            _in_short(seen.get(aspect, "")) for aspect in (_BLOCK_ASPECTS if blocks else _ASPECTS)
        )
        if result.source == sources[result.to] and any(outcomes):
            alike.setdefault((result.to, outcomes), []).append(result)
    return [SpecialCases(results, outcomes) for (_, outcomes), results in alike.items()]


def _narrows_a_float(result: Result, catalog: Catalog) -> bool:
    """Whether a result is of a cast or a quantizer that rounds a usual float to another float."""
    if result.op != CONVERT or result.source not in SOURCES or result.to in _INTEGER_NAMES:
        return False
    to = catalog.formats.get(result.to)
    return to is None or not to.holds(catalog.formats[result.source])


def _in_short(outcome: str) -> str:
    """An outcome that fits a cell: "scale 08 (0.015625) or scale 7f (nan)" becomes "varies"."""
    # A report keeps only the words of an outcome.
    return "varies" if outcome.count("scale") > 1 else outcome
