from collections.abc import Iterator
from importlib.metadata import version

from floatproof.arrays.codec import encoder
from floatproof.exact.mode import between
from floatproof.operations.convert.operation import Convert
from floatproof.targets.base import Implementation, Offer


class OwnArrayPath(Implementation):
    """What `encode_array` runs."""

    version = version("floatproof")
    chunk = 1 << 16

    def convert(self, task: Convert) -> Iterator[Offer]:
        mode = between(task.source, task.to, task.parameters.mode(task.to))
        yield Offer(encoder(task.source, task.to, mode, 0), lambda operands: "", task.setting)
