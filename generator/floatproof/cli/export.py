import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from floatproof.catalog.errors import InputError
from floatproof.catalog.p3109 import DRAFT_NOTICE
from floatproof.cli import options
from floatproof.cli.terminal import complain


def export(
    kind: Annotated[
        str, Option("--as", metavar="KIND", help="csv, c, readmemh, testfloat, npz, json or steps.")
    ],
    source: options.From = None,
    to: options.To = None,
    op: options.Op = None,
    rounding: options.Rounding = None,
    overflow: options.Overflow = None,
    random_bits: options.RandomBits = None,
    tininess: options.Tininess = None,
    fp8_flags: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What infinity into FP8, and FP8's signalling NaNs, raise: quiet (the default) or invalid.",
        ),
    ] = None,
    inexact: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Whether rounding to an integer, or next_after, has its flags: raised or quiet.",
        ),
    ] = None,
    flags: Annotated[bool, Option("--flags", help="Warn if the kind has no exception flags.")] = False,
    scale_rule: options.ScaleRule = None,
    tensor_scale: options.TensorScale = None,
    layout: options.Layout = None,
    tensors: options.Tensors = False,
    scale_layout: options.ScaleLayout = None,
    scales_divide: options.ScalesDivide = False,
    length: options.Length = None,
    unit: options.Unit = None,
    shape: Annotated[
        str | None, Option(metavar="RxC", help="With --tensors: the rows and columns of every tensor.")
    ] = None,
    full: Annotated[
        bool, Option("--full", help="Every value and midpoint of a 16-bit --to, or of blocks.")
    ] = False,
    name: Annotated[
        str | None, Option(metavar="PREFIX", help="The prefix of a C header's identifiers.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="By default, standard output.")] = None,
    catalog: options.CatalogFile = None,
) -> None:
    """Write the vectors of one task for C, Verilog, a spreadsheet or another language."""
    arguments = dict(locals())
    from floatproof.vectors import export as exporting
    from floatproof.vectors.output import DASH, guard, write_file

    guard([out], reads=[catalog])
    kind, task = exporting.kind_named(kind), options.task_in(arguments)
    if out in (None, DASH) and kind == "npz" and sys.stdout.isatty():
        raise InputError("npz is binary: give --out FILE")
    (content,) = exporting.export(task, kind, full=full, name=name)
    exporting.warn_of_unused(task, kind, arguments)
    if task.is_draft:
        complain(DRAFT_NOTICE)
    if out is None:
        sys.stdout.buffer.write(content)
    else:
        write_file(out, content)
