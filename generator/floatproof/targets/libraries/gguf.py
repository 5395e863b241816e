from collections.abc import Iterator
from importlib.metadata import version

import gguf

from floatproof.operations.quantize.dequantize import Dequantize
from floatproof.operations.quantize.operation import Quantize
from floatproof.reports.schema import Setting
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.snippets import dtype_of, python_offer

_SETTING = Setting(layout="split_halves")


class Gguf(Implementation):
    version = version(gguf.__name__)

    def quantize(self, task: Quantize) -> Iterator[Offer]:
        if (name := task.block.names.get("gguf")) and dtype_of(task.source) == "np.float32":
            line = f"y = gguf.quantize(x.view(np.float32), gguf.GGMLQuantizationType.{name})"
            yield python_offer(
                task, "import gguf", line, "scales, codes = y[:, 0], y[:, 1:]", setting=_SETTING
            )

    def dequantize(self, task: Dequantize) -> Iterator[Offer]:
        if (name := task.block.names.get("gguf")) and dtype_of(task.to) == "np.float32":
            line = f"y = gguf.dequantize(np.column_stack([scales, codes]), gguf.GGMLQuantizationType.{name})"
            yield python_offer(task, "import gguf", line, setting=_SETTING)
