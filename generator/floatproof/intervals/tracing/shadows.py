"""The intervals behind torch tensors. They belong to a storage, so views and writes in place work."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from floatproof.arrays.bits import Array
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.intervals.interval import Interval

_EXACT_INTEGERS = 2.0**53


@cache
def format_of(dtype: Any) -> Format | None:
    """The format of a torch type. Integers and booleans have none. Raises InputError for other types."""
    if not (dtype.is_floating_point or dtype.is_complex):
        return None
    for format in builtin_catalog().formats.values():
        if f"torch.{format.names.get('torch')}" == str(dtype) and format.bits >= 8:
            return format
    raise InputError(f"the reference computes with {dtype}, which assert_close does not support")


def is_narrow(format: Format | None) -> bool:
    return format is not None and not format.holds(FLOAT32)


def values_in(tensor: Any) -> Array:
    return np.asarray(tensor.detach().cpu().to(torch.float64).resolve_neg().numpy())


def tensor_of(values: Array) -> Any:
    return torch.from_numpy(np.require(values, requirements="W"))


class _Shadow(NamedTuple):
    ends: Interval
    """An interval for each item of the storage."""
    dtype: Any
    choice: str
    """For indices that a sort has picked among near ties, that step."""


class Shadows:
    """A tensor without a shadow has exactly its own values. One with a shadow has one possible set of them.

    The shadow of a type narrower than float32 has the range before the rounding to that type. So a result
    can be required to round to nearest, while a step that reads it leaves room for any rounding.
    """

    def __init__(self) -> None:
        self._of_storage = WeakIdKeyDictionary()

    def is_exact(self, tensor: Any) -> bool:
        return tensor.untyped_storage() not in self._of_storage

    def choice_in(self, tensor: Any) -> str:
        return "" if self.is_exact(tensor) else str(self._of_storage[tensor.untyped_storage()].choice)

    def read(self, tensor: Any) -> Interval:
        if self.is_exact(tensor):
            values = values_in(tensor)
            exact = Interval.point(values.copy() if tensor.dtype == torch.float64 else values)
            is_rounded = tensor.dtype in (torch.int64, torch.uint64) and np.abs(values) >= _EXACT_INTEGERS
            return exact.widened(0).where(is_rounded, exact) if np.any(is_rounded) else exact
        return self._view(tensor).map(np.array)

    def write(self, tensor: Any, x: Interval, choice: str = "") -> None:
        """Give a tensor, which already has one possible set of values, its intervals."""
        if not format_of(tensor.dtype):
            x = _integers(x, tensor.dtype)
        storage = tensor.untyped_storage()
        if self.is_exact(tensor):
            if np.all(x.is_point) and np.array_equal(
                np.broadcast_to(x.low, tensor.shape), values_in(tensor), True
            ):
                return
            whole = tensor.as_strided((storage.nbytes() // tensor.element_size(),), (1,), 0)
            is_replaced = whole.numel() == tensor.numel() and tensor.is_contiguous()
            low = np.empty(whole.numel()) if is_replaced else values_in(whole).copy()
            self._of_storage[storage] = _Shadow(Interval(low, low.copy()), tensor.dtype, choice)
        for end, values in zip(self._view(tensor), x, strict=True):
            end[...] = values

    def _view(self, tensor: Any) -> Interval:
        ends, dtype, _ = _Shadow(*self._of_storage[tensor.untyped_storage()])
        if dtype != tensor.dtype:
            raise InputError(f"the reference changes one tensor in place as both {dtype} and {tensor.dtype}")
        if tensor.untyped_storage().nbytes() != ends.low.size * tensor.element_size():
            raise InputError(
                "assert_close cannot follow a reference that enlarges a computed tensor in place"
            )
        layout = tensor.shape, tensor.stride(), tensor.storage_offset()
        return ends.map(lambda end: torch.from_numpy(end).as_strided(*layout).numpy())


def _integers(x: Interval, dtype: Any) -> Interval:
    """The integers in each interval. One of which only a part wraps around is unknown."""
    low, high = np.ceil(x.low), np.floor(x.high)
    if dtype == torch.bool:
        return Interval(np.clip(low, 0, 1), np.clip(high, 0, 1))
    limits, is_large = torch.iinfo(dtype), ~(np.maximum(-low, high) < _EXACT_INTEGERS)
    period = 2.0**limits.bits
    shift = np.floor((low - limits.min) / period) * period if limits.bits < 64 else 0
    return Interval(low - shift, high - shift).unknown_where(
        is_large | (high - shift > limits.max) | (low - shift < limits.min)
    )
