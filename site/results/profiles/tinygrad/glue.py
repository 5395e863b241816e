import numpy as np
from tinygrad import Tensor, dtypes


def run(x, kernel):
    """It compiles a kernel for each length, so arrays are padded to a few."""
    padded = np.resize(x, max(128, 1 << len(x).bit_length()))
    return kernel(Tensor(padded, device="CPU")).numpy()[: len(x)]


class Dtype:
    def __init__(self, dtype):
        self.dtype, self.code = dtype, {1: dtypes.uint8, 2: dtypes.uint16}[dtype.itemsize]

    def encode(self, x):
        return run(x, lambda tensor: tensor.cast(self.dtype).bitcast(self.code))

    def decode(self, codes):
        return run(codes, lambda tensor: tensor.bitcast(self.dtype).cast(dtypes.float32))


half, bfloat16 = Dtype(dtypes.half), Dtype(dtypes.bfloat16)
fp8e4m3, fp8e4m3fnuz = Dtype(dtypes.fp8e4m3), Dtype(dtypes.fp8e4m3fnuz)
fp8e5m2, fp8e5m2fnuz = Dtype(dtypes.fp8e5m2), Dtype(dtypes.fp8e5m2fnuz)
