"""What a converter was seen to do, in words, whether or not that is allowed."""

from collections import defaultdict

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.catalog.format import Format
from floatproof.operations.rounding.batch import is_kind
from floatproof.operations.rounding.examples import code_and_value, flag_words
from floatproof.operations.rounding.reference import Batch, Oracle, is_code

_MAX_CODES = 4


def unspecified_classes(parts: shift.Parts, target: Format) -> dict[str, Array]:
    where = shift.unspecified(parts, target)
    classes = {
        "nan": where & parts.nan,
        "zero": where & parts.zero,
        "negative": where & ~parts.nan & ~parts.zero,
    }
    return {name: rows for name, rows in classes.items() if rows.any()}


class Behaviour:
    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle
        self._seen: dict[str, set[str]] = defaultdict(set)
        self._unspecified: dict[str, set[int]] = defaultdict(set)

    def add(self, batch: Batch, kinds: Array) -> None:
        target = self._oracle.target
        for name, rows in unspecified_classes(batch.parts, target).items():
            self._unspecified[name].update(np.unique(batch.outputs[rows])[: _MAX_CODES + 1].tolist())
        specified = ~shift.unspecified(batch.parts, target)
        aspects = {
            "finite_overflow": is_kind(kinds, "overflow"),
            "infinity": is_kind(kinds, "infinity"),
            "nan": batch.parts.nan,
            "negative_zero": is_kind(kinds, "negative_zero"),
        }
        for aspect, rows in aspects.items():
            self._seen[aspect].update(_outcomes(batch.outputs[rows & specified], target))
        if batch.flags is not None:
            self._add_flags(batch.flags, batch.outputs, kinds, specified)
        small = batch[is_kind(kinds, "subnormal_input", "subnormal_result") & specified]
        if target.has_zero:
            outputs = small.outputs[(self._oracle.expected(small) & target.rank_mask) != 0]
            flushed = (outputs & target.rank_mask) == 0
            self._seen["subnormals"].update(
                ["flushed"] * int(flushed.any()) + ["kept"] * int((~flushed).any())
            )

    def _add_flags(self, flags: Array, outputs: Array, kinds: Array, specified: Array) -> None:
        """Which convention it follows, for the inputs on which there are two."""
        stays_infinite = shift.parts_of(outputs, self._oracle.target).infinite
        aspects = {
            "flags_for_infinity": is_kind(kinds, "infinity") & ~stays_infinite,
            "flags_for_signalling_nan": is_kind(kinds, "signalling_nan"),
        }
        for aspect, rows in aspects.items():
            self._seen[aspect].update(map(flag_words, np.unique(flags[rows & specified]).tolist()))

    def seen(self) -> dict[str, str]:
        return {aspect: " or ".join(sorted(outcomes)) for aspect, outcomes in self._seen.items() if outcomes}

    def unspecified(self) -> dict[str, str]:
        return {name: describe_codes(codes, self._oracle.target) for name, codes in self._unspecified.items()}


def describe_codes(codes: set[int], format: Format) -> str:
    if len(codes) > _MAX_CODES:
        return "various codes"
    if any(code >> format.bits for code in codes):
        return "invalid codes"
    return " or ".join(code_and_value(code, format) for code in sorted(codes))


def _outcomes(outputs: Array, target: Format) -> set[str]:
    parts = shift.parts_of(outputs, target)
    rank = np.where(parts.negative & target.twos_complement, -outputs, outputs) & ((1 << target.bits) - 1)
    rank = rank if target.twos_complement else rank & target.rank_mask
    classes = {
        "no code": ~is_code(outputs, target),
        "NaN": parts.nan,
        "infinity": parts.infinite,
        "max": rank >= target.max_rank,
        "-0": parts.zero & parts.negative,
        "+0": parts.zero,
    }
    found = np.unique(np.select(list(classes.values()), list(range(len(classes))), len(classes)))
    return {[*classes, "another number"][index] for index in found}
