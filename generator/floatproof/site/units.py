"""Matrix units side by side: one dot product on each, and how their errors grow with the length."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from floatproof.arrays.dot import Factors
from floatproof.catalog.catalog import builtin, builtin_catalog
from floatproof.catalog.unit import Unit
from floatproof.exact.dot import Operand, dot
from floatproof.exact.scalar import Decoded, decode, encode
from floatproof.operations.arithmetic.drawing import Draws
from floatproof.operations.dot.cases import bell_shaped
from floatproof.operations.dot.sheet import codes_near
from floatproof.operations.dot.sums import Sums, quietly
from floatproof.site.plots import Plot, Point, PowerAxis

LENGTHS = tuple(1 << power for power in range(5, 13))
ROWS = 128


class Curve(NamedTuple):
    label: str
    errors: list[float]
    """For each length, the root mean square of the errors, over that of the exact sums."""
    points: list[Point]


def answer(
    unit: Unit, formats: Sequence[str], products: dict[int, tuple[str, str]], c: str
) -> Decoded | None:
    """In the first of the formats that the unit takes. The lanes that `products` leaves out are 0."""
    to = builtin("float32")
    for format in map(builtin, formats):
        if path := unit.path(format, format, to):
            lanes = [products.get(lane, ("0", "0")) for lane in range(max(products) + 1)]
            a, b = (
                Operand(format, [encode(text, format) for text in side]) for side in zip(*lanes, strict=True)
            )
            return decode(dot(path.accumulator, a, b, encode(c, to), to), to)
    return None


@cache
@quietly
def errors(name: str, runs: tuple[tuple[str, int | None], ...]) -> tuple[Plot, list[Curve]]:
    """Into float32, from values that are nearly normal. A run is a unit, and an interval of promotion."""
    format, to, draws = builtin(name), builtin("float32"), Draws(1)
    a, b = (Factors.of(format, codes_near(bell_shaped(draws, (LENGTHS[-1], ROWS)), format)) for _ in range(2))
    whole = Sums(a, b, np.zeros(ROWS), np.zeros(ROWS), to)
    by_length = [whole.first_lanes(length) for length in LENGTHS]
    found = {}
    for unit, promotion in runs:
        adds = builtin_catalog().unit(unit).required_path(format, format, to).accumulator
        adds = replace(adds, promotion=promotion or adds.promotion)
        label = f"{unit}, promoted every {promotion}" if promotion else unit
        found[label] = [
            math.hypot(*(sums.given_by(adds) - sums.exact)) / math.hypot(*sums.exact) for sums in by_length
        ]
    across = PowerAxis.around([math.log2(length) for length in LENGTHS])
    up = PowerAxis.around([math.log2(error) for listed in found.values() for error in listed if error])

    def points(listed: list[float]) -> list[Point]:
        pairs = zip(LENGTHS, listed, strict=True)
        return [Point(across.at(math.log2(x)), round(100 - up.at(math.log2(y)), 2)) for x, y in pairs if y]

    return Plot(across, up, []), [Curve(label, listed, points(listed)) for label, listed in found.items()]
