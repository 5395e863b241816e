"""The sum and the softmax of each row of a matrix."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.operations.cases import ORDINARY
from floatproof.operations.draws import Draws
from floatproof.operations.kernels.task import CANCELLING, EXACT, ONE_SIGN, SUM_REASONS, Kernel
from floatproof.operations.shapes import Shape

OFFSET, DOMINANT, RISING, MASKED = "offset", "dominant", "rising", "masked"
SOFTMAX_REASONS = {
    ORDINARY: "Gaussian values.",
    OFFSET: "Scores far from zero, whose exp overflows or underflows unless the maximum is subtracted.",
    DOMINANT: "One score in each row is much larger than the others.",
    RISING: "Scores that rise along each row, so that every tile has a new maximum.",
}


class RowKernel(Kernel):
    operand_axes: ClassVar = {"x": ("M", "N")}
    result_axes: ClassVar[tuple[str, ...]] = ("M", "N")
    round_shape, required_shape = (16, 128), (64, 1024)
    other_shapes = (
        *((1, 1), (3, 2), (5, 7), (33, 65), (1025, 64), (16, 1023), (16, 1025), (16, 2049)),
        *((16, 4096), (3, 8193), (2, 32769)),
    )


class Sum(RowKernel):
    op = "sum"
    result_axes = ("M",)
    options = ("accumulator",)
    reasons: ClassVar = SUM_REASONS

    def formula(self, ops: IntervalOps, *operands: Interval, **changes: Any) -> Interval:
        summing = replace(ops, sums_in=ops.accumulator or ops.sums_in)
        return summing.sum(operands[0]).map(lambda end: end[..., 0])

    def values(self, shape: Shape, why: str, draws: Draws) -> list[Array]:
        if why in (EXACT, CANCELLING):
            return [draws.small_terms(shape[0], shape[1], self.exact_budget, why == CANCELLING)]
        return [np.abs(draws.normal(*shape)) if why == ONE_SIGN else draws.normal(*shape)]


class Softmax(RowKernel):
    op = "softmax"
    reasons: ClassVar = SOFTMAX_REASONS | {
        MASKED: "Scores of -Inf: at random, at the start of a row, or at its end."
    }

    def formula(self, ops: IntervalOps, *operands: Interval, **changes: Any) -> Interval:
        return ops.softmax(operands[0])

    def whys(self, shape: Shape) -> list[str]:
        return [why for why in super().whys(shape) if why != MASKED or self.parts[0].element.has_inf]

    def values(self, shape: Shape, why: str, draws: Draws) -> list[Array]:
        (rows, length), x = shape, 2 * draws.normal(*shape)
        row, column = np.indices(shape, sparse=True)
        chosen = np.where(row % 3 == 0, length - 1, draws.integers(0, length - 1, rows, 1))
        if why == OFFSET:
            x += np.array([1000.0, -1000.0, 100.0, -100.0, -20.0, 20.0, -30000.0])[row % 7]
        if why == DOMINANT:
            x += (column == chosen) * np.where(row % 2, 20.0, 1000.0)
        if why == RISING:
            x = np.sort(x)
        if why == MASKED:
            masks = [column < chosen, draws.uniform(*shape) < 0.5, column > chosen, column < chosen]
            x[np.choose(row % 4, masks) & (column != chosen)] = -np.inf
        return [x]
