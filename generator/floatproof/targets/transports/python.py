"""A user's Python function."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError, choose
from floatproof.operations.batch import Column
from floatproof.operations.task import Task
from floatproof.targets.base import Implementation, Offer, Target
from floatproof.targets.failure import Refusal
from floatproof.targets.snippets import dtype_of, label_of, printing, python_snippet, variable
from floatproof.targets.transports.python_loading import load_function

# A copy to a device would make a view contiguous, so all the memory goes, and the view is made again there.
_VIEW_ON_DEVICE = (
    "torch.from_numpy({x} if {x}.base is None else {x}.base).view(torch.{dtype}).to({device!r})"
    ".as_strided({x}.shape, [stride // {x}.itemsize for stride in {x}.strides], "
    "0 if {x}.base is None else ({x}.ctypes.data - {x}.base.ctypes.data) // {x}.itemsize)"
)
_ON_DEVICE = (
    "torch.empty_strided({name}.shape, [stride // {name}.itemsize for stride in {name}.strides], "
    "dtype=torch.{dtype}, device={device!r}).copy_(torch.from_numpy({name}){view})"
)
_AS_CODES = """def as_codes(y):
    if hasattr(y, "untyped_storage"):  # a torch tensor, whose type NumPy may lack
        return np.frombuffer(bytes(y.cpu().flatten().clone().untyped_storage()), f"u{y.element_size()}")
    return np.ravel(y).view(f"u{np.ravel(y).itemsize}")"""


class PythonFunction(Implementation):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if isinstance(target.what, str):
            where, self._name = target.file, target.symbol
            self._function, module = load_function(where, self._name, target.folder)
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
        namespace, imports = {"np": np, "function": self._in_order(task)}, self._imports
        if task.takes_text:
            arguments = f"{names[0]}.astype(str)"
        elif self.target.device:
            arguments = ", ".join(self._as_tensor(column) for column in task.operands)
            namespace["torch"], imports = self._torch(self.target.device), f"import torch\n{imports}"
        else:
            typed = zip(
                names, (column.format and dtype_of(column.format) for column in task.operands), strict=True
            )
            arguments = ", ".join(f"{name}.view({dtype})" if dtype else name for name, dtype in typed)
        calling = f"np.array(function({arguments}), float)" if task.gives_values else f"function({arguments})"
        call = eval(f"lambda {', '.join(names)}: {calling}", namespace)
        if self.target.device and task.has_axes:
            call = partial(_without_reversed_views, call)
        lines = self._printing(task, f"{self._name}({arguments})")
        yield Offer(call, python_snippet(task, imports, *lines), task.setting)

    def _printing(self, task: Task, call: str) -> list[str]:
        """A snippet's last lines. They print a block as codes in hex, and anything else as it comes."""
        if not any(column.width or label_of(column, task) for column in task.results):
            return [f"print({call})"]
        if len(task.results) == 1:
            return [_AS_CODES, *printing(task, task.results[0], f"as_codes({call})")]
        lines = [_AS_CODES, f"results = [as_codes(result) for result in {call}]"]
        for index, column in enumerate(self._returned(task)):
            condition = f"if len(results) > {index}: " * column.is_optional
            lines += [condition + line for line in printing(task, column, f"results[{index}]")]
        return lines

    def _torch(self, device: str) -> ModuleType:
        try:
            self.device = import_module("floatproof.targets.libraries.torch").device_name(device)
        except ImportError:
            raise InputError("--device needs torch: pip install torch") from None
        return import_module("torch")

    def _as_tensor(self, column: Column) -> str:
        """The expression for an operand in its format's torch type or, where torch has none, as codes."""
        format, device = column.format, self.target.device
        # torch's FP4 type holds pairs.
        dtype = format.names.get("torch") if format and format.bits >= 8 else None
        if column.axes:
            if not dtype and column.bits > 8:
                raise InputError(f"--device passes torch tensors, but torch has no {format and format.name}")
            return _VIEW_ON_DEVICE.format(x=variable(column), device=device, dtype=dtype or "uint8")
        view = f".view(torch.{dtype})" if dtype else ""
        # torch has few operators for its wider unsigned types.
        dtype = dtype or ("uint8" if column.bits <= 8 else "int64")
        return _ON_DEVICE.format(name=variable(column), dtype=dtype, device=device, view=view)

    def _returned(self, task: Task) -> list[Column]:
        """The results in the order that --returns gives, or else in the usual order."""
        returns, usual = self.target.returns, {column.name: column for column in task.results}
        if returns is None:
            return task.results
        listed = returns.strip("() ").split(",") if isinstance(returns, str) else returns
        required = [column.name for column in task.results if not column.is_optional]
        order = [choose("result", name, usual) for name in listed]
        if sorted(order) not in (sorted(usual), sorted(required)):
            raise InputError(f"--returns must name each result once. They are {', '.join(usual)}.")
        return [usual[name] for name in order]

    def _in_order(self, task: Task) -> Callable[..., Any]:
        """The function, with its results put in the usual order if --returns gives another."""
        if self.target.returns is None:
            return self._function
        order, usual = (
            [column.name for column in columns] for columns in (self._returned(task), task.results)
        )

        def reordered(*operands: Any) -> Any:
            answer = self._function(*operands)
            if not isinstance(answer, tuple | list) or len(answer) < len(order):
                return answer
            named = dict(zip(order, answer, strict=False))
            return (*(named[name] for name in usual if name in named), *answer[len(order) :])

        return reordered


def _without_reversed_views(call: Callable[..., Any], *operands: Array) -> Any:
    if any(min(operand.strides) < 0 for operand in operands):
        raise Refusal("raised", "torch has no negative strides")
    return call(*operands)
