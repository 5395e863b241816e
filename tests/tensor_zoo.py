"""Quantizers of whole tensors as people write them, in NumPy and ml_dtypes. A fault replaces one step."""

import ml_dtypes
import numpy as np

F32, BF16 = np.float32, ml_dtypes.bfloat16
E4M3, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn
ROW, TENSOR, GROUPS, TILES = (1, None), (None, None), (1, 128), (128, 128)


def padded(scales):
    return np.pad(scales, ((0, -len(scales) % 128), (0, -scales.shape[1] % 4)))


def swizzled(scales):
    """By reshaping, as torchao does it."""
    whole = padded(scales)
    return whole.reshape(len(whole) // 128, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4).ravel()


class Fp8:
    def __init__(self, extent=ROW, element=E4M3):
        self.extent, self.element, self.top = extent, element, F32(ml_dtypes.finfo(element).max)

    def __call__(self, x):
        with np.errstate(all="ignore"):
            x = self.read(x)
            amax = self.amax(x)
            scales = self.scales(amax)
            return self.store(scales), self.cast(self.divide(x, self.spread(scales, x), self.spread(amax, x)))

    def read(self, x):
        return x.astype(F32)

    def sides(self, x):
        return [side or length for side, length in zip(self.extent, x.shape, strict=True)]

    def amax(self, x):
        height, width = self.sides(x)
        across = np.maximum.reduceat(np.abs(x), np.arange(0, x.shape[1], width), axis=1)
        return np.maximum.reduceat(across, np.arange(0, len(x), height), axis=0)

    def spread(self, of_blocks, x):
        height, width = self.sides(x)
        return of_blocks[np.arange(len(x))[:, None] // height, np.arange(x.shape[1]) // width]

    def scales(self, amax):
        return np.maximum(amax, F32(1e-12)) / self.top

    def divide(self, x, scales, amax):
        return x / scales

    def cast(self, quotients):
        return np.clip(quotients, -self.top, self.top).astype(self.element).view(np.uint8)

    def store(self, scales):
        return scales


class Mx(Fp8):
    """The floor rule."""

    def __init__(self, extent=(1, 32), element=E2M1):
        super().__init__(extent, element)

    def read(self, x):
        return x.astype(np.float64)

    def scales(self, amax):
        exponents = np.where(amax > 0, np.frexp(amax)[1] - np.frexp(self.top)[1], -127)
        return np.where(np.isfinite(amax), 2.0 ** np.clip(exponents, -127, 127), np.nan)

    def cast(self, quotients):
        return super().cast(np.nan_to_num(quotients).astype(F32))

    def store(self, scales):
        return np.where(np.isnan(scales), 255, np.frexp(scales)[1] + 126).astype(np.uint8)


class Nvfp4(Fp8):
    """It derives its tensor scale, unless it is given one."""

    def __init__(self, fixed=None):
        super().__init__((1, 16), E2M1)
        self.fixed = fixed

    def __call__(self, x):
        with np.errstate(all="ignore"):
            self.tensor = F32(self.fixed or self.derive(np.abs(self.read(x)).max()))
        return super().__call__(x) if self.fixed else (*super().__call__(x), self.publish(self.tensor))

    def derive(self, amax):
        return max(amax / F32(2688), F32(1e-20))

    def publish(self, tensor):
        return tensor

    def scales(self, amax):
        return self.clamp(amax / self.tensor / 6).astype(E4M3).astype(F32)

    def clamp(self, wanted):
        return np.clip(wanted, 2.0**-9, 448)

    def divide(self, x, scales, amax):
        return x / self.tensor / scales

    def store(self, scales):
        return scales.astype(E4M3).view(np.uint8) & 0x7F


def variant(base, *arguments, **steps):
    return type("Variant", (base,), steps)(*arguments)


def then(quantizer, change):
    """`change` gets the outputs, and gives others."""
    return lambda x: change(*quantizer(x))


def across_rows(quantizer):
    def quantize(x):
        scales, codes, *rest = quantizer(x.reshape(1, -1))
        return scales, codes.reshape(x.shape), *rest

    return quantize


def with_strides(quantizer, steps):
    """It reads from the view's first value, by what `steps` makes of the shape and the true steps."""

    def quantize(x):
        if min(x.strides) < 0:
            return quantizer(x)
        wanted = steps(x.shape, [stride // x.itemsize for stride in x.strides])
        return quantizer(np.lib.stride_tricks.as_strided(x, x.shape, [step * x.itemsize for step in wanted]))

    return quantize
