"""The cases that measure a unit. Each kind shows one of its parameters."""

from collections.abc import Iterator

import numpy as np

from floatproof.catalog.block import FLOAT32
from floatproof.catalog.unit import MAX_FRACTION_BITS
from floatproof.operations.dot.sheet import C, Sheet
from floatproof.operations.dot.subject import Subject, all_ones, grid

_GAPS = range(MAX_FRACTION_BITS + 2)
_WITHIN_FLOAT16 = 12
_WEAKEST_GAPS = (13, 23)
"""The fraction bits of the weakest units, for FP8 and for the other formats."""


def widths(subject: Subject) -> Iterator[Sheet]:
    for large, opposite, small in [(0, 1, C), (0, 1, 2), (C, 0, 1)]:
        gaps, form = grid(_GAPS, range(3))
        sheet, signs = subject.sheet(len(gaps)), subject.signs(len(gaps))
        # 1.5 times 1.5 has a larger exponent than its operands' add up to.
        significands = np.where((form == 2) & (gaps % 2 == 0), 1.5, 1)
        sheet.put(large, subject.top, signs * significands, significands)
        sheet.put(opposite, subject.top, -signs * significands, significands)
        subject.put_any(sheet, small, subject.top - gaps)
        sheet.put(small, subject.top - gaps, subject.signs(len(gaps)), where=form == 0)
        yield sheet
    yield from _absorbed(subject)


def _absorbed(subject: Subject) -> Iterator[Sheet]:
    """A small term beside a large one, which a far lane then cancels. A narrow sum loses the small term.

    2048 + 1 - 2048 is 1, and in float16 it is 0. That shows even in a result that is stored in bfloat16.
    """
    length, every_gap = subject.length, range(1, FLOAT32.precision)
    top = min(subject.top, _WITHIN_FLOAT16)
    for gaps, lanes in (
        grid(every_gap, sorted({1, length // 2, length - 1})),
        grid(_WEAKEST_GAPS, subject.probed_lanes),
    ):
        sheet = subject.sheet(len(gaps))
        sheet.put((lanes + length // 2) % length, top, -1)
        sheet.put((lanes - 1) % length, top, 1)
        sheet.put(lanes, top - gaps, 1)
        yield sheet


def roundings(subject: Subject) -> Iterator[Sheet]:
    for large, small in [(C, 0), (0, C), (0, 1)]:
        gaps, form = grid(_GAPS, range(2))
        sheet, signs = subject.sheet(len(gaps)), subject.signs(len(gaps))
        subject.put_any(sheet, large, subject.top - 1)
        subject.put_any(sheet, small, subject.top - 1 - gaps)
        sheet.put(large, subject.top, signs, where=form == 0)
        sheet.put(small, subject.top - gaps, -signs, where=form == 0)
        yield sheet


def ties(subject: Subject) -> Iterator[Sheet]:
    top = subject.top
    for precision in dict.fromkeys([subject.to.precision, FLOAT32.precision]):
        gaps, sides = grid([gap for gap in _GAPS if gap > precision], [1, -1])
        in_c, in_product, apart = (subject.sheet(len(gaps)) for _ in range(3))
        in_c.put(0, top, 1.5)
        in_c.put(C, top - precision, sides * (1 + 2.0 ** (precision - gaps)))
        half = precision // 2
        in_product.put(0, top, 1 + 2.0**-half, 1 + 2.0 ** (half - precision))
        in_product.put(C, top - gaps, sides)
        apart.put(0, top, 1.5)
        apart.put(1, top - precision, sides)
        apart.put(np.where(gaps % 2 == (sides > 0), C, 2), top - gaps, sides)
        yield from (in_c, in_product, apart)


def groups(subject: Subject) -> Iterator[Sheet]:
    lanes = subject.probed_lanes[1:]
    top, rows = subject.top, len(lanes)
    # A small term is lost if it meets the large ones, and kept if they have cancelled before its turn.
    after, before = subject.sheet(rows), subject.sheet(rows)
    after.put(0, top, 1)
    after.put(lanes - 1, top, -1, where=lanes > 1)
    after.put(lanes, max(top - _GAPS[-1], subject.to.min_exponent), 1)
    # Between the large ones, the running sum is rounded only if a group ends there.
    before.put(lanes - 1, top, 1)
    before.put(lanes, top, -1)
    before.put(C, top - subject.between(3, 12, rows), subject.signs(rows) * 4 / 3)
    # Two terms of under a step count only if they are added before the rounding.
    halves, step = subject.sheet(rows), min(0, top - subject.to.precision)
    halves.put(C, step + subject.to.mantissa_bits, 1.5)
    for lane in (lanes - 1, lanes):
        halves.put(lane, step - 1, 1)
    # A sum that passes a power of two loses its last bit, unless it comes back within the group.
    over = subject.sheet(rows)
    over.put(C, step + subject.to.mantissa_bits, 2 - float(subject.to.epsilon))
    over.put(lanes - 1, step + 1, 1)
    over.put(lanes, step + 1, -1)
    yield from (after, before, halves, over)


def across_blocks(subject: Subject) -> Iterator[Sheet]:
    """Narrow elements cannot lie far apart, but blocks can: one is at each distance below the others."""
    size = max(format.size for format in subject.sheet(0).blocks.values())
    gaps, places = grid(_GAPS, range(3))
    sheet, top = subject.sheet(len(gaps)), min(14, subject.to.max_exponent // 4 * 2)
    count = subject.length // size
    small, large, opposite = ((places + step) % min(count, 3) for step in range(3))
    sheet.put(large * size, 0, 1)
    sheet.put(np.where(opposite == small, C, opposite * size + 1), 0, -1)
    for lane in (2, size - 1):
        subject.put_any(sheet, small * size + lane, 0)
    sheet.c *= 2.0**top
    for index, (name, format) in enumerate(sheet.blocks.items()):
        lanes = np.arange(0, subject.length, format.size)[:, None]
        lowered = (lanes // size == small) * ((gaps + index) // len(sheet.blocks))
        sheet.scales[name] = 2.0 ** (top // len(sheet.blocks) - lowered)
    yield sheet


def carries(subject: Subject) -> Iterator[Sheet]:
    """Large terms of one sign need an adder's top bits, and make even a short sum long enough to round."""
    largest = map(all_ones, subject.elements)
    sizes = sorted({min(count, subject.length) for count in (2, 4, 8, 16, 32, 64, subject.length)})
    counts, form, signs = grid(sizes, range(6), [1, -1])
    shape = (subject.length, len(counts))
    is_used = np.arange(subject.length)[:, None] < counts
    drawn = [
        np.maximum(np.abs(subject.significands(one, shape)), subject.between(1, 3, shape) / 2)
        for one in subject.elements
    ]
    first, second = (
        np.select([form == 0, form == 1], [1, most], other)
        for most, other in zip(largest, drawn, strict=True)
    )
    sheet = subject.sheet(len(counts))
    sheet.fill(np.zeros(shape, int), first * signs * is_used, second * is_used)
    # The low bits of c are what there is to round.
    sheet.c = signs * np.where(form == 0, 0, np.abs(subject.significands(subject.to, len(counts))))
    yield sheet
    yield from _largest_and_smallest(subject)


def _largest_and_smallest(subject: Subject) -> Iterator[Sheet]:
    """FP4's products are so close in size that only many large ones can push a small one out of a sum.

    15 products of 6 * 6 and one of 0.5 * 0.5 give 540.25, which float16 lacks. In half of the cases, the
    last lanes take the 540 away again, so that a narrow result shows the loss too.
    """
    a, b = subject.elements
    span = float(a.max * b.max / (a.min_positive * b.min_positive))
    counts = [count for count in (3, 7, 15, 31) if 2 * count < subject.length and 2 * count * span < 2**24]
    if not counts:
        return
    large, cancels = grid(counts, [0, 1])
    lanes, sheet = np.arange(subject.length)[:, None], subject.sheet(len(large))
    signs = (lanes < large) - cancels * (lanes >= subject.length - large)
    sheet.a = np.where(lanes == large, float(a.min_positive), signs * float(a.max))
    sheet.b = np.where(lanes == large, float(b.min_positive), np.abs(signs) * float(b.max))
    yield sheet
