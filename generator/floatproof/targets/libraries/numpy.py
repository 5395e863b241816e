from collections.abc import Iterator
from types import ModuleType

import numpy as np

from floatproof.operations.arithmetic.base import Arithmetic
from floatproof.operations.task import Task
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.libraries.common import (
    CONSTANTS,
    DIAGONALS,
    IN_TILES,
    functions_for,
    is_in_one_format,
    missing_blocks,
    missing_rounding,
    missing_type,
    notes_on,
)
from floatproof.targets.snippets import dtype_of, python_offer


class NumPy(Implementation):
    version: str | None = np.__version__
    extension: ModuleType | None = None

    @property
    def _imports(self) -> str:
        return f"import {self.extension.__name__}" if self.extension else ""

    def lack(self, task: Task) -> str | None:
        library = self.extension.__name__ if self.extension else "NumPy"
        if task.op == "fma":
            return f"{library} has no fused multiply-add"
        if task.method == "function" and not hasattr(np, task.op):
            return f"{library} has no {task.op}"
        return (
            missing_type(task, library, lambda format: dtype_of(format, self.extension))
            or missing_blocks(task, library)
            or missing_rounding(task, "astype")
        )

    def convert(self, task: Task) -> Iterator[Offer]:
        source, to = dtype_of(task.source, self.extension), dtype_of(task.to, self.extension)
        if source and to:
            yield python_offer(task, self._imports, f"y = x.view({source}).astype({to})")

    convert_integer = convert

    def arithmetic(self, task: Arithmetic) -> Iterator[Offer]:
        if dtype := dtype_of(task.source, self.extension):
            arguments = ", ".join(f"{name}.view({dtype})" for name in task.names)
            for setting, function in functions_for(task):
                yield python_offer(
                    task,
                    self._imports,
                    f"y = np.{function}({arguments})",
                    setting=setting,
                    notes=notes_on(task),
                )

    def function(self, task: Task) -> Iterator[Offer]:
        if (
            (dtype := dtype_of(task.source, self.extension))
            and is_in_one_format(task)
            and hasattr(np, task.op)
        ):
            yield python_offer(task, self._imports, f"y = np.{task.op}(a.view({dtype}))")

    def dot(self, task: Task) -> Iterator[Offer]:
        if is_in_one_format(task) and (dtype := dtype_of(task.source)):
            line = f"y = left.view({dtype}) @ right.view({dtype}).mT + addends.view({dtype})[:, :, None]"
            yield python_offer(task, "", *IN_TILES, line, DIAGONALS)

    def parse(self, task: Task) -> Iterator[Offer]:
        if dtype := dtype_of(task.to, self.extension):
            yield python_offer(
                task, self._imports, f"y = np.array(list(map({dtype}, text.astype(str).tolist())))"
            )

    def constants(self, task: Task) -> Iterator[Offer]:
        if (dtype := dtype_of(task.source, self.extension)) and dtype_of(task.to) == "np.float64":
            setup = f"info = {dtype.partition('.')[0]}.finfo({dtype})"
            yield python_offer(task, self._imports, CONSTANTS, setup=setup)
