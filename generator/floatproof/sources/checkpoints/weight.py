"""A weight: one tensor of a model, with all that is stored for it. It is read some rows at a time."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.packing import unpack
from floatproof.arrays.scale_layouts import place_of, reciprocals, stored_count
from floatproof.catalog.block import AnyFormat, ScaledFormat
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.catalog.unit import element_of
from floatproof.operations.codes import is_code, low_bit_values
from floatproof.sources.checkpoints.stored import Stored

MAX_ROW = 1 << 19
_WRAPPERS = {"model", "transformer", "diffusion_model", "language_model"}


class Flaw(NamedTuple):
    """A fault that the headers show, before any value is read."""

    cause: str
    detail: str


class Sides(NamedTuple):
    """A weight as a stack of matrices, as experts are kept. Most have one."""

    matrices: int
    rows: int
    columns: int

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Sides":
        if len(shape) == 3:
            return cls(*shape)
        return cls(1, shape[0], math.prod(shape[1:])) if shape else cls(1, 1, 1)


@dataclass(frozen=True)
class Rows:
    """Some rows of a weight as codes and scales, and the values that those stand for."""

    format: AnyFormat
    codes: Array
    """The codes of the elements, unpacked."""
    scales: Array
    """The codes of each row's scales, as multipliers. Without scales, there are no columns."""
    tensor_scale: float | None = None
    """The tensor scale as it is stored."""
    multiplier: float = 1
    """The tensor scale as a multiplier."""

    def __getitem__(self, rows: slice) -> "Rows":
        return Rows(self.format, self.codes[rows], self.scales[rows], self.tensor_scale, self.multiplier)

    @property
    def element(self) -> Format:
        return element_of(self.format)

    @cached_property
    def elements(self) -> Array:
        return values_of(self.codes, self.element)

    @cached_property
    def factors(self) -> Array:
        """What each block's elements are multiplied by. A sign bit on an unsigned scale counts."""
        if not isinstance(self.format, ScaledFormat):
            return np.ones((len(self.codes), 1))
        signs = np.where(is_code(self.scales, self.format.scale), 1, -1)
        return np.asarray(signs * low_bit_values(self.scales, self.format.scale) * self.multiplier)

    @cached_property
    def values(self) -> Array:
        """Each element times its scale and the tensor scale, as float64."""
        return np.asarray(self.elements * self.spread(self.factors))

    @property
    def is_nonzero(self) -> Array:
        return np.asarray((self.codes & self.element.rank_mask != 0) | self.element.is_nan(self.codes))

    def spread(self, of_scales: Array) -> Array:
        """Repeat an item for each scale into an item for each value."""
        if of_scales.shape[1] == 1:
            return np.broadcast_to(of_scales, self.codes.shape)
        return np.repeat(of_scales, self.block_width, axis=1)[:, : self.codes.shape[1]]

    @property
    def block_width(self) -> int:
        columns = self.format.extent.columns if isinstance(self.format, ScaledFormat) else None
        return columns or self.codes.shape[1]


@dataclass(frozen=True, kw_only=True)
class Weight:
    """One tensor of a model: its stored codes and scales, and how to read them."""

    name: str
    shape: tuple[int, ...] = ()
    """The shape of its values, which packed codes do not have."""
    format: AnyFormat | None = None
    """The format of its values, or None if they cannot be read."""
    codes: Stored | None = None
    scales: Stored | None = None
    tensor_scale: Stored | None = None
    other_scales: tuple[Stored, ...] = ()
    """The scales of its inputs, and the scales of integer codes."""
    layout: str = "low_first"
    scale_layout: str = "row_major"
    is_transposed: bool = False
    """Whether it is a stack that is stored as [experts, in, out]. Its `shape` is [experts, out, in]."""
    view: Sides | None = None
    """The matrices that it is read as, where its shape would give others."""
    scales_divide: bool = False
    recipes: tuple[str, ...] = ()
    """Globs for the names of its writer's recipes."""
    flaw: Flaw | None = None
    warning: str = ""
    calibration: str = ""
    """The words for a calibration that its checkpoint declares."""
    other_readings: tuple["Weight", ...] = ()
    """The other formats and layouts that fit its tensors, where no config says which it has."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_quantized(self) -> bool:
        """Whether its codes are integers or small floats. A vector counts only if it has scales."""
        codes = self.codes
        if not codes or codes.is_wide_float or codes.dtype in ("I64", "BOOL"):
            return False
        return len(codes.shape) > 1 or self.scales is not None

    @property
    def is_scaled(self) -> bool:
        return isinstance(self.format, ScaledFormat | IntegerFormat)

    @cached_property
    def sides(self) -> Sides:
        sides = self.view or Sides.of(self.shape)
        if self.is_scaled:
            return Sides(1, 1, self.size) if len(self.shape) < 2 else sides
        return Sides(1, self.size, 1) if sides.columns > MAX_ROW else sides

    @cached_property
    def grid(self) -> tuple[int, int]:
        """The scales down and across one matrix."""
        assert isinstance(self.format, ScaledFormat | IntegerFormat)
        return self.format.extent.counts(self.sides[1:])

    def read(self, matrix: int, start: int, stop: int) -> Rows:
        format = self.format
        assert isinstance(format, Format | ScaledFormat)
        codes = self._codes(format, matrix, start, stop)
        if isinstance(format, Format):
            return Rows(format, codes, np.zeros((len(codes), 0), np.uint8))
        block_rows = np.arange(start, stop) // (format.extent.rows or self.sides.rows)
        scales = self.scales_at(matrix, block_rows[:, None], np.arange(self.grid[1]))
        stored = self.tensor_scale_of(matrix)
        if stored is None:
            divides = self.scales_divide and not format.tensor_scale
            return Rows(format, codes, reciprocals(scales, format.scale) if divides else scales)
        return Rows(
            format, codes, scales, stored, float(1 / np.float64(stored)) if self.scales_divide else stored
        )

    def stored_bytes(self, start: int, stop: int) -> Array:
        assert self.codes is not None
        return self.codes.bytes(start, stop)

    def scales_at(self, matrix: int, row: Array, column: Array) -> Array:
        return self.stored_scales(matrix, place_of(row, column, self.grid, self.scale_layout))

    def stored_scales(self, matrix: int, places: Array) -> Array:
        assert self.scales is not None
        # One scale may serve a whole stack.
        before = matrix * stored_count(self.grid, self.scale_layout) % self.scales.count
        first, last = int(places.min()), int(places.max())
        return np.asarray(self.scales.items(before + first, before + last + 1)[places - first])

    def tensor_scale_of(self, matrix: int) -> float | None:
        if self.tensor_scale is None:
            return None
        assert self.tensor_scale.format is not None
        index = matrix % self.tensor_scale.count
        return float(values_of(self.tensor_scale.items(index, index + 1), self.tensor_scale.format)[0])

    def as_stored(self, axes: Sequence[int]) -> list[int]:
        """A shape or an index, in the order of the stored axes."""
        return [*axes[:-2], axes[-1], axes[-2]] if self.is_transposed else list(axes)

    def _codes(self, format: AnyFormat, matrix: int, start: int, stop: int) -> Array:
        (_, rows, columns), bits = self.sides, element_of(format).bits
        first, count = matrix * rows + start, stop - start
        if bits > 8:
            assert self.codes is not None
            return self.codes.items(first * columns, (first + count) * columns).reshape(count, columns)
        row_bytes = columns * bits // 8
        if self.is_transposed:
            whole = self.stored_bytes(matrix * rows * row_bytes, (matrix + 1) * rows * row_bytes)
            data = whole.reshape(row_bytes, rows)[:, start:stop].T.copy()
        else:
            data = self.stored_bytes(first * row_bytes, (first + count) * row_bytes).reshape(count, row_bytes)
        return data if bits == 8 else unpack(data, format, self.layout if bits == 4 else "low_first", columns)


def module_of(name: str) -> str:
    return name.removesuffix(".weight")


def role_of(name: str) -> str:
    """The last part of the name of a weight's module, such as q_proj."""
    return module_of(name).rpartition(".")[2]


def layer_prefix(name: str) -> str:
    """A name up to its first number, such as `model.layers.3.`. It is empty outside the layers."""
    match = re.match(r"(?:.*?\.)??[0-9]+\.", name)
    return match[0] if match else ""


def without_ones(shape: Sequence[int]) -> list[int]:
    return [side for side in shape if side != 1]


def bare(name: str) -> str:
    """A name without the modules that one library wraps a model in, and another does not."""
    return ".".join(part for part in name.split(".") if part not in _WRAPPERS)


def fits_any(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
