"""Integer types as sources and destinations, decimal text, and constants."""

import csv
import json
import subprocess
import sys
from fractions import Fraction
from itertools import pairwise

import ml_dtypes
import numpy as np
import pytest

from floatproof import check, compute, encode, encode_array, get_format
from tests import oracle, zoo
from tests.operations.answers import integer
from tests.support import checked, floatproof, needs, quick_for, refusal

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def exported(*arguments):
    return list(csv.DictReader(floatproof("export", *arguments, "--as", "csv").stdout.splitlines()))


def result_of(*arguments, **options):
    (result,) = check(*arguments, **options).results
    return result


@pytest.mark.parametrize("name", INTEGERS)
def test_into_an_integer(name):
    limits = np.iinfo(name)
    edges = [
        float(end) * factor for end in (limits.min, limits.max) for factor in (1 - 2**-53, 1, 1 + 2**-52, 3)
    ]
    values = np.array([*edges, *np.arange(-3, 3, 0.25), limits.max + 0.5, limits.min - 0.5, 1e300, -1e-300])
    for rounding in oracle.ROUNDINGS:
        wholes = [integer(Fraction(value), rounding) for value in values]
        indefinite = limits.min or limits.max
        by_policy = {
            "saturate": [min(max(whole, limits.min), limits.max) for whole in wholes],
            "wrap": wholes,
            "indefinite": [whole if limits.min <= whole <= limits.max else indefinite for whole in wholes],
        }
        for policy, right in by_policy.items():
            codes = [item % 2**limits.bits for item in right]
            assert encode_array(values, name, rounding, policy).tolist() == codes
            assert [encode(value, name, rounding, policy) for value in values] == codes


@pytest.mark.parametrize("name", quick_for(["int32"], ["int8", "int32", "int64", "uint64"]))
def test_from_an_integer(name):
    bits, to = np.iinfo(name).bits, get_format("bfloat16")
    rows = exported("--from", name, "--to", "bfloat16", "--rounding", "toward_negative")[::7]
    codes = [int(row["input"], 16) for row in rows]
    values = [code - 2**bits if name[0] == "i" and code >> (bits - 1) else code for code in codes]
    right = [oracle.listed(to).encode(value < 0, abs(value), "toward_negative") for value in values]
    assert [int(row["expected"], 16) for row in rows] == right
    assert (
        compute("convert", np.array(values, name), format=name, to=to, rounding="toward_negative").tolist()
        == right
    )


def test_an_integer_that_rounds_twice(one_position):
    def through_float32(x):
        assert x.dtype == np.int32
        return x.astype(np.float32).astype(ml_dtypes.bfloat16)

    result = result_of(through_float32, "int32", "bfloat16")
    assert (result.cause, result.detail) == (
        "double_rounding",
        "the result is rounded twice, first to float32",
    )
    assert compute("convert", 0x01010001, format="int32", to="bfloat16") == 0x4B81
    assert check(lambda x: zoo.Converter("bfloat16")(x.astype(float)), "int32", "bfloat16").ok


def to_int8(x, rounded=np.trunc, beyond="saturate", nan=0):
    whole = np.nan_to_num(rounded(x.astype(float)), nan=nan, posinf=2**20, neginf=-(2**20)).astype(np.int64)
    outside = {"saturate": np.clip(whole, -128, 127), "wrap": whole, "indefinite": -128, "other": 5}[beyond]
    return np.where((whole >= -128) & (whole <= 127), whole, outside).astype(np.int8)


@pytest.mark.parametrize(
    ("beyond", "words"),
    [
        ("saturate", "saturates"),
        ("wrap", "wraps"),
        ("indefinite", "gives x86's indefinite"),
        ("other", "keeps to no rule"),
    ],
)
def test_what_lies_beyond_is_reported_and_judged_only_when_asked(beyond, words, one_position):
    def target(x):
        return to_int8(x, beyond=beyond, nan=-128)

    result = result_of(target, "float16", "int8")
    assert (result.verdict, result.behaviour["out_of_range"], result.unspecified["nan"]) == (
        "pass",
        words,
        "80 (-128)",
    )
    for policy in ("saturate", "wrap", "indefinite"):
        judged = result_of(target, "float16", "int8", overflow=policy)
        cause = None if beyond in (policy, "other") else "different_policy"
        assert (judged.verdict, judged.cause) == ("pass" if beyond == policy else "fail", cause)


def test_truncation_is_expected_and_nan_can_be_pinned(one_position):
    def nearest(x):
        return to_int8(x, np.rint)

    assert (
        result_of(nearest, "float16", "int8").detail
        == "the rounding is nearest_even, but should be toward_zero"
    )
    assert check(nearest, "float16", "int8", rounding="nearest_even", strict_nan=0).ok
    pinned = result_of(to_int8, "float16", "int8", strict_nan=0x7F)
    assert (pinned.cause, pinned.mismatches, pinned.examples[0].expected) == (
        "different_nan_code",
        2046,
        "7f",
    )


def test_an_open_result_still_has_the_invalid_flag(one_position):
    def flagging(flag):
        return lambda x: (to_int8(x), np.where((x > -129) & (x < 128), x != np.trunc(x), flag))

    assert check(flagging(0x10), "float16", "int8", flags=True).ok
    result = result_of(flagging(0), "float16", "int8", flags=True)
    assert result.detail == "every result is right, but some flags are wrong: invalid is missing"


def test_a_target_may_raise_beyond_the_range(one_position):
    result = result_of(lambda x: np.array(list(map(int, x)), np.int8), "float16", "int8")
    assert result.verdict == "pass" and "OverflowError" in result.unspecified["out_of_range"]


@pytest.mark.slow
def test_c_gets_native_integers_and_text(tmp_path):
    needs("cc")
    (tmp_path / "f.c").write_text(
        "#include <stdint.h>\n#include <stdlib.h>\n"
        "float widen(int64_t x) { return x; }\n"
        "long cut(float x) { return x > -1e9 && x < 1e9 ? x : 0; }\n"
        "float once(const char *text) { return strtof(text, 0); }\n"
        "float twice(const char *text) { return strtod(text, 0); }\n"
    )
    entries = ["from: int64, to: f32, target: 'f.c:widen'", "from: f32, to: int16, target: 'f.c:cut'"]
    entries += [f"op: parse, to: f32, target: 'f.c:{name}'" for name in ("once", "twice")]
    (tmp_path / "p.yaml").write_text("conversions:\n" + "".join(f"- {{{entry}}}\n" for entry in entries))
    *right, twice = checked("p.yaml", cwd=tmp_path)[1]
    assert [item["verdict"] for item in right] == ["pass"] * 3
    assert (twice["from"], twice["detail"]) == ("text", "the result is rounded twice, first to float64")
    (tmp_path / "again.c").write_text(twice["examples"][0]["snippet"])
    printed = subprocess.check_output("cc again.c && ./a.out", shell=True, cwd=tmp_path, text=True)
    assert printed.strip() == twice["examples"][0]["got"]


@pytest.mark.parametrize("name", quick_for(["e4m3fn"], ["e4m3fn", "fp4", "binary10p6se"]))
def test_the_texts_are_every_midpoint_and_just_off_it(name):
    format = get_format(name)
    listed, sizes = oracle.listed(format), []
    for row in exported("--op", "parse", "--to", name, "--overflow", "saturate"):
        if row["why"] != "special":
            sizes.append(abs(Fraction(row["text"])))
            assert int(row["expected"], 16) == listed.encode(row["text"][0] == "-", sizes[-1]), row
    sizes.sort()
    place, grid = {size: index for index, size in enumerate(sizes)}, listed.grid[False]
    for midpoint in ((low + high) / 2 for low, high in pairwise(grid)):
        below, at, above = sizes[place[midpoint] - 1 : place[midpoint] + 2]
        assert below < at < above and float(below) == float(above)


@pytest.mark.slow
def test_a_reader_in_python_and_as_a_program(tmp_path):
    def through_float32(texts):
        return np.array([np.float32(text) for text in texts]).astype(ml_dtypes.float8_e5m2)

    assert (
        result_of(through_float32, to="e5m2", op="parse").detail
        == "the result is rounded twice, first to float32"
    )
    (tmp_path / "f.py").write_text(
        "import struct, sys\nfor line in sys.stdin: print(struct.pack('>d', float(line)).hex())"
    )
    assert checked(f"exec:{sys.executable} f.py", "--op", "parse", "--to", "float64", cwd=tmp_path)[0] == 0


@pytest.mark.parametrize(
    "text", ["2.98023223876953125E-8 {}\n", "# a log\nresult,text\n{},2.98023223876953125e-8\n"]
)
def test_recorded_texts(tmp_path, text):
    for code, status in (("0000", 0), ("0001", 1)):
        (tmp_path / "log.txt").write_text(text.format(code))
        assert (
            floatproof("verify", "log.txt", "--op", "parse", "--to", "f16", cwd=tmp_path).returncode == status
        )


@pytest.mark.parametrize("row", ["1,5 3e00", "1.5 3e00 00 00", "1.5 xxxx", "1.5 13e00", "one 3c00"])
def test_a_damaged_row_of_text_stops_the_check(tmp_path, row):
    (tmp_path / "log.txt").write_text(f"1 3c00\n{row}\n")
    assert "log.txt:2:" in refusal("verify", "log.txt", "--op", "parse", "--to", "f16", cwd=tmp_path)


def test_exports_of_text(tmp_path):
    arguments = ("export", "--op", "parse", "--to", "fp4", "--as")
    floatproof(*arguments, "npz", "--out", "v.npz", cwd=tmp_path)
    arrays = np.load(tmp_path / "v.npz")
    assert arrays["expected"][arrays["text"] == "2.5"].tolist() == [4]
    cases = [
        case
        for group in json.loads(floatproof(*arguments, "json").stdout)["groups"]
        for case in group["cases"]
    ]
    assert ["2.5", "4", "5", "4", "5", "4", "5"] in cases
    assert '{"2.5", 0x4, 0x4,' in floatproof(*arguments, "c").stdout


def test_constants():
    """The OCP specification's table for E4M3, as values and as codes."""
    values = {"max": 448, "smallest_normal": 2**-6, "smallest_subnormal": 2**-9, "epsilon": 0.125}
    assert check(lambda names: [values[name] for name in names], "e4m3fn", op="constants").ok
    codes = {"max": 0x7D, "epsilon": 0x20}
    result = result_of(
        lambda names: [codes[name] for name in names], "e4m3fn", "e4m3fn", op="constants", constants=codes
    )
    example = result.examples[0]
    assert (result.checked, result.mismatches, example.input, example.expected) == (2, 1, "max", "7e")


@pytest.mark.slow
def test_torchs_epsilon_is_found(tmp_path):
    pytest.importorskip("torch")
    (wrong,) = (
        result
        for result in checked("torch", "--op", "constants", cwd=tmp_path)[1]
        if result["verdict"] == "fail"
    )
    assert (wrong["from"], wrong["examples"][0]["input"]) == ("float8_e5m2fnuz", "epsilon")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("export --from int32 --to int8 --as csv", "only to or from a scalar float"),
        ("export --from int8 --to mxfp4 --as csv", "only to or from a scalar float"),
        ("export --from float32 --to int32_row --as csv", "int32"),
        ("export --from float32 --to int8 --overflow nonsaturating --as csv", "saturate, wrap, indefinite"),
        ("convert 300 --to int8", "no code for a number beyond its range"),
        ("export --op parse --to fp4 --as readmemh", "cannot hold the text"),
        ("check exec:cat --binary --op parse --to fp4", "cannot carry the text"),
        ("check numpy --op constants --constants maximum", "Did you mean max?"),
    ],
)
def test_what_cannot_run(command, words):
    assert words in refusal(*command.split())


def test_a_wrong_constant_is_called_one():
    (result,) = check(lambda names: [416.0] * len(names), "e4m3fn", op="constants", constants="max").results
    assert (result.cause, result.detail) == ("wrong_constant", "the wrong value is reported for max")


def test_a_symmetric_clamp_is_called_one(one_position):
    def symmetric(x):
        return np.clip(np.rint(np.nan_to_num(x)), -127, 127).astype(np.int8)

    (result,) = check(symmetric, "float16", "int8", rounding="nearest_even").results
    assert result.cause == "different_clamp" and "clamped at -127" in result.detail
