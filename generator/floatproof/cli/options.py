"""The options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.errors import InputError, quoted
from floatproof.exact.mode import INTEGER_POLICIES, MAX_RANDOM_BITS, POLICIES, ROUNDINGS

if TYPE_CHECKING:
    from floatproof.operations.task import Task

_FROM = Option("--from", metavar="FORMAT", help="The format of the inputs, or of each operand: F,F.")
CatalogFile = Annotated[
    Path | None, Option("--catalog", metavar="FILE", help="A YAML file with your own formats.")
]
From = Annotated[str | None, _FROM]
To = Annotated[str | None, Option("--to", metavar="FORMAT", help="The format of the results.")]
RequiredFrom = Annotated[str, _FROM]
Op = Annotated[
    str | None, Option(metavar="NAME", help="The operation, such as add or fma, or all. By default, convert.")
]
Rounding = Annotated[
    str | None, Option(metavar="NAME", help=f"{', '.join(ROUNDINGS)}, or stochastic_a, _b or _c.")
]
Overflow = Annotated[
    str | None,
    Option(metavar="POLICY", help=f"{', '.join(POLICIES)}. Into an integer: {', '.join(INTEGER_POLICIES)}."),
]
RandomBits = Annotated[
    int | None,
    Option(
        metavar="N", min=1, max=MAX_RANDOM_BITS, help="The width of a stochastic rounding's random number."
    ),
]
ScaleRule = Annotated[
    str | None,
    Option(
        metavar="RULE",
        help="A recipe such as floor, a formula such as 'max(amax, 1e-10) / 448', or a fixed scale. "
        "`floatproof formats NAME` lists the recipes.",
    ),
]
TensorScale = Annotated[
    float | None, Option(metavar="NUMBER", help="A fixed tensor scale, as NVFP4 may have.")
]
Tensors = Annotated[
    bool, Option("--tensors", help="Whole tensors, of many shapes and strides. Float scales imply it.")
]
ScaleLayout = Annotated[
    str | None,
    Option(metavar="NAME", help="The order of a tensor's scales: row_major, column_major or swizzled."),
]
ScalesDivide = Annotated[
    bool, Option("--scales-divide", help="The scales divide. Where there is a tensor scale, that one does.")
]
StrictBlocks = Annotated[bool, Option("--strict-blocks", help="A block's NaN or Inf must dequantize to NaN.")]
Layout = Annotated[
    str | None, Option(metavar="NAME", help="Elements are packed: low_first, high_first or split_halves.")
]
Unspecified = Annotated[
    str | None, Option(metavar="CODE", help="The code for an input that has no specified result.")
]
Flags = Annotated[
    bool, Option("--flags", help="The results come with exception flags, which are judged too.")
]
Constants = Annotated[
    str | None, Option(metavar="NAMES", help="With --op constants: only these, with commas between.")
]
Length = Annotated[
    int | None,
    Option(metavar="K", help="With --op dot: the products in each case. By default 64, or a capture's."),
]
Unit = Annotated[
    str | None,
    Option(metavar="NAME", help="With --op dot: the unit whose bits are due. See `floatproof units`."),
]
Accumulator = Annotated[
    str | None,
    Option(
        metavar="FORMAT|UNIT", help="With --op dot: what the running sum may be kept in, such as float16."
    ),
]
Tininess = Annotated[
    str | None,
    Option(metavar="WHEN", help="Judge the underflow flag after (the default) or before rounding."),
]


def hex_code(text: str) -> int:
    try:
        return int(text, 16)
    except ValueError:
        raise InputError(f"{quoted(text)} is not a code in hex, such as 7f or 0x7f") from None


def task_in(arguments: dict[str, Any]) -> "Task":
    """The one task that a command's arguments name."""
    from floatproof.operations.parameters import check_allowed
    from floatproof.operations.registry import find_sources, op_named, task_for
    from floatproof.reports.schema import CONVERT

    known, to = load_catalog(arguments["catalog"]), arguments["to"]
    if to is None and arguments["op"] is None:
        raise InputError("say which format to convert to, with --to")
    if arguments["source"] is None and (to is None or op_named(arguments["op"]) == CONVERT):
        raise InputError("say which format the inputs have, with --from")
    check_allowed(arguments.get("allow"), known)
    sources = find_sources(known, arguments["source"])
    # A capture and an export have flags whenever they can, so they are no part of the task.
    return task_for(
        arguments["op"], sources, None if to is None else known.find(to), arguments | {"flags": None}
    )
