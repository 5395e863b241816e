"""`exec:COMMAND`: a filter that is started once for each batch of inputs."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError, quoted
from floatproof.operations.batch import Column
from floatproof.operations.task import Task
from floatproof.targets.base import Implementation, Offer, Target
from floatproof.targets.failure import TargetFailure, exit_failure

_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_CODE = rb"(?:0[xX])?[0-9a-fA-F]{1,16}"
_MAX_BYTES_A_CODE = 32


class Program(Implementation):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        try:
            self._command = shlex.split(str(target.what).removeprefix("exec:"))
        except ValueError as error:
            raise InputError(f"cannot read the command after exec: {error}") from None
        program = self._command[0] if self._command else ""
        if not shutil.which(target.folder / program if "/" in program else program):
            raise InputError(f"cannot run {quoted(program)}: no such program, or it is not executable")
        self.chunk = 1 << (22 if target.binary else 19)

    def offers(self, task: Task) -> Iterator[Offer]:
        yield Offer(partial(self._convert, task), partial(self._snippet, task), task.setting, "none")

    def _convert(self, task: Task, *inputs: Array) -> Any:
        rows = len(inputs[0])
        limit = 4096 + rows * sum(column.width or 1 for column in task.results) * _MAX_BYTES_A_CODE
        answer = self._run(self._message(task, inputs), limit)
        outputs = (_from_bytes if self.target.binary else _from_lines)(answer, task.results, rows)
        return outputs if len(outputs) > 1 else outputs[0]

    def _message(self, task: Task, inputs: Sequence[Array]) -> bytes:
        return (_to_bytes if self.target.binary else _to_lines)(inputs, task.operands)

    def _run(self, message: bytes, limit: int) -> bytes:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(message)
            stdin.seek(0)
            with subprocess.Popen(
                self._command, stdin=stdin, stdout=subprocess.PIPE, cwd=self.target.folder
            ) as child:
                assert child.stdout is not None
                answer = child.stdout.read(limit + 1)
                if len(answer) > limit:
                    child.kill()
                    raise TargetFailure("garbled", f"it wrote far too much, starting with {answer[:40]!r}")
            never_read = os.lseek(stdin.fileno(), 0, os.SEEK_CUR) == 0
        if child.returncode > 0 and never_read and not answer:
            raise TargetFailure(
                "unusable", f"it exited with status {child.returncode} before it read any input"
            )
        if child.returncode:
            raise exit_failure(child.returncode)
        return answer

    def _snippet(self, task: Task, inputs: Sequence[Array]) -> str:
        message, command = self._message(task, inputs), shlex.join(self._command)
        if self.target.binary:
            return "printf '" + "".join(f"\\{byte:03o}" for byte in message) + f"' | {command} | od -An -tx1"
        lines = message.decode().splitlines()
        if len(lines) > 1:
            return f"printf '%s\\n' {shlex.join(lines)} | {command}"
        return f"echo {lines[0]} | {command}"


def _record(columns: Sequence[Column]) -> np.dtype[Any]:
    return np.dtype([("", column.dtype.newbyteorder("<"), column.shape(1)[1:]) for column in columns])


def _to_bytes(inputs: Sequence[Array], columns: Sequence[Column]) -> bytes:
    return np.rec.fromarrays(list(inputs), dtype=_record(columns)).tobytes()


def _from_bytes(answer: bytes, columns: Sequence[Column], rows: int) -> list[Array]:
    record = _record(columns)
    if len(answer) != rows * record.itemsize:
        raise TargetFailure(
            "garbled", f"it wrote {len(answer)} bytes where {rows * record.itemsize} were due"
        )
    return [np.frombuffer(answer, record)[name] for name in record.names or ()]


def _to_lines(inputs: Sequence[Array], columns: Sequence[Column]) -> bytes:
    fields = []
    for codes, column in zip(inputs, columns, strict=True):
        digits = column.digits
        text = np.full((*codes.shape, digits + 1), ord(" "), np.uint8)
        for place in range(digits):
            text[..., place] = _DIGITS[(codes >> (4 * (digits - 1 - place))) & 15]
        fields.append(text.reshape(len(codes), -1))
    lines = np.hstack(fields)
    lines[:, -1] = ord("\n")
    return lines.tobytes()


def _from_lines(answer: bytes, columns: Sequence[Column], rows: int) -> list[Array]:
    widths = [column.width or 1 for column in columns]
    line = rb"[ \t]*%b(?:[ \t]+%b){%d}[ \t]*\r?(?:\n|\Z)" % (_CODE, _CODE, sum(widths) - 1)
    good = re.match(rb"(?:%b)*+" % line, answer)
    assert good is not None
    if rest := answer[good.end() :].strip():
        due = "one hex code" if sum(widths) == 1 else f"{sum(widths)} hex codes"
        shown = quoted(rest.splitlines()[0].decode(errors="replace"))
        raise TargetFailure("garbled", f"it wrote {shown} where {due} was due")
    table = np.array([int(code, 16) for code in answer.split()], np.uint64).reshape(-1, sum(widths))
    if len(table) != rows:
        raise TargetFailure("garbled", f"it wrote {len(table)} lines for {rows} inputs")
    parts = np.split(table, np.cumsum(widths)[:-1], axis=1)
    return [part.reshape(column.shape(rows)) for part, column in zip(parts, columns, strict=True)]
