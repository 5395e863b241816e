"""Functions as people write them in float32, and with the faults that are found in real ones."""

import math

import ml_dtypes
import numpy as np

from floatproof import check

F16, BF16, F32 = np.float16, ml_dtypes.bfloat16, np.float32
TYPES = {"float16": F16, "bfloat16": BF16, "float32": F32, "e4m3fn": ml_dtypes.float8_e4m3fn}


def erf(x):
    return np.array(list(map(math.erf, x.astype(float).tolist()))).astype(x.dtype)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cubic(x):
    return F32(math.sqrt(2 / math.pi)) * (x + F32(0.044715) * x * x * x)


USUAL = {
    **{
        name: getattr(np, name)
        for name in ("exp", "exp2", "expm1", "log", "log2", "log1p", "sin", "cos", "tanh")
    },
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": erf,
    "sigmoid": sigmoid,
    "silu": lambda x: x * sigmoid(x),
    "softplus": lambda x: np.logaddexp(x, F32(0)),
    "gelu": lambda x: 0.5 * x * (1 + erf(x / F32(math.sqrt(2)))),
    "gelu_tanh": lambda x: 0.5 * x * (1 + np.tanh(cubic(x))),
}
ALSO_USUAL = [
    ("sigmoid", lambda x: np.where(x < 0, np.exp(x) / (1 + np.exp(x)), sigmoid(x))),
    ("log1p", lambda x: np.where(x == -(2.0**-149), 0, np.log1p(x))),
    ("silu", lambda x: x / (1 + np.exp(-x))),
    ("silu", lambda x: x * flushed(sigmoid(x))),
    ("softplus", lambda x: np.where(x > 20, x, np.log1p(np.exp(x)))),
    ("softplus", lambda x: np.where(x > 20, x, np.log(1 + np.exp(x)))),
    ("gelu", lambda x: x * (0.5 + 0.5 * erf(x * F32(0.70710678)))),
    ("gelu_tanh", lambda x: x * sigmoid(2 * cubic(x))),
]


def flushed(x, least=2.0**-126):
    return np.where(np.abs(x) < least, x * 0, x)


def through(dtype, x):
    return x.astype(dtype).astype(F32)


def one_ulp_up(y, where):
    return np.where(where, np.nextafter(np.nextafter(y.astype(F16), F16(np.inf)), F16(np.inf)), y)


def truncated(x, bits):
    return (x.view(np.uint32) >> (24 - bits) << (24 - bits)).view(F32)


def two_part_reduction(x):
    turns = np.rint(x.astype(float) / (2 * math.pi))
    return np.sin(x.astype(float) - turns * 6.2831853071795).astype(F32)


OVERFLOW, CANCELS, NARROW = "intermediate_overflow", "cancellation", "narrow_intermediate"
FLUSHES, CLAMPED, REDUCTION = "flushes_subnormals", "clamped", "lost_range_reduction"
FAULTY = {
    # The function, its format, the causes that must be named, and the code, which gets float32 values.
    "gelu-halved-last": ("gelu", "bfloat16", {OVERFLOW}, lambda x: x * (1 + erf(x * F32(0.5**0.5))) * 0.5),
    "softplus-naive": ("softplus", "bfloat16", {OVERFLOW}, lambda x: np.log1p(np.exp(x))),
    "softplus-naive-float32": ("softplus", "float32", {OVERFLOW}, lambda x: np.log(1 + np.exp(x))),
    "sigmoid-inf-by-inf": ("sigmoid", "float16", {OVERFLOW}, lambda x: np.exp(x) / (1 + np.exp(x))),
    "tanh-by-exp": (
        "tanh",
        "bfloat16",
        {OVERFLOW, CANCELS},
        lambda x: (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1),
    ),
    "silu-in-half": (
        "silu",
        "float16",
        {OVERFLOW, NARROW},
        lambda x: x / through(F16, 1 + through(F16, np.exp(-x))),
    ),
    "sigmoid-in-fp8": (
        "sigmoid",
        "e4m3fn",
        {OVERFLOW},
        lambda x: 1 / (1 + through(TYPES["e4m3fn"], np.exp(-x))),
    ),
    "expm1-by-exp": ("expm1", "bfloat16", {CANCELS}, lambda x: np.exp(x) - 1),
    "expm1-by-exp-float32": ("expm1", "float32", {CANCELS}, lambda x: np.exp(x) - 1),
    "log1p-by-log": ("log1p", "bfloat16", {CANCELS}, lambda x: np.log(1 + x)),
    "tanh-by-sigmoid": ("tanh", "bfloat16", {CANCELS}, lambda x: 2 * sigmoid(2 * x) - 1),
    "sigmoid-by-tanh": ("sigmoid", "bfloat16", {CANCELS}, lambda x: 0.5 + 0.5 * np.tanh(0.5 * x)),
    "exp-clamped": ("exp", "bfloat16", {CLAMPED}, lambda x: np.exp(np.clip(x, -80, 80))),
    "exp-saturates": ("exp", "float16", {CLAMPED}, lambda x: np.minimum(np.exp(x), 65504)),
    "tanh-clamped": ("tanh", "float16", {CLAMPED}, lambda x: np.where(abs(x) > 3, np.sign(x), np.tanh(x))),
    "sigmoid-cut-off": ("sigmoid", "bfloat16", {CLAMPED}, lambda x: np.where(x < -10, 0, sigmoid(x))),
    "log-with-floor": ("log", "float16", {CLAMPED}, lambda x: np.log(np.maximum(x, F32(1e-5)))),
    "softplus-low-threshold": (
        "softplus",
        "float16",
        {CLAMPED},
        lambda x: np.where(x > 4, x, USUAL["softplus"](x)),
    ),
    "exp2-by-half-exp": (
        "exp2",
        "bfloat16",
        {NARROW},
        lambda x: np.exp(through(BF16, x * through(BF16, F32(math.log(2))))),
    ),
    "exp-by-exp2": ("exp", "float32", {NARROW}, lambda x: np.exp2(x * F32(1 / math.log(2)))),
    "exp-of-bfloat16": ("exp", "float16", {NARROW}, lambda x: np.exp(through(BF16, x))),
    "log-through-bfloat16": ("log", "float16", {NARROW}, lambda x: through(BF16, np.log(x))),
    "rsqrt-rounded-twice": ("rsqrt", "float16", {NARROW}, lambda x: 1 / through(F16, np.sqrt(x))),
    "silu-narrow-gate": ("silu", "float16", {NARROW}, lambda x: x * through(BF16, sigmoid(x))),
    "exp-flushed": ("exp", "float16", {FLUSHES}, lambda x: flushed(np.exp(x), 2.0**-14)),
    "log-of-flushed": ("log", "bfloat16", {FLUSHES}, lambda x: np.log(flushed(x))),
    "sin-of-flushed": ("sin", "float32", {FLUSHES}, lambda x: np.sin(flushed(x))),
    "gelu-flushed": ("gelu", "float16", {FLUSHES}, lambda x: flushed(USUAL["gelu"](x), 2.0**-14)),
    "sin-by-fmod": ("sin", "bfloat16", {REDUCTION}, lambda x: np.sin(np.fmod(x, F32(2 * math.pi)))),
    "cos-by-fmod": ("cos", "float16", {REDUCTION}, lambda x: np.cos(np.fmod(x, F32(2 * math.pi)))),
    "sin-short-pi": ("sin", "float32", {REDUCTION, None}, two_part_reduction),
    "gelu-by-tanh": ("gelu", "float16", {"tanh_form"}, USUAL["gelu_tanh"]),
    "gelu-by-tanh-bfloat16": ("gelu", "bfloat16", {"tanh_form"}, USUAL["gelu_tanh"]),
    "gelu-by-tanh-float32": ("gelu", "float32", {"tanh_form"}, USUAL["gelu_tanh"]),
    "gelu_tanh-by-erf": ("gelu_tanh", "float16", {"erf_form"}, USUAL["gelu"]),
    "only-short-arrays": (
        "exp",
        "float16",
        {"position_dependent"},
        lambda x: one_ulp_up(np.exp(x), (x == 1.2890625) & (len(x) < 4)),
    ),
    "only-long-arrays": (
        "exp",
        "float16",
        {"position_dependent", None},
        lambda x: one_ulp_up(np.exp(x), (x == 1.2890625) & (len(x) > 7)),
    ),
    "four-wide-epilogue": (
        "tanh",
        "float16",
        {"position_dependent"},
        lambda x: np.where(
            (np.arange(len(x)) // 4 == len(x) // 8 * 2) & (len(x) % 8 > 3) & (x > 3), 1, np.tanh(x)
        ),
    ),
    # No model gives these, so no cause may be named.
    "sin-gives-up": ("sin", "float32", set(), lambda x: np.where(abs(x) > 1e5, np.nan, np.sin(x))),
    "sin-changes-sign": ("sin", "float16", set(), lambda x: np.where(abs(x) > 200, -np.sin(x), np.sin(x))),
    "sin-too-large": ("sin", "float32", set(), lambda x: np.sin(x) * F32(0.9999)),
    "sin-one-entry": ("sin", "float16", set(), lambda x: np.where(x == 1000, 0.5, np.sin(x))),
    "exp-gives-minus-zero": ("exp", "float16", set(), lambda x: np.where(x == -128, -0.0, np.exp(x))),
    "exp2-misses-an-overflow": (
        "exp2",
        "float32",
        set(),
        lambda x: np.where(x == 128, np.finfo(F32).max, np.exp2(x)),
    ),
    "one-table-entry": ("tanh", "float16", set(), lambda x: one_ulp_up(np.tanh(x), x == 0.7109375)),
    "quick-gelu": ("gelu", "float16", set(), lambda x: x * sigmoid(F32(1.702) * x)),
    "sin-loses-minus-zero": ("sin", "float16", set(), lambda x: np.sin(x) + F32(0)),
    "rsqrt-of-minus-zero": ("rsqrt", "e4m3fn", set(), lambda x: np.where(x == 0, 448, 1 / np.sqrt(x))),
    "log-of-negative": ("log", "bfloat16", set(), lambda x: np.log(np.abs(x))),
    "exp-of-nan": ("exp", "float16", set(), lambda x: np.where(np.isnan(x), 0, np.exp(x))),
    "exp-of-zero": ("exp", "float16", set(), lambda x: np.where(x == 0, 1 - 2.0**-11, np.exp(x))),
    "silu-of-infinity": ("silu", "float16", set(), lambda x: np.where(x == np.inf, np.nan, x * sigmoid(x))),
    "log-of-19-bits": ("log", "float32", set(), lambda x: truncated(np.log(x), 19)),
    "sin-of-9-bits": ("sin", "float16", set(), lambda x: truncated(np.sin(x), 9)),
    "gelu-far-tail": (
        "gelu",
        "bfloat16",
        set(),
        lambda x: np.where((x < -1e6) & (x > -1e7), x * 1e-8, USUAL["gelu"](x)),
    ),
}


def target_of(function, name):
    dtype = TYPES[name]
    return lambda codes: np.asarray(function(codes.view(dtype).astype(F32))).astype(dtype)


def result_of(function, op, name="float16", **options):
    (result,) = check(target_of(function, name), name, op=op, **options).results
    return result
