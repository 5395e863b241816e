"""The compatibility matrix, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.site.document import read
from tests.site.samples import HOSTILE, PHONE, SNIPPET

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]


def button(page, cell):
    return page.locator(f"[id='{cell}'] > button")


@pytest.mark.parametrize("scripts", [True, False])
def test_a_matrix_cell_opens_onto_its_evidence(visit, scripts):
    page = visit("compatibility.html", java_script_enabled=scripts)

    def cell(target):
        return button(page, f"mine.float32.{target}")

    assert cell("float8_e4m3fn").inner_text().split("\n") == ["✓ conforms", "saturates", "● exhaustive"]
    assert cell("float8_e5m2").inner_text().split("\n") == ["! error", "1 of 2 settings"]
    row = page.get_by_role("group", name="From float32").locator("tr", has_text="float4_e2m1fn").first
    expect(row.locator("> td").last).to_have_accessible_name("unsupported")
    expect(cell("bfloat16")).to_have_text("✗ deviates")
    cell("bfloat16").press("Enter")
    opened = page.get_by_role("dialog", name="float32 to bfloat16")
    for words in (
        "mine<b> 1.0 <i> on Test & rig",
        "2026-01-02",
        "Some CPU",
        "truncation",
        "3dcccccd",
        HOSTILE,
    ):
        expect(opened).to_contain_text(words)
    expect(opened).to_contain_text("no record of the library documenting this")
    assert opened.locator("pre code").text_content() == SNIPPET
    expect(opened.get_by_role("button", name="Close")).to_be_focused()
    page.keyboard.press("Escape")
    expect(opened).to_have_count(0)
    expect(cell("bfloat16")).to_be_focused()


def test_a_cell_says_how_much_its_verdict_shows(visit):
    page = visit("compatibility.html")
    heads = page.locator(".matrix thead").first.locator("th", has_text="torch").all_inner_texts()
    assert heads == ["torch on NVIDIA H100 80GB HBM3\n2.11.0+cu130", "torch\n2.13.0+cpu"]
    faces = {
        "capture.float32.bfloat16": "○ no mismatch; in 7 recorded rows",
        "profile.float32.bfloat16": "✗ deviates; 1 of 2 entries; a.c:simd",
        "profile.float32.float16": "✓ conforms; a.c:half",
        "profile.float32.float8_e5m2": "✗ missing; numpy",
        "cuda-cuda.float16.float4_e2m1fn": "✓ conforms; software; ● exhaustive",
        "cuda-cuda.float8_e8m0fnu.float32": "✓ conforms; software; ● exhaustive",
        "cuda-cuda.float32.float8_e5m2": "✓ conforms; 2 policies; partly software; ● exhaustive",
        "cuda-cuda.float8_e5m2.float16": "✓ conforms; ● exhaustive",
        "cuda.float16.float4_e2m1fn": "✓ conforms; ● exhaustive",
    }
    assert {cell: button(page, cell).inner_text().replace("\n", "; ") for cell in faces} == faces
    button(page, "cuda-cuda.float16.float4_e2m1fn").click()
    expect(page.locator("dialog[open]")).to_contain_text("no instruction for FP6, FP4 or E8M0")


def test_a_note_names_its_cause_and_terms_lead_to_their_meaning(visit):
    page = visit("compatibility.html#jax.float64.bfloat16", viewport=PHONE, has_touch=True)
    opened = page.locator("dialog[open]")
    order = r"Expected.*About flushes_subnormals: JAX.*no record of the library documenting double_rounding"
    expect(opened).to_contain_text(re.compile(order, re.DOTALL))
    page.touchscreen.tap(5, 5)
    expect(opened).to_have_count(0)
    button(page, "jax.float64.bfloat16").tap()
    opened.get_by_role("link", name="double_rounding").tap()
    expect(page.locator("h2:target")).to_contain_text("The causes")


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
