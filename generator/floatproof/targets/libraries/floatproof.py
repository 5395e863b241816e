from collections.abc import Iterator
from importlib.metadata import version

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.codec import compiled_encoder, encoder
from floatproof.arrays.compiled.loading import uses_started_kernels
from floatproof.operations.arithmetic.compute import by_kernels
from floatproof.operations.convert.operation import Convert
from floatproof.operations.dot.batch import Dots
from floatproof.operations.dot.operation import Dot
from floatproof.operations.rounding.operation import RoundsOnce
from floatproof.targets.base import Implementation, Offer


class OwnArrayPath(Implementation):
    """What `encode_array`, `compute` and `matmul` run. The first two use kernels only if told to."""

    version = version("floatproof")
    chunk = 1 << 16

    def convert(self, task: Convert) -> Iterator[Offer]:
        if task.gives_flags:
            yield from self.arithmetic(task)
        else:
            terms = task.source, task.to, task.mode, 0
            quick = compiled_encoder(*terms) if uses_started_kernels(self.chunk) else None
            yield Offer(quick or encoder(*terms), lambda operands: "", task.setting)

    def arithmetic(self, task: RoundsOnce) -> Iterator[Offer]:
        reference = task.exported_reference

        def results(*operands: Array) -> Array | tuple[Array, Array]:
            batch = task.batch_with(operands)
            codes = reference.expected(batch)
            return (codes, reference.expected_flags(batch)) if task.gives_flags else codes

        quick = by_kernels(task, 0) if uses_started_kernels(self.chunk) and not task.gives_flags else None

        def quick_results(*operands: Array) -> Array:
            assert quick is not None
            return quick(np.zeros(len(operands[0]), bool), *operands)

        yield Offer(quick_results if quick else results, lambda operands: "", task.setting, "none")

    convert_integer = arithmetic

    def dot(self, task: Dot) -> Iterator[Offer]:
        def results(*operands: Array) -> Array:
            named = {column.name: codes for column, codes in zip(task.operands, operands, strict=True)}
            return Dots(task, named).codes_from(task.accumulator)

        yield Offer(results, lambda operands: "", task.setting, "none")
