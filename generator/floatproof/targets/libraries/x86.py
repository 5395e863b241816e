"""The F16C and AVX512-BF16 instructions."""

import ctypes
from collections.abc import Iterator
from functools import partial

from floatproof.operations.convert.operation import Convert
from floatproof.operations.dot.operation import Dot
from floatproof.operations.task import Task
from floatproof.reports.schema import Setting, cpu_info
from floatproof.targets import native
from floatproof.targets.base import NO_SWITCH, Offer, Target
from floatproof.targets.libraries.intrinsics import Intrinsics

_FEATURES = {"f16c": ["f16c"], "avx512_bf16": ["avx512bf16", "avx512vl"]}
_NEEDS: dict[tuple[str | None, str | None], str] = {
    ("f32", "f16"): "f16c",
    ("f16", "f32"): "f16c",
    ("f32", "bf16"): "avx512_bf16",
}
_ROUNDINGS = {
    "nearest_even": "_MM_FROUND_TO_NEAREST_INT",
    "toward_zero": "_MM_FROUND_TO_ZERO",
    "toward_positive": "_MM_FROUND_TO_POS_INF",
    "toward_negative": "_MM_FROUND_TO_NEG_INF",
}
_DOT = (
    "for (size_t i = 0; i < n; i++) {{ __m128 sum = _mm_set1_ps(in2[i]); "
    "for (size_t k = i * {length}; k < (i + 1) * {length}; k += 2) "
    "sum = _mm_dpbf16_ps(sum, (__m128bh)_mm_loadu_si32(in0 + k), (__m128bh)_mm_loadu_si32(in1 + k)); "
    "out0[i] = _mm_cvtss_f32(sum); }}"
)


class X86(Intrinsics):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._has = [feature for feature in _FEATURES if feature in cpu_info("flags").split()]
        self._flags = [f"-m{flag}" for feature in self._has for flag in _FEATURES[feature]]
        self.version = ", ".join(feature.upper().replace("_", "-") for feature in self._has) or None

    def lack(self, task: Task) -> str | None:
        types = (task.source.names.get("mlir"), task.to.names.get("mlir"))
        feature = _NEEDS.get(types) if isinstance(task, Convert) else None
        return f"this CPU does not report {feature}" if feature and feature not in self._has else None

    def expressions(self, task: Convert) -> Iterator[tuple[Setting, str]]:
        types = (task.source.names.get("mlir"), task.to.names.get("mlir"))
        if types == ("f32", "f16") and "f16c" in self._has:
            yield from (
                (Setting(rounding=name), f"_cvtss_sh(x, {mode})") for name, mode in _ROUNDINGS.items()
            )
        if types == ("f16", "f32") and "f16c" in self._has:
            yield NO_SWITCH, "_cvtsh_ss(x)"
        if types == ("f32", "bf16") and "avx512_bf16" in self._has:
            yield NO_SWITCH, "_mm_extract_epi16((__m128i)_mm_cvtneps_pbh(_mm_set1_ps(x)), 0)"

    def dot(self, task: Dot) -> Iterator[Offer]:
        types = [format.names.get("mlir") for format in (*task.sources, task.to)]
        if types == ["bf16", "bf16", "f32"] and "avx512_bf16" in self._has and task.length % 2 == 0:
            statement = _DOT.format(length=task.length)
            code = f'extern "C" void dot({native.array_parameters(task)}) {{ {statement} }}'
            library = self.compile("\n".join([native.HEADERS, self.preamble(), code]))
            snippet = partial(native.c_snippet, task, self.preamble(), statement)
            yield Offer(native.over_arrays(library.dot, task), snippet, placements="none")

    def preamble(self) -> str:
        return f"#include <immintrin.h> // c++ {' '.join(self._flags)}"

    def compile(self, code: str) -> ctypes.CDLL:
        command = [*native.compiler("CXX", "c++", "CXXFLAGS"), "-fPIC", *self._flags]
        return native.build(command, code, ".cpp", "the x86 target")
