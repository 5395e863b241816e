"""Faults at the ends of the range, and beyond them: limits in other places, constants, and wrapping."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import LEADING_BIT
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.operations.codes import agrees, is_right_nan, value_text
from floatproof.operations.rounding.batch import REGIONS, sizes_of
from floatproof.operations.rounding.fitting.clues import Clues, inputs_of, only, simplest_edge
from floatproof.operations.rounding.models import Fault, Step, Work

_FEWEST_CODES = 4
_INFINITY, _NO_END = 0x7FF << 52, 1 << 63
"""As sizes."""


class _Constant(NamedTuple):
    code: int
    keeps_sign: bool

    def codes(self, work: Work) -> Array:
        signs = work.signs if self.keeps_sign else np.zeros_like(work.signs)
        return np.asarray(np.uint64(self.code) | signs)

    def text(self, to: Format) -> str:
        if self.code >> to.bits:
            return f"{self.code:x}, which is no code"
        value = value_text(self.code, to).replace("nan", "NaN").replace("inf", "Inf")
        return value if self.keeps_sign or value == "NaN" else f"{value} ({to.hex(self.code)})"


def _constant_in(clues: Clues) -> _Constant | None:
    to = clues.to
    if is_right_nan(clues.got, to).all():
        return _Constant(to.nan_code() or 0, False)
    magnitude, code = only(clues.got ^ clues.work.signs), only(clues.got)
    if magnitude is not None and (code is None or not magnitude & to.sign_mask):
        return _Constant(magnitude, magnitude != 0 or to.has_negative_zero)
    return None if code is None else _Constant(code, False)


def constants(clues: Clues) -> Iterator[Fault]:
    region = only(clues.wrong.regions)
    if region is not None and region < REGIONS.index("overflows") and (constant := _constant_in(clues)):
        words = f"{REGIONS[region]} give {constant.text(clues.to)}"
        yield Fault("special_to_constant", words, Step.CODES, _give_in_region, (constant, region))


def _give_in_region(work: Work, constant: _Constant, region: int) -> None:
    work.set_codes(work.batch.regions == region, constant.codes(work))


def zeros_as_nan(clues: Clues) -> Iterator[Fault]:
    if clues.to.sign_bits and clues.to.is_nan(clues.to.sign_mask):
        words = "it keeps the sign bit of a zero, and here that is the code of NaN"
        yield Fault("negative_zero_as_nan", words, Step.CODES, _keep_sign_of_zero)


def _keep_sign_of_zero(work: Work) -> None:
    work.set_codes(work.codes == 0, work.signs)


def plateaus(clues: Clues) -> Iterator[Fault]:
    """One output for all the sizes in a range. That is a cause where the range is wide, or at an end."""
    parts, whole = clues.work.parts, clues.whole
    if not (parts.finite & ~parts.zero).all() or not (constant := _constant_in(clues)):
        return
    same_signs = np.isin(whole.parts.negative, np.unique(clues.part.parts.negative))
    whole = whole[same_signs & ~whole.parts.nan & ~whole.parts.zero & ~whole.free]
    work, wrong = clues.model.work(whole), sizes_of(parts)
    sizes, first, last = sizes_of(work.parts), int(wrong.min()), int(wrong.max())
    others = sizes[~agrees(whole.outputs, constant.codes(work), clues.to)]
    run = int(others[others < first].max(initial=0)), int(others[others > last].min(initial=_NO_END))
    if not (cause := _plateau_cause(clues, constant, *run, sizes)):
        return
    # It claims no more than the wrong outputs show, unless the output stays the same to the very end.
    (below, above), reach = run, []
    low, high = 1, (_NO_END if above == _NO_END else _INFINITY)
    if below:
        edge, is_included = simplest_edge(int(sizes[sizes < first].max()), first)
        low = edge if is_included else edge + 1
        reach.append(f"{'of at least' if is_included else 'above'} {_size_text(edge)}")
    if above < _INFINITY and cause == "overflow_threshold" and _size(last) < clues.to.max:
        high = above
        reach[-1] += ", short of an overflow"
    elif above < _INFINITY:
        edge, is_outside = simplest_edge(last, int(sizes[sizes > last].min()))
        high = edge if is_outside else edge + 1
        reach.append(f"{'below' if is_outside else 'up to'} {_size_text(edge)}")
    value = constant.text(clues.to)
    if cause == "different_clamp":
        words = f"it clamps at {value}"
    else:
        words = f"it gives {value} for magnitudes {' and '.join(reach) or 'of any size'}"
    yield Fault(cause, words, Step.CODES, _give_between, (constant, low, high))


def _plateau_cause(clues: Clues, constant: _Constant, below: int, above: int, sizes: Array) -> str | None:
    """`below` and `above` are the nearest sizes with other outputs."""
    to, run = clues.to, sizes[(sizes > below) & (sizes < above)]
    if not len(run):
        return None
    rank, start, end = constant.code & ~to.sign_mask, _size(int(run.min())), _size(int(run.max()))
    is_special = constant.code < (1 << to.bits) and (rank > to.max_rank or to.is_nan(constant.code))
    is_endless = above >= _INFINITY
    is_top = below > 0 and (is_endless or end >= to.max)
    if clues.task.is_lossless:
        if is_top and is_special:
            return "top_binade_as_special"
    elif is_top and _size(below) < to.magnitude(to.max_rank + 2):
        is_beyond = is_special and not (to.has_inf and to.is_nan(constant.code))
        if rank == to.max_rank or is_beyond:
            return "overflow_threshold"
    if is_top and is_endless and 0 < rank < to.max_rank and _size(below) < to.magnitude(rank):
        return "different_clamp"
    is_low = _size(below) <= to.magnitude(1) and end < to.magnitude(to.min_normal_rank + 2)
    if rank <= 1 and not is_special and is_low and (not below or end >= to.magnitude(1)):
        return "underflow_threshold"
    # Elsewhere, one wrong entry of a table would look the same.
    is_an_end = clues.distinct > 1 and (not below or start >= to.max)
    is_wide = len(np.unique(clues.due & to.rank_mask)) >= _FEWEST_CODES
    return "constant_output" if is_an_end or is_wide else None


def _size(bits: int) -> float:
    return float(np.uint64(min(bits, builtin("float64").max_rank)).view(np.float64))


def _size_text(bits: int) -> str:
    return value_text(bits, builtin("float64"))


def _give_between(work: Work, constant: _Constant, low: int, high: int) -> None:
    sizes = sizes_of(work.parts)
    work.set_codes((sizes >= low) & (sizes < high) & ~work.batch.parts.nan, constant.codes(work))


def wraps(clues: Clues) -> Iterator[Fault]:
    to, source = clues.to, clues.source
    if not clues.has_fields:
        return
    words = "it does not stop at the end of the range, so the exponent runs on or wraps round"
    widest = np.iinfo(clues.part.outputs.dtype).max
    for mask in dict.fromkeys(
        [to.rank_mask, (1 << to.bits) - 1, (1 << int(clues.got.max()).bit_length()) - 1, widest]
    ):
        for is_low in (False, True):
            yield Fault("exponent_wraps", words, Step.CODES, _run_on, (mask, is_low))
    if source and to.min_subnormal and source.mantissa_bits > to.mantissa_bits:
        for width in (32, 64):
            words = f"it shifts tiny values by a count that wraps at {width}"
            yield Fault("shift_wraps", words, Step.CODES, _shift_modulo, (source, width))


def _run_on(work: Work, mask: int, is_low: bool) -> None:
    parts, to = work.parts, work.to
    in_first_binade = parts._replace(exponent=np.full_like(parts.exponent, to.min_exponent))
    split, binades = shift.split_at(in_first_binade, to), parts.exponent - to.min_exponent
    ranks = work.rounded(split._replace(rank=split.rank + (binades << to.mantissa_bits)))
    rows = (parts.exponent < to.min_exponent) if is_low else (ranks > to.max_rank)
    work.set_codes(rows & parts.finite & ~parts.zero, (ranks.view(np.uint64) & np.uint64(mask)) | work.signs)


def _shift_modulo(work: Work, source: Format, width: int) -> None:
    to, ranks = work.to, (inputs_of(work) & source.rank_mask).astype(np.int64)
    exponents = (ranks >> source.mantissa_bits) - source.bias
    counts = source.mantissa_bits - to.mantissa_bits + to.min_exponent - exponents
    significands = (ranks & (source.min_normal_rank - 1)) | source.min_normal_rank
    split = shift.split_off(significands, np.minimum(counts % width, LEADING_BIT))
    rows = (counts >= width) & ~work.parts.zero
    work.set_codes(rows, (work.rounded(split).view(np.uint64) | work.signs) & ((1 << to.bits) - 1))
    # What a shift by nothing rounds to depends on how the midpoint is computed.
    work.tolerated = work.tolerated | (rows & (counts % width == 0))
