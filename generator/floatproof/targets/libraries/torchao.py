from collections.abc import Iterator
from typing import Any

import torch
import torchao
from torchao.prototype.mx_formats import constants

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.extent import Extent
from floatproof.catalog.format import Format
from floatproof.operations.quantize.dequantize import Dequantize
from floatproof.operations.quantize.operation import Quantize
from floatproof.operations.quantize.task import BlockTask, Quantizing
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.reports.schema import Setting
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.snippets import python_offer

_IMPORTS = "import torch\nfrom torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor"
_FP8_IMPORTS = "import torch\nfrom torchao.quantization import Float8Tensor, granularity"
_MX_RULES = ("floor", "ceil", "rceil", "even")
_UNSIGNED = "scales = scales.view(torch.uint8).where(~scales.isnan(), 0x7F)"
"""The line that reads NVFP4's scales as unsigned. torchao stores an E4M3, whose sign only a NaN sets."""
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
            yield python_offer(task, _IMPORTS, line, _UNSIGNED, _TO_NUMPY, setting=setting)
        yield from _mx_offers(task, values)

    def quantize_tensor(self, task: QuantizeTensor) -> Iterator[Offer]:
        if not (floats := _float_type(task.source)):
            return
        values = f"torch.from_numpy(x).view({floats})"
        yield from _fp8_offers(task, values)
        for scale_layout in (None, "swizzled"):
            yield from _nvfp4_offers(task, values, scale_layout)
            yield from _mx_offers(task, values, scale_layout)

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
            yield python_offer(task, _IMPORTS, line, _Y_TO_NUMPY, setting=_setting(task.block))


def _mx_offers(task: Quantizing, values: str, scale_layout: str | None = None) -> Iterator[Offer]:
    block, element = task.to, _mx_element(task.to)
    for rule in _MX_RULES if element else ():
        arguments = f"{element!r}, {block.extent.columns}, mx_tensor.ScaleCalculationMode.{rule.upper()}"
        swizzle = ", is_swizzled_scales=True" if scale_layout else ""
        line = f"scales, codes = mx_tensor.to_mx({values}, {arguments}{swizzle})"
        setting = _setting(block, scale_rule=rule, scale_layout=scale_layout)
        yield python_offer(task, _IMPORTS, line, _TO_NUMPY, setting=setting)


def _nvfp4_offers(task: QuantizeTensor, values: str, scale_layout: str | None) -> Iterator[Offer]:
    if "torchao" not in task.to.names:
        return
    fixed = task.parameters.tensor_scale
    derived = "nvfp4_tensor.per_tensor_amax_to_scale(w.abs().max())"
    lines = (
        f"w = {values}",
        f"g = {f'torch.tensor({fixed})' if fixed else derived}",
        f"q = nvfp4_tensor.NVFP4Tensor.to_nvfp4(w, 16, g, is_swizzled_scales={bool(scale_layout)})",
        "scales, codes, tensor_scale = q.scale, q.qdata, g.reshape(1).numpy()",
    )
    setting = _setting(task.to, tensor_scale=fixed, scale_layout=scale_layout)
    yield python_offer(task, _IMPORTS, *lines, _UNSIGNED, _TO_NUMPY, setting=setting)


def _fp8_offers(task: QuantizeTensor, values: str) -> Iterator[Offer]:
    block = task.to
    element, granularity = block.element.names.get("torch"), _granularity(block.extent)
    has_float32_scales = block.scale.names.get("torch") == "float32" and not block.tensor_scale
    if element and granularity and block.element.bits == 8 and has_float32_scales:
        yield python_offer(
            task,
            _FP8_IMPORTS,
            *(
                ["assert len(x) == 1 or x.shape[1] > 1, 'PerRow takes no single column'"]
                if block.extent == (1, None)
                else []
            ),
            f"q = Float8Tensor.from_hp({values}, torch.{element}, granularity.{granularity})",
            "scales, codes = q.scale.flatten().numpy(), q.qdata.contiguous().view(torch.uint8).numpy()",
        )


def _granularity(extent: Extent) -> str | None:
    if extent.rows and extent.columns:
        return f"PerBlock({tuple(extent)})"
    return {"row": "PerRow()", "tensor": "PerTensor()"}.get(str(extent))


def _float_type(format: Format) -> str | None:
    name = format.names.get("torch")
    return f"torch.{name}" if name in ("float32", "bfloat16") else None


def _setting(block: ScaledFormat, **switches: Any) -> Setting:
    return Setting(layout="low_first" if block.element.bits == 4 else None, **switches)


def _nvfp4_settings(task: BlockTask) -> Iterator[tuple[Setting, str]]:
    """The settings of NVFP4, without a tensor scale and with one, each with that scale as Python code."""
    if "torchao" in task.block.names:
        scale = task.parameters.tensor_scale or _TENSOR_SCALE
        yield _setting(task.block), "None"
        yield _setting(task.block, tensor_scale=scale), f"torch.tensor({scale})"


def _mx_element(block: ScaledFormat) -> Any:
    is_along_rows = block.extent.rows == 1 and block.extent.columns
    if not (block.is_mx and block.scale.names.get("torch") and is_along_rows):
        return None
    names = block.element.names
    dtype = getattr(torch, names.get("torch", ""), f"fp{block.element.bits}_{names.get('ptx')}")
    return dtype if dtype in constants.SUPPORTED_ELEM_DTYPES else None
