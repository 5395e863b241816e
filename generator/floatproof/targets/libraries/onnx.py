from collections.abc import Iterator
from functools import cache

import onnx
from onnx.reference import ReferenceEvaluator

from floatproof.operations.task import Job
from floatproof.targets.base import Offer, Target
from floatproof.targets.libraries.onnx_cast import Cast, casts
from floatproof.targets.snippets import python_snippet


class OnnxReference(Target):
    version = onnx.__version__

    def offers(self, job: Job) -> Iterator[Offer]:
        return (_offer(job, cast) for cast in casts(job))


def _offer(job: Job, cast: Cast) -> Offer:
    evaluator = cache(lambda: ReferenceEvaluator(cast.model))
    dtype = onnx.helper.tensor_dtype_to_np_dtype(cast.source)
    snippet = python_snippet(
        job,
        "import onnx, onnx.reference",
        cast.model_line,
        f"x = x.view(onnx.helper.tensor_dtype_to_np_dtype({cast.source}))",
        'y = onnx.reference.ReferenceEvaluator(model).run(None, {"x": x})[0]',
    )
    return Offer(lambda x: evaluator().run(None, {"x": x.view(dtype)})[0], snippet, cast.setting)


TARGET = OnnxReference
