"""Searches for the simplest models that give every output of a converter.

The faults act on separate ranges of inputs: rounding in the middle, flushing and zeros at the bottom,
overflow at the top. So each range is fitted on its own, and the parts are then tested together.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

from floatproof.arrays.shift import split_at
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.format import Format
from floatproof.exact.mode import POLICIES, ROUNDINGS, STOCHASTIC, Leeway, Mode, between, leeways
from floatproof.operations.rounding.models import FLUSHES, RULES, TWINS_IF_UNSIGNED, ZERO_SIGNS, Model
from floatproof.operations.rounding.reference import Batch, is_right_nan

_QUICK_SAMPLE = 512
_LOW_LEEWAY = Leeway.NAN_IF_UNDER | Leeway.NAN_IF_ROUNDED_UNDER


def fit(batch: Batch, target: Format, allowed: list[Mode]) -> list[Model]:
    """The models with the fewest faults that reproduce a batch: several, if it cannot tell them apart."""
    nan_outputs = batch.outputs[batch.parts.nan]
    loses_nan = target.has_nan and not is_right_nan(nan_outputs, target).all()
    rules = [*RULES, *STOCHASTIC * (batch.random is not None)]
    if not (target.sign_bits and batch.source.sign_bits):
        rules = [rule for rule in rules if rule not in TWINS_IF_UNSIGNED or rule == allowed[0].rounding]
    found: list[Model] = []
    for through in (None, *_intermediates(batch.source, target)):
        low, middle, high = _ranges(batch, [format for format in (batch.source, through, target) if format])
        quick = middle[:: len(middle) // _QUICK_SAMPLE + 1]
        for rule in rules:
            base = Model(target, allowed[0], rule, through, loses_nan=loses_nan)
            if not (base.reproduces(quick) and base.reproduces(middle)):
                continue
            for top in _simplest(_top_variants(base, batch.source, allowed), high, allowed):
                found += _simplest(_bottom_variants(top, batch.source), low, allowed)
    return _simplest(found, batch, allowed)


def explanations(models: list[Model], allowed: list[Mode]) -> list[dict[str, str]]:
    """One for each set of causes among the models."""
    found: dict[tuple[str, ...], dict[str, str]] = {}
    for model in models:
        causes = model.causes(allowed)
        first = found.setdefault(tuple(causes), causes)
        if model.through and not re.search(rf"\b{model.through.name}\b", first["double_rounding"]):
            first["double_rounding"] += f" or {model.through.name}"
    return list(found.values())


def name_cause(models: list[Model], allowed: list[Mode]) -> tuple[str | None, str]:
    """The cause and its description. Where models of different causes fit equally, no cause is named."""
    found = explanations(models, allowed)
    if len(found) > 1:
        return None, f"the inputs cannot tell these causes apart: {', '.join(map('+'.join, found))}"
    return ("+".join(found[0]) or None, "; ".join(found[0].values())) if found else (None, "")


def _simplest(models: Iterable[Model], batch: Batch, allowed: list[Mode]) -> list[Model]:
    """Those with the fewest faults among the models that fit: the first for each set of faults."""
    fitting: dict[object, Model] = {}
    fewest = None
    for model in sorted(models, key=lambda model: len(model.causes(allowed))):
        causes = model.causes(allowed)
        if fewest is not None and len(causes) > fewest:
            break
        key = (*causes, model.through, model.rule, model.mode.overflow)
        if key not in fitting and model.reproduces(batch):
            fitting[key], fewest = model, len(causes)
    return list(fitting.values())


def _intermediates(source: Format, target: Format) -> list[Format]:
    return [
        format
        for format in builtin_catalog().formats.values()
        if format.has_inf
        and format.bits >= 16
        and target.mantissa_bits < format.mantissa_bits < source.mantissa_bits
    ]


def _ranges(batch: Batch, formats: list[Format]) -> tuple[Batch, Batch, Batch]:
    parts = batch.parts
    # Fixed point has no normal range, so its bottom ends with its first step.
    bottom = max(
        format.min_exponent - format.mantissa_bits * (not format.exponent_bits) for format in formats
    )
    low = parts.finite & (parts.exponent < bottom)
    high = ~parts.finite
    for format in formats[1:]:
        high |= split_at(parts, format).rank >= format.max_rank
    return batch[low & ~high], batch[~low & ~high], batch[high]


def _top_variants(base: Model, source: Format, allowed: list[Mode]) -> Iterator[Model]:
    # A converter that truncates may overflow as toward_zero does, or as the rounding that it meant to do.
    roundings = dict.fromkeys(
        [base.rule if base.rule in ROUNDINGS else allowed[0].rounding, allowed[0].rounding]
    )
    for rounding, policy, early in product(roundings, POLICIES, (False, True)):
        for leeway in leeways(base.target, policy):
            mode = between(source, base.target, Mode(rounding, policy, allowed[0].random_bits, leeway))
            yield replace(base, mode=mode, overflows_early=early)


def _bottom_variants(top: Model, source: Format) -> Iterator[Model]:
    target = top.target
    inputs = (False, True) if source.min_subnormal else (False,)
    outputs = (None, *FLUSHES) if target.min_subnormal else (None,)
    signs = (None, *ZERO_SIGNS) if target.has_negative_zero else (None,)
    variants = sorted(product(outputs, inputs, signs), key=lambda variant: bool(variant[0]) + variant[1])
    for (output, flushes_input, sign), leeway in product(variants, leeways(target, top.mode.overflow)):
        mode = top.mode._replace(leeway=leeway)
        variant = replace(
            top, mode=mode, flushes_input=flushes_input, flushes_output=output, loses_zero_sign=sign
        )
        # The top range has settled its own part of the leeway.
        if (leeway & ~_LOW_LEEWAY) == (top.mode.leeway & ~_LOW_LEEWAY):
            yield variant
