"""Joins the reports of an exhaustive check's shards."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from floatproof.catalog.errors import InputError
from floatproof.judging.judge import fingerprint_text
from floatproof.operations.rounding.examples import MAX_EXAMPLES
from floatproof.reports.schema import Range, Report, Result
from floatproof.sources.sweep import MAX_RANGES, Tally


def merge(shards: Sequence[tuple[Path, Report]]) -> Report:
    first_path, first = shards[0]
    by_index: dict[int, tuple[Path, Report]] = {}
    for path, report in shards:
        if report.shard is None:
            raise InputError(f"{path} is not a shard: it was made without --shard")
        ours, theirs = _identity(report), _identity(first)
        if differing := [aspect for aspect in ours if ours[aspect] != theirs[aspect]]:
            raise InputError(f"{path} does not match {first_path}: they differ in {differing[0]}")
        if report.shard.index in by_index:
            raise InputError(
                f"{path} overlaps {by_index[report.shard.index][0]}: both are shard {report.shard.index}"
            )
        by_index[report.shard.index] = (path, report)
    assert first.shard is not None
    if missing := [str(index) for index in range(1, first.shard.count + 1) if index not in by_index]:
        raise InputError(f"missing shards: {', '.join(missing[:20])} of {first.shard.count}")
    ordered = [by_index[index][1].results for index in sorted(by_index)]
    results = [_joined(parts) for parts in zip(*ordered, strict=True)]
    return first.model_copy(update={"shard": None, "results": results})


def _identity(report: Report) -> Mapping[str, object]:
    return {
        "the number of shards": report.shard and report.shard.count,
        "the target or its version": report.target,
        "the vectors": report.environment.vectors_digest,
        "the version of Floatproof": report.environment.floatproof,
        "the conversions": [result.name for result in report.results],
    }


def _joined(parts: Sequence[Result]) -> Result:
    if errors := [part for part in parts if part.verdict == "error"]:
        return errors[0]
    first = parts[0]
    bases = [part.sweep and part.sweep.model_dump(exclude={"ranges", "ranges_capped"}) for part in parts]
    if any(basis != bases[0] for basis in bases):
        raise InputError(
            f"the shards of {first.name} do not match: the target or the options differed between them"
        )
    if first.sweep is None:
        return next((part for part in parts if part.deviates), first)
    tally, capped = Tally(), False
    for part in parts:
        assert part.sweep is not None
        ranges = [] if capped else [(int(one.first, 16), int(one.last, 16)) for one in part.sweep.ranges]
        tally.extend(Tally(part.checked, part.mismatches, int(part.fingerprint or "0", 16), ranges))
        capped |= part.sweep.ranges_capped
    digits = max((len(one.first) for part in parts if part.sweep for one in part.sweep.ranges), default=0)
    listed = [Range(first=f"{low:0{digits}x}", last=f"{high:0{digits}x}") for low, high in tally.ranges]
    capped |= len(listed) > MAX_RANGES
    examples = {example.input: example for part in parts for example in part.examples}
    agreed = all(part.cause == first.cause for part in parts)
    return first.model_copy(
        update={
            "verdict": "fail" if any(part.deviates for part in parts) else "pass",
            "checked": tally.checked,
            "mismatches": tally.mismatches or first.sweep.vector_mismatches,
            "exhaustive": not first.sweep.sampled,
            "cause": first.cause if agreed else None,
            "detail": first.detail if agreed else "",
            "examples": list(examples.values())[:MAX_EXAMPLES],
            "sweep": first.sweep.model_copy(update={"ranges": listed[:MAX_RANGES], "ranges_capped": capped}),
            "fingerprint": fingerprint_text(tally.fingerprint)
            if tally.mismatches
            else first.sweep.vector_fingerprint,
        }
    )
