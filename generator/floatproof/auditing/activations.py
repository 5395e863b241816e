"""Judges a weight, and the scale of its inputs, on recorded inputs of its module."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.blocks import quantize
from floatproof.arrays.magnitudes import rounded, values_of
from floatproof.auditing.faults import TWICE
from floatproof.auditing.finding import Finding, all_of, fault
from floatproof.auditing.output_error import by_output_error
from floatproof.auditing.pair import row_energies
from floatproof.auditing.subject import Audited
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError, quoted
from floatproof.exact.recipes import CAST
from floatproof.sources.checkpoints.claims import bare
from floatproof.sources.checkpoints.config import refuse_pointer
from floatproof.sources.checkpoints.pairing import Subject
from floatproof.sources.checkpoints.safetensors_file import read_safetensors
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import Weight, module_of

_MOST_VALUES = 1 << 26
_CLIPPED, _UNUSED = 2, 8
"""Other inputs than the calibration's reach further or less far. Past these factors they confirm no scale."""


class Activations:
    """A safetensors file with a matrix of inputs, rows by input channels, for each module's name."""

    def __init__(self, given: str | os.PathLike[str], subjects: Sequence[Subject]) -> None:
        self.path = path = Path(given)
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        refuse_pointer(path)
        by_module = {bare(module_of(one.name)): one for one in read_safetensors(path).tensors}
        names_given = (one.name for one in by_module.values())
        self.by_weight: dict[str, Stored] = {}
        for subject in (one for one in subjects if isinstance(one.weight.format, ScaledFormat)):
            names = (bare(module_of(name)) for name in (subject.name, subject.weight.name))
            if stored := next(filter(None, map(by_module.get, names)), None):
                _, rows, columns = subject.weight.sides
                # A weight without an original has the wrong shape itself, or is extra.
                if subject.originals:
                    self._check(stored, rows if subject.inputs_are_rows else columns)
                self.by_weight[subject.name] = stored
        if not self.by_weight:
            modules = (module_of(one.name) for one in subjects if one.weight.is_quantized)
            due = next((f" The checkpoint has {quoted(module)}, for example." for module in modules), "")
            found = next((f" It has {quoted(name)}." for name in names_given), "")
            raise InputError(
                f"{path}: none of its names matches a module with a quantized float weight.{found}{due}"
            )

    def _check(self, stored: Stored, channels: int) -> None:
        if not stored.is_wide_float or stored.shape[-1:] != (channels,) or not stored.count:
            raise InputError(
                f"{self.path}: {stored.name} is {stored}, where floats of shape [rows, {channels}] are due"
            )
        if stored.count > _MOST_VALUES:
            raise InputError(
                f"{self.path}: {stored.name} is over the limit of {_MOST_VALUES:,} values. Keep fewer rows."
            )


def needs_inputs(one: Audited) -> bool:
    return bool(one.pair and one.is_scaled and (_is_open(one) or one.weight.other_scales))


def _is_open(one: Audited) -> bool:
    """Whether a weight is calibrated, or passes under factors that may do harm."""
    is_rescaled = bool(one.pair and one.pair.source.is_rescaled)
    return is_rescaled if one.finding.passes else one.finding.verdict == "unproved" and not one.is_final


def input_scale_of(weight: Weight) -> float | None:
    """As it multiplies. Of two levels, the outer one comes last."""
    stored = weight.other_scales[-1] if weight.other_scales and weight.format else None
    if not (stored and stored.format and stored.count == 1):
        return None
    scale = float(values_of(stored.items(0, 1), stored.format)[0])
    return (1 / scale if weight.scales_divide else scale) if 0 < scale < math.inf else None


def judge_on_inputs(items: Sequence[tuple[Audited, Stored]]) -> list[Audited]:
    with np.errstate(all="ignore"):
        return [_judged(one, _read(stored)) for one, stored in items]


def _read(stored: Stored) -> Array:
    assert stored.format
    inputs = values_of(stored.items(0, stored.count), stored.format).reshape(-1, stored.shape[-1])
    if not np.isfinite(inputs).all():
        raise InputError(f"{stored.path}: {stored.name} holds NaN or Inf")
    return inputs


def _judged(one: Audited, inputs: Array) -> Audited:
    assert one.pair
    finding, original, is_turned = one.finding, one.pair.source, one.subject.inputs_are_rows
    # The inputs were recorded on the original. The checkpoint's partner divides them by the factors.
    factors = original.row_factors if is_turned else original.column_factors
    divisors = factors.values if factors else np.ones((1, 1))
    if _is_open(one):
        findings = [
            by_output_error(finding, replace(one.pair, only=matrix), inputs, is_turned)
            for matrix in one.pair.matrices
        ]
        finding = min(findings, key=lambda one: (not one.fails, one.passes))
    if not (one.weight.other_scales and inputs.any()):
        return replace(one, finding=finding)
    if (scale := input_scale_of(one.weight)) is None:
        detail = f"its input scale is {one.weight.other_scales[-1]}, and only a single float can be checked"
        return replace(one, finding=Finding("unproved", detail=detail) if finding.passes else finding)
    if doubt := _input_scale(one.weight, scale, inputs / divisors.min(axis=0)):
        finding = all_of(finding, doubt) or (doubt if finding.passes else finding)
    return replace(one, finding=finding, has_checked_input_scale=True)


def _input_scale(weight: Weight, scale: float, inputs: Array) -> Finding | None:
    """Beside the scale that these inputs would get: their largest magnitude over the format's."""
    format = weight.format
    assert isinstance(format, ScaledFormat)
    element = format.element if format.element.bits == 8 else builtin("float8_e4m3fn")
    largest = float(format.element.max * format.scale.max) if format.tensor_scale else float(element.max)

    def noises(scale: float) -> Array:
        if format.tensor_scale:
            scale = float(np.clip(scale, np.finfo(np.float32).tiny, np.finfo(np.float32).max))
            return row_energies(quantize(inputs, format, tensor_scale=scale).dequantize() - inputs)
        return row_energies(rounded(inputs / scale, element, CAST) * scale - inputs)

    amax, is_used = float(np.abs(inputs).max()), inputs.any(axis=1)
    words = f"covers inputs up to {scale * largest:.3g}, and the recorded inputs reach {amax:.3g}"
    worse = int((noises(scale) > TWICE * noises(amax / largest)).sum())
    is_harmful, is_near = 2 * worse > is_used.sum(), 1 / _UNUSED <= amax / (scale * largest) <= _CLIPPED
    if is_harmful and not is_near:
        harm = f"In {worse:,} of {len(inputs):,} rows, that more than doubles the energy of their error"
        return fault("wrong_input_scale", f"its input scale {words}. {harm}")
    if is_harmful or not is_near:
        advice = "Inputs from the calibration's own texts would settle that"
        return Finding("unproved", detail=f"its input scale is not confirmed: it {words}. {advice}")
    return None
