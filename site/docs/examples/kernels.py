import numpy as np


def in_groups(a, b, c):
    """Eight products at a time, each cut to 20 bits below the largest term."""
    products, total = a.astype(np.float64) * b, c
    for start in range(0, a.shape[1], 8):
        terms = np.column_stack([products[:, start : start + 8], total])
        exponent = np.frexp(np.abs(terms).max(axis=1, keepdims=True))[1] - 1
        grid = 2.0 ** (exponent - 20)
        total = (np.trunc(terms / grid) * grid).sum(axis=1).astype(np.float32)
    return total


def in_float32(a, b, c):
    return (a.astype(np.float32) * b).sum(axis=1) + c


def without_its_tail(a, b, c):
    whole = a.shape[1] // 8 * 8
    return in_float32(a[:, :whole], b[:, :whole], c)
