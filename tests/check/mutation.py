"""A mutation test of the diagnosis. `python -m tests.check.mutation [FILE.c]` runs every mutant.

A mutant is one of converters.c with one operator or constant changed.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floatproof import check, get_format
from floatproof.sources import positions
from tests.operations.mutation import mutants_of

CONVERTERS = Path(__file__).with_name("converters.c")
PART = re.compile(r"// part: (\w+) (\w+)\n\w+ (\w+).*?(?=// part:|\Z)", re.DOTALL)
LOOP = """void run_{0}(uint64_t *x, long n) {{ for (long i = 0; i < n; i++) x[i] = mutant_{0}(x[i]); }}"""


class Mutant(NamedTuple):
    name: str
    source: str
    to: str
    change: str
    text: str


def converters(file=CONVERTERS):
    return [Mutant(part[3], part[1], part[2], "", part[0]) for part in PART.finditer(file.read_text())]


def mutants(right):
    lines = right.text.splitlines()
    return [
        right._replace(change=f"{change} in {lines[line - 1].strip()}", text=text)
        for line, change, text in mutants_of(right.text, right.text.index("{"), len(right.text))
    ]


def compiled(chosen, folder, file=CONVERTERS):
    """A Python function for each that compiles. They share one run of the compiler."""
    texts = [file.read_text().partition("// part:")[0]]
    for index, mutant in enumerate(chosen):
        texts += [
            f'#line 1 "{index}"',
            mutant.text.replace(mutant.name, f"mutant_{index}"),
            LOOP.format(index),
        ]
    library = Path(tempfile.mkdtemp(dir=folder), "mutants.so")
    command = ["cc", "-O0", "-w", "-fwrapv", "-shared", "-fPIC", "-o", library, "-xc", "-", "-lm"]
    done = subprocess.run(command, input="\n".join(texts), text=True, capture_output=True)
    if broken := set(map(int, re.findall(r"^(\d+):\d+:\d+: error", done.stderr, re.MULTILINE))):
        return compiled([mutant for index, mutant in enumerate(chosen) if index not in broken], folder, file)
    loaded = ctypes.CDLL(str(library))
    return {
        mutant: _on_arrays(loaded[f"run_{index}"], get_format(mutant.to))
        for index, mutant in enumerate(chosen)
    }


def _on_arrays(loop, to):
    def convert(x):
        words = x.view(f"u{x.itemsize}").astype(np.uint64)
        loop(ctypes.c_void_p(words.ctypes.data), ctypes.c_long(len(words)))
        return words.astype(f"u{-(-to.bits // 8)}")

    return convert


def results(chosen, folder, file=CONVERTERS):
    for mutant, function in compiled(chosen, folder, file).items():
        yield mutant, function, check(function, mutant.source, mutant.to).results[0]


if __name__ == "__main__":
    positions.placements = lambda count, _: [positions.Placement(0, count)]
    file = Path(sys.argv[1]) if sys.argv[1:] else CONVERTERS
    with tempfile.TemporaryDirectory() as folder:
        for right in converters(file):
            found = [result for _, _, result in results(mutants(right), folder, file) if result.deviates]
            causes = Counter(result.cause for result in found)
            print(f"{right.name}: {len(found) - causes[None]} of {len(found)} wrong mutants get a cause")
