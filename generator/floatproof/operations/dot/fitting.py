"""Finds an accumulator that gives a target's results, by changing one of its parameters at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from floatproof.arrays.sums import TO_INTEGER
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.catalog import builtin
from floatproof.catalog.unit import ALL, MAX_FRACTION_BITS, MIN_FRACTION_BITS, Accumulator, Exponents
from floatproof.operations.dot.sums import Sums

Stream = Callable[[], Iterable[Sums]]
Change = dict[str, Any]

MAX_GROUP = 64
"""Every size up to this one is tried. So are the larger powers of two, and all the products at once."""
_FIRST_LANES = 3
_SHORT_SAMPLE, _SAMPLE, _ADDED = 1200, 500, 40
_MAX_PRODUCTS = 1 << 16
_MAX_STEPS = 256
_ROUNDS = 5
_STARTS_FOLLOWED = 2
_FLOOR_DEPTH = 16


def fit(stream: Stream) -> Accumulator | None:
    """One that gives the value of every result. The stream has ordinary cases only."""
    first = next((sums for sums in stream() if len(sums)), None)
    if first is None:
        return None
    # The cases that use only the first lanes are quick, and hardly depend on the group or the order.
    is_short = first.extent <= _FIRST_LANES
    rows = min(_SAMPLE, _MAX_PRODUCTS // min(first.length, _MAX_STEPS))
    is_within_reach = first.extent <= _MAX_STEPS
    sample = (first[is_within_reach] if is_within_reach.sum() > rows else first).spread(rows)
    short = (
        first[is_short].spread(_SHORT_SAMPLE) if is_short.sum() > _SAMPLE / 2 else sample.spread(rows // 4)
    )
    starts = sorted((_descend(short, start, _LOCAL) for start in _starts(short)), key=lambda found: found[0])
    for _, adds in starts[:_STARTS_FOLLOWED]:
        if found := _confirmed(stream, sample, adds):
            return found
    return None


def _confirmed(stream: Stream, sample: Sums, adds: Accumulator) -> Accumulator | None:
    """The cases that refute a fit join the sample, and it is fitted again."""
    for _ in range(_ROUNDS):
        cost, adds = _descend(sample, adds, (_layouts, _promotions, *_LOCAL))
        if cost:
            return None
        refuting = (sums[sums.given_by(adds) != sums.got] for sums in stream())
        if (wrong := next((sums for sums in refuting if len(sums)), None)) is None:
            return adds
        sample += wrong.spread(_ADDED)
    return None


def _starts(sums: Sums) -> Iterator[Accumulator]:
    extent = int(sums.extent.max())
    groups = [size for size in _powers_of_two(extent) if extent / size <= _MAX_STEPS]
    formats = dict.fromkeys([sums.to, FLOAT32])
    for format, promotion, group in product(formats, (None, ALL), [*groups, min(sums.length, MAX_GROUP)]):
        rounding = "toward_zero" if format == FLOAT32 else "nearest_even"
        yield Accumulator(format=format, group=group, promotion=promotion, rounding=rounding)


def _descend(
    sums: Sums, adds: Accumulator, aspects: Sequence[Callable[[Sums, Accumulator], Iterable[Change]]]
) -> tuple[float, Accumulator]:
    costs = {adds: _cost(sums, adds)}
    while True:
        before = adds
        for aspect in aspects:
            for other in [replace(adds, **change) for change in aspect(sums, adds)]:
                if not costs[adds]:
                    return 0, adds
                if other not in costs:
                    costs[other] = _cost(sums, other)
                if costs[other] < costs[adds]:
                    adds = other
        if adds == before:
            return costs[adds], adds


def _cost(sums: Sums, adds: Accumulator) -> float:
    """The wrong results. A nearly right one counts for less, which shows the way where none is right."""
    given = sums.given_by(adds)
    misses = (np.abs(given - sums.got) / sums.size)[given != sums.got]
    wrong_bits = np.clip(np.log2(np.nan_to_num(misses, nan=1)) + MAX_FRACTION_BITS, 0, MAX_FRACTION_BITS)
    return float(np.sum(1 + wrong_bits / 8))


def _powers_of_two(limit: int) -> list[int]:
    """Those below the limit."""
    return [1 << power for power in range(max(limit - 1, 0).bit_length())]


def group_sizes(length: int) -> list[int]:
    return sorted({*range(1, min(length, MAX_GROUP) + 1), *_powers_of_two(length), length})


def _layouts(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    length, extent = sums.length, int(sums.extent.max())
    sizes = [size for size in group_sizes(length) if extent / size <= _MAX_STEPS]
    yield from ({"group": size, "order": (0,)} for size in sizes)
    if length > 1 and extent / adds.group <= _MAX_STEPS:
        yield {"order": tuple(reversed(range(length)))}
    for size in sorted({*_powers_of_two(length), adds.group} & set(sizes)):
        yield {"group": size, "order": tuple(reversed(range(length)))}
        # Runs of one, two or four lanes are dealt to two or four groups in turn.
        for run, hands in product((1, 2, 4), (2, 4)):
            if size % run == 0 and run < size and hands * size <= length:
                dealt = np.arange(hands * size).reshape(-1, hands, run).swapaxes(0, 1)
                yield {"group": size, "order": tuple(dealt.ravel().tolist())}


def _promotions(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    intervals = [adds.group * count for count in _powers_of_two(-(-sums.length // adds.group))]
    few = [interval for interval in intervals if sums.length / interval <= _MAX_STEPS]
    return ({"promotion": interval} for interval in (None, ALL, *few))


def fraction_bits(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    yield {"fraction_bits": None, "exponent_floor": None, "stages": ()}
    yield from (
        {"fraction_bits": bits, "tree": False} for bits in range(MIN_FRACTION_BITS, MAX_FRACTION_BITS + 1)
    )


def roundings(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    return ({"rounding": rounding} for rounding in TO_INTEGER)


def cuts(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    return ({"cut": rounding} for rounding in TO_INTEGER if adds.fraction_bits)


def _mantissa_bits(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    return ({"mantissa_bits": bits} for bits in (None, *range(MIN_FRACTION_BITS, adds.format.mantissa_bits)))


def _alignments(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    if adds.fraction_bits is None:
        yield {"tree": not adds.tree}
        return
    yield {"exponents": Exponents.PRODUCT, "widens_to": None}
    for wider in (None, builtin("float16"), builtin("float64")):
        yield {"exponents": Exponents.OPERANDS, "widens_to": wider}


def _floors(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    lowest = adds.format.min_exponent
    if adds.fraction_bits and ((sums.size > 0) & (sums.quantum < 2.0 ** (lowest - adds.fraction_bits))).any():
        yield from ({"exponent_floor": floor} for floor in (None, *range(lowest, lowest - _FLOOR_DEPTH, -1)))


_LOCAL = (fraction_bits, roundings, cuts, _mantissa_bits, _alignments, _floors)
