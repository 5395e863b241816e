"""Casts every float32 to E4M3FN and checks nothing."""

import ml_dtypes
import numpy as np

CHUNK = 1 << 17
offsets, inputs = np.arange(CHUNK, dtype=np.uint32), np.empty(CHUNK, np.uint32)
with np.errstate(all="ignore"):
    for first in range(0, 1 << 32, CHUNK):
        np.add(offsets, first, inputs).view(np.float32).astype(ml_dtypes.float8_e4m3fn)
