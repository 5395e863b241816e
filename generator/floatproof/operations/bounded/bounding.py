"""What an operation must give, for its results to be judged by intervals."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.operations.batch import Signature
from floatproof.operations.bounded.comparison import Output
from floatproof.operations.bounded.faults import Fault
from floatproof.operations.cases import Case
from floatproof.operations.codes import is_code, low_bit_values

EVERY_ROW = slice(None)


class Bounding(Signature):
    reasons: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def bounds(self, case: Case, ops: IntervalOps, rows: Any = EVERY_ROW, **changes: Any) -> list[Interval]:
        """The range of each result before its last rounding. `changes` are those of a Fault."""

    @property
    def arithmetics(self) -> Sequence[IntervalOps]:
        """The arithmetic that a target may use, and then any wider one to fall back on."""
        return [IntervalOps()]

    def outputs_of(self, case: Case) -> list[Output]:
        outputs = []
        for column, codes in zip(self.results, case.outputs or (), strict=True):
            if format := column.format:
                values = low_bit_values(codes, format)
                if codes.itemsize * 8 > format.bits:
                    values = np.where(is_code(codes, format), values, np.nan)
            outputs.append(Output(values if format else codes, format))
        return outputs

    def has_rows(self, case: Case) -> bool:
        """Whether `bounds` can give some rows of the result alone."""
        return False

    def faults(self, case: Case) -> Iterator[Fault]:
        """The operation's own models, to try on a wrong case before those of its operators."""
        return iter(())
