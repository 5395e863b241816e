"""The cases of a dot product: some that no unit may get wrong, probes that measure one, and hard ones."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.format import Format
from floatproof.catalog.unit import MAX_FRACTION_BITS
from floatproof.operations.arithmetic.drawing import Draws
from floatproof.operations.dot.builder import LONG_ROW, Builder, C, Draft, all_ones, grid

WHY = {
    "lane": "One product, in each lane, or c alone.",
    "exact": "Small whole numbers, whose sum is exact in any order.",
    "width": "Two terms that cancel, and a third at each distance below them.",
    "rounding": "A term, and another at each distance below it.",
    "tie": "A sum on a midpoint, and off it by one bit at each distance.",
    "group": "Terms whose sum depends on whether two lanes are added together.",
    "carry": "Many large terms of one sign.",
    "ordinary": "Values as in a layer's weights.",
    "wide": "Exponents far apart.",
    "cancel": "Products that cancel in pairs, among smaller ones.",
    "subnormal": "Subnormal operands.",
    "underflow": "Sums around the smallest normal value, and below.",
    "overflow": "Products and sums around the largest value, and beyond.",
    "scale": "Large products under small scales, and scales from all over their range.",
    "special": "Zeros of both signs, infinities and NaNs.",
}
_MAX_SET = 64
_GAPS = range(MAX_FRACTION_BITS + 2)
_WITHIN_FLOAT16 = 12
_WEAKEST_GAPS = (13, 23)
"""The fraction bits of the weakest units, for FP8 and for the other formats."""


def _lanes(builder: Builder) -> Iterator[Draft]:
    lanes = np.arange(builder.length) if builder.length <= LONG_ROW else builder.probed_lanes
    ones = builder.draft(len(lanes))
    ones.put(lanes, 0, 1)
    yield _with_distinct_scales(ones, lanes // 2)
    if builder.length > LONG_ROW:
        yield from _sets_of_lanes(builder)
    lanes, (a, b) = builder.probed_lanes, builder.elements
    # Every bit of each operand, in a normal value and in a subnormal one.
    for first, second in [
        (all_ones(a), -1),
        (-1, all_ones(b)),
        _beside_subnormal(a, b),
        _beside_subnormal(b, a)[::-1],
    ]:
        yield builder.with_scales(_alone(builder, lanes, first, second), 2, plain=True)
    draft = builder.draft(16)
    builder.put_any(draft, C, 0)
    draft.c[:2] = 1, -2
    yield draft


def _with_distinct_scales(draft: Draft, shifts: Array) -> Draft:
    """The cases with scales that differ from those of the next blocks, and of the other operand."""
    for step, scales in zip((1, 2), draft.scales.values(), strict=False):
        blocks = np.arange(len(scales))[:, None]
        scales *= 2.0 ** (((step * blocks) + shifts) % 5 - 2)
    return draft


def _sets_of_lanes(builder: Builder) -> Iterator[Draft]:
    """Ones in sets of lanes, where a case for each lane would be too many.

    The lanes are written in a grid, and each row, column and diagonal is a case. In a grid 4 wide, lane 6 is
    summed with 4, 5 and 7, with 2, 10 and 14, and with 3, 9 and 12. If it is lost, only these fall short.
    """
    lanes, to = np.arange(builder.length), builder.to
    # Every sum must be exact in the result's format, even if each lane is added twice.
    size = max(min(math.isqrt(builder.length), 2 ** (to.precision - 1), int(to.max) // 2, _MAX_SET), 1)
    width = -(-builder.length // size)
    run = min([size, *(block.size for block in builder.draft(0).blocks.values())])
    run = 1 << (run.bit_length() - 1)

    def ones_in(cases: Array) -> Draft:
        draft = builder.draft(int(cases.max()) + 1)
        draft.a[lanes, cases] = draft.b[lanes, cases] = 1
        return draft

    # A run of neighbours lies within one block, and so also shows which scale that block gets.
    runs = ones_in(lanes // run)
    yield _with_distinct_scales(runs, np.zeros(len(runs), int))
    yield ones_in(lanes % width)
    yield ones_in((lanes + lanes // width) % width)


def _alone(builder: Builder, lanes: Array, first: float, second: float) -> Draft:
    draft = builder.draft(len(lanes))
    draft.a[lanes, np.arange(len(lanes))], draft.b[lanes, np.arange(len(lanes))] = first, second
    return draft


def _beside_subnormal(format: Format, other: Format) -> tuple[float, float]:
    """The largest subnormal, and a factor that brings it near 1."""
    return float(format.max_subnormal or format.min_positive), 2.0 ** min(
        -format.min_exponent, other.max_exponent
    )


def _whole_numbers(builder: Builder) -> Iterator[Draft]:
    rows, most = builder.draws.count(48), 2 ** min(builder.to.precision, 10) // 8
    draft, shape = builder.draft(rows), (builder.length, rows)
    is_used = builder.between(0, builder.length - 1, shape) < most
    draft.a, draft.b = (np.where(is_used, builder.between(-limit, limit, shape), 0.0) for limit in (3, 2))
    draft.c = builder.between(-3, 3, rows) * 1.0
    yield builder.with_scales(draft, builder.between(0, 1, rows), plain=True)
    # With both signs, twice as many terms are exact, so a narrow result gets full rows too.
    full = builder.draft(8)
    full.a[:], full.b[:] = builder.signs((builder.length, 8)), 1
    yield full


# The probes. Each kind shows one parameter of a unit.


def _widths(builder: Builder) -> Iterator[Draft]:
    for large, opposite, small in [(0, 1, C), (0, 1, 2), (C, 0, 1)]:
        gaps, form = grid(_GAPS, range(3))
        draft, signs = builder.draft(len(gaps)), builder.signs(len(gaps))
        # 1.5 times 1.5 has a larger exponent than its operands' add up to.
        significands = np.where((form == 2) & (gaps % 2 == 0), 1.5, 1)
        draft.put(large, builder.top, signs * significands, significands)
        draft.put(opposite, builder.top, -signs * significands, significands)
        builder.put_any(draft, small, builder.top - gaps)
        draft.put(small, builder.top - gaps, builder.signs(len(gaps)), where=form == 0)
        yield draft
    yield from _absorbed(builder)


def _absorbed(builder: Builder) -> Iterator[Draft]:
    """A small term beside a large one, which a far lane then cancels. A narrow sum loses the small term.

    2048 + 1 - 2048 is 1, and in float16 it is 0. That shows even in a result that is stored in bfloat16.
    """
    length, every_gap = builder.length, range(1, FLOAT32.precision)
    top = min(builder.top, _WITHIN_FLOAT16)
    for gaps, lanes in (
        grid(every_gap, sorted({1, length // 2, length - 1})),
        grid(_WEAKEST_GAPS, builder.probed_lanes),
    ):
        draft = builder.draft(len(gaps))
        draft.put((lanes + length // 2) % length, top, -1)
        draft.put((lanes - 1) % length, top, 1)
        draft.put(lanes, top - gaps, 1)
        yield draft


def _roundings(builder: Builder) -> Iterator[Draft]:
    for large, small in [(C, 0), (0, C), (0, 1)]:
        gaps, form = grid(_GAPS, range(2))
        draft, signs = builder.draft(len(gaps)), builder.signs(len(gaps))
        builder.put_any(draft, large, builder.top - 1)
        builder.put_any(draft, small, builder.top - 1 - gaps)
        draft.put(large, builder.top, signs, where=form == 0)
        draft.put(small, builder.top - gaps, -signs, where=form == 0)
        yield draft


def _ties(builder: Builder) -> Iterator[Draft]:
    top = builder.top
    for precision in dict.fromkeys([builder.to.precision, FLOAT32.precision]):
        gaps, sides = grid([gap for gap in _GAPS if gap > precision], [1, -1])
        in_c, in_product, apart = (builder.draft(len(gaps)) for _ in range(3))
        in_c.put(0, top, 1.5)
        in_c.put(C, top - precision, sides * (1 + 2.0 ** (precision - gaps)))
        half = precision // 2
        in_product.put(0, top, 1 + 2.0**-half, 1 + 2.0 ** (half - precision))
        in_product.put(C, top - gaps, sides)
        apart.put(0, top, 1.5)
        apart.put(1, top - precision, sides)
        apart.put(np.where(gaps % 2 == (sides > 0), C, 2), top - gaps, sides)
        yield from (in_c, in_product, apart)


def _groups(builder: Builder) -> Iterator[Draft]:
    lanes = builder.probed_lanes[1:]
    top, rows = builder.top, len(lanes)
    # A small term is lost if it meets the large ones, and kept if they have cancelled before its turn.
    after, before = builder.draft(rows), builder.draft(rows)
    after.put(0, top, 1)
    after.put(lanes - 1, top, -1, where=lanes > 1)
    after.put(lanes, max(top - _GAPS[-1], builder.to.min_exponent), 1)
    # Between the large ones, the running sum is rounded only if a group ends there.
    before.put(lanes - 1, top, 1)
    before.put(lanes, top, -1)
    before.put(C, top - builder.between(3, 12, rows), builder.signs(rows) * 4 / 3)
    # Two terms of under a step count only if they are added before the rounding.
    halves, step = builder.draft(rows), min(0, top - builder.to.precision)
    halves.put(C, step + builder.to.mantissa_bits, 1.5)
    for lane in (lanes - 1, lanes):
        halves.put(lane, step - 1, 1)
    # A sum that passes a power of two loses its last bit, unless it comes back within the group.
    over = builder.draft(rows)
    over.put(C, step + builder.to.mantissa_bits, 2 - float(builder.to.epsilon))
    over.put(lanes - 1, step + 1, 1)
    over.put(lanes, step + 1, -1)
    yield from (after, before, halves, over)


def _across_blocks(builder: Builder) -> Iterator[Draft]:
    """One block at each distance below the others, since narrow elements cannot lie far apart."""
    size = max(format.size for format in builder.draft(0).blocks.values())
    gaps, places = grid(_GAPS, range(3))
    draft, top = builder.draft(len(gaps)), min(14, builder.to.max_exponent // 4 * 2)
    count = builder.length // size
    small, large, opposite = ((places + step) % min(count, 3) for step in range(3))
    draft.put(large * size, 0, 1)
    draft.put(np.where(opposite == small, C, opposite * size + 1), 0, -1)
    for lane in (2, size - 1):
        builder.put_any(draft, small * size + lane, 0)
    draft.c *= 2.0**top
    for index, (name, format) in enumerate(draft.blocks.items()):
        lanes = np.arange(0, builder.length, format.size)[:, None]
        lowered = (lanes // size == small) * ((gaps + index) // len(draft.blocks))
        draft.scales[name] = 2.0 ** (top // len(draft.blocks) - lowered)
    yield draft


def _carries(builder: Builder) -> Iterator[Draft]:
    """Large terms of one sign, which need an adder's top bits, and make even a short sum round."""
    largest = map(all_ones, builder.elements)
    sizes = sorted({min(count, builder.length) for count in (2, 4, 8, 16, 32, 64, builder.length)})
    counts, form, signs = grid(sizes, range(6), [1, -1])
    shape = (builder.length, len(counts))
    is_used = np.arange(builder.length)[:, None] < counts
    drawn = [
        np.maximum(np.abs(builder.significands(element, shape)), builder.between(1, 3, shape) / 2)
        for element in builder.elements
    ]
    first, second = (
        np.select([form == 0, form == 1], [1, most], other)
        for most, other in zip(largest, drawn, strict=True)
    )
    draft = builder.draft(len(counts))
    draft.fill(np.zeros(shape, int), first * signs * is_used, second * is_used)
    # The low bits of c are what there is to round.
    draft.c = signs * np.where(form == 0, 0, np.abs(builder.significands(builder.to, len(counts))))
    yield draft
    yield from _largest_and_smallest(builder)


def _largest_and_smallest(builder: Builder) -> Iterator[Draft]:
    """Many large products and a small one. FP4's are so close in size that few cannot push one out of a sum.

    15 products of 6 * 6 and one of 0.5 * 0.5 give 540.25, which float16 lacks. In half of the cases, the
    last lanes take the 540 away again, so that a narrow result shows the loss too.
    """
    a, b = builder.elements
    span = float(a.max * b.max / (a.min_positive * b.min_positive))
    counts = [count for count in (3, 7, 15, 31) if 2 * count < builder.length and 2 * count * span < 2**24]
    if not counts:
        return
    large, cancels = grid(counts, [0, 1])
    lanes, draft = np.arange(builder.length)[:, None], builder.draft(len(large))
    signs = (lanes < large) - cancels * (lanes >= builder.length - large)
    draft.a = np.where(lanes == large, float(a.min_positive), signs * float(a.max))
    draft.b = np.where(lanes == large, float(b.min_positive), np.abs(signs) * float(b.max))
    yield draft


# The hard cases.


def _ordinary(builder: Builder) -> Iterator[Draft]:
    rows = builder.draws.count(96)
    draft, shape = builder.draft(rows), (builder.length, rows)
    draft.a, draft.b = (bell_shaped(builder.draws, shape) for _ in range(2))
    draft.c = bell_shaped(builder.draws, (1, rows))[0]
    for values in (draft.a, draft.b):
        values[:, ::4] = np.abs(values[:, ::4])
    yield builder.with_scales(draft, 2)


def bell_shaped(draws: Draws, shape: tuple[int, int]) -> Array:
    """Nearly normal values, with a deviation of about 1."""
    count = shape[0] * shape[1]
    return np.asarray(sum(draws.between(-(1 << 30), 1 << 30, count) for _ in range(3)) / 2**30).reshape(shape)


def _wide(builder: Builder) -> Iterator[Draft]:
    rows = builder.draws.count(200)
    highest = min(builder.highest, builder.to.max_exponent - 6)
    high = builder.between(min(0, highest), highest, rows)
    draft = builder.filled(
        rows, high - builder.draws.among([4, 12, 24, 40, 200], rows), high, builder.few(rows)
    )
    draft.c *= 2.0 ** (builder.between(0, 1, rows) * builder.between(-24, min(24, highest + 20), rows))
    yield builder.with_scales(draft, builder.draws.among([0, 1, 4, 12], rows))


def _cancelling(builder: Builder) -> Iterator[Draft]:
    rows, top = builder.draws.count(160), builder.top - 1
    high = top - builder.between(0, 30, rows)
    draft, cases = builder.filled(rows, high - 12, high, builder.few(rows)), np.arange(rows)
    for _ in range(2):
        lanes, partners = (builder.between(0, builder.length - 1, rows) for _ in range(2))
        builder.put_any(draft, lanes, top - builder.between(0, 3, rows))
        draft.a[partners, cases], draft.b[partners, cases] = -draft.a[lanes, cases], draft.b[lanes, cases]
    yield draft


def _subnormals(builder: Builder) -> Iterator[Draft]:
    for name, other, (own, others) in [("a", "b", builder.elements), ("b", "a", builder.elements[::-1])]:
        rows = builder.draws.count(48)
        beside = min(-own.min_exponent, others.max_exponent)
        centre = beside + own.min_exponent
        draft = builder.filled(
            rows, centre - 30, centre - 4, (np.arange(rows) >= rows // 3) * builder.few(rows)
        )
        draft.c[: rows // 3] = 0
        # A subnormal that decides where the others are cut, or that is alone.
        lanes, cases = builder.between(0, min(builder.length - 1, 2), rows), np.arange(rows)
        steps = 2.0 ** builder.between(0, max(own.mantissa_bits - 1, 0), rows) * builder.signs(rows)
        getattr(draft, name)[lanes, cases] = steps * float(own.min_positive)
        getattr(draft, other)[lanes, cases] = 2.0**beside
        yield draft


def _underflows(builder: Builder) -> Iterator[Draft]:
    to, rows = builder.to, builder.draws.count(80)
    alone = builder.draft(12)
    alone.put(np.arange(12) % 2 - 1, to.min_exponent - 1 - np.arange(12) // 2, builder.signs(12))
    high = builder.between(to.lowest_exponent - 2, to.min_exponent + 2, rows)
    many = builder.filled(rows, high - builder.draws.among([2, 12, 30], rows), high, builder.few(rows))
    # Whether a term far below the smallest value counts shows in how the sum is rounded.
    pairs, signs = builder.draft(rows), builder.signs(rows)
    pairs.put(0, to.lowest_exponent + builder.between(-1, 3, rows), signs)
    pairs.put(1, to.lowest_exponent - builder.between(1, 28, rows), builder.signs(rows))
    yield from (alone, many, pairs)


def _overflows(builder: Builder) -> Iterator[Draft]:
    to, rows = builder.to, builder.draws.count(48)
    high = to.max_exponent + builder.between(-2, 2, rows)
    draft = builder.filled(rows, high - 2, high, builder.few(rows))
    for values in (draft.a, draft.b, draft.c[None]):
        values[:, ::2] = np.abs(values[:, ::2])
    yield draft
    gaps, signs = grid(range(to.precision - 2, to.precision + 2), [1, -1])
    at_max = builder.draft(len(gaps))
    at_max.c = signs * float(to.max)
    at_max.put(0, to.max_exponent - gaps, signs)
    # The largest products, which a narrow multiplier cannot hold.
    large = builder.draft(8)
    large.put(
        np.arange(8) % builder.length,
        builder.highest - np.arange(8) // 2,
        1,
    )
    yield from (at_max, large)


def _scales(builder: Builder) -> Iterator[Draft]:
    rows, highest = builder.draws.count(64), builder.highest
    if not builder.draft(0).blocks:
        return
    for share in (0, builder.few(rows)):
        large = builder.filled(rows, highest - 2, highest, share)
        large.c[:] = 0
        large.put(builder.between(0, builder.length - 1, rows), highest, builder.signs(rows))
        large.rescale(-highest - builder.between(0, 3, rows))
        yield large
    # Every scale of a, under one of b that undoes it as far as it can.
    for name, format in builder.draft(0).blocks.items():
        scale = format.scale
        ranks = np.unique(np.linspace(0, scale.max_rank, 64).astype(int))
        values = np.array([float(scale.magnitude(rank)) for rank in ranks.tolist()])
        draft = builder.draft(len(values))
        draft.put(builder.between(0, builder.length - 1, len(values)), 0, builder.signs(len(values)))
        for other, scales in draft.scales.items():
            scales[:] = values if other == name else np.ldexp(1.0, 1 - np.frexp(values)[1])
        yield draft
    yield builder.with_scales(builder.filled(rows, -2, 2, builder.few(rows)), 70)
    yield from _across_blocks(builder)


def _specials(builder: Builder) -> Iterator[Draft]:
    values = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0]
    first, second, c = grid(values, values, [0.0, -0.0, np.inf])
    draft, cases = builder.draft(len(c)), np.arange(len(c))
    lanes = builder.between(0, builder.length - 1, len(c))
    draft.a[lanes, cases], draft.b[lanes, cases], draft.c = first, second, c
    yield draft
    c = np.array([*values, np.nan, -np.inf, 0.0, 0.0])
    among = builder.filled(len(c), -2, 2)
    among.c = c
    among.a[0, -2:], among.a[-1, -2:] = np.inf, (np.inf, -np.inf)
    among.b[0, -2:] = among.b[-1, -2:] = 1
    zeros = builder.draft(3)
    zeros.a[:], zeros.b[:], zeros.c[:] = (-0.0, -0.0, 0), (0, 1, -1), -0.0
    yield from (among, zeros)
    for factors in [(np.nan, 1), (1, np.nan)]:
        yield _alone(builder, builder.probed_lanes, *factors)
    for name, format in draft.blocks.items():
        # Under a tiny other scale, a NaN that is read as a large number gives a finite result.
        blocks, share, other = grid(range(min(builder.length // format.size, 8)), [0, 1], [1, 2.0**-120])
        unscaled = builder.filled(len(blocks), 0, 1, share)
        for scales in unscaled.scales.values():
            scales[:] = np.maximum(other, float(format.scale.min_positive))
        unscaled.scales[name][blocks, np.arange(len(blocks))] = np.nan
        yield unscaled


_MAKERS: dict[str, Callable[[Builder], Iterator[Draft]]] = {
    "lane": _lanes,
    "exact": _whole_numbers,
    "width": _widths,
    "rounding": _roundings,
    "tie": _ties,
    "group": _groups,
    "carry": _carries,
    "ordinary": _ordinary,
    "wide": _wide,
    "cancel": _cancelling,
    "subnormal": _subnormals,
    "underflow": _underflows,
    "overflow": _overflows,
    "scale": _scales,
    "special": _specials,
}


def cases(builder: Builder) -> Iterator[tuple[str, dict[str, Array]]]:
    """The codes of each operand, for one reason after another."""
    for why, make in _MAKERS.items():
        for draft in make(builder):
            yield why, draft.codes()
