"""The faults that have no parameter to fit: each is one of a short list."""

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.codec import WIDEN
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.format import Format
from floatproof.catalog.integer import Integer
from floatproof.exact.mode import ROUNDINGS, STOCHASTIC, Leeway, Policy, Rounding, leeways, policies_of
from floatproof.operations.codes import code_and_value, is_code, is_right_nan
from floatproof.operations.rounding.batch import Roundings
from floatproof.operations.rounding.models import RULES, Fault, Slip, Step, Work, setting

if TYPE_CHECKING:
    from floatproof.operations.rounding.operation import RoundsOnce
    from floatproof.operations.rounding.reference import RoundingReference

_TWINS_IF_UNSIGNED = (
    Rounding.TOWARD_NEGATIVE,
    "away from zero",
    "nearest, ties toward positive",
    "nearest, ties toward negative",
)
"""Without negative numbers, each of these is another rule over again."""
_FLUSHES = {
    "before": "values below the smallest normal one give zero",
    "after": "subnormal results become zero",
    "tiny": "results that are tiny after rounding become zero",
}
_ZERO_SIGNS = {
    "all": "every zero is +0",
    "input": "-0 gives +0",
    "underflow": "a negative underflow gives +0",
}


def exact_faults(reference: "RoundingReference") -> Iterator[Fault]:
    """Each gives one output for every input."""
    task, to = reference.task, reference.task.to
    for format in _intermediates(task):
        yield Fault(
            "double_rounding", f"it rounds twice, through {format.name}", Step.PARTS, through, (format,)
        )
    yield from (_slipping(slip) for slip in task.slips() if not (slip.is_fitted or slip.is_occasional))
    yield from _other_rules(reference)
    yield from _flushes(task)
    if not isinstance(to, Integer):
        words = "anything above max overflows, even if it would round to max"
        yield Fault("overflow_before_rounding", words, Step.RANK, _overflow_early)
    yield from _other_policies(reference)
    yield from _other_choices(reference)
    if to.has_negative_zero:
        for which, words in _ZERO_SIGNS.items():
            yield Fault("zero_sign_lost", words, Step.CODES, _lose_zero_sign, (which,))
    if reference.nan_codes:
        yield Fault("different_nan_code", "it gives a NaN other than the pinned one", Step.CODES, _any_nan)


def loose_faults(batch: Roundings) -> Iterator[Fault]:
    """Each leaves some outputs open, or may fit by chance. Those that claim more come first."""
    task, to, slips = batch.task, batch.task.to, list(batch.task.slips())
    yield from (_slipping(slip) for slip in slips if slip.is_fitted and not slip.is_occasional)
    yield from (_slipping(slip) for slip in slips if slip.is_occasional)
    if isinstance(to, Integer) and to.sign_bits:
        words = f"it clamps at {to.least + 1}, as a symmetric quantizer does, and not at {to.least}"
        yield Fault("different_clamp", words, Step.CODES, _stop_at_minus_max)
    if to.has_negative_zero and len(task.names) > 1:
        words = "it gives a zero where one is due, but not always with the right sign"
        yield Fault("wrong_zero_sign", words, Step.CODES, _either_zero)
    if to.has_nan and (lost := batch.outputs[batch.parts.nan & ~to.is_nan(batch.outputs)]).size:
        if len(ranks := np.unique(lost & to.rank_mask)) == 1:
            words = f"a NaN can become {code_and_value(lost.min(), to)}"
            words += ", or its negative" if lost.min() != lost.max() else ""
            yield Fault("nan_lost", words, Step.CODES, _lose_nan, (int(ranks[0]),))
        yield Fault("nan_lost", "a NaN can become a number or an infinity", Step.CODES, _lose_nan)


def _slipping(slip: Slip) -> Fault:
    return Fault(*slip.cause, Step.SETTINGS, setting, (("slip", slip),))


def _intermediates(task: "RoundsOnce") -> list[Format]:
    least = 0 if isinstance(task.to, Integer) else task.to.mantissa_bits
    return [
        format
        for format in builtin_catalog().formats.values()
        if format.has_inf and format.bits >= 16 and least < format.mantissa_bits < task.exact_bits
    ]


def through(work: Work, format: Format) -> None:
    work.parts = shift.parts_of(shift.round_parts(work.parts, format, WIDEN), format)


def _other_rules(reference: "RoundingReference") -> Iterator[Fault]:
    task, meant = reference.task, reference.mode
    if task.is_lossless:
        return
    is_signed = task.to.sign_bits and any(source.sign_bits for source in task.sources)
    rules = [*RULES, *STOCHASTIC] if meant.random_bits else RULES
    for rule in rules:
        if rule == meant.rounding or (rule in _TWINS_IF_UNSIGNED and not is_signed):
            continue
        cause, words = "wrong_rounding", f"its rounding is {rule}, not {meant.rounding}"
        if rule == Rounding.TOWARD_ZERO:
            cause, words = "truncation", "it drops the extra bits instead of rounding"
        elif rule.startswith("nearest") and meant.rounding.startswith("nearest"):
            cause = "wrong_tie_rule"
        # A converter that truncates may overflow as toward_zero does, or as the rounding that it meant to do.
        for overflows_by in [Rounding(rule), meant.rounding] if rule in ROUNDINGS else [meant.rounding]:
            yield Fault(cause, words, Step.SETTINGS, _round_by, (rule, overflows_by))


def _round_by(work: Work, rule: str, overflows_by: Rounding) -> None:
    work.rule, work.mode = rule, work.mode._replace(rounding=overflows_by)


def _flushes(task: "RoundsOnce") -> Iterator[Fault]:
    inputs = (False, True) if any(one.min_subnormal for one in task.operand_formats.values()) else (False,)
    outputs = (None, *_FLUSHES) if task.to.min_subnormal else (None,)
    for output, of_input in sorted(product(outputs, inputs), key=lambda sides: sum(map(bool, sides))):
        sides = ["input: subnormal inputs count as zero"] if of_input else []
        sides += [f"output: {_FLUSHES[output]}"] if output else []
        if sides:
            words = "it flushes its " + ", and its ".join(sides)
            settings = ("flushes_input", of_input), ("flushes_output", output)
            yield Fault("flushes_subnormals", words, Step.SETTINGS, setting, settings)


def _overflow_early(work: Work) -> None:
    is_above = work.split.rank + (work.split.fraction != 0) > work.to.max_rank
    work.rank = np.where(is_above, work.to.max_rank + 1, work.rank)


def _other_policies(reference: "RoundingReference") -> Iterator[Fault]:
    task, meant = reference.task, reference.mode.overflow
    for policy in () if meant == Policy.UNSPECIFIED or task.is_lossless else policies_of(task.to):
        cause, words = "different_policy", f"it keeps to {policy}, a legitimate policy, but not {meant}"
        if any(mode.overflow == policy for mode in task.modes):
            cause, words = "mixed_policies", f"it follows {policy}, where otherwise it follows {meant}"
        if policy != meant:
            for leeway in task.leeways(policy):
                yield Fault(cause, words, Step.SETTINGS, _keep_to, (policy, leeway))


def _other_choices(reference: "RoundingReference") -> Iterator[Fault]:
    if reference.task.parameters.promised:
        policy = reference.mode.overflow
        words = "outside the format's range, it does not do what its own specification requires"
        for leeway in leeways(reference.task.to, policy):
            yield Fault("ignores_own_specification", words, Step.SETTINGS, _keep_to, (policy, leeway))


def _keep_to(work: Work, policy: Policy, leeway: Leeway) -> None:
    work.mode = work.mode._replace(overflow=policy, leeway=leeway)


def _stop_at_minus_max(work: Work) -> None:
    work.set_codes(work.codes == work.to.sign_mask, work.to.sign_mask + 1)


def _lose_zero_sign(work: Work, which: str) -> None:
    was_zero = work.batch.parts.zero
    losing = {"input": was_zero, "underflow": ~was_zero}.get(which, True)
    work.set_codes((work.codes == work.to.sign_mask) & losing, 0)


def _either_zero(work: Work) -> None:
    is_other_zero = ((work.codes & work.to.rank_mask) == 0) & (
        work.batch.outputs == (work.codes ^ work.to.sign_mask)
    )
    work.tolerated = work.tolerated | is_other_zero


def _any_nan(work: Work) -> None:
    to, outputs = work.to, work.batch.outputs
    is_a_nan = (to.is_nan(work.codes) & is_right_nan(outputs, to)) if to.has_nan else work.parts.nan
    work.tolerated = work.tolerated | is_a_nan


def _lose_nan(work: Work, rank: int | None = None) -> None:
    to, outputs = work.to, work.batch.outputs
    is_lost = ~to.is_nan(outputs) if rank is None else ((outputs & to.rank_mask) == rank)
    work.tolerated = work.tolerated | (work.batch.parts.nan & is_code(outputs, to) & is_lost)
