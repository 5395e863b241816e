"""The two passes over a tensor's runs, by kernels or by NumPy. The runs are codes of their source."""

from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import CHUNK, Array, is_host_float, unsigned
from floatproof.arrays.compiled import blocks as kernels
from floatproof.arrays.host import slices
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode
from floatproof.exact.recipes import CAST


class Levels(NamedTuple):
    """What lies above the elements, with an item for each run."""

    amax: Array
    scales: Array
    tensor: Array
    """The recipe's own `g`."""

    def at(self, runs: slice | Array) -> "Levels":
        return Levels(self.amax[runs], self.scales[runs], self.tensor[runs])


def floats_of(codes: Array, format: Format) -> Array:
    """Their values, without a copy where the format is one of the host's."""
    return codes.view(format.name) if is_host_float(format) else values_of(codes, format)


def largest_ranks(runs: Array, format: Format, compiled: bool) -> Array:
    """In each run. A NaN outranks all else, unless it has the code of -0."""
    if compiled:
        return kernels.largest_ranks(_native(runs), format)
    ranks = np.empty(len(runs), unsigned(format.bits))
    for part in slices(len(runs), 4 * CHUNK // runs.shape[1]):
        flat = runs[part].reshape(-1) & format.rank_mask
        ranks[part] = np.maximum.reduceat(flat, np.arange(0, flat.size, runs.shape[1]))
    return ranks


def write_elements(
    codes: Array, scaling: Scaling, runs: Array, levels: Levels, compiled: bool, mode: Mode = CAST
) -> None:
    formula = kernels.formula_of(scaling.recipe.element) if compiled and mode == CAST else None
    rounder = formula and kernels.rounder(scaling, formula)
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
