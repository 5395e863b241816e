"""What only shows when a checkpoint's weights are held against one another."""

import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from floatproof.auditing.finding import Blamed, Finding, all_of, fault
from floatproof.auditing.mixups import with_mixups_named
from floatproof.auditing.subject import Audited
from floatproof.catalog.schema import LayersEntry
from floatproof.reports.audit import Value
from floatproof.reports.audit_wording import grouped
from floatproof.sources.checkpoints.pairing import fused_with

_UNEXPLAINED = {"different_weights", "changed", "different_shape", "missing_tensor", "extra_tensor"}
_BLAMING_VALUES = {
    "stray_codes",
    "wrong_codes",
    "stray_scales",
    "scale_clips",
    "scale_wastes_range",
    "rescaled",
}
_ANOTHER_MODEL = (
    "the original is another model or another version of this one, or else the weights were rotated before "
    "they were quantized. No code is blamed."
)
_WILD_BLOCK, _WILD_VALUE, _VANISHING = 2.0**7, 2.0**16, 2.0**-16
"""Times the largest magnitude of a typical block."""
_ORDINARY, _BEYOND_ANY_MODEL = 4, 65504


def _revised(audited: list[Audited], revise: Callable[[Audited], Finding | None]) -> list[Audited]:
    return [replace(one, finding=revise(one) or one.finding) for one in audited]


def beside_the_original(audited: list[Audited]) -> list[Audited]:
    audited = with_mixups_named(_turned_alike(_laid_out_alike(audited)))

    def of_another_model(one: Audited) -> Finding | None:
        is_explained = one.finding.fails and one.finding.causes <= _UNEXPLAINED | _BLAMING_VALUES
        return fault("different_model", _ANOTHER_MODEL) if is_explained else None

    return _revised(audited, of_another_model) if _is_of_another_model(audited) else audited


def confirmed(audited: list[Audited]) -> list[Audited]:
    """Any norm is its original under some factors. So a partner passes only beside a weight that has them."""
    passing = {one.subject.name for one in audited if one.finding.passes}

    def revise(one: Audited) -> Finding | None:
        if not (one.partners and one.finding.passes) or passing.intersection(one.partners):
            return None
        return Finding(
            "unproved",
            detail=f"no weight that passes confirms its factors: {one.partners[0]} should have them",
        )

    return _revised(audited, revise)


def is_plainly_rounded(audited: list[Audited]) -> bool:
    """Whether most scaled weights are not calibrated. Only then are a few moved codes a fault.

    Where a few of a layer's inputs are huge, GPTQ moves few codes too.
    """
    findings = [one.finding for one in audited if one.is_scaled and one.pair]
    return 2 * sum(finding.is_calibrated for finding in findings) < len(findings)


def _turned_alike(audited: list[Audited]) -> list[Audited]:
    """A square matrix fits its original both ways round. It must lie as the others of its kind do."""

    def kind(one: Audited) -> tuple[int, bool] | None:
        is_matrix = one.pair and len(one.weight.shape) > 1 and not one.finding.fails
        is_open = is_matrix and one.subject.may_be_transposed
        return (len(one.weight.shape), one.is_scaled) if is_open else None

    def is_turned(one: Audited) -> bool:
        return one.subject.originals[0].first.is_transposed

    usual = {}
    for key, group in grouped(audited, kind).items():
        voters = [one for one in group if not one.subject.is_square] or group
        usual[key] = key and 2 * sum(map(is_turned, voters)) > len(voters)

    def revise(one: Audited) -> Finding | None:
        if kind(one) is None or is_turned(one) == usual[kind(one)]:
            return None
        return fault("transposed", "it is transposed, unlike the other weights of its kind", one.weight.size)

    return _revised(audited, revise)


def _laid_out_alike(audited: list[Audited]) -> list[Audited]:
    """Without a config, the original has decided each weight's layout. A loader takes one for them all."""
    inferred = [one.weight for one in audited if not one.finding.fails and one.weight.other_readings]
    uses = Counter((weight.format, weight.layout, weight.scale_layout) for weight in inferred)
    usual = {format: layouts for (format, *layouts), _ in reversed(uses.most_common())}

    def revise(one: Audited) -> Finding | None:
        weight, own = one.weight, [one.weight.layout, one.weight.scale_layout]
        if not weight.other_readings or usual.get(weight.format, own) == own:
            return None
        cause = "different_scale_layout" if usual[weight.format][1] != own[1] else "swapped_nibbles"
        detail = f"it is {' and '.join(own)}, and the other weights are {' and '.join(usual[weight.format])}"
        return all_of(fault(cause, detail, weight.size), one.finding)

    return _revised(audited, revise)


def _is_of_another_model(audited: list[Audited]) -> bool:
    """Whether most values differ without a cause, in all the tensors or in the unscaled ones."""
    if any(one.is_scaled and one.finding.passes and one.pair for one in audited):
        return False

    def mostly_differ(group: list[Audited]) -> bool:
        differing = sum(one.weight.size for one in group if one.finding.causes & _UNEXPLAINED)
        are_several = sum(not one.finding.passes for one in group) > 1
        return are_several and 2 * differing > sum(one.weight.size for one in group)

    compared = [one for one in audited if one.pair or one.finding.cause == "different_shape"] or audited
    return mostly_differ(compared) or mostly_differ([one for one in compared if not one.is_scaled])


def without_an_original(audited: list[Audited]) -> list[Audited]:
    typicals = [one.typical for one in audited if one.is_scaled and one.typical]
    usual = statistics.median_low(typicals) if typicals else 0
    return _revised(
        audited, lambda one: _out_of_line(one, usual) if one.is_scaled and one.finding.passes else None
    )


def _out_of_line(one: Audited, usual: float) -> Finding | None:
    peak, weight = one.peak, one.weight
    if not (peak and peak.value):
        return None
    is_block_lifted = peak.bulk > max(_WILD_BLOCK * usual, _ORDINARY)
    is_value_wild = peak.value > min(max(_WILD_VALUE * usual, _ORDINARY), _BEYOND_ANY_MODEL)
    if is_block_lifted or is_value_wild:
        detail = f"a scale lifts its block to {peak.value:.3g}, where a typical block ends near {usual:.2g}"
        return fault(
            "wild_scale", detail, Blamed(1, [Value(place=list(peak.place), got=f"{peak.value:.7g}")])
        )
    if peak.value > _VANISHING * usual:
        return None
    detail = f"its values end at {peak.value:.3g}, where those of a typical block end near {usual:.2g}"
    if weight.tensor_scale or weight.grid == (1, 1):
        return fault("wild_scale", f"under its one scale, {detail}", weight.size)
    return replace(one.finding, warnings=one.finding.warnings | {"tiny_values": detail})


def among_themselves(audited: list[Audited], layers: LayersEntry) -> list[Audited]:
    by_name = {one.subject.name: one.weight for one in audited if one.is_scaled and one.weight.tensor_scale}

    def with_warning(one: Audited) -> Finding | None:
        names = fused_with(one.subject.name, layers) if one.subject.name in by_name else ()
        group = [by_name[name] for name in names if name in by_name]
        matrices = range(one.weight.sides.matrices if group else 0)
        if all(len({weight.tensor_scale_of(matrix) for weight in group}) == 1 for matrix in matrices):
            return None
        words = (
            "its tensor scale differs from those of its fused group, and a loader that joins them keeps one"
        )
        return replace(one.finding, warnings=one.finding.warnings | {"unshared_tensor_scale": words})

    return _revised(audited, with_warning)
