"""Recorded conversions, and the test of whether they are right under one mode."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.catalog.errors import InputError
from floatproof.catalog.format import Format
from floatproof.exact.flags import NONE_QUIET, Quiet
from floatproof.exact.mode import POLICIES, ROUNDINGS, Mode, between, leeways
from floatproof.exact.scalar import checked_code
from floatproof.operations.parameters import Setting


@dataclass(frozen=True, eq=False)
class Batch:
    source: Format
    inputs: Array
    outputs: Array
    random: Array | None = None
    flags: Array | None = None
    lines: Array | None = None
    """Where each row stands in a capture."""

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def parts(self) -> shift.Parts:
        return shift.parts_of(self.inputs, self.source)

    @property
    def arguments(self) -> list[Array]:
        """What the target was given."""
        return [self.inputs] if self.random is None else [self.inputs, self.random]

    def _columns(self) -> list[Array | None]:
        return [self.inputs, self.outputs, self.random, self.flags, self.lines]

    def __getitem__(self, rows: Array | slice) -> "Batch":
        rest = (None if column is None else column[rows] for column in self._columns()[2:])
        return Batch(self.source, self.inputs[rows], self.outputs[rows], *rest)

    def __add__(self, other: "Batch") -> "Batch":
        pairs = zip(self._columns(), other._columns(), strict=True)
        inputs, outputs, *rest = (
            None if a is None or b is None else np.concatenate([a, b]) for a, b in pairs
        )
        assert inputs is not None and outputs is not None
        return Batch(self.source, inputs, outputs, *rest)


@dataclass(frozen=True)
class Oracle:
    source: Format
    target: Format
    mode: Mode
    nan_codes: tuple[int, ...] = ()
    """The only right NaNs, if the check pins them."""
    tininess: str = "after"
    quiet: Quiet = NONE_QUIET

    def expected(self, batch: Batch) -> Array:
        return shift.round_parts(batch.parts, self.target, self.mode, batch.random)

    def expected_flags(self, batch: Batch) -> Array:
        return shift.flags_for(batch.inputs, self.source, self.target, self.mode, self.tininess, self.quiet)

    def wrong(self, batch: Batch) -> Array:
        wrong = ~agrees(batch.outputs, self.expected(batch), self.target, self.nan_codes)
        if batch.flags is not None:
            wrong |= batch.flags != self.expected_flags(batch)
        return np.asarray(wrong & ~shift.unspecified(batch.parts, self.target))


def is_code(outputs: Array, format: Format) -> Array:
    return outputs <= (1 << format.bits) - 1


def is_right_nan(outputs: Array, target: Format, nan_codes: tuple[int, ...] = ()) -> Array:
    return np.isin(outputs, nan_codes) if nan_codes else target.is_nan(outputs) & is_code(outputs, target)


def agrees(outputs: Array, expected: Array, target: Format, nan_codes: tuple[int, ...] = ()) -> Array:
    return np.where(target.is_nan(expected), is_right_nan(outputs, target, nan_codes), outputs == expected)


def allowed_roundings(target: Format, setting: Setting) -> tuple[str, ...]:
    """Libraries agree on no default rounding for a format of powers of two without a zero."""
    if setting.rounding:
        return (setting.rounding,)
    return ROUNDINGS[:1] if target.has_zero or target.mantissa_bits else ROUNDINGS


def allowed_modes(source: Format, target: Format, setting: Setting) -> list[Mode]:
    modes = (
        between(source, target, Mode(rounding, policy, setting.random_bits or 0, leeway))
        for rounding in allowed_roundings(target, setting)
        for policy in ([setting.overflow] if setting.overflow else POLICIES)
        for leeway in leeways(target, policy)
    )
    return list(dict.fromkeys(modes))


def fingerprint(inputs: Array, outputs: Array, target: Format) -> int:
    """A sum of hashes, so that neither the order nor the split into chunks matters. All NaNs count as one."""
    results = np.where(is_right_nan(outputs, target), np.uint64(2**64 - 1), outputs.astype(np.uint64))
    return int(mix(mix(inputs.astype(np.uint64)) ^ results).sum(dtype=np.uint64))


def mix(seeds: Array) -> Array:
    """Well-mixed 64-bit numbers that are the same with every version of NumPy."""
    mixed = (seeds + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(mixed ^ (mixed >> 31))


def pinned_nans(codes: tuple[int, ...], target: Format) -> tuple[int, ...]:
    for code in codes:
        if not target.is_nan(checked_code(code, target)):
            raise InputError(f"--strict-nan: {target.hex(code)} is not a NaN of {target.name}")
    return codes
