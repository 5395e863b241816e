"""Integer formats and conventions that a user declares."""

import re

import numpy as np
import pytest

import floatproof
from tests.checkpoints.files import Model
from tests.integers.files import SAMPLES, audited
from tests.support import EXAMPLES, MANUAL

DECLARED = (EXAMPLES / "q3.yaml").read_text()


def test_the_bytes_lie_as_the_manual_says():
    format = floatproof.get_format("acme_q3", EXAMPLES / "q3.yaml")
    block = np.random.default_rng(0).integers(0, 256, 28, "u1")
    block[:2] = np.float16([0.5]).view("u1")
    sc = np.stack([block[2:4] & 15, block[2:4] >> 4], 1).ravel()
    high = np.unpackbits(block[4:12], bitorder="little")
    q = 4.0 * high + np.concatenate([block[12:] >> shift & 3 for shift in (0, 2, 4, 6)])
    assert floatproof.dequantize(block, format).tolist() == ((q - 4) * 0.5 * (sc.repeat(16) + 1)).tolist()
    assert floatproof.check(lambda x: floatproof.quantize(x, format).blocks, "float32", format).ok


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("codes bit 2, ", "", "must hold bit 2 of codes[0] once, not 0 times"),
        ("run: 16", "run: 5", "128 bits, which is not a multiple of 40"),
        ("size: 16", "size: 24", "bits"),
        ("    scale: d * (sc + 1)\n", "", "add the key scale"),
        ("d * (sc + 1)", "d * d * sc", "may use each field once"),
        ("    zero_point: 4\n", "", "has no negative values"),
        ("uint3", "[1, 2, 3]", "needs 2, 4, 8"),
        ("      sc: ceil(step / d) - 1\n", "", "needs a step for the field sc"),
    ],
)
def test_a_mistake_is_named(old, new, words, tmp_path):
    assert old in DECLARED
    (tmp_path / "q3.yaml").write_text(DECLARED.replace(old, new))
    with pytest.raises(ValueError, match=re.escape(words)):
        floatproof.get_format("acme_q3", tmp_path / "q3.yaml")


def test_the_manuals_convention_reads_awqs_tensors(tmp_path):
    (text,) = re.findall(
        r"```yaml\n(conventions:.*?)```", (MANUAL / "integer-catalog.md").read_text(), re.DOTALL
    )
    (tmp_path / "acme.yaml").write_text(text)
    model = Model(
        Model.read(SAMPLES / "rtn_awq-int4").tensors, {"quantization_config": {"quant_method": "acme"}}
    )
    assert {result.proof for result in audited(model, tmp_path, catalog=tmp_path / "acme.yaml").values()} == {
        "exact"
    }
