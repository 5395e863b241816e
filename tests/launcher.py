"""Imports a package once, and forks for each request: a real process, without the time of its imports.

    python -m tests.launcher PACKAGE

It reads one request a line, as JSON, and answers each with the exit status. A request's arguments are Python
code after `-c`, or else those of the command `floatproof`. The child in which that command runs a target
is a fork too. Tests that use `COMMAND` or the Python API start theirs as users do.
"""

import atexit
import gc
import json
import os
import pkgutil
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from functools import partial
from importlib import import_module

exit_status = None
"""In a fork, the status that its work ended with. None after an exception, which Python itself reports."""


def preload_floatproof():
    """Imports all that a command may import, but for the libraries under test and the compiled kernels."""
    package = import_module("floatproof")
    for module in pkgutil.walk_packages(package.__path__, "floatproof."):
        if not {"libraries", "compiled", "__main__"} & set(module.name.split(".")):
            with suppress(ImportError):
                import_module(module.name)
    for name in ("numpy.ma", "rich.console", "rich.table"):
        import_module(name)
    package.get_format("float32")
    subprocess.Popen = ForkingPopen


class ForkingPopen(subprocess.Popen):
    """Starts a worker's child without a new interpreter, unless another thread might hold a lock."""

    def __init__(self, arguments, *others, **options):
        if "floatproof.workers.child" in arguments and threading.active_count() == 1:
            sys.stdout.flush()
            options["preexec_fn"] = partial(become_child, *options["pass_fds"])
        super().__init__(arguments, *others, **options)


def become_child(connection):
    # The parent's objects must not be collected here: they would close descriptors that are in new use.
    gc.freeze()
    # Popen waits until its own pipe closes, as it would on exec.
    os.closerange(3, connection)
    os.closerange(connection + 1, 1024)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    sys.path.pop(0)
    sys.argv[1:] = [str(connection)]
    try:
        import_module("floatproof.workers.child").main()
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def become(arguments, cwd, env, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND), descriptor)
    if arguments[:1] == ["-c"]:
        exec(arguments[1], {"__name__": "__main__"})
        sys.exit()
    sys.argv[1:] = arguments
    import_module("floatproof.cli").main()


@atexit.register
def exit_without_teardown():
    """Runs after every other exit handler. To free each object, a fork would first have to copy it."""
    if isinstance(exit_status, int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit_status)


# A library may print as it loads, so the answers get a stream of their own.
answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
if sys.argv[1] == "floatproof":
    preload_floatproof()
else:
    import_module(sys.argv[1])
# Otherwise each fork's collector walks, and so copies, every object.
gc.freeze()
for line in sys.stdin:
    if not (child := os.fork()):
        try:
            become(**json.loads(line))
        except SystemExit as exiting:
            exit_status = exiting.code or 0
            raise
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=answers, flush=True)
exit_status = 0
