"""`assert_close`: judges one result of a kernel, on the user's own data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from floatproof.arrays.bits import Array, checked_codes, float_bits
from floatproof.arrays.blocks import Quantized
from floatproof.arrays.foreign import as_numpy, is_tensor, leaves_of, refuse_mask, torch_only_format
from floatproof.arrays.host import require_nearest
from floatproof.arrays.integer_blocks import QuantizedIntegers
from floatproof.arrays.magnitudes import values_of
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.catalog import Catalog, load_catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.families import Integer
from floatproof.catalog.format import Format
from floatproof.catalog.integer import CODES
from floatproof.judging.inputs import kernel_named, kernel_task
from floatproof.judging.judge import judge
from floatproof.judging.result import result_of
from floatproof.operations.batch import Column
from floatproof.operations.bounded.reference import IntervalReference
from floatproof.operations.cases import Case, Cases
from floatproof.operations.evidence import Evidence
from floatproof.operations.golden import digest
from floatproof.operations.kernels.function import TorchFunction
from floatproof.operations.kernels.parameters import narrowest_sum
from floatproof.operations.kernels.task import Kernel
from floatproof.operations.outputs import codes_in
from floatproof.operations.parameters import KERNEL_OPTIONS, Options, Parameters, check_allowed
from floatproof.operations.registry import find_sources
from floatproof.reports.schema import Report, TargetInfo, current_environment
from floatproof.reports.wording import findings

_TOLERANCES = ("rtol", "atol")
_OF_NAMED_KERNELS = ("source", "to", *KERNEL_OPTIONS)


def assert_close(actual: Any, reference: str | Callable[..., Any], *operands: Any, **options: Any) -> Report:
    """Raise AssertionError unless a kernel's result is within the error bound that its reference implies.

    `reference` is a kernel's name, such as "matmul", or a torch function of the operands. `actual` is an
    array, or a tuple of them. Formats come from the types. The options are `accumulator`, `allow` and
    `catalog`, and for a named kernel, those of `check`. Raises ValueError if the arguments do not fit.
    """
    __tracebackhide__ = True
    require_nearest("error bounds")
    known = ["accumulator", "allow", "catalog", *(_OF_NAMED_KERNELS if isinstance(reference, str) else ())]
    for option in options:
        if option in _TOLERANCES:
            raise InputError(f"assert_close derives the tolerance from the reference, so remove {option}")
        if option not in known:
            hint = (
                "" if isinstance(reference, str) else ". To pass it to the reference, use functools.partial"
            )
            raise InputError(f"assert_close has no option {option} for this reference{hint}")
    catalog = load_catalog(options.get("catalog"))
    check_allowed(options.get("allow"), catalog)
    results = leaves_of(actual)
    task: Kernel | TorchFunction
    if isinstance(reference, str):
        task, case = _of_kernel(reference, list(results.values()), operands, options, catalog)
    elif callable(reference):
        task, case = _of_function(reference, results, operands, options)
    else:
        raise InputError(
            "the second argument must be a kernel's name or the reference function itself, not its result: "
            "assert_close(actual, reference, *operands)"
        )
    batch = Cases[Case].of(task, [case])
    evidence, best = judge([IntervalReference(task)], lambda: [batch])
    evidence = replace(evidence, unproved=evidence.unproved.replace("--allow unproved", 'allow="unproved"'))
    result = result_of(evidence + Evidence(facts=task.key | {"recorded": True}), best)
    if not result:
        raise AssertionError(f"{result.name}: {findings(result)}")
    return Report(
        target=TargetInfo(name=result.op), environment=current_environment(digest()), results=[result]
    )


def _codes(array: Any) -> tuple[Array, Format | None]:
    """The codes of floats with their format, or integers as they are."""
    refuse_mask(array, "an array")
    if not torch_only_format(array) and (array := as_numpy(array)).dtype.kind in "iub":
        return array + 0 if array.dtype.kind == "b" else array, None
    return float_bits(array)


def _of_kernel(
    name: str, results: Sequence[Any], operands: Sequence[Any], options: Options, catalog: Catalog
) -> tuple[Kernel, Case]:
    arrays = [_codes(array) for operand in operands for array in _parts(operand)]
    typed = [
        operand.format if isinstance(operand, Quantized | QuantizedIntegers) else _codes(operand)[1]
        for operand in operands
    ]
    sources = find_sources(catalog, options.get("source") or [format for format in typed if format])
    wanted = list(kernel_named(name).operand_axes)
    if not options.get("source") and len(sources) != len(wanted):
        raise InputError(
            f"{name} takes the float arrays {', '.join(wanted)}. For codes, or for scales beside their "
            'elements, name the formats, as in source="mxfp4"'
        )
    if len(results) != 1:
        raise InputError(f"{name} has one result, but `actual` has {len(results)} arrays")
    output, to = _codes(results[0])
    if not (to := catalog.scalar(options["to"]) if options.get("to") else to):
        raise InputError('`actual` holds integers. If they are codes, name their format, as in to="bfloat16"')
    outer = [_tensor_scale(operand) or options.get("tensor_scale") or 1.0 for operand in operands]
    settled = {"tensor_scales": outer if any(map(_tensor_scale, operands)) else None}
    task = kernel_task(name, sources, to, {**options, **settled})
    if len(arrays) != len(task.operands):
        raise InputError(
            f"{name} takes {', '.join(column.name for column in task.operands)}, but got {len(arrays)} arrays"
        )
    for operand, part in zip(operands, task.parts, strict=False):
        has_direction = (
            isinstance(operand, Quantized | QuantizedIntegers) and len(set(operand.format.extent)) > 1
        )
        if has_direction and operand.axis % 2 != part.along % 2:
            raise InputError(
                f"the blocks of {part.name} run along the wrong axis: quantize it with axis={part.along}"
            )
    codes = [_in_column(*array, column) for array, column in zip(arrays, task.operands, strict=True)]
    if output.shape != (due := task.result_shape(codes)) and output.shape != (*due, 1):
        raise InputError(f"`actual` has the shape {output.shape}, but should have {due}")
    return task, task.recorded(codes, [_in_column(*_codes(results[0]), task.results[0])], "")


def _parts(operand: Any) -> list[Any]:
    if isinstance(operand, QuantizedIntegers):
        format, named = operand.format, operand.fields | {CODES: operand.codes}
        return [operand.blocks] if format.pieces else [named[field.name] for field in format.arrays]
    return [operand.scales, operand.codes] if isinstance(operand, Quantized) else [operand]


def _tensor_scale(operand: Any) -> float | None:
    scale = operand.tensor_scale if isinstance(operand, Quantized) else None
    if np.size(scale) > 1:  # type: ignore[arg-type]
        raise InputError("a named kernel takes only one tensor scale for each operand")
    return None if scale is None else float(np.ravel(scale)[0])


def _in_column(array: Array, format: Format | None, column: Column) -> Array:
    """The codes that a column takes, from integer codes or from floats of any type that has those values."""
    if format is None and isinstance(column.format, Integer) and array.dtype.kind == "i":
        array = codes_in(array, column)
    if format is None or column.format is None:
        return checked_codes(array, column.format) if column.format else array
    return array if format == column.format else codes_in(values_of(array, format), column)


def _of_function(
    function: Callable[..., Any], results: Mapping[str, Any], operands: Sequence[Any], options: Options
) -> tuple[TorchFunction, Case]:
    tensors = [
        leaf for leaf in leaves_of(operands).values() if hasattr(leaf, "dtype") and not np.isscalar(leaf)
    ]
    if not all(map(is_tensor, tensors)):
        raise InputError("a reference function must be written in torch, so give it torch tensors")
    if not results:
        raise InputError("`actual` has no array")
    from floatproof.intervals.tracing.shadows import format_of

    formats = list(filter(None, (format_of(x.dtype) for x in tensors if not _is_packed(x))))
    kept_in = narrowest_sum(options, sorted(formats, key=lambda format: format.bits)[:2] or [FLOAT32])
    outputs = {place: _codes(result) for place, result in results.items()}
    (first, to), *_ = outputs.values()
    task = TorchFunction(
        tuple(formats), to or FLOAT32, Parameters.read(options), function, operands, outputs, kept_in
    )
    return task, Case((), first.shape or (1,), outputs=[codes.ravel() for codes, _ in outputs.values()])


def _is_packed(tensor: Any) -> bool:
    return (format := torch_only_format(tensor)) is not None and format.bits < 8
