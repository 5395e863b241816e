"""Elementary functions and activations, as operations that round once."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array, raw_bits
from floatproof.arrays.functions import function_parts
from floatproof.arrays.shift import Parts
from floatproof.catalog.block import FLOAT32, AnyFormat
from floatproof.catalog.catalog import Catalog, builtin
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.exact.functions import DEFINITIONS, beyond_float64, function_of
from floatproof.exact.mode import Mode, Policy, Rounding
from floatproof.exact.number import Number
from floatproof.operations.arithmetic.computing import HasPoles
from floatproof.operations.arithmetic.drawing import Draws, Group, Groups, codes_toward_zero
from floatproof.operations.batch import Sources
from floatproof.operations.functions.batch import Evaluations, codes_at, places_of
from floatproof.operations.functions.parameters import CORRECT_ROUNDING, FunctionParameters
from floatproof.operations.functions.reference import FunctionReference
from floatproof.operations.rounding.operation import MAX_LISTED_BITS

_NEAREST_TO_A_QUARTER_TURN = 16367173 * 2.0**72
"""A float32 that is within 2e-9 of a multiple of pi/2."""
_ACROSS_A_DOMAIN = 1 << 14


class Function(HasPoles):
    """A function of one operand. Its `op` is a key of DEFINITIONS."""

    parameters: FunctionParameters
    names, method = ("a",), "function"
    takes = "--from and --to must each be one scalar float format, no wider than float32"
    takes_integers = False
    batch_type, parameters_type, reference_type = Evaluations, FunctionParameters, FunctionReference
    golden_sample = 500
    needs_short_arrays = True

    @classmethod
    def accepts(cls, sources: Sources, to: AnyFormat) -> bool:
        return super().accepts(sources, to) and all(
            isinstance(side, Format) and side.bits <= FLOAT32.bits and side.precision <= FLOAT32.precision
            for side in (*sources, to)
        )

    @classmethod
    def usual_formats(cls, catalog: Catalog, named: Sequence[AnyFormat]) -> list[tuple[Sources, AnyFormat]]:
        # A format without a sign, such as E8M0, holds scales. No library means to compute functions in it.
        unsigned = {format for format in catalog.formats.values() if not format.sign_bits} - set(named)
        return [(sources, to) for sources, to in super().usual_formats(catalog, named) if to not in unsigned]

    @classmethod
    def pinned_files(cls, catalog: Catalog) -> dict[str, Callable[[], bytes]]:
        files = super().pinned_files(catalog).items()
        return {path.replace("arithmetic/", "functions/"): make for path, make in files}

    def exact(self, operands: Sequence[Number], rounding: Rounding) -> Number:
        return function_of(self.op, operands[0])

    def exact_parts(self, operands: Sequence[Parts], rule: str) -> Parts:
        return function_parts(self.op, operands[0], self.source, self.to)

    def reason(self, operands: Sequence[Number], exact: Number, of_rounding: str) -> str:
        if exact.approximate:
            return f"the exact result is {beyond_float64(exact)}"
        return super().reason(operands, exact, of_rounding)

    @cached_property
    def modes(self) -> list[Mode]:
        # IEEE 754 says what overflows in its own formats. Hardware differs only in FP8 and below.
        is_ieee = self.to.has_inf and self.to.bits >= 16 and not self.parameters.overflow
        return [mode for mode in super().modes if mode.overflow == Policy.NONSATURATING or not is_ieee]

    @property
    def caveats(self) -> tuple[str, ...]:
        if self.parameters.rounding is None or self.parameters.max_ulp == CORRECT_ROUNDING:
            return ()
        return ("The error bound accepts any rounding mode. To require this one, add --max-ulp 0.5.",)

    def open_choices(self) -> set[str]:
        return super().open_choices() | {"max_ulp", "domain"}

    def idle_options(self, export_kind: str = "") -> dict[str, str]:
        idle = super().idle_options(export_kind)
        del idle["max_ulp"], idle["domain"]
        return idle | ({"max_ulp": "in an export, which is always correctly rounded"} if export_kind else {})

    def hard_cases(self, draws: Draws) -> Groups:
        source, count = self.source, draws.count(4000)
        yield Group("exponent", [draws.anywhere(source, 4 * count)])
        significands = draws.between(1 << (source.precision - 1), (1 << source.precision) - 1, 6 * count)
        yield Group("exponent", [draws.codes(source, draws.between(-8, 7, 6 * count), significands)])
        turns = np.floor(2.0 ** (draws.between(0, 24 << 10, count) / (1 << 10))) * (math.pi / 2)
        halves = draws.between(0, 320, count) / 2
        powers = np.ldexp(1.0, draws.between(source.lowest_exponent, source.max_exponent, count))
        fixed = draws.among([1.0, 1.0, 1.0, _NEAREST_TO_A_QUARTER_TURN], count // 4)
        for landmarks in (turns, halves, halves * math.log(2), powers, fixed):
            signed = np.where(draws.flips(len(landmarks)), -landmarks, landmarks)
            yield Group("landmark", [draws.near(_parts_of(signed), source, walks=True)])

    def groups(self, full: bool) -> list[Group]:
        groups = super().groups(full)
        if not self.parameters.domain:
            return groups
        if self.source.bits > MAX_LISTED_BITS and self._places:
            places = np.linspace(self._places[0], self._places[-1], _ACROSS_A_DOMAIN).astype(np.int64)
            listed = np.concatenate([codes for _, (codes,) in groups])
            groups = [*groups, Group("domain", [np.setdiff1d(self._codes_at(places), listed)])]
        groups = [
            Group("domain" if why == "all" else why, [codes[self._is_asked(codes)]])
            for why, (codes,) in groups
        ]
        if not any(len(codes) for _, (codes,) in groups):
            raise InputError(f"--domain {self.parameters.domain} holds no value of {self.source.name}")
        return groups

    def possible_kinds(self) -> list[str]:
        return [] if self.parameters.domain else super().possible_kinds()

    def sweep_size(self) -> tuple[int, str]:
        if self.source.bits <= MAX_LISTED_BITS:
            return 0, ""
        return (len(self._places), "") if self.parameters.domain else super().sweep_size()

    def numbered(self, numbers: Array) -> Any:
        if self.parameters.domain:
            numbers = self._codes_at(numbers.astype(np.int64) + self._places[0])
        return super().numbered(numbers)

    @cached_property
    def _places(self) -> range:
        """The places of the values in --domain."""
        ends = places_of(
            codes_toward_zero(_parts_of(np.array(self.parameters.ends)), self.source), self.source
        )
        last = self.source.rank_mask
        near = np.clip(ends[:, None] + [-1, 0, 1], -1 - last if self.source.sign_bits else 0, last).ravel()
        inside = near[self._is_asked(self._codes_at(near))]
        return range(inside.min(), inside.max() + 1) if len(inside) else range(0)

    def _codes_at(self, places: Array) -> Array:
        return codes_at(places, self.source).astype(self.operands[0].dtype)

    def _is_asked(self, codes: Array) -> Array:
        return Evaluations(self, {"a": codes}).is_asked


def _parts_of(values: Array) -> Parts:
    return shift.parts_of(raw_bits(values), builtin("float64"))


# Each class has its function's name in this module, where the registry and pickle look for it.
globals().update(
    {name: type(name, (Function,), {"op": name, "__module__": __name__}) for name in DEFINITIONS}
)
