from collections.abc import Iterator
from importlib.metadata import version

import gguf
import numpy as np

from floatproof.catalog.block import AnyFormat
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.operations.convert.operation import Convert
from floatproof.operations.integers.dequantize import DequantizeBlocks
from floatproof.operations.integers.quantize import QuantizeIntegers
from floatproof.operations.quantize.dequantize import Dequantize
from floatproof.operations.quantize.operation import Quantize
from floatproof.operations.quantize.task import BlockTask
from floatproof.operations.task import Task
from floatproof.reports.schema import Setting
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.snippets import dtype_of, python_offer

_KINDS = "gguf.GGMLQuantizationType"
_CASTS = {
    ("f32", "bf16"): f"y = gguf.quantize(x.view(np.float32), {_KINDS}.BF16)",
    ("bf16", "f32"): f"y = gguf.dequantize(x.view(np.uint8), {_KINDS}.BF16)",
}
_SETTING = Setting(layout="split_halves")


class Gguf(Implementation):
    version = version("gguf")

    def convert(self, task: Convert) -> Iterator[Offer]:
        if line := _CASTS.get((task.source.names.get("mlir", ""), task.to.names.get("mlir", ""))):
            yield python_offer(task, "import gguf", line, placements="contiguous")

    def quantize(self, task: Quantize) -> Iterator[Offer]:
        # The package only reads the formats whose blocks are stored together.
        if (kind := _kind(task.block, task.source)) and _blocks_stored_together(task) == 1:
            lines = f"y = gguf.quantize(x.view(np.float32), {kind})", "scales, codes = y[:, 0], y[:, 1:]"
            yield python_offer(task, "import gguf", *lines, setting=_SETTING)

    def dequantize(self, task: Dequantize) -> Iterator[Offer]:
        if kind := _kind(task.block, task.to):
            count = _blocks_stored_together(task)
            lines = (
                f"rows = np.resize(np.arange(len(scales)), (-(-len(scales) // {count}), {count}))",
                "stored = np.hstack([scales[rows], codes[rows].reshape(len(rows), -1)])",
                f"y = gguf.dequantize(stored, {kind}).reshape(rows.size, -1)[: len(scales)]",
            )
            yield python_offer(task, "import gguf", *lines, setting=_SETTING)

    def quantize_integers(self, task: QuantizeIntegers) -> Iterator[Offer]:
        if (kind := _kind(task.to, task.source)) and _has_a_quantizer(task.to):
            line = f"blocks = gguf.quantize(x.view(np.float32), {kind})"
            yield python_offer(task, "import gguf", line, setting=task.setting, placements="contiguous")

    def dequantize_blocks(self, task: DequantizeBlocks) -> Iterator[Offer]:
        if kind := _kind(task.source, task.to):
            yield python_offer(task, "import gguf", f"y = gguf.dequantize(blocks, {kind})")

    def lack(self, task: Task) -> str | None:
        is_only_read = (
            isinstance(task, QuantizeIntegers)
            and _kind(task.to, task.source)
            and not _has_a_quantizer(task.to)
        )
        return f"gguf reads {task.to.name}, but cannot write it" if is_only_read else None


def _has_a_quantizer(format: IntegerFormat) -> bool:
    try:
        gguf.quantize(np.ones(format.multiple, np.float32), gguf.GGMLQuantizationType[format.names["gguf"]])
    except NotImplementedError:
        return False
    return True


def _blocks_stored_together(task: BlockTask) -> int:
    """How many blocks make one of GGUF's: 4 for NVFP4, stored as four scales and then their elements."""
    values, _ = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[task.block.names["gguf"]]]
    return max(int(values) // task.block.size, 1)


def _kind(format: AnyFormat, floats: Format) -> str | None:
    name = format.names.get("gguf")
    is_known = name in gguf.GGMLQuantizationType.__members__ and dtype_of(floats) == "np.float32"
    return f"{_KINDS}.{name}" if is_known else None
