"""The one place where a result is made, with its findings: the wrong results by cause, the largest first."""

from collections.abc import Iterable, Sequence
from typing import Any

from floatproof.catalog.families import DRAFT_NOTICE
from floatproof.operations.accuracy import joined_inputs
from floatproof.operations.codes import either, fingerprint_text, hex_code
from floatproof.operations.diagnosis import Attribution
from floatproof.operations.evidence import MAX_RANGES, Evidence, Scope
from floatproof.operations.reference import Reference
from floatproof.operations.task import Task
from floatproof.reports.causes import POSITION, joined
from floatproof.reports.schema import Finding, Range, Result, Sweep


def about(task: Task, **facts: Any) -> Evidence:
    """The evidence that names a task's result. Add it last, so that its notes come last."""
    return Evidence(facts=task.key | facts, notes=(DRAFT_NOTICE,) if task.is_draft else ())


def result_of(evidence: Evidence, reference: Reference[Any] | None = None) -> Result:
    """The result for some evidence. `reference` is the judge's choice, if any case got an answer."""
    fields: dict[str, Any] = {
        "checked": evidence.checked,
        "unspecified": {name: either(outcomes) for name, outcomes in evidence.unspecified.items()},
        "examples": evidence.examples,
        "notes": evidence.notes,
    }
    if reference:
        fields |= reference.conclusions(evidence)
        seen = {aspect: " or ".join(sorted(found)) for aspect, found in evidence.behaviour.items() if found}
        fields["behaviour"] = fields.get("behaviour", {}) | seen
    counted, swept = evidence, evidence.swept
    if swept and (scope := swept.scope):
        fields |= {"checked": swept.checked}
        fields["sweep"] = _sweep(evidence, swept, scope)
        # A sample, and a fault that depends on position, can miss what the vectors have found.
        if swept.mismatches or scope.is_shard or (swept.attributions and not evidence.mismatches):
            counted = swept
    has_failed = bool(evidence.mismatches or counted.mismatches)
    fields |= {"findings": findings_of(evidence, counted)} | evidence.facts
    if evidence.position and has_failed:
        fields |= _with_position(fields["cause"], fields["detail"], evidence)
    if swept and swept.scope:
        skips_overflows = fields.get("overflow") == ["raises"]
        fields["exhaustive"] = not (swept.scope.is_shard or swept.scope.sampled or skips_overflows)
    if allowed := joined(str(finding.cause) for finding in fields["findings"] if finding.allowed):
        note = f"Not counted as wrong, because of --allow: {allowed.replace('+', ', ')}."
        fields["notes"] = (*fields["notes"], note)
    verdict = "fail" if has_failed else "pass"
    if evidence.unproved and not has_failed:
        verdict, fields["detail"] = "unproved", evidence.unproved
    elif "shapes" in fields and fields["shapes"].refused and not has_failed:
        fields["detail"] = "; ".join(filter(None, [str(fields["shapes"]), fields["detail"]]))
    counts = {"verdict": verdict, "mismatches": counted.mismatches, "fingerprint": _fingerprint(counted)}
    return Result.model_validate(counts | fields | _of_errors(evidence, fields.get("cause")))


def _of_errors(evidence: Evidence, cause: str | None) -> dict[str, Any]:
    if not evidence.error:
        return {}
    message, own_cause = evidence.error
    is_explained = own_cause and (cause or not evidence.mismatches)
    causes = joined(filter(None, [cause, own_cause])) if is_explained else None
    return {"verdict": "error", "detail": message, "cause": causes, "exhaustive": False}


def _fingerprint(evidence: Evidence) -> str | None:
    return fingerprint_text(evidence.fingerprint) if evidence.mismatches else None


def _with_position(cause: str | None, detail: str, evidence: Evidence) -> dict[str, Any]:
    assert evidence.position is not None
    words, is_the_only_fault = evidence.position
    if is_the_only_fault:
        return {"cause": POSITION, "detail": f"{words}. In a single long array, {detail}" if cause else words}
    if cause:
        return {"cause": f"{cause}+{POSITION}", "detail": f"{detail}; {words}"}
    if evidence.accuracy:
        return {"detail": "; ".join(filter(None, [detail, words]))}
    return {"detail": f"{words}, and some inputs are wrong in every position that was tried"}


def _sweep(vectors: Evidence, swept: Evidence, scope: Scope) -> Sweep:
    def operands(number: int) -> str:
        words = []
        for bits in reversed(scope.operand_bits):
            number, code = divmod(number, 1 << bits)
            words.append(hex_code(code, bits))
        return " ".join(reversed(words))

    return Sweep(
        sampled=scope.sampled,
        mode=scope.mode,
        vector_mismatches=vectors.mismatches,
        vector_fingerprint=_fingerprint(vectors),
        operand_bits=list(scope.operand_bits),
        ranges=[
            Range(first=operands(first), last=operands(last)) for first, last in swept.ranges[:MAX_RANGES]
        ],
        ranges_capped=len(swept.ranges) > MAX_RANGES,
    )


def findings_of(evidence: Evidence, counted: Evidence) -> list[Finding]:
    """A result's findings. `counted` is the sweep's evidence, where the result has the sweep's counts."""
    example_of = (evidence.swept.example_of if evidence.swept else {}) | evidence.example_of
    # A tensor's first example has been shrunk since. A shrunk element need not show the elements' cause.
    for example in evidence.examples[:1]:
        of_its_part = [cause for cause in evidence.attributions if cause.part == example.kind]
        if len(of_its_part) == 1 and not (of_its_part[0].cause and example.kind == "elements"):
            example_of[of_its_part[0]] = example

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
            inputs=counted.inputs_of.get(attribution, []),
        )

    found = list(map(finding, evidence.all_attributions))
    if evidence.position and evidence.position[1]:
        # One long array is then only one of the positions, and its models say nothing of the others.
        (position,) = (entry for entry in found if entry.cause == POSITION)
        inputs = joined_inputs(*(entry.inputs for entry in found if not entry.allowed))
        alone = position.model_copy(update={"count": counted.mismatches, "inputs": inputs})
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
            "inputs": joined_inputs(*(finding.inputs for finding in several)),
        }
        joined.append(largest.model_copy(update=sums))
    return sorted(
        joined,
        key=lambda finding: (finding.allowed, -finding.count, -(finding.vector_count or 0), finding.detail),
    )
