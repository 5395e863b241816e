"""The files that a target is made of, found without running it."""

import re
import shlex
import shutil
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from floatproof.targets.base import Target
from floatproof.targets.registry import module_for


def files_of(target: Target) -> list[Path]:
    what, kind = str(target.what), module_for(target)
    where = target.file
    if kind == "program":
        names = _words_of(what.removeprefix("exec:"))
    elif kind == "python" and not where.endswith(".py"):
        names = _module_files(where, target.folder)
    else:
        names = [where]
    found = []
    for name in names:
        # A command's argument may be too long to be a path.
        with suppress(OSError):
            if (target.folder / name).is_file():
                found.append(target.folder / name)
    return found


def _words_of(command: str) -> list[str]:
    """The program, and whatever may name a file, as in `--rom=table.hex` or `sh -c './sim <in.txt'`."""
    words = re.split(r"""[\s'"=<>|;&()]+""", command)
    with suppress(ValueError, IndexError):
        program, *arguments = shlex.split(command)
        words += [program, shutil.which(program) or "", *arguments]
    return words


def _module_files(module: str, folder: Path) -> list[str]:
    origins, places = [], [str(folder), *sys.path]
    for name in module.split("."):
        if found := PathFinder.find_spec(name, places):
            origins.append(found.origin or "")
            places = list(found.submodule_search_locations or ())
    return origins
