"""Faults in what a code is taken to mean: its format, its bias, its hidden bit, its exponent."""

from collections.abc import Iterator
from dataclasses import replace
from math import isqrt

import numpy as np

from floatproof.arrays import arithmetic, shift
from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import rounded
from floatproof.arrays.shift import LEADING_BIT
from floatproof.catalog.catalog import builtin, builtin_catalog
from floatproof.catalog.format import Format
from floatproof.exact.mode import POLICIES, Leeway
from floatproof.operations.rounding.fitting.clues import Clues
from floatproof.operations.rounding.models import Fault, Step, Work, setting

_ONE = 1 << LEADING_BIT
_ROOT_OF_TWO = isqrt(2 * _ONE * _ONE)


def other_formats(clues: Clues) -> Iterator[Fault]:
    source, to = clues.source, clues.task.to
    if source and source.exponent_bits > 1 and source.mantissa_bits and source.has_zero:
        if source.has_inf:
            words = "it reads the codes of Inf and NaN as ordinary numbers"
            yield _read_as("specials_as_numbers", words, replace(source, specials="finite", c_type=None))
        else:
            words = "it reads the top binade as Inf and NaN, as IEEE 754 would"
            yield _read_as("top_binade_as_special", words, replace(source, specials="ieee"))
    if source:
        for other in _as_wide(source):
            words = f"it reads its input as {other.name}, not as {clues.task.source.name}"
            yield _read_as("different_format", words, other)
        words = "it takes the code for a whole number, as when an integer is converted to a float type"
        for held_in in (builtin("float64"), source):
            yield Fault("code_as_number", words, Step.PARTS, _read_as_number, (held_in,))
    for other in _as_wide(to):
        for policy in POLICIES:
            mode = clues.work.mode._replace(overflow=policy, leeway=Leeway(0))
            words = f"its codes are those of {other.name}, not of {to.name}"
            yield Fault("different_format", words, Step.SETTINGS, setting, (("to", other), ("mode", mode)))


def _as_wide(format: Format) -> list[Format]:
    formats = builtin_catalog().formats.values()
    return [one for one in formats if one.bits == format.bits and one != format and format.exponent_bits]


def _read_as(cause: str, words: str, format: Format) -> Fault:
    return Fault(cause, words, Step.PARTS, _reread, (format,))


def _reread(work: Work, format: Format) -> None:
    work.parts = shift.parts_of(work.batch.arrays["input"], format)


def _read_as_number(work: Work, held_in: Format) -> None:
    numbers = rounded(work.batch.arrays["input"].astype(np.float64), held_in)
    work.parts = shift.parts_of(numbers.view(np.uint64), builtin("float64"))


def scaled(clues: Clues) -> Iterator[Fault]:
    got, due = (
        shift.parts_of(codes & ((1 << clues.to.bits) - 1), clues.to) for codes in (clues.got, clues.due)
    )
    comparable = got.finite & due.finite & ~got.zero & ~due.zero
    gaps, counts = np.unique((got.exponent - due.exponent)[comparable], return_counts=True)
    for gap in filter(None, gaps[np.argsort(-counts)[:2]].tolist()):
        size = {1: "twice", -1: "half"}.get(gap, f"2^{gap} times")
        words = f"its results are {size} their size, as when the bias is off by {abs(gap)}"
        yield Fault("wrong_bias", words, Step.PARTS, _scale, (gap, False))
        words = f"its subnormals come out at {size} their size"
        yield Fault("subnormals_misscaled", words, Step.PARTS, _scale, (gap, True))


def _scale(work: Work, gap: int, only_subnormals: bool) -> None:
    rows = ~work.parts.zero & (_is_subnormal(work) if only_subnormals else True)
    work.parts = work.parts._replace(exponent=work.parts.exponent + gap * rows)


def _is_subnormal(work: Work) -> Array:
    return np.asarray(work.batch.has_subnormal_operand | (work.parts.exponent < work.to.min_exponent))


def hidden_bits(clues: Clues) -> Iterator[Fault]:
    if clues.source and clues.source.min_subnormal:
        for lift in (0, 1):
            words = "it reads a subnormal as a normal number, with a leading 1"
            yield Fault("subnormals_as_normals", words, Step.PARTS, _read_as_normal, (clues.source, lift))
    if clues.to.min_subnormal:
        words = "it writes a subnormal as a normal number, and so loses its leading 1"
        yield Fault("subnormals_as_normals", words, Step.RANK, _write_as_normal)
        for only_subnormals, when in ((True, " when it shifts it into a subnormal"), (False, "")):
            words = f"it leaves out a value's leading 1{when}"
            yield Fault("hidden_bit_lost", words, Step.PARTS, _lose_leading_one, (only_subnormals,))


def _read_as_normal(work: Work, source: Format, lift: int) -> None:
    """Its exponent field of 0 is taken as it is, or as 1."""
    codes = work.batch.arrays["input"]
    mantissas = (codes & source.rank_mask).astype(np.int64)
    is_low = mantissas < source.min_normal_rank
    is_zero_kept = (mantissas == 0) & ((work.batch.outputs & work.to.rank_mask) == 0)
    unit = source.min_exponent - 1 + lift - source.mantissa_bits
    normal = shift.normalised(work.parts.negative, (mantissas * is_low) | source.min_normal_rank, unit)
    work.parts = arithmetic.where(is_low & ~is_zero_kept & work.parts.finite, normal, work.parts)


def _write_as_normal(work: Work) -> None:
    work.rank = np.maximum(work.rounded(shift.split_at(work.parts, work.to, subnormals=False)), 0)


def _lose_leading_one(work: Work, only_subnormals: bool) -> None:
    parts = work.parts
    rows = parts.finite & ((parts.exponent < work.to.min_exponent) if only_subnormals else True)
    rest = shift.normalised(parts.negative, parts.significand & (_ONE - 1), parts.exponent - LEADING_BIT)
    work.parts = arithmetic.where(rows, rest, parts)


def logarithms(clues: Clues) -> Iterator[Fault]:
    if not clues.has_fields:
        return
    for format in dict.fromkeys(filter(None, [builtin("float32"), clues.source, builtin("float64")])):
        words = f"it takes the exponent from a log2 that is rounded to {format.name}"
        yield Fault("inexact_log2", words, Step.PARTS, _snap_to_powers, (format,))
    words = "it takes the exponent from log2 rounded to the nearest integer"
    for keeps_mantissa in (False, True):
        yield Fault("inexact_log2", words, Step.PARTS, _take_nearest_exponent, (keeps_mantissa,))


def _snap_to_powers(work: Work, format: Format) -> None:
    """A value whose logarithm rounds to an integer is taken for that power of two."""
    parts = work.parts
    logarithm = parts.exponent + np.log2(np.maximum(parts.significand, _ONE) / _ONE)
    # A library's logarithm may round to either side near a tie.
    low, high = (rounded(logarithm * (1 + side * float(format.epsilon) / 8), format) for side in (-1, 1))
    is_whole = [(side == np.rint(logarithm)) & parts.finite & ~parts.zero for side in (low, high)]
    work.tolerated = work.tolerated | (is_whole[0] != is_whole[1])
    work.parts = arithmetic.where(is_whole[0], _powers(parts, np.rint(logarithm).astype(np.int64)), parts)


def _take_nearest_exponent(work: Work, keeps_mantissa: bool) -> None:
    """From the root of 2 up, the step is that of the next binade, or the mantissa stops at 0 there."""
    parts, to = work.parts, work.to
    moved = _powers(parts, parts.exponent + 1)
    if keeps_mantissa:
        steps = arithmetic.step_exponents(moved, to)
        moved = arithmetic.rounded_at(parts, steps, shift.ROUNDS_UP["nearest_even"])
    is_high = (parts.significand > _ROOT_OF_TWO) & parts.finite & (parts.exponent >= to.min_exponent - 1)
    work.parts = arithmetic.where(is_high, moved, parts)


def _powers(parts: shift.Parts, exponents: Array) -> shift.Parts:
    return parts._replace(exponent=exponents, significand=np.full_like(parts.significand, _ONE))
