"""What is particular to the kernels. The tests of each array function run on both paths."""

import os
import random
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from floatproof import Format, compute, decode_array, encode_array, get_format, matmul
from floatproof.arrays.matmul import has_kernel
from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.format import SPECIALS
from floatproof.exact.mode import POLICIES, ROUNDINGS, get_mode
from floatproof.exact.rounding import convert, number_of
from floatproof.operations.registry import task_for
from tests.arrays.test_codec import DTYPES, hard_inputs
from tests.support import checked, quick_for

pytestmark = pytest.mark.kernels


@st.composite
def formats(draw):
    layout = {
        "sign_bits": draw(st.sampled_from([1, 1, 1, 0])),
        "exponent_bits": draw(st.integers(1, 8)),
        "mantissa_bits": draw(st.integers(0, 4) | st.sampled_from([22, 23, 24])),
        "specials": draw(st.sampled_from(SPECIALS)),
        "bias": draw(st.none() | st.integers(-130, -100) | st.integers(-3, 20) | st.integers(124, 130)),
    }
    try:
        return Format("drawn", **layout)
    except ValueError:
        assume(False)


@pytest.mark.usefixtures("kernels")
@settings(max_examples=60)
@given(formats(), st.sampled_from(POLICIES), st.sampled_from(["float32", "float64"]))
def test_any_layout_is_encoded_and_decoded_as_by_the_engine(format, policy, name):
    source, mode = get_format(name), get_mode(format, overflow=policy)
    inputs = hard_inputs(source, format, 20)
    expected = [convert(number_of(code, source), format, mode) for code in inputs.tolist()]
    codes = encode_array(inputs.view(DTYPES[name]), format, overflow=policy, unspecified=1)
    assert codes.tolist() == [1 if code is None else code for code in expected]
    wide, codes = get_format("float64"), hard_inputs(format, format, 20)
    values = [convert(number_of(code, format), wide, get_mode(wide)) for code in codes.tolist()]
    assert decode_array(codes, format).view("u8").tolist() == values


OPERANDS = ["float16", "bfloat16", "e5m2 e4m3fnuz e4m3fn", "bfloat16 float16 float32", "e4m3fn fp4 e8m0"]


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("names", quick_for(OPERANDS[1:3], OPERANDS))
def test_compute_gives_the_engines_codes_and_nans(names):
    a, b, to = map(get_format, (names.split() * 3)[:3])
    # The table for another rounding into 16 bits takes a second to make.
    roundings = ROUNDINGS if to.bits <= 8 else ["nearest_even", *["toward_negative"][: a.name == "float16"]]
    for op, rounding in product(("add", "sub", "mul", "div", "fma"), roundings):
        task = task_for(op, (a, b, a) if op == "fma" else (a, b), to, {"rounding": rounding})
        (cases,) = task.cases()
        operands = cases[np.array(random.Random(0).choices(range(len(cases)), k=1000))].operands
        rows = zip(*(column.tolist() for column in operands), strict=True)
        exact = (task.exact(task.numbers(row), task.mode.rounding) for row in rows)
        expected = [convert(number, to, task.mode) or 0 for number in exact]
        got = compute(op, *operands, format=task.sources, to=to, rounding=rounding, unspecified=0)
        assert got.tolist() == expected, (op, rounding)


def compiled_paths():
    paths = {}
    for unit in builtin_catalog().units.values():
        for path in unit.paths:
            for format in path.inputs:
                chosen = path.result and unit.path(format, format, path.result)
                if chosen and has_kernel(chosen.accumulator):
                    paths.setdefault(
                        (format, chosen.accumulator), f"{unit.name} {format.name} {path.result.name}"
                    )
    return list(paths.values())


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize(
    "words", quick_for({"hopper float8_e4m3fn float32", "volta float16 float16"}, compiled_paths())
)
def test_matmul_gives_the_engines_codes_on_the_cases_of_a_check(words):
    unit, name, to = words.split()
    format = get_format(name)
    is_scaled = not isinstance(format, Format)
    task = task_for("dot", (format, format), get_format(to), {"length": 64 if is_scaled else 39})
    (cases,) = task.cases()
    cases = cases[:: len(cases) // 500 + 1]
    arrays = cases.arrays
    scales = {"a_scales": arrays["a_scales"], "b_scales": arrays["b_scales"].T} if is_scaled else {}
    got = matmul(arrays["a"], arrays["b"].T, format, unit=unit, c=arrays["c"], to=to, **scales)
    assert got.diagonal().tolist() == cases.engine_codes_from(task.declared[unit])


def python(code, **variables):
    env = {name: value for name, value in os.environ.items() if name != "FLOATPROOF_KERNELS"} | variables
    lines = f"import sys, numpy as np, floatproof\nlarge = np.ones(1 << 20, 'f4')\n{code}"
    done = subprocess.run([sys.executable, "-c", lines], env=env, capture_output=True, text=True, check=False)
    return (done.stdout + done.stderr).strip()


@pytest.mark.slow
@pytest.mark.usefixtures("kernels")
def test_only_large_work_starts_numba_and_it_compiles_once(tmp_path):
    code = """
floatproof.encode_array(large[1:], "e4m3fn"), floatproof.quantize(large[1:], "mxfp4")
floatproof.check(lambda x: (x.view("u4") >> 16).astype("u2"), "float32", "bfloat16")
floatproof.check(lambda a, b, c: c, "float16", "float32", op="dot", length=256)
print("numba" in sys.modules, floatproof.encode_array(large, "e4m3fn")[0], "numba" in sys.modules)
"""
    first, second = (python(code, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_DEBUG_CACHE="1") for _ in range(2))
    assert first.endswith("False 56 True") and "data saved" in first
    assert second.endswith("False 56 True") and "data loaded" in second and "saved" not in second
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(b"")
    third = python("print(floatproof.encode_array(large, 'e4m3fn')[0])", NUMBA_CACHE_DIR=str(tmp_path))
    assert third.startswith("56") and third.count("cannot use its cache") == 1


@pytest.mark.slow
@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize(
    ("before", "variables", "words"),
    [
        ("sys.modules['numba'] = None", {}, "56"),
        ("sys.modules['numba'] = None", {"FLOATPROOF_KERNELS": "always"}, "pip install 'floatproof[fast]'"),
        ("", {"NUMBA_DISABLE_JIT": "1"}, "56"),
        ("", {"NUMBA_NUM_THREADS": "0"}, "cannot start: ValueError: Number of threads"),
        (
            "",
            {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": os.devnull},
            "cannot use its cache, so kernels are compiled anew: RuntimeError",
        ),
        (
            "",
            {"NUMBA_NUM_THREADS": "0", "FLOATPROOF_KERNELS": "always"},
            "needs Numba. Numba is installed, but",
        ),
        ("", {"FLOATPROOF_KERNELS": "off"}, "The choices are auto, always, never."),
    ],
    ids=[
        "missing",
        "missing but demanded",
        "switched off",
        "cannot start",
        "no folder for the cache",
        "cannot start but demanded",
        "an unknown choice",
    ],
)
def test_where_numba_cannot_do_its_best(before, variables, words):
    output = python(f"{before}\nprint(floatproof.encode_array(large, 'e4m3fn')[0])", **variables)
    assert output == "56" if words == "56" else words in output
    assert output.startswith("56") == ("FLOATPROOF_KERNELS" not in variables)


@pytest.mark.slow
@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize(
    "arguments", ["--from float32 --to e5m2fnuz --exhaustive --shard 32/64", "--op add --from bf16"]
)
def test_a_check_of_floatproof_itself_runs_the_kernels(arguments, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    checked("floatproof", *arguments.split(), cwd=tmp_path)
    assert list(tmp_path.rglob("narrowing.narrow*.nbc"))
