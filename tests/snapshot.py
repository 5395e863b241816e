"""Saves every report and every command's output that the tests cause, to compare two commits with `diff -r`.

SNAPSHOT=FOLDER pytest -p tests.snapshot
"""

import json
import os
import re
from functools import wraps
from pathlib import Path

import pytest

import floatproof
from tests import support

_seen = []


def _stable(report):
    return {key: value for key, value in report.items() if key != "environment"}


def _saving_reports(function):
    @wraps(function)
    def saving(*arguments, **options):
        report = function(*arguments, **options)
        _seen.append(_stable(json.loads(report.to_json())))
        return report

    return saving


def _saving_output(run):
    def saving(*arguments, cwd=None, env=None):
        done = run(*arguments, cwd=cwd, env=env)
        _seen.append([done.returncode, *done.stdout.splitlines(), *done.stderr.splitlines()])
        if cwd and "report.json" in arguments and done.returncode < 2:
            _seen.append(_stable(json.loads((cwd / "report.json").read_text())))
        return done

    return saving


floatproof.check = _saving_reports(floatproof.check)
floatproof.assert_conforms = _saving_reports(floatproof.assert_conforms)
floatproof.audit = _saving_reports(floatproof.audit)
support.floatproof = _saving_output(support.floatproof)


@pytest.fixture(autouse=True)
def _snapshot(request, tmp_path):
    _seen.clear()
    yield
    text = json.dumps(_seen, indent=1).replace(str(tmp_path), "TMP").replace(str(support.ROOT), "ROOT")
    name = re.sub(r"[^\w.-]+", "_", request.node.nodeid.replace(str(support.ROOT), ""))[-200:]
    Path(os.environ["SNAPSHOT"]).mkdir(parents=True, exist_ok=True)
    Path(os.environ["SNAPSHOT"], f"{name}.json").write_text(text + "\n")
