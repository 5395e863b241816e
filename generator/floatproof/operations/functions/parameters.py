"""The options of a function's check: the largest error that passes, and the inputs that count."""

from math import inf
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from floatproof.catalog.errors import InputError, quoted
from floatproof.operations.rounding.task import RoundingParameters

CORRECT_ROUNDING = 0.5


def _max_ulp(limit: float) -> float:
    if not CORRECT_ROUNDING <= limit < inf:
        raise InputError("--max-ulp must be a finite number, and at least 0.5, which is correct rounding")
    return limit


def _domain(given: Any) -> str:
    try:
        low, high = map(
            float, given.strip("[] ").replace(".inf", "inf").split(",") if isinstance(given, str) else given
        )
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"--domain must be two numbers, such as -10,10, not {quoted(str(given))}") from None
    if not low <= high:
        raise InputError(
            f"--domain must go from a lower number to a higher one, not from {low:g} to {high:g}"
        )
    return ",".join(repr(end + 0.0).removesuffix(".0") for end in (low, high))


class FunctionParameters(RoundingParameters):
    max_ulp: Annotated[float, AfterValidator(_max_ulp)] | None = None
    domain: Annotated[str, BeforeValidator(_domain)] | None = None

    @property
    def ends(self) -> list[float]:
        return [float(end) for end in (self.domain or "-inf,inf").split(",")]
