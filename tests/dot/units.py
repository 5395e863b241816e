"""Dot products as a user would write them, from the published model. They share no code with the product."""

from dataclasses import dataclass
from fractions import Fraction

import ml_dtypes
import numpy as np

TYPES = {
    "float32": np.float32,
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "e4m3fn": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m3fn": ml_dtypes.float6_e2m3fn,
    "e3m2fn": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
}
BLOCKS = {"mxfp4": ("fp4", "e8m0", 32), "mxfp8_e4m3": ("e4m3fn", "e8m0", 32), "nvfp4": ("fp4", "e4m3fn", 16)}
TO_INTEGER = {"toward_zero": np.trunc, "nearest_even": np.rint, "toward_negative": np.floor}


def values(codes, format):
    return codes.view(TYPES[format]).astype(np.float64)


def exponents(numbers, format):
    least = ml_dtypes.finfo(TYPES[format]).minexp
    return np.maximum(np.frexp(numbers)[1] - 1, least)


def nearest(exact, dtype):
    """A fraction rounded to nearest even, as a float. Past the largest value it is infinite."""
    info = ml_dtypes.finfo(dtype)
    exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    step = Fraction(2) ** (max(exponent - (abs(exact) < Fraction(2) ** exponent), info.minexp) - info.nmant)
    rounded = round(exact / step) * step
    return float(rounded) if abs(rounded) <= float(info.max) else np.copysign(np.inf, float(rounded))


@dataclass
class Unit:
    """The model of Khattak and Mikaitis."""

    source: str
    group: int
    fraction_bits: int
    rounding: str = "toward_zero"
    to: str = "float32"
    cut: str = "toward_zero"
    mantissa_bits: int | None = None
    c_last: bool = False
    lanes: object = None

    def __call__(self, a, b, c):
        a, b, c = values(a, self.source), values(b, self.source), values(c, self.to)
        if self.lanes is not None:
            a, b = a[:, self.lanes], b[:, self.lanes]
        products, places = a * b, exponents(a, self.source) + exponents(b, self.source)
        total = np.zeros_like(c) if self.c_last else c
        kept = self.mantissa_bits or ml_dtypes.finfo(TYPES[self.to]).nmant
        for start in range(0, a.shape[1], self.group):
            terms = np.column_stack([products[:, start : start + self.group], total])
            own = np.column_stack([places[:, start : start + self.group], exponents(total, self.to)])
            grid = 2.0 ** (np.where(terms == 0, -500, own).max(axis=1) - self.fraction_bits)
            exact = TO_INTEGER[self.cut](terms / grid[:, None]).sum(axis=1) * grid
            step = 2.0 ** (exponents(exact, self.to) - kept)
            total = (TO_INTEGER[self.rounding](exact / step) * step).astype(TYPES[self.to]).astype(np.float64)
        total = total.astype(TYPES[self.to])
        return total + c.astype(total.dtype) if self.c_last else total


def in_float32(source, to="float32", change=lambda a, b, c: (a, b, c)):
    """NumPy's own order of summing, which no unit has."""

    def dot(a, b, c):
        a, b, c = change(values(a, source), values(b, source), values(c, to))
        return ((a * b).astype(np.float32).sum(axis=1) + c.astype(np.float32)).astype(TYPES[to])

    return dot


def on_blocks(format, products=lambda a, b: a * b, change=lambda a_scales, b_scales: (a_scales, b_scales)):
    element, scale, size = BLOCKS[format]

    def dot(a_scales, a, b_scales, b, c):
        sums = products(values(a, element), values(b, element)).reshape(len(c), -1, size).sum(axis=2)
        first, second = change(values(a_scales, scale), values(b_scales, scale))
        return (sums.astype(np.float32) * first.astype(np.float32) * second.astype(np.float32)).sum(
            axis=1
        ) + c

    return dot
