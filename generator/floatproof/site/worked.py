"""The calculations behind the guides' worked examples."""

from bisect import bisect_left
from fractions import Fraction
from typing import NamedTuple

from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.format import Format, floor_log2
from floatproof.exact.blocks import Quantizer, dequantize_block
from floatproof.exact.explain import explain
from floatproof.exact.number import parse
from floatproof.exact.scalar import Decoded, decode


class Lane(NamedTuple):
    value: Fraction
    scaled: Fraction
    element: Decoded
    stored: Fraction

    @property
    def relative_error(self) -> Fraction:
        return abs(self.stored / self.value - 1)


class WorkedBlock(NamedTuple):
    amax: Fraction
    scale: Decoded
    lanes: list[Lane]


def exponent_of(value: Fraction) -> int:
    return floor_log2(abs(value.numerator), value.denominator)


def midpoint(format: Format, rank: int) -> Fraction:
    return (format.magnitude(rank) + format.magnitude(rank + 1)) / 2


def worked_block(texts: list[str], block: ScaledFormat, rule: str | None = None) -> WorkedBlock:
    """Finite, nonzero values as one block."""
    values = [Fraction(text) for text in texts]
    quantized = Quantizer(block, block.recipe(rule)).block([parse(text) for text in texts])
    factor = block.scale.magnitude(quantized.scale)
    stored = [number.value or Fraction(0) for number in dequantize_block(quantized, block)]
    lanes = [
        Lane(value, value / factor, decode(code, block.element), result)
        for value, code, result in zip(values, quantized.codes, stored, strict=True)
    ]
    return WorkedBlock(max(map(abs, values)), decode(quantized.scale, block.scale), lanes)


def first_overflowing_square(format: Format) -> Decoded:
    def overflows(rank: int) -> bool:
        return "overflow" in explain(format.magnitude(rank) ** 2, format).flags

    return decode(bisect_left(range(format.max_rank), True, key=overflows), format)


def first_missing_integer(format: Format) -> int:
    return next(whole for whole in range(1, 1 << 16) if explain(whole, format).error)


def mean_error(format: Format, ranks: range, rounding: str) -> Fraction:
    """In steps, over inputs spread evenly from the first rank of a binade's `ranks` to the one after them."""
    step = format.magnitude(ranks[0] + 1) - format.magnitude(ranks[0])
    inputs = [format.magnitude(rank) + step * Fraction(odd, 16) for rank in ranks for odd in range(1, 16, 2)]
    errors = (explain(value, format, rounding).error or Fraction(0) for value in inputs)
    return sum(errors, Fraction(0)) / len(inputs) / step
