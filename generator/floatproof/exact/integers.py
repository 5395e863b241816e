"""The exact values of an integer format's codes, as fractions."""

import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from floatproof.catalog.expression import Expression
from floatproof.catalog.integer import CODES, Field, IntegerFormat
from floatproof.exact.rounding import number_of

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
}


def evaluate(
    formula: Expression,
    variables: Mapping[str, Any],
    functions: Mapping[str, Callable[..., Any]] = ARITHMETIC,
    number: Callable[[Fraction], Any] = float,
) -> Any:
    """The value of a formula, on fractions or on arrays. `number` converts the formula's own numbers."""
    if isinstance(formula, tuple):
        return functions[formula[0]](*(evaluate(part, variables, functions, number) for part in formula[1:]))
    return variables[formula] if isinstance(formula, str) else number(formula)


def field_codes(block: bytes, format: IntegerFormat) -> dict[str, list[int]]:
    """The codes of the elements and of each field in the bytes of one block."""
    codes = {
        field.name: [0] * field.counts((1, format.multiple))[1] for field in (format.codes, *format.fields)
    }
    number = int.from_bytes(block, "little")
    for piece in format.pieces:
        for item, first_bit in zip(piece.items, piece.first_bits, strict=True):
            codes[piece.field][item] |= (number >> first_bit) % (1 << len(piece.bits)) << piece.bits.start
    return codes


def field_value(code: int, field: Field) -> Fraction:
    """The value of a finite code."""
    if field.table:
        return Fraction(field.table[code])
    number = number_of(code, field.format)
    return -number.magnitude if number.negative else number.magnitude


def block_values(codes: Mapping[str, Sequence[int]], format: IntegerFormat) -> list[Fraction]:
    """The values of one block, from what `field_codes` gives."""
    width, values = format.group.columns or format.multiple, []
    elements = {code: field_value(code, format.codes) for code in set(codes[CODES])}
    for start in range(0, format.multiple, width):
        known = {
            field.name: field_value(
                codes[field.name][start // (field.extent.columns or format.multiple)], field
            )
            for field in format.fields
        }
        formulas = format.scale, format.zero_point, format.offset
        scale, zero_point, offset = (evaluate(formula, known, number=Fraction) for formula in formulas)
        values += [
            (elements[code] - zero_point) * scale + offset for code in codes[CODES][start : start + width]
        ]
    return values
