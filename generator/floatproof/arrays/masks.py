"""NumPy's masked arrays. A masked place holds no value, so it sways no result, and stays masked."""

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError


def filled(values: ArrayLike, harmless: int) -> ArrayLike:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), values.dtype.type(harmless), values.data)
    return values


def masked_like(values: ArrayLike, result: Array) -> Array:
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.MaskedArray(result, np.ma.getmaskarray(values).copy())
    return result


def refuse_mask(values: object, what: str) -> None:
    if np.ma.is_masked(values):
        raise InputError(f"{what} cannot be masked: choose what those places hold, as with .filled(0)")
