"""A tensor as it lies in a file. Only the piece that is asked for is ever mapped."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import missing_extra
from floatproof.catalog.format import Format


class Field(NamedTuple):
    """The bytes from `start` to `stop` of each record."""

    record: int
    start: int
    stop: int


_EVERY_BYTE = Field(1, 0, 1)
_COMPARED = 1 << 24
_WORTH_A_FILE = 1 << 20
"""A mapping keeps its file open. Smaller pieces are read, as very many of them may be in use."""


@dataclass(frozen=True)
class Stored:
    name: str
    dtype: str
    """As safetensors spells it, or else as GGUF does."""
    shape: tuple[int, ...]
    path: Path
    offset: int
    size: int
    """In bytes."""
    field: Field = _EVERY_BYTE
    byte_order: Literal["<", ">"] = "<"

    @property
    def format(self) -> Format | None:
        """None for integers."""
        return _formats_by_dtype().get(self.dtype)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_wide_float(self) -> bool:
        return self.format is not None and self.format.bits > 8

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)}"

    def bytes(self, start: int, stop: int) -> Array:
        if start == stop:
            return np.zeros(0, np.uint8)
        record, low, high = self.field
        first, last = start // (high - low), -(-stop // (high - low))
        records: Array
        with self.path.open("rb", buffering=0) as file:
            if (size := (last - first) * record) < _WORTH_A_FILE:
                file.seek(self.offset + first * record)
                records = np.frombuffer(bytearray(file.read(size)), np.uint8)
            else:
                # A private mapping can be written to, which spares compiling kernels for read-only arrays.
                records = np.asarray(np.memmap(file, np.uint8, "c", self.offset + first * record, size))
        skipped = first * (high - low)
        return records.reshape(-1, record)[:, low:high].reshape(-1)[start - skipped : stop - skipped]

    def has_the_bytes_of(self, other: "Stored") -> bool:
        return self.size == other.size and all(map(np.array_equal, self._pieces(), other._pieces()))

    def is_all_zeros(self) -> bool:
        return bool(self.size) and not any(piece.any() for piece in self._pieces())

    def _pieces(self) -> Iterator[Array]:
        return (
            self.bytes(start, min(start + _COMPARED, self.size)) for start in range(0, self.size, _COMPARED)
        )

    def items(self, start: int, stop: int) -> Array:
        """The codes of a type of whole bytes."""
        width = self.size // max(self.count, 1) or 1
        dtype = unsigned(8 * width)
        stored = self.bytes(start * width, stop * width).view(dtype.newbyteorder(self.byte_order))
        return np.require(stored, dtype, ["ALIGNED", "C_CONTIGUOUS"])


class Contents(NamedTuple):
    tensors: list[Stored]
    header: dict[str, Any]


@cache
def _formats_by_dtype() -> dict[str, Format]:
    formats = builtin_catalog().formats.values()
    return {format.names["safetensors"]: format for format in formats if "safetensors" in format.names}


def library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise missing_extra(f"reading this checkpoint needs {name}", "checkpoints") from None
