"""Vectors for one setting, as the flat rows that every export is made from."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from floatproof.arrays.codec import WIDEN
from floatproof.arrays.packing import pack, packed_size
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.format import Format
from floatproof.exact import blocks
from floatproof.exact.flags import Flags, Quiet, flags_of
from floatproof.exact.mode import Mode, between, leeways
from floatproof.exact.number import Number, to_number
from floatproof.exact.rounding import convert, number_of
from floatproof.exact.scalar import decode
from floatproof.operations.convert import cases
from floatproof.operations.quantize import cases as block_cases

CODE, NAN, ANY = range(3)


class Answer(NamedTuple):
    kind: int
    expected: int
    alternative: int
    """The same as `expected`, unless a library may choose."""


class Row(NamedTuple):
    why: str
    inputs: list[int]
    answers: list[Answer]
    input_values: list[Number]
    result_values: list[Number]
    flags: Flags | None = None
    random: int | None = None


@dataclass(frozen=True)
class Table:
    """The widths in bits of a row's inputs and of its answers. A block's scale comes before its elements."""

    input_bits: list[int]
    answer_bits: list[int]
    nan_format: Format | None
    """The format of the answers that may be any NaN."""
    rows: list[Row]


def answer_for(number: Number, target: Format, mode: Mode, random: int = 0, leeway: bool = True) -> Answer:
    code = convert(number, target, mode, random)
    if code is None:
        return Answer(ANY, 0, 0)
    if target.is_nan(code):
        return Answer(NAN, code, code)
    widest = leeways(target, mode.overflow)[-1]
    other = convert(number, target, mode._replace(leeway=widest), random) if widest and leeway else None
    return Answer(CODE, code, code if other is None else other)


def scalar_table(
    source: Format, target: Format, mode: Mode, tininess: str, quiet: Quiet, full: bool
) -> Table:
    mode, lossless = between(source, target, mode), target.holds(source)
    chosen: list[tuple[str, int, int | None]]
    if mode.random_bits:
        drawn = cases.stochastic_inputs(source, target, mode.random_bits)
        chosen = [(why, code, random) for why, pairs in drawn.items() for code, random in pairs]
    elif lossless:
        chosen = [(decode(code, source).kind, code, None) for code in cases.decode_inputs(source)]
    else:
        chosen = [
            (why, code, None)
            for why, codes in cases.encode_inputs(source, target, full).items()
            for code in codes
        ]
    rows = []
    for why, code, random in chosen:
        number = number_of(code, source)
        answer = answer_for(number, target, mode, random or 0, leeway=not lossless)
        values = [] if answer.kind == ANY else [number_of(answer.expected, target)]
        rows.append(
            Row(
                why,
                [code],
                [answer],
                [number],
                values,
                flags_of(number, target, mode, tininess, random or 0, quiet),
                random,
            )
        )
    return Table([source.bits], [target.bits], target, rows)


def quantize_table(
    source: Format, block: BlockFormat, rule: str, tensor_scale: float | None, layout: str | None, full: bool
) -> Table:
    multiplier = _multiplier(block, tensor_scale)
    tensor, leeway = (
        blocks.tensor_for(block, rule, tensor_scale),
        leeways(block.element, blocks.CAST.overflow)[-1],
    )
    by_quotient = blocks.allows_quotient(source, block, rule)
    rows = []
    for why, inputs in _blocks(source, block, multiplier.magnitude, full):
        numbers = [number_of(code, source) for code in inputs]
        quantized = blocks.quantize_block(numbers, block, rule, tensor)
        other = quantized
        if leeway or by_quotient:
            other = blocks.quantize_block(numbers, block, rule, tensor, leeway, by_quotient)
        pairs = zip(_stored(quantized.codes, block, layout), _stored(other.codes, block, layout), strict=True)
        kind = ANY if block.scale.is_nan(quantized.scale) else CODE
        answers = [Answer(CODE, quantized.scale, other.scale), *(Answer(kind, *pair) for pair in pairs)]
        rows.append(
            Row(why, list(inputs), answers, numbers, blocks.dequantize_block(quantized, block, multiplier))
        )
    return Table([source.bits] * block.size, _stored_bits(block, layout), None, rows)


def dequantize_table(
    block: BlockFormat, target: Format, tensor_scale: float | None, layout: str | None
) -> Table:
    rows = []
    for quantized in block_cases.dequantize_inputs(block):
        values = blocks.dequantize_block(quantized, block, _multiplier(block, tensor_scale))
        beyond = [
            value.value and not target.min_positive <= value.magnitude <= target.max for value in values
        ]
        answers = [
            Answer(ANY, 0, 0) if free else answer_for(value, target, WIDEN)
            for value, free in zip(values, beyond, strict=True)
        ]
        given = [
            number_of(quantized.scale, block.scale),
            *(number_of(code, block.element) for code in quantized.codes),
        ]
        rows.append(
            Row("codes", [quantized.scale, *_stored(quantized.codes, block, layout)], answers, given, values)
        )
    return Table(_stored_bits(block, layout), [target.bits] * block.size, target, rows)


def _multiplier(block: BlockFormat, tensor_scale: float | None) -> Number:
    return to_number(1) if tensor_scale is None else blocks.checked_tensor_scale(block, tensor_scale)


def _blocks(
    source: Format, block: BlockFormat, tensor: Fraction, full: bool
) -> Iterator[tuple[str, block_cases.Inputs]]:
    for why, found in block_cases.block_inputs(source, block, tensor).items():
        yield from ((why, inputs) for inputs in found)
    amax = block_cases.amax_inputs(source, block, tensor)
    yield from (("amax", inputs) for inputs in block_cases.blocks_around(amax, source, block.size))
    for why, found in block_cases.further_inputs(source, block, tensor, full).items():
        yield from ((why, inputs) for inputs in found)


def _stored(codes: list[int], block: BlockFormat, layout: str | None) -> list[int]:
    return pack(codes, block, layout).tolist() if layout else codes


def _stored_bits(block: BlockFormat, layout: str | None) -> list[int]:
    elements = [8] * packed_size(block.size, block, layout) if layout else [block.element.bits] * block.size
    return [block.scale.bits, *elements]
