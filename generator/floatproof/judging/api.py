"""`check` and `assert_conforms`, for a project's own tests."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from floatproof.catalog.block import AnyFormat
from floatproof.catalog.errors import InputError, warn
from floatproof.judging.planning import Request, plan
from floatproof.judging.runner import run
from floatproof.reports.baseline import Baseline, caveats, problems
from floatproof.reports.schema import Report, load
from floatproof.reports.wording import findings, nothing_checked
from floatproof.targets.base import DEFAULT_TIMEOUT

AnyTarget = str | os.PathLike[str] | Callable[..., Any]
AnySource = str | AnyFormat | Sequence[str | AnyFormat] | None


def check(
    target: AnyTarget,
    source: AnySource = None,
    to: str | AnyFormat | None = None,
    *,
    op: str | None = None,
    rounding: str | None = None,
    overflow: str | None = None,
    random_bits: int | None = None,
    scale_rule: str | float | None = None,
    tensor_scale: float | None = None,
    layout: str | None = None,
    tensors: bool = False,
    scale_layout: str | None = None,
    scales_divide: bool = False,
    shape: str | Sequence[Any] | None = None,
    multiple_of: int | str | Sequence[int] | None = None,
    contiguous: bool = False,
    returns: str | Sequence[str] | None = None,
    strict_nan: int | Iterable[int] = (),
    allow: str | Iterable[str] | None = None,
    strict_blocks: bool = False,
    flags: bool = False,
    tininess: str | None = None,
    constants: str | Iterable[str] | None = None,
    length: int | None = None,
    unit: str | None = None,
    accumulator: str | None = None,
    b_transposed: bool = False,
    epsilon: float | None = None,
    causal: bool = False,
    max_ulp: float | None = None,
    domain: str | Sequence[float] | None = None,
    array: bool = False,
    binary: bool = False,
    keep_alive: bool = False,
    device: str | None = None,
    exhaustive: bool = False,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    catalog: str | os.PathLike[str] | None = None,
) -> Report:
    """Check a converter. The arguments are those of `floatproof check`, with `source` for --from.

    A target given as text runs in a child process. A function runs in this one, without a timeout.
    """
    if not isinstance(target, str | os.PathLike) and not callable(target):
        raise InputError(f"a target must be a function or a name, not {type(target).__name__}")
    strict_nan = tuple(strict_nan) if isinstance(strict_nan, Iterable) else (strict_nan,)
    allow = allow if allow is None or isinstance(allow, str) else tuple(allow)
    request = Request.of(target if callable(target) else os.fspath(target), dict(locals()))
    return run(request, plan(request))


def assert_conforms(
    target: AnyTarget,
    source: AnySource = None,
    to: str | AnyFormat | None = None,
    *,
    baseline: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Report:
    """Run `check`, and raise an AssertionError that explains each deviation. Checking nothing fails too.

    `baseline` is a file from --write-baseline. The deviations that it lists are accepted. In the baseline of
    a profile, those of the entries that name this function count.
    """
    __tracebackhide__ = True
    known = None if baseline is None else load(baseline, Baseline)
    report = check(target, source, to, **options)
    if known and callable(target):
        known = known.for_function(getattr(target, "__name__", ""))
    against = problems(report, known)
    for caveat in caveats(report, known) if known else ():
        warn(caveat)
    explained = [
        f"{result.name}: " + (f"{against[index]}\n" if known and index in against else "") + findings(result)
        for index, result in enumerate(report.results)
        if index in against or result.lacks_a_verdict
    ]
    if explained or not report.ran:
        raise AssertionError("\n\n".join(explained) or nothing_checked(report))
    return report
