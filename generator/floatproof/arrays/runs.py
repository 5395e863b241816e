"""The two passes over a tensor's runs, by kernels or by NumPy. The runs are codes of their source."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import CHUNK, Array, is_host_float, raw_bits, unsigned
from floatproof.arrays.chunks import KERNEL_CHUNK
from floatproof.arrays.compiled import codes as kernels
from floatproof.arrays.compiled.loading import kernel
from floatproof.arrays.compiled.narrowing import narrow_scaled, narrowing_for
from floatproof.arrays.host import slices
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.expression import Expression, parts_of
from floatproof.catalog.format import Format
from floatproof.catalog.recipe import Ties, Zeros
from floatproof.exact.mode import Mode, Rounding
from floatproof.exact.recipes import CAST, IEEE


class Levels(NamedTuple):
    """The amax, the scale and the tensor scale of each run."""

    amax: Array
    scales: Array
    tensor: Array
    """The recipe's own `g`."""

    def at(self, runs: slice | Array) -> "Levels":
        return Levels(self.amax[runs], self.scales[runs], self.tensor[runs])


def floats_of(codes: Array, format: Format) -> Array:
    """The codes' values, without a copy where the format is one of the host's."""
    return codes.view(format.name) if is_host_float(format) else values_of(codes, format)


def largest_ranks(runs: Array, format: Format, compiled: bool) -> Array:
    """The largest rank in each run. A NaN outranks all else, unless it has the code of -0."""
    ranks = np.empty(len(runs), unsigned(format.bits))
    if compiled:
        _largest(_native(runs), ranks.dtype.type(format.rank_mask), ranks)
        return ranks
    for part in slices(len(runs), 4 * CHUNK // runs.shape[1]):
        flat = runs[part].reshape(-1) & format.rank_mask
        ranks[part] = np.maximum.reduceat(flat, np.arange(0, flat.size, runs.shape[1]))
    return ranks


def write_elements(
    codes: Array, scaling: Scaling, runs: Array, levels: Levels, compiled: bool, mode: Mode = CAST
) -> None:
    formula = _formula_of(scaling.recipe.element) if compiled and mode == CAST else None
    rounder = formula and _rounder(scaling, formula)
    if not (formula and rounder):
        _write_by_numpy(codes, scaling, runs, levels, mode)
        return
    known = scaling.variables(*levels)
    operands = np.broadcast_to(scaling.of_rows(formula.operand, known), len(runs))
    is_ordinary = np.isfinite(known["a"]) & np.isfinite(operands) & (operands > 0)
    if formula.condition is not None:
        is_ordinary &= scaling.of_rows(formula.condition, known) != 0
    with np.errstate(all="ignore"):
        rounder(_native(runs), operands.copy(), codes)
    scaling.clear(codes, *levels)
    if (others := np.flatnonzero(~is_ordinary)).size:
        of_others = codes[others]
        _write_by_numpy(of_others, scaling, runs[others], levels.at(others), mode)
        codes[others] = of_others


def _write_by_numpy(codes: Array, scaling: Scaling, runs: Array, levels: Levels, mode: Mode) -> None:
    for part in slices(len(runs), 4 * CHUNK // runs.shape[1]):
        values = floats_of(_native(runs[part]), scaling.source)
        codes[part] = scaling.elements(values, *levels.at(part), mode)


def _native(runs: Array) -> Array:
    return np.require(runs, runs.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])


Rounder = Callable[[Array, Array, Array], None]
"""A function of finite runs, a positive and finite operand for each, and a contiguous array for codes."""


class Formula(NamedTuple):
    """A recipe's element, where that is `x / operand` or `x * operand` in all ordinary blocks."""

    divides: bool
    operand: Expression
    condition: Expression | None
    """A test that is zero in the blocks whose element has another formula."""
    is_cast: bool
    """Whether the result is then rounded to the source's format."""


@lru_cache(maxsize=256)
def _formula_of(element: Expression) -> Formula | None:
    match element:
        case ("divide" | "multiply" as operation, "x", operand) if "x" not in parts_of(operand):
            return Formula(operation == "divide", operand, None, False)
        case ("source", inner) if formula := _formula_of(inner):
            return formula._replace(is_cast=True)
        case ("choose", test, then, _) if "x" not in parts_of(test) and (formula := _formula_of(then)):
            return None if formula.condition is not None else formula._replace(condition=test)
    return None


def _rounder(scaling: Scaling, formula: Formula) -> Rounder | None:
    source, recipe, host, to = scaling.source, scaling.recipe, scaling.format, scaling.block.element
    is_cast = formula.is_cast and not source.holds(host)
    if not kernels.can_widen(source) or to.bits > 8:
        return None

    def values_in(runs: Array) -> Array:
        values = kernels.floats(runs, source)
        return values.astype(scaling.dtype) if source.bits > host.bits else values

    is_plain = recipe.ties == Ties.EVEN and recipe.zeros in (Zeros.KEPT, Zeros.LOST)
    if is_plain and not (is_cast or recipe.largest) and (plain := narrowing_for(host, to, CAST, 0)):

        def at_once(runs: Array, operands: Array, out: Array) -> None:
            narrow_scaled(values_in(runs), operands, formula.divides, plain, out)

        return at_once if is_host_float(source) else _in_chunks(at_once)

    mode = CAST if recipe.ties == Ties.EVEN else CAST._replace(rounding=Rounding.NEAREST_AWAY)
    encode = kernels.encoder(host, to, mode, 0)
    cast = kernels.encoder(host, source, IEEE, 0) if is_cast and source.has_inf else None
    if encode is None or (is_cast and cast is None):
        return None

    def step_by_step(runs: Array, operands: Array, out: Array) -> None:
        values, scaled = values_in(runs), np.empty(runs.size, scaling.dtype)
        _scale(values, operands, formula.divides, scaled.reshape(runs.shape))
        if cast:
            narrowed = np.empty(runs.size, runs.dtype)
            cast(raw_bits(scaled), narrowed)
            scaled = kernels.floats(narrowed, source).astype(scaling.dtype, copy=False)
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
    """A rounder that works a chunk at a time, so that the arrays between its steps stay in cache."""

    def chunk_by_chunk(runs: Array, operands: Array, out: Array) -> None:
        for part in slices(len(runs), 2 * KERNEL_CHUNK // runs.shape[1]):
            write(runs[part], operands[part], out[part])

    return chunk_by_chunk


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
