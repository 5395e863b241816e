"""Runs the scripts in this folder, which load the converter without a browser."""

import json
import subprocess
from pathlib import Path

from tests.support import needs


def node(script, *arguments, stdin=None):
    command = [needs("node"), Path(__file__).with_name(script), *arguments]
    done = subprocess.run(command, input=json.dumps(stdin), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
