"""From reports to cells, faults and badges."""

from xml.etree import ElementTree

import pytest

from floatproof.catalog.catalog import builtin_catalog
from floatproof.catalog.errors import InputError, OptionWarning
from floatproof.reports.schema import Finding, Group, Report, load
from floatproof.site.libraries import Library, load_libraries
from floatproof.site.matrix import Matrix
from floatproof.site.pages import badge
from tests.site.samples import capture_report, profile_report, report, result, user_report
from tests.support import EXAMPLES, ROOT, floatproof

ALLOWED = Finding(
    cause="truncation", detail="it chops", count=1, out_of=2, unit="results", where=[], allowed=True
)


def library(name, *results):
    return Library(name, report(name, *results))


def test_every_result_that_ran_is_in_one_cell():
    libraries = [*load_libraries(ROOT / "site" / "results", []), Library("mine", user_report())]
    matrix = Matrix(builtin_catalog(), libraries)
    tables = matrix.tables + matrix.function_tables
    cells = [cell for table in tables for row in table.rows for cell in row.cells.values()]
    assert sum(len(cell.ran) for cell in cells) == sum(len(library.report.ran) for library in libraries)


def test_another_operation_has_its_own_table_and_is_no_conversion():
    cast, product = (result("float32", "float16", "pass", op=op) for op in ("convert", "mul"))
    matrix = Matrix(builtin_catalog(), [library("a", cast, product)])
    cells = {table.title: list(table.rows[0].cells.values()) for table in matrix.tables}
    assert {title: cell.id for title, (cell,) in cells.items()} == {
        "From float32": "a.float32.float16",
        "The operation mul": "a.mul.float32.float16",
    }
    assert [cell.results for found in matrix.involving("float16").values() for cell in found] == [[cast]]


def test_only_choices_on_which_libraries_differ_are_listed():
    def fp8(policy, verdict="pass"):
        return result("float32", "float8_e4m3fn", verdict, overflow=[policy])

    def fp4(nan):
        return result("float32", "float4_e2m1fn", "pass", unspecified={"nan": nan})

    libraries = [
        library("a", fp8("saturate"), fp4("6")),
        library("b", fp8("nonsaturating"), fp4("6")),
        library("c", fp8("saturate_keep_inf", "fail")),
    ]
    [choice] = Matrix(builtin_catalog(), libraries).choices
    givers = {answer: [cell.library.name for cell, _ in cells] for answer, cells in choice.answers.items()}
    assert (choice.format, givers) == ("float8_e4m3fn", {"saturate": ["a"], "nonsaturating": ["b"]})


def test_a_described_finding_takes_the_deviations_that_it_names(tmp_path):
    scales = Group(kind="scale", count=1, smallest="1", largest="1", cause="flush")
    results = [
        result("float32", "bfloat16", "fail", cause="flush+other"),
        result("float64", "bfloat16", "fail", cause="flush"),
        result("float32", "float16", "fail", cause="other"),
        result("float32", "tf32", "pass"),
        result("float32", "mxfp4", "fail", groups=[scales]),
    ]
    (tmp_path / "user").mkdir()
    for folder in (tmp_path, tmp_path / "user"):
        (folder / "x86.json").write_text(library("x86", *results).report.to_json())
    (tmp_path / "findings.yaml").write_text(
        "sections:\n- title: Some\n  text: Text.\n  findings:\n"
        "  - {id: a, library: x86, kind: documented, title: A., shows_as: [{from: float32, cause: flush}]}\n"
        "  - {id: b, library: jax, title: B., shows_as: [{cause: other}]}\n"
    )
    with pytest.warns(OptionWarning, match=r"x86\.json gets the badge badges/x86-2\.svg"):
        saved, added = load_libraries(tmp_path, [tmp_path / "user" / "x86.json"])
    shown = [[fault.id for fault in saved.deviations_of(result)] for result in results]
    assert shown == [["x86.other", "a"], ["x86.flush"], ["x86.other"], [], ["a"]]
    assert [saved.verdict_on(result) for result in results] == ["fail", "fail", "fail", "pass", "documented"]
    assert [fault.id for fault in added.deviations] == ["x86-2.flush", "x86-2.other"]
    assert (saved.title, added.title) == ("x86", "x86 (x86-2)")


@pytest.mark.parametrize(
    ("name", "rules", "verdict"),
    [
        ("torchao", ["torchao"], "own"),
        ("compressed_tensors", ["compressed_tensors"], "own"),
        ("ggml", ["gguf"], "own"),
        ("torchao", ["floor"], "pass"),
        ("torchao", ["exact", "torchao"], "pass"),
        ("mine", ["torchao"], "pass"),
    ],
)
def test_a_pass_by_a_library_s_own_recipe_is_marked(name, rules, verdict):
    passed = result("float32", "nvfp4", "pass", scale_rule=rules, entry="glue.c:quantize")
    assert library(name, passed).verdict_on(passed) == verdict
    assert ("not an independent check" in "".join(library(name, passed).remarks_on([passed]))) == (
        verdict == "own"
    )


def test_a_missing_report_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.json"):
        load_libraries(tmp_path, [tmp_path / "gone.json"])


@pytest.mark.parametrize(
    ("one", "words"),
    [
        (Library("mine", user_report()), ["floatproof: mine</title><b> on Test & rig 1.0 <i>", "2 faults"]),
        (library("a", result("float32", "float16", "pass")), ["floatproof: a", "1 of 1 conform"]),
        (library("a", result("float32", "float16", "unsupported")), ["floatproof: a", "nothing checked"]),
        (
            library(
                "a",
                *(result(source, "float16", "fail", cause="truncation") for source in ("float32", "float64")),
            ),
            ["floatproof: a", "1 fault"],
        ),
        (
            library(
                "a", *(result("float32", "float16", "fail", entry=entry) for entry in ("a.c:f", "a.c:g"))
            ),
            ["floatproof: a", "2 faults"],
        ),
        (
            library("a", result("float32", "float16", "pass", findings=[ALLOWED])),
            ["floatproof: a", "no fault; also 1 allowed"],
        ),
        (Library("a", profile_report()), ["floatproof: mylib", "1 fault; also 1 missing"]),
        (Library("a", capture_report()), ["floatproof: rtl.log", "no mismatch in 7 recorded rows"]),
    ],
)
def test_a_badge_is_valid_svg_that_gives_the_verdict(one, words):
    texts = ElementTree.fromstring(badge(one)).iter("{http://www.w3.org/2000/svg}text")
    assert [text.text for text in texts] == words


def test_a_capture_is_never_green_however_many_kinds_it_covers(tmp_path):
    saved = tmp_path / "capture.json"
    floatproof("verify", EXAMPLES / "capture.csv", "--from", "float32", "--to", "e4m3fn", "--json", saved)
    captured = load(saved, Report)
    captured.results[0] = captured.results[0].model_copy(update={"not_covered": []})
    drawn = ElementTree.fromstring(badge(Library("a", captured)))
    assert drawn[0].text.endswith("no mismatch in 7 recorded rows")
    assert drawn[1].get("fill") == "#666"
