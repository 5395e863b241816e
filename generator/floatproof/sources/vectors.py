"""The first source of every check: a task's own cases, answered by the target."""

from dataclasses import replace
from functools import reduce
from operator import add

from floatproof.operations.batch import Batch
from floatproof.operations.evidence import Evidence
from floatproof.reports.causes import RAISES
from floatproof.sources.salvage import answered_overflows, error_of, salvaged
from floatproof.targets.failure import TargetFailure
from floatproof.workers.binding import Binding

RAISES_ON_UNSPECIFIED = "raises on unspecified"


def run_cases(binding: Binding) -> tuple[Batch | None, Evidence]:
    """The cases that got an answer, if any did, and what is known of them before they are judged."""
    first, *further = binding.task.cases()
    answered: list[Batch] = []
    known = Evidence(facts={"exhaustive": len(first) == (1 << binding.task.operand_bits)})

    def call(batch: Batch, name: str = "") -> None:
        """A class of cases with a name is unspecified, and the target is free to raise on it."""
        nonlocal known
        try:
            answered.append(binding.call(batch))
        except TargetFailure as failure:
            if name and failure.how == "raised":
                known += Evidence(
                    unspecified={name: {failure.message}}, marks=frozenset([RAISES_ON_UNSPECIFIED])
                )
            elif not known.error:
                known += _after_failure(binding, batch, failure, answered)

    specified = first[~first.free]
    if RAISES in binding.task.parameters.allow and (overflows := specified.overflows).any():
        call(specified[~overflows])
        some, seen = answered_overflows(binding, specified[overflows])
        answered, known = answered + some, known + seen
    else:
        call(specified)
    for name, rows in first.unspecified.items():
        call(first[rows], name)
    # Shorter than the first call, so that the buffers and the timeout which served it serve these.
    step = len(first) // 2
    for batch in further:
        for start in range(0, len(batch), step):
            call(batch[start : start + step])
    return reduce(add, answered) if answered else None, known


def _after_failure(binding: Binding, batch: Batch, failure: TargetFailure, answered: list[Batch]) -> Evidence:
    located = binding.located(
        failure,
        len(batch),
        lambda low, high: binding.call(batch[low:high]),
        lambda row: (batch[row : row + 1], ""),
    )
    some, lost = salvaged(binding, batch, failure)
    answered += some
    if failure.how == "raised" and len(lost) and lost.overflows.all():
        words = f"{located.message}. It does so only on overflow: if that is meant, give --allow {RAISES}"
        return replace(error_of(located), error=(words, RAISES))
    return error_of(located)
