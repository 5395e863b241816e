"""Models of an amax that misses some of a block's values, where the block is wider than a run."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.tiling import Tiling
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.extent import Extent
from floatproof.exact.blocks import second_level
from floatproof.operations.codes import low_bit_values, ranges_text
from floatproof.operations.diagnosis import Model
from floatproof.operations.quantize.criterion import QuantizerCriterion
from floatproof.operations.quantize.tolerance import Tolerance
from floatproof.operations.shapes import shape_text
from floatproof.operations.tensors.batch import Runs, Tensor, Tensors, scales_of


class _Scales(NamedTuple):
    """One tensor's block scales, or its tensor scales, beside its values."""

    values: Array
    got: Array
    extent: Extent
    due: Callable[[Array], Array]
    """A function from an amax to its scale."""
    error: float

    def largest(self, values: Array) -> Array:
        """The largest of these values in each block."""
        for axis, side in enumerate(self.extent):
            length = values.shape[axis]
            values = np.maximum.reduceat(values, np.arange(0, length, side or length), axis)
        return values

    def missed(self, axis: int) -> Array:
        """The rows (axis 0) or the columns that hold a value which is too large for its block's scale."""
        tiling = Tiling(self.values.shape, self.extent)
        got = tiling.joined(np.repeat(tiling.spread(self.got, self.extent), tiling.width))
        return np.asarray((self.due(np.abs(self.values) * (1 - self.error)) > got).any(axis=1 - axis))

    def without(self, axis: int) -> Array:
        """Each block's amax, without those rows or columns."""
        return self.largest(np.where(np.expand_dims(self.missed(axis), 1 - axis), 0, np.abs(self.values)))

    def follow_from(self, amax: Array, floor: float) -> bool:
        low, high = (self.due(amax * (1 + side * self.error)) for side in (-1, 1))
        is_within = (self.got >= low) & (self.got <= np.maximum(high, floor))
        has_no_amax = (amax <= 0) & ((self.got <= floor) | (self.got == 1))
        true_amax = self.largest(np.abs(self.values))
        # Under a floor, or below float32's normal range, a scale says nothing of its amax.
        is_tiny = self.due(true_amax) <= max(floor, np.finfo(np.float32).tiny)
        misses_some = (amax < true_amax).any()
        return bool(misses_some and (is_within | has_no_amax | ~np.isfinite(true_amax) | is_tiny).all())


_NO_ABS = "amax is computed as max(x) instead of max(abs(x))"
_AMAXES: list[tuple[int | None, Callable[[_Scales], Array]]] = [
    (None, lambda scales: scales.largest(scales.values)),
    (None, lambda scales: np.abs(scales.largest(scales.values))),
    (1, lambda scales: scales.without(1)),
    (0, lambda scales: scales.without(0)),
]
"""Each wrong way to take amax, with the axis along which it leaves values out."""


def amax_model(reference: QuantizerCriterion, part: str, sample: Tensors) -> Model | None:
    """A wrong way to take amax that gives all the scales, or tensor scales, of each wrong tensor."""
    tolerance = reference.tolerance or Tolerance(reference.scaling, None if sample.task.to.is_mx else FLOAT32)
    floor = tolerance.largest_floor(part)

    def wrong_tensors(batch: Tensors) -> list[Tensor]:
        wrong = set()
        for runs in batch.runs():
            wrong |= set(runs.arrays["tensor"][reference.parts(runs)[part]].tolist())
        return sorted((batch.cases[index] for index in wrong), key=lambda tensor: tensor.inputs.size)

    def is_too_large(runs: Runs) -> bool:
        """Whether a wrong scale is too large. A scale of 1 may stand in where amax is not positive."""
        compared, got = reference.compare(runs), runs.scale_values
        is_larger = got > values_of(compared.scales, runs.task.to.scale)
        return bool((compared.wrong_scales & is_larger & (got != 1)).any())

    if part == "scale" and any(map(is_too_large, sample.runs())):
        return None

    def gives(amax_of: Callable[[_Scales], Array], batch: Tensors) -> bool:
        with np.errstate(all="ignore"):
            levels = map(partial(_scales, reference, part, batch), wrong_tensors(batch))
            return all(scales.follow_from(amax_of(scales), floor) for scales in levels)

    for axis, amax_of in _AMAXES:
        if (axis != 0 or part != "scale" or sample.task.to.extent.rows != 1) and gives(amax_of, sample):
            words = _NO_ABS
            if axis is not None:
                words = _missed_text(_scales(reference, part, sample, wrong_tensors(sample)[0]), axis)
            return Model(part, {"wrong_amax": words}, partial(_refuted, partial(gives, amax_of)))
    return None


def _missed_text(scales: _Scales, axis: int) -> str:
    """Where the values lie that amax left out. One value shows neither a whole row nor a whole column."""
    with np.errstate(all="ignore"):
        rows, columns = missed = [np.flatnonzero(scales.missed(along)).tolist() for along in (0, 1)]
    which = f"{('row', 'column')[axis]}{'s' * (len(missed[axis]) > 1)} {ranges_text(missed[axis])}"
    if len(rows) == len(columns) == 1:
        which = f"the value in row {rows[0]}, column {columns[0]}"
    return f"amax ignores some values, such as {which} of a {shape_text(scales.values.shape)} tensor"


def _refuted(gives: Callable[[Tensors], bool], batch: Tensors) -> Array:
    return np.full(len(batch), not gives(batch))


def _scales(reference: QuantizerCriterion, part: str, batch: Tensors, tensor: Tensor) -> _Scales:
    task, scaling = batch.task, reference.scaling
    block, values = task.to, values_of(tensor.inputs, task.source)
    precision = FLOAT32 if task.source.holds(FLOAT32) else task.source
    error = 0 if block.is_mx else Tolerance(scaling, precision).error

    def due(amax: Array) -> Array:
        """The right scale, or 0 where it underflows. A recipe's stand-in, such as 1, would count as large."""
        scales = values_of(scaling.scales(amax), block.scale)
        return np.where(
            amax / float(block.element.max) < float(max(precision.min_positive, block.scale.min_positive)),
            0,
            scales,
        )

    if part == "scale":
        got = low_bit_values(scales_of(task, tensor), block.scale)
        return _Scales(values, got, block.extent, due, error)
    format, extent = second_level(block)
    assert tensor.answer.tensor_scale is not None
    got = values_of(tensor.answer.tensor_scale, format).reshape(extent.counts(tensor.shape))
    largest = float(block.element.max * block.scale.max)
    return _Scales(
        values, 1 / got if task.tensor_scale_divides else got, extent, lambda amax: amax / largest, error
    )
