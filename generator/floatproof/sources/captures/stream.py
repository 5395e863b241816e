"""From a file of any shape to batches that the judge can go through more than once."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from floatproof.arrays.bits import unsigned
from floatproof.catalog.errors import InputError, warn_unused
from floatproof.operations.batch import Batch
from floatproof.operations.parameters import Options
from floatproof.operations.task import Task
from floatproof.sources.captures.base import Capture, Chunk
from floatproof.sources.captures.npz import NpzCapture
from floatproof.sources.captures.pattern import PatternCapture
from floatproof.sources.captures.table import TableCapture


def open_capture(path: Path, task: Task, options: Options) -> Capture:
    if path.suffix.lower() == ".npz":
        warn_unused("for an .npz file", pattern=options["pattern"], decimal=options["decimal"])
        return NpzCapture(path, task, options)
    return (TableCapture if options["pattern"] is None else PatternCapture)(path, task, options)


@contextmanager
def parsed(capture: Capture) -> Iterator[Callable[[], Iterator[Batch]]]:
    """The capture is parsed once, into a scratch file."""
    task = capture.task
    bits = {column.name: column.bits for column in task.operands + task.results} | {"flags": 8, "place": 64}
    with tempfile.TemporaryFile() as scratch:
        saved: list[list[str]] = []
        any_specified = False
        for chunk in capture.chunks():
            _check_random(capture, chunk)
            arrays = {role: column.astype(unsigned(bits[role])) for role, column in chunk.items()}
            any_specified = any_specified or not task.batch(capture.origin, **arrays).free.all()
            saved.append(list(arrays))
            for array in arrays.values():
                np.save(scratch, array)
        if not any_specified:
            found = "only inputs whose result is unspecified" if saved else "no rows"
            raise InputError(f"{capture.path}: nothing was checked: it has {found}")

        def stream() -> Iterator[Batch]:
            scratch.seek(0)
            for roles in saved:
                yield task.batch(capture.origin, **{role: np.load(scratch) for role in roles})

        yield stream


def _check_random(capture: Capture, chunk: Chunk) -> None:
    random_bits = capture.task.setting.random_bits
    if ("random" in chunk) != bool(random_bits):
        raise InputError(f"{capture.path}: a stochastic --rounding and a column named random go together")
    if random_bits and "flags" in chunk:
        raise InputError(f"{capture.path}: flags are not checked under stochastic rounding; see --columns")
    if random_bits and (rows := np.flatnonzero(chunk["random"] >> random_bits)).size:
        raise capture.error(chunk["place"][rows[0]], f"the random number has over {random_bits} bits")
