"""Floatproof as a new user gets it: installed outside the checkout. test_build.py builds the site with it."""

import subprocess

import pytest

from tests.support import IN_CI

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("site"),
    pytest.mark.skipif(not IN_CI, reason="it downloads, so only .ci/run runs it"),
]


def test_checks_outside_the_checkout(installed, examples):
    subprocess.run([*installed, "check", "profile.yaml"], cwd=examples, check=True)
    fp7 = ["check", "fp7.c:to_fp7", "--to", "fp7", "--catalog", "mine.yaml"]
    subprocess.run([*installed, *fp7], cwd=examples, check=True)
    missing = subprocess.run(
        [*installed, "check", "torch"], cwd=examples, capture_output=True, text=True, check=False
    )
    assert missing.returncode == 2 and "pip install torch" in missing.stderr
