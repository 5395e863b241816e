"""Random torch programs, which MPFR runs in random orders and roundings. No result may leave its interval."""

import operator
import random
from functools import partial

import gmpy2
import numpy as np
import pytest
from gmpy2 import mpfr

from floatproof import decode_array, encode_array, get_format, matmul
from floatproof.catalog.catalog import builtin_catalog
from floatproof.intervals.interval import Interval
from floatproof.intervals.ops import IntervalOps
from floatproof.judging.inputs import kernel_task

torch = pytest.importorskip("torch")
run_on_intervals = pytest.importorskip("floatproof.intervals.tracing.reference").run_on_intervals
RULES = pytest.importorskip("floatproof.intervals.tracing.rules").RULES

SIDE = 4
LIMITS = {
    "float32": (24, -148, 128),
    "float16": (11, -23, 16),
    "bfloat16": (8, -132, 128),
    "float64": (53, -1073, 1024),
}
ROUNDINGS = (gmpy2.RoundToNearest, gmpy2.RoundToZero, gmpy2.RoundUp, gmpy2.RoundDown)


def rounded(x, name, rounding=gmpy2.RoundToNearest):
    precision, emin, emax = LIMITS[name]
    if abs(x) >= mpfr(2) ** (emax - 1):
        rounding = gmpy2.RoundToNearest
    return gmpy2.context(precision=precision, emin=emin, emax=emax, subnormalize=True, round=rounding).plus(x)


class Machine:
    """One right kernel. Each step is exact, or rounds in any direction, or does so and then narrows."""

    def __init__(self, chance, name):
        self.chance, self.name = chance, name
        self.wide = "float64" if name == "float64" else "float32"

    def step(self, x):
        return x if self.chance.random() < 0.2 else rounded(x, self.wide, self.chance.choice(ROUNDINGS))

    def stored(self, x, name=None):
        return x if self.chance.random() < 0.3 else rounded(x, name or self.name)

    def total(self, terms):
        terms = list(terms)
        while len(terms) > 1:
            self.chance.shuffle(terms)
            terms.append(self.step(terms.pop() + terms.pop()))
        return terms[0]

    def softmax(self, row):
        top = mpfr("nan") if any(map(gmpy2.is_nan, row)) else max(row)
        weights = [self.step(gmpy2.exp(self.step(x - top))) for x in row]
        total = self.total(weights)
        return [self.step(weight / total) for weight in weights]


def each(function):
    return lambda m, *xs: np.frompyfunc(lambda *values: m.step(function(*values)), len(xs), 1)(*xs)


def picking(function):
    return lambda m, *xs: np.frompyfunc(function, len(xs), 1)(*xs)


def maximum(a, b):
    return a + b if gmpy2.is_nan(a) or gmpy2.is_nan(b) else max(a, b)


STEPS = [
    *(
        (2, function, each(function))
        for function in (operator.add, operator.sub, operator.mul, operator.truediv)
    ),
    *(
        (1, getattr(torch, name), each(getattr(gmpy2, name)))
        for name in ("exp", "log", "sqrt", "tanh", "erf", "sin", "log1p")
    ),
    (1, torch.rsqrt, each(lambda x: 1 / gmpy2.sqrt(x + 0))),
    (1, torch.sigmoid, each(lambda x: 1 / (1 + gmpy2.exp(-x)))),
    (1, lambda x: x**3, each(lambda x: x**3)),
    (1, lambda x: x * 0.1, each(lambda x: x * 0.1)),
    (1, torch.floor, picking(gmpy2.rint_floor)),
    (1, torch.abs, picking(abs)),
    (2, torch.maximum, picking(maximum)),
    (1, torch.relu, picking(partial(maximum, mpfr(0)))),
    (2, lambda a, b: torch.where(a < b, a, -b), picking(lambda a, b: a if a < b else -b)),
    (1, lambda x: x.T.contiguous(), lambda m, x: x.T),
    (
        1,
        lambda x: x.half().to(x.dtype),
        lambda m, x: picking(lambda v: m.stored(m.step(v) if m.name == "float64" else v, "float16"))(m, x),
    ),
    (
        1,
        lambda x: x.sum(1, True).expand(-1, SIDE),
        lambda m, x: np.array([[m.total(row)] * SIDE for row in x]),
    ),
    (1, lambda x: x.softmax(1), lambda m, x: np.array(list(map(m.softmax, x)))),
    (
        2,
        torch.matmul,
        lambda m, a, b: np.array([[m.total(map(m.step, row * column)) for column in b.T] for row in a]),
    ),
]


def operand(chance, name):
    """Ordinary values, small integers, or values from all over the range, with some special ones."""
    _, emin, emax = LIMITS[name]
    draws = [
        lambda: chance.gauss(0, 1),
        lambda: chance.gauss(0, 1),
        lambda: chance.randint(-3, 3),
        lambda: (
            chance.choice([-1, 1])
            * chance.random()
            * 2.0 ** chance.choice([emin + 4, emin // 2, 0, emax // 2, emax - 1])
        ),
        lambda: chance.choice([0, np.inf, -np.inf, np.nan]) if chance.random() < 0.1 else chance.gauss(0, 30),
    ]
    draw = chance.choice(draws)
    return torch.tensor([[draw() for _ in range(SIDE)] for _ in range(SIDE)], dtype=getattr(torch, name))


def run(program, apply, *operands):
    """The result of each step."""
    values = list(operands)
    for step, places in program:
        values.append(apply(step, *(values[place] for place in places)))
    return values[len(operands) :]


def in_torch(step, *operands):
    return step[1](*operands)


def in_mpfr(machine, step, *operands):
    result = step[2](machine, *operands)
    is_rounded = not step[2].__qualname__.startswith("picking")
    return np.frompyfunc(machine.stored, 1, 1)(result) if is_rounded else result


def holds(low, high, value):
    is_inside = gmpy2.is_nan(value) if np.isnan(low) else float(low) <= value <= float(high)
    return is_inside or (low, high) == (-np.inf, np.inf)


@pytest.mark.parametrize("name", LIMITS)
@np.errstate(all="ignore")
def test_no_result_leaves_its_interval(name, programs=60):
    bounded = 0
    for seed in range(programs):
        chance = random.Random(f"{name} {seed}")
        operands = [operand(chance, name) for _ in range(2)]
        steps = enumerate(chance.choices(STEPS, k=5), 2)
        program = [(step, [chance.randrange(count) for _ in range(step[0])]) for count, step in steps]
        bounds = run_on_intervals(
            partial(run, program, in_torch), operands, {f"[{n}]": None for n in range(5)}, IntervalOps()
        )
        exact = [np.frompyfunc(mpfr, 1, 1)(x.double().numpy()) for x in operands]
        for _ in range(3):
            with gmpy2.context(precision=2400):
                results = run(program, partial(in_mpfr, Machine(chance, name)), *exact)
            for index, (result, (low, high)) in enumerate(zip(results, bounds, strict=True)):
                for ends_and_value in zip(low.flat, high.flat, result.flat, strict=True):
                    assert holds(*ends_and_value), (seed, index, [STEPS.index(step) for step, _ in program])
                bounded += np.count_nonzero(high - low < 0.1 * abs(low))
    assert bounded > programs * 3 * 5 * SIDE**2 / 2, (
        "most intervals must be narrow, or the test shows nothing"
    )


@pytest.mark.parametrize("source", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_every_declared_unit_is_inside_the_worst_case_bound(source):
    format, single, chance = get_format(source), get_format("float32"), np.random.default_rng(0)
    task = kernel_task("matmul", source, "float32", {})
    units = [unit for unit in builtin_catalog().units.values() if unit.path(format, format, single)]
    assert len(units) > 3
    for length in (1, 2, 7, 40, 300):
        values = np.ldexp(chance.uniform(1, 2, (2, 16, length)), chance.integers(-6, 6, (2, 16, length)))
        a, b = encode_array(values * chance.choice([1, 1, 1, -1], values.shape), format)
        (bound,) = task.bounds(task.recorded([a, b.T], [np.zeros((16, 16))], ""), task.arithmetics[-1])
        for unit in units:
            got = decode_array(matmul(a, b.T, format, unit=unit.name), single)
            assert bound.nearest(single).holds(got).all(), (unit.name, length)


@pytest.mark.parametrize("name", ["bitwise_and", "bitwise_or", "bitwise_xor"])
def test_bit_operations_hold_every_pair_of_integers(name):
    lows, spans = np.random.default_rng(0).integers([[[-40]], [[0]]], [[[40]], [[9]]], (2, 2, 3000))
    bound = RULES[name](None, *map(Interval, lows * 1.0, lows + spans * 1.0))
    for steps in np.ndindex(9, 9):
        assert bound.holds(getattr(np, name)(*(lows + np.minimum(np.array(steps)[:, None], spans)))).all()
    assert bound.is_point[(spans == 0).all(axis=0)].all()
