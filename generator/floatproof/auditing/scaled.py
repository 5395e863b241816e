"""The verdict on a scaled weight beside its original: proved, unproved, or failed with a cause."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from floatproof.arrays.magnitudes import values_of
from floatproof.arrays.nearest import MAX_ERROR_RATIO
from floatproof.auditing.comparison import LOWEST_CLIP, Comparison
from floatproof.auditing.factors import loses_weights_to_its_factors, rescaled, slightly_rescaled
from floatproof.auditing.faults import (
    all_zeros,
    excessive_error,
    invalid_values,
    permuted_rows,
)
from floatproof.auditing.outcome import Mismatches, Outcome, combined, failure
from floatproof.auditing.pair import MIN_LINE, Band, Pair, energy, finite, is_mostly_noise
from floatproof.auditing.recipes import (
    Candidate,
    RecipeSearch,
    candidates_for,
    nearest,
    nearest_by_scales,
    quantized,
    references_for,
)
from floatproof.auditing.repairs import Repair, of_gain, power_of_two_fault, repairs
from floatproof.auditing.tally import Tally
from floatproof.catalog.catalog import builtin_catalog
from floatproof.judging.judge import judge
from floatproof.operations.quantize.batch import compare_scales
from floatproof.operations.quantize.reference import references_to
from floatproof.reports.causes import joined
from floatproof.reports.wording import counted

_SUSPECT_ROWS = 3
_MOST_REPAIRS = 2
_WILD = 256
"""The ratio to the recipe's scale from which a wrong scale is called wild, and not stray."""
_LEFT_BY_A_REPAIR = {"stray_scales", "scales_misplaced", "scale_off_by_constant", "wild_scale", "scale_clips"}
"""The causes that a repair itself may leave: it rounds each scale again, or shifts some over the end."""


def judge_scaled(pair: Pair, repairs_made: int = 0) -> tuple[Outcome, Tally]:
    """Judge a scaled weight beside its original. `repairs_made` counts the faults undone to read it.

    One pass measures the error, and looks for a recipe that gives every bit. If there is none, a second pass
    compares the weight with the nearest recipe.
    """
    tally, is_far, is_rescaled = Tally(pair), pair.is_far_from_nearest, pair.source.is_rescaled
    # No built-in recipe gives a code that is far from the nearest. A user's may have any formula.
    ruled_out = _built_in_recipes() if is_far else set()
    possible = (candidate for candidate in candidates_for(pair) if candidate.recipe.name not in ruled_out)
    slabs, odd_rows = tally.counting(pair.slabs()), list[int]()
    by_scales = nearest_by_scales(candidates_for(pair), pair.sample[-1]) if is_far or is_rescaled else None
    if by_scales and not by_scales.other_scales(by_scales.runs(pair.sample[-1], long_runs=True)):
        slabs = _noting_odd_rows(slabs, by_scales, odd_rows)
    search = RecipeSearch(pair, slabs, () if is_rescaled else possible)
    if special := tally.nan_originals + tally.infinite_originals:
        return failure("nan_in_original", f"the original is NaN or Inf in {counted(special, 'value')}"), tally
    if search.match:
        return _proved(pair, search.match, search.shows_its_fault, tally), tally
    if len(pair.matrices) > 1:
        return judge_each_matrix(pair, judge_scaled), tally
    if not tally.noise and not invalid_values(tally, True):
        return Outcome(
            "pass", detail="every value equals the original's", recipe="unchanged", proof="exact"
        ), tally
    if lost := all_zeros(pair.weight, tally):
        return lost, tally
    if (
        by_scales
        and is_far
        and not pair.is_uncalibrated
        and (outcome := _unproved_by_sample(pair, by_scales, tally, odd_rows, repairs_made))
    ):
        return outcome, tally
    candidate = (
        by_scales
        if by_scales and is_rescaled
        else nearest(list(candidates_for(pair)), [*pair.sample, *search.refuting_bands])
    )
    return _judge_comparison(Comparison(pair, candidate, pair.bands), tally, repairs_made), tally


@cache
def _built_in_recipes() -> set[str]:
    return {recipe.name for recipe in builtin_catalog().recipes}


def _unproved_by_sample(
    pair: Pair, candidate: Candidate, tally: Tally, odd_rows: list[int], repairs_made: int
) -> Outcome | None:
    """The verdict `unproved`, if some rows show that and no fault. No more rows could make it a pass.

    Beside the sample, it takes the rows where a fault would be: the worst, and those with odd scales.
    """
    if invalid_values(tally, True):
        return None
    (sample,) = pair.sample
    rows = [lost.row for lost in tally.lost_rows[:_SUSPECT_ROWS]] + odd_rows[: 3 * _SUSPECT_ROWS]
    unseen = (row for row in dict.fromkeys(rows) if not sample.start <= row < sample.span[2])
    bands = [*(pair.band(sample.matrix, row, row + 1) for row in unseen), sample]
    sampled = Comparison(pair, candidate, lambda: bands, lists_examples=False)
    outcome = _judge_comparison(sampled, tally, repairs_made) if sampled.wrong.count else None
    return outcome if outcome and outcome.verdict == "unproved" else None


def _proved(pair: Pair, candidate: Candidate, shows_its_fault: bool, tally: Tally) -> Outcome:
    """The verdict on a weight that a recipe gives. It still fails if that recipe does harm."""
    name, known = candidate.recipe.name, candidate.recipe.fault if shows_its_fault else None
    follows = f"the tensor matches the recipe {name}" + (
        f", which has a known bug: {known.note}" if known else ""
    )
    invalid, harm = invalid_values(tally, True), excessive_error(tally)
    if known and not (invalid or harm) and not _is_as_good_as_a_standard_rule(pair, candidate, tally):
        detail = (
            f"the SQNR is {tally.sqnr_db:.1f} dB, which is more than 3 dB worse than with any standard "
            "scale rule"
        )
        harm = failure(known.cause, detail, tally.clipped)
    if failed := invalid or harm:
        cause = known.cause if known and not invalid else failed.cause
        return replace(failed, recipe=name, cause=cause, detail=f"{failed.detail}; {follows}")
    warnings = {}
    if known and known.cause == "scale_clips":
        warnings["clipping"] = f"{tally.clipped / tally.size:.1%} of the values are clipped: {follows}"
    elif known:
        warnings[known.cause] = f"{follows}. The bug does no harm here."
    detail = candidate.conditions and f"quantized from {candidate.conditions}"
    return Outcome("pass", detail=detail, recipe=name, proof="exact", warnings=warnings)


def _is_as_good_as_a_standard_rule(pair: Pair, candidate: Candidate, tally: Tally) -> bool:
    for recipe in pair.format.golden_recipes:
        reference, noise = references_for(candidate.task, recipe)[0], 0.0
        for runs in map(candidate.runs, pair.bands()):
            noise += energy(finite(quantized(reference, runs).values - runs.values))
            if tally.noise <= MAX_ERROR_RATIO * noise:
                return True
    return False


def judge_each_matrix(pair: Pair, judge_one: Callable[[Pair], tuple[Outcome, Tally]]) -> Outcome:
    """The verdict on a stack that no one recipe gives, from the verdicts on its matrices."""
    outcomes = {matrix: judge_one(replace(pair, only=matrix))[0] for matrix in pair.matrices}

    def of_the_stack(chosen: dict[int, Outcome]) -> Outcome | None:
        """One outcome for some of the matrices. The first matrix of each cause speaks for the others."""
        firsts = {outcome.cause: matrix for matrix, outcome in reversed(chosen.items())}
        words = [f"in matrix {matrix}, {chosen[matrix].detail}" for matrix in sorted(firsts.values())]
        if not chosen:
            return None
        first = next(iter(chosen.values()))
        more = f" (this affects {len(chosen):,} of {len(outcomes):,} matrices)" if len(chosen) > 1 else ""
        return replace(
            first,
            cause=joined(filter(None, firsts)),
            detail="; ".join(words) + more,
            recipe=None,
            mismatches=Mismatches(
                sum(outcome.mismatches.count for outcome in chosen.values()), first.mismatches.examples
            ),
            matrices=tuple(chosen),
        )

    failed = {matrix: outcome for matrix, outcome in outcomes.items() if outcome.fails}
    unproved = {matrix: outcome for matrix, outcome in outcomes.items() if outcome.verdict == "unproved"}
    widest_first = sorted(outcomes.items(), key=lambda item: -(item[1].tolerance or 0))
    bounded = {matrix: outcome for matrix, outcome in widest_first if not outcome.recipe}
    mixed = Outcome("pass", detail="each matrix matches a recipe, but the recipes differ", proof="exact")
    return replace(
        of_the_stack(failed) or of_the_stack(unproved) or of_the_stack(bounded) or mixed,
        is_calibrated=2 * sum(outcome.is_calibrated for outcome in outcomes.values()) > len(outcomes),
        may_be_strays=any(outcome.may_be_strays for outcome in outcomes.values()),
    )


def _noting_odd_rows(slabs: Iterable[Band], candidate: Candidate, rows: list[int]) -> Iterator[Band]:
    """Yield the slabs, and add to `rows` the first few of each that have a scale unlike the recipe's."""
    for slab in slabs:
        differs = compare_scales(
            candidate.runs(slab, long_runs=True), candidate.reference.scaling
        ).wrong_scales
        odd = np.flatnonzero(differs.reshape(len(slab.stored.codes), -1).any(axis=1))
        rows += (slab.start + odd[:_SUSPECT_ROWS]).tolist()
        yield slab


def _judge_comparison(compared: Comparison, tally: Tally, repairs_made: int) -> Outcome:
    """The verdict that a comparison gives. Faults that are independent of one another are all named."""
    pair, invalid = compared.pair, invalid_values(tally, True)
    is_clipped = _may_be_clipped_on_purpose(compared)
    has_wrong_codes = compared.wrong.count and not is_clipped
    if has_wrong_codes or (compared.unsuited.count and not compared.other_codes) or invalid:
        by_columns = compared.other_codes and compared.wrong.count and rescaled(pair, "column")
        if not by_columns and repairs_made < _MOST_REPAIRS and (repair := _misreading(compared, tally)):
            second = judge_scaled(pair.reading(repair.weight), repairs_made + 1)[0]
            return _with_remaining_faults(
                failure(repair.cause, repair.detail, compared.wrong.count or pair.size), second
            )
        outcome = by_columns or _judge_values(compared, tally)
    else:
        outcome = _judge_values(compared, tally)
    columns = compared.zeros.columns()
    # GPTQ writes zeros in the columns whose inputs were always zero.
    if columns and outcome.verdict == "unproved":
        outcome, columns = replace(outcome, detail=f"{outcome.detail}; {columns.detail}"), None
    is_throughout = (
        is_clipped
        or 2 * compared.wrong_rows > compared.rows
        or compared.clipped_codes == compared.wrong.count > 1
    )
    return replace(
        combined(invalid, compared.zeros.rows(), columns, outcome) or outcome,
        is_calibrated=outcome.verdict == "unproved" and is_throughout,
        may_be_strays=outcome.may_be_strays,
    )


def _judge_values(compared: Comparison, tally: Tally) -> Outcome:
    """The verdict on the values that are finite, and lie in no row or column of zeros."""
    pair = compared.pair
    if _may_be_clipped_on_purpose(compared):
        detail = f"the largest values are clipped, which AWQ may do on purpose: {compared.error_words}"
        return excessive_error(tally, (compared.noise, compared.signal)) or Outcome("unproved", detail=detail)
    if not compared.wrong.count:
        return _unsuited_scales(compared) or _near_ties(compared) or _judge_scales(compared, tally)
    if failed := permuted_rows(pair, tally) or _unsuited_scales(compared) or rescaled(pair, "row"):
        return failed
    if failed := _unrelated(compared):
        return failed
    share = compared.wrong.count / compared.size
    detail = (
        f"{100 * share:.2g}% of the weights are not rounded to the nearest code, and {compared.error_words}"
    )
    unproved = Outcome("unproved", detail=f"the weights may have been calibrated, as GPTQ does: {detail}")
    if not compared.is_widespread:
        return _few_wrong_codes(compared) if pair.is_uncalibrated else replace(unproved, may_be_strays=True)
    return (
        _wrong_rounding(compared)
        or slightly_rescaled(pair, "column", compared.tolerance)
        or slightly_rescaled(pair, "row", compared.tolerance)
        or unproved
    )


def _judge_scales(compared: Comparison, tally: Tally) -> Outcome:
    """The verdict on a weight whose codes are all the nearest under their stored scales."""
    is_close = compared.noise <= MAX_ERROR_RATIO * compared.plain_noise
    if compared.out_of_range.count and not (is_close and 2 * compared.other_scales > compared.runs):
        return _scales_out_of_range(compared)
    if compared.out_of_range.count or not is_close:
        detail = (
            "each weight is rounded to the nearest code, but the scales follow no known rule: "
            f"{compared.error_words}"
        )
        return Outcome("unproved", detail=detail)
    if harm := excessive_error(tally, (compared.noise, compared.signal)):
        return harm
    if loses_weights_to_its_factors(compared.pair):
        return Outcome(
            "unproved",
            detail=(
                "each weight is rounded to the nearest code, but the rescaling factors are so uneven that "
                "most of the original is lost"
            ),
        )
    weights = "rescaled weight" if compared.pair.source.is_rescaled else "weight"
    usual, most = (f"{100 * tolerance:.2g}%" for tolerance in (compared.usual_tolerance, compared.tolerance))
    worst = f", and up to {most} in columns whose rescaling factor is less certain" * (most != usual)
    within = f" (with a tolerance of {usual}{worst})" if compared.tolerance else ""
    detail = (
        f"each {weights} is rounded to the nearest code for its stored scale{within}, and "
        f"{compared.error_words}"
    )
    return Outcome("pass", detail=detail, proof="bounded", tolerance=compared.tolerance)


def _misreading(compared: Comparison, tally: Tally) -> Repair | None:
    """The repair that removes most of a weight's error, if reading it in another way does so."""
    pair, ratio = compared.pair, compared.usual_ratio
    is_off = (
        2 * abs(compared.gain - ratio) < abs(compared.gain - 1) and 2 * compared.other_scales > compared.runs
    )
    # The scales say exactly what the factor is, so the values need only tell it from 1.
    by_gain = of_gain(pair.weight, ratio) if is_off and _is_beyond_tolerance(compared) else None
    if not (
        by_gain
        or compared.unsuited.count
        or tally.nonfinite
        or is_mostly_noise(2 * tally.noise, tally.signal)
    ):
        return None

    bands = [*pair.sample, *(pair.band(matrix, row, row + 1) for matrix, row, _ in tally.lost_rows[:1])]

    def noise(repair: Repair) -> float:
        return sum(band.reread(repair.weight).noise for band in bands)

    models = list(repairs(pair, ratio))
    # With its codes packed in another order, no repair of the scales would seem to help, and the reverse.
    swaps = [repair for repair in models if repair.cause == "swapped_nibbles"]
    for first in swaps if is_mostly_noise(tally.noise, tally.signal) else ():
        models += [
            Repair(f"{second.cause}+{first.cause}", f"{first.detail}; also, {second.detail}", second.weight)
            for second in repairs(pair.reading(first.weight), ratio)
            if "scale" in second.cause
        ]
    noises, before = list(map(noise, models)), sum(band.noise for band in bands)
    # Those that do about as well as the best stay in their order.
    least, best = min(
        zip(noises, models, strict=True),
        key=lambda scored: max(scored[0], 1.05 * min(noises)),
        default=(before, None),
    )
    if best and least < before:
        after = Tally.of(pair.reading(best.weight))
        is_better = 2 * after.noise < tally.noise or (
            after.nonfinite < tally.nonfinite and after.noise < tally.noise
        )
        if is_better and not is_mostly_noise(after.noise, after.signal):
            return best
    return by_gain


def _is_beyond_tolerance(compared: Comparison) -> bool:
    return abs(compared.usual_ratio - 1) > compared.tolerance or not compared.other_codes


def _with_remaining_faults(repaired: Outcome, second: Outcome) -> Outcome:
    """A repaired fault, with what is still wrong after the repair."""
    is_new = not second.causes <= _LEFT_BY_A_REPAIR | repaired.causes
    both = combined(repaired, second if is_new else None) or repaired
    return replace(both, is_calibrated=second.is_calibrated, may_be_strays=second.may_be_strays)


def _unsuited_scales(compared: Comparison) -> Outcome | None:
    """The failure of a weight whose codes were made for the recipe's scales, and lie under others."""
    unsuited, ratios = compared.unsuited, compared.scale_ratios
    is_shown = compared.unsuited_and_wrong or not compared.other_codes
    if not (is_shown and 2 * compared.unsuited_runs > compared.suspect_runs):
        return None
    which, lowest = f"the scales of {counted(unsuited.count, 'value')} are", min(ratios)
    cause = "wild_scale" if max(ratios) > _WILD or lowest < 1 / _WILD else "stray_scales"
    detail = (
        f"the codes match the recipe {compared.candidate.recipe.name}, but {which} different from that "
        "recipe's"
    )
    if 0 < lowest < math.inf and math.frexp(lowest)[0] == 0.5:
        of_a_power = power_of_two_fault(round(math.log2(lowest)), which)
        cause, detail = of_a_power if len(ratios) == 1 or of_a_power[0] == "scale_wraps" else (cause, detail)
    if compared.has_the_recipes_scales_in_another_order:
        cause, detail = "scales_misplaced", f"{which} taken from other blocks"
    failed = failure(cause, detail, unsuited)
    elsewhere = compared.wrong.count - compared.unsuited_and_wrong
    if elsewhere and compared.unsuited_runs == compared.suspect_runs and not compared.is_widespread:
        strays = _stray_codes(compared, compared.differing) if compared.pair.is_uncalibrated else None
        return replace(combined(failed, strays) or failed, may_be_strays=True)
    return failed


def _near_ties(compared: Comparison) -> Outcome | None:
    """The failure of a few codes that are not the recipe's, although each lies within the tolerance.

    One more rounding to the original's type moves about the share epsilon(type) / epsilon(element) / 8 of all
    codes across a tie: 1 in 128, for bfloat16 and E4M3. Far fewer are no other order of operations.
    """
    source, element = compared.candidate.task.source, compared.pair.format.element
    few = compared.size * float(source.epsilon / element.epsilon) / 64
    if (
        compared.beyond_float32
        and compared.differing.count <= max(few, 1)
        and not compared.other_scales
        and source.bits <= 16
    ):
        return _stray_codes(compared, compared.differing)
    return None


def _few_wrong_codes(compared: Comparison) -> Outcome:
    """The failure of a few wrong codes. If the recipe gives the rest, those near a tie count too."""
    wrong, differing = compared.wrong, compared.differing
    follows_it = wrong.count <= differing.count <= 4 * wrong.count and not compared.pair.source.is_rescaled
    return _stray_codes(compared, differing if follows_it else wrong)


def _stray_codes(compared: Comparison, mismatches: Mismatches) -> Outcome:
    rule = (
        f"matches the recipe {compared.candidate.recipe.name}"
        if mismatches is compared.differing
        else "is rounded to nearest"
    )
    return failure(
        "stray_codes", f"the tensor {rule}, except for {counted(mismatches.count, 'code')}", mismatches
    )


def _unrelated(compared: Comparison) -> Outcome | None:
    """The failure of a weight that is no nearer to its original than zeros, or holds under half of it."""
    if compared.noise < compared.signal and 2 * compared.gain > 1:
        return None
    if 2 * compared.other_scales < compared.runs:
        if not compared.is_widespread:
            return None
        detail = f"most scales are right, but the codes are wrong: {compared.error_words}"
        return failure("wrong_codes", detail, compared.wrong)
    return failure(
        "different_weights",
        f"neither the scales nor the codes match this original: {compared.error_words}",
    )


def _wrong_rounding(compared: Comparison) -> Outcome | None:
    """The failure of codes that follow a wrong rule: a larger quotient never has a smaller code.

    Calibration follows no such rule. It moves each code by the errors of the others.
    """
    element = compared.pair.format.element
    used = np.flatnonzero(np.isfinite(compared.quotients[0]))
    values, (least, greatest) = values_of(used, element), compared.quotients[:, used]
    tolerance = compared.tolerance + float(np.finfo(np.float32).eps)
    overlaps = (greatest - np.abs(greatest) * tolerance)[:, None] > least + np.abs(least) * tolerance
    if (overlaps & (values[:, None] < values)).any():
        return None
    if explained := _rounding_fault(compared):
        return explained
    detail = f"the codes were rounded consistently, but not to nearest: {compared.error_words}"
    return failure("wrong_rounding", detail, compared.wrong)


def _rounding_fault(compared: Comparison) -> Outcome | None:
    """The failure of a sample that one of a check's models explains, such as truncation."""
    candidate = compared.candidate
    band = compared.pair.sample[0]
    evidence, reference = judge(
        references_to(candidate.task, candidate.task.judging_recipes), lambda: [candidate.runs(band)]
    )
    conclusions = reference.conclusions(evidence)
    if evidence.mismatches and conclusions["cause"]:
        return failure(
            conclusions["cause"],
            f"{conclusions['detail']} (diagnosed from rows {band.start} to {band.span[2] - 1})",
            compared.wrong,
        )
    return None


def _may_be_clipped_on_purpose(compared: Comparison) -> bool:
    """Whether a search for each block's clipping limit explains all that is not plain rounding."""
    codes, scales = compared.clipped_codes, compared.searched_scales
    is_all = codes == compared.wrong.count and scales == compared.runs_out_of_range
    # A few such codes may be strays, and no search takes the lowest limit for most blocks.
    is_a_search = (codes >= MIN_LINE if codes else scales > 0) and compared.usual_ratio > LOWEST_CLIP * (
        1 + compared.tolerance
    )
    return is_all and is_a_search


def _scales_out_of_range(compared: Comparison) -> Outcome:
    """The failure of scales that clip more, or waste more, than those of any standard rule."""
    mismatches = compared.out_of_range
    which = f"the scales of {counted(mismatches.count, 'value')} are"
    if 2 * compared.small_scales >= compared.runs_out_of_range:
        return failure("scale_clips", f"{which} too small: {compared.error_words}", mismatches)
    return failure("scale_wastes_range", f"{which} too large, or zero: {compared.error_words}", mismatches)
