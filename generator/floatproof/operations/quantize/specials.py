"""What a quantizer makes of the blocks that hold a NaN or an infinity."""

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.operations.quantize.batch import Blocks
from floatproof.operations.rounding.behaviour import describe_codes
from floatproof.operations.rounding.reference import is_right_nan


def special_blocks(values: Array) -> dict[str, Array]:
    has_nan, has_inf = (np.asarray(test(values).any(axis=1)) for test in (np.isnan, np.isinf))
    return {"nan": has_nan, "infinity": has_inf & ~has_nan}


def lost_specials(blocks: Blocks, strict: bool) -> Array:
    """The blocks with a NaN, or if strict an infinity, that does not dequantize to NaN."""
    nan_scale = is_right_nan(blocks.scales, blocks.block.scale)
    nan = np.isnan(blocks.values)
    lost = (nan & ~is_right_nan(blocks.codes, blocks.block.element)).any(axis=1)
    lost &= strict or blocks.block.element.has_nan
    return np.asarray(~nan_scale & (lost | (strict & np.isinf(blocks.values).any(axis=1))))


def special_outcome(blocks: Blocks, rows: Array) -> str:
    scales = blocks.scales[rows]
    if is_right_nan(scales, blocks.block.scale).all():
        return "NaN scale"
    elements = blocks.codes[rows][~np.isfinite(blocks.values[rows])]
    described = describe_codes(set(elements.tolist()), blocks.block.element)
    return f"scale {describe_codes(set(scales.tolist()), blocks.block.scale)}, element {described}"


def loss_note(blocks: Blocks, name: str, rows: Array) -> str | None:
    """A pass must not hide that a NaN became a number, or an infinity zero."""
    has_a_scale = rows & ~is_right_nan(blocks.scales, blocks.block.scale)
    lanes = ~np.isfinite(blocks.values) & has_a_scale[:, None]
    # Under the smallest scale, an element is as good as zero.
    is_zero = ((blocks.codes & blocks.block.element.rank_mask) == 0) | (blocks.scales == 0)[:, None]
    if is_zero[lanes].any():
        outcome = "zeros" if is_zero[lanes].all() else "zeros or other numbers"
    elif name == "nan" and lanes.any():
        outcome = "ordinary numbers"
    else:
        return None
    what = "NaNs" if name == "nan" else "Infinities"
    return f"{what} in a block come out as {outcome}. That is not judged, unless you pass --strict-blocks."
