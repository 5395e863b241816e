"""The verdict on a scaled weight beside its original: proved, sound, or broken by some cause."""

import math
from dataclasses import replace

from floatproof.auditing.alone import invalid_values
from floatproof.auditing.attempts import Attempt, Proof, attempts_at
from floatproof.auditing.departure import Departure, few
from floatproof.auditing.finding import Blamed, Finding, Rescaling, fault
from floatproof.auditing.pair import Pair
from floatproof.auditing.permutation import permuted_rows
from floatproof.auditing.repairs import power_of_two_fault, repairs
from floatproof.auditing.rescaling import CALIBRATED, rescaled, rescaling_of
from floatproof.auditing.tally import Tally
from floatproof.judging.judge import judge
from floatproof.reports.audit_wording import counted

_OTHER_SCALES = 2.0
"""The most error, over the recipe's, where only the scales are chosen another way."""
_NORMAL_ERROR = 1.25
"""Times the recipe's error."""
_WILD = 2.25
"""Times the original's largest magnitude. A scale that rounds up to the least there is may double a value."""
_USELESS_DB = 6
STRAY_SHARE, _CORRUPT_SHARE = 0.005, 0.1
_ONE_SIDED, _MOST = 0.1, 0.9
_TELLING = 32
"""Fewer codes show no pattern."""


def verdict_on_scaled(pair: Pair) -> tuple[Finding, Tally]:
    tally = Tally(pair)
    proof = Proof(pair, tally.counting(pair.slabs()))
    if special := tally.nan_originals + tally.infinite_originals:
        return fault("nan_in_original", f"its original is NaN or Inf in {counted(special, 'value')}"), tally
    if proof.found:
        return _proved(proof.found, proof.shows_its_fault, tally), tally
    if len(pair.matrices) > 1:
        return _of_each_matrix(pair), tally
    if not tally.noise and not invalid_values(tally, True):
        return Finding("pass", detail="every value equals the original's", recipe="unchanged"), tally
    return _unproved(Departure(pair, proof.attempts, proof.telling), tally), tally


def _proved(attempt: Attempt, shows_its_fault: bool, tally: Tally) -> Finding:
    name, known = attempt.recipe.name, attempt.recipe.fault if shows_its_fault else None
    follows = f"it follows the recipe {name}" + (f", in which {known.note}" if known else "")
    invalid = invalid_values(tally, True)
    if harm := invalid or harm_in(tally):
        cause = known.cause if known and not invalid else harm.cause
        return replace(harm, recipe=name, cause=cause, detail=f"{harm.detail}; {follows}")
    warnings = {}
    if known and known.cause == "scale_clips":
        warnings["clipping"] = f"{tally.clipped / tally.size:.1%} of its values are clipped: {follows}"
    elif known:
        warnings[known.cause] = f"{follows}. That does no harm here."
    detail = attempt.conditions and f"from {attempt.conditions}"
    return Finding("pass", detail=detail, recipe=name, warnings=warnings)


def harm_in(tally: Tally) -> Finding | None:
    """What no recipe excuses."""
    peak = tally.peak
    if peak.value > _WILD * tally.largest_original:
        found = f"it has {peak.value:.3g} at {list(peak.place)}"
        return fault("wild_scale", f"{found}, and the original ends at {tally.largest_original:.3g}", 1)
    if tally.sqnr_db is not None and tally.sqnr_db < _USELESS_DB:
        if tally.clipped > tally.flushed:
            return fault(
                "scale_clips", f"{tally.clipped / tally.size:.0%} of its values are clipped", tally.clipped
            )
        return fault(
            "weights_lost", f"{tally.flushed / tally.size:.0%} of its values become zero", tally.flushed
        )
    return None


def _of_each_matrix(pair: Pair) -> Finding:
    found = [verdict_on_scaled(replace(pair, only=matrix))[0] for matrix in pair.matrices]
    failed = [matrix for matrix, one in enumerate(found) if not one.passes]
    if not failed:
        unproved = max(found, key=lambda one: (one.recipe is None, one.rescaling is not None))
        mixed = Finding("pass", detail="its matrices each follow a recipe, but not the same one")
        return mixed if unproved.recipe else unproved
    # The stack's cause must not be one that the other weights may excuse, if it has another.
    shown = min(
        failed, key=lambda at: (found[at].rescaling is not None, found[at].cause == "different_weights")
    )
    others = f" ({len(failed):,} of {len(found):,} fail)" if len(failed) > 1 else ""
    blamed = Blamed(sum(found[matrix].blamed.count for matrix in failed), found[shown].blamed.examples)
    detail = f"in matrix {shown}{others}, {found[shown].detail}"
    return replace(found[shown], recipe=None, detail=detail, blamed=blamed)


def _unproved(departure: Departure, tally: Tally) -> Finding:
    pair, invalid = departure.pair, invalid_values(tally, True)
    scales, strays = _scales_at_fault(departure), _strays(departure)
    if not (invalid or scales or strays or harm_in(tally)) and (sound := _sound(departure)):
        mildly = _rescaled(departure, also_rows=False) if departure.wrong.count else None
        return mildly or sound
    # A factor on the scales would take up most of the error of a rounding that leans one way.
    if _is_one_sided(departure) and not (invalid or scales) and (rounding := _judged(departure)):
        return rounding
    if found := _repaired(departure) or invalid:
        return found
    if scales:
        # Under a scale for each row, rescaled rows have the same codes.
        return replace(scales, rescaling=rescaling_of(pair, departure.noise))
    if found := permuted_rows(pair) or _rescaled(departure, also_rows=True):
        return found
    is_widespread = departure.other_codes > max(few(pair.size), _TELLING)
    excuse = _calibration(departure) if is_widespread and not harm_in(tally) else ""
    return replace(strays or _broken(departure, tally), calibration=excuse)


def _error_words(departure: Departure) -> str:
    more = 10 * math.log10(departure.ratio or 1)
    return f"its error is {more:+.1f} dB from that of the recipe {departure.attempt.recipe.name}"


def _sound(departure: Departure) -> Finding | None:
    wrong, error = departure.wrong.count, _error_words(departure)
    if not wrong and departure.ratio <= _OTHER_SCALES:
        differing = counted(departure.other_codes, "code")
        detail = "no recipe gives every bit, but each code is a rounding of its weight, within the slack"
        return Finding("pass", detail=f"{detail}: {differing} differ, and {error}")
    if (words := _calibration(departure)) and not _is_costly(departure):
        return Finding("pass", detail=words, calibration=words)
    return None


def _calibration(departure: Departure) -> str:
    """Empty where calibration cannot explain it."""
    is_ruled_out = departure.usual_ratio > CALIBRATED or departure.lost_rows or _is_one_sided(departure)
    if is_ruled_out or not departure.wrong.count:
        return ""
    share = departure.other_codes / departure.pair.size
    return f"it looks calibrated, as by GPTQ: {share:.0%} of its codes differ, and {_error_words(departure)}"


def _is_costly(departure: Departure) -> bool:
    """Calibration moves the codes nearest to a tie first, so each adds little error while they are few.

    The unit is the recipe's mean squared error. A code that is one step off at random adds 12.
    """
    share = departure.other_codes / departure.pair.size
    return departure.usual_ratio - 1 > share * (8 + 20 * share)


def _is_one_sided(departure: Departure) -> bool:
    """Calibration moves codes both ways, and a wrong rounding does not."""
    count = departure.wrong.count
    shares = (departure.wrong_toward_zero, departure.wrong_downward)
    return count >= _TELLING and any(min(part, count - part) < _ONE_SIDED * count for part in shares)


def _strays(departure: Departure) -> Finding | None:
    wrong, differing, size = departure.wrong, departure.differing, departure.pair.size
    is_very_near = differing.count <= few(size) and not departure.other_scales
    # From float32, a tie is too rare to show that the rule for ties is the recipe's.
    if is_very_near and departure.beyond_float32 and departure.attempt.task.source.bits <= 16:
        return _stray_codes(departure, differing)
    are_few = 0 < wrong.count <= max(STRAY_SHARE * size, 2)
    # Half of all steps at random lead away from the original. Calibration picks between two neighbours.
    are_random = 3 * departure.wrong_beyond_neighbours > departure.other_codes or _is_costly(departure)
    if not (are_few or (0 < wrong.count <= _CORRUPT_SHARE * size and are_random)):
        return None
    follows_it_otherwise = wrong.count <= differing.count <= 4 * wrong.count
    return _stray_codes(departure, differing if follows_it_otherwise else wrong)


def _stray_codes(departure: Departure, blamed: Blamed) -> Finding:
    detail = f"it follows the recipe {departure.attempt.recipe.name} but for {counted(blamed.count, 'code')}"
    return fault("stray_codes", detail, blamed)


def _scales_at_fault(departure: Departure) -> Finding | None:
    """Where the codes are the recipe's, and the scales over them are not."""
    misscaled, wrong, ratios = departure.misscaled, departure.wrong.count, departure.scale_ratios
    explains_most = wrong and departure.wrong_and_misscaled >= _MOST * wrong
    if not misscaled.count or (departure.other_codes and not explains_most):
        return None
    subject = f"the scales of {counted(misscaled.count, 'value')} are"
    lowest = min(ratios)
    if 0 < lowest < math.inf and math.frexp(lowest)[0] == 0.5:
        cause, detail = power_of_two_fault(round(math.log2(lowest)), subject)
        if len(ratios) == 1 or cause == "scale_wraps":
            return fault(cause, detail, misscaled)
    if departure.has_the_recipes_scales_in_another_order:
        return fault("scales_misplaced", f"{subject} those of other blocks", misscaled)
    cause = "wild_scale" if max(ratios) > 256 or lowest < 1 / 256 else "stray_scales"
    return fault(
        cause, f"its codes follow the recipe {departure.attempt.recipe.name}, but {subject} others", misscaled
    )


def _repaired(departure: Departure) -> Finding | None:
    """The worst band picks the likeliest repairs, and the whole weight must then bear one out."""
    pair, noise_before = departure.pair, departure.pair.band(*departure.worst).noise
    noises = [(pair.reading(one.weight).band(*departure.worst).noise, one) for one in repairs(departure)]
    helping = [(noise, repair) for noise, repair in noises if noise < noise_before]
    least = min((noise for noise, _ in helping), default=0)
    # Those that do about as well as the best stay in their order.
    for _, repair in sorted(helping, key=lambda found: max(found[0], 1.05 * least))[:3]:
        repaired = pair.reading(repair.weight)
        after = Departure(repaired, attempts_at(repaired))
        # A shift loses what goes over the end, and a calibrated weight is never free of blame.
        is_nearly_right = 4 * after.blames < departure.blames and after.noise < departure.noise
        is_much_better = after.ratio <= CALIBRATED and 4 * after.noise < departure.noise
        if not (is_nearly_right or is_much_better):
            continue
        # The factors of AWQ have a common part, which a repair of the scales takes out.
        factors = _factors(after, also_rows=True) and rescaling_of(pair, departure.noise)
        if factors and factors.columns is not None:
            return None
        return replace(fault(repair.cause, repair.detail, departure.blames or pair.size), rescaling=factors)
    return None


def _factors(departure: Departure, also_rows: bool) -> Rescaling | None:
    """A fit takes several passes, so it is left out where the error is normal without one."""
    if departure.ratio > _NORMAL_ERROR:
        return rescaling_of(departure.pair, departure.noise, also_rows)
    return None


def _rescaled(departure: Departure, also_rows: bool) -> Finding | None:
    found = _factors(departure, also_rows)
    return rescaled(departure.pair, found) if found else None


def _judged(departure: Departure) -> Finding | None:
    """The judge's models of a quantizer, on the worst band."""
    attempt, (_, start, stop) = departure.attempt, departure.worst
    runs = attempt.runs(departure.pair.band(*departure.worst))
    evidence = judge(attempt.task.references_to(attempt.task.judging_recipes), lambda: [runs])
    found = evidence.references[0].conclusions(evidence)
    if not (evidence.mismatches and found["cause"]):
        return None
    return fault(found["cause"], f"judged on rows {start} to {stop - 1}, {found['detail']}", departure.wrong)


def _broken(departure: Departure, tally: Tally) -> Finding:
    pair, wrong, error = departure.pair, departure.wrong, _error_words(departure)
    if departure.other_scales <= (1 - _MOST) * pair.size and wrong.count:
        return fault(
            "wrong_codes", f"its scales are nearly all the recipe's, its codes are not, and {error}", wrong
        )
    if departure.is_rounded_under_its_scales:
        if tally.clipped > STRAY_SHARE * pair.size or tally.peak.value < tally.largest_original / 2:
            return fault("scale_clips", f"its scales are too small: {error}", tally.clipped)
        return fault("scale_wastes_range", f"its scales are too large: {error}", departure.other_scales)
    return fault("different_weights", f"neither its scales nor its codes are those of this original: {error}")
