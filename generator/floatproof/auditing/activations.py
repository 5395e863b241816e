"""Judges a weight, and the scale of its inputs, on recorded inputs of its module."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floatproof.arrays import nearest
from floatproof.arrays.bits import Array
from floatproof.arrays.blocks import quantize
from floatproof.arrays.magnitudes import rounded, values_of
from floatproof.arrays.nearest import MAX_ERROR_RATIO
from floatproof.arrays.tiling import Tiling
from floatproof.auditing.faults import lines_of_zeros, zero_columns
from floatproof.auditing.integer_recipes import Inputs
from floatproof.auditing.outcome import Outcome, combined, failure
from floatproof.auditing.pair import MIN_LINE, Band, Pair, finite, is_mostly_noise, row_energies
from floatproof.auditing.recipes import Candidate, candidates_for, nearest_by_scales, quantized
from floatproof.auditing.verdict import Audited
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import InputError, quoted
from floatproof.catalog.integer import IntegerFormat
from floatproof.exact.recipes import CAST
from floatproof.reports.audit_wording import beside_plain_rounding
from floatproof.reports.wording import counted
from floatproof.sources.checkpoints.integer_weight import IntegerWeight
from floatproof.sources.checkpoints.pairing import PairedWeight
from floatproof.sources.checkpoints.stored import Stored, read_safetensors, refuse_pointer
from floatproof.sources.checkpoints.weight import Weight, bare, module_of

_MOST_VALUES = 1 << 26
_CLIPPED, _UNUSED = 2, 8
"""The factors by which the inputs may overshoot an input scale, or fall short, and still confirm it."""
MARGIN = 1.05
"""The most energy that a passing output error has, over plain rounding's. Two recipes differ as much."""
PlainRounding = Callable[[Band], tuple[Array, Array]]
"""A function from a slab to its weights, and to what plain rounding makes of them."""


class Activations:
    """A safetensors file with a matrix of inputs, rows by input channels, for each module's name."""

    def __init__(self, given: str | os.PathLike[str], paired_weights: Sequence[PairedWeight]) -> None:
        self.path = path = Path(given)
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        refuse_pointer(path)
        by_module = {bare(module_of(stored.name)): stored for stored in read_safetensors(path).tensors}
        names_given = (stored.name for stored in by_module.values())
        self.by_weight: dict[str, Stored] = {}
        for paired in (paired for paired in paired_weights if paired.weight.is_scaled):
            names = (bare(module_of(name)) for name in (paired.name, paired.weight.name))
            # A flat weight may be read in longer rows than it has.
            is_regrouped = isinstance(paired.weight, IntegerWeight) and paired.weight.view
            if not is_regrouped and (stored := next(filter(None, map(by_module.get, names)), None)):
                _, rows, columns = paired.weight.sides
                # A weight without an original has the wrong shape itself, or is extra.
                if paired.originals:
                    self._check(stored, rows if paired.inputs_are_rows else columns)
                self.by_weight[paired.name] = stored
        if not self.by_weight:
            modules = (module_of(paired.name) for paired in paired_weights if paired.weight.is_quantized)
            due = next((f" The checkpoint has {quoted(module)}, for example." for module in modules), "")
            example = next((f" The file has {quoted(name)}." for name in names_given), "")
            raise InputError(
                f"{path}: no name in this file matches a module with a quantized weight.{example}{due}"
            )

    def _check(self, stored: Stored, channels: int) -> None:
        if not stored.is_wide_float or stored.shape[-1:] != (channels,) or not stored.count:
            raise InputError(
                f"{self.path}: {stored.name} is {stored}, but should be floats of shape [rows, {channels}]"
            )
        if stored.count > _MOST_VALUES:
            raise InputError(
                f"{self.path}: {stored.name} is over the limit of {_MOST_VALUES:,} values. Keep fewer rows."
            )


def needs_inputs(tensor: Audited) -> bool:
    return bool(tensor.pair and tensor.is_scaled and (_is_open(tensor) or tensor.weight.other_scales))


def _is_open(tensor: Audited) -> bool:
    """Whether a weight is calibrated, or passes under factors that may do harm."""
    is_rescaled = bool(tensor.pair and tensor.pair.source.is_rescaled)
    return (
        is_rescaled if tensor.outcome.passes else tensor.outcome.verdict == "unproved" and not tensor.is_final
    )


def _input_scale_of(weight: Weight) -> float | None:
    """A weight's input scale as a multiplier, if it is one float. Of two levels, this is the outer one."""
    stored = weight.other_scales[-1] if weight.other_scales and weight.format else None
    if not (stored and stored.format and stored.count == 1):
        return None
    scale = float(values_of(stored.items(0, 1), stored.format)[0])
    return (1 / scale if weight.scales_divide else scale) if 0 < scale < math.inf else None


def judge_on_inputs(items: Sequence[tuple[Audited, Stored]]) -> list[Audited]:
    with np.errstate(all="ignore"):
        return [_judge_weight(tensor, _read(stored)) for tensor, stored in items]


def _read(stored: Stored) -> Array:
    assert stored.format
    inputs = values_of(stored.items(0, stored.count), stored.format).reshape(-1, stored.shape[-1])
    if not np.isfinite(inputs).all():
        raise InputError(f"{stored.path}: {stored.name} holds NaN or Inf")
    return inputs


def _judge_weight(tensor: Audited, inputs: Array) -> Audited:
    assert tensor.pair
    outcome, original, is_turned = tensor.outcome, tensor.pair.source, tensor.paired.inputs_are_rows
    # The inputs were recorded on the original. The checkpoint's partner divides them by the factors.
    factors = original.row_factors if is_turned else original.column_factors
    divisors = factors.values if factors else np.ones((1, 1))
    if _is_open(tensor):
        outcomes = [
            _by_output_error(outcome, replace(tensor.pair, only=matrix), inputs, is_turned)
            for matrix in tensor.pair.matrices
        ]
        outcome = min(outcomes, key=lambda result: (not result.fails, result.passes))
    if not (tensor.weight.other_scales and inputs.any()):
        return replace(tensor, outcome=outcome)
    if isinstance(weight := tensor.weight, IntegerWeight) and (
        weight.has_input_zero_point or weight.format.element.bits < 8
    ):
        detail = "an input scale of an integer weight can be checked only for INT8 without a zero point"
        return replace(tensor, outcome=Outcome("unproved", detail=detail) if outcome.passes else outcome)
    if (scale := _input_scale_of(tensor.weight)) is None:
        detail = (
            f"the input scale is {tensor.weight.other_scales[-1]}, but only a single float can be checked"
        )
        return replace(tensor, outcome=Outcome("unproved", detail=detail) if outcome.passes else outcome)
    if doubt := _judge_input_scale(tensor.weight, scale, inputs / divisors.min(axis=0)):
        outcome = combined(outcome, doubt) or (doubt if outcome.passes else outcome)
    return replace(tensor, outcome=outcome, has_checked_input_scale=True)


def _judge_input_scale(weight: Weight, scale: float, inputs: Array) -> Outcome | None:
    """The failure of an input scale, or the doubt about it, beside the scale that these inputs would get."""
    format = weight.format
    assert isinstance(format, ScaledFormat | IntegerFormat)
    element = format.element if format.element.bits == 8 else builtin("float8_e4m3fn")
    nested = format if isinstance(format, ScaledFormat) and format.tensor_scale else None
    largest = float(nested.element.max * nested.scale.max) if nested else float(element.max)

    def noises(scale: float) -> Array:
        if nested:
            scale = float(np.clip(scale, np.finfo(np.float32).tiny, np.finfo(np.float32).max))
            return row_energies(quantize(inputs, nested, tensor_scale=scale).dequantize() - inputs)
        return row_energies(rounded(inputs / scale, element, CAST) * scale - inputs)

    amax, is_used = float(np.abs(inputs).max()), inputs.any(axis=1)
    words = f"covers inputs up to {scale * largest:.3g}, but the recorded inputs reach {amax:.3g}"
    worse = int((noises(scale) > MAX_ERROR_RATIO * noises(amax / largest)).sum())
    is_harmful, is_near = 2 * worse > is_used.sum(), 1 / _UNUSED <= amax / (scale * largest) <= _CLIPPED
    if is_harmful and not is_near:
        harm = f"In {worse:,} of {len(inputs):,} rows, this more than doubles the squared error"
        return failure("wrong_input_scale", f"the input scale {words}. {harm}")
    if is_harmful or not is_near:
        advice = "To settle this, record the inputs on the calibration data"
        return Outcome("unproved", detail=f"the input scale could not be confirmed: it {words}. {advice}")
    return None


class _Outputs(NamedTuple):
    """The energies of each output: of the original, of the error, and of plain rounding's error."""

    signal: Array
    noise: Array
    plain_noise: Array
    zero_columns: Array
    """The columns of zeros in which plain rounding keeps most weights."""


def _by_output_error(outcome: Outcome, pair: Pair, inputs: Array, inputs_are_rows: bool) -> Outcome:
    """The verdict on a matrix by the error of its outputs, beside that of plain rounding.

    `outcome` is what the weights alone show. The inputs are those of the original model.
    """
    if len(inputs) < MIN_LINE:
        return _left_open(
            outcome,
            f"too few inputs were recorded: {counted(len(inputs), 'row')}, where a proof needs {MIN_LINE}",
        )
    outputs = _outputs(pair, _plain_rounding(pair, is_fitted=True), inputs, inputs_are_rows)
    noise, plain_noise = outputs.noise.sum(), outputs.plain_noise.sum()
    without_factors = plain_noise
    if pair.source.is_rescaled:
        unfactored = pair.against(replace(pair.source, row_factors=None, column_factors=None))
        without_factors = _plain_noise(unfactored, inputs, inputs_are_rows)
    if not (plain_noise and without_factors and math.isfinite(noise)):
        return _left_open(
            outcome, "plain rounding has no error on these inputs, so there is nothing to compare with"
        )

    def words(baseline: float) -> str:
        relative = beside_plain_rounding(noise / baseline)
        return f"on {len(inputs):,} rows of inputs, the output error is {relative}"

    if not outcome.passes:
        baseline = max(plain_noise, without_factors)
        outcome = _judge_calibrated(outcome, outputs, inputs, noise / baseline, words(baseline))
    if not outcome.passes or noise <= MAX_ERROR_RATIO * without_factors:
        return outcome
    detail = f"the rescaling factors make the result worse: {words(without_factors)} and no rescaling"
    is_lost = is_mostly_noise(noise, outputs.signal.sum())
    return failure("output_error", detail) if is_lost else Outcome("unproved", detail=detail)


def _left_open(outcome: Outcome, why: str) -> Outcome:
    return outcome if outcome.passes else replace(outcome, detail=f"{why}. Also, {outcome.detail}")


def _judge_calibrated(
    outcome: Outcome, outputs: _Outputs, inputs: Array, ratio: float, words: str
) -> Outcome:
    """The verdict on an unproved matrix, whose output error has `ratio` times plain rounding's energy."""
    # GPTQ zeroes only the columns whose inputs were zero in all of its calibration.
    columns = outputs.zero_columns
    if used := columns[2 * np.count_nonzero(inputs[:, columns], axis=0) > len(inputs)].tolist():
        failed = lines_of_zeros("column", used, len(outputs.signal))
        return replace(failed, detail=f"{failed.detail}. The recorded inputs for those columns are not zero")
    if ratio > MAX_ERROR_RATIO:
        return failure("output_error", words)
    if ratio > MARGIN:
        return replace(
            outcome, detail=f"{words}. A pass allows at most {10 * math.log10(MARGIN):.1f} dB higher"
        )
    # What calibration gains in a thousand outputs could pay for the loss of one.
    is_lost = (outputs.noise > outputs.signal) & ~is_mostly_noise(
        MAX_ERROR_RATIO * outputs.plain_noise, outputs.signal
    )
    if is_lost.any():
        lost = (
            f"the error in output {is_lost.argmax()} is larger than the output itself, which does not "
            "happen with plain rounding"
        )
        return replace(outcome, detail=f"{words}, but {lost}")
    return Outcome("pass", detail=words, proof="activations", warnings=outcome.warnings)


def _outputs(pair: Pair, plainly_rounded: PlainRounding, inputs: Array, inputs_are_rows: bool) -> _Outputs:
    # Columns of zeros matter only where a column is an input.
    columns = np.flatnonzero(zero_columns(pair, [] if inputs_are_rows else pair.slabs()))
    kept = np.zeros(len(columns), int)

    def matrices(slab: Band) -> list[Array]:
        weights, plain = plainly_rounded(slab)
        kept[:] += np.count_nonzero(plain[:, columns], axis=0)
        return [weights, slab.stored.values - weights, finite(plain - weights)]

    signal, noise, plain_noise = _output_energies(pair, matrices, inputs, inputs_are_rows)
    return _Outputs(signal, noise, plain_noise, columns[2 * kept > max(len(signal), MIN_LINE)])


def _plain_noise(pair: Pair, inputs: Array, inputs_are_rows: bool) -> float:
    """The energy of the output error under the likeliest recipe."""
    plainly_rounded = _plain_rounding(pair, is_fitted=False)

    def errors(slab: Band) -> list[Array]:
        weights, plain = plainly_rounded(slab)
        return [finite(plain - weights)]

    return float(_output_energies(pair, errors, inputs, inputs_are_rows).sum())


def _plain_rounding(pair: Pair, is_fitted: bool) -> PlainRounding:
    """The rounding to compare with. For floats, it is the writer's recipe, or else the best fit."""
    if isinstance(format := pair.weight.format, IntegerFormat):
        return partial(_by_the_plain_rule, Inputs(pair.source, format, pair.source.format))
    candidates = candidates_for(pair)
    return partial(
        _by_a_recipe, nearest_by_scales(candidates, pair.sample[-1]) if is_fitted else next(candidates)
    )


def _by_the_plain_rule(inputs: Inputs, slab: Band) -> tuple[Array, Array]:
    weights = slab.original.values
    return weights, nearest.plainly_rounded(slab.integers, weights, inputs.extremes(slab))


def _by_a_recipe(candidate: Candidate, slab: Band) -> tuple[Array, Array]:
    """A slab's weights as a candidate takes them, and what it rounds them to."""
    tiling, runs = Tiling(slab.stored.codes.shape, candidate.task.to.extent), candidate.runs(slab)
    return tiling.joined(runs.values), tiling.joined(quantized(candidate.reference, runs).values)


def _output_energies(
    pair: Pair, matrices_of: Callable[[Band], list[Array]], inputs: Array, inputs_are_rows: bool
) -> Array:
    """The energy of each output of some matrices on the inputs. `matrices_of` gives a slab's rows of them.

    The factors of AWQ cancel in the model, so they are divided out first.
    """
    energies, sums = [], np.zeros((1, 1, 1))
    # Only ratios count, and float32 takes half the time.
    narrow = (inputs / (np.abs(inputs).max() or 1)).astype(np.float32)
    for slab in pair.slabs():
        matrices = np.stack(matrices_of(slab))
        matrices /= pair.source.factors(*slab.span)
        if inputs_are_rows:
            sums = sums + narrow[:, slab.start : slab.span[2]] @ matrices
        else:
            products = (matrix @ narrow.T for matrix in matrices.astype(np.float32))
            energies.append([row_energies(product.astype(float)) for product in products])
    return np.concatenate(energies, axis=1) if energies else np.asarray((sums**2).sum(axis=1))
