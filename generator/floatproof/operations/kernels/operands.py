"""An operand of a kernel as a target gets it: plain codes, or scales and elements in some layout."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integers import Stored
from floatproof.arrays.magnitudes import nearest_codes, values_of
from floatproof.arrays.packing import pack, packing_of, unpack
from floatproof.arrays.scale_layouts import gathered, laid_out
from floatproof.arrays.tiling import per_element
from floatproof.catalog.block import AnyFormat, ScaledFormat
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.catalog.unit import element_of
from floatproof.exact.recipes import CAST, IEEE
from floatproof.intervals.interval import Interval
from floatproof.operations.batch import Column
from floatproof.operations.draws import Draws


class Unpacked(NamedTuple):
    """A code for each element and, in the same orientation, a matrix of the codes of the scales."""

    codes: Array
    scales: Array | None = None
    fields: Stored = MappingProxyType({})
    """In an integer format, the codes of every field, with the blocks along the rows."""


Misreading = Callable[[Array, Array], tuple[Array, Array]]
"""A function from the values of the scales and elements, with the blocks along the rows, to other values."""


@dataclass(frozen=True)
class Operand:
    name: str
    format: AnyFormat
    axes: tuple[str, ...]
    along: int = -1
    """The axis along which the blocks run, and the elements are packed."""
    layout: str | None = None
    scale_layout: str | None = None
    scales_divide: bool = False
    tensor_scale: float = 1.0

    @cached_property
    def element(self) -> Format:
        return element_of(self.format)

    @cached_property
    def columns(self) -> list[Column]:
        elements = Column(self.name, self.element, self.element.bits, axes=self.axes)
        if self.layout:
            elements = elements._replace(format=None, bits=8, packing=packing_of(self.format, self.layout))
        if not isinstance(self.format, ScaledFormat):
            return [elements]
        name = "scales" if self.name == "codes" else f"{self.name}_scales"
        axes = ("stored",) if self.scale_layout else tuple(f"{axis}_blocks" for axis in self.axes)
        return [Column(name, self.format.scale, self.format.scale.bits, axes=axes), elements]

    def _turned(self, matrix: Array) -> Array:
        """A matrix with its blocks along the rows, or back again."""
        return matrix.T if self.along == 0 else matrix

    def _grid(self, codes: Array) -> tuple[int, int]:
        """The shape of the scales, with the blocks along the rows."""
        assert isinstance(self.format, ScaledFormat)
        return self.format.extent.counts(self._turned(codes).shape)

    def encoded(self, values: Array, draws: Draws, is_exact: bool) -> Unpacked:
        """The codes of some values near 1. Every block gets another scale, which changes the values."""
        format, element = self.format, self.element
        if isinstance(format, ScaledFormat):
            grid, usual = self._grid(values), 1.0
            scales = np.ldexp(1.0, draws.integers(0, 2, *grid))
            if not is_exact:
                usual = 2.0 ** (element.max_exponent - 1)
                scales = np.ldexp(1 + draws.uniform(*grid), draws.integers(-2, 1, *grid)) / usual
            elif element.max < 3:
                usual = 0.5
            codes = nearest_codes(1 / scales if self.scales_divide else scales, format.scale, CAST)
            return Unpacked(nearest_codes(values * usual, element, CAST), self._turned(codes))
        if element.bits > 8:
            # One declared unit flushes the subnormal operands of 16 bits.
            values = np.where(np.abs(values) < 2.0**element.min_exponent, 0, values)
        is_infinite = element.has_inf and np.isinf(values).any()
        return Unpacked(nearest_codes(values, element, IEEE if is_infinite else CAST))

    def stored(self, unpacked: Unpacked) -> list[Array]:
        """The array of each column."""
        codes, scales, _ = unpacked
        if self.layout:
            codes = self._turned(pack(self._turned(codes), self.format, self.layout))
        if scales is not None and self.scale_layout:
            scales = laid_out(
                self._turned(scales) if self.scale_layout == "swizzled" else scales, self.scale_layout
            )
        return [np.ascontiguousarray(array) for array in (scales, codes) if array is not None]

    def unpacked(self, arrays: Sequence[Array]) -> Unpacked:
        """The reverse of `stored`. Raises InputError if the scales do not fit the elements."""
        codes = arrays[-1]
        if codes.ndim < len(self.axes) or (len(arrays) > 1 and codes.ndim > len(self.axes)) or not codes.size:
            raise InputError(
                f"{self.name} has the shape {codes.shape}, but should have ({', '.join(self.axes)})"
            )
        if self.layout:
            codes = self._turned(unpack(self._turned(codes), self.format, self.layout))
        if len(arrays) == 1:
            return Unpacked(codes)
        scales, grid = arrays[0], self._grid(codes)
        due = grid[:: -1 if self.along == 0 else 1]
        if self.scale_layout == "swizzled":
            return Unpacked(codes, self._turned(gathered(scales, grid, self.scale_layout)))
        if self.scale_layout:
            return Unpacked(codes, gathered(scales, due, self.scale_layout))
        if scales.squeeze().shape != tuple(side for side in due if side > 1):
            raise InputError(f"{self.columns[0].name} has the shape {scales.shape}, but should have {due}")
        return Unpacked(codes, scales.reshape(due))

    def cropped(self, unpacked: Unpacked, axis: int, length: int) -> Unpacked:
        codes = unpacked.codes.take(range(length), axis)
        if unpacked.scales is None:
            return Unpacked(codes)
        rows, columns = self._grid(codes)
        return Unpacked(codes, self._turned(self._turned(unpacked.scales)[:rows, :columns]))

    def values(self, arrays: Sequence[Array], misread: Any = None) -> tuple[Interval, Any]:
        """The exact values, and the size that the smallest normal element has in the place of each."""
        codes, scale_codes, _ = self.unpacked(arrays)
        elements, least = values_of(codes, self.element), 2.0**self.element.min_exponent
        if scale_codes is None or not isinstance(self.format, ScaledFormat):
            return Interval.point(elements), least * (self.element.min_exponent > np.finfo(np.float32).minexp)
        scales, elements = self._turned(values_of(scale_codes, self.format.scale)), self._turned(elements)
        if misread:
            scales, elements = misread(scales, elements)
        scales = (1 / scales if self.scales_divide else scales) * self.tensor_scale
        spread = per_element(elements.shape, (scales, self.format.extent))
        return Interval.point(self._turned(elements * spread)), self._turned(least * np.abs(spread))

    def misreadings(self) -> Iterator[tuple[str, str, Any]]:
        """The ways to misread a scaled operand: a cause, words with {} for the operand, and a model."""
        yield from scale_misreadings()
        if self.scale_layout == "swizzled":
            words = "reads the swizzled scales of {} as row_major"
            yield "different_scale_layout", words, partial(_rearranged, _as_row_major)
        if self.layout and self.element.bits == 4:
            words = "swaps the two elements in each byte of {}"
            yield "swapped_nibbles", words, lambda scales, x: (scales, x[:, np.arange(x.shape[1]) ^ 1])


def scale_misreadings() -> Iterator[tuple[str, str, Misreading]]:
    yield "scale_ignored", "ignores the scales of {}", lambda scales, x: (np.ones_like(scales), x)
    yield "inverted_scale", "uses the reciprocals of the scales of {}", lambda scales, x: (1 / scales, x)
    for shape in (lambda s: s.T.reshape(s.shape), lambda s: s.reshape(s.shape[::-1]).T):
        yield "scales_transposed", "reads the scales of {} as transposed", partial(_rearranged, shape)
    for axis, where in ((1, "along a row of blocks"), (0, "from one row of blocks to the next")):
        for words, place in _wrong_places():
            model = partial(_rearranged, partial(_taken, place, axis))
            yield "wrong_scale_block", f"{words} of {{}}, {where}", model


def _wrong_places() -> Iterator[tuple[str, Callable[[Array, int], Array]]]:
    """Each function gives the block whose scale is used, from the right block and the number of blocks."""
    yield "uses the first block's scale for every block", lambda at, count: 0 * at
    yield "uses the last block's scale for every block", lambda at, count: 0 * at + count - 1
    yield "uses the previous block's scale for each block", lambda at, count: np.maximum(at - 1, 0)
    yield "uses the previous block's scale for each block", lambda at, count: (at - 1) % count
    yield "uses the next block's scale for each block", lambda at, count: np.minimum(at + 1, count - 1)
    yield "uses the next block's scale for each block", lambda at, count: (at + 1) % count
    yield (
        "uses the previous block's scale for the last block",
        lambda at, count: np.minimum(at, max(count - 2, 0)),
    )
    yield "starts again at the first scale halfway through the blocks", lambda at, count: at % -(-count // 2)
    yield (
        "starts again at the first scale halfway through the blocks",
        lambda at, count: np.where(at < count // 2, at, at - count // 2),
    )
    for n in (2, 4, 8, 16, 32, 64, 128):
        yield f"uses one scale for every {n} blocks", partial(lambda n, at, count: at - at % n, n)
        yield (
            f"starts again at the first scale after every {n} blocks",
            partial(lambda n, at, count: at % n, n),
        )
    yield "advances the scale only once for every 2 blocks", lambda at, count: at // 2


def _taken(place: Callable[[Array, int], Array], axis: int, scales: Array) -> Array:
    return scales.take(place(np.arange(scales.shape[axis]), scales.shape[axis]), axis)


def _as_row_major(scales: Array) -> Array:
    return laid_out(scales, "swizzled")[: scales.size].reshape(scales.shape)


def _rearranged(arrange: Callable[[Array], Array], scales: Array, elements: Array) -> tuple[Array, Array]:
    return arrange(scales), elements
