"""Chooses the standard that a target's results are held to: the strictest that its ordinary ones meet."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floatproof.catalog.block import FLOAT32
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.unit import Accumulator
from floatproof.operations.dot import fitting, wording
from floatproof.operations.dot.narrowing import are_values_of
from floatproof.operations.dot.precision import Allowance, kept_bits, precision_text, with_bits
from floatproof.operations.dot.standards import Bits, Bound, Standard, Values, meets
from floatproof.operations.dot.sums import Stream, Sums, gathered

_MOST = 2 / 3


class Finding(NamedTuple):
    standard: Standard
    units: tuple[str, ...] = ()
    """The declared ones whose standard it is."""
    is_met: bool = True
    """By the ordinary results. If none is, the standard is the one that they miss least often."""
    is_narrow: bool = False
    """Whether that standard keeps fewer bits than is allowed."""
    fitted_in_range: Accumulator | None = None
    """Beside the bound of a narrow format: the unit that gives the results within its range, without c."""

    @property
    def adds(self) -> Accumulator | None:
        if isinstance(self.standard, Bound):
            return self.fitted_in_range
        return self.standard.adds if self.is_met else None

    def description(self, to: Format, length: int, shows_rounding: bool) -> str:
        standard, names = self.standard, " or ".join(self.units)
        if not self.is_met:
            return names and f"the other results are those of {names}"
        if isinstance(standard, Bound):
            if self.fitted_in_range:
                return wording.sentence(self.fitted_in_range, to, length=length)
            bound = f"the proven bound for summing {precision_text(standard.format)} in any order"
            if self.is_narrow:
                bits = standard.format.mantissa_bits
                return f"keeps at most {bits} fraction bits: no unit fits, but each result is within {bound}"
            return f"no declared or fitted unit gives every result, but each is within {bound}"
        how = wording.sentence(standard.adds, to, shows_rounding or bool(names), length)
        if isinstance(standard, Bits):
            return f"{how}: as {names}" + (
                ", which these results do not tell apart" if len(self.units) > 1 else ""
            )
        if names:
            return f"{how}: as {names}, but for overflow, NaN, infinity or the sign of zero"
        apart = ", but for the last bits of subnormal sums" if standard.is_loose else ""
        return f"{how}{apart}: no declared unit fits"


def find(stream: Stream, declared: Mapping[str, Accumulator], allowed: Allowance) -> Finding:
    """Where several of `declared` fit, the first describes the target."""
    first = next(iter(stream()))

    def ordinary() -> Iterator[Sums]:
        return (sums.ordinary for sums in stream())

    def is_narrow(adds: Accumulator) -> bool:
        return not allowed.takes(adds, first.to, first.length)

    for kind, cases in ((Bits, stream), (Values, ordinary)):
        met = {adds for adds in set(declared.values()) if meets(cases, kind(adds))}
        if units := tuple(name for name, adds in declared.items() if adds in met):
            return Finding(
                kind(declared[units[0]]), units, is_narrow=bool(allowed.asked) and all(map(is_narrow, met))
            )
    if all(sums.seems_sane for sums in ordinary()) and (fitted := fitting.fit(ordinary, declared.values())):
        return Finding(fitted, is_narrow=is_narrow(fitted.adds))
    if meets(ordinary, Bound(FLOAT32)):
        return Finding(Bound(FLOAT32))
    is_allowed = meets(ordinary, Bound(allowed.format))
    kept_in = next((format for format in _narrow_formats() if meets(ordinary, Bound(format))), None)
    if kept_in and (is_allowed or _shows_a_narrow_sum(gathered(ordinary), kept_in, allowed.format)):
        fitted_in_range = _fitted_in_range(gathered(ordinary), kept_in)
        return Finding(
            Bound(allowed.format if is_allowed else kept_in),
            is_narrow=not is_allowed,
            fitted_in_range=fitted_in_range,
        )
    return Finding(Bound(allowed.format)) if is_allowed else _nearest(ordinary, declared, allowed)


def _narrow_formats() -> list[Format]:
    """The formats that a sum may be found to be kept in, the widest first."""
    return [*map(with_bits, range(22, 9, -1)), builtin("float16"), *map(with_bits, range(9, 1, -1))]


def _shows_a_narrow_sum(sums: Sums, kept_in: Format, allowed: Format) -> bool:
    """Narrow operands or products stay within such a bound too, but they lose nothing of a 2 or a 6.

    Below bfloat16's bits, only powers of two count. Such a bound would cover a lost lane of small numbers.
    """
    step = 0.25 if kept_in.precision >= builtin("bfloat16").precision else 0.5
    is_plain = np.logical_and.reduce([np.frexp(part)[0] % step == 0 for part in sums.factors])
    is_plain = is_plain.all(axis=0) & (np.frexp(sums.c)[0] % step == 0)
    is_lost = is_plain & (sums.count > 1) & ~Bound(allowed).accepts(sums) & ~sums.cannot_round(kept_in)
    is_lost &= np.isfinite(sums.got) & (sums.quantum >= float(kept_in.min_normal or 0))
    return kept_in.mantissa_bits < allowed.mantissa_bits and bool(
        is_lost.any() or are_values_of(kept_in, sums)
    )


def _fitted_in_range(sums: Sums, kept_in: Format) -> Accumulator | None:
    """A kernel may round c to that format or add it last, and may overflow. So those cases are left out."""
    cases = sums[(sums.c == 0) & ~sums.may_overflow(kept_in) & (sums.quantum >= float(kept_in.min_positive))]
    if are_values_of(kept_in, cases):
        cases = replace(cases, to=kept_in)
    fitted = len(cases) and cases.ordinary.seems_sane and fitting.fit(lambda: [cases.ordinary], (), kept_in)
    if not fitted or kept_bits(fitted.adds, sums.to, sums.length) > kept_in.mantissa_bits:
        return None
    return fitted.adds


def _nearest(stream: Stream, declared: Mapping[str, Accumulator], allowed: Allowance) -> Finding:
    """A unit that keeps few bits is beyond the bound in most results, which would bury its one fault."""
    sample = gathered(stream).spread(1000)
    shares = {one: float(one.accepts(sample).mean()) for one in map(Values, declared.values())}
    likely: list[Standard] = [one for one, share in shares.items() if share > _MOST]
    bound = Bound(allowed.format if allowed.asked or not sample.to.holds(FLOAT32) else FLOAT32)
    nearest = max([bound, *likely], key=lambda standard: int(standard.accepts(sample).sum()))
    nearest = Bound(allowed.format) if nearest == bound else nearest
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
