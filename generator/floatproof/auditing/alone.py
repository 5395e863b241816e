"""What is wrong or doubtful in a weight's own codes and scales, whatever its original."""

import numpy as np

from floatproof.arrays.magnitudes import values_of
from floatproof.auditing.finding import Finding, all_of, fault
from floatproof.auditing.pair import Pair
from floatproof.auditing.tally import Tally
from floatproof.catalog.block import ScaledFormat
from floatproof.catalog.format import Format
from floatproof.reports.audit_wording import counted
from floatproof.sources.checkpoints.original import SLAB, row_ranges
from floatproof.sources.checkpoints.weight import Weight, element_of

_INVALID = {
    "nan_scale": "a scale that is NaN or Inf spoils {}",
    "nan_codes": "it holds NaN or Inf in {}",
    "negative_scale": "a negative scale turns {} round",
    "zero_scale": "a scale of zero wipes out {} whose codes are not zero",
}
HEAVY_CLIPPING = 0.015
"""Of the values. The rule of the MX specification clips about half as many of normal weights."""


def invalid_values(tally: Tally, has_original: bool) -> Finding | None:
    found = []
    for cause, words in _INVALID.items():
        # To divide by a scale of zero is what makes such NaNs, so that is one fault.
        is_part_of_another = cause == "zero_scale" and tally.invalid["nan_codes"].count
        if (blamed := tally.invalid[cause]).count and not is_part_of_another:
            detail = words.format(counted(blamed.count, "value"))
            if has_original and cause.startswith("nan"):
                cause, detail = "nan_from_finite", f"{detail}, and the original is finite there"
            found.append(fault(cause, detail, blamed))
    return all_of(*found)


def all_zeros(weight: Weight, tally: Tally | None) -> Finding | None:
    """The failure of a matrix that is all zeros. A table of token types has up to two rows, and may be so."""
    is_a_matrix = len(weight.shape) > 1 and weight.shape[0] > 2 and weight.name.endswith(".weight")
    if tally:
        is_zero = not (tally.peak.value or any(blamed.count for blamed in tally.invalid.values()))
    else:
        is_zero = bool(weight.codes and weight.codes.is_all_zeros())
    return (
        fault("weights_lost", "all its values are zero", weight.size)
        if is_zero and (is_a_matrix or weight.scales)
        else None
    )


def invalid_other_scales(weight: Weight) -> Finding | None:
    """Those of its inputs, and those of codes that cannot be read."""
    for stored in weight.other_scales if weight.scales and weight.format else ():
        # The bytes of an MX scale are the only integers that scale a float weight's inputs.
        if not stored.count or not (stored.format or stored.dtype == "U8"):
            return fault("misshapen_scale", f"{stored.name} is {stored}, where floats are due")
    for stored in (one for one in weight.other_scales if one.format and one.format.bits >= 8):
        assert stored.format is not None
        for span in row_ranges(0, stored.count, 1, SLAB):
            scales = values_of(stored.items(*span), stored.format)
            if not np.isfinite(scales).all():
                return fault("nan_scale", f"{stored.name} holds NaN or Inf")
            # Some integer formats have signed scales.
            if weight.format and scales.min() <= 0:
                cause = "negative_scale" if scales.min() < 0 else "zero_scale"
                return fault(cause, f"{stored.name} holds {scales.min():.7g}")
    return None


def lacks_its_scale(weight: Weight, tally: Tally) -> Finding | None:
    """A quantizer fills the range of its elements, and no model's weights come near that."""
    format = weight.format
    if not (isinstance(format, Format) and format.bits == 8 and format.sign_bits and len(weight.shape) > 1):
        return None
    if tally.peak.value < max(float(format.max) / 4, 4 * tally.largest_original):
        return None
    detail = f"it has no scale, and codes up to {tally.peak.value:g}, as if it were copied without one"
    return fault("missing_scale", detail)


def warnings_of(pair: Pair, tally: Tally) -> dict[str, str]:
    warnings = {"unquantized": pair.weight.warning} if pair.weight.warning else {}
    if tally.infinite_originals:
        warnings["infinite_original"] = f"its original is Inf in {counted(tally.infinite_originals, 'value')}"
    if 2 * tally.subnormal_scales > tally.scales:
        share = tally.subnormal_scales / tally.scales
        warnings["subnormal_scales"] = f"{share:.0%} of its scales are subnormal, and so have few digits"
    if pair.original and tally.clipped > HEAVY_CLIPPING * tally.size:
        warnings["clipping"] = f"{tally.clipped / tally.size:.1%} of its values are clipped"
    elif not pair.original and (share := _share_piled_at_the_top(pair.weight, tally)):
        warnings["clipping"] = (
            f"{share:.1%} of its codes are the largest, so many values were probably clipped"
        )
    return warnings


def _share_piled_at_the_top(weight: Weight, tally: Tally) -> float:
    """Without clipping, the largest code is used about as often as the next one."""
    format = weight.format
    if format is None or (element := element_of(format)).bits > 8:
        return 0
    ranks = np.arange(256) & element.rank_mask
    top, below = (int(tally.code_counts[ranks == element.max_rank - step].sum()) for step in (0, 1))
    # Unless a scale is a power of two, it puts its block's largest value at the top.
    is_fitted = isinstance(format, ScaledFormat) and not format.is_mx
    by_design = weight.sides.matrices * weight.grid[0] * weight.grid[1] if is_fitted else 0
    usual = 3.5 if element.mantissa_bits > 1 else 1.5
    is_piled = top - by_design > max(usual * below, HEAVY_CLIPPING * tally.size, 30)
    return top / tally.size if is_piled else 0
