"""An .npy file as weights. Only its header is read here."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from floatproof.catalog.errors import InputError
from floatproof.sources.checkpoints.config import refuse_pointer
from floatproof.sources.checkpoints.original import Original
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import MAX_ROW, Weight

# NumPy saves ml_dtypes' bfloat16 as two plain bytes.
_DTYPES = {"f8": "F64", "f4": "F32", "f2": "F16", "V2": "BF16"}


def read_npy(path: Path) -> list[tuple[Weight, Original]]:
    """A vector is one row, or several if it is too long for that."""
    refuse_pointer(path)
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: cut short, corrupt or not an array of numbers: {error}") from None
    dtype, is_transposed = _DTYPES.get(array.dtype.str[1:]), not array.flags.c_contiguous
    if dtype is None or array.dtype.names or not array.size:
        raise InputError(f"{path}: it holds {array.size:,} of {array.dtype}, where floats are due")
    if is_transposed and array.ndim > 2:
        raise InputError(f"{path}: it is in Fortran order. Save np.ascontiguousarray of it.")
    shape = array.shape[::-1] if is_transposed else array.shape
    whole = Stored(path.stem, dtype, shape, path.absolute(), array.offset, array.nbytes)
    if array.dtype.str[0] == ">":
        whole = replace(whole, byte_order=">")
    if array.ndim > 1:
        weight = _weight(whole)
        return [(replace(weight, shape=array.shape), Original.of(weight, is_transposed))]
    rows, rest = divmod(array.size, MAX_ROW)
    cut = (array.size - rest) * array.itemsize
    pieces = [
        replace(whole, shape=(rows, MAX_ROW), size=cut),
        replace(whole, shape=(1, rest), offset=whole.offset + cut, size=whole.size - cut),
    ]
    return [(weight, Original.of(weight)) for weight in map(_weight, pieces) if weight.size]


def _weight(stored: Stored) -> Weight:
    return Weight(name=stored.name, shape=stored.shape, format=stored.format, codes=stored)
