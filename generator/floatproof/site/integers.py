"""What the pages of the integer formats show: the bytes of a block, a worked block, and a comparison."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.blocks import quantize
from floatproof.arrays.integer_blocks import QuantizedIntegers
from floatproof.auditing.pair import energy
from floatproof.auditing.tally import decibels
from floatproof.catalog.block import BlockFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.expression import Expression
from floatproof.catalog.integer import CODES, Field, IntegerFormat, Piece
from floatproof.operations.draws import Draws
from floatproof.operations.golden import describe
from floatproof.operations.shapes import rounded_up

SHOWN = 8
"""The number of weights in a worked example."""
DRAWN_ROW = 64
"""The length of the row that is drawn, where a scale serves a whole row or more."""
_SHAPE = (128, 1024)
_DEVIATION = 0.02


class Box(NamedTuple):
    """A rectangle in the drawing of a block, in percent."""

    x: float
    width: float
    y: float
    height: float
    role: str
    label: str


def role_of(field: Field, format: IntegerFormat) -> str:
    if field.name == CODES:
        return "of-codes"
    kind = "of-scale" if format.uses(format.scale, field) else "of-offset"
    return kind if field.extent == format.extent else f"{kind} fine"


def stored_fields(format: IntegerFormat) -> list[Field]:
    return [*format.fields, format.codes]


def boxes(format: IntegerFormat) -> Iterator[Box]:
    """A block to scale. Where two fields share a byte, its high bits are drawn above its low bits."""
    fields = {field.name: field for field in stored_fields(format)}
    for piece in format.pieces:
        start, length = (100 * count / format.block_bytes for count in (piece.bytes.start, len(piece.bytes)))
        bits = min(len(piece.bits) * len(piece.shifts), 8)
        role, top = role_of(fields[piece.field], format), 8 - piece.shifts[0] - bits
        yield Box(
            start, length, 12.5 * top, 12.5 * bits, role, piece_text(piece, fields[piece.field], format)
        )
    if not format.pieces:
        size = format.extent.columns or DRAWN_ROW
        widths = [
            field.format.bits * field.counts((1, size))[1] * (not field.spans_rows)
            for field in fields.values()
        ]
        for index, field in enumerate(fields.values()):
            if widths[index]:
                start, length = (100 * bits / sum(widths) for bits in (sum(widths[:index]), widths[index]))
                yield Box(start, length, 0, 100, role_of(field, format), field.name)


def piece_text(piece: Piece, field: Field, format: IntegerFormat) -> str:
    """A piece in words: "bits 4 to 5 of sc[4] to sc[7]"."""
    name, items, bits = "q" if field.name == CODES else field.name, piece.items, piece.bits
    is_one = field.counts((1, format.multiple))[1] == 1
    which = name if is_one else f"{name}[{items[0]}] to {name}[{items[-1]}]"
    if len(bits) == field.format.bits:
        return which
    return f"bit {bits[0]} of {which}" if len(bits) == 1 else f"bits {bits[0]} to {bits[-1]} of {which}"


def sections(format: IntegerFormat) -> Iterator[tuple[str, str, str]]:
    """For each run of bytes: its place, what it holds, and in which order."""
    fields = {field.name: field for field in stored_fields(format)}
    for place, group in groupby(format.pieces, lambda piece: piece.bytes):
        first, *others = pieces = list(group)
        texts = [piece_text(piece, fields[piece.field], format) for piece in pieces]
        if others:
            order = (
                f"Each byte has one item of each part. The first part is in the low {len(first.bits)} bits."
            )
        elif len(first.bits) >= 8:
            order = "Little-endian." if len(first.bits) > 8 else "One in each byte."
        else:
            order = _order_of(first)
        yield f"{place[0]} to {place[-1]}" if len(place) > 1 else str(place[0]), "; ".join(texts), order


def _order_of(piece: Piece) -> str:
    """Which items the first bytes of a piece hold, in words."""
    name, (_, items, _, place, run, shifts) = "q" if piece.field == CODES else piece.field, piece
    in_byte = ", ".join(f"{name}[{items[lane * run]}]" for lane in range(len(shifts)))
    starts = {1: 1, run: run * len(shifts)}
    later = (
        f" Byte {place[at]} starts with {name}[{items[n]}]." for at, n in starts.items() if at < len(place)
    )
    return f"Byte {place.start} has {in_byte}, with the first in the low bits.{''.join(later)}"


@cache
def weights(has_outliers: bool = False) -> Array:
    """The float32 weights of every example: Gaussian, or with each value scaled by 2 to a Gaussian power."""
    draws = Draws(36)
    values = _DEVIATION * draws.normal(*_SHAPE)
    return np.asarray(np.ldexp(values, np.rint(draws.normal(*_SHAPE) * has_outliers).astype(int)), np.float32)


def _quantized(format: IntegerFormat | BlockFormat, values: Array) -> Any:
    if isinstance(format, BlockFormat):
        return quantize(values, format, tensor_scale=bool(format.tensor_scale))
    return quantize(np.pad(values, [(0, 0), (0, -values.shape[1] % format.multiple)]), format)


class Worked(NamedTuple):
    """One row of the example's weights in a format."""

    size: int
    fields: dict[str, float]
    """The fields of the first group."""
    scale: float
    lanes: list[tuple[float, float, int, float]]
    """For each of the first weights: its value, its exact quotient, its code, and its result."""
    hex: str


def worked_block(format: IntegerFormat) -> Worked:
    count = min(rounded_up(format.extent.columns or DRAWN_ROW, format.multiple), _SHAPE[1])
    quantized: QuantizedIntegers = _quantized(format, weights()[:1, :count])
    rows = quantized.rows
    inputs = np.resize(weights()[:1, :count], rows.codes.shape)
    columns = inputs, rows.quotients(inputs), quantized.codes, rows.values
    return Worked(
        count,
        {name: float(values[0, 0]) for name, values in rows.fields.items()},
        float(rows.scale[0, 0]),
        list(zip(*(column[0, : min(SHOWN, rows.width)].tolist() for column in columns), strict=True)),
        quantized.blocks.tobytes().hex(" ") if format.pieces else "",
    )


class Compared(NamedTuple):
    format: IntegerFormat | BlockFormat
    recipe: str
    sqnr_db: list[float | None]
    """On the Gaussian weights, and on those with outliers."""
    first_values: list[float]
    levels: list[float]
    """The element's values as percentages of its range."""


def four_bit_formats(catalog: Catalog) -> list[Compared]:
    """Each 4-bit format on the same weights, the fewest bits first."""
    formats: list[IntegerFormat | BlockFormat] = [*catalog.blocks.values(), *catalog.integers.values()]
    compared = []
    for format in (format for format in formats if format.element.bits == 4 and format.recipes):
        results = [_quantized(format, weights(kind)).dequantize()[:, : _SHAPE[1]] for kind in (False, True)]
        errors = [
            decibels(energy(x.astype(float)), energy(y - x))
            for x, y in zip(map(weights, (False, True)), results, strict=True)
        ]
        if isinstance(format, IntegerFormat):
            levels = format.codes.levels
        else:
            levels = [
                float(sign * format.element.magnitude(rank))
                for rank in range(format.element.max_rank + 1)
                for sign in (1, -1)
            ]
        compared.append(
            Compared(format, format.recipe().name, errors, results[0][0, :SHOWN].tolist(), along(levels))
        )
    return sorted(compared, key=lambda row: (row.format.bits_per_value, row.format.name))


def along(levels: list[float]) -> list[float]:
    """Each distinct value as a percentage of the way from the least to the greatest."""
    low, high = min(levels), max(levels)
    return [round(100 * (level - low) / (high - low), 2) for level in sorted(set(levels))]


def is_in_the_converter(format: IntegerFormat) -> bool:
    """Whether a recipe gives the format's own scales, from a list of values that is cut into groups."""
    has_lists = format.group.rows == 1 or format.group == (None, None)
    has_one_level = all(field.extent == format.group or field.spans_rows for field in format.fields)
    return bool(format.recipes) and has_lists and has_one_level and not format.is_searched


def in_the_converter(catalog: Catalog) -> list[IntegerFormat]:
    return list(filter(is_in_the_converter, catalog.integers.values()))


def converter_data(format: IntegerFormat) -> dict[str, Any]:
    """A format's formulas and recipes as trees of lists, for the converter to evaluate."""
    if not is_in_the_converter(format):
        return {}

    def tree(formula: Expression) -> Any:
        if isinstance(formula, tuple):
            return [formula[0], *map(tree, formula[1:])]
        return float(formula) if isinstance(formula, Fraction) else formula

    def kind(field: Field) -> dict[str, Any]:
        values = (
            {"float": describe(field.format)}
            if field.is_float
            else {"levels": field.levels, "table": field.table}
        )
        return {**values, "spans_rows": field.spans_rows}

    return {
        "group": format.group.columns or ("row" if format.group.rows else "tensor"),
        "multiple": format.multiple,
        "kinds": {field.name: kind(field) for field in stored_fields(format)},
        "formulas": [tree(formula) for formula in (format.scale, format.zero_point, format.offset)],
        "recipes": [
            (name, [(step, tree(text)) for step, text in own.steps]) for name, own in format.recipes.items()
        ],
    }
