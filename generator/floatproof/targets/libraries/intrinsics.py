"""The base of the built-in targets whose conversions are C++ expressions of an input `x`."""

import ctypes
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import product

from floatproof.catalog.catalog import builtin_catalog
from floatproof.operations.convert.operation import Convert
from floatproof.reports.schema import Setting
from floatproof.targets import native
from floatproof.targets.base import Implementation, Offer


class Intrinsics(Implementation):
    def expressions(self, task: Convert) -> Iterator[tuple[Setting, str]]:
        raise NotImplementedError

    def preamble(self) -> str:
        raise NotImplementedError

    def compile(self, code: str) -> ctypes.CDLL:
        raise NotImplementedError

    def notes(self, task: Convert, setting: Setting) -> tuple[str, ...]:
        return ()

    def statement(self, task: Convert, expression: str) -> str:
        return f"for (size_t i = 0; i < n; i++) {{ auto x = in0[i]; out0[i] = {expression}; }}"

    def convert(self, task: Convert) -> Iterator[Offer]:
        known = builtin_catalog().formats
        if any(known.get(side.name) != side for side in (task.source, task.to)):
            return
        for setting, expression in self.expressions(task):
            statement = self.statement(task, expression)
            snippet = partial(native.c_snippet, task, self.preamble(), statement)
            function = self._library[self._symbols[native.array_parameters(task), statement]]
            yield Offer(
                native.over_arrays(function, task), snippet, setting, "none", self.notes(task, setting)
            )

    @cached_property
    def _symbols(self) -> dict[tuple[str, str], str]:
        tasks = (Convert.between(a, b) for a, b in product(builtin_catalog().formats.values(), repeat=2))
        functions = [
            (native.array_parameters(task), self.statement(task, expression))
            for task in tasks
            for _, expression in self.expressions(task)
        ]
        return {function: f"convert_{index}" for index, function in enumerate(functions)}

    @cached_property
    def _library(self) -> ctypes.CDLL:
        """Every conversion at once, since the headers take most of the time."""
        functions = (
            f'extern "C" void {symbol}({parameters}) {{ {statement} }}'
            for (parameters, statement), symbol in self._symbols.items()
        )
        return self.compile("\n".join([native.HEADERS, self.preamble(), *functions]))
