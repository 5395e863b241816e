import numpy as np
import pytest

from floatproof import decode_array, encode_array, pack, quantize, unpack


@pytest.mark.parametrize("hidden", [1e30, np.nan])
def test_a_masked_value_sways_no_scale_and_stays_masked(hidden):
    values = np.ma.array([[3.0, hidden, -1.5]], mask=[[False, True, False]])
    block = quantize(values, "mxfp4")
    assert (block.scales.tolist(), block.codes.tolist()) == ([[126]], [[7, None, 13]])
    assert block.dequantize().tolist() == [[3.0, None, -1.5]]
    assert quantize(values * 896, "nvfp4", tensor_scale=True).tensor_scale == 1


def test_the_codecs_keep_a_mask():
    assert encode_array(np.ma.masked_invalid([6, np.nan]), "fp4").tolist() == [7, None]
    assert decode_array(np.ma.masked_less([7, -1], 0), "fp4").tolist() == [6, None]


def test_what_cannot_keep_a_mask_refuses_it():
    masked = np.ma.array([1, 2], mask=[True, False])
    for call in (
        lambda: pack(masked, "fp4"),
        lambda: unpack(masked, "fp4"),
        lambda: encode_array([1.0, 2.0], "fp4", "stochastic_a", random=masked, random_bits=4),
    ):
        with pytest.raises(ValueError, match="cannot be masked"):
            call()
    assert pack(np.ma.array([1, 2]), "fp4").tolist() == [0x21]
