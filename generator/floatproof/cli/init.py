"""The command that starts a profile."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument

from floatproof.catalog.data import data_root
from floatproof.catalog.errors import InputError, choose
from floatproof.cli.terminal import say

_KINDS = ("python", "c", "program", "torch")
_PROFILE = "profile.yaml"


def init(
    kind: Annotated[
        str, Argument(help="What your code is: python, c, program, or torch for a quantizer.")
    ] = "python",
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
    *others, last = names = [file.name for file in templates]
    commands = [
        f"floatproof check {_PROFILE}",
        *(f"pytest {name}" for name in names if name.startswith("test_")),
    ]
    say(f"Wrote {', '.join(others)} and {last}. Next, run:\n\n  " + "\n  ".join(commands))
