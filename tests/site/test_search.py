"""Typing the name of a format, a GPU or a library into the search, in Chromium."""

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
FN, IEEE, FNUZ = "float8_e4m3fn.html", "float8_e4m3.html", "float8_e4m3fnuz.html"
E4M3 = ["names.html#name-e4m3", FN, IEEE, FNUZ]
EVERY_RESULT = {
    "tex.DType.kFloat8E4M3": [FN, FNUZ],
    "transformer_engine::DType::kFloat8E5M2": ["float8_e5m2.html", "float8_e5m2fnuz.html"],
    "Transformer Engine E4M3": [FN, IEEE, FNUZ],
    "ov::element::f8e4m3": [FN],
    "ov::float8_e4m3": [FN],
    "openvino.Type.f4e2m1": ["float4_e2m1fn.html"],
    "mlir f8E4M3": [IEEE],
    "jnp.float8_e4m3": [IEEE],
    "cutlass.Float8E4M3": [IEEE],
    "cutlass e4m3": [FN],
    "cuda e4m3": [FN, IEEE, FNUZ],
    "torch.float8_e4m3": ["names.html#name-e4m3", FN, FNUZ, IEEE],
    "float8_e4m3": [IEEE, FN, FNUZ],
    "F8_E4M3": [FN],
    "e5m2": ["float8_e5m2.html", "float8_e5m2fnuz.html"],
    "f8e4m3": E4M3,
    "f8E4M3": E4M3,
    "Float8E4M3": E4M3,
    "FP8 E4M3": E4M3,
    "float8 e4m3": E4M3,
    "acme::float8_e4m3": E4M3,
    "acme_fp8x2_e4m3_t": E4M3,
    "ACME_FLOAT8_E4M3_FNUZ": [FNUZ],
    "AcmeE5M2": ["names.html#name-e5m2", "float8_e5m2.html", "float8_e5m2fnuz.html"],
    "bf8": ["names.html#name-e5m2", "float8_e5m2.html", "float8_e5m2fnuz.html"],
    "cvt.rn.satfinite.e4m3x2.f32": [FN, "float32.html"],
    "tl.float8e4b15": ["names.html#library-triton"],
    "MI300 E4M3": ["units.html#gpu-cdna3", FNUZ],
    "ModelOpt NVFP4 scale": ["recipes.html#library-modelopt", "nvfp4.html"],
    "cutlass::float8_e4m3": E4M3,
    "Blackwell sm_120": ["units.html#other-gpus"],
    "RTX PRO 4000 Blackwell": ["units.html#other-gpus"],
    "Blackwell H100": ["units.html#gpu-hopper", "units.html#gpu-blackwell"],
    "E4M3 max value": E4M3,
    "e4m3 max": E4M3,
    "why is 448 the limit of FP8 E4M3": E4M3,
    "nvfp4 scale": ["nvfp4.html"],
    "MX FP4 block size": ["mxfp4.html"],
    "ov::element::f8e4m3 range": [FN],
    "half precision max": ["float16.html"],
    "H100 fp8 accumulator bits": ["units.html#gpu-hopper", FN, "float8_e5m2.html"],
    "double rounding": [],
    "half precision rounding": [],
    "round half to even": [],
    "single scale": [],
    "torchao NaN bug": [],
    "constructor": [],
    "torch": [],
    "": [],
}
FIRST_RESULT = {
    "cutlass::float_ue4m3_t": "ue4m3.html",
    "fp8_e5m2": "float8_e5m2.html",
    "FP8 E5M2": "float8_e5m2.html",
    "fp4_e2m1": "names.html#name-e2m1",
    "MX FP4": "mxfp4.html",
    "mxfp8 e4m3": "mxfp8_e4m3.html",
    "float 16": "float16.html",
    "half precision": "float16.html",
    "at::kHalf": "float16.html",
    "c10::kBFloat16": "bfloat16.html",
    "<class 'numpy.float16'>": "float16.html",
    "x.to(torch.float8_e4m3fn)": FN,
    "tensor<4xf8E4M3FN>": FN,
    "CUBLAS_COMPUTE_32F_FAST_TF32": "tf32.html",
    "mlx.core.bfloat16": "bfloat16.html",
    "cutlass::mx_float8_t": "names.html#name-mxfp8",
    "nvidia-modelopt": "recipes.html#library-modelopt",
    "RTX 2080Ti": "units.html#gpu-turing",
    "brain float": "bfloat16.html",
    "ptx e4m3": FN,
    "ggml f16": "float16.html",
    "binary8p4se": "p3109.html",
    "NVIDIA H100-SXM5-80GB": "units.html#gpu-hopper",
    "h100 fp8 accumulator": "units.html#gpu-hopper",
    "rtx4090": "units.html#gpu-ada",
    "4090": "units.html#gpu-ada",
    "CDNA 3": "units.html#gpu-cdna3",
    "RTX 5090": "units.html#other-gpus",
    "RTX Blackwell": "units.html#other-gpus",
    "Blackwell": "units.html#gpu-blackwell",
    "Blackwell RTX": "units.html#other-gpus",
    "Blackwell sm_120a": "units.html#other-gpus",
    "Blackwell sm_110": "units.html#other-gpus",
    "Blackwell GB10": "units.html#other-gpus",
    "sm_103a": "units.html#gpu-blackwell",
    "A5000": "units.html#gpu-ampere",
    "ov::element::nf4": "nf4.html",
    "GGML_TYPE_Q4_0": "q4_0.html",
    "Q4_K_M": "names.html#library-gguf",
    "Q6_K": "q6_k.html",
    "fp8_format=Format.HYBRID": "names.html#library-transformer_engine",
    "te.Format.E4M3": FN,
    "accumulator": "units.html#accumulator",
    "llm-compressor": "recipes.html#library-compressed_tensors",
    "llmcompressor nvfp4": "recipes.html#library-compressed_tensors",
    "TensorRT Model Optimizer": "recipes.html#library-modelopt",
    "torchao nvfp4": "recipes.html#library-torchao",
    "vLLM fp8": "recipes.html#library-vllm",
    "Quark": "recipes.html#library-quark",
    "llama.cpp": "recipes.html#library-gguf",
    "TransformerEngine": "recipes.html#library-transformer_engine",
}
RESULTS = """(queries) => queries.map((query) => {
    const input = document.querySelector(".md-search__input");
    input.value = query;
    input.dispatchEvent(new Event("input"));
    return [...document.querySelectorAll(".by-name a")].map((link) => link.href.split("/").at(-1));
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


def test_a_name_leads_to_what_it_means(visit, site):
    first = dict.fromkeys(SCALED, "scaled.html")
    for name, entry in ENTRIES.items():
        for spelling in (name, *entry.get("aliases", [])):
            first |= dict.fromkeys((spelling, spelling.upper(), f" dtype='{spelling}' "), f"{name}.html")
        first |= {f"{library}.{own}": f"{name}.html" for library, own in entry.get("names", {}).items()}
    for library, entry in DECLARED["libraries"].items():
        for name, own in [*entry.get("names", {}).items(), *entry.get("packed", {}).items()]:
            spellings = set([own] if isinstance(own, str) else own) - {"BF8", "mx_float8_t", "mx_float6_t"}
            first |= {f"{library}::{spelling}": f"{name}.html" for spelling in spellings}
            if library in ("cuda", "cublas", "ptx", "hip", "triton", "transformer_engine", "gguf"):
                first |= dict.fromkeys(spellings, f"{name}.html")
    for name, entry in reversed(DECLARED["units"].items()):
        devices = entry.get("devices", [])
        first |= dict.fromkeys([devices] if isinstance(devices, str) else devices, f"units.html#gpu-{name}")
    first |= FIRST_RESULT

    queries = [*first, *EVERY_RESULT]
    found = dict(zip(queries, visit("index.html").evaluate(RESULTS, queries), strict=True))
    assert {query: found[query][:1] for query in first} == {query: [page] for query, page in first.items()}
    assert {query: found[query] for query in EVERY_RESULT} == EVERY_RESULT
    for page, _, anchor in {link.partition("#") for links in found.values() for link in links}:
        assert not anchor or anchor in read(site / page).ids


def test_the_place_that_search_opens_has_the_answer(visit):
    page = visit("index.html")
    answers = {
        "H100": "BF16, or TF32 products. For FP8 with wgmma, it keeps 13 fraction bits",
        "MI300X": "keeps 24 fraction bits when it adds FP16, BF16, TF32, or FP8 products",
        "llm-compressor": "stores the tensor scale as 2688 / tensor_amax",
        "ModelOpt": "uses the block scale 1 for a block of zeros",
    }
    for query, answer in answers.items():
        search(page, query).press("Enter")
        expect(page.locator("h3:target + p")).to_contain_text(answer)
        page.keyboard.press("Escape")


def test_on_a_phone_a_result_on_the_same_page_comes_into_view(visit):
    page = visit("units.html", viewport={"width": 375, "height": 700})
    by_words = ".md-search-result__list:not(.by-name) a[href*='units.html#']:visible"
    for query, link in (("H100", None), ("MI300", ".by-name a"), ("MI300", None), ("Turing", by_words)):
        page.evaluate("scrollTo(0, 40)")
        page.locator(".md-header__button[for=__search]").click()
        box = search(page, query)
        page.wait_for_selector("body[data-md-scrolllock]", state="attached")
        if link:
            page.locator(link).first.click()
        else:
            box.press("Enter")
        page.wait_for_selector("body:not([data-md-scrolllock])", state="attached")
        expect(page.locator(":target")).to_be_in_viewport()


def test_the_names_page_says_which_library_means_which(site):
    page = read(site / "names.html")
    rows = {name: row[-1] for name, row in page.by_name("e4m3").items()}
    assert "OpenVINO: f8e4m3" in rows["float8_e4m3fn"] and "MLIR" not in rows["float8_e4m3fn"]
    assert "MLIR: f8E4M3" in rows["float8_e4m3"]
    assert rows["float8_e4m3fnuz"] == "TransformerEngine on AMD MI300: kFloat8E4M3"
    assert {f"name-{name}" for name in DECLARED["ambiguous"]} <= set(page.ids)
    assert all(entry["source"] in page.links for entry in DECLARED["libraries"].values() if "names" in entry)


def test_a_format_page_and_the_converter_know_the_libraries_names(visit, site):
    names = read(site / "formats" / FN).by_name("Names")
    assert names["OpenVINO"] == ["f8e4m3, float8_e4m3"] and "e4m3x2 (packed)" in names["PTX"][0]
    page = visit("converter.html?value=1&format=f8e4m3")
    expect(page.get_by_text("float8_e4m3fn, whose largest value is 448")).to_be_visible()
    found = page.evaluate("['f8E4M3', 'kFloat8E4M3', '__half2'].map((name) => lookUp(name).name)")
    assert found == ["float8_e4m3", "float8_e4m3fn", "float16"]


def test_a_formula_uses_only_names_that_its_page_defines(site):
    page = read(site / "recipes.html")
    defined = {*page.by_name("Names in the formulas"), "element", "raw", "inverse"}
    plain = {"min", "max", "if", "else", "or", "and", "All", "elements", "are"}
    for label in ("Recipes for two levels", "Recipes for float scales", "Recipes for powers of two"):
        for formulas, *_ in page.by_name(label).values():
            assert set(re.findall(r"\b[A-Za-z]\w*", formulas)) <= defined | plain


def test_a_theme_without_the_search_box_is_left_alone(visit, served):
    page = visit("index.html")
    page.evaluate("document.querySelector('.md-search').remove()")
    page.add_script_tag(url=f"{served}assets/search.js")
    expect(page.locator(".by-name")).to_have_count(0)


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
    for query in ("cutlass::float8_e4m3", "torch.float8_e4m3", "e4m3 max"):
        box.fill(query)
        expect(page.locator(".by-name li")).to_have_count(1 + 3)
        expect(page.locator(".by-name li").first).to_contain_text("e4m3 can mean 3 formats")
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


def test_enter_follows_the_words_if_a_format_is_not_their_topic(visit):
    page = visit("index.html")
    box = page.get_by_role("textbox", name="Search")
    box.click()
    page.keyboard.insert_text("nvfp4 checkpoint")
    box.press("End")
    expect(page.locator(".by-name h1")).to_have_text("nvfp4")
    best = page.locator(".md-search-result__list:not(.by-name) a").first.evaluate("(link) => link.href")
    box.press("Enter")
    page.wait_for_url(best)
    assert "formats/nvfp4" not in best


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
