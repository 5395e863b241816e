"""Searches for the simplest models that give every output of a target.

The faults act on separate ranges of inputs: rounding in the middle, flushing and zeros at the bottom,
overflow at the top. So each range is fitted on its own, and the parts are then tested together.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

from floatproof.arrays.shift import split_at
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.format import Format
from floatproof.exact.mode import POLICIES, ROUNDINGS, STOCHASTIC, Leeway, Mode, Rounding, between, leeways
from floatproof.operations.codes import is_right_nan
from floatproof.operations.reference import Causes
from floatproof.operations.rounding.batch import Roundings
from floatproof.operations.rounding.models import FLUSHES, RULES, TWINS_IF_UNSIGNED, ZERO_SIGNS, RoundingModel

_QUICK_SAMPLE = 512
_LOW_LEEWAY = Leeway.NAN_IF_UNDER | Leeway.NAN_IF_ROUNDED_UNDER


def fit(batch: Roundings, allowed: list[Mode]) -> list[RoundingModel]:
    """The models with the fewest faults that reproduce a batch: several, if it cannot tell them apart."""
    source, to = batch.task.exact_format, batch.task.to
    nan_outputs = batch.outputs[batch.parts.nan]
    loses_nan = to.has_nan and not is_right_nan(nan_outputs, to).all()
    rules = [*RULES] if batch.random is None else [*RULES, *STOCHASTIC]
    if not (to.sign_bits and source.sign_bits):
        rules = [rule for rule in rules if rule not in TWINS_IF_UNSIGNED or rule == allowed[0].rounding]
    found: list[RoundingModel] = []
    for through in (None, *_intermediates(batch.task.exact_bits, to)):
        low, middle, high = _ranges(batch, [format for format in (source, through, to) if format])
        quick = middle[:: len(middle) // _QUICK_SAMPLE + 1]
        for rule in rules:
            base = RoundingModel(to, allowed[0], rule, through, loses_nan=loses_nan)
            if not (base.reproduces(quick) and base.reproduces(middle)):
                continue
            for top in _simplest(_top_variants(base, source, allowed), high, allowed):
                found += _simplest(_bottom_variants(top, source), low, allowed)
    return _simplest(found, batch, allowed)


def explanations(models: list[RoundingModel], allowed: list[Mode]) -> list[Causes]:
    """One for each set of causes among the models."""
    alike: dict[tuple[str, ...], list[RoundingModel]] = {}
    for model in models:
        alike.setdefault(tuple(model.causes(allowed)), []).append(model)
    return [first.causes(allowed, others) for first, *others in alike.values()]


def _simplest(models: Iterable[RoundingModel], batch: Roundings, allowed: list[Mode]) -> list[RoundingModel]:
    """Those with the fewest faults among the models that fit: the first for each set of faults."""
    fitting: dict[object, RoundingModel] = {}
    fewest = None
    for model in sorted(models, key=lambda model: len(model.causes(allowed))):
        causes = model.causes(allowed)
        if fewest is not None and len(causes) > fewest:
            break
        key = (*causes, model.through, model.rule, model.mode.overflow)
        if key not in fitting and model.reproduces(batch):
            fitting[key], fewest = model, len(causes)
    return list(fitting.values())


def _intermediates(exact_bits: int, to: Format) -> list[Format]:
    return [
        format
        for format in builtin_catalog().formats.values()
        if format.has_inf and format.bits >= 16 and to.mantissa_bits < format.mantissa_bits < exact_bits
    ]


def _ranges(batch: Roundings, formats: list[Format]) -> tuple[Roundings, Roundings, Roundings]:
    parts = batch.parts
    # Fixed point has no normal range, so its bottom ends with its first step.
    bottom = max(
        format.min_exponent - (0 if format.exponent_bits else format.mantissa_bits) for format in formats
    )
    low = parts.finite & (parts.exponent < bottom)
    high = ~parts.finite
    for format in formats[1:]:
        high |= split_at(parts, format).rank >= format.max_rank
    return batch[low & ~high], batch[~low & ~high], batch[high]


def _top_variants(base: RoundingModel, source: Format, allowed: list[Mode]) -> Iterator[RoundingModel]:
    # A converter that truncates may overflow as toward_zero does, or as the rounding that it meant to do.
    meant = allowed[0].rounding
    roundings = dict.fromkeys([Rounding(base.rule) if base.rule in ROUNDINGS else meant, meant])
    for rounding, policy, early in product(roundings, POLICIES, (False, True)):
        for leeway in leeways(base.to, policy):
            mode = between(source, base.to, Mode(rounding, policy, allowed[0].random_bits, leeway))
            yield replace(base, mode=mode, overflows_early=early)


def _sides_flushed(variant: tuple[str | None, bool, str | None]) -> int:
    output, flushes_input, _ = variant
    return int(output is not None) + int(flushes_input)


def _bottom_variants(top: RoundingModel, source: Format) -> Iterator[RoundingModel]:
    to = top.to
    inputs = (False, True) if source.min_subnormal else (False,)
    outputs = (None, *FLUSHES) if to.min_subnormal else (None,)
    signs = (None, *ZERO_SIGNS) if to.has_negative_zero else (None,)
    variants = sorted(product(outputs, inputs, signs), key=_sides_flushed)
    for (output, flushes_input, sign), leeway in product(variants, leeways(to, top.mode.overflow)):
        mode = top.mode._replace(leeway=leeway)
        variant = replace(
            top, mode=mode, flushes_input=flushes_input, flushes_output=output, loses_zero_sign=sign
        )
        # The top range has settled its own part of the leeway.
        if (leeway & ~_LOW_LEEWAY) == (top.mode.leeway & ~_LOW_LEEWAY):
            yield variant
