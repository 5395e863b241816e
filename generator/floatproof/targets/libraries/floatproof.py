from collections.abc import Iterator
from importlib.metadata import version

from floatproof.arrays.codec import encoder
from floatproof.exact.mode import between, get_mode
from floatproof.operations.parameters import Setting
from floatproof.operations.task import Job
from floatproof.targets.base import Offer, Target


class OwnArrayPath(Target):
    """What `encode_array` runs."""

    version = version("floatproof")
    chunk = 1 << 16

    def offers(self, job: Job) -> Iterator[Offer]:
        if job.block is None:
            source, target = job.scalars
            asked = job.setting
            mode = between(
                source, target, get_mode(target, asked.rounding, asked.overflow, asked.random_bits)
            )
            setting = Setting(rounding=asked.rounding, overflow=asked.overflow, random_bits=asked.random_bits)
            yield Offer(lambda *inputs: encoder(source, target, mode, 0)(*inputs), lambda inputs: "", setting)


TARGET = OwnArrayPath
