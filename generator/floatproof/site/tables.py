"""The rows of the tables on a format's page."""

from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

from floatproof.catalog.block import BlockFormat
from floatproof.catalog.format import Format, power_of_two
from floatproof.exact.number import Value
from floatproof.exact.scalar import Decoded, decode, encode

_MAX_BINADES = 256
_BINADES_KEPT = 24


class Magnitude(NamedTuple):
    positive: Decoded | None
    negative: Decoded | None


class Binade(NamedTuple):
    first: Decoded
    last: Decoded
    step: Fraction
    skipped: int
    """How many binades are left out just before this one."""


def limits(format: Format) -> dict[str, Fraction]:
    found = {
        "Largest value": format.max,
        "Lowest value": -format.magnitude(format.max_rank + 1) if format.twos_complement else None,
        "Smallest normal": format.min_normal,
        "Largest subnormal": format.max_subnormal,
        "Smallest subnormal": format.min_subnormal,
        "Epsilon" if format.exponent_bits else "Step": format.epsilon,
    }
    return {name: value for name, value in found.items() if value is not None}


def special_codes(format: Format) -> dict[str, list[tuple[int, int]]]:
    """For each special value, its runs of codes as first and last. An empty list means there is none."""

    def both_signs(first: int, last: int) -> list[tuple[int, int]]:
        return [(first | sign, last | sign) for sign in sorted({0, format.sign_mask})]

    infinity = format.max_rank + 1
    first_nan = infinity + format.has_inf
    nans = both_signs(first_nan, format.rank_mask) if first_nan <= format.rank_mask else []
    if format.is_nan(format.sign_mask):
        nans = [(format.sign_mask, format.sign_mask)]
    one = encode(1, format)
    return {
        "Zero": [(0, 0)] if format.has_zero else [],
        "Negative zero": [(format.sign_mask, format.sign_mask)] if format.has_negative_zero else [],
        "One": [(one, one)] if decode(one, format).value == 1 else [],
        "Largest value": [(format.max_rank, format.max_rank)],
        "Infinity": both_signs(infinity, infinity) if format.has_inf else [],
        "NaN": nans,
    }


def overflow_inputs(format: Format) -> list[Value]:
    """The threshold, a value past it, and infinity."""
    return [format.overflow_threshold, format.magnitude(format.max_rank + 1), "inf"]


def magnitudes(format: Format) -> list[Magnitude]:
    """Every code, paired with the one that has the other sign."""

    def size(decoded: Decoded) -> tuple[int, Fraction | int]:
        if decoded.value is not None:
            return 0, abs(decoded.value)
        return 1 + (decoded.kind == "nan"), decoded.code & format.rank_mask

    every = sorted((decode(code, format) for code in range(1 << format.bits)), key=size)
    pairs = ({decoded.sign: decoded for decoded in same} for _, same in groupby(every, size))
    return [Magnitude(pair.get(0), pair.get(1)) for pair in pairs]


def binades(format: Format) -> list[Binade]:
    """One row for each exponent field. Of very many, those at both ends and in the middle."""
    size = 1 << format.mantissa_bits
    count = format.max_rank // size + 1
    kept = [
        field
        for field in range(count)
        if count <= _MAX_BINADES or min(field, count - 1 - field, 2 * abs(field - count // 2)) < _BINADES_KEPT
    ]
    return [
        Binade(
            first=decode(field * size, format),
            last=decode(min(field * size + size - 1, format.max_rank), format),
            step=power_of_two(format.significand_and_exponent(field * size)[1]),
            skipped=field - before - 1,
        )
        for before, field in zip([-1, *kept], kept, strict=False)
    ]


def block_limits(block: BlockFormat) -> dict[str, Fraction]:
    return {
        "Largest value": block.scale.max * block.element.max,
        "Smallest positive value": block.scale.min_positive * block.element.min_positive,
        "Largest scale": block.scale.max,
        "Smallest positive scale": block.scale.min_positive,
        "Largest element": block.element.max,
        "Smallest positive element": block.element.min_positive,
    }
