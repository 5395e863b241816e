"""The base of the built-in targets whose conversions are C++ expressions of an input `x`."""

import ctypes
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import product

from floatproof.catalog.catalog import builtin_catalog
from floatproof.operations.parameters import Setting
from floatproof.operations.task import Job
from floatproof.targets import native
from floatproof.targets.base import NO_SWITCH, Offer, Target


class Intrinsics(Target):
    def expressions(self, job: Job) -> Iterator[tuple[Setting, str]]:
        raise NotImplementedError

    def preamble(self) -> str:
        raise NotImplementedError

    def compile(self, code: str) -> ctypes.CDLL:
        raise NotImplementedError

    def statement(self, job: Job, expression: str) -> str:
        return f"for (size_t i = 0; i < n; i++) {{ auto x = in0[i]; out0[i] = {expression}; }}"

    def offers(self, job: Job) -> Iterator[Offer]:
        known = builtin_catalog().formats
        if any(known.get(side.name) != side for side in (job.source, job.target)):
            return
        for setting, expression in self.expressions(job):
            statement = self.statement(job, expression)
            snippet = partial(native.c_snippet, job, self.preamble(), statement)
            function = self._library[self._symbols[native.array_parameters(job), statement]]
            yield Offer(native.over_arrays(function, job), snippet, setting, "none")

    @cached_property
    def _symbols(self) -> dict[tuple[str, str], str]:
        jobs = (Job(a, b, NO_SWITCH) for a, b in product(builtin_catalog().formats.values(), repeat=2))
        functions = [
            (native.array_parameters(job), self.statement(job, expression))
            for job in jobs
            for _, expression in self.expressions(job)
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
