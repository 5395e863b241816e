"""Runs a request's tasks, one after another, into a report."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from operator import attrgetter, methodcaller

from floatproof.catalog.errors import warn_unused
from floatproof.judging.judge import judge
from floatproof.judging.planning import Agenda, Request
from floatproof.judging.result import about, result_of
from floatproof.operations.evidence import Evidence
from floatproof.operations.golden import digest
from floatproof.operations.task import Task
from floatproof.reports.schema import Report, Result, Shard, TargetInfo, TaskKey, current_environment
from floatproof.sources.long_call import run_long_call
from floatproof.sources.positions import run_positions
from floatproof.sources.salvage import error_of
from floatproof.sources.shapes import run_shapes
from floatproof.sources.shrinking import run_shrinking
from floatproof.sources.sweep import run_sweep
from floatproof.sources.vectors import run_cases
from floatproof.targets.base import DEFAULT_TIMEOUT
from floatproof.targets.failure import TargetFailure
from floatproof.targets.registry import DEVICE_TARGETS, TAKING_DEVICES, module_for
from floatproof.workers.binding import Binding, bind
from floatproof.workers.pool import Pool, open_pool
from floatproof.workers.worker import Worker, open_worker

Progress = Callable[[str, float], None]
"""Told what is running, and what share of the work is done."""


def run(request: Request, agenda: Agenda, progress: Progress = lambda name, share: None) -> Report:
    _warn_of_unused(request, agenda)
    info = agenda.info
    done, total = 0, sum(len(tasks) for _, tasks in agenda.tasks)
    results: list[Result] = []

    def of_the_whole(name: str, share: float) -> None:
        progress(name, (done + share) / total)

    for target, tasks in agenda.tasks:
        with ExitStack() as stack:
            worker = stack.enter_context(closing(open_worker(target)))
            pool = None
            if request.exhaustive:
                pool = stack.enter_context(open_pool(worker, request.jobs, request.scheduler))
            elif any(task.is_always_swept for task in tasks):
                pool = stack.enter_context(open_pool(worker, 1, None))
            version, device = worker.load(attrgetter("version", "device"))
            if target.entry is None:
                info = TargetInfo(name=info.name, version=version, device=device)
            for task in tasks:
                sweeping = pool if request.exhaustive or task.is_always_swept else None
                results += _results(worker, task, sweeping, request.shard, of_the_whole)
                done += 1
    return Report(
        target=info, environment=current_environment(digest()), shard=request.shard, results=results
    )


def _results(
    worker: Worker, asked: Task, pool: Pool | None, shard: Shard | None, progress: Progress
) -> Iterator[Result]:
    """One for each setting in which the target has the task."""
    bindings, entry = bind(worker, asked), worker.target.entry
    if not bindings:
        detail = worker.load(methodcaller("why_unsupported", asked))
        yield result_of(about(asked, entry=entry, verdict="unsupported", detail=detail))

    def advance(index: int, share: float) -> None:
        progress(TaskKey.model_validate(bindings[index].task.key).name, (index + share) / len(bindings))

    for index, binding in enumerate(bindings):
        advance(index, 0)
        evidence = _check(binding, pool, shard, partial(advance, index))
        yield result_of(evidence + Evidence(notes=binding.notes) + about(binding.task, entry=entry))


def _check(
    binding: Binding, pool: Pool | None, shard: Shard | None, advance: Callable[[float], None]
) -> Evidence:
    """An error ends the check, and what was found until then stays."""
    task, references, evidence = binding.task, binding.task.references(), Evidence()
    try:
        batch, evidence = run_shapes(binding) if task.takes_tensors else run_cases(binding)
        if batch is None:
            return evidence
        evidence += judge(references, lambda: [batch], binding.snippet_that_shows) + Evidence(
            notes=task.caveats
        )
        if evidence.error:
            return evidence
        best = evidence.references[0]
        # These go first, so that their examples lead.
        if task.takes_tensors:
            # A part of a batch would lose the comparisons that the whole has kept.
            excused = evidence.excused(batch)
            evidence = run_shrinking(binding, batch[~excused] if excused.any() else batch, best) + evidence
        elif not task.has_wide_rows:
            evidence = run_positions(binding, batch, evidence, references) + evidence
        elif not evidence.mismatches:
            evidence += run_long_call(binding, best.probes(batch))
        return evidence + run_sweep(binding, evidence, pool, shard, advance) if pool else evidence
    except TargetFailure as failure:
        return evidence if evidence.error else error_of(failure) + evidence


def _warn_of_unused(request: Request, agenda: Agenda) -> None:
    idle = {}
    if not request.exhaustive:
        idle["jobs"] = "without --exhaustive"
    elif request.scheduler:
        idle["jobs"] = "with --scheduler: the cluster has its own workers"
    by_task = [task.idle_options() for _, tasks in agenda.tasks for task in tasks]
    if by_task:
        idle |= {option: why for option, why in by_task[0].items() if all(option in one for one in by_task)}
    for option, reason in idle.items():
        warn_unused(reason, **{option: request.options.get(option) or None})
    for target, _ in agenda.tasks:
        # Any other device is refused when the target opens.
        if target.device == "cpu" and module_for(target) not in DEVICE_TARGETS:
            warn_unused(f"for any target but {TAKING_DEVICES}", device=target.device)
        if callable(target.what) and target.timeout != DEFAULT_TIMEOUT:
            warn_unused("for a function, which runs in this process", timeout=target.timeout)
