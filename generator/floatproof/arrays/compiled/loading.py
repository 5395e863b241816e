"""Decides when to use compiled kernels, and compiles them. Numba is imported only then."""

import os
import warnings
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from pickle import UnpicklingError
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

from floatproof.arrays.host import flushes_subnormals, keep_freed_memory, rounds_to_nearest
from floatproof.catalog.errors import InputError, choose, missing_extra

Arguments = ParamSpec("Arguments")
T = TypeVar("T")
SWITCH = "FLOATPROOF_KERNELS"
LARGE = 1 << 20
"""The fewest values for which Numba is started."""
_ONCE_STARTED = 1 << 14
_INLINED: list[Callable[..., Any]] = []
_WARNINGS: list[str] = []


def uses_kernels(size: int, large: int = LARGE) -> bool:
    """Whether a whole job of so many values uses kernels. A large one starts Numba."""
    start_kernels(size, large)
    return uses_started_kernels(size)


def start_kernels(size: int, large: int) -> None:
    if size >= large and _choice() != "never" and _is_in_the_usual_mode():
        _numba()


def uses_started_kernels(size: int) -> bool:
    """Whether a part of a job uses kernels. It does not start Numba by itself."""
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
    """Whether the host's floats, in which kernels compute, round to nearest and keep subnormals."""
    return rounds_to_nearest() and not flushes_subnormals()


@cache
def _numba() -> ModuleType | None:
    """Numba, or None if it is missing or switched off. One that cannot start is reported."""
    try:
        numba = import_module("numba")
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "numba":
            return None
        words = f"Numba is installed, but cannot start: {type(error).__name__}: {error}"
        if _choice() == "always":
            raise InputError(f"{SWITCH}=always needs Numba. {words}") from error
        # Another package may have installed it, and NumPy gives the same results.
        _warn_once(f"{words}. NumPy is used instead; {SWITCH}=never does that without this warning.")
        return None
    keep_freed_memory()
    return None if numba.config.DISABLE_JIT else numba


def _warn_once(message: str) -> None:
    if not _WARNINGS:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    _WARNINGS.append(message)


def kernel(function: Callable[Arguments, T], **options: Any) -> Callable[Arguments, T]:
    """Make a function a kernel: compiled for each call's types, and kept on disk until its own file changes.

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
        except (RuntimeError, OSError, EOFError, UnpicklingError) as error:
            # No folder can be written, the disk is full, or a file was cut short. The kernel has not run.
            # If the disk was not to blame, the second try raises too.
            uses_the_disk = False
            result = compiled(uses_the_disk)(*arguments, **named)
            _warn_once(
                f"Numba cannot use its cache, so kernels are compiled anew: {type(error).__name__}: {error}. "
                "Set NUMBA_CACHE_DIR to an empty folder that can be written."
            )
            return result

    return call


def inlined(function: Callable[Arguments, T]) -> Callable[Arguments, T]:
    """Mark a function that kernels may call."""
    _INLINED.append(function)
    return function


@cache
def _register(helper: Callable[..., Any]) -> None:
    import_module("numba.extending").register_jitable(forceinline=True)(helper)


def summing_kernel(function: Callable[Arguments, T]) -> Callable[Arguments, T]:
    """Make a kernel that may add up in any order. It serves only measures, and never a code."""
    return kernel(function, fastmath={"reassoc"})
