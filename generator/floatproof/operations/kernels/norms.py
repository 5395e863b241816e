"""RMS norm and layer norm."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.format import Format
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.operations.bounded.faults import TILES, Fault, halves, padded_length, padding_text
from floatproof.operations.cases import ORDINARY, Case
from floatproof.operations.draws import Draws
from floatproof.operations.kernels.parameters import KernelParameters
from floatproof.operations.kernels.rows import OFFSET, RowKernel
from floatproof.operations.parameters import Options
from floatproof.operations.shapes import Shape

DEFAULT_EPSILON = 1e-5
_TINY, _LARGE, _OUTLIER = "tiny", "large", "outlier"
_OTHER_EPSILONS = (1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-12, 2.0**-7, 2.0**-10, 2.0**-23)


class RmsNorm(RowKernel):
    op = "rms_norm"
    operand_axes: ClassVar = {"x": ("M", "N"), "weight": ("N",)}
    options = ("epsilon",)
    reasons: ClassVar = {
        ORDINARY: "Gaussian values.",
        _TINY: "Values whose squares are about as small as epsilon.",
        _LARGE: "Values whose squares are too large for float16.",
        _OUTLIER: "One value in each row is much larger than the others.",
        OFFSET: "Rows whose mean is far from zero.",
    }

    @classmethod
    def read_parameters(cls, sources: Any, to: Format, options: Options) -> KernelParameters:
        epsilon = options.get("epsilon")
        return super().read_parameters(
            sources, to, {**options, "epsilon": DEFAULT_EPSILON if epsilon is None else epsilon}
        )

    def formula(self, ops: IntervalOps, *operands: Interval, **changes: Any) -> Interval:
        x, weight, *bias = operands
        x, variance = self.centred(ops, x, changes)
        if "weight_offset" in changes:
            weight = ops.add(weight, Interval.point(1))
        epsilon = ops.constant(changes.get("epsilon", self.parameters.epsilon or 0.0))
        match changes.get("epsilon_place"):
            case "outside":
                normalized = ops.div(x, ops.add(ops.function(np.sqrt, variance), epsilon))
            case "maximum":
                normalized = ops.mul(x, ops.rsqrt(variance.map(lambda end: np.maximum(end, epsilon.low))))
            case "sum":
                normalized = ops.mul(
                    x, ops.rsqrt(ops.add(variance, ops.div(epsilon, Interval.point(x.low.shape[-1]))))
                )
            case _:
                normalized = ops.mul(x, ops.rsqrt(ops.add(variance, epsilon)))
        result = ops.cast(normalized, self.to)
        if not changes.get("skips_weight"):
            result = ops.mul(result, weight)
        return (
            ops.add(ops.cast(result, self.to), bias[0]) if bias and not changes.get("skips_bias") else result
        )

    def centred(self, ops: IntervalOps, x: Interval, changes: dict[str, Any]) -> tuple[Interval, Interval]:
        """The values to scale, and the mean of their squares."""
        if changes.get("other_centre"):
            x = ops.sub(x, ops.mean(x))
        return x, _corrected(ops, ops.mean(_squares(ops, x, changes)), x, changes)

    def values(self, shape: Shape, why: str, draws: Draws) -> list[Array]:
        (rows, length), x = shape, draws.normal(*shape)
        row, column = np.indices(shape, sparse=True)
        if why == _TINY:
            x = np.ldexp(x * np.sqrt(self.parameters.epsilon or DEFAULT_EPSILON), row % 4 - 1)
        if why == _LARGE:
            x *= 1000
        if why == _OUTLIER:
            x += 100.0 * (column == np.where(row % 2, draws.integers(0, length - 1, rows, 1), length - 1))
        if why == OFFSET:
            x += np.array([1000, -1000, 100, -30])[row % 4]
        return [
            x,
            *(
                1 + draws.normal(length) / 4 if name == "weight" else draws.normal(length) / 4
                for name in list(self.operand_axes)[1:]
            ),
        ]

    def faults(self, case: Case) -> Iterator[Fault]:
        yield from super().faults(case)
        places = {
            "outside": "adds epsilon after the square root",
            "maximum": "uses max(variance, epsilon)",
            "sum": "adds epsilon to the sum of the squares, not to their mean",
        }
        for place, words in places.items():
            yield Fault("misplaced_epsilon", words, changes={"epsilon_place": place})
        yield Fault("misplaced_epsilon", "adds no epsilon", changes={"epsilon": 0.0})
        for epsilon in _OTHER_EPSILONS:
            words = f"uses an epsilon of {epsilon:g}. If that is intended, add --epsilon {epsilon!r}"
            yield Fault("misplaced_epsilon", words, changes={"epsilon": epsilon})
        for narrow in halves():
            yield Fault(
                "narrow_intermediate", f"rounds its squares to {narrow.name}", changes={"squares_in": narrow}
            )
        yield Fault("wrong_variance", "divides the sum of the squares by N - 1", changes={"unbiased": True})
        yield Fault(
            "wrong_variance",
            "subtracts the mean where it should not, or the reverse",
            changes={"other_centre": True},
        )
        yield Fault("wrong_weight", "multiplies by 1 + weight", changes={"weight_offset": True})
        yield Fault("wrong_weight", "ignores the weight", changes={"skips_weight": True})


class LayerNorm(RmsNorm):
    op = "layer_norm"
    operand_axes: ClassVar = {"x": ("M", "N"), "weight": ("N",), "bias": ("N",)}

    def centred(self, ops: IntervalOps, x: Interval, changes: dict[str, Any]) -> tuple[Interval, Interval]:
        mean = Interval.point(0) if changes.get("other_centre") else ops.mean(x)
        centred, count = ops.sub(x, mean), x.low.shape[-1]
        variance = ops.mean(_squares(ops, centred, changes))
        if "padded_to" in changes:
            share = ops.constant(padded_length(count, changes["padded_to"]) / count - 1)
            variance = ops.add(variance, ops.mul(share, ops.square(mean)))
        if changes.get("one_pass"):
            variance = ops.sub(ops.mean(ops.square(x)), ops.square(mean))
        return centred, _corrected(ops, variance, x, changes)

    def faults(self, case: Case) -> Iterator[Fault]:
        yield from super().faults(case)
        yield Fault("wrong_weight", "ignores the bias", changes={"skips_bias": True})
        for tile in (0, *TILES):
            words = f"pads each row to {padding_text(tile)}, and counts the padding in the variance"
            yield Fault("padding_counted", words, changes={"padded_to": tile})
        words = "computes the variance as mean(x²) - mean(x)², which cancels where the mean is large"
        yield Fault("wrong_variance", words, changes={"one_pass": True}, is_loose=True)


def _squares(ops: IntervalOps, x: Interval, changes: dict[str, Any]) -> Interval:
    return ops.square(x).nearest(changes["squares_in"]) if "squares_in" in changes else ops.square(x)


def _corrected(ops: IntervalOps, variance: Interval, x: Interval, changes: dict[str, Any]) -> Interval:
    count = x.low.shape[-1]
    return ops.div(variance, ops.constant(1 - 1 / count)) if changes.get("unbiased") else variance
