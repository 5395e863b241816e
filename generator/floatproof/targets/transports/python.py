"""A user's Python function."""

import sys
from collections.abc import Callable, Iterator
from functools import reduce
from importlib import import_module, util
from pathlib import Path
from typing import Any

import numpy as np

from floatproof.catalog.errors import InputError
from floatproof.operations.task import Task
from floatproof.targets.base import Implementation, Offer, Target
from floatproof.targets.snippets import dtype_of, python_snippet, variable

# A copy to a device would make a view contiguous, so all the memory goes, and the view is made again there.
_ON_DEVICE = (
    "torch.from_numpy(x if x.base is None else x.base).view(torch.{dtype}).to({device!r})"
    ".as_strided(x.shape, [stride // x.itemsize for stride in x.strides])"
)


class PythonFunction(Implementation):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if isinstance(target.what, str):
            where, self._name = target.file, target.symbol
            self._function, module = _load(where, self._name, target.folder)
            self.version = str(module.__version__) if hasattr(module, "__version__") else None
            first = self._name.partition(".")[0]
            from_file = f"import runpy\n{first} = runpy.run_path({where!r})[{first!r}]"
            self._imports = from_file if where.endswith(".py") else f"from {where} import {first}"
        else:
            self._function, self._imports = target.what, ""
            self._name = getattr(target.what, "__name__", "").strip("<>").replace("lambda", "") or "convert"

    def offers(self, task: Task) -> Iterator[Offer]:
        # The arguments are written once, for the call and for the snippet.
        names = list(map(variable, task.operands))
        typed = zip(names, (one.format and dtype_of(one.format) for one in task.operands), strict=True)
        arguments = ", ".join(f"{name}.view({dtype})" if dtype else name for name, dtype in typed)
        if task.takes_text:
            arguments = f"{names[0]}.astype(str)"
        namespace, imports = {"np": np, "function": self._function}, self._imports
        if self._torch_device(task):
            arguments = _ON_DEVICE.format(device=self.target.device, dtype=task.source.names["torch"])
            namespace["torch"], imports = import_module("torch"), f"import torch\n{imports}"
        calling = f"np.array(function({arguments}), float)" if task.gives_values else f"function({arguments})"
        call = eval(f"lambda {', '.join(names)}: {calling}", namespace)
        yield Offer(call, python_snippet(task, imports, f"print({self._name}({arguments}))"), task.setting)

    def _torch_device(self, task: Task) -> bool:
        """Whether the function gets torch's tensors."""
        device = self.target.device
        if not task.takes_tensors and device not in (None, "cpu"):
            raise InputError("a Python function takes --device only for whole tensors, with --tensors")
        if not (task.takes_tensors and device):
            return False
        if "torch" not in task.source.names:
            raise InputError(f"--device hands over torch's tensors, and torch has no {task.source.name}")
        try:
            self.device = import_module("floatproof.targets.libraries.torch").device_name(device)
        except ImportError:
            raise InputError("--device hands over torch's tensors: pip install torch") from None
        return True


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
