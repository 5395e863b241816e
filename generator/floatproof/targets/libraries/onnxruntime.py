from collections.abc import Iterator
from contextlib import suppress

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph, NotImplemented

from floatproof.operations.convert.operation import Convert
from floatproof.operations.kernels.task import Kernel
from floatproof.operations.task import Task
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.libraries.common import is_in_one_format, kernel_call, missing_type
from floatproof.targets.libraries.onnx import casts, has_type
from floatproof.targets.snippets import dtype_of, python_offer

_SESSION = """options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
options.intra_op_num_threads, options.log_severity_level = 1, 4
session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])"""

_KERNELS = {
    "matmul": "y = MatMul(a, {b})",
    "sum": "axes = Constant<value_ints=[1]>() y = ReduceSum<keepdims=0>(x, axes)",
    "softmax": "y = Softmax(x)",
    "rms_norm": "y = RMSNormalization<epsilon={epsilon:e}>(x, weight)",
    "layer_norm": "y = LayerNormalization<epsilon={epsilon:e}>(x, weight, bias)",
    "attention": (
        "axes = Constant<value_ints=[0, 1]>() query = Unsqueeze(q, axes) key = Unsqueeze(k, axes) "
        "value = Unsqueeze(v, axes) y = Attention<is_causal={causal:d}>(query, key, value)"
    ),
}
_FUNCTIONS = {
    **{
        name: name.title()
        for name in ("exp", "log", "sin", "cos", "tanh", "erf", "sigmoid", "softplus", "gelu")
    },
    "silu": "Swish",
    "gelu_tanh": 'Gelu<approximate="tanh">',
}


class OnnxRuntime(Implementation):
    version = onnxruntime.__version__

    def lack(self, task: Task) -> str | None:
        if isinstance(task, Convert) and any(casts(task)) and not any(self.convert(task)):
            return "onnxruntime's CPU provider refuses a model with this Cast"
        return missing_type(task, "ONNX", has_type)

    def convert(self, task: Convert) -> Iterator[Offer]:
        for cast in casts(task):
            with suppress(Fail, InvalidArgument, InvalidGraph, NotImplemented):
                yield python_offer(
                    task,
                    "import onnx, onnxruntime",
                    *_on_buffers(task, "x", cast.source, cast.to),
                    setup=f"{cast.model_line}\n{_SESSION}",
                    setting=cast.setting,
                    promised=cast.promised,
                    placements="contiguous",
                )

    def function(self, task: Task) -> Iterator[Offer]:
        node, kind = _FUNCTIONS.get(task.op), task.source.names.get("onnx")
        if node and kind and is_in_one_format(task):
            signature = f"({kind.lower()}[?] x) => ({kind.lower()}[?] y)"
            text = f'<ir_version: 11, opset_import: ["": 24]> function {signature} {{ y = {node}(x) }}'
            with suppress(Fail, InvalidArgument, InvalidGraph, NotImplemented):
                yield python_offer(
                    task,
                    "import onnx, onnxruntime",
                    *_on_buffers(task, "a", *[f"onnx.TensorProto.{kind}"] * 2),
                    setup=f"model = onnx.parser.parse_model({text!r})\n{_SESSION}",
                    placements="contiguous",
                )

    def kernel(self, task: Kernel) -> Iterator[Offer]:
        call, dtype = kernel_call(task, _KERNELS), dtype_of(task.source)
        if call and dtype and not task.parameters.b_transposed:
            kind, names = task.source.names["onnx"].lower(), [column.name for column in task.operands]
            inputs = ", ".join(
                f"{kind}[{','.join('?' * len(column.axes))}] {column.name}" for column in task.operands
            )
            text = f'<ir_version: 11, opset_import: ["": 23]> kernel ({inputs}) => ({kind}[] y) {{ {call} }}'
            arrays = ", ".join(f'"{name}": {name}.view({dtype})' for name in names)
            with suppress(Fail, InvalidArgument, InvalidGraph, NotImplemented):
                yield python_offer(
                    task,
                    "import onnx, onnxruntime",
                    f"(y,) = session.run(None, {{{arrays}}})",
                    setup=f"model = onnx.parser.parse_model({text!r})\n{_SESSION}",
                    setting=task.setting,
                    placements="contiguous",
                )


def _on_buffers(task: Task, name: str, source: int | str, to: int | str) -> list[str]:
    """The lines that run a model on raw buffers, since run() takes and gives only NumPy's own types."""
    return [
        f"y, binding = np.empty({name}.shape, np.{task.results[0].dtype}), session.io_binding()",
        f'binding.bind_input("x", "cpu", 0, {source}, {name}.shape, {name}.ctypes.data)',
        f'binding.bind_output("y", "cpu", 0, {to}, y.shape, y.ctypes.data)',
        "session.run_with_iobinding(binding)",
    ]
