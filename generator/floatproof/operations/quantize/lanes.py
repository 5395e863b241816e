"""Models of a block's elements. Each lane is a cast, so the faults of casts serve, after a twist or two."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.packing import layouts_for, pack, unpack
from floatproof.catalog.block import BlockFormat
from floatproof.operations.batch import Batch
from floatproof.operations.diagnosis import Causes, Model, Shares
from floatproof.operations.rounding import diagnosis
from floatproof.operations.rounding.batch import REGIONS, Roundings
from floatproof.operations.rounding.reference import RoundingReference

AsCasts = Callable[..., tuple[Roundings, Array]]
"""From blocks, and the keywords of any twists, to the casts and the mask of their lanes."""


class Twist(NamedTuple):
    """A fault in what reaches the casts, such as lanes in another order."""

    causes: Causes
    keyword: str
    value: Any


def lane_models(
    part: str, cast: RoundingReference, as_casts: AsCasts, twists: Iterable[Sequence[Twist]], sample: Batch
) -> list[Model]:
    """Of each sequence of twists, one is kept at most: that which sets the most lanes right."""

    def misses(*chosen: Twist) -> int:
        return int(cast.wrong(as_casts(sample, **{one.keyword: one.value for one in chosen})[0]).sum())

    kept: list[Twist] = []
    fewest = misses()
    for alternatives in twists:
        if not fewest:
            break
        counts = [misses(*kept, twist) for twist in alternatives]
        if min(counts, default=fewest) < fewest:
            fewest = min(counts)
            kept.append(alternatives[counts.index(fewest)])
    twisted = _Lanes(part, cast, as_casts, kept, sample).models()
    if any(one.scope.startswith("twisted") and not one.wrong(sample).any() for one in twisted) or not kept:
        return twisted
    return _Lanes(part, cast, as_casts, [], sample).models()


class _Lanes:
    def __init__(
        self, part: str, cast: RoundingReference, as_casts: AsCasts, twists: list[Twist], sample: Batch
    ) -> None:
        allowed = set(sample.task.parameters.allow)
        self.part, self.cast, self.sample = part, cast, sample
        self.twists = sorted(twists, key=lambda twist: not allowed.issuperset(twist.causes))

        @lru_cache(maxsize=4)
        def casts_of(batch: Batch, count: int = len(twists)) -> tuple[Roundings, Array]:
            return as_casts(batch, **{twist.keyword: twist.value for twist in self.twists[:count]})

        self.casts_of = casts_of
        self.of_casts = diagnosis.fit(cast, casts_of(sample)[0])

    def models(self) -> list[Model]:
        causes = {cause: words for twist in self.twists for cause, words in twist.causes.items()}
        of_twists = [
            Model(
                self.part,
                causes,
                partial(self._left, region),
                f"twisted {region}",
                partial(self._set_right, region),
            )
            for region in range(len(REGIONS) if causes else 0)
            if any(lanes.any() for _, lanes in self._set_right(region, self.sample))
        ]
        return of_twists + [
            Model(self.part, one.causes, partial(self._wrong, one), one.scope, partial(self._shares, one))
            for one in self.of_casts
        ]

    def _in_lanes(self, batch: Batch, of_casts: Callable[[Roundings], Array], *count: int) -> Array:
        casts, judged = self.casts_of(batch, *count)
        return _scattered(of_casts(casts), judged)

    def _wrong(self, model: Model, batch: Batch) -> Array:
        return self._in_lanes(batch, model.wrong)

    def _shares(self, model: Model, batch: Batch) -> Shares:
        casts, judged = self.casts_of(batch)
        assert model.shares is not None
        return [(causes, _scattered(rows, judged)) for causes, rows in model.shares(casts)]

    def _left(self, region: int, batch: Batch) -> Array:
        """The lanes that the twists change, and that no model of the casts then gives."""
        casts, judged = self.casts_of(batch)
        wrong = _scattered(self.cast.wrong(casts) & (casts.regions == region), judged)
        if not wrong.any():
            return wrong
        for model in self.of_casts:
            for _, lanes in self._shares(model, batch):
                wrong &= ~lanes
        plain = self._in_lanes(batch, self.cast.expected, 0)
        twisted = self._in_lanes(batch, self.cast.expected)
        return np.asarray(wrong & (plain != twisted))

    def _set_right(self, region: int, batch: Batch) -> Shares:
        left = self._in_lanes(batch, lambda casts: (casts.regions == region) & ~self.cast.wrong(casts))
        left &= self._in_lanes(batch, self.cast.wrong, 0)
        for count, twist in enumerate(self.twists, 1):
            wrong = self._in_lanes(batch, self.cast.wrong, count)
            yield twist.causes, left & ~wrong
            left = left & wrong


def _scattered(of_casts: Array, judged: Array) -> Array:
    lanes = np.zeros(judged.shape, of_casts.dtype)
    lanes[judged] = of_casts
    return lanes


def lane_orders(block: BlockFormat, layout: str | None) -> Iterator[Twist]:
    """Each other way to pack 4-bit elements, and which element is then read in each lane, as declared."""
    if block.element.bits != 4 or block.size % 2:
        return
    lanes, declared = np.arange(block.size), layout or "low_first"

    def read_as_declared(actual: str, swapped: bool) -> Array:
        digits = []
        for digit in (lanes >> 4, lanes & 15):
            packed = pack(digit, block, actual)
            digits.append(unpack((packed << 4) | (packed >> 4) if swapped else packed, block, declared))
        return np.asarray((digits[0].astype(np.intp) << 4) | digits[1])

    causes = {"swapped_nibbles": "the two elements in each byte are swapped"}
    yield Twist(causes, "order", read_as_declared(declared, True))
    if not layout:
        return
    for other in layouts_for(block.element):
        if "split_halves" in (other, layout) and other != layout:
            causes = {"different_layout": f"its layout is {other}, not {layout}"}
            yield Twist(causes, "order", read_as_declared(other, False))


def smallest_scales(bias: int, verb: str, sign: int) -> list[Twist]:
    """What a value comes to, where the scale has code 0. `sign` is -1 if a value is divided by it."""
    factors = {
        f"{verb} by the next one": 2.0**sign,
        f"{verb} by half of it": 0.5**sign,
        "does not scale at all: its multiplier is 1": 2.0 ** (bias * sign),
        "gives zeros": 0.0,
    }
    return [
        Twist({"smallest_scale": f"under the smallest scale, it {words}"}, "at_smallest", factor)
        for words, factor in factors.items()
    ]
