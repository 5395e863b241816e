import numpy as np

import floatproof


def by_row(x, floor=1e-12):
    scales = np.maximum(np.abs(x).max(axis=1, keepdims=True), floor) / np.float32(448)
    return scales, floatproof.encode_array(x / scales, "e4m3fn")


def without_a_floor(x):
    return by_row(x, floor=0)
