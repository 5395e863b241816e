import numpy as np
from apytypes import APyFloatArray, QuantizationMode


def held(x, exponent_bits, mantissa_bits):
    return APyFloatArray.from_bits(
        np.ascontiguousarray(x).view(f"u{x.itemsize}"), exponent_bits, mantissa_bits
    )


class Format:
    def __init__(self, *widths):
        self.widths = widths

    def encode(self, x, mode=QuantizationMode.TIES_EVEN):
        source = np.finfo(x.dtype)
        return held(x, source.nexp, source.nmant).cast(*self.widths, quantization=mode).to_bits(numpy=True)

    def nearest_away(self, x):
        return self.encode(x, QuantizationMode.TIES_AWAY)

    def toward_zero(self, x):
        return self.encode(x, QuantizationMode.TO_ZERO)

    def toward_positive(self, x):
        return self.encode(x, QuantizationMode.TO_POS)

    def decode(self, x):
        return held(x, *self.widths).to_numpy()

    def add(self, a, b):
        return (held(a, *self.widths) + held(b, *self.widths)).to_bits(numpy=True)

    def mul(self, a, b):
        return (held(a, *self.widths) * held(b, *self.widths)).to_bits(numpy=True)

    def div(self, a, b):
        return (held(a, *self.widths) / held(b, *self.widths)).to_bits(numpy=True)


float16, bfloat16, e5m2 = Format(5, 10), Format(8, 7), Format(5, 2)
