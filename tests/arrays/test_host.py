"""The array functions on a host in another floating-point mode, and on several threads."""

import ctypes
import os
import platform
import subprocess
from contextlib import contextmanager

import ml_dtypes
import numpy as np
import pytest

from floatproof import Format, compute, decode_array, encode_array, matmul, quantize
from floatproof.arrays import host
from tests.dot.units import Unit
from tests.support import needs

pytestmark = pytest.mark.usefixtures("each_path")
MODES = {
    "flush to zero": 0x8000,
    "denormals are zero": 0x40,
    "down": 0x2000,
    "up": 0x4000,
    "truncate": 0x6000,
}
"""Bits of x86's MXCSR."""
E4M3, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16
RANDOM = np.random.default_rng(0)
SINGLES = (RANDOM.standard_normal((64, 64)) * 2.0 ** RANDOM.integers(-140, 4, (64, 1))).astype("f4")


@pytest.fixture(scope="module")
def in_mode(tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("hardware: the modes are set as on x86")
    needs("cc")
    library = tmp_path_factory.mktemp("mode") / "mode.so"
    source = "#include <xmmintrin.h>\nvoid toggle(unsigned bits) { _mm_setcsr(_mm_getcsr() ^ bits); }"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, text=True, check=True)
    toggle = ctypes.CDLL(library).toggle

    @contextmanager
    def in_mode(name):
        toggle(MODES[name])
        try:
            yield
        finally:
            toggle(MODES[name])

    return in_mode


@pytest.mark.parametrize("mode", MODES)
def test_casts_and_arithmetic_keep_their_bits(mode, in_mode):
    a = SINGLES.astype(BF16)
    b, wide = a[:, ::-1], a.astype("f8")
    expected = [SINGLES.astype(E4M3), a, wide, a + b, a - a]
    with in_mode(mode):
        got = [
            encode_array(SINGLES, "e4m3fn"),
            encode_array(SINGLES, "bfloat16"),
            decode_array(a, "bfloat16"),
        ]
        got += [compute("add", a, b, format="bfloat16"), compute("sub", a, a, format="bfloat16")]
    assert [array.tobytes() for array in got] == [array.tobytes() for array in expected]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("format", ["mxfp4", "nvfp4", "e4m3fn_row"])
def test_quantize_keeps_its_bits_or_refuses(format, mode, in_mode):
    usual, flushes = quantize(SINGLES, format), "zero" in mode
    with in_mode(mode):
        if format == "mxfp4" and not flushes:
            got = quantize(SINGLES, format)
            assert (got.codes == usual.codes).all() and (got.scales == usual.scales).all()
        else:
            with pytest.raises(ValueError, match="flushes subnormals" if flushes else "not round to nearest"):
                quantize(SINGLES, format)


@pytest.mark.parametrize("mode", MODES)
def test_matmul_keeps_its_bits_or_refuses(mode, in_mode):
    a, b = SINGLES.astype(BF16), np.ones((64, 1), BF16)
    expected = Unit("bfloat16", 16, 25)(a, b.T.repeat(64, 0), np.zeros(64, "f"))
    is_above_the_floor = np.abs(SINGLES).max(axis=1) > 2.0**-126
    with in_mode(mode):
        if "zero" not in mode:
            with pytest.raises(ValueError, match="not round to nearest"):
                matmul(a, b, "bfloat16", unit="hopper")
            return
        got = matmul(a, b, "bfloat16", unit="hopper")[:, 0]
    assert (got == expected.view("u4"))[is_above_the_floor].all()


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(host, "usable_cores", lambda: 3)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)


@pytest.mark.usefixtures("three_threads")
def test_large_arrays_are_put_together_in_order():
    x = np.random.default_rng(1).standard_normal((1537, 1056)).astype("f4")
    for view in (x, x.T, x[::-1, 1::2]):
        assert (encode_array(view, "e4m3fn") == view.astype(E4M3).view("u1")).all()
    halves = x.astype("f2")
    assert (decode_array(halves, "float16") == halves).all()
    assert (compute("mul", halves, halves[0], format="float16") == (halves * halves[0]).view("u2")).all()
    blocks, got = x.reshape(1537, -1, 32), quantize(x, "mxfp4")
    exponents = np.frexp(abs(blocks).max(axis=2))[1] - 3
    elements = np.ldexp(blocks, -exponents[..., None]).clip(-6, 6).astype(ml_dtypes.float4_e2m1fn)
    assert (got.scales == exponents + 127).all() and (got.codes == elements.view("u1").reshape(x.shape)).all()


@pytest.mark.usefixtures("three_threads")
def test_a_refusal_names_the_first_input_that_has_no_code():
    x = np.ones(1 << 21, "f4")
    x[[600_000, -1]] = np.nan, -1
    with pytest.raises(ValueError, match="no code for NaN"):
        encode_array(x, Format("unsigned", sign_bits=0, exponent_bits=3, mantissa_bits=2, specials="finite"))


@pytest.mark.usefixtures("three_threads")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_go_on():
    x = np.ones(1 << 21, "f4")
    encode_array(x, "e4m3fn")
    if not (child := os.fork()):
        os._exit(int(encode_array(x, "e4m3fn")[-1]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0x38
