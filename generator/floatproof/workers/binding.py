"""A task on a worker: it calls the target, finds the case that breaks it, and writes snippets."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError
from floatproof.operations.batch import Batch
from floatproof.operations.task import Task
from floatproof.operations.tensors.tensor import Outputs
from floatproof.reports.schema import Example
from floatproof.targets.answers import Call, caller, tensor_outputs
from floatproof.targets.base import Implementation
from floatproof.targets.failure import TargetFailure
from floatproof.workers.worker import Worker

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")
_VECTORISED = 64
_FLUSH_HINT = "; with --keep-alive, a program must flush its output after each answer"


class Binding(NamedTuple):
    worker: Worker
    task: Task
    placements: str = "none"
    notes: tuple[str, ...] = ()
    chunk: int = 0

    def run(self, function: Callable[[Call, *Arguments], T], *args: *Arguments) -> T:
        """Run a function beside the target, with the way to call it. Raises TargetFailure."""
        return self._ready().run(_with_call, self.task, function, args)

    def call(self, batch: Batch) -> Batch:
        """The batch with the target's results. Raises TargetFailure."""
        return batch.answered(self.run(_call_on_copies, batch.operands))

    def call_on_tensors(self, batch: Batch) -> list[Outputs | TargetFailure]:
        """A view would not survive the way to a child, so the tensors are laid out beside the target."""
        return self._ready().run(tensor_outputs, self.task, replace(batch))

    def snippet(self, batch: Batch) -> str:
        return self._ready().run(_snippet, self.task, replace(batch))

    def snippet_that_shows(self, case: Batch) -> str:
        """For one answered case. Vectorised code may give that answer only in a long array, or in none."""
        if self.placements == "none" or self.task.takes_tensors or self.task.has_wide_rows:
            return self.snippet(case)
        for length in (1, _VECTORISED):
            repeated = case[np.zeros(length, np.intp)]
            try:
                again = self.call(repeated)[:1]
            except TargetFailure:
                return self.snippet(case)
            if all(map(np.array_equal, again.results, case.results)):
                return self.snippet(repeated)
        return ""

    def located(
        self,
        failure: TargetFailure,
        count: int,
        attempt: Callable[[int, int], object],
        item: Callable[[int], tuple[Batch, str]],
    ) -> TargetFailure:
        """The failure of `count` items, with one that fails on its own.

        `attempt` runs the items from one index up to another. `item` gives one's cases, and where they lay.
        """
        if failure.how == "unusable":
            raise InputError(f"cannot run {self.worker.target.what}: {failure.message}")
        index = self._bisect(failure, count, attempt)
        try:
            attempt(index, index + 1)
        except TargetFailure as alone:
            batch, where = item(index)
            words, snippet = batch.words(self.task.operands), self.snippet(batch)
            example = Example(input=words, input_value=batch.input_value, where=where, snippet=snippet)
            may_buffer = alone.how == "hung" and self.worker.target.keep_alive
            return TargetFailure("located", alone.message + (_FLUSH_HINT if may_buffer else ""), example)
        return TargetFailure("located", f"{failure.message}; no single input does that on its own")

    def _bisect(self, failure: TargetFailure, count: int, attempt: Callable[[int, int], object]) -> int:
        low, high = 0, count
        # A wrong guess is caught afterwards, with the full timeout.
        with self.impatient(failure):
            while high - low > 1:
                middle = (low + high) // 2
                try:
                    attempt(low, middle)
                    low = middle
                except TargetFailure:
                    high = middle
        return low

    @contextmanager
    def impatient(self, failure: TargetFailure) -> Iterator[None]:
        """A target that has hung will hang again, so the timeout is shortened."""
        patience = self.worker.timeout
        if failure.how == "hung":
            self.worker.timeout = min(patience, max(patience / 10, 0.5))
        try:
            yield
        finally:
            self.worker.timeout = patience

    def _ready(self) -> Worker:
        """A child that has been restarted, or has done another task since, is bound again."""
        if self.task not in self.worker.bound:
            bind(self.worker, self.task)
        return self.worker


def bind(worker: Worker, asked: Task) -> list[Binding]:
    """One binding for each of the target's settings that agrees with what was asked for."""
    bindings = [Binding(worker, *terms) for terms in worker.load(_terms, asked)]
    worker.bound = {binding.task for binding in bindings}
    return bindings


# These run beside the target.


def _terms(implementation: Implementation, asked: Task) -> list[tuple[Task, str, tuple[str, ...], int]]:
    offered = implementation.offers(asked)
    offers = {task: one for one in offered if (task := asked.switched(one.setting, promised=one.promised))}
    implementation.bound = offers
    return [(task, offer.placements, offer.notes, implementation.chunk) for task, offer in offers.items()]


def _with_call(implementation: Implementation, task: Task, function: Callable[..., T], args: Any) -> T:
    return function(caller(implementation, task), *args)


def _call_on_copies(call: Call, operands: Sequence[Array]) -> list[Array]:
    return [codes.copy() for codes in call(*(operand.copy() for operand in operands))]


def _snippet(implementation: Implementation, task: Task, batch: Batch) -> str:
    return implementation.bound[task].snippet(batch.operands)
