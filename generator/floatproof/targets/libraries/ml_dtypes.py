from collections.abc import Iterator

import ml_dtypes

from floatproof.operations.task import Job
from floatproof.targets.base import Offer
from floatproof.targets.libraries.numpy import NumPy


class MlDtypes(NumPy):
    version = ml_dtypes.__version__
    extension = ml_dtypes

    def offers(self, job: Job) -> Iterator[Offer]:
        if "ml_dtypes" in job.source.names or "ml_dtypes" in job.target.names:
            yield from super().offers(job)


TARGET = MlDtypes
