import numpy as np


def silu_in_half(x):
    return x / (1 + np.exp(-x))


def silu_in_float32(x):
    return silu_in_half(x.astype(np.float32)).astype(np.float16)
