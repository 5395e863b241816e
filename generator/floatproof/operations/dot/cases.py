"""The cases of a dot product: some that no unit may get wrong, probes that measure one, and hard ones."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import Array
from floatproof.catalog.block import FLOAT32, AnyFormat
from floatproof.catalog.format import Format
from floatproof.catalog.unit import MAX_FRACTION_BITS, element_of
from floatproof.operations.arithmetic.drawing import Draws
from floatproof.operations.dot.sheet import C, Sheet

WHY = {
    "lane": "One product, in each lane, or c alone. Every unit gives it exactly.",
    "exact": "Small whole numbers, whose sum is exact in any order.",
    "width": "Two terms that cancel, and a third at each distance below them.",
    "rounding": "A term, and another at each distance below it.",
    "tie": "A sum on a midpoint, and off it by one bit at each distance.",
    "group": "Terms whose sum depends on whether two lanes are added together.",
    "ordinary": "Values as in a layer's weights.",
    "wide": "Exponents far apart.",
    "cancel": "Products that cancel in pairs, among smaller ones.",
    "subnormal": "Subnormal operands.",
    "underflow": "Sums around the smallest normal value, and below.",
    "overflow": "Products and sums around the largest value, and beyond.",
    "scale": "Large products under small scales, and scales from all over their range.",
    "special": "Zeros of both signs, infinities and NaNs.",
}
_GAPS = range(MAX_FRACTION_BITS + 2)
_MAX_TOP = 30
_LANES_PROBED = 130


class Subject(NamedTuple):
    a: AnyFormat
    b: AnyFormat
    to: Format
    length: int
    draws: Draws

    def sheet(self, rows: int) -> Sheet:
        return Sheet(self.a, self.b, self.to, self.length, rows)

    @property
    def elements(self) -> tuple[Format, Format]:
        return element_of(self.a), element_of(self.b)

    @property
    def top(self) -> int:
        """The exponent of a large product. It leaves room below it, and two such cannot overflow."""
        return min(sum(one.max_exponent for one in self.elements), self.to.max_exponent - 3, _MAX_TOP)

    def signs(self, shape: int | tuple[int, int]) -> Array:
        return np.asarray(1 - 2 * self.between(0, 1, shape))

    def between(self, low: ArrayLike, high: ArrayLike, shape: int | tuple[int, int]) -> Array:
        lows, highs = (np.broadcast_to(end, shape).ravel() for end in (low, high))
        return self.draws.between(lows, highs, len(lows)).reshape(shape)

    def significands(self, format: Format, shape: int | tuple[int, int]) -> Array:
        """From 1 up to 2, with either sign."""
        width = format.precision - 1
        mantissas = self.draws.mantissas(width, int(np.prod(shape))).reshape(shape)
        return np.asarray((1 + mantissas / 2**width) * self.signs(shape))

    def put_any(self, sheet: Sheet, lanes: ArrayLike, exponents: ArrayLike) -> None:
        """A term with arbitrary bits in each row."""
        first, second = (self.significands(one, len(sheet)) for one in self.elements)
        is_c = np.asarray(lanes) == C
        sheet.put(
            lanes,
            exponents,
            np.where(is_c, self.significands(self.to, len(sheet)), first),
            np.where(is_c, 1, second),
        )

    def filled(self, rows: int, low: ArrayLike, high: ArrayLike, share: ArrayLike = 1) -> Sheet:
        """Terms with exponents between each row's limits, in about that share of the lanes."""
        sheet, shape = self.sheet(rows), (self.length, rows)
        first, second = (self.significands(one, shape) for one in self.elements)
        is_used = self.between(0, 999, shape) < 1000 * np.asarray(share)
        sheet.fill(self.between(low, high, shape), first * is_used, second * is_used)
        sheet.c = np.ldexp(self.significands(self.to, rows), self.between(low, high, rows)) * self.between(
            0, 1, rows
        )
        return sheet

    def few(self, rows: int) -> Array:
        """Shares of the lanes, from a few of them to all."""
        return np.asarray(self.draws.among([3, 6, 12, self.length], rows) / self.length)

    def with_scales(self, sheet: Sheet, spread: ArrayLike, plain: bool = False) -> Sheet:
        """Scales whose exponents are within `spread` of 0. Plain ones are powers of two."""
        for name, format in sheet.blocks.items():
            shape = sheet.scales[name].shape
            exponents = self.between(-np.asarray(spread), spread, shape)
            sheet.scales[name] = np.ldexp(
                1.0 if plain else np.abs(self.significands(format.scale, shape)), exponents
            )
        return sheet


def _grid(*choices: ArrayLike) -> list[Array]:
    return [axis.ravel() for axis in np.meshgrid(*map(np.asarray, choices), indexing="ij")]


def _lanes(subject: Subject) -> Iterator[Sheet]:
    lanes = np.arange(subject.length)
    is_scaled = bool(subject.sheet(0).blocks)
    for first, second in [(1, 1), (-1.5, 1), (1, -1)][: (1 if subject.length > 256 else 2) + is_scaled]:
        sheet = subject.sheet(len(lanes))
        sheet.put(lanes, 0, first, second)
        # Each block's scales differ from its neighbours', and from the other operand's.
        for step, scales in zip((1, 2), sheet.scales.values(), strict=False):
            scales *= 2.0 ** ((step * np.arange(len(scales))[:, None] + (lanes // 2)) % 5 - 2)
        yield sheet if second > 0 else subject.with_scales(sheet, 2, plain=True)
    sheet = subject.sheet(16)
    subject.put_any(sheet, C, 0)
    sheet.c[:2] = 1, -2
    yield sheet


def _whole_numbers(subject: Subject) -> Iterator[Sheet]:
    rows, most = subject.draws.count(48), 2 ** min(subject.to.precision, 10) // 8
    sheet, shape = subject.sheet(rows), (subject.length, rows)
    is_used = subject.between(0, subject.length - 1, shape) < most
    sheet.a, sheet.b = (
        subject.between(-3, 3, shape) * 1.0 * is_used,
        subject.between(-2, 2, shape) * 1.0 * is_used,
    )
    sheet.a[:, 0], sheet.b[:, 0] = is_used[:, 0], is_used[:, 0]
    sheet.c = subject.between(-3, 3, rows) * 1.0
    yield subject.with_scales(sheet, subject.between(0, 1, rows), plain=True)


def _widths(subject: Subject) -> Iterator[Sheet]:
    for large, opposite, small in [(0, 1, C), (0, 1, 2), (C, 0, 1)]:
        gaps, form = _grid(_GAPS, range(3))
        sheet, signs = subject.sheet(len(gaps)), subject.signs(len(gaps))
        # 1.5 times 1.5 has a larger exponent than its operands' add up to.
        significands = np.where((form == 2) & (gaps % 2 == 0), 1.5, 1)
        sheet.put(large, subject.top, signs * significands, significands)
        sheet.put(opposite, subject.top, -signs * significands, significands)
        subject.put_any(sheet, small, subject.top - gaps)
        sheet.put(small, subject.top - gaps, subject.signs(len(gaps)), where=form == 0)
        yield sheet


def _roundings(subject: Subject) -> Iterator[Sheet]:
    for large, small in [(C, 0), (0, C), (0, 1)]:
        gaps, form = _grid(_GAPS, range(2))
        sheet, signs = subject.sheet(len(gaps)), subject.signs(len(gaps))
        subject.put_any(sheet, large, subject.top - 1)
        subject.put_any(sheet, small, subject.top - 1 - gaps)
        sheet.put(large, subject.top, signs, where=form == 0)
        sheet.put(small, subject.top - gaps, -signs, where=form == 0)
        yield sheet


def _ties(subject: Subject) -> Iterator[Sheet]:
    top = subject.top
    for precision in dict.fromkeys([subject.to.precision, FLOAT32.precision]):
        gaps, sides = _grid([gap for gap in _GAPS if gap > precision], [1, -1])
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


def _groups(subject: Subject) -> Iterator[Sheet]:
    lanes = np.arange(1, subject.length)
    lanes = lanes[(lanes <= _LANES_PROBED) | (lanes & (lanes - 1) == 0)]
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
    halves = subject.sheet(rows)
    halves.c[:] = 1.5 * 2.0 ** (subject.to.precision - 1 + (low := min(0, top - subject.to.precision)))
    for lane in (lanes - 1, lanes):
        halves.put(lane, low - 1, 1)
    yield from (after, before, halves)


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
    highest = min(sum(one.max_exponent for one in subject.elements), subject.to.max_exponent - 6)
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
    gaps, signs = _grid(range(to.precision - 2, to.precision + 2), [1, -1])
    at_max = subject.sheet(len(gaps))
    at_max.c = signs * float(to.max)
    at_max.put(0, to.max_exponent - gaps, signs)
    # The largest products, which a narrow multiplier cannot hold.
    large = subject.sheet(8)
    large.put(
        np.arange(8) % subject.length,
        sum(one.max_exponent for one in subject.elements) - np.arange(8) // 2,
        1,
    )
    yield from (at_max, large)


def _scales(subject: Subject) -> Iterator[Sheet]:
    rows, highest = subject.draws.count(64), sum(one.max_exponent for one in subject.elements)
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
    yield from _across_blocks(subject)


def _across_blocks(subject: Subject) -> Iterator[Sheet]:
    """Narrow elements cannot lie far apart, but blocks can: one is at each distance below the others."""
    size = max(format.size for format in subject.sheet(0).blocks.values())
    gaps, places = _grid(_GAPS, range(3))
    sheet, top = subject.sheet(len(gaps)), min(_MAX_TOP, subject.to.max_exponent - 6) // 4 * 2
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


def _specials(subject: Subject) -> Iterator[Sheet]:
    values = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0]
    first, second, c = _grid(values, values, [0.0, -0.0, np.inf])
    sheet, cases = subject.sheet(len(c)), np.arange(len(c))
    lanes = subject.between(0, subject.length - 1, len(c))
    sheet.a[lanes, cases], sheet.b[lanes, cases], sheet.c = first, second, c
    yield sheet
    (c,) = _grid([*values, np.nan, -np.inf, 0.0, 0.0])
    among = subject.filled(len(c), -2, 2)
    among.c = c
    among.a[0, -2:], among.a[-1, -2:] = np.inf, (np.inf, -np.inf)
    among.b[0, -2:] = among.b[-1, -2:] = 1
    zeros = subject.sheet(3)
    zeros.a[:], zeros.b[:], zeros.c[:] = (-0.0, -0.0, 0), (0, 1, -1), -0.0
    yield from (among, zeros)
    for name in sheet.scales:
        unscaled = subject.filled(4, 0, 1, [0, 1, 0, 1])
        unscaled.scales[name][0, :2] = unscaled.scales[name][-1, 2:] = np.nan
        yield unscaled


_MAKERS: dict[str, Callable[[Subject], Iterator[Sheet]]] = dict(
    zip(
        WHY,
        [
            *(_lanes, _whole_numbers, _widths, _roundings, _ties, _groups, _ordinary, _wide, _cancelling),
            *(_subnormals, _underflows, _overflows, _scales, _specials),
        ],
        strict=True,
    )
)


def cases(subject: Subject) -> Iterator[tuple[str, dict[str, Array]]]:
    """The codes of each operand, for one reason after another."""
    for why, make in _MAKERS.items():
        for sheet in make(subject):
            yield why, sheet.codes()
