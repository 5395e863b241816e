"""The options that several commands share. Each is declared here, once."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.errors import InputError, quoted
from floatproof.exact.mode import INTEGER_POLICIES, MAX_RANDOM_BITS, POLICIES, ROUNDINGS

if TYPE_CHECKING:
    from floatproof.operations.task import Task

Command = Callable[..., None]
REPORTS = "Reports"
"""The heading in --help for the options that write or compare reports."""

CatalogFile = Annotated[
    Path | None, Option("--catalog", metavar="FILE", help="A YAML file with your own formats.")
]
_FROM = Option(
    "--from",
    metavar="FORMAT",
    help="The input format. For operands that differ, list each format, separated by commas.",
)
RequiredFrom = Annotated[str, _FROM]
To = Annotated[str | None, Option("--to", metavar="FORMAT", help="The format of the results.")]
Rounding = Annotated[
    str | None, Option(metavar="NAME", help=f"{', '.join(ROUNDINGS)}, or stochastic_a, _b or _c.")
]
Overflow = Annotated[
    str | None,
    Option(
        metavar="POLICY", help=f"{', '.join(POLICIES)}. For an integer format: {', '.join(INTEGER_POLICIES)}."
    ),
]
RandomBits = Annotated[
    int | None,
    Option(
        metavar="N", min=1, max=MAX_RANDOM_BITS, help="The number of random bits for stochastic rounding."
    ),
]
ScaleRule = Annotated[
    str | None,
    Option(
        metavar="RULE",
        help=(
            "How a block's scale is computed: a recipe such as floor, a formula such as 'max(amax, 1e-10) "
            "/ 448', or a fixed scale. `floatproof formats NAME` lists the recipes."
        ),
    ),
]
Tininess = Annotated[
    str | None,
    Option(metavar="WHEN", help="Whether underflow is detected after (the default) or before rounding."),
]
Json = Annotated[
    Path | None, Option("--json", metavar="FILE", help="Write the JSON report.", rich_help_panel=REPORTS)
]
Junit = Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.", rich_help_panel=REPORTS)]


def takes(*groups: Command) -> Callable[[Command], Command]:
    """Give a command the options of some groups, which arrive in its `**shared`.

    A group is a function whose parameters declare options. In --help, they stand before the command's own
    keyword-only ones. An option that the command declares too is the command's.
    """

    def extended(command: Command) -> Command:
        signature = inspect.signature(command)
        own = signature.parameters
        shared = [
            option.replace(kind=option.KEYWORD_ONLY)
            for group in groups
            for option in inspect.signature(group).parameters.values()
            if option.name not in own
        ]
        first = [option for option in own.values() if option.kind == option.POSITIONAL_OR_KEYWORD]
        last = [option for option in own.values() if option.kind == option.KEYWORD_ONLY]
        command.__dict__["__signature__"] = signature.replace(parameters=[*first, *shared, *last])
        return command

    return extended


def of_a_task(
    source: Annotated[str | None, _FROM] = None,
    to: To = None,
    op: Annotated[
        str | None,
        Option(metavar="NAME", help="The operation, such as add or matmul, or all. Default: convert."),
    ] = None,
    rounding: Rounding = None,
    overflow: Overflow = None,
    random_bits: RandomBits = None,
    flags: Annotated[
        bool, Option("--flags", help="The results include exception flags. Check those too.")
    ] = False,
    tininess: Tininess = None,
    scale_rule: ScaleRule = None,
    tensor_scale: Annotated[
        float | None, Option(metavar="NUMBER", help="A fixed per-tensor scale, for formats such as NVFP4.")
    ] = None,
    layout: Annotated[
        str | None,
        Option(
            metavar="NAME", help="How elements are packed into bytes: low_first, high_first or split_halves."
        ),
    ] = None,
    tensors: Annotated[
        bool,
        Option(
            "--tensors",
            help="Use whole tensors of many shapes and strides. Always on for formats with float scales.",
        ),
    ] = False,
    scale_layout: Annotated[
        str | None,
        Option(metavar="NAME", help="The order of a tensor's scales: row_major, column_major or swizzled."),
    ] = None,
    scales_divide: Annotated[
        bool,
        Option(
            "--scales-divide",
            help=(
                "Dequantizing divides by the scale. "
                "If there is a tensor scale, this applies to that scale only."
            ),
        ),
    ] = False,
    length: Annotated[
        int | None,
        Option(
            metavar="K",
            help=(
                "With --op dot: the number of products in a row. "
                "Default: 64, or the length in the recorded file."
            ),
        ),
    ] = None,
    unit: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="With --op dot: the matrix unit to match bit for bit. See `floatproof units`.",
        ),
    ] = None,
    b_transposed: Annotated[
        bool,
        Option("--b-transposed", help="With --op matmul: b is stored as (N, K), as a layer's weight is."),
    ] = False,
    epsilon: Annotated[
        float | None,
        Option(metavar="NUMBER", help="With a norm: what is added to the variance. Default: 1e-5."),
    ] = None,
    causal: Annotated[
        bool, Option("--causal", help="With --op attention: a query sees only its own key and earlier ones.")
    ] = False,
    max_ulp: Annotated[
        float | None,
        Option(
            metavar="X",
            help="For a function such as exp: the most error that passes, in ulps. 0.5 is correct rounding.",
        ),
    ] = None,
    domain: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="With a function: use only the inputs in this range.")
    ] = None,
) -> None:
    """The options that choose a task, for check, verify and export."""


def of_a_verdict(
    accumulator: Annotated[
        str | None,
        Option(
            metavar="FORMAT|UNIT",
            help="For dot products and kernels: the narrowest sum to accept, such as float16.",
        ),
    ] = None,
    strict_nan: Annotated[
        str | None, Option(metavar="CODES", help="Accept only these NaN codes, in hex, separated by commas.")
    ] = None,
    strict_blocks: Annotated[
        bool, Option("--strict-blocks", help="Require a NaN or Inf input in a block to dequantize to NaN.")
    ] = False,
    allow: Annotated[
        list[str] | None,
        Option(metavar="CAUSE", help="Do not fail on wrong results that have this cause. Repeatable."),
    ] = None,
) -> None:
    """The options that say which results are accepted, for check and verify."""


def of_a_report(
    json: Json = None,
    junit: Junit = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Write a Markdown summary.", rich_help_panel=REPORTS)
    ] = None,
    baseline: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Fail only if the results differ from this file of known failures.",
            rich_help_panel=REPORTS,
        ),
    ] = None,
    write_baseline: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save the current failures as a baseline file.", rich_help_panel=REPORTS),
    ] = None,
    verbose: Annotated[
        bool,
        Option(
            "--verbose", help="Print all examples, and code that reproduces them.", rich_help_panel=REPORTS
        ),
    ] = False,
) -> None:
    """The options that say where a report goes, for check, verify and merge."""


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
        raise InputError("the output format is missing. Add --to")
    if arguments["source"] is None and (to is None or op_named(arguments["op"]) == CONVERT):
        raise InputError("the input format is missing. Add --from")
    check_allowed(arguments.get("allow"), known)
    sources = find_sources(known, arguments["source"])
    # A capture and an export have flags whenever they can, so they are no part of the task.
    return task_for(
        arguments["op"], sources, None if to is None else known.find(to), arguments | {"flags": None}
    )
