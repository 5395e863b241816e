"""Printing. Nothing here reads markup, so users' text stays text."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from floatproof.catalog.errors import printable

_STYLES = {
    "pass": "green",
    "pass (allowed)": "yellow",
    "unproved": "yellow",
    "fail": "bold red",
    "error": "bold magenta",
}


class _Stdout(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # typer and rich would answer a broken pipe with status 1, which is a verdict.
            raise OSError(f"the output was cut short: {error.strerror}") from None


@contextmanager
def whole_output() -> Iterator[None]:
    """Raise OSError unless all that is printed arrives. Unbuffered, Python ignores a short write."""
    original = sys.__stdout__
    if original is None or original is not sys.stdout:
        yield
        return
    buffer = io.BufferedWriter(_Stdout(original.fileno(), "w", closefd=False))
    stdout = io.TextIOWrapper(buffer, original.encoding, "backslashreplace", line_buffering=True)
    with stdout, redirect_stdout(stdout):
        yield


def console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 1000)


def say(text: str = "", style: str | None = None) -> None:
    console().print(printable(text), style=style, soft_wrap=True)


def complain(message: str) -> None:
    print(f"floatproof: {printable(message)}", file=sys.stderr)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], widest: int | None = None) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, safe_box=True)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell)), style=_STYLES.get(str(cell), "")) for cell in row))
    out = console()
    with out.capture() as captured:
        out.print(table, width=widest)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_used_columns(
    headers: Sequence[str], rows: Sequence[Sequence[str]], widest: int | None = None
) -> None:
    used = [column for column in range(len(headers)) if any(row[column] for row in rows)]
    print_table(
        [headers[column] for column in used], ([row[column] for column in used] for row in rows), widest
    )


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print labels and values, leaving out the empty ones."""
    shown = [(label, value) for label, value in fields if value]
    width = max(len(label) for label, _ in shown)
    for label, value in shown:
        say(f"  {label:{width}}  {value}")


@contextmanager
def progress_bar(first: str = "loading the target") -> Iterator[Callable[[str, float], None]]:
    """Show progress, if stderr is a terminal. Gives a function of a step's name and the share done."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task(first, total=1)
        yield lambda name, share: bar.update(task, description=name, completed=share)
