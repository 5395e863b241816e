import numpy as np


def through_float32(a, b, c):
    return (a.astype(np.float32) * b + c).astype(np.float16)


def through_float64(a, b, c):
    return (a.astype(np.float64) * b + c).astype(np.float16)
