"""Runs a request's conversions, one after another, into a report."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import dataclass

from floatproof.catalog.errors import InputError, warn_unused
from floatproof.catalog.p3109 import DRAFT_NOTICE
from floatproof.exact.mode import whole_number
from floatproof.judging.planning import Agenda
from floatproof.operations.quantize.dequantize import check_dequantizer
from floatproof.operations.quantize.operation import check_quantizer
from floatproof.operations.rounding.reference import pinned_nans
from floatproof.operations.task import Job
from floatproof.reports.schema import Report, Result, Shard, TargetInfo, current_environment
from floatproof.sources.vectors import check_scalar
from floatproof.targets.answers import Session
from floatproof.targets.failure import TargetFailure
from floatproof.targets.registry import DEVICE_TARGETS, module_for
from floatproof.workers.binding import JobFailed
from floatproof.workers.pool import Crew, check_exhaustively, open_executor, usable_cores
from floatproof.workers.worker import DEFAULT_TIMEOUT, Host, open_host

Progress = Callable[[str, float], None]
"""Told what is running, and what share of the whole check is done."""


@dataclass(frozen=True)
class Options:
    nan_codes: tuple[int, ...] = ()
    strict_blocks: bool = False
    exhaustive: bool = False
    jobs: int | None = None
    shard: Shard | None = None
    scheduler: str | None = None
    timeout: float = DEFAULT_TIMEOUT

    def __post_init__(self) -> None:
        if not isinstance(self.timeout, int | float) or not 0 < self.timeout <= 10**6:
            raise InputError("the timeout must be a positive number of seconds, up to a million")
        if self.jobs is not None and not 1 <= whole_number(self.jobs, "jobs") <= 1024:
            raise InputError("the number of jobs must be from 1 to 1024")
        if any(whole_number(code, "a NaN code") < 0 for code in self.nan_codes):
            raise InputError("--strict-nan: a code cannot be negative")
        if (self.shard or self.scheduler) and not self.exhaustive:
            raise InputError("--shard and --scheduler need --exhaustive")


def run(agenda: Agenda, options: Options, progress: Progress = lambda name, share: None) -> Report:
    _warn_of_unused(agenda, options)
    info, total, done, results = agenda.info, len(agenda.jobs), 0, []
    for part in agenda.parts:
        with ExitStack() as stack:
            host = stack.enter_context(closing(open_host(part.spec, options.timeout)))
            workers = None
            if options.exhaustive:
                cores = usable_cores() if isinstance(part.spec.what, str) else 1
                workers = stack.enter_context(open_executor(host, options.jobs or cores, options.scheduler))
            version, device = host.load(Session.describe)
            if part.entry is None:
                info = TargetInfo(name=info.name, version=version, device=device)
            for asked in part.jobs:
                jobs = host.load(Session.jobs, asked)
                found = (
                    [] if jobs else [asked.result("unsupported", detail="the target has no such conversion")]
                )
                for index, job in enumerate(jobs):
                    name = job.result("pass").name

                    def advance(
                        share: float,
                        name: str = name,
                        index: int = index,
                        done: int = done,
                        count: int = len(jobs),
                    ) -> None:
                        progress(name, (done + (index + share) / count) / total)

                    advance(0)
                    notes = host.load(Session.notes, job)
                    found.append(_check(host, job, options, workers, advance))
                    found[-1].notes += notes
                for result in found:
                    result.entry = part.entry
                    result.notes += [DRAFT_NOTICE] * (asked.source.draft or asked.target.draft)
                results += found
                done += 1
    report = Report(target=info, environment=current_environment(), shard=options.shard, results=results)
    # Text from the target was assigned to some fields, and only validation makes it printable.
    return Report.model_validate(report.model_dump())


def _warn_of_unused(agenda: Agenda, options: Options) -> None:
    if all(job.block for job in agenda.jobs):
        warn_unused("for block formats", strict_nan=options.nan_codes or None, jobs=options.jobs)
    elif not options.exhaustive:
        warn_unused("without --exhaustive", jobs=options.jobs)
    elif options.scheduler:
        warn_unused("with --scheduler: the cluster has its own workers", jobs=options.jobs)
    if not any(job.quantizes for job in agenda.jobs):
        reason = "unless a quantizer is checked"
        warn_unused(reason, strict_blocks=options.strict_blocks, scale_rule=agenda.asked.scale_rule)
    for part in agenda.parts:
        # Any other device is refused when the target opens.
        if part.spec.device == "cpu" and module_for(part.spec) not in DEVICE_TARGETS:
            warn_unused(f"for any target but {' and '.join(DEVICE_TARGETS)}", device=part.spec.device)
        if callable(part.spec.what) and options.timeout != DEFAULT_TIMEOUT:
            warn_unused("for a function, which runs in this process", timeout=options.timeout)


def _check(
    host: Host,
    job: Job,
    options: Options,
    workers: tuple[Executor, Crew] | None,
    advance: Callable[[float], None],
) -> Result:
    try:
        if job.block is None:
            checked = check_scalar(host, job, pinned_nans(options.nan_codes, job.scalars[1]))
            if workers and not job.setting.random_bits:
                return check_exhaustively(host, job, checked, workers, options.shard, advance)
            result = checked.result
        elif job.quantizes:
            result = check_quantizer(host, job, options.strict_blocks)
        else:
            result = check_dequantizer(host, job)
    except JobFailed as failure:
        return failure.result
    except TargetFailure as failure:
        # A target that has damaged its memory may die at any later step.
        return job.result("error", detail=f"after its answers, {failure.message}")
    if workers:
        result.notes.append("Not exhaustive: blocks and stochastic roundings are checked on their vectors.")
    return result
