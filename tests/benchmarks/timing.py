"""Clocks and rows for the benchmarks. Everything runs on one core, unless it asks for two."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

CORES = sorted(os.sched_getaffinity(0))
# Before any library starts its threads.
os.sched_setaffinity(0, CORES[:1])
PROBE = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(-1)[2])"


@contextmanager
def environment(cores=1, kernels="auto"):
    os.sched_setaffinity(0, CORES[:cores])
    os.environ["FLOATPROOF_KERNELS"] = kernels
    yield
    os.sched_setaffinity(0, CORES[:1])
    del os.environ["FLOATPROOF_KERNELS"]


def on_two_cores(work):
    return environment(cores=2)(work)


def without_kernels(work):
    return environment(kernels="never")(work)


def runs(*works, repeats=5):
    """The seconds of each one's runs. They take turns, so that a slow minute does not fall on one alone."""
    times = [[] for _ in works]
    for _ in range(repeats):
        for work, own in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            own.append(time.perf_counter() - start)
    return times


def best(*works, repeats=5):
    return [min(times) for times in runs(*works, repeats=repeats)]


class Process:
    """A run of Python, which keeps the peak memory in MB of its largest process."""

    def __init__(self, *arguments):
        self.line, self.peak = [sys.executable, *map(str, arguments)], 0

    def __call__(self):
        output = subprocess.check_output([sys.executable, "-S", "-c", PROBE, *self.line])
        self.peak = int(output.split()[-1]) / 1024


def command(*arguments):
    return Process("-m", "floatproof", *arguments)


def row(work, figures, ratio=None):
    print(f"| {work} | {figures} | {'' if ratio is None else f'{ratio:.2f}×'} |", flush=True)


def command_row(work, *arguments, repeats=1):
    process = command(*arguments)
    (taken,) = best(on_two_cores(process), repeats=repeats)
    row(work, f"{taken:.2f} s, {process.peak:.0f} MB")
