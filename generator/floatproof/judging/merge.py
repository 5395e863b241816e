"""Joins the reports of an exhaustive check's shards."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path

from floatproof.catalog.errors import InputError
from floatproof.judging.result import merged, result_of
from floatproof.operations.accuracy import joined_accuracy
from floatproof.operations.evidence import Evidence, Scope
from floatproof.reports.schema import Report, Result, Sweep

_COUNTED = {"verdict", "checked", "mismatches", "fingerprint", "examples", "sweep", "findings"}
_SAME_IN_EACH_SHARD = set(Sweep.model_fields) - {"ranges", "ranges_capped"}
_UNLISTED_RANGE = (-2, -2)
"""A range that stands for the ranges that a capped list left out."""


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
        "the conversions": [result.key for result in report.results],
    }


def _joined(parts: Sequence[Result]) -> Result:
    if errors := [part for part in parts if part.verdict == "error"]:
        return errors[0]
    first = parts[0]
    bases = [part.sweep and part.sweep.model_dump(include=_SAME_IN_EACH_SHARD) for part in parts]
    if any(basis != bases[0] for basis in bases):
        raise InputError(
            f"the shards of {first.name} do not match: the target or the options differed between them"
        )
    if first.sweep is None:
        return next((part for part in parts if part.is_problem), first)
    facts = first.model_dump(exclude=_COUNTED)
    fingerprint = int(first.sweep.vector_fingerprint or "0", 16)
    vectors = Evidence(mismatches=first.sweep.vector_mismatches, fingerprint=fingerprint, facts=facts)
    # One operand's width is not stored: that of its hex digits serves.
    digits = max((len(span.first) for part in parts if part.sweep for span in part.sweep.ranges), default=0)
    scope = Scope(
        first.sweep.sampled, first.sweep.mode, tuple(first.sweep.operand_bits or [4 * digits]), False
    )
    joined = result_of(sum((_swept(part, scope) for part in parts), vectors))
    # The shards share the vectors' models, and each may have found outputs that those do not explain.
    least_explained = min(parts, key=lambda part: (part.cause is not None, -len(part.findings)))
    found: dict[str, object] = {
        "cause": least_explained.cause,
        "detail": least_explained.detail,
        "findings": merged(parts),
    }
    if measured := [part.accuracy for part in parts if part.accuracy]:
        accuracy = reduce(joined_accuracy, measured)
        found |= {"accuracy": accuracy, "max_ulp": accuracy.largest_error}
    return joined.model_copy(update=found)


def _swept(shard: Result, scope: Scope) -> Evidence:
    def number(operands: str) -> int:
        total = 0
        for word, bits in zip(operands.split(), scope.operand_bits, strict=False):
            total = (total << bits) | int(word, 16)
        return total

    assert shard.sweep is not None
    ranges = [(number(span.first), number(span.last)) for span in shard.sweep.ranges]
    if shard.sweep.ranges_capped:
        ranges.append(_UNLISTED_RANGE)
    fingerprint = int(shard.fingerprint or "0", 16)
    swept = Evidence(shard.checked, shard.mismatches, fingerprint, scope=scope, ranges=tuple(ranges))
    return Evidence(examples=tuple(shard.examples), swept=swept)
