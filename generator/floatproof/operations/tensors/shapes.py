"""Chooses the shapes of a check's tensors."""

import math
from collections.abc import Collection, Iterable
from itertools import product
from typing import NamedTuple

from floatproof.catalog.extent import WHOLE, Extent
from floatproof.operations.shapes import MAX_SMALL, Shape, by_size, common_multiple, in_multiples, rounded_up

_ALIGNMENT = 128
_ROUND = ((512, 256), (128, 1024))
_LARGE = (1152, 1024)
"""A shape of over 2^20 values, in more than 1,024 rows and more than 8 tiles of 128 rows."""
_HEIGHTS = (5121, 1023, 257, 192, 17, 16, 12, 8, 7, 4)
_OF_MODELS = ((5, 7168), (5, 5120), (17, 3072))
"""Widths of real models that are no powers of two, in more rows than one block of threads takes."""
_WIDTHS = tuple(1 << power for power in range(8, 15))
_MAX_FIRST = 1 << 23
_BUDGET = 1 << 21
"""The most values in the wide shapes after the first, and in the tall ones."""
_PEAKED = 256
_TILE_EDGES = (0, 31, 32, 63, 64, 127, 128, 255)


class ShapePlan(NamedTuple):
    """The shapes for one format, where the target takes only multiples of some rows and columns."""

    extent: Extent
    multiple: Shape

    def sides(self) -> tuple[list[int], list[int]]:
        """The numbers of rows and of columns of the small shapes."""

        def around(*boundaries: int | None) -> set[int]:
            return {side for edge in boundaries if edge for side in (edge - 1, edge, edge + 1) if side}

        rows, columns = (around(1, 32, 64, 128, side) for side in self.extent)
        if width := self.extent.columns:
            # Counts of blocks that 4 does not divide show a wrong stride between swizzled scales.
            columns |= {width * count for count in ((2, 3, 5) if width < _ALIGNMENT else (2,))}
        return sorted(rows), sorted(columns)

    @property
    def roomy(self) -> Shape:
        """A small shape that nearly every kernel takes, with several blocks unless one covers the tensor."""
        return self._in_whole_blocks((_ALIGNMENT, _ALIGNMENT))

    @property
    def round(self) -> list[Shape]:
        """The ordinary shapes, without which nothing passes."""
        return list(dict.fromkeys(map(self._in_whole_blocks, _ROUND)))

    @property
    def viewed(self) -> list[Shape]:
        """The shapes that are also tried as views, the smallest first."""
        width = self.extent.columns or 32
        shapes = [(2, width), (3, 2 * width + 1), (33, 2 * width), (257, 3), (2, 1025), (2, 4097)]
        return by_size([*self._declared([*shapes, (_ALIGNMENT, _ALIGNMENT)]), self.roomy])

    @property
    def small(self) -> list[Shape]:
        """The shapes around every small boundary. They also show which shapes the target takes."""
        (rows, columns), height, width = self.roomy, self.extent.rows or 1, self.extent.columns or 32
        ragged = [(rows + height + 3, 2 * columns + width + 3), (1, 70 * 1024)]
        return by_size([*self._declared([*product(*self.sides()), *ragged]), *self.viewed])

    def wide(self, taken: Collection[Shape]) -> list[Shape]:
        """Shapes of a few rows, with widths at and on both sides of each power of two up to 16,384.

        If the target needs many rows, not all are cheap enough. The widest and the powers of two go first.
        """
        step = common_multiple(taken)[1]
        beside = [width + side for side in (step, -step) for width in _WIDTHS if width + side > 0]
        shapes = [(3, _WIDTHS[-1] + step), *((3, width) for width in _WIDTHS), *_OF_MODELS]
        shapes += [(2, width) for width in beside if width <= _WIDTHS[-1]]
        shapes = [(_least(taken, 0, rows), columns) for rows, columns in shapes]
        return _series(in_multiples(shapes, (1, step)))

    def tall(self, taken: Collection[Shape]) -> list[Shape]:
        """Shapes of 4 to several thousand rows of a few columns, and one that is both tall and wide."""
        shapes = [(rows, _least(taken, 1, 32)) for rows in _HEIGHTS]
        return _series(in_multiples([_LARGE, *shapes], common_multiple(taken)))

    def peaks(self, taken: Collection[Shape]) -> list[tuple[Shape, Shape]]:
        """Shapes with a place for the amax, where one scale covers the tensor and so shows only one place.

        The place is each of the first 256 columns, and each row at the edge of a tile.
        """
        if self.extent != WHOLE:
            return []
        ((rows, columns),) = in_multiples([(_PEAKED, _least(taken, 1, 32))], common_multiple(taken))
        places: list[tuple[Shape, Shape]] = [((rows, columns), (row, row % columns)) for row in _TILE_EDGES]
        if (1, _ALIGNMENT) in taken:
            places += [((1, _PEAKED), (0, column)) for column in range(_PEAKED)]
        return places

    def _declared(self, shapes: Iterable[Shape]) -> list[Shape]:
        """The shapes with their sides rounded up to what the target takes, unless that makes them large."""
        return [shape for shape in in_multiples(shapes, self.multiple) if math.prod(shape) <= MAX_SMALL]

    def _in_whole_blocks(self, shape: Shape) -> Shape:
        rows, columns = (
            rounded_up(max(length, 2 * (side or 0)), math.lcm(side or 1, multiple))
            for length, side, multiple in zip(shape, self.extent, self.multiple, strict=True)
        )
        return rows, columns


def _series(shapes: Iterable[Shape]) -> list[Shape]:
    """The first shape, and then each further one that still fits in the budget. None is huge."""
    chosen: list[Shape] = []
    budget = _BUDGET
    for shape in dict.fromkeys(shapes):
        if math.prod(shape) <= (budget if chosen else _MAX_FIRST):
            budget -= math.prod(shape) if chosen else 0
            chosen.append(shape)
    return chosen


def _least(taken: Collection[Shape], axis: int, wanted: int) -> int:
    sides = [shape[axis] for shape in taken]
    return min((side for side in sides if side >= wanted), default=max(sides))
