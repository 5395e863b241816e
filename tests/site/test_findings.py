"""The described findings, against the saved reports, the exact engine and the libraries themselves."""

import subprocess
import sys
from functools import cache
from importlib.util import find_spec

import pytest

from floatproof import compute, decode, encode, quantize
from floatproof.site.libraries import entries_by_section, load_libraries
from floatproof.site.summary import headline_of, summary_of
from tests.support import ROOT

RESULTS = ROOT / "site" / "results"
IN_PYTHON = ("torch", "jax", "tensorflow", "mlx", "numpy", "ml_dtypes", "onnx", "onnxruntime", "torchao")
IN_PYTHON += ("compressed_tensors", "gguf", "gfloat")
ON_SOME_CPUS = ("torch-bfloat16-matmul-flush", "torch-sqrt")


@cache
def saved():
    return {library.slug: library for library in load_libraries(RESULTS, [])}


def described():
    return [fault for section in saved()["torch"].sections for fault in section.findings]


def rounded(value, format, **mode):
    return float(decode(encode(value, format, **mode), format))


def computed(op, format, *values):
    return float(decode(int(compute(op, *(encode(one, format) for one in values), format=format)), format))


def stored(values, format, rule=None):
    return quantize(values, format, rule).dequantize()[0]


def scale(values, format, rule=None):
    return int(quantize(values, format, rule).scales[0])


def test_each_saved_deviation_is_described_and_each_description_is_seen():
    sections = entries_by_section(list(saved().values()))
    assert [entry.fault.id for entry in sections.get(None, [])] == []
    shown = [entry.fault.id for entries in sections.values() for entry in entries]
    assert shown == [fault.id for fault in described()]
    assert len(set(shown)) == len(shown)


def test_a_finding_is_complete():
    for fault in described():
        assert all([fault.input, fault.snippet, fault.got, fault.right]), fault.id
        assert "floatproof" not in fault.snippet.lower(), fault.id
        assert fault.known or fault.kind != "documented", fault.id


def test_the_engine_gives_what_a_finding_calls_right():
    words = {one.__name__: one for one in (encode, decode, rounded, computed, stored, scale)}
    for fault in described():
        exact, right, got = (repr(float(one)) for one in (eval(fault.engine, words), fault.right, fault.got))
        assert (fault.id, exact) == (fault.id, right)
        assert got != right, fault.id


@pytest.mark.slow
@pytest.mark.parametrize("name", IN_PYTHON)
def test_a_snippet_prints_what_its_finding_says(name):
    """`make results` runs those of the other libraries too."""
    if find_spec(name) is None:
        pytest.skip(f"{name} is not installed")
    faults = [fault for fault in saved()[name].faults if fault.id not in ON_SOME_CPUS]
    code = "\n".join(fault.snippet for fault in faults)
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.splitlines() == [fault.got for fault in faults]


def test_a_fault_counts_once_and_documented_behaviour_does_not():
    by_id = {fault.id: shown for library in saved().values() for fault, shown in library.faults.items()}
    assert len(by_id["torchao-smallest-scale"]) >= 30 and len(by_id["onnx-e8m0-infinity"]) == 12
    assert summary_of(saved()["onnx"]) == ("fail", "2 faults")
    assert summary_of(saved()["x86"]) == ("documented", "no fault; also 1 documented")


def test_the_saved_reports_are_wide_and_carry_nothing_needless():
    assert len({library.report.target.name for library in saved().values()}) >= 25
    for library in saved().values():
        reasons = [one.detail for one in library.report.results if one.verdict == "unsupported"]
        assert len(set(reasons)) == len(reasons), library.slug
        assert library.about.text and library.report.target.version, library.slug


def test_the_readme_repeats_the_count_of_the_site():
    assert headline_of(list(saved().values())) in (ROOT / "README.md").read_text()
