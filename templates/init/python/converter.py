"""Replace these bodies with calls to your own code.

A function gets a 1-D NumPy array: floats for float64, float32 and float16, and for any other format its
codes, which are the bit patterns as unsigned integers. It returns codes, or an array or tensor of the
result's type.
"""

import numpy as np


def to_bfloat16(x):
    bits = x.view(np.uint32)
    nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(x), 0x7FC0, nearest_even)


def from_bfloat16(codes):
    return (codes.astype(np.uint32) << 16).view(np.float32)
