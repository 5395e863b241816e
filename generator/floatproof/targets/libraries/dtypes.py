"""The NumPy dtype of a format, for the libraries that work on NumPy arrays."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from floatproof.catalog.block import AnyFormat


class Dtype(NamedTuple):
    type: Any
    spelling: str


def dtype_of(format: AnyFormat, ml_dtypes: ModuleType | None = None) -> Dtype | None:
    if (name := format.names.get("numpy")) and hasattr(np, name):
        return Dtype(getattr(np, name), f"np.{name}")
    if (name := format.names.get("ml_dtypes")) and hasattr(ml_dtypes, name):
        return Dtype(getattr(ml_dtypes, name), f"ml_dtypes.{name}")
    return None
