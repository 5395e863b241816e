"""Chooses the standard that a target's results are held to: the strictest that its ordinary ones meet."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from floatproof.catalog.block import FLOAT32
from floatproof.catalog.format import Format
from floatproof.catalog.unit import ALL, Accumulator
from floatproof.operations.dot import fitting
from floatproof.operations.dot.standards import Bits, Bound, Standard, Values, meets
from floatproof.operations.dot.sums import Stream, Sums


class Finding(NamedTuple):
    standard: Standard
    units: tuple[str, ...] = ()
    """The declared ones that give every result or, unless the standard is their bits, every ordinary one."""


def find(stream: Stream, declared: Mapping[str, Accumulator], to: Format) -> Finding:
    """Where several of `declared` fit, the first describes the target."""
    fitting_bits = {adds for adds in set(declared.values()) if meets(stream, Bits(adds))}
    if units := tuple(name for name, adds in declared.items() if adds in fitting_bits):
        return Finding(Bits(declared[units[0]]), units)

    def ordinary() -> Iterator[Sums]:
        return (sums.ordinary for sums in stream())

    if not all(sums.has_certain_sums for sums in stream()):
        return Finding(Bound(to))
    if alike := tuple(name for name, adds in declared.items() if meets(ordinary, Values(adds))):
        return Finding(Values(declared[alike[0]]), alike)
    if fitted := fitting.fit(ordinary):
        return Finding(fitted)
    return Finding(Bound(FLOAT32) if meets(ordinary, Bound(FLOAT32)) else Bound(to))


def rivals(stream: Stream, adds: Accumulator) -> dict[str, list[Accumulator]]:
    """For each parameter, the accumulators that differ in it alone, if at all, and give the same values."""
    first = next(iter(stream()))
    changes = {
        "group": [{"group": size} for size in fitting.group_sizes(first.length)],
        "fraction_bits": list(fitting.fraction_bits(first, adds)),
        "cut": list(fitting.cuts(first, adds)),
        "rounding": list(fitting.roundings(first, adds)),
        "promotion": [{"promotion": interval} for interval in dict.fromkeys([None, adds.promotion or ALL])],
    }
    others = {key: [replace(adds, **change) for change in listed] for key, listed in changes.items()}
    return {key: [one for one in listed if meets(stream, Values(one))] for key, listed in others.items()}
