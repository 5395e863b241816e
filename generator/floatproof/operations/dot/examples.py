"""Wrong dot products in words."""

import numpy as np

from floatproof.catalog.unit import Accumulator
from floatproof.operations.codes import value_text
from floatproof.operations.dot.batch import Dots
from floatproof.operations.dot.precision import precision_text
from floatproof.operations.dot.standards import Bound, Standard
from floatproof.operations.dot.wording import sentence
from floatproof.reports.schema import Example

_COUNT = 4


def simplest(wrong: Dots, is_narrow: bool) -> list[Dots]:
    """Those whose answer is beyond dispute, then the fewest terms, the fewest bits, and the nearest to 1."""
    sums = wrong.sums
    far_from_one = np.abs(np.log2(np.abs(sums.terms))).sum(axis=0, where=sums.terms != 0)
    last_key_first = [far_from_one, sums.size / sums.quantum, sums.count, ~sums.is_certain, ~sums.is_ordinary]
    # A result that some order of summing could give is wrong only for the unit that was fitted.
    last_key_first += [sums.count == 0, Bound(wrong.task.allowance.format).accepts(sums)]
    if is_narrow:
        # A lone term, or an overflow, does not show that a sum loses bits.
        last_key_first += [far_from_one, sums.count, (sums.count < 2) | ~np.isfinite(sums.got)]
    return [wrong[row : row + 1] for row in np.lexsort(last_key_first)[:_COUNT].tolist()]


def expecting(standard: Standard, cases: Dots) -> Accumulator:
    """The one whose results are shown as the right ones."""
    return Accumulator(format=cases.task.to) if isinstance(standard, Bound) else standard.adds


def example_of(one: Dots, standard: Standard, is_narrow: bool) -> Example:
    to = one.task.to
    got, expected = int(one.results[0][0]), int(one.codes_from(expecting(standard, one))[0])
    return Example(
        input=one.words(one.task.operands),
        got=to.hex(got),
        expected=to.hex(expected),
        kind=next(kind for kind, rows in one.kinds.items() if rows[0]),
        input_value=one.input_value,
        got_value=value_text(got, to),
        expected_value=value_text(expected, to),
        reason=_reason(one, standard, is_narrow),
        where=f"{one.origin} {one.arrays['place'][0]}" if one.origin else "",
    )


def _reason(one: Dots, standard: Standard, is_narrow: bool) -> str:
    sums, unit = one.sums, one.task.parameters.unit
    if one.is_no_result[0]:
        return "that is no code of the format, or is a NaN that --strict-nan does not list"
    if unit:
        return f"{unit} {sentence(one.task.accumulator, sums.to)}"
    if sums.is_special[0]:
        return "a NaN or an infinity among the terms must show in the result"
    if not sums.is_ordinary[0]:
        return "a sum past the largest value gives infinity, NaN or the largest value"
    if sums.is_certain[0] or (isinstance(standard, Bound) and not standard.tolerance(sums)[0]):
        return "no sum of these terms needs rounding, in any order"
    if isinstance(standard, Bound) and sums.add_up_exactly(standard.format)[0]:
        return f"summing {precision_text(standard.format)} is exact here, in any order"
    if isinstance(standard, Bound):
        most = standard.tolerance(sums)[0]
        return f"summing {precision_text(standard.format)}, in any order, errs by at most {most:.3g} here"
    if is_narrow:
        return "the same unit gives that, if it keeps enough bits"
    return f"elsewhere it {sentence(standard.adds, sums.to, length=sums.length)}"
