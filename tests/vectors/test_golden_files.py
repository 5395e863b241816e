"""Every committed vector, against oracles that share no code with the engine."""

import hashlib
import json
import shutil
import struct
import subprocess
import sys
from fractions import Fraction
from itertools import pairwise
from types import SimpleNamespace

import gmpy2
import jsonschema
import pytest

from floatproof import get_format
from tests import oracle
from tests.support import ROOT

VECTORS = ROOT / "vectors"
MANIFEST = json.loads((VECTORS / "manifest.json").read_text())


def names(folder):
    return sorted(path.name for path in (VECTORS / folder).iterdir())


def read(folder, name):
    return json.loads((VECTORS / folder / name).read_text())


def float64_word(negative, magnitude):
    if magnitude is None:
        return "nan"
    return struct.pack(">d", -float(magnitude) if negative else float(magnitude)).hex()


def vectors_check(folder):
    """With each planned document read, not computed: test_build.py compares those with the engine's."""
    program = f"""
import json, pathlib
from floatproof.cli import main
from floatproof.vectors import files
planned, saved = files.planned, pathlib.Path({str(VECTORS)!r})
files.planned = lambda catalog: {{
    path: lambda path=path: json.loads((saved / path).read_text()) for path in planned(catalog)
}}
main()
"""
    command = [sys.executable, "-c", program, "vectors", "--check"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_the_check_accepts_the_committed_files():
    done = vectors_check(ROOT)
    assert done.returncode == 0, done.stdout


def test_the_check_finds_changed_missing_and_stray_files(tmp_path):
    shutil.copytree(VECTORS, tmp_path / "vectors")
    file = tmp_path / "vectors/encode/float32_to_bfloat16.json"
    file.write_text(file.read_text().replace('"3f80"', '"3f81"', 1))
    (tmp_path / "vectors/decode/float16.json").rename(tmp_path / "vectors/decode/stray.json")
    done = vectors_check(tmp_path)
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "decode/float16.json is missing",
        "encode/float32_to_bfloat16.json differs from what the engine gives",
        "decode/stray.json belongs to no format",
    ]


@pytest.mark.slow
def test_manifest_schemas_and_budget():
    jsonschema.validate(MANIFEST, read("schemas", "manifest.schema.json"))
    assert sum(path.stat().st_size for path in VECTORS.rglob("*.json")) < 25_000_000
    for entry in MANIFEST["files"]:
        content = (VECTORS / entry["path"]).read_bytes()
        assert (len(content), hashlib.sha256(content).hexdigest()) == (entry["bytes"], entry["sha256"])
        if "count" in entry:
            document = json.loads(content)
            groups = [
                group
                for key in ("groups", "scales", "dequantize", "packing")
                for group in document.get(key, [])
            ]
            assert entry["count"] == document["count"] == sum(len(group["cases"]) for group in groups)
            assert entry["count"] == sum(line.startswith(b"[") for line in content.splitlines())
            assert {group["why"] for group in groups} == set(document["why"])
            for group in groups:
                del group["cases"][2:-2]
            jsonschema.validate(document, read("schemas", f"{document['kind']}.schema.json"))


@pytest.mark.parametrize("name", names("decode"))
def test_decode_files(name):
    document = read("decode", name)
    f, cases = (
        SimpleNamespace(**document["from"]),
        [case for group in document["groups"] for case in group["cases"]],
    )
    assert f.bits > 16 or sorted(int(code, 16) for code, _ in cases) == list(range(2**f.bits))
    assert [word for _, word in cases] == [
        float64_word(*oracle.decode(f, int(code, 16))) for code, _ in cases
    ]


def by_mpfr(f, negative, magnitude, rounding, policy):
    """For the IEEE layouts that are too wide to list: the value, from MPFR's two directed roundings."""
    largest = (2 - Fraction(1, 2**f.mantissa_bits)) * Fraction(2) ** f.bias
    if magnitude is None or magnitude == oracle.INF:
        return largest if magnitude and policy == "saturate" else magnitude
    sides = []
    for mode in (gmpy2.RoundDown, gmpy2.RoundUp):
        with gmpy2.context(
            precision=f.mantissa_bits + 1, subnormalize=True, emin=2 - f.bias - f.mantissa_bits, round=mode
        ):
            sides.append(Fraction(*map(int, gmpy2.mpfr(gmpy2.mpq(magnitude)).as_integer_ratio())))
    low, high = sides
    low_is_even = low == high or low / (high - low) % 2 == 0
    twice, ends = 2 * magnitude, low + high
    up = {
        "nearest_even": twice > ends or (twice == ends and not low_is_even),
        "nearest_away": twice >= ends,
        "toward_zero": False,
        "toward_positive": not negative,
        "toward_negative": negative,
        "to_odd": low_is_even,
    }[rounding]
    inward = rounding in ("toward_zero", "to_odd", "toward_positive" if negative else "toward_negative")
    return (
        sides[up] if sides[up] <= largest else largest if inward or policy != "nonsaturating" else oracle.INF
    )


def expected_token(f, negative, magnitude, rounding, policy):
    answer = oracle.listed(f).encode(negative, magnitude, rounding, policy)
    if isinstance(answer, str):
        return answer
    token = f"{answer:0{(f.bits + 3) // 4}x}"
    if f.name == "mxint8_element" and token == "80":
        return "80|81"
    outside = f.name == "float8_e8m0fnu" and not Fraction(1, 2**127) <= magnitude <= 2**127
    return token + "|ff" if outside and policy == "nonsaturating" else token


@pytest.mark.parametrize("name", names("encode"))
@pytest.mark.slow
def test_encode_files(name):
    document = read("encode", name)
    source, target = get_format(document["from"]["name"]), get_format(document["to"]["name"])
    assert document["roundings"] == oracle.ROUNDINGS
    policies_of = {}
    for group in document["groups"]:
        for word, *tokens in group["cases"]:
            policies_of.setdefault(word, []).extend(group["overflow"])
            negative, magnitude = oracle.decode(source, int(word, 16))
            in_range = magnitude is not None and target.min_positive <= magnitude < target.max
            for policy in group["overflow"][: 1 if in_range else 3]:
                if target.bits <= 16:
                    assert tokens == [
                        expected_token(target, negative, magnitude, r, policy) for r in oracle.ROUNDINGS
                    ], word
                    continue
                for token, rounding in zip(tokens, oracle.ROUNDINGS, strict=True):
                    got = (negative, None) if token == "nan" else oracle.decode(target, int(token, 16))
                    assert got == (negative, by_mpfr(target, negative, magnitude, rounding, policy)), word
    assert all(sorted(policies) == oracle.POLICIES for policies in policies_of.values())


@pytest.mark.parametrize(
    "name", [name for name in names("encode") if name.startswith(("float32", "float64"))]
)
def test_narrow_targets_have_every_value_and_midpoint_with_neighbours(name):
    document = read("encode", name)
    target, form = get_format(document["to"]["name"]), ">f" if name.startswith("float32") else ">d"
    inputs = {int(case[0], 16) for group in document["groups"] for case in group["cases"]}
    grid = oracle.listed(target).grid[False][:-1] if target.bits <= 8 else [1, 2]
    midpoints = [(a + b) / 2 for a, b in pairwise(grid)] if target.bits <= 8 else []
    for point in filter(None, grid + midpoints):
        for sign in (1, -1):
            code = int.from_bytes(struct.pack(form, sign * float(point)))
            assert {code - 1, code, code + 1} <= inputs


@pytest.mark.parametrize("name", [name for name in names("blocks") if name.startswith("mx")])
@pytest.mark.slow
def test_mx_files(name):
    document, float32 = read("blocks", name), get_format("float32")
    element = get_format(document["to"]["element"]["name"])

    def scale_code(amax, rule):
        return min(max(oracle.mx_scale(amax, element, rule), -127), 127) + 127 if amax else 0

    def values(scale, codes):
        decoded = (oracle.decode(element, int(code[:2], 16)) for code in codes)
        factor = Fraction(2) ** (scale - 127)
        return [
            float64_word(sign, None if scale == 255 or size is None else size * factor)
            for sign, size in decoded
        ]

    for amax, *scales in document["scales"][0]["cases"]:
        magnitude = oracle.decode(float32, int(amax, 16))[1]
        assert [int(scale, 16) for scale in scales] == [
            scale_code(magnitude, rule) for rule in document["scale_rules"]
        ]
    for group in document["groups"]:
        for words, scale, codes, decoded in group["cases"]:
            inputs = [oracle.decode(float32, int(word, 16)) for word in words]
            if any(size in (None, oracle.INF) for _, size in inputs):
                assert (scale, set(codes), set(decoded)) == ("ff", {"any"}, {"nan"})
                continue
            assert {scale_code(max(size for _, size in inputs), rule) for rule in group["scale_rules"]} == {
                int(scale, 16)
            }
            factor = Fraction(2) ** (int(scale, 16) - 127)
            assert codes == [
                expected_token(element, sign, size / factor, "nearest_even", "saturate")
                for sign, size in inputs
            ]
            assert decoded == values(int(scale, 16), codes)
    cases = document["dequantize"][0]["cases"]
    assert {"00", "01", "fe", "ff"} <= {scale for scale, _, _ in cases}
    assert all(decoded == values(int(scale, 16), codes) for scale, codes, decoded in cases)


def test_exact_nvfp4_vectors():
    float32, block = get_format("float32"), get_format("nvfp4")
    groups = [group for group in read("blocks", "nvfp4.json")["groups"] if "exact" in group["scale_rules"]]
    for group in (group for group in groups if group["why"] not in ("nan", "infinity")):
        tensor = oracle.decode(float32, int(group.get("tensor_scale", "3f800000"), 16))[1]
        for words, scale, codes, _ in group["cases"]:
            inputs = [oracle.decode(float32, int(word, 16)) for word in words]
            assert int(scale, 16) == oracle.listed(block.scale).encode(
                False, max(size for _, size in inputs) / 6 / tensor
            )
            factor = oracle.decode(block.scale, int(scale, 16))[1] * tensor
            expected = [
                oracle.listed(block.element).encode(sign, factor and size / factor) for sign, size in inputs
            ]
            assert [int(code, 16) for code in codes] == expected
