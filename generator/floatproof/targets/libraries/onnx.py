from collections.abc import Iterator

import onnx

from floatproof.operations.convert.operation import Convert
from floatproof.operations.task import Task
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.libraries.lacks import missing_type
from floatproof.targets.libraries.onnx_cast import casts, has_type
from floatproof.targets.snippets import python_offer


class OnnxReference(Implementation):
    version = onnx.__version__

    def lack(self, task: Task) -> str | None:
        return missing_type(task, "ONNX", has_type)

    def convert(self, task: Convert) -> Iterator[Offer]:
        for cast in casts(task):
            setup = [
                cast.model_line,
                "evaluator = onnx.reference.ReferenceEvaluator(model)",
                f"dtype = onnx.helper.tensor_dtype_to_np_dtype({cast.source})",
            ]
            line = 'y = evaluator.run(None, {"x": x.view(dtype)})[0]'
            yield python_offer(
                task,
                "import onnx, onnx.reference",
                line,
                setup="\n".join(setup),
                setting=cast.setting,
                promised=cast.promised,
            )
