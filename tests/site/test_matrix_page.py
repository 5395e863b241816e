"""The compatibility matrix, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.site.document import read
from tests.site.samples import HOSTILE, PHONE, SNIPPET

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]


def button(page, cell):
    return page.locator(f"[id='{cell}'] > button")


def face(page, cell):
    """With the words that a table of many columns shows only to a screen reader."""
    return "; ".join(filter(None, button(page, cell).locator("> *").all_text_contents()))


def shown_results(page):
    return page.eval_on_selector_all(
        ".matrix td[id]", "(cells) => cells.filter((cell) => cell.checkVisibility()).map((cell) => cell.id)"
    )


@pytest.mark.parametrize("scripts", [True, False])
def test_a_matrix_cell_opens_onto_its_evidence(visit, scripts):
    page = visit("compatibility.html", java_script_enabled=scripts)

    def cell(target):
        return button(page, f"mine.float32.{target}")

    assert face(page, "mine.float32.float8_e4m3fn") == "✓ conforms; saturates; ● exhaustive"
    assert face(page, "mine.float32.float8_e5m2") == "! error; 1 of 2 settings"
    row = page.get_by_role("group", name="From float32").locator("tr", has_text="float4_e2m1fn").first
    expect(row.locator("> td").last).to_have_accessible_name("unsupported")
    expect(cell("bfloat16")).to_have_text("✗ fault")
    cell("bfloat16").press("Enter")
    opened = page.get_by_role("dialog", name="float32 to bfloat16")
    for words in (
        "mine</title><b> 1.0 <i> on Test & rig",
        "2026-01-02",
        "Some CPU",
        "truncation",
        "3dcccccd",
        HOSTILE,
    ):
        expect(opened).to_contain_text(words)
    assert opened.locator("pre code").text_content() == SNIPPET
    expect(opened.get_by_role("button", name="Close")).to_be_focused()
    page.keyboard.press("Escape")
    expect(opened).to_have_count(0)
    expect(cell("bfloat16")).to_be_focused()


def test_a_cell_says_how_much_its_verdict_shows(visit):
    page = visit("compatibility.html")
    heads = page.locator(".matrix thead").first.locator("th", has_text="PyTorch").all_text_contents()
    assert heads == ["PyTorch 2.13.0+cpu", "PyTorch on NVIDIA H100 80GB HBM3 2.11.0+cu130"]
    faces = {
        "capture.float32.bfloat16": "○ no mismatch; in 7 recorded rows",
        "profile.float32.bfloat16": "✗ fault; 1 of 2 entries; a.c:simd",
        "profile.float32.float16": "✓ conforms; a.c:half",
        "profile.float32.float8_e5m2": "✗ missing; numpy",
        "cuda-cuda.float16.float4_e2m1fn": "✓ conforms; software; ● exhaustive",
        "cuda-cuda.float8_e8m0fnu.float32": "✓ conforms; software; ● exhaustive",
        "cuda-cuda.float32.float8_e5m2": "✓ conforms; 2 policies; partly software; ● exhaustive",
        "cuda-cuda.float8_e5m2.float16": "✓ conforms; ● exhaustive",
        "x86.float32.bfloat16": "◆ documented; ● exhaustive",
        "mlx.minimum.float16.float16": "◇ not promised",
        "compressed_tensors.float32.nvfp4": "≡ own recipe; compressed_tensors",
        "cuda.float16.float4_e2m1fn": "✓ conforms; ● exhaustive",
    }
    assert {cell: face(page, cell) for cell in faces} == faces
    button(page, "cuda-cuda.float16.float4_e2m1fn").click()
    expect(page.locator("dialog[open]")).to_contain_text("no instruction for FP6, FP4 or E8M0")


def test_a_cell_names_its_findings_and_terms_lead_to_their_meaning(visit):
    page = visit("compatibility.html#jax.float64.bfloat16", viewport=PHONE, has_touch=True)
    opened = page.locator("dialog[open]")
    order = r"✗ fault Casts to 16 bits.*◆ documented Subnormal.*Expected"
    expect(opened).to_contain_text(re.compile(order, re.DOTALL))
    page.touchscreen.tap(5, 5)
    expect(opened).to_have_count(0)
    button(page, "jax.float64.bfloat16").tap()
    opened.get_by_role("link", name="double_rounding").tap()
    expect(page.locator("h2:target")).to_contain_text("The causes")


def test_the_filters_are_kept_in_the_address(visit, site):
    base = f"{site.as_uri()}/"
    page = visit("compatibility.html", base)
    everything = shown_results(page)
    for name, value in (("Library", "numpy"), ("Format", "float16"), ("Operation", "add")):
        page.get_by_role("combobox", name=name).select_option(value)
    expect(page).to_have_url(f"{base}compatibility.html?library=numpy&format=float16&op=add")
    page.reload()
    assert shown_results(page) == ["numpy.add.float16.float16"]
    expect(button(page, "numpy.add.float16.float16").get_by_text("conforms")).to_be_in_viewport()
    page.get_by_role("button", name="Show all").click()
    expect(page).to_have_url(f"{base}compatibility.html")
    assert shown_results(page) == everything


def test_a_format_s_other_names_filter_too(visit):
    page = visit("compatibility.html?library=gguf&format=BF16")
    assert shown_results(page) == ["gguf.float32.bfloat16", "gguf.bfloat16.float32"]


def test_a_filter_that_nothing_fits_says_so(visit):
    page = visit("compatibility.html?library=<img src=x>")
    expect(page.get_by_text("No result fits these filters.")).to_be_visible()
    assert shown_results(page) == []


def test_every_column_fits_a_wide_screen_without_javascript(visit):
    page = visit("compatibility.html", java_script_enabled=False, viewport={"width": 1500, "height": 900})
    frame = page.get_by_role("group", name="From float32")
    assert frame.locator("[data-library]").count() > 25
    assert frame.evaluate("(frame) => frame.scrollWidth - frame.clientWidth") == 0


def test_a_finding_leads_to_its_cells_and_has_text_for_a_bug_report(visit):
    page = visit("findings.html#onnxruntime-e5m2-overflow", viewport=PHONE)
    finding = page.locator("section:has(> h3:target)")
    finding.get_by_text("Text for a bug report").click()
    text = finding.locator(".report code").text_content()
    for words in (
        "```py\nimport numpy",
        "- Version: ONNX Runtime 1.32.0",
        "- Actual: nan",
        "- Expected: inf",
    ):
        assert words in text
    finding.get_by_role("link", name="float32 to float8_e5m2").click()
    assert "47700000" in page.locator("dialog[open]").text_content()


def test_a_library_s_page_says_what_it_does_at_the_ends_of_a_range(site):
    """As ONNX's specification of Cast has it."""
    rows = read(site / "libraries" / "onnx.html").records("Casts")
    outcomes = {row["Settings"]: row["Too large"] for row in rows if row["Into"] == "float8_e4m3fn"}
    assert outcomes == {"saturate": "max", "nonsaturating": "NaN"}


def test_a_user_s_report_stays_text_among_the_findings(site):
    for path in ("findings.html", "libraries/mine.html"):
        assert " ".join(HOSTILE.split()) in read(site / path).text
    assert "</title><b>" not in (site / "libraries" / "mine.html").read_text()


def test_no_row_has_only_dashes(site):
    tables = read(site / "compatibility.html").tables
    rows = [
        row
        for title, table in tables.items()
        if title.startswith(("From", "Decod", "Blocks"))
        for row in table
    ]
    assert rows and [row for row in rows if set(row[1:]) <= {"\N{EN DASH}", ""}] == []


def test_the_focused_cell_is_never_covered(visit):
    page = visit("compatibility.html", viewport=PHONE)
    button(page, "torch.float32.float8_e5m2fnuz").focus()
    for _ in range(40):
        page.keyboard.press("Shift+Tab")
        page.wait_for_function(
            """() => {
                const cell = document.activeElement.closest("td");
                const { left, top } = cell?.getBoundingClientRect() ?? {};
                return !cell || cell.contains(document.elementFromPoint(left + 5, top + 5));
            }"""
        )
