"""The pages of the integer formats, and their view in the converter."""

import gguf
import numpy as np
import pytest
from playwright.sync_api import expect

import floatproof
from floatproof.catalog.catalog import builtin_catalog
from floatproof.site.integers import converter_data, in_the_converter
from tests.site.scripts import node

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]


def test_the_converter_follows_every_recipe():
    rows, due = [], []
    for format in in_the_converter(builtin_catalog()):
        size = format.group.columns or 40
        x = np.random.default_rng(0).standard_t(3, (6 if format.group.rows else 1, size)).astype("f4")
        x[1:2], x[2:3], x[3:4] = 0, np.abs(x[2:3]), np.rint(4 * x[3:4])
        for rule in format.recipes:
            rows.append((converter_data(format), rule, x.tolist()))
            quantized = floatproof.quantize(x, format, rule).rows
            fields = np.hstack(list(quantized.fields.values()))
            due.append(list(map(list, zip(fields.tolist(), quantized.values.tolist(), strict=True))))
    assert len(rows) > 30 and node("quantize_integers.js", stdin=rows) == due


def test_the_block_view_takes_an_integer_format(visit):
    page = visit("converter.html?format=q4_0&values=-4+1.4+0.2")
    expect(page.locator("#blocks tbody strong")).to_have_text(["-4", "1.5", "0"])
    page = visit("converter.html?format=nf4&values=1+inf")
    expect(page.locator("main")).to_contain_text("nf4 has no code for")


def test_a_page_draws_the_bytes_to_scale_and_has_a_real_block(visit):
    page = visit("formats/q4_k.html")
    assert page.locator("svg rect.of-codes").first.get_attribute("width") == f"{100 * 128 / 144:.2f}%"
    expect(page.locator(".formula")).to_have_text("q * d * sc - dmin * m")
    block = np.frombuffer(bytes.fromhex(page.locator(".hex").inner_text()), "u1")
    cells = (
        page.locator("table", has_text="Before rounding").locator("tbody td:nth-child(4)").all_inner_texts()
    )
    shown = [float(text.lstrip("≈~").replace("−", "-")) for text in cells]
    assert shown == pytest.approx(gguf.dequantize(block, gguf.GGMLQuantizationType.Q4_K)[:8], rel=1e-3)


def test_one_page_compares_the_4_bit_formats(visit):
    names = visit("four_bits.html").locator("table").first.locator("tbody th").all_inner_texts()
    assert {"mxfp4", "nvfp4", "nf4", "q4_0", "q4_k", "iq4_xs", "int4_1x128"} <= set(names)
