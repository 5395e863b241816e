import json
from typing import Annotated

from typer import Argument, Option

from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.errors import InputError, quoted
from floatproof.cli import options
from floatproof.cli.terminal import print_fields, say
from floatproof.cli.values import details, read_value, record_of
from floatproof.exact.text import exact_text, short_text

_EXACT_DIGITS = 30


def compute(
    op: Annotated[str, Argument(help="An operation, such as add or fma.")],
    values: Annotated[list[str], Argument(help="Its operands: codes (0x3c00), or numbers to round first.")],
    source: options.RequiredFrom,
    to: options.To = None,
    rounding: options.Rounding = None,
    overflow: options.Overflow = None,
    tininess: options.Tininess = None,
    unspecified: options.Unspecified = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    catalog: options.CatalogFile = None,
) -> None:
    """Work out one operation exactly, and explain the result."""
    from floatproof.operations.arithmetic.compute import task_on_codes

    if unknown := [text for text in (op, *values) if text.startswith("--")]:
        raise InputError(f"no such option: {quoted(unknown[0])}")
    asked = {"rounding": rounding, "overflow": overflow, "tininess": tininess}
    task = task_on_codes(op, len(values), load_catalog(catalog), source, to, asked)
    operands = dict(zip(task.names, map(read_value, values, task.sources), strict=True))
    numbers = [operand.number for operand in operands.values()]
    fallback = None if unspecified is None else options.hex_code(unspecified)
    result = task.explained(numbers, task.mode, unspecified=fallback)
    exact = short_text(task.exact(numbers, task.mode.rounding), _EXACT_DIGITS)
    if as_json:
        read = [
            {
                "input": one.text,
                "read_as": one.reading,
                "format": format.name,
                "value": exact_text(one.number),
            }
            for one, format in zip(operands.values(), task.sources, strict=True)
        ]
        print(json.dumps({"op": task.op, "operands": read, "exact": exact} | record_of(result), indent=1))
        return
    say(f"{task.op} to {task.to.name}", "bold")
    shown = [(label, text) for label, text in details(result) if label != "mode" or not task.is_lossless]
    print_fields([*((name, one.label) for name, one in operands.items()), ("exact", exact), *shown])
