"""The catalog as JSON: a download, and what drives the converter."""

from typing import Any

from floatproof.catalog.block import AnyFormat, ScaledFormat
from floatproof.catalog.catalog import Catalog
from floatproof.catalog.format import Format
from floatproof.exact.mode import POLICIES, ROUNDINGS, get_mode
from floatproof.exact.text import exact_text
from floatproof.operations.golden import describe
from floatproof.site.markup import short
from floatproof.site.recipes import golden_names

_LIMITS = ("max", "min_normal", "max_subnormal", "min_subnormal", "epsilon", "overflow_threshold")
_FEATURES = ("has_inf", "has_nan", "has_negative_zero", "threshold_overflows")


def catalog_data(catalog: Catalog) -> dict[str, Any]:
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
    }


def _derived(format: Format) -> dict[str, Any]:
    """Limits are exact decimal text, which a JSON number might not keep."""
    limits = {key: getattr(format, key) for key in _LIMITS}
    return {
        **{key: getattr(format, key) for key in _FEATURES},
        "default_overflow": get_mode(format).overflow,
        "limits": {key: None if value is None else exact_text(value) for key, value in limits.items()},
    }


def _derived_for_block(block: ScaledFormat) -> dict[str, Any]:
    return {"scale_rules": golden_names(block), "bits_per_value": short(block.bits_per_value)}
