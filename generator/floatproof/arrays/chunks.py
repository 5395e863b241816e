"""Applies a function of flat arrays to arrays of any shape, stride and byte order, a chunk at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from floatproof.arrays.bits import CHUNK, Array
from floatproof.arrays.host import in_threads, parts

KERNEL_CHUNK = 1 << 17
"""The chunk of kernels that pass arrays to one another. The Python between them must stay rare."""


def map_chunks(function: Callable[..., Array], columns: list[Array], dtype: np.dtype[Any]) -> Array:
    def write(*chunks: Array) -> None:
        *inputs, output = chunks
        output[...] = function(*inputs)

    result = np.empty(columns[0].shape, dtype)
    _fill(write, columns, result, CHUNK, slice(0, result.size))
    return result


def write_in_threads(
    write: Callable[..., None], columns: list[Array], dtype: np.dtype[Any], chunk: int
) -> Array:
    """Run a kernel that fills its last argument, in threads. NumPy's short steps would keep them waiting."""
    result = np.empty(columns[0].shape, dtype)
    in_threads(partial(_fill, write, columns, result, min(chunk, result.size)), parts(result.size))
    return result


def _fill(write: Callable[..., None], columns: list[Array], result: Array, chunk: int, part: slice) -> None:
    flags: Any = [["readonly", "contig", "aligned"]] * len(columns) + [["writeonly", "contig"]]
    with np.nditer(
        [*columns, result],
        flags=["external_loop", "buffered", "delay_bufalloc", "ranged", "zerosize_ok"],
        op_flags=flags,
        op_dtypes=[column.dtype.newbyteorder("=") for column in columns] + [result.dtype],
        buffersize=chunk,
    ) as chunks:
        chunks.iterrange = part.start, part.stop  # type: ignore[misc]
        for arrays in chunks:
            write(*arrays)
