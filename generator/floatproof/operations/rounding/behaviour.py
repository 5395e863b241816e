"""What a target was seen to do, in words, whether or not that is allowed."""

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.catalog.format import Format
from floatproof.catalog.integer import Integer
from floatproof.exact.flags import Flags
from floatproof.operations.codes import is_code
from floatproof.operations.rounding.batch import Roundings


def behaviour_in(batch: Roundings, expected: Array) -> dict[str, set[str]]:
    to, outputs, specified = batch.task.to, batch.outputs, ~batch.free
    aspects = {
        "finite_overflow": batch.is_kind("overflow"),
        "infinity": batch.is_kind("infinity"),
        "nan": batch.parts.nan,
        "negative_zero": batch.is_kind("negative_zero"),
    }
    seen = {aspect: _outcomes(outputs[rows & specified], to) for aspect, rows in aspects.items()}
    if batch.flags is not None:
        has_infinite_operand = batch.any_of(parts.infinite for parts in batch.operand_parts)
        # The inputs on which there are two conventions.
        disputed = {
            "flags_for_infinity": aspects["infinity"]
            & has_infinite_operand
            & ~shift.parts_of(outputs, to).infinite,
            "flags_for_signalling_nan": batch.is_kind("signalling_nan"),
        }
        for aspect, rows in disputed.items():
            seen[aspect] = set(map(flag_words, np.unique(batch.flags[rows & specified]).tolist()))
    if to.has_zero and not isinstance(to, Integer):
        small = batch.is_kind("subnormal_input", "subnormal_result") & ((expected & to.rank_mask) != 0)
        is_zero = (outputs[small & specified] & to.rank_mask) == 0
        seen["subnormals"] = {"flushed" if zero else "kept" for zero in np.unique(is_zero)}
    return seen


def flag_words(flags: int) -> str:
    words = list(Flags(flags & sum(Flags)).words)
    if unknown := flags & ~sum(Flags):
        words.append(f"the unknown bits {unknown:02x}")
    return ", ".join(words) or "none"


def _outcomes(outputs: Array, to: Format) -> set[str]:
    parts = shift.parts_of(outputs, to)
    if to.twos_complement:
        rank = np.where(parts.negative, -outputs, outputs) & ((1 << to.bits) - 1)
    else:
        rank = outputs & to.rank_mask
    classes = {
        "no code": ~is_code(outputs, to),
        "NaN": parts.nan,
        "infinity": parts.infinite,
        "max": rank >= to.max_rank,
        "-0": parts.zero & parts.negative,
        "+0": parts.zero,
    }
    found = np.unique(np.select(list(classes.values()), list(range(len(classes))), len(classes)))
    return {[*classes, "another number"][index] for index in found}
