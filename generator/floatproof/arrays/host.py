"""The host's number of cores, and the mode of its floating-point unit."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from floatproof.catalog.errors import InputError

Item = TypeVar("Item")
T = TypeVar("T")
_LEAST_PART, LARGEST_PART = 1 << 19, 1 << 22
_SUBNORMAL = np.uint32(1).view(np.float32)


def flushes_subnormals() -> bool:
    with np.errstate(under="ignore"):
        return not (_SUBNORMAL * 1).view(np.uint32)


def rounds_to_nearest() -> bool:
    one, most_of_a_step = np.float64(1), 0.75 * 2.0**-52
    return bool(one + most_of_a_step != one and -one - most_of_a_step != -one)


def require_nearest(results: str) -> None:
    if not rounds_to_nearest():
        raise InputError(f"this process does not round to nearest, so {results} would come out wrong in it")


def keep_freed_memory() -> None:
    """Free a large block once. Until then, glibc returns each chunk's arrays, and asks for them again."""
    np.empty(24 << 20, np.uint8)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    limit = os.environ.get("NUMBA_NUM_THREADS", "")
    return min(usable_cores(), max(int(limit), 1)) if limit.isdecimal() else usable_cores()


def slices(count: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def parts(count: int, width: int = 1) -> list[slice]:
    """Slices of `count` rows of `width` values: one for every thread, if each is worth a thread."""
    share = -(-count * width // thread_count())
    return slices(count, -(-min(max(share, _LEAST_PART), LARGEST_PART) // width))


def in_threads(work: Callable[[Item], T], items: Sequence[Item], count: int | None = None) -> list[T]:
    """A function's result for each item, computed in threads. The first error is raised.

    The threads are new each time. So they survive no fork, and are in no other mode than their caller.
    """
    count = min(count or thread_count(), len(items))
    if count <= 1:
        return list(map(work, items))
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, items))
