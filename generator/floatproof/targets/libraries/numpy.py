from collections.abc import Iterator
from types import ModuleType

import numpy as np

from floatproof.operations.task import Job
from floatproof.targets.base import Offer, Target
from floatproof.targets.libraries.dtypes import dtype_of
from floatproof.targets.snippets import python_snippet


class NumPy(Target):
    version: str | None = np.__version__
    extension: ModuleType | None = None

    def offers(self, job: Job) -> Iterator[Offer]:
        source, target = dtype_of(job.source, self.extension), dtype_of(job.target, self.extension)
        if source and target:
            line = f"y = x.view({source.spelling}).astype({target.spelling})"
            imports = f"import {self.extension.__name__}" if self.extension else ""
            yield Offer(lambda x: x.view(source.type).astype(target.type), python_snippet(job, imports, line))


TARGET = NumPy
