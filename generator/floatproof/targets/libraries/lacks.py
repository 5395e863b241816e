"""What a library can be shown to lack, for the reason of an `unsupported`."""

from collections.abc import Callable
from operator import attrgetter

from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.format import Format
from floatproof.catalog.integer import Integer
from floatproof.operations.convert.operation import Convert
from floatproof.operations.dot.operation import Dot
from floatproof.operations.task import Task

_layout = attrgetter(
    "sign_bits", "exponent_bits", "mantissa_bits", "bias", "max", "has_inf", "has_nan", "has_negative_zero"
)


def missing_type(task: Task, library: str, has_type: Callable[[Format], object]) -> str | None:
    """A format under another name, as in a user's catalog, counts as the built-in one."""
    # A matrix unit may take a format that has no type, as it does TF32.
    if isinstance(task, Dot):
        return None
    typed = {_layout(one) for one in builtin_catalog().formats.values() if has_type(one)}
    for format in (*task.sources, task.to):
        if not isinstance(format, Format) or isinstance(format, Integer):
            continue
        if not has_type(format) and _layout(format) not in typed:
            return f"{library} has no type for {format.name}"
    return None


def missing_rounding(task: Task, cast: str) -> str | None:
    """For a cast between floats that has no switches."""
    if isinstance(task, Convert) and task.setting.rounding and "rounding" not in task.open_choices():
        return f"{cast} has no switch for the rounding"
    return None


def missing_blocks(task: Task, library: str) -> str | None:
    """For a library that has only scalar types."""
    is_scalar = all(isinstance(format, Format) for format in (*task.sources, task.to))
    return None if is_scalar else f"{library} has no formats with scales"
