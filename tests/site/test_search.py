"""Typing a format's name into the search, in Chromium."""

import re

import pytest
import yaml
from playwright.sync_api import expect

from tests.site.document import read
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]

DECLARED = yaml.safe_load((ROOT / "formats.yaml").read_text())
SCALED = [name for name, entry in DECLARED["blocks"].items() if entry.get("scale") == "float32"]
ENTRIES = {
    name: entry for name, entry in (DECLARED["formats"] | DECLARED["blocks"]).items() if name not in SCALED
}
LOOSELY_TYPED = {
    "float8 e4m3": "names.html#name-e4m3",
    "CUDA_R_8F_E4M3": "names.html#name-e4m3",
    "cutlass::float_ue4m3_t": "ue4m3.html",
    "__hip_fp8_e4m3_fnuz": "float8_e4m3fnuz.html",
    "fp8_e5m2": "float8_e5m2.html",
    "fp4_e2m1": "float4_e2m1fn.html",
    "MX FP4": "mxfp4.html",
    "mxfp8 e4m3": "mxfp8_e4m3.html",
    "float 16": "float16.html",
    "half precision": "float16.html",
    "at::kHalf": "float16.html",
    "<class 'numpy.float16'>": "float16.html",
    "brain float": "bfloat16.html",
}
FIRST_RESULTS = """(queries) => queries.map((query) => {
    const input = document.querySelector(".md-search__input");
    input.value = query;
    input.dispatchEvent(new Event("input"));
    return document.querySelector(".md-search-result a")?.href.split("/").at(-1);
})"""


@pytest.fixture
def served(server):
    """The site's address, with the real index of its words."""
    return f"{server}site/"


def search(page, query):
    box = page.get_by_role("textbox", name="Search")
    box.clear()
    box.press_sequentially(query)
    return box


def test_every_name_in_the_catalog_comes_first(visit):
    pages = dict.fromkeys(SCALED, "scaled.html")
    for name, entry in ENTRIES.items():
        for spelling in (name, *entry.get("aliases", []), *entry.get("names", {}).values()):
            pages[spelling] = f"{name}.html"
    pages |= {name: f"names.html#name-{name}" for name in DECLARED["ambiguous"]}
    forms = ("{}", "torch.{}", "onnx.TensorProto.{}", "c10::{}", " dtype='{}' ")
    expected = {form.format(spelling): page for spelling, page in pages.items() for form in forms}
    expected |= {spelling.upper(): page for spelling, page in pages.items()}
    expected |= {
        "FP8 E5M2": "float8_e5m2.html",
        "ptx e4m3": "float8_e4m3fn.html",
        "binary8p4se": "p3109.html",
    }
    expected |= LOOSELY_TYPED | {"double rounding": None, "constructor": None}
    found = visit("index.html").evaluate(FIRST_RESULTS, list(expected))
    assert dict(zip(expected, found, strict=True)) == expected


def test_enter_opens_the_format_that_a_name_means(visit, base):
    page = visit("guides/bits.html", base)
    for query, name in (("F8_E4M3", "float8_e4m3fn"), ("FP4", "float4_e2m1fn"), ("torch.float16", "float16")):
        search(page, query).press("Enter")
        page.wait_for_url(f"{base}formats/{name}.html")


def test_an_ambiguous_name_shows_its_candidates(visit):
    page = visit("index.html")
    box = search(page, "E4M3")
    candidates = [r"float8_e4m3fn[^u].* 448\.", r"float8_e4m3[^f].* 240\.", r"float8_e4m3fnuz.* 240\."]
    expect(page.locator(".by-name li")).to_have_text(
        [re.compile(format) for format in ("3 formats", *candidates)]
    )
    box.press("Enter")
    rows = page.get_by_role("group", name="e4m3", exact=True).locator("tbody .number")
    expect(rows).to_have_text(["448", "240", "240"])


def test_words_are_still_searched_and_excerpts_borrow_no_remark(visit, base):
    page = visit("index.html", base)
    search(page, "float8e4nv")
    by_words = page.locator(".md-search-result__list:not(.by-name)")
    expect(by_words).to_contain_text("float8e4nv")
    expect(by_words).not_to_contain_text("refuses")
    box = search(page, "hidden bit")
    expect(by_words.locator("a").first).to_have_attribute("href", re.compile("guides/bits"))
    box.press("Enter")
    expect(page.locator("h1").last).to_contain_text("How bits make a value")


def test_the_front_page_has_the_names_that_people_use(site):
    known = {row["Format"]: row["Known as"] for row in read(site / "index.html").records("Common formats")}
    assert (known["float4_e2m1fn"], known["bfloat16"]) == ("FP4", "BF16")


def test_a_look_alike_says_first_what_hardware_uses(site):
    said = {}
    for name in ENTRIES:
        top = read(site / "formats" / f"{name}.html").text.partition("Open in the converter")[0]
        if found := re.search(r"Most hardware uses (\w+), whose largest value is (\S+)\.", top):
            said[name] = found.groups()
    assert said == {
        "float16_alt": ("float16", "65504"),
        "float8_e4m3": ("float8_e4m3fn", "448"),
        "float8_e4m3fnuz": ("float8_e4m3fn", "448"),
        "float8_e4m3b11fnuz": ("float8_e4m3fn", "448"),
        "float8_e5m2fnuz": ("float8_e5m2", "57344"),
        "float6_e2m3": ("float6_e2m3fn", "7.5"),
        "float6_e3m2": ("float6_e3m2fn", "28"),
        "float4_e2m1": ("float4_e2m1fn", "6"),
    }
