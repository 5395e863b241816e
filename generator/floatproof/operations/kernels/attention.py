"""Scaled dot-product attention, with or without a causal mask."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, ClassVar

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.operations.bounded.faults import TILES, Fault, halves
from floatproof.operations.cases import Case
from floatproof.operations.draws import Draws
from floatproof.operations.kernels.rows import DOMINANT, OFFSET, RISING, SOFTMAX_REASONS
from floatproof.operations.kernels.task import ONE_SIGN, Kernel
from floatproof.operations.shapes import Shape


class Attention(Kernel):
    op = "attention"
    # A right kernel may skip a masked key and its value, or multiply them by zero.
    has_nan_in_each = False
    operand_axes: ClassVar = dict.fromkeys("qkv", ("length", "width"))
    result_axes = ("length", "width")
    options = ("accumulator", "causal")
    reasons: ClassVar = SOFTMAX_REASONS | {
        ONE_SIGN: "Small scores and positive values, so that the sums keep growing."
    }
    round_shape, required_shape = (32, 64), (256, 64)
    other_shapes = (
        (1, 1),
        (2, 2),
        (5, 3),
        (33, 40),
        (64, 16),
        (64, 32),
        (129, 80),
        (128, 128),
        (300, 128),
        (64, 256),
        (1025, 64),
    )

    @classmethod
    def size_of(cls, shape: Shape) -> int:
        return shape[0] * max(shape)

    def lengths_of(self, shapes: Sequence[Shape]) -> Shape:
        """A recorded case may have more keys than queries, or fewer."""
        q, k, v = shapes
        if k[-2:] != v[-2:] or q[-1] != k[-1]:
            raise InputError(
                f"k and v must have one shape, with the width of q. The shapes are {q}, {k}, {v}"
            )
        return q[-2:]

    def formula(self, ops: IntervalOps, *operands: Interval, **changes: Any) -> Interval:
        q, k, v = operands
        scale = changes.get("scale", lambda width: 1 / math.sqrt(width))(q.low.shape[-1])
        scores = ops.matmul(q, k.map(lambda end: np.swapaxes(end, -1, -2)))
        if narrow := changes.get("products_in"):
            scores = scores.nearest(narrow)
        scores = ops.mul(scores, ops.rounded(Interval.point(scale), 2))
        if narrow := changes.get("scores_in"):
            scores = scores.nearest(narrow)
        keys = np.arange(k.low.shape[-2])
        is_seen = keys < changes.get("kept_keys", lambda count: count)(len(keys))
        if changes.get("causal", self.parameters.causal):
            rows = changes["rows"]
            queries = np.arange(q.low.shape[-2]) if isinstance(rows, slice) else rows
            is_seen = is_seen & changes.get("sees", np.less_equal)(keys, queries[:, None])
        scores = scores.where(is_seen, Interval.point(changes.get("masked_score", -np.inf)))
        result = ops.matmul(ops.cast(ops.softmax(scores), self.to), v)
        # A kernel may also divide by the sum of the rounded weights. Its error is then that of a rounding
        # times the mean of |v - result|, which is at most half the range of v, or |result| more than above.
        half_range = np.ptp(v.low, -2, keepdims=True) / 2
        excess = np.clip(half_range - result.absolute().low, 0, result.magnitude) * 2.0**-self.to.precision
        excess = np.nan_to_num(excess, posinf=0)
        return Interval(result.low - excess, result.high + excess)

    def values(self, shape: Shape, why: str, draws: Draws) -> list[Array]:
        (length, width), (q, k, v) = shape, (draws.normal(*shape) for _ in "qkv")
        row = np.arange(length)
        if why == OFFSET:
            q[:, 0], k[:, 0] = np.array([32.0, -32.0, 4.0, -4.0, -1.0])[row % 5] * math.sqrt(width), 32
        if why == DOMINANT:
            targets = np.choose(
                row % 4,
                [
                    row,
                    np.minimum(row + 1, length - 1),
                    np.full(length, length - 1),
                    draws.integers(0, length - 1, length),
                ],
            )
            q = k[targets] * (16 / math.sqrt(width))
        if why == RISING:
            q[:, 0], k[:, 0] = math.sqrt(width), 8 * row / length
        if why == ONE_SIGN:
            q, v = q / 4, 1 + np.abs(v) / 4
        return [q, k, v]

    def faults(self, case: Case) -> Iterator[Fault]:
        yield from super().faults(case)
        if self.parameters.causal:
            yield Fault(
                "mask_off_by_one",
                "lets each query see the next key too",
                changes={"sees": lambda key, query: key <= query + 1},
            )
            for sees in (np.less, lambda key, query: key < np.maximum(query, 1)):
                yield Fault("mask_off_by_one", "hides each query's own key", changes={"sees": sees})
            yield Fault("wrong_mask", "applies no causal mask", changes={"causal": False})
            yield Fault(
                "wrong_mask", "hides the earlier keys, not the later ones", changes={"sees": np.greater_equal}
            )
            yield Fault(
                "wrong_mask", "gives masked keys a score of 0, not -Inf", changes={"masked_score": 0.0}
            )
        else:
            yield Fault(
                "wrong_mask",
                "applies a causal mask. If that is intended, add --causal",
                changes={"causal": True},
            )
        yield Fault("wrong_softmax_scale", "does not scale the scores", changes={"scale": lambda width: 1.0})
        yield Fault(
            "wrong_softmax_scale",
            "divides the scores by the width, not by its square root",
            changes={"scale": lambda width: 1 / width},
        )
        yield Fault(
            "wrong_softmax_scale",
            "uses exp2 without a factor of log2(e)",
            changes={"scale": lambda width: math.log(2) / math.sqrt(width)},
        )
        yield Fault("wrong_tail", "drops the last key", changes={"kept_keys": lambda count: count - 1})
        for narrow, steps in product(
            halves(), (["scores_in"], ["products_in"], ["products_in", "scores_in"])
        ):
            words = f"rounds its scores to {narrow.name} before the softmax"
            yield Fault("narrow_intermediate", words, changes=dict.fromkeys(steps, narrow))
        for tile in TILES:
            words = f"drops the keys that follow the last whole tile of {tile}"
            yield Fault(
                "wrong_tail", words, changes={"kept_keys": lambda count, tile=tile: count - count % tile}
            )
