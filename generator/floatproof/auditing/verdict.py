"""The verdict on one weight: it picks the original, and calls scaled.py or unscaled.py. Workers run this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.compiled.loading import start_kernels
from floatproof.auditing.factors import normalized_values, residual
from floatproof.auditing.faults import (
    all_zeros,
    invalid_other_scales,
    invalid_values,
    missing_scale,
    warnings_of,
)
from floatproof.auditing.integer_scan import Scan
from floatproof.auditing.integers import judge_integers
from floatproof.auditing.outcome import Outcome, combined, failure
from floatproof.auditing.pair import MIN_LINE, Pair, energy
from floatproof.auditing.scaled import judge_scaled
from floatproof.auditing.tally import Peak, Tally
from floatproof.auditing.unscaled import judge_unscaled
from floatproof.catalog.integer import IntegerFormat
from floatproof.catalog.unit import element_of
from floatproof.reports.audit import TensorResult
from floatproof.reports.audit_wording import db_text
from floatproof.sources.checkpoints.integer_weight import DecodedWeight, IntegerWeight
from floatproof.sources.checkpoints.pairing import PairedWeight
from floatproof.sources.checkpoints.weight import MAX_ROW, Weight

_REPAYS_KERNELS = 1 << 25


@dataclass(frozen=True)
class Audited:
    """A weight's outcome, with what it takes to compare the weight with the others."""

    paired: PairedWeight
    """The weight, with only the original that it was judged against."""
    outcome: Outcome
    measures: dict[str, Any]
    """The measured fields of the weight's `TensorResult`."""
    typical: float = 0
    """The largest magnitude of a typical block."""
    peak: Peak | None = None
    code_counts: Array | None = None
    is_deferred: bool = False
    """Whether it is still to be judged, once the factors of its layer are known."""
    partners: tuple[str, ...] = ()
    """The weights that must confirm the factors which it was divided by."""
    is_final: bool = False
    """Whether it is unproved for a reason that no activations can settle."""
    has_checked_input_scale: bool = False

    @property
    def name(self) -> str:
        return self.paired.name

    @property
    def weight(self) -> Weight:
        return self.paired.weight

    @property
    def pair(self) -> Pair | None:
        originals = self.paired.originals
        return Pair(self.weight, originals[0], self.paired.fused) if originals else None

    @property
    def is_scaled(self) -> bool:
        return self.weight.is_scaled

    def result(self) -> TensorResult:
        weight, outcome, codes = self.weight, self.outcome, self.weight.codes
        format = None if isinstance(weight, DecodedWeight) else weight.format
        is_rescaled = self.pair and self.pair.source.is_rescaled
        return TensorResult(
            name=self.name,
            stored_as=codes.name if codes else None,
            shape=weight.as_stored(weight.shape),
            format=format.name if format else codes.dtype if codes else None,
            quantized=weight.is_quantized,
            verdict=outcome.verdict,
            proof=outcome.proof if outcome.passes else None,
            tolerance=outcome.tolerance if outcome.passes else None,
            rescaled=bool(is_rescaled or self.partners),
            recipe=outcome.recipe,
            cause=outcome.cause,
            detail=outcome.detail,
            mismatches=outcome.mismatches.count,
            examples=outcome.mismatches.examples,
            warnings=outcome.warnings,
            **self.measures,
        )


def audit_weights(total: int, paired_weights: Sequence[PairedWeight]) -> list[Audited]:
    """Judge some weights of an audit of `total` values. One that may be rescaled is left to its layer."""
    start_kernels_for(total)
    with np.errstate(all="ignore"):
        return [audit_weight(paired, may_defer=not paired.is_uncalibrated) for paired in paired_weights]


def start_kernels_for(total: int) -> None:
    start_kernels(total, large=_REPAYS_KERNELS)


def audit_weight(paired: PairedWeight, may_defer: bool = False) -> Audited:
    """Judge one weight by its headers and its values, beside its original if it has one."""
    weight = paired.weight
    flaw = combined(weight.flaw and failure(*weight.flaw), invalid_other_scales(weight))
    if weight.format is None or not weight.size or weight.sides.columns > MAX_ROW:
        return Audited(replace(paired, originals=()), flaw or _unpaired(paired, _unread(paired)), {})
    pair, is_far = _pair_of(paired)
    kept = replace(paired, weight=pair.weight, originals=(pair.original,) if pair.original else ())
    if is_far and may_defer:
        return Audited(kept, Outcome("unproved"), {}, is_deferred=True)
    outcome, tally = _judge(pair)
    if isinstance(weight, IntegerWeight) and not outcome.fails and (lesser := weight.flaw_of_zero_points()):
        outcome = failure(*lesser)
    # That the codes are of another format says more than that the config has another.
    if flaw and "wrong_element_format" not in outcome.causes:
        outcome = combined(flaw, None if outcome.cause == "missing_scale" else outcome) or flaw
    outcome = _unpaired(paired, outcome)
    measures: dict[str, Any] = {"checked": tally.size, "nonfinite": tally.nonfinite}
    if pair.original:
        measures |= {
            "sqnr_db": tally.sqnr_db,
            "largest_error": tally.largest_error,
            "clipped": tally.clipped / tally.size,
            "flushed": tally.flushed / tally.size,
        }
    if not outcome.fails:
        outcome = replace(outcome, warnings=warnings_of(pair, tally) | outcome.warnings)
    change = pair.original.undeclared if pair.original and not outcome.fails else ""
    if change:
        words = (
            f"the tensor matches the original after the GGUF converter's change {change}, but that change "
            "is not declared for this architecture"
        )
        outcome = Outcome("unproved", detail=words)
    bits = element_of(weight.format).bits
    counts = (
        tally.code_counts[: 1 << bits] if bits <= 8 and not isinstance(weight.format, IntegerFormat) else None
    )
    small = None if counts is None else counts.astype(np.min_scalar_type(counts.max()))
    is_final = bool(change) or isinstance(weight, DecodedWeight)
    return Audited(kept, outcome, measures, tally.typical, tally.peak, small, is_final=is_final)


def _pair_of(paired: PairedWeight) -> tuple[Pair, bool]:
    """The likeliest original and reading, and whether some rows show that no recipe gives the weight."""
    weight = paired.weight
    pairs = [
        Pair(weight, original, paired.fused, is_uncalibrated=paired.is_uncalibrated)
        for original in paired.originals
    ]
    if not pairs:
        return Pair(weight, None), False
    first = _likeliest(pairs)
    is_far = weight.is_scaled and first.is_far_from_nearest
    if is_far and weight.other_readings:
        other = _likeliest([pair.reading(reading) for pair in pairs for reading in weight.other_readings])
        if 2 * _unexplained(other) < _unexplained(first):
            return other.reading(replace(other.weight, other_readings=(weight,))), other.is_far_from_nearest
    return first, is_far


def _judge(pair: Pair) -> tuple[Outcome, Tally]:
    weight = pair.weight
    has_integers = isinstance(weight.format, IntegerFormat)
    if pair.original and isinstance(weight, DecodedWeight):
        return _judge_decoded(pair)
    if pair.original and has_integers:
        return judge_integers(pair)
    if pair.original:
        return judge_scaled(pair) if weight.is_scaled else judge_unscaled(pair)
    tally = Scan.of(pair, None).tally if has_integers else Tally.of(pair)
    flaw = invalid_values(tally, False) or missing_scale(weight, tally) or all_zeros(weight, tally)
    return flaw or Outcome("pass"), tally


def _judge_decoded(pair: Pair) -> tuple[Outcome, Tally]:
    """The verdict on a weight that only the gguf library can decode. Its error is all that is known of it."""
    tally, codes = Tally.of(pair), pair.weight.codes
    assert codes is not None
    if not tally.noise and not tally.nonfinite:
        return Outcome("pass", recipe="unchanged", proof="exact"), tally
    if tally.noise > tally.signal:
        return failure("different_weights", "the error is larger than the original", tally.size), tally
    detail = (
        f"Floatproof has no rule for {codes.dtype}: "
        f"decoded by the gguf library, its SQNR is {db_text(tally.sqnr_db)} dB"
    )
    return invalid_values(tally, True) or all_zeros(pair.weight, tally) or Outcome(
        "unproved", detail=detail
    ), tally


def _likeliest(pairs: list[Pair]) -> Pair:
    return pairs[0] if len(pairs) == 1 else min(pairs, key=_unexplained)


def _unexplained(pair: Pair) -> float:
    """The share of a weight's sample that is not its original. Factors on its columns do not count."""
    got, inputs = normalized_values(pair.sample)
    if len(pair.weight.shape) < 2 or len(got) < MIN_LINE or not pair.weight.is_scaled:
        return pair.sample_noise
    return residual(got, inputs, "column") / (energy(got) or 1)


def _unpaired(paired: PairedWeight, outcome: Outcome) -> Outcome:
    """The verdict on a tensor that has no original, although an original was given."""
    if paired.is_extra:
        is_added = paired.name.endswith(("bias", "zero_point"))
        if is_added and not outcome.fails and paired.weight.codes and paired.weight.codes.is_all_zeros():
            return Outcome(
                "pass", detail="this tensor is not in the original, and is all zeros", proof="declared"
            )
        return (
            combined(
                failure("extra_tensor", "this tensor is in the checkpoint, but not in the original"), outcome
            )
            or outcome
        )
    if outcome.fails:
        return outcome
    if paired.declared:
        return Outcome("pass", detail=paired.declared, proof="declared")
    return Outcome("unsupported", detail=paired.unpaired) if paired.unpaired else outcome


def _unread(paired: PairedWeight) -> Outcome:
    """The verdict on a tensor whose values are not read: it is empty, too wide, or of an unknown type."""
    weight, codes = paired.weight, paired.weight.codes
    if codes is None:
        return Outcome("unsupported")
    if not weight.size:
        return Outcome("pass", detail="the tensor is empty", proof="exact")
    if weight.format:
        return Outcome("unsupported", detail=f"the rows are longer than the limit of {MAX_ROW:,} values")
    if twin := paired.same_bytes:
        if codes.has_the_bytes_of(twin):
            return Outcome("pass", recipe="unchanged", proof="exact")
        return failure("changed", "the bytes differ from the original's")
    unread = Outcome(
        "unsupported",
        detail=f"Floatproof cannot read this tensor of {codes.dtype}: its type or its layout is unknown",
    )
    return all_zeros(weight, None) or unread
