"""The tensors of a .gguf file, and its names for those of an original."""

import math
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.sources.checkpoints.stored import Contents, Field, Stored, library

gguf: Any = library("gguf")
_MAX_LENGTH = 1 << 24
"""Of a string or an array in the header."""
_BLOCK = re.compile(r"blk\.([0-9]{1,3})\.")


class _Tensor(NamedTuple):
    name: str
    kind: int
    shape: tuple[int, ...]
    offset: int

    @property
    def size(self) -> int:
        """In bytes, and 0 if the type is unknown."""
        values, record = gguf.GGML_QUANT_SIZES.get(self.kind, (1, 0))
        if self.shape and self.shape[-1] % values:
            raise ValueError(f"the rows of {self.name} are not whole blocks")
        return int(math.prod(self.shape) // values * record)


class _Reader(gguf.GGUFReader):  # type: ignore[misc]
    """The library trusts every length, and keeps an array for each word of the vocabulary."""

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        if int(offset) + int(count) * np.dtype(dtype).itemsize > len(self.data):
            raise ValueError("its header describes more than the file holds")
        return super()._get(offset, dtype, count, override_order)

    def _get_str(self, offset: int) -> Any:
        self._length(offset)
        return super()._get_str(offset)

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type != gguf.GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        item, count = gguf.GGUFValueType(self._get(orig_offs, np.uint32)[0]), self._length(orig_offs + 4)
        length = [self._get(orig_offs + 4, np.uint64)], [0], [gguf.GGUFValueType.ARRAY]
        end, data = orig_offs + 12, memoryview(self.data)
        if item in self.gguf_scalar_to_np:
            return 12 + self._get(end, self.gguf_scalar_to_np[item], count).nbytes, *length
        for _ in range(count):
            if item == gguf.GGUFValueType.STRING:
                end += 8 + struct.unpack_from("<Q", data, end)[0]
            else:
                end += self._get_field_parts(end, item)[0]
        return end - orig_offs, *length

    def _build_tensors(self, start_offs: int, fields: list[Any]) -> None:
        """The library refuses a whole file for one type that it does not know."""
        self.tensors = [
            _Tensor(
                field.name, int(kind[0]), tuple(reversed(shape.tolist())), int(start_offs) + int(offset[0])
            )
            for field in fields
            for *_, shape, kind, offset in [field.parts]
        ]

    def _length(self, offset: int) -> int:
        if self.byte_order != "I":
            raise ValueError("it is big-endian, which is not read")
        length = int(self._get(offset, np.uint64)[0])
        if length > _MAX_LENGTH:
            raise ValueError(f"its header claims a length of {length:,}")
        return length


def read_gguf(path: Path) -> Contents:
    try:
        with np.errstate(over="raise"):
            reader = _Reader(path)
        # Of an array, such as the vocabulary, only the length is kept.
        header = {
            key: int(field.parts[-1][0]) if field.types == [gguf.GGUFValueType.ARRAY] else field.contents()
            for key, field in reader.fields.items()
        }
        in_order = sorted(reader.tensors, key=lambda tensor: (tensor.offset, tensor.size))
        if any(one.offset + one.size > later.offset for one, later in pairwise(in_order)):
            raise ValueError("two tensors overlap")
        if in_order and in_order[-1].offset + in_order[-1].size > len(reader.data):
            raise ValueError("its header describes more than the file holds")
    except (ValueError, LookupError, ArithmeticError, RecursionError, struct.error) as error:
        raise InputError(f"{path}: cut short, corrupt or not GGUF: {str(error)[:200]}") from None
    return Contents([part for tensor in reader.tensors for part in _parts(tensor, path.absolute())], header)


def _parts(tensor: _Tensor, path: Path) -> Iterator[Stored]:
    """A record of a block format is its scales, and then their codes. They become two tensors."""
    kind, shape = tensor.kind, tensor.shape
    dtype = gguf.GGMLQuantizationType(kind).name if kind in gguf.GGML_QUANT_SIZES else f"GGUF type {kind}"
    whole = Stored(tensor.name, dtype, shape, path, tensor.offset, tensor.size)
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


def namer(architecture: object, names: Iterable[str]) -> Callable[[str], str | None]:
    """From a tensor's name in an original to that in a file that has `names`, without ".weight".

    An architecture that the library does not know gets the names of llama.
    """
    known = {name: one for one, name in gguf.MODEL_ARCH_NAMES.items()}
    blocks = max((int(match[1]) + 1 for match in map(_BLOCK.search, names) if match), default=0)
    mapping = gguf.get_tensor_name_map(known.get(str(architecture), gguf.MODEL_ARCH.LLAMA), blocks)

    def name_in_file(name: str) -> str | None:
        name = name.replace("language_model.", "").replace("dt_bias", "dt_proj.bias")
        name = name.replace("correction_bias", "correction.bias")
        for spelling in (name, f"model.{name}", name.partition(".")[2]):
            if found := mapping.get_name(spelling, (".weight", ".bias")):
                return str(found).removesuffix(".weight")
        return None

    return name_in_file
