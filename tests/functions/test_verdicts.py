"""Usual functions pass, faulty ones fail under the right name, and the measurements are right."""

import math
from importlib.util import find_spec

import numpy as np
import pytest

from floatproof import check, compute, get_format
from floatproof.catalog.errors import InputError
from floatproof.reports.schema import Report, load
from tests.functions import mpfr
from tests.functions.zoo import ALSO_USUAL, F16, FAULTY, USUAL, flushed, one_ulp_up, result_of
from tests.support import checked, floatproof, quick_for, slow

HALF = ("--from", "float16")
CODES = np.arange(1 << 16, dtype=np.uint16)


def looked_up(table):
    return lambda x: table[x.view(table.dtype)]


@pytest.mark.parametrize("name", quick_for(["e4m3fn"], ["e4m3fn", "float16", "bfloat16", "float32"]))
def test_the_usual_float32_code_passes(name):
    for op, function in [*USUAL.items(), *ALSO_USUAL]:
        result = result_of(function, op, name)
        assert result, (op, result.detail)


@pytest.mark.parametrize(
    "name",
    quick_for(["tanh-by-exp", "exp-clamped", "cos-by-fmod", "gelu-by-tanh", "only-short-arrays"], FAULTY),
)
def test_a_faulty_function_fails_with_its_causes(name):
    op, format, causes, function = FAULTY[name]
    result = result_of(function, op, format)
    assert result.verdict == "fail"
    assert {finding.cause for finding in result.findings} == (causes or {None})
    assert sum(span.count for finding in result.findings for span in finding.inputs) == result.mismatches


def test_the_measurements_agree_with_mpfr():
    function = FAULTY["sin-of-9-bits"][3]
    result, x = result_of(function, "sin"), np.array(mpfr.inputs(get_format("float16")))
    x = x[np.isfinite(x)]
    exact, got = mpfr.values("sin", x), function(x.astype(np.float32)).astype(F16).astype(float)
    spacing = 2.0 ** (np.floor(np.log2(np.maximum(abs(exact), 2.0**-14))) - 10)
    errors = abs(got - exact) / spacing
    assert result.max_ulp == pytest.approx(errors.max(), abs=1e-9)
    assert errors[x == F16(float(result.accuracy.input.split("(")[1].strip("~)")))][0] == errors.max()
    assert (result.accuracy.measured, result.accuracy.correctly_rounded) == (
        len(x),
        (got == exact.astype(F16)).sum(),
    )
    assert result.mismatches == (errors >= 1).sum()


def test_the_wrong_inputs_are_ranges_and_a_step_back_is_located():
    result = result_of(lambda x: one_ulp_up(np.exp(x), ((x >= 1) & (x <= 2)) | (x == -0.125)), "exp")
    (finding,) = result.findings
    assert [(span.first, span.last, span.count) for span in finding.inputs] == [
        ("-0.125", "-0.125", 1),
        ("1", "2", 1025),
    ]
    assert [span.first for span in result.accuracy.not_monotonic] == ["~-0.124938964844"]


@pytest.mark.parametrize("op", quick_for(["gelu"], mpfr.NAMES))
def test_the_right_table_is_correctly_rounded_and_monotonic(op):
    (result,) = check("floatproof", "bfloat16", "bfloat16", op=op, max_ulp=0.5, flags=True).results
    assert result and result.max_ulp <= 0.5 and not result.accuracy.not_monotonic
    assert result.accuracy.correctly_rounded == result.accuracy.measured


@pytest.mark.parametrize("op", quick_for(["tanh"], ["tanh", "exp", "silu", "cos", "expm1"]))
@pytest.mark.parametrize("rounding", ["toward_positive", "toward_negative"])
def test_either_neighbour_is_less_than_an_ulp_off(op, rounding):
    table = compute(op, CODES, format="float16", rounding=rounding)
    nearest = compute(op, CODES, format="float16")
    # Far past max, only Inf is a neighbour.
    table = np.where(nearest == 0x7C00, nearest, table)
    (result,) = check(looked_up(table), "float16", op=op).results
    assert result and result.max_ulp < 1
    assert not check(looked_up(table), "float16", op=op, max_ulp=0.5)


def test_a_limit_is_inclusive_and_replaces_the_formulas_allowance():
    off = lambda x: np.where(x == 3, 8 + 2.0**-6, np.exp2(x))  # noqa: E731
    assert result_of(off, "exp2", max_ulp=2) and not result_of(off, "exp2", max_ulp=1.99)
    assert not result_of(USUAL["gelu"], "gelu", "bfloat16", max_ulp=4)


def test_a_value_far_below_is_not_near_in_a_format_without_a_mantissa():
    table = compute("rsqrt", np.arange(256), format="e8m0")
    assert check(looked_up(table), "e8m0", op="rsqrt")
    table[127] = 3
    assert check(looked_up(table), "e8m0", op="rsqrt").results[0].mismatches == 1


@pytest.mark.parametrize("value", [np.nan, 0, -np.inf])
def test_an_activation_at_minus_infinity_is_reported_apart(value):
    result = result_of(
        lambda x: np.where(x == -np.inf, value, USUAL["silu"](x)), "silu", domain="-inf,-60000"
    )
    assert result and f"({value})" in result.unspecified["-Inf"]


@pytest.mark.parametrize(("name", "count"), [("float16", 2 * 0x4800 + 2), ("float32", None)])
def test_a_domain_keeps_other_inputs_from_the_target(name, count):
    def only_inside(x):
        assert (abs(x) <= 8).all()
        return np.exp(x)

    result = result_of(only_inside, "exp", name, domain=(-8, 8))
    assert result and result.setting.domain == "-8,8" and result.checked == (count or result.checked)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_ulp": 0.4}, "at least 0.5"),
        ({"max_ulp": math.nan}, "at least 0.5"),
        ({"domain": "1"}, "two numbers"),
        ({"domain": "2,1"}, "lower number"),
        ({"domain": "nan,1"}, "lower number"),
        ({"domain": "1.0001,1.0002"}, "holds no value of float16"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        result_of(np.exp, "exp", **options)


def test_allowing_a_cause_excuses_only_its_results():
    flush = lambda x: flushed(np.exp(x), 2.0**-14)  # noqa: E731
    assert result_of(flush, "exp", allow="flushes_subnormals")
    assert (
        result_of(lambda x: one_ulp_up(flush(x), x == 1), "exp", allow="flushes_subnormals").mismatches == 1
    )


SEAM = """
import numpy as np
def exp(x):
    codes, y = x.view(np.uint32), np.exp(x.astype(float)).astype(np.float32).view(np.uint32)
    return np.uint32(y - 6 * (codes == 0x3F800000) + 100 * (codes == 0x3F812345))
"""


def test_a_sweep_finds_what_the_hard_cases_miss_and_its_shards_add_up(tmp_path):
    (tmp_path / "seam.py").write_text(SEAM)
    # 1 is the first input of a chunk.
    low, high = (float(np.uint32(code).view(np.float32)) for code in (0x3F7F0000, 0x3F81FFFF))
    task = ["seam.py:exp", "--op", "exp", "--from", "float32", "--domain", f"{low},{high}"]
    assert checked(*task, cwd=tmp_path)[0] == 0
    status, (whole,) = checked(*task, "--exhaustive", "--jobs", 1, cwd=tmp_path)
    assert (status, whole["checked"], whole["mismatches"], round(whole["max_ulp"])) == (1, 0x30000, 1, 100)
    assert [span["places"][0] for span in whole["accuracy"]["not_monotonic"]] == [0x3F800000, 0x3F812346]
    for index in (1, 2):
        options = ["--exhaustive", "--jobs", 1, "--shard", f"{index}/2", "--json", f"{index}.json"]
        floatproof("check", *task, *options, cwd=tmp_path)
    _, (merged,) = checked("1.json", "2.json", cwd=tmp_path, command="merge")
    for key in ("max_ulp", "accuracy", "checked"):
        assert merged[key] == whole[key]
    assert merged["findings"][0]["inputs"] == whole["findings"][0]["inputs"]


def test_a_recorded_table_is_verified(tmp_path):
    table = compute("gelu", CODES, format="float16")
    table[0x4000] = 0x7C00
    (tmp_path / "table.txt").write_text("".join(f"{x:04x} {y:04x}\n" for x, y in enumerate(table.tolist())))
    task = ["table.txt", "--op", "gelu", *HALF]
    status, (result,) = checked(*task, cwd=tmp_path, command="verify")
    assert (status, result["mismatches"], result["max_ulp"]) == (1, 1, "Infinity")
    assert load(tmp_path / "report.json", Report).results[0].max_ulp == math.inf
    status, (result,) = checked(*task, "--domain", "-1,1", "--max-ulp", 0.5, cwd=tmp_path, command="verify")
    assert (status, result["checked"]) == (0, 2 * 0x3C00 + 2)
    status, (result,) = checked(*task, "--domain", "1e5,1e6", cwd=tmp_path, command="verify")
    assert (status, result["verdict"]) == (2, "unproved")


@pytest.mark.parametrize(
    ("op", "name", "domain"), [("silu", "float16", "-inf,-inf"), ("log", "e2m1fn", "-6,-1")]
)
def test_a_check_that_judges_nothing_is_unproved(op, name, domain):
    assert check(lambda x: x, name, op=op, domain=domain).results[0].verdict == "unproved"


def test_a_fault_only_in_a_strided_array_is_found():
    def tanh(x):
        return np.where((x > 3) & (not x.flags.contiguous), 1, np.tanh(x.astype(float))).astype(F16)

    assert check(tanh, "float16", op="tanh").results[0].cause == "position_dependent"


def test_what_misses_correct_rounding_is_named():
    assert (
        result_of(lambda x: np.exp(x.astype(float)).astype(np.float32), "exp", max_ulp=0.5).cause
        == "double_rounding"
    )
    assert result_of(np.tanh, "tanh", "e4m3fn", max_ulp=0.5, rounding="toward_zero").cause == "wrong_rounding"
    assert "add --max-ulp 0.5" in result_of(np.tanh, "tanh", "e4m3fn", rounding="toward_zero").notes[0]


def test_a_profile_takes_the_limit_and_the_domain(tmp_path):
    entry = "{op: exp, from: float16, target: 'numpy:exp', max_ulp: 0.6, domain: [-.inf, 1]}"
    (tmp_path / "profile.yaml").write_text(f"conversions:\n  - {entry}\n")
    status, (result,) = checked("profile.yaml", cwd=tmp_path)
    assert (status, result["setting"]["max_ulp"], result["setting"]["domain"]) == (0, 0.6, "-inf,1")
    floatproof("check", "profile.yaml", "--markdown", "out.md", "--junit", "out.xml", cwd=tmp_path)
    assert "| max ulp |" in (tmp_path / "out.md").read_text()
    assert "largest error: 0.5" in (tmp_path / "out.xml").read_text()


@pytest.mark.parametrize("option", [("--max-ulp", 2), slow(("--domain", "0,1"))])
def test_the_options_warn_for_other_operations(option):
    assert "unless --op is a function" in floatproof("check", "numpy", "--op", "sqrt", *HALF, *option).stderr


@pytest.mark.slow
@pytest.mark.xdist_group("libraries")
@pytest.mark.parametrize(
    ("library", "op", "name", "cause", "error"),
    [
        ("torch", "gelu", "bfloat16", "intermediate_overflow", math.inf),
        ("jax", "exp2", "bfloat16", "narrow_intermediate", 101),
        ("jax", "silu", "float16", "intermediate_overflow", 2040),
    ],
)
def test_a_librarys_known_error_is_measured(library, op, name, cause, error):
    if find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    (result,) = check(library, name, op=op).results
    assert result.max_ulp == pytest.approx(error, abs=0.5)
    assert cause in [finding.cause for finding in result.findings]
