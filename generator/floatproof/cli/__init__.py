"""The command line: parse, call, print.

A command imports what needs NumPy inside its function, so that `convert` starts quickly.
"""

import atexit
import gc
import signal
import sys
import traceback
import warnings
from typing import Annotated

import typer

from floatproof.catalog.errors import InputError, OptionWarning, SelfCheckError
from floatproof.cli import building, checking, checkpoints, compute, convert, export, formats, init, units
from floatproof.cli.terminal import complain, whole_output

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
# Unknown options pass through, so that -0, -inf and -1e-3 are values.
for on_values in (convert.convert, compute.compute):
    app.command(context_settings={"ignore_unknown_options": True})(on_values)
for command in (
    formats.formats,
    units.units,
    building.build,
    building.vectors,
    export.export,
    init.init,
    checking.check,
    checking.verify,
    checking.merge,
    checking.diff,
    checkpoints.audit,
    checkpoints.survey,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("floatproof", version("floatproof"))
        raise typer.Exit


@app.callback()
def _floatproof(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """The reference and conformance suite for small floats.

    Exit status: 0 all conforms, 1 something does not, 2 it could not run.
    """


def main() -> None:
    # As an exception, a SIGTERM stops children and removes scratch files on its way out.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # Python would search all its objects for cycles as it ends, which takes up to half a second.
    atexit.register(gc.freeze)
    warnings.simplefilter("default", OptionWarning)
    warnings.showwarning = lambda message, *where: complain(f"warning: {message}")
    try:
        with whole_output():
            app(prog_name="floatproof")
    except InputError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except SelfCheckError as error:
        complain(
            f"no verdict: {error}. The fault is in Floatproof or its installation, not in your converter."
        )
    except Exception:
        # Python's own status would be 1, which says that a converter does not conform.
        traceback.print_exc()
    sys.exit(2)
