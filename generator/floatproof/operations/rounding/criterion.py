"""The right codes and flags under one mode, computed on arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.exact.flags import NONE_QUIET, Flags, Quiet
from floatproof.exact.mode import Mode
from floatproof.operations.codes import agrees
from floatproof.operations.criterion import NO_MODEL, Criterion
from floatproof.operations.rounding.batch import REGIONS, Roundings
from floatproof.operations.rounding.task import RoundingTask


class WrongFlag(NamedTuple):
    """One way in which flags can be wrong: a flag is missing, or is raised needlessly."""

    flag: Flags
    is_missing: bool

    @property
    def part(self) -> str:
        """The name under which such results are counted, marked and reported."""
        return f"{self.flag.words[0]} is {'missing' if self.is_missing else 'raised when it should not be'}"


WRONG_FLAGS = [WrongFlag(flag, is_missing) for is_missing in (True, False) for flag in Flags]
UNKNOWN_FLAGS = "some bits are set that are not exception flags"
"""The part of the results whose flags are right, but for bits that IEEE 754 has no flag for."""
_FLAG_PARTS = {UNKNOWN_FLAGS, *(wrong.part for wrong in WRONG_FLAGS)}
_FLAGS_OF_SIZE = Flags.INEXACT | Flags.UNDERFLOW | Flags.OVERFLOW


@dataclass(frozen=True)
class RoundingCriterion(Criterion[Roundings]):
    """Compares outputs with the right rounding, in integers, which no flag of the host can disturb."""

    task: RoundingTask
    mode: Mode
    nan_codes: tuple[int, ...] = ()
    """The only right NaNs, if the check pins them."""
    tininess: str = "after"
    quiet: Quiet = NONE_QUIET

    def __str__(self) -> str:
        rounding, overflow, random_bits, leeway = self.mode
        return " ".join(map(str, (rounding, overflow, random_bits, int(leeway), *self.nan_codes)))

    def expected(self, batch: Roundings) -> Array:
        ranks = shift.rounded_ranks(batch.split, batch.parts.negative, self.mode, batch.random)
        return shift.codes_of(batch.parts, batch.split, ranks, self.task.to, self.mode)

    def expected_flags(self, batch: Roundings) -> Array:
        """The right flags of each row, by the rules of the engine's `flags_of_operation`."""
        flags = shift.flags_for(batch.parts, self.task.to, self.mode, self.tininess, self.quiet)
        for flag, rows in self.task.own_flags_for(batch.operand_parts, batch.parts, self.quiet).items():
            flags[rows] |= np.uint8(flag)
        flags[(flags & np.uint8(Flags.DIVIDE_BY_ZERO)) != 0] = Flags.DIVIDE_BY_ZERO
        if Quiet.SIGNALLING_NAN not in self.quiet:
            flags[batch.has_signalling_operand] |= np.uint8(Flags.INVALID)
        flags[batch.parts.nan & ~batch.has_nan_operand] = Flags.INVALID
        return flags

    def gives_nan(self, batch: Roundings) -> Array:
        """The rows whose right result is a NaN, to which `nan_codes` apply."""
        return np.asarray(self.task.to.is_nan(self.expected(batch)))

    def has_right_output(self, batch: Roundings, expected: Array) -> Array:
        return agrees(batch.outputs, expected, self.task.to, self.nan_codes)

    def wrong(self, batch: Roundings) -> Array:
        return self.wrong_given(batch, self.expected(batch))

    def wrong_given(self, batch: Roundings, expected: Array) -> Array:
        """The wrong rows, for a caller that already has the expected codes."""
        wrong = ~self.has_right_output(batch, expected)
        if batch.flags is not None:
            wrong |= self.has_wrong_flags(batch, batch.flags, expected)
        return np.asarray(wrong & ~self.unjudged(batch))

    def has_wrong_flags(self, batch: Roundings, flags: Array, expected: Array) -> Array:
        return np.asarray(flags != self.expected_flags(batch))

    def regions(self, batch: Roundings) -> dict[str, Array]:
        """The rows of each part whose wrong results have their own models."""
        return {region: batch.regions == index for index, region in enumerate(REGIONS)}

    def unjudged(self, batch: Roundings) -> Array:
        return batch.free

    def fault_counts(self, batch: Roundings) -> tuple[int, ...]:
        # Where wrong flags make two policies look alike, the results decide.
        if batch.flags is None:
            return super().fault_counts(batch)
        expected = self.expected(batch)
        wrong = self.wrong_given(batch, expected)
        return int(wrong.sum()), int((wrong & ~self.has_right_output(batch, expected)).sum())

    def wrong_parts(self, batch: Roundings) -> dict[str, Array]:
        expected = self.expected(batch)
        wrong, is_right = self.wrong_given(batch, expected), self.has_right_output(batch, expected)
        parts = {region: wrong & ~is_right & rows for region, rows in self.regions(batch).items()}
        only_flags = wrong & is_right
        if batch.flags is not None:
            if self.task.parameters.allow:
                only_flags |= wrong & self.has_stray_flags(batch, batch.flags, expected)
            for wrong_flag, rows in self.wrong_flags(batch).items():
                parts[wrong_flag.part], only_flags = only_flags & rows, only_flags & ~rows
            parts[UNKNOWN_FLAGS] = only_flags
        return {part: rows for part, rows in parts.items() if rows.any()}

    def has_stray_flags(self, batch: Roundings, flags: Array, expected: Array) -> Array:
        """The rows with a wrong flag that an allowed result does not excuse.

        An allowed flush to zero excuses a change of inexact, underflow or overflow, but not of invalid.
        """
        has_other_size = ((batch.outputs ^ expected) & self.task.to.rank_mask) != 0
        may_differ = np.where(has_other_size, np.uint8(_FLAGS_OF_SIZE), np.uint8(0))
        return np.asarray(((flags ^ self.expected_flags(batch)) & ~may_differ) != 0)

    def unit_of(self, part: str) -> str:
        return "flags" if part in _FLAG_PARTS else "results"

    def unexplained(self, part: str) -> str:
        if part not in _FLAG_PARTS:
            return NO_MODEL
        return f"the result is right{' or allowed' if self.task.parameters.allow else ''}, but {part}"

    def wrong_flags(self, batch: Roundings) -> dict[WrongFlag, Array]:
        """The rows in which each flag is missing, and those in which it is raised needlessly."""
        if batch.flags is None:
            return {}
        expected = self.expected_flags(batch)
        missing, needless = expected & ~batch.flags, batch.flags & ~expected
        return {
            wrong: ((missing if wrong.is_missing else needless) & np.uint8(wrong.flag)) != 0
            for wrong in WRONG_FLAGS
        }
