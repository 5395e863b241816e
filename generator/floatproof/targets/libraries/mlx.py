from collections.abc import Iterator
from importlib.metadata import version

import mlx.core as mx

from floatproof.catalog.block import AnyFormat, ScaledFormat
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.format import Format
from floatproof.catalog.integer import IntegerFormat
from floatproof.catalog.unit import element_of
from floatproof.operations.arithmetic.base import Arithmetic
from floatproof.operations.dot.operation import Dot
from floatproof.operations.integers.quantize import QuantizeIntegers
from floatproof.operations.kernels.task import Kernel
from floatproof.operations.quantize.dequantize import Dequantize
from floatproof.operations.quantize.operation import Quantize
from floatproof.operations.task import Task
from floatproof.reports.schema import Setting
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.libraries.common import (
    DIAGONALS,
    IN_TILES,
    function_call,
    functions_for,
    is_in_one_format,
    kernel_call,
    missing_rounding,
    notes_on,
    operand_names,
)
from floatproof.targets.snippets import python_offer

_IMPORTS = "import mlx.core as mx\nmx.set_default_device(mx.cpu)"
_AS_BYTES = "y = np.array(y.view(mx.uint8))"
_OWN_NAMES = {"rint": "round"}
_KERNELS = {
    "matmul": "a @ {b}",
    "sum": "x.sum(-1)",
    "softmax": "mx.softmax(x, -1, precise=True)",
    "rms_norm": "mx.fast.rms_norm(x, weight, {epsilon})",
    "layer_norm": "mx.fast.layer_norm(x, weight, bias, {epsilon})",
    "attention": (
        "mx.fast.scaled_dot_product_attention(q[None, None], k[None, None], v[None, None], "
        "scale=q.shape[1] ** -0.5, mask='causal' if {causal} else None)"
    ),
}
_FUNCTIONS = {
    **{name: f"mlx.nn.{name}({{}})" for name in ("silu", "softplus", "gelu")},
    "exp2": None,
    "gelu_tanh": "mlx.nn.gelu_approx({})",
}
"""Those that mlx.core lacks."""
_MODES = {"mxfp4": "mxfp4", "mxfp8": "mxfp8_e4m3", "nvfp4": "nvfp4"}
"""The format that each mode of mx.quantize gives."""


class Mlx(Implementation):
    version = version("mlx")
    chunk = 1 << 20

    def lack(self, task: Task) -> str | None:
        return missing_rounding(task, "astype")

    def convert(self, task: Task) -> Iterator[Offer]:
        # FP8 has no type: two functions take and give its codes.
        source, to = _dtype_of(task.source), _dtype_of(task.to)
        if source and to:
            line = f"y = mx.array(x).view({source}).astype({to})"
        elif source and _is_fp8(task.to) and task.method == "convert":
            line = f"y = mx.to_fp8(mx.array(x).view({source}))"
        elif to and _is_fp8(task.source) and task.method == "convert":
            line = f"y = mx.from_fp8(mx.array(x), {to})"
        else:
            return
        yield python_offer(task, _IMPORTS, line, _AS_BYTES, placements="contiguous")

    convert_integer = convert

    def arithmetic(self, task: Arithmetic) -> Iterator[Offer]:
        if not (dtype := _dtype_of(task.source)):
            return
        arguments = ", ".join(f"mx.array({name}).view({dtype})" for name in task.names)
        for setting, name in functions_for(task):
            if hasattr(mx, function := _OWN_NAMES.get(name, name)):
                line = f"y = mx.{function}({arguments})"
                yield python_offer(
                    task,
                    _IMPORTS,
                    line,
                    _AS_BYTES,
                    setting=setting,
                    notes=notes_on(task),
                    placements="contiguous",
                )

    def function(self, task: Task) -> Iterator[Offer]:
        if (dtype := _dtype_of(task.source)) and (call := function_call(task, _FUNCTIONS, "mx")):
            line = f"y = {call.format(f'mx.array(a).view({dtype})')}"
            imports = f"import mlx.nn\n{_IMPORTS}" if "mlx.nn" in call else _IMPORTS
            yield python_offer(task, imports, line, _AS_BYTES, placements="few")

    def dot(self, task: Dot) -> Iterator[Offer]:
        if is_in_one_format(task) and (dtype := _dtype_of(task.source)):
            lines = (
                f"left, right, addends = (mx.array(side).view({dtype}) for side in (left, right, addends))",
                "y = left @ right.swapaxes(1, 2) + addends[:, :, None]",
                f"y = np.array(y.view(mx.{task.results[0].dtype}))",
            )
            yield python_offer(task, _IMPORTS, *IN_TILES, *lines, DIAGONALS)

    def kernel(self, task: Kernel) -> Iterator[Offer]:
        if (call := kernel_call(task, _KERNELS)) and (dtype := _dtype_of(task.source)):
            names = operand_names(task)
            lines = (
                f"{names} = (mx.array(operand).view({dtype}) for operand in ({names}))",
                f"y = np.array(({call}).view(mx.{task.results[0].dtype}))",
            )
            yield python_offer(task, _IMPORTS, *lines, setting=task.setting, placements="contiguous")

    def quantize(self, task: Quantize) -> Iterator[Offer]:
        if (mode := _mode_of(task.block)) and (floats := _dtype_of(task.source)):
            lines = (
                f"codes, scales = mx.quantize(mx.array(x).view({floats}), mode={mode!r})",
                "scales, codes = np.array(scales)[:, 0], np.array(codes.view(mx.uint8))",
            )
            yield python_offer(task, _IMPORTS, *lines, setting=_setting(task.block))

    def dequantize(self, task: Dequantize) -> Iterator[Offer]:
        if (mode := _mode_of(task.block)) and (floats := _dtype_of(task.to)) and task.to.bits <= 32:
            arrays = "mx.array(codes).view(mx.uint32), mx.array(scales)[:, None]"
            line = f"y = mx.dequantize({arrays}, mode={mode!r}, dtype={floats})"
            yield python_offer(task, _IMPORTS, line, _AS_BYTES, setting=_setting(task.block))

    def quantize_integers(self, task: QuantizeIntegers) -> Iterator[Offer]:
        if options := _affine_options(task.to, task.source):
            lines = (
                f"parts = mx.quantize(mx.array(x).view({_dtype_of(task.source)}), {options})",
                "codes, scales, offsets = (np.array(part.view(mx.uint8)) for part in parts)",
            )
            yield python_offer(
                task, _IMPORTS, *lines, setting=_affine_setting(task.to), placements="contiguous"
            )

    def dequantize_tensor(self, task: Kernel) -> Iterator[Offer]:
        if options := _affine_options(task.source, task.to):
            lines = (
                "assert codes.shape[1] % 4 == 0, 'MLX packs the codes in words of 32 bits'",
                f"scales, offsets = (mx.array(x).view({_dtype_of(task.to)}) for x in (scales, offsets))",
                f"y = mx.dequantize(mx.array(codes).view(mx.uint32), scales, offsets, {options})",
            )
            yield python_offer(
                task,
                _IMPORTS,
                *lines,
                _AS_BYTES,
                setting=_affine_setting(task.source),
                placements="contiguous",
            )


def _affine_options(format: AnyFormat, floats: AnyFormat) -> str | None:
    """The options of MLX's affine mode for a format. Its scales have the type of the weights."""
    if not (isinstance(format, IntegerFormat) and isinstance(floats, Format) and floats.bits in (16, 32)):
        return None
    bits, size = format.element.bits, format.extent.columns
    if bits not in (2, 3, 4, 5, 6, 8) or size not in (32, 64, 128) or not _dtype_of(floats):
        return None
    own = builtin_catalog().find(f"uint{bits}_1x{size}_offset_{floats.name}")
    return f"group_size={size}, bits={bits}" if own == format else None


def _affine_setting(format: AnyFormat) -> Setting:
    return Setting(tensors=True, layout="low_first" if element_of(format).bits < 8 else None)


def _dtype_of(format: AnyFormat) -> str | None:
    name = format.names.get("numpy") or format.names.get("ml_dtypes", "")
    return f"mx.{name}" if hasattr(mx, name) else None


def _is_fp8(format: AnyFormat) -> bool:
    return format.names.get("ptx") == "e4m3"


def _mode_of(block: ScaledFormat) -> str | None:
    return next((mode for mode, name in _MODES.items() if builtin_catalog().find(name) == block), None)


def _setting(block: ScaledFormat) -> Setting:
    return Setting(layout="low_first" if block.element.bits == 4 else None)
