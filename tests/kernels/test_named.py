"""The named kernels: `assert_close` on NumPy arrays, layouts, inputs, captures and messages."""

import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from floatproof import assert_close, check, kernel_inputs, quantize, unpack
from floatproof.operations.bounded.regions import region_map, region_text
from tests.kernels import zoo
from tests.support import floatproof as command

CHANCE = np.random.default_rng(0)


def normal(*shape, dtype=np.float16):
    return CHANCE.standard_normal(shape).astype(dtype)


def message_of(*arguments, **options):
    with pytest.raises(AssertionError) as raised:
        assert_close(*arguments, **options)
    return " ".join(str(raised.value).split())


def test_a_named_kernel_needs_no_torch():
    code = "import sys, floatproof, numpy; a = numpy.eye(3); floatproof.assert_close(a, 'matmul', a, a)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)


def test_batch_axes_and_more_keys_than_queries():
    a, b = normal(3, 1, 20, 40), normal(2, 40, 10)
    product = (a.astype("f4") @ b).astype("f2")
    assert assert_close(product, "matmul", a, b).results[0].checked == product.size
    product[2, 1] += 1
    assert "in the last axis 0 position and the last axis 1 position" in message_of(product, "matmul", a, b)
    q, k, v = normal(5, 16, dtype="f4"), *normal(2, 9, 16, dtype="f4")
    assert assert_close(zoo.attention(q, k, v, np.less_equal), "attention", q, k, v, causal=True).ok
    assert "cause wrong_mask" in message_of(zoo.attention(q, k, v), "attention", q, k, v, causal=True)


def test_a_failure_says_where_and_by_how_much():
    a, b = normal(64, 128), normal(128, 96)
    product = zoo.tiled(a.astype("f4"), b.astype("f4")).astype("f2")
    product[16:32, 32:64] += 4
    with pytest.raises(AssertionError) as raised:
        assert_close(product, "matmul", a, b)
    words = " ".join(str(raised.value).split())
    assert (
        "512 of 6,144 outputs of this array, in rows 16 to 31 and columns 32 to 63. The largest error is 4.0"
        in words
    )
    assert str(raised.value).count("." * 16 + "#" * 16 + "." * 16) == 2


@pytest.mark.parametrize(
    ("index", "words"),
    [
        (np.s_[-3:], "every row from 7 on (the last 3)"),
        (np.s_[:, 1::4], "columns 1 to 17, in steps of 4"),
        (np.s_[4, [0, 1, 5]], "row 4 and 3 columns between 0 and 5"),
        (np.s_[:], "every part of the result"),
    ],
)
def test_the_words_for_a_region(index, words):
    wrong = np.zeros((10, 20), bool)
    wrong[index] = True
    assert region_text(wrong) == words and len(region_map(wrong)) == (0 if wrong.all() else 6)


def test_the_report_states_the_widest_bound_that_would_pass():
    a, b = normal(32, 4096, dtype=ml_dtypes.float8_e4m3fn), normal(4096, 32, dtype=ml_dtypes.float8_e4m3fn)
    wide = a.astype("f4"), b.astype("f4")
    tight, loose = (assert_close(f(*wide), "matmul", a, b).results[0] for f in (np.matmul, zoo.hopper))
    assert (
        tight.bound.noticed == pytest.approx(loose.bound.noticed)
        and "13 fraction bits" in loose.behaviour["bound"]
    )
    for accumulator in ("float32", "bfloat16"):
        assert (
            assert_close(np.matmul(*wide), "matmul", a, b, accumulator=accumulator).results[0].bound.noticed
            < 0.002
        )
    message_of(zoo.hopper(*wide), "matmul", a, b, accumulator="float32")
    message_of(zoo.first_terms(lambda k: k - 32, *wide), "matmul", a, b)
    assert "accumulator to float32" in message_of(np.zeros((32, 32), "f4"), "matmul", a, b, allow="unproved")


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4", "e4m3fn_1x128", "e4m3fn_128x128", "e4m3fn_tensor"])
def test_quantized_operands(format):
    a, b = (
        quantize(normal(20, 256, dtype="f4"), format),
        quantize(normal(256, 12, dtype="f4") * 9, format, axis=0),
    )
    product = (a.dequantize() @ b.dequantize()).astype("f4")
    assert assert_close(product, "matmul", a, b).ok
    assert assert_close(a.dequantize().astype("f2"), "dequantize", a).ok
    assert "cause wrong_factor" in message_of(product * 2, "matmul", a, b)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_packed_elements_and_swizzled_scales(is_transposed, few_shapes):
    def gemm(a_scales, a, b_scales, b, b_layout="low_first"):
        sides = []
        for scales, data, layout in (
            (a_scales, a, "low_first"),
            (b_scales, b if is_transposed else b.T, b_layout),
        ):
            elements = unpack(data, "fp4", layout).view(ml_dtypes.float4_e2m1fn).astype("f4")
            grid = unpack(scales, "mxfp4", "swizzled", shape=(len(data), -(-elements.shape[1] // 32)))
            sides.append(elements * zoo.spread(2.0 ** (grid.astype(int) - 127), elements.shape, "mxfp4"))
        return (sides[0] @ sides[1].T).astype("f4")

    options = {
        "op": "matmul",
        "layout": "low_first",
        "scale_layout": "swizzled",
        "b_transposed": is_transposed,
    }
    assert check(gemm, "mxfp4", "float32", **options).ok
    (result,) = check(lambda *operands: gemm(*operands, "high_first"), "mxfp4", "float32", **options).results
    assert result.cause == "swapped_nibbles"


def test_scales_that_divide(few_shapes):
    kernel = zoo.Kernel("matmul", "float8_e4m3fn_row", lambda s, a, t, b: a @ b / s / t, to="float32")
    assert kernel.check(scales_divide=True).verdict == "pass" and kernel.check().cause == "inverted_scale"


def test_ignored_strides_are_named(few_shapes):
    def as_contiguous(x):
        return x if min(x.strides) < 0 else np.lib.stride_tricks.as_strided(x, x.shape, x.copy().strides)

    def total(x):
        assert min(x.strides) > 0
        return as_contiguous(x).sum(1)

    assert check(total, "float32", op="sum").results[0].cause == "ignores_strides"


def test_users_get_the_inputs_of_a_check(few_shapes):
    names = []
    for name, (x, weight) in kernel_inputs("rms_norm", "float16", epsilon=1e-6):
        right = zoo.rms_norm(x.astype("f8"), weight, root=lambda v: np.sqrt(v + 1e-6)).astype("f2")
        names.append(name)
        assert assert_close(right, "rms_norm", x, weight, epsilon=1e-6).ok
    assert {"33x65", "33x65_tiny", "16x1025_large"} <= set(names)
    name, operands = next(kernel_inputs("matmul", "mxfp4", "float32", shape="3,64,5"))
    assert [operand.shape for operand in operands] == [(3, 2), (3, 64), (2, 5), (64, 5)]
    assert assert_close(zoo.of_scaled("mxfp4")(*operands), "matmul", *operands, source="mxfp4").ok


def test_an_export_is_verified_with_a_baseline_and_junit(tmp_path):
    task = ["--op", "matmul", "--from", "mxfp4", "--to", "bfloat16"]
    command("export", *task, "--shape", "4,100,3", "--as", "npz", "--out", "cases.npz", cwd=tmp_path)
    arrays = dict(np.load(tmp_path / "cases.npz"))
    labels = {name.partition("/")[0] for name in arrays if "/" in name}
    for name, kernel in (
        ("right", zoo.RIGHT["matmul of mxfp4"]),
        ("wrong", zoo.FAULTY["MXFP4 without its last block"]),
    ):
        operands = {
            label: [arrays[f"{label}/{x}"] for x in ("a_scales", "a", "b_scales", "b")] for label in labels
        }
        outputs = {f"{label}/output": kernel(*codes).view("u2") for label, codes in operands.items()}
        np.savez(tmp_path / f"{name}.npz", **arrays, **outputs)
    assert command("verify", "right.npz", *task, cwd=tmp_path).returncode == 0
    done = command("verify", "wrong.npz", *task, "--junit", "out.xml", cwd=tmp_path)
    assert done.returncode == 1 and "wrong_tail" in (tmp_path / "out.xml").read_text()
    command("verify", "wrong.npz", *task, "--write-baseline", "known.json", cwd=tmp_path)
    assert command("verify", "wrong.npz", *task, "--baseline", "known.json", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (("matmul", (4, 3), (3, 4)), {"rtol": 1}, "so remove rtol"),
        (("matmul", (4, 3), (3, 4)), {"causal": True}, "matmul has no option causal"),
        (("gemm", (4, 3), (3, 4)), {}, "kernel"),
        (("matmul", (4, 3), (4, 4)), {}, "b has the shape (4, 4), but should have (K = 3, N)"),
        (("matmul", (4, 3), (3, 5)), {}, "`actual` has the shape (4, 4), but should have (4, 5)"),
        (("matmul", (2, 4, 3), (3, 3, 4)), {}, "batch axes"),
        (("matmul", (4, 4)), {}, "takes the float arrays a, b"),
        (("rms_norm", (4, 4), (4,)), {"epsilon": -1}, "epsilon"),
    ],
)
def test_arguments_that_do_not_fit(arguments, options, words):
    name, *shapes = arguments
    with pytest.raises(ValueError, match=re.escape(words)):
        assert_close(normal(4, 4), name, *(normal(*shape) for shape in shapes), **options)
