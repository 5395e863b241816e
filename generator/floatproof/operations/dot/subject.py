"""What the cases of a dot product are made for, and the arbitrary choices among them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import Array
from floatproof.catalog.block import AnyFormat
from floatproof.catalog.format import Format
from floatproof.catalog.unit import element_of
from floatproof.operations.arithmetic.drawing import Draws
from floatproof.operations.dot.sheet import C, Sheet

_MAX_TOP = 30
_LANES_PROBED = 130


class Subject(NamedTuple):
    a: AnyFormat
    b: AnyFormat
    to: Format
    length: int
    draws: Draws

    def sheet(self, rows: int) -> Sheet:
        return Sheet(self.a, self.b, self.to, self.length, rows)

    @property
    def elements(self) -> tuple[Format, Format]:
        return element_of(self.a), element_of(self.b)

    @property
    def highest(self) -> int:
        """The largest exponent that a product of two elements can have."""
        return sum(one.max_exponent for one in self.elements)

    @property
    def top(self) -> int:
        """The exponent of a large product. It leaves room below it, and two such cannot overflow."""
        return min(self.highest, self.to.max_exponent - 3, _MAX_TOP)

    @property
    def probed_lanes(self) -> Array:
        """All, but in a long row only the first ones, the powers of two and the last."""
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
        """From 1 up to 2, with either sign."""
        width = format.precision - 1
        mantissas = self.draws.mantissas(width, int(np.prod(shape))).reshape(shape)
        return np.asarray((1 + mantissas / 2**width) * self.signs(shape))

    def put_any(self, sheet: Sheet, lanes: ArrayLike, exponents: ArrayLike) -> None:
        """A term with arbitrary bits in each row."""
        first, second = (self.significands(one, len(sheet)) for one in self.elements)
        is_c = np.asarray(lanes) == C
        sheet.put(
            lanes,
            exponents,
            np.where(is_c, self.significands(self.to, len(sheet)), first),
            np.where(is_c, 1, second),
        )

    def filled(self, rows: int, low: ArrayLike, high: ArrayLike, share: ArrayLike = 1) -> Sheet:
        """Terms with exponents between each row's limits, in about that share of the lanes."""
        sheet, shape = self.sheet(rows), (self.length, rows)
        first, second = (self.significands(one, shape) for one in self.elements)
        is_used = self.between(0, 999, shape) < 1000 * np.asarray(share)
        sheet.fill(self.between(low, high, shape), first * is_used, second * is_used)
        sheet.c = np.ldexp(self.significands(self.to, rows), self.between(low, high, rows)) * self.between(
            0, 1, rows
        )
        return sheet

    def few(self, rows: int) -> Array:
        """Shares of the lanes, from a few of them to all."""
        return np.asarray(self.draws.among([3, 6, 12, self.length], rows) / self.length)

    def with_scales(self, sheet: Sheet, spread: ArrayLike, plain: bool = False) -> Sheet:
        """Scales whose exponents are within `spread` of 0. Plain ones are powers of two."""
        for name, format in sheet.blocks.items():
            shape = sheet.scales[name].shape
            exponents = self.between(-np.asarray(spread), spread, shape)
            sheet.scales[name] = np.ldexp(
                1.0 if plain else np.abs(self.significands(format.scale, shape)), exponents
            )
        return sheet


def all_ones(format: Format) -> float:
    """The largest significand."""
    return 2 - 2.0 ** (1 - format.precision)


def grid(*choices: ArrayLike) -> list[Array]:
    return [axis.ravel() for axis in np.meshgrid(*map(np.asarray, choices), indexing="ij")]
