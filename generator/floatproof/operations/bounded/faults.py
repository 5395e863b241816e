"""Faulty versions of the interval operators. Any reference can run on them, to find a cause."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import rounded
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.exact.recipes import IEEE
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import WORK_OF_A_CALL, IntervalOps
from floatproof.operations.shapes import rounded_up
from floatproof.reports.wording import counted

TILES = (1024, 512, 256, 128, 64, 32, 16, 8, 4, 2)
"""The tile sizes that models try. Where several fit, the largest is named."""
_TRUNCATING = Mode(Rounding.TOWARD_ZERO, Policy.NONSATURATING)
_TILE_ERROR = 2.0**-21
_LARGEST_EXPONENT = 88.7
"""Above this, exp overflows float32."""


class Fault(NamedTuple):
    """A faulty implementation: other operators, changes to a kernel's formula, or another last step."""

    cause: str
    words: str
    ops: Callable[[IntervalOps], IntervalOps] = lambda ops: ops
    changes: Mapping[str, Any] = {}
    last_step: Callable[[Interval, Format], Interval] = lambda result, to: result
    is_loose: bool = False
    """Whether it only widens the bound. Then the errors must be large enough to need that."""


@dataclass(frozen=True)
class _Faulty(IntervalOps):
    tile: int = 1
    narrow: Format = FLOAT32
    variant: str = ""

    @classmethod
    def using(cls, **fields: Any) -> Callable[[IntervalOps], IntervalOps]:
        return lambda ops: cls(**vars(ops), **fields)

    def softmax(self, x: Interval) -> Interval:
        weights = self.exp(self.sub(x, _maximum(x)))
        return self.div(weights, self.sum(weights))

    def _narrowed(self, x: Interval, mode: Mode = IEEE) -> Interval:
        return x.map(lambda end: rounded(end, self.narrow, mode))


class _DroppedTerms(_Faulty):
    def _kept(self, x: Interval, axis: int = -1) -> Interval:
        count = x.low.shape[axis]
        kept = {"tail": count - count % self.tile, "tile": rounded_up(count, self.tile) - self.tile}
        is_kept = (np.arange(count) < kept[self.variant]).reshape(-1, *[1] * (-1 - axis))
        return x.map(lambda end: np.where(is_kept, end, 0))

    def sum(self, x: Interval, axes: tuple[int, ...] = (-1,)) -> Interval:
        return super().sum(self._kept(x), axes)

    def matmul(self, a: Interval, b: Interval, floors: tuple[Any, Any] = (0.0, 0.0)) -> Interval:
        return super().matmul(self._kept(a), self._kept(b, -min(b.low.ndim, 2)), floors)


class _NarrowOperands(_Faulty):
    def matmul(self, a: Interval, b: Interval, floors: tuple[Any, Any] = (0.0, 0.0)) -> Interval:
        mode = _TRUNCATING if self.variant else IEEE
        return super().matmul(self._narrowed(a, mode), self._narrowed(b, mode), floors)


class _NarrowSum(_Faulty):
    """Adds the terms of each tile in float32, and the tiles in a narrow format."""

    def _running(self, terms: Iterator[Array]) -> Interval:
        ends: Any = np.float32(0)
        for term in terms:
            # The order within a tile is open, and a float32 error there can tip a rounding.
            slack = _TILE_ERROR * np.fmax.reduce(np.abs(term), axis=None)
            both = np.array([term - slack, term + slack], np.float32)
            ends = rounded(ends + (rounded(both, self.narrow) if self.variant else both), self.narrow)
            self.trace.work += max(both.size, WORK_OF_A_CALL // 4)
        return Interval(*ends.astype(np.float64))

    def sum(self, x: Interval, axes: tuple[int, ...] = (-1,)) -> Interval:
        if not _is_along_rows(x, axes):
            return super().sum(x, axes)
        middle, starts = x.middle, range(0, x.low.shape[-1], self.tile)
        return self._running(middle[..., at : at + self.tile].sum(-1, keepdims=True) for at in starts)

    def mean(self, x: Interval, axes: tuple[int, ...] = (-1,)) -> Interval:
        total = self.sum(x, axes)
        return self.div(total, Interval.point(x.low.size // total.low.size))

    def matmul(self, a: Interval, b: Interval, floors: tuple[Any, Any] = (0.0, 0.0)) -> Interval:
        left, right, starts = a.middle, b.middle, range(0, a.low.shape[-1], self.tile)
        return self._running(
            left[..., at : at + self.tile] @ right[..., at : at + self.tile, :] for at in starts
        )


class _NarrowLanes(_NarrowSum):
    """Keeps a narrow sum in each of `tile` lanes, or adds in pairs if there are 0 lanes."""

    def sum(self, x: Interval, axes: tuple[int, ...] = (-1,)) -> Interval:
        if not _is_along_rows(x, axes):
            return super().sum(x, axes)
        terms = _padded(x, self.tile).middle
        if self.tile:
            lanes = np.moveaxis(terms.reshape(*terms.shape[:-1], -1, self.tile), -2, 0)
            return IntervalOps().sum(self._running(iter(lanes)))
        sums = Interval.point(terms)
        while sums.low.shape[-1] > 1:
            sums = self._narrowed(sums.map(lambda end: end[..., ::2] + end[..., 1::2]))
        return sums


class _NoMaximum(_Faulty):
    def softmax(self, x: Interval) -> Interval:
        is_lost = np.abs(_maximum(x).low) > _LARGEST_EXPONENT - np.log(x.low.shape[-1])
        return super().softmax(x).unknown_where(is_lost)


class _MaskedTile(_Faulty):
    """Computes exp(-Inf - -Inf) where a row starts with a masked tile."""

    def softmax(self, x: Interval) -> Interval:
        return super().softmax(x).unknown_where(x.high[..., :1] == -np.inf)


class _NoRescale(_Faulty):
    def softmax(self, x: Interval) -> Interval:
        count = x.low.shape[-1]
        tile_ends = np.minimum(np.arange(count) // self.tile * self.tile + self.tile, count) - 1
        so_far = np.maximum.accumulate(x.high, axis=-1)[..., tile_ends]
        stale = self.exp(self.sub(x, Interval.point(np.where(np.isinf(so_far), 0, so_far))))
        fresh = self.exp(self.sub(x, _maximum(x)))
        weights, terms = (stale if part in self.variant else fresh for part in ("output", "sum"))
        # The scores' own errors move the maximum, so the two kinds of term do not quite share it.
        return self.div(weights, self.sum(terms)).widened(np.nan_to_num(x.high - x.low).max())


class _Padding(_Faulty):
    """Pads each row with zeros to a whole tile, or to a power of two, and counts them."""

    def softmax(self, x: Interval) -> Interval:
        return super().softmax(_padded(x, self.tile)).map(lambda end: end[..., : x.low.shape[-1]])

    def mean(self, x: Interval, axes: tuple[int, ...] = (-1,)) -> Interval:
        return super().mean(_padded(x, self.tile) if _is_along_rows(x, axes) else x, axes)


def _is_along_rows(x: Interval, axes: tuple[int, ...]) -> bool:
    return axes in ((-1,), (x.low.ndim - 1,))


def _padded(x: Interval, tile: int) -> Interval:
    extra = padded_length(x.low.shape[-1], tile) - x.low.shape[-1]
    return x.map(lambda end: np.pad(end, [(0, 0)] * (end.ndim - 1) + [(0, extra)]))


def padded_length(count: int, tile: int) -> int:
    """The next multiple of the tile or, for a tile of 0, the next power of two."""
    return rounded_up(count, tile) if tile else 1 << (count - 1).bit_length()


def padding_text(tile: int) -> str:
    return f"a multiple of {tile}" if tile else "a power of two"


def _maximum(x: Interval) -> Interval:
    return Interval.point(x.high.max(-1, keepdims=True))


def _rounding_to(format: Format | None, mode: Mode, result: Interval, to: Format) -> Interval:
    return result.map(lambda end: rounded(end, format or to, mode))


def faults_of_operators(used: set[str], lengths: set[int]) -> Iterator[Fault]:
    """The models for a reference that uses some operators on rows of some lengths."""
    several = [tile for tile in (*TILES, 1) if tile < max(lengths, default=0)]
    ragged = [tile for tile in (0, *TILES) if any(padded_length(length, tile) > length for length in lengths)]
    words = "rounds its results toward zero, not to nearest"
    yield Fault("truncation", words, last_step=partial(_rounding_to, None, _TRUNCATING))
    for narrow in halves():
        words = f"rounds its results to {narrow.name} before it stores them"
        yield Fault("narrow_intermediate", words, last_step=partial(_rounding_to, narrow, IEEE))
    if "softmax" in used:
        yield from _faults_of_softmax(several)
    for tile in ragged if used & {"softmax", "mean"} else ():
        words = f"pads each row with zeros to {padding_text(tile)}, and counts the padding"
        yield Fault("padding_counted", words, _Padding.using(tile=tile))
    if used & {"sum", "matmul"}:
        yield from _faults_of_sums(used, several, ragged)
    for narrow in reversed(halves()):
        words = f"its errors are as large as those of intermediate values in {narrow.name}"
        ops = partial(replace, steps_in=narrow, is_worst_case=True)
        yield Fault("narrow_intermediate", words, ops, is_loose=True)
    for narrow in reversed(halves()):
        words = f"its errors are as large as those of partial sums in {narrow.name}"
        ops = partial(replace, sums_in=narrow, accumulator=narrow)
        yield Fault("narrow_accumulator", words, ops, is_loose=True)


def halves() -> list[Format]:
    return [builtin("bfloat16"), builtin("float16")]


def _faults_of_softmax(tiles: list[int]) -> Iterator[Fault]:
    words = "does not subtract each row's maximum, so exp overflows or underflows"
    yield Fault("missing_maximum", words, _NoMaximum.using())
    words = "gives NaN where a row starts with masked values, because it computes exp(-Inf - -Inf)"
    yield Fault("masked_tile", words, _MaskedTile.using())
    for tile, part in product(tiles, ("sum", "output", "sum and output")):
        words = f"does not rescale its running {part} when a tile of {tile} has a new maximum"
        yield Fault("missing_rescale", words, _NoRescale.using(tile=tile, variant=part))


def _faults_of_sums(used: set[str], several: list[int], ragged: list[int]) -> Iterator[Fault]:
    """Some row has several of each tile in `several`, and ends with a part of each tile in `ragged`."""
    for tile in filter(None, ragged):
        words = f"drops the terms of each sum that follow its last whole tile of {tile}"
        yield Fault("wrong_tail", words, _DroppedTerms.using(tile=tile, variant="tail"))
    for tile in several:
        words = f"drops the last {f'tile of {tile} terms' if tile > 1 else 'term'} of each sum"
        yield Fault("wrong_tail", words, _DroppedTerms.using(tile=tile, variant="tile"))
    for narrow in [*halves(), builtin("tf32")] if "matmul" in used else ():
        for verb, variant in (("rounds", ""), ("truncates", "truncates")):
            words = f"{verb} the operands of a matrix product to {narrow.name}"
            yield Fault("narrow_operands", words, _NarrowOperands.using(narrow=narrow, variant=variant))
    for tile, narrow, variant in product(several, halves(), ("", "rounds each tile")):
        words = f"keeps its running sum in {narrow.name}, and adds {counted(tile, 'term')} at a time"
        yield Fault("narrow_accumulator", words, _NarrowSum.using(tile=tile, narrow=narrow, variant=variant))
    for tile, narrow in product([0, *several], halves()) if "matmul" not in used else ():
        words = (
            f"keeps its partial sums in {narrow.name}, and adds {f'in {tile} lanes' if tile else 'in pairs'}"
        )
        yield Fault("narrow_accumulator", words, _NarrowLanes.using(tile=tile, narrow=narrow))
