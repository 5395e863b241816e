from collections.abc import Iterator

import jax
import ml_dtypes

from floatproof.operations.convert.operation import Convert
from floatproof.targets.base import Implementation, Offer
from floatproof.targets.snippets import dtype_of, python_offer

_IMPORTS = 'import jax, ml_dtypes\njax.config.update("jax_enable_x64", True)'


class Jax(Implementation):
    version = jax.__version__
    device = None if jax.default_backend() == "cpu" else jax.devices()[0].device_kind
    chunk = 1 << 20

    def convert(self, task: Convert) -> Iterator[Offer]:
        source, to = dtype_of(task.source, ml_dtypes), dtype_of(task.to, ml_dtypes)
        # XLA has no conversions for 6-bit types.
        if not source or not to or 6 in (task.source.bits, task.to.bits):
            return
        if all(hasattr(jax.numpy, dtype.partition(".")[2]) for dtype in (source, to)):
            setup = f"cast = jax.jit(lambda x: x.astype({to}))"
            line = f"y = np.asarray(cast(x.view({source})))"
            yield python_offer(task, _IMPORTS, line, setup=setup, placements="contiguous")
