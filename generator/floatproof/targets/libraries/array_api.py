"""How NumPy, and the libraries that follow its names, spell each operation."""

from collections.abc import Iterator

from floatproof.catalog.integer import BOOL, Integer
from floatproof.operations.arithmetic.choosing import Extreme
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
"""None has an FMA."""
_TO_INTEGRAL = {
    "nearest_even": "rint",
    "toward_zero": "trunc",
    "toward_positive": "ceil",
    "toward_negative": "floor",
}
CONSTANTS = 'y = np.array([float(getattr(info, one.replace("epsilon", "eps"))) for one in name.astype(str)])'
"""From `info`, which is a finfo."""


IN_TILES = (
    "rows = np.resize(np.arange(len(c)), len(c) + -len(c) % 64)",
    "left, right, addends = (one[rows].reshape(-1, 64, *one.shape[1:]) for one in (a, b, c))",
)
"""A library's matrix kernel wants matrices. So 64 dot products are the diagonal of one 64 by 64 product."""
DIAGONALS = "y = np.ascontiguousarray(y.diagonal(axis1=1, axis2=2)).ravel()[: len(c)]"


def is_in_one_format(task: Task) -> bool:
    """With mixed formats, a library would follow its own rules of promotion."""
    return {*task.sources, task.to} - {BOOL} == {task.source} and not isinstance(task.source, Integer)


def notes_on(task: Task) -> tuple[str, ...]:
    if not isinstance(task, Extreme):
        return ()
    return ("Minima and maxima are held to IEEE 754-2019. A library may promise less of zeros and NaNs.",)


def functions_for(task: Task) -> Iterator[tuple[Setting, str]]:
    if not is_in_one_format(task):
        return
    if task.op in _FUNCTIONS:
        yield NO_SWITCH, _FUNCTIONS[task.op]
    elif task.op == "round_to_integral":
        yield from ((Setting(rounding=rounding), name) for rounding, name in _TO_INTEGRAL.items())
