from collections.abc import Iterator
from importlib.metadata import version

import gguf

from floatproof.catalog.format import Format
from floatproof.operations.convert.operation import Convert
from floatproof.operations.quantize.dequantize import Dequantize
from floatproof.operations.quantize.operation import Quantize
from floatproof.operations.quantize.task import BlockTask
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
        if (kind := _kind(task, task.source)) and _blocks_stored_together(task) == 1:
            lines = f"y = gguf.quantize(x.view(np.float32), {kind})", "scales, codes = y[:, 0], y[:, 1:]"
            yield python_offer(task, "import gguf", *lines, setting=_SETTING)

    def dequantize(self, task: Dequantize) -> Iterator[Offer]:
        if kind := _kind(task, task.to):
            count = _blocks_stored_together(task)
            lines = (
                f"rows = np.resize(np.arange(len(scales)), (-(-len(scales) // {count}), {count}))",
                "stored = np.hstack([scales[rows], codes[rows].reshape(len(rows), -1)])",
                f"y = gguf.dequantize(stored, {kind}).reshape(rows.size, -1)[: len(scales)]",
            )
            yield python_offer(task, "import gguf", *lines, setting=_SETTING)


def _blocks_stored_together(task: BlockTask) -> int:
    """How many blocks make one of GGUF's: 4 for NVFP4, stored as four scales and then their elements."""
    values, _ = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[task.block.names["gguf"]]]
    return max(int(values) // task.block.size, 1)


def _kind(task: BlockTask, floats: Format) -> str | None:
    name = task.block.names.get("gguf")
    is_known = name in gguf.GGMLQuantizationType.__members__ and dtype_of(floats) == "np.float32"
    return f"{_KINDS}.{name}" if is_known else None
