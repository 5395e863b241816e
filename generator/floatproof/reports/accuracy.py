"""A function's accuracy: the bands of inputs that a report has errors for, and errors in words."""

from collections.abc import Sequence
from math import inf

from floatproof.reports.schema import Accuracy, Inputs

NOT_FINITE = "finite results that became NaN or Inf"
SPECIAL = "special values"
TOO_FAR = "results outside the error bound"
"""The parts of a function's wrong results, as in a finding's `where`. Stored reports hold these words."""
BAND_EXPONENTS = (-120, -64, -32, -16, -12, -8, -6, *range(-4, 9), 12, 16, 32, 64, 120)
BAND_EDGES = (*(-(2.0**k) for k in reversed(BAND_EXPONENTS)), 0.0, *(2.0**k for k in BAND_EXPONENTS))
"""The inputs at which a new band of `Accuracy.by_band` starts. Stored reports depend on them."""


def rounded_error(error: float) -> float:
    """An error with four digits. It stays above 0.5, and below 1, if it was."""
    short = float(f"{error:.4g}")
    if short == 0.5 < error:
        return 0.5001
    return 0.9999 if error < short == 1 else short


def error_text(error: float) -> str:
    if error == inf:
        return "Inf"
    return f"{error:,.0f}" if 1000 <= error < 1e7 else f"{rounded_error(error):.4g}"


def ulps_text(error: float) -> str:
    return f"{error_text(error)} {'ulps' if rounded_error(error) > 1 else 'ulp'}"


def inputs_text(ranges: Sequence[Inputs]) -> str:
    return "; ".join(
        span.first if span.places[0] == span.places[1] else f"{span.first} to {span.last} ({span.count:,})"
        for span in ranges
    )


def _share_text(accuracy: Accuracy) -> str:
    """The share of results that are correctly rounded. It is rounded down, so 100% means every one."""
    return f"{10_000 * accuracy.correctly_rounded // accuracy.measured / 100:g}%"


def measurements(accuracy: Accuracy) -> list[tuple[str, str]]:
    """What was measured, with a label for each."""
    if not accuracy.measured:
        return []
    is_lost = accuracy.largest_error == inf
    largest = "infinite (the result is NaN or Inf)" if is_lost else ulps_text(accuracy.largest_error)
    counts = f"{accuracy.correctly_rounded:,} of {accuracy.measured:,} results in range"
    turns = sum(span.count for span in accuracy.not_monotonic)
    where = f"no, at {turns:,} input{'s' * (turns > 1)}: {inputs_text(accuracy.not_monotonic)}"
    return [
        ("largest error", f"{largest}, at the input {accuracy.input}"),
        ("correctly rounded", f"{_share_text(accuracy)} ({counts})"),
        ("monotonic", where if turns else "yes: no result moves against the exact function"),
    ]
