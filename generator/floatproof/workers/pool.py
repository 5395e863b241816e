"""Spreads work over many workers: threads that each drive a child process, or a Dask cluster."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeVar

from floatproof.arrays.host import usable_cores
from floatproof.catalog.errors import InputError, missing_extra
from floatproof.exact.mode import whole_number
from floatproof.targets.base import Target
from floatproof.targets.failure import TargetFailure
from floatproof.workers.worker import Worker, open_worker

T = TypeVar("T")

# This process's workers by pool. They are kept between pieces of work, because a library is slow to import.
_lock = threading.Lock()
_all: dict[str, set[Worker]] = defaultdict(set)
_idle: dict[str, list[Worker]] = defaultdict(list)
_closed: set[str] = set()


class Pool(NamedTuple):
    executor: Executor
    target: Target
    id: str

    def map(
        self,
        pieces: Iterable[Callable[[Worker], T]],
        advance: Callable[[float], None],
        here: Callable[[int], T] | None = None,
    ) -> list[T]:
        """Each piece's answer, in order. Raises the first TargetFailure. `advance` is told the share done.

        With `here`, which does the piece of an index, this thread works too, from the last piece back.
        """
        futures = [self.executor.submit(_on_a_worker, self.target, self.id, piece) for piece in pieces]
        count, own = len(futures), list[T]()
        try:
            while here and futures and futures[-1].cancel():
                futures.pop()
                own.append(here(len(futures)))
                advance((len(own) + sum(future.done() for future in futures)) / count)
            for done, future in enumerate(as_completed(futures), len(own) + 1):
                if isinstance(future.result(), TargetFailure):
                    break
                advance(done / count)
        finally:
            started = [future for future in futures if not future.cancel()]
        # After a failure too, the running pieces must end first: the next task needs their workers.
        answers: list[Any] = [future.result() for future in started]
        for answer in answers:
            if isinstance(answer, TargetFailure):
                raise answer
        return answers + own[::-1]


def check_jobs(jobs: int | None) -> None:
    if jobs is not None and not 1 <= whole_number(jobs, "jobs") <= 1024:
        raise InputError("the number of jobs must be from 1 to 1024")


@contextmanager
def open_pool(worker: Worker, jobs: int | None, scheduler: str | None) -> Iterator[Pool]:
    """A pool of workers for one target. Without a scheduler, `worker` is one of them."""
    target, pool_id = worker.target, uuid.uuid4().hex
    with ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(_dask_client(scheduler))
            stack.callback(client.run, _close, pool_id, on_error="ignore")
            yield Pool(client.get_executor(pure=False), target, pool_id)
            return
        jobs = jobs or (usable_cores() if isinstance(target.what, str) else 1)
        executor = stack.enter_context(ThreadPoolExecutor(jobs))
        # The children go first on the way out, which frees the threads that wait for them.
        stack.callback(_close, pool_id)
        for member in (worker, *(open_worker(target) for _ in range(jobs - 1))):
            _all[pool_id].add(member)
            _idle[pool_id].append(member)
            member.start()
        yield Pool(executor, target, pool_id)


def _on_a_worker(target: Target, pool_id: str, piece: Callable[[Worker], T]) -> T | TargetFailure:
    with _lock:
        if pool_id in _closed:
            raise CancelledError
        idle = _idle[pool_id]
        worker = idle.pop() if idle else open_worker(target)
        _all[pool_id].add(worker)
    try:
        return piece(worker)
    except TargetFailure as failure:
        return failure
    finally:
        idle.append(worker)


def _close(pool_id: str) -> None:
    with _lock:
        _closed.add(pool_id)
        _idle.pop(pool_id, None)
        for worker in _all.pop(pool_id, ()):
            worker.close()


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("--scheduler needs Dask", "dask") from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler at {address}: {error}") from None
