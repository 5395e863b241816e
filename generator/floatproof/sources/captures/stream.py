"""From a file of any shape to batches that the judge can go through more than once."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from floatproof.catalog.errors import InputError, warn_unused
from floatproof.operations.batch import Batch
from floatproof.operations.parameters import Options
from floatproof.operations.task import Task
from floatproof.operations.text import OnText
from floatproof.sources.captures.base import Recording
from floatproof.sources.captures.literal import LiteralCapture
from floatproof.sources.captures.npz import NpzCapture
from floatproof.sources.captures.pattern import PatternCapture
from floatproof.sources.captures.scaled_npz import ScaledNpz
from floatproof.sources.captures.scaled_text import ScaledText
from floatproof.sources.captures.table import TableCapture


def open_capture(path: Path, task: Task, options: Options) -> Recording:
    if isinstance(task, OnText):
        return LiteralCapture(path, task, options)
    if path.suffix.lower() == ".npz":
        warn_unused(
            "for an .npz file",
            pattern=options["pattern"],
            decimal=options["decimal"],
            values=options["values"],
        )
        return (ScaledNpz if not task.is_scalar else NpzCapture)(path, task, options)
    if not task.is_scalar:
        return ScaledText(path, task, options)
    return (TableCapture if options["pattern"] is None else PatternCapture)(path, task, options)


@contextmanager
def parsed(capture: Recording) -> Iterator[Callable[[], Iterable[Batch]]]:
    """The capture is parsed once, into a scratch file. A lone batch stays in memory, with its caches."""
    with tempfile.TemporaryFile() as scratch:
        starts, any_specified = [], False
        for last in capture.batches():
            any_specified = any_specified or not last.free.all()
            starts.append(scratch.tell())
            pickle.dump(last.arrays, scratch)
        if not any_specified:
            if capture.doubts:
                raise InputError(f"{capture.path}: nothing was checked: {capture.doubts}")
            found = "only inputs whose result is unspecified" if starts else "no rows"
            raise InputError(f"{capture.path}: nothing was checked: it has {found}")

        def batch_at(start: int) -> Batch:
            scratch.seek(start)
            return replace(last, arrays=pickle.load(scratch))

        yield lambda: map(batch_at, starts) if len(starts) > 1 else [last]
