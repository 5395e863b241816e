"""Says why the outputs of a kernel are unproved: neither shown to be right, nor shown to be wrong."""

from collections.abc import Iterator

import numpy as np

from floatproof.operations.bounded.comparison import Comparison
from floatproof.operations.bounded.regions import region_text
from floatproof.operations.cases import Case
from floatproof.operations.dot.precision import precision_text

_BETWEEN = (
    "are outside the probabilistic error bound, but inside the worst-case bound. That is probably a fault. "
    "If the kernel rounds an intermediate value on purpose, the reference needs the same cast."
)
_NARROW_SUMS = " Both bounds allow summing {}. To forbid that, set the accumulator to float32."
_BESIDE_A_GUESS = (
    "differ from the reference. That is probably a fault. It is not proved, because the step {} had to guess "
    "for other outputs, as at a tie."
)
_UNDER_A_GUESS = (
    "differ from the reference, but the step {} had to guess for them, as at a tie. A right kernel may guess "
    "otherwise."
)
_UNKNOWN = "have no finite error bound, because a value may overflow or be NaN."


def unproved_outputs(case: Case, compared: Comparison) -> Iterator[tuple[str, int, bool]]:
    """For each kind of unproved output: its message, its count, and whether --allow may accept it."""
    kept_in, guess = compared.ops.accumulator, compared.ops.trace.guess
    between = _BETWEEN + (_NARROW_SUMS.format(precision_text(kept_in)) if kept_in else "")
    for index, (fit, wrong) in enumerate(zip(compared.fits, compared.wrong, strict=True)):
        outside = fit.outside & ~wrong
        if compared.worst:
            kinds = [(outside, between, not compared.worst[index].is_too_wide)]
        else:
            kinds = [
                (outside & np.logical_not(fit.varies), _BESIDE_A_GUESS.format(guess), False),
                (outside & fit.varies, _UNDER_A_GUESS.format(guess), True),
            ]
        for mask, why, may_be_allowed in [*kinds, (fit.unknown, _UNKNOWN + _widest(compared), True)]:
            if count := int(np.count_nonzero(mask)):
                which = f"{count:,} of {mask.size:,} outputs in {case}"
                yield f"{which} {why} Those outputs lie in {region_text(mask)}.", count, may_be_allowed


def why_vacuous(case: Case, compared: Comparison) -> str:
    if not any(fit.is_too_wide for fit in compared.fits):
        return f"in {case}, every output may round to zero, so a result of all zeros would pass."
    return (
        f"the error bound is too wide to prove anything on {case}. In at least one row, the bound is as "
        f"large as the outputs, so it cannot tell them from zeros.{_widest(compared)}"
    )


def _widest(compared: Comparison) -> str:
    growth, step = compared.ops.trace.widest
    return f" The step that widened the bound most is {step}." if growth else ""
