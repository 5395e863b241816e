"""When kernels are used, and how a function becomes one. Numba is imported no sooner than that."""

import math
import os
from collections.abc import Callable
from functools import cache, partial, wraps
from importlib import import_module
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

import numpy as np

from floatproof.arrays.host import flushes_subnormals, rounds_to_nearest
from floatproof.catalog.errors import InputError, choose

Arguments = ParamSpec("Arguments")
T = TypeVar("T")
SWITCH = "FLOATPROOF_KERNELS"
LARGE = 1 << 20
"""In values. Less work never starts Numba."""
_ONCE_STARTED = 1 << 14
_LARGE_BLOCK = 24 << 20
_INLINED: list[Callable[..., Any]] = []


def uses_kernels(size: int, large: float = LARGE) -> bool:
    """For so many values. Kernels compute in the host's floats, so they need its usual mode."""
    choice = choose(SWITCH, os.environ.get(SWITCH) or "auto", ("auto", "always", "never"))
    least = _ONCE_STARTED if _numba.cache_info().currsize else large
    if choice == "never" or (choice == "auto" and size < least):
        return False
    if flushes_subnormals() or not rounds_to_nearest():
        return False
    if choice == "always" and not _numba():
        raise InputError(f"{SWITCH}=always needs Numba: install Floatproof with its `fast` extra")
    return _numba() is not None


def has_kernels(size: int) -> bool:
    """For a part of some work, which does not start them by itself."""
    return uses_kernels(size, large=math.inf)


@cache
def _numba() -> ModuleType | None:
    try:
        numba = import_module("numba")
    except ImportError:
        return None
    # Until it has freed a large block, glibc hands each chunk's arrays back, and takes five times as long.
    np.empty(_LARGE_BLOCK, np.uint8)
    return None if numba.config.DISABLE_JIT else numba


def kernel(function: Callable[Arguments, T], **options: Any) -> Callable[Arguments, T]:
    """It is compiled for the types of each call, and kept on disk until its own file changes.

    So whatever it calls, and the tuples that it takes, must be defined in that file.
    """

    @cache
    def compiled() -> Any:
        numba = import_module("numba")
        for helper in _INLINED:
            _register(helper)
        jit = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
        try:
            return jit(cache=True)
        except RuntimeError:
            # No folder for the cache can be written.
            return jit()

    @wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Any:
        return compiled()(*arguments, **named)

    return call


def inlined(function: Callable[Arguments, T]) -> Callable[Arguments, T]:
    """One that kernels may call."""
    _INLINED.append(function)
    return function


@cache
def _register(helper: Callable[..., Any]) -> None:
    import_module("numba.extending").register_jitable(forceinline=True)(helper)


def summing_kernel(function: Callable[Arguments, T]) -> Callable[Arguments, T]:
    """It may add up in any order, so it serves only measures, and never a code."""
    return kernel(function, fastmath={"reassoc"})
