"""Long captures, whose plain stretches are read in bulk."""

import random

import pytest

from floatproof.sources.captures.table import Passage, PlainRows
from tests.support import BF16, checked, refusal

ROWS = 70_000
STYLES = {
    "padded": ("", "{1:08x} {2:04x}\n"),
    "ragged": ("", "  {1:X}\t0x{2:x} \n"),
    "spreadsheet": ("time;input;output\r\n", "{0}.5ns; 0X{1:08X} ;{2:x}\r\n"),
}


def lines_in(style):
    """Values of bfloat16, which stay as they are."""
    header, row = STYLES[style]
    codes = random.Random(0).choices(range(0x1000, 0x7F00), k=ROWS)
    return header.splitlines(True) + [row.format(time, code << 16, code) for time, code in enumerate(codes)]


@pytest.mark.parametrize("style", STYLES)
def test_a_wrong_row_keeps_its_line_number(style, tmp_path):
    lines = lines_in(style)
    lines[30_000:30_000] = ["# a comment\n", "\n"]
    lines[66_000] = STYLES[style][1].format(0, 0x3F800000, 0x3F81)
    (tmp_path / "capture.txt").write_bytes("".join(lines).rstrip().encode())
    _, (result,) = checked("capture.txt", *BF16, cwd=tmp_path, command="verify")
    assert (result["checked"], result["mismatches"]) == (ROWS, 1)
    assert result["examples"][0]["where"] == "line 66001"


@pytest.mark.parametrize(
    "row", ["3x800000 3f80", "3f800000 3f80 3f80\n3f800000", "3f80000g 3f80", "13f800000 0"]
)
def test_a_damaged_row_is_refused_at_its_line(row, tmp_path):
    lines = lines_in("padded")
    lines[50_000] = f"{row}\n"
    (tmp_path / "capture.txt").write_text("".join(lines))
    assert "capture.txt:50001:" in refusal("verify", "capture.txt", *BF16, cwd=tmp_path)


def test_codes_of_every_length():
    numbers = [random.Random(bits).getrandbits(bits) for bits in range(1, 65)]
    text = "".join(f"{number:x},a-{number},{number:#X}\n" for number in numbers)
    table = PlainRows(["input", "skip", "output"], ",").table_of(Passage(5, text))
    assert table.tolist() == [[line, number, number] for line, number in enumerate(numbers, 5)]
