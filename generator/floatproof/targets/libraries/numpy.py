from collections.abc import Iterator
from types import ModuleType

import numpy as np

from floatproof.operations.convert.operation import Convert
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.snippets import dtype_of, python_offer


class NumPy(Implementation):
    version: str | None = np.__version__
    extension: ModuleType | None = None

    def convert(self, task: Convert) -> Iterator[Offer]:
        source, to = dtype_of(task.source, self.extension), dtype_of(task.to, self.extension)
        if source and to:
            imports = f"import {self.extension.__name__}" if self.extension else ""
            yield python_offer(task, imports, f"y = x.view({source}).astype({to})")
