"""What the converter reads in text as people paste it."""

import json

from floatproof import get_format
from floatproof.operations.golden import describe
from tests.site.scripts import node
from tests.support import floatproof

LISTS = {
    "tensor([2.9, -1.3], dtype=torch.bfloat16)": "2.9 -1.3",
    "tensor([[ 1.0000e-03, -2.],\n  [ 3., 4.]], device='cuda:0', grad_fn=<AddBackward0>)": "0.001 -2 3 4",
    "Parameter containing:\ntensor([0.5, -inf], requires_grad=True)": "0.5 -inf",
    "array([ 1. , -2.5], shape=(2,), dtype=float32)": "1 -2.5",
    "Array([1.5, 2], dtype=float8_e4m3fn, weak_type=True)": "1.5 2",
    "x = np.array([1, -np.inf, np.nan], dtype='>f4')": "1 -inf nan",
    "[np.float32(0.3), np.float16(-2.0), float('inf')]": "0.3 -2 inf",
    "[ 1.  -2.5\n  3. ]": "1 -2.5 3",
    "{1.5f, 2.0F, -3.f, 1e2f, 0x1.8p1f, 0x1f, INFINITY}": "1.5 2 -3 100 3 31 inf",
    "static const float x[2] = {1.5f,2.0f};": "1.5 2",
    "[2,9]": "2 9",
    "(1,2.5)": "1 2.5",
    "1,2,3": "1 2 3",
    "1.5,2.5\r\n3,-4\r\n": "1.5 2.5 3 -4",
    "100 200 300": "100 200 300",
    "Out[3]: <tf.Tensor: shape=(2,), dtype=float32, numpy=array([1., 2.], dtype=float32)>": "1 2",
    "np.array([1,2], np.float32)": "1 2",
    "\ufeff2.9\t−1.3;\u00a0≈\u202f-4, ~5,": "2.9 -1.3 -4 5",
    '"1.5","2"': "1.5 2",
}
AMBIGUOUS = {
    "2,9\n-1,3": ["2.9, -1.3", "2, 9, -1, 3"],
    "2,9 4 1,5E-03": ["2.9, 4, 1.5E-03", "2, 9, 4, 1, 5E-03"],
    "1,234.50": ["1234.50", "1, 234.50"],
    "1.234,50": ["1234.50", "1.234, 50"],
    "1,234": ["1.234", "1234", "1, 234"],
    '"2,9","-1,3"': ["2.9, -1.3", "2, 9, -1, 3"],
    "['2,9', '3']": ["2.9, 3", "2, 9, 3"],
    "1.234\n2,9\n,5": ["1234, 2.9, .5", "1.234, 2, 9, 5"],
    "1 234,50\n7": ["1234.50, 7", "1, 234, 50, 7"],
    "1\u2009234.5": ["1234.5", "1, 234.5"],
    "12,34,567.00": ["1234567.00", "12, 34, 567.00"],
    "2,9\n1,5,2": ["2, 9, 1, 5, 2"],
    "2,9;1,234.50": ["2, 9, 1, 234.50"],
}
REFUSED = {
    "tensor([1., 2., ..., 8., 9.])": "not printed",
    "2.5\n(1.5)": "is negative",
    "1'234.5": "thousands separator",
    "sqrt(2), 3": "“sqrt” is not a number",
    "1, scale=2": "“scale=2” is not a number",
    "50%": "is not a number",
    "1 " * 50_001: "the limit is 100000",
}


def read(kind, texts, *more):
    return dict(zip(texts, node("read_texts.js", stdin=[(kind, text, *more) for text in texts]), strict=True))


def test_printed_lists_are_read():
    assert read("list", LISTS) == LISTS


def test_an_ambiguous_comma_is_named_with_its_readings():
    answers = read("list", AMBIGUOUS)
    assert {text: answer["choices"] for text, answer in answers.items()} == AMBIGUOUS
    assert all("ambiguous" in answer["message"] for answer in answers.values())


def test_nothing_that_may_hold_a_value_is_dropped():
    for text, answer in read("list", REFUSED).items():
        assert REFUSED[text] in answer["message"]


def test_a_single_value_is_unwrapped_too():
    values = {
        "tensor(0.5, device='cuda:0')": "0.5",
        "np.float32(-2.0)": "-2",
        "1.5f,": "1.5",
        "1 / 4": "0.25",
    }
    assert read("value", values) == values
    assert "Use a point" in read("value", [",5"])[",5"]["message"]


def test_codes_are_read_as_the_command_reads_them():
    expected = {
        "0 0000 010": "a binary code 02",
        "0 1111 110": "a binary code 7e",
        "00000010": "a binary code 02",
        "0b1_0000_010": "a binary code 82",
        "0b10": "a binary code 02",
        "10": "a hex code 10",
        "0X7E": "a hex code 7e",
        "0b": "a hex code 0b",
    }
    assert read("code", expected, describe(get_format("e4m3fn"))) == expected
    printed = json.loads(floatproof("convert", *expected, "--from", "e4m3fn", "--json").stdout)
    assert {row["input"]: f"{row['read_as']} {row['code']}" for row in printed} == expected


def test_a_code_that_may_be_binary_or_hex_is_refused():
    refused = {"0 0000 010": "has 8 bits, and bfloat16 has 16", "000010": "has 6 bits", "0b11": "ambiguous"}
    for text, answer in read("code", refused, describe(get_format("bfloat16"))).items():
        assert refused[text] in answer["message"]
