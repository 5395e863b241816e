"""The child process of a ChildWorker."""

import ctypes
import fcntl
import os
import resource
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from floatproof.catalog.errors import InputError, SelfCheckError
from floatproof.targets.base import Implementation, Target
from floatproof.targets.failure import TargetFailure
from floatproof.targets.registry import open_target

_STACK_BYTES = 64 << 20


class _Heartbeat:
    def __init__(self, connection: Connection) -> None:
        self.connection, self.last, self.interval = connection, 0.0, 0.0

    def __call__(self) -> None:
        if (now := time.monotonic()) - self.last > self.interval:
            self.connection.send(None)
            self.last = now


def _end_with_parent(lifeline: int) -> None:
    """End this process group when the parent's pipe closes, by SIGIO, which works even inside C code."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _make_stack_room() -> None:
    """Raise the limit of the stack. A C target may copy its input there, and a long one outgrows 8 MB."""
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if 0 <= soft < _STACK_BYTES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_STACK, (_STACK_BYTES, hard))


def _open(target: Target, heartbeat: _Heartbeat) -> Implementation:
    os.chdir(target.folder)
    implementation = open_target(target)
    implementation.heartbeat = heartbeat
    return implementation


def _attempt(function: Callable[..., object], *arguments: object) -> object:
    """The function's answer, or its exception in a form that can be sent."""
    try:
        return function(*arguments)
    except (InputError, SelfCheckError, TargetFailure) as error:
        return error
    except Exception as error:
        return TargetFailure("crashed", f"{type(error).__name__}: {error}")


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    _end_with_parent(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _make_stack_room()
    warnings.simplefilter("ignore")
    libc, heartbeat = ctypes.CDLL(None), _Heartbeat(connection)
    target = connection.recv()
    opened = _attempt(_open, target, heartbeat)
    while True:
        (function, arguments), timeout = connection.recv()
        heartbeat.last, heartbeat.interval = time.monotonic(), timeout / 20
        answer = _attempt(function, opened, *arguments) if isinstance(opened, Implementation) else opened
        sys.stdout.flush()
        libc.fflush(None)
        connection.send([answer])


if __name__ == "__main__":
    main()
