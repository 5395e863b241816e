from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import gguf
import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.parameters import Setting
from floatproof.operations.task import Job
from floatproof.targets.base import Offer, Target
from floatproof.targets.snippets import python_snippet


class Gguf(Target):
    version = version("gguf")

    def offers(self, job: Job) -> Iterator[Offer]:
        name = job.block.names.get("gguf") if job.block else None
        if not name or "float32" not in (job.source.names.get("numpy"), job.target.names.get("numpy")):
            return
        kind, spelling = gguf.GGMLQuantizationType[name], f"gguf.GGMLQuantizationType.{name}"

        def quantize(x: Array) -> tuple[Array, Array]:
            blocks = gguf.quantize(x.view(np.float32), kind)
            return blocks[:, 0], blocks[:, 1:]

        def dequantize(scales: Array, codes: Array) -> Any:
            return gguf.dequantize(np.column_stack([scales, codes]), kind)

        setting = Setting(layout="split_halves")
        if job.quantizes:
            lines = [
                f"y = gguf.quantize(x.view(np.float32), {spelling})",
                "scales, codes = y[:, 0], y[:, 1:]",
            ]
            yield Offer(quantize, python_snippet(job, "import gguf", *lines), setting)
        else:
            line = f"y = gguf.dequantize(np.column_stack([scales, codes]), {spelling})"
            yield Offer(dequantize, python_snippet(job, "import gguf", line), setting)


TARGET = Gguf
