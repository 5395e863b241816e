"""What every target is: a list of offers, each a function from arrays of codes to arrays of codes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from floatproof.arrays.bits import Array
from floatproof.operations.parameters import Setting
from floatproof.operations.task import Job

NO_SWITCH = Setting()


@dataclass(frozen=True)
class TargetSpec:
    """All that it takes to open a target, in this process or another."""

    what: str | Callable[..., Any]
    folder: Path
    array: bool = False
    binary: bool = False
    device: str | None = None


class Offer(NamedTuple):
    convert: Callable[..., Any]
    snippet: Callable[[Sequence[Array]], str]
    """From inputs, to code that converts them without Floatproof and prints the results in hex."""
    setting: Setting = NO_SWITCH
    placements: str = "strided"
    """Which arrays it can tell apart: "none", "contiguous" or "strided"."""


class Target:
    version: str | None = None
    device: str | None = None
    chunk = 1 << 18
    """The inputs in one call of an exhaustive check."""

    def __init__(self, spec: TargetSpec) -> None:
        self.spec = spec

    def offers(self, job: Job) -> Iterable[Offer]:
        """One offer for each position of the library's switches. Making one must cost little."""
        raise NotImplementedError

    def notes(self, job: Job) -> list[str]:
        """What a reader of the result must know about how the target was driven."""
        return []
