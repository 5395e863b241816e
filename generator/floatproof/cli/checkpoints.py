"""The commands for checkpoints: audit and survey."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from floatproof.catalog.catalog import load_catalog
from floatproof.cli import options
from floatproof.cli.options import Json, Junit
from floatproof.cli.terminal import complain, print_used_columns, progress_bar, say

if TYPE_CHECKING:
    from floatproof.reports.audit import AuditReport, SurveyReport

_WHERE = "A folder, a .safetensors or .gguf file, or hf://OWNER/NAME"
Only = Annotated[
    list[str] | None, Option(metavar="GLOB", help="Read only the tensors whose names match. Repeatable.")
]
Jobs = Annotated[int | None, Option(metavar="N", help="Number of processes. Default: one per core, up to 4.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on a Dask cluster.")]
Html = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write an HTML report with plots.", rich_help_panel=options.REPORTS),
]
_ROWS, _CAUSES_IN_FULL, _EXAMPLES, _REMARKS, _WORST = 6, 3, 4, 5, 3


def audit(
    checkpoint: Annotated[str, Argument(help=f"{_WHERE}.")],
    original: Annotated[
        str | None, Option(metavar="CHECKPOINT", help="The original checkpoint, before quantization.")
    ] = None,
    activations: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Recorded inputs of each module. Needed to check calibrated weights, such as GPTQ's.",
        ),
    ] = None,
    allow: Annotated[
        list[str] | None,
        Option(
            metavar="WHAT",
            help="Do not fail on this: unproved, unsupported, or the name of a cause. Repeatable.",
        ),
    ] = None,
    only: Only = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    json: Json = None,
    html: Html = None,
    junit: Junit = None,
    catalog: options.CatalogFile = None,
) -> None:
    """Check that a quantized checkpoint's weights are right."""
    from floatproof.auditing.audit import Audit
    from floatproof.reports import audit_pages, summaries
    from floatproof.vectors.output import beside

    planned = Audit(checkpoint, original, activations, allow or (), only or (), catalog)
    write = _writer([json, html, junit], planned.files, [activations, catalog])
    with progress_bar("auditing") as progress:
        report = planned.run(jobs, scheduler, partial(progress, "auditing"))
    write([report.to_json, partial(audit_pages.audit_page, report), partial(summaries.audit_junit, report)])
    with beside([json, html, junit]):
        _print_audit(report)
    raise Exit(report.exit_status)


def survey(
    checkpoint: Annotated[str, Argument(help=f"{_WHERE}, or an .npy file.")],
    to: Annotated[
        str | None, Option(metavar="F,F,...", help="The formats to try. Default: the common ones.")
    ] = None,
    only: Only = None,
    full: Annotated[bool, Option("--full", help="Quantize every row instead of a sample.")] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    json: Json = None,
    html: Html = None,
    catalog: options.CatalogFile = None,
) -> None:
    """Measure the quantization error of your weights in each format and scale recipe."""
    from floatproof.auditing.survey import Survey
    from floatproof.reports import audit_pages
    from floatproof.vectors.output import beside

    names = [] if to is None else to.strip(", ").split(",")
    planned = Survey(checkpoint, names, only or (), load_catalog(catalog))
    write = _writer([json, html], planned.files, [catalog])
    with progress_bar("surveying") as progress:
        report = planned.run(full, jobs, scheduler, partial(progress, "surveying"))
    write([report.to_json, partial(audit_pages.survey_page, report)])
    with beside([json, html]):
        _print_survey(report)


def _writer(
    paths: list[Path | None], files: list[Path], reads: list[Path | None]
) -> Callable[[Sequence[Callable[[], str]]], None]:
    """A function that writes the reports. It is made before the work, so that a bad path costs no time."""
    from floatproof.sources.checkpoints.opening import protect
    from floatproof.vectors.output import guard, write_file

    guard(paths, [*files, *reads], spare_sources=True)
    for path in filter(None, paths):
        protect(files, path)

    def write(contents: Sequence[Callable[[], str]]) -> None:
        for path, content in zip(paths, contents, strict=True):
            if path:
                write_file(path, content())

    return write


def _print_audit(report: "AuditReport") -> None:
    from floatproof.reports import audit_wording as wording

    say(wording.title(report), "bold")
    for number, (cause, (first, *others)) in enumerate(wording.faults(report).items()):
        names = ", ".join(tensor.name for tensor in (first, *others[:1]))
        more = f" and {len(others) - 1:,} more" if len(others) > 1 else ""
        say(f"\n{cause}: {names}{more}", "bold red")
        say(f"  {f'{first.name}: ' if others else ''}{_in_lines(first.detail)}")
        for value in (
            first.examples[: _EXAMPLES if number else 2 * _EXAMPLES] if number < _CAUSES_IN_FULL else ()
        ):
            say(f"    {wording.example_line(value)}")
    if remarks := wording.remarks(report):
        more = (
            f"\nand {len(remarks) - _REMARKS:,} more remarks. To see them all, add --html FILE"
            if len(remarks) > _REMARKS
            else ""
        )
        say("\n" + "\n".join(map(_in_lines, remarks[:_REMARKS])) + more)
    headers, rows = wording.overview(report)
    say()
    print_used_columns(headers, rows[:_ROWS])
    if len(rows) > _ROWS:
        say(f"and {len(rows) - _ROWS:,} more rows")
    if (worst := wording.worst_tensors(report, _WORST)).rows:
        say()
        print_used_columns(*worst)
        say("\n".join(f"{term}: {words}" for term, words in wording.TERMS.items()), "dim")
    for note in report.notes:
        say(f"\n{note}")
    if report.judged_nothing and not (report.ok or report.original):
        complain(wording.NOTHING_JUDGED)
    say(f"\n{wording.conclusion(report)}", "bold")


def _in_lines(detail: str) -> str:
    """A detail with each of its statements on a line of its own."""
    return detail.replace("; ", "\n  ")


def _print_survey(report: "SurveyReport") -> None:
    from floatproof.reports import audit_wording as wording
    from floatproof.reports.wording import grouped

    say(wording.survey_title(report), "bold")
    headers, rows = wording.survey_table(report, most_recipes=2)
    print_used_columns(headers[:-1], rows)  # Tensors' names would not fit a terminal, so they come below.
    say("\nBits per weight, and SQNR in dB with each format's best recipe. Each 6 dB halves the error.")
    best = wording.best_of_each_format(report)
    width = max(len(result.format) for result in best)
    for result in best:
        shown_db = min(math.inf if result.sqnr_db is None else result.sqnr_db, wording.NEARLY_EXACT_DB)
        bar = "#" * round(shown_db / 2)
        decibels = wording.db_text(result.sqnr_db) or "exact"
        say(f"{result.bits_per_weight:6.2f}  {result.format:{width}} {bar} {decibels}")
    by_worst = grouped((result for result in best if result.worst), lambda result: result.worst[0].name)
    if by_worst and report.tensors > 1:
        say("\nThe tensor with the largest error, for each format's best recipe:")
        for name, results in by_worst.items():
            say(f"  {name}: {', '.join(result.format for result in results)}")
    for note in report.notes:
        say(f"\n{note}")
