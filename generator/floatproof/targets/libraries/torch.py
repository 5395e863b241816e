from collections.abc import Iterator

import torch

from floatproof.catalog.errors import InputError, quoted
from floatproof.operations.convert.operation import Convert
from floatproof.targets.base import Implementation, Offer, Target
from floatproof.targets.snippets import python_offer


class Torch(Implementation):
    version = str(torch.__version__)

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        torch.set_num_threads(1)
        self._where = target.device or "cpu"
        self.device = device_name(self._where)
        if self.device:
            self.chunk = 1 << 22

    def convert(self, task: Convert) -> Iterator[Offer]:
        source, to = (getattr(torch, side.names.get("torch", ""), None) for side in (task.source, task.to))
        # torch has no casts for its packed types.
        if source is None or to is None or min(task.source.bits, task.to.bits) < 8:
            return
        line = f"y = torch.from_numpy(x).view({source}).to({self._where!r}).to({to})"
        # Without a cast there is no copy, and a strided tensor cannot be viewed as bytes.
        placements = "contiguous" if source == to else "strided"
        yield python_offer(
            task, "import torch", line, "y = y.cpu().view(torch.uint8).numpy()", placements=placements
        )


def device_name(device: str) -> str | None:
    """None for the CPU. Raises InputError if torch cannot use it."""
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"torch cannot use the device {quoted(device)}: {error}") from None
    if device == "cpu":
        return None
    return str(torch.cuda.get_device_name(device)) if "cuda" in device else device
