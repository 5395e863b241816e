from collections.abc import Iterator
from contextlib import suppress

import jax
import ml_dtypes
import numpy as np

from floatproof.catalog.block import AnyFormat
from floatproof.catalog.format import Format
from floatproof.operations.arithmetic.base import Arithmetic
from floatproof.operations.convert.operation import Convert
from floatproof.operations.dot.operation import Dot
from floatproof.operations.kernels.task import Kernel
from floatproof.operations.task import Task
from floatproof.reports.schema import Setting
from floatproof.targets.base import NO_SWITCH, Implementation, Offer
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
    operand_names,
)
from floatproof.targets.snippets import dtype_of, python_offer, variable

_IMPORTS = 'import jax, ml_dtypes\njax.config.update("jax_enable_x64", True)'
_KERNELS = {
    "matmul": "jax.numpy.matmul(a, {b}, precision='highest')",
    "sum": "x.sum(-1)",
    "softmax": "jax.nn.softmax(x)",
    "layer_norm": "jax.nn.standardize(x, epsilon={epsilon}) * weight + bias",
    "attention": "jax.nn.dot_product_attention(q[:, None], k[:, None], v[:, None], is_causal={causal})[:, 0]",
}
_FUNCTIONS = {
    **{name: f"jax.lax.{name}({{}})" for name in ("rsqrt", "erf")},
    **{name: f"jax.nn.{name}({{}})" for name in ("sigmoid", "silu", "softplus")},
    "gelu": "jax.nn.gelu({}, approximate=False)",
    "gelu_tanh": "jax.nn.gelu({}, approximate=True)",
}


class Jax(Implementation):
    version = jax.__version__
    device = None if jax.default_backend() == "cpu" else jax.devices()[0].device_kind
    chunk = 1 << 20

    def lack(self, task: Task) -> str | None:
        if lack := missing_type(task, "jax", _has_type):
            return lack
        sides = task.source, task.to
        if isinstance(task, Convert) and all(map(_has_type, sides)) and not all(map(_dtype_of, sides)):
            return (
                None
                if self.device or task.source == task.to
                else "XLA cannot compile a cast of a 6-bit type for the CPU"
            )
        return missing_rounding(task, "astype")

    def convert(self, task: Task) -> Iterator[Offer]:
        if _dtype_of(task.source) and (to := _dtype_of(task.to)):
            yield _compiled(task, f"lambda x: x.astype({to})", NO_SWITCH)

    def convert_integer(self, task: Task) -> Iterator[Offer]:
        return map(_in_few_lengths, self.convert(task))

    def arithmetic(self, task: Arithmetic) -> Iterator[Offer]:
        if _dtype_of(task.source):
            for setting, function in functions_for(task):
                yield _in_few_lengths(_compiled(task, f"jax.numpy.{function}", setting))

    def function(self, task: Task) -> Iterator[Offer]:
        if _dtype_of(task.source) and (call := function_call(task, _FUNCTIONS, "jax.numpy")):
            offer = _compiled(task, f"lambda x: {call.format('x')}", NO_SWITCH)
            # XLA cannot compile erfc for FP8.
            with suppress(jax.errors.JaxRuntimeError):
                offer.call(np.zeros(1, task.operands[0].dtype))
                yield offer._replace(placements="few")

    def dot(self, task: Dot) -> Iterator[Offer]:
        first, second, to = map(_dtype_of, (*task.sources, task.to))
        # XLA has no matmul for types of under a byte.
        is_possible = first and first == second and task.operands[0].bits >= 8
        if is_possible and to and (task.to == task.source or task.to.c_type):
            product = f"jax.numpy.matmul(a, b.mT, precision='highest', preferred_element_type={to})"
            setup = f"compiled = jax.jit(lambda a, b, c: {product} + c[:, :, None])"
            line = f"y = np.asarray(compiled(left.view({first}), right.view({first}), addends.view({to})))"
            yield python_offer(task, _IMPORTS, *IN_TILES, line, DIAGONALS, setup=setup)

    def kernel(self, task: Kernel) -> Iterator[Offer]:
        # Its attention asks for an algorithm of 16 bits that XLA lacks on a CPU.
        if task.op == "attention" and task.to.bits == 16 and not self.device:
            return
        if (call := kernel_call(task, _KERNELS)) and (dtype := _dtype_of(task.source)):
            names = operand_names(task)
            line = f"y = np.asarray(compiled(*(operand.view({dtype}) for operand in ({names}))))"
            setup = f"compiled = jax.jit(lambda {names}: {call})"
            yield python_offer(
                task, _IMPORTS, line, setup=setup, setting=task.setting, placements="contiguous"
            )

    def constants(self, task: Task) -> Iterator[Offer]:
        if (dtype := _dtype_of(task.source)) and dtype_of(task.to) == "np.float64":
            yield python_offer(task, _IMPORTS, CONSTANTS, setup=f"info = jax.numpy.finfo({dtype})")


def _has_type(format: AnyFormat) -> bool:
    dtype = dtype_of(format, ml_dtypes)
    return dtype is not None and hasattr(jax.numpy, dtype.partition(".")[2])


def _dtype_of(format: AnyFormat) -> str | None:
    # XLA computes nothing in 6-bit types.
    has_6_bits = isinstance(format, Format) and format.bits == 6
    return dtype_of(format, ml_dtypes) if _has_type(format) and not has_6_bits else None


def _in_few_lengths(offer: Offer) -> Offer:
    note = "Short arrays were checked only for casts between floats, because jax recompiles for each length."
    return offer._replace(placements="none", notes=(*offer.notes, note))


def _compiled(task: Task, function: str, setting: Setting) -> Offer:
    arguments = ", ".join(
        f"{variable(column)}.view({_dtype_of(task.source)})" for column in task.operands if column.format
    )
    line, setup = f"y = np.asarray(compiled({arguments}))", f"compiled = jax.jit({function})"
    return python_offer(
        task, _IMPORTS, line, setup=setup, setting=setting, placements="contiguous", notes=notes_on(task)
    )
