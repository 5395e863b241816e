"""The scaled formats that some codes and their scales can be, by their types and their shapes."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import product

from floatproof.arrays.scale_layouts import stored_count
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.catalog import Catalog, builtin
from floatproof.catalog.convention import Meaning
from floatproof.catalog.errors import InputError
from floatproof.catalog.extent import WHOLE, Extent
from floatproof.catalog.format import Format
from floatproof.catalog.schema import ConventionEntry
from floatproof.catalog.unit import element_of
from floatproof.sources.checkpoints.stored import Stored
from floatproof.sources.checkpoints.weight import Weight, without_ones

_PACKED = ("float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn", "float8_e4m3fn")
_BYTE_SCALES = {"U8": ("float8_e8m0fnu", "ue4m3"), "F8_E4M3": ("ue4m3",)}
_SIZES_OF_FP8 = (WHOLE, Extent(1, None), Extent(128, 128), Extent(1, 128), Extent(64, 64), Extent(32, 32))
_ITEM_BYTES = {"U8": 1, "I8": 1, "U32": 4}


def holds_floats(codes: Stored, scales: Stored | None, claimed: list[Meaning]) -> bool:
    """Whether codes are floats. Integers under a float scale are not, unless a config calls them FP8."""
    if codes.format or codes.dtype not in _ITEM_BYTES:
        return codes.format is not None
    if scales is None or not scales.is_wide_float:
        return True
    formats = [meaning for meaning in claimed if isinstance(meaning, ScaledFormat)]
    return codes.dtype == "U8" and any(format.has_wide_scale for format in formats)


def readings(
    parts: Weight, convention: ConventionEntry, claimed: list[Meaning], catalog: Catalog
) -> list[Weight]:
    """The ways to read a weight. The formats that a config claims come first, and then the usual ones."""
    codes = parts.codes
    assert codes is not None
    for stack_layout in convention.stack_layouts if len(codes.shape) == 3 else ["out_in"]:
        is_transposed = stack_layout == "in_out"
        weights = list(_readings(replace(parts, is_transposed=is_transposed), convention, claimed, catalog))
        if weights:
            return weights
    return []


def _readings(
    parts: Weight, convention: ConventionEntry, claimed: list[Meaning], catalog: Catalog
) -> Iterator[Weight]:
    codes, scales = parts.codes, parts.scales
    assert codes is not None and scales is not None
    codes = replace(codes, shape=tuple(parts.as_stored(codes.shape)))
    for format in dict.fromkeys(_formats(codes, scales, claimed, catalog)):
        shape = _shape_of_values(codes, format.element, convention.block_axis)
        divides = convention.scales_divide and bool(format.tensor_scale or not convention.tensor_scale)
        for layout in _scale_layouts(parts, format, convention):
            weight = replace(parts, format=format, shape=shape, scale_layout=layout, scales_divide=divides)
            if shape and _has_its_scales(weight, scales):
                yield weight
                break


def _scale_layouts(parts: Weight, format: ScaledFormat, convention: ConventionEntry) -> tuple[str, ...]:
    if parts.is_transposed:
        return ("column_major",)
    # A convention's layout of scales is for the many scales of small blocks.
    is_swizzle_idle = format.has_wide_scale and convention.scale_layouts == ("swizzled",)
    return ("row_major",) if is_swizzle_idle else convention.scale_layouts


def _formats(
    codes: Stored, scales: Stored, claimed: list[Meaning], catalog: Catalog
) -> Iterator[ScaledFormat]:
    named = [meaning for meaning in claimed if isinstance(meaning, Format | ScaledFormat)]
    elements = [codes.format] if codes.format else [*map(element_of, named), *map(builtin, _PACKED)]
    scale_formats = [*map(builtin, _BYTE_SCALES.get(scales.dtype, ()))] or [*filter(None, [scales.format])]
    scaled = [format for format in named if isinstance(format, ScaledFormat)]
    for format in scaled:
        holds_its_scales = format.scale in scale_formats or (
            scales.dtype == "U8" and not format.has_wide_scale
        )
        if format.element in elements and holds_its_scales:
            yield format
    sizes = [meaning for meaning in claimed if isinstance(meaning, Extent)] + [
        format.extent for format in scaled
    ]
    for scale, element in product(scale_formats, dict.fromkeys(elements)):
        blocks = [
            block for block in catalog.blocks.values() if (block.element, block.scale) == (element, scale)
        ]
        is_fp8 = codes.format is not None and element.bits == 8 and (scale.bits > 8 or not scale.has_zero)
        usual = [block.extent for block in blocks] + [*(_SIZES_OF_FP8 if is_fp8 else ())]
        has_any_size = blocks or scale.bits > 8 or not scale.has_zero
        for extent in dict.fromkeys([*(sizes if has_any_size else ()), *usual]):
            with suppress(InputError):
                yield format_of(element, scale, extent, catalog)


@lru_cache(maxsize=256)
def format_of(element: Format, scale: Format, extent: Extent, catalog: Catalog) -> ScaledFormat:
    for block in catalog.blocks.values():
        if (block.element, block.scale, block.extent) == (element, scale, extent):
            return block
    return catalog.block(f"{element.name}_{extent}_{scale.name}")


def _shape_of_values(codes: Stored, element: Format, has_block_axis: bool) -> tuple[int, ...]:
    """The shape of the values in some packed codes. It is empty unless a row is whole bytes and codes."""
    shape = codes.shape or (1,)
    if has_block_axis and len(shape) > 2:
        shape = (*shape[:-2], shape[-2] * shape[-1])
    bits = shape[-1] * (codes.format.bits if codes.format else 8 * _ITEM_BYTES[codes.dtype])
    if bits % 8 or bits % element.bits or element.bits > 8:
        return ()
    return (*shape[:-1], bits // element.bits)


def _has_its_scales(weight: Weight, scales: Stored) -> bool:
    matrices, grid = weight.sides.matrices, weight.grid
    if weight.is_transposed and grid != (1, 1):
        return without_ones(scales.shape) == without_ones((matrices, *grid[::-1]))
    if weight.scale_layout != "row_major" and not weight.is_transposed:
        return scales.count == matrices * stored_count(grid, weight.scale_layout)
    if scales.count == math.prod(grid) == 1:
        return True
    due = (matrices, *grid) if len(weight.shape) == 3 else grid
    if len(scales.shape) == len(due):
        return scales.shape == due
    return without_ones(scales.shape) == without_ones(due)
