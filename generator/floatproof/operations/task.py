"""One conversion to check, and the arrays that cross to the target and back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import unsigned
from floatproof.arrays.packing import packed_size
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.format import Format
from floatproof.operations.parameters import Setting
from floatproof.reports.schema import Result, Verdict


class Column(NamedTuple):
    """One array of codes, with a row for each case. Random numbers and packed bytes have no format."""

    format: Format | None
    bits: int
    width: int | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return unsigned(self.bits)

    @property
    def digits(self) -> int:
        return (self.bits + 3) // 4

    def shape(self, rows: int) -> tuple[int, ...]:
        return (rows,) if self.width is None else (rows, self.width)


@dataclass(frozen=True)
class Job:
    source: AnyFormat
    target: AnyFormat
    setting: Setting

    @property
    def block(self) -> BlockFormat | None:
        return next((side for side in (self.source, self.target) if isinstance(side, BlockFormat)), None)

    @property
    def quantizes(self) -> bool:
        return isinstance(self.target, BlockFormat)

    @property
    def scalars(self) -> tuple[Format, Format]:
        assert isinstance(self.source, Format) and isinstance(self.target, Format)
        return self.source, self.target

    @cached_property
    def inputs(self) -> list[Column]:
        return self._columns(self.source) + [Column(None, 32)] * bool(self.setting.random_bits)

    @cached_property
    def outputs(self) -> list[Column]:
        return self._columns(self.target)

    def _columns(self, side: AnyFormat) -> list[Column]:
        if isinstance(side, Format):
            return [Column(side, side.bits, self.block.size if self.block else None)]
        elements = Column(side.element, side.element.bits, side.size)
        if self.setting.layout:
            elements = Column(None, 8, packed_size(side.size, side, self.setting.layout))
        return [Column(side.scale, side.scale.bits), elements]

    def result(self, verdict: Verdict, **fields: Any) -> Result:
        names = {"from": self.source.name, "to": self.target.name}
        return Result.model_validate(names | {"setting": self.setting, "verdict": verdict} | fields)
