"""Shared parts of the built-in targets: NumPy's names for operations, and the reasons for `unsupported`."""

from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter

from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.families import BOOL, Integer
from floatproof.catalog.format import Format
from floatproof.operations.arithmetic.choosing import Extreme
from floatproof.operations.convert.operation import Convert
from floatproof.operations.dot.operation import Dot
from floatproof.operations.kernels.task import Kernel
from floatproof.operations.task import Task
from floatproof.reports.schema import Setting
from floatproof.targets.base import NO_SWITCH

_FUNCTIONS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "sqrt": "sqrt",
    "next_after": "nextafter",
    "minimum": "minimum",
    "maximum": "maximum",
    "minimum_number": "fmin",
    "maximum_number": "fmax",
    "eq": "equal",
    "lt": "less",
    "le": "less_equal",
}
"""NumPy's name for each operation. None of these libraries has an FMA."""
_TO_INTEGRAL = {
    "nearest_even": "rint",
    "toward_zero": "trunc",
    "toward_positive": "ceil",
    "toward_negative": "floor",
}
CONSTANTS = 'y = np.array([float(getattr(info, key.replace("epsilon", "eps"))) for key in name.astype(str)])'
"""The line that reads the constants named in `name` from a finfo named `info`."""


IN_TILES = (
    "rows = np.resize(np.arange(len(c)), len(c) + -len(c) % 64)",
    "left, right, addends = (side[rows].reshape(-1, 64, *side.shape[1:]) for side in (a, b, c))",
)
"""Lines that lay dot products out for a matrix kernel: 64 of them are the diagonal of a 64 by 64 product."""
DIAGONALS = "y = np.ascontiguousarray(y.diagonal(axis1=1, axis2=2)).ravel()[: len(c)]"
"""The line that takes the dot products back out of those matrices."""


def is_in_one_format(task: Task) -> bool:
    """Whether a task has one float format throughout. With several, a library promotes by its own rules."""
    return {*task.sources, task.to} - {BOOL} == {task.source} and not isinstance(task.source, Integer)


def notes_on(task: Task) -> tuple[str, ...]:
    if not isinstance(task, Extreme):
        return ()
    return (
        "Minimum and maximum are checked against IEEE 754-2019. "
        "A library may not promise that behaviour for signed zeros and NaNs.",
    )


def functions_for(task: Task) -> Iterator[tuple[Setting, str]]:
    """The names of the NumPy functions that do a task, each with the setting that it stands for."""
    if not is_in_one_format(task):
        return
    if task.op in _FUNCTIONS:
        yield NO_SWITCH, _FUNCTIONS[task.op]
    elif task.op == "round_to_integral":
        yield from ((Setting(rounding=rounding), name) for rounding, name in _TO_INTEGRAL.items())


def kernel_call(task: Kernel, calls: Mapping[str, str]) -> str | None:
    """A library's expression for a kernel in one format. In `calls`, braces stand for the task's options."""
    if not is_in_one_format(task) or task.to.bits < 16 or task.op not in calls:
        return None
    given = task.parameters
    return calls[task.op].format(
        epsilon=given.epsilon, causal=bool(given.causal), b="b.T" if given.b_transposed else "b"
    )


def operand_names(task: Task) -> str:
    """The operands' variables, as the left side of an assignment, or as a tuple."""
    return ", ".join(column.name for column in task.operands) + "," * (len(task.operands) == 1)


_layout = attrgetter(
    "sign_bits", "exponent_bits", "mantissa_bits", "bias", "max", "has_inf", "has_nan", "has_negative_zero"
)


def missing_type(task: Task, library: str, has_type: Callable[[Format], object]) -> str | None:
    """The reason for `unsupported` if a library has no type for one of a task's formats.

    A format under another name, as in a user's catalog, counts as the built-in one.
    """
    # A matrix unit may take a format that has no type, as it does TF32.
    if isinstance(task, Dot):
        return None
    typed = {_layout(format) for format in builtin_catalog().formats.values() if has_type(format)}
    for format in (*task.sources, task.to):
        if not isinstance(format, Format) or isinstance(format, Integer):
            continue
        if not has_type(format) and _layout(format) not in typed:
            return f"{library} has no type for {format.name}"
    return None


def missing_rounding(task: Task, cast: str) -> str | None:
    """The reason for `unsupported` if a task asks a cast that has no switches for another rounding."""
    if isinstance(task, Convert) and task.setting.rounding and "rounding" not in task.open_choices():
        return f"{cast} has no option for the rounding mode"
    return None


def missing_blocks(task: Task, library: str) -> str | None:
    """The reason for `unsupported` if a task asks a library of scalar types for a format with scales."""
    is_scalar = all(isinstance(format, Format) for format in (*task.sources, task.to))
    return None if is_scalar else f"{library} has no formats with scales"


def function_call(task: Task, calls: Mapping[str, str | None], module: str) -> str | None:
    """A library's call of a function, with {} for the operand. `calls` has those that `module` lacks."""
    return calls.get(task.op, f"{module}.{task.op}({{}})") if is_in_one_format(task) else None
