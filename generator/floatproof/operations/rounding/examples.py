"""Mismatches as a person reads them: the simplest input first, each with the reason for the right answer."""

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.format import Format
from floatproof.exact.explain import explain_number
from floatproof.exact.flags import Flags
from floatproof.exact.rounding import number_of
from floatproof.exact.text import power_text, short_text
from floatproof.operations.rounding.batch import KINDS, kinds_of
from floatproof.operations.rounding.reference import Batch, Oracle
from floatproof.reports.schema import Example

MAX_EXAMPLES = 8


def value_text(code: int, format: Format) -> str:
    """Enough digits to tell the code from its neighbours."""
    if code >> format.bits:
        return "not a code"
    number = number_of(code, format)
    text = short_text(number, max(12, int(format.decimal_digits) + 2))
    power = text.startswith("~") and power_text(number.magnitude)
    return "-" * number.negative + power if power else text


def code_and_value(code: int, format: Format) -> str:
    return f"{format.hex(code)} ({value_text(code, format)})"


def hex_words(codes: Array, bits: int) -> str:
    return " ".join(f"{int(code):0{(bits + 3) // 4}x}" for code in codes.ravel())


def flag_words(flags: int) -> str:
    words = list(Flags(flags & sum(Flags)).words)
    if flags & ~sum(Flags):
        words.append("divide by zero")
    return ", ".join(words) or "none"


def simplest(wrong: Batch, target: Format) -> Batch:
    """Inputs with few bits and a magnitude near 1 come first, and every kind gets its turn."""
    parts = wrong.parts
    distance = np.where(parts.finite & ~parts.zero, np.minimum(np.abs(parts.exponent), 40), 20)
    cost = 8 * np.bitwise_count(parts.significand).astype(np.int64) + distance + parts.negative
    ranked = wrong[np.lexsort((wrong.inputs, cost))]
    ranked = ranked[np.sort(np.unique(ranked.inputs, return_index=True)[1])]
    leads_its_kind = np.zeros(len(ranked), bool)
    leads_its_kind[np.unique(kinds_of(ranked.inputs, wrong.source, target), return_index=True)[1]] = True
    return ranked[np.argsort(~leads_its_kind, kind="stable")[:MAX_EXAMPLES]]


def examples_of(wrong: Batch, oracle: Oracle) -> list[Example]:
    source, target = oracle.source, oracle.target
    examples = []
    for row, kind in enumerate(kinds_of(wrong.inputs, source, target)):
        code, got = int(wrong.inputs[row]), int(wrong.outputs[row])
        random = 0 if wrong.random is None else int(wrong.random[row])
        right = explain_number(number_of(code, source), target, oracle.mode, oracle.tininess, random)
        expected, reason = right.code, right.reason
        if target.is_nan(expected) and oracle.nan_codes:
            expected, reason = oracle.nan_codes[0], f"{reason}, and the check pins the code of NaN"
        if wrong.flags is not None:
            due = flag_words(int(oracle.expected_flags(wrong[row : row + 1])[0]))
            reason += f"; the flags are {due}, and the capture has {flag_words(int(wrong.flags[row]))}"
        sides = [side.code for side in (right.lower, right.upper) if side]
        examples.append(
            Example(
                input=source.hex(code),
                got=target.hex(got),
                expected=target.hex(expected),
                kind=KINDS[kind],
                input_value=value_text(code, source),
                got_value=value_text(got, target),
                expected_value=value_text(expected, target),
                neighbours=[code_and_value(side, target) for side in dict.fromkeys(sides)],
                reason=reason,
                where="" if wrong.lines is None else f"line {wrong.lines[row]}",
            )
        )
    return examples
