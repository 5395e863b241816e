"""A right E5M2 FMA that needs no slow import. E5M2 is the top half of a float16."""

import numpy as np

VALUES = (np.arange(256, dtype=np.uint16) << 8).view(np.float16).astype(np.float64)


def fused(a, b, c):
    exact = VALUES[a] * VALUES[b] + VALUES[c]
    step = np.maximum(np.frexp(exact)[1], -13) - 3
    rounded = np.ldexp(np.rint(np.ldexp(exact, -step)), step)
    return rounded.astype(np.float16).view(np.uint16) >> 8
