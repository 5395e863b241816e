"""Scratch folders beside an output. Each has a lock file, which tells a live run's from a killed one's."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_PREFIX, _SUFFIX = ".floatproof-", ".lock"
_MARK = b"Floatproof is writing to the folder of this name, or was killed while it did.\n"


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A scratch folder on the destination's file system, so that publishing is only renaming."""
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(parent)
    with tempfile.NamedTemporaryFile(buffering=0, prefix=_PREFIX, suffix=_SUFFIX, dir=parent) as lock:
        # The mark comes second, so that no other run can take this one for dead.
        if _take(lock):
            lock.write(_MARK)
        folder = Path(lock.name).resolve().with_suffix("")
        folder.mkdir(0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder)


def _remove_abandoned(parent: Path) -> None:
    for path in parent.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError), path.open("r+b") as lock:
            if lock.read(len(_MARK)) == _MARK and _take(lock):
                shutil.rmtree(path.with_suffix(""), ignore_errors=True)
                path.unlink()


def _take(lock: IO[bytes]) -> bool:
    """False if another process holds the lock, or the system has no locks."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
