"""A runner that is told to stop ends at once and quietly, and takes its target's processes with it."""

import signal
import subprocess
import sys
import time

import pytest

from tests.support import BF16, needs, wait_until

pytestmark = pytest.mark.slow

SWEEP = ["--exhaustive", "--jobs", "2"]
STUCK = """
import ctypes, os, subprocess
from converters import to_bf16

def f(x):
    if len(x) < {stuck_from}:
        return to_bf16(x)
    helper = subprocess.Popen(["sleep", "100"])
    with open("pids", "a") as pids:
        pids.write(f"{{os.getpid()}} {{helper.pid}} ")
    ctypes.PyDLL(None).sleep(100)
"""
RUNNER = """
import signal, time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from floatproof.cli import main

def slowed(function):
    return lambda *arguments: time.sleep(0.05) or function(*arguments)

signal.signal(signal.SIGINT, signal.default_int_handler)
{delay}
main()
"""


def is_running(pid):
    state = subprocess.run(
        [needs("ps"), "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False
    ).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def stopped(folder, how, options, delay=""):
    """The runner's status and stderr, once it and the target's processes have ended."""
    (folder / "stuck.py").write_text(STUCK.format(stuck_from=2**16 if options else 0))
    command = [sys.executable, "-c", RUNNER.format(delay=delay), "check", "stuck.py:f"]
    command += [*BF16, "--timeout", "100", *options]
    pids = folder / "pids"
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as runner:
        try:
            wait_until(lambda: pids.exists() and pids.read_text())
            time.sleep(0.3 if delay else 0)
            runner.send_signal(how)
            stderr = runner.communicate(timeout=60)[1]
        finally:
            runner.kill()
    wait_until(lambda: not any(map(is_running, pids.read_text().split())))
    return runner.returncode, stderr.strip()


@pytest.mark.parametrize(
    ("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
@pytest.mark.parametrize("options", [[], SWEEP], ids=["vectors", "sweep"])
def test_stopping_the_runner_leaves_no_child(examples, options, how, status):
    assert stopped(examples, how, options) == (status, "")


@pytest.mark.parametrize("step", ["Connection._close", "ThreadPoolExecutor.submit"])
def test_a_stop_is_clean_while_threads_close_children_or_tasks_are_still_queued(examples, step):
    delay = f"{step} = slowed({step})"
    assert stopped(examples, signal.SIGTERM, SWEEP, delay) == (143, "")
