import struct

import numpy as np


def pack(x):
    return np.frombuffer(struct.pack(f"={len(x)}e", *x.tolist()), np.uint16)


def unpack(x):
    return np.array(struct.unpack(f"={len(x)}e", x.tobytes()))
