"""`kernel_inputs`: the inputs that a check gives a kernel, for a user's own tests."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.catalog.block import AnyFormat
from floatproof.catalog.catalog import load_catalog
from floatproof.catalog.errors import InputError, choose
from floatproof.intervals.interval import Interval
from floatproof.judging.api import AnySource
from floatproof.operations.batch import Column
from floatproof.operations.bounded.comparison import Comparison, Output
from floatproof.operations.cases import Case
from floatproof.operations.kernels.task import Kernel
from floatproof.operations.parameters import KERNEL_OPTIONS, Options
from floatproof.operations.registry import find_sources, operations, task_for
from floatproof.reports.schema import CONVERT


def kernel_inputs(
    kernel: str,
    source: AnySource,
    to: str | AnyFormat | None = None,
    *,
    device: str | None = None,
    **options: Any,
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Each input of `check` for a kernel: its name, such as "33x65x17_exact", and its operands.

    The operands are what a Python target gets: NumPy arrays or, with `device`, torch tensors. `shape` gives
    only that shape. The other options are those of `check`. Raises ValueError if they do not fit.
    """
    if unknown := set(options) - {"shape", "multiple_of", "catalog", *KERNEL_OPTIONS}:
        raise InputError(f"kernel_inputs has no option {min(unknown)}")
    task = kernel_task(kernel, source, to, options)
    return (
        (
            task.label_of(case),
            tuple(_typed(*pair, device) for pair in zip(case.operands, task.operands, strict=True)),
        )
        for case in task.every_case()
        if _proves_something(task, case)
    )


def kernel_task(name: str, source: AnySource, to: str | AnyFormat | None, options: Options) -> Kernel:
    """The task of a kernel's name. Raises InputError, also for an option that the kernel does not have."""
    catalog = load_catalog(options.get("catalog"))
    task = task_for(
        kernel_named(name).op,
        find_sources(catalog, source),
        None if to is None else catalog.find(to),
        {**options, "tensors": True},
    )
    assert isinstance(task, Kernel)
    if idle := [option for option in task.idle_options() if options.get(option) not in (None, False)]:
        raise InputError(f"{name} has no option {idle[0]}")
    return task


def kernel_named(name: str) -> type[Kernel]:
    kernels = {
        "dequantize" if kind.op == CONVERT else kind.op: kind
        for kind in operations()
        if issubclass(kind, Kernel)
    }
    return kernels[choose("kernel", name, kernels)]


def _proves_something(task: Kernel, case: Case) -> bool:
    """Whether `assert_close` would pass the right result. A check can lean on its other cases."""
    with np.errstate(all="ignore"):
        bounds = task.bounds(case, replace(task.arithmetics[-1], is_worst_case=False))
        right = Output(Interval.point(bounds[0].middle).nearest(task.to).low, task.to)
    compared = Comparison.of([right], lambda ops: bounds, task.arithmetics[-1:])
    return not (compared.is_vacuous or compared.fits[0].unknown.any())


def _typed(codes: Array, column: Column, device: str | None) -> Any:
    names = column.format.names if column.format and column.bits >= 8 else {}
    if device is None:
        return codes.view(names.get("numpy", codes.dtype))
    torch = import_module("torch")
    tensor = torch.from_numpy(codes)
    return (tensor.view(getattr(torch, names["torch"])) if "torch" in names else tensor).to(device)
