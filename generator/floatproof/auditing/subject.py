"""The audit of one weight. It runs wherever there is a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.compiled.loading import start_kernels
from floatproof.auditing.alone import (
    all_zeros,
    invalid_other_scales,
    invalid_values,
    lacks_its_scale,
    warnings_of,
)
from floatproof.auditing.factors import joined, left_over
from floatproof.auditing.finding import Finding, all_of, fault
from floatproof.auditing.pair import SHORTEST, Pair, energy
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
    """Of its originals, only the one that it was judged against is left."""
    finding: Finding
    measures: dict[str, Any]
    """Fields of its result."""
    typical: float = 0
    peak: Peak | None = None
    is_certain: bool = True
    """Whether shapes alone told which way round its original lies."""
    partners: tuple[str, ...] = ()
    """The weights that must confirm the factors which it was divided by."""
    is_final: bool = False
    """Whether it is unproved for a reason that no activations can settle."""
    has_checked_input_scale: bool = False

    @property
    def weight(self) -> Weight:
        return self.subject.weight

    @property
    def pair(self) -> Pair | None:
        originals = self.subject.originals
        return Pair(self.weight, originals[0], self.subject.fused) if originals and self.measures else None

    @property
    def is_scaled(self) -> bool:
        return isinstance(self.weight.format, ScaledFormat)

    def result(self) -> TensorResult:
        weight, finding, codes = self.weight, self.finding, self.weight.codes
        is_rescaled = self.pair and self.pair.source.is_rescaled
        return TensorResult(
            name=self.subject.name,
            stored_as=codes.name if codes else None,
            shape=weight.as_stored(weight.shape),
            format=weight.format.name if weight.format else codes.dtype if codes else None,
            quantized=weight.is_quantized,
            verdict=finding.verdict,
            proof=finding.proof if finding.passes else None,
            rescaled=bool(is_rescaled or self.partners),
            recipe=finding.recipe,
            cause=finding.cause,
            detail=finding.detail,
            mismatches=finding.blamed.count,
            examples=finding.blamed.examples,
            warnings=finding.warnings,
            **self.measures,
        )


def audit_subjects(total: int, subjects: Sequence[Subject]) -> tuple[list[Audited], dict[str, Array]]:
    """With the uses of each code of each element. The whole audit has `total` values."""
    start_kernels(total, large=_REPAYS_KERNELS)
    audited: list[Audited] = []
    counts: dict[str, Array] = {}
    for subject in subjects:
        with np.errstate(all="ignore"):
            one, tally = audit_subject(subject)
        audited.append(one)
        if tally and one.weight.format and (element := element_of(one.weight.format)).bits <= 8:
            counts[element.name] = counts.get(element.name, 0) + tally.code_counts[: 1 << element.bits]
    return audited, counts


def audit_subject(subject: Subject) -> tuple[Audited, Tally | None]:
    weight = subject.weight
    flaw = all_of(weight.flaw and fault(*weight.flaw), invalid_other_scales(weight))
    if weight.format is None or not weight.size or weight.sides.columns > MAX_ROW:
        return Audited(subject, flaw or _unpaired(subject, _unread(subject)), {}), None
    pair, finding, tally = _judge(subject)
    # That the codes are of another format says more than that the config has another.
    if flaw and "wrong_element_format" not in finding.causes:
        finding = all_of(flaw, None if finding.cause == "missing_scale" else finding) or flaw
    finding = _unpaired(subject, finding)
    measures: dict[str, Any] = {"checked": tally.size, "nonfinite": tally.nonfinite}
    if pair.original:
        measures |= {
            "sqnr_db": tally.sqnr_db,
            "largest_error": tally.largest_error,
            "clipped": tally.clipped / tally.size,
            "flushed": tally.flushed / tally.size,
        }
    if not finding.fails:
        finding = replace(finding, warnings=warnings_of(pair, tally) | finding.warnings)
    change = pair.original.undeclared if pair.original and not finding.fails else ""
    if change:
        words = f"it fits the converter's change {change}, which no catalog declares for this architecture"
        finding = Finding("unproved", detail=words)
    kept = replace(subject, weight=pair.weight, originals=(pair.original,) if pair.original else ())
    is_certain = len({one.first.is_transposed for one in subject.originals}) < 2
    return Audited(
        kept, finding, measures, tally.typical, tally.peak, is_certain, is_final=bool(change)
    ), tally


def _judge(subject: Subject) -> tuple[Pair, Finding, Tally]:
    weight = subject.weight
    if not subject.originals:
        pair = Pair(weight, None)
        tally = Tally.of(pair)
        flaw = invalid_values(tally, False) or lacks_its_scale(weight, tally) or all_zeros(weight, tally)
        return pair, flaw or Finding("pass"), tally
    pairs = [Pair(weight, original, subject.fused) for original in subject.originals]
    first = _likeliest(pairs)
    verdict_on = verdict_on_scaled if isinstance(weight.format, ScaledFormat) else verdict_on_plain
    found = (first, *verdict_on(first))
    if found[1].fails and weight.other_readings:
        other = _likeliest([pair.reading(reading) for pair in pairs for reading in weight.other_readings])
        if 2 * _unexplained(other) < _unexplained(first):
            return replace(other, weight=replace(other.weight, other_readings=(weight,))), *verdict_on(other)
    return found


def _likeliest(pairs: list[Pair]) -> Pair:
    return pairs[0] if len(pairs) == 1 else min(pairs, key=_unexplained)


def _unexplained(pair: Pair) -> float:
    """The share of a weight's sample that is not its original. Factors on its columns do not count."""
    got, inputs = joined(pair.sample)
    if len(pair.weight.shape) < 2 or len(got) < SHORTEST or not isinstance(pair.weight.format, ScaledFormat):
        return sum(band.noise for band in pair.sample)
    return left_over(got, inputs, "column") / (energy(got) or 1)


def _unpaired(subject: Subject, finding: Finding) -> Finding:
    """The verdict on a tensor that has no original, although an original was given."""
    if subject.is_extra:
        is_added = subject.name.endswith(("bias", "zero_point"))
        if is_added and not finding.fails and subject.weight.codes and subject.weight.codes.is_all_zeros():
            return Finding(
                "pass", detail="the original has none, and this one is all zeros", proof="declared"
            )
        return (
            all_of(fault("extra_tensor", "the checkpoint has it, and the original does not"), finding)
            or finding
        )
    if finding.fails:
        return finding
    if subject.declared:
        return Finding("pass", detail=subject.declared, proof="declared")
    return Finding("unsupported", detail=subject.unpaired) if subject.unpaired else finding


def _unread(subject: Subject) -> Finding:
    weight, codes = subject.weight, subject.weight.codes
    if codes is None:
        return Finding("unsupported")
    if not weight.size:
        return Finding("pass", detail="it is empty", proof="exact")
    if weight.format:
        return Finding("unsupported", detail=f"its rows are longer than the limit of {MAX_ROW:,} values")
    if twin := subject.same_bytes:
        if codes.has_the_bytes_of(twin):
            return Finding("pass", recipe="unchanged", proof="exact")
        return fault("changed", "its bytes differ from the original's")
    unread = Finding("unsupported", detail=f"{codes.dtype} is an integer format, or a type that is not read")
    return all_zeros(weight, None) or unread
