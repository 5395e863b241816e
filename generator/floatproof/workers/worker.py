"""Where a session lives: in this process, or in a child whose crashes and hangs are survived."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple, cast

from floatproof.catalog.errors import InputError, quoted
from floatproof.operations.task import Job
from floatproof.targets.answers import Session
from floatproof.targets.base import TargetSpec
from floatproof.targets.failure import TargetFailure
from floatproof.workers.process import ChildProcess, start_child

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")
DEFAULT_TIMEOUT = 60.0
_MIN_LOAD_TIMEOUT = 60.0


class Stopped(Exception):
    """Ends a task that outlives its check. Nobody waits for its result."""


class Host:
    """A function given as an object has to run in this process, with no protection."""

    def __init__(self, spec: TargetSpec, timeout: float) -> None:
        self.spec, self.timeout = spec, timeout
        self._job: Job | None = None
        self._session: Session | None = None

    def load(self, task: Callable[[Session, *Arguments], T], *args: *Arguments) -> T:
        """Run a task that converts nothing. A failure means that the target cannot be used at all."""
        self._session = self._session or Session(self.spec)
        return task(self._session, *args)

    def prepare(self, job: Job) -> str:
        self._job = job
        return self.load(Session.prepare, job)

    def run(self, task: Callable[[Session, *Arguments], T], *args: *Arguments) -> T:
        """Run a task on the prepared job. Raises TargetFailure."""
        return self.load(task, *args)

    def start(self) -> None:
        """Begin whatever takes time before the first task."""

    def close(self) -> None:
        """May be called from any thread."""


class ChildHost(Host):
    def __init__(self, spec: TargetSpec, timeout: float) -> None:
        super().__init__(spec, timeout)
        self._child: ChildProcess | None = None
        self._closed = False
        self._starting = threading.Lock()

    def start(self) -> None:
        with self._starting:
            if self._closed:
                raise Stopped
            self._child = self._child or start_child(self.spec)

    def load(self, task: Callable[[Session, *Arguments], T], *args: *Arguments) -> T:
        try:
            return cast(T, self._ask((task, args), max(self.timeout, _MIN_LOAD_TIMEOUT), quiet=False))
        except TargetFailure as failure:
            raise InputError(f"cannot load {self.spec.what}: {failure.message}") from None

    def run(self, task: Callable[[Session, *Arguments], T], *args: *Arguments) -> T:
        if self._child is None and self._job is not None:
            self.prepare(self._job)
        return cast(T, self._ask((task, args), self.timeout, quiet=True))

    def close(self) -> None:
        with self._starting:
            self._closed = True
        if child := self._child:
            child.close()

    def _ask(self, request: Any, timeout: float, quiet: bool) -> Any:
        self.start()
        assert self._child is not None
        child = self._child
        try:
            answer = child.ask(request, timeout)
        except BaseException:
            self._child = None
            child.close()
            raise
        if isinstance(answer, TargetFailure):
            raise child.with_last_words(answer)
        if isinstance(answer, Exception):
            raise answer
        if quiet and child.stdout:
            noise = quoted(child.stdout.decode(errors="replace").strip())
            raise TargetFailure("garbled", f"it printed {noise} on stdout; a target may print on stderr only")
        return answer


def open_host(spec: TargetSpec, timeout: float) -> Host:
    return (ChildHost if isinstance(spec.what, str) else Host)(spec, timeout)


def find_culprit(
    host: Host, failure: TargetFailure, count: int, attempt: Callable[[int, int], object]
) -> tuple[int, TargetFailure] | None:
    """Bisect for an item that fails on its own. `attempt` runs the items from one index up to another."""
    low, high, patience = 0, count, host.timeout
    if failure.how == "hung":
        # Every other step hangs again. A wrong guess is caught below, with the full timeout.
        host.timeout = min(patience, max(patience / 10, 0.5))
    try:
        while high - low > 1:
            middle = (low + high) // 2
            try:
                attempt(low, middle)
                low = middle
            except TargetFailure:
                high = middle
    finally:
        host.timeout = patience
    try:
        attempt(low, high)
    except TargetFailure as alone:
        return low, alone
    return None
