"""Judges cases that were recorded elsewhere."""

from pathlib import Path

from floatproof.catalog.errors import InputError, warn_unused
from floatproof.judging.judge import judge
from floatproof.judging.result import about, result_of
from floatproof.operations.evidence import Evidence, too_little
from floatproof.operations.golden import digest
from floatproof.operations.parameters import Options
from floatproof.operations.task import Task
from floatproof.reports.schema import Report, TargetInfo, current_environment
from floatproof.sources.captures.reading import open_capture, parsed


def verify(path: Path, task: Task, options: Options) -> Report:
    capture = open_capture(path, task, options)
    task, references = capture.task, capture.task.references()
    with parsed(capture) as stream:
        if "flags" in capture.roles:
            references = task.references(flags=True)
        elif options["flags"]:
            raise InputError(
                f"{path}: --flags needs a column of exception flags, and the file has none. See --columns"
            )
        else:
            warn_unused("for a capture without flags", tininess=options["tininess"])
        evidence, reference = judge(references, stream)
    evidence += Evidence(notes=tuple(str(note) for note in capture.notes if note))
    if capture.doubts:
        count = capture.doubtful_rows
        evidence += too_little(capture.doubts, count, "rows", evidence.checked + count, task.parameters.allow)
        evidence += Evidence(notes=(f"Skipped: {capture.doubts}",) if evidence.mismatches else ())
    not_covered = [kind for kind in task.possible_kinds() if kind not in evidence.marks]
    result = result_of(evidence + about(task, recorded=True, not_covered=not_covered), reference)
    return Report(
        target=TargetInfo(name=path.name), environment=current_environment(digest()), results=[result]
    )
