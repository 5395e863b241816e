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
    code_counts: Array | None = None
    is_put_off: bool = False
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
        return Pair(self.weight, originals[0], self.subject.fused) if originals else None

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


def audit_subjects(total: int, subjects: Sequence[Subject]) -> list[Audited]:
    """The whole audit has `total` values. A weight that may be rescaled is put off for its layer to judge."""
    start_kernels_for(total)
    with np.errstate(all="ignore"):
        return [audit_subject(subject, puts_off=not subject.is_plain) for subject in subjects]


def start_kernels_for(total: int) -> None:
    start_kernels(total, large=_REPAYS_KERNELS)


def audit_subject(subject: Subject, puts_off: bool = False) -> Audited:
    weight = subject.weight
    flaw = all_of(weight.flaw and fault(*weight.flaw), invalid_other_scales(weight))
    if weight.format is None or not weight.size or weight.sides.columns > MAX_ROW:
        return Audited(replace(subject, originals=()), flaw or _unpaired(subject, _unread(subject)), {})
    pair, is_far = _pair_of(subject)
    kept = replace(subject, weight=pair.weight, originals=(pair.original,) if pair.original else ())
    if is_far and puts_off:
        return Audited(kept, Finding("unproved"), {}, is_put_off=True)
    finding, tally = _judge(pair)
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
    counts = tally.code_counts[: 1 << bits] if (bits := element_of(weight.format).bits) <= 8 else None
    small = None if counts is None else counts.astype(np.min_scalar_type(counts.max()))
    return Audited(kept, finding, measures, tally.typical, tally.peak, small, is_final=bool(change))


def _pair_of(subject: Subject) -> tuple[Pair, bool]:
    """The likeliest original and reading, and whether a glance shows that no recipe gives the weight."""
    weight = subject.weight
    pairs = [Pair(weight, one, subject.fused, is_plain=subject.is_plain) for one in subject.originals]
    if not pairs:
        return Pair(weight, None), False
    first = _likeliest(pairs)
    is_far = isinstance(weight.format, ScaledFormat) and first.is_far_from_nearest
    if is_far and weight.other_readings:
        other = _likeliest([pair.reading(reading) for pair in pairs for reading in weight.other_readings])
        if 2 * _unexplained(other) < _unexplained(first):
            return other.reading(replace(other.weight, other_readings=(weight,))), other.is_far_from_nearest
    return first, is_far


def _judge(pair: Pair) -> tuple[Finding, Tally]:
    weight = pair.weight
    if pair.original:
        return verdict_on_scaled(pair) if isinstance(weight.format, ScaledFormat) else verdict_on_plain(pair)
    tally = Tally.of(pair)
    flaw = invalid_values(tally, False) or lacks_its_scale(weight, tally) or all_zeros(weight, tally)
    return flaw or Finding("pass"), tally


def _likeliest(pairs: list[Pair]) -> Pair:
    return pairs[0] if len(pairs) == 1 else min(pairs, key=_unexplained)


def _unexplained(pair: Pair) -> float:
    """The share of a weight's sample that is not its original. Factors on its columns do not count."""
    got, inputs = joined(pair.sample)
    if len(pair.weight.shape) < 2 or len(got) < SHORTEST or not isinstance(pair.weight.format, ScaledFormat):
        return pair.sample_noise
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
