"""Chooses the standard that a target's results are held to: the strictest that its ordinary ones meet."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from floatproof.catalog.block import FLOAT32
from floatproof.catalog.format import Format
from floatproof.catalog.unit import Accumulator
from floatproof.operations.dot import fitting, wording
from floatproof.operations.dot.standards import Bits, Bound, Standard, Values, meets
from floatproof.operations.dot.sums import Stream, Sums, gathered

_MOST = 2 / 3


class Finding(NamedTuple):
    standard: Standard
    units: tuple[str, ...] = ()
    """The declared ones whose standard it is."""
    is_met: bool = True
    """By the ordinary results. If none is, the standard is the one that they miss least often."""

    @property
    def adds(self) -> Accumulator | None:
        return self.standard.adds if self.is_met and not isinstance(self.standard, Bound) else None

    def description(self, to: Format, shows_rounding: bool) -> str:
        standard, names = self.standard, " or ".join(self.units)
        if not self.is_met:
            return names and f"the other results are those of {names}"
        if isinstance(standard, Bound):
            return (
                "no declared or fitted unit gives every result, but each is within the proven bound for "
                f"summing in {standard.format.name} in any order"
            )
        how = wording.sentence(standard.adds, to, with_rounding=shows_rounding or bool(names))
        if isinstance(standard, Bits):
            return f"{how}: as {names}" + (
                ", which these results do not tell apart" if len(self.units) > 1 else ""
            )
        if names:
            return f"{how}: as {names}, but for overflow, NaN, infinity or the sign of zero"
        apart = ", but for the last bits of subnormal sums" if standard.is_loose else ""
        return f"{how}{apart}: no declared unit fits"


def find(stream: Stream, declared: Mapping[str, Accumulator], to: Format) -> Finding:
    """Where several of `declared` fit, the first describes the target."""

    def ordinary() -> Iterator[Sums]:
        return (sums.ordinary for sums in stream())

    for kind, cases in ((Bits, stream), (Values, ordinary)):
        met = {adds for adds in set(declared.values()) if meets(cases, kind(adds))}
        if units := tuple(name for name, adds in declared.items() if adds in met):
            return Finding(kind(declared[units[0]]), units)
    if all(sums.seems_sane for sums in ordinary()) and (fitted := fitting.fit(ordinary, declared.values())):
        return Finding(fitted)
    for bound in (Bound(FLOAT32), Bound(to)):
        if meets(ordinary, bound):
            return Finding(bound)
    return _nearest(ordinary, declared, Bound(to))


def _nearest(stream: Stream, declared: Mapping[str, Accumulator], bound: Bound) -> Finding:
    """A unit that keeps few bits is beyond the bound in most results, which would bury its one fault."""
    sample = gathered(stream).spread(1000)
    shares = {one: float(one.accepts(sample).mean()) for one in map(Values, declared.values())}
    likely: list[Standard] = [one for one, share in shares.items() if share > _MOST]
    nearest = max([bound, *likely], key=lambda standard: int(standard.accepts(sample).sum()))
    return Finding(nearest, tuple(name for name, adds in declared.items() if Values(adds) == nearest), False)


def rivals(stream: Stream, adds: Accumulator) -> dict[str, list[Accumulator]]:
    """For each parameter, the accumulators that differ in it alone, if at all, and give the same values."""
    first = next(iter(stream()))
    changes = {
        "group": [{"group": size} for size in fitting.group_sizes(first.length)],
        "fraction_bits": list(fitting.fraction_bits(first, adds)),
        "cut": list(fitting.cuts(first, adds)),
        "rounding": list(fitting.roundings(first, adds)),
        "c_last": [{"c_last": False}, {"c_last": True}],
    }
    others = {key: [replace(adds, **change) for change in listed] for key, listed in changes.items()}
    return {key: [one for one in listed if meets(stream, Values(one))] for key, listed in others.items()}
