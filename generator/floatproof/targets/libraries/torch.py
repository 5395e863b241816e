from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from floatproof.catalog.block import AnyFormat, ScaledFormat
from floatproof.catalog.errors import InputError, quoted
from floatproof.catalog.format import Format
from floatproof.operations.arithmetic.base import Arithmetic
from floatproof.operations.convert.operation import Convert
from floatproof.operations.dot.operation import Dot
from floatproof.operations.kernels.task import Kernel
from floatproof.operations.task import Task
from floatproof.reports.schema import Setting
from floatproof.targets.base import Implementation, Offer, Target
from floatproof.targets.libraries.common import (
    CONSTANTS,
    DIAGONALS,
    IN_TILES,
    function_call,
    functions_for,
    kernel_call,
    missing_rounding,
    missing_type,
    notes_on,
)
from floatproof.targets.snippets import dtype_of, python_offer

_AS_BYTES = "y = y.cpu().view(torch.uint8).numpy()"
_OWN_NAMES = {"rint": "round", "equal": "eq"}
_KERNELS = {
    "matmul": "a @ {b}",
    "sum": "x.sum(-1)",
    "softmax": "x.softmax(-1)",
    "rms_norm": "torch.nn.functional.rms_norm(x, weight.shape, weight, {epsilon})",
    "layer_norm": "torch.nn.functional.layer_norm(x, weight.shape, weight, bias, {epsilon})",
    "attention": (
        "torch.nn.functional.scaled_dot_product_attention("
        "q[None, None], k[None, None], v[None, None], is_causal={causal})"
    ),
}
_FUNCTIONS = {
    **{name: f"torch.nn.functional.{name}({{}})" for name in ("silu", "softplus", "gelu")},
    "gelu_tanh": "torch.nn.functional.gelu({}, approximate='tanh')",
}


class Torch(Implementation):
    version = str(torch.__version__)

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        torch.set_num_threads(1)
        self._where = target.device or "cpu"
        self.device = device_name(self._where)
        if self.device:
            self.chunk = 1 << 22

    def lack(self, task: Task) -> str | None:
        if lack := missing_type(task, "torch", lambda format: hasattr(torch, format.names.get("torch", ""))):
            return lack
        source, to = (getattr(torch, side.names.get("torch", ""), None) for side in (task.source, task.to))
        # On a GPU, a missing kernel may be a failed assertion, after which nothing runs.
        if isinstance(task, Convert) and source and to and not self.device and not _casts(source, to):
            return f"torch has no kernel that casts {source} to {to} on the CPU"
        if isinstance(task, Arithmetic) and (dtype := _dtype_of(task.source)):
            for setting, name in functions_for(task):
                function = _OWN_NAMES.get(name, name)
                if task.switched(setting) and not self._has(function, dtype, len(task.names)):
                    return f"torch.{function} has no kernel for {dtype} on this device"
        return missing_rounding(task, "Tensor.to")

    def convert(self, task: Task) -> Iterator[Offer]:
        source, to = _dtype_of(task.source), _dtype_of(task.to)
        if source is None or to is None:
            return
        line = f"y = torch.from_numpy(x).view({source}).to({self._where!r}).to({to})"
        # Without a cast there is no copy, and a strided tensor cannot be viewed as bytes.
        placements = "contiguous" if source == to else "strided"
        yield python_offer(task, "import torch", line, _AS_BYTES, placements=placements)

    convert_integer = convert

    def arithmetic(self, task: Arithmetic) -> Iterator[Offer]:
        if (dtype := _dtype_of(task.source)) is None:
            return
        arguments = ", ".join(
            f"torch.from_numpy({name}).view({dtype}).to({self._where!r})" for name in task.names
        )
        for setting, name in functions_for(task):
            function = _OWN_NAMES.get(name, name)
            if self._has(function, dtype, len(task.names)):
                yield python_offer(
                    task,
                    "import torch",
                    f"y = torch.{function}({arguments})",
                    _AS_BYTES,
                    setting=setting,
                    notes=notes_on(task),
                )

    def function(self, task: Task) -> Iterator[Offer]:
        if (dtype := _dtype_of(task.source)) and (call := function_call(task, _FUNCTIONS, "torch")):
            line = f"y = {call.format(f'torch.from_numpy(a).view({dtype}).to({self._where!r})')}"
            offer = python_offer(task, "import torch", line, _AS_BYTES)
            with suppress(NotImplementedError):
                offer.call(np.zeros(1, task.operands[0].dtype))
                yield offer

    def _has(self, function: str, dtype: Any, count: int) -> bool:
        """Whether a function of torch has a kernel for a type. Most have none for FP8."""
        try:
            getattr(torch, function)(*[torch.ones(1, device=self._where).to(dtype)] * count)
        except NotImplementedError:
            return False
        return True

    def dot(self, task: Dot) -> Iterator[Offer]:
        # FP8 goes through the scaled matmul, with scales of 1. TF32 is float32 with a switch.
        is_tf32 = self.device is not None and {side.names.get("ptx") for side in task.sources} == {"tf32"}
        first, second, to = (_dtype_of(side) for side in (*task.sources, task.to))
        if is_tf32:
            first = second = torch.float32
        if None in (first, second, to):
            return
        shift = " << 13" if is_tf32 else ""
        tensors = [
            f"{name} = torch.from_numpy({name}{shifted}).view({dtype}).to({self._where!r})"
            for name, shifted, dtype in [
                ("left", shift, first),
                ("right", shift, second),
                ("addends", "", to),
            ]
        ]
        if first.itemsize == 1:
            one = f"torch.ones((), device={self._where!r})"
            product = f"torch._scaled_mm(x, w.T, {one}, {one}, out_dtype={to})"
            line = f"y = torch.stack([{product} for x, w in zip(left, right)]) + addends[:, :, None]"
        else:
            wider = "" if to == first else f", out_dtype={to}"
            line = f"y = torch.baddbmm(addends[:, :, None].repeat(1, 1, 64), left, right.mT{wider})"
        switch = [f"torch.backends.cuda.matmul.allow_tf32 = {is_tf32}"] if self.device else []
        as_codes = f"y = y.cpu().view(torch.int{8 * to.itemsize}).numpy()"
        offer = python_offer(task, "import torch", *IN_TILES, *tensors, *switch, line, as_codes, DIAGONALS)
        # Which types and lengths have a kernel depends on the device.
        with suppress(RuntimeError, ValueError):
            offer.call(*(np.zeros(column.shape(1), column.dtype) for column in task.operands))
            yield offer

    def kernel(self, task: Kernel) -> Iterator[Offer]:
        call, to = kernel_call(task, _KERNELS), _dtype_of(task.to)
        is_scaled = all(
            isinstance(side, ScaledFormat) and side.extent.columns is None for side in task.sources
        )
        if task.op == "matmul" and is_scaled and not task.setting.given:
            call = (
                f"torch._scaled_mm(a, b.T.contiguous().T, a_scales, b_scales.reshape(1, -1), out_dtype={to})"
            )
        types = [column.format and _dtype_of(column.format) for column in task.operands]
        if call and to and all(types):
            lines = [
                f"{column.name} = torch.from_numpy({column.name}).view({dtype}).to({self._where!r})"
                for column, dtype in zip(task.operands, types, strict=True)
            ]
            as_codes = f"y = y.cpu().contiguous().view(torch.int{8 * to.itemsize}).numpy()"
            yield python_offer(task, "import torch", *lines, f"y = {call}", as_codes, setting=task.setting)

    def constants(self, task: Task) -> Iterator[Offer]:
        if (dtype := _dtype_of(task.source)) and dtype_of(task.to) == "np.float64":
            setting = Setting(constants="max,smallest_normal,epsilon")
            yield python_offer(
                task, "import torch", CONSTANTS, setup=f"info = torch.finfo({dtype})", setting=setting
            )


def _dtype_of(format: AnyFormat) -> Any:
    """torch's type for a format. None if it has none, or only a packed one, in which it computes nothing."""
    is_packed = isinstance(format, Format) and format.bits < 8
    return None if is_packed else getattr(torch, format.names.get("torch", ""), None)


def _casts(source: Any, to: Any) -> bool:
    try:
        torch.zeros(source.itemsize, dtype=torch.uint8).view(source).to(to)
    except NotImplementedError:
        return False
    return True


def device_name(device: str) -> str | None:
    """A device's name for a report, or None for the CPU. Raises InputError if torch cannot use the device."""
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"torch cannot use the device {quoted(device)}: {error}") from None
    if device == "cpu":
        return None
    return str(torch.cuda.get_device_name(device)) if "cuda" in device else device
