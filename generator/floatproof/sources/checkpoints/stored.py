"""A tensor as it lies in a .safetensors or .gguf file. Only the piece that is asked for is ever mapped."""

import json
import math
import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from itertools import chain, pairwise
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError, missing_extra
from floatproof.catalog.format import Format


class Field(NamedTuple):
    """The bytes from `start` to `stop` of each record."""

    record: int
    start: int
    stop: int


_EVERY_BYTE = Field(1, 0, 1)
_COMPARED = 1 << 24
_WORTH_A_FILE = 1 << 20
"""The fewest bytes that are mapped, and not read. A mapping keeps its file open, and many may be in use."""
_LFS = b"version https://git-lfs"

_GGUF_VERSIONS, _GGUF_ALIGNMENT = (2, 3), 32
_GGUF_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
"""The letter that `struct` has for each type of number in a GGUF header."""
_GGUF_STRING, _GGUF_ARRAY = 8, 9
_MAX_LENGTH = 1 << 24
"""The longest string or array in a GGUF header."""
_CUT_SHORT = "its header describes more than the file holds"


@dataclass(frozen=True)
class Stored:
    """A tensor in a file: its type, its shape, and where its bytes are."""

    name: str
    dtype: str
    """The type's name, as safetensors spells it, or else as GGUF does."""
    shape: tuple[int, ...]
    path: Path
    offset: int
    size: int
    """The number of its bytes."""
    field: Field = _EVERY_BYTE
    byte_order: Literal["<", ">"] = "<"

    @property
    def format(self) -> Format | None:
        """The float format of its items, or None for integers."""
        return _formats_by_dtype().get(self.dtype)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def item_size(self) -> int:
        return self.size // max(self.count, 1) or 1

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
        width = self.item_size
        dtype = unsigned(8 * width)
        stored = self.bytes(start * width, stop * width).view(dtype.newbyteorder(self.byte_order))
        return np.require(stored, dtype, ["ALIGNED", "C_CONTIGUOUS"])


class Contents(NamedTuple):
    """The tensors of one file, and the keys of its header."""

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


def refuse_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(_LFS)) == _LFS:
            raise InputError(f"{path}: a Git LFS pointer, not the file itself. Run `git lfs pull`.")


def read_safetensors(path: Path) -> Contents:
    """The tensors of a .safetensors file. The library checks the header, but cannot give NumPy its types."""
    safetensors = library("safetensors")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except safetensors.SafetensorError as error:
        reason = str(error).removeprefix("Error while deserializing header: ")[:200]
        raise InputError(f"{path}: cut short, corrupt or not safetensors: {reason}") from None
    with path.open("rb") as file:
        entries = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = file.tell()
    entries.pop("__metadata__", None)
    tensors = []
    for name, entry in entries.items():
        start, stop = entry["data_offsets"]
        tensors.append(
            Stored(name, entry["dtype"], tuple(entry["shape"]), path.absolute(), data + start, stop - start)
        )
    return Contents(tensors, {key: _parsed(text) for key, text in metadata.items()})


def _parsed(text: str) -> Any:
    """A header's text as the JSON that writers keep in it, or else as it is."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


class _GgufTensor(NamedTuple):
    name: str
    kind: int
    shape: tuple[int, ...]
    offset: int
    """The place of its first byte, from the start of the file's data."""

    @property
    def size(self) -> int:
        """The number of its bytes, or 0 if its type is unknown."""
        values, record = library("gguf").GGML_QUANT_SIZES.get(self.kind, (1, 0))
        if self.shape and self.shape[-1] % values:
            raise ValueError(f"the rows of {self.name} are not whole blocks")
        return int(math.prod(self.shape) // values * record)


class _GgufHeader:
    """The keys and the list of tensors at the start of a GGUF file.

    The gguf library's reader trusts every length, keeps an array for each word of the vocabulary, and
    refuses a whole file for one type that it does not know.
    """

    def __init__(self, data: mmap.mmap) -> None:
        self._data, self._position = data, 0
        if self._take(4) != b"GGUF":
            raise ValueError("GGUF magic invalid")
        version, tensor_count, key_count = map(self._number, "IQQ")
        if not version & 0xFFFF:
            raise ValueError("it is big-endian, which is not supported")
        if version not in _GGUF_VERSIONS:
            raise ValueError(f"it is of version {version}, which is not supported")
        self.keys = {"GGUF.version": version, "GGUF.tensor_count": tensor_count, "GGUF.kv_count": key_count}
        for _ in range(key_count):
            key, kind = self._text(), self._number("I")
            if key in self.keys:
                raise ValueError(f"it has the key {key} twice")
            if key == "general.alignment" and _GGUF_NUMBERS.get(kind) != "I":
                raise ValueError("its alignment is not a 32-bit unsigned integer")
            self.keys[key] = self._value(kind)
        self.tensors = [self._tensor() for _ in range(tensor_count)]
        alignment = self.keys.get("general.alignment", _GGUF_ALIGNMENT)
        if alignment.bit_count() != 1:
            raise ValueError("its alignment is not a power of two")
        self.data_start: int = self._position + -self._position % alignment

    def _tensor(self) -> _GgufTensor:
        name, axes = self._text(), self._number("I")
        shape = struct.unpack(f"<{axes}Q", self._take(8 * axes))[::-1]
        return _GgufTensor(name, kind=self._number("I"), shape=shape, offset=self._number("Q"))

    def _value(self, kind: int) -> Any:
        """Read one value. An array, such as the vocabulary, is skipped, and stands as its length."""
        if kind in _GGUF_NUMBERS:
            return self._number(_GGUF_NUMBERS[kind])
        if kind == _GGUF_STRING:
            return self._text()
        if kind != _GGUF_ARRAY:
            raise ValueError(f"its header has a value of the unknown type {kind}")
        item, count = self._number("I"), self._length()
        if item in _GGUF_NUMBERS:
            self._skip(count * struct.calcsize(f"<{_GGUF_NUMBERS[item]}"))
        elif item == _GGUF_STRING:
            end = self._position
            for _ in range(count):
                end += 8 + struct.unpack_from("<Q", self._data, end)[0]
            self._skip(end - self._position)
        else:
            for _ in range(count):
                self._value(item)
        return count

    def _text(self) -> str:
        return self._take(self._length()).decode()

    def _length(self) -> int:
        length: int = self._number("Q")
        if length > _MAX_LENGTH:
            raise ValueError(f"its header claims a length of {length:,}")
        return length

    def _number(self, letter: str) -> Any:
        return struct.unpack(f"<{letter}", self._take(struct.calcsize(f"<{letter}")))[0]

    def _take(self, size: int) -> bytes:
        self._skip(size)
        return self._data[self._position - size : self._position]

    def _skip(self, size: int) -> None:
        self._position += size
        if self._position > len(self._data):
            raise ValueError(_CUT_SHORT)


def read_gguf(path: Path) -> Contents:
    library("gguf")  # If it is missing, that is no fault of the file.
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            header, file_size = _GgufHeader(data), len(data)
        spans = sorted((tensor.offset, tensor.offset + tensor.size) for tensor in header.tensors)
        if any(stop > next_start for (_, stop), (next_start, _) in pairwise(spans)):
            raise ValueError("two tensors overlap")
        if spans and header.data_start + spans[-1][1] > file_size:
            raise ValueError(_CUT_SHORT)
    except (ValueError, OverflowError, RecursionError, struct.error) as error:
        raise InputError(f"{path}: cut short, corrupt or not GGUF: {str(error)[:200]}") from None
    parts = (_parts(tensor, path.absolute(), header.data_start) for tensor in header.tensors)
    return Contents(list(chain.from_iterable(parts)), header.keys)


def _parts(tensor: _GgufTensor, path: Path, data_start: int) -> Iterator[Stored]:
    """A GGUF tensor as stored tensors. A block format gives two: its codes and its scales.

    A record of MXFP4 is 17 bytes: the scale is field 0 to 1, and 32 codes are field 1 to 17.
    """
    gguf, kind, shape = library("gguf"), tensor.kind, tensor.shape
    dtype = gguf.GGMLQuantizationType(kind).name if kind in gguf.GGML_QUANT_SIZES else f"GGUF type {kind}"
    whole = Stored(tensor.name, dtype, shape, path, data_start + tensor.offset, tensor.size)
    block = builtin_catalog().blocks.get(dtype.lower())
    if block is None:
        yield whole
        return
    values, record = gguf.GGML_QUANT_SIZES[kind]
    scales, records = values // block.size, whole.count // values
    yield replace(
        whole,
        dtype=block.element.names["safetensors"],
        size=records * (record - scales),
        field=Field(record, scales, record),
    )
    yield replace(
        whole,
        name=f"{tensor.name}.block_scales",
        dtype=block.scale.names.get("safetensors", "F8_E4M3"),
        shape=(*shape[:-1], shape[-1] // block.size),
        size=records * scales,
        field=Field(record, 0, scales),
    )
