"""The right rounding under one mode, and what follows from a target's outputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from floatproof.arrays import shift
from floatproof.arrays.bits import Array
from floatproof.catalog.integer import Integer
from floatproof.exact.flags import NONE_QUIET, Flags, Quiet
from floatproof.exact.mode import POLICIES, Leeway, Mode
from floatproof.operations.codes import agrees, is_code, outcomes_of
from floatproof.operations.criterion import NO_MODEL
from floatproof.operations.diagnosis import WHOLE, Causes, Model, Shares
from floatproof.operations.evidence import MAX_EXAMPLES, Evidence, Span, named
from floatproof.operations.reference import Reference, spread
from floatproof.operations.rounding import diagnosis
from floatproof.operations.rounding.batch import KINDS, REGIONS, Roundings, distance_from_tie
from floatproof.operations.rounding.behaviour import behaviour_in
from floatproof.operations.rounding.examples import example_of, simplest
from floatproof.reports.schema import Example

if TYPE_CHECKING:
    from floatproof.operations.rounding.operation import RoundsOnce

Batches = Callable[[], Iterable[Roundings]]
_WRONG_PROBES = 16
_LACKING = {flag: f"{flag.words[0]} is missing" for flag in Flags}
_NEEDLESS = {flag: f"{flag.words[0]} is raised needlessly" for flag in Flags}
_FLAGS_OF_SIZE = Flags.INEXACT | Flags.UNDERFLOW | Flags.OVERFLOW
_NO_FLAGS = "some bits are no flags"
_OPTIONAL_FLAGS = {
    Quiet.INEXACT: "inexact_flag",
    Quiet.PRODUCT_BESIDE_NAN: "invalid_flag_for_zero_times_infinity_plus_nan",
}


@dataclass(frozen=True)
class RoundingReference(Reference[Roundings]):
    """It computes in integers alone, which no floating-point flag of a target can disturb."""

    task: "RoundsOnce"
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
        """As `flags_of_operation` has them."""
        flags = shift.flags_for(batch.parts, self.task.to, self.mode, self.tininess, self.quiet)
        for flag, rows in self.task.own_flags_for(batch.operand_parts, batch.parts, self.quiet).items():
            flags[rows] |= np.uint8(flag)
        flags[(flags & np.uint8(Flags.DIVIDE_BY_ZERO)) != 0] = Flags.DIVIDE_BY_ZERO
        if Quiet.SIGNALLING_NAN not in self.quiet:
            flags[batch.has_signalling_operand] |= np.uint8(Flags.INVALID)
        flags[batch.parts.nan & ~batch.has_nan_operand] = Flags.INVALID
        return flags

    def gives_nan(self, batch: Roundings) -> Array:
        """The rows that `nan_codes` speak of."""
        return np.asarray(self.task.to.is_nan(self.expected(batch)))

    def has_right_output(self, batch: Roundings, expected: Array) -> Array:
        return agrees(batch.outputs, expected, self.task.to, self.nan_codes)

    def wrong(self, batch: Roundings) -> Array:
        return self._wrong(batch, self.expected(batch))

    def _wrong(self, batch: Roundings, expected: Array) -> Array:
        wrong = ~self.has_right_output(batch, expected)
        if batch.flags is not None:
            wrong |= batch.flags != self.expected_flags(batch)
        return np.asarray(wrong & ~self.unjudged(batch))

    def unjudged(self, batch: Roundings) -> Array:
        return batch.free

    def fault_counts(self, batch: Roundings) -> tuple[int, ...]:
        """Where wrong flags make two policies look alike, the results decide."""
        if batch.flags is None:
            return super().fault_counts(batch)
        expected = self.expected(batch)
        wrong = self._wrong(batch, expected)
        return int(wrong.sum()), int((wrong & ~self.has_right_output(batch, expected)).sum())

    def reconsidered(self, as_good: Sequence[Self], batches: Batches) -> Sequence[Self]:
        """A fault may make another policy fit better than the one that a target plainly follows."""
        modes = [mode for mode in self.task.modes if mode.rounding == self.mode.rounding]
        if len(modes) == 1 or isinstance(self.task.to, Integer):
            return as_good
        if not any(self.wrong(batch).any() for batch in batches()):
            return as_good
        rivals = dict.fromkeys([*as_good, *(replace(self, mode=mode) for mode in modes)])
        counts = [
            [(one._contradictions(batch), *one.fault_counts(batch)) for one in rivals] for batch in batches()
        ]
        counts = np.sum(counts, axis=0).tolist()
        return [one for one, fault_counts in zip(rivals, counts, strict=True) if fault_counts == min(counts)]

    def _contradictions(self, batch: Roundings) -> int:
        """The overflows that plainly saturate where its policy does not, or the reverse."""
        to, regions = self.task.to, [REGIONS.index("overflows"), REGIONS.index("infinities")]
        beyond = batch[np.isin(batch.regions, regions) & ~batch.free & is_code(batch.outputs, to)]
        due = shift.codes_of(beyond.parts, beyond.split, np.full(len(beyond), to.max_rank + 1), to, self.mode)
        is_finite, should_be = (shift.parts_of(codes, to).finite for codes in (beyond.outputs, due))
        is_clamped = is_finite & ((beyond.outputs & to.rank_mask) >= to.max_rank - (1 << to.mantissa_bits))
        may_round_down = beyond.parts.finite & (beyond.split.rank <= to.max_rank)
        return int(np.where(should_be, ~is_finite, is_clamped & ~may_round_down).sum())

    def golden(self) -> Iterator[tuple["RoundingReference", Roundings]]:
        mode = self.mode._replace(leeway=Leeway(0))
        batch = self.task.without_promise.golden(mode, self.quiet)
        yield type(self)(batch.task, mode, quiet=self.quiet), batch

    def behaviour(self, batch: Roundings, expected: Array) -> dict[str, set[str]]:
        return behaviour_in(batch, expected)

    def examine(self, batch: Roundings) -> Evidence:
        to, expected = self.task.to, self.expected(batch)
        wrong = batch[self._wrong(batch, expected)]
        only_flags = self.has_right_output(wrong, self.expected(wrong))
        occurs = {
            "negative": batch.parts.negative & batch.parts.finite,
            "only flags wrong": only_flags,
            "output wrong": ~only_flags,
            **self._flag_faults(wrong[only_flags]),
        }
        marks = [KINDS[kind] for kind in np.flatnonzero(np.bincount(batch.kinds))]
        marks += [] if batch.flags is None else ["flags"]
        open_cases = batch.unspecified.items()
        return Evidence(
            checked=len(batch),
            mismatches=len(wrong),
            fingerprint=wrong.fingerprint,
            groups={KINDS[kind]: Span.of(wrong[wrong.kinds == kind]) for kind in np.unique(wrong.kinds)},
            behaviour=self.behaviour(batch, expected),
            unspecified={name: outcomes_of(batch.outputs[rows], to) for name, rows in open_cases},
            marks=frozenset(marks + [mark for mark, rows in occurs.items() if rows.any()]),
        )

    def _flag_faults(self, batch: Roundings) -> dict[str, Array]:
        if batch.flags is None:
            return {}
        got, due = batch.flags, self.expected_flags(batch)
        sides = (_LACKING, due & ~got), (_NEEDLESS, got & ~due)
        return {words: (bits & np.uint8(flag)) != 0 for named, bits in sides for flag, words in named.items()}

    def sample_rows(self, batch: Roundings) -> Array:
        wrong = self.wrong(batch)
        return np.union1d(spread(2 * batch.kinds + wrong), simplest(batch, wrong))

    def examples(self, sample: Roundings) -> Iterator[tuple[Roundings, Example]]:
        """Wrong results come before wrong flags."""
        wrong, is_right = self.wrong(sample), self.has_right_output(sample, self.expected(sample))
        rows = np.concatenate([simplest(sample, wrong & ~is_right), simplest(sample, wrong & is_right)])
        for row in rows[:MAX_EXAMPLES]:
            one = sample[row : row + 1]
            yield one, example_of(one, self)

    def wrong_parts(self, batch: Roundings) -> dict[str, Array]:
        expected = self.expected(batch)
        wrong, is_right = self._wrong(batch, expected), self.has_right_output(batch, expected)
        parts = {region: wrong & ~is_right & (batch.regions == index) for index, region in enumerate(REGIONS)}
        only_flags = wrong & is_right
        if batch.flags is not None:
            if self.task.parameters.allow:
                only_flags |= wrong & self._has_stray_flags(batch, batch.flags, expected)
            for words, rows in self._flag_faults(batch).items():
                parts[words], only_flags = only_flags & rows, only_flags & ~rows
            parts[_NO_FLAGS] = only_flags
        return {part: rows for part, rows in parts.items() if rows.any()}

    def _has_stray_flags(self, batch: Roundings, flags: Array, expected: Array) -> Array:
        """A result that is allowed excuses only the flags that go with a result of another size."""
        has_other_size = ((batch.outputs ^ expected) & self.task.to.rank_mask) != 0
        may_differ = np.where(has_other_size, np.uint8(_FLAGS_OF_SIZE), np.uint8(0))
        return np.asarray(((flags ^ self.expected_flags(batch)) & ~may_differ) != 0)

    def unit_of(self, part: str) -> str:
        return "results" if part in REGIONS else "flags"

    def unexplained(self, part: str) -> str:
        if part in REGIONS:
            return NO_MODEL
        return f"the result is right{' or allowed' if self.task.parameters.allow else ''}, but {part}"

    def models(self, sample: Roundings) -> Iterator[Model]:
        yield from diagnosis.fit(self, sample)
        other = replace(self, tininess="before" if self.tininess == "after" else "after")
        if sample.flags is not None and not other.wrong(sample).any():
            words = f"it judges underflow {other.tininess} rounding, as IEEE 754 allows: see --tininess"
            causes = {"different_tininess": words}
            yield Model(WHOLE, causes, other.wrong, shares=partial(_where_right, other, causes))

    def probes(self, batch: Roundings) -> Roundings:
        """The hardest case of each kind, sign, parity and side of a tie, and some that came out wrong."""
        batch = batch[~batch.free]
        parts, split, (exact, source) = batch.parts, batch.split, batch.magnitudes
        in_range = ~batch.is_kind("overflow") & parts.finite
        order = np.lexsort((exact & source.rank_mask, np.where(in_range, distance_from_tie(split), 0)))
        is_odd, is_past_tie = in_range & ((split.rank & 1) == 1), in_range & (split.fraction > shift.HALF)
        sort = (batch.kinds.astype(np.int64) << 3) | (parts.negative << 2) | (is_odd << 1) | is_past_tie
        hardest = order[np.unique(sort[order], return_index=True)[1]]
        ends = np.array([1, source.max_rank, source.rank_mask, (1 << source.bits) - 1], exact.dtype)
        extremes = np.intersect1d(exact, ends, return_indices=True)[1]
        wrong = np.flatnonzero(self.wrong(batch))
        return batch[
            np.unique(np.concatenate([hardest, extremes, wrong[:: len(wrong) // _WRONG_PROBES + 1]]))
        ]

    def conclusions(self, evidence: Evidence) -> dict[str, Any]:
        best = [one.mode for one in evidence.criteria if isinstance(one, RoundingReference)]
        policies = dict.fromkeys(mode.overflow for mode in best if mode.rounding == self.mode.rounding)
        rounding = " or ".join(dict.fromkeys(mode.rounding for mode in best))
        if self.task.is_lossless:
            rounding = "none needed"
        elif _is_unlike_a_rounding(evidence):
            rounding = _rounding_seen(evidence)
        found = named(evidence)
        largest_first = sorted(
            evidence.groups.items(), key=lambda item: (item[0] == "position", -item[1].rows)
        )
        return {
            "rounding": self.mode.rounding,
            "overflow": list(POLICIES if self.task.is_lossless else policies),
            "cause": found["cause"],
            "detail": self._with_flags(found["detail"], evidence),
            "behaviour": ({"rounding": rounding} if rounding else {}) | self._optional_flag(evidence),
            "groups": [span.group(kind) for kind, span in largest_first],
        }

    def _optional_flag(self, evidence: Evidence) -> dict[str, str]:
        """Whether it is raised, if the cases tell."""
        optional = self.task.optional_flag
        choices = {one.quiet & optional for one in evidence.criteria if isinstance(one, RoundingReference)}
        if not optional or len(choices) > 1 or "flags" not in evidence.marks:
            return {}
        return {_OPTIONAL_FLAGS[optional]: "not raised" if choices == {optional} else "raised"}

    def _with_flags(self, detail: str, evidence: Evidence) -> str:
        faults = {one.part for one in evidence.all_attributions if one.unit == "flags" and not one.cause}
        if not faults:
            return detail
        marks = evidence.marks | faults
        listed = ", and ".join(words for words in (*_LACKING.values(), *_NEEDLESS.values()) if words in marks)
        if "output wrong" not in marks:
            return f"every result is right, but not its flags: {listed or _NO_FLAGS}"
        return "; ".join(filter(None, [detail, f"beside some right results, {listed or _NO_FLAGS}"]))


def _is_unlike_a_rounding(evidence: Evidence) -> bool:
    """Whether normal values are wrong, or most of all values."""
    counts = [(one.part, count) for one, count in evidence.attributions.items() if one.part in REGIONS]
    return (
        any(part == "normal values" for part, _ in counts)
        or 2 * sum(count for _, count in counts) > evidence.checked
    )


def _rounding_seen(evidence: Evidence) -> str:
    models = evidence.diagnosis.models if evidence.diagnosis else ()
    return next(filter(None, (model.rounding for model in models)), "")


def _where_right(reference: RoundingReference, causes: Causes, batch: Roundings) -> Shares:
    return [(causes, ~reference.wrong(batch))]
