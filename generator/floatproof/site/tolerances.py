"""The figures of the guide to tolerances: right and faulty results, by a tolerance and by the error bound."""

from functools import cache
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import nearest_codes, rounded
from floatproof.arrays.matmul import matmul
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.exact.recipes import IEEE
from floatproof.judging.inputs import kernel_task
from floatproof.operations.bounded.reference import IntervalReference
from floatproof.operations.draws import Draws

TOLERANCES = {"torch's default": (1.3e-6, 1e-5), "0.01": (0.01, 0.01)}
"""Pairs of rtol and atol. The first is that of torch.testing.assert_close for float32."""
SIDE = 64


class Trial(NamedTuple):
    typical: float
    """The mean magnitude of the exact outputs."""
    largest_error: float
    outputs: int
    failing: list[int]
    """How many outputs fail each of TOLERANCES, and then the error bound."""


@cache
def product(length: int, deviation: float, dropped: int = 0) -> Trial:
    """A float16 product into float32, as Ampere's tensor cores add it, without its last `dropped` terms."""
    half, draws = builtin("float16"), Draws(length)
    a, b = (
        nearest_codes(deviation * draws.normal(*sides), half, IEEE)
        for sides in ((SIDE, length), (length, SIDE))
    )
    got = matmul(a[:, : length - dropped], b[: length - dropped], half, unit="ampere").view(np.float32)
    return _trial("matmul", half, [a, b], got, matmul(a, b, half, to="float64").view(np.float64))


@cache
def softmax_of_zeros(length: int) -> Trial:
    single = builtin("float32")
    x = rounded(Draws(length).uniform(SIDE, length), single)
    exact = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    return _trial("softmax", single, [nearest_codes(x, single, IEEE)], np.zeros(x.shape, np.float32), exact)


def _trial(kernel: str, source: Format, operands: list[Array], got: Array, exact: Array) -> Trial:
    task = kernel_task(kernel, source, "float32", {})
    compared = IntervalReference(task).compare(task.recorded(operands, [got.view(np.uint32)], ""))
    errors, sizes = np.abs(got - exact), np.abs(exact)
    masks = [*(errors > atol + rtol * sizes for rtol, atol in TOLERANCES.values()), compared.fits[0].outside]
    return Trial(float(sizes.mean()), float(errors.max()), exact.size, [int(mask.sum()) for mask in masks])
