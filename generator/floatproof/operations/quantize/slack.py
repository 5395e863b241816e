"""What another order of operations can make of a block, and a constant floor under its scale."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from floatproof.arrays.bits import Array, any_in_row
from floatproof.arrays.magnitudes import nearest_codes, rounded, values_of
from floatproof.arrays.scaling import Scaling
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.recipe import Family
from floatproof.exact.blocks import second_level
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.exact.recipes import CAST, largest_element
from floatproof.operations.codes import is_code
from floatproof.operations.evidence import Evidence
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.quantize.comparison import Comparison

Bounds = tuple[Array, Array]
_ROUNDINGS_A_LEVEL = 2
_FURTHER_ROUNDINGS = 2
"""For an input that is narrowed first, and for the last operation."""
_PLAINLY_A_FLOOR = 1e-3
_ORDINARY_AMAX = 1024
"""These two are floors under amax. One of the second size would lift every ordinary block of a check."""
_FLOAT32 = np.finfo(np.float32)
_TRUNCATE = Mode(Rounding.TOWARD_ZERO, Policy.SATURATE)


@dataclass(frozen=True, eq=False)
class Slack:
    """Around the scales and elements of one exact recipe. Without a precision, only the floor is allowed."""

    scaling: Scaling
    precision: Format | None
    floor: float = 0
    tensor_floor: float = 0

    def fitted(self, batches: Callable[[], Iterable[Blocks]]) -> Self:
        """With the floors that the outputs show."""

        def scales() -> Iterator[tuple[Array, Array]]:
            for blocks in batches():
                judged = blocks[blocks.has_valid_scale & np.isfinite(blocks.amax) & (blocks.amax > 0)]
                yield judged.scale_values, self._scale_bounds(judged)[1]

        def tensor_scales() -> Iterator[tuple[Array, Array]]:
            for blocks in batches():
                if (rows := blocks.has_tensor_scale & (blocks.tensor_amax > 0)).any():
                    yield blocks.multiplier[rows], self._tensor_bounds(blocks.tensor_amax[rows])[1]

        with np.errstate(all="ignore"):
            floor, tensor_floor = (_floor(found, self.largest) for found in (scales(), tensor_scales()))
        return replace(self, floor=floor, tensor_floor=tensor_floor)

    def relaxed(self, strict: Comparison, blocks: Blocks) -> Comparison:
        """The same comparison, without the differences that are allowed."""
        tensors, scales = strict.wrong_tensor_scales.copy(), strict.wrong_scales.copy()
        lanes = strict.wrong_lanes.copy()
        with np.errstate(all="ignore"):
            if tensors.any():
                tensors[tensors] = ~self._allows_tensor_scales(blocks[strict.wrong_tensor_scales])
            if scales.any():
                scales[scales] = ~self._allows_scales(blocks[strict.wrong_scales])
            if self.precision and (rows := any_in_row(lanes)).any():
                lanes[rows] &= ~self._allows_elements(blocks[rows])
        least = nearest_codes(np.array([self.floor], np.float64), self.scaling.block.scale, CAST)
        return strict._replace(
            scales=np.maximum(strict.scales, least),
            wrong_tensor_scales=tensors,
            wrong_scales=scales,
            wrong_lanes=lanes,
        )

    def is_certain(self, blocks: Blocks) -> Array:
        """The lanes whose quotient every order puts on the same side of each element and each tie."""
        element = self.scaling.block.element
        with np.errstate(all="ignore"):
            low, high = self._quotient_bounds(blocks)
            same = [
                nearest_codes(low, element, mode) == nearest_codes(high, element, mode)
                for mode in (CAST, _TRUNCATE)
            ]
            return np.asarray(same[0] & same[1] & ~self._is_fragile(blocks)[:, None])

    def near_ties(self, blocks: Blocks, excused: Array) -> int:
        """Of the excused elements, those that a tie accounts for."""
        differ = (blocks.element_values != 0) | (blocks.values != 0)
        with np.errstate(all="ignore"):
            return int((excused & differ & ~self._is_fragile(blocks)[:, None]).sum())

    def conclusions(self, evidence: Evidence) -> dict[str, Any]:
        """In place of a recipe's name."""
        allowed = f"the rule {self.scaling.recipe.name}, with a lower limit on the scale,"
        behaviour = {"floor": "none"}
        if self.precision:
            allowed = f"another order of operations at {self.precision.name}"
            behaviour["near_ties"] = (
                f"{evidence.tallies.get('near_ties', 0):,} elements differ from one rounding"
            )
        if self.floor:
            behaviour["floor"] = f"{self.floor:.4g} under the scale"
            if self.scaling.block.family == Family.FLOAT:
                behaviour["floor"] += f", which is {self.floor * self.largest:.4g} under amax"
        if self.tensor_floor:
            behaviour["tensor_floor"] = f"{self.tensor_floor:.4g} under the tensor scale"
        if self.largest < self.scaling.block.element.max:
            behaviour["largest_element"] = f"{self.largest:g}"
        fields = {"scale_rule": [], "behaviour": {"judged": f"by what {allowed} allows"} | behaviour}
        if evidence.mismatches or any(evidence.charges.values()):
            return fields
        passed = (
            f"no declared recipe gives every bit, but every scale and element is within what {allowed} allows"
        )
        return fields | {"detail": passed}

    @property
    def largest(self) -> float:
        return float(largest_element(self.scaling.block, self.scaling.recipe))

    @property
    def _least(self) -> float:
        return float(self.precision.min_positive) if self.precision else 0

    @property
    def _error(self) -> float:
        """Relative, after the most roundings that any order has."""
        levels = 2 if self.scaling.block.tensor_scale else 1
        unit = float(self.precision.epsilon) / 2 if self.precision else 0
        return (1 + unit) ** (levels * _ROUNDINGS_A_LEVEL + _FURTHER_ROUNDINGS) - 1

    @property
    def _roundings(self) -> list[Callable[[Array], Array]]:
        formats = dict.fromkeys(filter(None, [builtin("float32"), self.precision]))
        return [partial(rounded, to=format) for format in formats]

    def _is_fragile(self, blocks: Blocks) -> Array:
        """The blocks whose scale underflows in some order, so that their values may be lost."""
        block = self.scaling.block
        if not (self.precision and blocks.task.takes_tensors):
            return np.zeros(len(blocks), bool)
        if block.tensor_scale:
            is_tiny = blocks.multiplier * float(block.scale.min_positive) < _FLOAT32.tiny
        else:
            is_tiny = blocks.amax / self.largest < max(float(_FLOAT32.tiny), self._least)
        return np.asarray(is_tiny & (blocks.amax > 0))

    def _tensor_bounds(self, amax: Array) -> Bounds:
        block = self.scaling.block
        stored, ideal = second_level(block).format, amax / (self.largest * float(block.scale.max))
        error = ideal * (self._error + float(stored.epsilon) + self._least * amax)
        error += max(self._least, float(stored.min_positive))
        return ideal - error, ideal + error

    def _allows_tensor_scales(self, blocks: Blocks) -> Array:
        low, high = self._tensor_bounds(blocks.tensor_amax)
        is_within = _within(blocks.multiplier, (low, high), self.tensor_floor)
        return np.asarray(is_within | (low < _FLOAT32.tiny))

    def _scale_bounds(self, blocks: Blocks) -> Bounds:
        block, amax, largest = self.scaling.block, blocks.amax, self.largest
        if not self.precision:
            exact = values_of(self.scaling.scales(amax), block.scale)
            return exact, exact
        ideal = amax / (largest * blocks.multiplier)
        # A subnormal is off by `_least` itself: here it may be 1 / amax or amax / M.
        error = ideal * (self._error + self._least * amax) + self._least / blocks.multiplier
        if blocks.task.block_scales_divide:
            error += ideal * float(block.scale.epsilon)
        low, high = np.maximum(ideal - error, 0), ideal + error
        if block.tensor_scale:
            # Under a power of two there are few orders, and a wrong rule for ties is none of them.
            orders = [amax / largest]
            for narrowed in self._roundings:
                a = narrowed(amax)
                quotients = (a / largest, a * narrowed(np.array(1 / largest)), 1 / narrowed(largest / a))
                orders += [form for one in quotients for form in (one, narrowed(one))]
            has_few_orders = _is_power_of_two(blocks.multiplier)
            low, high = _where(
                has_few_orders, _hull([one / blocks.multiplier for one in orders]), (low, high)
            )
        return rounded(low, block.scale, CAST), rounded(high, block.scale, CAST)

    def _allows_scales(self, blocks: Blocks) -> Array:
        low, high = self._scale_bounds(blocks)
        # A scale that may round to zero may be replaced by any other.
        is_free = (blocks.amax == 0) | (low == 0) | self._is_fragile(blocks)
        return np.asarray(
            blocks.has_valid_scale & (is_free | _within(blocks.scale_values, (low, high), self.floor))
        )

    def _quotient_bounds(self, blocks: Blocks) -> Bounds:
        block, largest, sizes = self.scaling.block, self.largest, np.abs(blocks.values)
        amax, scale = blocks.amax[:, None], (blocks.scale_values * blocks.multiplier)[:, None]
        # A subnormal is off by `_least` itself: here it may be 1 / amax or the scale.
        relative = self._error + self._least * (amax + 1 / scale)
        if block.has_wide_scale:
            # The elements may come from the scale as it was before it was stored.
            relative += (
                float(block.scale.epsilon) + float(block.scale.min_positive) / blocks.scale_values[:, None]
            )
        # And here it may be x / amax, or the input.
        error = sizes / scale * relative + self._least * (largest + 1 / scale)
        low, high = np.maximum(sizes / scale - error, 0), sizes / scale + error
        # Under a power of two there are few orders, so each is tried.
        if block.tensor_scale:
            rows = _is_power_of_two(blocks.multiplier)
        else:
            rows = _is_power_of_two(blocks.scale_values) & (blocks.scale_values * largest == blocks.amax)
        low[rows], high[rows] = _hull(self._orders(sizes[rows], amax[rows], scale[rows]))
        if not block.tensor_scale:
            # x * M / amax overflows on its way, and is then clamped.
            high[sizes * largest > _FLOAT32.max] = largest
        return np.minimum(low, largest), np.minimum(high, largest)

    def _orders(self, sizes: Array, amax: Array, scale: Array) -> list[Array]:
        found, largest = [sizes / scale], self.largest
        for narrowed in self._roundings:
            x, a = narrowed(sizes), narrowed(amax)
            quotients = [x / scale, x * narrowed(1 / scale)]
            if not self.scaling.block.tensor_scale:
                quotients += [
                    x * narrowed(largest * narrowed(1 / a)),
                    x / narrowed(a * narrowed(np.array(1 / largest))),
                    narrowed(x * largest) / a,
                    narrowed(x * largest) * narrowed(1 / a),
                    narrowed(x / a) * largest,
                    narrowed(x * narrowed(1 / a)) * largest,
                ]
            found += [rounding(one) for one in quotients for rounding in self._roundings]
        return found

    def _allows_elements(self, blocks: Blocks) -> Array:
        element, got, inputs = self.scaling.block.element, blocks.element_values, blocks.values
        low, high = self._quotient_bounds(blocks)
        is_near = _within(np.abs(got), (rounded(low, element, CAST), rounded(high, element, CAST)))
        # Adding a zero point of 0 to a quotient of -0 gives +0.
        may_lose_its_sign = (
            (got == 0) & ~np.signbit(got) & ((low < self._least) | (not element.has_negative_zero))
        )
        is_signed = (np.signbit(got) == np.signbit(inputs)) | may_lose_its_sign
        # Lost is not the same as blown up. A scale that rounds up to the least there is may be doubled.
        stored = np.abs(got) * (blocks.scale_values * blocks.multiplier)[:, None]
        most = 2 * (1 + self._error) * np.fmax(blocks.amax, blocks.tensor_amax)
        is_harmless = self._is_fragile(blocks)[:, None] & (stored <= most[:, None])
        return np.asarray(is_code(blocks.codes, element) & ((is_near & is_signed) | is_harmless))


def _floor(scales: Iterable[tuple[Array, Array]], largest_element: float) -> float:
    """From scales and the most that each may be: the smallest, if it lifts some block."""
    lowest, highest, lifts = np.inf, 0.0, False
    for got, most in scales:
        if not len(got):
            continue
        smallest, highest = float(got.min()), max(highest, float(got.max()))
        if smallest <= lowest:
            lifts = (lifts and smallest == lowest) or bool((most[got == smallest] < smallest).any())
            lowest = smallest
    # One scale for every block is a constant, and no floor, unless it is very small.
    limit = _PLAINLY_A_FLOOR if highest == lowest else _ORDINARY_AMAX
    return lowest if lifts and lowest * largest_element < limit else 0


def _within(values: Array, bounds: Bounds, floor: float = 0) -> Array:
    return np.asarray((values >= np.maximum(bounds[0], floor)) & (values <= np.maximum(bounds[1], floor)))


def _hull(orders: list[Array]) -> Bounds:
    """The first order is exact, and stands in for any that overflows."""
    finite = [np.where(np.isfinite(one), one, orders[0]) for one in orders]
    return np.minimum.reduce(finite), np.maximum.reduce(finite)


def _where(condition: Array, then: Bounds, otherwise: Bounds) -> Bounds:
    return np.where(condition, then[0], otherwise[0]), np.where(condition, then[1], otherwise[1])


def _is_power_of_two(values: Array) -> Array:
    return np.asarray(np.frexp(values)[0] == 0.5)
