"""The first source of every check: a task's own cases, answered by the target."""

from functools import reduce
from operator import add

from floatproof.operations.batch import Batch
from floatproof.operations.evidence import Evidence
from floatproof.targets.failure import TargetFailure
from floatproof.workers.binding import Binding

RAISES_ON_UNSPECIFIED = "raises on unspecified"


def run_cases(binding: Binding) -> tuple[Batch, Evidence]:
    """The cases that got an answer, and what is known of them before they are judged."""
    first, *further = binding.task.cases()
    answered, raised = [_called(binding, first[~first.free])], {}
    # Each class of unspecified cases gets a call of its own, in which the target is free to raise.
    for name, rows in first.unspecified.items():
        try:
            answered.append(binding.call(first[rows]))
        except TargetFailure as failure:
            if failure.how != "raised":
                raise _located(binding, first[rows], failure) from None
            raised[name] = {failure.message}
    # Shorter than the first call, so that the buffers and the timeout which served it serve these.
    step = sum(map(len, answered)) // 2
    for batch in further:
        answered += [_called(binding, batch[start : start + step]) for start in range(0, len(batch), step)]
    marks = frozenset([RAISES_ON_UNSPECIFIED] if raised else [])
    facts = {"exhaustive": len(first) == (1 << binding.task.operand_bits)}
    return reduce(add, answered), Evidence(unspecified=raised, marks=marks, facts=facts)


def _called(binding: Binding, batch: Batch) -> Batch:
    try:
        return binding.call(batch)
    except TargetFailure as failure:
        raise _located(binding, batch, failure) from None


def _located(binding: Binding, batch: Batch, failure: TargetFailure) -> TargetFailure:
    return binding.located(
        failure,
        len(batch),
        lambda low, high: binding.call(batch[low:high]),
        lambda row: (batch[row : row + 1], ""),
    )
