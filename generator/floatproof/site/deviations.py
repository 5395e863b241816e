"""Groups wrong results into distinct deviations: as findings.yaml describes them, or else by their cause."""

import re
from collections.abc import Iterable, Sequence
from math import inf
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from floatproof.catalog.schema import SchemaVersion, Strict, Texts
from floatproof.exact.functions import DEFINITIONS
from floatproof.reports.accuracy import NOT_FINITE
from floatproof.reports.schema import Example, Finding, Result
from floatproof.site.rules import as_sentence, rule_of

Kind = Literal["fault", "documented", "unpromised"]
UNEXPLAINED, ERROR = "unexplained", "error"
_ADDRESS = "^(https://|$)"


class WrongOutputs(NamedTuple):
    """The wrong outputs of a result that have one cause."""

    cause: str
    detail: str
    example: Example | None
    unit: str = "results"


class Sighting(NamedTuple):
    """A result that shows a deviation, and the wrong outputs in which it does."""

    result: Result
    wrong: WrongOutputs


class _Frozen(Strict):
    model_config = ConfigDict(frozen=True)


class Selection(_Frozen):
    """A filter on results. A key that is left out matches anything."""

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
    """A filter on the wrong outputs that a described deviation accounts for."""

    cause: Texts = Field(min_length=1, description="Required, so that no finding swallows a new fault.")
    unit: str | None = Field(None, description="The part of a block: scales or elements.")

    def fits(self, result: Result, wrong: WrongOutputs) -> bool:
        return self.has(result) and wrong.cause in self.cause and self.unit in (None, wrong.unit)


class Deviation(_Frozen):
    """One way in which a library departs from the exact results, however many conversions show it."""

    id: str = Field(
        pattern=r"^[a-z0-9_.-]+$", description="The anchor on the page of findings. It never changes."
    )
    library: str
    kind: Kind = "fault"
    title: str
    shows_as: tuple[Symptom, ...] = ()
    input: str = Field("", description="The smallest input that shows it, in words.")
    snippet: str = ""
    got: str = Field("", description="What the snippet prints.")
    right: str = Field("", description="What the snippet should print.")
    code_of: str = Field(default="", description="The format of the code, where the snippet prints one.")
    engine: str = Field(default="", description="An expression that gives `right`, for the tests.")
    rule: str = Field(default="", description="The promise or the rule that requires `right`.")
    working: str = Field(default="", description="The arithmetic that leads from the input to `right`.")
    known: str = Field(default="", description="What else the library's docs, source or tracker say.")
    source: str = Field(default="", pattern=_ADDRESS, description="The page or file that decided the kind.")
    reported: str = Field(default="", pattern=_ADDRESS, description="The address of its bug report.")

    def accounts_for(self, result: Result, wrong: WrongOutputs) -> bool:
        return any(symptom.fits(result, wrong) for symptom in self.shows_as)


class Section(_Frozen):
    """A heading on the page of findings, with the deviations under it."""

    title: str
    text: str
    findings: tuple[Deviation, ...]


class FindingsFile(Strict):
    """The contents of findings.yaml, which lists the most harmful deviations first."""

    schema_version: SchemaVersion = 1
    sections: tuple[Section, ...] = ()


def is_of_a_function(result: Result) -> bool:
    return result.op in DEFINITIONS


def _is_a_measurement(result: Result, finding: Finding) -> bool:
    """Whether a function's errors break no promise: nobody set a limit, and no finite result was lost."""
    if not is_of_a_function(result) or result.setting.max_ulp:
        return False
    lost = [other for other in result.findings if NOT_FINITE in other.where]
    # Where only a short array loses a result, the finding is about positions.
    return finding not in (lost or (result.findings if result.max_ulp == inf else ()))


def wrong_outputs_of(result: Result) -> list[WrongOutputs]:
    """A result's wrong outputs, by cause. The cause `flush+nan_lost` counts as two."""
    if not result.deviates:
        return []
    first = next(iter(result.examples), None)

    def example_of(finding: Finding) -> Example | None:
        """A stored report may have a snippet only among the result's own examples."""
        own = finding.example or first
        if not own or own.snippet:
            return own
        snippets = (other.snippet for other in result.examples if other.input == own.input)
        return own.model_copy(update={"snippet": next(snippets, "")})

    wrongs = [
        WrongOutputs(finding.cause or UNEXPLAINED, finding.detail, example_of(finding), finding.unit)
        for finding in result.findings
        if not (finding.allowed or _is_a_measurement(result, finding))
    ]
    if result.verdict == "error":
        wrongs.append(WrongOutputs(ERROR, result.detail, result.culprit))
    # A stored report may have no findings, and may name causes only in its groups.
    if not (wrongs or is_of_a_function(result)):
        causes = [result.cause] if result.cause else [group.cause for group in result.groups if group.cause]
        wrongs = [WrongOutputs(cause, result.detail, first) for cause in causes or [UNEXPLAINED]]
    return [wrong._replace(cause=cause.strip()) for wrong in wrongs for cause in wrong.cause.split("+")]


def deviations_in(
    slug: str, results: Iterable[Result], described: Sequence[Deviation]
) -> dict[Deviation, list[Sighting]]:
    """The results that show each deviation. Wrong outputs go to the first described one that fits them."""
    showing: dict[Deviation, dict[object, Sighting]] = {deviation: {} for deviation in described}
    undescribed: dict[str, Deviation] = {}
    for result in results:
        for wrong in wrong_outputs_of(result):
            deviation = next((known for known in described if known.accounts_for(result, wrong)), None)
            if deviation is None:
                derived = _from_the_report(slug, result, wrong)
                deviation = undescribed.setdefault(derived.id, derived)
            showing.setdefault(deviation, {}).setdefault(result.key, Sighting(result, wrong))
    return {deviation: list(by_key.values()) for deviation, by_key in showing.items() if by_key}


def _from_the_report(slug: str, result: Result, wrong: WrongOutputs) -> Deviation:
    """A deviation that findings.yaml does not describe, in the report's own words."""
    has_cause = wrong.cause not in (UNEXPLAINED, ERROR)
    # Without a cause, nothing says that two conversions have the same fault.
    place = [] if has_cause else [result.entry, result.op, result.source, result.to]
    name = ".".join(filter(None, [wrong.cause, *place]))
    example = wrong.example or Example(input="")
    words = wrong.detail or "some results are wrong"
    between = " and ".join(example.neighbours) if len(example.neighbours) == 2 else ""
    working = [between and f"It lies between {between}.", as_sentence(example.reason)]
    given = ", ".join(filter(None, [_decoded(example.input, example.input_value), example.where]))
    return Deviation(
        id=f"{slug}.{re.sub(r'[^a-z0-9_.]+', '-', name.lower())}",
        library=slug,
        title=f"{wrong.cause if has_cause else result.subject}: {words}",
        input=f"{result.subject}: {given}" if given else "",
        snippet=example.snippet,
        got=_decoded(example.got, example.got_value, example.got_flags),
        right=_decoded(example.expected, example.expected_value, example.expected_flags),
        rule=rule_of(result),
        working=" ".join(filter(None, working)),
    )


def _decoded(codes: str | None, value: str, flags: str = "") -> str:
    """Codes in hex, with their value. Of a block's codes, the value is that of the wrong one."""
    words = f"{codes}{', with' if ' ' in codes else ' ='} {value}" if codes and value else codes or value
    return f"{words}, with the flags [{flags}]" if flags else words
