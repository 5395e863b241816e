"""The list of operations, and the way from a user's words to a task."""

from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name

from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.errors import InputError, choose
from floatproof.catalog.families import Integer
from floatproof.exact.functions import DEFINITIONS
from floatproof.operations.batch import Sources
from floatproof.operations.parameters import Options
from floatproof.operations.task import Task
from floatproof.reports.schema import CONVERT

_OPERATIONS = (
    "convert.operation:Convert",
    "convert.integers:FromInteger",
    "convert.integers:ToInteger",
    "tensors.operation:QuantizeTensor",
    "quantize.operation:Quantize",
    "integers.quantize:QuantizeIntegers",
    "integers.dequantize:DequantizeBlocks",
    "kernels.dequantize:DequantizeTensor",
    "quantize.dequantize:Dequantize",
    "arithmetic.computing:Add",
    "arithmetic.computing:Sub",
    "arithmetic.computing:Mul",
    "arithmetic.computing:Div",
    "arithmetic.computing:Sqrt",
    "arithmetic.computing:Fma",
    "arithmetic.computing:RoundToIntegral",
    "arithmetic.choosing:NextAfter",
    "arithmetic.choosing:Minimum",
    "arithmetic.choosing:Maximum",
    "arithmetic.choosing:MinimumNumber",
    "arithmetic.choosing:MaximumNumber",
    "arithmetic.choosing:Equal",
    "arithmetic.choosing:Less",
    "arithmetic.choosing:LessOrEqual",
    *(f"functions.operation:{name}" for name in DEFINITIONS),
    "dot.operation:Dot",
    "kernels.matmul:Matmul",
    "kernels.rows:Sum",
    "kernels.rows:Softmax",
    "kernels.norms:RmsNorm",
    "kernels.norms:LayerNorm",
    "kernels.attention:Attention",
    "text:Parse",
    "text:Constants",
)
ALL = "all"
"""The --op that asks a built-in target or a profile for every operation."""


@cache
def operations() -> list[type[Task]]:
    return [resolve_name(f"floatproof.operations.{path}") for path in _OPERATIONS]


def op_named(op: str | None) -> str:
    names = dict.fromkeys([*(operation.op for operation in operations()), ALL])
    return choose("operation", CONVERT if op is None else op, names)


def operations_named(op: str | None) -> list[type[Task]]:
    name = op_named(op)
    return [operation for operation in operations() if name in (operation.op, ALL)]


def find_sources(catalog: Catalog, names: str | AnyFormat | Sequence[str | AnyFormat] | None) -> Sources:
    """The formats of --from."""
    if isinstance(names, str):
        names = names.split(",")
    if not isinstance(names, Sequence):
        names = [] if names is None else [names]
    return tuple(map(catalog.find, names))


def task_for(op: str | None, sources: Sources, to: AnyFormat | None, options: Options) -> Task:
    """The task that a user's words ask for. Raises InputError if the formats or the options do not suit."""
    if op_named(op) == ALL:
        raise InputError(
            f"--op {ALL} works only when checking a built-in target or a profile. Name one operation."
        )
    candidates = operations_named(op)
    sources, to = candidates[0].completed(sources, to)
    has_integers = any(isinstance(format, Integer) for format in (*sources, to))
    for operation in candidates:
        is_possible = operation.accepts(sources, to) and (operation.takes_integers or not has_integers)
        if is_possible and operation.is_meant(sources, to, options):
            return operation.of(sources, to, options)
    names = " and ".join(source.name for source in sources)
    raise InputError(f"{candidates[0].op} cannot go from {names} to {to.name}: {candidates[0].takes}")
