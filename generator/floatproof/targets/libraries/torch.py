from collections.abc import Iterator
from typing import Any

import torch

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError, quoted
from floatproof.operations.task import Job
from floatproof.targets.base import Offer, Target, TargetSpec
from floatproof.targets.snippets import python_snippet


class Torch(Target):
    version = str(torch.__version__)

    def __init__(self, spec: TargetSpec) -> None:
        super().__init__(spec)
        torch.set_num_threads(1)
        self._where = spec.device or "cpu"
        try:
            torch.zeros(1, device=self._where).cpu()
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"torch cannot use the device {quoted(self._where)}: {error}") from None
        if self._where != "cpu":
            self.device = torch.cuda.get_device_name(self._where) if "cuda" in self._where else self._where
            self.chunk = 1 << 22

    def offers(self, job: Job) -> Iterator[Offer]:
        source, target = (
            getattr(torch, side.names.get("torch", ""), None) for side in (job.source, job.target)
        )
        # torch has no casts for its packed types.
        if source is None or target is None or min(side.bits for side in job.scalars) < 8:
            return

        def convert(x: Array) -> Any:
            return torch.from_numpy(x).view(source).to(self._where).to(target)

        line = f"y = torch.from_numpy(x).view({source}).to({self._where!r}).to({target})"
        yield Offer(
            convert, python_snippet(job, "import torch", line, "y = y.cpu().view(torch.uint8).numpy()")
        )


TARGET = Torch
