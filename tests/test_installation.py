"""Floatproof as a new user gets it: with only what the README or the quick start installs.

Installing downloads, so only .ci/run does it. Elsewhere the pages run in the tests' own environment.
test_build.py builds the site with the quick start's installation.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.pages import PROGRAMS, follow, run
from tests.support import IN_CI, MANUAL, ROOT, needs

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]


def test_the_quick_start(installed, examples):
    assert "\ncd examples\n" in (MANUAL / "quick-start.md").read_text() and examples.name == "examples"
    follow(MANUAL / "quick-start.md", examples, Path(installed[0]).parent)


def test_the_readme(tmp_path):
    needs("cc")
    readme = (ROOT / "README.md").read_text()
    block = re.search(r"```shell\n(.*?)```", readme, re.DOTALL)[1]
    install, *_, enter = (line.partition("#")[0].strip() for line in block.splitlines())
    clone, programs = ROOT, PROGRAMS
    if IN_CI:
        clone, programs = tmp_path / "clone", tmp_path / "clone" / ".venv" / "bin"
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        *installing, building = run(f"MAKEFLAGS= MAKELEVEL= {install} --dry-run", clone).stdout.splitlines()
        assert building == ".venv/bin/floatproof build"
        done = run(" && ".join(["export PIP_COMPILE=false", *installing]), clone)
        assert done.returncode == 0, done.stderr
    rows = re.findall(r"\| `(floatproof .*?)` \| (.*) \|", readme)
    assert len(rows) == 6 and enter.startswith("source .venv/bin/activate && cd ")
    folder = clone / enter.split()[-1]
    if not IN_CI:
        folder = shutil.copytree(folder, tmp_path / "examples")
    for command, outcome in rows:
        done = run(command, folder, programs)
        assert done.returncode == int("bug" in outcome), done.stderr
        assert [words for words in re.findall("`(.*?)`", outcome) if words not in done.stdout] == []


@pytest.mark.skipif(not IN_CI, reason="it downloads, so only .ci/run runs it")
def test_checks_outside_the_checkout(installed, examples):
    subprocess.run([*installed, "check", "profile.yaml"], cwd=examples, check=True)
    fp7 = ["check", "fp7.c:to_fp7", "--to", "fp7", "--catalog", "mine.yaml"]
    subprocess.run([*installed, *fp7], cwd=examples, check=True)
    for arguments, command in [
        ("check torch", "pip install torch"),
        ("check numpy --exhaustive --scheduler tcp://127.0.0.1:1", "pip install 'floatproof[dask]'"),
    ]:
        missing = run(f"floatproof {arguments}", examples, installed[0].parent)
        assert missing.returncode == 2 and command in missing.stderr
