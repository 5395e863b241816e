"""The ways to misread integer codes. Checks and audits all try this table."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.integers import IntegerRows, extended
from floatproof.catalog.integer import IntegerFormat

_AWQ = np.array([0, 4, 1, 5, 2, 6, 3, 7])
_RUNS = (32, 64, 128)


class IntegerMisreading(NamedTuple):
    cause: str
    words: str
    values: Callable[[IntegerRows], Array]
    """The values that some rows have when they are read this way."""


def integer_misreadings(format: IntegerFormat) -> Iterator[IntegerMisreading]:
    """The table for one format. A writer's fault is undone by the opposite misreading, so both are in it."""
    count = 1 << format.element.bits
    if format.has_zero_points:
        words = f"a zero point of 0 has wrapped round to {count}, because it was stored as 0 - 1"
        yield _changed("zero_point_wraps", words, "zero_point", lambda z: np.where(z % count, z, count - z))
    if format.zero_point:
        words = "the zero point is off by one"
        yield from (
            _changed("zero_point_off_by_one", words, "zero_point", partial(np.add, n)) for n in (1, -1)
        )
        yield from _multiples("zero_point")
        words = "the code minus the zero point is computed in 8 bits, and wraps around"
        yield from (IntegerMisreading("code_wraps", words, partial(_in_8_bits, least)) for least in (0, -128))
    if not format.codes.table:
        words = (
            f"the offset of {count // 2} between signed and unsigned codes is applied twice, or not at all"
        )
        for step in (count // 2, -count // 2):
            yield _changed("offset_applied_twice", words, "zero_point", partial(np.add, step))
        yield IntegerMisreading("offset_applied_twice", words, _with_top_bit_flipped)
        yield IntegerMisreading(
            "sign_lost", "signed codes are taken for unsigned ones, or the reverse", _with_other_sign
        )
    if format.offset:
        yield from _multiples("offset")
        yield _changed("wrong_sign", "the offset has the wrong sign", "offset", np.negative)
    yield _changed("inverted_scale", "the scales divide where they should multiply", "scale", np.reciprocal)
    yield from _packing_orders(format)


def _multiples(part: str) -> Iterator[IntegerMisreading]:
    noun = part.replace("_", " ")
    yield _changed("offset_ignored", f"the {noun} is left out", part, np.zeros_like)
    for factor in (2, 0.5):
        yield _changed(
            "offset_applied_twice", f"the {noun} is applied twice", part, partial(np.multiply, factor)
        )


def _changed(cause: str, words: str, part: str, change: Callable[[Array], Array]) -> IntegerMisreading:
    return IntegerMisreading(cause, words, lambda rows: _with(rows, part, change(getattr(rows, part))))


def _with(rows: IntegerRows, part: str, array: Array) -> Array:
    return replace(rows, **{part: array}).values  # type: ignore[arg-type]


def _with_top_bit_flipped(rows: IntegerRows) -> Array:
    count = 1 << rows.format.element.bits
    return _with(rows, "codes", extended((rows.codes ^ (count // 2)) & (count - 1), rows.format.codes))


def _in_8_bits(least: int, rows: IntegerRows) -> Array:
    zero_points = rows.spread(rows.zero_point)
    return rows.values_of((rows.elements - zero_points - least) % 256 + least + zero_points)


def _with_other_sign(rows: IntegerRows) -> Array:
    count, elements = 1 << rows.format.element.bits, rows.elements
    return rows.values_of(elements + count * (elements < 0) - count * (elements >= count // 2))


def _packing_orders(format: IntegerFormat) -> Iterator[IntegerMisreading]:
    lanes = np.arange(max(32 // format.element.bits, 2))
    swapped = "swapped_nibbles", "the two codes in each byte are swapped"
    in_a_word = [
        (*swapped, np.array([1, 0])),
        ("different_layout", "the codes of each word are reversed", lanes[::-1]),
    ]
    words = "the codes are packed in another order: one side uses AWQ's 0 4 1 5 2 6 3 7, the other 0 to 7"
    in_a_word += [("different_layout", words, order) for order in (_AWQ, np.argsort(_AWQ))]
    in_a_block = []
    for width in (width for width in _RUNS if width <= (format.extent.columns or 0)):
        halves = np.arange(width).reshape(2, -1)
        words = f"one side packs the codes 0 and 1 into a byte, and the other the codes 0 and {width // 2}"
        in_a_block += [(*swapped, halves[::-1].ravel())]
        in_a_block += [
            ("different_layout", words, order) for order in (halves.T.ravel(), np.argsort(halves.T.ravel()))
        ]
    for cause, words, order in in_a_word + in_a_block:
        yield IntegerMisreading(cause, words, partial(_reordered, order, 1, True, False))
    # AWQ packs codes along the rows, and nearly every writer packs zero points so.
    for cause, words, order in in_a_word if not format.pieces else ():
        yield IntegerMisreading(cause, words, partial(_reordered, order, 0, True, False))
        if format.has_zero_points:
            yield IntegerMisreading(cause, words, partial(_reordered, order, 0, True, True))
            of_zero_points = words.replace("codes", "zero points")
            yield IntegerMisreading(cause, of_zero_points, partial(_reordered, order, 0, False, True))


def _reordered(order: Array, axis: int, of_codes: bool, of_zero_points: bool, rows: IntegerRows) -> Array:
    places = np.arange(rows.codes.shape[axis])
    whole = len(places) - len(places) % len(order)
    places[:whole] = places[:whole].reshape(-1, len(order))[:, order].ravel()
    codes = rows.codes.take(places, axis) if of_codes else rows.codes
    return replace(
        rows, codes=codes, zero_point=rows.zero_point[places] if of_zero_points else rows.zero_point
    ).values
