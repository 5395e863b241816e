"""Faults of masks and shifts: a sign, a field or single bits that are lost, stuck or in the wrong place."""

from collections.abc import Iterator

import numpy as np

from floatproof.arrays import arithmetic, shift
from floatproof.catalog.format import Format
from floatproof.operations.rounding.fitting.clues import Clues, bits_text, inputs_of, only, places_in
from floatproof.operations.rounding.models import Fault, Step, Work

_MAX_STUCK = 3
"""More bits than these must lie side by side."""


def signs(clues: Clues) -> Iterator[Fault]:
    sign = clues.to.sign_mask
    if not sign:
        return
    yield Fault("sign_lost", "negative values come out positive", Step.CODES, _sign_as, (0, 0))
    yield Fault("wrong_sign", "it gives the opposite sign", Step.CODES, _sign_as, (sign, 0))
    yield Fault("wrong_sign", "positive values come out negative", Step.CODES, _sign_as, (sign, sign))
    gained = clues.got & ~(clues.due & ~np.uint64(sign))
    if (
        (mask := int(np.bitwise_or.reduce(gained)))
        and mask != sign
        and mask.bit_count() <= 2
        and clues.distinct > 1
    ):
        words = f"it writes the sign to {bits_text(mask)}, not to {bits_text(sign)}"
        yield Fault("wrong_sign", words, Step.CODES, _sign_as, (0, mask))


def _sign_as(work: Work, if_positive: int, if_negative: int) -> None:
    sign = np.where(work.parts.negative, np.uint64(if_negative), np.uint64(if_positive))
    work.set_codes(~work.to.is_nan(work.codes), (work.codes & np.uint64(work.to.rank_mask)) | sign)


def misplaced_fields(clues: Clues) -> Iterator[Fault]:
    to = clues.to
    mantissa = (1 << to.mantissa_bits) - 1
    for name, mask in (("mantissa", mantissa), ("exponent", to.rank_mask ^ mantissa)):
        if not (mask and clues.has_fields):
            continue
        for distance in (1, -1, 2, -2):
            steps, side = ("1 bit" if abs(distance) == 1 else "2 bits"), ("left" if distance > 0 else "right")
            words = f"its {name} is {steps} too far to the {side}"
            for spills in (False, True):
                yield Fault("misplaced_field", words, Step.CODES, _move_field, (mask, distance, spills))


def _move_field(work: Work, mask: int, distance: int, spills: bool) -> None:
    """The bits are cut out, moved and joined to the others. Rounding follows."""
    below, fraction = work.split.rank.view(np.uint64), work.split.fraction
    field, rest = below & np.uint64(mask), below & ~np.uint64(mask)
    moved = (field << distance) if distance > 0 else (field >> -distance)
    if distance > 0 and mask & 1:
        moved |= fraction >> (64 - distance)
    joined = rest | (moved if spills else moved & np.uint64(mask))
    goes_up = (work.rank - work.split.rank).view(np.uint64)
    work.set_codes(work.parts.finite, ((joined + goes_up) | work.signs) & ((1 << work.to.bits) - 1))


def stuck_output_bits(clues: Clues) -> Iterator[Fault]:
    mask = int(np.bitwise_or.reduce(clues.got ^ clues.due))
    is_constant = only(clues.got & clues.to.rank_mask) is not None
    if is_constant or not _is_plain(mask):
        return
    for state, (cleared, flipped) in {"0": (mask, 0), "1": (mask, mask), "inverted": (0, mask)}.items():
        words = f"in its result, {bits_text(mask)} {'is' if mask.bit_count() == 1 else 'are'} always {state}"
        yield Fault("stuck_bits", words, Step.CODES, _force_output, (cleared, flipped))


def _is_plain(mask: int) -> bool:
    places = places_in(mask)
    return bool(places) and (len(places) <= _MAX_STUCK or len(places) == places[-1] - places[0] + 1)


def _force_output(work: Work, cleared: int, flipped: int) -> None:
    work.set_codes(~work.parts.nan, (work.codes & ~np.uint64(cleared)) ^ np.uint64(flipped))


def stuck_input_bits(clues: Clues) -> Iterator[Fault]:
    if not (source := clues.source):
        return
    for state, inputs in ((0, clues.inputs), (1, ~clues.inputs)):
        for place in places_in(int(np.bitwise_and.reduce(inputs)) & source.rank_mask):
            words = f"it reads bit {place} of its input as {state}"
            yield Fault("stuck_bits", words, Step.PARTS, _force_input, (source, place, state))


def _force_input(work: Work, source: Format, place: int, state: int) -> None:
    inputs = inputs_of(work)
    forced = shift.parts_of(inputs ^ (1 << place), source)
    work.parts = arithmetic.where((((inputs >> place) & 1) != state) & ~work.parts.nan, forced, work.parts)


def stray_bits(clues: Clues) -> Iterator[Fault]:
    mask = only(clues.got ^ clues.due)
    if not (clues.source and mask and mask.bit_count() == 1):
        return
    differs = clues.inputs ^ np.where(clues.got & mask, np.uint64(0), ~np.uint64(0))
    for place in places_in(int(np.bitwise_and.reduce(differs)) & ((1 << clues.source.bits) - 1)):
        for replaces, verb in ((True, "takes the place of"), (False, "leaks into")):
            words = f"bit {place} of its input {verb} {bits_text(mask)} of its result"
            cause = "wrong_sign" if mask == clues.to.sign_mask else "stray_bit"
            yield Fault(cause, words, Step.CODES, _copy_bit, (place, mask, replaces))


def _copy_bit(work: Work, place: int, mask: int, replaces: bool) -> None:
    copied = ((inputs_of(work) >> place) & 1) * np.uint64(mask)
    work.set_codes(~work.parts.nan, (work.codes & ~np.uint64(mask * replaces)) | copied)


def offsets(clues: Clues) -> Iterator[Fault]:
    size = 1 << clues.to.bits
    differences, counts = np.unique((clues.got - clues.due) & (size - 1), return_counts=True)
    offset = int(differences[counts.argmax()])
    if offset and clues.has_fields:
        words = (
            f"its codes are {offset} too high"
            if offset < size // 2
            else f"its codes are {size - offset} too low"
        )
        yield Fault("code_offset", words, Step.CODES, _add_to_codes, (offset,))


def _add_to_codes(work: Work, offset: int) -> None:
    rows = work.parts.finite & ~work.parts.zero & (work.rank <= work.to.max_rank)
    work.set_codes(rows, (work.codes + np.uint64(offset)) & ((1 << work.to.bits) - 1))
