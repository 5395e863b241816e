"""Has a report printed, writes it in the forms that were asked for, and gives the exit status."""

from collections.abc import Sequence
from pathlib import Path

from floatproof.catalog.errors import InputError
from floatproof.cli.results import print_report
from floatproof.cli.terminal import complain
from floatproof.reports import summaries, wording
from floatproof.reports.baseline import Baseline, baseline_of, caveats, reasons, surprises
from floatproof.reports.schema import Report, load
from floatproof.vectors.output import guard, write_file


class Outputs:
    """Made before the check runs, so that a bad path or baseline costs no time."""

    def __init__(
        self,
        json: Path | None,
        junit: Path | None,
        markdown: Path | None,
        baseline: Path | None,
        write_baseline: Path | None,
        reads: Sequence[Path | None],
        verbose: bool,
    ) -> None:
        self._json, self._junit, self._markdown, self._write_baseline = json, junit, markdown, write_baseline
        guard([json, junit, markdown], [*reads, baseline])
        # --write-baseline alone may replace the baseline: that is how to bring one up to date.
        guard([json, junit, markdown, write_baseline], reads, spare_sources=True)
        self._baseline = None if baseline is None else load(baseline, Baseline)
        self._verbose = verbose

    def deliver(self, report: Report) -> int:
        written = None
        if self._write_baseline:
            written = baseline_of(report, self._baseline or _earlier(self._write_baseline))
        baseline = self._baseline or written
        why = reasons(report, baseline) if baseline else {}
        problems = {index: wording.headline(one) for index, one in enumerate(report.results) if one.deviates}
        problems = surprises(report, baseline) if baseline else problems
        missing = {index: wording.headline(one) for index, one in enumerate(report.results) if one.is_missing}
        if self._json:
            write_file(self._json, report.to_json())
        if self._junit:
            write_file(self._junit, summaries.junit(report, missing | problems, why))
        if self._markdown:
            write_file(self._markdown, summaries.markdown(report, missing | problems, why))
        if not report.ran:
            complain(wording.nothing_checked(report))
            return 2
        if self._write_baseline and written:
            write_file(self._write_baseline, written.model_dump_json(indent=1, exclude_none=True) + "\n")
        print_report(report, problems, why if baseline else None, self._verbose)
        for warning in caveats(report, baseline) if baseline else ():
            complain(warning)
        for index, problem in missing.items():
            complain(f"the profile's entry {report.results[index].name} was not checked: {problem}")
        if problems:
            return 1
        return 2 if missing else 0


def _earlier(path: Path) -> Baseline | None:
    """The one that is about to be replaced."""
    try:
        return load(path, Baseline) if path.is_file() else None
    except InputError:
        return None
