"""Checks a dequantizer on every element code under every scale code."""

from collections.abc import Iterator

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.codec import WIDEN, decode_array
from floatproof.arrays.packing import pack
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import builtin
from floatproof.catalog.errors import SelfCheckError
from floatproof.catalog.format import Format
from floatproof.exact.blocks import checked_tensor_scale
from floatproof.judging.judge import Groups, fingerprint_text
from floatproof.operations.convert.operation import from_hex
from floatproof.operations.quantize.models import Causes, fewest, lane_orders
from floatproof.operations.rounding import diagnosis
from floatproof.operations.rounding.behaviour import describe_codes
from floatproof.operations.rounding.examples import MAX_EXAMPLES, code_and_value, hex_words, value_text
from floatproof.operations.rounding.reference import Batch, agrees, fingerprint
from floatproof.operations.task import Job
from floatproof.reports.schema import Example, Result
from floatproof.sources.long_call import check_long_call
from floatproof.targets.answers import Session
from floatproof.vectors import files
from floatproof.workers.binding import call
from floatproof.workers.worker import Host


def check_dequantizer(host: Host, job: Job) -> Result:
    block, target, setting = job.source, job.target, job.setting
    assert isinstance(block, BlockFormat) and isinstance(target, Format)
    placements = host.prepare(job)
    scales, codes = _golden_inputs(block)
    inputs = [scales, pack(codes, block, setting.layout) if setting.layout else codes]
    (outputs,) = call(host, job, inputs)

    def judged(values: Array) -> tuple[Array, Array, Array, Array]:
        size = np.abs(values)
        free = np.isfinite(size) & (
            (size > float(target.max)) | ((size > 0) & (size < float(target.min_positive)))
        )
        parts = shift.parts_of(raw_bits(values), builtin("float64"))
        free |= shift.unspecified(parts, target)
        expected = shift.round_parts(parts, target, WIDEN)
        return values, expected, free, ~agrees(outputs, expected, target) & ~free

    candidates = map(judged, _products(scales, codes, block, setting.tensor_scale))
    values, expected, free, wrong = min(candidates, key=lambda candidate: candidate[3].sum())
    rows = np.flatnonzero(wrong.any(axis=1))
    result = job.result(
        "fail" if rows.size else "pass", rounding=WIDEN.rounding, checked=len(scales), mismatches=rows.size
    )
    if free.any():
        result.unspecified = {"beyond_range": describe_codes(set(outputs[free].tolist()), target)}
    if not rows.size:
        judged_rows = ~free.any(axis=1)
        right_inputs = [column[judged_rows] for column in inputs]
        check_long_call(host, job, placements, right_inputs, [outputs[judged_rows]], result)
        return result

    groups = Groups(block.scale)
    groups.add("values, by scale", scales[rows])
    result.groups = groups.listed()
    nearest_first = rows[np.argsort(np.abs(scales[rows].astype(int) - block.scale.bias), kind="stable")]
    for row in dict.fromkeys([*nearest_first[: MAX_EXAMPLES // 4].tolist(), int(nearest_first[-1])]):
        lane = int(np.flatnonzero(wrong[row])[0])
        one = [column[row : row + 1] for column in inputs]
        scale, element = (
            code_and_value(int(scales[row]), block.scale),
            code_and_value(int(codes[row, lane]), block.element),
        )
        result.examples.append(
            Example(
                input=" ".join(
                    hex_words(part, column.bits) for part, column in zip(one, job.inputs, strict=True)
                ),
                got=hex_words(outputs[row], target.bits),
                expected=hex_words(expected[row], target.bits),
                kind="values",
                input_value=f"scale {scale}, element {element}",
                got_value=value_text(int(outputs[row, lane]), target),
                expected_value=value_text(int(expected[row, lane]), target),
                reason="a value is its scale times its element",
                where=f"lane {lane}",
                snippet=host.run(Session.snippet, job, one),
            )
        )
    if causes := fewest(_causes(values, outputs, free, block, target, setting.layout)):
        result.cause, result.detail = "+".join(causes), "; ".join(causes.values())
    result.fingerprint = fingerprint_text(fingerprint(np.flatnonzero(wrong), outputs[wrong], target))
    return result


def _golden_inputs(block: BlockFormat) -> tuple[Array, Array]:
    """The file's element patterns under every scale, once the array path has matched the file."""
    (group,) = files.load_block(builtin("float32"), block)["dequantize"]
    scales = from_hex((case[0] for case in group["cases"]), 8)
    codes = from_hex((word for case in group["cases"] for word in case[1]), 8).reshape(-1, block.size)
    values = from_hex(
        (word.replace("nan", "7ff8" + "0" * 12) for case in group["cases"] for word in case[2]), 64
    )
    if not agrees(
        raw_bits(next(_products(scales, codes, block, None))).ravel(), values, builtin("float64")
    ).all():
        raise SelfCheckError(f"Floatproof's array path contradicts its vectors for {block.name}")
    patterns, count = codes[scales == scales[0]], 1 << block.scale.bits
    # Neighbouring blocks never share a scale, and each code visits every lane.
    blocks = [np.roll(pattern, scale) for pattern in patterns for scale in range(count)]
    return np.tile(np.arange(count, dtype=np.uint8), len(patterns)), np.array(blocks)


def _products(scales: Array, codes: Array, block: BlockFormat, tensor_scale: float | None) -> Iterator[Array]:
    """The exact values. With a tensor scale, also those from first multiplying the two scales in float32."""
    tensor = 1.0 if tensor_scale is None else float(checked_tensor_scale(block, tensor_scale).magnitude)
    elements, factors = (
        decode_array(codes, block.element),
        decode_array(scales, block.scale)[:, None] * tensor,
    )
    with np.errstate(all="ignore"):
        products = [elements * factors]
        if tensor_scale is not None:
            products.append((elements.astype(np.float32) * factors.astype(np.float32)).astype(np.float64))
    return iter(products)


def _causes(
    values: Array, outputs: Array, free: Array, block: BlockFormat, target: Format, layout: str | None
) -> Iterator[Causes]:
    for order, order_fault in lane_orders(block, layout):
        # The target reads the lanes in the wrong order, which undoes what a quantizer's fault would do.
        judged = ~free[:, np.argsort(order)]
        batch = Batch(builtin("float64"), raw_bits(values[:, np.argsort(order)][judged]), outputs[judged])
        models = diagnosis.fit(batch, target, [WIDEN])
        yield from (order_fault | causes for causes in diagnosis.explanations(models, [WIDEN]))
