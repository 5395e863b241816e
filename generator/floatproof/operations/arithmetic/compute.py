"""`compute`: any operation on arrays of codes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from floatproof.arrays.bits import Array, checked_codes, unsigned
from floatproof.arrays.codec import map_chunks
from floatproof.arrays.masks import filled
from floatproof.catalog.catalog import Catalog, builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.exact.scalar import checked_code, no_code_error, unspecified_input
from floatproof.operations.parameters import Options
from floatproof.operations.registry import find_sources, task_for
from floatproof.operations.rounding.operation import RoundsOnce

Formats = str | Format | Sequence[str | Format]


def compute(
    op: str,
    *operands: ArrayLike,
    format: Formats,
    to: str | Format | None = None,
    rounding: str | None = None,
    overflow: str | None = None,
    unspecified: int | None = None,
) -> Array:
    """The codes of an operation's results, each computed exactly and rounded once.

    The operands are codes, and broadcast. `format` serves them all, or lists one for each.
    Raises ValueError for an unspecified result, unless `to` has a NaN or `unspecified` gives a code.
    """
    options = {"rounding": rounding, "overflow": overflow}
    task = task_on_codes(op, len(operands), builtin_catalog(), format, to, options)
    reference, result = task.exported_reference, task.to
    fallback = result.nan_code() if unspecified is None else checked_code(unspecified, result)
    columns = [
        checked_codes(filled(one, 0), source) for one, source in zip(operands, task.sources, strict=True)
    ]
    try:
        masked, *columns = np.broadcast_arrays(False, *columns)
    except ValueError:
        shapes = " and ".join(str(column.shape) for column in columns)
        raise InputError(f"operands of the shapes {shapes} do not broadcast") from None
    for operand in operands:
        masked = masked | np.ma.getmask(operand)

    def results(is_masked: Array, *codes: Array) -> Array:
        batch = task.batch_with(codes)
        expected, free = reference.expected(batch), batch.free & ~is_masked
        if free.any():
            if fallback is None:
                numbers = task.numbers(tuple(int(column[free][0]) for column in codes))
                raise no_code_error(
                    result, unspecified_input(task.exact(numbers, task.mode.rounding), result)
                )
            expected[free] = fallback
        return expected

    found = map_chunks(results, [np.asarray(masked), *columns], unsigned(result.bits))
    return np.ma.MaskedArray(found, masked) if any(map(np.ma.isMaskedArray, operands)) else found


def task_on_codes(
    op: str, count: int, catalog: Catalog, format: Formats, to: str | Format | None, options: Options
) -> RoundsOnce:
    """The task of `op` on `count` operands, each of which is one code."""
    if not (sources := find_sources(catalog, format)):
        raise InputError("say which format the operands have")
    task = task_for(op, sources, None if to is None else catalog.find(to), options)
    if not isinstance(task, RoundsOnce) or task.takes_text:
        raise InputError(
            f"compute takes codes of scalar formats, and {task.op} to {task.to.name} takes others"
        )
    if count != len(task.names):
        raise InputError(
            f"{task.op} takes {len(task.names)} operand{'s' if len(task.names) > 1 else ''}, not {count}"
        )
    return task
