"""A mutation test of softfloat.c. `python -m tests.operations.mutation` runs every mutant.

A mutant has one operator, constant or name changed. It is killed if it is wrong on an exported case. One that
survives counts as wrong only where random operands show that it is.
"""

import re
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

from floatproof import get_format
from floatproof.operations.registry import task_for

HERE = Path(__file__).parent
SOURCE = (HERE / "softfloat.c").read_text()
CALLS = {
    "add": "add(x[0], x[1], flags)",
    "mul": "mul(x[0], x[1], flags)",
    "fma": "fused(x[0], x[1], x[2], flags)",
}
SWAPS = {
    "<": ["<=", ">"], ">": [">=", "<"], "<=": ["<"], ">=": [">"], "==": ["!=", ">="], "!=": ["=="],
    "+": ["-", "|"], "-": ["+"], "&": ["|"], "|": ["&", "^"], "^": ["|"], "&&": ["||"], "||": ["&&"],
    "<<": [">>"], ">>": ["<<"], "+=": ["-="], "-=": ["+="], "|=": ["=", "&="], "^=": ["|="], "<<=": [">>="],
    "!": [""], "a": ["b"], "b": ["a"], "c": ["a"], "x": ["y"], "y": ["x"],
}  # fmt: skip
TOKEN = re.compile(r"/\*.*?\*/|//[^\n]*|\w+|<<=|>>=|<<|>>|&&|\|\||\+\+|--|[-+|&^<>=!]=|\S", re.DOTALL)
NAMED_CONSTANTS = {"M", "TOP", "BIAS", "HIDDEN", "INFINITE", "QUIET"}


def mutants_of(source, start, end):
    """Each as its line's number, its change and its text."""
    for token in TOKEN.finditer(source, start, end):
        word = token[0]
        changes = SWAPS.get(word, [])
        if word[0].isdigit() or word in NAMED_CONSTANTS:
            changes = [f"({word} + 1)", f"({word} - 1)"]
        for change in changes:
            line = source.count("\n", 0, token.start()) + 1
            yield line, f"{word} to {change}", source[: token.start()] + change + source[token.end() :]


def mutants_for(op):
    parts = re.finditer(r"// part: ([a-z ]+)\n.*?(?=// part:|\Z)", SOURCE, re.DOTALL)
    return [
        mutant
        for part in parts
        if {op, "all"} & set(part[1].split())
        for mutant in mutants_of(SOURCE, *part.span())
    ]


class Bench:
    def __init__(self, folder, op, name, rounding, flags, source=SOURCE):
        self.folder, self.call, format = Path(folder), CALLS[op], get_format(name)
        defined = {
            "EXPONENT_BITS": format.exponent_bits,
            "MANTISSA_BITS": format.mantissa_bits,
            "ROUNDING": rounding.upper(),
            "FLAGS": int(flags),
        }
        self.compiler = ["cc", "-O1", "-w", *(f"-D{key}={value}" for key, value in defined.items())]
        # These are the rows of an export, as the array path gives them for the site's files.
        task = task_for(op, (format,), None, {"rounding": rounding})
        (cases,), reference = task.cases(), task.exported_reference
        columns = [cases.arrays.get(name, cases.arrays["a"]) for name in "abc"]
        columns += [reference.expected(cases), reference.expected_flags(cases)]
        np.column_stack(columns).astype(np.uint16).tofile(self.folder / "cases")
        subprocess.run([*self.compiler, "-c", HERE / "judge_mutant.c"], cwd=folder, check=True)
        assert self._compiles(source, "original", "-c", "-o", "original.o")
        subprocess.run(["objcopy", "--keep-global-symbol=original", "original.o"], cwd=folder, check=True)

    def _compiles(self, source, name, *arguments):
        wrapped = f"{source}\nuint16_t {name}(const uint16_t *x, uint8_t *flags) {{ return {self.call}; }}"
        command = [*self.compiler, *arguments, "-xc", "-"]
        return not subprocess.run(
            command, input=wrapped, text=True, cwd=self.folder, capture_output=True
        ).returncode

    def fate(self, source, draws):
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            program = Path(scratch, "judge")
            if not self._compiles(source, "mutant", "-o", program, "judge_mutant.o", "original.o"):
                return "does not compile"
            if subprocess.run([program, self.folder / "cases"]).returncode:
                return "killed"
            return "survived" if subprocess.run([program, "-", str(draws)]).returncode else "not shown wrong"


def report(title, bench, mutants, draws):
    with ThreadPoolExecutor(2) as pool:
        fates = list(pool.map(lambda mutant: bench.fate(mutant[2], draws), mutants))
    print(title, dict(Counter(fates)), flush=True)
    for (line, change, _), fate in zip(mutants, fates, strict=True):
        if fate == "survived":
            print(f"  line {line}: {change}")


if __name__ == "__main__":
    for name, op in product(("float16", "bfloat16"), CALLS):
        with tempfile.TemporaryDirectory() as folder:
            report(f"{name} {op}", Bench(folder, op, name, "nearest_even", False), mutants_for(op), 1 << 24)
