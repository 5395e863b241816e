"""The C++ compiler's own _Float16."""

import ctypes
import subprocess
from collections.abc import Iterator

from floatproof.catalog.catalog import builtin
from floatproof.operations.task import Task
from floatproof.reports.schema import Setting
from floatproof.targets import native
from floatproof.targets.base import NO_SWITCH, Target
from floatproof.targets.libraries.array_api import is_in_one_format
from floatproof.targets.libraries.intrinsics import Intrinsics

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "eq": "==", "lt": "<", "le": "<="}
_PREAMBLE = """static inline _Float16 half(uint16_t bits) { _Float16 h; memcpy(&h, &bits, 2); return h; }
static inline uint16_t code(_Float16 h) { uint16_t bits; memcpy(&bits, &h, 2); return bits; }"""


class Compiler(Intrinsics):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._command, self._half = native.compiler("CXX", "c++", "CXXFLAGS"), builtin("float16")
        about = subprocess.run([*self._command, "--version"], capture_output=True, text=True, check=False)
        self.version = about.stdout.partition("\n")[0] or None

    def expressions(self, task: Task) -> Iterator[tuple[Setting, str]]:
        """C has the types that NumPy has."""
        if task.source == task.to or not all("numpy" in side.names for side in (task.source, task.to)):
            return
        if task.to == self._half:
            yield NO_SWITCH, "code((_Float16)x)"
        elif task.source == self._half:
            yield NO_SWITCH, f"({native.c_type(task.results[0])})half(x)"

    integer_expressions = expressions

    def arithmetic_expressions(self, task: Task) -> Iterator[tuple[Setting, str]]:
        if task.source == self._half and is_in_one_format(task) and task.op in _OPERATORS:
            value = f"half(a) {_OPERATORS[task.op]} half(b)"
            yield NO_SWITCH, f"code({value})" if task.to == self._half else value

    def preamble(self) -> str:
        return _PREAMBLE

    def compile(self, code: str) -> ctypes.CDLL:
        return native.build([*self._command, "-fPIC"], code, ".cpp", "_Float16")
