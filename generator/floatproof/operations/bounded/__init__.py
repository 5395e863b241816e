"""Operations on arrays whose results have no fixed bits, but must lie in an interval that can be derived."""

from floatproof.intervals.interval import Interval
from floatproof.operations.bounded.task import Bounded

__all__ = ["Bounded", "Interval"]
