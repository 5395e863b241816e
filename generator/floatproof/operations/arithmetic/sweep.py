"""A quick way through a sweep, where the host's float64 rounds no result in a way that matters."""

from collections.abc import Callable

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import CHUNK, Array
from floatproof.arrays.codec import WIDEN
from floatproof.arrays.lookup import lookup_for
from floatproof.arrays.steps import MAX_TABLE_BITS
from floatproof.catalog.catalog import builtin
from floatproof.operations.codes import agrees
from floatproof.operations.rounding.reference import RoundingReference
from floatproof.operations.task import Test

_MAX_EXPONENT = 300
"""So that not even a product of two comes near float64's subnormals, which a target may have set to flush."""


def screened(reference: RoundingReference, on_floats: Callable[..., Array]) -> Test | None:
    """The host's result clears a row, and the reference judges all the others.

    A target may have changed the host's rounding mode. That can matter only to the sign of a zero.
    """
    task, wide = reference.task, builtin("float64")
    extent = max(max(one.max_exponent, one.mantissa_bits - one.min_exponent) for one in task.sources)
    if task.gives_flags or extent > _MAX_EXPONENT or max(one.bits for one in task.sources) > MAX_TABLE_BITS:
        return None
    if (lookup := lookup_for(wide, task.to, reference.mode, 0)) is None:
        return None
    *leading, last = (
        shift.recode(np.arange(1 << one.bits), one, wide, WIDEN).view(np.float64) for one in task.sources
    )

    def suspects(first: int, outputs: Array) -> Array:
        skipped = first % len(last)
        starts = task.numbered(np.arange(first - skipped, first + len(outputs), len(last), dtype=np.uint64))
        columns = [values[codes, None] for values, codes in zip(leading, starts.operands, strict=False)]
        with np.errstate(all="ignore"):
            exact = on_floats(*columns, last).ravel()[skipped : skipped + len(outputs)]
        is_cleared = agrees(outputs, lookup(exact.view(np.uint64)), task.to, reference.nan_codes)
        return np.asarray(~is_cleared | (exact == 0))

    def test(first: int, outputs: Array) -> Array:
        step = max(CHUNK, len(last))
        wrong = np.concatenate(
            [suspects(first + at, outputs[at : at + step]) for at in range(0, len(outputs), step)]
        )
        rows = np.flatnonzero(wrong)
        wrong[rows] = reference.wrong(task.numbered((rows + first).view(np.uint64)).answered([outputs[rows]]))
        return wrong

    return test
