"""Quantizers and dequantizers of integer formats, in plain NumPy. Keywords plant faults in them."""

import numpy as np

F32 = np.float32


def grouped(x, size):
    """The groups of each row on an axis of their own. The last value fills up a short group."""
    size = size or x.shape[1]
    return np.pad(x, ((0, 0), (0, -x.shape[1] % size)), "edge").reshape(len(x), -1, size)


def as_codes(groups, x, dtype):
    return groups.reshape(len(x), -1)[:, : x.shape[1]].astype(int).astype(dtype)


def symmetric(x, size=None, top=127, scale=None, amax=None, rounded=np.rint, clamps=True, guards=True):
    groups = grouped(x.astype(F32), size)
    largest = amax(groups) if amax else np.abs(groups).max(-1)
    scales = (scale(largest) if scale else largest / F32(top)).astype(F32)
    with np.errstate(all="ignore"):
        scales = np.where(scales == 0, F32(1), scales) if guards else scales / scales * scales
        codes = np.nan_to_num(rounded(groups / scales[..., None]))
    return scales, as_codes(codes.clip(-top - 1, top) if clamps else codes, x, "i1")


def asymmetric(x, size=None, low=-128, high=127, includes_zero=True, stored=lambda z: z, nearest=np.rint):
    groups = grouped(x.astype(F32), size)
    least, most = groups.min(-1), groups.max(-1)
    if includes_zero:
        least, most = np.minimum(least, 0), np.maximum(most, 0)
    scales = np.where(most == least, F32(1), (most - least) / F32(high - low))
    zero_points = nearest(low - least / scales).clip(low, high)
    codes = np.rint(groups / scales[..., None]) + zero_points[..., None]
    codes = codes.clip(low, high)
    return scales, as_codes(codes, x, "i1"), stored(zero_points).clip(low, high).astype("i1")


def spread(of_groups, codes, size):
    return of_groups.repeat(size, 1)[:, : codes.shape[1]]


Q4_K = """
def dequantize(b):
    d, dmin = b[:, 0:2].copy().view("f2").astype("f4"), b[:, 2:4].copy().view("f2").astype("f4")
    s, y = b[:, 4:16].astype(int), []
    for j in range(8):
        if j < 4:
            sc, m = s[:, j] & 63, s[:, j + 4] & 63
        else:
            sc = s[:, j + 4] & 15 | s[:, j - 4] >> 6 << 4
            m = s[:, j + 4] >> 4 | s[:, j] >> 6 << 4
        q = b[:, 16 + j // 2 * 32 :][:, :32] >> j % 2 * 4 & 15
        y.append(d * sc[:, None].astype("f4") * q - dmin * m[:, None].astype("f4"))
    return np.hstack(y)
"""
Q6_K = """
def dequantize(b):
    d, sc, y = b[:, 208:210].copy().view("f2").astype("f4"), b[:, 192:208].view("i1"), []
    for j in range(8):
        half, part = j // 4, j % 4
        low = b[:, half * 64 + part % 2 * 32 :][:, :32] >> part // 2 * 4 & 15
        high = b[:, 128 + half * 32 :][:, :32] >> part * 2 & 3
        q = (low | high << 4).astype("f4") - 32
        y.append(d * sc[:, j * 2 :][:, :2].repeat(16, 1) * q)
    return np.hstack(y)
"""
"""Sources of dequantizers of raw blocks, for the tests to mutate."""


def compiled(source):
    names = {"np": np}
    exec(source, names)
    return names["dequantize"]
