"""Turns a profile's keys into compiler arguments, and groups a run's C targets into builds."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from floatproof.catalog.errors import quoted
from floatproof.catalog.yamlfile import Place, YamlFile
from floatproof.operations.task import Task
from floatproof.targets.base import Build, BuildCache, Target
from floatproof.targets.c_call import Call, Form
from floatproof.targets.registry import module_for
from floatproof.targets.transports.c import has_valid_symbol
from floatproof.targets.transports.c_build import SOURCES
from floatproof.targets.transports.profile import Compiling

_FILES = (".so", ".dylib", ".a", ".o")


def is_source(target: Target) -> bool:
    return module_for(target) == "c" and target.file.endswith(SOURCES)


def extended(build: Build, keys: Compiling, file: YamlFile, place: Place) -> Build:
    """The build with the keys at this place in a profile. Raises InputError if a path leads nowhere."""
    flags, linking = [*build.flags, *map(os.path.expandvars, keys.compiler_flags)], [*build.linking]

    def path(key: str, name: str) -> Path:
        found = file.path.parent.resolve() / os.path.expandvars(name)
        if not found.exists():
            noun = "file" if key == "libraries" else "folder"
            raise file.error((*place, key), f"there is no {noun} {quoted(found, 200)}")
        return found

    flags += [f"-I{path('include_paths', name)}" for name in keys.include_paths]
    for folder in (path("library_paths", name) for name in keys.library_paths):
        linking += [f"-L{folder}", f"-Wl,-rpath,{folder}"]
    for name in keys.libraries:
        if _is_file(name):
            library = path("libraries", name)
            linking += [str(library), f"-Wl,-rpath,{library.parent}"]
        else:
            linking.append(name if name.startswith("-") else f"-l{name}")
    return Build(tuple(flags), tuple(linking))


def _is_file(library: str) -> bool:
    return not library.startswith("-") and ("/" in library or ".so." in library or library.endswith(_FILES))


def linked_files(build: Build) -> list[Path]:
    return [Path(argument) for argument in build.linking if not argument.startswith("-")]


def sharing_builds(planned: list[tuple[Target, list[Task]]]) -> list[tuple[Target, list[Task]]]:
    """The planned targets, where all those in one file with the same options share one build."""
    calls: dict[tuple[Path, Build] | None, dict[Call, None]] = defaultdict(dict)
    keys = [_key(target) for target, _ in planned]
    for key, (target, tasks) in zip(keys, planned, strict=True):
        if not key:
            continue
        for task in tasks:
            call = Call.of(target.symbol, task, target.array)
            if call.form is Form.SCALAR or is_source(target):
                calls[key][call] = None
    builds = {key: replace(key[1], calls=tuple(its), cache=BuildCache()) for key, its in calls.items() if key}
    return [
        (replace(target, build=builds[key]) if key in builds else target, tasks)
        for key, (target, tasks) in zip(keys, planned, strict=True)
    ]


def _key(target: Target) -> tuple[Path, Build] | None:
    is_valid = module_for(target) == "c" and has_valid_symbol(target)
    return (Path(os.path.normpath(target.folder / target.file)), target.build) if is_valid else None
