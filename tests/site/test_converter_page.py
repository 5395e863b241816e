"""The converter, driven in Chromium. The expected codes are published figures."""

from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from floatproof.catalog.catalog import builtin_catalog
from tests.site.samples import HOSTILE

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]


@pytest.fixture
def converter(visit):
    return lambda **query: visit(f"converter.html?{urlencode(query)}")


def facts(page):
    terms, descriptions = (
        page.locator(f"#results {name}:visible").all_inner_texts() for name in ("dt", "dd")
    )
    return {term: " ".join(text.split()) for term, text in zip(terms, descriptions, strict=True)}


def query_of(page):
    """Asked of the page: `page.url` is a copy that can lag behind it."""
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def test_a_value_is_explained(converter):
    page = converter(value="0.1", format="bfloat16")
    shown = facts(page)
    assert (shown["Hex"], shown["Exact value"], shown["Class"]) == ("0x3dcd", "0.10009765625", "normal")
    assert shown["Formula"] == "(−1)0 × 2123 − 127 × (1 + 77/128)"
    assert (shown["Error"], shown["Relative error"]) == ("≈0.0000976562", "≈0.000976562 (≈0.0977%)")
    assert (shown["Below"], shown["Above"]) == ("0x3dcc 0.099609375", "0x3dcd 0.10009765625 chosen")
    assert shown["Dropped bits"] == "guard 1round 1sticky 1"
    assert shown["Decision"].endswith("rounds up.")
    expect(page.locator("#notices")).to_be_empty()
    rows = page.locator(".every-format tbody tr")
    expect(rows).to_have_count(len(builtin_catalog().formats))
    expect(rows.filter(has_text="float8_e4m3fn").first).to_contain_text("0.1015625")


def test_the_url_holds_the_whole_state(converter):
    page = converter()
    page.select_option("#rounding", "toward_zero")
    expect(page.locator("#code")).to_have_value("0x3dcc")
    page.select_option("#rounding", "nearest_away")
    page.get_by_role("link", name="float8_e4m3fn", exact=True).first.click()
    page.fill("#value", "4.65e+2")
    assert facts(page)["Exact value"] == "448"
    expect(page.locator("#notices")).to_contain_text("Overflow")
    page.select_option("#overflow", "nonsaturating")
    chosen = {
        "value": "4.65e+2",
        "format": "float8_e4m3fn",
        "rounding": "nearest_away",
        "overflow": "nonsaturating",
    }
    assert query_of(page) == chosen
    page.reload()
    assert facts(page)["Class"] == "NaN"
    assert {key: page.input_value(f"#{key}") for key in chosen} == chosen


@pytest.mark.parametrize(
    ("query", "code", "warning"),
    [
        ("value=1.003906250931322574615478515625&format=BF16", "0x3f81", "which then gives 0x3f80"),
        ("value=464&format=F8-E4M3&overflow=nonsaturating", "0x7e", None),
        ("value=6.552e+4&format=half", "0x7c00", "Overflow"),
        ("value=1e999999999&format=fp4", "0x7", "Overflow"),
        ("value=-1e-8&format=e4m3fnuz", "0x00", "Underflow"),
        ("value=0x1.8p1&format=fp4", "0x5", None),
        ("value=0x3f80&format=bf16", "0x467e", "read as the number 16256"),
        ("value=nan&format=fp4", "", "no specification"),
    ],
)
def test_warnings(visit, query, code, warning):
    page = visit(f"converter.html?{query}")
    expect(page.locator("#code")).to_have_value(code)
    notices = page.inner_text("#notices")
    assert warning in notices if warning else not notices


def test_bits_flip_by_mouse_and_keyboard(converter):
    page = converter(value="1", format="float8_e4m3fn")
    page.get_by_role("button", name="Bit 7, sign").click()
    expect(page.locator("#value")).to_have_value("-1")
    for key in ("ArrowRight", "Space", "Tab", "Enter"):
        page.keyboard.press(key)
    assert query_of(page) == {"code": "0xd8", "format": "float8_e4m3fn"}
    assert (facts(page)["Next below"], facts(page)["Next above"]) == ("0xd9 -18", "0xd7 -15")
    page.select_option("#format", "float16")
    assert query_of(page) == {"value": "-16", "format": "float16"}


def test_a_typed_code_is_kept_as_it_is(converter):
    page = converter(format="float16", overflow="saturate")
    for text, kind in (("7c00", "infinity"), ("0x7c01", "NaN"), ("0b1", "subnormal")):
        page.fill("#code", text)
        assert facts(page)["Class"] == kind
    assert facts(page)["Exact value"] == "5.9604644775390625e-8"


def test_a_block(converter):
    page = converter()
    page.get_by_role("button", name="A block").click()
    page.fill("#values", "[3.9, -1, 0.1]")
    shown = facts(page)
    assert (shown["Scale code"], shown["Bits per value"][:4]) == ("0x7e (126)", "4.25")
    rows = [row.split("\t") for row in page.locator("#blocks tbody tr").all_inner_texts()]
    assert [(row[2], row[5], row[6], row[8]) for row in rows] == [
        ("0x7", "3", "-0.9", "clamped"),
        ("0xc", "-1", "0", ""),
        ("0x0", "0", "-0.1", "lost"),
    ]
    page.select_option("#rule", "rceil")
    page.reload()
    assert facts(page)["Scale code"] == "0x7f (127)"
    page.fill("#values", "1 " * 32 + "nan")
    expect(page.locator("#blocks section")).to_have_count(2)
    expect(page.locator("#blocks .notice")).to_contain_text("makes the scale NaN")


@pytest.mark.parametrize("key", ["value", "code", "format", "rounding", "overflow", "values", "rule"])
def test_hostile_text_in_the_url_gets_a_message(converter, key):
    page = converter(**{"format": "mxfp4" if key in ("values", "rule") else "bfloat16", key: HOSTILE})
    expect(page.locator("#problem")).to_contain_text("</td></script><img")
    expect(page.locator("#results")).to_be_hidden()
    expect(page.locator("#workbench img")).to_have_count(0)


def test_bad_input_gets_a_message_and_the_page_recovers(converter):
    page = converter(format="e4m3")
    expect(page.locator("#problem")).to_contain_text("float8_e4m3fn, float8_e4m3,")
    page.select_option("#format", "float8_e4m3fn")
    for field, text, message in (
        ("#value", "1,5", "Use a point"),
        ("#value", "1" * 100_001, "the limit is 100000"),
        ("#code", "0x100", "last code is 0xff"),
    ):
        page.fill(field, text)
        expect(page.locator("#problem")).to_contain_text(message)
    page.fill("#value", "100")
    expect(page.locator("#problem")).to_be_hidden()
    assert facts(page)["Exact value"] == "96"
