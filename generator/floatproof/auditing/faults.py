"""The faults that a comparison shows in a scaled weight. Each is named where its model explains the error."""

import math
from dataclasses import replace

import numpy as np

from floatproof.arrays.magnitudes import values_of
from floatproof.auditing.comparison import LOWEST_CLIP, Comparison
from floatproof.auditing.finding import Blamed, Finding, all_of, fault
from floatproof.auditing.pair import SHORTEST, is_useless
from floatproof.auditing.repairs import Repair, of_gain, power_of_two_fault, repairs
from floatproof.auditing.tally import Tally
from floatproof.judging.judge import judge
from floatproof.operations.quantize.reference import references_to
from floatproof.reports.audit_wording import counted

TWICE = 2.0
"""Times the energy of plain rounding's error. Past that, something else does more harm than rounding."""
_WILD = 256
"""Times the recipe's scale. It only chooses between two names of a failure."""
_LEFT_BY_A_REPAIR = {"stray_scales", "scales_misplaced", "scale_off_by_constant", "wild_scale", "scale_clips"}
"""A repair rounds each scale again, and a shift loses the scales that go over the end."""


def harm_in(tally: Tally, compared: Comparison | None = None) -> Finding | None:
    """What no recipe excuses: an error that is over half as large as the weights."""
    energies = compared or tally
    if not is_useless(energies.noise, energies.signal):
        return None
    if tally.noise > tally.signal:
        found = f"it has {tally.peak.value:.3g} at {list(tally.peak.place)}"
        return fault("wild_scale", f"{found}, and the original ends at {tally.largest_original:.3g}", 1)
    if tally.clipped > tally.flushed:
        return fault(
            "scale_clips", f"{tally.clipped / tally.size:.0%} of its values are clipped", tally.clipped
        )
    return fault("weights_lost", f"{tally.flushed / tally.size:.0%} of its values become zero", tally.flushed)


def misreading(compared: Comparison, tally: Tally) -> Repair | None:
    """Another way to read the weight, which removes most of its error."""
    pair, ratio = compared.pair, compared.usual_ratio
    is_off = (
        2 * abs(compared.gain - ratio) < abs(compared.gain - 1) and 2 * compared.other_scales > compared.runs
    )
    # The scales say exactly what the factor is, so the values need only tell it from 1.
    by_gain = of_gain(pair.weight, ratio) if is_off and _is_beyond_slack(compared) else None
    if not (
        by_gain or compared.unsuited.count or tally.nonfinite or is_useless(2 * tally.noise, tally.signal)
    ):
        return None

    bands = [*pair.sample, *(pair.band(matrix, row, row + 1) for matrix, row, _ in tally.lost_rows[:1])]

    def noise(repair: Repair) -> float:
        return sum(pair.reading(repair.weight).band(*band.span).noise for band in bands)

    found = list(repairs(pair, ratio))
    # With its codes packed in another order, no repair of the scales would seem to help, and the reverse.
    for first in [
        one for one in found if one.cause == "swapped_nibbles" and is_useless(tally.noise, tally.signal)
    ]:
        found += [
            Repair(f"{second.cause}+{first.cause}", f"{first.detail}; also, {second.detail}", second.weight)
            for second in repairs(pair.reading(first.weight), ratio)
            if "scale" in second.cause
        ]
    noises, before = list(map(noise, found)), sum(band.noise for band in bands)
    # Those that do about as well as the best stay in their order.
    least, best = min(
        zip(noises, found, strict=True),
        key=lambda one: max(one[0], 1.05 * min(noises)),
        default=(before, None),
    )
    if best and least < before:
        after = Tally.of(pair.reading(best.weight))
        is_better = 2 * after.noise < tally.noise or (
            after.nonfinite < tally.nonfinite and after.noise < tally.noise
        )
        if is_better and not is_useless(after.noise, after.signal):
            return best
    return by_gain


def _is_beyond_slack(compared: Comparison) -> bool:
    return abs(compared.usual_ratio - 1) > compared.slack or not compared.other_codes


def with_a_second(repaired: Finding, second: Finding) -> Finding:
    """A repaired fault, with what is still wrong after the repair."""
    is_new = not second.causes <= _LEFT_BY_A_REPAIR | repaired.causes
    found = all_of(repaired, second if is_new else None) or repaired
    return replace(found, is_calibrated=second.is_calibrated, may_be_strays=second.may_be_strays)


def unsuited_scales(compared: Comparison) -> Finding | None:
    """Most of the scales that are not the recipe's lie over codes that were made for the recipe's."""
    unsuited, ratios = compared.unsuited, compared.scale_ratios
    is_shown = compared.unsuited_and_wrong or not compared.other_codes
    if not (is_shown and 2 * compared.unsuited_runs > compared.suspect_runs):
        return None
    subject, lowest = f"the scales of {counted(unsuited.count, 'value')} are", min(ratios)
    cause = "wild_scale" if max(ratios) > _WILD or lowest < 1 / _WILD else "stray_scales"
    detail = (
        f"its codes were made for the recipe {compared.attempt.recipe.name}, but {subject} not that recipe's"
    )
    if 0 < lowest < math.inf and math.frexp(lowest)[0] == 0.5:
        of_a_power = power_of_two_fault(round(math.log2(lowest)), subject)
        cause, detail = of_a_power if len(ratios) == 1 or of_a_power[0] == "scale_wraps" else (cause, detail)
    if compared.has_the_recipes_scales_in_another_order:
        cause, detail = "scales_misplaced", f"{subject} those of other blocks"
    found = fault(cause, detail, unsuited)
    elsewhere = compared.wrong.count - compared.unsuited_and_wrong
    if elsewhere and compared.unsuited_runs == compared.suspect_runs and not compared.is_widespread:
        strays = _stray_codes(compared, compared.differing) if compared.pair.is_plain else None
        return replace(all_of(found, strays) or found, may_be_strays=True)
    return found


def near_ties(compared: Comparison) -> Finding | None:
    """A few codes that are not the recipe's, although each lies within the slack.

    One more rounding to the original's type moves about the share epsilon(type) / epsilon(element) / 8 of all
    codes across a tie. Far fewer than that are no other order of operations.
    """
    source, element = compared.attempt.task.source, compared.pair.format.element
    few = compared.size * float(source.epsilon / element.epsilon) / 64
    if (
        compared.beyond_float32
        and compared.differing.count <= max(few, 1)
        and not compared.other_scales
        and source.bits <= 16
    ):
        return _stray_codes(compared, compared.differing)
    return None


def stray_codes(compared: Comparison) -> Finding:
    """If the recipe gives nearly all the other codes, the strays near a tie are listed too."""
    wrong, differing = compared.wrong, compared.differing
    follows_it = wrong.count <= differing.count <= 4 * wrong.count and not compared.pair.source.is_rescaled
    return _stray_codes(compared, differing if follows_it else wrong)


def _stray_codes(compared: Comparison, blamed: Blamed) -> Finding:
    rule = (
        f"follows the recipe {compared.attempt.recipe.name}"
        if blamed is compared.differing
        else "is rounded to nearest"
    )
    return fault("stray_codes", f"it {rule}, except for {counted(blamed.count, 'code')}", blamed)


def unrelated(compared: Comparison) -> Finding | None:
    """Zeros would be as near to the original as this weight is, or it holds under half of the original."""
    if compared.noise < compared.signal and 2 * compared.gain > 1:
        return None
    if 2 * compared.other_scales < compared.runs:
        if not compared.is_widespread:
            return None
        detail = f"most of its scales are right, and its codes are not: {compared.error_words}"
        return fault("wrong_codes", detail, compared.wrong)
    return fault(
        "different_weights",
        f"neither its scales nor its codes are those of this original: {compared.error_words}",
    )


def wrong_rounding(compared: Comparison) -> Finding | None:
    """A larger quotient never has a smaller code, so a rule made the codes. Calibration is no such rule."""
    attempt, element = compared.attempt, compared.pair.format.element
    used = np.flatnonzero(np.isfinite(compared.quotients[0]))
    values, (least, greatest) = values_of(used, element), compared.quotients[:, used]
    slack = compared.slack + float(np.finfo(np.float32).eps)
    overlaps = (greatest - np.abs(greatest) * slack)[:, None] > least + np.abs(least) * slack
    if (overlaps & (values[:, None] < values)).any():
        return None
    band = compared.pair.sample[0]
    evidence, reference = judge(
        references_to(attempt.task, attempt.task.judging_recipes), lambda: [attempt.runs(band)]
    )
    found = reference.conclusions(evidence)
    if evidence.mismatches and found["cause"]:
        return fault(
            found["cause"],
            f"judged on rows {band.start} to {band.span[2] - 1}, {found['detail']}",
            compared.wrong,
        )
    detail = f"its codes follow a rule of rounding that is not to the nearest: {compared.error_words}"
    return fault("wrong_rounding", detail, compared.wrong)


def may_be_clipped_on_purpose(compared: Comparison) -> bool:
    """Whether a search for each block's clipping limit explains all that is not plain rounding."""
    codes, scales = compared.clipped_codes, compared.searched_scales
    is_all = codes == compared.wrong.count and scales == compared.runs_out_of_range
    # A few such codes may be strays, and no search takes the lowest limit for most blocks.
    is_a_search = (codes >= SHORTEST if codes else scales > 0) and compared.usual_ratio > LOWEST_CLIP * (
        1 + compared.slack
    )
    return is_all and is_a_search


def scales_out_of_range(compared: Comparison) -> Finding:
    blamed = compared.out_of_range
    subject = f"the scales of {counted(blamed.count, 'value')} are"
    if 2 * compared.small_scales >= compared.runs_out_of_range:
        return fault("scale_clips", f"{subject} too small: {compared.error_words}", blamed)
    return fault("scale_wastes_range", f"{subject} too large, or zero: {compared.error_words}", blamed)
