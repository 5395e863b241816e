"""Dot products as codes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.codec import WIDEN, decode_in_integers
from floatproof.arrays.dot import Factors, result_codes
from floatproof.arrays.shift import recode
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.unit import Accumulator, element_of
from floatproof.exact import dot as engine
from floatproof.operations.batch import Batch
from floatproof.operations.codes import fingerprint, is_code, is_right_nan, mix, value_text
from floatproof.operations.dot.sums import Sums

if TYPE_CHECKING:
    from floatproof.operations.dot.operation import Dot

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
"""A case is of the first kind that it can be."""


@dataclass(frozen=True, eq=False)
class Dots(Batch):
    task: "Dot"

    @cached_property
    def sums(self) -> Sums:
        def factors(name: str, index: int) -> Factors:
            scales = self.arrays.get(f"{name}_scales")
            return Factors.of(
                self.task.sources[index], self.arrays[name].T, None if scales is None else scales.T
            )

        to, c = self.task.to, self.arrays["c"]
        got = decode_in_integers(self.arrays.get("d", c) & ((1 << to.bits) - 1), to)
        return Sums(factors("a", 0), factors("b", 1), decode_in_integers(c, to), got, to)

    @cached_property
    def kinds(self) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            first = np.argmax([test(self.sums) for test in KINDS.values()], axis=0)
        return {kind: first == index for index, kind in enumerate(KINDS)}

    @property
    def is_no_result(self) -> Array:
        """Bits that are no code, or a NaN that is not among those asked for."""
        codes, to, listed = self.results[0], self.task.to, self.task.parameters.strict_nan
        is_unlisted_nan = to.is_nan(codes) & ~is_right_nan(codes, to, listed)
        return np.asarray(~is_code(codes, to) | is_unlisted_nan)

    @property
    def unspecified(self) -> dict[str, Array]:
        """Unless a unit is asked for, a target may refuse these. If it answers, it must be sane."""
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
            is_used = (self.sums.terms[:-1] != 0) | (self.sums.a.elements * self.sums.b.elements != 0)
            lanes = np.flatnonzero(is_used[:, 0]).tolist()
        shown = [f"{factor('a', 0, lane)}, {factor('b', 1, lane)}" for lane in lanes[:_PRODUCTS_SHOWN]]
        if len(lanes) > _PRODUCTS_SHOWN:
            shown.append(f"{len(lanes) - _PRODUCTS_SHOWN} more products")
        elif len(lanes) < self.sums.length:
            shown.append(f"{'the other' if lanes else 'all'} products 0")
        return "; ".join([*shown, f"c = {value_text(self.arrays['c'][0], self.task.to)}"])

    def codes_from(self, adds: Accumulator) -> Array:
        with np.errstate(all="ignore"):
            return result_codes(adds, self.sums.given_by(adds), self.task.to)

    def engine_codes_from(self, adds: Accumulator) -> list[int]:
        def operands(name: str, index: int) -> list[engine.Operand]:
            scales = self.arrays.get(f"{name}_scales", self.arrays[name][:, :0])
            rows = zip(self.arrays[name].tolist(), scales.tolist(), strict=True)
            return [engine.Operand(self.task.sources[index], *row) for row in rows]

        cases = zip(operands("a", 0), operands("b", 1), self.arrays["c"].tolist(), strict=True)
        return [engine.dot(adds, a, b, c, self.task.to) for a, b, c in cases]


def row_keys(columns: list[Array]) -> Array:
    """A hash of each row's codes."""
    codes = np.column_stack(columns).astype(np.uint64)
    places = np.arange(codes.shape[1], dtype=np.uint64) << 32
    return np.asarray(mix(codes | places).sum(axis=1, dtype=np.uint64))
