"""A result's findings: its wrong results by cause, the largest first."""

from collections.abc import Iterable, Sequence

from floatproof.operations.diagnosis import Attribution
from floatproof.operations.evidence import Evidence
from floatproof.reports.causes import POSITION
from floatproof.reports.schema import Finding, Result


def findings_of(evidence: Evidence, counted: Evidence) -> list[Finding]:
    """`counted` is that of the sweep, where the result has its counts."""
    example_of = (evidence.swept.example_of if evidence.swept else {}) | evidence.example_of
    # A tensor's first example has been shrunk since. A shrunk element need not show the elements' cause.
    for example in evidence.examples[:1]:
        of_its_part = [one for one in evidence.attributions if one.part == example.kind]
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
        (position,) = (one for one in found if one.cause == POSITION)
        alone = position.model_copy(update={"count": counted.mismatches})
        found = [alone, *(one for one in found if one.allowed)] if evidence.mismatches else found
    found = _joined(found, across_shards=False)
    has_failed = evidence.mismatches or counted.mismatches
    return [one for one in found if one.count or one.vector_count or (has_failed and not one.allowed)]


def merged(shards: Sequence[Result]) -> list[Finding]:
    findings = _joined((one for shard in shards for one in shard.findings), across_shards=True)
    total = sum(shard.checked for shard in shards)
    return [one.model_copy(update={"out_of": total}) for one in findings]


def _joined(findings: Iterable[Finding], across_shards: bool) -> list[Finding]:
    """Those that differ only in where they lie become one, with the example of the largest."""
    alike: dict[object, list[Finding]] = {}
    for one in findings:
        alike.setdefault((one.cause, one.detail, one.unit), []).append(one)
    joined = []
    for several in alike.values():
        on_vectors = [one.vector_count for one in several if one.vector_count is not None]
        largest = max(several, key=lambda one: (one.example is not None, one.vector_count or 0, one.count))
        sums = {
            "count": sum(one.count for one in several),
            "vector_count": (max if across_shards else sum)(on_vectors) if on_vectors else None,
            "where": sorted({part for one in several for part in one.where}),
        }
        joined.append(largest.model_copy(update=sums))
    return sorted(joined, key=lambda one: (one.allowed, -one.count, -(one.vector_count or 0), one.detail))
