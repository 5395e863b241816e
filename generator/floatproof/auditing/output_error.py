"""The verdict on a matrix by the error of its outputs, beside that of plain rounding."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.tiling import Tiling
from floatproof.auditing.attempts import Attempt, attempts_at, decoded, nearest_by_scales, own_outputs
from floatproof.auditing.faults import TWICE
from floatproof.auditing.finding import Finding, fault
from floatproof.auditing.measures import finite
from floatproof.auditing.pair import SHORTEST, Pair, is_useless, row_energies
from floatproof.auditing.zeros import lines_of_zeros
from floatproof.reports.audit_wording import beside_plain_rounding, counted

MARGIN = 1.05
"""Times the energy of plain rounding's output error. Two right recipes differ by about as much."""


class _Outputs(NamedTuple):
    """Energies for each output: of the original, of the error, and of plain rounding's error."""

    signal: Array
    noise: Array
    plain_noise: Array
    zero_columns: Array
    """The columns of zeros in which plain rounding keeps most weights."""


def by_output_error(finding: Finding, pair: Pair, inputs: Array, inputs_are_rows: bool) -> Finding:
    """`finding` is what the weights alone show. The inputs are those of the original model."""
    if len(inputs) < SHORTEST:
        return _still(
            finding, f"{counted(len(inputs), 'row')} of inputs cannot prove it: record at least {SHORTEST}"
        )
    outputs = _outputs(pair, nearest_by_scales(attempts_at(pair), pair.sample[-1]), inputs, inputs_are_rows)
    noise, plain_noise = outputs.noise.sum(), outputs.plain_noise.sum()
    without_factors = plain_noise
    if pair.source.is_rescaled:
        bare = pair.against(replace(pair.source, row_factors=None, column_factors=None))
        without_factors = _outputs(bare, next(attempts_at(bare)), inputs, inputs_are_rows).plain_noise.sum()
    if not (plain_noise and without_factors and math.isfinite(noise)):
        return _still(
            finding, "plain rounding has no error on these inputs, so there is nothing to compare with"
        )

    def words(baseline: float) -> str:
        relative = beside_plain_rounding(noise / baseline)
        return f"on {len(inputs):,} rows of inputs, its output error is {relative}"

    if not finding.passes:
        baseline = max(plain_noise, without_factors)
        finding = _of_calibration(finding, outputs, inputs, noise / baseline, words(baseline))
    if not finding.passes or noise <= TWICE * without_factors:
        return finding
    detail = f"its factors do harm: {words(without_factors)} without them"
    is_lost = is_useless(noise, outputs.signal.sum())
    return fault("output_error", detail) if is_lost else Finding("unproved", detail=detail)


def _still(finding: Finding, why: str) -> Finding:
    return finding if finding.passes else replace(finding, detail=f"{why}; {finding.detail}")


def _of_calibration(finding: Finding, outputs: _Outputs, inputs: Array, ratio: float, words: str) -> Finding:
    # GPTQ zeroes only the columns whose inputs were zero in all of its calibration.
    columns = outputs.zero_columns
    if used := columns[2 * np.count_nonzero(inputs[:, columns], axis=0) > len(inputs)].tolist():
        found = lines_of_zeros("column", used, len(outputs.signal))
        return replace(found, detail=f"{found.detail}. Their inputs are in use")
    if ratio > TWICE:
        return fault("output_error", words)
    if ratio > MARGIN:
        return replace(finding, detail=f"{words}, and a pass needs at most {10 * math.log10(MARGIN):.1f} dB")
    # What calibration gains in a thousand outputs could pay for the loss of one.
    is_lost = (outputs.noise > outputs.signal) & ~is_useless(TWICE * outputs.plain_noise, outputs.signal)
    if is_lost.any():
        lost = (
            f"the error of output {is_lost.argmax()} is larger than that output, and plain rounding's is not"
        )
        return replace(finding, detail=f"{words}, but {lost}")
    return Finding("pass", detail=words, proof="activations", warnings=finding.warnings)


def _outputs(pair: Pair, attempt: Attempt, inputs: Array, inputs_are_rows: bool) -> _Outputs:
    """The factors of AWQ cancel in the model, so they are divided out of the weights and the errors."""
    energies, sums = [], np.zeros((3, 1, 1))
    # Only ratios count, and float32 takes half the time.
    narrow = (inputs / (np.abs(inputs).max() or 1)).astype(np.float32)
    ours, kept = np.zeros((2, pair.weight.sides.columns), int)
    for slab in pair.slabs():
        tiling, runs = Tiling(slab.stored.codes.shape, pair.format.extent), attempt.runs(slab)
        weights, plain = (
            tiling.joined(runs.values),
            tiling.joined(decoded(own_outputs(attempt.reference, runs))),
        )
        matrices = np.stack([weights, slab.stored.values - weights, finite(plain - weights)])
        matrices /= pair.source.factors(*slab.span)
        if inputs_are_rows:
            sums = sums + narrow[:, slab.start : slab.span[2]] @ matrices
            continue
        energies.append(
            [row_energies((matrix @ narrow.T).astype(float)) for matrix in matrices.astype(np.float32)]
        )
        ours, kept = (
            ours + np.count_nonzero(slab.stored.values, axis=0),
            kept + np.count_nonzero(plain, axis=0),
        )
    signal, noise, plain_noise = np.concatenate(energies, axis=1) if energies else (sums**2).sum(axis=1)
    return _Outputs(
        signal, noise, plain_noise, np.flatnonzero((ours == 0) & (2 * kept > max(len(signal), SHORTEST)))
    )
