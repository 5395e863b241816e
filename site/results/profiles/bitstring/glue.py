import bitstring
import numpy as np


class Dtype:
    def __init__(self, name):
        self.name, self.bits = name, len(bitstring.Bits(**{name: 1.0}))

    def encode(self, x):
        return np.array([bitstring.Bits(**{self.name: value}).u for value in x.tolist()])

    def decode(self, x):
        codes = x.view(f"u{x.itemsize}")
        return np.array(
            [getattr(bitstring.Bits(u=code, length=self.bits), self.name) for code in codes.tolist()]
        )


float16, bfloat, mxint = Dtype("f16"), Dtype("bfloat"), Dtype("mxint")
e4m3mxfp_saturate, e4m3mxfp_overflow = Dtype("e4m3mxfp_saturate"), Dtype("e4m3mxfp_overflow")
e5m2mxfp_saturate, e5m2mxfp_overflow = Dtype("e5m2mxfp_saturate"), Dtype("e5m2mxfp_overflow")
e2m3mxfp, e3m2mxfp, e2m1mxfp = Dtype("e2m3mxfp"), Dtype("e3m2mxfp"), Dtype("e2m1mxfp")
