"""The verdict on a weight in an integer format beside its original."""

from dataclasses import replace

import numpy as np

from floatproof.arrays.integers import IntegerRows
from floatproof.arrays.nearest import MAX_ERROR_RATIO
from floatproof.auditing.comparison import LOWEST_CLIP
from floatproof.auditing.factors import loses_weights_to_its_factors, rescaled, slightly_rescaled
from floatproof.auditing.faults import ZeroLines, all_zeros, excessive_error, invalid_values, permuted_rows
from floatproof.auditing.integer_recipes import Inputs, IntegerCandidate, integer_candidates
from floatproof.auditing.integer_scan import Scan, element_texts
from floatproof.auditing.outcome import Mismatches, Outcome, combined, failure
from floatproof.auditing.pair import MIN_LINE, Pair
from floatproof.auditing.recipes import LOADED_AS, RecipeSearch
from floatproof.auditing.scaled import judge_each_matrix
from floatproof.auditing.tally import Tally
from floatproof.catalog.catalog import builtin
from floatproof.catalog.integer import IntegerFormat
from floatproof.operations.codes import percent_text
from floatproof.operations.integers.faults import (
    Named,
    Suspect,
    common_factor,
    misreading_of,
    refitted_groups,
    rounding_of,
)
from floatproof.reports.audit_wording import beside_plain_rounding
from floatproof.reports.wording import counted

_FEW = 64
"""Another order of operations changes over one in so many of the codes that lie within its reach of a tie."""


def judge_integers(pair: Pair) -> tuple[Outcome, Tally]:
    """Judge a weight beside its original. One pass measures it, and looks for its recipe."""
    format, original = pair.weight.format, pair.source
    assert isinstance(format, IntegerFormat)
    scan = Scan(pair, own := Inputs(original, format, original.format))
    candidates = list(integer_candidates(pair, own))
    search = RecipeSearch(pair, scan.counting(pair.slabs()), [] if original.is_rescaled else candidates)
    tally = scan.tally
    if special := tally.nan_originals + tally.infinite_originals:
        return failure("nan_in_original", f"the original is NaN or Inf in {counted(special, 'value')}"), tally
    if invalid := invalid_values(tally, True):
        return invalid, tally
    if match := search.match:
        detail = match.conditions and f"quantized from {match.conditions}"
        outcome = _excessive_error(scan) or Outcome("pass", detail=detail, proof="exact")
        return replace(outcome, recipe=match.recipe.name), tally
    if not tally.noise:
        return Outcome(
            "pass", detail="every value equals the original's", recipe="unchanged", proof="exact"
        ), tally
    if len(pair.matrices) > 1:
        return judge_each_matrix(pair, judge_integers), tally
    if lost := all_zeros(pair.weight, tally):
        return lost, tally
    scan = _as_loaded(scan, own)
    # A search for the scales follows no recipe, so none comes near.
    nearest = (
        None
        if format.is_searched
        else min(candidates, key=lambda one: one.distance(pair.sample), default=None)
    )
    return (_judge_wrong_codes if scan.wrong.count else _judge_scales)(scan, nearest), tally


def _as_loaded(scan: Scan, own: Inputs) -> Scan:
    """The scan beside the type that the writer had the weights in, as llama.cpp has those of an F16 file."""
    if not scan.wrong.count or own.original.rounding:
        return scan
    narrower = [source for source in map(builtin, LOADED_AS) if source.precision < own.source.precision]
    scans = [Scan(scan.pair, Inputs(own.original, own.format, source)) for source in narrower]
    best = min([scan, *scans], key=lambda other: sum(other.wrong_in(band).sum() for band in scan.examined))
    return (
        scan if best is scan else min(scan, Scan.of(scan.pair, best.inputs), key=lambda one: one.wrong.count)
    )


def _excessive_error(scan: Scan) -> Outcome | None:
    """With under 4 bits, plain rounding itself may lose most of the weights."""
    assert scan.inputs
    is_by_design = scan.inputs.format.element.bits < 4 and scan.error_ratio <= MAX_ERROR_RATIO
    return None if is_by_design else excessive_error(scan.tally)


def _error_words(scan: Scan) -> str:
    return f"the weights' error is {beside_plain_rounding(scan.error_ratio)}"


def _judge_wrong_codes(scan: Scan, nearest: IntegerCandidate | None) -> Outcome:
    """The verdict on a weight with codes that are not the nearest. Calibration may have moved them."""
    pair, wrong, (rows_of_zeros, columns_of_zeros) = scan.pair, scan.wrong, _lines_of_zeros(scan)
    is_plain = pair.is_uncalibrated and not pair.weight.calibration

    def named(fault: Named | None) -> Outcome | None:
        return failure(*fault, wrong) if fault else None

    is_a_pattern = wrong.count > 1 or scan.tally.clipped >= MIN_LINE
    if is_a_pattern and not (rows_of_zeros or columns_of_zeros) and _may_be_clipped(scan.suspect):
        detail = f"the largest values are clipped, which AWQ may do on purpose: {_error_words(scan)}"
        return Outcome("unproved", detail=detail)
    failed = (
        rows_of_zeros
        or named(misreading_of(scan.suspect))
        or rescaled(pair, "column")
        or permuted_rows(pair, scan.tally)
        or (_unsuited_fields(scan, nearest) if nearest and not pair.weight.calibration else None)
        or rescaled(pair, "row")
        or named(refitted_groups(scan.suspect, only_lost=not is_plain))
        or _unrelated(scan)
    )
    if not failed and scan.is_widespread and not (columns_of_zeros or pair.weight.calibration):
        failed = (
            named(rounding_of(scan.suspect) or common_factor(scan.suspect))
            or slightly_rescaled(pair, "column", _of_factors(pair))
            or slightly_rescaled(pair, "row", _of_factors(pair))
        )
    # GPTQ writes zeros in the columns whose inputs were always zero.
    if failed := failed or (columns_of_zeros if is_plain else None):
        return failed
    share = (
        f"{percent_text(wrong.count / scan.tally.size)} of the weights are not rounded to the nearest code"
    )
    if is_plain and not scan.is_widespread:
        words = f"the tensor is rounded to nearest, except for {counted(wrong.count, 'code')}"
        return failure("stray_codes", words, wrong)
    if is_plain and "calibration" not in scan.suspect.rows.format.allows:
        return failure("wrong_codes", f"{share}, and {_error_words(scan)}", wrong)
    why = pair.weight.calibration or "the weights may have been calibrated, as GPTQ does"
    detail = f"{why}: {share}, and {_error_words(scan)}"
    return Outcome(
        "unproved",
        detail=f"{detail}; {columns_of_zeros.detail}" if columns_of_zeros else detail,
        is_calibrated=2 * scan.wrong_rows > pair.weight.sides.rows,
        may_be_strays=not (pair.is_uncalibrated or pair.weight.calibration),
    )


def _may_be_clipped(suspect: Suspect) -> bool:
    """Whether each wrong code is an end of its group's codes, and is what a clipped input would get."""
    rows, inputs, values = suspect.rows, suspect.inputs, suspect.rows.values
    low, high = (rows.spread(rows.of_groups(reduction, values)) for reduction in (np.minimum, np.maximum))
    is_an_end = np.where(
        inputs > 0, (values == high) & (values < inputs), (values == low) & (values > inputs)
    )
    is_within_reach = np.abs(values) + rows.spread(np.abs(rows.scale)) >= LOWEST_CLIP * np.abs(inputs)
    return "calibration" in rows.format.allows and bool((is_an_end & is_within_reach)[suspect.wrong].all())


def _of_factors(pair: Pair) -> float:
    """The relative uncertainty of a rescaled original."""
    return float(np.max(pair.source.tolerance(*pair.sample[0].span)))


def _lines_of_zeros(scan: Scan) -> tuple[Outcome | None, Outcome | None]:
    """The failures of the rows, and of the columns, that are zero where rounding would not make them so."""
    pair = scan.pair
    zeros = ZeroLines(pair, pair.bands())
    for band in pair.bands() if scan.tally.lost_row_count or zeros.has_columns else ():
        if (mask := zeros.mask(band)).any():
            sizes = np.abs(band.original.values)
            has_no_scale = band.stored.spread(scan.dropped_in(band))
            zeros.add(band, mask, (scan.wrong_in(band) | has_no_scale) & (sizes > 0))
    return zeros.rows(), zeros.columns()


def _unsuited_fields(scan: Scan, nearest: IntegerCandidate) -> Outcome | None:
    """The failure of a weight whose codes were made for the recipe's fields, and lie under others."""
    suspect, bands = scan.suspect, scan.examined
    rows, due = suspect.rows, IntegerRows.joined([nearest.rows(band) for band in bands])
    differs = np.concatenate([nearest.beyond_float32(band)[0] for band in bands])
    is_suspect = differs & (suspect.of_groups(suspect.wrong) > 0)
    has_its_codes = suspect.of_groups(rows.elements != due.elements) == 0
    is_nearer = 2 * suspect.noise(due.values_of(rows.elements)) < suspect.noise(rows.values)
    is_unsuited = is_suspect & (has_its_codes | is_nearer)
    if 2 * is_unsuited.sum() <= is_suspect.sum():
        return None
    factors = np.where(suspect.of_groups(np.abs(suspect.inputs)) > 0, rows.scale / due.scale, np.nan)
    ratios, cause, what = factors[is_unsuited], "stray_scales", "scales"
    if (ratios == 1).all():
        cause, what = "wrong_offset", "zero points" if rows.format.has_zero_points else "offsets"
    elif np.nanmax(np.abs(factors / ratios[0] - 1)) <= 2 * scan.tolerance:
        cause = "scale_off_by_constant"
    # The scales may have been trained under fixed codes, as by MLX's DWQ.
    if (
        cause != "scale_off_by_constant"
        and scan.error_ratio <= MAX_ERROR_RATIO
        and not scan.pair.is_uncalibrated
    ):
        return None
    detail = (
        f"the codes were made for the {what} of the recipe {nearest.recipe.name}, but other {what} are stored"
    )
    return failure(cause, detail, scan.wrong)


def _unrelated(scan: Scan) -> Outcome | None:
    """The failure of a weight that is no nearer to its original than zeros, or holds under half of it."""
    values, inputs = scan.suspect.rows.values, scan.suspect.inputs
    if scan.noise < scan.tally.signal and 2 * np.vdot(values, inputs) > np.vdot(inputs, inputs):
        return None
    if not scan.is_widespread:
        return None
    return failure(
        "different_weights", f"the values do not match this original: {_error_words(scan)}", scan.wrong
    )


def _judge_scales(scan: Scan, nearest: IntegerCandidate | None) -> Outcome:
    """The verdict on a weight whose codes are all the nearest under their stored fields."""
    pair, is_close = scan.pair, scan.error_ratio <= MAX_ERROR_RATIO
    if scan.coarse.count:
        return _coarse_scales(scan, nearest)
    if failed := (nearest and _strays(scan, nearest)) or _excessive_error(scan):
        return failed
    nearest_words = "each weight is rounded to the nearest code"
    if not is_close:
        detail = f"{nearest_words}, but the scales follow no known rule: {_error_words(scan)}"
        return _wasted_bit(scan) or Outcome("unproved", detail=detail)
    if loses_weights_to_its_factors(pair):
        words = "the rescaling factors are so uneven that most of the original is lost"
        return Outcome("unproved", detail=f"{nearest_words}, but {words}")
    tolerance = (1 + scan.tolerance) * (1 + _of_factors(pair)) - 1
    detail = (
        f"each {'rescaled ' * pair.source.is_rescaled}weight is rounded to the nearest code "
        f"for its stored scale (with a tolerance of {percent_text(tolerance)}), and {_error_words(scan)}. "
        f"A pass allows at most {10 * np.log10(MAX_ERROR_RATIO):.0f} dB higher"
    )
    return Outcome("pass", detail=detail, proof="bounded", tolerance=tolerance)


def _coarse_scales(scan: Scan, nearest: IntegerCandidate | None) -> Outcome:
    """The verdict on a weight in which some blocks have more error than a plain rule can give them."""
    pair, clips = scan.pair, 2 * scan.clipping_blocks > scan.coarse_blocks
    rows_of_zeros, columns_of_zeros = _lines_of_zeros(scan)
    how = "too small" if clips else "too large, or zero"
    detail = f"the scales of {counted(scan.coarse.count, 'value')} are {how}, and {_error_words(scan)}"
    # A search may clip a weight that matters little, and a calibrated one may drop those that have no inputs.
    is_searched = nearest is None or 2 * nearest.distance(pair.sample) > 1
    is_on_purpose = pair.weight.calibration or (is_searched and scan.clipping_blocks == scan.coarse_blocks)
    if is_on_purpose and scan.error_ratio <= MAX_ERROR_RATIO and not rows_of_zeros:
        return Outcome(
            "unproved",
            detail=f"{pair.weight.calibration or 'a search may have clipped on purpose'}: {detail}",
        )
    return combined(rows_of_zeros, columns_of_zeros) or failure(
        "scale_clips" if clips else "scale_wastes_range", detail, scan.coarse
    )


def _wasted_bit(scan: Scan) -> Outcome | None:
    """The failure of a weight in which most groups use at most half of the element's range."""
    rows = scan.suspect.rows
    levels, elements = rows.format.codes.levels, rows.elements
    used = rows.of_groups(np.maximum, elements) - rows.of_groups(np.minimum, elements)
    if rows.format.group.rows != 1 or np.median(used) > (levels[-1] - levels[0] + 1) / 2:
        return None
    detail = f"the scales are too large, so most groups use at most half of the codes: {_error_words(scan)}"
    return failure("scale_wastes_range", detail, scan.tally.size)


def _strays(scan: Scan, nearest: IntegerCandidate) -> Outcome | None:
    """The failure of a few codes or scales that are not the recipe's, but are within tolerance."""
    pair, codes, fields, near_ties = scan.pair, Mismatches(), Mismatches(), 0.0
    if (
        pair.source.is_rescaled
        or _FEW * nearest.distance(pair.sample) > 1 + _FEW / pair.sample[0].integers.scale.size
    ):
        return None
    for band in pair.bands():
        rows, (other_fields, other_codes) = band.integers, nearest.beyond_float32(band)
        near_ties += (
            scan.tolerance
            * float(np.abs(rows.elements - rows.spread(rows.zero_point)).sum())
            / _gap(rows.format)
        )
        if other_codes.any() or other_fields.any():
            due = nearest.rows(band)
            codes.add(
                pair, band, other_codes, lambda *at, rows=rows, due=due: element_texts(rows, due.elements, at)
            )
            # A group whose codes suit its own scale is the work of another rule.
            has_its_codes = rows.of_groups(np.add, rows.elements != due.elements) == 0
            if (other_fields & ~has_its_codes).any():
                return None
            mask = rows.spread(other_fields & (rows.of_groups(np.add, rows.values != due.values) > 0))
            fields.add(
                pair,
                band,
                mask,
                lambda *at, rows=rows, due=due: (f"{rows.values[at]:.7g}", f"{due.values[at]:.7g}"),
            )
    follows = f"the tensor matches the recipe {nearest.recipe.name}, except for"
    # Arithmetic in bfloat16 would change far more codes, unless very few lie near a tie.
    if (codes.count and _FEW * max(codes.count, 4) > near_ties) or _FEW * fields.count > pair.size:
        return None
    return combined(
        failure("stray_codes", f"{follows} {counted(codes.count, 'code')}", codes) if codes.count else None,
        failure("stray_scales", f"{follows} the scales of {counted(fields.count, 'value')}", fields)
        if fields.count
        else None,
    )


def _gap(format: IntegerFormat) -> float:
    levels = format.codes.levels
    return (levels[-1] - levels[0]) / (len(levels) - 1)
