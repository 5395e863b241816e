from collections.abc import Callable, Iterator
from importlib.metadata import version

import numpy as np

from floatproof.arrays.bits import Array, unsigned
from floatproof.arrays.codec import compiled_encoder, encoder
from floatproof.arrays.compiled.loading import uses_started_kernels
from floatproof.operations.arithmetic.compute import by_kernels
from floatproof.operations.convert.operation import Convert
from floatproof.operations.dot.batch import Dots
from floatproof.operations.dot.operation import Dot
from floatproof.operations.rounding.operation import RoundsOnce
from floatproof.targets.base import Implementation, Offer


def _returning(write: Callable[..., None], task: RoundsOnce) -> Callable[..., Array]:
    def results(*operands: Array) -> Array:
        codes = np.empty(len(operands[0]), unsigned(task.to.bits))
        write(*operands, codes)
        return codes

    return results


class OwnArrayPath(Implementation):
    """Floatproof's own `encode_array`, `compute` and `matmul`. The first two use kernels only if told to."""

    version = version("floatproof")
    chunk = 1 << 16

    def convert(self, task: Convert) -> Iterator[Offer]:
        if task.gives_flags:
            yield from self.arithmetic(task)
        else:
            terms = task.source, task.to, task.mode, 0
            quick = compiled_encoder(*terms) if uses_started_kernels(self.chunk) else None
            yield Offer(
                _returning(quick, task) if quick else encoder(*terms), lambda operands: "", task.setting
            )

    def arithmetic(self, task: RoundsOnce) -> Iterator[Offer]:
        reference = task.exported_reference

        def results(*operands: Array) -> Array | tuple[Array, Array]:
            batch = task.batch_with(operands)
            codes = reference.expected(batch)
            return (codes, reference.expected_flags(batch)) if task.gives_flags else codes

        quick = by_kernels(task, 0) if uses_started_kernels(self.chunk) and not task.gives_flags else None

        def unmasked(*arrays: Array) -> None:
            assert quick is not None
            quick(np.zeros(len(arrays[0]), bool), *arrays)

        yield Offer(
            _returning(unmasked, task) if quick else results, lambda operands: "", task.setting, "none"
        )

    convert_integer = function = arithmetic

    def dot(self, task: Dot) -> Iterator[Offer]:
        def results(*operands: Array) -> Array:
            named = {column.name: codes for column, codes in zip(task.operands, operands, strict=True)}
            return Dots(task, named).codes_from(task.accumulator)

        yield Offer(results, lambda operands: "", task.setting, "none")
