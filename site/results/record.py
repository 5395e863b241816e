"""Check libraries, and save their reports in this folder, for the compatibility matrix.

Every operation runs on its vectors, and every quantizer on whole tensors too. From float32, each format of up
to 16 bits is then swept in full, once for each overflow switch, in the library's first rounding.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from columns import COLUMNS, RESULTS, prepared, target_of

from floatproof import Report, check, get_format
from floatproof.catalog.families import Integer
from floatproof.operations.quantize.operation import ONLY_SINGLE_BLOCKS
from floatproof.reports.schema import CONVERT, Result, load

# At 30 ns an input or more, each sweep would take minutes. So would that of any `exec:` program.
TOO_SLOW = {"apytypes", "bitstring", "cpython", "gcc", "gfloat", "tinygrad"}
_SWEPT_ON = "The run of all 2^32 inputs was made on"
AS_THE_PROFILE_SAYS: dict[str, str | None] = {}


def checked(column: str, device: str | None) -> Report:
    target = target_of(column)
    report = check(target, op="all", device=device)
    if target == column and any(result.scale_rule for result in report.ran):
        report.results += check(target, tensors=True, device=device).results
        report.results = without_the_caveat_on_shapes(report.results)
    report.results = list({result.key: result for result in report.results}.values())
    return report


def with_operations(column: str, saved: Report, ops: list[str], device: str | None) -> Report:
    """The saved report, in which some operations are checked again."""
    results = [result for result in saved.results if result.op not in ops]
    for op in ops:
        report = check(target_of(column), op=op, device=device)
        if report.target.version not in (None, saved.target.version):
            raise SystemExit(f"{column} has a new version, so record all of it: leave out --op")
        made = report.environment
        is_elsewhere = (made.date, made.cpu) != (saved.environment.date, saved.environment.cpu)
        notes = [f"This check was made on {made.date}, on this CPU: {made.cpu}."] * is_elsewhere
        results += [result.model_copy(update={"notes": [*result.notes, *notes]}) for result in report.results]
    return saved.model_copy(update={"results": results})


def without_the_caveat_on_shapes(results: list[Result]) -> list[Result]:
    """Drop the note that advises a check of whole tensors, where the report has that check."""
    tried = {
        (result.source, result.to)
        for result in results
        if result.setting.tensors and result.verdict != "unsupported"
    }
    return [
        result.model_copy(update={"notes": [note for note in result.notes if note != ONLY_SINGLE_BLOCKS]})
        if (result.source, result.to) in tried
        else result
        for result in results
    ]


def with_saved_sweeps(report: Report, saved: Report) -> list[Result]:
    """The report's results, with the saved sweeps that passed for this same version."""
    passed = {result.key: result for result in saved.results if result and result.sweep}
    if saved.target != report.target:
        return report.results

    def dated(result: Result) -> Result:
        # An earlier note of this kind has the true date.
        notes = [note for note in passed[result.key].notes if note.startswith(_SWEPT_ON)]
        notes = notes or [f"{_SWEPT_ON} {saved.environment.date}, on this CPU: {saved.environment.cpu}."]
        counts = {key: getattr(passed[result.key], key) for key in ("checked", "exhaustive", "sweep")}
        return result.model_copy(update=counts | {"notes": [*result.notes, *notes]})

    return [dated(result) if result and result.key in passed else result for result in report.results]


def swept(column: str, report: Report, device: str | None, jobs: int | None) -> list[Result]:
    results = {result.key: result for result in report.results}
    for to, settings in _sweeps(report.ran).items():
        for setting in settings:
            print(column, "sweeps float32 to", to, *filter(None, setting.values()), flush=True)
            options = {"exhaustive": True, "device": device, "jobs": jobs, **setting}
            results |= {
                result.key: result for result in check(target_of(column), "float32", to, **options).ran
            }
    return list(results.values())


def _sweeps(results: Iterable[Result]) -> dict[str, list[dict[str, str | None]]]:
    """The switches of each sweep still to run, by format. One sweep takes all the entries of a profile."""
    sweeps: dict[str, list[dict[str, str | None]]] = {}
    first_roundings: dict[str, str | None] = {}
    for result in results:
        to = get_format(result.to)
        is_narrowing = (result.op, result.source) == (CONVERT, "float32") and getattr(to, "bits", 64) <= 16
        is_a_program = (result.entry or "").startswith("exec:")
        if not is_narrowing or isinstance(to, Integer) or is_a_program or result.verdict == "error":
            continue
        switches = {"rounding": result.setting.rounding, "overflow": result.setting.overflow}
        settings = sweeps.setdefault(result.to, [])
        first_rounding = first_roundings.setdefault(result.to, result.setting.rounding)
        if result.exhaustive:
            continue
        if result.entry:
            sweeps[result.to] = [AS_THE_PROFILE_SAYS]
        elif switches["rounding"] == first_rounding:
            settings.append(switches)
    return sweeps


def with_one_example(result: Result) -> Result:
    """A function's result with only its worst example. The site shows no other, apart from the findings'."""
    return result.model_copy(update={"examples": result.examples[:1]}) if result.accuracy else result


def without_repeats(results: Iterable[Result]) -> list[Result]:
    """Drop the unsupported results, except one for each thing that the library is known to lack."""
    kept: dict[object, Result] = {}
    for result in results:
        if result.verdict != "unsupported" or result.is_missing:
            kept[result.key] = result
        elif not result.detail.startswith("Floatproof does not drive"):
            kept.setdefault(result.detail, result)
    return list(kept.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("columns", nargs="*", metavar="NAME", help=f"by default, all of {', '.join(COLUMNS)}")
    parser.add_argument("--quick", action="store_true", help="leave out the sweeps")
    parser.add_argument("--keep-sweeps", action="store_true", help="keep those that passed for this version")
    parser.add_argument("--op", action="append", help="check only this operation, and keep all else")
    parser.add_argument("--device")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    if unknown := set(arguments.columns) - set(COLUMNS):
        parser.error(f"no such library: {', '.join(sorted(unknown))}. There are {', '.join(COLUMNS)}.")

    for column in arguments.columns or COLUMNS:
        with prepared(column) as version:
            if arguments.op:
                name = "-".join(filter(None, [column, arguments.device]))
                report = with_operations(
                    column, load(RESULTS / f"{name}.json", Report), arguments.op, arguments.device
                )
            else:
                report = checked(column, arguments.device)
            report.target = report.target.model_copy(
                update={"name": column, "version": version or report.target.version}
            )
            name = "-".join([column, *(report.target.device or "").lower().split()])
            if arguments.keep_sweeps:
                report.results = with_saved_sweeps(report, load(RESULTS / f"{name}.json", Report))
            if not (arguments.quick or arguments.op) and column not in TOO_SLOW:
                report.results = swept(column, report, arguments.device, arguments.jobs)
        report.results = without_repeats(map(with_one_example, report.results))
        (arguments.out / f"{name}.json").write_text(report.to_json())
        print(name, "is recorded:", len(report.ran), "results", flush=True)


if __name__ == "__main__":
    main()
