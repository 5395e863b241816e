"""The list of operations, and the way from a user's words to a task."""

from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name

from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.errors import InputError, choose
from floatproof.operations.parameters import Options
from floatproof.operations.task import Sources, Task
from floatproof.reports.schema import CONVERT

_OPERATIONS = (
    "convert.operation:Convert",
    "tensors.operation:QuantizeTensor",
    "quantize.operation:Quantize",
    "quantize.dequantize:Dequantize",
    "mul:Mul",
)


@cache
def operations() -> list[type[Task]]:
    return [resolve_name(f"floatproof.operations.{path}") for path in _OPERATIONS]


def operations_named(op: str | None) -> list[type[Task]]:
    name = choose("operation", CONVERT if op is None else op, dict.fromkeys(one.op for one in operations()))
    return [operation for operation in operations() if operation.op == name]


def find_sources(catalog: Catalog, names: str | AnyFormat | Sequence[str | AnyFormat] | None) -> Sources:
    """The formats of --from."""
    if isinstance(names, str):
        names = names.split(",")
    if not isinstance(names, Sequence):
        names = [] if names is None else [names]
    return tuple(map(catalog.find, names))


def task_for(op: str | None, sources: Sources, to: AnyFormat | None, options: Options) -> Task:
    """Raises InputError if the formats or the options do not suit the operation."""
    candidates = operations_named(op)
    sources, to = candidates[0].completed(sources, to)
    for operation in candidates:
        if operation.accepts(sources, to) and operation.is_meant(to, options):
            return operation.of(sources, to, options)
    names = " and ".join(source.name for source in sources)
    raise InputError(f"{candidates[0].op} cannot go from {names} to {to.name}: {candidates[0].takes}")
