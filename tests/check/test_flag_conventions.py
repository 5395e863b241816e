"""The flags that no specification fixes. The rows are those of RISC-V's Spike, and of IEEE 754's spirit."""

import pytest

from tests.support import checked, floatproof


def verified(tmp_path, source, target, *rows, options=()):
    (tmp_path / "log.txt").write_text("\n".join(rows))
    status, (result,) = checked(
        "log.txt", "--from", source, "--to", target, *options, command="verify", cwd=tmp_path
    )
    return status, result["behaviour"]


@pytest.mark.parametrize(("flags", "words"), [("00", "none"), ("10", "invalid")])
@pytest.mark.parametrize(
    ("target", "policy", "positive", "negative"),
    [
        ("e4m3fn", "saturate", "7E", "FE"),
        ("e4m3fn", "nonsaturating", "7F", "7F"),
        ("e5m2", "saturate", "7B", "FB"),
    ],
)
def test_an_infinity_may_be_quiet_or_invalid(tmp_path, target, policy, positive, negative, flags, words):
    rows = f"7F800000 {positive} {flags}", f"FF800000 {negative} {flags}"
    status, seen = verified(tmp_path, "float32", target, *rows, options=["--overflow", policy])
    assert (status, seen["flags_for_infinity"]) == (0, words)


@pytest.mark.parametrize(("flags", "words"), [("00", "none"), ("10", "invalid")])
def test_a_signalling_nan_of_e5m2_may_be_quiet_or_invalid(tmp_path, flags, words):
    status, seen = verified(
        tmp_path, "e5m2", "bfloat16", f"7D 7FC0 {flags}", f"FD 7FC0 {flags}", "7E 7FC0 00"
    )
    assert (status, seen["flags_for_signalling_nan"]) == (0, words)


@pytest.mark.parametrize(
    ("source", "target", "rows"),
    [
        ("float32", "e4m3fn", ["7F800000 7E 00", "FF800000 FE 10"]),
        ("e5m2", "bfloat16", ["7D 7FC0 00", "FD 7FC0 10"]),
        ("float32", "e4m3fn", ["7F800000 7E 05"]),
        ("float32", "e5m2", ["7F800000 7C 10"]),
        ("float32", "e5m2", ["7F800001 7E 00"]),
        ("e5m2", "bfloat16", ["7E 7FC0 10"]),
        ("float32", "float16_alt", ["7F800000 7FFF 00"]),
    ],
)
def test_a_convention_must_be_kept_and_excuses_nothing_else(tmp_path, source, target, rows):
    assert verified(tmp_path, source, target, *rows)[0] == 1


@pytest.mark.parametrize(
    ("source", "target", "row", "default"),
    [
        ("float32", "e4m3fn", "7F800000 7E", "00"),
        ("float16", "e5m2", "FC00 FB", "00"),
        ("e5m2", "float16", "7D 7E00", "00"),
        ("float32", "e4m3fn", "7F800001 7F", "10"),
        ("float16", "fp4", "7C00 7", "10"),
        ("float32", "float16_alt", "7F800000 7FFF", "10"),
    ],
)
def test_fp8_exports_follow_the_instruction_sets(source, target, row, default):
    export = ("export", "--from", source, "--to", target, "--overflow", "saturate", "--as", "testfloat")
    assert f"{row} {default}" in floatproof(*export).stdout.splitlines()
    assert f"{row} 10" in floatproof(*export, "--fp8-flags", "invalid").stdout.splitlines()
