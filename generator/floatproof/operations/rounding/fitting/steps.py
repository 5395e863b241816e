"""Faults in the choice between two neighbours, and in the step up."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from floatproof.arrays import arithmetic, shift
from floatproof.arrays.bits import Array
from floatproof.arrays.shift import HALF
from floatproof.catalog.format import Format
from floatproof.exact.text import power_text, short_text
from floatproof.operations.rounding.fitting.clues import Clues, bits_text, only, places_in, simplest_edge
from floatproof.operations.rounding.models import Fault, Step, Work

_WHOLE_STEP = 1 << 64
_CARRIES = {
    "wraps": "when rounding up fills the mantissa, it wraps to 0 and the exponent stays",
    "stays": "it does not round up where that would carry into the exponent",
    "or": "it joins the carry out of the mantissa to the exponent with OR, which loses it if that is odd",
}


def lost_sticky_bits(clues: Clues) -> Iterator[Fault]:
    """The cases walk one bit through every place below a tie, so each lost place shows on its own."""
    sticky = clues.work.split.fraction & ~HALF
    alone = np.bitwise_count(sticky) == 1
    if not alone.any():
        return
    if source := clues.source:
        inputs = clues.inputs[alone] & source.rank_mask
        for mask in _with_gaps_filled(inputs & -inputs):
            words = f"it ignores {bits_text(mask)} of its input when it rounds"
            yield Fault("lost_sticky_bits", words, Step.PARTS, _drop_input_bits, (source, mask))
    for mask in _with_gaps_filled(sticky[alone]):
        last, first = (64 - place for place in (places_in(mask)[0], places_in(mask)[-1]))
        words = f"of the bits that it drops, it ignores those from place {first} to {last}"
        if mask & 1:
            words = f"it looks at only the first {first - 1} of the bits that it drops"
        yield Fault("lost_sticky_bits", words, Step.SPLIT, _drop_fraction_bits, (mask,))


def _with_gaps_filled(bits: Array) -> list[int]:
    mask = int(np.bitwise_or.reduce(bits))
    from_the_end = (1 << mask.bit_length()) - 1
    return list(dict.fromkeys([from_the_end, from_the_end & -(mask & -mask), mask])) if mask else []


def _drop_input_bits(work: Work, source: Format, mask: int) -> None:
    inputs = work.batch.arrays["input"]
    lost = inputs & mask
    work.parts = arithmetic.where(
        work.parts.finite & (lost != 0), shift.parts_of(inputs ^ lost, source), work.parts
    )


def _drop_fraction_bits(work: Work, mask: int) -> None:
    work.split = work.split._replace(fraction=work.split.fraction & ~np.uint64(mask))


def lost_carries(clues: Clues) -> Iterator[Fault]:
    if not (clues.has_fields and clues.to.mantissa_bits):
        return
    for how, words in _CARRIES.items():
        if how != "or" or len(np.unique(clues.wrong.parts.exponent)) > 1:
            yield Fault("lost_carry", words, Step.RANK, _lose_carry, (how,))


def _lose_carry(work: Work, how: str) -> None:
    rank, binade = work.rank, 1 << work.to.mantissa_bits
    is_lost = (rank > work.split.rank) & (rank % binade == 0)
    if how == "or":
        is_lost &= (work.split.rank & binade) != 0
    work.rank = rank - is_lost * (1 if how == "stays" else binade)


def other_ties(clues: Clues) -> Iterator[Fault]:
    if (clues.work.split.fraction == HALF).all():
        for place in range(1, min(clues.to.bits, 4)):
            words = f"it breaks a tie by bit {place} of the code, not by bit 0"
            yield Fault("wrong_tie_rule", words, Step.RANK, _break_ties_by, (place,))


def _break_ties_by(work: Work, place: int) -> None:
    rank, fraction = work.split
    work.rank = np.where(fraction == HALF, rank + ((rank >> place) & 1), work.rank)


def thresholds(clues: Clues) -> Iterator[Fault]:
    """How far toward the next value it must be to round up: from any code, or from an even and an odd one."""
    (rank, fraction), to = clues.on_part.split, clues.to
    steps = (clues.part.outputs & to.rank_mask).astype(np.int64) - rank
    usable = (rank >= 0) & (rank < to.max_rank) & clues.on_part.parts.finite
    if to.twos_complement or clues.part.random is not None or not np.isin(steps[usable], (0, 1)).all():
        return

    def threshold(rows: Array) -> tuple[int, str] | None:
        down, up = (fraction[rows & usable & (steps == step)].tolist() for step in (0, 1))
        if not down or not up:
            return (0, "always, even if it is exact") if up else (_WHOLE_STEP, "never")
        if max(down) >= min(up):
            return None
        edge, is_included = simplest_edge(max(down), min(up))
        return edge + (not is_included), f"{'from' if is_included else 'above'} {_share_text(edge)} of a step"

    if common := threshold(usable):
        yield Fault(
            "rounding_threshold", f"it rounds up {common[1]}", Step.RANK, _round_from, (common[0],) * 2
        )
    elif (even := threshold(rank % 2 == 0)) and (odd := threshold(rank % 2 == 1)):
        words = f"it rounds an even code up {even[1]}, and an odd one {odd[1]}"
        yield Fault("rounding_threshold", words, Step.RANK, _round_from, (even[0], odd[0]))


def _share_text(fraction: int) -> str:
    share = Fraction(fraction, _WHOLE_STEP)
    text, off_half = short_text(share, 4), share - Fraction(1, 2)
    if text.startswith("~") and (power := power_text(abs(off_half))):
        return f"0.5 {'+' if off_half > 0 else '-'} {power}"
    return short_text(share, 8)


def _round_from(work: Work, even: int, odd: int) -> None:
    rank, fraction = work.split
    is_up = np.where(rank % 2 == 0, fraction >= even, fraction >= odd)
    work.rank = rank + (is_up & ~work.parts.zero)


def increments(clues: Clues) -> Iterator[Fault]:
    ranks, work = (clues.got & clues.to.rank_mask).astype(np.int64), clues.work
    goes_up = (work.rank > work.split.rank) & (work.rank + 2 < clues.to.max_rank) & (work.split.rank > 0)
    if goes_up.any() and (step := only((ranks - work.split.rank)[goes_up])) in (-1, 2):
        yield Fault(
            "wrong_increment", f"to round up, it adds {step} to the code", Step.RANK, _step_by, (step,)
        )
    words = "to round up, it sets the last bit of the code instead of adding 1"
    yield Fault("wrong_increment", words, Step.RANK, _step_by, (None,))


def _step_by(work: Work, step: int | None) -> None:
    below, goes_up = work.split.rank, work.rank > work.split.rank
    work.rank = (below | goes_up) if step is None else (below + step * goes_up)
