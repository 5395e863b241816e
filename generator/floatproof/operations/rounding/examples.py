"""Mismatches as a person reads them: the simplest case first, each with the reason for the right answer."""

from typing import TYPE_CHECKING

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.exact.mode import Leeway
from floatproof.exact.rounding import convert
from floatproof.operations.codes import code_and_value, value_text
from floatproof.operations.evidence import MAX_EXAMPLES
from floatproof.operations.rounding.batch import KINDS, Roundings
from floatproof.operations.rounding.behaviour import flag_words
from floatproof.reports.schema import Example

if TYPE_CHECKING:
    from floatproof.operations.rounding.reference import RoundingReference


def simplest(batch: Roundings, wrong: Array) -> Array:
    """Some wrong rows. Values near 1 with few bits come first, and every kind gets its turn."""
    rows = np.flatnonzero(wrong)
    parts, keys = batch[rows].parts, batch.keys[rows]
    distance = np.where(parts.finite & ~parts.zero, np.minimum(np.abs(parts.exponent), 40), 20)
    cost = 8 * np.bitwise_count(parts.significand).astype(np.int64) + distance + parts.negative
    order = np.lexsort((keys, cost))
    ranked = rows[order[np.sort(np.unique(keys[order], return_index=True)[1])]]
    leads_its_kind = np.zeros(len(ranked), bool)
    leads_its_kind[np.unique(batch.kinds[ranked], return_index=True)[1]] = True
    return ranked[np.argsort(~leads_its_kind, kind="stable")[:MAX_EXAMPLES]]


def example_of(one: Roundings, reference: "RoundingReference") -> Example:
    task, to, got = one.task, one.task.to, int(one.outputs[0])
    random = 0 if one.random is None else int(one.random[0])
    numbers = task.numbers(tuple(operand[0].item() for operand in one.operands))
    pinned = reference.nan_codes[0] if reference.nan_codes else None
    # Where only the flags are specified, what came out serves as the result.
    right = task.explained(numbers, reference.mode, random, got % (1 << to.bits) if one.free[0] else pinned)
    expected, reason = right.code, right.reason
    if pinned is not None and reference.gives_nan(one)[0]:
        expected, reason = pinned, f"{reason}, and the check pins the code of NaN"
    if reference.mode.leeway:
        usual = convert(
            task.exact(numbers, reference.mode.rounding),
            to,
            reference.mode._replace(leeway=Leeway(0)),
            random,
        )
        if usual != expected and task.parameters.promised:
            reason = "it is outside the format's range, and the library's own specification asks for this"
        elif usual not in (None, expected):
            reason += "; a library may choose this answer if it keeps to it, and this one mostly does"
    where = "" if one.random is None else f"random number {random}"
    sides = [side.code for side in (right.lower, right.upper) if side]
    return Example(
        input=one.words(task.operands[: len(task.names)]),
        got=to.hex(got),
        expected=to.hex(expected),
        kind=KINDS[one.kinds[0]],
        input_value=one.input_value,
        got_value=value_text(got, to),
        expected_value=value_text(expected, to),
        got_flags="" if one.flags is None else flag_words(int(one.flags[0])),
        expected_flags="" if one.flags is None else flag_words(int(reference.expected_flags(one)[0])),
        neighbours=[code_and_value(side, to) for side in dict.fromkeys(sides)],
        reason=reason,
        where=f"{one.origin} {one.arrays['place'][0]}" if one.origin else where,
    )
