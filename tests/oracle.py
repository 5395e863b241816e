"""An oracle that shares no code with the engine: it lists a format's values, and searches the list.

It reads only a format's declared layout, and follows the manual's definitions word by word.
"""

from bisect import bisect_left
from fractions import Fraction
from functools import cache, cached_property, lru_cache
from itertools import groupby

ROUNDINGS = ["nearest_even", "nearest_away", "toward_zero", "toward_positive", "toward_negative", "to_odd"]
POLICIES = ["nonsaturating", "saturate", "saturate_keep_inf"]
INF = float("inf")


def width(f):
    return f.sign_bits + f.exponent_bits + f.mantissa_bits


def unsigned_value(f, field):
    exponent, mantissa = divmod(field, 2**f.mantissa_bits)
    if exponent == 0 and f.has_zero:
        steps, power = mantissa, 1 - f.bias - f.mantissa_bits
    else:
        steps, power = 2**f.mantissa_bits + mantissa, exponent - f.bias - f.mantissa_bits
    return Fraction(steps * 2**power) if power >= 0 else Fraction(steps, 2**-power)


def decode(f, code):
    """(negative, magnitude), where a magnitude is a Fraction, INF or None for NaN."""
    half = 2 ** (f.exponent_bits + f.mantissa_bits)
    negative, field = code >= half, code % half
    if f.twos_complement:
        return negative, abs(code - 2 * half * negative) * unsigned_value(f, 1)
    if f.specials == "ieee" and field >> f.mantissa_bits == 2**f.exponent_bits - 1:
        return negative, None if field % 2**f.mantissa_bits else INF
    if f.specials in ("fnuz", "p3109") and code == half:
        return negative, None
    if (f.specials == "nan_only" or (f.specials == "p3109" and not f.sign_bits)) and field == half - 1:
        return negative, None
    if f.specials == "p3109" and field == half - 2 + f.sign_bits:
        return negative, INF
    return negative, unsigned_value(f, field)


class Listed:
    def __init__(self, f):
        self.f = f
        self.neighbours = lru_cache(maxsize=1)(self.search)
        self.code = {}
        self.nans = set()
        for code in range(2 ** width(f)):
            negative, magnitude = decode(f, code)
            if magnitude is None:
                self.nans.add(code)
            else:
                self.code[negative, magnitude] = code
        # For each sign: the finite magnitudes, and the first one past them.
        self.grid = {}
        for sign in (False, True):
            finite = [m for negative, m in self.code if m is not INF and (negative == sign or not m)]
            finite = [m for m, _ in groupby(sorted(finite))]
            self.grid[sign] = [*finite, unsigned_value(f, len(finite))]

    @cached_property
    def floats(self):
        """The positive grid in float64."""
        return [float(m) for m in self.grid[False]]

    def encode(self, negative, magnitude, rounding="nearest_even", policy="saturate"):
        """A code, "nan" or "any"."""
        f, grid = self.f, self.grid[negative]
        if magnitude is None:
            return "nan" if self.nans else "any"
        if (negative and magnitude and not f.sign_bits) or (magnitude == 0 and not f.has_zero):
            return "any"
        if magnitude == 0:
            return self.code.get((negative, 0), 0)
        largest = self.code.get((negative, grid[-2]))
        beyond = self.code.get((negative, INF), "nan" if self.nans else largest)
        if magnitude == INF:
            return largest if policy == "saturate" else beyond
        low, high, to_low, to_high = self.neighbours(negative, magnitude)
        even, odd = (low, high) if low % 2 == 0 else (high, low)
        index = {
            "nearest_even": even if to_low == to_high else low if to_low < to_high else high,
            "nearest_away": low if to_low < to_high else high,
            "toward_zero": low,
            "toward_positive": low if negative else high,
            "toward_negative": high if negative else low,
            "to_odd": odd,
        }[rounding]
        if index < len(grid) - 1:
            return self.code.get((negative, grid[index]), 0)
        inward = rounding in ("toward_zero", "to_odd", "toward_positive" if negative else "toward_negative")
        return largest if inward or policy != "nonsaturating" else beyond

    def search(self, negative, magnitude):
        grid = self.grid[negative]
        high = min(bisect_left(grid, magnitude), len(grid) - 1)
        low = high if grid[high] <= magnitude or high == 0 else high - 1
        return low, high, magnitude - grid[low], grid[high] - magnitude

    def accepts(self, code, answer):
        return answer == "any" or (code in self.nans if answer == "nan" else code == answer)


listed = cache(Listed)


def mx_scale(amax, element, rule):
    """The exponent of an MX scale before clamping, from the formulas of the OCP specification and torchao."""

    def floor_log2(x):
        exponent = x.numerator.bit_length() - x.denominator.bit_length() + 1
        while Fraction(2) ** exponent > x:
            exponent -= 1
        return exponent

    def ceil_log2(x):
        return -floor_log2(1 / x)

    *_, second, largest, _ = listed(element).grid[False]
    emax = floor_log2(largest)
    step = (largest - second) * Fraction(2) ** (floor_log2(amax) - emax)
    rounded = round(amax / step) * step
    if rule == "even_v1_1":
        exponent = floor_log2(amax) - emax
        return exponent + (rounded > largest * Fraction(2) ** exponent)
    return {
        "floor": floor_log2(amax) - emax,
        "ceil": ceil_log2(amax) - emax,
        "rceil": ceil_log2(amax / largest),
        "even": floor_log2(rounded) - emax,
    }[rule]
