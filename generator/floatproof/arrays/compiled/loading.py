"""When kernels are used, and how a function becomes one. Numba is imported no sooner than that."""

import os
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from pickle import UnpicklingError
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

from floatproof.arrays.host import flushes_subnormals, keep_freed_memory, rounds_to_nearest
from floatproof.catalog.errors import choose, missing_extra

Arguments = ParamSpec("Arguments")
T = TypeVar("T")
SWITCH = "FLOATPROOF_KERNELS"
LARGE = 1 << 20
"""In values. Less work never starts Numba."""
_ONCE_STARTED = 1 << 14
_INLINED: list[Callable[..., Any]] = []


def uses_kernels(size: int, large: int = LARGE) -> bool:
    """For the whole of some work, of so many values."""
    start_kernels(size, large)
    return uses_started_kernels(size)


def start_kernels(size: int, large: int) -> None:
    if size >= large and _choice() != "never" and _is_in_the_usual_mode():
        _numba()


def uses_started_kernels(size: int) -> bool:
    """For a part of some work, which does not start them by itself."""
    choice, has_started = _choice(), _numba.cache_info().currsize > 0
    is_wanted = choice == "always" or (choice == "auto" and has_started and size >= _ONCE_STARTED)
    if not (is_wanted and _is_in_the_usual_mode()):
        return False
    if choice == "always" and not _numba():
        raise missing_extra(f"{SWITCH}=always needs a Numba that imports and compiles", "fast")
    return _numba() is not None


def _choice() -> str:
    return choose(SWITCH, os.environ.get(SWITCH) or "auto", ("auto", "always", "never"))


def _is_in_the_usual_mode() -> bool:
    """Kernels compute in the host's floats."""
    return rounds_to_nearest() and not flushes_subnormals()


@cache
def _numba() -> ModuleType | None:
    try:
        numba = import_module("numba")
    except Exception:
        # Another package may have installed one that cannot start.
        return None
    keep_freed_memory()
    return None if numba.config.DISABLE_JIT else numba


def kernel(function: Callable[Arguments, T], **options: Any) -> Callable[Arguments, T]:
    """It is compiled for the types of each call, and kept on disk until its own file changes.

    So whatever it calls, and the tuples that it takes, must be defined in that file. After a change to the
    options here, every file of kernels must change too.
    """
    uses_the_disk = True

    @cache
    def compiled(on_disk: bool) -> Any:
        for helper in _INLINED:
            _register(helper)
        return import_module("numba").njit(
            function, cache=on_disk, nogil=True, error_model="numpy", **options
        )

    @wraps(function)
    def call(*arguments: Arguments.args, **named: Arguments.kwargs) -> Any:
        nonlocal uses_the_disk
        try:
            return compiled(uses_the_disk)(*arguments, **named)
        except (RuntimeError, OSError, EOFError, UnpicklingError):
            # No folder can be written, the disk is full, or a file was cut short. The kernel has not run.
            uses_the_disk = False
            return compiled(uses_the_disk)(*arguments, **named)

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
