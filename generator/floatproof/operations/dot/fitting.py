"""Finds an accumulator that gives a target's results, by changing one of its parameters at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.summing import TO_INTEGER
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.unit import ALL, MAX_FRACTION_BITS, MIN_FRACTION_BITS, Accumulator, Exponents
from floatproof.operations.dot.standards import Values, is_near_by_underflow, meets
from floatproof.operations.dot.sums import Stream, Sums, gathered

Change = dict[str, Any]
Aspect = Callable[[Sums, Accumulator], Iterable[Change]]

MAX_GROUP = 64
"""Every size up to this one is tried. So are the larger powers of two, and all the products at once."""
_SHORT = 3
_SHORT_SAMPLE, _SAMPLE, _ADDED = 1200, 160, 40
_FIRST_STEPS, _MAX_STEPS = 4, 256
_SAMPLED_PRODUCTS = 1 << 13
_FOLLOWED, _ROUNDS = 2, 8
_FLOOR_DEPTH = 16
_COST_OF_A_BIT, _COST_OF_UNDERFLOW = 1 / 8, 1 / 16
"""Where a missed result costs 1."""
_SIMPLIFIED = (
    *("tree", "order", "promotion", "c_last", "group"),
    *("widens_to", "exponents", "mantissa_bits", "cut", "rounding"),
)


class _Fit(NamedTuple):
    cost: float
    misses: int
    adds: Accumulator


def fit(stream: Stream, declared: Iterable[Accumulator], kept_in: Format | None = None) -> Values | None:
    """A standard that every result meets. The stream has ordinary cases only.

    `kept_in` is a narrow format that the sum seems to be kept in.
    """
    cases = gathered(stream)
    is_within_reach = cases.extent <= _MAX_STEPS
    sample = (cases[is_within_reach] if is_within_reach.sum() > _SAMPLE else cases).spread(_SAMPLE)
    for adds in _promoting(sample, declared):
        if meets(stream, Values(adds)):
            return Values(adds)
    for adds in _narrow_loops(kept_in or cases.to):
        if meets(stream, Values(adds)):
            return _widest(stream, Values(adds))
    # The cases that use only the first lanes are quick, and hardly depend on the group or the order.
    is_short = cases.extent <= _SHORT
    if is_short.sum() > _SAMPLE:
        short = cases[is_short].spread(_SHORT_SAMPLE).first_lanes(4 * _SHORT)
    else:
        short = sample = sample.spread(max(_SAMPLED_PRODUCTS // sample.length, _ADDED))
    return next(filter(None, (_confirmed(stream, sample, adds) for adds in _local_fits(short))), None)


def _promoting(sums: Sums, declared: Iterable[Accumulator]) -> Iterator[Accumulator]:
    """The usual kernels around a unit that keeps few bits. The bound fails them, so none may be missed."""
    for adds in dict.fromkeys(declared):
        if adds.kept_bits < adds.format.mantissa_bits:
            yield from (replace(adds, **change) for change in _promotions(sums, adds))


def _narrow_loops(format: Format) -> Iterator[Accumulator]:
    """The plain loops around a variable of a narrow format, with and without rounding each product."""
    if not format.holds(builtin("float32")):
        for c_last, tree in product((False, True), repeat=2):
            yield Accumulator(format=format, group=1, tree=tree, c_last=c_last)


def _local_fits(short: Sums) -> Iterator[Accumulator]:
    """The first few that miss nothing, or else the nearest."""
    tried, followed = [], set[Accumulator]()
    for start in _starts(short):
        tried.append(one := _descend(short, start, _LOCAL))
        if not one.misses and replace(one.adds, group=ALL) not in followed:
            followed.add(replace(one.adds, group=ALL))
            yield one.adds
        if len(followed) == _FOLLOWED:
            return
    if not followed:
        nearest = min(tried, key=lambda one: one.cost).adds
        yield _descend(short, nearest, (_bits_with_cuts, *_LOCAL)).adds
        if short.extent.max() > _SHORT:
            plain_ones = (_tried(short, adds) for adds in _plain_ones_near(short, nearest))
            yield min(plain_ones, key=lambda one: one.cost).adds


def _plain_ones_near(sums: Sums, adds: Accumulator) -> Iterator[Accumulator]:
    """In long rows, a wrong group hides the right bits, and wrong bits hide the right group."""
    middle = min(adds.fraction_bits or MAX_FRACTION_BITS, adds.format.precision)
    widths = [None, *range(max(middle - 3, MIN_FRACTION_BITS), middle + 5)]
    groups = [size for size in group_sizes(sums.length) if sums.length / size <= _MAX_STEPS]
    for group, bits, rounding in product(groups, widths, ("toward_zero", "nearest_even")):
        yield Accumulator(format=adds.format, group=group, fraction_bits=bits, rounding=rounding)


def _confirmed(stream: Stream, sample: Sums, adds: Accumulator) -> Values | None:
    """The cases that refute a fit join the sample, and it is fitted again."""
    for _ in range(_ROUNDS):
        cost, misses, adds = _descend(sample, adds, (_layouts, _promotions, *_LOCAL, _promotions_with_groups))
        if misses:
            return None
        standard = Values(adds, is_loose=cost > 0)
        refuting = (sums[~standard.accepts(sums)] for sums in stream())
        if (wrong := next((sums for sums in refuting if len(sums)), None)) is None:
            return _simplest(stream, standard, sample.length)
        sample += wrong.spread(_ADDED)
    return None


def _simplest(stream: Stream, standard: Values, length: int) -> Values:
    """A parameter that the results do not show goes back to its usual value."""
    usual = _start(standard.adds.format, length, c_last=False)
    for key in _SIMPLIFIED:
        simpler = replace(standard, adds=replace(standard.adds, **{key: getattr(usual, key)}))
        if simpler != standard and meets(stream, simpler):
            standard = simpler
    return _widest(stream, standard)


def _widest(stream: Stream, standard: Values) -> Values:
    """A sum counts as narrow only if no wider one gives the same results."""
    adds, float32 = standard.adds, builtin("float32")
    changes: list[Change] = [{"format": float32}] if adds.format != float32 else []
    if adds.fraction_bits and adds.fraction_bits < float32.mantissa_bits:
        changes += [{"fraction_bits": bits} for bits in range(adds.fraction_bits + 1, float32.precision)]
    for change in changes:
        wider = replace(standard, adds=replace(standard.adds, **change))
        if meets(stream, wider):
            standard = wider
    return standard


def _start(format: Format, group: int, c_last: bool) -> Accumulator:
    rounding = "toward_zero" if format == builtin("float32") else "nearest_even"
    return Accumulator(format=format, group=group, c_last=c_last, rounding=rounding)


def _starts(sums: Sums) -> Iterator[Accumulator]:
    """Groups with none after them come last. Long rows start with a few groups, which is quicker."""
    extent = int(sums.extent.max())
    groups = [size for size in _powers_of_two(min(2 * extent, sums.length)) if extent / size <= _FIRST_STEPS]
    formats = dict.fromkeys([sums.to, builtin("float32")])
    for format, c_last, group in product(formats, (False, True), [*reversed(groups), sums.length]):
        yield _start(format, group, c_last)


def _descend(sums: Sums, adds: Accumulator, aspects: Sequence[Aspect]) -> _Fit:
    """Each gain starts it again from the first aspect, so that no rare one stands in for a usual one."""
    tried = cache(partial(_tried, sums))
    best, remaining = tried(adds), list(aspects)
    while best.cost and remaining:
        before = best
        for change in remaining.pop(0)(sums, before.adds):
            best = min(best, tried(replace(before.adds, **change)), key=lambda one: one.cost)
            if not best.cost:
                break
        if best != before:
            remaining = list(aspects)
    return best


def _tried(sums: Sums, adds: Accumulator) -> _Fit:
    """A nearly right result costs less than another, which shows the way where none is right."""
    given = sums.given_by(adds)
    differs = given != sums.got
    is_missed = differs & ~is_near_by_underflow(sums, given)
    errors = (np.abs(given - sums.got) / sums.size)[is_missed]
    wrong_bits = np.clip(np.log2(np.nan_to_num(errors, nan=1)) + MAX_FRACTION_BITS, 0, MAX_FRACTION_BITS)
    cost = len(errors) + (_COST_OF_A_BIT * wrong_bits.sum()) + (_COST_OF_UNDERFLOW * differs.sum())
    return _Fit(float(cost), len(errors), adds)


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
    """Among them is K split in two, three or four, whose parts are added in order."""
    groups = -(-sums.length // adds.group)
    counts = {*_powers_of_two(groups), *range(1, 9), *(-(-groups // parts) for parts in (2, 3, 4))}
    intervals = [adds.group * count for count in sorted(counts) if groups / _MAX_STEPS <= count < groups]
    for interval, c_last in product([None, *intervals], (False, True)):
        yield {"promotion": interval, "c_last": c_last}


def _promotions_with_groups(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    """Without the right interval, some odd group fits better than the right one."""
    for size in (4, 8, 16, 32):
        usual = {"group": size, "order": (0,), "exponents": Exponents.OPERANDS, "widens_to": None}
        for change in _promotions(sums, replace(adds, group=size)) if adds.c_last else ():
            yield change | usual


def fraction_bits(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    yield {"fraction_bits": None, "exponent_floor": None, "stages": ()}
    yield from (
        {"fraction_bits": bits, "tree": False} for bits in range(MIN_FRACTION_BITS, MAX_FRACTION_BITS + 1)
    )


def roundings(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    return ({"rounding": rounding} for rounding in TO_INTEGER)


def _plain_roundings(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    """A floor, or fewer mantissa bits, can stand in for the right rounding, and must go when that comes."""
    return (change | {"mantissa_bits": None, "exponent_floor": None} for change in roundings(sums, adds))


def cuts(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    return ({"cut": rounding} for rounding in TO_INTEGER if adds.fraction_bits)


def _bits_with_cuts(sums: Sums, adds: Accumulator) -> Iterator[Change]:
    """Another cut can look like a bit more or less, so that neither is right until both are."""
    return (change | {"cut": cut} for change in fraction_bits(sums, adds) for cut in TO_INTEGER)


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


_LOCAL = (fraction_bits, roundings, _plain_roundings, cuts, _mantissa_bits, _alignments, _floors)
