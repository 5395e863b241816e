"""Converters in float64 arithmetic that share no code with Floatproof: right ones, and one for each fault."""

from fractions import Fraction
from functools import cache

import numpy as np

import floatproof
from tests import oracle

TIES = {
    "nearest_even": lambda n, negative: n % 2 == 1,
    "nearest_away": lambda n, negative: True,
    "ties_to_zero": lambda n, negative: False,
    "ties_to_odd": lambda n, negative: n % 2 == 0,
    "ties_up": lambda n, negative: ~negative,
}


class Converter:
    """Right, unless a subclass overrides one of its steps."""

    def __init__(self, name, rounding="nearest_even", policy="nonsaturating"):
        self.f, self.rounding, self.policy = floatproof.get_format(name), rounding, policy
        self.listed = oracle.listed(self.f)
        self.grid = np.array([float(m) for m in self.listed.grid[False]])
        self.max, self.min_normal = self.grid[-2], 2.0 ** (self.f.has_zero - self.f.bias)
        self.nan = max(self.listed.nans, default=0)
        self.sign = 2 ** (oracle.width(self.f) - 1) * self.f.sign_bits
        self.for_overflow, self.for_infinity = map(self.in_both_signs, (Fraction(10) ** 400, oracle.INF))

    def __call__(self, x):
        values = (x.astype(np.uint32) << 16).view(np.float32) if x.dtype == np.uint16 else x
        values = self.read(values.astype(np.float64), x)
        negative, size = np.signbit(values), np.abs(values)
        below = np.clip(np.searchsorted(self.grid, size, side="right") - 1, 0, len(self.grid) - 2)
        fraction = self.fraction((size - self.grid[below]) / (self.grid[below + 1] - self.grid[below]), below)
        index = self.index(below + self.up(np.minimum(fraction, 1), below, negative), below, size)
        codes = self.signed(np.minimum(index, len(self.grid) - 2), negative)
        codes = np.where(self.overflows(index, size), self.for_overflow[negative * 1], codes)
        codes = np.where(np.isinf(size), self.for_infinity[negative * 1], codes)
        codes[np.isnan(values)] = self.nan
        return self.write(codes, values, x)

    def in_both_signs(self, magnitude):
        mode = self.rounding if self.rounding in oracle.ROUNDINGS else "nearest_even"
        answers = [self.listed.encode(negative, magnitude, mode, self.policy) for negative in (False, True)]
        return np.array([self.nan if isinstance(answer, str) else answer for answer in answers])

    def read(self, values, x):
        return values

    def fraction(self, fraction, below):
        return fraction

    def up(self, fraction, below, negative):
        if self.rounding in TIES:
            return (fraction > 0.5) | ((fraction == 0.5) & TIES[self.rounding](below, negative))
        away = {"toward_zero": False, "toward_positive": ~negative, "toward_negative": negative}
        return (fraction == 1) | ((fraction > 0) & away.get(self.rounding, below % 2 == 0))

    def index(self, index, below, size):
        return index

    def overflows(self, index, size):
        return index == len(self.grid) - 1

    def signed(self, index, negative):
        return index + self.sign * (negative & ((index > 0) | (self.sign not in self.listed.nans)))

    def write(self, codes, values, x):
        return codes


def faulty(name, rounding="nearest_even", policy="nonsaturating", **steps):
    return type("Faulty", (Converter,), steps)(name, rounding, policy)


def bits(x):
    return x.view(f"u{x.itemsize}")


def through(dtype):
    return {"read": lambda self, values, x: values.astype(dtype).astype(np.float64)}


def without_bit(position):
    """One bit of the source does not reach the sticky bit."""

    def read(self, values, x):
        cleared = (bits(x) & ~bits(x).dtype.type(1 << position)).view(x.dtype).astype(np.float64)
        return np.where(np.isfinite(values), cleared, values)

    return {"read": read}


def sticky_lost_in_subnormals(self, fraction, below):
    return np.where(self.grid[below] < self.min_normal, np.floor(fraction * 64) / 64, fraction)


def carry_lost_into(binade):
    """Rounding up into one binade, or into any, wraps the mantissa instead."""

    def index(self, index, below, size):
        size = 2**self.f.mantissa_bits
        carries = (index > below) & (index % size == 0) & (binade is None or index // size == binade)
        carries &= index < len(self.grid) - 1
        return np.where(carries, index - size, index)

    return {"index": index}


def shift_wraps_at(exponent):
    def read(self, values, x):
        return np.where(np.frexp(values)[1] == exponent, np.frexp(values)[0], values)

    return {"read": read}


def nan_lost_if(payload):
    def read(self, values, x):
        lost = np.isnan(values) & payload(bits(x) & (1 << np.finfo(x.dtype).nmant) - 1, np.signbit(values))
        return np.where(lost, 1.0, values)

    return {"read": read}


FLUSH_INPUT = {"read": lambda self, values, x: np.where(abs(x) < np.finfo(x.dtype).tiny, values * 0, values)}
FLUSH_BEFORE = {"index": lambda self, index, below, size: np.where(size < self.min_normal, 0, index)}
FLUSH_AFTER = {
    "index": lambda self, index, below, size: np.where(self.grid[index] < self.min_normal, 0, index)
}
EARLY_OVERFLOW = {"overflows": lambda self, index, size: size > self.max}
LATE_OVERFLOW = {"overflows": lambda self, index, size: size >= self.grid[-1]}
TOP_BINADE_SATURATES = {
    "index": lambda self, index, below, size: np.where(
        size >= 2.0 ** np.floor(np.log2(self.max)), np.maximum(index, len(self.grid) - 2), index
    )
}
ZERO_IS_POSITIVE = {"signed": lambda self, index, negative: index + self.sign * (negative & (index > 0))}
ZERO_KEEPS_SIGN_BIT = {"signed": lambda self, index, negative: index + self.sign * negative}
MINUS_ZERO_INPUT_LOST = {"read": lambda self, values, x: values + 0.0}


def by_position(right, wrong, where):
    """`where` gets the lane numbers and the array."""
    return lambda x: np.where(where(np.arange(len(x)), x), wrong(x), right(x))


@cache
def _exponent(amax, element, rule):
    return oracle.mx_scale(Fraction(amax), floatproof.get_format(element), rule) if amax else -127


class Quantizer:
    def __init__(self, name, rule="floor", element=None):
        self.block, self.rule = floatproof.get_format(name), rule
        self.element = element or Converter(self.block.element, policy="saturate")

    def __call__(self, x):
        x = x.astype(np.float64)
        finite = np.isfinite(x).all(axis=1)
        scales = np.where(finite, self.scales(self.amax(np.where(finite[:, None], x, 0))), 255)
        scaled = np.where(finite[:, None], x, 0) / 2.0 ** (scales[:, None] - 127.0)
        if self.block.element.twos_complement:
            return scales, np.clip(np.rint(scaled * 64), -128, 127).astype(np.int8)
        return scales, self.arrange(self.element(scaled.ravel()).reshape(x.shape))

    def amax(self, x):
        return np.abs(x).max(axis=1)

    def exponents(self, amax):
        return np.array([_exponent(a, self.block.element.name, self.rule) for a in amax.tolist()], int)

    def scales(self, amax):
        return np.clip(self.exponents(amax), -127, 127) + 127

    def arrange(self, codes):
        return codes


def faulty_quantizer(name, rule="floor", element=None, **steps):
    return type("Faulty", (Quantizer,), steps)(name, rule, element)
