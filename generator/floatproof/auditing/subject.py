"""The audit of one weight. It runs wherever there is a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.compiled.loading import start_kernels
from floatproof.auditing.alone import invalid_other_scales, invalid_values, lacks_its_scale, warnings_of
from floatproof.auditing.finding import Finding, fault
from floatproof.auditing.pair import Pair
from floatproof.auditing.plain import verdict_on_plain
from floatproof.auditing.scaled import verdict_on_scaled
from floatproof.auditing.tally import Peak, Tally
from floatproof.catalog.block import ScaledFormat
from floatproof.reports.audit import TensorResult
from floatproof.sources.checkpoints.pairing import Subject
from floatproof.sources.checkpoints.weight import MAX_ROW, Weight, element_of

_REPAYS_KERNELS = 1 << 25


@dataclass(frozen=True)
class Audited:
    """A finding, with what it takes to hold the weight against the others."""

    subject: Subject
    finding: Finding
    measures: dict[str, Any]
    """Fields of its result."""
    typical: float = 0
    peak: Peak | None = None

    @property
    def weight(self) -> Weight:
        return self.subject.weight

    @property
    def is_scaled(self) -> bool:
        return isinstance(self.weight.format, ScaledFormat)

    def result(self) -> TensorResult:
        weight, finding, codes = self.weight, self.finding, self.weight.codes
        measures = self.measures
        if finding.verdict == "unsupported":
            measures = {"checked": measures.get("checked", 0)}
        elif finding.passes and finding.rescaling:
            # Against the original as it is, the others would only mislead.
            measures = {"checked": measures["checked"], "sqnr_db": finding.rescaling.sqnr_db}
        is_quantized = codes and not codes.is_wide_float and (len(codes.shape) > 1 or weight.scales)
        return TensorResult(
            name=self.subject.name,
            stored_as=codes.name if codes else None,
            shape=list(weight.shape),
            format=weight.format.name if weight.format else codes.dtype if codes else None,
            quantized=bool(is_quantized and codes and codes.dtype not in ("I64", "BOOL")),
            verdict=finding.verdict,
            recipe=finding.recipe,
            cause=finding.cause,
            detail=finding.detail,
            mismatches=finding.blamed.count,
            examples=finding.blamed.examples,
            warnings=finding.warnings,
            **measures,
        )


def audit_subjects(total: int, subjects: Sequence[Subject]) -> tuple[list[Audited], dict[str, Array]]:
    """With the uses of each code of each element. The whole audit has `total` values."""
    start_kernels(total, large=_REPAYS_KERNELS)
    audited: list[Audited] = []
    counts: dict[str, Array] = {}
    for subject in subjects:
        with np.errstate(all="ignore"):
            one, tally = _audit(subject)
        audited.append(one)
        if tally and one.weight.format and (element := element_of(one.weight.format)).bits <= 8:
            counts[element.name] = counts.get(element.name, 0) + tally.code_counts[: 1 << element.bits]
    return audited, counts


def _audit(subject: Subject) -> tuple[Audited, Tally | None]:
    weight = subject.weight
    flaw = fault(*weight.flaw) if weight.flaw else invalid_other_scales(weight)
    if weight.format is None or not weight.size or weight.sides.columns > MAX_ROW:
        return Audited(subject, flaw or _unread(subject), {}), None
    pair, finding, tally = _judge(subject)
    # That the codes are of another format says more than that the config has another.
    if flaw and finding.cause != "wrong_element_format":
        finding = flaw
    elif subject.unpaired and finding.passes:
        finding = Finding("unsupported", detail=f"{subject.unpaired}, so it was only audited alone")
    measures: dict[str, Any] = {"checked": tally.size}
    if pair.original:
        measures |= {
            "sqnr_db": tally.sqnr_db,
            "largest_error": tally.largest_error,
            "clipped": tally.clipped / tally.size,
            "flushed": tally.flushed / tally.size,
        }
    if finding.verdict != "fail" and not finding.rescaling:
        finding = replace(finding, warnings=warnings_of(pair, tally) | finding.warnings)
    kept = Subject(subject.name, pair.weight)
    return Audited(kept, finding, measures, tally.typical, tally.peak), tally


def _judge(subject: Subject) -> tuple[Pair, Finding, Tally]:
    weight = subject.weight
    if not subject.originals:
        pair = Pair(weight, None)
        tally = Tally.of(pair)
        return pair, invalid_values(tally, False) or lacks_its_scale(weight, tally) or Finding("pass"), tally
    pairs = [Pair(weight, original, subject.fused) for original in subject.originals]
    first = _likeliest(pairs)
    verdict_on = verdict_on_scaled if isinstance(weight.format, ScaledFormat) else verdict_on_plain
    found = (first, *verdict_on(first))
    if not found[1].passes and weight.other_readings:
        other = _likeliest([pair.reading(reading) for pair in pairs for reading in weight.other_readings])
        if (again := verdict_on(other))[0].passes:
            return replace(other, weight=replace(other.weight, other_readings=(weight,))), *again
    return found


def _likeliest(pairs: list[Pair]) -> Pair:
    if len(pairs) == 1:
        return pairs[0]
    return min(pairs, key=lambda pair: sum(band.noise for band in pair.spaced_bands(2)))


def _unread(subject: Subject) -> Finding:
    weight, codes = subject.weight, subject.weight.codes
    assert codes is not None
    if not weight.size:
        return Finding("pass", detail="it is empty")
    if weight.format:
        return Finding("unsupported", detail=f"its rows are longer than the limit of {MAX_ROW:,} values")
    if twin := subject.same_bytes:
        if codes.has_the_bytes_of(twin):
            return Finding("pass", recipe="unchanged")
        return fault("changed", "its bytes differ from the original's")
    return Finding("unsupported", detail=f"{codes.dtype} is an integer format, or not one that is read")
