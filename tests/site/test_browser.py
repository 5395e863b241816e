"""The pages in Chromium: search, the matrix, a download, file://, small screens and accessibility."""

import hashlib

import pytest
from playwright.sync_api import expect

from tests.site.samples import HOSTILE, SNIPPET
from tests.support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]

PHONE = {"width": 375, "height": 700}
KINDS_OF_PAGE = [
    "index.html",
    "converter.html?value=1e-40&format=float32",
    "converter.html?format=mxfp4",
    "formats/float6_e2m3fn.html",
    "formats/float16.html",
    "formats/mxfp4.html",
    "guides/blocks.html",
    "p3109.html",
    "downloads.html",
    "compatibility.html",
]


@pytest.fixture(params=["http", "file"])
def base(request, served, site):
    return served if request.param == "http" else f"{site.as_uri()}/"


def test_search_finds_a_format_by_its_name_in_a_library(visit, base):
    page = visit("guides/bits.html", base)
    page.get_by_role("textbox", name="Search").press_sequentially("float8e4nv")
    page.locator(".md-search-result__link[href*='float8_e4m3fn.html']").first.click()
    expect(page.locator("h1").last).to_contain_text("float8_e4m3fn")


def test_a_code_in_a_table_opens_in_the_converter(visit, base):
    page = visit("formats/float8_e4m3fn.html", base)
    page.get_by_role("group", name="Every code").get_by_role("link", name="0xfe").click()
    expect(page.locator("#exact-value")).to_have_text("-448")
    page.fill("#value", "100")
    expect(page).to_have_url(f"{base}converter.html?value=100&format=float8_e4m3fn")


def test_a_download_has_the_checksum_beside_it(visit):
    row = visit("downloads.html").get_by_role("row").filter(has_text="float32_to_float8_e4m3fn.json")
    with row.page.expect_download() as started:
        row.get_by_role("link").click()
    assert hashlib.sha256(started.value.path().read_bytes()).hexdigest() == row.locator("code").inner_text()


@pytest.mark.parametrize("scripts", [True, False])
def test_a_matrix_cell_opens_onto_its_evidence(visit, scripts):
    page = visit("compatibility.html", java_script_enabled=scripts)

    def cell(target):
        return page.locator(f"[id='mine.float32.{target}'] > button")

    assert cell("float8_e4m3fn").inner_text().split("\n") == ["✓ conforms", "saturates", "● exhaustive"]
    assert cell("float8_e5m2").inner_text().split("\n") == ["! error", "1 of 2 settings"]
    row = page.get_by_role("group", name="From float32").locator("tr", has_text="float4_e2m1fn").first
    expect(row.locator("> td").last).to_have_accessible_name("unsupported")
    expect(cell("bfloat16")).to_have_text("✗ deviates")
    cell("bfloat16").press("Enter")
    opened = page.locator(":popover-open")
    for words in (
        "mine<b> on Test & rig",
        "1.0 <i>",
        "2026-01-02",
        "Some CPU",
        "truncation",
        "3dcccccd",
        HOSTILE,
    ):
        expect(opened).to_contain_text(words)
    expect(opened).to_contain_text("no record of the library documenting this")
    assert opened.locator("pre code").text_content() == SNIPPET
    page.keyboard.press("Escape")
    expect(opened).to_have_count(0)


def test_tables_read_without_javascript(visit):
    page = visit("index.html", java_script_enabled=False)
    expect(page.get_by_role("group", name="Common formats").get_by_role("cell", name="65504")).to_be_visible()


def test_the_theme_follows_the_system_and_the_switch(visit):
    page = visit("index.html", color_scheme="dark")
    expect(page.locator("body")).to_have_attribute("data-md-color-scheme", "slate")
    page.get_by_title("Switch to light").click()
    expect(page.locator("body")).to_have_attribute("data-md-color-scheme", "default")


def test_nothing_spills_on_a_phone(visit, site, served):
    page = visit("index.html", viewport=PHONE)
    prose = [path.relative_to(site).as_posix() for path in [*site.glob("guides/*"), *site.glob("manual/*")]]
    widest = ["formats/float64.html", "converter.html?value=1e-320&format=float64"]
    for path in dict.fromkeys([*KINDS_OF_PAGE, *prose, *widest]):
        page.goto(served + path)
        # The theme clips the page, so its own width would not show a spill.
        assert page.evaluate("document.querySelector('.md-content').scrollWidth") <= PHONE["width"], path


@pytest.mark.parametrize(("scheme", "viewport"), [("light", {"width": 1300, "height": 900}), ("dark", PHONE)])
def test_axe_finds_nothing_serious(visit, site, served, scheme, viewport):
    axe = ROOT / "node_modules" / "axe-core" / "axe.min.js"
    if not axe.exists():
        pytest.skip("axe-core is not installed: run `npm ci`")
    page = visit("index.html", color_scheme=scheme, viewport=viewport, reduced_motion="reduce")
    manual = [f"manual/{path.name}" for path in site.glob("manual/checking.html")]
    found = []
    for path in KINDS_OF_PAGE + manual:
        page.goto(served + path)
        # A table's rows are alike, and axe takes minutes over thousands of cells.
        page.evaluate("document.querySelectorAll('tbody tr:nth-child(n+7)').forEach((row) => row.remove())")
        if path == "compatibility.html":
            page.locator("[id='mine.float32.bfloat16'] > button").press("Enter")
        page.add_script_tag(path=axe)
        violations = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
        found += [
            (path, one["id"], one["nodes"][0]["html"][:200], one["nodes"][0]["failureSummary"])
            for one in violations
            if one["impact"] in ("serious", "critical")
        ]
    assert found == []
