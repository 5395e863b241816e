"""Spreads a sweep over an executor: threads that each drive a child process, or a Dask cluster."""

import os
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import unsigned
from floatproof.catalog.errors import InputError
from floatproof.judging.judge import fingerprint_text
from floatproof.operations.rounding.examples import MAX_EXAMPLES, examples_of, simplest
from floatproof.operations.rounding.reference import Batch
from floatproof.operations.task import Job
from floatproof.reports.schema import Range, Result, Shard, Sweep
from floatproof.sources import sweep
from floatproof.sources.sweep import MAX_RANGES, Plan, Tally
from floatproof.sources.vectors import Checked, add_snippets
from floatproof.targets.base import TargetSpec
from floatproof.targets.failure import TargetFailure
from floatproof.workers.binding import JobFailed, failed
from floatproof.workers.worker import Host, Stopped, find_culprit, open_host

_TASKS = 256


class Crew(NamedTuple):
    """Names the hosts of one check, in whichever processes its tasks run."""

    spec: TargetSpec
    timeout: float
    run_id: str


class _Hosts:
    """The hosts of this process, kept between tasks because a library is slow to import."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._all: dict[str, list[Host]] = {}
        self._idle: dict[str, list[Host]] = {}
        self._closed: set[str] = set()

    def add(self, crew: Crew, host: Host) -> None:
        with self._lock:
            self._all.setdefault(crew.run_id, []).append(host)
            self._idle.setdefault(crew.run_id, []).append(host)

    @contextmanager
    def borrowed(self, crew: Crew) -> Iterator[Host]:
        with self._lock:
            if crew.run_id in self._closed:
                raise Stopped
            idle = self._idle.setdefault(crew.run_id, [])
            host = idle.pop() if idle else open_host(crew.spec, crew.timeout)
            if host not in self._all.setdefault(crew.run_id, []):
                self._all[crew.run_id].append(host)
        try:
            yield host
        finally:
            idle.append(host)

    def close(self, run_id: str) -> None:
        with self._lock:
            self._closed.add(run_id)
            self._idle.pop(run_id, None)
            for host in self._all.pop(run_id, []):
                host.close()


_HOSTS = _Hosts()


def _close_hosts(run_id: str) -> None:
    _HOSTS.close(run_id)


def _run_task(crew: Crew, plan: Plan, start: int, stop: int) -> Tally | JobFailed:
    with _HOSTS.borrowed(crew) as host:
        host.prepare(plan.job)
        host.load(sweep.prepare, plan)

        def attempt(low: int, high: int) -> Tally:
            return host.run(sweep.sweep, plan, start + low, start + high)

        try:
            return attempt(0, stop - start)
        except TargetFailure as failure:
            if found := find_culprit(host, failure, stop - start, attempt):
                return failed(host, plan.job, found[1], [plan.inputs(start + found[0], start + found[0] + 1)])
            return failed(host, plan.job, failure, None)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_executor(host: Host, jobs: int, scheduler: str | None) -> Iterator[tuple[Executor, Crew]]:
    crew = Crew(host.spec, host.timeout, uuid.uuid4().hex)
    with ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(_dask_client(scheduler))
            stack.callback(client.run, _close_hosts, crew.run_id, on_error="ignore")
            yield client.get_executor(pure=False), crew
            return
        executor = stack.enter_context(ThreadPoolExecutor(jobs))
        # The children go first on the way out, which frees the threads that wait for them.
        stack.callback(_close_hosts, crew.run_id)
        for member in (host, *(open_host(host.spec, host.timeout) for _ in range(jobs - 1))):
            _HOSTS.add(crew, member)
            member.start()
        yield executor, crew


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install Floatproof with its `dask` extra") from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler at {address}: {error}") from None


def check_exhaustively(
    host: Host,
    job: Job,
    checked: Checked,
    workers: tuple[Executor, Crew],
    shard: Shard | None,
    advance: Callable[[float], None],
) -> Result:
    judgement, (executor, crew) = checked.judgement, workers
    plan = Plan(job, judgement.oracle, tuple(judgement.models), checked.raises_on_unspecified)
    part = shard or Shard(index=1, count=1)
    start, stop = (plan.size * index // part.count for index in (part.index - 1, part.index))
    size = max(plan.size // _TASKS, 1 << 16)
    futures = [
        executor.submit(_run_task, crew, plan, low, min(low + size, stop)) for low in range(start, stop, size)
    ]
    try:
        for done, future in enumerate(as_completed(futures), 1):
            if isinstance(future.result(), JobFailed):
                break
            advance(done / len(futures))
    finally:
        started = [future for future in futures if not future.cancel()]
    # After a failure too, the running tasks must end first: the next conversion needs their hosts.
    tally = Tally()
    for outcome in [future.result() for future in started]:
        if isinstance(outcome, JobFailed):
            raise outcome
        tally.extend(outcome)
    return _amended(host, plan, checked, tally, whole=shard is None or shard.count == 1)


def _amended(host: Host, plan: Plan, checked: Checked, tally: Tally, whole: bool) -> Result:
    result, oracle = checked.result, plan.oracle
    source = oracle.source
    ranges = [
        Range(first=source.hex(first), last=source.hex(last)) for first, last in tally.ranges[:MAX_RANGES]
    ]
    result.sweep = Sweep(
        sampled=plan.sampled,
        mode=" ".join(map(str, (*oracle.mode[:3], int(oracle.mode.leeway), *oracle.nan_codes))),
        vector_mismatches=result.mismatches,
        vector_fingerprint=result.fingerprint,
        ranges=ranges,
        ranges_capped=len(tally.ranges) > MAX_RANGES,
    )
    result.exhaustive, result.checked = whole and not plan.sampled, tally.checked
    if plan.sampled:
        result.notes.append(
            f"Not exhaustive: {source.name} is too wide, so a seeded sample around every step ran."
        )
    if result.mismatches:
        result.notes.append("The groups count the mismatches among the vectors only.")
    if not checked.varies_with_position:
        survivors = [model for index, model in enumerate(plan.models) if index not in tally.refuted]
        result.cause, result.detail = checked.judgement.cause(survivors)
    # A sample, and a fault that depends on position, can miss what the vectors have found.
    if tally.mismatches or not whole:
        result.mismatches = tally.mismatches
        result.fingerprint = fingerprint_text(tally.fingerprint) if tally.mismatches else None
    if tally.mismatches:
        result.verdict = "fail"
        inputs, outputs = np.array(tally.wrong, np.uint64).T
        shown = {example.input for example in result.examples}
        fresh = np.array([source.hex(int(code)) not in shown for code in inputs])
        wrong = simplest(Batch(source, inputs.astype(unsigned(source.bits)), outputs)[fresh], oracle.target)
        examples = examples_of(wrong, oracle)[: MAX_EXAMPLES - len(shown)]
        host.prepare(plan.job)
        add_snippets(host, plan.job, examples, wrong)
        result.examples += examples
    return result
