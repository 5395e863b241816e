"""A user's Python function."""

import sys
from collections.abc import Callable, Iterator
from functools import reduce
from importlib import import_module, util
from pathlib import Path
from typing import Any

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError
from floatproof.operations.task import Job
from floatproof.targets.base import Offer, Target, TargetSpec
from floatproof.targets.libraries.dtypes import dtype_of
from floatproof.targets.snippets import input_names, python_snippet


class PythonFunction(Target):
    def __init__(self, spec: TargetSpec) -> None:
        super().__init__(spec)
        if isinstance(spec.what, str):
            where, _, self._name = spec.what.rpartition(":")
            self._function, module = _load(where, self._name, spec.folder)
            self.version = str(module.__version__) if hasattr(module, "__version__") else None
            first = self._name.partition(".")[0]
            from_file = f"import runpy\n{first} = runpy.run_path({where!r})[{first!r}]"
            self._imports = from_file if where.endswith(".py") else f"from {where} import {first}"
        else:
            self._function, self._imports = spec.what, ""
            self._name = getattr(spec.what, "__name__", "").strip("<>").replace("lambda", "") or "convert"

    def offers(self, job: Job) -> Iterator[Offer]:
        native = dtype_of(job.source)

        def convert(first: Array, *rest: Array) -> Any:
            return self._function(first.view(native.type) if native else first, *rest)

        first, *rest = input_names(job)
        arguments = ", ".join([f"{first}.view({native.spelling})" if native else first, *rest])
        snippet = python_snippet(job, self._imports, f"print({self._name}({arguments}))", prints=False)
        yield Offer(convert, snippet, job.setting)


def _load(where: str, name: str, folder: Path) -> tuple[Callable[..., Any], Any]:
    file = folder / where
    if where.endswith(".py") and not file.is_file():
        raise InputError(f"{where}: no such file")
    # As `python file.py` and `python -m module` do, so that the target finds its own modules.
    sys.path.insert(0, str(file.parent if where.endswith(".py") else folder))
    try:
        module = _run_file(file) if where.endswith(".py") else import_module(where)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {where}: {type(error).__name__}: {error}") from None
    function = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), module)
    if not callable(function):
        raise InputError(f"{where} has no function {name}")
    return function, module


def _run_file(file: Path) -> Any:
    spec = util.spec_from_file_location(f"floatproof_target_{file.stem}", file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


TARGET = PythonFunction
