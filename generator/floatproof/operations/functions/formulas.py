"""The formulas by which people compute the functions, evaluated on intervals or with each step rounded."""

import ast
import math
from collections.abc import Callable
from enum import StrEnum
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from floatproof.arrays.bits import Array
from floatproof.arrays.functions import in_float64
from floatproof.arrays.magnitudes import rounded
from floatproof.catalog.block import FLOAT32
from floatproof.catalog.format import Format
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps

_CUBIC = "sqrt(2 / pi) * (x + 0.044715 * (x * x * x))"
TEXTBOOK = {
    "sigmoid": "1 / (1 + exp(-x))",
    "silu": "x * (1 / (1 + exp(-x)))",
    "softplus": "log(1 + exp(x))",
    "gelu": "0.5 * x * (1 + erf(x / sqrt(2)))",
    "gelu_tanh": f"0.5 * x * (1 + tanh({_CUBIC}))",
}
"""The activations. Each may be as far off as this formula can be in float32."""
ACTIVATIONS = TEXTBOOK.keys()
_OTHERS = {
    "exp": ["exp2(x * (1 / log(2)))"],
    "exp2": ["exp(x * log(2))"],
    "expm1": ["exp(x) - 1"],
    "log": ["log2(x) * log(2)"],
    "log2": ["log(x) / log(2)", "log(x) * (1 / log(2))"],
    "log1p": ["log(1 + x)"],
    "rsqrt": ["1 / sqrt(x)", "sqrt(1 / x)"],
    "cos": ["sin(x + pi / 2)"],
    "tanh": [
        *("(exp(2 * x) - 1) / (exp(2 * x) + 1)", "(exp(x) - exp(-x)) / (exp(x) + exp(-x))"),
        *("1 - 2 / (exp(2 * x) + 1)", "2 / (1 + exp(-2 * x)) - 1", "(1 - exp(-2 * x)) / (1 + exp(-2 * x))"),
    ],
    "erf": ["sign(x) * (1 - erfc(abs(x)))", "1 - erfc(x)"],
    "sigmoid": ["exp(x) / (1 + exp(x))", "0.5 + 0.5 * tanh(0.5 * x)", "1 - 1 / (1 + exp(x))"],
    "silu": ["x * sigmoid(x)", "x / (1 + exp(-x))", "x * exp(x) / (1 + exp(x))"],
    "softplus": ["log1p(exp(x))", "x + log1p(exp(-x))", "max(x, 0) + log1p(exp(-abs(x)))"],
    "gelu": [
        *("x * (1 + erf(x * sqrt(0.5))) * 0.5", "0.5 * x * (1 + erf(x * sqrt(0.5)))"),
        "0.5 * x * erfc(-x * sqrt(0.5))",
    ],
    "gelu_tanh": [f"x * (1 + tanh({_CUBIC})) * 0.5", TEXTBOOK["gelu_tanh"].replace("(x * x * x)", "x**3")],
}
_STEPS: dict[str, Callable[..., Any]] = {
    **{"Add": np.add, "Sub": np.subtract, "Mult": np.multiply, "Div": np.divide, "Pow": np.power},
    **{"USub": np.negative, "max": np.maximum, "abs": np.abs, "sign": np.sign, "sqrt": np.sqrt},
}
_parsed = cache(partial(ast.parse, mode="eval"))


def formulas_of(name: str) -> list[str]:
    """The usual ways to compute a function. The first is a single call."""
    return [f"{name}(x)", *filter(None, [TEXTBOOK.get(name)]), *_OTHERS.get(name, ())]


def _exactly(name: str, *operands: Any) -> Any:
    return _STEPS[name](*operands) if name in _STEPS else in_float64(name, np.asarray(*operands))


def _evaluated(formula: str, x: Any, step: Callable[..., Any]) -> Any:
    """A formula's value, where `step` does each operation that involves x. A constant is a Python float."""

    def value(node: Any) -> Any:
        if isinstance(node, ast.Constant):
            return float(str(node.value))
        if isinstance(node, ast.Name):
            return x if node.id == "x" else math.pi
        if isinstance(node, ast.Call):
            name, nodes = ast.unparse(node.func), node.args
        else:
            name = type(node.op).__name__
            nodes = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
        operands = list(map(value, nodes))
        if all(isinstance(operand, float) for operand in operands):
            return float(_exactly(name, *operands))
        return step(name, *operands)

    with np.errstate(all="ignore"):
        return value(_parsed(formula).body)


def in_float32(formula: str, x: Array) -> Interval:
    """All that a formula can give in float32, by the rules of the kernels' intervals."""
    ops = IntervalOps()
    own: dict[str, Callable[..., Interval]] = {"Add": ops.add, "Mult": ops.mul, "Div": ops.div}

    def step(name: str, *operands: Any) -> Interval:
        intervals = [ops.constant(a) if isinstance(a, float) else a for a in operands]
        if name == "USub":
            return intervals[0].negated()
        return own.get(name, partial(ops.function, partial(_exactly, name)))(*intervals)

    result: Interval = _evaluated(formula, Interval.point(x), step)
    return result


class Part(StrEnum):
    INPUT = "the input"
    CONSTANTS = "the constants"
    STEPS = "each intermediate value"
    RESULT = "the result"


class Outcome(NamedTuple):
    values: Array
    overflows: Array
    """Whether the input is infinite, or some step gave Inf from finite operands."""
    cancels: Array
    """Whether some step lost at least its two leading bits, by a subtraction or a logarithm near 1."""


class Program(NamedTuple):
    """A formula in float32, some parts of which are rounded to a narrower format."""

    formula: str
    format: Format = FLOAT32
    narrow: tuple[Part, ...] = ()

    def __str__(self) -> str:
        if not self.narrow:
            return f"{self.formula} in float32"
        *others, last = self.narrow
        parts = f"{', '.join(others)} and {last}" if others else last
        return f"{self.formula}, with {parts} rounded to {self.format.name}"

    def run(self, x: Array, ulps_off: Array) -> Outcome:
        """The values, with a row for each error that the float32 math library may have."""
        x = np.broadcast_to(x, (len(ulps_off), len(x)))
        overflows, cancels = np.isinf(x), np.zeros(x.shape, bool)

        def kept(values: Any, part: Part) -> Array:
            values = np.asarray(values)
            narrow = rounded(values, self.format) if part in self.narrow else values
            np.logical_or(overflows, ~np.isfinite(narrow) & np.isfinite(values), out=overflows)
            return narrow

        def step(name: str, *given: Any) -> Array:
            operands = [
                kept(rounded(np.array(a), FLOAT32), Part.CONSTANTS)
                if isinstance(a, float)
                else (a if a is start else kept(a, Part.STEPS))
                for a in given
            ]
            result = rounded(_exactly(name, *operands), FLOAT32)
            if name not in _STEPS:
                result = _moved(result, ulps_off[:, None])
            first = operands[0]
            is_pole = name in ("Div", "log", "log2", "log1p", "rsqrt")
            overflows[...] |= (
                np.isinf(result) & np.isfinite(first) & np.isfinite(operands[-1]) & (not is_pole)
            )
            if name in ("Add", "Sub") or (name == "log" and given[0] is not start):
                cancels[...] |= np.abs(result) <= np.abs(first) / 4
            return result

        with np.errstate(all="ignore"):
            start = kept(x, Part.INPUT)
            return Outcome(kept(_evaluated(self.formula, start, step), Part.RESULT), overflows, cancels)


def _moved(values: Array, steps: Array) -> Array:
    """float32 values, some codes further from zero. Zeros, infinities and NaNs stay."""
    codes = values.astype(np.float32).view(np.int32)
    moved = (codes + steps.astype(np.int32)).view(np.float32)
    return np.where(np.isfinite(values) & (values != 0) & np.isfinite(moved), moved, values)
