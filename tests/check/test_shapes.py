"""Which tensors a quantizer gets, and what it means if it does not answer one."""

import sys
from itertools import product

import numpy as np
import pytest

from floatproof import check
from floatproof.catalog.extent import Extent
from floatproof.operations.cases import VIEWS
from floatproof.operations.tensors.shapes import ShapePlan
from tests.support import checked, edit, floatproof, needs, refusal, slow
from tests.tensor_zoo import E2M1, F32, GROUPS, Fp8, Mx, Nvfp4, then


def guarded(is_taken, error, quantizer=None):
    def quantize(x):
        if not is_taken(x):
            raise error("not this one")
        return (quantizer or Fp8(GROUPS))(x)

    return quantize


def result_of(target, to="e4m3fn_1x128", **options):
    (result,) = check(target, "float32", to, tensors=True, **options).results
    return result


def in_whole_groups(x):
    return x.shape[1] % 128 == 0


@pytest.mark.parametrize(
    ("is_taken", "error"),
    [
        (lambda x: len(x) == 1, RuntimeError),
        slow(lambda x: x.shape[1] % 2 == 0, IndexError),
        slow(lambda x: x.flags.c_contiguous, TypeError),
        slow(lambda x: len(x) < 4000, MemoryError),
    ],
)
def test_a_crash_is_an_error_that_says_how_to_declare_the_shapes(is_taken, error):
    result = result_of(guarded(is_taken, error))
    assert result.verdict == "error" and not result
    assert all(words in result.detail for words in (error.__name__, "--multiple-of", "--contiguous"))


@pytest.mark.slow
def test_declared_shapes_are_the_only_ones_that_run():
    target = guarded(lambda x: in_whole_groups(x) and len(x) % 16 == 0 and x.flags.c_contiguous, RuntimeError)
    result = result_of(target, multiple_of=(16, 128), contiguous=True)
    assert result and (result.shapes.refused, result.shapes.options) == (
        0,
        "--multiple-of 16x128 --contiguous",
    )
    assert result_of(guarded(in_whole_groups, ValueError), multiple_of=128).shapes.refused == 0


@pytest.mark.parametrize("error", [AssertionError, ValueError, NotImplementedError])
def test_a_refusal_of_the_round_shapes_leaves_no_verdict(error):
    only_one_value = guarded(lambda x: x.shape == (1, 1), error)
    result = result_of(only_one_value)
    assert (result.verdict, result.shapes.ran) == ("unproved", 1) and "512x256" in result.detail
    assert result_of(only_one_value, allow="unproved").allowed == ["unproved"]


KERNEL = """
import numpy as np
import floatproof

def quantize(x):
    assert {taken}
    q = floatproof.quantize(x, "e4m3fn_1x128", "deepgemm")
    return q.codes, q.scales
"""


@pytest.mark.slow
def test_the_command_counts_the_refusals_and_holds_the_target_to_its_shapes(tmp_path):
    (tmp_path / "k.py").write_text(KERNEL.format(taken="x.shape[1] % 128 == 0"))
    command = ("k.py:quantize", "--to", "e4m3fn_1x128", "--returns", "codes,scales")
    done = floatproof("check", *command, "--shape", "7,384", "--shape", "9x7168", cwd=tmp_path)
    assert done.returncode == 0 and "the target rejected " in done.stdout.splitlines()[0]
    status, (result,) = checked(*command, "--shape", "7,100", cwd=tmp_path)
    assert (status, result["verdict"]) == (1, "error") and "--shape requires" in result["detail"]
    assert "--returns codes,scales" in floatproof("check", *command[:3], cwd=tmp_path).stdout

    (tmp_path / "k.py").write_text(KERNEL.format(taken="len(x) == 1"))
    (tmp_path / "p.yaml").write_text(
        "conversions: [{from: float32, to: e4m3fn_1x128, target: 'k.py:quantize', returns: [codes, scales]}]"
    )
    done = floatproof("check", "p.yaml", "--junit", "j.xml", "--write-baseline", "b.json", cwd=tmp_path)
    assert done.returncode == 2 and done.stdout.endswith("1 unproved\n")
    assert "<error" in (tmp_path / "j.xml").read_text()


@pytest.mark.slow
def test_a_shape_that_is_asked_for_is_judged(only_the_verdict, small_tensors):
    def wrong_at_one_size(x):
        scales, codes = Fp8()(x)
        return scales, codes * (x.shape != (300, 1536))

    assert result_of(wrong_at_one_size, "e4m3fn_row", shape=(300, 1536)).verdict == "fail"


def test_a_shape_that_is_asked_for_runs_though_all_the_others_are_refused():
    result = result_of(guarded(lambda x: x.shape == (8, 4096), ValueError), shape=(8, 4096))
    assert (result.verdict, result.shapes.ran) == ("unproved", 1) and "--multiple-of" in result.detail


@pytest.mark.parametrize(("rows", "widest"), [(16, 16384), (128, 8192)])
def test_a_target_that_needs_many_rows_still_gets_the_powers_of_two(rows, widest):
    plan = ShapePlan(Extent(1, 128), (rows, 128))
    widths = {width for _, width in plan.wide(plan.small)}
    assert {2**power for power in range(8, widest.bit_length())} | {16384 + 128} <= widths


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--to e4m3fn_row --shape 512", "ROWS,COLUMNS"),
        ("--to e4m3fn_row --shape 0,4", "ROWS,COLUMNS"),
        ("--to e4m3fn_row --shape 99999,99999", "values in all"),
        ("--to e4m3fn_row --multiple-of 99999", "may have up to"),
        ("--to e4m3fn_row --returns codes", "name each result once"),
        ("--to e4m3fn --shape 4,4", "needs a format with scales"),
    ],
)
def test_bad_options(options, message, examples):
    assert message in refusal("check", "rows.py:by_row", *options.split(), cwd=examples)


def test_the_cases_reach_real_sizes_and_every_value_meets_every_view():
    shapes, met = set(), set()

    def watching(x):
        shapes.add(x.shape)
        amax = np.abs(x).max(axis=1)
        kinds = {"zero": amax == 0, "tiny": amax < 1e-30, "huge": amax > 1e30, "nan": np.isnan(amax)}
        view = [name for name, steps in VIEWS.items() if steps(*x.shape) == tuple(s // 4 for s in x.strides)]
        met.update(product(view, (kind for kind, rows in kinds.items() if rows.any())))
        return Fp8()(x)

    result = result_of(watching, "e4m3fn_row")
    assert result.verdict == "pass" and result.checked < 3_500_000
    assert max(rows for rows, _ in shapes) > 4096
    assert {2**power + side for power in range(5, 15) for side in (-1, 0, 1)} <= {
        width for _, width in shapes
    }
    assert met == set(product(VIEWS, ("zero", "tiny", "huge", "nan")))


def test_swapped_results_of_one_type_are_named(small_tensors):
    result = result_of(then(Mx(), lambda scales, codes: (codes, scales)), "mxfp4")
    assert result.cause == "outputs_swapped" and "--returns" in result.detail


def as_floats(nan_where):
    """As vLLM's reference does: the elements are values, and a NaN stays one."""

    def quantize(x):
        scales, codes = Nvfp4(1.0)(x)
        return np.where(nan_where(x), np.nan, codes.view(E2M1).astype(F32)), scales

    return quantize


@pytest.mark.slow
def test_a_nan_among_fp4_values_gets_a_verdict(small_tensors):
    options = {"tensor_scale": 1.0, "returns": ("codes", "scales")}
    assert result_of(as_floats(np.isnan), "nvfp4", **options).verdict == "pass"
    assert result_of(as_floats(lambda x: x == 0), "nvfp4", **options).cause == "nan_from_finite"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statement", "verdict"), [("assert(0)", "pass"), ("abort()", "error"), ("exit(3)", "error")]
)
def test_in_c_only_an_assertion_or_a_status_refuses(statement, verdict, examples):
    needs("cc")
    edit(
        examples / "tensor.c",
        "#include <math.h>",
        "#include <assert.h>\n#include <math.h>\n#include <stdlib.h>",
    )
    edit(
        examples / "tensor.c",
        "    for (ptrdiff_t r",
        f"    if (rows * columns == 1) {statement};\n    for (ptrdiff_t r",
    )
    _, (result,) = checked("tensor.c:to_mxint8", "--to", "mxint8", "--tensors", cwd=examples)
    assert result["verdict"] == verdict


@pytest.mark.slow
def test_a_program_that_dies_has_not_refused(tmp_path):
    (tmp_path / "p.py").write_text("import sys\nsys.stdin.read()\nraise IndexError")
    status, (result,) = checked(f"exec:{sys.executable} p.py", "--to", "e4m3fn_row", cwd=tmp_path)
    assert (status, result["verdict"]) == (1, "error") and "`unsupported`" in result["detail"]


def test_single_blocks_run_in_short_arrays_too():
    def without_its_tail(x):
        scales, codes = Mx()(x)
        codes[len(x) // 4 * 4 if len(x) < 8 else len(x) :] = 0
        return scales, codes

    (result,) = check(without_its_tail, "float32", "mxfp4").results
    assert result.cause == "position_dependent" and "wrong result in a short array" in result.detail
