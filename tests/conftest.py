import gc
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import settings

from floatproof.operations.bounded.reference import IntervalReference
from floatproof.operations.quantize.reference import QuantizerReference
from floatproof.operations.tensors import shapes
from floatproof.operations.tensors.reference import TensorReference
from floatproof.sources import positions
from tests.support import COMMAND, EXAMPLES, IN_CI, MANUAL, ROOT, needs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Gives each file, or each `xdist_group`, to one worker, so that what its tests share is made once.

    The groups with the most slow tests go first, and the quick ones keep both workers busy to the end.
    """
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))
    groups = {item: item.get_closest_marker("xdist_group").args[0] for item in items}
    slow_tests = Counter(groups[item] for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: (-slow_tests[groups[item]], groups[item]))


def pytest_collection_finish():
    # The modules and the thousands of tests live to the end, so no collection of garbage need walk them.
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _no_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _no_skips_in_ci((yield))


def _no_skips_in_ci(report):
    """.ci/run installs everything, so a skip means a missing step. Only hardware cannot be installed."""
    if report.skipped and IN_CI and "hardware:" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def examples(tmp_path):
    """A scratch copy of the manual's examples."""
    return shutil.copytree(EXAMPLES, tmp_path / "examples")


@pytest.fixture
def kernels(monkeypatch):
    """Even for the smallest arrays."""
    pytest.importorskip("numba")
    monkeypatch.setenv("FLOATPROOF_KERNELS", "always")


@pytest.fixture(params=["numpy", pytest.param("kernels", marks=pytest.mark.kernels)])
def each_path(request, monkeypatch):
    if request.param == "kernels":
        request.getfixturevalue("kernels")
    else:
        monkeypatch.setenv("FLOATPROOF_KERNELS", "never")


@pytest.fixture
def one_position(monkeypatch):
    """For targets that never look at a position: the pass over those takes nine tenths of a check."""
    monkeypatch.setattr(positions, "placements", lambda count, _: [positions.Placement(0, count)])


@pytest.fixture
def only_the_verdict(monkeypatch):
    """For tests that ask for no cause: the search for one takes most of a failing check."""
    for reference in (QuantizerReference, TensorReference, IntervalReference):
        monkeypatch.setattr(reference, "models", lambda self, sample: ())


@pytest.fixture
def small_tensors(monkeypatch):
    """For targets whose faults show at any size: the large shapes hold nearly all the values of a check."""
    monkeypatch.setattr(shapes, "_ROUND", ((128, 128),))
    monkeypatch.setattr(shapes.ShapePlan, "sides", lambda self: ([1, 2, 33], [1, 31, 32, 33, 96, 129]))
    for series in ("wide", "tall", "peaks"):
        monkeypatch.setattr(shapes.ShapePlan, series, lambda self, taken: [])


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The command. In CI, it is installed as the quick start says, into an environment of its own."""
    if not IN_CI:
        yield COMMAND
        return
    needs("git")
    venv = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--quiet", "--no-compile"]
    (requirement,) = re.findall(
        r'^pip install "(.*)"$', (MANUAL / "quick-start.md").read_text(), re.MULTILINE
    )
    subprocess.run([*pip, requirement.replace("URL", f"file://localhost{ROOT}")], check=True)
    yield [venv / "bin/floatproof"]
    shutil.rmtree(venv)
