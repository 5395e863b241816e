"""An operation on matrices goes through every step: each kind of target, shrinking, captures and exports."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from floatproof import check, get_format
from floatproof.catalog.errors import InputError
from floatproof.cli import app
from floatproof.operations import registry
from floatproof.operations.bounded import Bounded, Interval
from floatproof.vectors.export import export
from tests.support import ROOT, needs

pytestmark = pytest.mark.usefixtures("registered")
IN_C = """#include <stddef.h>
int gemm(const float *a, const float *b, size_t m, size_t k, size_t n,
         ptrdiff_t a_m, ptrdiff_t a_k, ptrdiff_t b_k, ptrdiff_t b_n, float *out) {
    for (ptrdiff_t i = 0; i < m; i++) for (ptrdiff_t j = 0; j < n; j++) {
        out[i * n + j] = 0;
        for (ptrdiff_t t = 0; t < LENGTH; t++) out[i * n + j] += a[i * a_m + t * a_k] * b[t * b_k + j * b_n];
    }
    return 0;
}"""
SCALING_ROWS = """#include <math.h>
#include <stddef.h>
#include <stdint.h>
int scaled(const float *scales, const uint8_t *codes, size_t rows, size_t columns,
           ptrdiff_t scale_row, ptrdiff_t scale_block, ptrdiff_t row, ptrdiff_t column, float *out) {
    for (ptrdiff_t i = 0; i < rows; i++) for (ptrdiff_t j = 0; j < columns; j++) {
        int code = codes[i * row + j * column], exponent = code >> 3 & 15;
        float size = (exponent ? (8 + code % 8) << (exponent - 1) : code % 8) / 512.0f;
        if (code % 128 == 127) size = NAN;
        out[i * columns + j] = (code & 128 ? -size : size) * scales[i * scale_row];
    }
    return 0;
}"""
AS_A_PROGRAM = """import sys, numpy as np
for line in sys.stdin:
    shape, *words = line.split()
    m, k, n = map(int, shape.split("x"))
    a, b = np.split(np.array([int(word, 16) for word in words], "u4").view("f4"), [m * k])
    print(*(f"{code:x}" for code in (a.reshape(m, k) @ b.reshape(k, n)).view("u4").flat))
"""


class Loose(Bounded):
    op, operand_axes, result_axes = "loose", {"a": ("M", "K"), "b": ("K", "N")}, ("M", "N")

    def interval(self, a, b):
        error = a.shape[1] * 2.0**-7 * (np.abs(a) @ np.abs(b))
        return Interval(a @ b - error, a @ b + error)


@pytest.fixture
def registered(monkeypatch, tmp_path, few_shapes):
    listed = [*registry.operations(), Loose]
    monkeypatch.setattr(registry, "operations", lambda: listed)
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'generator'}:{ROOT}")
    monkeypatch.chdir(tmp_path)


def result_of(target, op="matmul", **options):
    (result,) = check(target, "float32", op=op, **options).results
    return result


def without_its_tail(a, b):
    whole = a.shape[1] // 8 * 8 or a.shape[1]
    return a[:, :whole] @ b[:whole]


def ignoring_strides(a, b):
    return (a if min(a.strides) < 0 else np.lib.stride_tricks.as_strided(a, a.shape, a.copy().strides)) @ b


@pytest.mark.parametrize(
    ("wrong", "where"),
    [
        (without_its_tail, "the result at [0, 0] in the shape 1x9x1"),
        (lambda a, b: a.astype("f2").astype("f4") @ b, "the result at [0, 0] in the shape 1x1x1"),
        (
            lambda a, b: np.where(len(a) > 40, np.float32("nan"), a @ b),
            "the result at [0, 0] in the shape 64x1x1",
        ),
        (lambda a, b: (a @ b)[:, :32], "in the shape 1x1x33"),
        (ignoring_strides, "(a slice of columns)"),
    ],
)
def test_a_fault_fails_and_is_shrunk(wrong, where):
    result = result_of(wrong)
    assert result.verdict == "fail" and result.examples[0].where.endswith(where)


def test_the_right_values_in_another_shape_are_no_pass():
    result = result_of(lambda a, b: (a @ b).reshape(b.shape[1], len(a)))
    assert (
        result.verdict == "error" and "output has the shape (7, 3), but should have (3, 7)" in result.detail
    )
    assert result_of(lambda a, b: (a @ b).ravel()).verdict == "pass"


def test_a_bound_that_admits_zeros_is_no_pass():
    assert result_of(np.matmul, "loose").verdict == "unproved"
    assert result_of(lambda a, b: np.full_like(a @ b, 1e9), "loose").verdict == "fail"


def test_refused_shapes_count_only_if_they_are_needed():
    def in_tiles(size):
        def multiply(a, b):
            assert a.shape[1] % size == 0
            return a @ b

        return multiply

    assert result_of(in_tiles(16)).verdict == "pass"
    assert result_of(in_tiles(3)).verdict == "unproved"
    assert result_of(in_tiles(3), multiple_of="1,3,1").shapes.refused == 0
    with pytest.raises(InputError, match="MxKxN"):
        result_of(np.matmul, shape="3,4")


def test_c_functions_and_their_snippets(tmp_path):
    (tmp_path / "right.c").write_text(IN_C.replace("LENGTH", "k"))
    (tmp_path / "wrong.c").write_text(IN_C.replace("LENGTH", "(k > 8 ? k / 8 * 8 : k)"))
    assert result_of("right.c:gemm").verdict == "pass"
    example = result_of("wrong.c:gemm").examples[0]
    (tmp_path / "snippet.c").write_text(example.snippet)
    subprocess.run([needs("cc"), "snippet.c"], check=True)
    assert subprocess.check_output("./a.out", text=True).split() == [example.got]


def test_a_c_function_gets_scales_with_their_own_strides(tmp_path):
    (tmp_path / "rows.c").write_text(SCALING_ROWS)
    assert check("rows.c:scaled", "e4m3fn_row", "float32").ok


def test_programs(tmp_path):
    (tmp_path / "gemm.py").write_text(AS_A_PROGRAM)
    assert result_of(f"exec:{sys.executable} gemm.py", multiple_of="32,32,32").verdict == "pass"


@pytest.mark.parametrize(("multiply", "status"), [(np.matmul, 0), (without_its_tail, 1)])
def test_an_export_can_be_answered_and_verified(multiply, status):
    task = registry.task_for("matmul", (get_format("float32"),), None, {"shape": "3,20,5"})
    as_arrays, as_json = export(task, "npz", "json")
    a, b, low, high = (np.load(io.BytesIO(as_arrays))[f"3x20x5/{name}"] for name in ("a", "b", "low", "high"))
    assert json.loads(as_json)["groups"][0]["cases"][0]["low"] == [f"{code:08x}" for code in low.flat]
    a, b, low, high = (codes.view("f4") for codes in (a, b, low, high))
    got = multiply(a, b)
    assert ((low <= got) & (got <= high)).all() == (status == 0)
    np.savez("capture.npz", a=a, b=b, output=got)
    done = CliRunner().invoke(app, ["verify", "capture.npz", "--op", "matmul", "--from", "float32"])
    assert done.exit_code == status, done.output
