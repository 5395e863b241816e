import signal

_SIGNALS = {number.value: number.name for number in signal.Signals}


class TargetFailure(Exception):
    """The target gave no usable answer. `how` is raised, crashed, hung, garbled or unusable."""

    def __init__(self, how: str, message: str) -> None:
        super().__init__(how, message)
        self.how, self.message = how, message


def exit_failure(status: int) -> TargetFailure:
    """A failed assertion and an exit with a status are how C and programs raise."""
    if status >= 0:
        return TargetFailure("raised", f"it exited with status {status}")
    how = "raised" if -status == signal.SIGABRT else "crashed"
    return TargetFailure(how, f"it crashed: {signal.strsignal(-status)} ({_SIGNALS.get(-status, -status)})")
