import numpy as np


def int8_rows(x, rounded=np.rint):
    scales = np.abs(x).max(axis=1, keepdims=True) / np.float32(127)
    scales[scales == 0] = 1
    return scales, rounded(x / scales).astype(np.int8)


def int8_rows_with_a_cast(x):
    return int8_rows(x, np.trunc)


def from_q4_0(blocks):
    d = blocks[:, :2].copy().view(np.float16).astype(np.float32)
    q = np.hstack([blocks[:, 2:] & 15, blocks[:, 2:] >> 4])
    return d * (q.astype(np.float32) - 8)
