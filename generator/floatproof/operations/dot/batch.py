"""The columns and parameters of a dot product, and batches of its cases as codes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field, InstanceOf

from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.codec import WIDEN, decode_in_integers
from floatproof.arrays.dot import result_codes
from floatproof.arrays.shift import recode
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.unit import Accumulator, Unit, element_of
from floatproof.exact import dot as engine
from floatproof.operations.batch import Batch, Column, Signature
from floatproof.operations.codes import fingerprint, is_code, is_right_nan, mix, value_text
from floatproof.operations.dot.precision import Allowance
from floatproof.operations.dot.sums import Codes, Sums
from floatproof.operations.parameters import NanCodes, Parameters

EXACT = "exact"
"""The unit that rounds only once, and gives the answers where no other is named."""
_PRODUCTS_SHOWN = 4
KINDS: dict[str, Callable[[Sums], Array]] = {
    "nan_or_infinity": lambda sums: sums.is_special,
    "extreme_scales": lambda sums: sums.has_extreme_scales,
    "overflow": lambda sums: ~sums.is_ordinary,
    "subnormal_operand": lambda sums: sums.has_subnormal_operand,
    "subnormal_sum": lambda sums: sums.has_subnormal_sum,
    "exact": lambda sums: sums.is_certain,
    "rounded": lambda sums: sums.is_ordinary,
}
"""The test for each kind of case. A case is of the first kind that it can be."""


class DotParameters(Parameters):
    length: int
    unit: str | None = None
    strict_nan: NanCodes = ()
    units: tuple[InstanceOf[Unit], ...] = Field(exclude=True)
    """Every unit that the catalog declares."""
    allowance: InstanceOf[Allowance] | None = Field(default=None, exclude=True)
    """The precision that --accumulator names."""


class DotSignature(Signature):
    """A dot product's formats, length, columns and declared units."""

    to: Format
    parameters: DotParameters

    @property
    def length(self) -> int:
        return self.parameters.length

    @cached_property
    def operands(self) -> list[Column]:
        columns = []
        for name, format in zip("ab", self.sources, strict=True):
            if isinstance(format, BlockFormat):
                columns.append(
                    Column(f"{name}_scales", format.scale, format.scale.bits, self.length // format.size)
                )
            columns.append(Column(name, element_of(format), element_of(format).bits, self.length))
        return [*columns, Column("c", self.to, self.to.bits)]

    @cached_property
    def results(self) -> list[Column]:
        return [Column("d", self.to, self.to.bits)]

    @cached_property
    def declared(self) -> dict[str, Accumulator]:
        """Each unit's accumulator: first the one that was asked for, then those that captures confirm."""
        paths = {
            unit.name: unit.path(self.sources[0], self.sources[1], self.to) for unit in self.parameters.units
        }
        usable = {name: path for name, path in paths.items() if path}
        ranked = sorted(usable, key=lambda name: (name != self.parameters.unit, not usable[name].captures))
        return {name: usable[name].accumulator for name in ranked}

    @cached_property
    def allowance(self) -> Allowance:
        return self.parameters.allowance or Allowance.usual(self.parameters.units, *self.sources)

    @property
    def accumulator(self) -> Accumulator:
        return self.declared[self.parameters.unit or EXACT]


@dataclass(frozen=True, eq=False)
class Dots(Batch):
    task: DotSignature

    @cached_property
    def sums(self) -> Sums:
        a, b = (
            Codes(format, self.arrays[name], self.arrays.get(f"{name}_scales"))
            for name, format in zip("ab", self.task.sources, strict=True)
        )
        to, c = self.task.to, self.arrays["c"]
        got = decode_in_integers(self.arrays.get("d", c) & ((1 << to.bits) - 1), to)
        return Sums.of(a, b, decode_in_integers(c, to), got, to)

    @cached_property
    def kinds(self) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            first = np.argmax([test(self.sums) for test in KINDS.values()], axis=0)
        return {kind: first == index for index, kind in enumerate(KINDS)}

    @property
    def is_no_result(self) -> Array:
        """Whether the result is no code, or a NaN that is not among those asked for."""
        codes, to, listed = self.results[0], self.task.to, self.task.parameters.strict_nan
        is_unlisted_nan = to.is_nan(codes) & ~is_right_nan(codes, to, listed)
        return np.asarray(~is_code(codes, to) | is_unlisted_nan)

    @property
    def unspecified(self) -> dict[str, Array]:
        """The cases that a target may refuse, unless a unit is asked for. An answer must still be sane."""
        open_kinds = () if self.task.parameters.unit else ("nan_or_infinity", "extreme_scales", "overflow")
        return {kind: self.kinds[kind] for kind in open_kinds if self.kinds[kind].any()}

    @property
    def magnitudes(self) -> tuple[Array, Format]:
        with np.errstate(all="ignore"):
            return recode(raw_bits(self.sums.exact), builtin("float64"), self.task.to, WIDEN), self.task.to

    @property
    def keys(self) -> Array:
        return row_keys(self.operands)

    @property
    def fingerprint(self) -> int:
        return fingerprint(self.keys, self.results[0], self.task.to)

    @property
    def input_value(self) -> str:
        """The first products whose elements are not zero, in words."""

        def factor(name: str, index: int, lane: int) -> str:
            format = self.task.sources[index]
            text = f"{name}[{lane}] = {value_text(self.arrays[name][0, lane], element_of(format))}"
            if not isinstance(format, BlockFormat):
                return text
            block = lane // format.size
            return f"{text} scaled by {value_text(self.arrays[f'{name}_scales'][0, block], format.scale)}"

        with np.errstate(all="ignore"):
            is_used = self.sums.is_nonzero | (self.sums.a.elements * self.sums.b.elements != 0)
        lanes = self.sums.pattern.lanes[is_used].tolist()
        shown = [f"{factor('a', 0, lane)}, {factor('b', 1, lane)}" for lane in lanes[:_PRODUCTS_SHOWN]]
        if len(lanes) > _PRODUCTS_SHOWN:
            shown.append(f"{len(lanes) - _PRODUCTS_SHOWN} more products")
        elif len(lanes) < self.sums.length:
            shown.append(f"{'the other' if lanes else 'all'} products 0")
        return "; ".join([*shown, f"c = {value_text(self.arrays['c'][0], self.task.to)}"])

    def codes_from(self, accumulator: Accumulator) -> Array:
        with np.errstate(all="ignore"):
            return result_codes(accumulator, self.sums.given_by(accumulator), self.task.to)

    def engine_codes_from(self, accumulator: Accumulator) -> list[int]:
        def operands(name: str, index: int) -> list[engine.Operand]:
            scales = self.arrays.get(f"{name}_scales", self.arrays[name][:, :0])
            rows = zip(self.arrays[name].tolist(), scales.tolist(), strict=True)
            return [engine.Operand(self.task.sources[index], *row) for row in rows]

        cases = zip(operands("a", 0), operands("b", 1), self.arrays["c"].tolist(), strict=True)
        return [engine.dot(accumulator, a, b, c, self.task.to) for a, b, c in cases]


def row_keys(columns: Sequence[Array]) -> Array:
    """A hash of each row's codes: the sum of the hashes of each code with its place."""
    keys, first_place = np.zeros(len(columns[0]), np.uint64), 0
    for column in columns:
        width = math.prod(column.shape[1:])
        places = np.arange(first_place, first_place + width, dtype=np.uint64) << 32
        # Most codes are 0, so the sum starts as that of a row of zeros.
        of_zeros, nonzero = mix(places), np.flatnonzero(column != 0)
        rows, lanes = np.divmod(nonzero, width)
        keys += of_zeros.sum(dtype=np.uint64)
        np.add.at(keys, rows, mix(column.take(nonzero) | places[lanes]) - of_zeros[lanes])
        first_place += width
    return keys
