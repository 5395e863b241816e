from collections.abc import Iterator
from importlib.metadata import version

from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.integer import IntegerFormat
from floatproof.operations.integers.quantize import QuantizeIntegers
from floatproof.operations.kernels.task import Kernel
from floatproof.reports.schema import Setting
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.snippets import python_offer

_IMPORTS = "import torch\nimport bitsandbytes.functional as F"
_QUANT_TYPES = {"nf4": "nf4", "nf4_double": "nf4", "bnb_fp4": "fp4", "bnb_fp4_double": "fp4"}
"""The quant_type of each 4-bit format."""
_INT8 = "bnb_int8"
_FLOATS = ("float32", "float16", "bfloat16")
_PACKED, _UNPACKED = Setting(tensors=True, layout="high_first"), Setting(tensors=True)
_AS_BYTES = "y = y.contiguous().view(torch.uint8).numpy()"


class Bitsandbytes(Implementation):
    """The library's CPU code."""

    version = version("bitsandbytes")

    def quantize_integers(self, task: QuantizeIntegers) -> Iterator[Offer]:
        name, dtype = _own_name(task.to), task.source.names.get("torch")
        if dtype not in _FLOATS:
            return
        tensor = f"torch.from_numpy(x).view(torch.{dtype})"
        if name == _INT8 and dtype == "float16":
            lines = [f"codes, scales = (part.numpy() for part in F.int8_vectorwise_quant({tensor})[:2])"]
            yield python_offer(task, _IMPORTS, *lines, setting=_UNPACKED, placements="contiguous")
        elif name in _QUANT_TYPES:
            is_double = len(task.to.fields) > 1
            options = f"blocksize={task.to.multiple}, quant_type={_QUANT_TYPES[name]!r}"
            lines = [
                f"codes, state = F.quantize_4bit({tensor}, {options}, compress_statistics={is_double})",
                "scales, codes = state.absmax.numpy(), codes.numpy()",
            ]
            lines += [
                "nested_scales, nested_offset = state.state2.absmax.numpy(), state.offset.numpy()"
            ] * is_double
            yield python_offer(task, _IMPORTS, *lines, setting=_PACKED, placements="contiguous")

    def dequantize_tensor(self, task: Kernel) -> Iterator[Offer]:
        format, name, dtype = task.source, _own_name(task.source), task.to.names.get("torch")
        if name == _INT8 and dtype == "float32":
            arrays = "torch.from_numpy(codes).view(torch.int8), torch.from_numpy(scales).view(torch.float32)"
            line = f"y = F.int8_vectorwise_dequant({arrays})"
            yield python_offer(task, _IMPORTS, line, _AS_BYTES, setting=_UNPACKED, placements="contiguous")
        elif isinstance(format, IntegerFormat) and name in _QUANT_TYPES and dtype in _FLOATS:
            lines = [
                f"state = F.QuantState(torch.from_numpy(scales).ravel(), (len(codes), 2 * codes.shape[1]), "
                f"blocksize={format.multiple}, quant_type={_QUANT_TYPES[name]!r}, dtype=torch.{dtype})"
            ]
            if len(format.fields) > 1:
                lines += [
                    "outer = torch.from_numpy(nested_scales).view(torch.float32).ravel()",
                    "offset = torch.from_numpy(nested_offset).view(torch.float32).ravel()",
                    "table = F.create_dynamic_map()",
                    "state.state2 = F.QuantState(outer, code=table, blocksize=256, dtype=torch.float32)",
                    "state.offset, state.nested = offset, True",
                ]
            else:
                lines.append("state.absmax = state.absmax.view(torch.float32)")
            lines += ["y = F.dequantize_4bit(torch.from_numpy(codes).reshape(-1, 1), state)", _AS_BYTES]
            yield python_offer(task, _IMPORTS, *lines, setting=_PACKED, placements="contiguous")


def _own_name(format: AnyFormat) -> str | None:
    """The built-in format that one is, in any size of block."""
    if not isinstance(format, IntegerFormat):
        return None
    base = builtin_catalog().integers.get(format.base or format.name)
    return base.name if base and base.codes == format.codes else None
