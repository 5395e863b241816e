"""Every kernel of the zoo, by a default check and by the usual tolerances on Gaussian inputs of one shape."""

from collections import Counter

import numpy as np

from floatproof import kernel_inputs
from tests.kernels import zoo

SHAPES = {"matmul": "256,512,256", "attention": "256,64", "convert": "256,512"}
TORCH_RTOL = {"float32": 1.3e-6, "float16": 1e-3, "bfloat16": 1.6e-2}


def reference_of(kernel):
    """The same kernel, right and in float64."""
    if kernel.op == "convert":
        return zoo.dequantizer(kernel.source, to=kernel.result)
    epsilon = kernel.options.get("epsilon", 1e-5)
    functions = {
        "matmul": lambda a, b: a @ (b.T if kernel.options.get("b_transposed") else b),
        "sum": lambda x: x.sum(1),
        "softmax": zoo.softmax,
        "rms_norm": lambda *xs: zoo.rms_norm(*xs, root=lambda v: np.sqrt(v + epsilon)),
        "layer_norm": zoo.layer_norm,
        "attention": lambda *xs: zoo.attention(*xs, sees=kernel.options.get("causal") and np.less_equal),
    }
    is_scaled = kernel.source.split(",")[0] in zoo.SCALED
    function = (lambda *xs: zoo.scaled(kernel.source, *xs)) if is_scaled else functions[kernel.op]
    return kernel._replace(function=zoo.in_float64(function))


def verdicts(kernel):
    name, shape = kernel.op.replace("convert", "dequantize"), SHAPES.get(kernel.op, "64,1024")
    _, operands = next(kernel_inputs(name, kernel.source, kernel.result, shape=shape, **kernel.options))
    got, expected = (function(*operands).astype(float) for function in (kernel, reference_of(kernel)))
    result = kernel.check()
    return {
        "pass check": result.verdict == "pass",
        "fail check": result.verdict == "fail",
        "get a cause": bool(result.cause),
        "get another cause than expected": result.cause != kernel.cause,
        "pass rtol=atol=1e-2": np.allclose(got, expected, 1e-2, 1e-2),
        "pass torch's default tolerances": np.allclose(got, expected, TORCH_RTOL[kernel.result], 1e-5),
    }


if __name__ == "__main__":
    for title, kernels in (("right", zoo.RIGHT), ("faulty", zoo.FAULTY)):
        counts = Counter()
        for kernel in kernels.values():
            counts.update({words: int(is_so) for words, is_so in verdicts(kernel).items()})
        print(f"Of {len(kernels)} {title} kernels:", ", ".join(f"{n} {words}" for words, n in counts.items()))
