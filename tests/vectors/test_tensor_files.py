"""Golden tensors, against quantizers written in NumPy."""

import hashlib
import json
import subprocess

import ml_dtypes
import numpy as np
import pytest
from jsonschema import validate

from floatproof.catalog.catalog import builtin_catalog
from floatproof.operations.registry import operations
from floatproof.vectors.files import to_text
from tests.support import ROOT, floatproof, needs
from tests.tensor_zoo import E4M3, F32, GROUPS, ROW, TENSOR, TILES, Fp8, Mx, swizzled, variant
from tests.zoo import Converter

ROUND_ONCE = Converter("e4m3fn", policy="saturate")


def exact_fp8(extent):
    return variant(
        Fp8,
        extent,
        scales=lambda self, amax: np.where(amax / self.top > 0, amax / self.top, F32(1)),
        divide=lambda self, x, scales, amax: x.astype(float) / scales,
        cast=lambda self, quotients: ROUND_ONCE(quotients.ravel()).reshape(quotients.shape),
        store=lambda self, scales: scales.view(np.uint32),
    )


ORACLES = {
    "mxfp4": Mx(),
    "mxfp6_e3m2": Mx(element=ml_dtypes.float6_e3m2fn),
    "mxfp8_e4m3": Mx(element=E4M3),
    "float8_e4m3fn_tensor": exact_fp8(TENSOR),
    "float8_e4m3fn_row": exact_fp8(ROW),
    "float8_e4m3fn_1x128": exact_fp8(GROUPS),
    "float8_e4m3fn_128x128": exact_fp8(TILES),
}


def codes_of(words):
    return np.array([int(word, 16) for word in words], np.uint32)


@pytest.mark.slow
def test_the_golden_tensors():
    manifest = json.loads((ROOT / "vectors" / "manifest.json").read_text())
    schema = json.loads((ROOT / "vectors" / "schemas" / "tensor.schema.json").read_text())
    makers = (
        item for operation in operations() for item in operation.pinned_files(builtin_catalog()).items()
    )
    files = {path: to_text(make()).encode() for path, make in makers if path.startswith("tensors/")}
    digests = {path: hashlib.sha256(content).hexdigest() for path, content in files.items()}
    pinned = [entry for entry in manifest["pinned"] if entry["path"].startswith("tensors/")]
    assert digests == {entry["path"]: entry["sha256"] for entry in pinned}
    for name in ("nvfp4", "float8_e4m3fn_row"):
        validate(json.loads(files[f"tensors/float32_to_{name}.json"]), schema)
    for name, oracle in ORACLES.items():
        for group in json.loads(files[f"tensors/float32_to_{name}.json"])["groups"]:
            for case in group["cases"]:
                scales, codes = oracle(codes_of(case["input"]).view(F32).reshape(case["shape"]))
                for key, due in {
                    "scales": scales,
                    "codes": codes,
                    "swizzled_scales": swizzled(scales),
                }.items():
                    np.testing.assert_array_equal(codes_of(case[key]), due.ravel(), f"{name} {group['why']}")


def test_an_export_has_the_shape_and_the_layouts_asked_for(tmp_path):
    options = ("--shape", "3x70", "--scale-layout", "swizzled", "--layout", "low_first", "--out", "t.npz")
    floatproof("export", "--from", "float32", "--to", "mxfp4", "--as", "npz", *options, cwd=tmp_path)
    with np.load(tmp_path / "t.npz") as arrays:
        scales, codes = Mx()(arrays["00_shape_3x70/input"].view(F32))
        np.testing.assert_array_equal(arrays["00_shape_3x70/scales"], swizzled(scales))
        np.testing.assert_array_equal(arrays["00_shape_3x70/codes"], codes[:, ::2] | (codes[:, 1::2] << 4))


def test_a_c_bench_runs_the_header(examples):
    needs("cc")
    options = ("--shape", "3x33", "--as", "c", "--name", "t", "--out", "t.h")
    floatproof("export", "--from", "float32", "--to", "mxint8", *options, cwd=examples)
    (examples / "bench.c").write_text("""
        #include <string.h>
        #include "t.h"
        #include "tensor.c"
        int main(void) {
            for (int i = 0; i < T_COUNT; i++) {
                float x[99]; uint8_t out[6 + 99];
                memcpy(x, t_cases[i].input, sizeof x);
                to_mxint8(x, 3, 33, 33, 1, out, out + 6);
                for (int j = 0; j < 6 + 99; j++) if (out[j] != t_cases[i].expected[j]) return 1;
            }
            return T_COUNT < 5;
        }""")
    assert subprocess.run("cc bench.c -lm && ./a.out", shell=True, cwd=examples, check=False).returncode == 0
