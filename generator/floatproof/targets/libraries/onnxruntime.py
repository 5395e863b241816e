from collections.abc import Iterator
from typing import Any

import numpy as np
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph, NotImplemented

from floatproof.arrays.bits import Array
from floatproof.operations.task import Job
from floatproof.targets.base import Offer, Target
from floatproof.targets.libraries.onnx_cast import Cast, casts
from floatproof.targets.snippets import python_snippet


class OnnxRuntime(Target):
    version = ort.__version__

    def offers(self, job: Job) -> Iterator[Offer]:
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        for cast in casts(job):
            try:
                session = ort.InferenceSession(
                    cast.model.SerializeToString(), options, ["CPUExecutionProvider"]
                )
            except (Fail, InvalidArgument, InvalidGraph, NotImplemented):
                continue
            yield _offer(job, cast, session)


def _offer(job: Job, cast: Cast, session: Any) -> Offer:
    dtype = job.outputs[0].dtype

    def convert(x: Array) -> Array:
        # Raw buffers, since run() takes and gives only the types that NumPy has.
        y, binding = np.empty(x.shape, dtype), session.io_binding()
        binding.bind_input("x", "cpu", 0, cast.source, x.shape, x.ctypes.data)
        binding.bind_output("y", "cpu", 0, cast.target, y.shape, y.ctypes.data)
        session.run_with_iobinding(binding)
        return y

    snippet = python_snippet(
        job,
        "import onnx, onnxruntime",
        cast.model_line,
        "session = onnxruntime.InferenceSession(model.SerializeToString())",
        f"y, binding = np.empty(x.shape, np.{dtype}), session.io_binding()",
        f'binding.bind_input("x", "cpu", 0, {cast.source}, x.shape, x.ctypes.data)',
        f'binding.bind_output("y", "cpu", 0, {cast.target}, y.shape, y.ctypes.data)',
        "session.run_with_iobinding(binding)",
    )
    return Offer(convert, snippet, cast.setting, "contiguous")


TARGET = OnnxRuntime
