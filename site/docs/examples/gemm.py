import numpy as np


def in_tiles(a, b):
    total = np.zeros((len(a), b.shape[1]), np.float32)
    for k in range(0, a.shape[1], 32):
        total += a[:, k : k + 32].astype(np.float32) @ b[k : k + 32].astype(np.float32)
    return total.astype(np.float16)


def whole_tiles_only(a, b):
    length = a.shape[1] // 32 * 32
    return in_tiles(a[:, :length], b[:length])
