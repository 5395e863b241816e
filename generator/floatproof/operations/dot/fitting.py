"""Finds an accumulator that gives a target's results, by changing one of its parameters at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.summing import TO_INTEGER
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.unit import ALL, MAX_FRACTION_BITS, MIN_FRACTION_BITS, Accumulator, Exponents
from floatproof.operations.dot.criteria import SameValues, is_near_by_underflow, meets
from floatproof.operations.dot.sparse import SHORT_ROW
from floatproof.operations.dot.sums import Stream, Sums, gathered, joined

Change = dict[str, Any]
Aspect = Callable[[Sums, Accumulator], Iterable[Change]]
"""A function that gives the values to try for one parameter of an accumulator, or for a few together."""

_MAX_GROUP = 64
"""Every group up to this size is tried. So are the larger powers of two, and all the products at once."""
_SHORT = 3
_SHORT_SAMPLE, _SAMPLE, _ADDED = 1200, 160, 40
_FIRST_STEPS, _MAX_STEPS = 4, 256
_SAMPLED_PRODUCTS, _ADDED_PRODUCTS = 1 << 13, 1 << 17
_FOLLOWED, _ROUNDS = 2, 8
_FLOOR_DEPTH = 16
_QUICK_ENTRIES = 8
_COST_OF_A_BIT, _COST_OF_UNDERFLOW = 1 / 8, 1 / 16
"""The costs of a wrong bit and of a slightly wrong subnormal, where a missed result costs 1."""
_SIMPLIFIED = (
    *("tree", "order", "promotion", "c_last", "group"),
    *("widens_to", "exponents", "mantissa_bits", "cut", "rounding"),
)


class _Fit(NamedTuple):
    cost: float
    misses: int
    accumulator: Accumulator


_COST = attrgetter("cost")


def fit(stream: Stream, declared: Iterable[Accumulator], kept_in: Format | None = None) -> SameValues | None:
    """An accumulator whose values all the results have, or None. The stream has ordinary cases only.

    `kept_in` is a narrow format that the sum seems to be kept in.
    """
    cases = gathered(stream)
    is_within_reach = cases.extent <= _MAX_STEPS
    sample = (cases[is_within_reach] if is_within_reach.sum() > _SAMPLE else cases).spread(_SAMPLE)
    for accumulator in _promoting(sample, declared):
        if meets(stream, SameValues(accumulator)):
            return SameValues(accumulator)
    for accumulator in _narrow_loops(kept_in or cases.to):
        if meets(stream, SameValues(accumulator)):
            return _widest(stream, SameValues(accumulator))
    # The cases that use only the first lanes are quick, and hardly depend on the group or the order.
    is_short = cases.extent <= _SHORT
    if is_short.sum() > _SAMPLE:
        short = cases[is_short].spread(_SHORT_SAMPLE).first_lanes(4 * _SHORT)
    else:
        short = sample = sample.spread(max(_SAMPLED_PRODUCTS // sample.length, _affordable_count(sample)))
    return next(
        filter(None, (_confirmed(stream, sample, accumulator) for accumulator in _local_fits(short))), None
    )


def _cheapest(wrong: Sums) -> Sums:
    """A sample of the wrong cases. Of long rows it takes the sparsest, as each product costs a step."""
    if wrong.length > SHORT_ROW:
        wrong = wrong[wrong.pattern.counts <= max(2 * wrong.pattern.counts.min(), _QUICK_ENTRIES)]
    return wrong.spread(_affordable_count(wrong))


def _affordable_count(sums: Sums) -> int:
    return min(_ADDED, _ADDED_PRODUCTS // int(sums.pattern.counts.max(initial=1)))


def _promoting(sums: Sums, declared: Iterable[Accumulator]) -> Iterator[Accumulator]:
    """The usual kernels around a unit that keeps few bits. The bound fails them, so none may be missed."""
    for accumulator in dict.fromkeys(declared):
        if accumulator.kept_bits < accumulator.format.mantissa_bits:
            yield from (replace(accumulator, **change) for change in _promotions(sums, accumulator))


def _narrow_loops(format: Format) -> Iterator[Accumulator]:
    """The plain loops around a variable of a narrow format, with and without rounding each product."""
    if not format.holds(builtin("float32")):
        for c_last, tree in product((False, True), repeat=2):
            yield Accumulator(format=format, group=1, tree=tree, c_last=c_last)


def _local_fits(short: Sums) -> Iterator[Accumulator]:
    """The first few accumulators that give all the short cases, or else the nearest ones."""
    tried, followed = [], set[Accumulator]()
    for start in _starts(short):
        tried.append(local := _descend(short, start, _LOCAL))
        if not local.misses and replace(local.accumulator, group=ALL) not in followed:
            followed.add(replace(local.accumulator, group=ALL))
            yield local.accumulator
        if len(followed) == _FOLLOWED:
            return
    if not followed:
        nearest = min(tried, key=_COST).accumulator
        yield _descend(short, nearest, (_bits_with_cuts, *_LOCAL)).accumulator
        if short.extent.max() > _SHORT:
            plain_fits = (_tried(short, accumulator) for accumulator in _plain_units_near(short, nearest))
            yield min(plain_fits, key=_COST).accumulator


def _plain_units_near(sums: Sums, accumulator: Accumulator) -> Iterator[Accumulator]:
    """Every group with every nearby width, since in long rows a wrong one of them hides the right other."""
    middle = min(accumulator.fraction_bits or MAX_FRACTION_BITS, accumulator.format.precision)
    widths = [None, *range(max(middle - 3, MIN_FRACTION_BITS), middle + 5)]
    groups = [size for size in _group_sizes(sums.length) if sums.length / size <= _MAX_STEPS]
    for group, bits, rounding in product(groups, widths, ("toward_zero", "nearest_even")):
        yield Accumulator(format=accumulator.format, group=group, fraction_bits=bits, rounding=rounding)


def _confirmed(stream: Stream, sample: Sums, accumulator: Accumulator) -> SameValues | None:
    """A fit that holds for the whole stream. The cases that refute one join the sample for the next."""
    for _ in range(_ROUNDS):
        cost, misses, accumulator = _descend(
            sample, accumulator, (_layouts, _promotions, *_LOCAL, _promotions_with_groups)
        )
        if misses:
            return None
        criterion = SameValues(accumulator, is_loose=cost > 0)
        parts = (
            part for sums in stream() for part in (sums.stages[1:] if sums.length > SHORT_ROW else [sums])
        )
        refuting = (part[~criterion.accepts(part)] for part in parts)
        if (wrong := next((sums for sums in refuting if len(sums)), None)) is None:
            return _simplest(stream, criterion, sample.length)
        sample = joined([sample, _cheapest(wrong)])
    return None


def _simplest(stream: Stream, criterion: SameValues, length: int) -> SameValues:
    """A fit with the usual value for each parameter that the results do not show."""
    usual = _start(criterion.accumulator.format, length, c_last=False)
    for key in _SIMPLIFIED:
        simpler = replace(criterion, accumulator=replace(criterion.accumulator, **{key: getattr(usual, key)}))
        if simpler != criterion and meets(stream, simpler):
            criterion = simpler
    return _widest(stream, criterion)


def _widest(stream: Stream, criterion: SameValues) -> SameValues:
    """The widest sum that gives the same results, so that none is called narrow without need."""
    accumulator, float32 = criterion.accumulator, builtin("float32")
    changes: list[Change] = [{"format": float32}] if accumulator.format != float32 else []
    if accumulator.fraction_bits and accumulator.fraction_bits < float32.mantissa_bits:
        changes += [
            {"fraction_bits": bits} for bits in range(accumulator.fraction_bits + 1, float32.precision)
        ]
    for change in changes:
        wider = replace(criterion, accumulator=replace(criterion.accumulator, **change))
        if meets(stream, wider):
            criterion = wider
    return criterion


def _start(format: Format, group: int, c_last: bool) -> Accumulator:
    rounding = "toward_zero" if format == builtin("float32") else "nearest_even"
    return Accumulator(format=format, group=group, c_last=c_last, rounding=rounding)


def _starts(sums: Sums) -> Iterator[Accumulator]:
    """The accumulators to descend from. Long rows start with a few large groups, which is quicker."""
    extent = int(sums.extent.max())
    groups = [size for size in _powers_of_two(min(2 * extent, sums.length)) if extent / size <= _FIRST_STEPS]
    formats = dict.fromkeys([sums.to, builtin("float32")])
    for format, c_last, group in product(formats, (False, True), [*reversed(groups), sums.length]):
        yield _start(format, group, c_last)


def _descend(sums: Sums, accumulator: Accumulator, aspects: Sequence[Aspect]) -> _Fit:
    """Change one aspect at a time while that lowers the cost.

    Each gain starts again from the first aspect, so that no rare one stands in for a usual one.
    """
    tried, quick = cache(partial(_tried, sums)), _quick_cases(sums)
    best, remaining = tried(accumulator), list(aspects)
    while best.cost and remaining:
        before = best
        for change in remaining.pop(0)(sums, before.accumulator):
            changed = _changed(before.accumulator, change, sums.length)
            # A full row takes thousands of steps, so a change must first do no harm to the quick cases.
            if quick and _tried(quick, changed).cost > _tried(quick, best.accumulator).cost:
                continue
            best = min(best, tried(changed), key=_COST)
            if not best.cost:
                break
        if best != before:
            remaining = list(aspects)
    return best


def _changed(accumulator: Accumulator, change: Change, length: int) -> Accumulator:
    """The accumulator after a change. In long rows, its order is cut down to one interval of promotion."""
    accumulator = replace(accumulator, **change)
    if length > SHORT_ROW and accumulator.promotion and len(accumulator.order) > accumulator.promotion:
        # Each interval would be padded to the order's length, and cost as much as a whole row.
        return replace(
            accumulator, order=tuple(lane for lane in accumulator.order if lane < accumulator.promotion)
        )
    return accumulator


def _quick_cases(sums: Sums) -> Sums | None:
    """The cases of only a few products, where the rows are long and others take many more steps."""
    is_quick = sums.pattern.counts <= _QUICK_ENTRIES
    return sums[is_quick] if sums.length > SHORT_ROW and 0 < is_quick.sum() < len(sums) else None


def _tried(sums: Sums, accumulator: Accumulator) -> _Fit:
    """An accumulator's cost. A nearly right result costs less, which shows the way where none is right."""
    given = sums.given_by(accumulator)
    differs = given != sums.got
    is_missed = differs & ~is_near_by_underflow(sums, given)
    errors = (np.abs(given - sums.got) / sums.size)[is_missed]
    wrong_bits = np.maximum(np.log2(np.fmin(errors, 1)) + MAX_FRACTION_BITS, 0)
    cost = len(errors) + (_COST_OF_A_BIT * wrong_bits.sum()) + (_COST_OF_UNDERFLOW * differs.sum())
    return _Fit(float(cost), len(errors), accumulator)


def _powers_of_two(limit: int) -> list[int]:
    """The powers of two below the limit."""
    return [1 << power for power in range(max(limit - 1, 0).bit_length())]


def _group_sizes(length: int) -> list[int]:
    return sorted({*range(1, min(length, _MAX_GROUP) + 1), *_powers_of_two(length), length})


def _layouts(sums: Sums, accumulator: Accumulator) -> Iterator[Change]:
    length, extent = sums.length, int(sums.extent.max())
    sizes = [size for size in _group_sizes(length) if extent / size <= _MAX_STEPS]
    yield from ({"group": size, "order": (0,)} for size in sizes)
    if length > 1 and extent / accumulator.group <= _MAX_STEPS:
        yield {"order": tuple(reversed(range(length)))}
    for size in sorted({*_powers_of_two(length), accumulator.group} & set(sizes)):
        if length > SHORT_ROW and size > _MAX_GROUP:
            break
        yield {"group": size, "order": tuple(reversed(range(length)))}
        # Runs of one, two or four lanes are dealt to two or four groups in turn.
        for run, hands in product((1, 2, 4), (2, 4)):
            if size % run == 0 and run < size and hands * size <= length:
                dealt = np.arange(hands * size).reshape(-1, hands, run).swapaxes(0, 1)
                yield {"group": size, "order": tuple(dealt.ravel().tolist())}


def _promotions(sums: Sums, accumulator: Accumulator) -> Iterator[Change]:
    """The intervals of promotion, which include K split in two, three or four."""
    groups = -(-sums.length // accumulator.group)
    counts = {*_powers_of_two(groups), *range(1, 9), *(-(-groups // parts) for parts in (2, 3, 4))}
    intervals = [
        accumulator.group * count for count in sorted(counts) if groups / _MAX_STEPS <= count < groups
    ]
    for interval, c_last in product([None, *intervals], (False, True)):
        yield {"promotion": interval, "c_last": c_last}


def _promotions_with_groups(sums: Sums, accumulator: Accumulator) -> Iterator[Change]:
    """The usual groups with each interval, since without the right interval some odd group fits best."""
    for size in (4, 8, 16, 32):
        usual = {"group": size, "order": (0,), "exponents": Exponents.OPERANDS, "widens_to": None}
        for change in _promotions(sums, replace(accumulator, group=size)) if accumulator.c_last else ():
            yield change | usual


def _fraction_bits(sums: Sums, accumulator: Accumulator) -> Iterator[Change]:
    yield {"fraction_bits": None, "exponent_floor": None, "stages": ()}
    yield from (
        {"fraction_bits": bits, "tree": False} for bits in range(MIN_FRACTION_BITS, MAX_FRACTION_BITS + 1)
    )


def _roundings(sums: Sums, accumulator: Accumulator) -> Iterator[Change]:
    return ({"rounding": rounding} for rounding in TO_INTEGER)


def _plain_roundings(sums: Sums, accumulator: Accumulator) -> Iterator[Change]:
    """Each rounding without a floor or fewer mantissa bits, which can stand in for the right rounding."""
    return (
        change | {"mantissa_bits": None, "exponent_floor": None} for change in _roundings(sums, accumulator)
    )


def _cuts(sums: Sums, accumulator: Accumulator) -> Iterator[Change]:
    return ({"cut": rounding} for rounding in TO_INTEGER if accumulator.fraction_bits)


def _bits_with_cuts(sums: Sums, accumulator: Accumulator) -> Iterator[Change]:
    """Each width with each cut, since another cut can look like a bit more or less."""
    return (change | {"cut": cut} for change in _fraction_bits(sums, accumulator) for cut in TO_INTEGER)


def _mantissa_bits(sums: Sums, accumulator: Accumulator) -> Iterator[Change]:
    return (
        {"mantissa_bits": bits}
        for bits in (None, *range(MIN_FRACTION_BITS, accumulator.format.mantissa_bits))
    )


def _alignments(sums: Sums, accumulator: Accumulator) -> Iterator[Change]:
    if accumulator.fraction_bits is None:
        yield {"tree": not accumulator.tree}
        return
    yield {"exponents": Exponents.PRODUCT, "widens_to": None}
    for wider in (None, builtin("float16"), builtin("float64")):
        yield {"exponents": Exponents.OPERANDS, "widens_to": wider}


def _floors(sums: Sums, accumulator: Accumulator) -> Iterator[Change]:
    lowest = accumulator.format.min_exponent
    if (
        accumulator.fraction_bits
        and ((sums.size > 0) & (sums.quantum < 2.0 ** (lowest - accumulator.fraction_bits))).any()
    ):
        yield from ({"exponent_floor": floor} for floor in (None, *range(lowest, lowest - _FLOOR_DEPTH, -1)))


_LOCAL = (_fraction_bits, _roundings, _plain_roundings, _cuts, _mantissa_bits, _alignments, _floors)


def alternatives(stream: Stream, accumulator: Accumulator) -> dict[str, list[Accumulator]]:
    """For each parameter, the accumulators that differ in it alone, if at all, and give the same values."""
    first = next(iter(stream()))
    changes = {
        "group": [{"group": size} for size in _group_sizes(first.length)],
        "fraction_bits": list(_fraction_bits(first, accumulator)),
        "cut": list(_cuts(first, accumulator)),
        "rounding": list(_roundings(first, accumulator)),
        "c_last": [{"c_last": False}, {"c_last": True}],
    }
    others = {key: [replace(accumulator, **change) for change in listed] for key, listed in changes.items()}
    return {
        key: [other for other in listed if meets(stream, SameValues(other))] for key, listed in others.items()
    }
