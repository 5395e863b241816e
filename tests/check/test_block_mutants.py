"""A mutation test: an integer quantizer, as hardware has it, with one constant changed at a time.

A mutant counts as wrong only where random blocks, which owe nothing to Floatproof, show that it is.
"""

import random
from dataclasses import dataclass, replace

import numpy as np
import pytest

from floatproof import check
from tests.support import quick_for

ELEMENTS = {"mxfp4": (4, 1, 0, 2, 0x7), "mxfp6_e3m2": (6, 2, -2, 4, 0x1F), "mxfp8_e4m3": (8, 3, -6, 8, 0x7E)}
"""Bits, mantissa bits, the lowest and highest exponent, and the largest code."""
ALL = (1 << 24) - 1
MUTANTS = 16


@dataclass(frozen=True)
class Quantizer:
    name: str
    steps_above: int
    """The mantissa of amax past which the scale goes up."""
    amax_mask: int = ALL
    element_mask: int = ALL
    lowest_scale: int = 0
    clamp_error: int = 0
    ties_away: bool = False
    signed_zero: bool = True
    skipped_lane: int = -1
    only_at_scale: int | None = None
    only_in_lane: int | None = None

    def __call__(self, x):
        bits = x.view(np.uint32).astype(np.int64)
        scales = self.scales(np.where(np.arange(32) == self.skipped_lane, 0, bits & 0x7FFFFFFF).max(axis=1))
        codes = self.elements(bits, scales)
        if self.only_at_scale is not None or self.only_in_lane is not None:
            here = (scales == self.only_at_scale)[:, None] | (np.arange(32) == self.only_in_lane)
            codes = np.where(here, codes, Quantizer(self.name, self.steps_above).elements(bits, scales))
        return np.where(np.isfinite(x).all(axis=1), scales, 255), codes

    def scales(self, amax):
        steps = (amax & 0x7FFFFF & self.amax_mask) > self.steps_above
        return np.maximum((amax >> 23) + steps - ELEMENTS[self.name][3], self.lowest_scale)

    def elements(self, bits, scales):
        width, mantissa_bits, lowest, _, largest = ELEMENTS[self.name]
        field = (bits >> 23) & 255
        significand = ((bits & 0x7FFFFF) | np.where(field, 1 << 23, 0)) & self.element_mask
        exponent = np.maximum(field, 1) - scales[:, None]
        binade = np.maximum(exponent + np.frexp(significand)[1] - 24, lowest)
        shift = np.clip(23 - mantissa_bits + binade - exponent, 1, 40)
        kept, rest, half = significand >> shift, significand & ((1 << shift) - 1), 1 << (shift - 1)
        kept += (rest > half) | ((rest == half) & (self.ties_away | (kept % 2 == 1)))
        rank = np.minimum(((binade - lowest) << mantissa_bits) + kept, largest + self.clamp_error)
        rank[significand == 0] = 0
        return rank | np.where((rank > 0) | self.signed_zero, (bits >> 31) << (width - 1), 0)


def right(name, rule):
    _, mantissa_bits, _, _, largest = ELEMENTS[name]
    top_mantissa = (largest % (1 << mantissa_bits)) << (23 - mantissa_bits)
    half_step = 1 << (22 - mantissa_bits)
    return Quantizer(
        name, {"floor": 0x7FFFFF, "ceil": 0, "rceil": top_mantissa, "even": 0x7FFFFF - half_step}[rule]
    )


def mutant(original, draw):
    in_elements = draw.choice(
        [
            {"element_mask": ALL ^ (1 << draw.randrange(23))},
            {"ties_away": True},
            {"signed_zero": False},
            {"clamp_error": -1},
        ]
    )
    changes = [
        {"amax_mask": ALL ^ (1 << draw.randrange(23))},
        {"steps_above": original.steps_above + draw.choice([1, -1]) * (1 << draw.randrange(22))},
        draw.choice([{"lowest_scale": 1}, {"skipped_lane": draw.randrange(32)}, in_elements]),
        {"ties_away": True, "only_at_scale": draw.randrange(240)},
        in_elements | {"only_at_scale": draw.randrange(240)},
        in_elements | {"only_in_lane": draw.randrange(32)},
    ]
    return replace(original, **draw.choice(changes))


def witnesses(mutated, rng):
    """Few set bits often make a tie, or a threshold's neighbour. They gather at a faulty scale."""
    shape = (1500, 32)
    top = rng.integers(1, 255, (shape[0], 1))
    if mutated.only_at_scale is not None:
        top[:] = mutated.only_at_scale + ELEMENTS[mutated.name][3]
    below = np.where(rng.random((shape[0], 1)) < 0.5, rng.integers(0, 4, shape), rng.integers(0, 99, shape))
    mantissa = (rng.integers(0, 16, shape) << 19) + rng.integers(-1, 2, shape) * (
        1 << rng.integers(0, 23, shape)
    )
    fields = np.maximum(top - below, 0)
    return (
        ((rng.integers(0, 2, shape) << 31) | (fields << 23) | (mantissa & 0x7FFFFF)).astype("u4").view("f4")
    )


@pytest.mark.parametrize("rule", quick_for(["rceil"], ["floor", "ceil", "rceil", "even"]))
@pytest.mark.parametrize("name", quick_for(["mxfp4"], ELEMENTS))
def test_every_wrong_mutant_is_caught(name, rule, only_the_verdict):
    original, draw, rng = right(name, rule), random.Random(name + rule), np.random.default_rng(0)
    assert check(original, "float32", name, scale_rule=rule)
    wrong = []
    for _ in range(MUTANTS):
        mutated = mutant(original, draw)
        blocks = witnesses(mutated, rng)
        if not all(map(np.array_equal, original(blocks), mutated(blocks))):
            wrong.append(mutated)
    assert len(wrong) > MUTANTS // 3
    assert [mutated for mutated in wrong if check(mutated, "float32", name, scale_rule=rule)] == []
