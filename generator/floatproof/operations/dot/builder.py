"""Builds cases of dot products: the values that are wished for, and then the nearest codes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import Array, raw_bits, unsigned
from floatproof.arrays.codec import encoder
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.unit import element_of
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.operations.arithmetic.drawing import Draws

C = -1
"""The lane number that stands for c."""
LONG_ROW = 1024
"""In longer rows, lanes are tested several at a time, and fewer cases fill the whole row."""
_MAX_TOP = 30
_LANES_PROBED = 130
_FIRST_SLOTS, _SCATTERED_SLOTS = 64, 192


class Draft:
    """Cases in the making, with a column for each. All terms start as 0, and all scales as 1."""

    def __init__(self, a: AnyFormat, b: AnyFormat, to: Format, length: int, rows: int) -> None:
        self._elements, self._to = (element_of(a), element_of(b)), to
        self.blocks = {
            name: format for name, format in zip("ab", (a, b), strict=True) if isinstance(format, BlockFormat)
        }
        self.a: Array = np.zeros((rows, length)).T
        self.b: Array = np.zeros((rows, length)).T
        self.c: Array = np.zeros(rows)
        self.scales: dict[str, Array] = {
            name: np.ones((-(-length // block.size), rows)) for name, block in self.blocks.items()
        }

    def __len__(self) -> int:
        return len(self.c)

    def put(
        self,
        lanes: ArrayLike,
        exponents: ArrayLike,
        first: ArrayLike,
        second: ArrayLike = 1,
        where: ArrayLike = True,
    ) -> None:
        """Put the term first * second * 2**exponent in each case. One past the last lane is left out."""
        cases = np.arange(len(self))
        _, lanes, exponents, first, second, where = np.broadcast_arrays(
            cases, lanes, exponents, first, second, where
        )
        self.c = np.where(where & (lanes == C), np.ldexp(first * second * 1.0, exponents), self.c)
        is_product = where & (lanes != C) & (lanes < len(self.a))
        places = lanes[is_product], cases[is_product]
        self.a[places], self.b[places] = (
            side[is_product] for side in self._factors(exponents, first, second)
        )

    def fill(self, exponents: Array, first: Array, second: Array) -> None:
        """Put the product first * second * 2**exponent in every lane."""
        self.a, self.b = self._factors(exponents, first, second)

    def rescale(self, exponents: Array) -> None:
        """Multiply each case's products by 2**exponent, by way of their scales."""
        for index, scales in enumerate(self.scales.values()):
            scales *= 2.0 ** ((exponents + index) // len(self.scales))

    def _factors(self, exponents: Array, first: Array, second: Array) -> tuple[Array, Array]:
        """Two factors that share the exponent. Neither is subnormal unless it must be, or underflows."""
        a, b = self._elements
        of_a = np.clip(exponents // 2, a.min_exponent, a.max_exponent)
        of_b = np.clip(exponents - of_a, b.min_exponent, b.max_exponent)
        of_a = np.clip(exponents - of_b, a.lowest_exponent, a.max_exponent)
        of_b = np.clip(exponents - of_a, b.lowest_exponent, b.max_exponent)
        return np.ldexp(first * 1.0, of_a), np.ldexp(second * 1.0, of_b)

    def codes(self) -> dict[str, Array]:
        """The codes of each operand, with a row for each case."""
        columns = {"a": codes_near(self.a.T, self._elements[0]), "b": codes_near(self.b.T, self._elements[1])}
        scales = {
            f"{name}_scales": codes_near(self.scales[name].T, block.scale)
            for name, block in self.blocks.items()
        }
        return columns | scales | {"c": codes_near(self.c, self._to)}


def codes_near(values: Array, format: Format) -> Array:
    """The nearest codes. A value that the format lacks, such as NaN, becomes one that it has."""
    codes, is_used = np.zeros(values.shape, unsigned(format.bits)), raw_bits(values) != 0
    mode = Mode(Rounding.NEAREST_EVEN, Policy.SATURATE_KEEP_INF if format.has_inf else Policy.SATURATE)
    encode = encoder(builtin("float64"), format, mode, format.max_rank, may_look_up=False)
    codes[is_used] = encode(raw_bits(values[is_used]))
    return codes


class Builder(NamedTuple):
    """The formats and the length that cases are made for, and the source of arbitrary choices."""

    a: AnyFormat
    b: AnyFormat
    to: Format
    length: int
    draws: Draws

    def draft(self, rows: int) -> Draft:
        return Draft(self.a, self.b, self.to, self.length, rows)

    @property
    def elements(self) -> tuple[Format, Format]:
        return element_of(self.a), element_of(self.b)

    @property
    def highest(self) -> int:
        """The largest exponent that a product of two elements can have."""
        return sum(element.max_exponent for element in self.elements)

    @property
    def top(self) -> int:
        """The exponent of a large product. It leaves room below it, and two such cannot overflow."""
        return min(self.highest, self.to.max_exponent - 3, _MAX_TOP)

    @property
    def probed_lanes(self) -> Array:
        """The first lanes, those whose number is a power of two, and the last."""
        lanes = np.arange(self.length)
        return np.asarray(
            lanes[(lanes <= _LANES_PROBED) | (np.bitwise_count(lanes) == 1) | (lanes == lanes[-1])]
        )

    def signs(self, shape: int | tuple[int, int]) -> Array:
        return np.asarray(1 - 2 * self.between(0, 1, shape))

    def between(self, low: ArrayLike, high: ArrayLike, shape: int | tuple[int, int]) -> Array:
        lows, highs = (np.broadcast_to(end, shape).ravel() for end in (low, high))
        return self.draws.between(lows, highs, len(lows)).reshape(shape)

    def significands(self, format: Format, shape: int | tuple[int, int]) -> Array:
        """Arbitrary significands from 1 up to 2, with either sign."""
        width = format.precision - 1
        mantissas = self.draws.mantissas(width, int(np.prod(shape))).reshape(shape)
        return np.asarray((1 + mantissas / 2**width) * self.signs(shape))

    def put_any(self, draft: Draft, lanes: ArrayLike, exponents: ArrayLike) -> None:
        """Put a term with arbitrary bits in each case."""
        first, second = (self.significands(element, len(draft)) for element in self.elements)
        is_c = np.asarray(lanes) == C
        draft.put(
            lanes,
            exponents,
            np.where(is_c, self.significands(self.to, len(draft)), first),
            np.where(is_c, 1, second),
        )

    @property
    def slots(self) -> int:
        """How many lanes `filled` uses at most."""
        return self.length if self.length <= LONG_ROW else _FIRST_SLOTS + _SCATTERED_SLOTS

    def filled(self, rows: int, low: ArrayLike, high: ArrayLike, share: ArrayLike = 1) -> Draft:
        """Cases with exponents between each one's limits, in about that share of the slots."""
        draft, shape = self.draft(rows), (self.slots, rows)
        first, second = (self.significands(element, shape) for element in self.elements)
        is_used = self.between(0, 999, shape) < 1000 * np.asarray(share)
        draft.fill(self.between(low, high, shape), first * is_used, second * is_used)
        draft.c = np.ldexp(self.significands(self.to, rows), self.between(low, high, rows)) * self.between(
            0, 1, rows
        )
        if self.slots < self.length:
            draft.a, draft.b = self._scattered(draft.a, draft.b)
        return draft

    def _scattered(self, a: Array, b: Array) -> tuple[Array, Array]:
        """Long rows from short ones. The first lanes stay, and each other one moves within its stretch."""
        rows = a.shape[1]
        stretches = np.arange(_SCATTERED_SLOTS + 1) * (self.length - _FIRST_SLOTS) // _SCATTERED_SLOTS
        ends = np.append(np.arange(_FIRST_SLOTS), _FIRST_SLOTS + stretches)[:, None]
        places = self.between(ends[:-1], ends[1:] - 1, a.shape), np.arange(rows)
        long = self.draft(rows)
        # Adding 0 takes the sign from the zeros of unused slots, so that the rows stay sparse.
        long.a[places], long.b[places] = a + 0.0, b + 0.0
        return long.a, long.b

    def few(self, rows: int) -> Array:
        """Shares of the slots, from a few of them to all."""
        return np.asarray(self.draws.among([3, 6, 12, self.slots], rows) / self.slots)

    def with_scales(self, draft: Draft, spread: ArrayLike, plain: bool = False) -> Draft:
        """The cases with scales whose exponents are within `spread` of 0. Plain ones are powers of two."""
        for name, format in draft.blocks.items():
            shape = draft.scales[name].shape
            exponents = self.between(-np.asarray(spread), spread, shape)
            draft.scales[name] = np.ldexp(
                1.0 if plain else np.abs(self.significands(format.scale, shape)), exponents
            )
        return draft


def all_ones(format: Format) -> float:
    """The largest significand."""
    return 2 - 2.0 ** (1 - format.precision)


def grid(*choices: ArrayLike) -> list[Array]:
    return [axis.ravel() for axis in np.meshgrid(*map(np.asarray, choices), indexing="ij")]
