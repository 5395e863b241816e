"""The commands that write files: export, vectors, build and init."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.data import data_root
from floatproof.catalog.errors import InputError, choose
from floatproof.catalog.families import DRAFT_NOTICE
from floatproof.cli import options
from floatproof.cli.options import CatalogFile
from floatproof.cli.terminal import complain, say

_KINDS = ("python", "c", "program", "torch")
_PROFILE = "profile.yaml"


@options.takes(options.of_a_task)
def export(
    kind: Annotated[
        str,
        Option(
            "--as", metavar="KIND", help="The file type: csv, c, readmemh, testfloat, npz, json or steps."
        ),
    ],
    *,
    flags: Annotated[
        bool, Option("--flags", help="Warn if the file type cannot hold exception flags.")
    ] = False,
    fp8_flags: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=(
                "The flag for converting infinity to FP8, and for FP8 signalling NaNs: quiet (no flag, the "
                "default) or invalid."
            ),
        ),
    ] = None,
    inexact: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Whether rounding to an integer and next_after raise their flags: raised or quiet.",
        ),
    ] = None,
    shape: Annotated[
        str | None, Option(metavar="RxC", help="The shape of every tensor, or of every case of a kernel.")
    ] = None,
    full: Annotated[
        bool,
        Option(
            "--full",
            help=(
                "Write the larger set of cases: every value and midpoint of a 16-bit --to, or of a block "
                "format."
            ),
        ),
    ] = False,
    name: Annotated[
        str | None, Option(metavar="PREFIX", help="The prefix of a C header's identifiers.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The output file. Default: standard output.")
    ] = None,
    catalog: CatalogFile = None,
    **shared: Any,
) -> None:
    """Export test inputs and their expected results, for C, Verilog, a spreadsheet or another language."""
    arguments = locals() | shared
    from floatproof.vectors import export as exporting
    from floatproof.vectors.output import DASH, guard, write_file

    guard([out], reads=[catalog])
    kind, task = exporting.kind_named(kind), options.task_in(arguments)
    if out in (None, DASH) and kind == "npz" and sys.stdout.isatty():
        raise InputError("npz is a binary format. Add --out FILE")
    (content,) = exporting.export(task, kind, full=full, name=name)
    exporting.warn_of_unused(task, kind, arguments)
    if task.is_draft:
        complain(DRAFT_NOTICE)
    if out is None:
        sys.stdout.buffer.write(content)
    else:
        write_file(out, content)


def build(
    out: Annotated[Path, Option(metavar="DIR", help="Write DIR/vectors and DIR/site.")] = Path("build"),
    report: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A report to add to the compatibility matrix. Repeatable."),
    ] = None,
    catalog: CatalogFile = None,
) -> None:
    """Build the test vectors and the reference site."""
    from floatproof.site.build import build_all, earlier_files
    from floatproof.vectors.output import guard

    _require_a_folder(out)
    guard(earlier_files(out), reads=[catalog, *(report or [])])
    build_all(load_catalog(catalog), out, report or [])
    say(f"Built {out / 'vectors'} and {out / 'site'}. Open {out / 'site' / 'index.html'}")


def vectors(
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder to write. Default: vectors.")] = None,
    check: Annotated[bool, Option("--check", help="Write nothing; fail if the files differ.")] = False,
    catalog: CatalogFile = None,
) -> None:
    """Write the test vectors, or check that the saved ones are up to date."""
    from floatproof.operations.golden import MANIFEST
    from floatproof.vectors import files
    from floatproof.vectors.output import Folder, guard, publish, staging

    known, folder = load_catalog(catalog), out or Path("vectors")
    _require_a_folder(folder)
    if check:
        if out is None and not (folder / MANIFEST).exists():
            folder = data_root() / "vectors"
        problems = list(files.differences(known, folder))
        say("\n".join(problems) or f"{folder} is up to date.")
        raise Exit(int(bool(problems)))
    guard([folder / name for name in files.written_in(folder)], reads=[catalog])
    with staging(folder.resolve().parent) as staged:
        files.write(known, staged)
        publish(Folder(staged, folder, files.written_in(folder)))
    say(f"Wrote {len(files.written_in(folder))} files to {folder}")


def _require_a_folder(out: Path) -> None:
    if str(out) == "-":
        raise InputError("--out is a folder here, so it cannot be - (standard output)")


def init(
    kind: Annotated[
        str, Argument(help="The kind of code to check: python, c, program, or torch for a quantizer.")
    ] = "python",
) -> None:
    """Write starter files: a commented profile, and an example converter to replace with your own."""
    folder = data_root() / "templates" / "init" / choose("kind", kind, _KINDS)
    templates = sorted(file for file in folder.iterdir() if file.is_file())
    if taken := [file.name for file in templates if os.path.lexists(file.name)]:
        raise InputError(
            f"nothing was written, since this folder already has {' and '.join(taken)}. "
            "Run init in another folder."
        )
    for template in templates:
        with Path(template.name).open("xb") as copy:
            copy.write(template.read_bytes())
    *others, last = names = [file.name for file in templates]
    commands = [
        f"floatproof check {_PROFILE}",
        *(f"pytest {name}" for name in names if name.startswith("test_")),
    ]
    say(f"Wrote {', '.join(others)} and {last}. Next, run:\n\n  " + "\n  ".join(commands))
