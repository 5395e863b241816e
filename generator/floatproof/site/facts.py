"""Each format's facts for the site: its page's tables, and its data for the converter."""

from fractions import Fraction
from itertools import groupby
from typing import Any, NamedTuple

from floatproof.catalog.block import AnyFormat, BlockFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog, builtin_catalog
from floatproof.catalog.format import Format, power_of_two
from floatproof.catalog.integer import IntegerFormat
from floatproof.exact.mode import POLICIES, ROUNDINGS, get_mode
from floatproof.exact.number import Value
from floatproof.exact.scalar import Decoded, decode, encode
from floatproof.exact.text import exact_text
from floatproof.operations.golden import describe
from floatproof.site.integers import converter_data
from floatproof.site.markup import short

_MAX_BINADES = 256
_BINADES_KEPT = 24
_LIMITS = ("max", "min_normal", "max_subnormal", "min_subnormal", "epsilon", "overflow_threshold")
_FEATURES = ("has_inf", "has_nan", "has_negative_zero", "threshold_overflows")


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
    values = {
        "Largest value": format.max,
        "Lowest value": -format.magnitude(format.max_rank + 1) if format.twos_complement else None,
        "Smallest normal": format.min_normal,
        "Largest subnormal": format.max_subnormal,
        "Smallest subnormal": format.min_subnormal,
        "Epsilon" if format.exponent_bits else "Step": format.epsilon,
    }
    return {name: value for name, value in values.items() if value is not None}


def special_codes(format: Format) -> dict[str, list[tuple[int, int]]]:
    """The runs of codes of each special value, as (first, last). E4M3FN's NaN has (7f, 7f) and (ff, ff)."""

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
    """Three inputs that may overflow: the threshold, the step past the largest value, and infinity."""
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
    """A format's binades, one for each exponent field. Of very many, only the lowest, middle and highest."""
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


def largest(format: AnyFormat) -> str:
    if isinstance(format, IntegerFormat):
        return "set by its scale"
    if isinstance(format, ScaledFormat):
        return f"{short(format.element.max)} times the scale"
    return short(format.max)


def mistaken_for(format: Format) -> Format | None:
    """The common format that has the same field widths but other rules: E4M3FN for E4M3FNUZ."""
    for common in builtin_catalog().formats.values():
        if common.common and _widths(common) == _widths(format):
            return None if _rules(common) == _rules(format) else common
    return None


def _widths(format: Format) -> tuple[int, int, int]:
    return format.sign_bits, format.exponent_bits, format.mantissa_bits


def _rules(format: Format) -> tuple[int, str, bool]:
    return format.bias, format.specials, format.has_zero


def page_of(format: AnyFormat) -> str:
    """The path of a format's page, without a suffix."""
    # In lower case, as MkDocs would take a format named README for the folder's index.
    return (
        f"formats/{format.name.lower()}"
        if isinstance(format, Format | BlockFormat | IntegerFormat)
        else "scaled"
    )


def catalog_data(catalog: Catalog) -> dict[str, Any]:
    """The catalog as JSON: a download, and what drives the converter."""

    def entry(format: AnyFormat) -> dict[str, Any]:
        about = {
            key: getattr(format, key) for key in ("title", "known_as", "note", "source", "common", "draft")
        }
        return (
            describe(format) | about | {"names": dict(format.names), "spellings": catalog.spellings(format)}
        )

    formats = sorted(catalog.formats.values(), key=lambda format: not format.common)
    return {
        "schema_version": 1,
        "roundings": ROUNDINGS,
        "overflow_policies": POLICIES,
        "formats": [entry(format) | _derived(format) for format in formats],
        "blocks": [entry(block) | _derived_for_block(block) for block in catalog.blocks.values()],
        "scaled": [entry(format) | _derived_for_block(format) for format in catalog.scaled.values()],
        "integers": [
            entry(format) | {"bits_per_value": short(format.bits_per_value)} | converter_data(format)
            for format in catalog.integers.values()
        ],
    }


def _derived(format: Format) -> dict[str, Any]:
    """A format's features and limits. Limits are decimal text, since a JSON number might lose digits."""
    limits = {key: getattr(format, key) for key in _LIMITS}
    return {
        **{key: getattr(format, key) for key in _FEATURES},
        "default_overflow": get_mode(format).overflow,
        "limits": {key: None if value is None else exact_text(value) for key, value in limits.items()},
    }


def _derived_for_block(block: ScaledFormat) -> dict[str, Any]:
    return {"scale_rules": scale_rule_names(block), "bits_per_value": short(block.bits_per_value)}


def scale_rule_names(format: ScaledFormat) -> list[str]:
    return [recipe.name for recipe in format.golden_recipes]
