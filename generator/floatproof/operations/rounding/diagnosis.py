"""Searches for the simplest models that give every output of a target.

The faults act on separate ranges of inputs: rounding in the middle, flushing and zeros at the bottom,
overflow at the top. So each range is fitted on its own, and the parts are then tested together.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from floatproof.arrays.shift import split_at
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.format import Format
from floatproof.catalog.integer import Integer
from floatproof.exact.mode import ROUNDINGS, STOCHASTIC, Leeway, Mode, Policy, Rounding, leeways, policies_of
from floatproof.operations.codes import is_right_nan
from floatproof.operations.reference import Causes
from floatproof.operations.rounding.batch import Roundings
from floatproof.operations.rounding.models import (
    EITHER_SIGN,
    FLUSHES,
    RULES,
    TWINS_IF_UNSIGNED,
    ZERO_SIGNS,
    RoundingModel,
)

if TYPE_CHECKING:
    from floatproof.operations.rounding.operation import RoundsOnce

_QUICK_SAMPLE = 512
_SLIPS_OF_A_CAUSE = 3
_LOW_LEEWAY = Leeway.NAN_IF_UNDER | Leeway.NAN_IF_ROUNDED_UNDER


def fit(batch: Roundings, allowed: list[Mode]) -> list[RoundingModel]:
    """The models with the fewest faults that reproduce a batch: several, if it cannot tell them apart."""
    task, to = batch.task, batch.task.to
    right = RoundingModel(to, allowed[0], allowed[0].rounding)
    nan_outputs = batch.outputs[batch.parts.nan & ~batch.has_subnormal_operand]
    loses_nan = to.has_nan and not is_right_nan(nan_outputs, to).all()
    found: list[RoundingModel] = []
    for through in (None, *_intermediates(task.exact_bits, to)):
        bases = [
            replace(right, rule=rule, through=through, loses_nan=loses_nan)
            for rule in _rules(batch, right.rule)
        ]
        if through is None:
            bases += _likeliest_slips(batch, right)
        low, middle, high = _ranges(batch, [through, to] if through else [to])
        quick = _telling(middle, right)
        for base in bases:
            if base.reproduces(quick) and base.reproduces(middle):
                for top in _simplest(_top_variants(base, task, allowed), high, allowed):
                    found += _simplest(_bottom_variants(top, task), low, allowed)
    return _simplest(found, batch, allowed)


def _rules(batch: Roundings, wanted: str) -> list[str]:
    task = batch.task
    if task.is_lossless:
        return [wanted]
    rules = [*RULES] if batch.random is None else [*RULES, *STOCHASTIC]
    if task.to.sign_bits and any(source.sign_bits for source in task.sources):
        return rules
    return [rule for rule in rules if rule not in TWINS_IF_UNSIGNED or rule == wanted]


def _telling(batch: Roundings, right: RoundingModel) -> Roundings:
    """A few rows, as many wrong as right."""
    wrong = right.wrong(batch)
    sides = (np.flatnonzero(wrong), np.flatnonzero(~wrong))
    return batch[np.concatenate([rows[:: len(rows) // _QUICK_SAMPLE + 1] for rows in sides])]


def _likeliest_slips(batch: Roundings, right: RoundingModel) -> list[RoundingModel]:
    """For each cause, the few that explain the most. Fitting all the others in full would take long."""
    models = [replace(right, slip=slip) for slip in batch.task.slips()]
    if not models:
        return []
    sample = _telling(batch, right)
    unexplained = {model: int(model.wrong(sample).sum()) for model in (right, *models)}
    by_cause: dict[str, list[RoundingModel]] = {}
    for model in sorted(models, key=unexplained.__getitem__):
        if model.slip and unexplained[model] < unexplained[right]:
            by_cause.setdefault(model.slip.cause[0], []).append(model)
    return [model for alike in by_cause.values() for model in alike[:_SLIPS_OF_A_CAUSE]]


def explanations(models: list[RoundingModel], allowed: list[Mode]) -> list[Causes]:
    """One for each set of causes among the models."""
    alike: dict[tuple[str, ...], list[RoundingModel]] = {}
    for model in models:
        alike.setdefault(tuple(model.causes(allowed)), []).append(model)
    return [first.causes(allowed, others) for first, *others in alike.values()]


def _simplest(models: Iterable[RoundingModel], batch: Roundings, allowed: list[Mode]) -> list[RoundingModel]:
    """Those with the fewest faults among the models that fit: the first for each set of faults."""

    def weight(model: RoundingModel) -> tuple[int, ...]:
        return len(model.causes(allowed)), *model.vagueness

    fitting: dict[object, RoundingModel] = {}
    least = None
    for model in sorted(models, key=weight):
        if least is not None and weight(model) > least:
            break
        key = (*model.causes(allowed), model.through, model.slip, model.rule, model.mode.overflow)
        if key not in fitting and model.reproduces(batch):
            fitting[key], least = model, weight(model)
    return list(fitting.values())


def _intermediates(exact_bits: int, to: Format) -> list[Format]:
    least = 0 if isinstance(to, Integer) else to.mantissa_bits
    return [
        format
        for format in builtin_catalog().formats.values()
        if format.has_inf and format.bits >= 16 and least < format.mantissa_bits < exact_bits
    ]


def _ranges(batch: Roundings, formats: list[Format]) -> tuple[Roundings, Roundings, Roundings]:
    parts, may_be_flushed = batch.parts, batch.has_subnormal_operand
    # Fixed point has no normal range, so its bottom ends with its first step.
    bottom = max(
        format.min_exponent - (0 if format.exponent_bits else format.mantissa_bits) for format in formats
    )
    high = ~parts.finite | batch.is_kind("overflow")
    for format in formats:
        high |= split_at(parts, format).rank >= format.max_rank
    low = may_be_flushed | (~high & (parts.exponent < bottom))
    return batch[low], batch[~low & ~high], batch[high & ~low]


def _top_variants(base: RoundingModel, task: "RoundsOnce", allowed: list[Mode]) -> Iterator[RoundingModel]:
    # A converter that truncates may overflow as toward_zero does, or as the rounding that it meant to do.
    meant = allowed[0]
    roundings = dict.fromkeys(
        [Rounding(base.rule) if base.rule in ROUNDINGS else meant.rounding, meant.rounding]
    )
    policies = [meant.overflow] if meant.overflow == Policy.UNSPECIFIED else policies_of(base.to)
    earliness = [False] if isinstance(base.to, Integer) else [False, True]
    for rounding, policy, early in product(roundings, policies, earliness):
        for leeway in leeways(base.to, policy):
            mode = task.in_effect(Mode(rounding, policy, meant.random_bits, leeway))
            yield replace(base, mode=mode, overflows_early=early)


def _sides_flushed(variant: tuple[str | None, bool, str | None]) -> int:
    output, flushes_input, _ = variant
    return int(output is not None) + int(flushes_input)


def _bottom_variants(top: RoundingModel, task: "RoundsOnce") -> Iterator[RoundingModel]:
    to = top.to
    inputs = (False, True) if any(one.min_subnormal for one in task.operand_formats.values()) else (False,)
    outputs = (None, *FLUSHES) if to.min_subnormal else (None,)
    signs: list[str | None] = [None, *ZERO_SIGNS] if to.has_negative_zero else [None]
    if to.has_negative_zero and len(task.names) > 1:
        signs.append(EITHER_SIGN)
    variants = sorted(product(outputs, inputs, signs), key=_sides_flushed)
    for (output, flushes_input, sign), leeway in product(variants, leeways(to, top.mode.overflow)):
        mode = top.mode._replace(leeway=leeway)
        variant = replace(
            top, mode=mode, flushes_input=flushes_input, flushes_output=output, loses_zero_sign=sign
        )
        # The top range has settled its own part of the leeway.
        if (leeway & ~_LOW_LEEWAY) == (top.mode.leeway & ~_LOW_LEEWAY):
            yield variant
