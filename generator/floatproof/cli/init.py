"""The command that starts a profile."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument

from floatproof.catalog.data import data_root
from floatproof.catalog.errors import InputError, choose
from floatproof.cli.terminal import say

_KINDS = ("python", "c", "program")
_PROFILE = "profile.yaml"


def init(
    kind: Annotated[str, Argument(help="What your converter is: python, c or program.")] = "python",
) -> None:
    """Write a commented profile and a converter that passes, to replace with your own."""
    folder = data_root() / "templates" / "init" / choose("kind", kind, _KINDS)
    templates = sorted(file for file in folder.iterdir() if file.is_file())
    if taken := [file.name for file in templates if os.path.lexists(file.name)]:
        raise InputError(
            f"nothing was written, since this folder already has {' and '.join(taken)}. Run init in another."
        )
    for template in templates:
        with Path(template.name).open("xb") as copy:
            copy.write(template.read_bytes())
    say(f"Wrote {' and '.join(file.name for file in templates)}. Next, run:\n\n  floatproof check {_PROFILE}")
