"""Captures in NumPy's .npz files. The arrays are streamed, where numpy.load would read them whole."""

import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from floatproof.arrays.bits import Array, is_type_of, raw_bits
from floatproof.catalog.errors import InputError, quoted
from floatproof.sources.captures.base import ROWS, Capture, Chunk
from floatproof.sources.captures.headings import roles_of


class NpzCapture(Capture):
    origin = "index"

    def read(self) -> Iterator[Chunk]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                self._choose_roles([name.removesuffix(".npy") for name in archive.namelist()])
                members = {
                    role: archive.open(name)
                    for role, name in zip(self.roles, archive.namelist(), strict=False)
                    if role != "skip"
                }
                headers = {role: npy_header(member) for role, member in members.items()}
                if len({header[:2] for header in headers.values()}) > 1:
                    raise InputError(f"{self.path}: the arrays differ in shape or in memory order")
                total = int(np.prod(headers["output"][0]))
                for start in range(0, total, ROWS):
                    count = min(ROWS, total - start)
                    chunk = {
                        role: self._codes(member, headers[role][2], count, role)
                        for role, member in members.items()
                    }
                    yield chunk | {"place": np.arange(start, start + count, dtype=np.uint64)}
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"{self.path}: not a readable .npz file: {error}") from None

    def _choose_roles(self, names: list[str]) -> None:
        example = ",".join([*self.formats, "skip"])
        hint = f"Give each array's role, in the order of saving, as in --columns {example}."
        if len(self.roles) > len(names):
            raise InputError(
                f"{self.path}: --columns has more roles than the file has arrays: {quoted(', '.join(names))}"
            )
        if not self.roles and names == [f"arr_{index}" for index in range(len(self.formats))]:
            self.roles = list(self.formats)
        try:
            self.roles = self.roles or roles_of(names, self.operands, in_order=False)
        except InputError as error:
            raise InputError(f"{self.path}: {error}. {hint}") from None
        self.note_columns([f"the array {quoted(name)}" for name in names])

    def _codes(self, member: IO[bytes], dtype: np.dtype[Any], count: int, role: str) -> Array:
        format = self.formats.get(role)
        # NumPy saves ml_dtypes' types as plain bytes of the same size.
        opaque = dtype.kind == "V" and format and dtype.itemsize == -(-format.bits // 8)
        if dtype.kind not in "iu" and not opaque and (format is None or not is_type_of(dtype, format)):
            raise InputError(
                f"{self.path}: {self.title(role)} is {dtype}; it must be integer codes, or of its own format"
            )
        data = member.read(count * dtype.itemsize)
        if len(data) != count * dtype.itemsize:
            raise EOFError("an array is cut short")
        return raw_bits(np.frombuffer(data, dtype)).astype(np.uint64)


def npy_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        major, _ = np.lib.format.read_magic(member)
        read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        return read(member)
    except (ValueError, TypeError) as error:
        raise EOFError(f"{error}. Save the codes as unsigned integers.") from None
