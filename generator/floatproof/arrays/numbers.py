"""Between the engine's numbers and the parts of arrays."""

from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.shift import LEADING_BIT, ZERO_EXPONENT, Parts
from floatproof.catalog.format import floor_log2
from floatproof.exact.number import Number, scaled


def constant(number: Number, rows: int) -> Parts:
    return parts_of_table(table_of([number]).repeat(rows, axis=0))


def by_engine(operation: Callable[..., Number], *operands: Parts) -> Parts:
    """An operation's results from the exact engine, one row at a time."""
    return parts_of_table(table_of(map(operation, *map(_numbers_in, operands))))


def _numbers_in(a: Parts) -> Iterable[Number]:
    for negative, exponent, significand, infinite, nan in zip(*(field.tolist() for field in a), strict=True):
        if infinite or nan:
            yield Number(negative, int(infinite), 0)
        else:
            yield scaled(negative, significand, exponent - LEADING_BIT if significand else 0)


def table_of(numbers: Iterable[Number]) -> Array:
    """A row for each number, with the fields of Parts."""
    return np.fromiter(chain.from_iterable(map(_fields_of, numbers)), np.int64).reshape(
        -1, len(Parts._fields)
    )


def parts_of_table(table: Array) -> Parts:
    negative, exponent, significand, infinite, nan = table.T.copy()
    return Parts(negative != 0, exponent, significand, infinite != 0, nan != 0)


def _fields_of(number: Number) -> tuple[int, ...]:
    negative, numerator, denominator, *_ = number
    if not denominator:
        return negative, 0, 1 << LEADING_BIT, numerator != 0, numerator == 0
    if not numerator:
        return negative, ZERO_EXPONENT, 0, False, False
    exponent = floor_log2(numerator, denominator)
    shift = LEADING_BIT - exponent
    significand, remainder = divmod(numerator << max(shift, 0), denominator << max(-shift, 0))
    return negative, exponent, significand | (remainder != 0), False, False
