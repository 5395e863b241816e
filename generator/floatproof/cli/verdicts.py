"""Has a report printed, writes it in the forms that were asked for, and gives the exit status."""

from collections.abc import Sequence
from pathlib import Path

from floatproof.catalog.errors import InputError
from floatproof.cli.results import print_report
from floatproof.cli.terminal import complain
from floatproof.reports import summaries, wording
from floatproof.reports.baseline import Baseline, baseline_of, caveats, outdated_reasons, problems, reasons
from floatproof.reports.schema import Report, load
from floatproof.vectors.output import beside, guard, write_file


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
        written = earlier = None
        if self._write_baseline:
            earlier = self._baseline or _earlier(self._write_baseline)
            written = baseline_of(report, earlier)
        baseline = self._baseline or written
        why = reasons(report, baseline) if baseline else {}
        against, results = problems(report, baseline), enumerate(report.results)
        undecided = {index: wording.headline(result) for index, result in results if result.lacks_a_verdict}

        if self._json:
            write_file(self._json, report.to_json())
        if self._junit:
            write_file(self._junit, summaries.junit(report, undecided | against, why))
        if self._markdown:
            write_file(self._markdown, summaries.markdown(report, undecided | against, why))
        if not report.ran:
            complain(wording.nothing_checked(report))
            return 2
        if self._write_baseline and written:
            write_file(self._write_baseline, written.model_dump_json(indent=1, exclude_none=True) + "\n")

        with beside([self._json, self._junit, self._markdown, self._write_baseline]):
            print_report(report, against, why if baseline else None, self._verbose)
        for warning in caveats(report, baseline) if baseline else ():
            complain(warning)
        for warning in outdated_reasons(report, earlier) if earlier else ():
            complain(warning)
        for index, problem in undecided.items():
            if report.results[index].is_missing:
                complain(f"the profile's entry {report.results[index].name} was not checked: {problem}")
        if against:
            return 1
        return 2 if undecided else 0


def _earlier(path: Path) -> Baseline | None:
    """The one that is about to be replaced."""
    try:
        return load(path, Baseline) if path.is_file() else None
    except InputError:
        return None
