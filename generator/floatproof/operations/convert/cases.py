"""Chooses the inputs for a scalar conversion, so that every known kind of fault shows."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeVar

from floatproof.arrays.tables import value_at
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.exact.number import Number, scaled
from floatproof.exact.rounding import locate

WHY = {
    "nan": "Quiet and signalling NaNs of both signs, with a walking payload bit and all ones.",
    "infinity": "Both infinities.",
    "zero": "Both zeros.",
    "overflow": "Past the largest value: the threshold, and the same grid for two more binades.",
    "underflow": "Below the smallest positive value: half of it, and the neighbours of both.",
    "tie": "Exactly halfway between two values of the target.",
    "exact": "A value of the target.",
    "near_tie": "The inputs next to a midpoint. Rounding twice gets these wrong.",
    "near_exact": "The inputs next to a value of the target. Those below a power of two need a carry.",
    "sticky": "A tie or a value, moved by one bit that walks through every discarded position.",
    "source_subnormal": "Subnormals of the source.",
    "exponent": "Each exponent of the source, also far from the target's range. Past float32's, a sample.",
    "other": "The remaining codes of a narrow source.",
    "threshold": "At and next to the point where the dropped bits plus the random number begin to carry.",
}
CLASSES = {
    "zero": "Zero, with its sign.",
    "subnormal": "The exponent field is 0, so there is no hidden bit.",
    "normal": "Every other finite value.",
    "infinity": "Infinity, with its sign.",
    "nan": "Not a number. Any NaN is a right result.",
}
Item = TypeVar("Item")


def scatter(seed: int, bits: int) -> int:
    """Arbitrary bits that are the same on every machine."""
    mixed = (seed + 1) * 0x9E3779B97F4A7C15 % 2**64
    mixed = ((mixed ^ (mixed >> 29)) * 0xBF58476D1CE4E5B9) % 2**64
    return mixed >> (64 - bits)


def by_why(cases: Iterable[tuple[str, Item]], order: Iterable[str]) -> dict[str, list[Item]]:
    """Each case once, under the first of its reasons in `order`."""
    listed: dict[str, dict[Item, None]] = {why: {} for why in order}
    for why, case in cases:
        listed[why][case] = None
    seen: set[Item] = set()
    groups = {}
    for why, members in listed.items():
        if fresh := [case for case in members if case not in seen]:
            groups[why] = fresh
            seen.update(fresh)
    return groups


def around(point: Number, source: Format) -> tuple[list[int], list[int]]:
    """The finite source rank that is at a point, if any, and those next to it."""
    rank, remainder, _ = locate(point, source)
    at, beside = ([], [rank, rank + 1]) if remainder else ([rank], [rank - 1, rank + 1])
    last = source.max_rank
    return [near for near in at if 0 <= near <= last], [near for near in beside if 0 <= near <= last]


def encode_inputs(source: Format, to: Format, full: bool = False) -> dict[str, list[int]]:
    """The hard inputs of a narrowing, by reason. With `full`, they cover every value and midpoint of `to`."""
    both_signs = chain(_specials(source), _boundaries(source, to, full), _source_subnormals(source))
    cases = chain(
        ((why, rank | sign) for why, rank in both_signs for sign in (0, source.sign_mask)),
        (("sticky", code) for code in _sticky_walks(source, to)),
        (("exponent", code) for code in exponent_inputs(source, exponent_fields(source), to)),
        (("other", code) for code in range(1 << source.bits if source.bits <= 8 else 0)),
    )
    if source.twos_complement:
        cases = chain((("other", code) for code in range(1 << source.bits)), [("zero", 0)])
    relabelled = (("nan" if source.is_nan(code) else why, code) for why, code in cases)
    return {why: sorted(codes) for why, codes in by_why(relabelled, WHY).items()}


def decode_inputs(format: Format) -> list[int]:
    if format.bits <= 16:
        return list(range(1 << format.bits))
    one = (format.bias << format.mantissa_bits) & format.rank_mask
    ranks = [rank for _, rank in chain(_specials(format), _source_subnormals(format))]
    ranks += [one | (1 << bit) for bit in range(format.mantissa_bits)]
    codes = {rank | sign for rank in ranks for sign in (0, format.sign_mask)}
    return sorted(codes.union(exponent_inputs(format, exponent_fields(format), format)))


def stochastic_inputs(source: Format, to: Format, random_bits: int) -> dict[str, list[tuple[int, int]]]:
    """Pairs of an input and a random number."""
    top = (1 << random_bits) - 1
    draws = {draw & top for draw in (0, 1, 2, 3, top // 2, top // 2 + 1, top - 1, top)}
    draws |= {1 << bit for bit in range(random_bits)} | {scatter(seed, random_bits) for seed in range(4)}
    normal, middle = to.min_normal_rank, _middle_rank(to)
    ranks = {0, 1, 2, normal - 1, normal, middle, middle + 1, to.max_rank - 1, to.max_rank}
    cases = []
    for rank in sorted(rank for rank in ranks if 0 <= rank <= to.max_rank):
        significand, exponent = to.significand_and_exponent(rank)
        for draw in sorted(draws):
            # Variant A carries from 2**N - R steps of 2**-N on; B and C from half a step earlier.
            for half_steps in (2 * (top + 1 - draw), 2 * (top + 1 - draw) - 1):
                point = scaled(
                    False, (significand << (random_bits + 1)) + half_steps, exponent - random_bits - 1
                )
                cases += [("threshold", (near, draw)) for near in chain(*around(point, source))]
    signed = [(why, (rank | sign, draw)) for why, (rank, draw) in cases for sign in (0, source.sign_mask)]
    plain = encode_inputs(source, to)
    signed += [(why, (code, draw)) for why in plain for code in plain[why] for draw in (0, top)]
    return {why: sorted(pairs) for why, pairs in by_why(signed, WHY).items()}


def exponent_fields(source: Format) -> list[int]:
    """Each stored exponent that float32 reaches, and a sample of the others."""
    float32 = builtin("float32")
    last = source.max_rank >> source.mantissa_bits
    low, high = float32.min_exponent - float32.mantissa_bits - 2, float32.max_exponent + 2
    return [
        stored
        for stored in range(last + 1)
        if low <= stored - source.bias <= high or stored % 61 == 0 or min(stored, last - stored) < 2
    ]


def _specials(source: Format) -> Iterator[tuple[str, int]]:
    if source.has_zero:
        yield "zero", 0
    if source.has_inf:
        yield "infinity", source.max_rank + 1
    payloads = [1 << bit for bit in range(source.mantissa_bits)] if source.quiet_mask else []
    for payload in payloads:
        yield "nan", source.max_rank + 1 + payload
        yield "nan", source.max_rank + 1 + (payload | source.quiet_mask)
    if source.is_nan(source.rank_mask):
        yield "nan", source.rank_mask
        if source.quiet_mask > 1:
            yield "nan", source.rank_mask ^ source.quiet_mask
    yield "exponent", source.max_rank


def _boundaries(source: Format, to: Format, full: bool) -> Iterator[tuple[str, int]]:
    smallest = int(to.has_zero)
    for rank, with_value in tested_ranks(to, full):
        for half_steps in (0, 1) if with_value else (1,):
            at, beside = around(value_at(to, rank, half_steps), source)
            why = "tie" if half_steps else "exact"
            if 2 * rank + half_steps > 2 * to.max_rank:
                yield from (("overflow", near) for near in at + beside)
            elif rank < smallest:
                yield from (("underflow", near) for near in at + beside)
            else:
                yield from ((why, near) for near in at)
                yield from ((f"near_{why}", near) for near in beside)


def tested_ranks(to: Format, full: bool) -> list[tuple[int, bool]]:
    """The ranks whose midpoint is tested, and whether their value is too."""
    width, size = to.mantissa_bits, 1 << to.mantissa_bits
    first = 0 if to.has_zero else -2 * size
    last = to.max_rank + 2 * size + 1
    if full or to.bits <= 8:
        return [(rank, True) for rank in range(first, last + 1)]
    ends = {edge + offset for edge in (0, to.min_normal_rank, to.max_rank) for offset in range(-4, 5)}
    subnormal = {(1 << bit) + offset for bit in range(width) for offset in (-1, 0, 1)}
    top = {to.max_rank - ((step * size) >> 5) for step in range(32)}
    starts = range(first, last + 1, size)
    values = ends | subnormal | top | set(starts)
    ties = {start + size - 1 for start in starts} | {(start + scatter(start, width)) | 1 for start in starts}
    return [(rank, rank in values) for rank in sorted(values | ties) if first <= rank <= last]


def _middle_rank(to: Format) -> int:
    """An even rank in the normal range."""
    return ((to.min_normal_rank + to.max_rank) // 2) & ~1


def _sticky_walks(source: Format, to: Format) -> Iterator[int]:
    """Inputs that lie one bit off a tie or a value, for each bit that is dropped.

    A lost bit shows just above an even rank's tie. From float32 to bfloat16, 0x3f808001 must round up to
    0x3f81. Without its last bit it is a tie, which goes down to 0x3f80.
    """
    middle = _middle_rank(to)
    walks = [(rank, sign) for rank in (middle, middle + 1, 0, 2) for sign in (0, source.sign_mask)]
    binades = [1 << bit for bit in range(2, to.mantissa_bits + 1)] + [(to.max_rank - 1) & ~1]
    walks += [
        (rank, source.sign_mask if index % 2 and to.sign_bits else 0) for index, rank in enumerate(binades)
    ]
    for rank, sign in walks:
        value, tie, following = (locate(value_at(to, rank, half), source)[0] for half in (0, 1, 2))
        if value < 0 or following > source.max_rank or rank > to.max_rank:
            continue
        for bit in (1 << position for position in range(source.mantissa_bits)):
            if rank and rank % 2 == 0 and value + bit < tie:
                yield (value + bit) | sign
            if value < (moved := tie - bit if rank % 2 else tie + bit) < following:
                yield moved | sign


def _source_subnormals(source: Format) -> Iterator[tuple[str, int]]:
    for bit in range(source.mantissa_bits if source.has_zero else 0):
        yield "source_subnormal", 1 << bit
    if source.min_normal_rank > 1:
        yield "source_subnormal", source.min_normal_rank - 1


def exponent_inputs(source: Format, fields: Iterable[int], to: Format) -> Iterator[int]:
    width = source.mantissa_bits
    for stored in fields:
        patterns = [(0, 0), (scatter(stored, width), source.sign_mask)]
        # An overflow takes a row for each policy, so it gets one pattern less.
        if stored - source.bias <= to.max_exponent:
            patterns.append(((1 << width) - 1, 0))
        yield from (min((stored << width) | mantissa, source.max_rank) | sign for mantissa, sign in patterns)
