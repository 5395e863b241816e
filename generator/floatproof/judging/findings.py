"""A result's findings: its wrong results by cause, the largest first."""

from collections.abc import Iterable, Sequence

from floatproof.operations.diagnosis import Attribution
from floatproof.operations.evidence import Evidence
from floatproof.reports.causes import POSITION
from floatproof.reports.schema import Finding, Result


def findings_of(evidence: Evidence, counted: Evidence) -> list[Finding]:
    """A result's findings. `counted` is the sweep's evidence, where the result has the sweep's counts."""
    example_of = (evidence.swept.example_of if evidence.swept else {}) | evidence.example_of
    # A tensor's first example has been shrunk since. A shrunk element need not show the elements' cause.
    for example in evidence.examples[:1]:
        of_its_part = [cause for cause in evidence.attributions if cause.part == example.kind]
        if len(of_its_part) == 1 and not (of_its_part[0].cause and example.kind == "elements"):
            example_of[of_its_part[0]] = example.model_copy(update={"snippet": ""})

    def finding(attribution: Attribution) -> Finding:
        return Finding(
            cause=attribution.cause,
            detail=attribution.words,
            count=counted.attributions.get(attribution, 0),
            unit=attribution.unit,
            out_of=counted.totals.get(attribution.unit, counted.checked),
            vector_count=evidence.attributions.get(attribution, 0) if evidence.swept else None,
            where=[attribution.part],
            allowed=attribution.is_allowed,
            example=example_of.get(attribution),
        )

    found = list(map(finding, evidence.all_attributions))
    if evidence.position and evidence.position[1]:
        # One long array is then only one of the positions, and its models say nothing of the others.
        (position,) = (entry for entry in found if entry.cause == POSITION)
        alone = position.model_copy(update={"count": counted.mismatches})
        found = [alone, *(entry for entry in found if entry.allowed)] if evidence.mismatches else found
    found = _joined(found, across_shards=False)
    has_failed = evidence.mismatches or counted.mismatches
    return [
        entry for entry in found if entry.count or entry.vector_count or (has_failed and not entry.allowed)
    ]


def merged(shards: Sequence[Result]) -> list[Finding]:
    findings = _joined((finding for shard in shards for finding in shard.findings), across_shards=True)
    total = sum(shard.checked for shard in shards)
    return [finding.model_copy(update={"out_of": total}) for finding in findings]


def _joined(findings: Iterable[Finding], across_shards: bool) -> list[Finding]:
    """The findings, joined where they differ only in where they lie. The largest one gives the example."""
    alike: dict[object, list[Finding]] = {}
    for finding in findings:
        alike.setdefault((finding.cause, finding.detail, finding.unit), []).append(finding)
    joined = []
    for several in alike.values():
        on_vectors = [finding.vector_count for finding in several if finding.vector_count is not None]
        largest = max(
            several,
            key=lambda finding: (finding.example is not None, finding.vector_count or 0, finding.count),
        )
        sums = {
            "count": sum(finding.count for finding in several),
            "vector_count": (max if across_shards else sum)(on_vectors) if on_vectors else None,
            "where": sorted({part for finding in several for part in finding.where}),
        }
        joined.append(largest.model_copy(update=sums))
    return sorted(
        joined,
        key=lambda finding: (finding.allowed, -finding.count, -(finding.vector_count or 0), finding.detail),
    )
