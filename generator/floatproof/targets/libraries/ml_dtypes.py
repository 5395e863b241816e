from collections.abc import Iterator

import ml_dtypes

from floatproof.operations.convert.operation import Convert
from floatproof.targets.base import Offer
from floatproof.targets.libraries.numpy import NumPy


class MlDtypes(NumPy):
    version = ml_dtypes.__version__
    extension = ml_dtypes

    def convert(self, task: Convert) -> Iterator[Offer]:
        if "ml_dtypes" in task.source.names or "ml_dtypes" in task.to.names:
            yield from super().convert(task)
