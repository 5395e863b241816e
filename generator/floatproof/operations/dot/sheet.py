"""Dot products in the making: the values that are wished for, and then the nearest codes."""

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import Array, raw_bits, unsigned
from floatproof.arrays.codec import encoder
from floatproof.catalog.block import AnyFormat, BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.format import Format
from floatproof.catalog.unit import element_of
from floatproof.exact.mode import Mode, Policy, Rounding

C = -1
"""As a lane: the place of c."""


class Sheet:
    """The last axis of each array runs through the cases. All terms start as 0, and all scales as 1."""

    def __init__(self, a: AnyFormat, b: AnyFormat, to: Format, length: int, rows: int) -> None:
        self._elements, self._to = (element_of(a), element_of(b)), to
        self.blocks = {
            name: one for name, one in zip("ab", (a, b), strict=True) if isinstance(one, BlockFormat)
        }
        self.a: Array = np.zeros((length, rows))
        self.b: Array = np.zeros((length, rows))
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
        """In each case, the term first * second * 2**exponent. One in a lane past the last is left out."""
        cases = np.arange(len(self))
        _, lanes, exponents, first, second, where = np.broadcast_arrays(
            cases, lanes, exponents, first, second, where
        )
        self.c = np.where(where & (lanes == C), np.ldexp(first * second * 1.0, exponents), self.c)
        is_product = where & (lanes != C) & (lanes < len(self.a))
        places = lanes[is_product], cases[is_product]
        self.a[places], self.b[places] = (one[is_product] for one in self._factors(exponents, first, second))

    def fill(self, exponents: Array, first: Array, second: Array) -> None:
        """Such a product in every lane."""
        self.a, self.b = self._factors(exponents, first, second)

    def rescale(self, exponents: Array) -> None:
        """Each case's products times 2**exponent, by way of their scales."""
        for index, scales in enumerate(self.scales.values()):
            scales *= 2.0 ** ((exponents + index) // len(self.scales))

    def _factors(self, exponents: Array, first: Array, second: Array) -> tuple[Array, Array]:
        """They share the exponent. Neither is subnormal unless one must be, nor zero if it is too small."""
        a, b = self._elements
        of_a = np.clip(exponents // 2, a.min_exponent, a.max_exponent)
        of_b = np.clip(exponents - of_a, b.min_exponent, b.max_exponent)
        of_a = np.clip(exponents - of_b, a.lowest_exponent, a.max_exponent)
        of_b = np.clip(exponents - of_a, b.lowest_exponent, b.max_exponent)
        return np.ldexp(first * 1.0, of_a), np.ldexp(second * 1.0, of_b)

    def codes(self) -> dict[str, Array]:
        """By column, with a row for each case."""
        columns = {"a": codes_near(self.a.T, self._elements[0]), "b": codes_near(self.b.T, self._elements[1])}
        scales = {
            f"{name}_scales": codes_near(self.scales[name].T, one.scale) for name, one in self.blocks.items()
        }
        return columns | scales | {"c": codes_near(self.c, self._to)}


def codes_near(values: Array, format: Format) -> Array:
    """A value that the format lacks becomes one that it has."""
    codes, is_used = np.zeros(values.shape, unsigned(format.bits)), (values != 0) | np.signbit(values)
    mode = Mode(Rounding.NEAREST_EVEN, Policy.SATURATE_KEEP_INF if format.has_inf else Policy.SATURATE)
    encode = encoder(builtin("float64"), format, mode, format.max_rank, may_look_up=False)
    codes[is_used] = encode(raw_bits(values[is_used]))
    return codes
