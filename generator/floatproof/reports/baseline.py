"""Known deviations, and what has changed between two runs."""

from collections.abc import Iterator
from operator import attrgetter

from pydantic import Field

from floatproof.catalog.schema import SchemaVersion
from floatproof.reports.schema import FORMERLY_RIGHT, Record, Report, Result, TaskKey, Text, Verdict
from floatproof.reports.wording import headline, observations, policy

_DIGESTS_OF_THE_SAME_INPUTS = {"b90104393fb95d8393c3968908964eb88e1e6fbfcf1e8ab2ae75006c500a8ffc"}
"""Earlier manifests whose files have the inputs of today's. Remove one when an input changes."""
_DRIVEN_SINCE_0_2 = {"gguf": {"nvfp4", "bfloat16"}, "compiler": {"bfloat16"}}
"""The formats that a built-in target has gained. A check of all that it has now includes them."""


class Deviation(TaskKey):
    verdict: Verdict
    cause: Text | None = None
    swept: bool = Field(default=False, description="Whether it was found with --exhaustive.")
    mismatches: int
    fingerprint: Text | None = Field(default=None, description="For an error, the input that causes it.")
    other_results: Text | None = Field(
        default=None, description="For an error, the fingerprint of the wrong results beside it."
    )
    reason: Text | None = Field(default=None, description="Yours to write: why it is accepted.")


class Baseline(Record):
    schema_version: SchemaVersion = 1
    target: Text
    vectors_digest: Text
    knows_tensors: bool = Field(default=False, description="Whether its release could check whole tensors.")
    knows_regions: bool = Field(
        default=False, description="Whether its release named causes by region, and went on after an error."
    )
    release: Text = Field(default="", description="That of Floatproof which wrote it, from 0.2.0 on.")
    deviations: list[Deviation]


def _deviation(result: Result) -> Deviation:
    fields = result.model_dump() | {"swept": result.sweep is not None}
    if result.verdict == "error":
        culprit = result.culprit
        fields |= {"fingerprint": culprit and culprit.input, "other_results": result.fingerprint}
    return Deviation.model_validate(fields)


def baseline_of(report: Report, earlier: Baseline | None = None) -> Baseline:
    """The reasons of an earlier one are kept."""
    written = reasons(report, earlier) if earlier else {}
    deviations = [
        _deviation(result).model_copy(update={"reason": written.get(index)})
        for index, result in enumerate(report.results)
        if result.deviates
    ]
    digest = report.environment.vectors_digest
    return Baseline(
        target=report.target.name,
        vectors_digest=digest,
        knows_tensors=True,
        knows_regions=True,
        release=report.environment.floatproof,
        deviations=deviations,
    )


def reasons(report: Report, baseline: Baseline) -> dict[int, str]:
    """Those that the baseline gives for a report's deviations, by their index."""
    known = {one.key: one.reason for one in baseline.deviations if one.reason}
    return {at: known[one.key] for at, one in enumerate(report.results) if one.deviates and one.key in known}


def has_same_inputs(digest: str, report: Report) -> bool:
    return digest == report.environment.vectors_digest or digest in _DIGESTS_OF_THE_SAME_INPUTS


def _is_former(old: Result | Deviation, new: Result) -> bool:
    """Whether `old` is what an earlier release, with other cases or rules, made of the same outputs."""
    # If a cause no longer gives every output, the newer cases have found another fault.
    if new.deviates and old.cause not in (None, new.cause):
        return False
    if new.sweep and new.sweep.former_fingerprint and old.fingerprint == new.sweep.former_fingerprint:
        return True
    return old.fingerprint in new.former_fingerprints


def _passes_since_fed_float64(new: Result, target: str) -> bool:
    """The first release fed gfloat's quantizers narrow floats, and blamed gfloat for what came of that."""
    is_narrow_quantizer = bool(new.scale_rule) and new.source != "float64"
    return (new.entry or target) == "gfloat" and is_narrow_quantizer and not new.deviates


def _was_beyond(baseline: Baseline, report: Report, result: Result) -> bool:
    """Whether the same command, in the release that wrote the baseline, could not see this deviation."""
    if baseline.release or not result.deviates:
        return False
    if _DRIVEN_SINCE_0_2.get(result.entry or report.target.name, set()) & {result.source, result.to}:
        return True
    if f"{FORMERLY_RIGHT:016x}" in result.former_fingerprints:
        # The recipe was corrected in the release that brought tensors, and ONNX's table in 0.2.
        return not (result.setting.scale_rule and baseline.knows_tensors)
    # A library that is asked for all that it has is now asked for more.
    is_among_all = result.entry is None and not all(one.setting.tensors for one in report.results)
    return bool(result.setting.tensors) and is_among_all and not baseline.knows_tensors


def _has_changed(old: Deviation, result: Result, same_vectors: bool, knows_regions: bool) -> bool:
    """A cause is only our name for some outputs, and a later release may find a better one."""
    new = _deviation(result)
    if old.verdict != new.verdict:
        return True
    if new.verdict == "error" and not knows_regions:
        return same_vectors and old.fingerprint != new.fingerprint
    if same_vectors and old.swept == new.swept:
        outputs = attrgetter("mismatches", "fingerprint", "other_results")
        return bool(outputs(old) != outputs(new))
    if old.cause is not None or new.cause is None:
        return old.cause != new.cause
    if not same_vectors:
        return False
    # Only one of the two has swept, and a cause has been named since. The vectors must show no more.
    on_vectors = result.sweep.vector_fingerprint if result.sweep else None
    is_the_same = (on_vectors == old.fingerprint) if result.sweep else (new.mismatches <= old.mismatches)
    return knows_regions or not is_the_same


def surprises(report: Report, baseline: Baseline) -> dict[int, str]:
    """For each result that the baseline does not predict, by its index: why not."""
    known = {deviation.key: deviation for deviation in baseline.deviations}
    same_vectors = has_same_inputs(baseline.vectors_digest, report)
    found = {}
    for index, result in enumerate(report.results):
        old = known.get(result.key)
        if result.verdict == "unsupported" and any(key[:3] == result.key[:3] for key in known):
            found[index] = "the baseline lists a deviation, but the target no longer has this conversion"
        elif old is None:
            if result.deviates and not _was_beyond(baseline, report, result):
                found[index] = "a new deviation"
        elif _is_former(old, result) or _passes_since_fed_float64(result, report.target.name):
            continue
        elif not result.deviates:
            found[index] = "fixed, but still listed in the baseline"
        elif _has_changed(old, result, same_vectors, baseline.knows_regions):
            was = f"{old.verdict}, {old.mismatches:,} wrong, cause {old.cause or 'unknown'}"
            found[index] = f"the deviation has changed; the baseline has {was}"
    return found


def caveats(report: Report, baseline: Baseline) -> Iterator[str]:
    if errors := [result.name for result in report.results if result.verdict == "error"]:
        names = ", ".join(errors)
        if baseline.knows_regions:
            yield f"an error leaves some inputs unchecked, so new wrong results might not show in {names}"
        else:
            yield f"the baseline has no record of the results beside the error in {names}: write it again"
    swept = {result.key: result.sweep is not None for result in report.results if result.verdict == "fail"}
    other_inputs = any(swept.get(old.key, old.swept) != old.swept for old in baseline.deviations)
    if other_inputs or (baseline.deviations and not has_same_inputs(baseline.vectors_digest, report)):
        yield "the baseline comes from other inputs, so only verdicts and causes were compared: rewrite it"
    known = {deviation.key: deviation for deviation in baseline.deviations}
    for result in report.results:
        old = known.get(result.key)
        if old and _passes_since_fed_float64(result, report.target.name):
            yield f"{result.name} passes, now that gfloat is fed float64: write the baseline again"
        elif old and _is_former(old, result):
            yield f"{result.name} matches the baseline only on an earlier release's cases: write it again"
        elif not old and _was_beyond(baseline, report, result):
            yield f"{result.name} deviates in a way that the baseline's release could not see: write it again"


def differences(before: Report, after: Report) -> Iterator[tuple[str, list[str]]]:
    """Each conversion that differs, with its changes."""
    old, new = ({result.key: result for result in report.ran} for report in (before, after))
    for key in old | new:
        a, b = old.get(key), new.get(key)
        if a is None or b is None:
            only = a or b
            assert only is not None
            yield only.name, [f"{'added' if b else 'removed'}: {headline(only)}"]
            continue
        if (_is_former(a, b) or _is_only_named_anew(a, b)) and a.verdict == b.verdict:
            continue
        was, now = _facts(a), _facts(b)
        changes = [
            f"{fact}: {was.get(fact, '-')} -> {now.get(fact, '-')}"
            for fact in was | now
            if was.get(fact) != now.get(fact)
        ]
        if not changes and _deviation(a).fingerprint != _deviation(b).fingerprint:
            changes = ["the inputs that go wrong, or their results, are not the same ones"]
        if changes:
            yield a.name, changes


def _is_only_named_anew(old: Result, new: Result) -> bool:
    """A report without findings is of a release that knew fewer causes, and stopped at an error."""
    was, now = _deviation(old).fingerprint, _deviation(new).fingerprint
    if old.findings or old.cause or was is None or was != now:
        return False
    return old.verdict != "error" or not old.checked


def _facts(result: Result) -> dict[str, str]:
    facts = {
        "verdict": result.verdict,
        "cause": result.cause,
        "mismatches": f"{result.mismatches:,}",
        "policy": policy(result),
    }
    return {fact: text for fact, text in [*facts.items(), *observations(result)] if text}
