"""Kernels on runs: rows of values that each lie within one block."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, is_host_float, raw_bits
from floatproof.arrays.chunks import KERNEL_CHUNK
from floatproof.arrays.compiled import codes
from floatproof.arrays.compiled.loading import kernel
from floatproof.arrays.compiled.narrowing import narrow_scaled, narrowing_for
from floatproof.arrays.host import slices
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.expression import Expression, parts_of
from floatproof.catalog.format import Format
from floatproof.catalog.recipe import Ties, Zeros
from floatproof.exact.mode import Rounding
from floatproof.exact.recipes import CAST, IEEE

Rounder = Callable[[Array, Array, Array], None]
"""It takes finite runs, a positive and finite operand for each, and a contiguous array for their codes."""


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


def rounder(scaling: Scaling, formula: Formula) -> Rounder | None:
    source, recipe, host, to = scaling.source, scaling.recipe, scaling.format, scaling.block.element
    is_cast = formula.is_cast and not source.holds(host)
    if not codes.can_widen(source) or to.bits > 8:
        return None

    def values_in(runs: Array) -> Array:
        values = codes.floats(runs, source)
        return values.astype(scaling.dtype) if source.bits > host.bits else values

    is_plain = recipe.ties == Ties.EVEN and recipe.zeros in (Zeros.KEPT, Zeros.LOST)
    if is_plain and not (is_cast or recipe.largest) and (plain := narrowing_for(host, to, CAST, 0)):

        def at_once(runs: Array, operands: Array, out: Array) -> None:
            narrow_scaled(values_in(runs), operands, formula.divides, plain, out)

        return at_once if is_host_float(source) else _in_chunks(at_once)

    mode = CAST if recipe.ties == Ties.EVEN else CAST._replace(rounding=Rounding.NEAREST_AWAY)
    encode = codes.encoder(host, to, mode, 0)
    cast = codes.encoder(host, source, IEEE, 0) if is_cast and source.has_inf else None
    if encode is None or (is_cast and cast is None):
        return None

    def step_by_step(runs: Array, operands: Array, out: Array) -> None:
        values, scaled = values_in(runs), np.empty(runs.size, scaling.dtype)
        _scale(values, operands, formula.divides, scaled.reshape(runs.shape))
        if cast:
            narrowed = np.empty(runs.size, runs.dtype)
            cast(raw_bits(scaled), narrowed)
            scaled = codes.floats(narrowed, source).astype(scaling.dtype, copy=False)
        if recipe.largest:
            largest = scaling.of_rows("M", {})
            np.clip(scaled, -largest, largest, out=scaled)
        match recipe.zeros:
            case Zeros.QUOTIENT_LOST:
                scaled += 0.0
            case Zeros.INPUT_LOST:
                scaled[values.reshape(-1) == 0] = 0.0
            case Zeros.NEGATIVE:
                scaled[values.reshape(-1) == 0] = -0.0
            case other:
                assert other in (Zeros.KEPT, Zeros.LOST)
        bits = raw_bits(scaled)
        if recipe.ties == Ties.TOWARD_ZERO:
            # One step of the host's float takes only a tie below its midpoint.
            bits -= scaled != 0
        encode(bits, out.reshape(-1))

    return _in_chunks(step_by_step)


def _in_chunks(write: Rounder) -> Rounder:
    """So that the arrays between its steps stay in cache."""

    def chunk_by_chunk(runs: Array, operands: Array, out: Array) -> None:
        for part in slices(len(runs), 2 * KERNEL_CHUNK // runs.shape[1]):
            write(runs[part], operands[part], out[part])

    return chunk_by_chunk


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
