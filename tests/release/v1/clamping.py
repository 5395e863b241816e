import ml_dtypes
import numpy as np


def encode(codes):
    """TF32 to E4M3FNUZ. It clamps too low, and not at all just above the range."""
    x = (codes.astype(np.uint32) << 13).view(np.float32)
    clamped = np.where(abs(x) < 256, x, np.clip(x, -224, 224))
    return clamped.astype(ml_dtypes.float8_e4m3fnuz).view(np.uint8)
