"""Chooses the inputs for a block format."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain

from floatproof.arrays.tables import value_at
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.format import Format, power_of_two
from floatproof.exact.blocks import Block, step_points
from floatproof.exact.number import to_number
from floatproof.exact.rounding import locate
from floatproof.operations.convert.cases import around, by_why, exponent_fields, scatter

WHY = {
    "zero": "Only zeros, of either sign. A check accepts any scale but NaN.",
    "nan": "A NaN among finite values. A check accepts a NaN scale, or a NaN element in that lane.",
    "infinity": "An infinity among finite values. A check only records the result, unless it is strict.",
    "tiny": "At and below the smallest scales, where the scale is clamped.",
    "huge": "At the top of the source's range.",
    "lane": "The largest magnitude in each lane, in both signs.",
    "elements": "Each element value and midpoint, with its neighbours; underflow, and -0.",
    "clamping": "Elements past the largest one.",
    "sticky": "An element tie, moved by one bit that walks through every discarded position.",
    "exponent": "Elements at each power of two below the scale, down to the source's smallest value.",
    "ties": "An element tie above an even and an odd code, in every lane.",
    "amax": "The largest magnitude at, under and over each power of two and each point where a rule steps.",
    "amax_sticky": "The largest magnitude off a point where a rule steps, by one bit that walks.",
    "lane_sticky": "An element tie, moved by one bit that walks, in every lane.",
    "scaled_ties": "Under each scale: each element tie and its neighbours in both signs, and a walking bit.",
    "codes": "Every element code under ordinary and extreme scales.",
    "packing": "Asymmetric patterns of whole, short and odd lengths.",
}
Inputs = tuple[int, ...]


def amax_inputs(source: Format, block: BlockFormat, tensor: Fraction = Fraction(1)) -> list[int]:
    lowest = source.min_exponent - source.mantissa_bits
    exponents = [stored - source.bias for stored in exponent_fields(source)]
    exponents += range(lowest, min(source.min_exponent, lowest + 24))
    significands = {Fraction(1)}
    points = []
    if block.is_mx:
        significands |= set(step_points(block.element))
    else:
        steps = (
            value_at(block.scale, rank, half) for rank in range(block.scale.max_rank + 3) for half in (0, 1)
        )
        points = [step.magnitude * block.element.max * tensor for step in steps]
    points += [significand * power_of_two(exponent) for exponent in exponents for significand in significands]
    ranks = {rank for point in points for rank in chain(*around(to_number(point), source))}
    return sorted((ranks - {0}) | {source.max_rank})


def block_inputs(
    source: Format, block: BlockFormat, tensor: Fraction = Fraction(1)
) -> dict[str, list[Inputs]]:
    cases = chain(_special(source, block), _extreme(source, block, tensor), _lanes(source, block, tensor))
    return by_why(chain(cases, _elements(source, block, tensor), _walks(source, block, tensor)), WHY)


def further_inputs(
    source: Format, block: BlockFormat, tensor: Fraction = Fraction(1), full: bool = True
) -> dict[str, list[Inputs]]:
    """The cases that checks and exports have, and the golden files have no room for."""
    found = {
        "amax_sticky": blocks_around(_amax_walks(source, block, tensor), source, block.size),
        "lane_sticky": list(_sticky_in_each_lane(source, block, tensor)),
    }
    if full:
        found["scaled_ties"] = list(_ties_under_each_scale(source, block, tensor))
    return found


def falling_block(amax: int, source: Format, size: int, lane: int) -> Inputs:
    """A block with `amax` in one lane, and ever smaller magnitudes of mixed signs in the others."""
    rank, step = amax & source.rank_mask, (5 << source.mantissa_bits) // 16 + 1
    sign = source.sign_mask
    rest = [max(rank - step * index, 0) | (sign if index % 3 == 2 else 0) for index in range(1, size)]
    return (*rest[:lane], amax, *rest[lane:])


def blocks_around(amax: list[int], source: Format, size: int) -> list[Inputs]:
    """A whole block for each amax, which moves through the lanes and changes its sign."""
    return [
        falling_block(rank | (source.sign_mask if (index // size) % 2 else 0), source, size, index % size)
        for index, rank in enumerate(amax)
    ]


def dequantize_inputs(block: BlockFormat) -> list[Block]:
    last, size, count = block.scale.max_rank, block.size, 1 << block.element.bits
    ordinary = locate(to_number(1), block.scale)[0]
    scales = {0, 1, 2, ordinary - 1, ordinary, ordinary + 3, last - 1, last, block.scale.nan_code() or 0}
    # Every code, and then enough arbitrary ones that no two lanes are alike in every block.
    codes = sorted(range(count), key=lambda code: scatter(code, 32))
    codes += [scatter(seed, block.element.bits) for seed in range(3 * size + -count % size)]
    return [
        Block(scale, codes[start : start + size])
        for scale in sorted(scale for scale in scales if 0 <= scale < (1 << block.scale.bits))
        for start in range(0, len(codes), size)
    ]


def packing_inputs(block: BlockFormat) -> list[list[int]]:
    counts = (block.size, 2 * block.size, 1, 2, 3, 4, 5, 7, block.size + 1)
    return [[scatter(count * 1000 + lane, block.element.bits) for lane in range(count)] for count in counts]


def _rank(value: Fraction, source: Format) -> int:
    return min(max(locate(to_number(value), source)[0], 0), source.max_rank)


def _special(source: Format, block: BlockFormat) -> Iterator[tuple[str, Inputs]]:
    size, sign = block.size, source.sign_mask
    yield from (
        ("zero", (a, b) * (size // 2) + (a,) * (size % 2)) for a, b in ((0, 0), (sign, sign), (0, sign))
    )
    ordinary = falling_block(_rank(Fraction(3), source), source, size, 1)
    infinity, quiet = source.max_rank + 1, source.nan_code() or 0
    specials = [
        ("infinity", infinity),
        ("infinity", infinity | sign),
        ("nan", infinity + 1),
        ("nan", quiet | sign),
    ]
    for lane in range(size):
        # A maximum that is written as a comparison drops a NaN in some lanes and keeps it in others.
        for why, code in [("nan", quiet), *(specials if lane in (0, size - 1) else [])]:
            yield why, (*ordinary[:lane], code, *ordinary[lane + 1 :])
    yield "nan", (quiet,) * size
    yield "nan", (quiet,) + (0,) * (size - 1)


def _extreme(source: Format, block: BlockFormat, tensor: Fraction) -> Iterator[tuple[str, Inputs]]:
    top = power_of_two(block.element.max_exponent) * tensor
    smallest = top * block.scale.min_positive
    tiny = [_rank(smallest * Fraction(eighths, 8), source) for eighths in (1, 4, 7, 8, 12, 15, 16, 24, 32)]
    for lane, rank in enumerate([1, source.min_normal_rank - 1, source.min_normal_rank, *tiny]):
        if rank:
            yield "tiny", falling_block(rank, source, block.size, lane % block.size)
    huge = [_rank(top * block.scale.max * Fraction(halves, 2), source) for halves in (1, 2, 3, 4)]
    for lane, rank in enumerate([source.max_rank, source.max_rank | source.sign_mask, *huge]):
        yield "huge", falling_block(rank, source, block.size, lane % block.size)


def _lanes(source: Format, block: BlockFormat, tensor: Fraction) -> Iterator[tuple[str, Inputs]]:
    """Blocks with amax in each lane. The other lanes are far smaller, so a missed lane shows."""
    large, small = (_rank(block.element.max * tensor * part, source) for part in (1, Fraction(1, 9)))
    others = falling_block(small, source, block.size, 0)
    for lane in range(block.size):
        for sign in (0, source.sign_mask):
            yield "lane", (*others[:lane], large | sign, *others[lane + 1 :])


def _elements(source: Format, block: BlockFormat, tensor: Fraction) -> Iterator[tuple[str, Inputs]]:
    element = block.element
    points = [
        value_at(element, rank, half).magnitude for rank in range(element.max_rank + 2) for half in (0, 1)
    ]
    points += [element.min_positive / 2**shift for shift in (2, 3, 8, 20, 40)]
    if block.is_mx:
        scales = [power_of_two(exponent) for exponent in ((-3, -100, 100) if element.bits <= 6 else (-3,))]
    else:
        last = block.scale.max_rank
        scales = [
            block.scale.magnitude(rank) for rank in sorted({1, 3, *range(last, 4, -11)}) if rank <= last
        ]
    for scale in scales:
        for anchor, inputs in _around_points(points, scale * tensor, source, block):
            yield "clamping" if anchor > element.max else "elements", inputs


def _around_points(
    points: list[Fraction], unit: Fraction, source: Format, block: BlockFormat
) -> Iterator[tuple[Fraction, Inputs]]:
    """Blocks of the inputs at and next to each point times `unit`, each with its anchor.

    An anchor is a block's largest magnitude. It pins the scale at `unit` under as many rules as it can.
    """
    element, top = block.element, power_of_two(block.element.max_exponent)
    if block.is_mx:
        anchors = [top, element.max, 2 * top - top / 2**source.mantissa_bits]
    else:
        anchors = [element.max, element.max * Fraction(33, 32)]
    ranks = sorted({rank for point in points for rank in chain(*around(to_number(point * unit), source))})
    below = -1
    for anchor in anchors:
        limit = _rank(anchor * unit, source)
        codes = [rank | sign for sign in (0, source.sign_mask) for rank in ranks if below < rank <= limit]
        yield from ((anchor, inputs) for inputs in _anchored(codes, limit, block.size))
        below = limit


def _ties_under_each_scale(source: Format, block: BlockFormat, tensor: Fraction) -> Iterator[Inputs]:
    element = block.element
    ties = [value_at(element, rank, 1).magnitude for rank in range(element.max_rank + 1)]
    for rank in range(block.scale.max_rank + 1):
        unit = block.scale.magnitude(rank) * tensor
        if source.min_positive <= unit * element.max <= source.max:
            yield from (inputs for _, inputs in _around_points(ties, unit, source, block))
            yield from _anchored(*_past_a_tie(unit, source, block), block.size)


def _sticky_in_each_lane(source: Format, block: BlockFormat, tensor: Fraction) -> Iterator[Inputs]:
    """Blocks with a sticky bit in each lane, since hardware has a rounder for each.

    The anchor, which pins the scale, takes one lane of a block. So it takes two blocks to reach all lanes.
    """
    ranks, anchor = _past_a_tie(_roomy_scale(source, block) * tensor, source, block)
    for rank in ranks:
        yield from _anchored([rank] * (2 * (block.size - 1)), anchor, block.size)


def _past_a_tie(unit: Fraction, source: Format, block: BlockFormat) -> tuple[list[int], int]:
    """A tie that goes down plus each single bit, and an anchor that pins the scale at `unit`."""
    anchor = _rank(_steady_amax(block) * unit, source)
    tie = _rank(value_at(block.element, _even_rank(block.element), 1).magnitude * unit, source)
    walked = (tie + (1 << bit) for bit in range(source.mantissa_bits))
    return [rank for rank in walked if rank <= anchor], anchor


def _steady_amax(block: BlockFormat) -> Fraction:
    """The amax for which every rule gives the scale 1."""
    return power_of_two(block.element.max_exponent) if block.is_mx else block.element.max


def _roomy_scale(source: Format, block: BlockFormat) -> Fraction:
    """A power of two that is high enough to leave room below."""
    fits_the_source = source.max_exponent - block.element.max_exponent - 2
    return power_of_two(min(fits_the_source, block.scale.max_exponent - 1, 40))


def _even_rank(element: Format) -> int:
    """The rank of the first normal element, if the format has that range."""
    return min(element.min_normal_rank, element.max_rank // 4 * 2)


def _amax_walks(source: Format, block: BlockFormat, tensor: Fraction) -> list[int]:
    """Values of amax with one bit set past a threshold. An ignored bit of amax shows only there."""
    element, scale = block.element, block.scale
    if block.is_mx:
        lowest = max(scale.min_exponent + element.max_exponent, source.min_exponent - 1)
        highest = min(scale.max_exponent + element.max_exponent - 1, source.max_exponent)
        exponents = (lowest, lowest + 1, 0, 1, highest - 1, highest)
        significands = set(step_points(element)) - {2}
        thresholds = [
            significand * power_of_two(exponent) for exponent in exponents for significand in significands
        ]
        walks = [(threshold, direction) for threshold in thresholds for direction in (1, -1)]
    else:
        # A tie goes down after an even scale code, and up after an odd one. The walk goes against it.
        walks = [
            (value_at(scale, rank, 1).magnitude * element.max * tensor, -1 if rank % 2 else 1)
            for rank in range(scale.max_rank)
        ]
    starts = [(_rank(threshold, source), direction) for threshold, direction in walks]
    ranks = {start + (direction << bit) for start, direction in starts for bit in range(source.mantissa_bits)}
    return sorted(rank for rank in ranks if 0 < rank <= source.max_rank)


def _walks(source: Format, block: BlockFormat, tensor: Fraction) -> Iterator[tuple[str, Inputs]]:
    """Blocks that show the faults of a scalar cast, under one scale."""
    element, sign = block.element, source.sign_mask
    unit = _roomy_scale(source, block) * tensor
    anchor, normal = _rank(_steady_amax(block) * unit, source), _even_rank(element)
    ties = [_rank(value_at(element, rank, 1).magnitude * unit, source) for rank in (normal, normal + 1, 0, 1)]
    bits = [1 << bit for bit in range(max(source.mantissa_bits - element.mantissa_bits - 1, 0))]
    sticky = [tie + bit * (-1) ** index for index, tie in enumerate(ties) for bit in bits]
    fields = [stored << source.mantissa_bits for stored in exponent_fields(source)]
    exponents = [field | scatter(field, source.mantissa_bits) for field in fields]
    for why, ranks in (("sticky", sticky), ("exponent", exponents)):
        codes = [rank | (sign if index % 2 else 0) for index, rank in enumerate(ranks) if 0 <= rank <= anchor]
        yield from ((why, inputs) for inputs in _anchored(codes, anchor, block.size))
    for tie in ties[:2]:
        yield from (
            ("ties", inputs) for inputs in _anchored([tie] * 2 * (block.size - 1), anchor, block.size)
        )


def _anchored(codes: list[int], anchor: int, size: int) -> Iterator[Inputs]:
    """Blocks of the codes, each with the anchor in another lane."""
    for index, start in enumerate(range(0, len(codes), size - 1)):
        rest = codes[start : start + size - 1]
        rest += [0] * (size - 1 - len(rest))
        yield (*rest[: index % size], anchor, *rest[index % size :])
