import signal
from typing import Any

_SIGNALS = {number.value: number.name for number in signal.Signals}


class TargetFailure(Exception):
    """The target gave no usable answer. `how` is raised, crashed, hung, garbled or unusable.

    Once its cause has been searched for, it is located, and has an example if one case causes it.
    """

    def __init__(self, how: str, message: str, *examples: Any) -> None:
        super().__init__(how, message, *examples)
        self.how, self.message, self.examples = how, message, examples


class TargetException(TargetFailure):
    """One of Python's, which leaves the target running."""


def exit_failure(status: int) -> TargetFailure:
    """A failed assertion and an exit with a status are how C and programs raise."""
    if status >= 0:
        return TargetFailure("raised", f"it exited with status {status}")
    how = "raised" if -status == signal.SIGABRT else "crashed"
    return TargetFailure(how, f"it crashed: {signal.strsignal(-status)} ({_SIGNALS.get(-status, -status)})")
