"""What only shows when a checkpoint's weights are held against one another."""

import statistics
from collections.abc import Callable
from dataclasses import replace

from floatproof.auditing.finding import Blamed, Finding, fault
from floatproof.auditing.resemblance import as_by_awq
from floatproof.auditing.subject import Audited
from floatproof.catalog.schema import LayersEntry
from floatproof.reports.audit import Value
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


def beside_the_original(audited: list[Audited], uncertain_architecture: str | None) -> list[Audited]:
    def unjudged(causes: tuple[str, ...], why: str) -> Callable[[Audited], Finding | None]:
        return lambda one: Finding("unsupported", detail=why) if one.finding.cause in causes else None

    def of_another_model(one: Audited) -> Finding | None:
        is_explained = one.finding.cause in (*_UNEXPLAINED, *_BLAMING_VALUES)
        return fault("different_model", _ANOTHER_MODEL) if is_explained else None

    def after_rescaling(one: Audited) -> Finding | None:
        if one.finding.cause == "rescaled" and not one.finding.passes:
            return as_by_awq(one.finding)
        why = "it differs from the original, as it must if it took in the factors of rescaled columns"
        return unjudged(("changed", "stray_codes"), why)(one) if len(one.weight.shape) == 1 else None

    if any(one.finding.cause == "rescaled" and one.finding.passes for one in audited):
        audited = _revised(audited, after_rescaling)
    if _is_of_another_model(audited):
        return _revised(audited, of_another_model)
    if uncertain_architecture is not None:
        why = f"it differs from the original, as GGUF's converter may mean it to for {uncertain_architecture}"
        return _revised(audited, unjudged(_UNEXPLAINED, why))
    return audited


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
    is_lifted = peak.bulk > max(_WILD_BLOCK * usual, _ORDINARY) or peak.value > max(
        _WILD_VALUE * usual, _ORDINARY
    )
    if is_lifted or peak.value > _BEYOND_ANY_MODEL:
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
