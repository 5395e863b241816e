"""audit and survey on the command line: their outputs, their workers and bad input."""

import json
import re
import shutil
import struct
from html.parser import HTMLParser
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest

from floatproof import audit
from floatproof.auditing import parallel
from floatproof.reports.audit_pages import audit_page
from floatproof.reports.audit_wording import conclusion, worst_tensors
from tests.checkpoints.files import E4M3, ORIGINAL, SAMPLES, UP, Model, Q, write_raw
from tests.checkpoints.writers import E2M1, by_row, mx_scales, quantized, tiles, weights
from tests.support import floatproof, refusal

GOOD, BROKEN, GGUF = (SAMPLES[name] for name in ("llmcompressor-nvfp4", "torchao-fp8", "llamacpp-mxfp4"))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= set(dict(attributes))

    def handle_data(self, data):
        self.text += data


def test_the_exit_status_and_the_reports(tmp_path):
    assert floatproof("audit", GOOD, "--original", ORIGINAL).returncode == 0
    files = ["--json", "a.json", "--junit", "a.xml", "--html", "a.html"]
    done = floatproof("audit", BROKEN, "--original", ORIGINAL, *files, cwd=tmp_path)
    assert done.returncode == 1 and "nan_from_finite" in done.stdout and "10 pass, 2 fail" in done.stdout
    report = json.loads((tmp_path / "a.json").read_text(), parse_constant=pytest.fail)
    keys = {"name", "format", "verdict", "recipe", "cause", "checked", "mismatches", "sqnr_db"}
    assert report["schema_version"] == 1 and all(keys <= set(tensor) for tensor in report["tensors"])
    codes = np.concatenate(
        [tensor.ravel() for tensor in Model.read(BROKEN).tensors.values() if tensor.dtype == E4M3]
    )
    assert report["code_counts"] == {"float8_e4m3fn": np.bincount(codes.view("u1"), minlength=256).tolist()}
    assert sum(tensor["mismatches"] for tensor in report["tensors"]) == np.isnan(codes).sum() == 4227
    suite = ElementTree.parse(tmp_path / "a.xml").getroot()[0]
    assert (suite.get("tests"), suite.get("failures")) == ("12", "2")
    page = Page(tmp_path / "a.html")
    assert page.tags.count("svg") == 2 and not {"src", "href"} & page.attributes


def test_the_reports_lead_with_what_is_wrong(tmp_path):
    report = audit(BROKEN, ORIGINAL)
    assert [row[:3] for row in worst_tensors(report, 2).rows] == [
        [f"{UP}.weight", "NaN", "4,096 NaNs"],
        [f"{Q}.weight", "NaN", "131 NaNs"],
    ]
    assert "5 warnings: 5 unshared_tensor_scale" in conclusion(audit(SAMPLES["torchao-nvfp4"], ORIGINAL))


def test_a_page_counts_the_faults_that_it_leaves_out_and_invents_no_layer():
    report = audit(BROKEN, ORIGINAL)
    passed, failed = (
        next(tensor for tensor in report.tensors if tensor.quantized and bool(tensor) == ok)
        for ok in (True, False)
    )
    outside = passed.model_copy(update={"name": "lm_head.weight"})
    page = audit_page(report.model_copy(update={"tensors": [failed] * 60 + [passed, outside]}))
    assert "And 10 more" in page
    assert re.findall(r"<circle.*<title>(.*):", page) == [passed.name]


def test_alone_it_says_what_it_cannot_know():
    assert "cannot show" in floatproof("audit", GOOD).stdout


def test_only():
    assert [tensor.name for tensor in audit(GOOD, ORIGINAL, only=["*.q_proj", "*up*"]).tensors] == [
        f"{UP}.weight",
        f"{Q}.weight",
    ]
    assert audit(GOOD, ORIGINAL, only="*.q_proj.weight").tensors[0].recipe == "compressed_tensors"
    assert "matches no tensor" in refusal("audit", GOOD, "--only", "q_proj")


def test_an_audit_that_judged_nothing_exits_2(tmp_path):
    tensors = {"up.qweight": np.ones((8, 8), "i4"), "up.scales": weights(8, 1), "norm.weight": weights(4)}
    config = {"quantization_config": {"quant_method": "awq", "version": "gemv"}}
    done = floatproof("audit", Model(tensors, config).write(tmp_path / "awq"))
    assert done.returncode == 2 and "unsupported" in done.stdout and "nothing was checked" in done.stderr


def test_names_stay_text(tmp_path):
    name = "<script>[red]\x1b[2J&"
    folder = Model({name: np.full((2, 2), np.nan, "f2")}).write(tmp_path / "<b>")
    done = floatproof("audit", folder, "--junit", "a.xml", "--html", "a.html", cwd=tmp_path)
    shown, page = name.replace("\x1b", "\\x1b"), Page(tmp_path / "a.html")
    assert shown in done.stdout and shown in page.text
    assert "script" not in page.tags
    assert ElementTree.parse(tmp_path / "a.xml").find("*/testcase").get("name") == shown


def test_a_thousand_tensors_fit_one_screen(tmp_path):
    original = Model(
        {f"layers.{number}.up_proj.weight": weights(2, 32, seed=number) for number in range(1000)}
    )
    model = quantized(original, by_row)
    for number in range(0, 1000, 50):
        model.tensors[f"layers.{number}.up_proj.weight_scale"][0] = np.nan if number % 100 else -1
    done = floatproof("audit", model.write(tmp_path / "model"), "--jobs", 1)
    assert "980 well-formed, 20 fail" in done.stdout and len(done.stdout.splitlines()) <= 24


@pytest.mark.slow
@pytest.mark.parametrize("where", ["jobs", "scheduler"])
def test_workers_give_the_same_report(where, tmp_path, monkeypatch):
    # Each weight is then a piece of work by itself.
    monkeypatch.setattr(parallel, "_PIECE", 300 * 256)
    original = Model({f"layers.{number}.up_proj.weight": weights(300, 256, seed=number) for number in (0, 1)})
    model = quantized(original, tiles)
    model.tensors["layers.1.up_proj.weight"].view("u1")[299, 5] ^= 0x20
    paths = model.write(tmp_path / "model"), original.write(tmp_path / "original")
    if where == "jobs":
        spread = audit(*paths, jobs=2)
    else:
        distributed = pytest.importorskip("distributed")
        options = {"n_workers": 1, "processes": False, "protocol": "tcp", "dashboard_address": None}
        with distributed.LocalCluster(host="127.0.0.1", **options) as cluster:
            spread = audit(*paths, scheduler=cluster.scheduler_address)
    assert spread == audit(*paths, jobs=1)
    assert [(tensor.proof, [value.place for value in tensor.examples]) for tensor in spread.tensors] == [
        ("exact", []),
        (None, [[299, 5]]),
    ]


def rewritten(function):
    def damage(folder):
        (file,) = folder.glob("model.*")
        file.write_bytes(function(file.read_bytes()))

    return damage


def index(file):
    content = json.dumps({"weight_map": {"a": file}})
    return lambda folder: (folder / "model.safetensors.index.json").write_text(content)


def with_a_huge_tensor(folder):
    header = {"a": {"dtype": "F32", "shape": [2**40, 2**20], "data_offsets": [0, 2**62]}}
    write_raw(folder / "model.safetensors", header, b"")


def gguf_with(value, key=b"k"):
    return rewritten(lambda data: b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, len(key)) + key + value)


POINTER = rewritten(lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")


@pytest.mark.parametrize(
    ("sample", "damage", "words"),
    [
        *((sample, POINTER, "git lfs pull") for sample in (GOOD, GGUF)),
        *(
            (sample, rewritten(lambda data, end=end: data[:end]), "cut short")
            for sample in (GOOD, GGUF)
            for end in (0, 300, -40)
        ),
        (GOOD, rewritten(lambda data: b"\xff" * 8 + data[8:]), "corrupt"),
        (GOOD, with_a_huge_tensor, "corrupt"),
        (GGUF, rewritten(lambda data: data[:8] + b"\x7f" * 16 + data[24:]), "corrupt"),
        (GGUF, gguf_with(struct.pack("<IIQ", 9, 4, 2**60)), "claims a length"),
        (GGUF, gguf_with(struct.pack("<IIQ", 9, 8, 2**20)), "corrupt"),
        (GGUF, gguf_with(struct.pack("<I", 13)), "unknown type"),
        (GGUF, gguf_with(struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 5000), "corrupt"),
        (GGUF, rewritten(lambda data: b"GGML" + data[4:]), "magic"),
        (GGUF, rewritten(lambda data: b"GGUF" + struct.pack(">I", 3) + data[8:]), "big-endian"),
        (GGUF, rewritten(lambda data: b"GGUF" + struct.pack("<I", 1) + data[8:]), "version 1"),
        (GGUF, gguf_with(struct.pack("<IB", 0, 1), b"GGUF.version"), "twice"),
        (GGUF, gguf_with(struct.pack("<II", 4, 0), b"general.alignment"), "power of two"),
        (GGUF, gguf_with(struct.pack("<If", 6, 32), b"general.alignment"), "32-bit"),
        (GOOD, index("../model.safetensors"), "outside its folder"),
        (GOOD, index("/model.safetensors"), "outside its folder"),
        (GOOD, lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (GOOD, lambda folder: (folder / "model.safetensors").rename(folder / "model.bin"), "pickle"),
        (GOOD, shutil.rmtree, "no such file"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_bad_input_gets_a_short_message(sample, damage, words, tmp_path):
    damage(folder := shutil.copytree(sample, tmp_path / "checkpoint"))
    with pytest.raises(ValueError, match=words) as refused:
        audit(folder)
    assert len(str(refused.value).replace(str(folder), "")) < 200


def surveyed(*arguments, cwd):
    done = floatproof("survey", *arguments, "--json", "survey.json", "--html", "survey.html", cwd=cwd)
    assert done.returncode == 0, done.stderr
    report = json.loads((cwd / "survey.json").read_text())
    return report, {(result["format"], result["recipe"]): result for result in report["results"]}


def decibels(w, got):
    return 10 * np.log10((w.astype("f8") ** 2).sum() / ((got.astype("f8") - w.astype("f8")) ** 2).sum())


@pytest.mark.parametrize("saved", [np.asarray, np.asfortranarray, lambda w: w.astype(">f4")])
def test_a_survey_measures_each_recipe(saved, tmp_path):
    w = np.random.default_rng(0).standard_t(4, (96, 256)).astype("f4")
    np.save(tmp_path / "w.npy", saved(w))
    _, results = surveyed("w.npy", "--to", "mxfp4,e4m3fn_row,bf16", cwd=tmp_path)
    (codes, scales), powers = by_row(w), np.repeat(2.0 ** mx_scales(w), 32, 1)
    expected = {
        ("mxfp4", "floor"): (4.25, np.clip(w / powers, -6, 6).astype(E2M1).astype("f8") * powers),
        ("float8_e4m3fn_row", "modelopt"): (8 + 32 / 256, codes.astype("f8") * scales),
        ("bfloat16", "cast"): (16, w.astype(ml_dtypes.bfloat16)),
    }
    for key, (bits, got) in expected.items():
        assert results[key]["bits_per_weight"] == bits
        assert results[key]["sqnr_db"] == pytest.approx(decibels(w, got), abs=1e-3)
    assert "circle" in Page(tmp_path / "survey.html").tags


def test_a_survey_draws_no_error_at_a_false_height(tmp_path):
    w = weights(32, 128).astype("f4")
    w[0] *= 1e-37
    np.save(tmp_path / "w.npy", w)
    wild = [
        row for row in surveyed("w.npy", "--to", "mxfp4", cwd=tmp_path)[1].values() if row["sqnr_db"] < -100
    ]
    drawn, _, listed = (tmp_path / "survey.html").read_text().partition("Not plotted")
    words = f"{wild[0]['sqnr_db']:.1f} dB"
    assert words in listed and words not in drawn


def test_a_survey_takes_a_vector_as_one_row(tmp_path):
    np.save(tmp_path / "w.npy", weights(4096).astype("f4"))
    Model({"w": weights(4096)}).write(tmp_path / "model")
    for given in ("w.npy", "model"):
        assert surveyed(given, "--to", "mxfp4", cwd=tmp_path)[1]["mxfp4", "floor"]["bits_per_weight"] == 4.25


def test_a_survey_foretells_what_the_audit_finds(tmp_path):
    _, results = surveyed(ORIGINAL, "--to", "e4m3fn_row", "--only", "*_proj", cwd=tmp_path)
    assert results["float8_e4m3fn_row", "torchao"]["spoilt"] == 4227
    tensors, original = Model.read(SAMPLES["llmcompressor-fp8_dynamic"]).tensors, Model.read(ORIGINAL).tensors
    errors = {
        name: decibels(w, tensors[name].astype("f8") * tensors[f"{name}_scale"].astype("f8"))
        for name, w in original.items()
        if "_proj" in name
    }
    worst = results["float8_e4m3fn_row", "compressed_tensors"]["worst"]
    assert [tensor["name"] for tensor in worst] == sorted(errors, key=errors.get)[:5]


def test_a_survey_names_the_worst_tensor_below_its_table(tmp_path):
    name = "model.layers.10.self_attn.v_proj.weight"
    Model({"ones": np.ones((32, 128), "f4"), name: weights(32, 128)}).write(tmp_path / "model")
    printed = floatproof("survey", "model", "--to", "mxfp4,mxfp8_e4m3", cwd=tmp_path).stdout.splitlines()
    assert [line for line in printed if name in line] == [f"  {name}: mxfp4, mxfp8_e4m3"]


@pytest.mark.slow
def test_a_survey_of_many_weights_takes_a_sample(tmp_path):
    np.save(tmp_path / "w.npy", w := weights(2100, 4096).astype("f2"))
    report, results = surveyed("w.npy", "--to", "e5m2", cwd=tmp_path)
    assert report["measured"] < report["weights"] == w.size
    assert results["float8_e5m2", "cast"]["sqnr_db"] == pytest.approx(
        decibels(w, w.astype(ml_dtypes.float8_e5m2)), abs=0.02
    )


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.arange(4), "should hold floats"),
        (np.array([{}]), "not an array of numbers"),
        (np.array([np.nan]), "NaN"),
    ],
)
def test_a_survey_refuses_what_is_no_weights(array, words, tmp_path):
    np.save(tmp_path / "w.npy", array)
    assert words in refusal("survey", tmp_path / "w.npy")
