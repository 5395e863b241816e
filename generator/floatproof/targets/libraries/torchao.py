from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torchao
from torchao.prototype.mx_formats import constants, mx_tensor, nvfp4_tensor

from floatproof.arrays.bits import Array
from floatproof.catalog.block import BlockFormat
from floatproof.operations.parameters import Setting
from floatproof.operations.task import Job
from floatproof.targets.base import Offer, Target
from floatproof.targets.snippets import python_snippet

_IMPORTS = "import torch\nfrom torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor"
_TO_NUMPY = "scales, codes = scales.view(torch.uint8).numpy(), codes.view(torch.uint8).numpy()"
_Y_TO_NUMPY = "y = y.view(torch.uint8).numpy()"
_TENSOR_SCALE = 0.0123


class Torchao(Target):
    version = torchao.__version__

    def offers(self, job: Job) -> Iterator[Offer]:
        block = job.block
        floats = getattr(torch, (job.source if job.quantizes else job.target).names.get("torch", ""), None)
        if block is None or floats not in (torch.float32, torch.bfloat16):
            return
        layout = "low_first" if block.element.bits == 4 else None
        if "torchao" in block.names:
            make = _nvfp4_quantizer if job.quantizes else _nvfp4_dequantizer
            for tensor_scale in (None, job.setting.tensor_scale or _TENSOR_SCALE):
                yield make(job, floats, Setting(layout=layout, tensor_scale=tensor_scale))
        elif block.is_mx and block.scale.names.get("torch") and (element := _element_type(block)):
            if block is job.source:
                yield _mx_dequantizer(job, block, element, floats, Setting(layout=layout))
                return
            for rule in ("floor", "ceil", "rceil", "even"):
                yield _mx_quantizer(job, block, element, floats, Setting(scale_rule=rule, layout=layout))


def _element_type(block: BlockFormat) -> Any:
    names = block.element.names
    found = getattr(torch, names.get("torch", ""), f"fp{block.element.bits}_{names.get('ptx')}")
    return found if found in constants.SUPPORTED_ELEM_DTYPES else None


def _mx_quantizer(job: Job, block: BlockFormat, element: Any, floats: Any, setting: Setting) -> Offer:
    mode = mx_tensor.ScaleCalculationMode(setting.scale_rule)

    def convert(x: Array) -> tuple[Any, Any]:
        scales, codes = mx_tensor.to_mx(torch.from_numpy(x).view(floats), element, block.size, mode)
        return scales.view(torch.uint8), codes.view(torch.uint8)

    arguments = f"torch.from_numpy(x).view({floats}), {element!r}, {block.size}, mx_tensor.{mode}"
    line = f"scales, codes = mx_tensor.to_mx({arguments})"
    return Offer(convert, python_snippet(job, _IMPORTS, line, _TO_NUMPY), setting)


def _mx_dequantizer(job: Job, block: BlockFormat, element: Any, floats: Any, setting: Setting) -> Offer:
    stored = element if block.element.bits == 8 else torch.uint8

    def convert(scales: Array, codes: Array) -> Any:
        data = torch.from_numpy(codes).view(stored)
        return mx_tensor.to_dtype(data, torch.from_numpy(scales), element, block.size, floats)

    arguments = f"torch.from_numpy(codes).view({stored}), torch.from_numpy(scales), {element!r}, {block.size}"
    line = f"y = mx_tensor.to_dtype({arguments}, {floats})"
    return Offer(convert, python_snippet(job, _IMPORTS, line, _Y_TO_NUMPY), setting)


def _tensor(setting: Setting) -> tuple[Any, str]:
    scale = setting.tensor_scale
    return (None, "None") if scale is None else (torch.tensor(scale), f"torch.tensor({scale})")


def _nvfp4_quantizer(job: Job, floats: Any, setting: Setting) -> Offer:
    tensor, spelling = _tensor(setting)
    quantize = partial(nvfp4_tensor.nvfp4_quantize, per_tensor_scale=tensor)

    def convert(x: Array) -> tuple[Any, Any]:
        scales, codes = quantize(torch.from_numpy(x).view(floats))
        # The scale is stored as a signed E4M3, whose sign only a NaN sets.
        return scales.view(torch.uint8).where(~scales.isnan(), 0x7F), codes

    line = f"scales, codes = nvfp4_tensor.nvfp4_quantize(torch.from_numpy(x).view({floats}), 16, {spelling})"
    return Offer(convert, python_snippet(job, _IMPORTS, line, _TO_NUMPY), setting)


def _nvfp4_dequantizer(job: Job, floats: Any, setting: Setting) -> Offer:
    tensor, spelling = _tensor(setting)

    def convert(scales: Array, codes: Array) -> Any:
        typed = torch.from_numpy(scales).view(torch.float8_e4m3fn).reshape(-1, 1)
        return nvfp4_tensor.NVFP4Tensor(torch.from_numpy(codes), typed, 16, floats, tensor).dequantize()

    lines = (
        "scales = torch.from_numpy(scales).view(torch.float8_e4m3fn).reshape(-1, 1)",
        "codes = torch.from_numpy(codes)",
        f"y = nvfp4_tensor.NVFP4Tensor(codes, scales, 16, {floats}, {spelling}).dequantize()",
    )
    return Offer(convert, python_snippet(job, _IMPORTS, *lines, _Y_TO_NUMPY), setting)


TARGET = Torchao
