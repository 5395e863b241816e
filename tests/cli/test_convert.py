import json
import subprocess
import sys

import pytest

from tests.support import floatproof, refusal


def codes(*arguments):
    return [record["code"] for record in json.loads(floatproof("convert", *arguments, "--json").stdout)]


def test_negative_values_are_not_options():
    assert codes("-0", "-inf", "-1e-3", "-0x1p0", "--to", "bf16") == ["8000", "ff80", "ba83", "bf80"]


def test_from():
    trap = "1.003906250931322574615478515625"
    assert codes(trap, "--to", "bf16") + codes(trap, "--from", "float32", "--to", "bf16") == ["3f81", "3f80"]
    assert codes("7e", "0x38", "0b1", "100", "--from", "e4m3fn", "--to", "half") == [
        "5f00",
        "3c00",
        "1800",
        "5600",
    ]
    assert codes("7c", "--from", "e5m2", "--to", "half", "--overflow", "saturate") == ["7c00"]


def test_a_person_can_read_it():
    shown = floatproof("convert", "0.1", "1e999999999", "-1e-999999999", "--to", "e4m3fn").stdout
    assert all(words in shown for words in ("0x1d", "0 0011 101", "0.1015625", "0.09375", "guard 1", "448"))
    assert "scale 0x7e (126)" in floatproof("convert", "3", "0.2", "--to", "mxfp4").stdout
    assert "float4_e2m1fn" in floatproof("convert", "7").stdout


def test_formats():
    assert all(words in floatproof("formats").stdout for words in ("float8_e4m3fn", "448", "mxfp4", "4.25"))
    assert len(floatproof("formats", "e4m3fn").stdout.split("value\n")[-1].splitlines()) == 257
    assert "2^-126" in floatproof("formats", "e8m0").stdout
    assert "7800-7bff" in floatproof("formats", "half").stdout
    assert "draft" in floatproof("formats", "binary16p1ue").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("convert 1,5", "Use a point"),
        ("convert 0x100 --from e4m3fn", "out of range"),
        ("convert nan --to fp4", "--unspecified CODE"),
        ("convert 0b11 --from bfloat16", "write 0x0b11 for hex, or 0b011 for binary"),
        ("convert 0_1111_11 --from e4m3fn", "has 7 bits, and float8_e4m3fn has 8"),
        ("convert 0B101010 --from float32", "ambiguous"),
        ("convert 1 --too fp4", "no such option"),
        ("convert 1 --to fp8", "ambiguous"),
        ("formats flaot16", "nearest names are float16"),
        ("formats --catalog missing.yaml", "missing.yaml: No such file"),
    ],
)
def test_bad_input(arguments, words):
    assert words in refusal(*arguments.split())


def test_the_scalar_commands_do_without_numpy_and_check_stays_a_function():
    code = (
        "import sys, floatproof, floatproof.cli; floatproof.explain(1, 'fp4');"
        "assert 'numpy' not in sys.modules;"
        "from floatproof.judging.runner import run; from floatproof import *; print(check.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "check\n"


@pytest.mark.parametrize(
    ("text", "reading", "code"),
    [
        ("0b111", "a binary code", "0007"),
        ("0b011", "a binary code", "0003"),
        ("0x0b11", "a hex code", "0b11"),
        ("0b1f", "a hex code", "0b1f"),
        ("100", "a number", "42c8"),
        ("0 01111111 0000000", "a binary code", "3f80"),
        ("0b1_01111111_0000000", "a binary code", "bf80"),
        ("0000000000000010", "a binary code", "0002"),
        ("1011111110000000", "a binary code", "bf80"),
        ("+0000000000000010", "a number", "4120"),
    ],
)
def test_the_reading_is_told(text, reading, code):
    assert f"{text}, read as {reading}" in floatproof("convert", text, "--from", "bfloat16").stdout
    (record,) = json.loads(floatproof("convert", text, "--from", "bfloat16", "--json").stdout)
    assert (record["read_as"], record["code"]) == (reading, code)


def test_bits_of_the_wrong_length_are_not_a_number_in_silence():
    assert "has 8 bits" in floatproof("convert", "0000010", "--from", "e4m3fn").stderr
