"""A program that stays alive between batches, and answers each input as it comes."""

import os
import selectors
import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from floatproof.targets.failure import TargetFailure, exit_failure

_READ_SIZE = 1 << 16
_SECONDS_TO_EXIT = 5


class Running:
    def __init__(self, command: Sequence[str], folder: Path) -> None:
        self._process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder
        )
        assert self._process.stdin and self._process.stdout
        self._stdin, self._stdout = self._process.stdin.fileno(), self._process.stdout.fileno()
        os.set_blocking(self._stdin, False)
        self._has_answered = False

    def exchange(self, message: bytes, due: int, measure: Callable[[bytes], int], limit: int) -> bytes:
        """Write and read at once, so that no pipe fills, until the answer's `measure` is what is due."""
        unsent, answer = memoryview(message), bytearray()
        with selectors.DefaultSelector() as selector:
            selector.register(self._stdout, selectors.EVENT_READ)
            if self._has_answered and selector.select(0):
                raise TargetFailure("garbled", f"it wrote {self._read()[:40]!r} after its last answer")
            selector.register(self._stdin, selectors.EVENT_WRITE)
            while due > 0 and len(answer) <= limit:
                for key, _ in selector.select():
                    if key.fd == self._stdout:
                        answer += (piece := self._read())
                        due -= measure(piece)
                    elif not (unsent := self._write(unsent)):
                        selector.unregister(self._stdin)
        self._has_answered = True
        return bytes(answer)

    def _write(self, unsent: memoryview) -> memoryview:
        """Write some bytes, and return the rest. If the program has stopped reading, its output tells why."""
        try:
            return unsent[os.write(self._stdin, unsent) :]
        except BrokenPipeError:
            return unsent[:0]

    def _read(self) -> bytes:
        if piece := os.read(self._stdout, _READ_SIZE):
            return piece
        with suppress(subprocess.TimeoutExpired):
            if status := self._process.wait(_SECONDS_TO_EXIT):
                raise exit_failure(status)
        raise TargetFailure("garbled", "it ended before its input did, which --keep-alive does not allow")

    def close(self) -> None:
        with self._process:
            self._process.kill()
