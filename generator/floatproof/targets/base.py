"""The base classes of targets. For each task, a target offers functions on arrays of codes."""

import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from floatproof.arrays.bits import Array
from floatproof.exact.mode import Leeway
from floatproof.operations.task import Task
from floatproof.reports.schema import Setting
from floatproof.targets.c_call import Call

_NUMERIC_PACKAGES = (
    "numpy",
    "ml_dtypes",
    "torch",
    "torchao",
    "triton",
    "jax",
    "jaxlib",
    "tensorflow",
    "onnx",
)
DEFAULT_TIMEOUT = 60.0
NO_SWITCH = Setting()


class BuildCache:
    """Where the first process to compile leaves its library for the later ones.

    The folder goes with this object, and not with its copies in other processes.
    """

    def __init__(self) -> None:
        self.library = Path(tempfile.mkdtemp(prefix="floatproof-"), "loop.so")
        weakref.finalize(self, shutil.rmtree, self.library.parent, ignore_errors=True)


@dataclass(frozen=True)
class Build:
    """How a C or C++ file is compiled, and for which calls."""

    flags: tuple[str, ...] = ()
    linking: tuple[str, ...] = ()
    """The arguments that follow the source."""
    calls: tuple[Call, ...] = ()
    cache: BuildCache | None = None


@dataclass(frozen=True)
class Target:
    """A target as the user named it: enough to open an Implementation, in this process or another."""

    what: str | Callable[..., Any]
    folder: Path
    array: bool = False
    binary: bool = False
    keep_alive: bool = False
    device: str | None = None
    returns: str | Sequence[str] | None = None
    """The order of a Python function's results, if it is not the usual one."""
    timeout: float = DEFAULT_TIMEOUT
    entry: str | None = None
    """The target's name in a profile, if it comes from one."""
    build: Build = Build()

    @property
    def file(self) -> str:
        """The first part of `file:symbol`, which may be a module."""
        return self._parts[0]

    @property
    def symbol(self) -> str:
        return self._parts[1]

    @property
    def _parts(self) -> tuple[str, str]:
        """Split at the last colon that is not half of C++'s `::`."""
        match = re.fullmatch(r"(.*[^:]):(?!:)(.*)", str(self.what), re.DOTALL)
        return (match[1], match[2]) if match else ("", str(self.what))


class Offer(NamedTuple):
    call: Callable[..., Any]
    """A function from an array of codes for each operand to the results."""
    snippet: Callable[[Sequence[Array]], str]
    """A function from the operands to source code that prints the results in hex, without Floatproof."""
    setting: Setting = NO_SWITCH
    placements: str = "strided"
    """Which arrays the target can tell apart: "none", "contiguous" or "strided". A target that is slow
    for each call, or for each new length, says "few"."""
    notes: tuple[str, ...] = ()
    """What a reader of the result must know about how the target was driven."""
    call_on_many: Callable[[Sequence[Sequence[Array]]], list[Any]] | None = None
    """Answers many cases with axes at once, where a call is slow to start. An answer may be a failure."""
    promised: Leeway = Leeway(0)
    """What the library's own specification requires, where any other library has a choice."""


class Implementation:
    """A loaded target. It lives in the process that calls it."""

    version: str | None = None
    device: str | None = None
    chunk = 1 << 18
    """The cases in one call of a sweep."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.bound: dict[Task, Offer] = {}
        self.heartbeat: Callable[[], None] = lambda: None

    def offers(self, task: Task) -> Iterable[Offer]:
        """One offer for each position of the library's switches, from the method named after the task."""
        method = getattr(self, task.method, None)
        return method(task) if method else ()

    def dependencies(self) -> dict[str, str]:
        """The versions of what the target runs on, for a bug report. By default, the loaded packages."""
        loaded = (sys.modules[name] for name in _NUMERIC_PACKAGES if name in sys.modules)
        return {module.__name__: str(getattr(module, "__version__", "")) for module in loaded}

    def lack(self, task: Task) -> str | None:
        """The feature that the library is known to lack, for a task that got no offer. If in doubt, None."""
        return None

    def why_unsupported(self, task: Task) -> str:
        if lack := self.lack(task):
            return f"not in the library: {lack}"
        if task.gives_flags:
            return "Floatproof does not drive this check: it cannot read a library's exception flags"
        if any(True for _ in self.offers(task)):
            return (
                f"Floatproof does not drive the library with this setting ({task.setting}), though the "
                "library may support it"
            )
        return f"Floatproof does not drive this {task.noun}, though the library may support it"
