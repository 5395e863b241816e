"""Applies a function of flat arrays to arrays of any shape, stride and byte order, a chunk at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from floatproof.arrays.bits import CHUNK, Array
from floatproof.arrays.host import in_threads, parts

KERNEL_CHUNK = 1 << 17
"""A kernel has few intermediate arrays, and is so quick that the Python around it counts."""


def map_chunks(function: Callable[..., Array], columns: list[Array], dtype: np.dtype[Any]) -> Array:
    result = np.empty(columns[0].shape, dtype)
    _fill(function, columns, result, CHUNK, slice(0, result.size))
    return result


def map_in_threads(function: Callable[..., Array], columns: list[Array], dtype: np.dtype[Any]) -> Array:
    """For kernels. NumPy's short steps would leave the threads waiting for one another."""
    result = np.empty(columns[0].shape, dtype)
    in_threads(partial(_fill, function, columns, result, KERNEL_CHUNK), parts(result.size))
    return result


def _fill(
    function: Callable[..., Array], columns: list[Array], result: Array, chunk: int, part: slice
) -> None:
    flags: Any = [["readonly", "contig", "aligned"]] * len(columns) + [["writeonly"]]
    with np.nditer(
        [*columns, result],
        flags=["external_loop", "buffered", "delay_bufalloc", "ranged", "zerosize_ok"],
        op_flags=flags,
        op_dtypes=[column.dtype.newbyteorder("=") for column in columns] + [result.dtype],
        buffersize=chunk,
    ) as chunks:
        chunks.iterrange = part.start, part.stop  # type: ignore[misc]
        for *inputs, output in chunks:
            output[...] = function(*inputs)
