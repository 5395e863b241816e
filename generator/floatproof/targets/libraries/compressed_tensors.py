from collections.abc import Iterator
from importlib.metadata import version

import torch
from compressed_tensors.quantization import preset_name_to_scheme, utils

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.extent import WHOLE, Extent
from floatproof.catalog.recipe import Family
from floatproof.operations.quantize.task import Quantizing
from floatproof.reports.schema import Setting
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.snippets import python_offer

_IMPORTS = (
    "import torch\n"
    "from compressed_tensors.compressors import BaseCompressor, format\n"
    "from compressed_tensors.quantization import preset_name_to_scheme, utils"
)
_PRESETS = ("FP8", "FP8_DYNAMIC", "FP8_BLOCK", "NVFP4A16", "MXFP4A16", "MXFP6A16", "MXFP8A16")
_FAMILIES = {None: Family.FLOAT, torch.uint8: Family.POWER_OF_TWO, torch.float8_e4m3fn: Family.TWO_LEVEL}
_OBSERVED = "Each block's minimum and maximum are computed as in llm-compressor's default observer."


class CompressedTensors(Implementation):
    version = version("compressed-tensors")

    def quantize(self, task: Quantizing) -> Iterator[Offer]:
        block, floats = task.to, task.source.names.get("torch")
        preset = next((name for name in _PRESETS if _is_made_by(name, block)), None)
        if not preset or floats not in ("float32", "bfloat16", "float16") or task.parameters.tensor_scale:
            return
        derives = bool(block.tensor_scale and task.has_axes)
        unit = "torch.ones(1)" if block.tensor_scale else None
        height, width = block.extent.rows or "len(w)", block.extent.columns or "w.shape[1]"
        lines = [
            f"w = torch.from_numpy(x).view(torch.{floats})",
            f"height, width = {height}, {width}",
            "padded = torch.nn.functional.pad(w, (0, -w.shape[1] % width, 0, -len(w) % height))",
            "blocks = padded.unflatten(1, (-1, width)).unflatten(0, (-1, height))",
            f"g = {'utils.generate_gparam(w.min(), w.max())' if derives else unit}",
            "low, high = blocks.amin((1, 3)), blocks.amax((1, 3))",
            "scale, zero = utils.calculate_qparams(low, high, scheme.weights, g)",
            "state = dict(weight=w, weight_scale=scale.to(w.dtype), weight_zero_point=zero)",
            "state = compressor.compress(state | dict(weight_global_scale=g), scheme)",
            "codes = state.get('weight_packed', state.get('weight')).contiguous().view(torch.uint8).numpy()",
            "scales = state['weight_scale'].contiguous()",
            f"scales = scales.{'float()' if block.has_wide_scale else 'view(torch.uint8)'}.numpy()",
        ]
        if block.tensor_scale:
            # The scale is stored as a signed E4M3, whose sign only a NaN sets.
            lines += ["scales[scales == 0xFF] = 0x7F", *(["tensor_scale = g.numpy()"] if derives else [])]
        if not task.has_axes:
            lines.append("scales = scales[:, 0]")
        setting = Setting(
            layout="low_first" if block.element.bits < 8 else None, scales_divide=derives or None
        )
        setup = (
            f"scheme = preset_name_to_scheme({preset!r}, ['Linear'])\n"
            "name = format.infer_module_format(torch.nn.Linear, scheme).value\n"
            "compressor = BaseCompressor.get_value_from_registry(name)"
        )
        yield python_offer(task, _IMPORTS, *lines, setup=setup, setting=setting, notes=(_OBSERVED,))

    quantize_tensor = quantize


def _is_made_by(preset: str, block: ScaledFormat) -> bool:
    weights, element, scale = preset_name_to_scheme(preset, ["Linear"]).weights, block.element, block.scale
    extent = Extent(*(weights.block_structure or (1, weights.group_size)))
    return (
        block.extent == (WHOLE if weights.strategy == "tensor" else extent)
        and block.family == _FAMILIES[weights.scale_dtype]
        and (element.bits, element.max) == (weights.num_bits, utils.calculate_range(weights, "cpu")[1].item())
        and bool(element.names.get("ml_dtypes"))
        and (scale.names.get("torch") in ("float32", "float8_e8m0fnu") or "torchao" in block.names)
    )
