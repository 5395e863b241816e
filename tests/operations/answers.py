"""Each operation's answer, by a search through the format's values. It shares no code with the engine."""

import math
import operator
from bisect import bisect_left
from fractions import Fraction
from functools import cache

from tests import oracle
from tests.oracle import INF

NAN = (False, None)
ARITY = {"sqrt": 1, "round_to_integral": 1, "fma": 3}
ROUNDED = ("add", "sub", "mul", "div", "sqrt", "fma", "round_to_integral")
PICKED = ("next_after", "minimum", "maximum", "minimum_number", "maximum_number")
COMPARED = {"eq": operator.eq, "lt": operator.lt, "le": operator.le}
OPS = (*ROUNDED, *PICKED, *COMPARED)


def signed(x):
    return -x[1] if x[0] else x[1]


def total(x, y, rounding):
    if None in (x[1], y[1]) or {signed(x), signed(y)} == {INF, -INF}:
        return NAN
    if INF in (x[1], y[1]):
        return x if x[1] == INF else y
    value = signed(x) + signed(y)
    if value == 0:
        return x[0] if x[0] == y[0] else rounding == "toward_negative", 0
    return value < 0, abs(value)


def product(x, y):
    if None in (x[1], y[1]) or {x[1], y[1]} == {0, INF}:
        return NAN
    return x[0] != y[0], INF if INF in (x[1], y[1]) else x[1] * y[1]


def root(x, to):
    """A stand-in that lies where the root does, among the format's values and midpoints."""
    if x[1] is None or signed(x) < 0:
        return NAN
    if x[1] in (0, INF):
        return x
    values = oracle.listed(to).grid[False]
    index = bisect_left(values, x[1], key=lambda value: value * value)
    if index in (0, len(values)):
        return False, values[0] / 2 if values[0] ** 2 > x[1] else values[min(index, len(values) - 1)]
    low, high = values[index - 1 : index + 1]
    middle = (low + high) / 2
    exact = {middle**2: middle, high**2: high}
    return False, exact.get(x[1], (middle + (low if x[1] < middle**2 else high)) / 2)


def integer(value, rounding):
    down, up = math.floor(value), math.ceil(value)
    return {
        "nearest_even": round(value),
        "nearest_away": math.floor(abs(value) + Fraction(1, 2)) * (1 if value > 0 else -1),
        "toward_zero": math.trunc(value),
        "toward_positive": up,
        "toward_negative": down,
        "to_odd": down if down % 2 else up,
    }[rounding]


@cache
def in_order(f):
    return sorted({signed(key) for key in oracle.listed(f).code})


def following(x, y, f):
    if signed(x) == signed(y):
        return y
    values = in_order(f)
    value = values[bisect_left(values, signed(x)) + (1 if signed(y) > signed(x) else -1)]
    return value < 0 if value else x[0], abs(value)


def answer(op, formats, to, codes, rounding, policy):
    """A code, "nan" or "any". An operation of PICKED has one format throughout."""
    x, y, z, *_ = [*map(oracle.decode, formats, codes), None, None]
    numbers = [operand for operand in (x, y, z) if operand and operand[1] is not None]
    if op in COMPARED:
        return int(len(numbers) == 2 and COMPARED[op](signed(x), signed(y)))
    if op in PICKED:
        policy = "nonsaturating"
    if len(numbers) < (1 if op.endswith("_number") else len(codes)):
        exact = NAN
    elif op in ("add", "sub"):
        exact = total(x, (y[0] != (op == "sub"), y[1]), rounding)
    elif op == "fma":
        exact = total(product(x, y), z, rounding)
    elif op == "mul":
        exact = product(x, y)
    elif op == "div":
        exact = product(x, (y[0], INF if y[1] == 0 else 0 if y[1] == INF else 1 / y[1]))
    elif op == "sqrt":
        exact = root(x, to)
    elif op == "round_to_integral":
        exact = x if x[1] == INF else (x[0], abs(integer(signed(x), rounding)))
    elif op == "next_after":
        exact = following(x, y, to)
    else:
        exact = (min if "min" in op else max)(numbers, key=lambda one: (signed(one), not one[0]))
    return oracle.listed(to).encode(*exact, rounding, policy)
