"""The verdict on a scaled weight beside its original: proved, unproved, or failed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from floatproof.auditing import faults
from floatproof.auditing.alone import all_zeros, invalid_values
from floatproof.auditing.attempts import (
    Attempt,
    Proof,
    attempts_at,
    decoded,
    nearest,
    nearest_by_scales,
    own_outputs,
    references_for,
)
from floatproof.auditing.comparison import Comparison
from floatproof.auditing.factors import loses_weights_to_its_factors, rescaled, rescaled_slightly
from floatproof.auditing.finding import Blamed, Finding, all_of, fault
from floatproof.auditing.measures import finite
from floatproof.auditing.pair import Band, Pair, energy
from floatproof.auditing.permutation import permuted_rows
from floatproof.auditing.tally import Tally
from floatproof.catalog.catalog import builtin_catalog
from floatproof.operations.quantize.batch import compare_scales
from floatproof.reports.audit_wording import counted
from floatproof.reports.causes import joined

_TELLING_ROWS = 3
_MOST_REPAIRS = 2


def verdict_on_scaled(pair: Pair, repairs: int = 0) -> tuple[Finding, Tally]:
    """`repairs` is the number of faults that have been undone to read the pair."""
    tally, is_far, is_rescaled = Tally(pair), pair.is_far_from_nearest, pair.source.is_rescaled
    # A user's recipe may have any formula for its elements.
    possible = (one for one in attempts_at(pair) if not is_far or one.recipe.name not in _built_in_recipes())
    slabs, telling = tally.counting(pair.slabs()), list[int]()
    by_scales = nearest_by_scales(attempts_at(pair), pair.sample[-1]) if is_far or is_rescaled else None
    if by_scales and not by_scales.other_scales(by_scales.runs(pair.sample[-1], long_runs=True)):
        slabs = _noting_scales(slabs, by_scales, telling)
    proof = Proof(pair, slabs, () if is_rescaled else possible)
    if special := tally.nan_originals + tally.infinite_originals:
        return fault("nan_in_original", f"its original is NaN or Inf in {counted(special, 'value')}"), tally
    if proof.found:
        return _proved(pair, proof.found, proof.shows_its_fault, tally), tally
    if len(pair.matrices) > 1:
        return _of_each_matrix(pair), tally
    if not tally.noise and not invalid_values(tally, True):
        return Finding(
            "pass", detail="every value equals the original's", recipe="unchanged", proof="exact"
        ), tally
    if lost := all_zeros(pair.weight, tally):
        return lost, tally
    if (
        by_scales
        and is_far
        and not pair.is_plain
        and (found := _of_a_sample(pair, by_scales, tally, telling, repairs))
    ):
        return found, tally
    attempt = (
        by_scales
        if by_scales and is_rescaled
        else nearest(list(attempts_at(pair)), [*pair.sample, *proof.telling])
    )
    return _verdict(Comparison(pair, attempt, pair.bands), tally, repairs), tally


@cache
def _built_in_recipes() -> set[str]:
    return {recipe.name for recipe in builtin_catalog().recipes}


def _of_a_sample(
    pair: Pair, attempt: Attempt, tally: Tally, telling: list[int], repairs: int
) -> Finding | None:
    """The verdict `unproved`, if some rows show that and no fault. No more rows could make it a pass.

    Beside the sample, it takes the rows where a fault would be: the worst, and those with odd scales.
    """
    if invalid_values(tally, True):
        return None
    (sample,), rows = (
        pair.sample,
        [lost.row for lost in tally.lost_rows[:_TELLING_ROWS]] + telling[: 3 * _TELLING_ROWS],
    )
    unseen = (row for row in dict.fromkeys(rows) if not sample.start <= row < sample.span[2])
    bands = [*(pair.band(sample.matrix, row, row + 1) for row in unseen), sample]
    sampled = Comparison(pair, attempt, lambda: bands, lists_examples=False)
    found = _verdict(sampled, tally, repairs) if sampled.wrong.count else None
    return found if found and found.verdict == "unproved" else None


def _proved(pair: Pair, attempt: Attempt, shows_its_fault: bool, tally: Tally) -> Finding:
    name, known = attempt.recipe.name, attempt.recipe.fault if shows_its_fault else None
    follows = f"it follows the recipe {name}" + (f", in which {known.note}" if known else "")
    invalid, harm = invalid_values(tally, True), faults.harm_in(tally)
    if known and not (invalid or harm) and not _is_as_good_as_a_standard_rule(pair, attempt, tally):
        detail = (
            f"its error, at an SQNR of {tally.sqnr_db:.1f} dB, is over 3 dB above that of every standard rule"
        )
        harm = fault(known.cause, detail, tally.clipped)
    if found := invalid or harm:
        cause = known.cause if known and not invalid else found.cause
        return replace(found, recipe=name, cause=cause, detail=f"{found.detail}; {follows}")
    warnings = {}
    if known and known.cause == "scale_clips":
        warnings["clipping"] = f"{tally.clipped / tally.size:.1%} of its values are clipped: {follows}"
    elif known:
        warnings[known.cause] = f"{follows}. That does no harm here."
    detail = attempt.conditions and f"from {attempt.conditions}"
    return Finding("pass", detail=detail, recipe=name, proof="exact", warnings=warnings)


def _is_as_good_as_a_standard_rule(pair: Pair, attempt: Attempt, tally: Tally) -> bool:
    for recipe in pair.format.golden_recipes:
        reference, noise = references_for(attempt.task, recipe)[0], 0.0
        for runs in map(attempt.runs, pair.bands()):
            noise += energy(finite(decoded(own_outputs(reference, runs)) - runs.values))
            if tally.noise <= faults.TWICE * noise:
                return True
    return False


def _of_each_matrix(pair: Pair) -> Finding:
    found = {matrix: verdict_on_scaled(replace(pair, only=matrix))[0] for matrix in pair.matrices}

    def of_the_stack(chosen: dict[int, Finding]) -> Finding | None:
        """The first matrix of each cause speaks for the others."""
        firsts = {one.cause: matrix for matrix, one in reversed(chosen.items())}
        words = [f"in matrix {matrix}, {chosen[matrix].detail}" for matrix in sorted(firsts.values())]
        if not chosen:
            return None
        first = next(iter(chosen.values()))
        more = f" ({len(chosen):,} of its {len(found):,} matrices are so)" if len(chosen) > 1 else ""
        return replace(
            first,
            cause=joined(filter(None, firsts)),
            detail="; ".join(words) + more,
            recipe=None,
            blamed=Blamed(sum(one.blamed.count for one in chosen.values()), first.blamed.examples),
            matrices=tuple(chosen),
        )

    failed = {matrix: one for matrix, one in found.items() if one.fails}
    unproved = {matrix: one for matrix, one in found.items() if one.verdict == "unproved"}
    bounded = {matrix: one for matrix, one in found.items() if not one.recipe}
    mixed = Finding("pass", detail="its matrices each follow a recipe, but not the same one", proof="exact")
    return replace(
        of_the_stack(failed) or of_the_stack(unproved) or of_the_stack(bounded) or mixed,
        is_calibrated=2 * sum(one.is_calibrated for one in found.values()) > len(found),
        may_be_strays=any(one.may_be_strays for one in found.values()),
    )


def _noting_scales(slabs: Iterable[Band], attempt: Attempt, rows: list[int]) -> Iterator[Band]:
    """Adds to `rows` the first few of each slab that have a scale which is not the recipe's."""
    for slab in slabs:
        differs = compare_scales(attempt.runs(slab, long_runs=True), attempt.reference.scaling).wrong_scales
        found = np.flatnonzero(differs.reshape(len(slab.stored.codes), -1).any(axis=1))
        rows += (slab.start + found[:_TELLING_ROWS]).tolist()
        yield slab


def _verdict(compared: Comparison, tally: Tally, repairs: int) -> Finding:
    """Faults that are independent of one another are all named."""
    pair, invalid = compared.pair, invalid_values(tally, True)
    is_clipped = faults.may_be_clipped_on_purpose(compared)
    has_wrong_codes = compared.wrong.count and not is_clipped
    if has_wrong_codes or (compared.unsuited.count and not compared.other_codes) or invalid:
        by_columns = compared.other_codes and compared.wrong.count and rescaled(pair, "column")
        if not by_columns and repairs < _MOST_REPAIRS and (repair := faults.misreading(compared, tally)):
            second = verdict_on_scaled(pair.reading(repair.weight), repairs + 1)[0]
            return faults.with_a_second(
                fault(repair.cause, repair.detail, compared.wrong.count or pair.size), second
            )
        found = by_columns or _of_the_values(compared, tally)
    else:
        found = _of_the_values(compared, tally)
    columns = compared.zeros.columns()
    # GPTQ writes zeros in the columns whose inputs were always zero.
    if columns and found.verdict == "unproved":
        found, columns = replace(found, detail=f"{found.detail}; {columns.detail}"), None
    is_throughout = (
        is_clipped
        or 2 * compared.wrong_rows > compared.rows
        or compared.clipped_codes == compared.wrong.count > 1
    )
    return replace(
        all_of(invalid, compared.zeros.rows(), columns, found) or found,
        is_calibrated=found.verdict == "unproved" and is_throughout,
        may_be_strays=found.may_be_strays,
    )


def _of_the_values(compared: Comparison, tally: Tally) -> Finding:
    """The verdict on the values that are finite, and lie in no row or column of zeros."""
    pair = compared.pair
    if faults.may_be_clipped_on_purpose(compared):
        detail = f"its largest values are clipped, as AWQ may do on purpose: {compared.error_words}"
        return faults.harm_in(tally, compared) or Finding("unproved", detail=detail)
    if not compared.wrong.count:
        return (
            faults.unsuited_scales(compared)
            or faults.near_ties(compared)
            or _of_nearest_codes(compared, tally)
        )
    if found := permuted_rows(pair, tally) or faults.unsuited_scales(compared) or rescaled(pair, "row"):
        return found
    if found := faults.unrelated(compared):
        return found
    share = compared.wrong.count / compared.size
    detail = f"{100 * share:.2g}% of its codes are not the nearest, and {compared.error_words}"
    unproved = Finding("unproved", detail=f"it may be calibrated, as by GPTQ: {detail}")
    if not compared.is_widespread:
        return faults.stray_codes(compared) if pair.is_plain else replace(unproved, may_be_strays=True)
    return (
        faults.wrong_rounding(compared)
        or rescaled_slightly(pair, "column", compared.slack)
        or rescaled_slightly(pair, "row", compared.slack)
        or unproved
    )


def _of_nearest_codes(compared: Comparison, tally: Tally) -> Finding:
    """Every code is the nearest under its stored scale, so the scales decide."""
    is_close = compared.noise <= faults.TWICE * compared.plain_noise
    if compared.out_of_range.count and not (is_close and 2 * compared.other_scales > compared.runs):
        return faults.scales_out_of_range(compared)
    if compared.out_of_range.count or not is_close:
        detail = f"its codes are the nearest, but its scales follow no known rule: {compared.error_words}"
        return Finding("unproved", detail=detail)
    if harm := faults.harm_in(tally, compared):
        return harm
    if loses_weights_to_its_factors(compared.pair):
        return Finding(
            "unproved",
            detail="its codes are the nearest, but its uneven factors lose most of the original",
        )
    weights = "its rescaled weight" if compared.pair.source.is_rescaled else "its weight"
    usual, most = (f"{100 * slack:.2g}%" for slack in (compared.usual_slack, compared.slack))
    worst = f", or by {most} where its factor is least certain" * (most != usual)
    within = f" (the writer's own rounding may move a weight by {usual}{worst})" if compared.slack else ""
    detail = (
        f"each code is the nearest to {weights} under the stored scale{within}, and {compared.error_words}"
    )
    return Finding("pass", detail=detail, proof="bounded")
