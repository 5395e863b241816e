from collections.abc import Iterator
from contextlib import suppress

import ml_dtypes
import numpy as np
import tensorflow as tf

from floatproof.catalog.block import AnyFormat
from floatproof.operations.arithmetic.base import Arithmetic
from floatproof.operations.dot.operation import Dot
from floatproof.operations.task import Task
from floatproof.reports.schema import Setting
from floatproof.targets.base import NO_SWITCH, Implementation, Offer
from floatproof.targets.libraries.common import (
    DIAGONALS,
    IN_TILES,
    function_call,
    functions_for,
    is_in_one_format,
    missing_blocks,
    missing_rounding,
    missing_type,
    notes_on,
)
from floatproof.targets.snippets import dtype_of, python_offer

_IMPORTS = "import ml_dtypes, tensorflow as tf"
_NO_KERNEL = (tf.errors.OpError, TypeError)
_FUNCTIONS = {
    **dict.fromkeys(("exp2", "log2")),
    "silu": "tf.nn.silu({})",
    "gelu": "tf.nn.gelu({})",
    "gelu_tanh": "tf.nn.gelu({}, approximate=True)",
}


class TensorFlow(Implementation):
    """TensorFlow's eager operations, each of which runs one kernel."""

    version = tf.__version__
    device = next((str(gpu.name) for gpu in tf.config.list_physical_devices("GPU")), None)
    chunk = 1 << 20

    def lack(self, task: Task) -> str | None:
        return (
            missing_type(task, "TensorFlow", _dtype_of)
            or missing_blocks(task, "TensorFlow")
            or missing_rounding(task, "tf.cast")
        )

    def convert(self, task: Task) -> Iterator[Offer]:
        if (source := _dtype_of(task.source)) and (to := _dtype_of(task.to)):
            yield from _if_it_runs(task, f"y = tf.cast(tf.constant(x.view({source})), {to}).numpy()")

    convert_integer = convert

    def arithmetic(self, task: Arithmetic) -> Iterator[Offer]:
        if dtype := _dtype_of(task.source):
            arguments = ", ".join(f"tf.constant({name}.view({dtype}))" for name in task.names)
            for setting, function in functions_for(task):
                if hasattr(tf.math, function):
                    yield from _if_it_runs(
                        task, f"y = tf.math.{function}({arguments}).numpy()", setting=setting
                    )

    def function(self, task: Task) -> Iterator[Offer]:
        if (dtype := _dtype_of(task.source)) and (call := function_call(task, _FUNCTIONS, "tf.math")):
            for offer in _if_it_runs(task, f"y = {call.format(f'tf.constant(a.view({dtype}))')}.numpy()"):
                yield offer._replace(placements="few") if call.startswith("tf.nn") else offer

    def dot(self, task: Dot) -> Iterator[Offer]:
        if is_in_one_format(task) and (dtype := _dtype_of(task.source)):
            product = f"tf.matmul(left.view({dtype}), right.view({dtype}), transpose_b=True)"
            line = f"y = ({product} + addends.view({dtype})[:, :, None]).numpy()"
            yield from _if_it_runs(task, *IN_TILES, line, DIAGONALS)


def _dtype_of(format: AnyFormat) -> str | None:
    dtype = dtype_of(format, ml_dtypes)
    name = dtype.partition(".")[2] if dtype else ""
    return dtype if hasattr(tf.dtypes, name) or hasattr(tf.dtypes.experimental, name) else None


def _if_it_runs(task: Task, *lines: str, setting: Setting = NO_SWITCH) -> Iterator[Offer]:
    """Offer some lines of code if a trial call works, since nothing else shows which types have a kernel."""
    offer = python_offer(
        task, _IMPORTS, *lines, setting=setting, placements="contiguous", notes=notes_on(task)
    )
    with suppress(*_NO_KERNEL):
        offer.call(*(np.zeros(column.shape(1), column.dtype) for column in task.operands))
        yield offer
