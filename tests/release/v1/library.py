"""The converters that the files beside this one were recorded with."""

import numpy as np


def to_half(x):
    return x.astype(np.float16)


def chopped(x):
    return np.where(np.isnan(x), 0x7FC0, x.view(np.uint32) >> 16)


def wrong_at_three(x):
    import ml_dtypes

    return np.where(x == 3, 0, x.astype(ml_dtypes.float8_e5m2).view(np.uint8))


def from_fp7(codes):
    exponent, mantissa = (codes.astype(int) >> 3) & 7, codes & 7
    size = np.where(exponent == 0, mantissa / 32, (8 + mantissa) * 2.0 ** (exponent - 6))
    size[(codes & 63) == 63] = np.nan
    return np.where(codes & 64, -size, size).astype(np.float32)


def _mxfp4(blocks, exponents):
    import ml_dtypes

    scaled = blocks.astype(np.float64) / 2.0 ** exponents[:, None]
    codes = scaled.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    return np.where(np.isfinite(blocks).all(axis=1), exponents + 127, 255), codes


def no_smallest_scale(blocks):
    exponents = np.frexp(np.abs(blocks).max(axis=1))[1] - 3
    return _mxfp4(blocks, np.clip(exponents, -126, 127))


def rceil_from_a_quotient(blocks):
    fraction, exponents = np.frexp(np.abs(blocks).max(axis=1) / np.float32(6))
    exponents = np.where(fraction == 0, -127, exponents - (fraction == 0.5))
    return _mxfp4(blocks, np.clip(exponents, -127, 127))
