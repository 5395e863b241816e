"""The commands that write the vectors and the site."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.data import data_root
from floatproof.catalog.errors import InputError
from floatproof.cli.options import CatalogFile
from floatproof.cli.terminal import say


def build(
    out: Annotated[Path, Option(metavar="DIR", help="Gets DIR/vectors and DIR/site.")] = Path("build"),
    report: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A report to add to the compatibility matrix. Repeatable."),
    ] = None,
    catalog: CatalogFile = None,
) -> None:
    """Build the golden vectors and the reference site."""
    from floatproof.site.build import build_all, earlier_files
    from floatproof.vectors.output import guard

    _require_a_folder(out)
    guard(earlier_files(out), reads=[catalog, *(report or [])])
    build_all(load_catalog(catalog), out, report or [])
    say(f"Built {out / 'vectors'} and {out / 'site'}. Open {out / 'site' / 'index.html'}")


def vectors(
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder. By default, vectors.")] = None,
    check: Annotated[bool, Option("--check", help="Write nothing; fail if the files differ.")] = False,
    catalog: CatalogFile = None,
) -> None:
    """Write the golden vectors, or check them against the engine."""
    from floatproof.operations.golden import MANIFEST
    from floatproof.vectors import files
    from floatproof.vectors.output import Folder, guard, publish
    from floatproof.vectors.staging import staging

    known, folder = load_catalog(catalog), out or Path("vectors")
    _require_a_folder(folder)
    if check:
        if out is None and not (folder / MANIFEST).exists():
            folder = data_root() / "vectors"
        problems = list(files.differences(known, folder))
        say("\n".join(problems) or f"{folder} is what the engine gives.")
        raise Exit(int(bool(problems)))
    guard([folder / name for name in files.written_in(folder)], reads=[catalog])
    with staging(folder.resolve().parent) as staged:
        files.write(known, staged)
        publish(Folder(staged, folder, files.written_in(folder)))
    say(f"Wrote {len(files.written_in(folder))} files to {folder}")


def _require_a_folder(out: Path) -> None:
    if str(out) == "-":
        raise InputError("--out is a folder here, so it cannot be - (standard output)")
