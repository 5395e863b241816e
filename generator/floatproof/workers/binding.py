"""Calls a target on a job's inputs, and turns a failure into a result that names the input."""

from collections.abc import Mapping, Sequence

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError
from floatproof.operations.rounding.examples import hex_words, value_text
from floatproof.operations.task import Job
from floatproof.reports.schema import Example, Result
from floatproof.targets.answers import Session
from floatproof.targets.failure import TargetFailure
from floatproof.workers.worker import Host, find_culprit


class JobFailed(Exception):
    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result


def failed(
    host: Host, job: Job, failure: TargetFailure, inputs: Sequence[Array] | None, where: str = ""
) -> JobFailed:
    if inputs is None:
        return JobFailed(
            job.result("error", detail=f"{failure.message}; no single input does that on its own")
        )
    words = " ".join(hex_words(codes, column.bits) for codes, column in zip(inputs, job.inputs, strict=True))
    example = Example(input=words, where=where, snippet=host.run(Session.snippet, job, inputs))
    if job.block is None and len(inputs[0]) == 1:
        example.input_value = value_text(int(inputs[0][0]), job.scalars[0])
    return JobFailed(job.result("error", detail=failure.message, examples=[example]))


def length_limit(job: Job, length: int, failure: TargetFailure) -> str:
    """A target may raise past a length that it does not support, which gets a note. Else it is an error."""
    if failure.how != "raised":
        raise JobFailed(job.result("error", detail=f"on an array of length {length:,}, {failure.message}"))
    return f"Long arrays were not checked. At length {length:,}, {failure.message}"


def call(host: Host, job: Job, inputs: Sequence[Array]) -> list[Array]:
    try:
        return host.run(Session.call, job, inputs)
    except TargetFailure as failure:
        raise _located(host, job, inputs, failure) from None


def _located(host: Host, job: Job, inputs: Sequence[Array], failure: TargetFailure) -> JobFailed:
    if failure.how == "unusable":
        raise InputError(f"cannot run {host.spec.what}: {failure.message}")

    def rows(low: int, high: int) -> list[Array]:
        return [column[low:high] for column in inputs]

    found = find_culprit(
        host, failure, len(inputs[0]), lambda *span: host.run(Session.call, job, rows(*span))
    )
    return (
        failed(host, job, found[1], rows(found[0], found[0] + 1))
        if found
        else failed(host, job, failure, None)
    )


def call_with_unspecified(
    host: Host, job: Job, inputs: Sequence[Array], unspecified: Mapping[str, Array]
) -> tuple[Array, list[Array], dict[str, str]]:
    """Each class of unspecified inputs gets a call of its own, in which the target is free to raise.

    Returns the rows that got an answer, their outputs, and what was raised for each other class.
    """
    specified = ~np.logical_or.reduce([np.zeros(len(inputs[0]), bool), *unspecified.values()])
    rows = [np.flatnonzero(specified)]
    outputs = [call(host, job, [column[specified] for column in inputs])]
    raised = {}
    for name, where in unspecified.items():
        chosen = [column[where] for column in inputs]
        try:
            outputs.append(host.run(Session.call, job, chosen))
            rows.append(np.flatnonzero(where))
        except TargetFailure as failure:
            if failure.how != "raised":
                raise _located(host, job, chosen, failure) from None
            raised[name] = failure.message
    return np.concatenate(rows), [np.concatenate(column) for column in zip(*outputs, strict=True)], raised
