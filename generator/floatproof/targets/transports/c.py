"""A user's C function, in a shared object or in a source file."""

import ctypes
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError, quoted
from floatproof.catalog.integer import INTEGERS
from floatproof.operations.batch import Column
from floatproof.operations.task import Task
from floatproof.operations.tensors.operation import QuantizeTensor
from floatproof.targets import native
from floatproof.targets.base import Implementation, Offer, Target
from floatproof.targets.failure import TargetFailure
from floatproof.targets.native import HEADERS, array_parameters, c_type
from floatproof.targets.transports import c_tensors

_FLAGS = ["-fPIC", "-fno-strict-aliasing", "-fvisibility=hidden"]
_C_FLAGS = [
    f"-Werror={name}"
    for name in ("implicit-function-declaration", "incompatible-pointer-types", "int-conversion")
]
_EXPORTED = '__attribute__((visibility("default")))'
_EACH = "for (size_t i = 0; i < n; i++)"
_INTEGERS = {1: ["char"], 2: ["short"], 4: ["int"], 8: ["long", "long long"]}


class _Call(NamedTuple):
    """The C text that declares and calls a function."""

    task: Task
    symbol: str
    whole_arrays: bool

    @property
    def prototype(self) -> str:
        if self.whole_arrays:
            return f"void {self.symbol}({array_parameters(self.task)})"
        parameters = [*map(c_type, self.task.operands), *_pointers(self.task)]
        return f"{c_type(self.task.results[0])} {self.symbol}({', '.join(parameters)})"

    @property
    def expression(self) -> str:
        inputs = [f"in{index}" for index in range(len(self.task.operands))]
        outputs = [f"out{index}" for index in range(len(self.task.results))]
        if self.whole_arrays:
            arguments = [*inputs, *outputs, "n"]
        else:
            arguments = [*(f"{name}[i]" for name in inputs), *(f"&{name}[i]" for name in outputs[1:])]
        return f"{self.symbol}({', '.join(arguments)})"

    @property
    def statement(self) -> str:
        return f"{self.expression};" if self.whole_arrays else f"{_EACH} out0[i] = {self.expression};"

    @property
    def type_assertion(self) -> str:
        if self.whole_arrays:
            return ""
        accepted = ", ".join(f"{kind}: 1" for kind in _scalar_types(self.task))
        return f'_Static_assert(_Generic(&{self.symbol}, {accepted}, default: 0), "it has other types");'

    def loop(self, head: str) -> str:
        """A function over arrays. It also notes a result that its wider return type would hide."""
        body, result = self.statement, c_type(self.task.results[0])
        # Beyond an integer type's range, the low bits are what a cast would keep.
        if not self.whole_arrays and result.endswith("_t") and self.task.to not in INTEGERS:
            fits = " || ".join(f"floatproof_code == ({kind})floatproof_code" for kind in (result, result[1:]))
            keep = f"long long floatproof_code = {self.expression}; out0[i] = floatproof_code;"
            body = f"{_EACH} {{ {keep} floatproof_stray |= !({fits}); }}"
        loop = f"void floatproof_loop({array_parameters(self.task)}) {{ floatproof_stray = 0; {body} }}"
        return _exporting(head, "int floatproof_stray;", loop)


def _exporting(head: str, *definitions: str) -> str:
    exported = "".join(f"{_EXPORTED} {definition}\n" for definition in definitions)
    opening, closing = (f"#ifdef __cplusplus\n{line}\n#endif\n" for line in ('extern "C" {', "}"))
    return f"{HEADERS}{head}\n{opening}{exported}{closing}"


class CFunction(Implementation):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._name, _, self._symbol = str(target.what).rpartition(":")
        self._file = (target.folder / self._name).resolve()
        if not self._file.is_file():
            raise InputError(f"{self._name}: no such file")
        if not re.fullmatch(r"[A-Za-z_]\w*", self._symbol, re.ASCII):
            raise InputError(f"{quoted(self._symbol)} is not the name of a C function")
        self._is_source = self._file.suffix in (".c", ".cc", ".cpp", ".cxx")

    def offers(self, task: Task) -> Iterator[Offer]:
        if isinstance(task, QuantizeTensor):
            yield self._for_tensors(task)
            return
        call = _Call(task, self._symbol, self.target.array or task.has_wide_rows)
        convert = self._from_source(call) if self._is_source else self._from_library(call)
        snippet = partial(native.c_snippet, task, self._preamble(call.prototype), call.statement)
        yield Offer(convert, snippet, task.setting, "contiguous" if call.whole_arrays else "none")

    def _for_tensors(self, task: QuantizeTensor) -> Offer:
        parameters = c_tensors.parameters(task)
        prototype = f"int {self._symbol}({parameters})"
        if self._is_source:
            calling = (
                f"int floatproof_call({parameters}) {{ return {self._symbol}({c_tensors.arguments(task)}); }}"
            )
            function = self._compiled(_exporting("", calling), f"`{prototype}`").floatproof_call
        else:
            function = self._exported()
        snippet = partial(c_tensors.snippet, task, self._preamble(prototype), self._symbol)
        return Offer(c_tensors.over_tensors(function, task), snippet, task.setting)

    def _preamble(self, prototype: str) -> str:
        return f'#include "{self._name}"' if self._is_source else f"{prototype};"

    def _compiled(self, code: str, due: str) -> ctypes.CDLL:
        """The file is included, so that the compiler checks the types and a static function works too."""
        if self._file.suffix == ".c":
            command = [*native.compiler("CC", "cc", "CFLAGS"), *_C_FLAGS]
        else:
            command = native.compiler("CXX", "c++", "CXXFLAGS")
        command += [*_FLAGS, "-include", str(self._file)]
        what = f"{self._name}, which must define {due},"
        return native.build(command, code, self._file.suffix, what, self.target.folder)

    def _exported(self) -> Any:
        try:
            return native.load(self._file, self._name)[self._symbol]
        except AttributeError:
            raise InputError(f"{self._name} does not export {self._symbol}") from None

    def _from_source(self, call: _Call) -> Callable[..., Any]:
        head = call.type_assertion if self._file.suffix == ".c" else ""
        hint = "" if call.whole_arrays else " (for a function over arrays, add --array)"
        return _looping(self._compiled(call.loop(head), f"`{call.prototype}`{hint}"), call.task)

    def _from_library(self, call: _Call) -> Callable[..., Any]:
        function = self._exported()
        if call.whole_arrays:
            return native.over_arrays(function, call.task)
        pointer = call._replace(symbol="(*floatproof_target)")
        command = [*native.compiler("CC", "cc", "CFLAGS"), *_FLAGS]
        library = native.build(
            command, pointer.loop(f"{_EXPORTED} {pointer.prototype};"), ".c", "the calling loop"
        )
        ctypes.c_void_p.in_dll(library, "floatproof_target").value = ctypes.cast(
            function, ctypes.c_void_p
        ).value
        return _looping(library, call.task)


def _looping(library: ctypes.CDLL, task: Task) -> Callable[..., Any]:
    loop = native.over_arrays(library.floatproof_loop, task)
    stray = ctypes.c_int.in_dll(library, "floatproof_stray")

    def convert(*inputs: Array) -> Any:
        outputs = loop(*inputs)
        if stray.value:
            raise TargetFailure(
                "garbled", f"it returned a number that does not fit {c_type(task.results[0])}"
            )
        return outputs

    return convert


def _pointers(task: Task) -> list[str]:
    """A function of one case returns its first result, and writes the others."""
    return [f"{c_type(column)} *" for column in task.results[1:]]


def _scalar_types(task: Task) -> list[str]:
    """The function types that pass the bits unchanged. Operands of one format share their type."""
    by_format = {column.format: _holders(column) for column in task.operands}
    signatures = []
    for result, *chosen in product(_holders(task.results[0]), *by_format.values()):
        types = dict(zip(by_format, chosen, strict=True))
        parameters = [*(types[column.format] for column in task.operands), *_pointers(task)]
        signatures.append(f"{result} (*)({', '.join(parameters)})")
    return signatures


def _holders(column: Column) -> list[str]:
    """A code may sit in any integer that is wide enough."""
    if not c_type(column).endswith("_t"):
        return [c_type(column)]
    size, holders = column.dtype.itemsize, ["_Bool"] if column.bits == 1 else []
    for width, names in _INTEGERS.items():
        # A negative number would become a large one in a wider unsigned type.
        signs = ["signed"] if c_type(column).startswith("int") and width > size else ["signed", "unsigned"]
        holders += [f"{sign} {name}" for name in names for sign in signs if width >= size]
    return holders
