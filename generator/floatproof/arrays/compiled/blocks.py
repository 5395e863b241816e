"""Kernels on runs: rows of values that each lie within one block."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.compiled import codes
from floatproof.arrays.compiled.loading import kernel
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.expression import Expression, parts_of
from floatproof.catalog.format import Format
from floatproof.catalog.recipe import Ties, Zeros
from floatproof.exact.mode import Rounding
from floatproof.exact.recipes import CAST, IEEE


class Formula(NamedTuple):
    """A recipe's element, where that is `x / operand` or `x * operand` in all ordinary blocks."""

    divides: bool
    operand: Expression
    condition: Expression | None
    """In the blocks for which this is zero, it is something else."""
    is_cast: bool
    """To the source's format."""


@lru_cache(maxsize=256)
def formula_of(element: Expression) -> Formula | None:
    match element:
        case ("divide" | "multiply" as operation, "x", operand) if "x" not in parts_of(operand):
            return Formula(operation == "divide", operand, None, False)
        case ("source", inner) if found := formula_of(inner):
            return found._replace(is_cast=True)
        case ("choose", test, then, _) if "x" not in parts_of(test) and (found := formula_of(then)):
            return None if found.condition is not None else found._replace(condition=test)
    return None


def rounder(scaling: Scaling, formula: Formula) -> Callable[[Array, Array], Array] | None:
    """From finite runs, and a positive and finite operand for each, to the codes of their elements."""
    source, recipe, to = scaling.source, scaling.recipe, scaling.block.element
    mode = CAST if recipe.ties == Ties.EVEN else CAST._replace(rounding=Rounding.NEAREST_AWAY)
    is_cast = formula.is_cast and not source.holds(scaling.format)
    if not codes.can_widen(source) or (is_cast and not source.has_inf) or to.bits > 8:
        return None
    encode = codes.encoder(scaling.format, to, mode, 0)
    cast = codes.encoder(scaling.format, source, IEEE, 0) if is_cast else None
    if encode is None or (is_cast and cast is None):
        return None
    largest = scaling.of_rows("M", {}) if recipe.largest else None

    def elements(runs: Array, operands: Array) -> Array:
        values = codes.floats(runs, source)
        if values.itemsize > operands.itemsize:
            values = values.astype(operands.dtype)
        scaled = np.empty(runs.size, operands.dtype)
        _scale(values, operands, formula.divides, scaled.reshape(runs.shape))
        if cast:
            scaled = codes.floats(cast(raw_bits(scaled))[0], source).astype(operands.dtype, copy=False)
        if largest is not None:
            np.clip(scaled, -largest, largest, out=scaled)
        if recipe.zeros == Zeros.QUOTIENT_LOST:
            scaled += 0.0
        elif recipe.zeros in (Zeros.INPUT_LOST, Zeros.NEGATIVE):
            scaled[values.reshape(-1) == 0] = -0.0 if recipe.zeros == Zeros.NEGATIVE else 0.0
        bits = raw_bits(scaled)
        if recipe.ties == Ties.TOWARD_ZERO:
            # One step of the host's float takes only a tie below its midpoint.
            bits -= scaled != 0
        return encode(bits)[0].reshape(runs.shape)

    return elements


def largest_ranks(runs: Array, format: Format) -> Array:
    ranks = np.empty(len(runs), runs.dtype)
    _largest(runs, runs.dtype.type(format.rank_mask), ranks)
    return ranks


@kernel
def _largest(runs: Array, rank_mask: Any, ranks: Array) -> None:
    word = runs.dtype.type
    for row in range(runs.shape[0]):
        largest = word(0)
        for lane in range(runs.shape[1]):
            largest = max(largest, word(runs[row, lane] & rank_mask))
        ranks[row] = largest


@kernel
def _scale(values: Array, operands: Array, divides: bool, scaled: Array) -> None:
    real = operands.dtype.type
    for row in range(values.shape[0]):
        operand = operands[row]
        if divides:
            for lane in range(values.shape[1]):
                scaled[row, lane] = real(values[row, lane]) / operand
        else:
            for lane in range(values.shape[1]):
                scaled[row, lane] = real(values[row, lane]) * operand
