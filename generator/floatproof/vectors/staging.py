"""Scratch folders beside an output. Each has a lock file, which tells a live run's from a killed one's."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_STAGING_PREFIX = ".floatproof-"
_ANY_STAGING_FOLDER = _STAGING_PREFIX + "[0-9a-f]" * 32


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A scratch folder on the destination's file system, so that publishing is only renaming.

    It is locked while in use, so one without a lock was left by a killed run, and the next run removes it.
    """
    parent.mkdir(parents=True, exist_ok=True)
    for other in parent.glob(_ANY_STAGING_FOLDER):
        with _locking(other) as is_abandoned:
            if is_abandoned:
                shutil.rmtree(other, ignore_errors=True)
    folder = parent.resolve() / f"{_STAGING_PREFIX}{uuid.uuid4().hex}"
    # The lock comes before the folder, so that no other run can take this one for dead.
    with _locking(folder):
        folder.mkdir(0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder)


@contextmanager
def _locking(folder: Path) -> Iterator[bool]:
    """Hold the lock beside a folder. Gives False if another process has it, or the file system has none."""
    path = folder.with_name(f"{folder.name}.lock")
    lock = FileLock(path, timeout=0)
    with suppress(OSError, NotImplementedError):
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        lock.release()
        if not folder.exists():
            with suppress(OSError):
                path.unlink()
