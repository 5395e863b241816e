"""What only shows when a checkpoint's weights are held against one another."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from floatproof.auditing.finding import Blamed, Finding, fault
from floatproof.auditing.rescaling import excused, has_a_partner
from floatproof.auditing.subject import Audited
from floatproof.catalog.schema import LayersEntry
from floatproof.reports.audit import Value, layer_of
from floatproof.sources.checkpoints.pairing import fused_with

_UNEXPLAINED = ("different_weights", "changed", "different_shape", "missing_tensor")
_BLAMING_VALUES = (
    "stray_codes",
    "wrong_codes",
    "stray_scales",
    "scale_clips",
    "scale_wastes_range",
)
_ANOTHER_MODEL = (
    "the original is another model or another version of this one, or else the weights were rotated before "
    "they were quantized. No code is blamed."
)
_WILD_BLOCK, _WILD_VALUE, _VANISHING = 2.0**7, 2.0**16, 2.0**-16
"""Times the largest magnitude of a typical block."""
_ORDINARY, _BEYOND_ANY_MODEL = 4, 65504


def _revised(audited: list[Audited], revise: Callable[[Audited], Finding | None]) -> list[Audited]:
    return [replace(one, finding=revise(one) or one.finding) for one in audited]


def beside_the_original(
    audited: list[Audited], uncertain_architecture: str | None, is_whole: bool
) -> list[Audited]:
    def of_another_model(one: Audited) -> Finding | None:
        is_explained = one.finding.cause in (*_UNEXPLAINED, *_BLAMING_VALUES)
        return fault("different_model", _ANOTHER_MODEL) if is_explained else None

    def by_the_converter(one: Audited) -> Finding | None:
        why = f"it differs from the original, as GGUF's converter may mean it to for {uncertain_architecture}"
        return Finding("unsupported", detail=why) if one.finding.cause in _UNEXPLAINED else None

    audited = _laid_out_alike(_calibrated_alike(_with_their_partners(audited, is_whole)))
    if _is_of_another_model(audited):
        return _revised(audited, of_another_model)
    return audited if uncertain_architecture is None else _revised(audited, by_the_converter)


def _with_their_partners(audited: list[Audited], is_whole: bool) -> list[Audited]:
    """What the rescaled columns of a layer's weights excuse in its other tensors."""
    found, broken = defaultdict(list), set()
    for one in audited:
        if one.finding.passes and one.finding.rescaling:
            found[layer_of(one.subject.name)].append(one.finding.rescaling.columns)
        elif one.is_scaled and not (one.finding.passes or one.finding.rescaling):
            broken.add(layer_of(one.subject.name))
    columns = {layer: np.array(factors) for layer, factors in found.items()}

    def revise(one: Audited) -> Finding | None:
        finding, layer = one.finding, layer_of(one.subject.name)
        others, may_hide_a_partner = columns.get(layer), layer in broken or not is_whole
        if finding.may_hold_factors and (others is not None or (columns and may_hide_a_partner)):
            why = "it differs from the original, as it must if it took in the factors of rescaled columns"
            return Finding("unsupported", detail=why)
        if finding.passes or not finding.rescaling:
            return None
        if others is not None and has_a_partner(finding.rescaling, others):
            return excused(finding.rescaling)
        if finding.cause == "rescaled" and one.is_scaled and may_hide_a_partner:
            why = "which only the rest of its layer can excuse, and some of that is broken or left out"
            return Finding("unsupported", detail=f"{finding.rescaling.words}, {why}")
        return None

    return _revised(audited, revise)


def _calibrated_alike(audited: list[Audited]) -> list[Audited]:
    """Where a few of a layer's inputs are huge, calibration moves few codes, and far. That looks corrupt."""
    passing = [one.finding for one in audited if one.is_scaled and one.finding.passes]
    if 2 * sum(bool(finding.calibration) for finding in passing) <= len(passing):
        return audited

    def revise(one: Audited) -> Finding | None:
        is_excused = one.finding.calibration and one.finding.cause in ("stray_codes", "wrong_codes")
        return Finding("pass", detail=one.finding.calibration) if is_excused else None

    return _revised(audited, revise)


def _laid_out_alike(audited: list[Audited]) -> list[Audited]:
    """Without a config, the original has decided each weight's layout. A loader takes one for them all."""
    inferred = [one.weight for one in audited if one.finding.passes and one.weight.other_readings]
    uses = Counter((weight.format, weight.layout, weight.scale_layout) for weight in inferred)
    usual = {format: layouts for (format, *layouts), _ in reversed(uses.most_common())}

    def revise(one: Audited) -> Finding | None:
        weight, own = one.weight, [one.weight.layout, one.weight.scale_layout]
        if not (one.finding.passes and weight.other_readings) or usual[weight.format] == own:
            return None
        cause = "different_scale_layout" if usual[weight.format][1] != own[1] else "swapped_nibbles"
        detail = f"it is {' and '.join(own)}, and the other weights are {' and '.join(usual[weight.format])}"
        return fault(cause, detail, weight.size)

    return _revised(audited, revise)


def _is_of_another_model(audited: list[Audited]) -> bool:
    """One proved quantization shows that it is not."""
    if any(one.is_scaled and one.finding.recipe for one in audited):
        return False
    compared = [
        one for one in audited if one.measures.get("clipped") is not None or one.finding.cause in _UNEXPLAINED
    ]
    present = [one for one in compared if one.finding.cause != "missing_tensor"] or compared
    for group in (present, [one for one in present if not one.is_scaled]):
        odd = [one for one in group if one.finding.cause in _UNEXPLAINED]
        if len(odd) > 1 and 2 * sum(one.weight.size for one in odd) > sum(one.weight.size for one in group):
            return True
    return False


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
