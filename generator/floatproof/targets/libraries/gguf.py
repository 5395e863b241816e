from collections.abc import Iterator
from importlib.metadata import version

import gguf

from floatproof.catalog.format import Format
from floatproof.operations.quantize.base import BlockTask
from floatproof.operations.quantize.dequantize import Dequantize
from floatproof.operations.quantize.operation import Quantize
from floatproof.reports.schema import Setting
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.snippets import dtype_of, python_offer

_SETTING = Setting(layout="split_halves")


class Gguf(Implementation):
    version = version("gguf")

    def quantize(self, task: Quantize) -> Iterator[Offer]:
        if kind := _kind(task, task.source):
            lines = f"y = gguf.quantize(x.view(np.float32), {kind})", "scales, codes = y[:, 0], y[:, 1:]"
            yield python_offer(task, "import gguf", *lines, setting=_SETTING)

    def dequantize(self, task: Dequantize) -> Iterator[Offer]:
        if kind := _kind(task, task.to):
            line = f"y = gguf.dequantize(np.column_stack([scales, codes]), {kind})"
            yield python_offer(task, "import gguf", line, setting=_SETTING)


def _kind(task: BlockTask, floats: Format) -> str | None:
    name = task.block.names.get("gguf")
    is_known = name in gguf.GGMLQuantizationType.__members__ and dtype_of(floats) == "np.float32"
    return f"gguf.GGMLQuantizationType.{name}" if is_known else None
