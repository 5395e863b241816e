"""Tables and plots, on a phone and on a wide screen, in Chromium."""

from itertools import combinations, pairwise

import pytest
from playwright.sync_api import expect

from tests.site.samples import FEWER_TABLES, KINDS_OF_PAGE, PHONE
from tests.support import EXAMPLES, floatproof

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]

WIDE_FONT = "* { font-family: monospace !important; letter-spacing: 0.08em !important }"
SETTLED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))"
CUT_CELLS = """[...document.querySelectorAll("article table :is(td, tbody th)")].filter((cell) => {
    const frame = cell.closest(".scroll, .md-typeset__scrollwrap");
    const isCut = cell.getBoundingClientRect().right > frame.getBoundingClientRect().right + 1;
    return !frame.matches(".matrix") && (isCut || cell.scrollWidth > cell.clientWidth + 1);
}).map((cell) => cell.textContent)"""


def test_on_a_phone_nothing_spills_and_every_value_is_whole(visit, site, served):
    page = visit("index.html", viewport=PHONE)
    prose = [path.relative_to(site).as_posix() for path in [*site.glob("guides/*"), *site.glob("manual/*")]]
    widest = [
        "formats/float64.html",
        "formats/float8_e5m2.html",
        "converter.html?value=1e-320&format=float64",
    ]
    for path in dict.fromkeys([*KINDS_OF_PAGE, *prose, *widest]):
        page.goto(served + path)
        # The theme clips the page, so its own width would not show a spill.
        assert page.evaluate("document.querySelector('.md-content').scrollWidth") <= PHONE["width"], path
        assert page.evaluate(CUT_CELLS) == [], path
        page.evaluate(FEWER_TABLES)
        page.add_style_tag(content=WIDE_FONT)
        page.evaluate(SETTLED)
        assert page.evaluate(CUT_CELLS) == [], path


def test_a_card_labels_its_values(visit):
    page = visit("index.html", viewport=PHONE)
    cell = page.get_by_role("group", name="Common formats").locator("td", has_text="2−133")
    assert cell.evaluate("(cell) => getComputedStyle(cell, '::before').content") == '"Min subnormal"'


@pytest.mark.parametrize("scripts", [True, False])
def test_a_value_stands_beside_its_code(visit, scripts):
    page = visit("formats/float8_e5m2.html", viewport=PHONE, java_script_enabled=scripts)
    row = page.locator(".codes tr", has=page.get_by_role("link", name="0x71"))
    row.scroll_into_view_if_needed()
    code, value = row.locator("td").first, row.get_by_text("10240", exact=True)
    expect(value).to_be_in_viewport(ratio=1)
    assert code.bounding_box()["y"] == value.bounding_box()["y"]


@pytest.mark.parametrize("viewport", [PHONE, {"width": 1500, "height": 700}])
def test_long_tables_are_linked_from_the_top_shown_whole_and_keep_their_heads(visit, served, viewport):
    page = visit("index.html", viewport=viewport)
    for path, label in (
        ("formats/float8_e5m2.html", "Every code"),
        ("formats/bfloat16.html", "Every binade"),
        ("compatibility.html", "From float32"),
    ):
        page.goto(served + path)
        page.locator(".actions, .jump").get_by_role("link", name=label).click()
        frame = page.get_by_role("group", name=label)
        assert frame.evaluate("(frame) => frame.scrollHeight - frame.clientHeight") == 0
        frame.locator("tbody tr").last.evaluate("(row) => row.scrollIntoView({block: 'end'})")
        page.evaluate(SETTLED)
        if frame.get_attribute("data-fit") == "cards":
            expect(frame.locator("td").last).to_have_attribute("data-label", "Step")
            continue
        header = page.locator(".md-header").bounding_box()
        assert frame.locator("thead").bounding_box()["y"] == pytest.approx(header["height"], abs=2), label


def test_every_format_has_a_label_of_its_own_in_the_range_plot(visit, site_catalog):
    labels = visit("index.html", viewport=PHONE).locator(".marker text")
    assert sorted(labels.all_text_contents()) == sorted(site_catalog.formats)
    boxes = labels.evaluate_all("(all) => all.map((label) => label.getBoundingClientRect().toJSON())")
    assert all(0 <= box["left"] < box["right"] <= PHONE["width"] for box in boxes)
    assert all(upper["bottom"] <= lower["top"] for upper, lower in pairwise(boxes))


@pytest.mark.parametrize("path", ["guides/bits.html", "formats/float6_e3m2fn.html"])
def test_the_values_on_a_linear_axis_stand_apart(visit, path):
    strokes = visit(path, viewport=PHONE).get_by_role("img", name="on a linear axis").locator("line")
    places = strokes.evaluate_all("(all) => all.map((line) => line.getBoundingClientRect().x)")
    assert min(right - left for left, right in pairwise(places)) > 3


@pytest.mark.parametrize("width", [375, 1300])
@pytest.mark.parametrize(
    "command",
    ["audit checkpoints/torchao-fp8 --original checkpoints/original", "survey checkpoints/original"],
)
def test_a_checkpoints_report_shows_every_cell_and_no_labels_overlap(visit, command, width, tmp_path):
    floatproof(*command.split(), "--html", tmp_path / "report.html", cwd=EXAMPLES)
    page = visit("report.html", base=f"{tmp_path.as_uri()}/", viewport={"width": width, "height": 800})
    boxes = "(all) => all.map((one) => one.getBoundingClientRect().toJSON())"
    cells, labels = (page.locator(selector).evaluate_all(boxes) for selector in ("td", "svg text"))
    assert cells and labels and all(0 <= box["left"] <= box["right"] <= width for box in cells + labels)
    for first, other in combinations(labels, 2):
        sides = [(first, other), (other, first)]
        assert any(a["right"] <= b["left"] or a["bottom"] <= b["top"] + 1 for a, b in sides), (first, other)
