"""The converter's JavaScript is a second implementation, so it answers to the vectors and to the engine."""

import json
import random
from contextlib import suppress

import pytest

from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import SPECIALS, Format
from floatproof.exact.explain import explain
from floatproof.exact.mode import POLICIES, ROUNDINGS
from floatproof.exact.number import parse
from floatproof.exact.rounding import is_unspecified
from floatproof.exact.text import short_text
from floatproof.operations.golden import describe
from floatproof.site.markup import marked
from tests.site.scripts import node
from tests.support import ROOT

pytestmark = pytest.mark.slow

TEXTS = [
    *(
        "0",
        "-0",
        "inf",
        "-∞",
        "NaN",
        "-nan",
        " +1.5 ",
        "−2",
        ".5",
        "5.",
        "1E+2",
        "0x1.8p3",
        "0X.1",
        "1 / 3",
        "0/7",
    ),
    *("1e999999999", "-1e-999999999", "0x1p-999999", "0e999999999", "0." + "3" * 5000, "9.9999995", "1e21"),
    *("", ".", "e5", "1e", "0x", "1/0", "1,5", "--1", "1_000", "1/-3", "0x1p", "٣", "<b>", "1" * 100_001),
]


@pytest.mark.parametrize("folder", ["decode/", "encode/"])
def test_every_scalar_vector(folder):
    manifest = json.loads((ROOT / "vectors" / "manifest.json").read_bytes())
    listed = [entry for entry in manifest["files"] if entry["path"].startswith(folder)]
    outcome = node("run_vectors.js", *(ROOT / "vectors" / entry["path"] for entry in listed))
    assert outcome == {"cases": sum(entry["count"] for entry in listed), "wrong": []}


@pytest.mark.parametrize("block", builtin_catalog().blocks.values(), ids=lambda block: block.name)
def test_every_block_vector(block):
    path = ROOT / "vectors" / "blocks" / f"{block.name}.json"
    document = json.loads(path.read_bytes())
    outcome = node("run_vectors.js", path)
    assert outcome["wrong"] == []
    unpacked = document["count"] - sum(len(group["cases"]) for group in document["packing"])
    assert outcome["cases"] == unpacked if block.is_mx else 0 < outcome["cases"] < unpacked


def test_a_wrong_vector_is_noticed(tmp_path):
    text = (ROOT / "vectors" / "encode" / "float32_to_float8_e4m3fn.json").read_text()
    (tmp_path / "wrong.json").write_text(text.replace('["3f880000", "38"', '["3f880000", "39"'))
    [(_, why, row)] = node("run_vectors.js", tmp_path / "wrong.json")["wrong"]
    assert (why, row[0]) == ("tie", "3f880000")


def declarable_formats(chance):
    for _ in range(400):
        with suppress(InputError):
            yield Format(
                name="mine",
                sign_bits=chance.randrange(2),
                exponent_bits=chance.randrange(7),
                mantissa_bits=chance.randrange(6),
                specials=chance.choice(SPECIALS),
                bias=chance.randrange(-5, 20),
                has_zero=chance.random() < 0.8,
            )


def texts_near(format, chance):
    for rank in (0, max(format.min_normal_rank - 1, 0), chance.randrange(format.max_rank), format.max_rank):
        low, high = format.magnitude(rank), format.magnitude(rank + 1)
        for parts in (-7, 0, 12, 18, chance.randrange(24)):
            value = abs(low + (high - low) * parts / 24)
            yield f"{chance.choice('+-')}{value.numerator}/{value.denominator}"
    yield f"{chance.randrange(10**25)}e{chance.randrange(-70, 20)}"


def engine_summary(text, format, rounding, overflow):
    try:
        number = parse(text)
    except InputError:
        return "refused"
    if is_unspecified(number, format):
        return "unspecified"
    conversion = explain(text, format, rounding, overflow)
    result, error = conversion.result, None if conversion.approximate else conversion.error
    errors = error is not None and [short_text(error, 6), short_text(conversion.relative_error, 3)]
    return {
        "code": format.hex(result.code),
        "value": str(result),
        "fields": [result.kind, result.sign, result.exponent, result.mantissa],
        "neighbours": [side and format.hex(side.code) for side in (conversion.lower, conversion.upper)],
        "dropped": [conversion.guard, conversion.round, conversion.sticky],
        "errors": list(map(marked, errors)) if errors else None,
        "flags": [flag in conversion.flags for flag in ("inexact", "underflow", "overflow")],
    }


def test_every_figure_agrees_with_the_engine():
    chance, catalog = random.Random(7), builtin_catalog()
    inputs = [(text, catalog.scalar(name)) for text in TEXTS for name in ("bf16", "fp4", "e8m0")]
    for format in [*catalog.formats.values()] * 6 + [*declarable_formats(chance)]:
        inputs += [(text, format) for text in (*texts_near(format, chance), "inf", "-inf", "nan", "-0")]
    rows = [(*pair, chance.choice(ROUNDINGS), chance.choice(POLICIES)) for pair in inputs]
    answers = node(
        "explain_texts.js", stdin=[(text, describe(format), *mode) for text, format, *mode in rows]
    )
    for row, answer in zip(rows, answers, strict=True):
        assert answer == engine_summary(*row), row
