"""The cases of a dot product: some that no unit may get wrong, probes that measure one, and hard ones."""

from collections.abc import Callable, Iterator

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.format import Format
from floatproof.operations.arithmetic.drawing import Draws
from floatproof.operations.dot import probes
from floatproof.operations.dot.sheet import C, Sheet
from floatproof.operations.dot.subject import Subject, all_ones, grid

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


def _lanes(subject: Subject) -> Iterator[Sheet]:
    lanes = np.arange(subject.length)
    ones = subject.sheet(len(lanes))
    ones.put(lanes, 0, 1)
    # Each block's scales differ from its neighbours', and from the other operand's.
    for step, scales in zip((1, 2), ones.scales.values(), strict=False):
        blocks = np.arange(len(scales))[:, None]
        scales *= 2.0 ** (((step * blocks) + (lanes // 2)) % 5 - 2)
    yield ones
    lanes, (a, b) = subject.probed_lanes, subject.elements
    # Every bit of each operand, in a normal value and in a subnormal one.
    for first, second in [
        (all_ones(a), -1),
        (-1, all_ones(b)),
        _beside_subnormal(a, b),
        _beside_subnormal(b, a)[::-1],
    ]:
        yield subject.with_scales(_alone(subject, lanes, first, second), 2, plain=True)
    sheet = subject.sheet(16)
    subject.put_any(sheet, C, 0)
    sheet.c[:2] = 1, -2
    yield sheet


def _alone(subject: Subject, lanes: Array, first: float, second: float) -> Sheet:
    sheet = subject.sheet(len(lanes))
    sheet.a[lanes, np.arange(len(lanes))], sheet.b[lanes, np.arange(len(lanes))] = first, second
    return sheet


def _beside_subnormal(format: Format, other: Format) -> tuple[float, float]:
    """The largest subnormal, and a factor that brings it near 1."""
    return float(format.max_subnormal or format.min_positive), 2.0 ** min(
        -format.min_exponent, other.max_exponent
    )


def _whole_numbers(subject: Subject) -> Iterator[Sheet]:
    rows, most = subject.draws.count(48), 2 ** min(subject.to.precision, 10) // 8
    sheet, shape = subject.sheet(rows), (subject.length, rows)
    is_used = subject.between(0, subject.length - 1, shape) < most
    sheet.a, sheet.b = (np.where(is_used, subject.between(-limit, limit, shape), 0.0) for limit in (3, 2))
    sheet.c = subject.between(-3, 3, rows) * 1.0
    yield subject.with_scales(sheet, subject.between(0, 1, rows), plain=True)
    # With both signs, twice as many terms are exact, so a narrow result gets full rows too.
    full = subject.sheet(8)
    full.a[:], full.b[:] = subject.signs((subject.length, 8)), 1
    yield full


def _ordinary(subject: Subject) -> Iterator[Sheet]:
    rows = subject.draws.count(96)
    sheet, shape = subject.sheet(rows), (subject.length, rows)
    sheet.a, sheet.b = (bell_shaped(subject.draws, shape) for _ in range(2))
    sheet.c = bell_shaped(subject.draws, (1, rows))[0]
    for values in (sheet.a, sheet.b):
        values[:, ::4] = np.abs(values[:, ::4])
    yield subject.with_scales(sheet, 2)


def bell_shaped(draws: Draws, shape: tuple[int, int]) -> Array:
    """Nearly normal, with a deviation of about 1."""
    count = shape[0] * shape[1]
    return np.asarray(sum(draws.between(-(1 << 30), 1 << 30, count) for _ in range(3)) / 2**30).reshape(shape)


def _wide(subject: Subject) -> Iterator[Sheet]:
    rows = subject.draws.count(200)
    highest = min(subject.highest, subject.to.max_exponent - 6)
    high = subject.between(min(0, highest), highest, rows)
    sheet = subject.filled(
        rows, high - subject.draws.among([4, 12, 24, 40, 200], rows), high, subject.few(rows)
    )
    sheet.c *= 2.0 ** (subject.between(0, 1, rows) * subject.between(-24, min(24, highest + 20), rows))
    yield subject.with_scales(sheet, subject.draws.among([0, 1, 4, 12], rows))


def _cancelling(subject: Subject) -> Iterator[Sheet]:
    rows, top = subject.draws.count(160), subject.top - 1
    high = top - subject.between(0, 30, rows)
    sheet, cases = subject.filled(rows, high - 12, high, subject.few(rows)), np.arange(rows)
    for _ in range(2):
        lanes, partners = (subject.between(0, subject.length - 1, rows) for _ in range(2))
        subject.put_any(sheet, lanes, top - subject.between(0, 3, rows))
        sheet.a[partners, cases], sheet.b[partners, cases] = -sheet.a[lanes, cases], sheet.b[lanes, cases]
    yield sheet


def _subnormals(subject: Subject) -> Iterator[Sheet]:
    for name, other, (own, others) in [("a", "b", subject.elements), ("b", "a", subject.elements[::-1])]:
        rows = subject.draws.count(48)
        beside = min(-own.min_exponent, others.max_exponent)
        centre = beside + own.min_exponent
        sheet = subject.filled(
            rows, centre - 30, centre - 4, (np.arange(rows) >= rows // 3) * subject.few(rows)
        )
        sheet.c[: rows // 3] = 0
        # A subnormal that decides where the others are cut, or that is alone.
        lanes, cases = subject.between(0, min(subject.length - 1, 2), rows), np.arange(rows)
        steps = 2.0 ** subject.between(0, max(own.mantissa_bits - 1, 0), rows) * subject.signs(rows)
        getattr(sheet, name)[lanes, cases] = steps * float(own.min_positive)
        getattr(sheet, other)[lanes, cases] = 2.0**beside
        yield sheet


def _underflows(subject: Subject) -> Iterator[Sheet]:
    to, rows = subject.to, subject.draws.count(80)
    alone = subject.sheet(12)
    alone.put(np.arange(12) % 2 - 1, to.min_exponent - 1 - np.arange(12) // 2, subject.signs(12))
    high = subject.between(to.lowest_exponent - 2, to.min_exponent + 2, rows)
    many = subject.filled(rows, high - subject.draws.among([2, 12, 30], rows), high, subject.few(rows))
    # Whether a term far below the smallest value counts shows in how the sum is rounded.
    pairs, signs = subject.sheet(rows), subject.signs(rows)
    pairs.put(0, to.lowest_exponent + subject.between(-1, 3, rows), signs)
    pairs.put(1, to.lowest_exponent - subject.between(1, 28, rows), subject.signs(rows))
    yield from (alone, many, pairs)


def _overflows(subject: Subject) -> Iterator[Sheet]:
    to, rows = subject.to, subject.draws.count(48)
    high = to.max_exponent + subject.between(-2, 2, rows)
    sheet = subject.filled(rows, high - 2, high, subject.few(rows))
    for values in (sheet.a, sheet.b, sheet.c[None]):
        values[:, ::2] = np.abs(values[:, ::2])
    yield sheet
    gaps, signs = grid(range(to.precision - 2, to.precision + 2), [1, -1])
    at_max = subject.sheet(len(gaps))
    at_max.c = signs * float(to.max)
    at_max.put(0, to.max_exponent - gaps, signs)
    # The largest products, which a narrow multiplier cannot hold.
    large = subject.sheet(8)
    large.put(
        np.arange(8) % subject.length,
        subject.highest - np.arange(8) // 2,
        1,
    )
    yield from (at_max, large)


def _scales(subject: Subject) -> Iterator[Sheet]:
    rows, highest = subject.draws.count(64), subject.highest
    if not subject.sheet(0).blocks:
        return
    for share in (0, subject.few(rows)):
        large = subject.filled(rows, highest - 2, highest, share)
        large.c[:] = 0
        large.put(subject.between(0, subject.length - 1, rows), highest, subject.signs(rows))
        large.rescale(-highest - subject.between(0, 3, rows))
        yield large
    # Every scale of a, under one of b that undoes it as far as it can.
    for name, format in subject.sheet(0).blocks.items():
        scale = format.scale
        ranks = np.unique(np.linspace(0, scale.max_rank, 64).astype(int))
        values = np.array([float(scale.magnitude(rank)) for rank in ranks.tolist()])
        sheet = subject.sheet(len(values))
        sheet.put(subject.between(0, subject.length - 1, len(values)), 0, subject.signs(len(values)))
        for other, scales in sheet.scales.items():
            scales[:] = values if other == name else np.ldexp(1.0, 1 - np.frexp(values)[1])
        yield sheet
    yield subject.with_scales(subject.filled(rows, -2, 2, subject.few(rows)), 70)
    yield from probes.across_blocks(subject)


def _specials(subject: Subject) -> Iterator[Sheet]:
    values = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0]
    first, second, c = grid(values, values, [0.0, -0.0, np.inf])
    sheet, cases = subject.sheet(len(c)), np.arange(len(c))
    lanes = subject.between(0, subject.length - 1, len(c))
    sheet.a[lanes, cases], sheet.b[lanes, cases], sheet.c = first, second, c
    yield sheet
    c = np.array([*values, np.nan, -np.inf, 0.0, 0.0])
    among = subject.filled(len(c), -2, 2)
    among.c = c
    among.a[0, -2:], among.a[-1, -2:] = np.inf, (np.inf, -np.inf)
    among.b[0, -2:] = among.b[-1, -2:] = 1
    zeros = subject.sheet(3)
    zeros.a[:], zeros.b[:], zeros.c[:] = (-0.0, -0.0, 0), (0, 1, -1), -0.0
    yield from (among, zeros)
    for factors in [(np.nan, 1), (1, np.nan)]:
        yield _alone(subject, subject.probed_lanes, *factors)
    for name, format in sheet.blocks.items():
        # Under a tiny other scale, a NaN that is read as a large number gives a finite result.
        blocks, share, other = grid(range(min(subject.length // format.size, 8)), [0, 1], [1, 2.0**-120])
        unscaled = subject.filled(len(blocks), 0, 1, share)
        for scales in unscaled.scales.values():
            scales[:] = np.maximum(other, float(format.scale.min_positive))
        unscaled.scales[name][blocks, np.arange(len(blocks))] = np.nan
        yield unscaled


_MAKERS: dict[str, Callable[[Subject], Iterator[Sheet]]] = {
    "lane": _lanes,
    "exact": _whole_numbers,
    "width": probes.widths,
    "rounding": probes.roundings,
    "tie": probes.ties,
    "group": probes.groups,
    "carry": probes.carries,
    "ordinary": _ordinary,
    "wide": _wide,
    "cancel": _cancelling,
    "subnormal": _subnormals,
    "underflow": _underflows,
    "overflow": _overflows,
    "scale": _scales,
    "special": _specials,
}


def cases(subject: Subject) -> Iterator[tuple[str, dict[str, Array]]]:
    """The codes of each operand, for one reason after another."""
    for why, make in _MAKERS.items():
        for sheet in make(subject):
            yield why, sheet.codes()
