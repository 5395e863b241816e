from collections.abc import Iterator

import jax
import ml_dtypes

from floatproof.operations.task import Job
from floatproof.targets.base import Offer, Target, TargetSpec
from floatproof.targets.libraries.dtypes import dtype_of
from floatproof.targets.snippets import python_snippet

_IMPORTS = 'import jax, ml_dtypes\njax.config.update("jax_enable_x64", True)'


class Jax(Target):
    version = jax.__version__
    chunk = 1 << 20

    def __init__(self, spec: TargetSpec) -> None:
        super().__init__(spec)
        jax.config.update("jax_enable_x64", True)
        if jax.default_backend() != "cpu":
            self.device = jax.devices()[0].device_kind

    def offers(self, job: Job) -> Iterator[Offer]:
        source, target = dtype_of(job.source, ml_dtypes), dtype_of(job.target, ml_dtypes)
        # XLA has no conversions for 6-bit types.
        if not source or not target or any(side.bits == 6 for side in job.scalars):
            return
        if all(hasattr(jax.numpy, side.type.__name__) for side in (source, target)):
            cast = jax.jit(lambda x: x.astype(target.type))
            line = (
                f"y = np.asarray(jax.jit(lambda x: x.astype({target.spelling}))(x.view({source.spelling})))"
            )
            snippet = python_snippet(job, _IMPORTS, line)
            yield Offer(lambda x: cast(x.view(source.type)), snippet, placements="contiguous")


TARGET = Jax
