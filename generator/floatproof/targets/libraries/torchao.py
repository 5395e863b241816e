from collections.abc import Iterator
from typing import Any

import torch
import torchao
from torchao.prototype.mx_formats import constants

from floatproof.catalog.block import BlockFormat
from floatproof.catalog.format import Format
from floatproof.operations.quantize.base import BlockTask
from floatproof.operations.quantize.dequantize import Dequantize
from floatproof.operations.quantize.operation import Quantize
from floatproof.reports.schema import Setting
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.snippets import python_offer

_IMPORTS = "import torch\nfrom torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor"
_TO_NUMPY = "scales, codes = scales.view(torch.uint8).numpy(), codes.view(torch.uint8).numpy()"
_Y_TO_NUMPY = "y = y.view(torch.uint8).numpy()"
_TENSOR_SCALE = 0.0123


class Torchao(Implementation):
    version = torchao.__version__

    def quantize(self, task: Quantize) -> Iterator[Offer]:
        if not (floats := _float_type(task.source)):
            return
        values = f"torch.from_numpy(x).view({floats})"
        for setting, tensor in _nvfp4_settings(task):
            line = f"scales, codes = nvfp4_tensor.nvfp4_quantize({values}, 16, {tensor})"
            # The scale is stored as a signed E4M3, whose sign only a NaN sets.
            unsigned = "scales = scales.view(torch.uint8).where(~scales.isnan(), 0x7F)"
            yield python_offer(task, _IMPORTS, line, unsigned, _TO_NUMPY, setting=setting)
        if element := _mx_element(task.block):
            for rule in ("floor", "ceil", "rceil", "even"):
                mode = f"mx_tensor.ScaleCalculationMode.{rule.upper()}"
                line = f"scales, codes = mx_tensor.to_mx({values}, {element!r}, {task.block.size}, {mode})"
                yield python_offer(task, _IMPORTS, line, _TO_NUMPY, setting=_setting(task, scale_rule=rule))

    def dequantize(self, task: Dequantize) -> Iterator[Offer]:
        if not (floats := _float_type(task.to)):
            return
        for setting, tensor in _nvfp4_settings(task):
            lines = (
                "scales = torch.from_numpy(scales).view(torch.float8_e4m3fn).reshape(-1, 1)",
                "codes = torch.from_numpy(codes)",
                f"y = nvfp4_tensor.NVFP4Tensor(codes, scales, 16, {floats}, {tensor}).dequantize()",
            )
            yield python_offer(task, _IMPORTS, *lines, _Y_TO_NUMPY, setting=setting)
        if element := _mx_element(task.block):
            stored = element if task.block.element.bits == 8 else torch.uint8
            arrays = f"torch.from_numpy(codes).view({stored}), torch.from_numpy(scales)"
            line = f"y = mx_tensor.to_dtype({arrays}, {element!r}, {task.block.size}, {floats})"
            yield python_offer(task, _IMPORTS, line, _Y_TO_NUMPY, setting=_setting(task))


def _float_type(format: Format) -> str | None:
    name = format.names.get("torch")
    return f"torch.{name}" if name in ("float32", "bfloat16") else None


def _setting(task: BlockTask, **switches: Any) -> Setting:
    return Setting(layout="low_first" if task.block.element.bits == 4 else None, **switches)


def _nvfp4_settings(task: BlockTask) -> Iterator[tuple[Setting, str]]:
    """Each with its tensor scale, as code."""
    if "torchao" in task.block.names:
        scale = task.parameters.tensor_scale or _TENSOR_SCALE
        yield _setting(task), "None"
        yield _setting(task, tensor_scale=scale), f"torch.tensor({scale})"


def _mx_element(block: BlockFormat) -> Any:
    if "torchao" in block.names or not block.is_mx or not block.scale.names.get("torch"):
        return None
    names = block.element.names
    found = getattr(torch, names.get("torch", ""), f"fp{block.element.bits}_{names.get('ptx')}")
    return found if found in constants.SUPPORTED_ELEM_DTYPES else None
