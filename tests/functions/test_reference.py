"""The correctly rounded functions equal MPFR's, in `compute`, in the exports and in the exact engine."""

import csv
from itertools import product

import numpy as np
import pytest

from floatproof import compute, get_format
from floatproof.arrays import shift
from floatproof.catalog.catalog import builtin_catalog
from floatproof.exact.mode import get_mode
from tests import oracle
from tests.functions import mpfr
from tests.support import floatproof, quick_for, refusal

FORMATS = builtin_catalog().formats
NARROW = [name for name, format in FORMATS.items() if format.bits <= 8 and "p3109" not in format.specials]
MODES = list(product(oracle.ROUNDINGS, oracle.POLICIES))


def assert_rounded(op, codes, source, to, exact, modes):
    """The casts have their own oracle, and a float64 that was rounded to odd rounds as the exact value."""
    format, parts = get_format(to), shift.parts_of(exact.view(np.uint64), get_format("float64"))
    for rounding, overflow in modes:
        got = compute(op, codes, format=source, to=to, rounding=rounding, overflow=overflow, unspecified=0)
        mode = get_mode(format, rounding, overflow)
        right, is_free = shift.round_parts(parts, format, mode), shift.unspecified(parts, format, mode)
        differs = (got != right) & ~(format.is_nan(got) & format.is_nan(right)) & ~is_free
        assert not differs.any(), (op, source, to, rounding, overflow, codes[differs][:4])


@pytest.mark.parametrize("op", mpfr.NAMES)
def test_every_input_of_the_formats_up_to_8_bits(op):
    for name in NARROW:
        exact = mpfr.values(op, mpfr.inputs(FORMATS[name]))
        assert_rounded(op, np.arange(len(exact)), name, name, exact, MODES)


@pytest.mark.parametrize("op", quick_for(["tanh"], mpfr.NAMES))
def test_every_input_of_16_bits(op):
    for name, other in (("float16", "e4m3fn"), ("bfloat16", "float32")):
        exact, codes = mpfr.values(op, mpfr.inputs(get_format(name))), np.arange(1 << 16)
        assert_rounded(op, codes, name, name, exact, MODES)
        assert_rounded(op, codes, name, other, exact, [("nearest_even", "saturate"), ("to_odd", "saturate")])


@pytest.mark.parametrize("op", quick_for(["silu"], mpfr.NAMES))
def test_an_export_has_the_exact_engines_answers(op, tmp_path):
    options = ["--from", "e8m0", "--to", "bfloat16", "--rounding", "toward_negative", "--as", "csv"]
    assert floatproof("export", "--op", op, *options, "--out", tmp_path / "table.csv").returncode == 0
    lines = (line for line in (tmp_path / "table.csv").read_text().splitlines() if not line.startswith("#"))
    rows, listed = list(csv.DictReader(lines)), oracle.listed(get_format("bfloat16"))
    assert len(rows) == 256
    for row in rows:
        exact = mpfr.value(op, mpfr.inputs(get_format("e8m0"))[int(row["a"], 16)])
        size = None if np.isnan(exact) else oracle.Fraction(abs(exact))
        answer = listed.encode(bool(np.signbit(exact)), size, "toward_negative", "nonsaturating")
        assert row["expected"] == (answer if answer == "nan" else f"0x{answer:04x}"), row


@pytest.mark.parametrize("op", mpfr.NAMES)
def test_float32_inputs(op):
    codes = np.random.default_rng(1).integers(0, 1 << 32, 1500, np.uint32)
    codes = np.concatenate([codes, codes & 0x83FFFFFF | 0x40000000, codes & 0xFFF00000])
    with np.errstate(invalid="ignore"):
        exact = mpfr.values(op, codes.view(np.float32).tolist())
    assert_rounded(op, codes, "float32", "float32", exact, product(oracle.ROUNDINGS, ["nonsaturating"]))


@pytest.mark.parametrize(
    ("op", "x", "rounding", "right"),
    [
        ("exp2", 3, "toward_positive", 8),
        ("log2", 2.0**-20, "toward_negative", -20),
        ("rsqrt", 0.25, "toward_zero", 2),
        ("tanh", 2.0**-24, "toward_zero", 0),
        ("tanh", 60000, "toward_zero", 1 - 2.0**-11),
        ("exp", -60000, "toward_positive", 2.0**-24),
        ("cos", 2.0**-24, "toward_negative", 1 - 2.0**-11),
        ("softplus", 1024, "toward_positive", 1025),
    ],
)
def test_exact_values_and_those_just_beside_one(op, x, rounding, right):
    code = compute(op, np.float16(x).view(np.uint16), format="float16", rounding=rounding)
    assert code.view(np.float16) == right


@pytest.mark.parametrize(
    ("op", "x", "exact", "has_error"),
    [
        ("exp", "1.0", "~2.71828182845904523536028747135", True),
        ("tanh", "1000.0", "~1 (just below 1)", False),
        ("exp", "-60000.0", "positive, and below 2^-1074 in size", False),
    ],
)
def test_the_command_prints_only_digits_that_are_known(op, x, exact, has_error):
    lines = floatproof("compute", op, x, "--from", "float16").stdout.splitlines()
    fields = dict(line.split(maxsplit=1) for line in lines)
    assert (fields["exact"], "error" in fields) == (exact, has_error)


def test_the_command_gives_the_flags_of_a_pole():
    assert "divide" in floatproof("compute", "log", "0.0", "--from", "float16").stdout


@pytest.mark.parametrize("format", ["float64", "int8", "mxfp4"])
def test_other_formats_are_refused(format):
    assert "no wider than float32" in refusal(
        "check", "numpy", "--op", "exp", "--from", format, "--to", format
    )
