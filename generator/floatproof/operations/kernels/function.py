"""The kernel that a user's torch function defines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from floatproof.arrays.bits import Array
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.operations.batch import Column
from floatproof.operations.bounded.bounding import EVERY_ROW, Bounding
from floatproof.operations.cases import Case
from floatproof.operations.kernels.parameters import arithmetic


@dataclass(frozen=True)
class TorchFunction(Bounding):
    """Its operands need not be arrays, so its one case has only outputs."""

    function: Callable[..., Any]
    arguments: Sequence[Any]
    outputs: Mapping[str, tuple[Array, Format | None]]
    kept_in: Format

    @property
    def operands(self) -> list[Column]:
        return [Column("operands", None, 8)]

    @property
    def results(self) -> list[Column]:
        return [
            Column(f"result{at}", format, 8 * codes.itemsize) for at, (codes, format) in self.outputs.items()
        ]

    @property
    def key(self) -> dict[str, Any]:
        function = getattr(self.function, "func", self.function)
        results = [column.format.name if column.format else "integers" for column in self.results]
        return {
            "op": getattr(function, "__name__", type(function).__name__),
            "from": ",".join(dict.fromkeys(format.name for format in self.sources)) or "integers",
            "to": ",".join(dict.fromkeys(results)),
        }

    @property
    def arithmetics(self) -> list[IntervalOps]:
        plain = arithmetic(FLOAT32, self.kept_in)
        return [plain, replace(plain, follows_torch=True)]

    def bounds(self, case: Case, ops: IntervalOps, rows: Any = EVERY_ROW, **changes: Any) -> list[Interval]:
        from floatproof.intervals.tracing.reference import run_on_intervals

        formats = {place: format for place, (_, format) in self.outputs.items()}
        bounds = run_on_intervals(self.function, self.arguments, formats, ops)
        for (codes, _), exact in zip(self.outputs.values(), bounds, strict=True):
            # Another guess may select another number of elements.
            if codes.shape != exact.low.shape and not (ops.trace.guess and codes.size != exact.low.size):
                raise InputError(
                    f"`actual` has the shape {codes.shape}, but the reference gives {exact.low.shape}"
                )
        return bounds
