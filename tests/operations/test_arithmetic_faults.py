"""Faulty arithmetic is caught and named, and right arithmetic passes, through every transport."""

import json
import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from floatproof import check
from tests import oracle, zoo
from tests.functions.mpfr import NAMES as FUNCTIONS
from tests.operations import mutation
from tests.operations.answers import OPS
from tests.support import checked, edit, floatproof, needs, quick_for, refusal

TYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16, "e4m3fn": ml_dtypes.float8_e4m3fn}
HALF = ("--from", "float16")


def on_values(function, name):
    """A target from a function of arrays of the format's own type."""
    return lambda *operands: np.asarray(
        function(*(operand.view(TYPES[name]) for operand in operands))
    ).astype(TYPES[name])


def result_of(function, op, name="float16", **options):
    (result,) = check(on_values(function, name), name, op=op, **options).results
    return result


def wide(x, dtype=np.float64):
    return x.astype(dtype)


def to_11_bits(x):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 2**11), exponent - 11)


def without_far_addend(a, b, c):
    product = wide(a) * b
    return product + np.where(np.abs(wide(c)) < np.abs(product) * 2.0**-20, 0, c)


def in_a_window(a, b, c):
    terms = wide(a) * b, wide(c)
    unit = np.ldexp(1.0, np.maximum(np.frexp(np.maximum(*np.abs(terms)))[1] - 1, -14) - 24)
    return np.where(np.isfinite(terms[0] + c), np.add(*(np.trunc(terms / unit) * unit)), terms[0] + c)


def without_subnormals(x):
    return np.where(np.abs(x) < 2**-14, x * np.float16(0), x)


def by_its_first_zero(a, b):
    return np.where(wide(a) + b == 0, np.copysign(0, a), wide(a) + b)


def ieee_minimum(a, b):
    return np.where((a == 0) & (b == 0), np.where(np.signbit(a), a, b), np.minimum(a, b))


@pytest.mark.parametrize(
    ("function", "op", "cause", "words"),
    [
        (lambda a, b, c: a * b + c, "fma", "not_fused", "to float16"),
        (lambda a, b, c: to_11_bits(wide(a) * b) + c, "fma", "not_fused", "to 11 bits"),
        (lambda a, b: a * to_11_bits(1 / wide(b)), "div", "division_by_reciprocal", "to 11 bits"),
        (in_a_window, "fma", "far_operand_dropped", "keeps only 24 bits"),
        (without_far_addend, "fma", "far_operand_dropped", "smaller term is ignored"),
        (lambda a, b: to_11_bits(wide(a) * b), "mul", "rounds_before_denormalising", "rounded again"),
        (lambda a, b: a * (1 / b), "div", "division_by_reciprocal", "to float16"),
        (lambda a, b: wide(a, "f4") * (1 / wide(b, "f4")), "div", "division_by_reciprocal", "to float32"),
        (by_its_first_zero, "add", "wrong_zero_sign", "sign"),
        (lambda a, b: -(b - a), "sub", "wrong_zero_sign", "sign"),
        (lambda a, b: a + b + np.float16(0), "add", "zero_sign_lost", "+0"),
        (lambda a, b: without_subnormals(a) / without_subnormals(b), "div", "flushes_subnormals", "input"),
        (lambda a: np.sqrt(without_subnormals(a)), "sqrt", "flushes_subnormals", "input"),
        (ieee_minimum, "minimum_number", "other_minimum_family", "as in minimum"),
        (lambda a, b: np.where(a > b, a, b), "maximum", "other_minimum_family+wrong_zero_sign", "sometimes"),
        (
            lambda a: np.trunc(wide(a) + np.copysign(0.5, a)),
            "round_to_integral",
            "wrong_tie_rule",
            "nearest_away",
        ),
    ],
)
def test_causes(function, op, cause, words, one_position):
    result = result_of(function, op)
    assert (result.verdict, result.cause) == ("fail", cause) and words in result.detail


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_an_fma_through_float32_is_named(name, one_position):
    by_steps = result_of(lambda a, b, c: wide(a, "f4") * wide(b, "f4") + wide(c, "f4"), "fma", name)
    fused = result_of(lambda a, b, c: wide(wide(a) * wide(b) + wide(c), "f4"), "fma", name)
    for result in (by_steps, fused):
        assert (result.cause, result.detail) == (
            "double_rounding",
            "the result is rounded twice, first to float32",
        )


@pytest.mark.parametrize(
    ("op", "names"), [("div", "f16,f32"), ("fma", "f16,f32,f16"), ("fma", "f32,f16,f16")]
)
def test_either_operand_may_be_the_wide_one(op, names, one_position):
    def target(a, b, *c):
        return wide(wide(a) * b + c[0] if c else wide(a) / b, "f4").astype(ml_dtypes.float8_e4m3fn)

    (result,) = check(target, names, "e4m3fn", op=op).results
    assert result.cause == "double_rounding" and result.mismatches > 100


@pytest.mark.slow
def test_float64_is_too_narrow_for_a_bfloat16_fma(one_position):
    def target(*operands):
        a, b, c = (wide(operand.view(ml_dtypes.bfloat16)) for operand in operands)
        return zoo.Converter("bfloat16")(a * b + c)

    (result,) = check(target, "bfloat16", op="fma").results
    assert result.detail == "the result is rounded twice, first to float64"


def test_a_comparison_that_is_wrong_on_nan(one_position):
    assert check(np.less_equal, "float16", op="le").ok
    (result,) = check(lambda a, b: ~(a > b), "float16", op="le").results
    example = result.examples[0]
    assert (result.to, result.cause, example.got, example.expected) == (
        "bool",
        "special_to_constant",
        "1",
        "0",
    )
    assert "nan" in example.input_value


@pytest.mark.slow
def test_all_fp8_triples_run(one_position):
    """1.125 × 2.25 + 52 is nothing special, and 0 × 0 + 0 is cleared only by the slow way."""

    def with_one_fault(a, b, c, wrong_at):
        codes = on_values(lambda *values: wide(values[0]) * wide(values[1]) + wide(values[2]), "e4m3fn")(
            a, b, c
        )
        return codes.view(np.uint8) ^ (0x80 * ((a == wrong_at[0]) & (b == wrong_at[1]) & (c == wrong_at[2])))

    for wrong_at in [(0x39, 0x41, 0x65), (0x00, 0x13, 0x80)]:
        (result,) = check(lambda *codes, at=wrong_at: with_one_fault(*codes, at), "e4m3fn", op="fma").results
        assert (result.checked, result.exhaustive, result.mismatches) == (2**24, True, 1)
        assert result.examples[0].input == bytes(wrong_at).hex(" ")


@pytest.mark.slow
@pytest.mark.parametrize(("op", "function"), [("sub", "subtract"), ("div", "divide")])
def test_a_shard_of_all_float16_pairs_counts_what_numpy_counts(op, function, tmp_path):
    """The shard starts and ends within a run of b."""
    (tmp_path / "f.py").write_text(
        f"import numpy as np\ndef f(a, b):\n    y = np.{function}(a, b)\n"
        "    return np.where(np.isfinite(y) & (b.view('u2') % 1001 == 0), -y, y)"
    )
    sweep = ("--exhaustive", "--jobs", "1", "--shard", "701/3001")
    _, (result,) = checked("f.py:f", "--op", op, *HALF, *sweep, cwd=tmp_path)
    numbers = np.arange(2**32 * 700 // 3001, 2**32 * 701 // 3001)
    a, b = (codes.astype(np.uint16) for codes in (numbers >> 16, numbers))
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(getattr(np, function)(a.view(np.float16), b.view(np.float16)))
    assert (result["checked"], result["mismatches"]) == (len(numbers), (is_finite & (b % 1001 == 0)).sum())


@pytest.fixture
def softfloat(tmp_path):
    needs("cc")
    return shutil.copy(mutation.HERE / "softfloat.c", tmp_path / "soft.c")


@pytest.mark.parametrize("rounding", quick_for(["toward_negative"], oracle.ROUNDINGS))
def test_a_c_softfloat_passes_with_its_flags(rounding, softfloat, monkeypatch, one_position):
    monkeypatch.setenv("CFLAGS", f"-DROUNDING={rounding.upper()} -DEXPONENT_BITS=8 -DMANTISSA_BITS=7")
    entries = "".join(
        f"- {{op: {op}, from: [bfloat16], flags: true, target: 'soft.c:{symbol}'}}\n"
        for op, symbol in [("add", "add"), ("fma", "fused")]
    )
    softfloat.with_name("p.yaml").write_text(f"conversions:\n{entries}")
    report = check(str(softfloat.with_name("p.yaml")), rounding=rounding)
    assert report.ok and [result.setting.flags for result in report.results] == [True, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "cause", "words"),
    [
        (
            "y = shift_right_jam(y << 3, gap);",
            "y = gap > 15 ? 0 : (y << 3) >> gap;",
            "far_operand_dropped",
            "keeps only 13 bits",
        ),
        ("if (significand & 7) *flags", "if (significand & 6) *flags", None, "inexact is missing"),
        ("&& subtracts ? invalid(flags)", "&& subtracts ? INFINITE | QUIET", None, "invalid is missing"),
    ],
)
def test_faults_in_a_c_adder(softfloat, old, new, cause, words):
    edit(softfloat, old, new)
    arguments = ("soft.c:add", "--op", "add", *HALF, "--flags")
    status, (result,) = checked(*arguments, cwd=softfloat.parent)
    assert (status, result["cause"]) == (1, cause) and words in result["detail"]
    example = result["examples"][0]
    softfloat.with_name("again.c").write_text(example["snippet"])
    printed = subprocess.check_output("cc again.c && ./a.out", shell=True, cwd=softfloat.parent, text=True)
    assert printed.split()[0] == example["got"] and len(printed.split()) == 2


@pytest.mark.slow
@pytest.mark.parametrize("op", mutation.CALLS)
def test_no_wrong_mutant_of_a_sample_survives(op, tmp_path):
    needs("cc")
    bench = mutation.Bench(tmp_path, op, "float16", "nearest_even", flags=False)
    assert bench.fate(mutation.SOURCE, 1) == "not shown wrong"
    fates = {
        (line, change): bench.fate(text, 1 << 19) for line, change, text in mutation.mutants_for(op)[::20]
    }
    assert [mutant for mutant, fate in fates.items() if fate == "survived"] == []
    assert list(fates.values()).count("killed") > len(fates) / 3


def dividing(flag_of_zero_divisor):
    """In FP4, with its inexact and overflow flags worked out from the values."""
    values = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(float)

    def target(a, b):
        exact = values[a] / values[b]
        codes = exact.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
        inexact = values[codes] != exact
        flags = inexact + 2 * (inexact & (np.abs(exact) < 0.875)) + 4 * (np.abs(exact) >= 7)
        return codes, np.where(values[b] == 0, flag_of_zero_divisor, flags)

    return target


def test_flags_from_python_are_shown_side_by_side(one_position):
    assert check(dividing(0x08), "fp4", op="div", flags=True).ok
    results = [check(dividing(flag), "fp4", op="div", flags=True).results[0] for flag in (0x10, 0x00)]
    example = results[0].examples[0]
    assert (results[0].mismatches, example.got_flags, example.expected_flags) == (
        28,
        "invalid",
        "divide_by_zero",
    )
    assert results[0].fingerprint != results[1].fingerprint
    swept = check(dividing(0x10), "fp4", op="div", flags=True, exhaustive=True).results[0]
    assert (swept.mismatches, swept.fingerprint) == (28, results[0].fingerprint)


def test_wrong_flags_do_not_hide_the_policy(one_position):
    (result,) = check(lambda a, b: (a + b, np.zeros(len(a), int)), "float16", op="add", flags=True).results
    assert (result.verdict, result.overflow) == ("fail", ["nonsaturating"])
    assert "add --flags" in check(lambda a, b: (a + b, a), "float16", op="add").results[0].detail


def test_flags_that_depend_on_the_lane_are_caught():
    def target(a, b):
        codes, flags = dividing(0x08)(a, b)
        return codes, flags & (0xFE if len(a) == 3 else 0xFF)

    assert check(target, "fp4", op="div", flags=True).results[0].cause == "position_dependent"


def test_flags_from_a_c_array_converter(tmp_path):
    needs("cc")
    (tmp_path / "f.c").write_text(
        "#include <stddef.h>\n#include <stdint.h>\n"
        "void f(const uint8_t *x, uint16_t *y, uint8_t *flags, size_t n) { for (size_t i = 0; i < n; i++) {"
        " y[i] = x[i] << 8; if ((x[i] & 127) == 125) flags[i] |= 16; } }"
    )
    status, (result,) = checked("f.c:f", "--array", "--flags", "--from", "e5m2", "--to", "f16", cwd=tmp_path)
    assert (status, result["behaviour"]["flags_for_signalling_nan"]) == (0, "invalid")


PROGRAM = """import sys
open("starts", "a").write("x")
for line in sys.stdin:
    a, b = (int(word, 16) for word in line.split())
    assert (a, b) != FAULT
    print(int(a == b or (a | b) == 8), 0, flush=FLUSH)
    EXTRA
"""


def simulated(tmp_path, *options, fault="None", flush="True", extra=""):
    text = PROGRAM.replace("FAULT", fault).replace("FLUSH", flush).replace("EXTRA", extra)
    (tmp_path / "sim.py").write_text(text)
    arguments = (
        f"exec:{sys.executable} -S -E sim.py",
        "--op",
        "eq",
        "--from",
        "fp4",
        "--flags",
        "--keep-alive",
    )
    return checked(*arguments, *options, cwd=tmp_path)[1][0]


def test_a_program_is_started_once(tmp_path):
    assert simulated(tmp_path, "--exhaustive", "--jobs", "1")["verdict"] == "pass"
    assert (tmp_path / "starts").read_text() == "x"


@pytest.mark.slow
def test_a_running_program_that_goes_wrong(tmp_path):
    crashed = simulated(tmp_path, fault="(3, 12)")
    assert (crashed["verdict"], crashed["examples"][0]["input"]) == ("error", "3 c")
    assert simulated(tmp_path, extra="if (a, b) == (15, 15): print(0, 0, flush=True)")["verdict"] == "error"
    assert "exited before the end of its input" in simulated(tmp_path, extra="if a == 9: break")["detail"]
    assert "must flush" in simulated(tmp_path, "--timeout", "0.3", flush="False")["detail"]


@pytest.mark.parametrize(
    ("op", "rows", "status"),
    [
        ("fma", "5D00 5802 0001 7903 01", 0),
        ("fma", "a b c result flags\n5D00 5802 0001 7902 01", 1),
        ("fma", "0000 7C00 7E00 7E00 00\n7C00 8000 7E00 7E00 00", 0),
        ("fma", "0000 7C00 7E00 7E00 00\n7C00 8000 7E00 7E00 10", 1),
        ("div", "3C00 0000 7C00 08", 0),
        ("div", "7C00 0000 7C00 08", 1),
        ("lt", "7E00 3C00 0 10\n3C00 4000 1 00", 0),
        ("eq", "7E00 3C00 0 10", 1),
        ("sqrt", "time,a,result\n5,4400,4000", 0),
        ("round_to_integral", "3E00 4000 01\n4100 4000 01", 0),
        ("round_to_integral", "3E00 4000 00\n4100 4000 00", 0),
        ("round_to_integral", "3E00 4000 01\n4100 4000 00", 1),
        ("next_after", "7BFF 7C00 7C00 05\n0001 0000 0000 03", 0),
        ("next_after", "7BFF 7C00 7C00 00\n0001 0000 0000 00", 0),
    ],
)
def test_testfloats_lines(tmp_path, op, rows, status):
    (tmp_path / "log.txt").write_text(rows)
    assert floatproof("verify", "log.txt", "--op", op, *HALF, cwd=tmp_path).returncode == status


@pytest.mark.slow
def test_a_library_runs_its_arithmetic_only_when_asked(tmp_path):
    assert {result["op"] for result in checked("numpy", cwd=tmp_path)[1]} == {"convert"}
    _, results = checked("numpy", "--op", "all", *HALF, cwd=tmp_path)
    verdicts = {result["op"]: result["verdict"] for result in results if result["op"] != "convert"}
    kernels = ("matmul", "sum", "softmax", "rms_norm", "layer_norm", "attention")
    assert (
        set(verdicts) == {*OPS, *FUNCTIONS, *kernels, "dot", "parse", "constants"}
        and verdicts["fma"] == "unsupported"
    )
    assert {verdicts[op] for op in ("add", "sub", "mul", "div", "sqrt", "eq", "lt", "le", "constants")} == {
        "pass"
    }
    (stepping,) = (result for result in results if result["op"] == "next_after")
    assert {example["input"] for example in stepping["examples"]} == {"0000 8000", "8000 0000"}
    assert any(result["to"] == "int32" and result["verdict"] == "pass" for result in results)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["ml_dtypes", "torch", "jax", "cuda", "compiler"])
def test_a_library_divides_compares_and_truncates_rightly(library, tmp_path):
    pytest.importorskip({"cuda": "nvidia", "compiler": "numpy"}.get(library, library))
    name = "bfloat16" if library == "ml_dtypes" else "float16"
    entries = [f"op: div, from: {name}", f"op: lt, from: {name}", f"from: {name}, to: int32"]
    listed = "".join(f"- {{{entry}, target: {library}}}\n" for entry in entries)
    (tmp_path / "p.yaml").write_text(f"conversions:\n{listed}")
    status, results = checked("p.yaml", cwd=tmp_path)
    assert (status, [result["verdict"] for result in results]) == (0, ["pass"] * 3), json.dumps(results)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("check mul.c:multiply --op all --from e5m2", "Name one operation"),
        (
            "check mul.c:multiply --op mul --from e5m2 --flags",
            "uint8_t multiply(uint8_t, uint8_t, uint8_t *)",
        ),
        ("check quantizer.py:quantize --to mxfp4 --flags", "--flags works only with scalar formats"),
        ("check mul.c:multiply --op lt --from e5m2 --to float16", "the result is always bool"),
        ("check mul.c:multiply --op add --from int64,e5m2 --to e5m2", "integer of up to 32 bits"),
        ("verify capture.csv --from float32 --to e4m3fn --flags", "the file has none"),
        ("export --to e5m2 --as csv", "--from"),
    ],
)
def test_what_cannot_run(examples, command, words):
    assert words in refusal(*command.split(), cwd=examples)


@pytest.mark.parametrize("name", quick_for(["float16"], ["float16", "float32"]))
def test_a_reciprocal_in_float64_shows_in_subnormal_ties(name, one_position):
    def divide(a, b):
        return (a.astype(float) * (1 / b.astype(float))).astype(name)

    (result,) = check(divide, name, op="div").results
    assert (result.verdict, result.cause) == ("fail", "division_by_reciprocal")
