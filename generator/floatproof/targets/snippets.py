"""Code that reproduces a result without Floatproof."""

from collections.abc import Callable, Sequence

from floatproof.arrays.bits import Array
from floatproof.operations.task import Job


def hex_list(codes: Array, brackets: str = "[]") -> str:
    items = (hex_list(item, brackets) if codes.ndim > 1 else f"{int(item):#x}" for item in codes)
    return brackets[0] + ", ".join(items) + brackets[1]


def input_names(job: Job) -> list[str]:
    return ["scales", "codes"] if job.block is job.source else ["x", "random"][: len(job.inputs)]


def python_snippet(
    job: Job, imports: str, *lines: str, prints: bool = True
) -> Callable[[Sequence[Array]], str]:
    """`lines` get the inputs as unsigned arrays, and leave `y`, or `scales` and `codes`, as NumPy arrays."""

    def snippet(inputs: Sequence[Array]) -> str:
        named = zip(input_names(job), inputs, strict=True)
        arrays = [f"{name} = np.array({hex_list(codes)}, np.{codes.dtype})" for name, codes in named]
        outputs = ("scales", "codes") if job.quantizes else ("y",)
        printing = [
            f'print(*(f"{{code:0{column.digits}x}}" for code in {name}.view(np.{column.dtype}).flat))'
            for name, column in zip(outputs, job.outputs, strict=True)
        ]
        return "\n".join(
            ["import numpy as np", *filter(None, [imports]), *arrays, *lines, *printing * prints]
        )

    return snippet
