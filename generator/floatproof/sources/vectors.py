"""The default check of one scalar conversion: the vectors, then the positions."""

from typing import NamedTuple

from floatproof.arrays import shift
from floatproof.judging.judge import Judgement
from floatproof.operations.convert import operation as golden
from floatproof.operations.rounding.behaviour import unspecified_classes
from floatproof.operations.rounding.reference import Batch
from floatproof.operations.task import Job
from floatproof.reports.schema import Example, Result
from floatproof.sources.positions import check_positions
from floatproof.targets.answers import Session
from floatproof.workers.binding import call_with_unspecified
from floatproof.workers.worker import Host


class Checked(NamedTuple):
    result: Result
    judgement: Judgement
    raises_on_unspecified: bool
    varies_with_position: bool


def check_scalar(host: Host, job: Job, nan_codes: tuple[int, ...]) -> Checked:
    source, target = job.scalars
    placements = host.prepare(job)
    inputs = golden.scalar_inputs(source, target, job.setting.random_bits or 0)
    classes = unspecified_classes(shift.parts_of(inputs.codes, source), target)
    rows, (outputs,), raised = call_with_unspecified(host, job, inputs.columns, classes)
    batch = Batch(source, inputs.codes[rows], outputs, None if inputs.random is None else inputs.random[rows])
    judgement = Judgement(lambda: [batch], source, target, job.setting, nan_codes)
    golden.confirm(judgement.oracle)
    result = job.result(**judgement.fields())
    result.unspecified |= raised
    result.exhaustive = source.bits <= 16 and inputs.random is None
    if judgement.simplest:
        add_snippets(host, job, result.examples, judgement.simplest)
    varies = check_positions(host, job, batch, judgement, placements, result)
    return Checked(result, judgement, bool(raised), varies)


def add_snippets(host: Host, job: Job, examples: list[Example], wrong: Batch) -> None:
    for row, example in enumerate(examples):
        one = wrong[row : row + 1]
        example.snippet = host.run(Session.snippet, job, one.arguments)
        if one.random is not None:
            example.where = f"random number {one.random[0]}"
